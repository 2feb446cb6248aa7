"""Classic standard errors and debiased tests for many small fits.

In the coordinates of Z, with K the ridge inverse and K₀ that of least squares, the coefficients are
`KZ`, and `I − H` is `E = K₀' αF K`. Without discounting, Z has covariance σ² I. With discounts d it
has σ² M, where `M = K₀' G₂ K₀` and G₂ is the Gram matrix under the weights w d². So the covariance
is `σ² K M K'`, and `σ̂² = RSS / (Σd − tr M + tr EME)`.
"""

from typing import NamedTuple

from ..._backend import Array, library_of, tree_map
from ..accuracy import safe_divisor, safe_sqrt, smallest_trusted
from .scatter import Scatter, column_squares, least_square
from .solving import Flags, Inverses, Problems, Settings, cholesky, svd_inverses


class Errors(NamedTuple):
    """Of each problem's intercept and slopes. What cannot be tested has a centre of NaN."""

    standard_errors: Array
    """(k, 1 + p): of the ridge estimates"""
    centre: Array
    """(k, 1 + p): the least-squares estimates"""
    scale: Array
    """(k, 1 + p): their standard errors"""
    unit_variance: Array
    """(1, 1 + p): their variances if σ² were 1"""
    total_squares: Array
    """(k, 1): Σ w y²"""
    df: Array
    """(1, 1)"""


def _factorise(scatter: Scatter) -> tuple[Array, Array, Array]:
    """From sums of products: `[R, Z]`, the RSS of least squares, and whether both are accurate.

    A constant column has a row of the identity.
    """
    library, p, sizes = library_of(scatter), scatter.n_features, scatter.sizes
    xp = library.xp
    constant = library.promote(sizes[:, :p] <= least_square(sizes))
    factor, trusted = cholesky(scatter.matrix, constant, sizes[:, :p])
    coef = library.stack_solve(factor[:, :, :p], factor[:, :, p:])
    rss = scatter.squares - column_squares(factor[:, :, p:])
    rounded = sizes[:, p:] + library.row_dots(coef.mT**2, sizes[:, None, :p])
    clear = xp.all(rss >= smallest_trusted(rss, rss.dtype) * rounded, axis=1)
    return factor, xp.clip(rss, 0.0, None), trusted & clear


def products_suffice(scatter: Scatter, flags: Flags) -> Array:
    """Whether the errors of each problem can be had from its sums of products."""
    return _factorise(scatter if flags.intercept else scatter.about_zero(False))[2]


def errors_by_cholesky(
    scatter: Scatter, second: Scatter | None, settings: Settings, flags: Flags
) -> tuple[Errors, Array]:
    """From sums of products, and whether that is accurate. `second` has the squared discounts."""
    library, p = library_of(scatter), scatter.n_features
    xp, scatter = library.xp, tree_map(library.stacked, scatter)
    problems = Problems.of(scatter, settings, flags, False)
    own, varies = problems.scatter, library.promote(problems.varies)
    factor, rss, trusted = _factorise(own)
    R, identity = factor[:, :, :p], xp.broadcast_to(library.eye(p), (rss.shape[0], p, p))
    ridge = inverse = library.stack_solve(R, identity) * varies[:, None, :]
    if not library.shortcut(settings.alpha == 0) or library.is_differentiated(settings):
        shift = settings.alpha * problems.factor + (1 - varies)
        upper = cholesky(own.matrix, shift, own.sizes[:, :p])[0][:, :, :p]
        half = library.stack_solve(upper, identity) * varies[:, None, :]
        ridge = library.stack_matmul(half, library.stack_matmul(R, half).mT)
    if second is not None:
        second = second if flags.intercept else second.about_zero(False)
        root, _, accurate = _factorise(second)
        root = root * library.promote(second.sizes[:, :p, None] > least_square(root))
        second, trusted = second._replace(matrix=root), trusted & accurate
    # A constant column other than 0 could stand in for the intercept.
    intercept = xp.all(problems.varies | (own.mean[:, :p] == 0), axis=1, keepdims=True)
    testable = xp.concat([intercept, problems.varies], axis=1)
    inverses = Inverses(ridge, inverse, xp.sum(varies, axis=1), rss)
    problems = problems._replace(scatter=own._replace(matrix=factor))
    return _errors(problems, inverses, testable, second, settings, flags), trusted


