"""What a linear estimator needs to read its rows from a data frame, by a formula."""

from __future__ import annotations  # `help` then shows the aliases by name.

from typing import TYPE_CHECKING, Any, Self, get_args

from ..inputs.arguments.options import choice
from ..inputs.arguments.penalty import free_columns
from ..inputs.formulas import Formula, Unseen, column_or, names_columns, read_formula
from ..inputs.rows.options import ROW_OPTIONS
from ..inputs.values.array_like import RowsLike
from .linear import Linear
from .options import LinearOptions


class TakesFormula(Linear, LinearOptions):
    if TYPE_CHECKING:

        def fit(self, X: Any, /, *args: Any, **rows: Any) -> Self: ...

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing == "drop"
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
        drops = self.missing == "drop"
        formula, X, y = read_formula(self.formula, data, y, weight, intercept, given, drops)
        if formula.absorbed:
            named = names_columns(given.get("absorb"), "absorb", data)
            rows["absorb"] = formula.labels(data, None if named else rows.get("absorb"))
        if self.unseen == "mean":
            formula = formula.averaging(free_columns(self.penalty_factor, X))
        return formula, X, y, rows

    def _next_rows(self, X: Any, y: Any, sample_weight: object) -> tuple[Any, Any, Any, Any]:
        """For `partial_fit`: the formula of the first rows, if any, then X, y and the weights."""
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
        return formula, X, y, weight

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
        model = cls(**{"formula": formula, "row_data": named or None} | options)
        model.fit(data, **{name: x for name, x in rows.items() if x is not None})
        if model.result_._layout.absorbed:
            return model
        if not model.result_.fit_intercept and options.get("fit_intercept"):
            raise ValueError("fit_intercept is True but formula removes the intercept; drop either")
        model.set_params(fit_intercept=model.result_.fit_intercept)
        return model
