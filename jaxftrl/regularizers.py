"""The convex functions R that keep a leader stable.

Calling a regularizer gives its value. Everything else comes from autodiff, and the built-in ones
override only what has a faster or more accurate closed form.
"""

import inspect
from collections.abc import Callable
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import cho_solve
from jax.scipy.special import xlogy

from jaxftrl.domains import Domain
from jaxftrl.eigen import (
    add_diagonal,
    cholesky,
    compose,
    decompose,
    divided_differences,
    symmetric,
)
from jaxftrl.numerics import (
    column_sums,
    find_root,
    full_precision,
    negligible,
    norm,
    ratio,
    roundoff,
)
from jaxftrl.pytree import Module, Scalar, cast, float_dtype, is_traced, positive, static


def _floats(x: Any) -> Array:
    x = jnp.asarray(x)
    return x.astype(float_dtype(x))


class Regularizer(Module):
    """A smooth, strictly convex function of the decision. A subclass defines `_value`."""

    decision_ndim: ClassVar[int | None] = None
    needs_nonnegative: ClassVar[bool] = False

    def _value(self, x: Array) -> Array:
        raise NotImplementedError

    def _gradient(self, x: Array) -> Array:
        gradient = jax.grad(self._value)(x)
        return symmetric(gradient) if x.ndim == 2 else gradient

    def with_explicit_inputs(self, like: Array) -> Self:
        """An equal regularizer whose leaves hold every number that is being differentiated."""
        return self

    @full_precision
    def value(self, x: Any) -> Array:
        """R(x)."""
        x = _floats(x)
        return cast(self, x.dtype)._value(x)

    def __call__(self, x: Any) -> Array:
        return self.value(x)

    @full_precision
    def gradient(self, x: Any) -> Array:
        """∇R(x), shaped like x."""
        x = _floats(x)
        return cast(self, x.dtype)._gradient(symmetric(x) if x.ndim == 2 else x)

    def hessian(self, x: Any) -> Array:
        """∇²R(x), of shape `x.shape + x.shape`."""
        return jax.jacfwd(self.gradient)(_floats(x))

    def bregman(self, x: Any, y: Any) -> Array:
        """The divergence R(x) − R(y) − ∇R(y)•(x − y)."""
        x, y = _floats(x), _floats(y)
        return self(x) - self(y) - jnp.sum(jnp.where(x == y, 0, self.gradient(y)) * (x - y))

    def range(self, domain: Domain, dtype: Any = float) -> Array:
        """H₀ = max R − min R over the domain, here estimated from a few of its points."""
        return jnp.ptp(jax.vmap(self)(domain.landmarks(jnp.result_type(dtype))))

    def dual_norm(self, loss: Array, domain: Domain) -> Array:
        """The least g with (loss•W)² ≤ g² ∇²R[W, W] on the domain, here estimated at its centre."""
        size = norm(loss)
        direction = ratio(loss, size)
        _, bend = jax.jvp(self.gradient, (domain.centre(loss.dtype),), (direction,))
        curvature = jnp.sum(bend * direction)
        return size / jnp.sqrt(jnp.where(curvature > 0, curvature, 1))


