"""Applying the allowed operations to the columns of one frame, with arithmetic in floats."""

from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..._backend import HostArray
from ..values.integers import require_harmless_as_float
from .columns import as_frame, decoded, holds_labels, read_column
from .levels import Level, as_level, positions
from .operations import FUNCTIONS, Operation


@dataclass(frozen=True, eq=False, kw_only=True)
class Learnt:
    """What a formula remembers of the data of its fit, as plain values."""

    variables: dict[str, bool] = field(default_factory=dict)
    """The columns in use, and whether each holds labels."""
    transforms: dict[str, Any] = field(default_factory=dict)
    """The state of each call such as `scale(x)`, by its text."""
    levels: dict[str, list[Level]] = field(default_factory=dict)
    """The levels of each categorical factor, by its text, in the order of their columns."""
    absent: dict[str, list[Level]] = field(default_factory=dict)
    """Its other levels: those that a categorical declared, or that only rows of weight 0 had."""
    orders: dict[str, list[Level]] = field(default_factory=dict)
    """All the declared levels of each ordered column that is in an inequality."""
    averaged: list[str] = field(default_factory=list)
    """The categorical factors for which a level that the fit never saw is the average level."""
    legacy: bool = False
    """Whether release 0.1.0 fitted it, whose arithmetic left booleans as they were, and which
    had neither codings nor constraints."""


class Scope:
    """A frame under a formula. While `learning`, what the formula must remember is added to it."""

    def __init__(
        self, formula: Learnt, frame: Any, learning: bool, fitted: HostArray | None = None
    ) -> None:
        self.formula, self.frame, self.learning = formula, as_frame(frame), learning
        self.fitted = np.ones(len(self.frame), bool) if fitted is None else fitted
        """(n,): whether each row has a part in a fit."""
        self.labels = {str(label): label for label in self.frame.columns}
        self.columns: dict[str, Any] = {}

    def column(self, name: str) -> Any:
        """A column as a pandas Series, of the kind that the fit saw."""
        if name not in self.columns:
            column = read_column(self.frame, self.labels[name], name)
            if self.learning:
                self.formula.variables[name] = holds_labels(column)
            elif not self.formula.variables[name] and holds_labels(column := decoded(column)):
                raise ValueError(
                    f"column {name!r} holds labels, but was fitted as numbers or dates; convert it"
                )
            self.columns[name] = column
        return self.columns[name]

    def apply(
        self, operation: Operation, arguments: dict[str, Any], n_positional: int, text: str | None
    ) -> Any:
        """Call an operation. `text` is the key of its state, if it has one."""
        import pandas as pd

        names = [name for name in operation.operands.split() if name in arguments]
        given = [arguments[name] for name in names]
        arguments = arguments | dict(zip(names, self._operands(operation, given), strict=True))
        items = list(arguments.items())
        keywords = dict(items[n_positional:])
        if text is not None:
            states = self.formula.transforms
            keywords["_state"] = (
                states.setdefault(text, {}) if self.learning else deepcopy(states[text])
            )
        # formulaic's exp10, which release 0.1.0 called, is x to the power of 10.
        if self.formula.legacy and operation is FUNCTIONS["exp10"]:
            return items[0][1] ** 10
        value = operation.call(*(x for _, x in items[:n_positional]), **keywords)
        if isinstance(value, np.ndarray) and value.ndim == 1:
            return pd.Series(value)
        whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
        return int(value) if whole else value  # An option such as a degree must stay an integer.

    def _operands(self, operation: Operation, values: list[Any]) -> list[Any]:
        if operation.takes == "unchanged":
            return values
        if operation.takes == "ranks":
            values = self._ranked(values)
        values = [decoded(x) for x in values]
        if operation.takes == "booleans":
            values = [_booleans(x) for x in values]
        elif operation.call is np.add and all(map(_is_text, values)):
            return [x if isinstance(x, str) else x.astype(object) for x in values]
        elif operation.takes == "numbers":
            values = [self._numbers(x) for x in values]
        if any(getattr(x, "ndim", 0) == 2 for x in values):
            # Beside a basis such as poly(x, 2), a column must still run along the rows.
            return [np.asarray(x)[:, None] if getattr(x, "ndim", 0) == 1 else x for x in values]
        return values

    def _numbers(self, x: Any) -> Any:
        if _is_text(x):
            raise ValueError("it does arithmetic on labels; convert them with .astype(float)")
        if isinstance(x, int):
            return float(x)
        if self.learning and hasattr(x, "dtype"):
            require_harmless_as_float(np.asarray(x), "its argument")
        kinds = "iuf" if self.formula.legacy else "biuf"
        return x.astype(np.float64) if hasattr(x, "dtype") and x.dtype.kind in kinds else x

    def _ranked(self, values: list[Any]) -> list[Any]:
        """The sides of an inequality, as ranks if one is a column with ordered levels."""
        import pandas as pd

        orders = self.formula.orders
        for name, column in self.columns.items():
            if not any(column is x for x in values):
                continue
            if self.learning and getattr(column.dtype, "ordered", False):
                orders[name] = [as_level(x) for x in column.dtype.categories]
            if name in orders:
                sides = [pd.Series(x, index=column.index) for x in values]
                return [pd.Series(positions(x, orders[name], f"column {name!r}")) for x in sides]
        if any(not isinstance(x, str) and _is_text(decoded(x)) for x in values):
            raise ValueError("its labels have no order; make the column an ordered categorical")
        return values


def _is_text(x: Any) -> bool:
    return isinstance(x, str) or (hasattr(x, "iloc") and holds_labels(x))


def _booleans(x: Any) -> Any:
    if not np.isin(x, (0, 1)).all():
        raise ValueError("&, |, ^ and ~ take true or false; put each comparison in brackets")
    return x != 0
