"""Rows of X as points: their predictions, and their coordinates in the spectral basis."""

from typing import NamedTuple

from ..._backend import Array, DType, compiled, library_of
from ..accuracy import promised_error
from ..passes.blocks import map_rows
from ..passes.centring import Centre, Shift, shift_by, subtract
from ..passes.rows import Rows
from ..structures.moments import FactoredMoments


def working_origin(centre: Centre, dtype: DType) -> Array:
    """The origin, in the type that a pass over new rows of float type `dtype` works in."""
    library = library_of(centre)
    common = library.xp.result_type(centre.origin.dtype, dtype)
    return library.cast(centre.origin, library.product_dtype(common))


@compiled
def intercepts(coef: Array, centre: Centre) -> Array:
    """(a, k): `ȳ − x̄'b`, from (a, k, p) slopes."""
    return centre.y_mean - coef @ centre.mean


def predict(rows: Rows, centre: Centre, coef: Array, dtype: DType) -> Array:
    """(n, a, k): `ȳ + (x − x̄)'b` in `dtype`, from (a, k, p) slopes.

    If the rows have a Y, it returns their residuals instead.
    """
    a, k, _ = coef.shape
    shift = shift_by(working_origin(centre, dtype), rows.size)
    library, width = library_of(coef), rows.entries + a * k
    # A product with a few vectors gains nothing from more rows than stay in cache.
    size = min(library.block_rows(width), max(library.block_elements // width, 8 * a * k))
    return map_rows(
        _predict_block, rows, shift, *_affine(coef, centre, shift.dtype), dtype, size=size
    )


def training_residuals(rows: Rows, moments: FactoredMoments, coef: Array, dtype: DType) -> Array:
    """(n, a, k). X is not shifted, which saves a copy of it, if no residual loses by that."""
    library, centre = library_of(coef), moments.centre
    if rows.size * rows.entries >= library.block_elements and not library.is_traced(coef):
        xp, eps = library.xp, library.eps(centre.origin.dtype)
        rounding = eps * (xp.abs(coef) @ xp.abs(centre.mean))
        harmless = xp.all(
            rounding <= 0.1 * promised_error(eps) * xp.sqrt(moments.rss / moments.weight)
        )
        origin = xp.where(harmless, 0.0, centre.origin)
        centre = centre._replace(origin=origin, offset=centre.offset + (centre.origin - origin))
    return predict(Rows(rows.X, rows.Y), centre, coef, dtype)


@compiled
def _affine(coef: Array, centre: Centre, dtype: DType) -> tuple[Array, Array, Array]:
    """The slopes as (p, a·k), the prediction at the origin less y's origin, and y's origin."""
    library = library_of(coef)
    slopes = library.xp.reshape(coef, (-1, coef.shape[2])).T
    level = centre.y_offset - coef @ centre.offset
    cast = library.cast
    return cast(slopes, dtype), cast(level, dtype), cast(centre.y_origin, dtype)


def _predict_block(
    block: Rows, shift: Shift, slopes: Array, level: Array, y_origin: Array, dtype: DType
) -> Array:
    library = library_of(slopes)
    values = library.xp.reshape(library.matmul(shift(block.X), slopes), (-1, *level.shape))
    values += level
    if block.Y is None:
        values += y_origin
    else:
        values = subtract(block.Y, y_origin)[:, None, :] - values
    return library.cast(values, dtype)


class Projection(NamedTuple):
    """The map from a point x to its coordinates φ: its least-squares prediction is `ȳ + φ'z`."""

    directions: Array
    constant: Array
    shift: Shift

    @classmethod
    def of(cls, moments: FactoredMoments, directions: Array, dtype: DType, n: int) -> "Projection":
        """For n rows of float type `dtype`."""
        shift = shift_by(working_origin(moments.centre, dtype), n)
        return cls(*_projection_arrays(moments, directions, shift.dtype), shift)

    def __call__(self, X: Array) -> Array:
        coordinates = library_of(self).matmul(self.shift(X), self.directions)
        coordinates += self.constant
        return coordinates


@compiled
def _projection_arrays(
    moments: FactoredMoments, directions: Array, dtype: DType
) -> tuple[Array, Array]:
    library = library_of(moments)
    constant = mean_coordinates(moments, directions.shape[1]) - moments.centre.offset @ directions
    return library.cast(directions, dtype), library.cast(constant, dtype)


def mean_coordinates(moments: FactoredMoments, r: int) -> Array:
    """(r,): φ at the mean of the rows, which is `1 / √Σw` in the intercept's direction."""
    library = library_of(moments)
    level = moments.intercept / library.xp.sqrt(moments.weight)
    return library.promote(library.arange(r) == 0) * level
