"""`ManyFits`: the result of `fit_each` and `rolling`."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple, Self

import numpy as np

from .._backend import Array, HostArray, tree_map
from ..core.inference.estimates import Estimate, Totals
from ..core.many.errors import Errors
from ..core.many.fits import Fits, errors_of, predict_all, predict_own
from ..core.many.runs import Windows
from ..core.many.solving import Flags
from ..core.passes.limits import require_memory
from ..inputs.arguments.many import new_rows, split_labels
from ..inputs.arguments.options import first_parameter, interval_tail
from ..inputs.values.array_like import ArrayLike
from ..inputs.values.frames import Table
from ..inputs.values.header import Header
from ..inputs.values.labels import label_codes
from .record import Record, numeric
from .reports.coefficients import FrameName, estimate_columns, frame_kind, target_keys


@dataclass(frozen=True, eq=False)
class Labels:
    """What is known of the problems on the host. It is hashed by identity."""

    keys: Any
    """An array, or a pandas index"""
    groups: Any = None
    """The label of each window's group"""
    windows: Windows | None = None


class ManyLayout(NamedTuple):
    header: Header
    flags: Flags
    labels: Labels | None = None
    """Absent for a 3-D X, whose problems are only numbered"""


class ManyFits(Record):
    """Many separate ridge fits. It is immutable.

    Axes come in the order (problems, targets, features), and one that the input lacks is absent.
    A problem with too few rows is NaN. Errors are classic, and are computed on first use. Tests and
    intervals are those of `method="debiased"`, and are NaN where a problem cannot support them.
    """

    _state: Fits
    _layout: ManyLayout
    _LEADING_NDIM = 3

    def __len__(self) -> int:
        return int(self._state.n.shape[-2])

    def __repr__(self) -> str:
        k, p = self._state.solution.coef.shape[-2:]
        targets = f"{k} targets, " * self._layout.header.has_targets
        return f"ManyFits({len(self):,} problems, {targets}{p} features, {self._library})"

    def _value(self, values: Array) -> Array:
        return self._export(self._target_axis_as_given(values, 1))

    def _answer(self, values: Array, axis: int = 1) -> Array:
        library = self._library
        dtype = self._layout.header.dtype(library)
        return library.release(library.cast(self._target_axis_as_given(values, axis), dtype))

    def to_backend(self, backend: str) -> Self:
        """A copy in `"numpy"`, `"jax"`, `"torch"` or `"cupy"`, on its GPU if it has one."""
        return self._moved(self._finished(), backend)

    def _with_storable_keys(self) -> Self:
        """With labels that a file can hold."""
        labels = self._layout.labels
        if labels is not None:
            labels = Labels(*tree_map(_storable, (labels.keys, labels.groups)))
        return type(self)(self._state, self._layout._replace(labels=labels))

    # Values

    @property
    def _labels(self) -> dict[str, Any]:
        labels = self._layout.labels or Labels(np.arange(len(self)))
        return ({} if labels.groups is None else {"group": labels.groups}) | {"key": labels.keys}

    @property
    def keys(self) -> Any:
        """What each problem is: its label in `by`, or its number. After `rolling` it is the row at
        which the window ends, by the pandas index if there was one."""
        return self._labels["key"].copy()

    @property
    def groups(self) -> Any:
        """After `rolling(by=)`, the label of each window's group; otherwise None."""
        return self._labels["group"].copy() if "group" in self._labels else None

    @property
    @numeric
    def coefficients(self) -> Array:
        """(problems, targets, features), in the units of the data."""
        return self._value(self._state.solution.coef)

    @property
    @numeric
    def intercept(self) -> Array:
        """(problems, targets); 0 without `fit_intercept`."""
        return self._value(self._state.solution.intercept)

    @property
    @numeric
    def r_squared(self) -> Array:
        """(problems, targets): 1 − RSS over the sum of squares about the mean."""
        return self._value(self._state.solution.r_squared)

    @property
    @numeric
    def n_samples(self) -> Array:
        """(problems,): rows of positive weight. With targets that miss different rows, for each."""
        n = self._state.n
        return self._library.expose(n if n.shape[1] > 1 else n[:, 0])

    @property
    @numeric
    def forecasts(self) -> Array:
        """(rows, targets): after `rolling`, each row as the model one row earlier predicts it."""
        if self._state.forecasts is None:
            raise AttributeError("only the result of rolling has forecasts; use predict(X, by=...)")
        return self._value(self._state.forecasts)

    @property
    def n_features(self) -> int:
        return int(self._state.solution.coef.shape[-1])

    @property
    def fit_intercept(self) -> bool:
        return self._layout.flags.intercept

    @property
    def feature_names(self) -> tuple[str, ...]:
        """A data frame's column names, or x0, x1 and so on."""
        return self._layout.header.feature_names(self.n_features)

    # Inference

    @numeric
    def _errors(self) -> Errors:
        library, state, (_, flags, labels) = self._library, self._state, self._layout
        errors: Errors | None = state.errors or self._cache.get("errors")
        if errors is None:
            with library.recording():
                errors = errors_of(state.parts or (), labels.windows if labels else None, flags)
            if not library.is_traced(errors):
                self._cache["errors"] = errors
        return errors

    def _finished(self) -> Fits:
        """The state with its errors in place of what they are computed from."""
        return self._state._replace(errors=self._errors(), parts=None)

    def _ridge(self) -> Array:
        coef, intercept, _ = self._state.solution
        return self._library.xp.concat([intercept[:, :, None], coef], axis=2)

    def _estimate(self) -> Estimate:
        errors, dtype = self._errors(), self._layout.header.dtype(self._library)
        estimate = Estimate(errors.centre, errors.scale, errors.df)
        totals = Totals(self._state.n[:, :, None], errors.total_squares)
        estimate = estimate.without_rounding_noise(errors.unit_variance, totals, dtype)
        xp = self._library.xp
        return estimate._replace(scale=xp.where(xp.isnan(estimate.centre), xp.nan, estimate.scale))

    def _by_coefficient(self, values: Array, include_intercept: bool) -> Array:
        first = first_parameter(include_intercept, self.fit_intercept)
        return self._answer(values[:, :, first:, ...])

    @numeric
    def standard_errors(self, include_intercept: bool = False) -> Array:
        """The spread of each ridge coefficient around its own expectation."""
        return self._by_coefficient(self._errors().standard_errors, include_intercept)

    @numeric
    def t_statistics(self, include_intercept: bool = False) -> Array:
        """For each coefficient being zero. The shrinkage bias is removed first."""
        return self._by_coefficient(self._estimate().t_statistics(), include_intercept)

    @numeric
    def p_values(self, include_intercept: bool = False) -> Array:
        """Two-sided, for each coefficient being zero."""
        return self._by_coefficient(self._estimate().p_values(), include_intercept)

    @numeric
    def confidence_intervals(
        self,
        alpha: float | None = None,
        include_intercept: bool = False,
        *,
        level: float | None = None,
    ) -> Array:
        """(problems, targets, features, 2), at `level`, by default 0.95, or at 1 − `alpha`."""
        tail = interval_tail(alpha, level, self._library)
        bounds = self._estimate().intervals(self._ridge(), tail)
        return self._by_coefficient(bounds, include_intercept)

    def coef_table(
        self,
        alpha: float | None = None,
        *,
        level: float | None = None,
        frame: FrameName | None = None,
    ) -> Any:
        """A data frame with a row for each key, target and term, as `RidgeResult.coef_table`."""
        library, header = self._library, self._layout.header
        kind, first = frame_kind(frame, header), 1 - self.fit_intercept
        if not self._is_concrete:
            raise TypeError("coef_table needs values; call it outside jit and vmap")
        with library.scope():
            ridge, estimate = self._ridge(), self._estimate()
            bounds = estimate.intervals(ridge, interval_tail(alpha, level, library))
            values = estimate_columns(ridge, self._errors().standard_errors, estimate, bounds)
        columns = {name: library.to_host(x)[:, :, first:] for name, x in values.items()}
        shape = columns["coefficient"].shape
        terms = np.array(("intercept", *self.feature_names)[first:])
        keys = target_keys(header, shape[1]) | {"term": terms}
        labels = {name: _column(x, shape[1] * shape[2], kind) for name, x in self._labels.items()}
        flat = {name: np.broadcast_to(x, shape).flatten() for name, x in (keys | columns).items()}
        import narwhals as nw

        return nw.from_dict(labels | flat, backend=kind).to_native()  # type: ignore[arg-type]

    # New rows

    @numeric
    def predict(self, X: ArrayLike, by: ArrayLike | str | None = None) -> Array:
        """Predict new rows. The columns of a data frame are matched by name.

        With `by`, each row gets the model of its key, or after `rolling(by=)` the latest model of
        its group, and the result is (rows, targets). Without, the result is (problems, rows,
        targets): every model predicts all of a 2-D X, or its own part of a 3-D X.
        """
        library, solution = self._library, self._state.solution
        X, by = split_labels(X, by)
        rows, table = new_rows(X, self._layout.header, solution.coef)
        if rows.ndim == 3 and (by is not None or rows.shape[0] != len(self)):
            raise ValueError(
                f"X has shape {tuple(rows.shape)}; a 3-D X must hold the rows of each of the "
                f"{len(self)} problems in turn, and takes no by"
            )
        if by is not None:
            models = library.asarray(self._models(by, rows.shape[0], table))
            return self._answer(predict_own(rows, models, solution))
        size = len(self) * rows.shape[-2] * solution.coef.shape[1]
        require_memory(3 * size, solution, "predicting every row by every model", "pass by")
        return self._answer(predict_all(rows, solution), 2)

    def _models(self, by: object, n: int, table: Table) -> HostArray:
        """The number of the last problem that has each row's label."""
        name = next(iter(self._labels))
        known = {label: i for i, label in enumerate(np.asarray(self._labels[name]))}
        codes, labels = label_codes(by, "by", n, table)
        if not all(label in known for label in labels):  # A file holds them in another form.
            pairs = zip(labels, _storable(labels), strict=True)
            labels = np.fromiter((x if x in known else stored for x, stored in pairs), object)
        unseen = [label for label in labels if label not in known]
        if unseen:
            raise ValueError(
                f"by has {len(unseen)} label(s) with no model, such as {str(unseen[0])!r:.60}; "
                f"keep to the labels in result.{name}s"
            )
        return np.array([known[label] for label in labels])[codes]


def _storable(labels: Any) -> HostArray:
    """Labels as numbers, NumPy's dates in UTC, or else text."""
    values = np.asarray(getattr(labels, "values", labels))
    kinds = set(map(type, values)) if values.dtype.kind == "O" else {int}
    if kinds <= {int, str}:
        return values
    return values.astype("M8[D]") if kinds == {date} else np.fromiter(map(str, values), object)


def _column(labels: Any, times: int, kind: str) -> Any:
    """Each label repeated, in a form that a data frame of that kind takes."""
    if kind == "pandas":
        return (
            labels.repeat(times)
            if isinstance(labels, np.ndarray)
            else labels.repeat(times).to_flat_index().array
        )
    values = _storable(labels).repeat(times)
    return values.tolist() if values.dtype.kind == "O" else values
