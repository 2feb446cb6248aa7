"""What each part of the columns adds to the prediction, and rolling coefficients, over time."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from ..inputs.arguments.options import flag
from ..inputs.values.array_like import ArrayLike, LabelsLike, RowsLike
from ..inputs.values.frames import require_same_index
from ..inputs.values.parts import PartsLike
from ..results.comparison import ResultLike
from ..results.reports.wanted import Names, Wanted
from . import drawing
from .horizontal import Horizontal, index_dates, read_against
from .reading import host, per_row, read_result, read_rows

MOST_PARTS = 7
"""The colours of matplotlib's cycle that come before its grey."""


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
    axis = _in_time(index_dates(X) if against is None else read_against(against, fit, X, n), n)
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
    axis.label_axes(ax, name or chosen.name or "y")
    drawing.legend_clear(ax, [*areas[::-1], *lines], beside=own_figure)
    return ax


def _in_time(axis: Horizontal | None, n: int) -> Horizontal:
    """An axis on which a line can join the rows: by default their positions."""
    if axis is None:
        return Horizontal(np.arange(n), "row")
    if not axis.is_distinct:
        raise ValueError(
            "against has the same value for several rows, which no line can join; pass the rows "
            "of one series, such as one firm or region"
        )
    return axis
