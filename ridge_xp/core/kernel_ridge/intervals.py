"""The posterior of a kernel model's predictions, which is that of a Gaussian process.

It is the linear model's posterior, averaged over alpha. What the training rows do not span is the
rest of the kernel's own prior variance, `k̃(x, x) − Σ λφ²`, where k̃ is the centred kernel. So
Nyström intervals do not collapse far from the landmarks, where all the features vanish.

A Nyström fit also takes what its landmarks leave out of the training rows for noise. That part is
smooth, so it does not average out as noise does, and it biases the fit near the landmarks too.
The variance of the mean therefore has a floor, which more rows do not lower but more landmarks do.
"""

from typing import NamedTuple

from ..._backend import Array, library_of
from ..accuracy import safe_divisor, safe_sqrt
from ..factorization.filters import Filter
from ..factorization.points import Projection
from ..inference.methods.base import Distribution
from ..inference.methods.posterior import posterior_of
from ..structures.moments import FactoredMoments
from .columns import Columns
from .fitting import KernelModel
from .spectra import column_squares, rounding_error

PROJECTED = 0.25
"""How much of the variance that the landmarks leave out is taken to reach the fit. Simulations with
and without noise then cover at least as often as they should."""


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
    floor: Array | None
    """(1, k): the least variance of a Nyström mean"""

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
        prior, floor = factorization.prior(), _floor(model, distribution)
        return cls(distribution, project, prior, moments, averaging, model.root, floor)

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
        if self.floor is not None:
            variance = xp.maximum(variance, self.floor)
        mean = centre.y_mean + (X - centre.mean) @ coef[0, ...].T
        return mean[:, None, :], safe_sqrt(variance)


def _floor(model: KernelModel, distribution: Distribution) -> Array | None:
    """`min(s², max(PROJECTED τ² u, s² u / k̃))`, for the residual variance s² and τ² = σ²/α.

    k̃ is the mean prior variance of the centred training rows, and u is the part of it that the
    features lack. As u nears k̃ the landmarks cannot estimate τ², and all of s² may be signal.
    """
    moments, covariance = model.moments, distribution.covariance
    if moments is None or model.prior_variance is None:
        return None
    assert covariance.null_scale is not None
    library, mean = library_of(moments), moments.centre.mean
    xp, residual = library.xp, covariance.noise * library.promote(moments.n) / moments.weight
    left_out = model.prior_variance - xp.sum(column_squares(moments)) / moments.weight
    left_out = xp.clip(left_out - rounding_error(mean.shape[0] * model.prior_variance), 0.0, None)
    share = left_out / safe_divisor(model.prior_variance - mean @ mean)
    floor = xp.maximum(PROJECTED * covariance.null_scale * left_out, residual * share)
    return xp.minimum(residual, floor)
