"""The careful SVD of n sparse or very long rows, through a dense matrix with a few times n columns.

The largest columns are kept as they are, since their units may swamp the others'. Those others
are replaced by n columns that have the same kernel.
"""

from ..._backend import Array, Sparse, library_of, load
from .. import accuracy
from ..accuracy import safe_divisor
from ..moments.reduction import reduce_rows
from ..passes import limits
from ..passes.rows import Rows
from ..structures.moments import FactoredMoments
from . import svd


def applies(moments: FactoredMoments) -> bool:
    """Whether to take this route. Its shapes depend on values, which JAX would compile for."""
    n, p = moments.gram_factor.shape
    return isinstance(moments.gram_factor, Sparse) or (library_of(moments).mutable and p >= 8 * n)


def decompose(moments: FactoredMoments, variance: Array, free: Array | None) -> svd.ScaledSVD:
    """The SVD of `R diag(√variance)`, after projecting out the orthonormal columns `free`."""
    xp, n = library_of(moments).xp, moments.gram_factor.shape[0]
    sizes = moments.norms**2 * variance
    if not isinstance(moments.gram_factor, Sparse):
        limits.require_svd(4 * n * moments.n_features, sizes)
    found = _keeping(2 * n, sizes, moments, variance, free)
    # A replaced column's coefficient is only as good as the least eigenvalue is, beside its size.
    least = xp.min(xp.where(found.eigenvalues > 0, found.eigenvalues, xp.inf))
    large = int(xp.count_nonzero(sizes * accuracy.smallest_trusted(sizes, sizes.dtype) > least))
    if large <= 2 * n:
        return found
    what = f"an accurate decomposition, with {large:,} columns that dwarf the weakest direction,"
    limits.require_memory(6 * n * large, sizes, what, "use standardize=True, or merge similar rows")
    return _keeping(large, sizes, moments, variance, free)


def _keeping(
    count: int, sizes: Array, moments: FactoredMoments, variance: Array, free: Array | None
) -> svd.ScaledSVD:
    """The SVD with the `count` columns of the largest `sizes` kept, and the others replaced."""
    library = library_of(moments)
    xp, R = library.xp, moments.gram_factor
    (n, p), top = R.shape, xp.sort(xp.argsort(-sizes)[:count])
    slot = xp.clip(xp.searchsorted(top, library.arange(p)), 0, top.shape[0] - 1)
    is_top = xp.take(top, slot) == library.arange(p)
    others = xp.where(is_top, 0.0, variance)
    replacement = library.zeros(n, n)
    if xp.any(others > 0):
        columns = Rows(R.T, library.zeros(p, 1), others)
        replacement = reduce_rows(columns, library.max_float, False, False).moments.gram_factor.T
    size = xp.sqrt(xp.max(library.column_dots(replacement, replacement)))
    norms, rounding, own = (xp.take(x, top) for x in (moments.norms, moments.rounding, variance))
    ones, penalised = library.zeros(n) + 1, library.promote(own > 0)
    matrix = xp.concat([load(library.take_rows(R.T, top)).T * penalised, replacement], axis=1)
    left, values, scale, span, mix = svd.from_matrix(
        svd.project_out(matrix.T, free).T,
        xp.concat([norms * penalised, size * ones]),
        xp.concat([rounding, ones]),
        xp.concat([xp.sqrt(own), ones]),
    )
    top_span = span[:, :-n] * scale[:-n]
    dual = svd.project_out(left.T, free).T / safe_divisor(values)
    if isinstance(R, Sparse):
        span, mix = (R * others).extended(top_span, top), xp.concat([dual, mix])
    else:
        span = xp.where(is_top, xp.take(mix.T @ top_span, slot, axis=1), (dual.T @ R) * others)
        mix = library.eye(n)
    return svd.ScaledSVD(left, values, xp.ones_like(variance), span, mix)
