"""The exact mode, and the lazy learner's agreement with it."""

import numpy as np
import pytest

import jaxftrl as jf
from jaxftrl.estimators.leader import SpectralLearner
from jaxftrl.estimators.rounds import FILTERS, Rules

USERS, ITEMS, RATE, EPSILON = 7, 5, 0.1, 2.0


class EveryRound(SpectralLearner):
    """The lazy learner with one fixed leader, no offsets, and a refresh after every round."""

    leaders = 1

    def __init__(self, trace):
        rules = Rules(np.ones(3), np.eye(2, 3), np.zeros((3, FILTERS)), centred=False)
        super().__init__(rules, np.zeros((3, FILTERS)), rank=(USERS + ITEMS) // 2)
        self.trace = trace
        # The user's and the item's view of the leader agree after a refresh, so take half of each.
        self.blend.weights = lambda: np.outer([0.5, 0, 0], self.blend.features == "leader")
        self.learn((0, 0), 0.0)
        self.seen = self.seen._replace(low=-np.inf, high=np.inf)

    def period(self):
        return 1

    def settings(self, largest):
        return np.array([RATE * EPSILON]), np.array([self.trace / EPSILON]), np.array([EPSILON])


@pytest.mark.parametrize("trace", [1.0, 12.0], ids=["low rank", "full rank"])
def test_refreshing_every_round_reproduces_the_exact_learner(x64, trace):
    rng = np.random.default_rng(0)
    users, items = rng.integers(USERS, size=150), rng.integers(ITEMS, size=150)
    ratings = np.sin(users) * np.cos(items) + 0.2 * rng.normal(size=150)
    # No diagonal entry can exceed the trace, so that constraint never binds.
    domain = jf.domains.BoundedPSD(USERS + ITEMS, beta=2 * trace, tau=trace)
    exact = jf.FTRL(jf.regularizers.LogDet(EPSILON), domain, RATE)
    state, expected = exact.init(), []
    for user, item, rating in zip(users, USERS + items, ratings, strict=True):
        expected.append(2 * float(exact.predict(state)[user, item]))
        state = exact.step(state, jf.Entries([user], [item], [2 * (expected[-1] - rating)]))

    blocks = EveryRound(trace).play(users.tolist(), items.tolist(), ratings)
    np.testing.assert_allclose([played[0, 0] for _, played in blocks], expected, atol=1e-7)
    assert np.std(expected) > 0.05
