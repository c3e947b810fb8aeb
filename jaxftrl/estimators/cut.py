"""Online max-cut."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from jaxftrl.estimators.base import Estimator
from jaxftrl.estimators.factored import FactoredLearner
from jaxftrl.estimators.inputs import Id, Schema, checked_count
from jaxftrl.estimators.rounds import Rules

# One filter to a column, from nodes that are all alike to nodes that differ and change.
_VARIANCES = np.array([[1.0] * 4, [0.01, 0.001, 0.1, 1.0], [0.01, 0.001, 0.1, 1.0]])
_DRIFT = np.array([[0, 0, 1e-3, 1e-2], [0, 0, 1e-3, 1e-2], [1e-7] * 4])


class Partition(NamedTuple):
    """A cut: the side of each node, 0 or 1, and the total weight of the edges that cross."""

    sides: dict[Id, int]
    weight: float


class Cut(Estimator):
    """Predict whether an edge should be cut (+1) or not (−1), and find a large cut.

    A pair is `{"a": id, "b": id}`, and a table has the columns `a`, `b` and `weight`. An edge's
    target is the sign of its weight; the size of the weight counts in the leader and in the cut.

    Args:
        rank: The largest rank of the log-det leader.
    """

    kind = "cut"
    schema = Schema(("a", "b", "weight"))
    _id_names = ("nodes",)

    def __init__(self, *, rank: int = 16) -> None:
        rules = Rules(np.ones(3), np.array([[1.0, 1.0, 0.0]]), _DRIFT, linear_loss=True)
        self._factored = FactoredLearner(rules, _VARIANCES, rank, diagonal=-1.0)
        super().__init__(self._factored)

    def cut(self, hyperplanes: int = 1024, seed: int = 0, *, polish: bool = True) -> Partition:
        """The best cut that `hyperplanes` random hyperplanes make of the leader's node vectors.

        The leader is first brought up to date with all edges so far. With `polish`, single nodes
        then change sides for as long as that helps. The model does not change.
        """
        graph = self._factored.graph()
        vectors = self._factored.ascend(graph, steps=300)
        rng = np.random.default_rng(seed)
        normals = rng.standard_normal((checked_count(hyperplanes, "hyperplanes"), vectors.shape[1]))

        side = max((vectors @ normal > 0 for normal in normals), key=partial(_crossing, graph))
        if polish:
            side = _polished(graph, side)
        sides = dict(zip(self._factored.ids.first, side.astype(int).tolist(), strict=True))
        return Partition(sides, _crossing(graph, side))


def _crossing(graph: sparse.csr_array, side: np.ndarray) -> float:
    return float((graph @ side) @ ~side)


def _polished(graph: sparse.csr_array, side: np.ndarray) -> np.ndarray:
    """Move one node at a time to the other side, while that enlarges the cut."""
    signs, rounding = np.where(side, 1.0, -1.0), 1e-12 * abs(graph).sum(axis=1)
    while len(movable := np.flatnonzero(signs * (graph @ signs) > rounding)):
        for node in movable:
            edges = slice(graph.indptr[node], graph.indptr[node + 1])
            if signs[node] * (graph.data[edges] @ signs[graph.indices[edges]]) > 0:
                signs[node] *= -1
    return signs > 0
