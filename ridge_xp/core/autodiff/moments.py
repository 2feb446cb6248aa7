"""The derivative of the moments of tall data by X, Y and the weights.

With R the Gram factor, Q = X R⁺ held constant and E the least-squares residuals, the tangents are

    dR = Q' dX      d rhs = Q' dY      d_xty = dX' E      d rss = 2 E' dY

which gives G, X'y and y'y their true derivatives.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from ..._backend import Array, library_of
from ..accuracy import safe_divisor
from ..passes.blocks import sum_rows
from ..passes.centring import root_weights
from ..passes.rows import Rows
from ..structures.moments import FactoredMoments, Reduction
from .attach import carrier

T = TypeVar("T")


class _Moving(NamedTuple):
    """The fields of the moments that depend smoothly on the rows."""

    offset: Array
    y_offset: Array
    d_xty: Array
    gram_factor: Array
    rhs: Array
    rss: Array
    norms: Array
    weight: Array
    log_weight: Array
    tss: Array
    y_mean: Array


def differentiable_reduction(
    reduce: Callable[[T, Callable[[], Rows]], Reduction], sums: T, rows: Callable[[], Rows]
) -> Reduction:
    """`reduce(sums, rows)` computed from constants, with its derivative by the rows attached."""
    library = library_of(sums)
    if not library.is_differentiated(sums):
        return reduce(sums, rows)
    live = rows()
    constant = library.stop_gradient(live)
    moments, _, ok = reduce(library.stop_gradient(sums), lambda: constant)
    centre, names = moments.centre, _Moving._fields[3:]
    zeros = carrier(moments.rhs, *moments.rhs.shape)
    values = _Moving(centre.offset, centre.y_offset, zeros, *(getattr(moments, x) for x in names))
    fields = library.add_tangent(values, _perturbed, live, moments)._asdict()
    centre = centre._replace(offset=fields.pop("offset"), y_offset=fields.pop("y_offset"))
    return Reduction(moments._replace(centre=centre, **fields), None, ok)


def _perturbed(rows: Rows, moments: FactoredMoments) -> _Moving:
    """Values whose derivatives by `rows` are the tangents. The values themselves are not used."""
    library, norms = rows.library, safe_divisor(moments.norms)
    inverse = _pseudo_inverse(moments.gram_factor / norms, moments.rank) / norms[:, None]
    # One block: going backwards, each block would write a whole array the size of X.
    sums = sum_rows(_perturbed_sums, rows, moments, inverse, size=rows.size)
    mean, y_mean = sums.offset / sums.weight, sums.y_mean / sums.weight
    return sums._replace(
        offset=moments.intercept * mean,
        y_offset=moments.intercept * y_mean,
        norms=library.column_dots(moments.gram_factor, sums.gram_factor) / norms,
        y_mean=y_mean,
    )


def _pseudo_inverse(factor: Array, rank: Array) -> Array:
    """Of a square Gram factor with unit columns. Most are Cholesky factors, which need no SVD."""
    library, p = library_of(factor), factor.shape[0]
    xp = library.xp

    def by_svd() -> Array:
        left, values, right = library.svd(factor)
        in_rank = library.promote(library.arange(p) < rank)
        return (right.T * (in_rank / safe_divisor(values))) @ left.T

    triangular = xp.all(xp.tril(factor, k=-1) == 0) & xp.all(xp.linalg.diagonal(factor) > 0)
    return library.with_fallback(
        triangular & (rank == p),
        lambda: library.solve_lower(factor.T, library.eye(p), True),
        by_svd,
    )


def _perturbed_sums(block: Rows, moments: FactoredMoments, inverse: Array) -> _Moving:
    """As `_perturbed`, but with sums in place of the means, and no norms."""
    library = block.library
    xp, centre = library.xp, library.promote_floats(moments.centre)
    X, Y = centre.centred_x(block), centre.centred_y(block)
    orthonormal = library.stop_gradient(X) @ inverse
    residual = library.stop_gradient(Y) - orthonormal @ moments.rhs
    one = root_weights(block, library.max_float)
    deviation = Y - one * (1 - moments.intercept) * moments.y_mean
    weight, y = one[:, 0] ** 2, one[:, 0] @ deviation
    return _Moving(
        offset=one[:, 0] @ X,
        y_offset=y,
        d_xty=X.T @ residual,
        gram_factor=orthonormal.T @ X,
        rhs=orthonormal.T @ Y,
        rss=2 * library.column_dots(residual, Y),
        norms=moments.norms,
        weight=xp.sum(weight),
        log_weight=xp.sum(xp.log(safe_divisor(weight))),
        tss=library.column_dots(deviation, deviation),
        y_mean=y,
    )
