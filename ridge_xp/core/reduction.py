"""From rows to moments, by the cheapest route that keeps the accuracy promise."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .._backend import Array, DType, Sparse, compiled, library_of, load, squared_norms, tree_map
from . import accuracy, limits
from .accuracy import nonzero, root_of
from .centring import Centre, centred, choose_origins, less, sample_rows, weigh
from .gradients import with_row_gradients
from .moments import Moments, Reduction, add_pulls
from .refinement import Root, refine_residuals, refine_weak_directions
from .rows import AnyRows, Rows, Source, on_some_rows
from .sums import OutOfRangeError, Sums, Totals, block_totals, in_range, sum_products


class TallSums(NamedTuple):
    sums: Any
    """`Sums` about the origins below."""
    origin: Array
    pivot: Array
    intercept: bool


def is_wide(rows: AnyRows) -> bool:
    """Whether the reduction of the rows is the rows themselves."""
    return isinstance(rows, Rows) and rows.size <= rows.n_features


def reduce_rows(rows: AnyRows, dtype: DType, intercept: bool, exact_rss: bool = True) -> Reduction:
    """Reduce data of float type `dtype`, by the cheapest route that keeps the accuracy promise.

    Raises `OutOfRangeError` where values can be read and are unusable.
    """
    if isinstance(rows, Source):
        reduction: Reduction = rows.reduction(intercept)
        return reduction
    if is_wide(rows):
        return keep_rows(rows, intercept)
    return reduce_sums(sum_tall(rows, dtype, intercept), lambda: rows, exact_rss)


def keep_rows(rows: Rows, intercept: bool) -> Reduction:
    """Moments that are a centred copy of the rows."""
    what = f"a copy of X, which has {rows.size:,} rows and {rows.n_features:,} columns,"
    limits.require_memory(rows.size * rows.entries, rows, what, "use fewer columns, or sparse X")
    moments, ok = _keep_rows(rows.whole(), intercept)
    verdict = library_of(ok).known(ok)
    if verdict is False:
        raise OutOfRangeError
    return Reduction(moments, None, None if verdict else ok)


def compact(moments: Moments) -> Moments:
    """The same moments with no more rows than columns."""
    if moments.root.shape[0] <= moments.root.shape[1]:
        return moments
    small = reduce_rows(Rows(moments.root, moments.rhs), moments.rhs.dtype, False).moments
    pull = add_pulls(moments, small)
    rank = library_of(small).xp.minimum(small.rank, moments.rank)
    rss = moments.rss + small.rss
    return moments._replace(root=small.root, rhs=small.rhs, rss=rss, rank=rank, pull=pull)


def sum_tall(rows: Rows, dtype: DType, intercept: bool, summed: bool = True) -> TallSums:
    """Choose origins for the rows and, if `summed`, make the first pass."""
    library = library_of(rows)
    limits.require_factorable(rows.n_features, rows)
    # A sparse product adds one term at a time, which float32 cannot bear.
    dtype = library.wide if isinstance(rows.X, Sparse) else library.product_dtype(dtype)
    if dtype != library.wide and _float32_will_fail(rows, dtype, intercept):
        dtype = library.wide
    origin, pivot = choose_origins(rows, dtype)
    if not intercept:
        origin = library.xp.zeros_like(origin)
    sums = sum_products(rows, origin, pivot, intercept) if summed else None
    return TallSums(sums, origin, pivot, intercept)


def _float32_will_fail(rows: Rows, dtype: DType, intercept: bool) -> bool:
    """Whether a sample is plainly too ill conditioned. That saves a pass that would be redone."""
    library, (n, p) = library_of(rows), (rows.size, rows.n_features)
    if n < 128 * p or n * p * p < 2**28 or library.is_traced(rows) or library.is_sharded(rows):
        return False
    scaled = on_some_rows(_sample_correlation, rows, intercept)
    # A sample of this size halves the least eigenvalue.
    return not accuracy.clears(scaled, accuracy.margin(scaled, dtype) / 3)


def _sample_correlation(rows: Rows, intercept: bool) -> Array:
    library = library_of(rows)
    X = library.widen(sample_rows(rows, 8 * rows.n_features).X)
    X = X - float(intercept) * library.xp.mean(X, axis=0)
    return accuracy.equilibrate(X.T @ X, library.xp.sqrt(library.column_dots(X, X)))[0]


def reduce_sums(
    tall: TallSums, rows: Callable[[], Rows], exact_rss: bool = True, source: Sums | None = None
) -> Reduction:
    """Finish the reduction of tall data from its sums, asking for the rows only if they are needed.

    Without `exact_rss`, `rss` may have cancelled, though coefficients are still right.
    For sums about the origin of a larger set of rows, `source` is the sums whose size sets their
    rounding error: what they were subtracted from, or themselves.
    """
    library = library_of(tall.origin)
    if not library.is_traced(tall):
        return _reduce_sums(tall, rows, exact_rss, source)
    live = rows()
    held_sums, held, source = library.hold((tall, live, source))
    moments, _, ok = _reduce_sums(held_sums, lambda: held, exact_rss, source)
    return Reduction(with_row_gradients(moments, live), None, ok)


def _reduce_sums(
    tall: TallSums, rows: Callable[[], Rows], exact_rss: bool, source: Sums | None
) -> Reduction:
    sums, origin, pivot, intercept = tall
    library = library_of(origin)
    first = _first_attempt(sums, source or sums, origin, pivot, intercept, exact_rss)
    can_widen = origin.dtype != library.wide
    if not can_widen and library.known(first.ok) is False:
        raise OutOfRangeError

    def from_cholesky() -> Moments:
        def mended() -> Moments:
            root = _invert_cholesky(first.moments)
            return _with_root(first.moments, refine_residuals(rows(), first.moments.centre, root))

        moments = first.moments
        if exact_rss:
            moments = library.usually(~first.cancels, lambda: first.moments, mended)
        if can_widen and library.is_traced(first.ok):
            # Both sides of a traced branch must agree on the type that later passes work in.
            return moments._replace(centre=tree_map(library.widen, moments.centre))
        return moments

    def from_second_pass() -> Moments:
        # A column that is constant in just these rows is left as noise, unless they are summed
        # about an origin of their own.
        borrowed = source is not None and library.known(_all_vary(first)) is not True
        if can_widen or borrowed:
            again = sum_tall(rows(), library.wide, intercept)
            return _reduce_sums(again, rows, exact_rss, None).moments
        centre = first.moments.centre
        coarseness = first.moments._replace(norms=first.scales).coarseness
        root = refine_weak_directions(
            rows(), centre, first.gram, first.cross, first.scales, coarseness
        )
        if exact_rss:
            root = refine_residuals(rows(), centre, root)
        return _with_root(first.moments, root)

    # Under tracing, NaN is kept away from the eigensolver, which may not return on it.
    easy = first.trusted | ~first.ok if library.is_traced(first.ok) else first.trusted & first.ok
    moments = library.usually(easy, from_cholesky, from_second_pass)
    ok = first.ok if library.is_traced(first.ok) else None
    return Reduction(moments, first.gram if library.known(easy) else None, ok)


class _Attempt(NamedTuple):
    moments: Moments
    gram: Array
    cross: Array
    scales: Array
    ok: Array
    trusted: Array
    cancels: Array


@compiled
def _first_attempt(
    sums: Sums, source: Sums, origin: Array, pivot: Array, intercept: bool, exact_rss: bool
) -> _Attempt:
    """Moments from a Cholesky factor, and the verdicts on whether they are good enough."""
    library = library_of(origin)
    xp = library.xp
    totals = sums.totals
    centre = _centre(origin, sums.x, pivot, totals, intercept)
    gram, cross, explained = sums.xx, sums.xy, totals.tss
    if intercept:
        gram = gram - centre.offset[:, None] * sums.x
        cross = cross - centre.offset[:, None] * totals.y
    else:
        explained = explained + totals.weight * (pivot + totals.y / totals.weight) ** 2

    # Scaling by the norms before centring makes a poor origin show as poor conditioning.
    squares = xp.linalg.diagonal(source.xx)
    scales = xp.sqrt(squares)
    ok = in_range(squares, source.x, source.totals, origin)
    scaled, inverse = accuracy.equilibrate(gram, scales)
    least = accuracy.margin(scaled, origin.dtype)
    trusted = accuracy.clears(scaled, least)
    lower, rhs, cancels = scaled, cross, None
    if library.known(trusted) is not False:
        lower = library.cond(
            trusted, lambda: library.cholesky(scaled)[0], lambda: library.eye(scales.shape[0])
        )
        rhs = library.solve_lower(lower, cross * inverse)
    fitted = library.column_dots(rhs, rhs)
    rss = explained - fitted
    if origin.dtype != library.wide:
        # Where X explains far less of y than chance would, X'y has cancelled to its last digits.
        trusted = trusted & xp.all(fitted * library.widen(totals.n) >= 1e-2 * explained)
    if exact_rss and library.known(trusted) is not False:
        scaled_coef = library.solve_lower(lower, rhs, True)
        rounding = explained + library.column_dots(scaled_coef, scaled_coef)
        cancels = xp.any(4 * rss < least * rounding)
    norms = xp.sqrt(xp.abs(xp.linalg.diagonal(gram)))
    root = lower.T * scales
    rank = xp.count_nonzero(scales)
    moments = _assemble(root, rhs, rss, rank, norms, centre, intercept, totals, pivot)
    return _Attempt(moments, gram, cross, scales, ok, trusted, cancels)


def _all_vary(first: _Attempt) -> Array:
    xp = library_of(first.scales).xp
    return xp.all(first.moments.norms >= 1e-3 * first.scales)


@compiled
def _invert_cholesky(moments: Moments) -> Root:
    library = library_of(moments)
    scales = nonzero(moments.norms)
    lower = library.add_diagonal((moments.root / scales).T, library.widen(moments.norms == 0))
    inverse = library.solve_lower(lower, library.eye(lower.shape[0]), True) / scales[:, None]
    return Root(moments.root, moments.rhs, moments.rss, moments.rank, inverse)


@compiled
def _with_root(moments: Moments, root: Root) -> Moments:
    library = library_of(moments)
    norms = library.xp.sqrt(library.column_dots(root.root, root.root))
    return moments._replace(root=root.root, rhs=root.rhs, rss=root.rss, rank=root.rank, norms=norms)


@compiled
def _keep_rows(rows: Rows, intercept: bool) -> tuple[Moments, Array]:
    library = library_of(rows)
    xp = library.xp
    first = sample_rows(library.hold(rows), 1)
    origin = library.widen(load(first.X)[0, :]) * float(intercept)
    pivot = library.widen(first.Y[0, :])
    weight = library.zeros(rows.size) + 1 if rows.weight is None else library.widen(rows.weight)
    totals = block_totals(weigh(library.widen(rows.Y) - pivot, weight), root_of(weight), weight)
    # Updated in place, so that the model's own copy of X is the only one.
    if not isinstance(rows.X, Sparse) and (rows.X.dtype == origin.dtype or not library.mutable):
        root = less(rows.X, origin)
    else:
        root = library.widened_copy(rows.X)
        root -= origin
    if rows.weight is not None and library.is_traced(root):
        root = xp.where(weight[:, None] == 0, 0.0, root)
    centre = _centre(origin, weight @ root, pivot, totals, intercept)
    root -= centre.offset
    if rows.weight is not None:
        root *= root_of(weight)[:, None]
    rhs = centred(rows.Y, centre.y_origin, centre.y_offset, rows.weight)
    squares = squared_norms(root)
    rank = xp.minimum(totals.n - int(intercept), xp.count_nonzero(squares))
    rss = xp.zeros_like(pivot)
    moments = _assemble(root, rhs, rss, rank, root_of(squares), centre, intercept, totals, pivot)
    return moments, in_range(squares, load(root[:1, ...])[0, :], totals, squares)


def _centre(origin: Array, x: Array, pivot: Array, totals: Totals, intercept: bool) -> Centre:
    if intercept:
        return Centre(origin, x / totals.weight, pivot, totals.y / totals.weight)
    zeros_like = library_of(origin).xp.zeros_like
    return Centre(origin, zeros_like(x), zeros_like(pivot), zeros_like(totals.y))


def _assemble(
    root: Array,
    rhs: Array,
    rss: Array,
    rank: Array,
    norms: Array,
    centre: Centre,
    intercept: bool,
    totals: Totals,
    pivot: Array,
) -> Moments:
    library = library_of(root)
    flag = library.asarray(float(intercept), library.wide)
    counts = (totals.n, totals.weight, totals.log_weight, totals.tss)
    y_mean = pivot + totals.y / totals.weight
    return Moments(root, rhs, rss, rank, norms, centre, flag, *counts, y_mean, library.zeros())
