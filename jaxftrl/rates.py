"""Learning rates that change from round to round."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxftrl.pytree import Module, Scalar, positive, static


class Rate(Module):
    """A schedule. As in optax, the first update asks for the rate at count 0."""

    def __call__(self, count: Array) -> Array:
        raise NotImplementedError


class Schedule(Rate):
    """Any function of the count, such as an optax schedule. It may give 0, but nothing less."""

    fn: Callable[[Array], Any] = static()

    def __call__(self, count: Array) -> Array:
        return jnp.asarray(self.fn(count))


class Decay(Rate):
    """scale / t^power in round t = 1, 2, …. Unlike a closure's, its scale never recompiles."""

    scale: Scalar = positive()
    power: float = static(default=0.5)

    def __call__(self, count: Array) -> Array:
        t = (count + 1).astype(jnp.result_type(self.scale))
        return self.scale / (jnp.sqrt(t) if self.power == 0.5 else t**self.power)


class Adaptive(Module):
    """scale · √(H₀/V), where V sums the squared dual norms of the losses so far.

    It needs neither T nor the size of the losses. At scale 1 the regret is at most 7.83·√(H₀V):
    see `bounds.adaptive`.
    """

    scale: Scalar = positive(default=1.0)

    def rate(self, regularizer_range: Array, squares: Array) -> Array:
        """The rate. Until there is a loss to learn from, or a choice to make, any will do."""
        informed = (squares > 0) & (regularizer_range > 0)
        rate = jnp.sqrt(jnp.where(informed, regularizer_range, 1) / jnp.where(informed, squares, 1))
        return jnp.where(jnp.isfinite(squares), self.scale * rate, jnp.nan)
