"""Singular value decompositions that stay accurate whatever the units of the columns."""

from typing import NamedTuple

from .._backend import Array, compiled, library_of
from . import accuracy, limits
from .accuracy import nonzero


class Factors(NamedTuple):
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
    kept = library.arange(values.shape[0]) < rank
    least = accuracy.smallest_trusted(kernel, kernel.dtype) * xp.maximum(values[0], reference)
    trusted = xp.all((values > least) | ~kept)
    return xp.where(kept, vectors, 0.0), xp.where(kept, values, 0.0), trusted


def from_matrix(matrix: Array, norms: Array, coarseness: Array, scale: Array) -> Factors:
    """The careful route. `norms` are the column sizes that rounding errors are relative to.

    The rank is judged on unit columns, so it does not depend on units. The rest is Drmač's
    recipe (ACM TOMS 44, 2017): order the columns, take a QR factorisation, then the SVD of R'.
    """
    library = library_of(matrix)
    short, long = sorted(matrix.shape)
    limits.require_svd(short * (4.5 * short + 5 * long), matrix)
    turn, kept, triangle, order, graded = _triangulate(matrix, norms, coarseness, scale)
    # QR iteration is ten times slower, so it runs only where the grading calls for it.
    right, values, left = library.usually(
        ~graded, lambda: library.svd(triangle), lambda: library.graded_svd(triangle)
    )
    return _finish(turn, left, values, right, kept, order, scale, norms)


@compiled
def _triangulate(
    matrix: Array, norms: Array, coarseness: Array, scale: Array
) -> tuple[Array, Array, Array, Array, Array]:
    library = library_of(matrix)
    xp = library.xp
    eps = library.eps(matrix.dtype)
    left, values, right = library.svd(matrix / nonzero(norms))
    kept = accuracy.above_noise(values, right, values[0], coarseness)
    reduced = xp.where(kept, values, 0.0)[:, None] * right
    shares = xp.sqrt(library.column_dots(reduced, reduced))
    # What is left of a column that was projected away is noise, however large its units.
    units = xp.where(shares > 16 * eps * (1 + values[0]), norms * scale, 0.0)
    sizes = shares * units
    order = xp.argsort(-sizes, stable=True)
    turn, triangle = xp.linalg.qr(xp.take(reduced * units, order, axis=1))

    spread = xp.max(sizes) / xp.min(xp.where(sizes > 0, sizes, xp.inf))
    condition = values[0] / xp.min(xp.where(kept, values, xp.inf))
    inexact = spread * condition * accuracy.smallest_trusted(matrix, matrix.dtype) > 1
    return left @ turn, kept, triangle.T, order, inexact & (spread > 4)


@compiled
def _finish(
    turn: Array,
    left: Array,
    values: Array,
    right: Array,
    kept: Array,
    order: Array,
    scale: Array,
    norms: Array,
) -> Factors:
    library = library_of(turn)
    xp = library.xp
    values = xp.where(kept, values, 0.0)
    mix = library.eye(values.shape[0]) * (library.widen(values > 0) / nonzero(values))
    span = xp.take(right, xp.argsort(order), axis=0).T
    left = xp.where(values > 0, turn @ left.T, 0.0)
    return Factors(left, values**2, xp.where(norms > 0, scale, 0.0), span, mix)


def project_out(columns: Array, taken: Array | None) -> Array:
    """Remove from each row of `columns` its part along the orthonormal columns `taken`."""
    if taken is None:
        return columns
    # Twice, because once leaves an error that is large beside a small remainder.
    for _ in range(2):
        columns = columns - (columns @ taken) @ taken.T
    return columns
