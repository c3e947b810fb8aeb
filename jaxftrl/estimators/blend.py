"""Choose among the filters and the leaders online, from past rounds only."""

import numpy as np

from jaxftrl.estimators.rounds import FILTERS

# Each is worth about that many rounds. Noisy data needs a large one, and clean data a small one.
_RIDGES = np.array([3.0, 30.0, 300.0])


class Blend:
    """Weights for a round's features, with the leaders and again without them.

    The candidates are each filter on its own and a few ridge regressions. They are averaged by
    exponential weights, on the errors that they made before seeing the rounds in question.
    """

    def __init__(self, sides: int, leaders: int) -> None:
        side = ["offset"] * FILTERS + ["variance"] * FILTERS + ["leader"] * leaders
        self.features = np.array(["guess"] * FILTERS + side * sides)
        unit = np.eye(len(self.features))
        self.moments = np.zeros((len(unit), len(unit) + 1))  # Σ fᵀ[f, y]
        self.candidates = np.stack([unit[[0] * len(_RIDGES) + [*range(FILTERS)]]] * 2)
        self.errors = np.zeros(self.candidates.shape[:2])

    def learn(self, features: np.ndarray, targets: np.ndarray, rounds: int, spread: float) -> None:
        """Add the latest of `rounds` rounds. `spread` is the unit of the targets."""
        # Round t counts as t², since the features themselves improve as the run goes on.
        keep = (1 - len(targets) / rounds) ** 2
        missed = (self.candidates @ features.T - targets) / spread
        self.errors[:] = keep * self.errors + (missed**2).sum(axis=-1)
        self.moments[:] = keep * self.moments + features.T @ np.column_stack([features, targets])

        units = np.where(self.features == "variance", 1.0, spread)
        gram = self.moments[:, :-1] / np.outer(units, units)
        # The regressions fit what the first filter leaves unexplained.
        right = (self.moments[:, -1] - self.moments[:, 0]) / units
        for fits, used in zip(self.candidates, [units > 0, self.features != "leader"], strict=True):
            # The second term keeps the system regular where collinear features dwarf the ridge.
            ridges = _RIDGES[:, None] + 1e-9 * gram.diagonal()[used]
            systems = gram[used][:, used] + ridges[:, None] * np.eye(used.sum())
            fits[: len(_RIDGES), used] = np.linalg.solve(systems, right[used]) / units[used]
            fits[: len(_RIDGES), 0] += 1

    def weights(self) -> np.ndarray:
        """Three rows: for the whole model, for offsets alone, and zeros for the baseline."""
        trust = np.exp((self.errors.min(axis=1, keepdims=True) - self.errors) / 2)
        blended = np.einsum("mc,mcf->mf", trust / trust.sum(axis=1, keepdims=True), self.candidates)
        return np.vstack([blended, np.zeros(len(self.features))])
