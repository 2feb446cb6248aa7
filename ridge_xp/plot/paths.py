"""Coefficients along a path of alphas."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes

from ..inputs.arguments.options import choice
from ..inputs.values.array_like import ArrayLike
from ..results.comparison import ResultLike
from . import drawing
from .reading import host, largest, read_features, read_result


def coefficient_path(
    result: ResultLike,
    *,
    against: str = "alpha",
    features: str | int | Iterable[str | int] | ArrayLike | None = None,
    target: int | str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A line for each coefficient of `rx.path`'s result, against `"alpha"` or `"edf"`.

    `features`, names or positions, are coloured and named, and the rest are grey. By default
    they are the ten that get furthest from zero.
    """
    fits, _ = read_result(result, target, path=True)
    by_edf = choice(against, "against", ("alpha", "edf")) == "edf"
    alphas, names = host(fits.alpha), fits.feature_names
    order = np.argsort(alphas)
    x, values = (host(fits.edf) if by_edf else alphas)[order], host(fits.coefficients)[order]
    if features is None:
        named = largest(np.fmax.reduce(np.abs(values)), drawing.MOST_COLORS)
    else:
        named = read_features(features, names)

    own_figure = ax is None
    ax = drawing.axes(ax, wider=drawing.LEGEND_INCHES)
    if by_edf:
        ax.set_xlabel("effective degrees of freedom")
    else:
        drawing.alpha_axis(ax, x)
    lines = drawing.named_lines(ax, x, values, names, named)
    ax.axhline(0, **drawing.GUIDE)
    ax.set_ylabel("coefficient")
    # The lines converge at the end with most shrinkage, which leaves its corner free.
    drawing.legend(ax, lines, loc="upper left" if by_edf else "upper right", beside=own_figure)
    return ax
