"""Choose among the filters and the leaders online, by least squares on past rounds."""

import numpy as np

from jaxftrl.estimators.rounds import FILTERS

# The ridge is worth about this many rounds, and each refresh keeps this share of the past.
RIDGE = 10.0
KEEP = 0.9


class Blend:
    """Discounted ridge regression on a round's features, shrunk towards the first filter."""

    def __init__(self, sides: int, leaders: int) -> None:
        side = ["offset"] * FILTERS + ["variance"] * FILTERS + ["leader"] * leaders
        self.features = np.array(["guess"] * FILTERS + side * sides)
        self.moments = np.zeros((len(self.features), len(self.features) + 1))

    def learn(self, features: np.ndarray, targets: np.ndarray) -> None:
        """Add rounds to the sum of fᵀ[f, y]."""
        self.moments = KEEP * self.moments + features.T @ np.column_stack([features, targets])

    def weights(self, spread: float) -> np.ndarray:
        """Three rows of weights: for all features, for all but the leaders, and for none.

        `spread` is the targets' scale, so that predictions follow any change of units.
        """
        units = np.where(self.features == "variance", 1.0, spread)
        gram = self.moments[:, :-1] / np.outer(units, units)
        # Fit what the first filter leaves unexplained.
        right = (self.moments[:, -1] - self.moments[:, 0]) / units
        # The second term keeps the system regular where collinear features dwarf the ridge.
        gram += np.diag(RIDGE + 1e-9 * gram.diagonal())
        weights = np.zeros((3, len(units)))
        for row, used in enumerate([self.features != "", self.features != "leader"]):
            weights[row, used] = np.linalg.solve(gram[used][:, used], right[used]) / units[used]
            weights[row, 0] += 1
        return weights
