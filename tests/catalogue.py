"""Every supported pair of regularizer and domain, each with its statement in CVXPY."""

import warnings

import cvxpy as cp
import jax.numpy as jnp
import numpy as np

from jaxftrl import domains as dom
from jaxftrl import regularizers as reg

METRIC = np.array([[2, 0.5, 0, 0.2], [0.5, 1, 0.3, 0], [0, 0.3, 3, -1], [0.2, 0, -1, 1.5]])


def shifted_log(x, epsilon):
    return -jnp.log(x + epsilon)


def log_det_formula(x, epsilon):
    return -jnp.linalg.slogdet(x + epsilon * jnp.eye(len(x), dtype=x.dtype))[1]


def quartic(x, weight):
    return x**2 / 2 + weight * x**4


def coupled(x, weight):
    return jnp.sum(x**2) / 2 + weight * jnp.log(jnp.sum(jnp.exp(x)))


MATRIX_DOMAINS = [
    dom.BoundedPSD(4, 0.8, 2.5),
    dom.FrobeniusBall(4, 1.2),
    dom.TraceBall(4, 1.5),
    dom.SpectralBall(4, 0.7),
    dom.Spectraplex(4),
]
NONNEGATIVE_DOMAINS = [
    dom.Simplex(4),
    dom.BoundedVector(4, 0.6, 1.5),
    dom.Box(4, 0.1, [1, 2, 1, 3]),
]
SIGNED_DOMAINS = [dom.Ball(4, 1.3), dom.Box(4, [-1, -2, 0, 1], 2)]
MATRIX_REGULARIZERS = [
    reg.LogDet(0.7),
    reg.Frobenius(),
    reg.VonNeumann(),
    reg.Spectral(shifted_log, 0.7),
    reg.Custom(log_det_formula, 0.7),
]
SIGNED_REGULARIZERS = [
    reg.Euclidean(),
    reg.Mahalanobis(METRIC),
    reg.Spectral(quartic, 0.7),
    reg.Custom(coupled, 0.7),
]
PAIRS = [
    *((r, d) for r in MATRIX_REGULARIZERS for d in MATRIX_DOMAINS),
    *((r, d) for r in SIGNED_REGULARIZERS for d in NONNEGATIVE_DOMAINS[:2] + SIGNED_DOMAINS),
    *((r, d) for r in (reg.Entropy(), reg.Burg(0.7)) for d in NONNEGATIVE_DOMAINS),
]


def name(thing):
    return type(thing).__name__


def constraints(domain, x):
    """The domain's definition, written without its own `limits`."""
    match domain:
        case dom.BoundedPSD():
            return [x >> 0, cp.diag(x) <= domain.beta, cp.trace(x) <= domain.tau]
        case dom.FrobeniusBall():
            return [x >> 0, cp.norm(x, "fro") <= domain.radius]
        case dom.TraceBall():
            return [x >> 0, cp.trace(x) <= domain.radius]
        case dom.SpectralBall():
            return [x >> 0, x << domain.radius * np.eye(domain.n)]
        case dom.Spectraplex():
            return [x >> 0, cp.trace(x) == 1]
        case dom.Simplex():
            return [x >= 0, cp.sum(x) == 1]
        case dom.BoundedVector():
            return [x >= 0, x <= domain.beta, cp.sum(x) <= domain.tau]
        case dom.Ball():
            return [cp.norm(x) <= domain.radius]
    return [x >= domain.lower, x <= domain.upper]


def penalty(regularizer, x):
    formula = getattr(regularizer, "fn", None)
    (number,) = getattr(regularizer, "parameters", [getattr(regularizer, "epsilon", None)])
    if isinstance(regularizer, reg.LogDet) or formula in (shifted_log, log_det_formula):
        return -cp.log_det(x + number * np.eye(x.shape[0]))
    if formula is quartic:
        return cp.sum_squares(x) / 2 + number * cp.sum(x**4)
    if formula is coupled:
        return cp.sum_squares(x) / 2 + number * cp.log_sum_exp(x)
    match regularizer:
        case reg.VonNeumann():
            return -cp.von_neumann_entr(x) - cp.trace(x)
        case reg.Entropy():
            return -cp.sum(cp.entr(x) + x)
        case reg.Burg():
            return -cp.sum(cp.log(x + number))
        case reg.Mahalanobis():
            return cp.quad_form(x, regularizer.matrix) / 2
    return cp.sum_squares(x) / 2


def minimise(domain, objective, extra=lambda x: []):
    """The minimiser and the minimum of objective(x) over the domain, at tight tolerance."""
    x = cp.Variable(domain.shape, symmetric=len(domain.shape) == 2)
    problem = cp.Problem(cp.Minimize(objective(x)), constraints(domain, x) + extra(x))
    with warnings.catch_warnings(action="ignore"):
        problem.solve(cp.SCS, eps=1e-10, max_iters=50_000)
    return x.value, problem.value


def reference_leader(regularizer, domain, cost):
    return minimise(domain, lambda x: penalty(regularizer, x) + cp.sum(cp.multiply(cost, x)))


def random_cost(rng, shape, size=1.0):
    cost = size * rng.normal(size=shape)
    return (cost + cost.T) / 2 if len(shape) == 2 else cost
