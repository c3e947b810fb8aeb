"""Online max-cut."""

import numpy as np
from scipy import sparse

from jaxftrl.estimators.base import Estimator
from jaxftrl.estimators.factored import FactoredLearner
from jaxftrl.estimators.inputs import Id, Schema
from jaxftrl.estimators.rounding import HYPERPLANES, Partition, round_vectors
from jaxftrl.estimators.rounds import Rules

# One filter to a column, from nodes that are all alike to nodes that differ and change.
_VARIANCES = np.array([[1.0] * 4, [0.01, 0.001, 0.1, 1.0], [0.01, 0.001, 0.1, 1.0]])
_DRIFT = np.array([[0, 0, 1e-3, 1e-2], [0, 0, 1e-3, 1e-2], [1e-7] * 4])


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

    def cut(
        self, hyperplanes: int = HYPERPLANES, seed: int = 0, *, polish: bool = True
    ) -> Partition:
        """The best cut that `hyperplanes` random hyperplanes make of the leader's node vectors.

        The leader is first brought up to date with all edges so far. With `polish`, single nodes
        then change sides for as long as that helps. The model does not change.
        """
        nodes, graph = self._graph()
        vectors = self._factored.ascend(graph, steps=300)
        return round_vectors(nodes, graph, vectors, hyperplanes, seed, polish)

    def _graph(self) -> tuple[list[Id], sparse.csr_array]:
        return list(self._factored.ids.first), self._factored.graph()