class Separable(Regularizer):
    """Σ f(x_i) over a vector's entries or a matrix's eigenvalues. A subclass defines `scalar`."""

    def scalar(self, x: Array) -> Array:
        """f, elementwise."""
        raise NotImplementedError

    def slope(self, x: Array) -> Array:
        """f′, elementwise."""
        x = _off_zero(x)
        return jax.jvp(self.scalar, (x,), (jnp.ones_like(x),))[1]

    def curvature(self, x: Array) -> Array:
        """f″, elementwise."""
        x = _off_zero(x)
        return jax.jvp(self.slope, (x,), (jnp.ones_like(x),))[1]

    def compliance(self, x: Array) -> Array:
        """1/f″: how fast the minimiser of f(x) + cx falls as c rises."""
        return 1 / jnp.maximum(self.curvature(x), negligible(x))

    def rise(self, x: Array) -> Array:
        """f(x) − f(0)."""
        return self.scalar(_off_zero(x)) - self.scalar(_off_zero(jnp.zeros((), x.dtype)))

    def is_steep(self, like: Array) -> Array | bool:
        """Whether f′(0) = −∞, so that a leader only reaches 0 by underflow."""
        zero = jnp.zeros((), like.dtype)
        return ~jnp.isfinite(jax.grad(self.scalar)(zero))

    def response(self, costs: Array, lower: Array, upper: Array) -> Array:
        """The minimiser of f(x) + costs·x between `lower` and `upper`, elementwise."""
        at_lower, at_upper = self.slope(lower) + costs >= 0, self.slope(upper) + costs <= 0
        f, fixed_costs, low, high = jax.lax.stop_gradient((self, costs, lower, upper))
        x = find_root(
            lambda x: (f.slope(x) + fixed_costs, f.curvature(x)),
            jnp.where(at_lower | at_upper, high, _off_zero(low)),
            high,
            jnp.where(low < 0, (low + high) / 2, high),
        )
        return jnp.where(at_lower, lower, jnp.where(at_upper, upper, x)) + 0 * costs

    def descend(self, top: Array, excess: Array) -> Array:
        """The x ≥ 0 whose cost is higher by `excess` than that of an entry of size `top`."""
        return self.response(excess - self.slope(top), jnp.zeros_like(top), top)

    def top_share(self, excess: Array, total: Array) -> Array | None:
        """The `top` at which `descend` sums to `total`, if there is a closed form."""
        return None

    def ridge_for(self, costs: Array, lower: Array, radius: Array) -> tuple[Array, Array] | None:
        """The minimiser within a ball and the ball's multiplier, if there is a closed form."""
        return None

    def rise_of_gram(self, factor: Array) -> Array:
        """R(VᵀV) − R(0). VVᵀ has the same eigenvalues and, unlike VᵀV, keeps zeros exact."""
        return jnp.sum(self.rise(jnp.maximum(jnp.linalg.eigvalsh(factor @ factor.T), 0)))

    def bends_down(self, lower: Array, upper: Array) -> Array:
        """Whether f is found to be undefined or not strictly convex between `lower` and `upper`."""
        return jnp.array(False)

    def _value(self, x: Array) -> Array:
        return jnp.sum(self.scalar(_off_zero(x))) if x.ndim == 1 else _trace(self, symmetric(x))

    def _gradient(self, x: Array) -> Array:
        return self.slope(x) if x.ndim == 1 else _matrix_slope(self, x)

    def range(self, domain: Domain, dtype: Any = float) -> Array:
        """H₀ = max R − min R over the domain's limits."""
        dtype = jnp.result_type(dtype)
        self = cast(self, dtype)
        extremes, limits = domain.extremes(dtype), cast(domain.limits(), dtype)
        least = jnp.sum(self.rise(self.response(jnp.zeros(domain.n, dtype), *extremes[:2])))
        rises = self.rise(extremes)
        if limits.total is None and limits.radius is None:
            return jnp.sum(jnp.max(rises, axis=0)) - least
        return jnp.max(jnp.sum(rises, axis=1)) - least


def _off_zero(x: Array) -> Array:
    """Move exact zeros to their right, where formulas such as x ln x have a value."""
    return x + jnp.where(x == 0, negligible(x), 0).astype(x.dtype)


def _downhill(costs: Array, lower: Array) -> Array:
    """The steepest descent from the centre of a ball, or of its nonnegative part."""
    return jnp.where(lower < 0, -costs, jnp.maximum(-costs, 0))


def _spectrum(matrix: Array) -> tuple[Array, Array]:
    """Decompose a matrix, counting as 0 the eigenvalues that only rounding made negative."""
    eigenvalues, basis = decompose(matrix)
    noise = 4 * len(matrix) * roundoff(matrix) * jnp.max(jnp.abs(eigenvalues))
    return _off_zero(jnp.where(eigenvalues < -noise, eigenvalues, eigenvalues.clip(0))), basis


