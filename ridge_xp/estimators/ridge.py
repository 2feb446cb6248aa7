"""The regressors `Ridge` and `RidgeCV`, which carry the whole result and take formulas."""

from __future__ import annotations  # `help` then shows the aliases by name.

from typing import Any, Self

import numpy as np

from .._backend import Array
from ..functions import TrainingData
from ..inputs.formulas import column_or
from ..inputs.rows.options import ROW_OPTIONS
from ..inputs.values.array_like import ArrayLike, LabelsLike, Numbers, RowsLike
from ..inputs.values.arrays import copied
from ..results.result import RidgeResult
from ..training import Training
from .base import RegressorMixin, declares_options, forwarded
from .formulas import TakesFormula
from .incremental import extended
from .linear import PerRow, Selecting, result_value
from .options import RegressorOptions, SelectionOptions, SolverHints


class _Regressor(RegressorMixin, TakesFormula, RegressorOptions):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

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
        absorb: LabelsLike | str | None = None,
    ) -> Self:
        """Fit the model, forgetting any earlier rows. The arguments are those of `ridge_xp.fit`.

        With a formula, X is the raw frame, y may be left out, and per-row data may name a column.
        """
        given = locals()
        rows = self._rows(**{name: given[name] for name in ROW_OPTIONS})
        formula = None
        if self.formula is not None:
            formula, X, y, rows = self._read(X, y, rows)
        self._training = self._train(X, y, rows | self._options_with(formula), formula)
        return self

    def partial_fit(
        self, X: TrainingData, y: ArrayLike | None = None, sample_weight: PerRow | float = None
    ) -> Self:
        """Add rows, batches or `Moments` to all that came before.

        The solve waits until a result is read. Only moments are kept, so the covariance is the
        classic one, and alpha is chosen by GCV or REML.
        """
        formula, X, y, weight = self._next_rows(X, y, sample_weight)
        earlier = self._training if self.__sklearn_is_fitted__() else None
        options = copied(self._options_with(formula))
        self._training = extended(earlier, formula, X, y, weight, options)
        return self

    coefficients: Array = result_value("coefficients")
    intercept: Array = result_value("intercept")
    r_squared: Array = result_value("r_squared")
    r_squared_adj: Array = result_value("r_squared_adj")
    r_squared_within: Array = result_value("r_squared_within")
    mse: Array = result_value("mse")
    edf: Array = result_value("edf")
    df_residual: Array = result_value("df_residual")
    residuals: Array = result_value("residuals")
    fixed_effects: dict[str, Any] = result_value("fixed_effects")
    n_samples = result_value("n_samples")
    n_features: int = result_value("n_features")

    standard_errors = forwarded(RidgeResult.standard_errors)
    covariance_matrix = forwarded(RidgeResult.covariance_matrix)
    t_statistics = forwarded(RidgeResult.t_statistics)
    p_values = forwarded(RidgeResult.p_values)
    confidence_intervals = forwarded(RidgeResult.confidence_intervals)
    bias = forwarded(RidgeResult.bias)
    wald_test = forwarded(RidgeResult.wald_test)
    predict_variance = forwarded(RidgeResult.predict_variance)
    predict_interval = forwarded(RidgeResult.predict_interval)
    contributions = forwarded(RidgeResult.contributions)
    leverage = forwarded(RidgeResult.leverage)
    score_targets = forwarded(RidgeResult.score_targets)
    coef_table = forwarded(RidgeResult.coef_table)
    summary = forwarded(RidgeResult.summary)

    def predict(self, X: RowsLike, *, absorb: LabelsLike | None = None) -> Array:
        """(rows, targets). The columns of a data frame are matched by name."""
        self._require_width(X)
        return self.result_.predict(X, absorb=absorb)

    def score(
        self,
        X: RowsLike,
        y: ArrayLike | None = None,
        sample_weight: PerRow | float = None,
        *,
        absorb: LabelsLike | None = None,
    ) -> float:
        """R², averaged over targets. With a formula, y may be left out."""
        self._require_width(X)
        targets: Any = y
        weight: Any = sample_weight
        if (formula := self._trained.formula) is not None:
            weight = column_or(sample_weight, "sample_weight", X)
            targets = formula.targets(X, y, weight, scoring=True)
        scores = self.result_.score_targets(X, targets, sample_weight=weight, absorb=absorb)
        values = self.result_._library.to_host(scores)
        scored = ~np.isnan(values)  # A target with no rows has no score.
        return float((values[scored] if scored.any() else values).mean())


@declares_options
class Ridge(_Regressor, SolverHints):
    """Ridge regression with inference. The options are those of `ridge_xp.fit`.

    After `fit`, `result_` is the `RidgeResult`, whose statistics and tests are also here.
    `positive=True` is `bounds=(0, None)`. For `formula`, `row_data` and `unseen`, see
    `from_formula`. scikit-learn's `copy_X`, `max_iter`, `tol` and `random_state` have no effect,
    and the names of its iterative solvers stand for "auto".
    """

    alpha: Numbers = 1.0
    fit_intercept: bool = True

    @classmethod
    def _of(cls, result: RidgeResult, options: dict[str, Any]) -> Self:
        """An estimator that has `result`, a single fit with these options, as its own."""
        model = cls(float(result._library.to_host(result._state.alpha)[0, 0]), **options)
        model._training = Training(result, formula=result._layout.formula)
        return model


@declares_options
class RidgeCV(Selecting, _Regressor, SelectionOptions):
    """Ridge regression that chooses its alpha. The options are those of `ridge_xp.select`.

    After `fit`, `selection_` is the `Selection` and `result_` is the fit at the best alpha.
    `store_cv_results` keeps `cv_results_`, and scikit-learn's `gcv_mode` has no effect. For
    `positive` and the options of formulas, see `Ridge`.
    """

    alphas: Numbers | None = None
    fit_intercept: bool = True
