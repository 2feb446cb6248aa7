"""What every method of inference needs of a fitted model, computed on first use.

The parameters are the intercept and then the slopes. Arrays lead with the quantity, which is a
parameter or a point, and broadcast to (quantities, a, k).
"""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, TypeVar

from ..._backend import Array, DType, Sparse, library_of, load
from ..accuracy import pseudo_reciprocal, safe_sqrt
from ..factorization import null_space
from ..factorization.factorization import Factorization, Statistics
from ..factorization.points import Projection, intercepts
from ..fitting.model import Model, constrained
from ..moments.reduction import compact
from ..passes.rows import Rows
from ..structures.agreement import r_squared
from ..structures.moments import FactoredMoments
from . import decay
from .variances import CoordinateCovariance, PosteriorCovariance, SamplingCovariance, variances

T = TypeVar("T")


def remembered(method: Callable[["Inference"], T]) -> Callable[["Inference"], T]:
    @wraps(method)
    def lookup(self: "Inference") -> T:
        return self.remember(method.__name__, method)

    return lookup


class Inference:
    def __init__(self, model: Model, dtype: DType) -> None:
        self.model, self.dtype = model, dtype
        self.library = library_of(model)
        self._cache: dict[Hashable, Any] = {}
        with self.library.recording():
            self._has_derivatives = self.library.is_differentiated(model)

    def remember(self, key: Hashable, compute: Callable[["Inference"], T]) -> T:
        """Compute a value once, unless it belongs to a trace or to one backward pass.

        What was computed with gradients switched off is kept apart, since it has none.
        """
        recorded = self._has_derivatives and self.library.is_differentiated(self.model)
        key = key, recorded
        if key in self._cache:
            value: T = self._cache[key]
            return value
        value = compute(self)
        if not (self.library.is_differentiated if recorded else self.library.is_traced)(value):
            self._cache[key] = value
        return value

    # The fit

    @remembered
    def moments(self) -> FactoredMoments:
        """With no more rows than columns. Sparse rows may have yet to be constrained."""
        moments = self.model.moments
        if isinstance(moments.gram_factor, Sparse):
            moments = constrained(moments, self.model.penalty)
        return compact(moments)

    @remembered
    def factorization(self) -> Factorization:
        model = self.model
        if model.spectrum is None:
            return Factorization.of(self.moments(), model.penalty, model.kernel)
        return Factorization(self.moments(), model.penalty, model.spectrum)

    def decomposed_model(self) -> Model:
        """The model with its spectrum, if that has been computed."""
        if ("factorization", False) not in self._cache:
            return self.model
        return self.model._replace(moments=self.moments(), spectrum=self.factorization().spectrum)

    @remembered
    def directions(self) -> Array:
        return self.factorization().directions()

    @remembered
    def statistics(self) -> Statistics:
        return decay.statistics(self.factorization(), self.model.alpha)

    @property
    def is_classic(self) -> bool:
        """Whether the middle of the sandwich is σ²G."""
        return self.model.sandwich is None and self.model.moments.decay is None

    def r_squared(self) -> Array:
        """(a, k). It needs no decomposition of its own."""
        model, moments = self.model, self.model.moments
        linear = model.spectrum and model.penalty.bounds is None
        rss = self.statistics().rss if linear else moments.residual_squares(model.coef)
        return r_squared(rss, moments.tss, moments.total_squares)

    @remembered
    def is_singular(self) -> Array:
        return self.factorization().is_singular()

    @remembered
    def is_wide(self) -> Array:
        """Whether there are no more rows than parameters. Constant columns do not count."""
        library, moments = self.library, self.moments()
        parameters = library.promote(moments.norms > 0) @ self.model.penalty.freedom(moments)
        parameters = parameters + moments.n_absorbed
        return library.xp.less(library.promote(moments.n), parameters + moments.intercept + 0.5)

    def unpenalised(self) -> Array:
        """(p,): whether each column varies and has no penalty."""
        moments = self.moments()
        mask: Array = (self.model.penalty.prior_variance(moments) == 0) & (moments.norms > 0)
        return mask

    # Parameters

    def parameters(self, coef: Array) -> Array:
        """(1 + p, a, k), from (a, k, p) slopes."""
        return self._stack(intercepts(coef, self.model.moments.centre), coef)

    def _stack(self, intercept: Array, slopes: Array) -> Array:
        xp = self.library.xp
        return xp.concat([intercept[None, ...], xp.permute_dims(slopes, (2, 0, 1))])

    def _change(self, slopes: Array) -> Array:
        """(1 + p, a, k): how the parameters move with a change in the (a, k, p) slopes."""
        return self._stack(-slopes @ self.moments().centre.mean, slopes)

    def prior_parameters(self) -> Array:
        """(1 + p, 1, 1 or k): what the prior mean adds to each parameter."""
        mean, p = self.model.penalty.mean, self.model.moments.n_features
        return self.library.zeros(1 + p, 1, 1) if mean is None else self._change(mean[None, ...])

    def bias(self, beta: Array) -> Array:
        """(1 + p, a, k), for true slopes of shape (1 or k, p)."""
        if self.model.penalty.bounds is not None:
            raise ValueError(
                "bias has no closed form under bounds, since the fit is not linear in y; "
                "simulate it, or fit without bounds"
            )
        return self._change(self.factorization().bias(self.model.alpha, beta))

    @remembered
    def origin(self) -> tuple[Rows, Projection]:
        """The point x = 0, whose prediction is the intercept, and its projection."""
        rows = Rows(self.library.zeros(1, self.model.moments.n_features))
        return rows, self.projection(rows, self.library.max_float)

    def intercept_coordinates(self) -> Array:
        """(1, r)"""
        rows, project = self.origin()
        return project(rows.X)

    def parameter_coordinates(self) -> Array:
        """(1 + p, r)"""
        return self.library.xp.concat([self.intercept_coordinates(), load(self.directions())])

    def contrast_coordinates(self, contrasts: Array) -> Array:
        """(q, r), for (q, 1 + p) contrasts."""
        return (
            contrasts[:, :1] * self.intercept_coordinates() + contrasts[:, 1:] @ self.directions()
        )

    def contrast_null_components(self, contrasts: Array, phi: Array) -> Array:
        """(q, p): `F^(−1/2) ν` for contrasts with coordinates φ; see `null_space`."""
        xp, factorization, moments = self.library.xp, self.factorization(), self.moments()
        slopes = contrasts[:, 1:] - contrasts[:, :1] * moments.centre.mean
        components = null_space.null_components(factorization, slopes, phi)
        scale = safe_sqrt(self.model.penalty.prior_variance(moments))
        return xp.where(self.is_singular(), components * scale, 0.0)

    @remembered
    def unit_variances(self) -> Array:
        """(1 + p, 1, 1): the least-squares variances under independent noise of variance 1."""
        zero = self.library.zeros(1, 1)
        return self.parameter_variances(
            SamplingCovariance(self.factorization().filter(zero), zero + 1)
        )

    def parameter_variances(self, covariance: CoordinateCovariance) -> Array:
        """(1 + p, a, k)"""
        rows, project = self.origin()
        parts = [
            variances(rows, covariance, project),
            variances(Rows(self.directions()), covariance),
        ]
        values = self.library.xp.concat(parts)
        return self._plus_null(values, covariance, self.parameter_null_variances)

    @remembered
    def parameter_null_variances(self) -> Array:
        """(1 + p,). They are rounding errors unless `is_singular`."""
        factorization = self.factorization()
        intercept = null_space.point_null_variances(factorization, *self.origin())
        slopes = null_space.slope_null_variances(factorization, self.directions())
        return self.library.xp.concat([intercept, slopes])

    def _plus_null(
        self, values: Array, covariance: CoordinateCovariance, null_variances: Callable[[], Array]
    ) -> Array:
        library, scale = self.library, covariance.null_scale
        if scale is None or library.known(self.is_singular()) is False:
            return values
        null = library.xp.where(self.is_singular(), null_variances(), 0.0)
        return values + library.cast(null[:, None, None] * scale, values.dtype)

    # Points

    def projection(self, rows: Rows, dtype: DType) -> Projection:
        return Projection.of(self.moments(), self.directions(), dtype, rows.size)

    def mean_variances(self, rows: Rows, dtype: DType, covariance: CoordinateCovariance) -> Array:
        """(n, a, k): the variance of the estimated mean at each point."""
        points, project = Rows(rows.X), self.projection(rows, dtype)
        return self._plus_null(
            variances(points, covariance, project),
            covariance,
            lambda: null_space.point_null_variances(self.factorization(), points, project),
        )

    def point_weights(self, rows: Rows, dtype: DType) -> Array:
        """(n or 1, 1, 1): each point's weight, which is by default the mean training weight."""
        library, moments = self.library, self.model.moments
        weight = (
            (moments.weight / moments.decays().total)[None] if rows.weight is None else rows.weight
        )
        return library.cast(weight, dtype)[:, None, None]

    def point_variances(
        self, rows: Rows, dtype: DType, covariance: CoordinateCovariance, observation: bool
    ) -> Array:
        """As `mean_variances`, plus `σ² / w` for a future `observation`."""
        values = self.mean_variances(rows, dtype, covariance)
        if not observation:
            return values
        noise = self.library.cast(covariance.noise, values.dtype)
        return values + noise / self.point_weights(rows, values.dtype)

    def leverage(self, rows: Rows, dtype: DType) -> Array:
        """`w z'A⁻¹z`, with the pseudo-inverse at α = 0."""
        alpha = self.model.alpha
        inverse = PosteriorCovariance(
            self.factorization().filter(alpha), pseudo_reciprocal(alpha), alpha
        )
        values = self.mean_variances(rows, dtype, inverse)
        return values if rows.weight is None else values * self.point_weights(rows, values.dtype)