@jax.custom_jvp
def _trace(f: Separable, matrix: Array) -> Array:
    return jnp.sum(f.scalar(_spectrum(matrix)[0]))


@_trace.defjvp
def _trace_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    f, matrix = primals
    eigenvalues = jnp.linalg.eigvalsh(matrix)
    eigenvalues += jax.lax.stop_gradient(_spectrum(jax.lax.stop_gradient(matrix))[0] - eigenvalues)
    _, by_parameters = jax.jvp(lambda f: jnp.sum(f.scalar(eigenvalues)), (f,), tangents[:1])
    return _trace(f, matrix), by_parameters + jnp.sum(_matrix_slope(f, matrix) * tangents[1])


@jax.custom_jvp
def _matrix_slope(f: Separable, matrix: Array) -> Array:
    eigenvalues, basis = _spectrum(matrix)
    return compose(basis, f.slope(eigenvalues))


@_matrix_slope.defjvp
@full_precision
def _matrix_slope_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    f, matrix = primals
    eigenvalues, basis = _spectrum(matrix)
    slopes, by_parameters = jax.jvp(lambda f: f.slope(eigenvalues), (f,), tangents[:1])
    gains = divided_differences(eigenvalues, slopes, f.curvature(eigenvalues))
    change = add_diagonal(gains * (basis.T @ tangents[1] @ basis), by_parameters)
    return compose(basis, slopes), basis @ change @ basis.T


class _Logarithmic(Separable):
    epsilon: Scalar = positive(default=1.0)
    needs_nonnegative = True

    def scalar(self, x: Array) -> Array:
        return -jnp.log(x + self.epsilon)

    def rise(self, x: Array) -> Array:
        return -jnp.log1p(x / self.epsilon)

    def compliance(self, x: Array) -> Array:
        return (x + self.epsilon) ** 2

    def is_steep(self, like: Array) -> bool:
        return False

    def response(self, costs: Array, lower: Array, upper: Array) -> Array:
        unbounded = jnp.where(costs <= 0, jnp.inf, ratio(1, costs) - self.epsilon)
        return jnp.clip(unbounded, lower, upper)

    def descend(self, top: Array, excess: Array) -> Array:
        # Written so that a large ε does not cancel against the answer.
        scaled = excess * (top + self.epsilon)
        return jnp.maximum(top - self.epsilon * scaled, 0) / (1 + scaled)

    def dual_norm(self, loss: Array, domain: Domain) -> Array:
        limits = cast(domain.limits(), loss.dtype)
        bound = norm(loss * (limits.largest(domain.n) + self.epsilon))
        if limits.diagonal is None:
            return bound
        return jnp.minimum(bound, jnp.sum(jnp.abs(loss)) * (limits.diagonal + self.epsilon))


class LogDet(_Logarithmic):
    """−ln det(X + εI), the regularizer for sparse losses on positive semi-definite matrices."""

    decision_ndim = 2

    def rise_of_gram(self, factor: Array) -> Array:
        gram = factor @ factor.T / self.epsilon
        below = jnp.tril(cholesky(add_diagonal(gram, jnp.ones((), gram.dtype))), -1)
        # The pivots less 1, taken from `gram` because a large ε rounds them away in the factor.
        return -jnp.sum(jnp.log1p(jnp.diagonal(gram) - column_sums(below.T**2)))

    def _gradient(self, x: Array) -> Array:
        factor = jnp.linalg.cholesky(add_diagonal(x, jnp.asarray(self.epsilon)))
        return -symmetric(cho_solve((factor, True), jnp.eye(len(x), dtype=x.dtype)))


class Burg(_Logarithmic):
    """−Σ ln(x_i + ε), which is `LogDet` on diagonal matrices."""

    decision_ndim = 1


