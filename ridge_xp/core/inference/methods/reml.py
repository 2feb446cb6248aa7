"""Minimising the restricted likelihood over alpha, and integrating over it.

Both work in log α. They find the region that matters on a coarse grid, and then refine it.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from ...._backend import Array, library_of
from ...accuracy import pseudo_reciprocal, safe_divisor
from ...factorization.factorization import Factorization
from ...factorization.filters import Filter

COARSE = 128
NODES = 48
"""Of the trapezoid rule over the region where the density is within `exp(−DEPTH)` of its peak."""
DEPTH = 12.0
STEPS = 12


def coarse_grid(factorization: Factorization) -> Array:
    """(COARSE,) logarithms of alpha, whose ends stand for the limits at 0 and at infinity."""
    library = library_of(factorization)
    xp, factorization = library.xp, library.stop_gradient(factorization)
    spectrum, (least, greatest) = factorization.spectrum, factorization.eigenvalue_range()
    eps = library.eps(library.max_float)
    signal = spectrum.coordinates**2 @ spectrum.penalised * spectrum.df
    noise = xp.min(xp.where(signal > 0, spectrum.rss / safe_divisor(signal), 1.0))
    low = xp.log(least) + xp.log(xp.clip(1e-3 * noise, eps**2, eps**0.6))
    high = xp.log(greatest) - 0.6 * math.log(eps)
    return low + (high - low) * library.promote(library.arange(COARSE)) / (COARSE - 1)


def quadrature(log_density: Callable[[Array], Array], grid: Array) -> tuple[Array, Array]:
    """(NODES, K) alphas and weights that average over K densities of log α.

    `log_density` maps (g, 1 or K) alphas to (g, K) values, up to a constant for each density.
    """
    library = library_of(grid)
    xp, step = library.xp, grid[1] - grid[0]
    coarse = library.stop_gradient(log_density(xp.exp(grid)[:, None]))
    outside = coarse < xp.max(coarse, axis=0) - DEPTH
    low = xp.min(xp.where(outside, xp.inf, grid[:, None]), axis=0) - step
    high = xp.max(xp.where(outside, -xp.inf, grid[:, None]), axis=0) + step
    alpha = xp.exp(
        low + (high - low) * library.promote(library.arange(NODES))[:, None] / (NODES - 1)
    )
    values = log_density(alpha)
    weights = xp.exp(values - xp.max(values, axis=0))
    return alpha, weights / xp.sum(weights, axis=0)


def log_reference_prior(variation: Array, filter: Filter, complement: Filter) -> Array:
    """The logarithm of `√variation`, where that is `Σh² − (Σh)²/m` over the filter factors h.

    It vanishes if all eigenvalues are equal. A tiny floor then leaves a proper density.
    """
    library = library_of(variation)
    xp, eps = library.xp, library.eps(variation.dtype)
    floor = eps**0.5 * (filter @ complement).trace() ** 2 + float(
        xp.finfo(variation.dtype).smallest_normal
    )
    return xp.log(xp.where(variation > 0, variation, 0.0) + floor) / 2


class Restricted(NamedTuple):
    """The restricted likelihood of each target, perhaps with one more unpenalised column.

    That column is given by its coordinates x. With C = I − S and `e = z − γx`, twice the score is

        (m − 1) log(rss + e'Ce) + Σ log(1 + λ/α) + log x'Cx,      γ = x'Cz / x'Cx
    """

    factorization: Factorization
    column: Array | None = None
    """(g, 1, r): each of g such columns makes a separate model."""

    def df(self) -> Array:
        return self.factorization.restricted_df() - int(self.column is not None)

    def fit(self, alpha: Array) -> tuple[Array, Array, Array]:
        """e, γ and `1 / x'Cx` at (g, k) alphas. Without a column they are z, 0 and 0."""
        library, z = library_of(alpha), self.factorization.spectrum.coordinates
        if self.column is None:
            return z, 0 * alpha, 0 * alpha
        filtered = self.factorization.complement(alpha).apply(self.column)
        inverse = pseudo_reciprocal(library.row_dots(filtered, self.column))
        gamma = library.row_dots(filtered, z) * inverse
        return z - gamma[..., None] * self.column, gamma, inverse

    def noise(self, alpha: Array, residual: Array) -> Array:
        """(g, k): the penalised sum of squares over its degrees of freedom."""
        squares = _form(self.factorization.complement(alpha), residual, residual)
        return (self.factorization.spectrum.rss + squares) / self.df()

    def minimum(self) -> Array:
        """(g or 1, k): the alpha of the lowest score, by Newton's method within a bracket."""
        library = library_of(self)
        xp, constant = library.xp, library.stop_gradient(self)
        grid = coarse_grid(self.factorization)
        scores = constant._scores(xp.exp(grid)[:, None])
        best = xp.argmin(xp.where(xp.isnan(scores), xp.inf, scores), axis=-1)
        start, width = grid[0] + library.promote(best) * (grid[1] - grid[0]), grid[1] - grid[0]

        def step(state: tuple[Array, Array, Array, Array]) -> tuple[Array, Array, Array, Array]:
            at, low, high, _ = state
            slope, curvature = constant._derivatives(xp.exp(at))
            low, high = xp.where(slope < 0, at, low), xp.where(slope > 0, at, high)
            newton = at - slope / safe_divisor(curvature)
            inside = (curvature > 0) & (newton >= low) & (newton <= high)
            moved = xp.where(inside, newton, (low + high) / 2)
            return moved, low, high, xp.abs(moved - at)

        state = (
            start,
            xp.maximum(start - width, grid[0]),
            xp.minimum(start + width, grid[-1]),
            0 * start + 1,
        )
        at = library.repeat(step, state, lambda state: xp.any(state[3] > 1e-4), STEPS)[0]
        # A last step from the live data also gives the minimum its derivative.
        slope, curvature = self._derivatives(xp.exp(at))
        interior = xp.abs(slope) < 1e-2 * curvature
        return xp.exp(at - xp.where(interior, slope, 0.0) / xp.where(interior, curvature, 1.0))

    def _scores(self, alpha: Array) -> Array:
        """(g or 1, k, alphas): twice the score, up to a constant, at (alphas, 1) shared alphas."""
        xp, factorization = library_of(alpha).xp, self.factorization
        squares, log_det = (
            factorization.penalised_rss(alpha).T[None, ...],
            factorization.log_det(alpha)[:, 0],
        )
        if self.column is not None:
            complement = factorization.complement(alpha).eigenvalues[:, 0, :].T
            sizes = safe_divisor(self.column**2 @ complement)
            cross = (self.column * factorization.spectrum.coordinates) @ complement
            squares, log_det = squares - cross**2 / sizes, log_det + xp.log(sizes)
        return (
            self.df()
            * xp.log(xp.clip(squares, float(xp.finfo(squares.dtype).smallest_normal), None))
            + log_det
        )

    def _derivatives(self, alpha: Array) -> tuple[Array, Array]:
        """The first two derivatives of twice the score by log α. That of C is SC."""
        factorization, (residual, _, inverse) = self.factorization, self.fit(alpha)
        filter, complement = factorization.filter(alpha), factorization.complement(alpha)
        first = filter @ complement
        # The second derivative of C is SC (S − C), which is SC − 2 SCC.
        third = first @ complement

        def forms(vector: Array) -> tuple[Array, Array]:
            slope = _form(first, vector, vector)
            return slope, slope - 2 * _form(third, vector, vector)

        squares = safe_divisor(self.noise(alpha, residual) * self.df())
        slope, curvature = forms(residual)
        shrunk = library_of(alpha).row_dots(filter.eigenvalues, factorization.spectrum.penalised)
        det_slope, det_curvature = -shrunk, first.trace()
        if self.column is not None:
            curvature = curvature - 2 * inverse * _form(first, self.column, residual) ** 2
            one, two = (inverse * x for x in forms(self.column))
            det_slope, det_curvature = det_slope + one, det_curvature + two - one**2
        slope, curvature = slope / squares, curvature / squares
        return self.df() * slope + det_slope, self.df() * (curvature - slope**2) + det_curvature


def _form(matrix: Filter, left: Array, right: Array) -> Array:
    return library_of(left).row_dots(matrix.apply(left), right)
