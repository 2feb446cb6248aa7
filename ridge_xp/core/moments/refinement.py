"""Second passes that recover what forming X'X lost, at the cost of a few columns each.

Squaring the data halves the digits left for a direction in which it barely varies, and for the
residual of a near-perfect fit. Measuring just those on the rows again gives the accuracy of a QR
factorisation, from sums that merge by addition.
"""

from typing import NamedTuple

import numpy as np

from ..._backend import Array, compiled, library_of
from .. import accuracy
from ..accuracy import pseudo_reciprocal, safe_divisor
from ..passes import limits
from ..passes.blocks import sum_rows
from ..passes.centring import Centre, Shift, root_weights, shift_by, weigh
from ..passes.rows import Rows

PROBES = 15
"""So many random vectors put a norm at under half its size less than twice in a thousand times."""


class Refined(NamedTuple):
    """The fields of the moments that a second pass improves."""

    gram_factor: Array
    rhs: Array
    rss: Array
    rank: Array
    inverse: Array
    """A right inverse of the nonzero rows of `gram_factor`."""


def refine_weak_directions(
    rows: Rows, centre: Centre, gram: Array, xty: Array, norms: Array, rounding: Array
) -> Refined:
    """A factor of an ill-conditioned Gram matrix, with zero rows for exact collinearity.

    The weak directions V are the eigenvectors of the equilibrated matrix whose eigenvalues cannot
    be trusted. One pass measures (XV)'(XV), X'(XV) and (XV)'Y. `rss` is left at zero, for
    `refine_residuals` to measure.
    """
    library = library_of(gram)
    limits.require_factorable(gram.shape[0], gram, limits.EIGH)
    values, vectors, weak = _decompose(gram, norms)
    count = gram.shape[0] if library.is_traced(weak) else int(weak)
    limits.require_svd(gram.shape[0] * (3 * gram.shape[0] + 8 * count), gram)
    size = library.block_rows(rows.width + count * (rows.entries < rows.n_features))
    directions = _divide_rows(vectors[:, :count], norms)
    measured = sum_rows(_weak_products, rows, centre, directions, size=size)
    return _combine(values, vectors, xty, norms, rounding, *measured)


@compiled
def _decompose(gram: Array, norms: Array) -> tuple[Array, Array, Array]:
    """The ascending eigenpairs of the equilibrated Gram matrix, and how many are weak."""
    xp = library_of(gram).xp
    # Empty columns are left at zero here, so that they fall among the weak directions.
    scaled = gram / safe_divisor(norms) / safe_divisor(norms)[:, None]
    values, vectors = xp.linalg.eigh(scaled)
    weak = xp.count_nonzero(values < 2 * accuracy.least_trusted_eigenvalue(scaled, gram.dtype))
    return values, vectors, xp.clip(weak, 1, None)


def _divide_rows(matrix: Array, divisors: Array) -> Array:
    return matrix * pseudo_reciprocal(divisors)[:, None]


def _weak_products(block: Rows, centre: Centre, directions: Array) -> tuple[Array, Array, Array]:
    X, dots = centre.centred_x(block), block.library.inner_products
    weak = X @ directions
    return dots(weak, weak), dots(X, weak), dots(weak, centre.centred_y(block))


@compiled
def _combine(
    values: Array,
    vectors: Array,
    xty: Array,
    norms: Array,
    rounding: Array,
    weak_weak: Array,
    x_weak: Array,
    weak_y: Array,
) -> Refined:
    """Block elimination: the strong directions first, then the weak ones' Schur complement."""
    library = library_of(values)
    xp = library.xp
    count = weak_weak.shape[0]
    weak, strong, strong_values = vectors[:, :count], vectors[:, count:], xp.sqrt(values[count:])
    strong_inverse = _divide_rows(strong, norms) / strong_values
    overlap = strong_inverse.T @ x_weak
    strong_rhs = strong_inverse.T @ xty

    # The weak directions span many magnitudes, so their own Gram matrix is equilibrated too.
    sizes = safe_divisor(xp.sqrt(xp.linalg.diagonal(weak_weak)))
    schur, rotation = xp.linalg.eigh((weak_weak - overlap.T @ overlap) / sizes / sizes[:, None])
    schur = xp.sqrt(xp.where(schur > 4 * library.eps(schur.dtype), schur, 0.0))
    weak_rhs = _divide_rows(
        rotation.T @ ((weak_y - overlap.T @ strong_rhs) / sizes[:, None]), schur
    )
    left, singular, right = library.svd(schur[:, None] * rotation.T * sizes)
    directions = right @ weak.T
    largest = xp.sqrt(xp.abs(values[-1]))
    in_rank = accuracy.above_noise(singular, directions, largest, rounding)
    singular = xp.where(in_rank, singular, 0.0)

    factor = xp.concat(
        [strong_values[:, None] * strong.T + overlap @ weak.T, singular[:, None] * directions]
    )
    # A column that is constant in these rows, but not about its origin, leaves only noise.
    noise = 64 * library.eps(factor.dtype) * (1 + largest)
    varies = library.column_dots(factor, factor) > noise**2
    weak_inverse = _divide_rows(weak, norms) - strong_inverse @ overlap
    return Refined(
        factor * xp.where(varies, norms, 0.0),
        xp.concat([strong_rhs, library.promote(in_rank)[:, None] * (left.T @ weak_rhs)]),
        xp.zeros_like(xty[0, :]),
        xp.count_nonzero(in_rank) + strong.shape[1],
        xp.concat([strong_inverse, weak_inverse @ _divide_rows(right, singular).T], axis=1),
    )


