"""What each part of the columns adds to the prediction, and rolling coefficients, over time."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._backend import HostArray, Indices
from ..inputs.arguments.options import flag
from ..inputs.values.array_like import ArrayLike, LabelsLike, RowsLike
from ..inputs.values.frames import Table, index_of, require_same_index
from ..inputs.values.labels import is_missing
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
ROWS_IN_VIEW = 3
"""Rolling fits with at least this many rows for each parameter set the vertical limits."""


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

    `keep` and `drop` choose the coefficients, as in `ridge_xp.table`; `keep` may name the
    intercept. With several targets, or after `rolling(by=)`, `target` and `group` choose the one to
    draw. Without that choice a single coefficient gets a line for each of them.

    The ten lines that are furthest from zero on average are named, and the rest are grey. Up to
    three have ribbons for their intervals at `level`, unless that is None.

    `against` is a number or a date for each row of the data. By default it is the data's index.
    """
    fits = require(fits, "fits", ManyFits, "rx.rolling(X, y, window=...)")
    if fits._state.forecasts is None or fits._batched:
        raise ValueError("fits has no order in time; pass one result of rx.rolling")
    intercept = fits.fit_intercept and keep is not None
    values = host(fits._ridge())[:, :, 1 - intercept :]
    terms = ("intercept",) * intercept + fits.feature_names
    kept = Wanted(keep, drop).positions(terms, {})
    targets, groups = _targets(fits, target, values.shape[1]), _groups(fits, group)
    choices = [terms[j] for j in kept], [*targets.values()], [*groups]
    if sum(len(x) > 1 for x in choices) > 1:
        raise ValueError(
            f"fits has {len(kept)} coefficient(s), {len(targets)} target(s) and {len(groups)} "
            "group(s) to draw, but the lines can differ in only one of these; choose among the "
            "others with keep, target or group"
        )
    names = max(choices, key=len)
    axis, x, rows = _series_axes(fits, against, [*groups.values()])
    index = rows[:, :, None, None], np.array([*targets])[:, None], np.array(kept)

    def by_line(values: HostArray) -> HostArray:
        """(places, lines), from (rows, targets, terms)."""
        return np.where(index[0] < 0, np.nan, values[index]).reshape(len(x), -1)

    lines_y = by_line(values)
    ends = np.empty((0, *lines_y.shape))
    if np.isnan(lines_y).all():
        raise ValueError("no window in fits has enough rows; lower window or min_rows")
    level = None if level is None else read_level(level)
    if level is not None and len(names) <= MOST_RIBBONS:
        found = host(fits.confidence_intervals(None, intercept, level=level))
        ends = np.array([by_line(found[..., i].reshape(values.shape)) for i in (0, 1)])

    own_figure, many = ax is None, len(x) > drawing.MOST_VECTOR_POINTS
    ax, x = drawing.axes(ax, wider=drawing.LEGEND_INCHES), np.broadcast_to(x, lines_y.shape)
    sizes = np.nansum(np.abs(lines_y), axis=0) / np.maximum(np.isfinite(lines_y).sum(axis=0), 1)
    view = [*ax.dataLim.intervaly] if ax.has_data() else []
    lines = drawing.named_lines(ax, x, lines_y, names, largest(sizes, drawing.MOST_COLORS))
    ax.axhline(0, **drawing.GUIDE)
    shared = drawing.literal(*(own[0] for own in choices if own is not names and own[0]))
    ylabel = ", ".join(shared) + ": " * bool(shared) + "coefficient"
    if level is not None and not np.isnan(ends).all():
        for line, along, ribbon in zip(lines, x.T, ends.T, strict=True):
            color = line.get_color()
            ax.fill_between(along, *ribbon.T, color=color, alpha=0.2, lw=0, rasterized=many)
        ylabel += f", with {100 * level:g}% interval"
    # Fits to a few rows swing so widely that they would flatten the rest.
    counts = by_line(host(fits._state.n)[:, :, None] + 0 * values)
    steady = counts >= np.minimum(ROWS_IN_VIEW * (fits.n_features + 1), np.fmax.reduce(counts))
    shown = np.r_[view, 0, lines_y[steady], ends[:, steady].ravel()]
    ax.dataLim.intervaly = np.nanmin(shown), np.nanmax(shown)
    ax.autoscale_view()
    axis.label_axes(ax, ylabel)
    drawing.legend_clear(ax, [*lines], beside=own_figure)
    return ax


def _targets(fits: ManyFits, target: int | str | None, count: int) -> dict[int, str]:
    """The position and the name of the chosen target, or of all."""
    header = fits._layout.header
    names = header.target_names or [f"target {j}" * (count > 1) for j in range(count)]
    chosen = range(count) if target is None else [read_target(target, count, "fits", header)]
    return {j: str(names[j]) for j in chosen}


def _groups(fits: ManyFits, group: Hashable | None) -> dict[str, list[int]]:
    """The name and the row numbers of the chosen group, or of all."""
    labels, rows = fits.groups, dict[Hashable, list[int]]()
    if labels is None:
        if group is not None:
            raise ValueError(f"group is {group!r}, but fits has no groups; pass by to rx.rolling")
        return {"": [*range(len(fits))]}
    for i, label in enumerate(labels):
        if not is_missing(label):
            rows.setdefault(label, []).append(i)
    chosen = {str(x): own for x, own in rows.items() if group is None or x == group}
    if not chosen:
        known = [*map(str, rows)][:LISTED]
        raise ValueError(f"group is {group!r}; pass one of the labels in by, {known}")
    return chosen


def _series_axes(
    fits: ManyFits, against: ArrayLike | None, series: list[list[int]]
) -> tuple[Horizontal, HostArray, Indices]:
    """The axis, and (places, series) ascending places on it with their row numbers.

    A short series repeats its last place, with a row number of −1.
    """
    keys = fits.keys
    if against is None:
        each = [_key_axis(keys[rows]) for rows in series]
    else:
        index = keys if hasattr(keys, "equals") else None
        require_same_index({"fits": Table(None, index=index), "against": against})
        given = read_values(against, len(fits))
        each = [_one_series(given._replace(values=given.values[rows])) for rows in series]
    if len({axis.is_dates for axis in each}) > 1:
        raise ValueError(
            "some groups in fits have repeated or missing dates; pass against or group"
        )
    x, numbers, longest = [], [], max(map(len, series))
    for axis, rows in zip(each, series, strict=True):
        order, padding = np.argsort(axis.values), (0, longest - len(rows))
        x.append(np.pad(axis.values[order], padding, "edge"))
        numbers.append(np.pad(np.take(rows, order), padding, constant_values=-1))
    return each[0], np.transpose(x), np.transpose(numbers)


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
