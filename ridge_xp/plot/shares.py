"""Each band's share of the variance that a fit explains."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from .._backend import HostArray, load
from ..core.accuracy import safe_divisor
from ..core.factorization.contributions import contributions
from ..inputs.rows.data import require_finite_rows
from ..inputs.rows.new_rows import require_targets
from ..inputs.values.array_like import ArrayLike, LabelsLike, RowsLike
from ..inputs.values.parts import Parts, PartsLike
from ..results.comparison import ResultLike, result_of
from ..results.result import RidgeResult
from . import drawing
from .over_time import MOST_PARTS
from .reading import host, read_result, require

MOST_BARS = 30


def band_shares(
    result: ResultLike,
    X: RowsLike,
    y: ArrayLike,
    *,
    by: PartsLike | None = None,
    absorb: LabelsLike | None = None,
    target: int | str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The share of y's variance on these rows that each band explains, for each target.

    With cᵦ a band's part of `RidgeResult.contributions` and ŷ their sum, its share is
    `cov(cᵦ, 2y − ŷ) / var y`. The shares add up to `1 − var(y − ŷ) / var y`, and that of a band
    which does harm is negative. With fixed effects, y is taken less those. `by` gives other parts.

    One target has a bar for each band. Several have a stack each, and over 30 are grouped by their
    leading band. Beyond the largest, bands are summed as one.
    """
    source = "rx.select(X, y, bands=...), or a fitted RidgeCV"
    fit = require(result_of(result), "result", RidgeResult, source)
    first, chosen = read_result(fit, 0 if target is None else target)
    parts = first._parts(by)
    shares = _shares(fit, parts, X, y, absorb)
    shares = shares if target is None else shares[[chosen.position]]
    most = MOST_BARS if len(shares) == 1 else MOST_PARTS
    named = np.sort(np.argsort(-np.abs(shares).sum(axis=0), kind="stable")[:most])
    names = drawing.literal(*(str(parts.labels[j]) for j in named))
    if len(parts.labels) > most:
        names.append(f"{len(parts.labels) - most:,} more")
        shares = np.column_stack([shares[:, named], np.delete(shares, named, axis=1).sum(axis=1)])
    if len(shares) > 1:
        return _stacks(ax, shares, names, fit._layout.header.target_names)
    ax = drawing.axes(ax, height=1 + 0.22 * len(names))
    ax.barh(range(len(names)), shares[0])
    ax.set_yticks(range(len(names)), names)
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.axvline(0, **drawing.GUIDE)
    label = f"share of the variance of {drawing.literal(chosen.name or 'y')[0]}"
    drawing.keep_literal([*ax.get_yticklabels(), ax.set_xlabel(label)])
    return ax


def _shares(fit: RidgeResult, parts: Parts, X: object, y: object, absorb: object) -> HostArray:
    """(k, parts). A constant target has zeros."""
    if y is None:
        raise TypeError("y is None; pass the targets of the rows of X")
    library, coef = fit._library, fit._state.coef
    with library.scope():
        xp, data = library.xp, fit._with_levels(X, y, None, absorb)
        require_targets(data.rows.n_targets, coef.shape[1])
        require_finite_rows(data)
        each = contributions(data.rows, coef, parts.numbers, library.max_float)[:, 0, ...]
        each = each - xp.mean(each, axis=0)
        total, truth = xp.sum(each, axis=2), library.promote(load(data.rows.response))
        if fit._layout.absorbed:
            truth = truth - fit._predict(data)[:, 0, :] + total
        truth = truth - truth[0, :]
        truth = truth - xp.mean(truth, axis=0)
        squares = library.column_dots(truth, truth)[:, None]
        explained = xp.sum(each * (2 * truth - total)[:, :, None], axis=0)
        return host(xp.where(squares == 0, 0.0, explained / safe_divisor(squares)))


def _stacks(
    ax: Axes | None, shares: HostArray, names: list[str], targets: tuple[str, ...] | None
) -> Axes:
    own_figure, count = ax is None, len(shares)
    ax, few = drawing.axes(ax, wider=drawing.LEGEND_INCHES), count <= MOST_BARS
    if not few:
        shares = shares[np.lexsort((-shares.sum(axis=1), shares.argmax(axis=1)))]
    top = bottom = np.zeros(count)
    for i, (name, values) in enumerate(zip(names, shares.T, strict=True)):
        base, color = np.where(values < 0, bottom, top), f"C{i}"
        if few:
            ax.bar(range(count), values, bottom=base, color=color, label=name)
        else:
            edges = np.arange(count + 1) - 0.5
            ax.stairs(base + values, edges, baseline=base, fill=True, color=color, lw=0, label=name)
        top, bottom = top + np.maximum(values, 0), bottom + np.minimum(values, 0)
    ax.use_sticky_edges = False
    ax.axhline(0, **drawing.GUIDE)
    ax.set_xlabel("target" if few else "targets, by their leading band and then their total")
    ax.set_ylabel("share of the variance")
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    if few and targets:
        ax.set_xticks(range(count), drawing.literal(*targets), rotation=45, ha="right")
        drawing.keep_literal(ax.get_xticklabels())
    drawing.legend_clear(
        ax, [*(ax.containers if few else ax.patches)][-len(names) :], beside=own_figure
    )
    return ax
