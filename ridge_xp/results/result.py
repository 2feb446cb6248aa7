"""`RidgeResult`: predictions and inference."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Literal, NamedTuple, TypeAlias

from .._backend import Array, DType
from ..core.factorization.contributions import contributions
from ..core.factorization.points import predict
from ..core.inference import bounded
from ..core.inference.estimates import Estimate
from ..core.inference.methods.auto import MethodName
from ..core.inference.wald import Hypotheses
from ..core.passes.limits import require_memory
from ..inputs.arguments.absorb import level_numbers
from ..inputs.arguments.hypotheses import read_hypotheses
from ..inputs.arguments.options import choice, first_parameter, interval_tail, probability
from ..inputs.arguments.selection.scoring import ScoringLike
from ..inputs.rows.data import Data, ignore_unused, new_data, require_finite_rows
from ..inputs.rows.missing import unmasked, without_missing
from ..inputs.values.array_like import ArrayLike, BatchesLike, LabelsLike, RowsLike
from ..inputs.values.arrays import parameter
from ..inputs.values.frames import as_frame
from ..inputs.values.names import by_name, feature_axis, target_axis
from ..inputs.values.parts import Parts, PartsLike, default_parts, read_parts
from .effects import effect_tables, plus_effects
from .fitted import Fitted, by_row_and_target, by_target
from .new_rows.lazy import by_partition
from .new_rows.scores import score_targets
from .record import numeric
from .reports.coefficients import FrameName, coefficient_table
from .reports.report import MOST_ROWS, Summary
from .reports.summary import overview, summarise
from .reports.wanted import Names, Wanted

Kind: TypeAlias = Literal["mean", "observation"]


class WaldTest(NamedTuple):
    """An F test. With known noise its second degrees of freedom are infinite."""

    statistic: Array
    df: tuple[Array, Array]
    p_value: Array


class RidgeResult(Fitted):
    """One ridge fit, or a path of them, with all of its inference. It is immutable.

    Axes come in the order (alphas, targets, features), and (alphas, rows, targets) for anything
    by row. An axis that the input lacks is absent. Statistics are computed on first use.

    Tests and intervals take a `method`:

    - `"debiased"` removes the shrinkage bias first, so it covers the true value at any alpha.
    - `"mixed"` leaves what is tested unpenalised, and treats the other coefficients as random.
    - `"adjusted"` is mixed, with each unpenalised column also adjusted for confounding.
    - `"posterior"` reads the penalty as a prior, and covers on average over quantities.
    - `"textbook"` is coefficient / standard error. It covers only the shrunken expectation.
    - `"auto"` is debiased if there are more rows than parameters. If not, it is adjusted for
      coefficients, and posterior for predictions.

    What the data cannot estimate has NaN for its test and its interval.
    """

    def __repr__(self) -> str:
        if self._library.is_traced(self._state):
            return "RidgeResult(traced)"
        several = self._batched or self._layout.has_alphas
        parts = [f"{len(self)} alphas" if several else None]
        if self._layout.header.has_targets:
            parts.append(f"{self._state.coef.shape[-2]} targets")
        if not several and self._state.alpha.shape[1] == 1:
            parts[0] = f"alpha={float(self._library.stop_gradient(self.alpha)):.6g}"
        parts += [f"{self.n_features} features", f"solver={self.solver!r}", str(self._library)]
        return f"RidgeResult({', '.join(filter(None, parts))})"

    def _repr_html_(self) -> str:
        return overview(self)._repr_html_()

    def _answer(self, values: Array, at: int | None = None, dtype: DType = None) -> Array:
        """A new array, which the caller may change."""
        values = self._arrange(values, at)
        library = self._library
        return library.release(library.cast(values, dtype or self._layout.header.dtype(library)))

    # Coefficients

    def _first(self, include_intercept: bool) -> int:
        return first_parameter(include_intercept, self.fit_intercept)

    def _by_coefficient(self, values: Array, include_intercept: bool) -> Array:
        return self._answer(values[self._first(include_intercept) :, ...], 2)

    def _tail(self, alpha: float | None, level: float | None) -> Array:
        return interval_tail(alpha, level, self._library)

    def _estimate(self, method: MethodName) -> Estimate:
        return self._method(method).parameters(self._inference)

    @by_target
    def standard_errors(self, include_intercept: bool = False) -> Array:
        """The spread of each ridge coefficient around its own expectation, (features,)."""
        return self._by_coefficient(bounded.standard_errors(self._inference), include_intercept)

    @by_target
    def covariance_matrix(self, include_intercept: bool = False) -> Array:
        """The sandwich covariance of the ridge coefficients, (features, features)."""
        first, (a, k, p) = self._first(include_intercept), self._state.coef.shape
        what = f"the covariance matrix of {p:,} features for {a * k:,} fit(s)"
        require_memory(3 * a * k * p * p, self._state, what, "use standard_errors() or wald_test()")
        return self._answer(bounded.covariance_matrix(self._inference, first))

    @by_target
    def t_statistics(
        self, include_intercept: bool = False, *, method: MethodName = "auto"
    ) -> Array:
        """For each coefficient being zero. Only `"textbook"` is coefficient / standard error."""
        return self._by_coefficient(self._estimate(method).t_statistics(), include_intercept)

    @by_target
    def p_values(self, include_intercept: bool = False, *, method: MethodName = "auto") -> Array:
        """Two-sided, for each coefficient being zero."""
        return self._by_coefficient(
            self._method(method).p_values(self._inference), include_intercept
        )

    @by_target
    def confidence_intervals(
        self,
        alpha: float | None = None,
        include_intercept: bool = False,
        *,
        level: float | None = None,
        method: MethodName = "auto",
    ) -> Array:
        """(features, 2), at `level`, by default 0.95. Or pass `alpha`, which is one minus that."""
        tail = self._tail(alpha, level)
        ends = bounded.intervals(self._inference, self._estimate(method), tail)
        return self._by_coefficient(ends, include_intercept)

    @numeric
    def bias(self, beta: Any, include_intercept: bool = False) -> Array:
        """E β̂ − β if the true slopes are `beta`, of shape (features,) or (targets, features).

        A dict, a series or a data frame is matched by name.
        """
        _, k, p = self._state.coef.shape
        header = self._layout.header
        beta = by_name(beta, "beta", feature_axis(header, p), target_axis(header, k))
        slopes = parameter(beta, "beta", self._library, signed=True)
        if tuple(slopes.shape) not in ((p,), (k, p)):
            raise ValueError(
                f"beta has shape {tuple(slopes.shape)}; pass the {p} true slopes, without the "
                "intercept, or one row of them for each target"
            )
        library, members = self._library, iter(self._layout.members)
        slopes = library.xp.reshape(slopes, (-1, p))

        def of(own: RidgeResult) -> Array:
            whole = own is self or slopes.shape[0] == 1
            true = slopes if whole else library.take_rows(slopes, library.asarray(next(members)))
            return own._by_coefficient(own._inference.bias(true), include_intercept)

        return self._across(of, int(self._layout.has_alphas))

    @by_target
    def wald_test(self, R: Any, value: Any = 0, *, method: MethodName = "auto") -> WaldTest:
        """Test `R @ coefficients = value`, in a way that holds its level at any alpha.

        `R` has a row for each hypothesis and a column for each feature, or one more, first, for the
        intercept. It may also be the names of features or of formula terms, to test those
        coefficients together, or text such as `"a = b, c = 1"`. A dict, a series or a data frame is
        matched by name, with 0 for the features that it leaves out.

        Only the estimable combinations of the hypotheses are tested, and `df` counts those.
        If there are none, the test is NaN.
        """
        library = self._library
        features = feature_axis(self._layout.header, self.n_features, 0.0)
        hypotheses = Hypotheses.of(
            *read_hypotheses(R, value, features, self.fit_intercept, library)
        )
        test = self._method(method).joint(self._inference, hypotheses)
        test = library.forbid_gradient(
            test, "wald_test has no gradient; differentiate t_statistics"
        )
        if library.known(test.invalid):
            raise ValueError(
                "R and value ask for something that cannot be tested: rows that contradict each "
                "other, or a combination that is zero whatever the data; drop those rows"
            )
        if library.known(test.singular):
            raise ValueError(
                "the robust covariance of the hypotheses in R is singular; test fewer at once "
                "(there must be fewer than clusters)"
            )
        test = test._replace(
            statistic=library.xp.where(test.invalid, library.xp.nan, test.statistic)
        )
        statistic, rank, df, _, _ = test.broadcast(1)
        df_pair = self._answer(rank), self._answer(df)
        return WaldTest(self._answer(statistic), df_pair, self._answer(test.p_value()))

    # New rows

    def _new_data(self, X: Any, y: Any = None, sample_weight: Any = None) -> Data:
        formula = self._layout.formula
        if self._layout.header.drops_missing:
            X, y = unmasked(X), unmasked(y)
        if formula is not None:
            X = formula.design(as_frame(X, self._layout.header.frame), sample_weight)
        return new_data(X, y, sample_weight, self._state, self._layout.header)

    def _with_levels(self, X: Any, y: Any, sample_weight: Any, absorb: Any) -> Data:
        """New rows to predict, with their levels of any fixed effects."""
        formula, sets = self._layout.formula, self._layout.absorbed
        drops = self._layout.header.drops_missing and (y is not None or bool(sets))
        data = self._new_data(X, y, None if drops else sample_weight)
        if formula is not None:
            absorb = formula.labels(as_frame(X, self._layout.header.frame), absorb)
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
            X = as_frame(X, self._layout.header.frame)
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
        return self._by_row(self._predict(data), data)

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
        values = contributions(data.rows, self._state.coef, parts.numbers, data.dtype)
        return self._by_row(values, data, self._library.xp.sum(values, axis=-1))

    @by_partition
    @by_row_and_target
    def predict_variance(
        self, X: RowsLike, kind: Kind = "mean", *, sample_weight: ArrayLike | float | None = None
    ) -> Array:
        """The variance of the estimated `"mean"` at each row, or of the error in predicting a
        future `"observation"` of the given weight, by default the mean training weight.
        It leaves out the shrinkage bias."""
        data, observation = self._points(X, sample_weight), _is_observation(kind)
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
        observation, how = _is_observation(kind), self._method(method)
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

    @numeric
    def score_targets(
        self,
        X: RowsLike | BatchesLike,
        y: ArrayLike | None = None,
        scoring: ScoringLike = "r2",
        *,
        sample_weight: ArrayLike | float | None = None,
        absorb: LabelsLike | None = None,
    ) -> Array:
        """For each target: `"r2"`, `"correlation"`, `"mse"`, or a scikit-learn scorer's.

        Without y, X may be batches, as in `fit`. A model that was fitted with `missing="drop"`
        scores each target on the rows that it has.
        """
        return score_targets(self, X, y, scoring, sample_weight, absorb)

    @property
    def fixed_effects(self) -> dict[str, Any]:
        """A data frame of each `level` and its `effect`, by the name of each absorbed set.

        The first set holds the intercept, and the others have a weighted mean of 0.
        """
        return effect_tables(self)

    def coef_table(
        self,
        alpha: float | None = None,
        *,
        level: float | None = None,
        method: MethodName = "auto",
        frame: FrameName | None = None,
    ) -> Any:
        """The numbers of `summary` as a data frame, with a row for each term, target and penalty.

        `frame` is "pandas", "polars" or "pyarrow": by default the kind that X was, or pandas.
        """
        with self._library.scope():
            return coefficient_table(self, self._tail(alpha, level), method, frame)

    def summary(
        self,
        alpha: float | None = None,
        *,
        level: float | None = None,
        method: MethodName = "auto",
        max_rows: int | None = MOST_ROWS,
        keep: Names | None = None,
        drop: Names | None = None,
    ) -> Summary:
        """A regression table that prints as text, and converts to LaTeX, Markdown and HTML.

        `alpha` and `level` are those of `confidence_intervals`. A path gives a row for each
        penalty. The middle of a table longer than `max_rows` is left out. `keep` and `drop`
        choose the rows, as in `ridge_xp.table`.
        """
        with self._library.scope():
            return summarise(self, self._tail(alpha, level), method, max_rows, Wanted(keep, drop))


def _is_observation(kind: str) -> bool:
    return choice(kind, "kind", ("mean", "observation")) == "observation"
