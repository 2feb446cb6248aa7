"""The keywords of a fit, and which of them are per-row data."""

from typing import Any, NamedTuple


class Options(NamedTuple):
    """The keywords that `fit`, `path` and `select` share, as the user gave them.

    `Keywords` has the type of each.
    """

    fit_intercept: Any = True
    penalty_factor: Any = None
    prior_mean: Any = None
    bounds: Any = None
    standardize: Any = False
    solver: Any = "auto"
    cov_type: Any = "classic"
    max_lag: Any = None
    sigma2: Any = None
    keep_residuals: Any = None
    missing: Any = "raise"
    backend: Any = None
    progress: Any = True
    sample_weight: Any = None
    groups: Any = None
    clusters: Any = None
    time: Any = None
    error_cov: Any = None
    absorb: Any = None


MODEL_OPTIONS = Options._fields[: Options._fields.index("sample_weight")]
"""Those that are not per-row data."""
ROW_OPTIONS = Options._fields[len(MODEL_OPTIONS) :]
BATCH_KEYS = tuple(name for name in ROW_OPTIONS if name != "absorb")
"""The per-row data that a batch may hold."""
LABEL_OPTIONS = ("groups", "clusters", "time")
"""The per-row data that holds labels rather than numbers."""
