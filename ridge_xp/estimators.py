"""The scikit-learn estimators, which keep their options and call `fit` or `select`."""

from __future__ import annotations  # `help` then shows the aliases by name.

from collections.abc import Callable
from copy import copy
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeAlias, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metadata_routing import get_routing_for_object

from . import functions
from ._backend import Array, HostArray
from .core.fitting.model import Solver
from .functions import TrainingData
from .inputs.arguments.covariances import CovType
from .inputs.arguments.scoring import ScoringLike
from .inputs.arguments.splits import CVLike
from .inputs.formulas import Formula, column_or, names_columns, read_formula
from .inputs.rows.data import MODEL_OPTIONS, ROW_OPTIONS, require_width
from .inputs.rows.placement import Backend
from .inputs.values.array_like import ArrayLike, Numbers, RowsLike
from .inputs.values.arrays import copied
from .results.moments import Moments
from .results.result import RidgeResult
from .results.selection import Selection
from .training import Training, extended

P = ParamSpec("P")
T = TypeVar("T")
PerRow: TypeAlias = ArrayLike | str | None
"""Per-row data, or with a formula the name of a column."""

if TYPE_CHECKING:

    class _Estimator:
        """What scikit-learn supplies. Its own classes have no types, and allow any attribute."""

        def __init__(self, **params: object) -> None: ...
        def get_params(self, deep: bool = True) -> dict[str, Any]: ...
        def set_params(self, **params: object) -> Self: ...
        def set_fit_request(self, **requests: bool | str | None) -> Self: ...
        def set_partial_fit_request(self, **requests: bool | str | None) -> Self: ...
        def set_score_request(self, **requests: bool | str | None) -> Self: ...
        def get_metadata_routing(self) -> Any: ...
        def __sklearn_tags__(self) -> Any: ...

else:

    class _Estimator(RegressorMixin, BaseEstimator):
        pass


