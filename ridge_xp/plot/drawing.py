"""What the plots share: axes, the alpha scale, and text that is shown as written."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.dates import date2num
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.text import Text

from .._backend import HostArray

LONGEST_NAME = 30
MOST_COLORS = 10
"""The length of matplotlib's colour cycle."""
MOST_MARKERS = 30
"""More points than this on a line read better without markers."""
MOST_VECTOR_POINTS = 5000
"""More are stored as an image, to keep a PDF or SVG small."""
LEGEND_INCHES = 1.6
GREY = "0.75"
GUIDE: dict[str, Any] = {"color": "0.4", "linewidth": 0.8, "linestyle": "--"}


def axes(ax: Axes | None, *, wider: float = 0, height: float = 0) -> Axes:
    """`ax`, or those of a new figure, `wider` than usual and at least `height` inches tall."""
    if ax is None:
        # pyplot keeps global state, which a caller who brings axes may not want.
        from matplotlib import pyplot

        width, usual = pyplot.rcParams["figure.figsize"]
        size = (width + wider, max(usual, height))
        return pyplot.figure(figsize=size, layout="constrained").subplots()
    if not isinstance(ax, Axes):
        raise TypeError(f"ax has type {type(ax).__name__}; pass one matplotlib Axes, or None")
    return ax


def literal(*names: str) -> list[str]:
    """A user's names, never read as mathtext, and shortened if they stay distinct.

    Escaping, unlike a setting on the text, also reaches shared axes and a rebuilt legend.
    """
    half = LONGEST_NAME // 2
    short = [x if len(x) <= LONGEST_NAME else f"{x[:half]}…{x[1 - half :]}" for x in names]
    shown = short if len(set(short)) == len(set(names)) else names
    return [name.replace("$", r"\$") for name in shown]


def keep_literal(texts: Iterable[Text]) -> None:
    """Make `literal` hold whatever the caller's rcParams are."""
    for text in texts:
        text.set(usetex=False, parse_math=True)


def legend(
    ax: Axes,
    handles: Iterable[Artist] | None = None,
    *,
    loc: str = "best",
    beside: bool = False,
    columns: int = 1,
) -> Legend:
    """At `loc`, or `beside` the axes, which needs a figure with room for it."""
    handles = list(handles or ax.get_legend_handles_labels()[0])
    # The search for the best place reads every point, at every redraw.
    slow = loc == "best" and any(len(line.get_path()) > MOST_VECTOR_POINTS for line in ax.lines)
    place: dict[str, Any] = {"loc": "upper left" if slow else loc}
    if beside:
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
    box = ax.legend(handles, ["."] * len(handles), fontsize="small", ncols=columns, **place)
    # Labels go in afterwards, because matplotlib drops those that start with an underscore.
    for text, handle in zip(box.get_texts(), handles, strict=True):
        text.set_text(str(handle.get_label()))
    keep_literal(box.get_texts())
    for line in box.get_lines():
        # One dot of a dense cloud is too faint to see.
        if line.get_marker() == "o":
            line.set(markersize=max(line.get_markersize(), 4), alpha=1)
    return box


def legend_clear(ax: Axes, handles: list[Artist] | None = None, *, beside: bool = False) -> None:
    """A legend that covers no data: `beside` the axes, or in room that is made above the data."""
    if beside:
        legend(ax, handles, beside=True)
        return
    frame = ax.get_window_extent()
    for columns in (4, 3, 2, 1):
        size = legend(ax, handles, loc="upper left", columns=columns).get_window_extent()
        if size.x1 < frame.x1:
            break
    # A little more than it takes now, as a layout may yet shrink the axes.
    share = min(1.1 * (frame.y1 - size.y0) / frame.height, 0.75)
    low, high = ax.dataLim.intervaly
    ax.update_datalim([(0, low + (high - low) / (1 - share))], updatex=False)
    ax.autoscale_view()


def marker(count: int) -> str:
    return "." if count <= MOST_MARKERS else ""


def named_lines(
    ax: Axes, x: HostArray, values: HostArray, names: Sequence[str], named: list[int]
) -> list[Line2D]:
    """A line for each column of `values`: coloured for those that are `named`, and else grey.

    `x` is one column for all of them, or one for each.
    """
    x = np.broadcast_to(x.reshape(len(x), -1), values.shape)
    lines = ax.plot(x[:, named], values[:, named], marker=marker(len(x)))
    for line, name in zip(lines, literal(*(names[j] for j in named)), strict=True):
        line.set_label(name)
    rest = np.delete(np.arange(len(names)), named)
    if len(rest):
        along = date2num(x) if x.dtype.kind == "M" else x  # type: ignore[no-untyped-call]
        segments = [np.column_stack([along[:, j], values[:, j]]) for j in rest]
        ax.add_collection(LineCollection(segments, colors=GREY, linewidths=0.5, zorder=1))
        ax.autoscale_view()
        lines += ax.plot([], [], color=GREY, label=f"{len(rest):,} more")
    return lines


def scatter(ax: Axes, x: HostArray, y: HostArray, **style: Any) -> Line2D:
    """Dots that get smaller and fainter as they get more numerous."""
    weight = float(np.clip((300 / max(len(x), 1)) ** 0.3, 0.15, 1))
    many = len(x) > MOST_VECTOR_POINTS
    style |= {"ms": 4 * weight, "mew": 0, "alpha": 0.8 * weight, "rasterized": many}
    return ax.plot(x, y, "o", **style)[0]


def observed(ax: Axes, x: HostArray, y: HostArray) -> Line2D:
    """The observed values. A dense cloud would hide what else is drawn, so it goes beneath."""
    many = len(x) > MOST_VECTOR_POINTS
    look = {"color": "0.6", "zorder": 0.5} if many else {"color": "0.15"}
    return scatter(ax, x, y, label="observed", **look)


def alpha_axis(ax: Axes, alphas: HostArray) -> None:
    """Logarithmic, with a linear stretch at the left if 0 must be shown."""
    ax.set_xlabel("alpha")
    positive = alphas[alphas > 0]
    if not len(positive):
        return
    if not (alphas == 0).any():
        ax.set_xscale("log")
        return
    low, high = int(np.floor(np.log10(positive.min()))), int(np.ceil(np.log10(positive.max())))
    # The stretch is as wide as one step between ticks, so that the first two do not collide.
    step = (high - low) // 7 + 1
    ax.set_xscale("symlog", linthresh=10.0**low, linscale=step)
    ax.set_xticks([0, *10.0 ** np.arange(low, high + 1, step)])
    ax.set_xticks([], minor=True)


def log_if_wide(ax: Axes, values: HostArray) -> bool:
    """Use a logarithmic y axis if the values span over a factor of 10 and none is negative."""
    positive = values[values > 0]
    wide = len(positive) > 0 and not (values < 0).any() and positive.max() > 10 * positive.min()
    if wide:
        ax.set_yscale("log", nonpositive="mask")
    return bool(wide)
