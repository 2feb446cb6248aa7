"""Integers that the float type cannot hold, and whether rounding them would change an answer.

Rounding matters only beside a column's spread. A column that is narrow enough for that holds long
integers in every row, so one row tells which columns to look at, and other data costs nothing.
"""

from collections.abc import Sequence
from math import ceil
from numbers import Integral
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np

from ..._backend import NUMPY, Array, Deferred, HostArray, Library, Sparse, library_of, load
from ...core.passes.blocks import map_rows
from ...core.passes.rows import Rows
from .arrays import float_type
from .frames import Table

TOLERANCE = {53: 1e-8, 24: 1e-4}
"""By the bits of the float type: the error that is harmless, as a share of a standard deviation."""
DEVIATIONS = 4
"""How many standard deviations a column's range is taken to span."""


class Rounding(NamedTuple):
    """What converting one column of long integers to floats does to it."""

    column: str
    """As a message names it."""
    bits: int
    error: float
    span: tuple[int, int] | None
    """The least and greatest value; absent once they are so far apart that rounding is harmless."""

    def settled(self) -> "Rounding":
        """The same, without its span if that is so large that rounding is harmless."""
        if self.span is None:
            return self
        low, high = self.span
        most_error = max(abs(low), abs(high)) / 2**self.bits
        harmless = DEVIATIONS * most_error <= TOLERANCE[self.bits] * (high - low)
        return self._replace(span=None) if harmless else self

    def exceeds(self, deviation: float) -> bool:
        """Whether it is too coarse for its own range, and for the standard deviation given."""
        if self.span is None:
            return False
        spread = max(deviation, (self.span[1] - self.span[0]) / DEVIATIONS)
        return self.error > TOLERANCE[self.bits] * spread

    def refuse(self) -> NoReturn:
        assert self.span is not None
        double = ", or run jax.config.update('jax_enable_x64', True)" if self.bits == 24 else ""
        raise ValueError(
            f"{self.column} has integers beyond 2**{self.bits}, which "
            f"float{32 if self.bits == 24 else 64} would round by up to {self.error:g}, too much "
            f"beside their spread; subtract an offset such as {self.span[0]} while they are still "
            f"integers, the same from training rows and new ones{double}"
        )


Roundings: TypeAlias = tuple[tuple[Any, ...], ...]
"""The fields of each `Rounding` as a plain tuple, which a saved file can hold."""


def roundings(
    table: Table, X: Array, targets: Table, Y: Array, library: Library, weight: Array | None
) -> Roundings:
    """The roundings of the columns of X and y. The arguments are those of `find_rounding`."""
    x = find_rounding(table, X, "X", library, weight)
    y = find_rounding(targets, Y, "y", library, weight)
    return tuple(map(tuple, [*x.values(), *y.values()])) if x or y else ()


def merge_roundings(first: Roundings, second: Roundings) -> Roundings:
    """The roundings of two sets of rows together."""
    merged: dict[str, Rounding] = {}
    for new in map(Rounding._make, first + second):
        old = merged.get(new.column, new)
        span = old.span and new.span and (min(old.span + new.span), max(old.span + new.span))
        error, bits = max(old.error, new.error), min(old.bits, new.bits)
        merged[new.column] = Rounding(new.column, bits, error, span).settled()
    return tuple(map(tuple, merged.values()))


def require_harmless_rounding(roundings: Roundings) -> None:
    """Refuse training rows that round too much. A constant column stays constant, so it passes."""
    for rounding in map(Rounding._make, roundings):
        if rounding.exceeds(0.0) and len(set(rounding.span or ())) > 1:
            rounding.refuse()


def require_harmless_as_float(column: HostArray, name: str) -> None:
    """Refuse a column that would round too much when it becomes float64."""
    if column.dtype.kind in "iu" and column.ndim == 1 and len(column):
        found = find_rounding(Table(column), column, "y", NUMPY, None)
        require_harmless_rounding(tuple(x._replace(column=name) for x in found.values()))


