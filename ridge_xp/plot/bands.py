"""Predictions with their intervals."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from .._backend import HostArray
from ..core.inference.methods.auto import MethodName
from ..inputs.values.array_like import ArrayLike, RowsLike
from ..inputs.values.frames import require_same_index
from ..results.result import Kind
from . import drawing
from .reading import (
    ResultLike,
    feature_column,
    feature_position,
    host,
    per_row,
    read_level,
    read_result,
    read_rows,
)

BANDS: tuple[tuple[Kind, str, float], ...] = (
    ("observation", "a new observation", 0.15),
    ("mean", "the mean", 0.35),
)


def predictions(
    result: ResultLike,
    X: RowsLike,
    y: ArrayLike | None = None,
    *,
    against: str | int | ArrayLike | None = None,
    level: float = 0.95,
    method: MethodName = "auto",
    sample_weight: ArrayLike | float | None = None,
    target: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """One fit's predictions at the rows of X, in bands for the mean and for a new observation.

    `y` adds the observed values. `against` is a feature's name or position, or one number for
    each row. By default it is the only feature, or else the rank of the prediction.
    Where the predictions zigzag along it, each row has a bar in place of the bands.
    `level`, `method` and `sample_weight` are those of `predict_interval`.
    """
    fit, index, targets = read_result(result, target)
    require_same_index({"X": X, "y": y, "against": against, "sample_weight": sample_weight})
    level, rows, names = read_level(level), read_rows(fit, X), fit.feature_names
    predicted = host(rows.values)
    observed, ylabel = (None, "") if y is None else per_row(y, "y", rows, index, targets)
    by_rank = against is None and len(names) > 1
    if by_rank:
        x, xlabel = np.argsort(np.argsort(predicted)), "rows, in order of prediction"
    elif against is None or isinstance(against, str | int | np.integer):
        j = feature_position(0 if against is None else against, "against", names)
        x, xlabel = feature_column(fit, X, j), names[j]
    else:
        x, xlabel = per_row(against, "against", rows)
    order = np.argsort(x, kind="stable")
    x, predicted = x[order], predicted[order]
    bounds = [
        host(fit.predict_interval(X, level, kind, method=method, sample_weight=sample_weight))
        for kind, _, _ in BANDS
    ]

    ax = drawing.axes(ax)
    joined, many = _is_curve(x, predicted), len(x) > drawing.MOST_VECTOR_POINTS
    width = float(np.clip(250 / len(x), 1.5, 6))
    look: dict[str, Any] = {"marker": drawing.marker(len(x))}
    if not joined:
        look = {"marker": "_", "linestyle": "", "markersize": width + 3}
    (line,) = ax.plot(x, predicted, zorder=3, label="prediction", rasterized=many, **look)
    for (_, what, opacity), band in zip(BANDS, bounds, strict=True):
        if np.isnan(band).all():
            continue
        name = f"{100 * level:g}% interval for {what}"
        look = {"color": line.get_color(), "alpha": opacity, "label": name, "rasterized": many}
        low, high = band[order].T
        if joined:
            ax.fill_between(x, low, high, linewidth=0, **look)
        else:
            ax.vlines(x, low, high, linewidth=width, **look)
    if observed is not None:
        # A dense cloud would hide the bands, so it goes beneath them.
        look = {"color": "0.6", "zorder": 0.5} if many else {"color": "0.15"}
        drawing.scatter(ax, x, observed[order], label="observed", **look)
    if by_rank:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    xlabel, ylabel = drawing.literal(xlabel, ylabel or "y")
    drawing.keep_literal([ax.set_xlabel(xlabel), ax.set_ylabel(ylabel)])
    drawing.legend(ax)
    return ax


def _is_curve(x: HostArray, values: HostArray) -> bool:
    """Whether `values` follow the sorted x. Noise turns at two points in three, a curve at few."""
    steps = np.diff(values)
    turns = np.count_nonzero(steps[:-1] * steps[1:] < 0)
    return bool(x[0] < x[-1] and turns <= max(2, len(x) / 3))
