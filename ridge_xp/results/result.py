"""`RidgeResult`: inference on the coefficients, scores and tables."""

from __future__ import annotations

from typing import Any, NamedTuple

from .._backend import Array
from ..core.inference import bounded
from ..core.inference.estimates import Estimate
from ..core.inference.methods.auto import MethodName
from ..core.inference.wald import Hypotheses
from ..core.passes.limits import require_memory
from ..inputs.arguments.hypotheses import read_hypotheses
from ..inputs.arguments.options import first_parameter, interval_tail
from ..inputs.arguments.selection.scoring import ScoringLike
from ..inputs.values.array_like import ArrayLike, BatchesLike, LabelsLike, RowsLike
from ..inputs.values.arrays import parameter
from ..inputs.values.names import by_name, feature_axis, target_axis
from .axes import by_target
from .effects import effect_tables
from .new_rows.predictions import Predictions
from .new_rows.scores import score_targets
from .record import numeric
from .reports.coefficients import FrameName, coefficient_table
from .reports.report import MOST_ROWS, Summary
from .reports.summary import overview, summarise
from .reports.wanted import Names, Wanted


class WaldTest(NamedTuple):
    """An F test. With known noise its second degrees of freedom are infinite."""

    statistic: Array
    df: tuple[Array, Array]
    p_value: Array


class RidgeResult(Predictions):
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
        several = self._is_sequence
        parts = [f"{len(self)} alphas" if several else None]
        if self._layout.header.has_targets:
            parts.append(f"{self._state.coef.shape[-2]} targets")
        if not several and self._state.alpha.shape[1] == 1:
            parts[0] = f"alpha={float(self._library.stop_gradient(self.alpha)):.6g}"
        parts += [f"{self.n_features} features", f"solver={self.solver!r}", str(self._library)]
        return f"RidgeResult({', '.join(filter(None, parts))})"

    def _repr_html_(self) -> str:
        return overview(self)._repr_html_()

    # Coefficients

    def _by_coefficient(self, values: Array, include_intercept: bool) -> Array:
        first = first_parameter(include_intercept, self._layout.intercept)
        return self._answer(values[first:, ...], 2)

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
        first = first_parameter(include_intercept, self._layout.intercept)
        a, k, p = self._state.coef.shape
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
                "the robust covariance of the hypotheses in R is singular, or rests on too few "
                "clusters or periods; test fewer at once, or use the jackknife, which allows for "
                "that: cov_type='cluster', or 'HAC' without max_lag"
            )
        test = test._replace(
            statistic=library.xp.where(test.invalid, library.xp.nan, test.statistic)
        )
        statistic, rank, df, _, _ = test.broadcast(1)
        df_pair = self._answer(rank), self._answer(df)
        return WaldTest(self._answer(statistic), df_pair, self._answer(test.p_value()))

    # Scores and tables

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
