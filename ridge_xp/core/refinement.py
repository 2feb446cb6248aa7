"""Second passes that recover what forming X'X lost, at the cost of a few columns each.

Squaring the data halves the digits left for a direction in which it barely varies, and for the
residual of a near-perfect fit. Measuring just those on the rows again gives the accuracy of a QR
factorisation, from sums that merge by addition.
"""

from typing import NamedTuple

from .._backend import Array, compiled, library_of
from . import accuracy, limits
from .accuracy import nonzero
from .centring import Centre, centred
from .rows import Rows, sum_rows


class Root(NamedTuple):
    root: Array
    rhs: Array
    rss: Array
    rank: Array
    inverse: Array
    """A right inverse of the nonzero rows of `root`."""


def refine_weak_directions(
    rows: Rows, centre: Centre, gram: Array, cross: Array, scales: Array, coarseness: Array
) -> Root:
    """A root of an ill-conditioned Gram matrix, with zero rows for exact collinearity.

    Its `rss` is left at zero, for `refine_residuals` to measure.
    """
    library = library_of(gram)
    limits.require_factorable(gram.shape[0], gram, limits.EIGH)
    values, vectors, weak = _decompose(gram, scales)
    count = gram.shape[0] if library.is_traced(weak) else int(weak)
    limits.require_svd(gram.shape[0] * (3 * gram.shape[0] + 8 * count), gram)
    size = library.block_rows(rows.width + count * (rows.entries < rows.n_features))
    measured = sum_rows(
        _weak_products, rows, centre, _unscale(vectors[:, :count], scales), size=size
    )
    return _combine(values, vectors, cross, scales, coarseness, *measured)


@compiled
def _decompose(gram: Array, scales: Array) -> tuple[Array, Array, Array]:
    xp = library_of(gram).xp
    # Empty columns are left at zero here, so that they fall among the weak directions.
    scaled = gram / nonzero(scales) / nonzero(scales)[:, None]
    values, vectors = xp.linalg.eigh(scaled)
    weak = xp.count_nonzero(values < 2 * accuracy.margin(scaled, gram.dtype))
    return values, vectors, xp.clip(weak, 1, None)


def _unscale(vectors: Array, scales: Array) -> Array:
    return vectors * (library_of(scales).widen(scales > 0) / nonzero(scales))[:, None]


def _centred_block(block: Rows, centre: Centre) -> tuple[Array, Array]:
    X = centred(block.X, centre.origin, centre.offset, block.weight)
    return X, centred(block.Y, centre.y_origin, centre.y_offset, block.weight)


def _weak_products(block: Rows, centre: Centre, directions: Array) -> tuple[Array, Array, Array]:
    X, Y = _centred_block(block, centre)
    weak = X @ directions
    dots = library_of(X).inner_products
    return dots(weak, weak), dots(X, weak), dots(weak, Y)


@compiled
def _combine(
    values: Array,
    vectors: Array,
    cross: Array,
    scales: Array,
    coarseness: Array,
    weak_weak: Array,
    x_weak: Array,
    weak_y: Array,
) -> Root:
    """Block elimination: the strong directions first, then what is left of the weak ones."""
    library = library_of(values)
    xp = library.xp
    count = weak_weak.shape[0]
    weak, strong, strong_root = vectors[:, :count], vectors[:, count:], xp.sqrt(values[count:])
    strong_inverse = _unscale(strong, scales) / strong_root
    overlap = strong_inverse.T @ x_weak
    strong_rhs = strong_inverse.T @ cross

    # The weak directions span many magnitudes, so their own Gram matrix is equilibrated too.
    sizes = nonzero(xp.sqrt(xp.linalg.diagonal(weak_weak)))
    rest, turn = xp.linalg.eigh((weak_weak - overlap.T @ overlap) / sizes / sizes[:, None])
    rest = xp.sqrt(xp.where(rest > 4 * library.eps(rest.dtype), rest, 0.0))
    rest_rhs = _unscale(turn.T @ ((weak_y - overlap.T @ strong_rhs) / sizes[:, None]), rest)
    left, singular, right = library.svd(rest[:, None] * turn.T * sizes)
    directions = right @ weak.T
    largest = xp.sqrt(xp.abs(values[-1]))
    kept = accuracy.above_noise(singular, directions, largest, coarseness)
    singular = xp.where(kept, singular, 0.0)

    root = xp.concat(
        [strong_root[:, None] * strong.T + overlap @ weak.T, singular[:, None] * directions]
    )
    # A column that is constant in these rows, but not about its origin, leaves only noise.
    varies = library.column_dots(root, root) > (64 * library.eps(root.dtype) * (1 + largest)) ** 2
    rhs = xp.concat([strong_rhs, library.widen(kept)[:, None] * (left.T @ rest_rhs)])
    weak_inverse = (_unscale(weak, scales) - strong_inverse @ overlap) @ _unscale(right, singular).T
    return Root(
        root * xp.where(varies, scales, 0.0),
        rhs,
        xp.zeros_like(cross[0, :]),
        xp.count_nonzero(kept) + strong.shape[1],
        xp.concat([strong_inverse, weak_inverse], axis=1),
    )


def refine_residuals(rows: Rows, centre: Centre, root: Root) -> Root:
    """Measure the least-squares residual on the rows, which also takes one refinement step."""
    library = library_of(root)
    reference = library.cast(root.inverse @ root.rhs, centre.origin.dtype)
    return _correct(root, reference, *sum_rows(_residual_products, rows, centre, reference))


def _residual_products(block: Rows, centre: Centre, coef: Array) -> tuple[Array, Array]:
    library = library_of(block)
    X, residual = _centred_block(block, centre)
    residual -= X @ coef
    wide = library.widen(residual)
    return library.inner_products(X, residual), library.column_dots(wide, wide)


@compiled
def _correct(root: Root, reference: Array, gradient: Array, squares: Array) -> Root:
    library = library_of(root)
    step = root.inverse.T @ gradient
    rss = squares - library.column_dots(step, step)
    reference = library.widen(reference)
    # Huge coefficients that cancel bring their own rounding, which every alpha would inherit.
    sizes = library.column_dots(root.root, root.root) @ reference**2
    huge = sizes > 1e7 * library.column_dots(root.rhs, root.rhs)
    rhs = library.xp.where(huge, root.rhs, root.root @ reference + step)
    return root._replace(rhs=rhs, rss=library.xp.where(rss < 0, 0.0, rss))
