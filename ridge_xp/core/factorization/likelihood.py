"""The restricted likelihood of alpha, with the penalty read as a normal prior."""

import math
from typing import NamedTuple

from ..._backend import Array, compiled, library_of
from .factorization import Factorization


@compiled
def reml_score(factorization: Factorization, alpha: Array) -> Array:
    """(a, k): the negative restricted log-likelihood, with the noise variance profiled out.

    It is `(m (1 + log(2π D/m)) + log |A| − Σ log αf − Σ log w) / 2`, with D the penalised RSS.
    """
    xp, spectrum = library_of(alpha).xp, factorization.spectrum
    # With residual degrees of freedom the score at α = 0 is infinite; without, it has a limit.
    infinite = (alpha == 0) & (spectrum.df > 0) & xp.any(spectrum.eigenvalues > 0)
    alpha = xp.where(alpha == 0, factorization.lift_zero(alpha), alpha)
    m = factorization.restricted_df()
    noise = factorization.penalised_rss(alpha) / m
    noise = xp.clip(noise, float(xp.finfo(noise.dtype).smallest_normal), None)
    log_det = factorization.log_det(alpha) - factorization.moments.log_weight
    return xp.where(infinite, xp.inf, (m * (1 + xp.log(2 * math.pi * noise)) + log_det) / 2)


class VarianceComponents(NamedTuple):
    """The variances that REML estimates, with the coefficients read as random."""

    noise: Array
    """`(RSS + α b'Fb) / m`, where m is the number of rows less the unpenalised terms"""
    coefficient: Array
    """`noise / α`: the variance of a coefficient whose penalty factor is 1"""
    share: Array
    """The share of y's variance, beyond the unpenalised terms, that the coefficients explain."""


@compiled
def variance_components(factorization: Factorization, alpha: Array) -> VarianceComponents:
    """Each is (a, k)."""
    xp = library_of(alpha).xp
    m = factorization.restricted_df()
    alpha = factorization.lift_zero(alpha)
    noise = factorization.penalised_rss(alpha) / m
    mean = xp.sum(factorization.spectrum.eigenvalues) / m
    return VarianceComponents(noise, noise / alpha, xp.zeros_like(noise) + mean / (mean + alpha))


class BandPenalties(NamedTuple):
    """The penalty of each band, with what its variance components need."""

    alphas: Array
    """(k, bands), and infinite for a band that is off"""
    noise: Array
    """(k,): as in `VarianceComponents`"""
    mean_eigenvalues: Array
    """(k, bands): the trace of each band's kernel, over m"""

    def variance_components(self) -> VarianceComponents:
        """The noise is (k,), and the others are (k, bands)."""
        xp, ratios = library_of(self).xp, self.mean_eigenvalues / self.alphas
        shares = ratios / (1 + xp.sum(ratios, axis=1, keepdims=True))
        return VarianceComponents(self.noise, self.noise[:, None] / self.alphas, shares)
