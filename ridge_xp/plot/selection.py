"""The score of each alpha, and the choice."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from .._backend import HostArray
from ..results.selection import Selection
from . import drawing
from .reading import HasSelection, host, position, require


def selection_curve(
    selection: Selection | HasSelection, *, target: int | None = None, ax: Axes | None = None
) -> Axes:
    """The scores of `rx.select`'s result or a fitted `RidgeCV`, with the chosen alpha marked.

    With several folds, a ribbon is one standard error of their mean on either side. With several
    targets and no `target`, it shows what was minimised: their mean, or with `alpha_per_target`
    a curve for each.
    """
    source = "rx.select(X, y), or a fitted RidgeCV"
    found = require(getattr(selection, "selection_", selection), "selection", Selection, source)
    alphas, chosen = host(found.alphas), host(found.alpha).reshape(-1)
    if alphas.ndim > 1:
        raise ValueError("selection is a batch from jax.vmap; pass a single selection")
    order = np.argsort(alphas)
    alphas, folds = alphas[order], np.atleast_3d(host(found.fold_scores))[order]
    if target is not None:
        index = position(target, "target", folds.shape[2], "target(s)")
        folds, chosen = folds[:, :, [index]], chosen[[index]] if len(chosen) > 1 else chosen
    elif len(chosen) < folds.shape[2]:
        deciding = found._library.to_host(found._deciding())
        folds = folds[:, :, deciding].mean(axis=2, keepdims=True)
    scores = folds.mean(axis=1)
    lowest = scores[np.abs(alphas[:, None] - chosen).argmin(axis=0), np.arange(len(chosen))]

    ax = drawing.axes(ax)
    drawing.alpha_axis(ax, alphas)
    if len(chosen) == 1:
        _one_curve(ax, alphas, folds[:, :, 0])
        ax.axvline(chosen[0], **drawing.GUIDE)
        label = f"chosen alpha = {chosen[0]:.3g}"
    else:
        _curve_for_each(ax, alphas, scores)
        label = "chosen alphas"
    ax.plot(chosen, lowest, "o", color="k", markersize=5, label=label)
    # A logarithmic axis would hide a perfect score.
    if not (scores == 0).any():
        drawing.log_if_wide(ax, scores)
    ax.set_ylabel("score (lower is better)")
    drawing.legend(ax)
    return ax


def _curve_for_each(ax: Axes, alphas: HostArray, scores: HostArray) -> None:
    count = scores.shape[1]
    if count <= drawing.MOST_COLORS:
        ax.plot(alphas, scores, label=[f"target {j}" for j in range(count)])
    else:
        lines = ax.plot(alphas, scores, color=drawing.GREY, linewidth=0.8)
        lines[0].set_label(f"each of {count:,} targets")


def _one_curve(ax: Axes, alphas: HostArray, folds: HostArray) -> None:
    mean, count = folds.mean(axis=1), folds.shape[1]
    (line,) = ax.plot(alphas, mean, marker=drawing.marker(len(alphas)), label="score")
    if count > 1:
        error = folds.std(axis=1, ddof=1) / np.sqrt(count)
        label = f"± 1 standard error over {count} folds"
        ax.fill_between(
            alphas, mean - error, mean + error, color=line.get_color(), alpha=0.2, lw=0, label=label
        )
