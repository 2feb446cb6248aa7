"""Coefficients with their confidence intervals."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes

from ..core.inference.methods.auto import MethodName
from ..inputs.values.array_like import ArrayLike
from . import drawing
from .reading import ResultLike, host, read_features, read_level, read_result

MOST_SHOWN = 20
INCHES_A_ROW = 0.2


def coefficients(
    result: ResultLike,
    *,
    level: float = 0.95,
    method: MethodName = "auto",
    features: str | int | Iterable[str | int] | ArrayLike | None = None,
    target: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A dot for each ridge coefficient of one fit, on a bar for its confidence interval.

    `features`, names or positions, are drawn from the top down. By default they are all, or the
    twenty furthest from zero. `method` is that of `confidence_intervals`; only `"textbook"`
    centres the bar on the dot. A hollow dot has no finite interval.
    """
    fit, _, _ = read_result(result, target)
    level, names, values = read_level(level), fit.feature_names, host(fit.coefficients)
    shown = read_features(features, names, np.abs(values), MOST_SHOWN)
    values = values[shown]
    bounds = host(fit.confidence_intervals(level=level, method=method))[shown]
    rows, bounded = np.arange(len(shown)), ~np.isnan(bounds).any(axis=1)

    ax = drawing.axes(ax, height=1 + INCHES_A_ROW * len(shown))
    (dots,) = ax.plot(values[bounded], rows[bounded], "o", markersize=5)
    color = dots.get_color()
    ax.hlines(rows[bounded], bounds[bounded, 0], bounds[bounded, 1], colors=color)
    if not bounded.all():
        x, y = values[~bounded], rows[~bounded]
        ax.plot(x, y, "o", markersize=5, color=color, fillstyle="none", label="no interval")
        drawing.legend(ax)
    ax.axvline(0, **drawing.GUIDE)
    ax.set_yticks(rows, drawing.literal(*(names[j] for j in shown)))
    drawing.keep_literal(ax.get_yticklabels())
    ax.set_ylim(len(shown) - 0.5, -0.5)
    # A bare percent sign would start a comment under `text.usetex`.
    drawing.keep_literal([ax.set_xlabel(f"coefficient, with {100 * level:g}% interval")])
    if features is None and len(shown) < len(names):
        ax.set_ylabel(f"the {len(shown)} largest of {len(names):,} coefficients")
    return ax
