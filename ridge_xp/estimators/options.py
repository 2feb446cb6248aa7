"""The constructor options of the linear estimators, each declared once with its default.

An option that `fit` or `select` also has is passed on to it by name.
"""

from __future__ import annotations  # `help` then shows the aliases by name.

from dataclasses import KW_ONLY

from ..core.fitting.model import Solver
from ..inputs.arguments.covariances import CovType
from ..inputs.arguments.scoring import ScoringLike
from ..inputs.arguments.splits import CVLike
from ..inputs.rows.placement import Backend
from ..inputs.values.array_like import Numbers
from .base import declares_options


@declares_options
class LinearOptions:
    """Those of regressors and classifiers alike."""

    _: KW_ONLY
    penalty_factor: Numbers | None = None
    standardize: bool = False
    solver: Solver = "auto"
    backend: Backend | None = None
    progress: bool = True


@declares_options
class RegressorOptions(LinearOptions):
    """Those of `Ridge` and `RidgeCV`."""

    _: KW_ONLY
    cov_type: CovType = "classic"
    max_lag: int | None = None
    sigma2: Numbers | None = None
    keep_residuals: bool | None = None
    formula: str | None = None
    row_data: dict[str, str] | None = None


@declares_options
class SelectionOptions:
    """Those of the regressor and the classifier that choose their alpha."""

    _: KW_ONLY
    cv: CVLike | None = None
    scoring: ScoringLike | None = None
    alpha_per_target: bool = False
    keep_predictions: bool = False
