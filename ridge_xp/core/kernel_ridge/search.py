"""Choosing gamma and alpha: each kernel gets the search of a linear model over its alphas."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..._backend import Array, library_of, track
from ..factorization.factorization import Factorization
from ..selection.base import Criterion
from ..selection.search import curves, search
from .columns import Kernel
from .fitting import Design, KernelModel
from .rounding import require_no_faint_column

SAME_SCORE = 0.01
"""Losses that differ by less than this share are as good as each other."""


class KernelScores(NamedTuple):
    """What a search tried. Lower is better."""

    alphas: Array
    """(a,), at the chosen gamma"""
    losses: Array
    """(a, k): the mean over folds, at the chosen gamma"""
    by_gamma: Array
    """(gammas,): the best mean over targets"""


def search_kernels(
    kernels: Sequence[Kernel],
    design_of: Callable[[Kernel], Design],
    alphas: Array | None,
    criterion: Criterion,
    per_target: bool,
) -> tuple[Kernel, KernelModel, KernelScores]:
    """The first kernel with the lowest loss. Only one design is held at a time."""
    best, lowest = None, list[float]()
    for kernel in track(kernels, "gamma"):
        found = _search(design_of(kernel), alphas, criterion, per_target)
        if best is None or found[0] < min(lowest):
            best = kernel, *found[1:]
        lowest.append(found[0])
    assert best is not None
    kernel, model, tried, losses = best
    return kernel, model, KernelScores(tried, losses, library_of(losses).constant(lowest))


def _search(
    design: Design, alphas: Array | None, criterion: Criterion, per_target: bool
) -> tuple[float, KernelModel, Array, Array]:
    """For one gamma: the lowest mean loss, its model, the alphas, and their (a, k) losses."""
    found, _ = search(design.problem, alphas, design.criterion(criterion), per_target)
    library, linear = library_of(found), found.model
    assert linear.spectrum is not None
    xp, factorization = library.xp, Factorization(linear.moments, linear.penalty, linear.spectrum)
    deciding = criterion.deciding_targets(factorization, design.problem.dtype)
    rounding, kernel = design.rounding(factorization), design.columns.kernel
    spoilt = rounding.spoils(found.alphas[:, None])
    spoilt = spoilt if per_target else xp.any(spoilt, axis=1, keepdims=True)
    if alphas is None and xp.any(rounding.spoils(library.zeros(1, 1))):
        require_no_faint_column(design.columns)
    every = curves(found.losses, None if per_target else deciding)
    every = xp.where(xp.isnan(every), xp.inf, every)
    sound = xp.where(spoilt, xp.inf, every)
    best, unchecked = xp.min(sound, axis=0), xp.min(every, axis=0)
    # The default grid of a kernel of distances just ends where the digits do. Elsewhere a spoilt
    # alpha that scores better shows that the answer lies among those that cannot be computed.
    missed = best > unchecked + SAME_SCORE * xp.abs(unchecked)
    if (alphas is not None or not kernel.is_stationary) and xp.any(missed):
        raise rounding.refusal(float(xp.min(xp.where(missed, linear.alpha, xp.inf))), kernel)
    alpha = xp.take(found.alphas, xp.argmin(sound, axis=0))[None, :]
    lowest = curves(best[None, None, :], deciding) if per_target else best
    tried, losses = found.alphas, xp.where(spoilt, xp.nan, curves(found.losses, None))
    if alphas is None:
        first = int(xp.count_nonzero(xp.all(spoilt, axis=1)))
        tried, losses = tried[first:], losses[first:, :]
    return float(xp.min(lowest)), design.model(factorization, alpha), tried, losses
