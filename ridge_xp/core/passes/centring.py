"""The transforms in front of a pass: taking out the mean without losing digits, and weighting."""

from operator import mul, sub
from typing import NamedTuple

from ..._backend import Array, DType, library_of, load
from ..accuracy import safe_sqrt
from .blocks import on_some_rows
from .rows import Rows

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
        return library_of(self).promote(self.origin) + self.offset

    @property
    def y_mean(self) -> Array:
        return library_of(self).promote(self.y_origin) + self.y_offset

    def targets(self, which: slice) -> "Centre":
        return self._replace(y_origin=self.y_origin[which], y_offset=self.y_offset[which])

    def minus(self, other: "Centre") -> tuple[Array, Array]:
        """The differences of the means of X and of Y, to full accuracy."""
        promote = library_of(self).promote
        x_gap = promote(self.origin) - other.origin + (self.offset - other.offset)
        return x_gap, promote(self.y_origin) - other.y_origin + (self.y_offset - other.y_offset)

    def centred_x(self, block: Rows) -> Array:
        """`√w (X − mean)` as a new array, in the type of the origin."""
        return _centred(block.X, self.origin, self.offset, block.weight)

    def centred_y(self, block: Rows) -> Array:
        """`√w (Y − mean)` as a new array, in the type of the origin."""
        return _centred(block.response, self.y_origin, self.y_offset, block.weight)


def _centred(values: Array, origin: Array, offset: Array, weight: Array | None) -> Array:
    result = subtract(values, origin)
    result -= library_of(values).cast(offset, origin.dtype)
    return weigh(result, weight)


def choose_origins(rows: Rows, dtype: DType) -> tuple[Array, Array]:
    """Values near the means of X and Y, from a sample of rows drawn evenly by weight.

    A constant column gets its own value, so that it centres to exact zeros.
    """
    return on_some_rows(_origins, rows, dtype, rows.size > 16 * SAMPLE_ROWS)


def _origins(rows: Rows, dtype: DType, large: bool) -> tuple[Array, Array]:
    library = rows.library
    xp = library.xp
    sample = sample_rows(rows, SAMPLE_ROWS)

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
    return origin, locate(sample.response)[0]


def sample_rows(rows: Rows, count: int) -> Rows:
    """Constant copies of about `count` rows of positive weight, spread evenly over the weight."""
    library = rows.library
    xp, rows = library.xp, library.stop_gradient(rows)
    if rows.weight is None:
        if rows.size <= count:
            return rows.whole()
        return rows.at(library.arange(count) * (rows.size // count))
    weight = rows.weight if rows.visited is None else xp.take(rows.weight, rows.visited)
    running = xp.cumulative_sum(library.promote(weight))
    marks = (library.promote(library.arange(count)) + 0.5) * (running[-1] / count)
    return rows.at(xp.clip(xp.searchsorted(running, marks), 0, rows.size - 1))


class Shift(NamedTuple):
    """The transform that brings a block of X to the working type and near zero."""

    origin: Array | None
    dtype: DType

    def __call__(self, X: Array) -> Array:
        if self.origin is None:
            return library_of(X).cast(X, self.dtype)
        return subtract(X, self.origin)


def shift_by(origin: Array, n_rows: int) -> Shift:
    """The shift by `origin`, which is skipped for many rows if the origin is zero."""
    library = library_of(origin)
    needless = n_rows > 16 * SAMPLE_ROWS and library.known(library.xp.all(origin == 0))
    return Shift(None if needless else origin, origin.dtype)


def subtract(values: Array, origin: Array) -> Array:
    """`values − origin` in the origin's type. Values with more digits are rounded only after."""
    library = library_of(origin)
    if values.dtype == origin.dtype:
        return library.elementwise(sub, values, origin)
    if library.max_float == library.xp.float32 and library.xp.isdtype(values.dtype, "integral"):
        # Each of the two parts of a 32-bit integer is exact in float32.
        low = values & 127
        return (library.promote(values - low) - origin) + library.promote(low)
    return library.cast(library.elementwise(sub, library.promote(values), origin), origin.dtype)


def weigh(values: Array, weight: Array | None) -> Array:
    """Scale rows by the root of their weight, which keeps every product symmetric."""
    if weight is None:
        return values
    library = library_of(values)
    scale = safe_sqrt(library.cast(weight, values.dtype))
    return library.elementwise(mul, without_dropped_rows(values, weight), scale[:, None])


def without_dropped_rows(values: Array, weight: Array) -> Array:
    """With zeros in traced rows of weight 0, whose NaN the input layer could not remove."""
    library = library_of(values)
    return (
        library.xp.where(weight[:, None] == 0, 0.0, values) if library.is_traced(values) else values
    )


def root_weights(block: Rows, dtype: DType) -> Array:
    """(rows, 1): `√w`, which is the weighted column of ones."""
    return weigh(block.library.zeros(block.X.shape[0], 1, dtype=dtype) + 1, block.weight)
