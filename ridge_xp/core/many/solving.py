"""Solves many small ridge problems: by Cholesky where that keeps the promise, and else by SVD."""

from typing import NamedTuple

import numpy as np

from ..._backend import Array, Library, library_of
from ..accuracy import least_trusted_by_row, safe_divisor, smallest_trusted
from ..solvers import svd
from ..structures.agreement import r_squared
from .scatter import Scatter, column_squares, diagonal, least_square

UNION_ROUNDING = 8
"""The rounding error that a chain of unions leaves in a column, in units of epsilon."""


class Settings(NamedTuple):
    """What all the problems share."""

    alpha: Array
    """One number"""
    factor: Array | None
    """(p,): the penalty factors, if they are given"""


class Flags(NamedTuple):
    intercept: bool
    standardize: bool


class Solution(NamedTuple):
    """Of each problem."""

    coef: Array
    """(k, p)"""
    intercept: Array
    """(k,)"""
    r_squared: Array
    """(k,)"""


class Problems(NamedTuple):
    """The sums that each fit minimises over, and its penalty."""

    scatter: Scatter
    """About the means, or about zero without an intercept"""
    factor: Array
    """(p,): the diagonal of F"""
    varies: Array
    """(p,): false for a column that is all zero there"""
    tss: Array
    """(k,): about the mean, with or without an intercept"""
    total_squares: Array
    """(k,): about zero"""

    @classmethod
    def of(cls, scatter: Scatter, settings: Settings, flags: Flags, factored: bool) -> "Problems":
        library, p = library_of(scatter), scatter.n_features
        tss = scatter.sizes[:, p:] if factored else scatter.squares
        total_squares = tss + scatter.weight[:, None] * scatter.mean[:, p:] ** 2
        scatter = scatter if flags.intercept else scatter.about_zero(factored)
        sizes = scatter.sizes[:, :p]
        factor = library.xp.ones_like(sizes)
        if flags.standardize:
            squares = sizes if factored else diagonal(scatter.matrix)
            factor = squares / safe_divisor(scatter.weight)[:, None]
        factor = factor if settings.factor is None else factor * settings.factor
        # A column whose last change has been decayed to the edge of underflow is constant.
        return cls(scatter, factor, ~(sizes <= least_square(sizes)), tss, total_squares)

    def solution(self, coef: Array, rss: Array) -> Solution:
        """From (p, k) coefficients."""
        library, mean, p = library_of(coef), self.scatter.mean, self.scatter.n_features
        intercept = mean[:, p:] - library.row_dots(coef.mT, mean[:, None, :p])
        return Solution(coef.mT, intercept, r_squared(rss, self.tss, self.total_squares))


