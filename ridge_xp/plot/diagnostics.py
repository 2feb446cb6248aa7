"""Residual diagnostics."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from .._backend import HostArray, library_of
from .._backend.on_host.distributions import normal_quantile
from ..inputs.arguments.options import choice
from ..inputs.values.array_like import ArrayLike, LabelsLike, RowsLike
from ..inputs.values.frames import require_same_index
from ..results.comparison import ResultLike
from ..results.result import RidgeResult
from . import drawing
from .reading import host, per_row, read_result, read_rows

LABELS = {
    "fitted": ("fitted value", "residual"),
    "scale": ("fitted value", "root of the absolute standardised residual"),
    "qq": ("normal quantile", "standardised residual"),
    "leverage": ("leverage", "standardised residual"),
}
ROWS_A_BIN = 15
MOST_BINS = 12


def residuals(
    result: ResultLike,
    X: RowsLike,
    y: ArrayLike,
    *,
    kind: str = "fitted",
    sample_weight: ArrayLike | float | None = None,
    absorb: LabelsLike | None = None,
    target: int | str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """One diagnostic of a fit's residuals, `√w (y − ŷ)`. Rows that it drops are left out.

    - `"fitted"`: against the fitted values, for any rows.
    - `"scale"`: the root of their standardised size, against the fitted values.
    - `"qq"`: standardised and sorted, against normal quantiles.
    - `"leverage"`: standardised, against leverage.

    The last three need the rows and weights of the fit, and no fixed effects. `absorb` is that
    of `predict`.
    """
    fit, chosen = read_result(result, target)
    xlabel, ylabel = LABELS[choice(kind, "kind", LABELS)]
    require_same_index({"X": X, "y": y, "sample_weight": sample_weight})
    rows = read_rows(fit, X, absorb, sample_weight)
    x = host(rows.values)
    observed, _ = per_row(y, "y", len(x), chosen, rows.weight, fit._layout.header.drops_missing)
    weight = np.ones(len(x)) if rows.weight is None else host(rows.weight)
    used = (weight > 0) & ~np.isnan(observed - x)
    x, values = x[used], (np.sqrt(weight) * (observed - x))[used]
    if kind != "fitted":
        # The mean training weight would hide that the fit's weights were left out.
        given = 1.0 if sample_weight is None else sample_weight
        leverage = host(fit.leverage(X, sample_weight=given))[used]
        values = _standardise(fit, values, leverage)
        known = ~np.isnan(values)
        x, values = (leverage if kind == "leverage" else x)[known], values[known]
    elif sample_weight is not None:
        ylabel = "weighted residual"
    if kind == "qq":
        x, values = normal_quantile((np.arange(len(x)) + 0.5) / len(x)), np.sort(values)
    elif kind == "scale":
        values = np.sqrt(np.abs(values))

    ax = drawing.axes(ax)
    drawing.scatter(ax, x, values)
    if kind == "qq":
        ax.axline((0, 0), slope=1, **drawing.GUIDE)
    elif kind != "scale":
        ax.axhline(0, **drawing.GUIDE)
    if kind in ("fitted", "scale"):
        _trend(ax, x, values)
    ax.set(xlabel=xlabel, ylabel=ylabel)
    return ax


def _standardise(fit: RidgeResult, values: HostArray, leverage: HostArray) -> HostArray:
    """Divide by `√(σ̂² c (1 − h))`, where c makes the `c (1 − h)` add up to `df_residual`.

    The exact share is the diagonal of (I − H)², which has that sum. At α = 0 they are the same.
    """
    edf, n = host(fit.edf).item(), int(fit.n_samples)
    if len(values) != n or not np.isclose(leverage.sum(), edf, rtol=0.02, atol=1e-6):
        raise ValueError(
            f"X and sample_weight are not those of the fit ({len(values):,} rows with total "
            f"leverage {leverage.sum():.4g}, against {n:,} and {edf:.4g}); pass the training rows "
            "and their weights, or use kind='fitted'"
        )
    noise, free = fit.mse, 1 - leverage
    # A row of leverage 1 has a residual of 0 whatever its error.
    known = free > 16 * library_of(noise).eps(noise.dtype)
    if not (host(noise) > 0 and known.any()):
        raise ValueError(
            "result fits y exactly, which leaves no noise to standardise the residuals by; "
            "use a larger alpha, or kind='fitted'"
        )
    share = np.where(known, free, np.nan) * host(fit.df_residual) / free[known].sum()
    return np.asarray(values / np.sqrt(host(noise) * share))


def _trend(ax: Axes, x: HostArray, values: HostArray) -> None:
    """Means over bins of equal count, if there are rows enough for three."""
    count = min(len(x) // ROWS_A_BIN, MOST_BINS)
    if count >= 3:
        bins = np.array_split(np.argsort(x), count)
        means = np.array([(x[rows].mean(), values[rows].mean()) for rows in bins])
        ax.plot(*means.T, color="C3", label="binned mean")
        drawing.legend(ax)
