"""Scores for alpha that need only the spectrum. Each is (a, k), and lower is better."""

import math

from .._backend import Array, DType, compiled, library_of
from .accuracy import nonzero
from .moments import Moments
from .shrinkage import over_directions, shrinkage, statistics, total_squares, with_spill
from .spectrum import Spectrum


def spectral_range(spectrum: Spectrum) -> tuple[Array, Array]:
    """The least and the greatest eigenvalue of a penalised direction, or ones if there is none."""
    xp = library_of(spectrum).xp
    values = spectrum.eigenvalues
    greatest = nonzero(xp.max(values))
    return xp.min(xp.where(values > 0, values, greatest)), greatest


def lift_zero(spectrum: Spectrum, alpha: Array) -> Array:
    """Replace α = 0 by a value too small to change the fit, so that 0/0 gives its limit."""
    library = library_of(alpha)
    floor = spectral_range(spectrum)[0] * library.eps(alpha.dtype) ** 1.25
    return library.xp.where(alpha < floor, floor, alpha)


@compiled
def gcv(moments: Moments, spectrum: Spectrum, alpha: Array) -> Array:
    library = library_of(alpha)
    alpha = lift_zero(spectrum, alpha)
    unused = spectrum.df + library.xp.sum(shrinkage(spectrum, alpha)[1], axis=-1)
    return library.widen(moments.n) * statistics(spectrum, alpha).rss / unused**2


def posterior_noise(spectrum: Spectrum, alpha: Array) -> tuple[Array, Array]:
    """The penalised sum of squares over its degrees of freedom m, and m."""
    xp = library_of(alpha).xp
    df = spectrum.df + xp.sum(spectrum.penalised)
    squares = spectrum.rss + over_directions(shrinkage(spectrum, alpha)[1], spectrum.coordinates**2)
    return with_spill(squares, spectrum, alpha, 1.0, 1.0) / df, df


@compiled
def reml(moments: Moments, spectrum: Spectrum, alpha: Array) -> Array:
    """The negative restricted log-likelihood, with the noise variance profiled out."""
    xp = library_of(alpha).xp
    # With residual degrees of freedom the score at α = 0 is infinite; without, it has a limit.
    infinite = (alpha == 0) & (spectrum.df > 0) & xp.any(spectrum.eigenvalues > 0)
    alpha = xp.where(alpha == 0, lift_zero(spectrum, alpha), alpha)
    noise, df = posterior_noise(spectrum, alpha)
    noise = xp.clip(noise, float(xp.finfo(noise.dtype).smallest_normal), None)
    log_det = xp.sum(xp.log1p(spectrum.eigenvalues / alpha[..., None]), axis=-1) + spectrum.log_det
    score = (df * (1 + xp.log(2 * math.pi * noise)) + log_det - moments.log_weight) / 2
    return xp.where(infinite, xp.inf, score)


@compiled
def deciding_targets(moments: Moments, spectrum: Spectrum | None, dtype: DType) -> Array:
    """(k,): whether each target counts towards a shared alpha. At least one does.

    A constant target does not, since it says nothing of alpha. REML passes the `spectrum`, and
    also leaves out a target that least squares fits to the rounding of `dtype` with rows to
    spare: its likelihood grows without bound as alpha falls, and would outweigh all the others.
    """
    library = library_of(moments)
    xp, total = library.xp, total_squares(moments)
    varies = moments.tss > library.eps(library.wide) ** 2 * total
    varies = varies | ~xp.any(varies)
    if spectrum is None:
        return varies
    eps = library.eps(dtype)
    rounding = max(32 * eps, 1e-12) ** 2 * moments.tss + (2 * eps) ** 2 * total
    noisy = varies & ((spectrum.rss > rounding) | (spectrum.df <= 0))
    return xp.where(xp.any(noisy), noisy, varies)


@compiled
def plausible_alphas(moments: Moments, spectrum: Spectrum) -> tuple[Array, Array]:
    """(1, k) each: the smallest and largest alpha whose REML score is within ½ of the minimum.

    The grid has 8 points a decade, from 1e6 times the mean eigenvalue down to 1e-6 times it, or
    further where that is needed to get below the whole spectrum.
    """
    library = library_of(moments)
    xp = library.xp
    mean = nonzero(xp.sum(spectrum.eigenvalues) / nonzero(xp.sum(spectrum.penalised)))
    floor = xp.minimum(1e-6 * mean, 1e-3 * spectral_range(spectrum)[0])
    exponents = library.widen(library.arange(8 * 36 + 1)) / 8 - 30
    grid = xp.maximum(mean * 10.0**exponents, floor)[:, None]
    scores = reml(moments, spectrum, grid)
    worse = scores > xp.min(scores, axis=0) + 0.5
    least = xp.min(xp.where(worse, xp.inf, grid), axis=0, keepdims=True)
    return least, xp.max(xp.where(worse, 0.0, grid), axis=0, keepdims=True)