def tile_size(library: Library, p: int, k: int) -> int:
    """The problems to work on at once: enough for long vectors, and few enough for the cache."""
    each = p * (p + k)
    least = min(library.efficient_stack, library.tile_elements // each)
    return max(library.block_elements // (2 * each), least, 1)


def cholesky(matrix: Array, shift: Array, sizes: Array) -> tuple[Array, Array]:
    """`[R, R⁻ᵀB]` for each `[A, B]`, where `R'R = A + diag(shift)`, and whether it is accurate.

    As for one fit, it is if no eigenvalue is too small once rows and columns are scaled by
    `√(sizes + shift)`. Two bounds usually settle that: the least eigenvalue is at most the least
    pivot, and with a unit diagonal it exceeds the determinant over e. Otherwise a shifted
    factorisation does, first at the strictest limit that any matrix could have.
    """
    library, p = library_of(matrix), shift.shape[1]
    xp, dtype = library.xp, matrix.dtype
    fixed, fixed_shift, sizes = library.stop_gradient((matrix, shift, sizes + shift))

    def exceeds(bound: Array | float) -> Array:
        lowered = library.stack_cholesky(fixed[:, :, : p + 1], fixed_shift - bound * sizes)
        return xp.all(diagonal(lowered) > 0, axis=1)

    def accurate() -> Array:
        scale = 1 / xp.sqrt(sizes)
        above = fixed[:, :, :p] * scale[:, :, None]
        above *= scale[:, None, :]
        above *= library.constant(np.triu(np.ones((p, p)), 1))
        squares = 1 + 2 * xp.mean(library.row_dots(above, above), axis=1, keepdims=True)
        return exceeds(least_trusted_by_row(squares, dtype))

    if library.is_differentiated((matrix, shift)):
        # A failed factor would put NaN in the derivatives of every problem. This way it is only in
        # those that are asked of the problems that have none.
        smooth = exceeds(library.eps(dtype) ** 0.7)
        moving = xp.sum(matrix, axis=(1, 2)) + xp.sum(shift, axis=1)
        zeros = library.infinite_slope(xp.where(smooth, 0.0, moving))
        matrix = xp.where(smooth[:, None, None], matrix, zeros[:, None, None])
        return library.stack_cholesky(matrix, xp.where(smooth[:, None], shift, 1.0)), accurate()
    factor, entries = library.stack_cholesky(matrix, shift), diagonal(matrix) + shift
    pivots, least = diagonal(factor) * xp.abs(diagonal(factor)), smallest_trusted(matrix, dtype)
    possible, strictest = xp.all(pivots > least * sizes, axis=1), least * p**0.5
    bound = xp.prod(pivots / entries, axis=1) * xp.min(entries / sizes, axis=1)
    certain = bound > np.e * strictest
    if library.shortcut(xp.all(certain | ~possible)) is False:
        certain = exceeds(strictest)
    return factor, possible if library.shortcut(xp.all(certain | ~possible)) else accurate()


def by_cholesky(scatter: Scatter, settings: Settings, flags: Flags) -> tuple[Solution, Array]:
    """The solution from sums of products, and whether it keeps the promise."""
    library, p = library_of(scatter), scatter.n_features
    xp, problems = library.xp, Problems.of(scatter, settings, flags, False)
    own, penalty = problems.scatter, settings.alpha * problems.factor
    shift = xp.where(problems.varies | (penalty != 0), penalty, 1.0)
    factor, trusted = cholesky(own.matrix, shift, own.sizes[:, :p])
    coef = library.stack_solve(factor[:, :, :p], factor[:, :, p:])
    explained = library.row_dots(coef.mT, own.matrix[:, :, p:].mT + coef.mT * penalty[:, None, :])
    rss = xp.clip(own.squares - explained, 0.0, None)
    least = smallest_trusted(coef, coef.dtype)
    trusted = trusted & xp.all(problems.tss >= least * scatter.sizes[:, p:], axis=1)
    return problems.solution(coef, rss), trusted


class Inverses(NamedTuple):
    """For each problem, the (p, p) matrices that take Z to the coefficients."""

    ridge: Array
    least_squares: Array
    rank: Array
    rss: Array
    """(k,): of least squares"""


def svd_inverses(problems: Problems, settings: Settings) -> Inverses:
    """From factored sums, as for one fit: unpenalised columns are projected out of the rest."""
    library, scatter = library_of(problems), problems.scatter
    xp, p = library.xp, scatter.n_features
    R, Z = scatter.matrix[:, :, :p], scatter.matrix[:, :, p:]
    norms = xp.sqrt(scatter.sizes[:, :p])
    stored = xp.abs(scatter.mean[:, :p]) * xp.sqrt(scatter.weight)[:, None]
    rounding = UNION_ROUNDING + stored / safe_divisor(norms)
    # An SVD may raise at NaN. What is computed from Z and the means still shows it.
    finite = xp.all(xp.isfinite(scatter.sizes[:, :p]), axis=1, keepdims=True)

    def decompose(matrix: Array, chosen: Array, scale: Array) -> tuple[Array, Array, Array]:
        chosen = chosen & problems.varies & finite
        arguments = (xp.where(chosen, x, 0.0) for x in (norms, rounding, scale))
        found = svd.from_matrix(xp.where(chosen[:, None, :], matrix, 0.0), *arguments)
        return found.left, found.eigenvalues, found.scale[:, :, None] * (found.span.mT @ found.mix)

    free, penalised = None, problems.factor > 0
    if settings.factor is not None:
        free, free_values, free_directions = decompose(R, ~penalised, xp.ones_like(norms))
    scale = safe_divisor(problems.factor) ** -0.5
    left, values, directions = decompose(svd.project_out(R.mT, free).mT, penalised, scale)
    left, filters = (
        svd.project_out(left.mT, free).mT,
        values / safe_divisor(values + settings.alpha),
    )
    if free is not None:
        # The free coefficients move to undo whatever a penalised direction adds along them.
        directions = directions - free_directions @ (free.mT @ R @ directions)
        left, directions, values, filters = (
            xp.concat(pair, axis=-1)
            for pair in (
                (free, left),
                (free_directions, directions),
                (free_values, values),
                (xp.ones_like(filters), filters),
            )
        )
    return Inverses(
        (directions * filters[:, None, :]) @ left.mT + 0 * settings.alpha,
        directions @ left.mT,
        xp.sum(library.promote(values > 0), axis=1),
        scatter.squares + column_squares(Z - left @ (left.mT @ Z)),
    )


def by_svd(scatter: Scatter, settings: Settings, flags: Flags) -> Solution:
    """The solution from factored sums, whatever their conditioning and rank."""
    problems, p = Problems.of(scatter, settings, flags, True), scatter.n_features
    R, Z = problems.scatter.matrix[:, :, :p], problems.scatter.matrix[:, :, p:]
    coef = svd_inverses(problems, settings).ridge @ Z
    return problems.solution(coef, problems.scatter.squares + column_squares(Z - R @ coef))
