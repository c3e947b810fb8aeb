"""Minimise any smooth convex function over any domain, by a primal-dual interior-point method.

Gradients and Hessians come from autodiff. The Hessian is dense in the decision's free entries, so
this is the slow path that fits everything, and an independent check on the fast ones.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import cho_solve

from jaxftrl.domains import Domain
from jaxftrl.eigen import add_diagonal, cholesky, symmetric
from jaxftrl.numerics import by_precision, implicit, norm, ratio, roundoff, select
from jaxftrl.regularizers import Regularizer

MAX_VARIABLES = 2_100
MAX_STEPS = 150


class Iterate(NamedTuple):
    """Coordinates of x, and the multipliers of the domain's scalar and matrix inequalities."""

    u: Array
    prices: Array
    cone_prices: list[Array]


class Minimum(NamedTuple):
    """The minimiser and its certificate. `x` is NaN if the function was found not to be convex."""

    x: Array
    gap: Array
    converged: Array
    iterate: Iterate


class Program(NamedTuple):
    """The problem, in orthonormal coordinates u of the vectors or the symmetric matrices."""

    regularizer: Regularizer
    domain: Domain
    cost: Array

    def decision(self, u: Array) -> Array:
        if self.cost.ndim == 1:
            return u
        index = np.zeros(self.cost.shape, int)
        index[np.triu_indices(len(index))] = np.arange(len(u))
        weights = np.where(np.eye(len(index)), 1, 0.5**0.5).astype(u.dtype)
        return u[np.maximum(index, index.T)] * weights

    def coordinates(self, x: Array) -> Array:
        return (
            x if x.ndim == 1 else (2**0.5 * jnp.triu(x, 1) + jnp.tril(x))[np.triu_indices(len(x))]
        )

    def objective(self, u: Array) -> Array:
        x = self.decision(u)
        return self.regularizer(x) + jnp.sum(self.cost * x)

    def constraints(self, u: Array) -> tuple[Array, list[Array]]:
        x = self.decision(u)
        return self.domain.slacks(x), self.domain.cones(x)

    def normal(self) -> Array:
        """The normal of the equality constraint, or 0 if there is none."""
        ones = jnp.full(self.domain.n, self.domain.limits().exact, self.cost.dtype)
        return self.coordinates(self.domain.embed(ones))

    def priced(self, u: Array, prices: Array, cone_prices: list[Array]) -> Array:
        """The constraints' share of the Lagrangian."""
        return -_pair(self.constraints(u), (prices, cone_prices))

    def barrier_model(self, u: Array, at: Iterate) -> Array:
        """A function whose Hessian at `at.u` is the constraints' share of the Newton matrix."""
        slacks, cones = self.constraints(u)
        old_slacks, old_cones = lax.stop_gradient((slacks, cones))
        bend = jnp.sum(at.prices / old_slacks * (slacks - old_slacks) ** 2)
        for cone, old, price in zip(cones, old_cones, at.cone_prices, strict=True):
            bend += jnp.sum(((cone - old) @ _inverse(old)) * (price @ (cone - old)))
        return bend / 2 + self.priced(u, at.prices, at.cone_prices)

    def newton_step(self, at: Iterate, curvature: Array, gradient: Array, total: Array) -> Array:
        """Solve the Newton system for a step that changes the equality's left side by `total`."""
        fixed, normal = lax.stop_gradient(self), self.normal()
        matrix = curvature + _hessian(lambda u: fixed.barrier_model(u, at), at.u)
        matrix = add_diagonal(matrix, 4 * roundoff(matrix) * jnp.diagonal(matrix))
        factor = cholesky(matrix)
        step, across = cho_solve((factor, True), -gradient), cho_solve((factor, True), normal)
        return step - across * ratio(normal @ step - total, normal @ across)


def _pair(first: tuple, second: tuple) -> Array:
    return jax.tree.reduce(jnp.add, jax.tree.map(lambda a, b: jnp.sum(a * b), first, second))


def _inverse(matrix: Array) -> Array:
    return cho_solve((cholesky(matrix), True), jnp.eye(len(matrix), dtype=matrix.dtype))


def _hessian(function: Callable[[Array], Array], u: Array) -> Array:
    """In batches of columns, so that a costly function does not multiply the memory by len(u)."""
    _, column = jax.linearize(jax.grad(function), u)
    width = max(k for k in range(1, 65) if len(u) % k == 0)
    return symmetric(lax.map(column, jnp.eye(len(u), dtype=u.dtype), batch_size=width))


def _backtrack(acceptable: Callable[[Array], Array], like: Array) -> Array:
    return lax.while_loop(
        lambda length: ~acceptable(length) & (length > 1e-9),
        lambda length: 0.7 * length,
        jnp.ones((), like.dtype),
    )


def _stays_inside(old: tuple, new: tuple) -> Array:
    """Whether a pair of slacks and cones keeps at least a hundredth of its old size."""
    slacks, cones = jax.tree.map(lambda a, b: b - 0.01 * a, old, new)
    corners = [cholesky(cone)[-1, -1:] for cone in cones]
    return jnp.all(jnp.concatenate([slacks, *corners]) > 0)


