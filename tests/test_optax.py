import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxftrl as jf
from jaxftrl import domains as dom
from jaxftrl import regularizers as reg


def train(optimizer, params, loss, steps=60):
    @jax.jit
    def step(params, state):
        updates, state = optimizer.update(jax.grad(loss)(params), state, params)
        return optax.apply_updates(params, updates), state

    state = optimizer.init(params)
    for _ in range(steps):
        params, state = step(params, state)
    return params


def distance_to_ones(params):
    return optax.tree.norm(jax.tree.map(lambda leaf: leaf - 1, params), squared=True) / 2


def test_in_a_chain_it_is_clipped_sgd_while_the_ball_does_not_bind():
    params = {"a": jnp.array([3.0, -2.0]), "b": jnp.array([0.5, 0.0])}
    ours = jf.as_optax(jf.OMD(reg.Euclidean(), dom.Ball(2, 100), 0.1))
    found, expected = (
        train(optax.chain(optax.clip(0.5), last), params, distance_to_ones, 10)
        for last in (ours, optax.sgd(0.1))
    )
    np.testing.assert_allclose(jax.tree.leaves(found), jax.tree.leaves(expected), atol=1e-6)


def test_each_leaf_may_have_its_own_learner():
    learners = {
        "weights": jf.OMD(reg.Entropy(), dom.Simplex(4), 0.5),
        "kernel": jf.FTRL(reg.LogDet(), dom.TraceBall(2, 1), 0.5),
    }
    params = {"weights": jnp.array([5.0, -1, 0, 0]), "kernel": jnp.zeros((2, 2))}
    found = train(jf.as_optax(learners), params, distance_to_ones, 150)
    np.testing.assert_allclose(found["weights"], 0.25, atol=1e-4)
    np.testing.assert_allclose(found["kernel"], 0.5, atol=1e-4)


@pytest.mark.parametrize(
    ("learner", "expected"),
    [
        (jf.presets.ogd(dom.Ball(5)), [5**-0.5] * 5),
        (lambda leaf: jf.presets.ogd(dom.Ball(len(leaf))), [2**-0.5] * 2 + [3**-0.5] * 3),
    ],
)
def test_leaves_of_different_shapes(learner, expected):
    found = train(jf.as_optax(learner), (jnp.zeros(2), jnp.zeros(3)), distance_to_ones)
    np.testing.assert_allclose(np.concatenate(found), expected, atol=1e-4)
