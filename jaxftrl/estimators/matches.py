"""Online gambling: who wins a match between two teams."""

import numpy as np

from jaxftrl.estimators.base import Estimator
from jaxftrl.estimators.inputs import Id, Schema
from jaxftrl.estimators.leader import SpectralLearner
from jaxftrl.estimators.rounds import INTERCEPT, Rules

# One filter to a column: a middling one, then for close leagues, lopsided ones and changing form.
_VARIANCES = np.array([0.1, 0.02, 1.5, 0.4])
_DRIFT = np.array([5e-4, 1e-5, 3e-4, 5e-3])


class Matches(Estimator):
    """Predict the result of team A against team B: +1 for a win, 0 for a draw, −1 for a loss.

    A pair is `{"a": id, "b": id}`, and a table has the columns `a`, `b` and `result`. Swapping
    the teams negates the prediction, so listing the winner first teaches nothing.

    Args:
        home_advantage: Also learn an advantage for A, the team listed first.
        rank: The largest rank of the log-det leaders.
    """

    kind = "matches"
    schema = Schema(("a", "b", "result"), 1.0, "pass the sign of A's score minus B's")
    _id_names = ("teams",)

    def __init__(self, home_advantage: bool = False, *, rank: int = 16) -> None:
        self.home_advantage = home = bool(home_advantage)
        rules = Rules(
            signs=np.array([1.0, -1.0, 1.0]),
            sides=np.array([[1.0, -1.0, 0.0]]),
            drift=np.stack([_DRIFT, _DRIFT, np.full(4, 1e-7 * home)]),
            squashed=True,
            centred=home,
        )
        variances = np.stack([np.full(4, 0.1 * home), _VARIANCES, _VARIANCES])
        super().__init__(SpectralLearner(rules, variances, rank, diagonal=0.0), home_advantage=home)

    def ranking(self) -> list[tuple[Id, float]]:
        """All teams, strongest first, each with its margin over an average team on neutral ground.

        The margin is the predicted result before it is clipped to [−1, 1].
        """
        ids = self._learner.ids
        if not ids.first:
            return []
        teams = ids.rows[ids.slots()[0]]
        rows = np.stack(np.broadcast_arrays(teams, teams.mean(axis=0), ids.rows[INTERCEPT]), axis=1)
        home, away = (self._learner.forecast(r).unclipped[:, 0] for r in (rows, rows[:, [1, 0, 2]]))
        margins = zip(ids.first, ((home - away) / 2).tolist(), strict=True)
        return sorted(margins, key=lambda team: -team[1])