def _advance(program: Program, now: Iterate, curvature: Array, t: Array) -> tuple[Iterate, Array]:
    """A damped Newton step towards the central point at t, and its squared decrement."""

    def merit(u: Array) -> Array:
        slacks, cones = program.constraints(u)
        logs = [2 * jnp.log(jnp.diagonal(cholesky(cone))) for cone in cones]
        return program.objective(u) - t * jnp.sum(jnp.concatenate([jnp.log(slacks), *logs]))

    slacks, cones = old = program.constraints(now.u)
    inverses = [_inverse(cone) for cone in cones]
    central = (t / slacks, [t * inverse for inverse in inverses])
    gradient = jax.grad(lambda u: program.objective(u) + program.priced(u, *central))(now.u)
    gradient -= program.normal() * ratio(program.normal() @ gradient, jnp.sum(program.normal()))
    step = program.newton_step(now, curvature, gradient, 0 * t)
    value, decrement = merit(now.u), -gradient @ step
    noise = (
        10
        * roundoff(t)
        * (jnp.abs(value) + jnp.abs(jax.grad(program.objective)(now.u)) @ jnp.abs(now.u))
    )

    def descends(length: Array) -> Array:
        u = now.u + length * step
        fell = merit(u) <= value - 1e-4 * length * decrement + noise
        return fell & _stays_inside(old, program.constraints(u))

    _, (slack_step, cone_steps) = jax.jvp(program.constraints, (now.u,), (step,))
    prices = (now.prices, now.cone_prices)
    wanted = (
        central[0] - now.prices / slacks * slack_step,
        [
            t * inverse - symmetric(inverse @ change @ price)
            for inverse, change, price in zip(inverses, cone_steps, now.cone_prices, strict=True)
        ],
    )

    def blend(length: Array) -> tuple:
        return jax.tree.map(lambda a, b: a + length * (b - a), prices, wanted)

    price_length = _backtrack(lambda length: _stays_inside(prices, blend(length)), t)
    return Iterate(now.u + _backtrack(descends, t) * step, *blend(price_length)), decrement


def _solve(program: Program, _: None) -> Minimum:
    domain, dtype, eps = program.domain, program.cost.dtype, roundoff(program.cost)
    u, normal = program.coordinates(domain.centre(dtype)), program.normal()
    if len(u) > MAX_VARIABLES:
        raise ValueError(
            f"the general solver takes at most {MAX_VARIABLES:,} free entries, not {len(u):,}; "
            "use a built-in regularizer or Spectral on a built-in domain, with linear losses"
        )
    width = domain.diameter(dtype)
    slacks, cones = program.constraints(u)
    count = len(slacks) + sum(len(cone) for cone in cones)
    project = add_diagonal(-jnp.outer(normal, ratio(normal, jnp.sum(normal))), jnp.ones((), dtype))

    def gap_at(now: Iterate) -> Array:
        # The Lagrangian is convex, so its tangent plane bounds it below over the whole domain.
        def lagrangian(u: Array) -> Array:
            return program.objective(u) + program.priced(u, now.prices, now.cone_prices)

        paired = _pair(program.constraints(now.u), (now.prices, now.cone_prices))
        return jnp.abs(paired) + norm(project @ jax.grad(lagrangian)(now.u)) * width

    def iterate(carry: tuple) -> tuple:
        now, t, best, least, _, idle, steps = carry
        curvature = _hessian(program.objective, now.u)
        margin = eps**0.5 * (jnp.max(jnp.abs(curvature)) + scale / width**2)
        convex = jnp.isfinite(cholesky(add_diagonal(project @ curvature @ project, margin))[-1, -1])
        now, decrement = _advance(program, now, curvature, t)
        gap = gap_at(now)
        improved = gap < least
        best, least = select(improved, (now, gap), (best, least))
        idle = jnp.where(jnp.isfinite(gap), (idle + (t <= 1e4 * last_t)) * ~improved, MAX_STEPS)
        t = jnp.where(decrement < t * count**0.5, jnp.maximum(0.15 * t, last_t), t)
        return now, t, best, least, convex | ~jnp.isfinite(curvature).all(), idle, steps + 1

    def unfinished(carry: tuple) -> Array:
        _, _, _, least, convex, idle, steps = carry
        return (least > 3 * count * last_t) & convex & (idle < 6) & (steps < MAX_STEPS)

    probes = jax.vmap(program.coordinates)(domain.landmarks(dtype))
    heights, slopes = jax.vmap(jax.value_and_grad(program.objective))(probes)
    scale = norm(slopes[0]) * width + jnp.nanmax(heights) - jnp.nanmin(heights)
    scale = jnp.where(scale == 0, 1, scale)
    t, last_t = 0.1 * scale / count, by_precision(u, 3e-7, 1e-13) * scale / count
    start = Iterate(u, t / slacks, [t * _inverse(cone) for cone in cones])
    _, _, best, gap, convex, *_ = lax.while_loop(
        unfinished, iterate, (start, t, start, gap_at(start), True, 0, 0)
    )
    value, slope = jax.value_and_grad(program.objective)(best.u)
    below_tangent = value + (probes - best.u) @ slope - heights > eps**0.5 * (
        scale + jnp.abs(value)
    )
    x = jnp.where(
        convex & ~below_tangent.any() & jnp.isfinite(value), program.decision(best.u), jnp.nan
    )
    return Minimum(x, gap, gap <= by_precision(u, 1e-3, 1e-8) * scale, best)


def _linearise(program: Program, solution: Minimum) -> Minimum:
    at = solution.iterate
    curvature = _hessian(lax.stop_gradient(program).objective, at.u)
    gradient = jax.grad(lambda u: program.objective(u) + program.barrier_model(u, at))(at.u)
    limits = program.domain.limits()
    step = program.newton_step(at, curvature, gradient, limits.total if limits.exact else 0)
    return solution._replace(x=program.decision(step))


solve = implicit(_solve, _linearise)
