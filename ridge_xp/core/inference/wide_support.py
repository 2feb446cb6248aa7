"""What wide data says nothing about, although a prior on the coefficients gives it an estimate.

Every column of wide data is some combination of the others, and the prior makes up for that. It
cannot tell a column from its own copy, nor inform a quantity that changes no fitted value.
"""

import numpy as np

from ..._backend import Array, compiled, library_of
from ..accuracy import pseudo_reciprocal, safe_divisor
from .fitted import Inference
from .variances import PosteriorCovariance

SIGNATURE = 4
"""Columns are compared by this many random projections."""


def copy_vectors(fit: Inference, count: int) -> Array:
    """(count, p): random null vectors among the columns that are multiples of one another."""
    library, (moments, penalty, _) = fit.library, fit.library.stop_gradient(fit.factorization())
    rng, (rows, p) = np.random.default_rng(1), moments.gram_factor.shape
    shapes = (SIGNATURE, rows), (count, p - 1)
    projections, draws = (library.constant(rng.normal(size=shape)) for shape in shapes)
    # The levels of a category may be multiples of one another, but their sum is fixed.
    unconstrained = library.xp.where(penalty.freedom(moments) > 1 - 1e-3, moments.norms, 0.0)
    return _copy_vectors(projections @ moments.gram_factor, unconstrained, draws)


@compiled
def _copy_vectors(signatures: Array, norms: Array, draws: Array) -> Array:
    """Sorting by one projection of the unit columns makes neighbours of the copies."""
    library = library_of(draws)
    xp = library.xp
    scales = xp.sign(signatures[0, :]) * pseudo_reciprocal(norms)
    order = xp.argsort(signatures[0, :] * scales)
    ranked, varies = xp.take(signatures * scales, order, axis=1), xp.take(norms, order) > 0
    gaps = xp.max(xp.abs(ranked[:, 1:] - ranked[:, :-1]), axis=0)
    links = draws * library.promote((gaps < library.eps(gaps.dtype) ** 0.7) & varies[1:])
    end = library.zeros(draws.shape[0], 1)
    vectors = xp.concat([links, end], axis=1) - xp.concat([end, links], axis=1)
    return xp.take(vectors, xp.argsort(order), axis=1) * scales


def _sizes(fit: Inference) -> Array:
    """(p,): the norms of the columns of XF⁻¹."""
    return fit.moments().norms * fit.model.penalty.prior_variance(fit.moments())


def spanned_columns(fit: Inference, tolerance: float) -> Array:
    """(p,): the penalised columns of which nothing is left beside the unpenalised ones.

    What is left of a column of XF⁻¹ has the norm `‖Λφ‖`.
    """
    prior, one = fit.factorization().prior(), fit.library.zeros(1, 1) + 1
    left = fit.parameter_variances(PosteriorCovariance(prior @ prior, None, one))[1:, 0, 0]
    mask: Array = left < (tolerance * _sizes(fit)) ** 2
    return mask


def information(fit: Inference, contrasts: Array) -> Array:
    """(q, r): rows of at most about unit length. A combination of the (q, 1 + p) contrasts in which
    they cancel is independent of y under the prior."""
    library, spectrum = fit.library, fit.factorization().spectrum
    xp, phi = library.xp, fit.contrast_coordinates(contrasts)
    size = xp.max(xp.abs(contrasts[:, 1:]) @ _sizes(fit))
    free = phi * (1 - spectrum.penalised)
    penalised = phi * spectrum.penalised * spectrum.eigenvalues / safe_divisor(size)
    return library.stop_gradient(penalised + free / safe_divisor(xp.max(xp.abs(free))))
