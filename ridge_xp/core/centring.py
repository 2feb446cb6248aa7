"""Taking the mean out of the data without losing its digits."""

from typing import NamedTuple

from .._backend import Array, DType, library_of, load
from .accuracy import root_of
from .rows import Rows, on_some_rows

SAMPLE_ROWS = 128


class Centre(NamedTuple):
    """The means, each split in two. All are zero for a model with no intercept.

    An origin is a number of the working type near the mean, so subtracting it is exact or nearly.
    The offset is the small rest. Their rounded sum would lose eight digits at a mean of 1e8.
    """

    origin: Array
    """(p,). Its type is the one that passes over these rows work in."""
    offset: Array
    y_origin: Array
    """(k,)"""
    y_offset: Array

    @property
    def mean(self) -> Array:
        return library_of(self).widen(self.origin) + self.offset

    @property
    def y_mean(self) -> Array:
        return library_of(self).widen(self.y_origin) + self.y_offset

    def targets(self, which: slice) -> "Centre":
        return self._replace(y_origin=self.y_origin[which], y_offset=self.y_offset[which])

    def minus(self, other: "Centre") -> tuple[Array, Array]:
        """The differences of the means of X and of Y, to full accuracy."""
        widen = library_of(self).widen
        x_gap = widen(self.origin) - other.origin + (self.offset - other.offset)
        return x_gap, widen(self.y_origin) - other.y_origin + (self.y_offset - other.y_offset)


def choose_origins(rows: Rows, dtype: DType) -> tuple[Array, Array]:
    """Values near the means of X and Y, from a sample of rows drawn evenly by weight.

    A constant column gets its own value, so that it centres to exact zeros.
    """
    return on_some_rows(_origins, rows, dtype, rows.size > 16 * SAMPLE_ROWS)


def _origins(rows: Rows, dtype: DType, large: bool) -> tuple[Array, Array]:
    library = library_of(rows)
    xp = library.xp
    sample = sample_rows(library.hold(rows), SAMPLE_ROWS)

    def locate(values: Array) -> tuple[Array, Array]:
        values = library.cast(load(values), dtype)
        spread = values - values[0, :]
        return values[0, :] + xp.sum(spread, axis=0) / values.shape[0], values

    origin, values = locate(sample.X)
    if large:
        # Data that is near enough to zero is left alone, which saves a copy in each pass.
        # float64 can spare the digit that a mean of four standard deviations takes.
        share = 0.2 if dtype == xp.float32 else 0.95
        needed = xp.any(origin**2 > share * xp.mean(values**2, axis=0))
        origin = xp.where(needed, origin, 0.0)
    return origin, locate(sample.Y)[0]


def sample_rows(rows: Rows, count: int) -> Rows:
    """About `count` rows of positive weight, spread evenly over the total weight."""
    library = library_of(rows)
    xp = library.xp
    if rows.weight is None:
        if rows.size <= count:
            return rows.whole()
        return rows.at(library.arange(count) * (rows.size // count))
    weight = rows.weight if rows.index is None else xp.take(rows.weight, rows.index)
    running = xp.cumulative_sum(library.widen(weight))
    marks = (library.widen(library.arange(count)) + 0.5) * (running[-1] / count)
    return rows.at(xp.clip(xp.searchsorted(running, marks), 0, rows.size - 1))


class Shift(NamedTuple):
    """How a pass brings a block of X to the working type and near zero."""

    origin: Array | None
    dtype: DType

    def __call__(self, X: Array) -> Array:
        return library_of(X).cast(X, self.dtype) if self.origin is None else less(X, self.origin)


def less(values: Array, origin: Array) -> Array:
    """`values − origin` in the origin's type. Values with more digits keep them until after."""
    if values.dtype == origin.dtype:
        return values - origin
    library = library_of(origin)
    if library.wide == library.xp.float32 and library.xp.isdtype(values.dtype, "integral"):
        # Each of the two parts of a 32-bit integer is exact in float32.
        low = values & 127
        return (library.widen(values - low) - origin) + library.widen(low)
    return library.cast(library.widen(values) - origin, origin.dtype)


def shift_by(origin: Array, n_rows: int) -> Shift:
    library = library_of(origin)
    needless = n_rows > 16 * SAMPLE_ROWS and library.known(library.xp.all(origin == 0))
    return Shift(None if needless else origin, origin.dtype)


def weigh(values: Array, weight: Array | None) -> Array:
    """Scale rows by the root of their weight, which keeps every product symmetric."""
    if weight is None:
        return values
    library = library_of(values)
    if library.is_traced(values):
        # Traced rows of weight 0 could not be cleaned beforehand. Compiled, this is one operation.
        values = library.xp.where(weight[:, None] == 0, 0.0, values)
    return values * root_of(library.cast(weight, values.dtype))[:, None]


def centred(values: Array, origin: Array, offset: Array, weight: Array | None) -> Array:
    """A new array of centred, weighted rows, in the type of `origin`."""
    library = library_of(values)
    result = less(values, origin)
    result -= library.cast(offset, origin.dtype)
    return weigh(result, weight)
