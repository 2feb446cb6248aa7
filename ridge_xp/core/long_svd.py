"""The careful SVD of n sparse or very long rows, through a dense matrix with a few times n columns.

The largest columns are kept as they are, since their units may swamp the others'. Those others
are replaced by n columns that have the same kernel.
"""

from .._backend import Array, Sparse, library_of, load
from . import accuracy, limits, svd
from .accuracy import nonzero
from .moments import Moments
from .reduction import reduce_rows
from .rows import Rows


def applies(moments: Moments) -> bool:
    """How many columns it keeps depends on their values, which JAX would have to compile for."""
    n, p = moments.root.shape
    return isinstance(moments.root, Sparse) or (library_of(moments).mutable and p >= 8 * n)


def factors(moments: Moments, variance: Array, taken: Array | None) -> svd.Factors:
    xp, n = library_of(moments).xp, moments.root.shape[0]
    sizes = moments.norms**2 * variance
    if not isinstance(moments.root, Sparse):
        limits.require_svd(4 * n * moments.root.shape[1], sizes)
    found = _keeping(2 * n, sizes, moments, variance, taken)
    # A replaced column's coefficient is only as good as the least eigenvalue is, beside its size.
    least = xp.min(xp.where(found.eigenvalues > 0, found.eigenvalues, xp.inf))
    large = int(xp.count_nonzero(sizes * accuracy.smallest_trusted(sizes, sizes.dtype) > least))
    if large <= 2 * n:
        return found
    what = f"an accurate decomposition, with {large:,} columns that dwarf the weakest direction,"
    limits.require_memory(6 * n * large, sizes, what, "use standardize=True, or merge similar rows")
    return _keeping(large, sizes, moments, variance, taken)


def _keeping(
    count: int, sizes: Array, moments: Moments, variance: Array, taken: Array | None
) -> svd.Factors:
    library = library_of(moments)
    xp, root = library.xp, moments.root
    (n, p), top = root.shape, xp.sort(xp.argsort(-sizes)[:count])
    slot = xp.clip(xp.searchsorted(top, library.arange(p)), 0, top.shape[0] - 1)
    is_top = xp.take(top, slot) == library.arange(p)
    others = xp.where(is_top, 0.0, variance)
    small = library.zeros(n, n)
    if xp.any(others > 0):
        columns = Rows(root.T, library.zeros(p, 1), others)
        small = reduce_rows(columns, library.wide, False, False).moments.root.T
    size = xp.sqrt(xp.max(library.column_dots(small, small)))
    norms, coarseness, own = (
        xp.take(x, top) for x in (moments.norms, moments.coarseness, variance)
    )
    ones, used = library.zeros(n) + 1, library.widen(own > 0)
    matrix = xp.concat([load(library.take_rows(root.T, top)).T * used, small], axis=1)
    left, values, scale, span, mix = svd.from_matrix(
        svd.project_out(matrix.T, taken).T,
        xp.concat([norms * used, size * ones]),
        xp.concat([coarseness, ones]),
        xp.concat([xp.sqrt(own), ones]),
    )
    kept, dual = span[:, :-n] * scale[:-n], svd.project_out(left.T, taken).T / nonzero(values)
    if isinstance(root, Sparse):
        span, mix = (root * others).extended(kept, top), xp.concat([dual, mix])
    else:
        span = xp.where(is_top, xp.take(mix.T @ kept, slot, axis=1), (dual.T @ root) * others)
        mix = library.eye(n)
    return svd.Factors(left, values, xp.ones_like(variance), span, mix)
