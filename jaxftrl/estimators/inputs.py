"""Check what a user hands to an estimator, before anything is learned from it."""

import contextlib
import numbers
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

Id = str | int | float

# Squares of targets are summed, and must not overflow.
LARGEST_TARGET = 1e100
_NUMBERS: Any = (float, int, numbers.Real, np.bool_, Decimal)


class Schema(NamedTuple):
    """The names of a row's two ids and its target, and the targets that make sense."""

    names: tuple[str, str, str]
    limit: float = LARGEST_TARGET
    remedy: str = "drop or rescale it"

    def pair(self, x: Any) -> tuple[Id, Id]:
        """The two ids in `x`: a mapping with their names, any mapping of two, or a pair."""
        first, second, _ = self.names
        if hasattr(x, "keys"):
            if first in x and second in x:
                ids = x[first], x[second]
            else:
                # One known name beside an unknown one is a slip, and its order means nothing.
                ids = () if first in x or second in x else [x[key] for key in list(x.keys())]
        else:
            ids = x if isinstance(x, tuple | list | np.ndarray) else ()
        if len(ids) != 2:
            raise ValueError(f"x must be {{{first!r}: id, {second!r}: id}} or a pair, not {x!r}")
        return checked_id(ids[0], first), checked_id(ids[1], second)

    def target(self, y: Any, where: str = "y") -> float:
        """`y` as a float, if it is a finite number within the limit."""
        if isinstance(y, _NUMBERS) and y == y and abs(y) <= self.limit:
            return float(y)
        raise ValueError(
            f"{where} is {y!r}, but a {self.names[2]} must be a number "
            f"from {-self.limit:g} to {self.limit:g}; {self.remedy}"
        )

    def columns(self, *table: Any) -> tuple[list[Id], list[Id], np.ndarray]:
        """Two lists of ids and the targets, from a table, pairs and targets, or three columns."""
        if len(table) in (1, 2):
            table = (*_split(table[0], self.names[: 4 - len(table)]), *table[1:])
        columns = [_listed(column) for column in table]
        if len(columns) != 3 or len({len(column) for column in columns}) != 1:
            raise ValueError(
                f"pass one table or three columns of equal length ({', '.join(self.names)}), "
                f"not columns of lengths {[len(column) for column in columns]}"
            )
        first, second, targets = columns
        return _ids(first, self.names[0]), _ids(second, self.names[1]), self._targets(targets)

    def _targets(self, column: list[Any]) -> np.ndarray:
        if set(map(type, column)) <= {int, float}:
            with contextlib.suppress(OverflowError):
                if np.all(np.abs(targets := np.array(column, dtype=float)) <= self.limit):
                    return targets
        name = self.names[2]
        return np.array([self.target(y, f"{name} in row {n}") for n, y in enumerate(column, 1)])


def checked_id(value: Any, where: str) -> Id:
    """`value` as a plain string or number, which is what a saved model can hold."""
    if type(value) in (str, int):
        return value
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    if isinstance(value, Id) and value == value:
        return value
    raise ValueError(
        f"{where} is {value!r}, but an id must be a string or a number; fix or drop it"
    )


def _split(table: Any, names: tuple[str, ...]) -> list[Any]:
    if not hasattr(table, "columns") and not isinstance(table, Mapping):
        rows = np.asarray(table, dtype=object)
        if rows.shape != (0,) and rows.shape[1:] != (len(names),):
            raise ValueError(f"the table must have the columns {names}, but has shape {rows.shape}")
        return list(rows.reshape(-1, len(names)).T)
    present = list(getattr(table, "column_names", getattr(table, "columns", table)))
    if set(names) <= set(present):
        return [table[name] for name in names]
    if len(present) != len(names) or any(
        names.index(n) != present.index(n) for n in names if n in present
    ):
        raise ValueError(
            f"the table has the columns {present}; give it columns named {list(names)}, "
            f"or select {len(names)} in that order"
        )
    return [table[name] for name in present]


def _ids(column: list[Any], name: str) -> list[Id]:
    if set(map(type, column)) <= {str, int}:
        return column
    return [checked_id(value, f"{name} in row {n}") for n, value in enumerate(column, 1)]


def _listed(column: Any) -> list[Any]:
    if isinstance(column, list | tuple | range):
        return list(column)
    values = np.asarray(column, dtype=object)
    if values.ndim != 1:
        raise ValueError(f"each column must be one-dimensional, but one has shape {values.shape}")
    return values.tolist()
