"""The posterior of a kernel model's predictions, which is that of a Gaussian process.

It is the linear model's posterior, averaged over alpha. What the training rows do not span is the
rest of the kernel's own prior variance, `k̃(x, x) − Σ λφ²`, where k̃ is the centred kernel. So
Nyström intervals do not collapse far from the landmarks, where all the features vanish.
"""

from typing import NamedTuple

from ..._backend import Array, library_of
from ..accuracy import safe_sqrt
from ..factorization.filters import Filter
from ..factorization.points import Projection
from ..inference.methods.base import Distribution
from ..inference.methods.posterior import posterior_of
from ..structures.moments import FactoredMoments
from .columns import Columns
from .fitting import KernelModel
from .spectra import rounding_error


class KernelPosterior(NamedTuple):
    """Its arrays apply to the Nyström features, or in an exact fit to the kernel columns."""

    distribution: Distribution
    project: Projection
    prior: Filter
    moments: FactoredMoments
    """Without their Gram factor."""
    averaging: Array
    """Its product with a point's columns is the mean of the kernel over the training rows."""
    root: Array | None

    @classmethod
    def of(cls, model: KernelModel, columns: Columns) -> "KernelPosterior":
        library, factorization = library_of(model), model.factorize(columns)
        moments = factorization.moments._replace(gram_factor=library.zeros())
        averaging = moments.centre.mean
        if model.root is None:
            weight = library.xp.ones_like(averaging) if model.weight is None else model.weight
            averaging = moments.intercept * weight / moments.weight
        project = Projection.of(moments, factorization.directions(), library.max_float, 0)
        distribution = posterior_of(factorization)
        return cls(distribution, project, factorization.prior(), moments, averaging, model.root)

    def at(self, values: Array, diagonal: Array, weight: Array | None) -> tuple[Array, Array]:
        """The (rows, 1, k) centre and scale, from the points' kernel columns and `k(x, x)`.

        They are those of an observation if it has a (rows,) `weight`, and else of the mean.
        """
        xp, centre, (coef, covariance, *_) = library_of(values).xp, self.moments.centre, self[0]
        X = values if self.root is None else values @ self.root
        phi, centred = self.project(X), diagonal - (2 * X - centre.mean) @ self.averaging
        # The difference may cancel to nothing, so it gets the rounding error of the kernel matrix.
        centred = centred + rounding_error(values.shape[1] * xp.abs(diagonal))
        unspanned = centred[:, None, None] - self.prior.forms_by_row(phi)
        variance = xp.clip(covariance.variances(phi) + unspanned * covariance.null_scale, 0.0, None)
        if weight is not None:
            variance = variance + covariance.noise / weight[:, None, None]
        mean = centre.y_mean + (X - centre.mean) @ coef[0, ...].T
        return mean[:, None, :], safe_sqrt(variance)
