"""Predictions with their intervals."""

from __future__ import annotations

import datetime
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._backend import HostArray
from ..core.inference.methods.auto import MethodName
from ..inputs.values.array_like import ArrayLike, LabelsLike, RowsLike
from ..inputs.values.frames import index_of, require_same_index
from ..results.comparison import ResultLike
from ..results.new_rows.predictions import Kind
from . import drawing
from .horizontal import Horizontal, index_dates, read_against
from .reading import host, per_row, read_level, read_result, read_rows

RIBBONS: tuple[tuple[Kind, str, float], ...] = (
    ("observation", "a new observation", 0.15),
    ("mean", "the mean", 0.35),
)


def predictions(
    result: ResultLike,
    X: RowsLike,
    y: ArrayLike | None = None,
    *,
    against: str | int | ArrayLike | None = None,
    forecast_from: str | float | datetime.date | np.datetime64 | None = None,
    level: float = 0.95,
    method: MethodName = "auto",
    sample_weight: ArrayLike | float | None = None,
    absorb: LabelsLike | None = None,
    target: int | str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """One fit's predictions at the rows of X, in ribbons for the mean and for a new observation.

    `y` adds the observed values, with NaN for those not yet known. `against` is a column's name,
    a feature's position, or a number or a date for each row. By default it is the only feature,
    or else the dates in X's index, or else the rank of the prediction.

    Over distinct dates the predictions are a line. From `forecast_from`, a date or a number on
    that axis, it is drawn as a forecast. Where predictions zigzag along any other axis, each row
    has a bar in place of the ribbons. `level`, `method` and `sample_weight` are those of
    `predict_interval`, and `absorb` is that of `predict`. Fixed effects leave no intervals.
    """
    fit, chosen = read_result(result, target)
    require_same_index({"X": X, "y": y, "against": against, "sample_weight": sample_weight})
    level, predicted = read_level(level), host(read_rows(fit, X, absorb).values)
    n = len(predicted)
    observed, name = (None, "") if y is None else per_row(y, "y", n, chosen, gaps=True)
    axis = index_dates(index_of(X)) if against is None else None
    if against is not None or (fit.n_features == 1 and (axis is None or forecast_from is None)):
        axis = read_against(0 if against is None else against, fit, X, n)
    elif axis is None and forecast_from is not None:
        raise ValueError("forecast_from needs an axis of time; pass the rows' dates as against")
    elif axis is None:
        axis = Horizontal(np.argsort(np.argsort(predicted)), "rows, in order of prediction")
    start = None if forecast_from is None else axis.point(forecast_from, "forecast_from")
    order = np.argsort(axis.values, kind="stable")
    x, predicted = axis.values[order], predicted[order]
    ribbons = {
        (what, opacity): fit.predict_interval(
            X, level, kind, method=method, sample_weight=sample_weight
        )
        for kind, what, opacity in (() if fit._layout.absorbed else RIBBONS)
    }

    ax = drawing.axes(ax)
    series = n > 1 and (axis.is_dates or start is not None) and axis.is_distinct
    joined, many = series or _is_curve(x, predicted), n > drawing.MOST_VECTOR_POINTS
    width = float(np.clip(250 / n, 1.5, 6))
    look: dict[str, Any] = {"marker": drawing.marker(n), "zorder": 3, "rasterized": many}
    if not joined:
        look |= {"marker": "_", "linestyle": "", "markersize": width + 3}
    past = n if start is None else int(np.searchsorted(x, start))
    pieces = [("prediction", slice(past))] if past else []
    pieces += [("forecast", slice(past, n))] if past < n else []
    for label, rows in pieces:
        # The step from the last prediction to the first forecast belongs to the forecast.
        line_rows = slice(max(past - 1, 0), n) if joined and label == "forecast" else rows
        (line,) = ax.plot(x[line_rows], predicted[line_rows], label=label, **look)
        for (what, opacity), ribbon in ribbons.items():
            low, high = host(ribbon)[order][line_rows].T
            if np.isnan(low).all():
                continue
            fill: dict[str, Any] = {"color": line.get_color(), "alpha": opacity, "rasterized": many}
            if label == pieces[-1][0]:
                fill["label"] = f"{100 * level:g}% interval for {what}"
            if joined:
                ax.fill_between(x[line_rows], low, high, linewidth=0, **fill)
            else:
                ax.vlines(x[line_rows], low, high, linewidth=width, **fill)
    if start is not None:
        ax.axvline(start, **drawing.GUIDE)
    if observed is not None:
        drawing.observed(ax, x, observed[order])
    axis.label_axes(ax, drawing.literal(name or chosen.name or "y")[0])
    drawing.legend_clear(ax)
    return ax


def _is_curve(x: HostArray, values: HostArray) -> bool:
    """Whether `values` follow the sorted x. Noise turns at two points in three, a curve at few."""
    steps = np.diff(values)
    turns = np.count_nonzero(steps[:-1] * steps[1:] < 0)
    return bool(x[0] < np.fmax.reduce(x) and turns <= max(2, len(x) / 3))