class _Quadratic(Separable):
    def scalar(self, x: Array) -> Array:
        return x**2 / 2

    def slope(self, x: Array) -> Array:
        return x

    def is_steep(self, like: Array) -> bool:
        return False

    def response(self, costs: Array, lower: Array, upper: Array) -> Array:
        return jnp.clip(-costs, lower, upper)

    def descend(self, top: Array, excess: Array) -> Array:
        return jnp.maximum(top - excess, 0)

    def ridge_for(self, costs: Array, lower: Array, radius: Array) -> tuple[Array, Array]:
        unbounded = _downhill(costs, lower)
        # Only norms above the radius matter, so a fixed scale can guard the squares from overflow.
        guard = negligible(costs) ** 0.6
        scaled = unbounded * (guard / radius)
        shrink = jnp.maximum(jnp.sqrt(scaled @ scaled) / guard, 1)
        return unbounded * (1 / shrink), shrink - 1

    def rise_of_gram(self, factor: Array) -> Array:
        return self._value(factor @ factor.T)

    def _value(self, x: Array) -> Array:
        return jnp.sum(self.scalar(x))

    def _gradient(self, x: Array) -> Array:
        return x

    def dual_norm(self, loss: Array, domain: Domain) -> Array:
        return norm(loss)


class Frobenius(_Quadratic):
    """½‖X‖², which makes the leader a Euclidean projection."""

    decision_ndim = 2


class Euclidean(_Quadratic):
    """½‖x‖², the regularizer of online gradient descent."""

    decision_ndim = 1


class _Entropic(Separable):
    needs_nonnegative = True

    def scalar(self, x: Array) -> Array:
        return xlogy(x, x) - x

    def rise(self, x: Array) -> Array:
        return self.scalar(_off_zero(x))

    def slope(self, x: Array) -> Array:
        return jnp.log(x)

    def compliance(self, x: Array) -> Array:
        return x

    def is_steep(self, like: Array) -> bool:
        return True

    def response(self, costs: Array, lower: Array, upper: Array) -> Array:
        return jnp.clip(jnp.exp(jnp.minimum(-costs, jnp.log(2 * upper))), lower, upper)

    def descend(self, top: Array, excess: Array) -> Array:
        return top * jnp.exp(-excess)

    def top_share(self, excess: Array, total: Array) -> Array:
        return total / column_sums(jnp.exp(-excess))

    def dual_norm(self, loss: Array, domain: Domain) -> Array:
        # Pinsker's inequality, for a total other than 1 too.
        total = jnp.max(jnp.sum(domain.extremes(loss.dtype), axis=1))
        spectrum = loss if loss.ndim == 1 else jnp.linalg.eigvalsh(loss)
        size = jnp.ptp(spectrum) / 2 if domain.limits().exact else jnp.max(jnp.abs(spectrum))
        return jnp.sqrt(total) * size


class VonNeumann(_Entropic):
    """tr(X ln X − X), the regularizer of matrix multiplicative weights."""

    decision_ndim = 2


class Entropy(_Entropic):
    """Σ (x_i ln x_i − x_i), the regularizer of Hedge."""

    decision_ndim = 1


class Linear(Separable):
    """No regularization at all: its leader is the best decision in hindsight."""

    def scalar(self, x: Array) -> Array:
        return jnp.zeros_like(x)

    def compliance(self, x: Array) -> Array:
        # Any constant moves x within its optimal face, where the derivative of the value is right.
        return jnp.ones_like(x)

    def is_steep(self, like: Array) -> bool:
        return False

    def response(self, costs: Array, lower: Array, upper: Array) -> Array:
        return jnp.where(costs < 0, upper, lower)

    def descend(self, top: Array, excess: Array) -> Array:
        return jnp.where(excess > 0, 0, top)

    def top_share(self, excess: Array, total: Array) -> Array:
        return total / jnp.sum(excess <= 0)

    def ridge_for(self, costs: Array, lower: Array, radius: Array) -> tuple[Array, Array]:
        downhill = _downhill(costs, lower)
        return ratio(downhill, norm(downhill)) * radius, norm(downhill) / radius

    def rise_of_gram(self, factor: Array) -> Array:
        return jnp.zeros((), factor.dtype)

    def range(self, domain: Domain, dtype: Any = float) -> Array:
        return jnp.zeros((), jnp.result_type(dtype))


