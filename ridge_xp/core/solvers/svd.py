"""Singular value decompositions that stay accurate whatever the units of the columns."""

from typing import NamedTuple

from ..._backend import Array, compiled, library_of, tree_map
from .. import accuracy
from ..accuracy import pseudo_reciprocal, safe_divisor
from ..passes import limits

REORDERINGS = 8
"""How often dependent columns may be moved to the end, which stands in for column pivoting."""


class ScaledSVD(NamedTuple):
    """The SVD of a matrix with scaled columns, `A diag(s) = U Σ V'`, by descending Σ.

    `diag(s) V Σ⁻¹` is kept as the product `scale[:, None] * (span' mix)`. For wide data that
    avoids forming a matrix the size of X until somebody needs it.
    """

    left: Array
    """U, with zero columns beyond the rank"""
    eigenvalues: Array
    """Σ², with zeros beyond the rank"""
    scale: Array
    span: Array
    mix: Array


@compiled
def from_kernel(kernel: Array, rank: Array, reference: Array) -> tuple[Array, Array, Array]:
    """The fast route, from `kernel = A diag(s²) A'`: U, Σ², and whether they are right.

    They are if the leading `rank` eigenvalues stand clear of the rounding error, which is
    relative to the largest eigenvalue or to `reference`.
    """
    library = library_of(kernel)
    xp = library.xp
    values, vectors = xp.linalg.eigh(kernel)
    values, vectors = xp.flip(values), xp.flip(vectors, axis=1)
    in_rank = library.arange(values.shape[0]) < rank
    least = accuracy.smallest_trusted(kernel, kernel.dtype) * xp.maximum(values[0], reference)
    trusted = xp.all((values > least) | ~in_rank)
    return xp.where(in_rank, vectors, 0.0), xp.where(in_rank, values, 0.0), trusted


def from_matrix(matrix: Array, norms: Array, rounding: Array, scale: Array) -> ScaledSVD:
    """The careful route. `norms` are the column sizes that rounding errors are relative to.

    The rank is judged on unit columns, so it does not depend on units. The rest is Drmač's
    recipe (ACM TOMS 44, 2017): order the columns, take a QR factorisation, then the SVD of R'.
    Every argument may have a leading axis of problems.
    """
    library = library_of(matrix)
    short, long = sorted(matrix.shape[-2:])
    limits.require_svd(short * (4.5 * short + 5 * long), matrix)
    reduced = _triangulate(matrix, norms, rounding, scale)
    # QR iteration is ten times slower, so it runs only where the grading calls for it.
    factors = library.with_fallback(
        ~reduced.graded,
        lambda: library.svd(reduced.lower),
        lambda: _graded_svd(reduced.lower),
    )
    return _finish(reduced, factors, scale, norms)


def _graded_svd(lower: Array) -> tuple[Array, Array, Array]:
    """`graded_svd` of a matrix, or of each in a stack."""
    library = library_of(lower)
    if lower.ndim == 2:
        return library.graded_svd(lower)
    # Up to this size the usual drivers are QR iteration or Jacobi's method, which are as accurate.
    return library.svd(lower) if lower.shape[-1] <= 25 else library.map_rows(_of_one, lower, 1)


def _of_one(stack: Array) -> tuple[Array, Array, Array]:
    return tree_map(lambda x: x[None, ...], _graded_svd(stack[0, ...]))


class _QR(NamedTuple):
    orthonormal: Array
    upper: Array
    order: Array


class _Triangulation(NamedTuple):
    """`A diag(s)`, with its columns taken in `order`, as `orthonormal @ lower'`."""

    orthonormal: Array
    lower: Array
    order: Array
    in_rank: Array
    graded: Array
    """Whether the column sizes differ so much that an ordinary SVD would lose the small values."""


@compiled
def _triangulate(matrix: Array, norms: Array, rounding: Array, scale: Array) -> _Triangulation:
    library = library_of(matrix)
    xp = library.xp
    eps = library.eps(matrix.dtype)
    left, values, right = library.svd(matrix / safe_divisor(norms)[..., None, :])
    largest = values[..., :1]
    in_rank = accuracy.above_noise(values, right, largest, rounding)
    reduced = xp.where(in_rank, values, 0.0)[..., None] * right
    shares = xp.sqrt(library.row_dots(reduced.mT, reduced.mT))
    # What is left of a column that was projected away is noise, however large its units.
    units = xp.where(shares > 16 * eps * (1 + largest), norms * scale, 0.0)
    sizes = shares * units
    grading = xp.max(sizes, axis=-1) / xp.min(xp.where(sizes > 0, sizes, xp.inf), axis=-1)
    condition = values[..., 0] / xp.min(xp.where(in_rank, values, xp.inf), axis=-1)
    inexact = grading * condition * accuracy.smallest_trusted(matrix, matrix.dtype) > 1
    graded = xp.any(inexact & (grading > 4))

    def factored(order: Array) -> _QR:
        own = xp.take_along_axis(units, order, axis=-1)[..., None, :]
        ordered = xp.take_along_axis(reduced, order[..., None, :], axis=-1) * own
        orthonormal, upper = xp.linalg.qr(ordered)
        # So is what a column leaves beside its copies, which could stand in for a far smaller one.
        noise = 4 * eps * (1 + largest[..., None]) * own
        return _QR(orthonormal, xp.where(xp.abs(upper) <= noise, 0.0, upper), order)

    def dependent(qr: _QR) -> Array:
        """Which of the leading columns give no pivot. Their rows of R would spoil the grading."""
        return xp.logical_and(xp.linalg.diagonal(qr.upper) == 0, in_rank & graded)

    def with_dependent_last(qr: _QR) -> _QR:
        rest = xp.zeros_like(sizes[..., in_rank.shape[-1] :])
        late = xp.concat([library.cast(dependent(qr), sizes.dtype), rest], axis=-1)
        return factored(xp.take_along_axis(qr.order, xp.argsort(late, stable=True), axis=-1))

    qr = factored(xp.argsort(-sizes, axis=-1, stable=True))
    qr = library.repeat(with_dependent_last, qr, lambda qr: xp.any(dependent(qr)), REORDERINGS)
    return _Triangulation(left @ qr.orthonormal, qr.upper.mT, qr.order, in_rank, graded)


@compiled
def _finish(
    reduced: _Triangulation, factors: tuple[Array, Array, Array], scale: Array, norms: Array
) -> ScaledSVD:
    """Undo the ordering and the QR factorisation, given the SVD of the triangle."""
    library = library_of(reduced)
    xp, (right, values, left) = library.xp, factors
    values = xp.where(reduced.in_rank, values, 0.0)
    mix = library.eye(values.shape[-1]) * pseudo_reciprocal(values)[..., None, :]
    span = xp.take_along_axis(right, xp.argsort(reduced.order, axis=-1)[..., None], axis=-2).mT
    left = xp.where(values[..., None, :] > 0, reduced.orthonormal @ left.mT, 0.0)
    return ScaledSVD(left, values**2, xp.where(norms > 0, scale, 0.0), span, mix)


def project_out(vectors: Array, basis: Array | None) -> Array:
    """Remove from each row of `vectors` its part along the orthonormal columns of `basis`."""
    if basis is None:
        return vectors
    # Twice, because once leaves an error that is large beside a small remainder.
    for _ in range(2):
        vectors = vectors - (vectors @ basis) @ basis.mT
    return vectors
