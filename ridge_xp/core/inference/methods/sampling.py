"""Methods that use the sampling distribution of a ridge estimate, under the fit's covariance."""

from ...._backend import Array
from ...covariance.base import Meat
from ...factorization.factorization import Statistics
from .. import decay, support, wald
from ..fitted import Inference
from ..variances import SamplingCovariance
from ..wald import Hypotheses, JointTest
from .base import Distribution, LinearMethod, UnsupportedError


def _sampling(
    fit: Inference, alpha: Array, coef: Array, statistics: Statistics, meat: Meat | None
) -> Distribution:
    xp, sigma2, sandwich = fit.library.xp, fit.model.sigma2, fit.model.sandwich
    noise = statistics.mse if sigma2 is None else xp.zeros_like(statistics.rss) + sigma2
    df = observation_df = statistics.mse_df
    if sandwich is None and sigma2 is not None:
        df = observation_df = df + xp.inf
    elif sandwich is not None and sandwich.df is not None:
        df = observation_df = sandwich.df
        if sigma2 is None and df.ndim == 0:
            # Whatever is known of the old errors, a new one's variance is estimated.
            observation_df = xp.where(xp.isinf(df), statistics.mse_df, df)
    if fit.model.moments.decay is not None:
        factor = decay.squared_factor(fit.factorization())
        meat = Meat((factor.T @ factor)[None, None, ...]).scaled(noise)
    covariance = SamplingCovariance(fit.factorization().filter(alpha), noise, meat)
    return Distribution(coef, covariance, df, observation_df)


class Textbook(LinearMethod):
    """The ridge estimate over its own standard error."""

    name = "textbook"
    note = "Textbook tests ignore the shrinkage bias, so they can be far too confident."
    uses_covariance = True

    def _distribution(self, fit: Inference) -> Distribution:
        model, sandwich = fit.model, fit.model.sandwich
        meat = None if sandwich is None else sandwich.ridge
        bounded = model.penalty.bounds is not None
        coef = fit.factorization().solve(model.alpha) if bounded else model.coef
        return _sampling(fit, model.alpha, coef, fit.statistics(), meat)

    def covariance(self, fit: Inference) -> SamplingCovariance:
        covariance = self.distribution(fit).covariance
        assert isinstance(covariance, SamplingCovariance)
        return covariance

    def _unit_variances(self, fit: Inference) -> Array:
        unit = SamplingCovariance(self.covariance(fit).filter, fit.library.zeros(1, 1) + 1)
        return fit.parameter_variances(unit)


class Debiased(Textbook):
    """The ridge estimate less its estimated bias, which is least squares."""

    name = "debiased"
    note = "Debiased tests remove the shrinkage bias first, so t is not coef / std err."
    with_prior = False

    def require_support(self, fit: Inference) -> None:
        library = fit.library
        if not library.known(fit.factorization().spectrum.df <= 0):
            return
        if library.known(library.xp.all(library.xp.isinf(self.distribution(fit).df))) is False:
            raise UnsupportedError(
                "least squares fits these rows exactly, which leaves nothing to estimate the "
                "noise from for a debiased test; use more rows than columns, a known sigma2, "
                "or method='auto'"
            )

    def _distribution(self, fit: Inference) -> Distribution:
        factorization, zero, sandwich = (
            fit.factorization(),
            fit.library.zeros(1, 1),
            fit.model.sandwich,
        )
        meat = None if sandwich is None else sandwich.least_squares
        return _sampling(
            fit, zero, factorization.solve(zero), decay.statistics(factorization, zero), meat
        )

    def _unit_variances(self, fit: Inference) -> Array:
        return fit.unit_variances()

    def joint(self, fit: Inference, hypotheses: Hypotheses) -> JointTest:
        xp, (coef, _, df, _) = fit.library.xp, self.distribution(fit)
        own, invalid = wald.testable(fit, hypotheses, self.with_prior)
        own, phi = wald.in_coordinates(fit, own)
        gap = (own.contrasts @ fit.parameters(coef)[:, 0, :]).T - own.value
        if df.ndim == 1:
            each = support.least_df(hypotheses.contrasts, df)
            df = xp.mean(xp.where(xp.isinf(each), xp.min(each), each))[None]
        return self._test(fit, gap, phi, own.present, df)._replace(invalid=invalid)

    def overall(self, fit: Inference) -> JointTest:
        """The test that every slope is zero."""
        library, spectrum, df = fit.library, fit.factorization().spectrum, self.distribution(fit).df
        present = spectrum.present[1:]
        phi = library.eye(present.shape[0] + 1)[1:, :] * present[:, None]
        if df.ndim == 1:
            varies = library.promote(fit.moments().norms > 0)
            df = (library.xp.where(varies > 0, df[1:], 0.0) @ varies / library.xp.sum(varies))[None]
        return self._test(fit, fit.factorization().least_squares()[:, 1:], phi, present, df)

    def _test(self, fit: Inference, gap: Array, phi: Array, present: Array, df: Array) -> JointTest:
        """A `df` of shape (1,) is the mean ν of the hypotheses, each of which has its own.

        `F (ν − q + 1) / ν` is then referred to F(q, ν − q + 1), as in Hotelling's test.
        """
        library = fit.library
        xp = library.xp
        statistic, rank = wald.sampling_test(fit, gap, phi, present, self.covariance(fit))
        untestable, lone = rank == 0, support.rests_on_one_cluster(fit, phi)
        if lone is not None:
            untestable = untestable | xp.any(lone)
        if df.ndim == 1:
            statistic, df = statistic * (df[0] - rank + 1) / df[0], df[0] - rank + 1
            untestable, df = untestable | (df < 1 - 1e-6), xp.where(df > 0, df, 0.0)
        sandwich = fit.model.sandwich
        if sandwich is not None and sandwich.meat_df is not None:
            # With fewer terms, a test at 5% rejects about 10% of the time or more, at best.
            few = sandwich.meat_df < 2 * (rank - 1) * xp.sqrt(rank)
            statistic = xp.where(few, xp.nan, statistic)
        singular = xp.any(xp.isnan(statistic)) & ~untestable
        statistic = xp.where(untestable, xp.nan, statistic)
        return JointTest(statistic, rank, df, library.asarray(False), singular)


TEXTBOOK, DEBIASED = Textbook(), Debiased()
