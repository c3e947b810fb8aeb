"""Sums over the rounds played: all that is kept of them."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

# Until the next refresh a round is kept as one row of numbers. The predictions are the whole
# model's, that of offsets alone, and the baseline's.
PAIR, VALUE, LEARNED, PREDICTIONS, FEATURES = slice(2), 2, 3, slice(4, 7), slice(7, None)
_CSR = ("data", "indices", "indptr")


class Ledger(NamedTuple):
    """Sparse sums by pair of slots, and totals."""

    residuals: sparse.csr_array  # target − prediction, which is minus the gradient
    weights: sparse.csr_array  # how often the pair came up, or its total edge weight
    errors: np.ndarray  # the summed squared error of each of the three predictions
    played: Any  # Σ residual · prediction over rounds learned from
    skipped: Any  # Σ residual² over the others
    spread: Any  # the baseline's summed squared error over rounds learned from

    @classmethod
    def empty(cls) -> Self:
        """The sums over no rounds."""
        nothing = sparse.csr_array((0, 0))
        return cls(nothing, nothing, np.zeros(3), 0.0, 0.0, 0.0)

    def after(
        self, rounds: np.ndarray, targets: np.ndarray, weights: np.ndarray, size: int
    ) -> Self:
        """The sums with `rounds` added, as matrices of order `size`."""
        errors = targets[:, None] - rounds[:, PREDICTIONS]
        residuals = errors[:, 0] * rounds[:, LEARNED]
        pairs = tuple(rounds[:, PAIR].T.astype(np.int32))
        return type(self)(
            _grown(self.residuals, size) + sparse.csr_array((residuals, pairs), (size, size)),
            _grown(self.weights, size) + sparse.csr_array((weights, pairs), (size, size)),
            self.errors + (errors**2).sum(axis=0),
            self.played + residuals @ rounds[:, PREDICTIONS][:, 0],
            self.skipped + ((errors[:, 0] - residuals) ** 2).sum(),
            self.spread + rounds[:, LEARNED] @ errors[:, 2] ** 2,
        )

    def arrays(self) -> dict[str, np.ndarray]:
        """The sums as named dense arrays."""
        named = {name: getattr(self, name) for name in self._fields[2:]}
        for name in self._fields[:2]:
            named |= {f"{name}_{part}": getattr(getattr(self, name), part) for part in _CSR}
        return named

    @classmethod
    def from_arrays(cls, named: dict[str, np.ndarray]) -> Self:
        """The inverse of `arrays`."""
        matrices = []
        for name in cls._fields[:2]:
            parts = tuple(named[f"{name}_{part}"] for part in _CSR)
            matrices.append(sparse.csr_array(parts, shape=(len(parts[2]) - 1,) * 2))
            matrices[-1].check_format(full_check=True)
        return cls(*matrices, *(named[name] for name in cls._fields[2:]))


def _grown(matrix: sparse.csr_array, size: int) -> sparse.csr_array:
    grown = sparse.csr_array(matrix)
    grown.resize((size, size))
    return grown
