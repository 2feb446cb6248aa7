"""Classic standard errors and debiased tests for many small fits.

In the coordinates of Z, with K the ridge inverse and K₀ that of least squares, the coefficients are
`KZ`, and `I − H` is `E = K₀' αF K`. Without decay, Z has covariance σ² I. With decays d it
has σ² M, where `M = K₀' G₂ K₀` and G₂ is the Gram matrix under the weights w d². So the covariance
is `σ² K M K'`, and `σ̂² = RSS / (Σd − tr M + tr EME)`.
"""

from typing import NamedTuple

from ..._backend import Array, library_of, tree_map
from ..accuracy import safe_divisor, safe_sqrt, smallest_trusted
from ..inference.decay import effective_rows, residual_df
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
    """From sums of products, and whether that is accurate. `second` has the squared decays."""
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


class Noise(NamedTuple):
    """How each problem's errors reach Z and ȳ, in units of σ, and the rows that they amount to."""

    factor: Array | None
    """(p + 1, p): C with `C'C = M`; absent if M = I. Only its last row covaries with ȳ."""
    of_mean: Array
    """The standard deviation of ȳ, or 0 with no intercept"""
    trace: Array
    """tr M, with the intercept"""
    rows: Array

    @classmethod
    def of(cls, first: Scatter, second: Scatter | None, fit: Inverses, ones: int) -> "Noise":
        """`second` has the squared decays, and is factored. `ones` counts the intercept."""
        library, p = library_of(first), first.n_features
        xp, size = library.xp, safe_sqrt((second or first).weight)
        of_mean = ones * size / safe_divisor(first.weight)
        if second is None:
            return cls(None, of_mean, fit.rank + ones, first.n)
        gap = (second.origin - first.origin + (second.offset - first.offset))[:, None, :p]
        factor = xp.concat([second.matrix[:, :, :p], gap * size[:, None, None]], axis=1)
        factor = library.stack_matmul(factor, fit.least_squares)
        trace = xp.sum(factor**2, axis=(1, 2)) + of_mean * size
        return cls(factor, of_mean, trace, effective_rows(first.n, second.n))

    def loadings(self, K: Array) -> Array:
        """`KC'`, whose rows have the norms of the standard deviations of KZ."""
        return K if self.factor is None else library_of(K).stack_matmul(K, self.factor.mT)

    def variances(self, K: Array, x_mean: Array) -> Array:
        """(1, 1 + p): of the intercept `ȳ − x̄'KZ` and of the slopes KZ."""
        library, p, slopes = library_of(K), K.shape[1], self.loadings(K)
        own = library.stack_matmul(x_mean[:, None, :], slopes)[:, 0, :]
        last = self.of_mean if self.factor is None else self.of_mean - own[:, p]
        intercept = library.row_dots(own[:, :p], own[:, :p]) + last**2
        both = [intercept[:, None], library.row_dots(slopes, slopes)]
        return library.xp.concat(both, axis=1)[:, None, :]


def _errors(
    problems: Problems,
    inverses: Inverses,
    testable: Array,
    second: Scatter | None,
    settings: Settings,
    flags: Flags,
) -> Errors:
    """From factored sums, by the formulas above. `testable` is (1 + p,): what is identified."""
    library, scatter = library_of(problems), problems.scatter
    xp, times, p = library.xp, library.stack_matmul, scatter.n_features
    Z, mean, (ridge, inverse, rank, rss) = scatter.matrix[:, :, p:], scatter.mean, inverses
    ones = int(flags.intercept)
    noise = Noise.of(scatter, second, inverses, ones)

    def standard_errors(variances: Array, rss: Array, df: Array) -> Array:
        # The NaN of a problem with no degrees of freedom must not multiply a derivative.
        mse = (rss / safe_divisor(df)[:, None])[:, :, None]
        return xp.where((df > 0)[:, None, None], safe_sqrt(variances * mse), xp.nan)

    df = residual_df(scatter.n, noise.trace)
    rss, unit = xp.where((df > 0)[:, None], rss, 0.0), noise.variances(inverse, mean[:, :p])
    errors = scale = standard_errors(unit, rss, df)
    if ridge is not inverse:
        E = times(inverse.mT, ridge * (settings.alpha * problems.factor)[:, :, None])
        shrunk = noise.loadings(E)
        ridge_rss = rss + column_squares(times(E, Z))
        ridge_df = df + xp.sum(library.row_dots(shrunk, shrunk), axis=1)
        errors = standard_errors(noise.variances(ridge, mean[:, :p]), ridge_rss, ridge_df)
    if second is not None:
        # The squared decays underflow first, for a column that last changed long ago.
        unknown = problems.varies & (second.sizes[:, :p] <= least_square(Z))
        unknown = xp.concat([xp.any(unknown, axis=1, keepdims=True), unknown], axis=1)
        errors, testable = xp.where(unknown[:, None, :], xp.nan, errors), testable & ~unknown
    coef = times(inverse, Z).mT
    intercept = mean[:, p:] - library.row_dots(coef, mean[:, None, :p])
    # Repeated rows give wide data residual degrees of freedom, but still bound no coefficient.
    tall = noise.rows > xp.sum(library.promote(problems.varies), axis=1) + ones
    testable = (testable & (tall & (df > 0))[:, None])[:, None, :]
    centre = xp.where(testable, xp.concat([intercept[:, :, None], coef], axis=2), xp.nan)
    test_df = (noise.rows - rank - ones)[:, None, None]
    return Errors(errors, centre, scale, unit, problems.total_squares[:, :, None], test_df)
