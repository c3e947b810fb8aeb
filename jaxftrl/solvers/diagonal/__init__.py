"""Minimise a spectral regularizer plus C•X over X ⪰ 0, X_ii ≤ β, tr X ≤ τ.

Three methods are tried in order of cost, each skipped once an answer is certified: a rank-one
shortcut, Newton's method on the dual, and an interior-point method.
"""

import functools
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxftrl.domains import Domain
from jaxftrl.numerics import by_precision, implicit, select, when
from jaxftrl.regularizers import Linear, Separable
from jaxftrl.solvers.diagonal import derivative, interior, newton, rank_one
from jaxftrl.solvers.diagonal.dual import Answer, Point, Problem, certify, evaluate, pose


class Memory(NamedTuple):
    """An answer, and what else the solve of a nearby problem can start from."""

    answer: Answer
    point: Point
    is_rank_one: Array


def blank_memory(cost: Array) -> Memory:
    """The memory of no problem: μ = 0 and nothing to extrapolate from."""
    matrix, vector, zero = jnp.zeros_like(cost), jnp.zeros_like(cost[0]), jnp.zeros_like(cost[0, 0])
    no = jnp.array(False)
    point = Point(vector, zero, matrix, vector, vector, vector, vector, vector, zero)
    return Memory(Answer(matrix, zero, vector, zero, no), point, no)


def solve(f: Separable, domain: Domain, cost: Array, memory: Memory | None, rough: bool) -> Memory:
    """Solve, starting from `memory`. If `rough`, X is wanted to about 1e-6·β and not 1e-10·β."""

    def linearise(problem: tuple, solved: Memory) -> Memory:
        return solved._replace(answer=derivative.linearise(*problem, solved.answer))

    return implicit(functools.partial(_solve, rough=rough), linearise)((f, domain, cost), memory)


def _solve(given: tuple, memory: Memory | None, rough: bool) -> Memory:
    problem = pose(*given)
    cost = problem.cost
    tolerance = by_precision(cost, 2e-6, 1e-6 if rough else 1e-11)
    gap_tolerance = by_precision(cost, 1e-4, 1e-6 if rough else 1e-8)
    previous, start, was_rank_one = memory or blank_memory(cost)
    answer = previous._replace(found=jnp.array(False))
    if memory is not None:
        answer = when(was_rank_one, lambda old: rank_one.solve(problem, old, tolerance), answer)

    def solve_in_full(_: Memory) -> Memory:
        point = select(was_rank_one, start._replace(mu=previous.mu, x=0 * start.x), start)
        solved = answer
        if not isinstance(problem.f, Linear):
            point, solved = newton.solve(problem, point, answer, tolerance, gap_tolerance)
        point, solved = when(
            ~solved.found, lambda _: _fall_back(problem, gap_tolerance), (point, solved)
        )
        is_rank_one = jnp.sum((solved.x / problem.tau) ** 2) > 1 - 10 * tolerance
        is_rank_one &= jnp.logical_not(problem.f.is_steep(cost))
        return Memory(solved, point, is_rank_one)

    return when(~answer.found, solve_in_full, Memory(answer, start, was_rank_one))


def _fall_back(problem: Problem, gap_tolerance: float) -> tuple[Point, Answer]:
    factor, multipliers = interior.solve(problem)
    mu, nu = multipliers[:-1], multipliers[-1]
    point = evaluate(problem, mu)
    x, gap = certify(problem, factor, point)
    # Each multiplier times its slack tends to 0, so the smaller of the two is 0 in the limit.
    mu *= mu * problem.tau >= (1 - jnp.diagonal(x) / problem.beta) * problem.range
    answer = Answer(x, gap, mu, nu, gap <= gap_tolerance * problem.scale(x))
    return point._replace(mu=mu, x=0 * point.x), answer
