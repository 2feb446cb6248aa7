"""The methods of inference. Each supplies a centre, a scale and degrees of freedom."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, Literal, NamedTuple, TypeAlias

from ..._backend import Array, DType, compiled, library_of
from ..accuracy import safe_divisor, safe_sqrt
from ..covariance.base import Meat
from ..factorization.factorization import Factorization, Statistics
from ..factorization.likelihood import reml_score
from ..factorization.points import predict
from ..passes.rows import Rows
from .estimates import Estimate
from .fitted import Inference
from .variances import CoordinateCovariance, PosteriorCovariance, SamplingCovariance


class Distribution(NamedTuple):
    """A multivariate t distribution for the coefficients."""

    coef: Array
    """(a, k, p)"""
    covariance: CoordinateCovariance
    df: Array
    observation_df: Array
    """Those for a future observation, whose own variance may have to be estimated."""


class Method(ABC):
    name: ClassVar[str]
    note: ClassVar[str]
    """What the summary says of it."""

    def resolved(self, fit: Inference) -> "Method":
        """The method that tests the parameters of this fit. Its values must be readable."""
        return self

    def require_support(self, fit: Inference) -> None:  # noqa: B027
        """Refuse a fit that this method cannot test."""

    def parameters(self, fit: Inference) -> Estimate:
        return fit.remember((self.name, "parameters"), self._parameters)

    def p_values(self, fit: Inference) -> Array:
        return fit.remember((self.name, "p_values"), lambda fit: self.parameters(fit).p_values())

    @abstractmethod
    def _parameters(self, fit: Inference) -> Estimate: ...

    @abstractmethod
    def points(self, fit: Inference, rows: Rows, dtype: DType, observation: bool) -> Estimate:
        """For the mean response at each row, or for a future `observation` there."""


class LinearMethod(Method):
    """A method whose estimates all follow from one distribution of the coefficients."""

    @abstractmethod
    def _distribution(self, fit: Inference) -> Distribution: ...

    def distribution(self, fit: Inference) -> Distribution:
        return fit.remember((self.name, "distribution"), self._distribution)

    def scales(self, fit: Inference) -> Array:
        """(1 + p, a, k): the parameters' standard errors."""
        return fit.remember(
            (self.name, "scales"),
            lambda fit: safe_sqrt(fit.parameter_variances(self.distribution(fit).covariance)),
        )

    def unit_covariance(self, fit: Inference) -> CoordinateCovariance:
        """The covariance that independent noise of variance 1 would give."""
        return SamplingCovariance(
            self.distribution(fit).covariance.filter, fit.library.zeros(1, 1) + 1
        )

    def _parameters(self, fit: Inference) -> Estimate:
        coef, _, df, _ = self.distribution(fit)
        unit = fit.parameter_variances(self.unit_covariance(fit))
        estimate = Estimate(fit.parameters(coef), self.scales(fit), df)
        return estimate.without_rounding_noise(unit, fit.moments(), fit.dtype)

    def points(self, fit: Inference, rows: Rows, dtype: DType, observation: bool) -> Estimate:
        coef, covariance, *df = self.distribution(fit)
        centre = predict(Rows(rows.X), fit.model.moments.centre, coef, dtype)
        variance = fit.point_variances(rows, dtype, covariance, observation)
        return Estimate(centre, fit.library.cast(safe_sqrt(variance), dtype), df[observation])


def _sampling(
    fit: Inference, alpha: Array, coef: Array, statistics: Statistics, meat: Meat | None
) -> Distribution:
    """The sampling distribution of the ridge estimate at `alpha`, under the fit's covariance."""
    xp, sigma2, sandwich = fit.library.xp, fit.model.sigma2, fit.model.sandwich
    noise = statistics.mse if sigma2 is None else xp.zeros_like(statistics.rss) + sigma2
    df = statistics.mse_df
    if sandwich is None:
        df = df if sigma2 is None else df + xp.inf
    elif sandwich.df is not None:
        df = sandwich.df
    # Whatever is known of the old errors, a new one's variance is estimated unless it is given.
    observation_df = xp.where(xp.isinf(df), statistics.mse_df, df) if sigma2 is None else df
    covariance = SamplingCovariance(fit.factorization().filter(alpha), noise, meat)
    return Distribution(coef, covariance, df, observation_df)


class Textbook(LinearMethod):
    """The ridge estimate over its own standard error."""

    name = "textbook"
    note = "Textbook tests ignore the shrinkage bias, so they can be far too confident."

    def _distribution(self, fit: Inference) -> Distribution:
        model = fit.model
        meat = model.sandwich and model.sandwich.ridge
        return _sampling(fit, model.alpha, model.coef, fit.statistics(), meat)


class Debiased(LinearMethod):
    """The ridge estimate less its estimated bias, which is least squares."""

    name = "debiased"
    note = "Debiased tests remove the shrinkage bias first, so t is not coef / std err."

    def require_support(self, fit: Inference) -> None:
        library = fit.library
        exact = fit.factorization().spectrum.df <= 0
        if library.known(exact) and not library.known(
            library.xp.all(library.xp.isinf(self.distribution(fit).df))
        ):
            raise ValueError(
                "least squares fits these rows exactly, which leaves nothing to estimate the "
                "noise from for a debiased test; use more rows than columns, a known sigma2, "
                "or method='posterior' for single coefficients"
            )

    def _distribution(self, fit: Inference) -> Distribution:
        factorization, zero, sandwich = (
            fit.factorization(),
            fit.library.zeros(1, 1),
            fit.model.sandwich,
        )
        meat = sandwich and sandwich.least_squares
        return _sampling(fit, zero, factorization.solve(zero), factorization.statistics(zero), meat)


