"""Figures, drawn with matplotlib. Each function takes `ax=None` and returns the axes."""

from .._backend import require_extra

require_extra("matplotlib", "plot", "ridge_xp.plot")

# ruff: noqa: E402
from .diagnostics import residuals
from .intervals import coefficients
from .over_time import contributions, rolling_coefficients
from .paths import coefficient_path
from .prediction import predictions
from .selection import selection_curve
from .shares import band_shares
from .variance import bias_variance, variance_by_direction

__all__ = [
    "band_shares",
    "bias_variance",
    "coefficient_path",
    "coefficients",
    "contributions",
    "predictions",
    "residuals",
    "rolling_coefficients",
    "selection_curve",
    "variance_by_direction",
]
