"""Derivatives through the log-det leader and through whole runs, against central differences."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from catalogue import random_cost

import jaxftrl as jf
from jaxftrl import domains as dom
from jaxftrl import regularizers as reg

pytestmark = pytest.mark.usefixtures("x64")
WEIGHTS = np.random.default_rng(0).normal(size=(5, 5))


def assert_gradient_matches(both, *point):
    """`both` gives a value and its gradient in every argument."""
    point, rng = [np.asarray(part, float) for part in point], np.random.default_rng(1)
    for k, slope in enumerate(both(*point)[1]):
        step = 1e-5 * np.sign(rng.normal(size=point[k].shape))
        up, down = (both(*point[:k], point[k] + s, *point[k + 1 :])[0] for s in (step, -step))
        np.testing.assert_allclose(np.sum(slope * step), (up - down) / 2, rtol=1e-2, atol=1e-10)


def weighted_leader(cost, epsilon, beta, tau):
    return jnp.sum(WEIGHTS * jf.argmin(reg.LogDet(epsilon), dom.BoundedPSD(5, beta, tau), cost).x)


LEADER_AND_GRADIENT = jax.jit(jax.value_and_grad(weighted_leader, range(4)))


@pytest.mark.parametrize("tau", [1, 4, 5, 7])
@pytest.mark.parametrize("size", [0, 0.3, 3, 100])
def test_argmin(size, tau):
    cost = random_cost(np.random.default_rng(2), (5, 5), size)
    assert_gradient_matches(LEADER_AND_GRADIENT, cost, 0.8, 1, tau)


def test_forward_mode_agrees_and_an_infinite_bound_has_no_effect():
    point = (random_cost(np.random.default_rng(2), (5, 5)), 0.8, 1.0, np.inf)
    _, slope = jax.jvp(weighted_leader, point, (np.ones((5, 5)), 1.0, 1.0, 1.0))
    gradient = LEADER_AND_GRADIENT(*map(np.asarray, point))[1]
    np.testing.assert_allclose(slope, sum(map(np.sum, gradient)), rtol=1e-9)
    assert gradient[3] == 0


@pytest.mark.parametrize(
    ("make", "taus"),
    [
        (
            lambda rate, e, beta, tau: jf.FTRL(reg.LogDet(e), dom.BoundedPSD(5, beta, tau), rate),
            [2, 4.5, 5],
        ),
        (
            lambda rate, e, beta, tau: jf.OMD(reg.VonNeumann(), dom.BoundedPSD(5, beta, tau), rate),
            [4],
        ),
        (lambda rate, e, beta, tau: jf.OMD(reg.LogDet(e), dom.TraceBall(5, tau), rate), [2]),
        (lambda rate, e, beta, tau: jf.OMD(reg.Burg(e), dom.BoundedVector(5, beta, tau)), [2.5]),
        (lambda rate, e, beta, tau: jf.OnlineNewtonStep(dom.Ball(5, tau), rate, e), [0.4]),
    ],
)
def test_regret_of_a_whole_run(make, taus):
    def regret(losses, *numbers):
        learner = make(*numbers)
        best = jf.hindsight(learner.domain, losses)
        # The comparator's own kink at τ = Nβ is not the learner's.
        return jf.simulate(learner, losses).losses.sum() - best.value * (numbers[-1] < 4.9)

    both = jax.jit(jax.value_and_grad(regret, range(5)))
    losses = np.random.default_rng(3).normal(size=(30, *make(1, 1, 1, 1).domain.shape))
    for tau in taus:
        assert_gradient_matches(both, losses, 0.2, 0.8, 1, tau)


def test_second_derivatives_are_refused_rather_than_wrong():
    with pytest.raises(NotImplementedError, match="first derivatives"):
        jax.hessian(lambda cost: jf.argmin(reg.Entropy(), dom.Simplex(2), cost).x[0])(np.ones(2))


def test_descent_finds_the_rate_that_a_grid_finds():
    def make(learning_rate, epsilon):
        return jf.FTRL(reg.LogDet(epsilon), dom.TraceBall(4, 2), learning_rate)

    losses = jf.tuning.standard_streams(4, 300)
    found = jf.tuning.descend(make, losses, steps=40, learning_rate=0.005, epsilon=1)
    table = jf.sweep(make, losses, learning_rate=np.geomspace(0.01, 1, 15), epsilon=[0.25, 1, 4])
    assert found.regret <= 1.1 * table.worst().min() < 0.3 * found.history["regret"][0]


@pytest.mark.parametrize(("kind", "total"), [(reg.Spectral, lambda x: x), (reg.Custom, jnp.sum)])
def test_a_number_that_a_users_function_closes_over(kind, total):
    def first_entry(weight):
        regularizer = kind(lambda x: weight * total(x**2) / 2)
        return jf.argmin(regularizer, dom.Box(2, -1, 1), np.array([-0.5, 0.1])).x[0]

    np.testing.assert_allclose(jax.grad(first_entry)(2.0), -0.5 / 2**2, rtol=1e-6)
