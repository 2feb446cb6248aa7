"""From rows to moments, by the cheapest route that keeps the accuracy promise.

Wide rows are their own moments. Tall rows are summed into X'X, whose Cholesky factor serves if it
is well conditioned. If not, it is refined. float32 sums are redone in float64 unless the pass that
refines them finds their error small.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ..._backend import Array, DType, Sparse, compiled, library_of, load, squared_norms
from .. import accuracy
from ..accuracy import OutOfRangeError, safe_divisor, safe_sqrt
from ..autodiff.moments import differentiable_reduction
from ..autodiff.zeros import constant_at_zero
from ..passes import limits
from ..passes.centring import Centre, sample_rows, subtract, weigh, without_dropped_rows
from ..passes.rows import Rows
from ..structures.moments import FactoredMoments, Reduction
from .refinement import Refined, refine_and_verify, refine_residuals, refine_weak_directions
from .sums import Origins, Sums, Totals, block_totals, float32_leeway, in_range


def reduce_rows(rows: Rows, dtype: DType, intercept: bool, exact_rss: bool = True) -> Reduction:
    """The moments of data of float type `dtype`.

    Without `exact_rss`, `rss` may have cancelled, though coefficients are still right.
    It raises `OutOfRangeError` where values can be read and are unusable.
    """
    if rows.is_wide:
        return keep_rows(rows, intercept)
    origins = Origins.near_means(rows, dtype, intercept, float32_leeway(rows))
    return reduce_sums(origins, origins.sum_products(rows), lambda: rows, exact_rss)


def keep_rows(rows: Rows, intercept: bool) -> Reduction:
    """Moments whose Gram factor is a centred, weighted copy of the rows."""
    what = f"a copy of X, which has {rows.size:,} rows and {rows.n_features:,} columns,"
    limits.require_memory(rows.size * rows.entries, rows, what, "use fewer columns, or sparse X")
    moments, ok = _keep_rows(rows.whole(), intercept)
    verdict = rows.library.known(ok)
    if verdict is False:
        raise OutOfRangeError
    return Reduction(moments, None, None if verdict else ok)


def as_own_moments(rows: Rows) -> FactoredMoments:
    """As `keep_rows` with an intercept, for a few rows that have already been checked."""
    return _keep_rows(rows.whole(), True)[0]


def compact(moments: FactoredMoments) -> FactoredMoments:
    """The same moments with no more rows than columns in their Gram factor."""
    if moments.gram_factor.shape[0] <= moments.n_features:
        return moments
    library, rows = library_of(moments), Rows(moments.gram_factor, moments.rhs)
    origins = Origins.near_means(rows, moments.rhs.dtype, False)
    origins = origins._replace(rounding=library.stop_gradient(moments).rounding)
    small = reduce_sums(origins, origins.sum_products(rows), lambda: rows).moments
    rank = library.xp.minimum(small.rank, moments.rank)
    return moments.with_problem(small.gram_factor, small.rhs, small)._replace(rank=rank)


def promoted(moments: FactoredMoments) -> FactoredMoments:
    """The same moments, marked so that later passes over their rows work in the widest float."""
    return moments._replace(centre=library_of(moments).promote_floats(moments.centre))


def reduce_sums(
    origins: Origins,
    sums: Sums,
    rows: Callable[[], Rows],
    exact_rss: bool = True,
    parent: Sums | None = None,
) -> Reduction:
    """Finish the reduction of tall data from its sums, asking for the rows only if they are needed.

    For sums about the origins of a larger set of rows, `parent` is the sums whose size sets their
    rounding error: what they were subtracted from, or themselves.
    """
    return differentiable_reduction(partial(_reduce_sums, exact_rss), (sums, origins, parent), rows)


def _reduce_sums(
    exact_rss: bool, summed: tuple[Sums, Origins, Sums | None], rows: Callable[[], Rows]
) -> Reduction:
    sums, origins, parent = summed
    library = library_of(sums)
    first = _by_cholesky(sums, parent or sums, origins, exact_rss, 1)
    centre, traced = first.moments.centre, library.is_traced(first.ok)
    if not traced and first.is_final:
        return Reduction(first.moments, first.gram, None)
    can_promote = origins.x.dtype != library.max_float
    if not can_promote and library.known(first.ok) is False:
        raise OutOfRangeError
    if can_promote and not traced and not first.trusted & first.ok:
        return _beyond_the_bound(
            sums, origins, rows(), exact_rss, parent is None and bool(first.ok)
        )

    def with_exact_rss() -> FactoredMoments:
        return _updated(first.moments, refine_residuals(rows(), centre, _inverted(first.moments)))

    def from_cholesky() -> FactoredMoments:
        moments = first.moments
        if first.rss_cancels is not None:
            moments = library.with_fallback(
                ~first.rss_cancels, lambda: first.moments, with_exact_rss
            )
        # Both sides of a traced branch must agree on the type that later passes work in.
        return promoted(moments) if traced else moments

    def from_second_pass() -> FactoredMoments:
        # A column that is constant in just these rows is left as noise, unless they are summed
        # about an origin of their own.
        all_vary = library.xp.all(first.moments.norms >= 1e-3 * first.scales)
        if can_promote or (parent is not None and not library.known(all_vary)):
            return _summed_again(rows(), origins.intercept, exact_rss).moments
        rounding = first.moments._replace(norms=first.scales).rounding
        rounding = rounding if origins.rounding is None else origins.rounding
        refined = refine_weak_directions(
            rows(), centre, first.gram, first.xty, first.scales, rounding
        )
        if exact_rss:
            refined = refine_residuals(rows(), centre, refined)
        return _updated(first.moments, refined)

    # Under tracing, NaN is kept away from the eigensolver, which may not return on it.
    easy = first.trusted | ~first.ok if traced else first.trusted & first.ok
    moments = library.with_fallback(easy, from_cholesky, from_second_pass)
    return Reduction(
        moments, first.gram if library.known(easy) else None, first.ok if traced else None
    )


def _summed_again(rows: Rows, intercept: bool, exact_rss: bool) -> Reduction:
    """In the widest float, about the origins of just these rows."""
    own = Origins.near_means(rows, rows.library.max_float, intercept)
    return _reduce_sums(exact_rss, (own.sum_products(rows), own, None), lambda: rows)


def _beyond_the_bound(
    sums: Sums, origins: Origins, rows: Rows, exact_rss: bool, measurable: bool
) -> Reduction:
    """From float32 sums that the bound on their rounding cannot vouch for."""
    if measurable and (leeway := float32_leeway(rows)) > 1:
        attempt = _by_cholesky(sums, sums, origins, False, leeway)
        moments = attempt.moments
        if attempt.trusted and (
            refined := refine_and_verify(rows, moments.centre, _inverted(moments), moments.norms)
        ):
            return Reduction(_updated(moments, refined), attempt.gram, None)
    return _summed_again(rows, origins.intercept, exact_rss)


def is_trusted(origins: Origins, sums: Sums) -> bool:
    """Whether sums that are not traced are accurate enough, judged on the first target."""
    first = sums._replace(
        xy=sums.xy[:, :1], totals=sums.totals._replace(y=sums.totals.y[:1], yy=sums.totals.yy[:1])
    )
    return _by_cholesky(first, first, origins._replace(y=origins.y[:1]), False, 1).is_final


class _Attempt(NamedTuple):
    """Moments from a Cholesky factor, and the verdicts on whether they are good enough."""

    moments: FactoredMoments
    gram: Array
    xty: Array
    scales: Array
    """(p,): the column norms that the rounding errors in `gram` are relative to"""
    ok: Array
    trusted: Array
    rss_cancels: Array | None

    @property
    def is_final(self) -> bool:
        """Whether all the verdicts are good. It reads one value, since each read stalls a GPU."""
        good = self.ok & self.trusted
        return bool(good if self.rss_cancels is None else good & ~self.rss_cancels)


@compiled
def _by_cholesky(
    sums: Sums, parent: Sums, origins: Origins, exact_rss: bool, leeway: float
) -> _Attempt:
    """`R = chol(G)'`, `rhs = R⁻ᵀX'y` and `rss = y'y − ‖rhs‖²`."""
    library = library_of(sums)
    xp, totals, dtype = library.xp, sums.totals, origins.x.dtype
    centre = _centre(origins, sums.x, totals)
    gram, xty, tss = sums.xx, sums.xy, totals.tss
    yty = tss
    if origins.intercept:
        gram = gram - centre.offset[:, None] * sums.x
        xty = xty - centre.offset[:, None] * totals.y
    else:
        yty = yty + totals.weight * (origins.y + totals.y / totals.weight) ** 2

    # Scaling by the norms before centring makes a poor origin show as poor conditioning.
    squares = xp.linalg.diagonal(parent.xx)
    scales = xp.sqrt(squares)
    ok = in_range(squares, parent.x, parent.totals, origins.x)
    scaled, inverse = accuracy.equilibrate(gram, scales)
    least = accuracy.least_trusted_eigenvalue(scaled, dtype)
    trusted = accuracy.eigenvalues_exceed(scaled, least / leeway)
    lower, rhs, cancels = scaled, xty, None
    work = xty.shape[0] ** 2 * sum(xty.shape)
    verdict = library.shortcut(trusted, work)
    if verdict is not False:
        lower = library.cholesky(scaled)[0]
        lower = lower if verdict else xp.where(trusted, lower, library.eye(scales.shape[0]))
        rhs = library.solve_lower(lower, xty * inverse)
    explained = library.column_dots(rhs, rhs)
    rss = yty - explained
    if dtype != library.max_float:
        # Where X explains far less of y than chance would, X'y has cancelled to its last digits.
        trusted = trusted & xp.all(explained * library.promote(totals.n) >= 1e-2 * yty)
    if exact_rss and verdict is not False:
        # The rounding error is `least (y'y + ‖b‖²)`, and `least ‖b‖²` cannot exceed `explained`.
        margin = 4 * rss - least * yty
        if not library.shortcut(xp.all(margin >= explained), work):
            scaled_coef = library.solve_lower(lower, rhs, True)
            cancels = xp.any(margin < least * library.column_dots(scaled_coef, scaled_coef))
    norms = xp.sqrt(xp.abs(xp.linalg.diagonal(gram)))
    rank = xp.count_nonzero(scales)
    moments = _assemble(lower.T * scales, rhs, rss, rank, norms, centre, origins, totals, tss)
    return _Attempt(moments, gram, xty, scales, ok, trusted, cancels)


@compiled
def _inverted(moments: FactoredMoments) -> Refined:
    """With the inverse of a triangular Gram factor."""
    library, scales = library_of(moments), safe_divisor(moments.norms)
    empty = library.promote(moments.norms == 0)
    lower = library.add_diagonal((moments.gram_factor / scales).T, empty)
    inverse = library.solve_lower(lower, library.eye(lower.shape[0]), True) / scales[:, None]
    return Refined(moments.gram_factor, moments.rhs, moments.rss, moments.rank, inverse)


@compiled
def _updated(moments: FactoredMoments, refined: Refined) -> FactoredMoments:
    factor, rhs, rss, rank, _ = refined
    norms = library_of(factor).xp.sqrt(squared_norms(factor))
    return moments._replace(gram_factor=factor, rhs=rhs, rss=rss, rank=rank, norms=norms)


@compiled
def _keep_rows(rows: Rows, intercept: bool) -> tuple[FactoredMoments, Array]:
    library = rows.library
    xp, first = library.xp, sample_rows(rows, 1)
    origin = library.promote(load(first.X)[0, :]) * float(intercept)
    origins = Origins(origin, library.promote(first.response[0, :]), intercept)
    weight = library.zeros(rows.size) + 1 if rows.weight is None else library.promote(rows.weight)
    weight = constant_at_zero(weight)
    deviation = weigh(library.promote(rows.response) - origins.y, weight)
    totals = block_totals(deviation, safe_sqrt(weight), weight)
    # Updated in place, so that the model's own copy of X is the only one.
    if not isinstance(rows.X, Sparse) and (rows.X.dtype == origin.dtype or not library.mutable):
        X = subtract(rows.X, origin)
    else:
        X = library.promoted_copy(rows.X)
        X -= origin
    X = X if rows.weight is None else without_dropped_rows(X, weight)
    centre = _centre(origins, weight @ X, totals)
    X = library.release(X) if library.is_differentiated(weight) else X  # The product keeps it.
    X -= centre.offset
    if rows.weight is not None:
        X *= safe_sqrt(weight)[:, None]
    squares, rss = squared_norms(X), xp.zeros_like(origins.y)
    rank = xp.minimum(totals.n - int(intercept), xp.count_nonzero(squares))
    rhs = centre.centred_y(rows)
    moments = _assemble(X, rhs, rss, rank, safe_sqrt(squares), centre, origins, totals, totals.tss)
    return moments, in_range(squares, load(X[:1, ...])[0, :], totals, squares)


def _centre(origins: Origins, x: Array, totals: Totals) -> Centre:
    """The means, from the weighted sums about the origins."""
    if origins.intercept:
        return Centre(origins.x, x / totals.weight, origins.y, totals.y / totals.weight)
    zeros_like = library_of(x).xp.zeros_like
    return Centre(origins.x, zeros_like(x), zeros_like(origins.y), zeros_like(totals.y))


def _assemble(
    factor: Array,
    rhs: Array,
    rss: Array,
    rank: Array,
    norms: Array,
    centre: Centre,
    origins: Origins,
    totals: Totals,
    tss: Array,
) -> FactoredMoments:
    library = library_of(factor)
    intercept = library.asarray(float(origins.intercept), library.max_float)
    counts = (totals.n, totals.weight, totals.log_weight, tss)
    y_mean = origins.y + totals.y / totals.weight
    return FactoredMoments(
        factor, rhs, rss, rank, norms, centre, intercept, *counts, y_mean, library.zeros()
    )
