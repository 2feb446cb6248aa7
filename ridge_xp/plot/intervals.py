"""Coefficients with their confidence intervals."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes

from .._backend import HostArray
from ..core.inference.methods.auto import MethodName
from ..inputs.arguments.options import flag
from ..inputs.values.array_like import ArrayLike
from ..results.comparison import ResultLike, require_regression
from ..results.reports.wanted import Names, Wanted, term_members
from ..results.result import RidgeResult
from . import drawing
from .reading import host, read_features, read_level, read_result

MOST_SHOWN = 20
LARGE_SET = 10
"""More columns than this, if they belong together, give way to the others."""
INCHES_A_ROW = 0.2


def coefficients(
    result: ResultLike,
    *,
    level: float = 0.95,
    method: MethodName = "auto",
    keep: Names | None = None,
    drop: Names | None = None,
    features: str | int | Iterable[str | int] | ArrayLike | None = None,
    standardize: bool = False,
    target: int | str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A dot for each ridge coefficient of one fit, on a bar for its confidence interval.

    `keep` and `drop` choose the rows, as in `ridge_xp.table`. If that leaves over twenty, it
    shows those of the largest standardised effect, and large sets of dummies give way to the
    other columns. `features`, names or positions, are drawn instead, however many they are.

    `standardize` shows the change in y for one standard deviation of each column. `method` is
    that of `confidence_intervals`; only `"textbook"` centres the bar on the dot. A hollow dot
    has no finite interval.
    """
    require_regression(result, "result")
    fit, chosen = read_result(result, target)
    level, names, values = read_level(level), fit.feature_names, host(fit.coefficients)
    moments, wanted = fit._state.moments, Wanted(keep, drop)
    spread = host(moments.norms) / np.sqrt(host(moments.weight))
    if features is None:
        shown, note = _most_telling(fit, wanted, np.abs(values * spread))
    elif wanted.is_given:
        raise ValueError("features is given with keep or drop; pass features alone, or drop it")
    else:
        shown, note = read_features(features, names), ""
    scale, xlabel = np.ones(len(shown)), "coefficient"
    if flag(standardize, "standardize"):
        unit = "standard deviation" if fit.fit_intercept else "root mean square"
        unit = "within standard deviation" if fit._layout.absorbed else unit
        scale, xlabel = (
            spread[shown],
            f"change in {drawing.literal(chosen.name or 'y')[0]} per {unit}",
        )
    values = values[shown] * scale
    bounds = host(fit.confidence_intervals(level=level, method=method))[shown] * scale[:, None]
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
    ax.set_ylim(len(shown) - 0.5, -0.5)
    # A bare percent sign would start a comment under `text.usetex`.
    labels = ax.set_xlabel(f"{xlabel}, with {100 * level:g}% interval"), ax.set_ylabel(note)
    drawing.keep_literal([*labels, *ax.get_yticklabels()])
    return ax


def _most_telling(fit: RidgeResult, wanted: Wanted, effects: HostArray) -> tuple[list[int], str]:
    """At most twenty of the wanted columns, and a note on those left out.

    A formula's large terms are left out whole. Other large sets, known by names such as
    `firm_12` and `firm_13`, come last. A few unpenalised columns come first.
    """
    names, terms = fit.feature_names, term_members(fit)
    shown = wanted.positions(names, terms)
    count, notes = len(shown), list[str]()
    for term, members in sorted(terms.items(), key=lambda item: -len(item[1])):
        if len(shown) <= MOST_SHOWN or len(members) <= LARGE_SET or wanted.keep is not None:
            break
        rest = [j for j in shown if names[j] not in members]
        if 0 < len(rest) < len(shown):
            shown, notes = rest, [*notes, *drawing.literal(term)]
    if len(shown) <= MOST_SHOWN:
        return shown, f"not shown: {', '.join(notes)}" if notes else ""
    stems = np.array([re.sub(r"(_[^_]*|\[.*|\d+)$", "", names[j]) for j in shown])
    sizes = Counter(stems)
    large = np.array([sizes[stem] > LARGE_SET for stem in stems])
    with fit._library.scope():
        free = fit._library.to_host(fit._inference.unpenalised())[shown]
    first = free & (free.sum() <= LARGE_SET)
    order = np.lexsort((-effects[shown], large, ~first))[:MOST_SHOWN]
    return [shown[i] for i in order], f"{MOST_SHOWN} of {count:,} coefficients"
