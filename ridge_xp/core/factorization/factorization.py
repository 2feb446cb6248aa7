"""`Factorization`: ridge at any alpha, from one decomposition of the moments."""

from operator import mul
from typing import NamedTuple

from ..._backend import Array, Product, compiled, library_of
from ..accuracy import mean_square, pseudo_reciprocal, safe_divisor
from ..autodiff.attach import plus_tangent, undefined_where
from ..autodiff.filters import FilterTangent
from ..solvers.decomposition import decompose
from ..structures.moments import FactoredMoments
from ..structures.penalty import Penalty
from ..structures.spectrum import Spectrum
from .filters import Filter


class Statistics(NamedTuple):
    """Of the fit at each alpha, with H its hat matrix. Each broadcasts to (a, k)."""

    rss: Array
    edf: Array
    """tr H"""
    df_residual: Array
    """tr (I − H)²"""
    mse: Array
    """`rss / df_residual`, and NaN at interpolation"""
    mse_df: Array
    """Satterthwaite's degrees of freedom for `mse`: `df_residual² / tr (I − H)⁴`"""


class Factorization(NamedTuple):
    """The moments and the penalty, with their spectrum.

    Each method takes `alpha` of shape (a, 1 or k), and is differentiable by it, by the data and by
    the penalty factors. Z is X with a column of ones, and `A = Z'Z + αF`.
    """

    moments: FactoredMoments
    penalty: Penalty
    spectrum: Spectrum

    @classmethod
    def of(
        cls, moments: FactoredMoments, penalty: Penalty, kernel: Array | None = None
    ) -> "Factorization":
        return cls(moments, penalty, decompose(moments, penalty, kernel))

    def targets(self, which: slice) -> "Factorization":
        return Factorization(
            self.moments.targets(which), self.penalty.targets(which), self.spectrum.targets(which)
        )

    # Filters

    def filter(self, alpha: Array) -> Filter:
        """S, whose eigenvalues are the filter factors `λ / (λ + α)`, and those of H."""
        return filters(self.spectrum, alpha)[0]

    def complement(self, alpha: Array) -> Filter:
        """I − S, whose eigenvalues are `α / (λ + α)`. A subtraction would cancel."""
        return filters(self.spectrum, alpha)[1]

    def prior(self) -> Filter:
        """The pseudo-inverse of the penalty, whose eigenvalues are λ."""
        values, tangents = self.spectrum.eigenvalues[None, None, :], self.spectrum.tangents
        left, right = -values[None, ...], values[None, ...]
        return Filter(values, tangents and FilterTangent(tangents.d_penalty, left, right))

    # The range of alpha

    @compiled
    def eigenvalue_range(self) -> tuple[Array, Array]:
        """The least and the greatest λ of a penalised direction, or ones if there is none."""
        xp, values = library_of(self).xp, self.spectrum.eigenvalues
        greatest = safe_divisor(xp.max(values))
        return xp.min(xp.where(values > 0, values, greatest)), greatest

    @compiled
    def lift_zero(self, alpha: Array) -> Array:
        """With α = 0 replaced by a value too small to change the fit, so that 0/0 has its limit."""
        library = library_of(alpha)
        floor = self.eigenvalue_range()[0] * library.eps(alpha.dtype) ** 1.25
        return library.xp.where(alpha < floor, floor, alpha)

    # Solutions

    def directions(self) -> Array:
        """T, (p, r). It is a lazy matrix if the rows are sparse."""
        matrix, tangents = self.spectrum.basis.matrix(), self.spectrum.tangents
        matrix = matrix if tangents is None else matrix + tangents.d_basis
        # X would magnify whatever rounding leaves outside the constraints, which X P cannot see.
        return matrix if isinstance(matrix, Product) else self.penalty.constrain(matrix.T).T

    @compiled
    def to_features(self, coordinates: Array) -> Array:
        """(..., p): `T c` for (..., r) coordinates c."""
        xp, tangents = library_of(self).xp, self.spectrum.tangents
        flat = xp.reshape(coordinates, (-1, coordinates.shape[-1]))
        coef = self.spectrum.basis.combine(flat)
        coef = plus_tangent(coef, tangents and tangents.d_basis, _combination, flat)
        shape = (*coordinates.shape[:-1], self.moments.n_features)
        return xp.reshape(self.penalty.constrain(coef), shape)

    @compiled
    def solve(self, alpha: Array, weights: Array | None = None) -> Array:
        """(a, k, p): the ridge coefficients `b⁰ + T S z`, or their (1, k, p) sum with `weights`."""
        xp, tangents = library_of(self).xp, self.spectrum.tangents
        filter, reciprocal = self.filter(alpha), pseudo_reciprocal(alpha)
        if weights is not None:
            filter = filter.scaled(weights).summed()
            reciprocal = xp.sum(weights * reciprocal, axis=0, keepdims=True)
        coef = self.penalty.plus_mean(self.to_features(filter.apply(self.spectrum.coordinates)))
        return plus_tangent(coef, tangents and tangents.d_null, mul, reciprocal[..., None])

    def coordinates_of(self, coef: Array) -> Array:
        """(m, r): the coordinates of the fitted values of (m, p) slopes."""
        return (coef @ self.moments.gram_factor.T) @ self.spectrum.left

    def least_squares(self) -> Array:
        """(k, r): the least-squares coordinates, about zero rather than the prior mean."""
        z, mean = self.spectrum.coordinates, self.penalty.mean
        return z if mean is None else z + self.coordinates_of(mean)

    @compiled
    def bias(self, alpha: Array, beta: Array) -> Array:
        """(a, k, p): `−α A⁻¹F(β − b⁰)`, for true slopes β of shape (1 or k, p)."""
        beta = self.penalty.less_mean(beta)
        coordinates = self.coordinates_of(beta)
        outside = beta - self.to_features(coordinates)
        outside = library_of(self).xp.where(self.is_singular(), outside, 0.0)
        return -self.to_features(self.complement(alpha).apply(coordinates)) - outside

    def is_singular(self) -> Array:
        """Whether G has a null space, in which only the penalty bounds the coefficients."""
        rank = self.spectrum.rank - self.moments.intercept
        xp = library_of(self).xp
        return xp.less(rank + 0.5, xp.sum(self.penalty.freedom(self.moments)))

    def confined_to_basis(self, meat: Array, X: Array) -> Array:
        """A sum of products of the rows' coordinates, whose derivative by X may not exist.

        With exactly collinear columns and residuals to spare, a change in X would take it outside
        the span of T.
        """
        reason = (
            "robust variances have no gradient with respect to X where its columns are exactly "
            "collinear; drop the redundant columns, or use cov_type='classic'"
        )
        return undefined_where(meat, X, self.is_singular() & (self.spectrum.df > 0), reason)

    # Sums of squares and traces

    @compiled
    def statistics(self, alpha: Array) -> Statistics:
        library, spectrum = library_of(self), self.spectrum
        xp, (filter, complement) = library.xp, filters(spectrum, alpha)
        # Near interpolation the complement is tiny. Scaling keeps its powers from vanishing.
        largest = safe_divisor(xp.max(complement.eigenvalues, axis=-1))
        unit = library.stop_gradient(xp.where(spectrum.df > 0, 1.0, largest))
        scaled = complement.scaled(1 / unit)
        square = scaled @ scaled
        rss, df = spectrum.rss + square.form(spectrum.coordinates), spectrum.df + square.trace()
        mse_df = df**2 / safe_divisor(spectrum.df + (square @ square).trace())
        mse = mean_square(rss, df)
        edf = filter.trace() + self.moments.n_absorbed
        return Statistics(rss * unit**2, edf, df * unit**2, mse, mse_df)

    def residual_trace(self, alpha: Array) -> Array:
        """(a, 1 or k): `tr (I − H)`, which is n − edf."""
        return self.spectrum.df + self.complement(alpha).trace()

    def penalised_rss(self, alpha: Array) -> Array:
        """(a, k): the minimum of the objective, `RSS + α b'Fb`."""
        return self.spectrum.rss + self.complement(alpha).form(self.spectrum.coordinates)

    def restricted_df(self) -> Array:
        """m: the number of rows, less the rank of the unpenalised terms."""
        return self.spectrum.df + library_of(self).xp.sum(self.spectrum.penalised)

    def log_det(self, alpha: Array) -> Array:
        """(a, 1 or k): `log |A| − Σ log(α fⱼ)`, over the penalised columns j."""
        xp, spectrum = library_of(self).xp, self.spectrum
        return xp.sum(xp.log1p(spectrum.eigenvalues / alpha[..., None]), axis=-1) + spectrum.log_det


def filters(spectrum: Spectrum, alpha: Array) -> tuple[Filter, Filter]:
    """S and I − S. The tangent of S is `−α S d_penalty S`."""
    ridge, size = alpha[..., None] * spectrum.penalised, safe_divisor(spectrum.eigenvalues)
    total = size + ridge
    factors, complements = spectrum.present * size / total, ridge / total
    if spectrum.tangents is None:
        return Filter(factors), Filter(complements)
    left, right = (alpha[..., None] * factors)[None, ...], factors[None, ...]
    tangent = FilterTangent(spectrum.tangents.d_penalty, left, right)
    return Filter(factors, tangent._replace(left=-left)), Filter(complements, tangent)


def _combination(directions: Array, coordinates: Array) -> Array:
    return coordinates @ directions.T
