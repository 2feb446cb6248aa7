"""Derivatives at a weight or a penalty factor of exactly 0.

The other rules treat such an entry as a constant, since it drops a row or frees a column. The
solution still has a one-sided derivative there. With x centred and e the ridge residual, it is

    db = (G + αF)⁻¹ (Σ dwᵢ xᵢ eᵢ − α dF b)

Most statistics have none, because the number of rows or of free terms jumps. So the derivative of
all else is NaN, in that entry alone.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from ..._backend import Array, library_of, tree_map
from ..accuracy import pseudo_reciprocal, safe_divisor
from ..passes.blocks import sum_rows
from ..passes.centring import Centre
from ..passes.rows import Rows
from ..structures.moments import FactoredMoments
from ..structures.penalty import Penalty
from ..structures.spectrum import Spectrum
from .attach import carrier
from .spectrum import null_solve

T = TypeVar("T")


class Solution(NamedTuple):
    """A fit, with the penalty as it was applied."""

    alpha: Array
    coef: Array
    moments: FactoredMoments
    penalty: Penalty
    spectrum: Spectrum | None


def _may_vary_at_zero(values: Array | None) -> bool:
    if values is None or not (library := library_of(values)).is_differentiated(values):
        return False
    return library.known(library.xp.any(values == 0)) is not False


def constant_at_zero(values: Array) -> Array:
    """The same weights or factors, with no derivative where they are 0."""
    if not _may_vary_at_zero(values):
        return values
    return library_of(values).xp.where(values == 0, 0.0, values)


def undefined_at_zero(tree: T, *arguments: Array | None) -> T:
    """The same float arrays, whose derivative by each entry of `arguments` that is 0 is NaN."""
    live = tuple(filter(_may_vary_at_zero, arguments))
    if not live:
        return tree
    return library_of(live).add_tangent(_mapped_with(tree, live), _undefined, live, tree)


def _mapped_with(tree: T, live: tuple[Array | None, ...]) -> T:
    """The same values, ready for a tangent that `vmap` maps over along with `live`."""
    library = library_of(tree)
    zero = sum((carrier(x) for x in library.stop_gradient(live) if x is not None), library.zeros())
    result: T = tree_map(lambda x: x + library.cast(zero, x.dtype), tree)
    return result


def undefined_moments(moments: FactoredMoments, *arguments: Array | None) -> FactoredMoments:
    """`undefined_at_zero` for all that follows from the moments, but for the means."""
    return _undefined_fields(moments, ("gram_factor", "rhs", "rss", "tss", "weight"), arguments)


N = TypeVar("N", FactoredMoments, Spectrum)


def _undefined_fields(record: N, names: tuple[str, ...], arguments: tuple[Array | None, ...]) -> N:
    fields = undefined_at_zero(tuple(getattr(record, name) for name in names), *arguments)
    return record._replace(**dict(zip(names, fields, strict=True)))


def _undefined(live: tuple[Array, ...], like: T) -> T:
    library = library_of(live)
    zero = sum(_jump(_at_zero(values)) for values in live)
    result: T = tree_map(lambda x: library.xp.zeros_like(x) + zero, like)
    return result


def _at_zero(values: Array) -> Array:
    """Zeros that carry the tangent of those entries that are 0."""
    library = library_of(values)
    return library.xp.where(values == 0, library.promote(values), 0.0)


def _jump(change: Array) -> Array:
    """A scalar 0 with no derivative by any entry of `change`."""
    library = library_of(change)
    return library.xp.sum(library.infinite_slope(change))


def with_one_sided_derivatives(
    fit: Solution,
    rows: Rows | None,
    factor: Array | None,
    standardize: bool,
    decompose: Callable[[FactoredMoments, Penalty], Spectrum],
) -> Solution:
    """Given the rows, if they are at hand, and the penalty factors before standardising."""
    live = tuple(x if _may_vary_at_zero(x) else None for x in (rows and rows.weight, factor))
    if live[0] is None and live[1] is None:
        return fit
    moments, spectrum, centre = fit.moments, fit.spectrum, fit.moments.centre
    values = _mapped_with((fit.coef, centre.offset, centre.y_offset), live)
    coef, offset, y_offset = library_of(fit).add_tangent(
        values, _one_sided, live, fit, rows, factor, standardize, decompose
    )
    moments = moments._replace(centre=centre._replace(offset=offset, y_offset=y_offset))
    names = ("eigenvalues", "coordinates", "rss", "tangents")
    return fit._replace(
        coef=coef,
        moments=undefined_moments(moments, *live),
        spectrum=spectrum and _undefined_fields(spectrum, names, live),
    )


def _one_sided(
    live: tuple[Array | None, Array | None],
    fit: Solution,
    rows: Rows | None,
    factor: Array | None,
    standardize: bool,
    decompose: Callable[[FactoredMoments, Penalty], Spectrum],
) -> tuple[Array, Array, Array]:
    """Values whose derivatives by `live` are those of the slopes and the means."""
    alpha, coef, moments, penalty, spectrum = fit
    library, spectrum = library_of(coef), spectrum or decompose(moments, penalty)
    xp, centre = library.xp, library.promote_floats(moments.centre)
    variances = moments.norms**2 / moments.weight if standardize else xp.ones_like(moments.norms)
    d_weight, d_factor = (None if x is None else _at_zero(x) for x in live)
    d_penalty = library.zeros(1) if d_factor is None else d_factor * variances
    rhs, x_sum, y_sum = xp.zeros_like(coef), centre.offset, centre.y_offset
    if rows is not None and d_weight is not None:
        dropped = Rows(rows.X, rows.Y, d_weight)
        rhs, x_sum, y_sum, squares = sum_rows(_row_sums, dropped, centre, coef, size=rows.size)
        if standardize:
            d_variances = (squares - variances * xp.sum(d_weight)) / moments.weight
            d_penalty = d_penalty + (d_variances if factor is None else factor * d_variances)
    deviation = penalty.less_mean(coef)
    rhs = penalty.constrain(
        xp.reshape(rhs - alpha[..., None] * d_penalty * deviation, (-1, coef.shape[2]))
    )

    # (G + αF)⁻¹ is T S T' + N / α, where N is the inverse of F on the null space of G.
    basis, sizes = spectrum.basis.matrix(), safe_divisor(spectrum.eigenvalues)
    filter = sizes / (sizes + alpha[..., None] * spectrum.penalised)
    d_coef = (xp.reshape(rhs @ basis, (*coef.shape[:2], -1)) * filter) @ basis.T
    null = xp.reshape(null_solve(moments, penalty, spectrum, basis, rhs.T).T, coef.shape)
    d_coef = d_coef + null * pseudo_reciprocal(alpha)[..., None]

    # Where that matrix is singular, the solution of least norm may jump.
    rank = spectrum.rank - moments.intercept
    free = xp.sum(library.promote(penalty.prior_variance(moments) == 0))
    singular = (rank - xp.sum(spectrum.penalised) < free) | (alpha == 0) & (rank < coef.shape[2])
    jump = sum(_jump(x) for x in (d_weight, d_factor) if x is not None)
    share = moments.intercept / moments.weight
    return d_coef + xp.where(singular, jump, 0.0)[..., None], share * x_sum, share * y_sum


def _row_sums(block: Rows, centre: Centre, coef: Array) -> tuple[Array, Array, Array, Array]:
    """The sums of x e, x, y and x², each times the tangent that the block has for a weight."""
    assert block.weight is not None
    xp, d_weight, plain = block.library.xp, block.weight, block._replace(weight=None)
    X, Y = centre.centred_x(plain), centre.centred_y(plain)
    finite = xp.all(xp.isfinite(X), axis=1) & xp.all(xp.isfinite(Y), axis=1)
    X, Y = (xp.where(finite[:, None], values, 0.0) for values in (X, Y))
    products = ((Y.T - coef @ X.T) * d_weight) @ X + _jump(xp.where(finite, 0.0, d_weight))
    return products, d_weight @ X, d_weight @ Y, d_weight @ X**2
