"""Choosing gamma and alpha: each kernel gets the search of a linear model over its alphas."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..._backend import Array, library_of, track
from ..factorization.factorization import Factorization
from ..selection.base import Criterion
from ..selection.search import curves, search
from .columns import Kernel
from .fitting import Design, KernelModel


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
    losses = xp.where(xp.isnan(found.losses), xp.inf, found.losses)
    if per_target:
        losses = xp.min(curves(losses, None), axis=0)[None, None, :]
    lowest, model = xp.min(curves(losses, deciding)), design.model(factorization, linear.alpha)
    return float(lowest), model, found.alphas, curves(found.losses, None)
