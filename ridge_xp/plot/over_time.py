"""What each part of the columns adds to the prediction, and rolling coefficients, over time."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._backend import Indices
from ..inputs.arguments.options import flag
from ..inputs.values.array_like import ArrayLike, LabelsLike, RowsLike
from ..inputs.values.frames import Table, index_of, require_same_index
from ..inputs.values.names import LISTED
from ..inputs.values.parts import PartsLike
from ..results.comparison import ResultLike
from ..results.many import ManyFits
from ..results.reports.wanted import Names, Wanted
from . import drawing
from .horizontal import Horizontal, index_dates, read_against, read_values
from .reading import (
    host,
    largest,
    per_row,
    read_level,
    read_result,
    read_rows,
    read_target,
    require,
)

MOST_PARTS = 7
"""The colours of matplotlib's cycle that come before its grey."""
MOST_RIBBONS = 3


def contributions(
    result: ResultLike,
    X: RowsLike,
    y: ArrayLike | None = None,
    *,
    against: str | int | ArrayLike | None = None,
    by: PartsLike | None = None,
    keep: Names | None = None,
    drop: Names | None = None,
    center: bool = False,
    absorb: LabelsLike | None = None,
    target: int | str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The parts of `RidgeResult.contributions`, stacked on a baseline, and the prediction.

    What adds to the prediction is stacked upwards, and what takes from it downwards. The baseline
    is the rest of the prediction: the intercept or the fixed effects, and the parts that `keep`
    and `drop` leave out. Beyond the seven largest, parts are summed as one. With `center`, each
    part is measured from its own mean over these rows, which goes to the baseline.

    `y`, `against` and `absorb` are those of `predictions`, but each row needs its own place on
    the axis. By default that is its date in X's index, or else its position.
    """
    fit, chosen = read_result(result, target)
    require_same_index({"X": X, "y": y, "against": against})
    names = [str(label) for label in fit._parts(by).labels]
    kept = np.array(Wanted(keep, drop).positions(names, {}))
    predicted, parts = (
        host(read_rows(fit, X, absorb).values),
        host(fit.contributions(X, by))[:, kept],
    )
    n = len(predicted)
    observed, name = (None, "") if y is None else per_row(y, "y", n, chosen, gaps=True)
    axis = index_dates(index_of(X)) if against is None else read_against(against, fit, X, n)
    axis = _one_series(axis or Horizontal(np.arange(n), "row"))
    if flag(center, "center"):
        parts -= np.nanmean(parts, axis=0)
    order = np.argsort(axis.values)
    x, predicted, parts = axis.values[order], predicted[order], parts[order]
    named = np.sort(np.argsort(-np.nansum(np.abs(parts), axis=0), kind="stable")[:MOST_PARTS])
    layers = [*zip(drawing.literal(*(names[j] for j in kept[named])), parts.T[named], strict=True)]
    if len(kept) > len(named):
        rest = np.delete(parts, named, axis=1)
        layers.append((f"{rest.shape[1]:,} more", rest.sum(axis=1)))

    own_figure, many = ax is None, n > drawing.MOST_VECTOR_POINTS
    ax = drawing.axes(ax, wider=drawing.LEGEND_INCHES)
    top = bottom = base = predicted - parts.sum(axis=1)
    areas = []
    for i, (label, values) in enumerate(layers):
        up, down = top + np.maximum(values, 0), bottom + np.minimum(values, 0)
        for edges in ((top, up), (down, bottom)):
            area = ax.fill_between(x, *edges, color=f"C{i}", alpha=0.75, lw=0, rasterized=many)
        area.set_label(label)
        areas.append(area)
        top, bottom = up, down
    lines = ax.plot(x, predicted, "k", marker=drawing.marker(n), linewidth=1.2, label="prediction")
    if observed is not None:
        lines.append(drawing.observed(ax, x, observed[order]))
    lines += ax.plot(x, base, "k--", linewidth=0.8, label="baseline")
    axis.label_axes(ax, drawing.literal(name or chosen.name or "y")[0])
    drawing.legend_clear(ax, [*areas[::-1], *lines], beside=own_figure)
    return ax


def rolling_coefficients(
    fits: ManyFits,
    *,
    against: ArrayLike | None = None,
    keep: Names | None = None,
    drop: Names | None = None,
    group: Hashable | None = None,
    level: float | None = 0.95,
    target: int | str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A line for each coefficient of `rx.rolling`'s result, at the row where each window ends.

    `keep` and `drop` choose the lines, as in `ridge_xp.table`. The ten that are furthest from zero
    on average are named, and the rest are grey. Up to three lines have ribbons for their intervals
    at `level`, unless that is None. After `rolling(by=)`, `group` is the label of the one to draw.

    `against` is a number or a date for each row of the data. By default it is the data's index.
    """
    fits = require(fits, "fits", ManyFits, "rx.rolling(X, y, window=...)")
    if fits._state.forecasts is None or fits._batched:
        raise ValueError("fits has no order in time; pass one result of rx.rolling")
    header, names, n = fits._layout.header, fits.feature_names, len(fits)
    values = host(fits.coefficients).reshape(n, -1, len(names))
    j = read_target(target, values.shape[1], "fits", header)
    kept, rows = np.array(Wanted(keep, drop).positions(names, {})), _group_rows(fits, group)
    keys = fits.keys
    if against is not None:
        require_same_index(
            {
                "fits": Table(None, index=keys if hasattr(keys, "equals") else None),
                "against": against,
            }
        )
        axis = read_values(against, n)
        axis = _one_series(axis._replace(values=axis.values[rows]))
    else:
        axis = _key_axis(keys[rows])
    order = np.argsort(axis.values)
    x, values = axis.values[order], values[rows[order], j][:, kept]
    if np.isnan(values).all():
        raise ValueError("no window in fits has enough rows; lower window or min_rows")
    named = largest(np.nansum(np.abs(values), axis=0), drawing.MOST_COLORS)
    level, ribbons = None if level is None else read_level(level), np.empty((len(x), 0, 2))
    if level is not None and len(kept) <= MOST_RIBBONS:
        ends = host(fits.confidence_intervals(level=level)).reshape(n, -1, len(names), 2)
        ribbons = ends[rows[order], j][:, kept]

    own_figure, many = ax is None, len(x) > drawing.MOST_VECTOR_POINTS
    ax = drawing.axes(ax, wider=drawing.LEGEND_INCHES)
    lines = drawing.named_lines(ax, x, values, [names[i] for i in kept], named)
    ax.axhline(0, **drawing.GUIDE)
    ylabel = "coefficient"
    if level is not None and not np.isnan(ribbons).all():
        # The first windows may have few rows, and intervals so wide as to flatten the lines.
        view = [*ax.dataLim.intervaly, *np.nanquantile(ribbons, [0.02, 0.98])]
        for line, ribbon in zip(lines, np.moveaxis(ribbons, 1, 0), strict=True):
            ax.fill_between(x, *ribbon.T, color=line.get_color(), alpha=0.2, lw=0, rasterized=many)
        ax.dataLim.intervaly = min(view), max(view)
        ylabel += f", with {100 * level:g}% interval"
    axis.label_axes(ax, ylabel)
    drawing.legend_clear(ax, [*lines], beside=own_figure)
    return ax


def _group_rows(fits: ManyFits, group: Hashable | None) -> Indices:
    """The numbers of the rows of one series."""
    if fits.groups is None:
        if group is not None:
            raise ValueError(f"group is {group!r}, but fits has no groups; pass by to rx.rolling")
        return np.arange(len(fits))
    rows = np.flatnonzero([label == group for label in fits.groups])
    if not len(rows):
        labels = [*map(str, dict.fromkeys(fits.groups))]
        raise ValueError(f"group is {group!r}; pass one of the labels in by, {labels[:LISTED]}")
    return rows


def _key_axis(keys: Any) -> Horizontal:
    """The rows' keys if they are distinct dates or numbers, and else their positions."""
    numbers, name = np.asarray(keys), getattr(keys, "name", None)
    axis = Horizontal(numbers, name if isinstance(name, str) else "row")
    if numbers.dtype.kind in "iuf" and axis.is_distinct:
        return axis
    return index_dates(keys) or Horizontal(np.arange(len(numbers)), "row")


def _one_series(axis: Horizontal) -> Horizontal:
    if not axis.is_distinct:
        raise ValueError(
            "against has the same value for several rows, which no line can join; pass the rows "
            "of one series, such as one firm or region"
        )
    return axis
