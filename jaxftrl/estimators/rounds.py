"""One round of the lazy learner, and the compiled loop over a block of rounds.

Each id owns one row of a table, and a round touches three rows: those of its two ids and the one
that holds the intercept. A round is written once, for either array library `xp`. Blocks run it
under JAX; single rows run it under NumPy, which costs less than one call into compiled code.
"""

import dataclasses
from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxftrl.estimators.compiling import call_on_cpu, jit

Array = Any  # NumPy's or JAX's

# A row holds the id's offset under each Kalman filter and the variances of those, then the id's
# current row of the gradient sum in the leader's basis, and its own row of that basis.
FILTERS = 4
OFFSETS, VARIANCES = slice(FILTERS), slice(FILTERS, 2 * FILTERS)
LATENT = 2 * FILTERS
INTERCEPT = 0

BLOCK = 512
_PARTNERS = np.array([1, 0, 2])


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Rules:
    """What tells one kind of problem from another within a round."""

    signs: Array  # [3], with which each of the three rows enters a prediction
    sides: Array  # [1 or 2, 3], keeps the two ids' features apart, or adds or subtracts them
    drift: Array  # [3, FILTERS], the variance that an offset gains each time it is used
    # Whether offsets pass through tanh, predictions start from the running mean rather than from
    # 0, and the leader's gradient is the value itself rather than the residual.
    squashed: bool = dataclasses.field(default=False, metadata={"static": True})
    centred: bool = dataclasses.field(default=True, metadata={"static": True})
    linear_loss: bool = dataclasses.field(default=False, metadata={"static": True})

    def targets(self, xp: ModuleType, values: Array) -> Array:
        """What is predicted of a round's value: under a linear loss, its size is only a weight."""
        return xp.sign(values) if self.linear_loss else values


class Frozen(NamedTuple):
    """What stays fixed between two refreshes."""

    shrinkage: Array  # [rank, leaders], each leader's singular values over the gradient sum's
    weights: Array  # [3, features], of the whole model, of offsets alone and of the baseline


class Seen(NamedTuple):
    """Running statistics of the targets."""

    count: Array
    mean: Array
    low: Array
    high: Array


class Forecast(NamedTuple):
    """The predictions for a pair, and the steps towards them that learning needs again."""

    guesses: Array  # each filter's own prediction
    partners: Array  # for each id, the other's row of the basis
    features: Array
    unclipped: Array  # one for each row of `Frozen.weights`
    predictions: Array


def split_latent(rows: Array) -> tuple[Array, Array]:
    """Views of the projected gradient sums and of the basis, in rows of the table."""
    middle = (rows.shape[-1] + LATENT) // 2
    return rows[..., LATENT:middle], rows[..., middle:]


def forecast(xp: ModuleType, rules: Rules, frozen: Frozen, seen: Seen, rows: Array) -> Forecast:
    """Predict from `rows`, of shape [..., 3, width]."""
    guesses = rules.signs @ rows[..., OFFSETS]
    if rules.squashed:
        guesses = xp.tanh(guesses)
    projections, basis = split_latent(rows)
    partners = basis.take(_PARTNERS, axis=-2)
    leaders = (projections * partners) @ frozen.shrinkage
    sides = rules.sides @ xp.concatenate([rows[..., :LATENT], leaders], axis=-1)
    features = xp.concatenate(
        [guesses - seen.mean, sides.reshape(*rows.shape[:-2], sides.shape[-2] * sides.shape[-1])],
        axis=-1,
    )
    unclipped = seen.mean + features @ frozen.weights.T
    predictions = xp.minimum(xp.maximum(unclipped, seen.low), seen.high)
    return Forecast(guesses, partners, features, unclipped, predictions)


def learn(
    xp: ModuleType, rules: Rules, seen: Seen, rows: Array, made: Forecast, value: Array
) -> tuple[Seen, Array]:
    """The statistics and the three rows after the round's `value` is revealed."""
    target = rules.targets(xp, value)
    signs, variances = rules.signs[:, None], rows[:, VARIANCES]
    # An extended Kalman step with a diagonal covariance, in units of the noise variance.
    informed = variances * (1 - made.guesses * made.guesses) if rules.squashed else variances
    gains = variances / (1 + informed.sum(axis=0))
    descent = value if rules.linear_loss else target - made.predictions[0]
    projections, basis = split_latent(rows)
    parts = [
        rows[:, OFFSETS] + signs * gains * (target - made.guesses),
        variances - gains * informed + rules.drift,
        projections + signs * descent * made.partners,
        basis,
    ]
    count = seen.count + 1
    mean = seen.mean + (target - seen.mean) / count if rules.centred else seen.mean
    seen = Seen(count, mean, xp.minimum(seen.low, target), xp.maximum(seen.high, target))
    return seen, xp.concatenate(parts, axis=1)


def play_block(
    rules: Rules, frozen: Frozen, seen: Seen, table: Array, pairs: Array, values: Array
) -> tuple[Seen, np.ndarray, np.ndarray]:
    """Play up to `BLOCK` rounds, updating `table` in place; also give predictions and features.

    Only the rows in use go to the compiled loop, padded to a fixed size, so that no number of
    ids or rounds compiles it again.
    """
    rounds = len(values)
    used, local = np.unique(np.insert(pairs, 2, INTERCEPT, axis=1), return_inverse=True)
    padded = (
        _padded(table[used], 2 * BLOCK + 1),
        _padded(local.reshape(-1, 3), BLOCK),
        _padded(values, BLOCK),
    )
    seen, rows, played = call_on_cpu(_loop, rules, frozen, seen, *padded, rounds)
    table[used] = rows[: len(used)]
    return Seen(*map(np.float64, seen)), played[:rounds, :3], played[:rounds, 3:]


def _padded(array: np.ndarray, length: int) -> np.ndarray:
    padded = np.zeros((length, *array.shape[1:]), array.dtype)
    padded[: len(array)] = array
    return padded


@jit(optimisation=1)
def _loop(
    rules: Rules, frozen: Frozen, seen: Seen, table: Array, slots: Array, values: Array, rounds: int
) -> tuple[Seen, Array, Array]:
    def play(t: Array, carry: tuple[Seen, Array, Array]) -> tuple[Seen, Array, Array]:
        seen, table, played = carry
        rows = table[slots[t]]
        made = forecast(jnp, rules, frozen, seen, rows)
        seen, rows = learn(jnp, rules, seen, rows, made, values[t])
        outputs = jnp.concatenate([made.predictions, made.features])
        return seen, table.at[slots[t]].set(rows), played.at[t].set(outputs)

    played = jnp.zeros((BLOCK, 3 + frozen.weights.shape[1]))
    return jax.lax.fori_loop(0, rounds, play, (seen, table, played))
