"""Mixed-model tests: what is tested is left unpenalised, and the other coefficients are random.

At the alpha that minimises REML, let a penalised quantity have posterior mean b and variance σ²V,
and let σ²D be its prior variance less that. Dividing the prior out of the posterior leaves the
estimate `b (1 + V/D)` with variance `σ²V (1 + V/D)`. D is summed over the spectrum, as `φ'ΛSφ / α`,
since the difference would cancel.
"""

from typing import NamedTuple

from ...._backend import Array, DType, compiled, library_of
from ...accuracy import safe_divisor, safe_sqrt
from ...factorization.factorization import Factorization
from ...passes.rows import Rows
from .. import wald
from ..estimates import Estimate
from ..fitted import Inference
from ..variances import PosteriorCovariance
from ..wald import Hypotheses, JointTest
from . import reml
from .adjustment import adjusted
from .base import Method
from .posterior import POSTERIOR


class _Fit(NamedTuple):
    """At the minimum of REML."""

    alpha: Array
    """(1, k)"""
    noise: Array
    coef: Array
    """Less the prior mean, which at a large alpha a subtraction would leave no digits."""


@compiled
def _at_minimum(factorization: Factorization) -> _Fit:
    alpha = reml.Restricted(factorization).minimum()
    noise = factorization.penalised_rss(alpha) / factorization.restricted_df()
    about_prior = factorization._replace(penalty=factorization.penalty._replace(mean=None))
    return _Fit(alpha, noise, about_prior.solve(alpha))


def _minimum(fit: Inference) -> _Fit:
    return fit.remember("reml", lambda fit: _at_minimum(fit.factorization()))


class Mixed(Method):
    name = "mixed"
    note = "Mixed-model tests assume that the other coefficients look like normal draws."

    def _points(self, fit: Inference, rows: Rows, dtype: DType, observation: bool) -> Estimate:
        """A prediction has an unpenalised part, so nothing is freed, and this is the posterior."""
        return POSTERIOR._points(fit, rows, dtype, observation)

    def _parameters(self, fit: Inference) -> Estimate:
        library, factorization, (alpha, noise, coef) = (
            fit.library,
            fit.factorization(),
            _minimum(fit),
        )
        xp, filter = library.xp, factorization.filter(alpha)
        variance = fit.parameter_variances(PosteriorCovariance(filter, 1 / alpha, noise))
        explained = (filter @ factorization.prior()).scaled(1 / alpha)
        reduction = fit.parameter_variances(PosteriorCovariance(explained, None, noise))
        first = library.zeros(1) == 0
        free = xp.concat([first, fit.unpenalised()])[:, None, None]
        gain = 1 + xp.where(free, 0.0, variance / safe_divisor(reduction))
        unit, df = variance * gain, factorization.restricted_df()
        estimate = Estimate(fit.parameters(coef) * gain, safe_sqrt(noise * unit), df)
        estimate = self._adjust(fit, estimate)
        estimate = estimate._replace(centre=fit.prior_parameters() + estimate.centre)
        return estimate.without_rounding_noise(unit, fit.moments(), fit.dtype)

    def _adjust(self, fit: Inference, estimate: Estimate) -> Estimate:
        return estimate

    def joint(self, fit: Inference, hypotheses: Hypotheses) -> JointTest:
        library, factorization, (alpha, noise, coef) = (
            fit.library,
            fit.factorization(),
            _minimum(fit),
        )
        xp, spectrum = library.xp, factorization.spectrum
        own, invalid = wald.testable(fit, hypotheses, self.with_prior)
        unpenalised = library.stop_gradient(
            fit.contrast_coordinates(own.contrasts) * (1 - spectrum.penalised)
        )
        own, free = _penalised_first(own, unpenalised)
        phi = fit.contrast_coordinates(own.contrasts)
        null, filter = fit.contrast_null_components(own.contrasts, phi), factorization.filter(alpha)
        variance = filter.apply_to_rows(phi)[0, ...] @ phi.T + null @ null.T / alpha.T[..., None]
        explained = (filter @ factorization.prior()).scaled(1 / alpha)
        # From here on, the coefficients are measured from their prior mean.
        own = own._replace(value=own.value - (own.contrasts @ fit.prior_parameters()[:, 0, :]).T)
        centre = (own.contrasts @ fit.parameters(coef)[:, 0, :]).T
        centre, variance, df = self._adjust_joint(fit, own, free, centre, variance)
        reduction = explained.apply_to_rows(phi)[0, ...] @ phi.T
        total, rank = _statistic(own, free, centre, variance, reduction)
        statistic = xp.where(total == 0, 0.0, total / noise) / rank
        return JointTest(statistic, rank[None, :], df, invalid, library.asarray(False))

    def _adjust_joint(
        self, fit: Inference, own: Hypotheses, free: Array, centre: Array, variance: Array
    ) -> tuple[Array, Array, Array]:
        return centre, variance, fit.factorization().restricted_df()


@compiled
def _penalised_first(own: Hypotheses, unpenalised: Array) -> tuple[Hypotheses, Array]:
    """The hypotheses rotated to put those with an unpenalised part last, and a mask of those."""
    library = library_of(unpenalised)
    xp, identity = library.xp, library.eye(own.present.shape[0])
    gram = unpenalised @ unpenalised.T
    values, vectors = xp.linalg.eigh(
        gram / safe_divisor(xp.max(gram)) - identity * (1 - own.present)
    )
    free = values > 64 * library.eps(values.dtype)
    return own.combined(vectors.T, library.promote(values > -0.5)), free


