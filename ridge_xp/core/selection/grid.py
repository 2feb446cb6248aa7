"""The default alphas: a coarse grid over the spectrum, then more where a minimum may hide."""

import math
from collections.abc import Sequence

from ..._backend import Array, compiled, library_of
from ..accuracy import safe_divisor
from ..factorization.factorization import Factorization
from ..fitting.groups import Members

COARSE = 50
FINE = 50
MOST_FINE = 400
TOLERANCE = 4e-4
"""How far above the lowest possible score the best on the grid is meant to be, relatively."""


@compiled
def coarse_grid(factorization: Factorization, deciding: Array | None) -> Array:
    """Logarithms of alpha, from where the fit is least squares to where it is the mean.

    `deciding` marks the targets that the grid must suit; without it, it suits them all.
    """
    library = library_of(factorization)
    xp, factorization = library.xp, library.stop_gradient(factorization)
    spectrum, (least, greatest) = factorization.spectrum, factorization.eigenvalue_range()
    # The less noise there is, the smaller the alpha that still does harm.
    signal = spectrum.coordinates**2 @ spectrum.penalised * spectrum.df
    noise = xp.where(signal > 0, spectrum.rss / safe_divisor(signal), 1.0)
    noise = noise if deciding is None else xp.where(deciding, noise, 1.0)
    depth = xp.clip(0.1 * xp.min(noise), library.eps(library.max_float), 1e-4)
    low, high = xp.log(least) + xp.log(depth), xp.log(greatest) + math.log(1e4)
    return _evenly_between(low, high)


def spanning_grid(fits: Sequence[Factorization], members: Members, deciding: Array | None) -> Array:
    """A `coarse_grid` that spans those of several groups of targets."""
    library, grids = library_of(fits[0]), []
    for fit, targets in zip(fits, members, strict=True):
        own = None if deciding is None else library.xp.take(deciding, library.asarray(targets))
        grids.append(coarse_grid(fit, own))
    stacked = library.xp.stack(grids)
    return _evenly_between(library.xp.min(stacked), library.xp.max(stacked))


def _evenly_between(low: Array, high: Array) -> Array:
    library = library_of(low)
    return low + (high - low) * library.promote(library.arange(COARSE)) / (COARSE - 1)


def fine_grid(coarse: Array, losses: Array) -> Array:
    """More logarithms of alpha, given the (COARSE, curves) losses to minimise separately.

    There are `FINE` of them; more only if the curves can be read and need it.
    """
    library = library_of(coarse)
    need = _subdivisions(coarse, library.stop_gradient(losses))
    count = FINE
    if not library.is_traced(need):
        count = min(max(FINE, math.ceil(1.25 * float(library.xp.sum(need)))), MOST_FINE)
    return _subdivided(coarse, need, count)


@compiled
def _subdivisions(coarse: Array, losses: Array) -> Array:
    """How many steps each interval needs for no curve to dip unseen by more than the tolerance."""
    xp = library_of(coarse).xp
    losses = xp.where(xp.isnan(losses), xp.inf, losses)
    best = xp.min(losses, axis=0)
    height = xp.log1p((losses - best) / safe_divisor(xp.abs(best)))
    height = xp.where(height < 80, height, 80.0)
    bend = xp.abs(height[:-2, :] - 2 * height[1:-1, :] + height[2:, :])
    bend = xp.concat([bend[:1, :], bend, bend[-1:, :]])
    bend = xp.minimum(xp.maximum(bend[:-1, :], bend[1:, :]), 2 * (coarse[1] - coarse[0]) ** 2)
    # A parabola dips an eighth of its second difference below its ends; allow four times that.
    suspect = xp.minimum(height[:-1, :], height[1:, :]) <= bend / 2
    return xp.max(xp.where(suspect, xp.sqrt(bend / (8 * TOLERANCE)), 0.0), axis=1)


@compiled
def _subdivided(coarse: Array, need: Array, count: int) -> Array:
    """`count` points, shared among the intervals in proportion to their `need`."""
    library = library_of(coarse)
    xp = library.xp
    need = need + 1e-9
    edges = xp.cumulative_sum(need, include_initial=True)
    marks = (library.promote(library.arange(count)) + 0.5) * (edges[-1] / count)
    interval = xp.clip(xp.searchsorted(edges, marks) - 1, 0, COARSE - 2)
    within = (marks - xp.take(edges, interval)) / xp.take(need, interval)
    return xp.take(coarse, interval) + within * (coarse[1] - coarse[0])