def errors_by_svd(
    scatter: Scatter, second: Scatter | None, settings: Settings, flags: Flags
) -> Errors:
    """From factored sums, whatever their conditioning and rank."""
    library, p = library_of(scatter), scatter.n_features
    xp, problems = library.xp, Problems.of(scatter, settings, flags, True)
    own, inverses = problems.scatter, svd_inverses(problems, settings)
    if second is not None and not flags.intercept:
        second = second.about_zero(True)
    # The columns of I − K₀R span the slopes that change no fitted value.
    spread = xp.sqrt(own.sizes[:, :p] / safe_divisor(own.weight)[:, None])
    units = xp.where(problems.varies, spread, safe_divisor(xp.abs(own.mean[:, :p])))
    null = (library.eye(p) - inverses.least_squares @ own.matrix[:, :, :p]) / units[:, None, :]
    tolerance = library.eps(null.dtype) ** 0.4
    moves = (xp.abs(null) * units[:, :, None] > tolerance) & (inverses.rank < p)[:, None, None]
    null, mean = xp.where(moves, null, 0.0), own.mean[:, None, :p]
    terms = (xp.abs(mean) + spread[:, None, :]) @ xp.abs(null)
    moves = xp.concat([xp.abs(mean @ null) > tolerance * terms, moves], axis=1)
    return _errors(problems, inverses, ~xp.any(moves, axis=2), second, settings, flags)


def _errors(
    problems: Problems,
    inverses: Inverses,
    testable: Array,
    second: Scatter | None,
    settings: Settings,
    flags: Flags,
) -> Errors:
    library, scatter = library_of(problems), problems.scatter
    xp, times, p = library.xp, library.stack_matmul, scatter.n_features
    Z, mean, (ridge, inverse, rank, rss) = scatter.matrix[:, :, p:], scatter.mean, inverses
    ones = int(flags.intercept)
    # The variance of ȳ, and the degrees of freedom that least squares leaves.
    level = ones / safe_divisor(scatter.weight)
    df = spare = scatter.n - rank - ones
    rows, root, lost = scatter.n, None, None
    if second is not None:
        # `root` is C with C'C = M. Its last row, from the gap between the means, covaries with ȳ.
        gap = (second.origin - scatter.origin + (second.offset - scatter.offset))[:, None, :p]
        size = safe_sqrt(second.weight)
        factor = xp.concat([second.matrix[:, :, :p], gap * size[:, None, None]], axis=1)
        root, level = times(factor, inverse), level * size
        spare = scatter.n - xp.sum(root**2, axis=(1, 2)) - level * size
        rows = scatter.n**2 / safe_divisor(second.n)
        df = rows - rank - ones
        # The squared discounts underflow first, for a column that last changed long ago.
        lost = problems.varies & (second.sizes[:, :p] <= least_square(root))
        lost = xp.concat([xp.any(lost, axis=1, keepdims=True), lost], axis=1)

    def loadings(matrix: Array) -> Array:
        return matrix if root is None else times(matrix, root.mT)

    def unit_variances(matrix: Array) -> Array:
        slopes = loadings(matrix)
        own = times(mean[:, None, :p], slopes)[:, 0, :]
        if root is None:
            intercept = library.row_dots(own, own) + level
        else:
            intercept = library.row_dots(own[:, :p], own[:, :p]) + (level - own[:, p]) ** 2
        return xp.concat([intercept[:, None], library.row_dots(slopes, slopes)], axis=1)[:, None, :]

    def scales(unit: Array, rss: Array, df: Array) -> Array:
        noise = rss / safe_divisor(df)[:, None]
        return xp.where((df > 0)[:, None, None], safe_sqrt(unit * noise[:, :, None]), xp.nan)

    # Least squares that interpolates leaves only rounding errors.
    exact = spare < library.eps(rank.dtype) ** 0.5
    spare, rss = xp.where(exact, 0.0, spare), xp.where(exact[:, None], 0.0, rss)
    unit = unit_variances(inverse)
    errors = scale = scales(unit, rss, spare)
    if ridge is not inverse:
        E = times(inverse.mT, ridge * (settings.alpha * problems.factor)[:, :, None])
        shrunk = loadings(E)
        more = xp.sum(library.row_dots(shrunk, shrunk), axis=1)
        errors = scales(unit_variances(ridge), rss + column_squares(times(E, Z)), spare + more)
    if lost is not None:
        errors, testable = xp.where(lost[:, None, :], xp.nan, errors), testable & ~lost
    coef = times(inverse, Z).mT
    intercept = mean[:, p:] - library.row_dots(coef, mean[:, None, :p])
    # Repeated rows give wide data residual degrees of freedom, but still bound no coefficient.
    tall = rows > xp.sum(library.promote(problems.varies), axis=1) + ones
    testable = (testable & (tall & ~exact)[:, None])[:, None, :]
    centre = xp.where(testable, xp.concat([intercept[:, :, None], coef], axis=2), xp.nan)
    return Errors(
        errors, centre, scale, unit, problems.total_squares[:, :, None], df[:, None, None]
    )
