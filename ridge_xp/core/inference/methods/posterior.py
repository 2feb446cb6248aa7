"""The posterior, with the penalty read as a normal prior, averaged over alpha."""

from ...._backend import Array, compiled, library_of
from ...accuracy import safe_divisor, safe_sqrt
from ...factorization.factorization import Factorization
from ...factorization.likelihood import reml_score
from ...passes.tiles import map_tiles
from ..fitted import Inference
from ..variances import PosteriorCovariance
from . import reml
from .base import Distribution, LinearMethod

COMPONENTS = 8
"""The posterior means vary smoothly with alpha, so this many principal components describe them."""
LEAST_DF = 15
"""What not knowing alpha can leave. The averaged variance already holds the long tail of the
posterior, and simulations with fewer degrees of freedom cover nearly always."""


class Posterior(LinearMethod):
    """Each alpha has the weight `exp(−REML) √(Σh² − (Σh)²/m)`, over the filter factors h.

    The centre is the weighted mean of the posterior means. The variance is the weighted mean of
    the posterior variances, plus the variance of those means.

    A future observation has Satterthwaite's `1/ν = 1/m + min(c²/2, 1/LEAST_DF)`, where c is the
    coefficient of variation over alpha of a typical squared error, `(RSS + α b'Fb) / (n − edf)`.
    """

    name = "posterior"
    note = "Posterior intervals read the penalty as a prior; they cover on average only."

    def _distribution(self, fit: Inference) -> Distribution:
        return posterior_of(fit.factorization())

    def _unit_variances(self, fit: Inference) -> Array:
        return self.scales(fit) ** 2 / safe_divisor(self.distribution(fit).covariance.noise)


def posterior_of(factorization: Factorization) -> Distribution:
    library = library_of(factorization)
    (k, r), grid = (
        factorization.spectrum.coordinates.shape,
        library.call(reml.coarse_grid, factorization),
    )
    most = (
        k if library.is_differentiated(factorization) else library.tile_elements // (reml.NODES * r)
    )
    coef, covariance, point_df = map_tiles(
        lambda _, targets: _averaged(factorization.targets(targets), grid),
        library.zeros(1, 1),
        k,
        most,
    )
    return Distribution(coef, covariance, factorization.restricted_df(), point_df)


@compiled
def _averaged(
    factorization: Factorization, grid: Array
) -> tuple[Array, PosteriorCovariance, Array]:
    library, spectrum, m = library_of(grid), factorization.spectrum, factorization.restricted_df()
    xp = library.xp

    def log_density(alpha: Array) -> Array:
        filter, complement = factorization.filter(alpha), factorization.complement(alpha)
        factors = filter.eigenvalues * spectrum.penalised
        mean = xp.sum(factors, axis=-1) / m
        variation = (factors - mean[..., None]) ** 2 @ spectrum.penalised + spectrum.df * mean**2
        return reml.log_reference_prior(variation, filter, complement) - reml_score(
            factorization, alpha
        )

    alpha, weights = reml.quadrature(log_density, grid)
    filter, noise = factorization.filter(alpha), weights * factorization.penalised_rss(alpha) / m
    means = filter.apply(spectrum.coordinates)
    deviations = safe_sqrt(weights)[..., None] * (
        means - xp.sum(weights[..., None] * means, axis=0)
    )
    deviations = xp.moveaxis(deviations, 0, 1)
    gram = library.stop_gradient(deviations @ deviations.mT)
    components = xp.linalg.eigh(xp.where(xp.isfinite(gram), gram, 0.0))[1][..., -COMPONENTS:]
    covariance = PosteriorCovariance(
        filter.scaled(noise).summed(),
        xp.sum(noise / alpha, axis=0, keepdims=True),
        xp.sum(noise, axis=0, keepdims=True),
        (components.mT @ deviations)[None, ...],
    )
    shrunk = library.row_dots(factorization.complement(alpha).eigenvalues, spectrum.penalised)
    error = factorization.penalised_rss(alpha) / safe_divisor(spectrum.df + shrunk)
    error = error / safe_divisor(xp.sum(weights * error, axis=0))
    spread = xp.sum(weights * (error - 1) ** 2, axis=0, keepdims=True)
    df = 1 / (1 / m + xp.clip(spread / 2, None, 1 / LEAST_DF))
    return factorization.solve(alpha, weights), covariance, df


POSTERIOR = Posterior()