@compiled
def _statistic(
    own: Hypotheses, free: Array, centre: Array, variance: Array, reduction: Array
) -> tuple[Array, Array]:
    """(k,) each: σ² q F and q, from the (k, q) posterior means and their (k, q, q) V and D.

    After whitening by V, the hypotheses with an unpenalised part are independent of the rest, and
    need no correction. For the rest, each eigenvalue d of D is a scalar problem, with V = 1.
    """
    library = library_of(centre)
    xp, identity = library.xp, library.eye(own.present.shape[0])
    diagonal = xp.linalg.diagonal(variance)[..., None] * 8 * library.eps(centre.dtype)
    whiten = xp.linalg.inv(xp.linalg.cholesky(variance + identity * (1 - own.present + diagonal)))
    penalised = own.present * library.promote(~free)
    mean, gap = (whiten @ x[..., None] for x in (centre, centre - own.value))
    reduction = penalised[:, None] * (whiten @ reduction @ whiten.mT) * penalised
    values, vectors = xp.linalg.eigh(reduction)
    informed = values > library.eps(values.dtype) ** 0.6 * xp.max(values, axis=-1, keepdims=True)
    scores = (vectors.mT @ (penalised[:, None] * mean))[..., 0]
    scores = scores + values * (vectors.mT @ (penalised[:, None] * gap))[..., 0]
    terms = xp.where(informed, scores**2 / safe_divisor(values * (1 + values)), 0.0)
    total = xp.sum(terms + xp.where(free, gap[..., 0] ** 2, 0.0), axis=-1)
    return total, xp.sum(library.promote(informed) + library.promote(free), axis=-1)


class Adjusted(Mixed):
    """As `Mixed`, with each unpenalised column adjusted for confounding: see `adjustment`."""

    name = "adjusted"
    note = f"{Mixed.note} Unpenalised columns are adjusted for confounding."

    def _points(self, fit: Inference, rows: Rows, dtype: DType, observation: bool) -> Estimate:
        """The posterior, with the part of its noise that confounding explains given to the mean.

        An observation's error is the sum of both, so its interval stays as it is.
        """
        estimate = super()._points(fit, rows, dtype, observation)
        if observation or fit.model.penalty.free is None:
            return estimate
        misfit = fit.library.cast(fit.remember("misfit", self._misfit), dtype)
        return estimate._replace(scale=safe_sqrt(estimate.scale**2 + misfit))

    def _misfit(self, fit: Inference) -> Array:
        """(1, k): how much of the noise variance of a typical row may be an error in its mean.

        Moving a coefficient by z posterior standard deviations adds `σ² z² / m` to that variance.
        The move is to the adjusted estimate, and all moves together account for at most σ².
        """
        xp, moments = fit.library.xp, fit.moments()
        own, posterior = self.parameters(fit), POSTERIOR.parameters(fit)
        squares = ((own.centre - posterior.centre) / safe_divisor(posterior.scale))[1:, ...] ** 2
        counted = fit.unpenalised()[:, None, None] & xp.isfinite(squares)
        share = xp.sum(xp.where(counted, squares, 0.0), axis=0) / posterior.df
        noise = POSTERIOR.distribution(fit).covariance.noise
        return xp.clip(share, None, 1.0) * noise * fit.library.promote(moments.n) / moments.weight

    def _adjust(self, fit: Inference, estimate: Estimate) -> Estimate:
        library, numbers = fit.library, fit.model.penalty.free
        if numbers is None:
            return estimate
        xp, rows = library.xp, library.arange(estimate.centre.shape[0]) - 1
        null = xp.where(
            fit.is_singular(), xp.take(fit.parameter_null_variances(), numbers + 1), 0.0
        )
        centre, variance = adjusted(fit.factorization(), Rows(fit.directions()).at(numbers).X, null)
        slots = xp.clip(xp.searchsorted(numbers, rows), 0, numbers.shape[0] - 1)
        own = xp.concat([library.zeros(1) > 0, fit.unpenalised()])[:, None, None]
        found = (library.take_rows(x, slots)[:, None, :] for x in (centre, safe_sqrt(variance)))
        return Estimate(
            *(
                xp.where(own, *pair)
                for pair in zip((*found, estimate.df - 1), estimate, strict=True)
            )
        )

    def _adjust_joint(
        self, fit: Inference, own: Hypotheses, free: Array, centre: Array, variance: Array
    ) -> tuple[Array, Array, Array]:
        """Each hypothesis is adjusted alone. For q of them, q times the variance that this adds
        bounds the added covariance, whatever the correlations."""
        library, factorization = fit.library, fit.factorization()
        xp, df = library.xp, factorization.restricted_df()
        if fit.model.penalty.free is None:
            return centre, variance, df
        sizes = xp.abs(own.contrasts[:, 1:]) / safe_divisor(fit.moments().norms)
        own_part = sizes @ library.promote(fit.unpenalised())
        chosen = free & (own_part > library.eps(sizes.dtype) ** 0.5 * xp.sum(sizes, axis=1))
        phi = fit.contrast_coordinates(own.contrasts)
        null = fit.contrast_null_components(own.contrasts, phi)
        new_centre, new_variance = adjusted(factorization, phi, library.row_dots(null, null))
        new_centre = new_centre + own.contrasts[:, :1] * fit.moments().centre.y_mean
        added = new_variance.T / safe_divisor(_minimum(fit).noise).T - xp.linalg.diagonal(variance)
        count = xp.sum(library.promote(chosen))
        alone = xp.sum(own.present) == 1
        added = xp.where(chosen & (alone | (added > 0)), count * added, 0.0)
        variance = variance + library.eye(chosen.shape[0]) * added[..., None]
        return xp.where(chosen, new_centre.T, centre), variance, df - library.promote(count > 0)


MIXED, ADJUSTED = Mixed(), Adjusted()