def find_rounding(
    table: Table, values: Array, name: str, library: Library, weight: Array | None
) -> dict[int, Rounding]:
    """By position, the columns of long integers, among the rows that have weight.

    `values` is the array that was made of `table`, and `library` will do the arithmetic.
    """
    if values is table.values and type(values) is np.ndarray and not table.integers:
        if values.dtype.kind == "f":
            return {}
    elif not (table.integers or float_type(values) is None or _holds_objects(table.values)):
        return {}
    own = library_of(values)
    if values.ndim not in (1, 2):
        return {}
    # Centring takes the origin from a library's own 32-bit integers before it rounds them.
    single = library.max_float == library.xp.float32 and own is not library
    bits, used = 24 if single else 53, _used(weight)
    first = 0 if used is None else int(np.argmax(used))
    with own.on_device():
        matrix = values if values.ndim == 2 else values[:, None]
        row = own.promote(load(matrix[first : first + 1, ...]))
    if own.is_traced(row):
        return {}
    long = (abs(own.to_host(row)[0]) >= 2.0 ** (bits - 1)).nonzero()[0].tolist()
    columns = {j: column for j in long if len(column := _integers(table, matrix, j, used))}
    if not columns:
        return {}
    found = {}
    shares = _own_shares([*columns.values()], bits) if name == "X" else [1.0] * len(columns)
    for (j, column), share in zip(columns.items(), shares, strict=True):
        alone = name == "y" and matrix.shape[1] == 1
        label = name if alone else f"{name} column {table.names[j] if table.names else j!r}"
        low, high = int(column.min()), int(column.max())
        span = low, high if share == 1 else low + ceil(share * (high - low))
        found[j] = Rounding(label, bits, _error(column, bits), span).settled()
    return found


def _own_shares(columns: list[HostArray], bits: int) -> list[float]:
    """The share of each column's range that rounding is to be judged against.

    Columns such as the start and end of short events are told apart by their small difference. What
    counts is then the part of each that the others do not explain, times √n because errors average
    out. Exact collinearity is harmless, and so is a spread so wide that no offset would help.
    """
    if len(columns) < 2 or len({len(x) for x in columns}) > 1 or len(columns[0]) <= len(columns):
        return [1.0] * len(columns)
    Z = np.stack([(x - x.min()).astype(np.float64) for x in columns], axis=1)
    offsets = np.array([float(abs(x.min())) for x in columns]) > 100 * Z.max(axis=0)
    Z -= Z.mean(axis=0)
    norms = np.linalg.norm(Z, axis=0)
    _, values, vectors = np.linalg.svd(Z / np.where(norms > 0, norms, 1), full_matrices=False)
    seen = values > 2.0 ** (4 - bits)
    inflation = np.linalg.norm(vectors[seen] / values[seen, None], axis=0)
    shares = np.sqrt(len(Z)) / np.maximum(inflation, np.sqrt(len(Z)))
    return list(np.where(offsets, shares, 1.0))


def _holds_objects(value: object) -> bool:
    """Whether it may hold Python integers, which become floats on the way to an array."""
    return value.dtype.kind == "O" if isinstance(value, np.ndarray) else isinstance(value, Sequence)


def _used(weight: Array | None) -> HostArray | None:
    if weight is None or library_of(weight).is_traced(weight):
        return None
    with library_of(weight).on_device():
        return library_of(weight).to_host(weight > 0)


def _integers(table: Table, matrix: Array, j: int, used: HostArray | None) -> HostArray:
    """The integers in column j, unrounded and on the host."""
    given = table.values
    column: HostArray
    if table.integers is not None:
        if j not in table.integers:
            return np.empty(0)
        column = series = table.integers[j]()
        if not isinstance(series, np.ndarray):
            series = series if used is None else series[np.flatnonzero(used)]
            series, used = series.drop_nulls(), None
            too_long = "128" in str(series.dtype)
            column = np.array(series.to_list(), object) if too_long else series.to_numpy()
    elif _holds_objects(given):
        column = np.array([row[j] if np.ndim(row) else row for row in given], object)
    else:
        library = library_of(matrix)
        with library.on_device():
            if isinstance(matrix, Sparse):
                own = matrix.csr[:, j : j + 1].toarray()[:, 0]
            else:
                lazy = isinstance(matrix, Deferred)
                own = map_rows(_column, Rows(matrix), j) if lazy else matrix[:, j]
            column = library.to_host(own)
    column = column if used is None else column[used]
    if column.dtype.kind == "O":
        return np.array([int(x) for x in column if isinstance(x, Integral)], object)
    return column if column.dtype.kind in "iu" else column[:0]


def _column(block: Rows, j: int) -> Array:
    return block.X[:, j]


def _error(column: HostArray, bits: int) -> float:
    """The largest change that rounding makes to an integer of the column."""
    rounded = column.astype(np.float32 if bits == 24 else np.float64).astype(np.float64)
    if column.dtype.kind == "O":
        return float(max(abs(int(near) - x) for near, x in zip(rounded, column, strict=True)))
    # Each of the two parts of a 64-bit integer is exact in float64.
    low = column & 4095
    return float(np.max(np.abs(rounded - (column - low) - low)))
