"""What ridge does to variance and bias on a design."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ..inputs.arguments.options import choice
from ..inputs.values.array_like import Numbers
from ..results.variance import VarianceAnalysis
from . import drawing
from .reading import host, read_target, require

MOST_ALPHAS = 6
KINDS = {
    "coefficient": ("coef_variance", "variance of the coefficient"),
    "fitted": ("fitted_variance", "variance of the fitted values"),
}


def _read_analysis(value: object) -> VarianceAnalysis:
    analysis = require(
        value, "analysis", VarianceAnalysis, "rx.variance_analysis(X, alpha, sigma2)"
    )
    if analysis.eigenvalues.ndim > 1:
        raise ValueError("analysis is a batch from jax.vmap; pass one, made with a grid of alphas")
    return analysis


def variance_by_direction(
    analysis: VarianceAnalysis, *, kind: str = "coefficient", ax: Axes | None = None
) -> Axes:
    """Ridge beside least squares along each eigenvector of X'X.

    `kind` is the variance of the `"coefficient"` or of the `"fitted"` values. Of a grid, up to
    six positive alphas are drawn, evenly spaced in it from the smallest to the largest.
    """
    analysis = _read_analysis(analysis)
    attribute, label = KINDS[choice(kind, "kind", KINDS)]
    plain = host(getattr(analysis.least_squares, attribute))
    alphas, first = np.unique(host(analysis.alpha), return_index=True)
    # Zero is least squares, which is drawn anyway.
    alphas, first = alphas[alphas > 0], first[alphas > 0]
    picks = np.linspace(0, len(alphas) - 1, min(len(alphas), MOST_ALPHAS)).round().astype(int)
    ridge = np.atleast_2d(host(getattr(analysis, attribute)))[first[picks]]

    own_figure = ax is None
    ax = drawing.axes(ax, wider=drawing.LEGEND_INCHES)
    marker = drawing.marker(len(plain))
    # On top and dashed, because a small alpha draws the same line.
    ax.plot(plain, "k--", marker=marker, zorder=3, label="least squares")
    for alpha, values in zip(alphas[picks], ridge, strict=True):
        ax.plot(values, marker=marker, label=f"ridge, alpha = {alpha:.3g}")
    if not drawing.log_if_wide(ax, np.append(plain, ridge)):
        # From zero, so that heights compare as ratios.
        ax.update_datalim([(0, 0)])
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="direction (eigenvector of X'X)", ylabel=label)
    drawing.legend(ax, beside=own_figure)
    return ax


def bias_variance(
    analysis: VarianceAnalysis, beta: Numbers, *, target: int | None = None, ax: Axes | None = None
) -> Axes:
    """Squared bias, variance and their sum, the risk, against a grid of alphas.

    Each is summed over the coefficients, whose true values are `beta`: (features,), or
    (targets, features) with a `target`.
    """
    analysis = _read_analysis(analysis)
    alphas = host(analysis.alpha)
    if alphas.ndim == 0:
        raise ValueError("analysis has one alpha; make it with a grid, such as logspace(-2, 4)")
    order = np.argsort(alphas)
    bias = host(analysis.bias(beta))
    bias = bias.reshape(len(alphas), -1, bias.shape[-1])
    index = read_target(target, bias.shape[1], "beta")
    squared_bias = (bias[order, index] ** 2).sum(axis=1)
    alphas, variance = alphas[order], host(analysis.coef_variance).sum(axis=1)[order]
    risk, plain = squared_bias + variance, host(analysis.least_squares.risk(beta)).flat[index]
    best = np.argmin(risk)

    ax = drawing.axes(ax)
    drawing.alpha_axis(ax, alphas)
    marker = drawing.marker(len(alphas))
    ax.plot(alphas, squared_bias, marker=marker, label="squared bias")
    ax.plot(alphas, variance, marker=marker, label="variance")
    ax.plot(alphas, risk, "k", marker=marker, label="risk (their sum)")
    ax.axhline(plain, label="risk of least squares", **drawing.GUIDE)
    label = f"lowest risk, alpha = {alphas[best]:.3g}"
    ax.plot(alphas[best], risk[best], "o", color="C3", markersize=5, label=label)
    if risk[best] > 0 and drawing.log_if_wide(ax, np.append(risk, plain)):
        # Each part falls without limit at one end, which would flatten the sum.
        ax.set_ylim(risk[best] / 30, 2 * max(risk.max(), plain))
    ax.set_ylabel("expected squared error of the coefficients")
    drawing.legend(ax)
    return ax
