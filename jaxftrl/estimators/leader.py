"""The log-det leader in low rank, from a sparse sum of gradients."""

import numpy as np
from scipy import sparse

from jaxftrl.estimators.lazy import LazyLearner
from jaxftrl.estimators.rounds import split_latent

# Each leader's (η ε σ₁, τ / ε): how far it favours the top of the spectrum, and how deep it goes.
SHAPES = np.array([[0.1, 0.01], [0.1, 0.1], [0.1, 1.0]])
AMP = 0.1

# Squaring the singular values loses those below the square root of the rounding error.
_NEGLIGIBLE = 1e-12


class SpectralLearner(LazyLearner):
    """Leaders under a trace bound alone, which are functions of the singular values of the sum."""

    leaders = len(SHAPES)

    def lead(self) -> np.ndarray:
        first, second = self.ids.slots()
        projections, basis = split_latent(self.ids.rows)
        descent = self.ids.arrange(self.ledger.residuals, self.rules.signs[1])
        left, singular, right = track_singular_vectors(descent, basis[second], seed=self.rounds)
        projections[first], basis[second] = left * singular, right
        if not self.ids.shared:
            projections[second], basis[first] = right * singular, left
        return shrinkage(singular, self.spread() * (len(first) * len(second)) ** 0.5)


def track_singular_vectors(
    matrix: sparse.csr_array, start: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The top (U, σ, V) of `matrix`, by one step of subspace iteration from the V in `start`.

    It is exact when `start` has as many columns as `matrix` has rank. Columns beyond the rank
    are zero.
    """
    # Random columns find what has grown outside the subspace, such as a new community.
    stale = ~start.any(axis=0)
    stale[-1] = len(stale) > 1 or stale[-1]
    start = start.copy()
    start[:, stale] = np.random.default_rng(seed).standard_normal((stale.sum(), len(start))).T
    start[:, stale] /= np.sqrt(len(start))
    left, _, _ = _thin_svd(matrix @ start)
    right, singular, rotation = _thin_svd(matrix.T @ left)
    return left @ rotation, singular, right


def _thin_svd(tall: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(U, σ, V) through the Gram matrix, which is several times faster than LAPACK's SVD."""
    squares, vectors = np.linalg.eigh(tall.T @ tall)
    kept = squares[::-1] > _NEGLIGIBLE * squares[-1]
    singular, vectors = np.sqrt(squares[::-1] * kept), vectors[:, ::-1] * kept
    return tall @ (vectors / np.where(kept, singular, 1)), singular, vectors


def shrinkage(singular: np.ndarray, trace: float) -> np.ndarray:
    """w / σ for each of the `SHAPES`, as columns, where w are that leader's singular values."""
    if singular[0] == 0:
        return np.zeros((len(singular), len(SHAPES)))
    shrunk = leader_singular_values(np.outer(SHAPES[:, 0], singular / singular[0]), SHAPES[:, 1])
    return (AMP * trace * shrunk / SHAPES[:, 1:] / np.where(singular > 0, singular, np.inf)).T


def leader_singular_values(singular: np.ndarray, trace: np.ndarray) -> np.ndarray:
    s = np.concatenate([-singular, singular], 1)
    lo = singular.max(1) + 1 / (1 + trace)
    nu = lo
    for _ in range(12):
        x = np.maximum(1 / (s + nu[:, None]) - 1, 0)
        nu = nu + (x.sum(1) - trace) / ((x + 1) ** 2 * (x > 0)).sum(1)
    k = singular.shape[1]
    return x[:, :k] - x[:, k:]