class Posterior(LinearMethod):
    """The posterior at the smallest alpha that REML finds plausible."""

    name = "posterior"
    note = "Posterior intervals read the penalty as a prior; they cover on average only."

    def _alphas(self, fit: Inference) -> tuple[Array, Array]:
        return fit.remember("plausible", lambda fit: _plausible_alphas(fit.factorization()))

    def _distribution(self, fit: Inference) -> Distribution:
        factorization, alpha = fit.factorization(), self._alphas(fit)[0]
        df = factorization.restricted_df()
        noise = factorization.penalised_rss(alpha) / df
        covariance = PosteriorCovariance(
            factorization.filter(alpha).scaled(noise), noise / alpha, noise
        )
        return Distribution(factorization.solve(alpha), covariance, df, df)

    def unit_covariance(self, fit: Inference) -> CoordinateCovariance:
        return SamplingCovariance(
            fit.factorization().filter(self._alphas(fit)[0]), fit.library.zeros(1, 1) + 1
        )

    def points(self, fit: Inference, rows: Rows, dtype: DType, observation: bool) -> Estimate:
        """Near the training rows of wide data, allow for the most noise that is plausible."""
        library, estimate = fit.library, super().points(fit, rows, dtype, observation)
        if library.known(fit.is_wide()) is False:
            return estimate
        xp, factorization = library.xp, fit.factorization()
        share = fit.mean_variances(rows, dtype, self.unit_covariance(fit))
        one_row = 1 / fit.point_weights(Rows(rows.X), share.dtype)
        floor = xp.minimum(share, one_row)
        if observation:
            floor = floor + floor / one_row / fit.point_weights(rows, share.dtype)
        most = factorization.penalised_rss(self._alphas(fit)[1]) / factorization.restricted_df()
        floor = library.cast(safe_sqrt(floor * library.cast(most, share.dtype)), dtype)
        return estimate._replace(
            scale=xp.where(fit.is_wide(), xp.maximum(estimate.scale, floor), estimate.scale)
        )


@compiled
def _plausible_alphas(factorization: Factorization) -> tuple[Array, Array]:
    """(1, k) each: the smallest and largest alpha whose REML score is within ½ of the minimum."""
    library, spectrum = library_of(factorization), factorization.spectrum
    xp = library.xp
    mean = safe_divisor(xp.sum(spectrum.eigenvalues) / safe_divisor(xp.sum(spectrum.penalised)))
    floor = xp.minimum(1e-6 * mean, 1e-3 * factorization.eigenvalue_range()[0])
    exponents = library.promote(library.arange(8 * 36 + 1)) / 8 - 30
    grid = xp.maximum(mean * 10.0**exponents, floor)[:, None]
    scores = reml_score(factorization, grid)
    worse = scores > xp.min(scores, axis=0) + 0.5
    least = xp.min(xp.where(worse, xp.inf, grid), axis=0, keepdims=True)
    return least, xp.max(xp.where(worse, 0.0, grid), axis=0, keepdims=True)


TEXTBOOK, DEBIASED, POSTERIOR = Textbook(), Debiased(), Posterior()


class Auto(Method):
    """Debiased where the data allows it, and otherwise posterior."""

    name = "auto"

    def resolved(self, fit: Inference) -> Method:
        return DEBIASED if self._debiases(fit) else POSTERIOR

    def _debiases(self, fit: Inference) -> Array:
        # Repeated rows give wide data degrees of freedom, but still bound no coefficient.
        return (fit.factorization().spectrum.df > 0) & ~fit.is_wide()

    def _choose(
        self, fit: Inference, debiased: Array, make: Callable[[Method], Estimate]
    ) -> Estimate:
        if not fit.library.is_traced(debiased):
            return make(DEBIASED if debiased else POSTERIOR)
        return fit.library.cond(
            debiased, lambda: make(DEBIASED).broadcast(), lambda: make(POSTERIOR).broadcast()
        )

    def _parameters(self, fit: Inference) -> Estimate:
        return self._choose(fit, self._debiases(fit), lambda method: method.parameters(fit))

    def points(self, fit: Inference, rows: Rows, dtype: DType, observation: bool) -> Estimate:
        debiased, spectrum = self._debiases(fit), fit.factorization().spectrum
        if fit.model.sandwich is None and fit.model.sigma2 is None:
            # With few degrees of freedom to spare, debiased predictions are needlessly wide.
            debiased = debiased & (spectrum.df >= spectrum.rank)
        return self._choose(
            fit, debiased, lambda method: method.points(fit, rows, dtype, observation)
        )


MethodName: TypeAlias = Literal["auto", "debiased", "posterior", "textbook"]
METHODS: dict[str, Method] = {x.name: x for x in (Auto(), DEBIASED, POSTERIOR, TEXTBOOK)}