def refine_residuals(rows: Rows, centre: Centre, refined: Refined) -> Refined:
    """Measure the least-squares residuals E on the rows, and take one step of refinement.

    With b the current solution and `s = R⁺'X'E`, that gives `rhs = R b + s` and `rss = E'E − s's`.
    """
    coef = rows.library.cast(refined.inverse @ refined.rhs, centre.origin.dtype)
    return _correct(refined, coef, *_measure(rows, centre, coef))


def refine_and_verify(rows: Rows, centre: Centre, refined: Refined, norms: Array) -> Refined | None:
    """`refine_residuals`, or None if the same pass finds the Gram matrix too inexact.

    On unit columns, let the summed matrix be `G̃ = G + Δ`. Solutions at any alpha, variances and
    leverages have a relative error of at most about `‖Δ G̃⁻¹‖`. For m random normal columns Z,
    `‖Δ G̃⁻¹Z‖ / √m` is seldom less than that, and `G G̃⁻¹Z` takes only products with the rows.
    """
    library, (p, k), dtype = rows.library, refined.rhs.shape, centre.origin.dtype
    xp, factor, inverse = library.xp, refined.gram_factor, refined.inverse
    z = library.constant(np.random.default_rng(0).standard_normal((p, PROBES)))
    sides = xp.concat([refined.rhs, inverse.T @ (z * norms[:, None])], axis=1)
    vectors = library.cast(inverse @ sides, dtype)
    products, squares = _measure(rows, centre, vectors)
    coef, probes = library.promote(vectors[:, :k]), library.promote(vectors[:, k:])
    errors = _divide_rows(products[:, k:] + factor.T @ (factor @ probes), norms)
    refined = _correct(refined, coef, products[:, :k], squares[:k])
    # A residual is rounded at the size of the terms that cancel in it.
    resolved = xp.all(refined.rss >= 1e-6 * (norms**2 @ coef**2))
    allowed = accuracy.promised_error(library.eps(dtype)) / 2
    small = accuracy.eigenvalues_exceed(-errors.T @ errors, library.constant(-PROBES * allowed**2))
    return refined if resolved & small else None


def _measure(rows: Rows, centre: Centre, coef: Array) -> tuple[Array, Array]:
    """X'E and the squares of `E = Y − X coef`. Columns of `coef` beyond Y's have a target of 0."""
    library, shift = rows.library, shift_by(centre.origin, rows.size)
    level = library.cast(centre.offset @ library.promote(coef), coef.dtype)
    x_residual, total, squares = sum_rows(_residual_products, rows, shift, centre, coef, level)
    return x_residual - centre.offset[:, None] * total, squares


def _residual_products(
    block: Rows, shift: Shift, centre: Centre, coef: Array, level: Array
) -> tuple[Array, Array, Array]:
    library, one, Y = block.library, root_weights(block, shift.dtype), centre.centred_y(block)
    if spare := coef.shape[1] - Y.shape[1]:
        Y = library.xp.concat([Y, library.zeros(Y.shape[0], spare, dtype=Y.dtype)], axis=1)
    X = weigh(shift(block.X), block.weight)
    residual = one * level - library.matmul(X, coef)
    residual += Y
    promoted = library.promote(residual)
    total = library.promote(one[:, 0]) @ promoted
    return library.inner_products(X, residual), total, library.column_dots(promoted, promoted)


@compiled
def _correct(refined: Refined, coef: Array, x_residual: Array, squares: Array) -> Refined:
    library = library_of(refined)
    dots, factor, coef = library.column_dots, refined.gram_factor, library.promote(coef)
    step = refined.inverse.T @ x_residual
    rss = squares - dots(step, step)
    # Huge coefficients that cancel bring their own rounding, which every alpha would inherit.
    huge = dots(factor, factor) @ coef**2 > 1e7 * dots(refined.rhs, refined.rhs)
    rhs = library.xp.where(huge, refined.rhs, factor @ coef + step)
    return refined._replace(rhs=rhs, rss=library.xp.where(rss < 0, 0.0, rss))
