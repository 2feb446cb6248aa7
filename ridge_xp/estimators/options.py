"""The constructor options of the linear estimators, each declared once with its default.

An option that `fit` or `select` also has is passed on to it by name.
"""

from __future__ import annotations  # `help` then shows the aliases by name.

from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Any, Literal, TypeAlias

from ..core.fitting.model import Solver
from ..inputs.arguments.bounds import BoundsLike
from ..inputs.arguments.covariances import CovType
from ..inputs.arguments.selection.scoring import ScoringLike
from ..inputs.arguments.selection.splits import CVLike
from ..inputs.formulas import Unseen
from ..inputs.rows.missing import Missing
from ..inputs.rows.placement import Backend
from ..inputs.values.array_like import Numbers
from ..inputs.values.parts import PartsLike
from .base import declares_options

IterativeSolver: TypeAlias = Literal["lbfgs", "lsqr", "sag", "saga", "sparse_cg"]
"""scikit-learn's names. Each stands for "auto", which iterates only where that is faster."""


@declares_options
class LinearOptions:
    """Those of regressors and classifiers alike."""

    _: KW_ONLY
    penalty_factor: Numbers | None = None
    prior_mean: Numbers | None = None
    bounds: BoundsLike | None = None
    positive: bool = False
    standardize: bool = False
    solver: Solver | IterativeSolver = "auto"
    missing: Missing = "raise"
    backend: Backend | None = None
    progress: bool = True
    formula: str | None = None
    row_data: dict[str, str] | None = None
    unseen: Unseen = "raise"


@declares_options
class RegressorOptions(LinearOptions):
    """Those of `Ridge` and `RidgeCV`."""

    _: KW_ONLY
    cov_type: CovType = "classic"
    max_lag: int | None = None
    sigma2: Numbers | None = None
    keep_residuals: bool | None = None


@declares_options
class ClassifierOptions(LinearOptions):
    """Those of `RidgeClassifier` and `RidgeClassifierCV`."""

    _: KW_ONLY
    class_weight: Mapping[Any, float] | Literal["balanced"] | None = None


@declares_options
class SolverHints:
    """scikit-learn's settings for one fit. They have no effect.

    X is never changed, nothing is random, and every solve is as accurate as the data allows.
    """

    _: KW_ONLY
    copy_X: bool = True
    max_iter: int | None = None
    tol: float = 1e-4
    random_state: object = None


@declares_options
class SelectionOptions:
    """Those of the regressor and the classifier that choose their alpha."""

    _: KW_ONLY
    cv: CVLike | None = None
    scoring: ScoringLike | None = None
    alpha_per_target: bool = False
    store_cv_results: bool = False
    gcv_mode: Literal["auto", "svd", "eigen"] | None = None  # scikit-learn's; it has no effect.
    bands: PartsLike | None = None
    n_candidates: int | None = None
    keep_predictions: bool = False
