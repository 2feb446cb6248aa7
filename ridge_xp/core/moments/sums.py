"""The first pass: sums of products about a fixed origin, which merge by addition."""

from typing import NamedTuple

from ..._backend import Array, DType, Sparse, compiled, library_of
from .. import accuracy
from ..passes import limits
from ..passes.blocks import on_some_rows, sum_rows
from ..passes.centring import (
    Shift,
    choose_origins,
    root_weights,
    sample_rows,
    shift_by,
    subtract,
    weigh,
)
from ..passes.rows import Rows


class Totals(NamedTuple):
    """The sums that involve no feature. y is taken about an origin near its mean."""

    n: Array
    weight: Array
    log_weight: Array
    y: Array
    yy: Array

    @property
    def tss(self) -> Array:
        """(k,): the sum of squares about the mean."""
        tss = self.yy - self.y * self.y / self.weight
        return library_of(tss).xp.where(tss < 0, 0.0, tss)


class Sums(NamedTuple):
    """Weighted sums of products of the shifted rows."""

    xx: Array
    """(p, p)"""
    xy: Array
    """(p, k)"""
    x: Array
    """(p,)"""
    totals: Totals


class Origins(NamedTuple):
    """What sums are taken about. Their float type is the one that the products are made in."""

    x: Array
    """(p,); zeros without an intercept"""
    y: Array
    """(k,)"""
    intercept: bool
    rounding: Array | None = None
    """(p,): for columns computed from other data, `FactoredMoments.rounding` of that data"""

    @classmethod
    def near_means(cls, rows: Rows, dtype: DType, intercept: bool, leeway: float = 1) -> "Origins":
        """In `dtype`, unless that would clearly lose `leeway` times too many digits."""
        library = rows.library
        limits.require_factorable(rows.n_features, rows)
        # A sparse product adds one term at a time, which float32 cannot bear.
        dtype = library.max_float if isinstance(rows.X, Sparse) else library.product_dtype(dtype)
        x, y = choose_origins(rows, dtype)
        origins = cls(x if intercept else library.xp.zeros_like(x), y, intercept)
        if dtype != library.max_float and _float32_will_fail(rows, origins, leeway):
            return cls.near_means(rows, library.max_float, intercept)
        return origins

    def sum_products(self, rows: Rows) -> Sums:
        size = max(rows.library.block_rows(rows.width), rows.block_for_square)
        shift = shift_by(self.x, rows.size)
        return sum_rows(_products, rows, shift, self.y, self.intercept, size=size)


def _products(block: Rows, shift: Shift, y_origin: Array, intercept: bool) -> Sums:
    library, Y = block.library, block.response
    X, one = weigh(shift(block.X), block.weight), root_weights(block, shift.dtype)
    deviation = weigh(subtract(Y, y_origin), block.weight)
    target = deviation if intercept else weigh(library.cast(Y, shift.dtype), block.weight)
    totals = block_totals(deviation, one[:, 0], block.weight)
    xx, xy, x = library.cross_products(X, target, one)
    return Sums(xx, xy, x[:, 0], totals)


def block_totals(deviation: Array, root_weight: Array, weight: Array | None) -> Totals:
    """The totals of one block, from `deviation = √w (Y − origin)`."""
    library = library_of(deviation)
    xp = library.xp
    deviation = library.promote(deviation)
    y, yy = library.promote(root_weight) @ deviation, library.column_dots(deviation, deviation)
    if weight is None:
        n = library.count(deviation.shape[0])
        return Totals(n, library.promote(n), library.zeros(), y, yy)
    weight = library.promote(weight)
    log_weight = xp.sum(xp.log(accuracy.safe_divisor(weight)))
    return Totals(xp.count_nonzero(weight), xp.sum(weight), log_weight, y, yy)


def is_costly(rows: Rows) -> bool:
    """Whether the Gram matrix takes long enough that a test is worth making to save a pass."""
    library = rows.library
    large = rows.size * rows.n_features**2 >= 2**28
    return large and not (library.is_traced(rows) or library.is_sharded(rows))


def float32_leeway(rows: Rows) -> float:
    """`LEEWAY` if measuring a float32 Gram matrix costs less than a float64 one, and else 1."""
    p, read_again = rows.n_features, rows.deferred is not None and not rows.library.on_gpu
    pays = p >= 128 + 2 * rows.n_targets and rows.size >= 16 * p and not read_again
    return accuracy.LEEWAY if pays and is_costly(rows) else 1


def _float32_will_fail(rows: Rows, origins: Origins, leeway: float) -> bool:
    """Whether the data is plainly too ill conditioned. That saves a pass that would be redone."""
    library, (n, p), dtype = rows.library, (rows.size, rows.n_features), origins.x.dtype
    if not is_costly(rows):
        return False
    # Even independent columns have a least eigenvalue of only (1 − √(p / n))².
    if (1 - (p / n) ** 0.5) ** 2 < accuracy.smallest_trusted(origins.x, dtype):
        return True
    if n < 128 * p:
        return False
    scaled, drift = on_some_rows(_sample_correlation, rows, origins)
    # A sample of this size leaves a quarter of the least eigenvalue.
    least = accuracy.least_trusted_eigenvalue(scaled, dtype) / 5
    # Where values repeat, rounding errors add up instead of cancelling, and there is no leeway.
    least = library.xp.where(drift > 3 * library.eps(dtype), least, least / leeway)
    return not accuracy.eigenvalues_exceed(scaled, least)


def _sample_correlation(rows: Rows, origins: Origins) -> tuple[Array, Array]:
    """The equilibrated Gram matrix of a sample, and the typical rounding error of its diagonal."""
    library = rows.library
    xp, X = library.xp, subtract(sample_rows(rows, 4 * rows.n_features).X, origins.x)
    gram, promoted = library.promote(library.inner_products(X, X)), library.promote(X)
    squares, sums = library.column_dots(promoted, promoted), xp.sum(promoted, axis=0)
    drift = xp.mean(xp.abs(xp.linalg.diagonal(gram) - squares) / accuracy.safe_divisor(squares))
    if origins.intercept:
        gram = gram - sums[:, None] * (sums / X.shape[0])
    return accuracy.equilibrate(gram, xp.sqrt(squares))[0], drift


@compiled
def in_range(squares: Array, evidence: Array, totals: Totals, like: Array) -> Array:
    """Whether the sums of squares are finite and kept their digits in the type of `like`.

    `evidence` is nonzero for a column that is not all zeros, though its squares may have vanished.
    """
    library = library_of(squares)
    xp = library.xp
    least, most = (1e-30, 1e34) if like.dtype == xp.float32 else (1e-246, 1e277)
    squares = xp.concat([squares, totals.yy])
    if library.shortcut(xp.min(squares) > least):
        return xp.all(squares < most)
    empty = (squares == 0) & (xp.concat([evidence, totals.y]) == 0)
    return xp.all((empty | (squares > least)) & (squares < most) & (totals.weight > 0))
