"""The regressors `Ridge` and `RidgeCV`, which carry the whole result and take formulas."""

from __future__ import annotations  # `help` then shows the aliases by name.

from typing import Any, Self, get_args

from .._backend import Array
from ..functions import TrainingData
from ..inputs.arguments.options import choice
from ..inputs.arguments.penalty import free_columns
from ..inputs.formulas import Formula, Unseen, column_or, names_columns, read_formula
from ..inputs.rows.data import ROW_OPTIONS
from ..inputs.values.array_like import ArrayLike, LabelsLike, Numbers, RowsLike
from ..inputs.values.arrays import copied
from ..results.result import RidgeResult
from ..training import Training, extended
from .base import RegressorMixin, declares_options, forwarded
from .linear import Linear, PerRow, Selecting, result_value
from .options import RegressorOptions, SelectionOptions, SolverHints


class _Regressor(RegressorMixin, Linear, RegressorOptions):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.required = self.formula is None
        return tags

    def _options_with(self, formula: Formula | None) -> dict[str, Any]:
        keeps_intercept = formula is None or formula.intercept
        return self._options() | ({} if keeps_intercept else {"fit_intercept": False})

    def _rows(self, **given: object) -> dict[str, Any]:
        """The per-row data of a fit. With a formula, a string names a column."""
        named = self.row_data or {}
        if choice(self.unseen, "unseen", get_args(Unseen)) != "raise" and self.formula is None:
            raise ValueError("unseen is for the categories of a formula; set one or drop it")
        if not isinstance(named, dict) or not set(named) <= set(ROW_OPTIONS):
            raise ValueError(f"row_data is {named!r}; pass a dict whose keys are in {ROW_OPTIONS}")
        if self.formula is None:
            if named:
                raise ValueError(
                    "row_data names columns, which needs a formula; set one or drop it"
                )
            return given
        return named | {name: x for name, x in given.items() if x is not None}

    def _read(self, data: Any, y: Any, given: dict[str, Any]) -> tuple[Any, Any, Any, Any]:
        """The formula fitted to `data`, then X, y and the per-row data."""
        assert self.formula is not None
        rows = {name: column_or(x, name, data) for name, x in given.items()}
        weight, intercept = rows.get("sample_weight"), bool(self.fit_intercept)
        formula, X, y = read_formula(self.formula, data, y, weight, intercept, given)
        if formula.absorbed:
            named = names_columns(given.get("absorb"), "absorb", data)
            rows["absorb"] = formula.labels(data, None if named else rows.get("absorb"))
        if self.unseen == "mean":
            formula = formula.averaging(free_columns(self.penalty_factor, X))
        return formula, X, y, rows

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
        self._require_no_results_by_row()
        earlier = self._training if self.__sklearn_is_fitted__() else None
        rows = self._rows(sample_weight=sample_weight)
        for name in rows.keys() - {"sample_weight"}:
            raise ValueError(
                f"partial_fit keeps only moments; drop {name} from row_data, or use fit"
            )
        formula, weight = None, rows.get("sample_weight")
        if earlier is not None:
            self._require_width(X)
            formula = earlier.formula
            if self.formula != (formula and formula.text):
                raise ValueError(
                    "formula has changed since the earlier rows; call fit to start again"
                )
            if formula is not None:
                weight = column_or(weight, "sample_weight", X)
                X, y = formula.design(X, weight, fitting=True), formula.targets(X, y, weight)
        elif self.formula is not None:
            formula, X, y, rows = self._read(X, y, rows)
            weight = rows.get("sample_weight")
        if formula is not None and formula.absorbed:
            raise ValueError(
                "partial_fit keeps only moments, which cannot hold fixed effects; use fit"
            )
        options = copied(self._options_with(formula))
        self._training = extended(earlier, formula, X, y, weight, options)
        return self

    @classmethod
    def from_formula(cls, formula: str, data: RowsLike, **options: Any) -> Self:
        """A model fitted to `"y ~ x + C(region)"`, which predicts from a raw data frame.

        A level's coefficient is by default its difference from the average over levels.
        `"y ~ x | firm + year"` absorbs fixed effects. With `unseen="mean"`, a new level of a
        penalised category is predicted as the average level, and is otherwise an error.
        `options` are those of the constructor and of `fit`; per-row data may be a column's name.
        The model keeps the formula as `formula`, and those names as `row_data`, for later fits.
        """
        rows = {name: options.pop(name, None) for name in ROW_OPTIONS}
        named = {name: x for name, x in rows.items() if names_columns(x, name, data)}
        model = cls(**{"formula": formula, "row_data": named or None} | options).fit(data, **rows)
        if model.result_._layout.absorbed:
            return model
        if not model.result_.fit_intercept and options.get("fit_intercept"):
            raise ValueError("fit_intercept is True but formula removes the intercept; drop either")
        model.set_params(fit_intercept=model.result_.fit_intercept)
        return model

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
        return float(self.result_._library.to_host(scores).mean())


@declares_options
class Ridge(_Regressor, SolverHints):
    """Ridge regression with inference. The options are those of `ridge_xp.fit`.

    After `fit`, `result_` is the `RidgeResult`, whose values and methods are also here.
    For `formula` and `row_data`, see `from_formula`.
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
    For `formula` and `row_data`, see `from_formula`.
    """

    alphas: Numbers | None = None
    fit_intercept: bool = True