def _method(
    method: Callable[Concatenate[RidgeResult, P], T],
) -> Callable[Concatenate[_Regressor, P], T]:
    @wraps(method)
    def forward(self: _Regressor, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return method(self.result_, *args, **kwargs)

    return forward


def _value(name: str) -> Any:
    """A property that reads the value of this name from `result_`."""
    return property(
        lambda self: getattr(self.result_, name), doc=getattr(RidgeResult, name).__doc__
    )


class _Regressor(_Estimator):
    fit_intercept: bool
    penalty_factor: Numbers | None
    standardize: bool
    solver: Solver
    cov_type: CovType
    max_lag: int | None
    sigma2: Numbers | None
    keep_residuals: bool | None
    backend: Backend | None
    progress: bool
    formula: str | None
    row_data: dict[str, str] | None
    _training: Training
    _OPTIONS: tuple[str, ...]
    _solve: Callable[..., RidgeResult | Selection]

    def __sklearn_is_fitted__(self) -> bool:
        return "_training" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.input_tags.sparse = True
        tags.target_tags.required = self.formula is None
        return tags

    def get_metadata_routing(self) -> Any:
        """The per-row data to route here. Unless it is set, `groups` is what `cv` asks for."""
        request = super().get_metadata_routing()
        if request.fit.requests["groups"] is None:
            splitter = get_routing_for_object(getattr(self, "cv", None))
            wanted = splitter.split.requests.get("groups", False)
            # Groups are also the default clusters, so then the user must say which is meant.
            if wanted or self._options(None)["cov_type"] not in ("cluster", "CR1"):
                request.fit.add_request(param="groups", alias=wanted)
        return request

    @property
    def _trained(self) -> Training:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first")
        return self._training

    def _options(self, formula: Formula | None) -> dict[str, Any]:
        options = {name: getattr(self, name) for name in self._OPTIONS}
        return (
            options if formula is None or formula.intercept else options | {"fit_intercept": False}
        )

    def _rows(self, data: object, **given: object) -> dict[str, Any]:
        """The per-row data of a fit. With a formula, a string names a column of `data`."""
        named = self.row_data or {}
        if not isinstance(named, dict) or not set(named) <= set(ROW_OPTIONS):
            raise ValueError(f"row_data is {named!r}; pass a dict whose keys are in {ROW_OPTIONS}")
        if self.formula is None:
            if named:
                raise ValueError(
                    "row_data names columns, which needs a formula; set one or drop it"
                )
            return given
        rows = named | {name: x for name, x in given.items() if x is not None}
        return {name: column_or(x, name, data) for name, x in rows.items()}

    def fit(
        self,
        X: TrainingData,
        y: ArrayLike | None = None,
        sample_weight: PerRow | float = None,
        *,
        groups: PerRow = None,
        clusters: PerRow = None,
        time: PerRow = None,
        error_cov: PerRow = None,
    ) -> Self:
        """Fit the model, forgetting any earlier rows. The arguments are those of `ridge_xp.fit`.

        With a formula, X is the raw frame, y may be left out, and per-row data may name a column.
        """
        rows = self._rows(
            X,
            sample_weight=sample_weight,
            groups=groups,
            clusters=clusters,
            time=time,
            error_cov=error_cov,
        )
        formula = None
        if self.formula is not None:
            weight = rows.get("sample_weight")
            formula, X, y = read_formula(self.formula, X, y, weight, bool(self.fit_intercept))
        outcome = self._solve(X, y, **rows, **self._options(formula))
        self._training = Training(outcome, formula=formula)
        return self

    def partial_fit(
        self, X: TrainingData, y: ArrayLike | None = None, sample_weight: PerRow | float = None
    ) -> Self:
        """Add rows, batches or `Moments` to all that came before.

        The solve waits until a result is read. Only moments are kept, so the covariance is the
        classic one, and alpha is chosen by GCV or REML.
        """
        earlier = self._training if self.__sklearn_is_fitted__() else None
        rows = self._rows(X, sample_weight=sample_weight)
        for name in rows.keys() - {"sample_weight"}:
            raise ValueError(
                f"partial_fit keeps only moments; drop {name} from row_data, or use fit"
            )
        formula, weight = None, rows.get("sample_weight")
        if earlier is not None:
            _require_width(self, X)
            formula = earlier.formula
            if self.formula != (formula and formula.text):
                raise ValueError(
                    "formula has changed since the earlier rows; call fit to start again"
                )
            if formula is not None:
                X, y = formula.design(X, weight, fitting=True), formula.targets(X, y, weight)
        elif self.formula is not None:
            formula, X, y = read_formula(self.formula, X, y, weight, bool(self.fit_intercept))
        options = copied(self._options(formula))
        self._training = extended(earlier, formula, X, y, weight, options)
        return self

    @classmethod
    def from_formula(cls, formula: str, data: RowsLike, **options: Any) -> Self:
        """A model fitted to `"y ~ x + C(region)"`, which predicts from a raw data frame.

        A level's coefficient is by default its difference from the average over levels.
        `options` are those of the constructor and of `fit`; per-row data may be a column's name.
        The model keeps the formula as `formula`, and those names as `row_data`, for later fits.
        """
        rows = {name: options.pop(name, None) for name in ROW_OPTIONS}
        named = {name: x for name, x in rows.items() if names_columns(x, name)}
        model = cls(**{"formula": formula, "row_data": named or None} | options).fit(data, **rows)
        if not model.result_.fit_intercept and options.get("fit_intercept"):
            raise ValueError("fit_intercept is True but formula removes the intercept; drop either")
        model.set_params(fit_intercept=model.result_.fit_intercept)
        return model

    @property
    def result_(self) -> RidgeResult:
        """The fit. Its values and methods are also on the estimator."""
        return self._trained.result

    @property
    def moments_(self) -> Moments:
        """The moments of all the rows so far."""
        return self._trained.all_moments()

    coef_: Array = _value("coefficients")
    intercept_: Array = _value("intercept")
    solver_: str = _value("solver")

    @property
    def n_features_in_(self) -> int:
        return self._trained.n_features

    @property
    def feature_names_in_(self) -> HostArray:
        """The column names, if X was a data frame."""
        names = self._trained.header.names
        if names is None:
            raise AttributeError("feature_names_in_ exists only after a fit on a data frame")
        return np.array(names, dtype=object)

    coefficients: Array = _value("coefficients")
    intercept: Array = _value("intercept")
    r_squared: Array = _value("r_squared")
    r_squared_adj: Array = _value("r_squared_adj")
    mse: Array = _value("mse")
    edf: Array = _value("edf")
    df_residual: Array = _value("df_residual")
    residuals: Array = _value("residuals")
    n_samples = _value("n_samples")
    n_features: int = _value("n_features")

    standard_errors = _method(RidgeResult.standard_errors)
    covariance_matrix = _method(RidgeResult.covariance_matrix)
    t_statistics = _method(RidgeResult.t_statistics)
    p_values = _method(RidgeResult.p_values)
    confidence_intervals = _method(RidgeResult.confidence_intervals)
    bias = _method(RidgeResult.bias)
    wald_test = _method(RidgeResult.wald_test)
    predict_variance = _method(RidgeResult.predict_variance)
    predict_interval = _method(RidgeResult.predict_interval)
    leverage = _method(RidgeResult.leverage)
    score_targets = _method(RidgeResult.score_targets)
    coef_table = _method(RidgeResult.coef_table)
    summary = _method(RidgeResult.summary)

    def predict(self, X: RowsLike) -> Array:
        """(rows, targets). The columns of a data frame are matched by name."""
        _require_width(self, X)
        return self.result_.predict(X)

    def score(
        self, X: RowsLike, y: ArrayLike | None = None, sample_weight: PerRow | float = None
    ) -> float:
        """R², averaged over targets. With a formula, y may be left out."""
        _require_width(self, X)
        targets: Any = y
        weight: Any = sample_weight
        if (formula := self._trained.formula) is not None:
            weight = column_or(sample_weight, "sample_weight", X)
            targets = formula.targets(X, y, weight, scoring=True)
        scores = self.result_.score_targets(X, targets, sample_weight=weight)
        return float(self.result_._library.to_host(scores).mean())

    def to_backend(self, backend: str) -> Self:
        """A fitted copy in `"numpy"`, `"jax"`, `"torch"` or `"cupy"`."""
        twin = copy(self)
        twin._training = self._trained.to_backend(backend)
        return twin


def _require_width(model: _Regressor, X: object) -> None:
    """The result's own check, in the words that scikit-learn expects from this estimator."""
    if isinstance(X, np.ndarray) and X.ndim == 2:
        require_width(X.shape[1], model.n_features_in_, type(model).__name__)


class Ridge(_Regressor):
    """Ridge regression with inference. The options are those of `ridge_xp.fit`.

    After `fit`, `result_` is the `RidgeResult`, whose values and methods are also here.
    For `formula` and `row_data`, see `from_formula`.
    """

    alpha: Numbers
    _OPTIONS = ("alpha", *MODEL_OPTIONS)
    _solve = staticmethod(functions.fit)

    def __init__(
        self,
        alpha: Numbers = 1.0,
        fit_intercept: bool = True,
        *,
        penalty_factor: Numbers | None = None,
        standardize: bool = False,
        solver: Solver = "auto",
        cov_type: CovType = "classic",
        max_lag: int | None = None,
        sigma2: Numbers | None = None,
        keep_residuals: bool | None = None,
        backend: Backend | None = None,
        progress: bool = True,
        formula: str | None = None,
        row_data: dict[str, str] | None = None,
    ) -> None:
        _store(self, locals())

    @classmethod
    def _of(cls, result: RidgeResult, options: dict[str, Any]) -> Self:
        """An estimator that has `result`, a single fit with these options, as its own."""
        model = cls(float(result._library.to_host(result._state.alpha)[0, 0]), **options)
        model._training = Training(result, formula=result._layout.formula)
        return model


class RidgeCV(_Regressor):
    """Ridge regression that chooses its alpha. The options are those of `ridge_xp.select`.

    After `fit`, `selection_` is the `Selection` and `result_` is the fit at the best alpha.
    For `formula` and `row_data`, see `from_formula`.
    """

    alphas: Numbers | None
    cv: CVLike | None
    scoring: ScoringLike | None
    alpha_per_target: bool
    _OPTIONS = ("alphas", "cv", "scoring", "alpha_per_target", *MODEL_OPTIONS)
    _solve = staticmethod(functions.select)

    def __init__(
        self,
        alphas: Numbers | None = None,
        fit_intercept: bool = True,
        *,
        cv: CVLike | None = None,
        scoring: ScoringLike | None = None,
        alpha_per_target: bool = False,
        penalty_factor: Numbers | None = None,
        standardize: bool = False,
        solver: Solver = "auto",
        cov_type: CovType = "classic",
        max_lag: int | None = None,
        sigma2: Numbers | None = None,
        keep_residuals: bool | None = None,
        backend: Backend | None = None,
        progress: bool = True,
        formula: str | None = None,
        row_data: dict[str, str] | None = None,
    ) -> None:
        _store(self, locals())

    @property
    def selection_(self) -> Selection:
        """The scores of all the alphas."""
        selection = self._trained.solved()
        assert isinstance(selection, Selection)
        return selection

    @property
    def alpha_(self) -> Array:
        """The chosen alpha, or one for each target."""
        return self.selection_.alpha

    alpha = alpha_

    @property
    def alphas_(self) -> Array:
        """The alphas that were tried."""
        return self.selection_.alphas

    @property
    def cv_scores_(self) -> Array:
        """(alphas, targets); lower is better."""
        return self.selection_.scores


def _store(estimator: _Regressor, arguments: dict[str, Any]) -> None:
    estimator.__dict__.update((name, value) for name, value in arguments.items() if name != "self")
