"""The log-det leader of max-cut, where the diagonal binds, as X = VVᵀ with unit rows."""

import numpy as np
from scipy import sparse

from jaxftrl.estimators.lazy import LazyLearner
from jaxftrl.estimators.rounds import split_latent

# η times the mean edge weight, with ε = 1. It is large, so X is close to the SDP relaxation's.
_LEARNING_RATE = 4.0


class FactoredLearner(LazyLearner):
    """Follows the X with unit diagonal that minimises −ln det(X + I) + η A•X for the graph A."""

    leaders = 1

    def graph(self) -> sparse.csr_array:
        """The symmetric matrix of summed edge weights, without loops."""
        graph = self.ids.arrange(self.totals().weights, 1.0)
        return sparse.csr_array(graph - sparse.diags_array(graph.diagonal()))

    def ascend(self, graph: sparse.csr_array, steps: int) -> np.ndarray:
        """V after `steps` of accelerated projected gradient from the current basis."""
        vectors = split_latent(self.ids.rows)[1][self.ids.slots()[0]]
        new = ~vectors.any(axis=1)
        vectors[new] = np.random.default_rng(self.rounds).standard_normal((new.sum(), self.rank))
        vectors = previous = _unit_rows(vectors)
        if graph.nnz:
            graph = graph / np.abs(graph.data).mean() * _LEARNING_RATE
        # Diagonal dominance bounds the curvature row by row, so hubs do not slow other nodes.
        curvature = 1 + abs(graph).sum(axis=1)[:, None]
        for step in range(steps):
            ahead = vectors + step / (step + 3) * (vectors - previous)
            spreading = ahead @ np.linalg.inv(ahead.T @ ahead + np.eye(self.rank))
            previous, vectors = vectors, _unit_rows(ahead + (spreading - graph @ ahead) / curvature)
        return vectors

    def lead(self) -> np.ndarray:
        graph, slots = self.graph(), self.ids.slots()[0]
        vectors = self.ascend(graph, steps=8)
        # A new edge tilts a node's vector by its weight over the pull of the edges before it.
        pull = np.linalg.norm(graph @ vectors, axis=1).mean()
        projections, basis = split_latent(self.ids.rows)
        projections[slots], basis[slots] = -pull * vectors, vectors
        return np.full((self.rank, 1), 0.5 / pull if pull else 0.0)


def _unit_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
