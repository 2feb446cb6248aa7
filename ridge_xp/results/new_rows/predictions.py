"""What a result says of new rows: predictions, their parts, and their uncertainty."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal, TypeAlias, get_args

from ..._backend import Array, Sparse, load
from ...core.factorization.contributions import contributions
from ...core.factorization.points import predict
from ...core.inference import bounded
from ...core.inference.methods.auto import MethodName
from ...inputs.arguments.absorb import level_numbers
from ...inputs.arguments.options import choice, probability
from ...inputs.rows.data import Data, ignore_unused, require_finite_rows
from ...inputs.rows.missing import unmasked, without_missing
from ...inputs.rows.new_rows import new_data
from ...inputs.values.array_like import ArrayLike, LabelsLike, RowsLike
from ...inputs.values.frames import rows_as_frame
from ...inputs.values.parts import Parts, PartsLike, default_parts, read_parts
from ..axes import by_row_and_target
from ..effects import plus_effects
from ..fitted import Fitted
from ..record import numeric
from .lazy import by_partition

Kind: TypeAlias = Literal["mean", "observation"]


class Predictions(Fitted):
    def _new_data(self, X: Any, y: Any = None, sample_weight: Any = None) -> Data:
        formula = self._layout.formula
        if self._layout.header.drops_missing:
            X, y = unmasked(X), unmasked(y)
        if formula is not None:
            X = formula.design(rows_as_frame(X, self._layout.header.frame), sample_weight)
        return new_data(X, y, sample_weight, self._state, self._layout.header)

    def _with_levels(self, X: Any, y: Any, sample_weight: Any, absorb: Any) -> Data:
        """New rows to predict, with their levels of any fixed effects."""
        formula, sets = self._layout.formula, self._layout.absorbed
        drops = self._layout.header.drops_missing and (y is not None or bool(sets))
        data = self._new_data(X, y, None if drops else sample_weight)
        if formula is not None:
            absorb = formula.labels(rows_as_frame(X, self._layout.header.frame), absorb)
        if drops:
            data = without_missing(data, sample_weight, {"absorb": absorb})
        if absorb is None and not sets:
            return data
        return data._replace(levels=tuple(level_numbers(absorb, sets, data)))

    def _points(self, X: Any, sample_weight: Any) -> Data:
        """New rows whose variances are asked for, which no unseen level has."""
        formula = self._layout.formula
        if self._layout.absorbed:
            raise ValueError(
                "intervals, variances and leverages of rows need the covariances of the fixed "
                "effects, which absorb does not keep; fit dummy columns with a penalty_factor of 0"
            )
        if formula is not None and formula.averaged:
            X = rows_as_frame(X, self._layout.header.frame)
            X = replace(formula, averaged=[]).design(X, sample_weight)
        return self._new_data(X, None, sample_weight)

    def _by_row(self, values: Array, data: Data, probe: Array | None = None) -> Array:
        """Checks X through what was computed from it, which is cheaper than reading it again."""
        library = self._library
        probe = library.stop_gradient(values if probe is None else probe)[:, 0, 0]
        if library.known(library.xp.isfinite(library.xp.sum(probe))) is False:
            drops = self._layout.header.drops_missing and data.left_out is None
            require_finite_rows(without_missing(data, None, {}) if drops else data)
        if tuple(values.shape[1:3]) != tuple(self._state.coef.shape[:2]):
            return self._answer(values, 1, data.dtype)
        return library.cast(self._arrange(values, 1), data.dtype)  # Nothing else refers to it.

    def _past_missing(self, compute: Callable[[Data], Array], data: Data) -> Array:
        """`compute(data)`, with the NaN of incomplete rows kept out of the others' derivatives."""
        library, X, values = self._library, data.rows.X, compute(data)
        if not self._layout.header.drops_missing or isinstance(X, Sparse):
            return values
        xp = library.xp
        if not library.is_differentiated(values) or library.known(xp.all(xp.isfinite(values))):
            return values
        X = load(X)
        filled = compute(data._replace(rows=data.rows._replace(X=xp.where(xp.isnan(X), 0, X))))
        return xp.where(xp.isfinite(values), filled, library.stop_gradient(values))

    def _predict(self, data: Data) -> Array:
        rows, model = data.rows._replace(Y=None, weight=None), self._state
        if model.effects is None:
            return predict(rows, model.centre, model.coef, data.dtype)
        slopes = predict(rows, model.centre, model.coef, self._library.max_float)
        return plus_effects(slopes, model.effects, data)

    @by_partition
    @numeric
    def predict(self, X: RowsLike, *, absorb: LabelsLike | None = None) -> Array:
        """(rows, targets). The columns of a data frame are matched by name.

        A series or a dict of numbers that names the features is one row. A model with fixed effects
        needs each row's labels as `absorb`, unless its formula names them.
        """
        data = self._with_levels(X, None, None, absorb)
        return self._by_row(self._past_missing(self._predict, data), data)

    def _parts(self, by: PartsLike | None) -> Parts:
        """The labels of the last axis of `contributions`, and the part of each column."""
        header, p = self._layout.header, self.n_features
        if by is None:
            return self._layout.bands or default_parts(header, p)
        return read_parts(by, "by", header, p)

    @by_partition
    @numeric
    def contributions(self, X: RowsLike, by: PartsLike | None = None) -> Array:
        """(rows, targets, parts): the sum of `xⱼ bⱼ` over each part of the columns.

        With the intercept or the fixed effects they add up to the prediction. The parts are the
        bands if there are any, or else a formula's terms, or else the columns. `by` gives others,
        as a label for each column or a dict from labels to columns, in order of first appearance.
        """
        parts, data = self._parts(by), self._new_data(X)
        values = self._past_missing(
            lambda own: contributions(own.rows, self._state.coef, parts.numbers, own.dtype), data
        )
        return self._by_row(values, data, self._library.xp.sum(values, axis=-1))

    @by_partition
    @by_row_and_target
    def predict_variance(
        self, X: RowsLike, kind: Kind = "mean", *, sample_weight: ArrayLike | float | None = None
    ) -> Array:
        """The variance of the estimated `"mean"` at each row, or of the error in predicting a
        future `"observation"` of the given weight, by default the mean training weight.
        It leaves out the shrinkage bias."""
        data, observation = self._points(X, sample_weight), is_observation(kind)
        values = bounded.point_variances(self._inference, data.rows, data.dtype, observation)
        return self._by_row(values, data)

    @by_partition
    @by_row_and_target
    def predict_interval(
        self,
        X: RowsLike,
        level: float = 0.95,
        kind: Kind = "observation",
        *,
        method: MethodName = "auto",
        sample_weight: ArrayLike | float | None = None,
    ) -> Array:
        """(rows, targets, 2): bounds for a future `"observation"`, or for the `"mean"` response.

        An observation with no `sample_weight` has the mean training weight.
        """
        tail = 1 - probability(level, "level", self._library, "0.95")
        observation, how = is_observation(kind), self._method(method)
        data = self._points(X, sample_weight)
        ridge = self._predict(data)
        estimate = how.points(self._inference, data.rows, data.dtype, observation)
        return self._by_row(estimate.intervals(ridge, tail), data, ridge)

    @by_partition
    @by_row_and_target
    def leverage(self, X: RowsLike, *, sample_weight: ArrayLike | float | None = None) -> Array:
        """`w z'(G + αF)⁻¹z` for each row: on the training rows and weights, H's diagonal."""
        data = ignore_unused(self._points(X, sample_weight))
        return self._by_row(bounded.leverage(self._inference, data.rows, data.dtype), data)


def is_observation(kind: str) -> bool:
    return choice(kind, "kind", get_args(Kind)) == "observation"