class _UserFunction(Module):
    fn: Callable[..., Array] = static()
    parameters: Any = ()

    def __post_init__(self) -> None:
        given = self.parameters if isinstance(self.parameters, tuple) else (self.parameters,)
        # Floats, so that 2 and 2.0 share a compilation and both have derivatives.
        vars(self)["parameters"] = jax.tree.map(lambda leaf: leaf * 1.0, given)
        try:
            inspect.signature(self.fn).bind(None, *given)
        except TypeError as error:
            raise ValueError(
                f"{type(self).__name__}'s fn must be a function of x and of the {len(given)} "
                f"parameters given ({error})"
            ) from None

    def with_explicit_inputs(self, like: Array) -> Self:
        x = jnp.zeros((), like.dtype) if isinstance(self, Separable) else like
        fn, captured = jax.closure_convert(self.fn, x, *self.parameters)
        return self.replace(fn=fn, parameters=(*self.parameters, *captured)) if captured else self


class Spectral(_UserFunction, Separable):
    """Σ fn(λ_i, *parameters) over the eigenvalues, or a vector's entries, on the fast path.

    `fn` maps one number to one number and is strictly convex. `parameters`, a number or a tuple
    of pytrees, are leaves: they can be swept and differentiated without recompiling.
    """

    def scalar(self, x: Array) -> Array:
        values = jnp.vectorize(lambda one: self.fn(one, *self.parameters))(x)
        return values.astype(x.dtype)

    def bends_down(self, lower: Array, upper: Array) -> Array:
        steps = jnp.concatenate([jnp.geomspace(1e-6, 0.01, 16), jnp.linspace(0.01, 1, 100)])
        grid = lower + (upper - lower) * steps.astype(upper.dtype)
        curvature = jnp.where(
            jnp.isnan(self.scalar(_off_zero(grid))), -jnp.inf, self.curvature(grid)
        )
        largest = jnp.max(jnp.where(jnp.isfinite(curvature), curvature, 0))
        return jnp.any(curvature < -8 * roundoff(upper) * largest) | (largest <= 0)


class Custom(_UserFunction, Regularizer):
    """fn(x, *parameters) for any smooth convex function of the whole decision.

    It is solved by an interior-point method on its autodiff gradient and Hessian. For a function
    of the eigenvalues use `Spectral`, which is far faster and has derivatives where they repeat.
    """

    def _value(self, x: Array) -> Array:
        value = jnp.asarray(self.fn(x, *self.parameters), x.dtype)
        if value.shape:
            raise ValueError(f"Custom's fn returned shape {value.shape}; sum it to one number")
        return value


class Mahalanobis(Regularizer):
    """½ xᵀAx for a symmetric positive definite matrix A."""

    matrix: Any
    decision_ndim = 1

    def __post_init__(self) -> None:
        traced = is_traced(self.matrix)
        matrix = jnp.asarray(self.matrix) * 1.0 if traced else np.array(self.matrix, float)
        if matrix.ndim != 2 or len(matrix) != matrix.shape[1]:
            raise ValueError(f"Mahalanobis's matrix has shape {matrix.shape}; pass a square one")
        vars(self)["matrix"] = matrix = symmetric(matrix)  # type: ignore
        if not (traced or (np.isfinite(matrix).all() and np.linalg.eigvalsh(matrix)[0] > 0)):
            raise ValueError(
                "Mahalanobis's matrix must be finite and positive definite; add a multiple of I"
            )

    def is_valid(self) -> Array:
        return jnp.isfinite(cholesky(jax.lax.stop_gradient(jnp.asarray(self.matrix)))[-1, -1])

    def _value(self, x: Array) -> Array:
        return x @ self.matrix @ x / 2

    def dual_norm(self, loss: Array, domain: Domain) -> Array:
        factor = jnp.linalg.cholesky(self.matrix)
        return norm(jax.scipy.linalg.solve_triangular(factor, loss, lower=True))
