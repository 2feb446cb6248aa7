"""`RidgeClassifier` and `RidgeClassifierCV`."""

from __future__ import annotations  # `help` then shows the aliases by name.

from functools import partial
from operator import add
from typing import Any, Self

import numpy as np

from ..._backend import Array, HostArray, find_library, library_of, reporting
from ...inputs.arguments.selection.default_cv import CVRequest
from ...inputs.arguments.selection.scoring import read_loss
from ...inputs.formulas import Formula, column_or
from ...inputs.rows.classes import Classes, Labels, missing_marks, read_labels
from ...inputs.rows.data import require_weight
from ...inputs.rows.options import MODEL_OPTIONS, Options
from ...inputs.streams.batches import Batch, Runner, Transformed, naming
from ...inputs.streams.reading import holds_out, runner_of
from ...inputs.values.array_like import ArrayLike, BatchesLike, Numbers, RowsLike
from ...inputs.values.arrays import copied, find_non_finite, is_dask
from ...inputs.values.labels import label_array
from ...results.result import RidgeResult
from ...training import Training
from ..base import ClassifierMixin, declares_options
from ..formulas import TakesFormula
from ..incremental import deferred, moment_options
from ..linear import PerRow, Selecting
from ..options import ClassifierOptions, SelectionOptions, SolverHints
from .batches import Seen, all_labels, encoded, seen_with, seen_with_batches, widened
from .response import split_response
from .selection import cv_by_labels, scoring_by_labels
from .weights import class_weights, is_balanced, require_weighted_classes, traced_balance

PLAIN_KEYS = {"X", "y", "sample_weight"}


class _Classifier(ClassifierMixin, TakesFormula, ClassifierOptions):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = tags.target_tags.multi_output = True
        return tags

    def _for_labels(self, options: dict[str, Any], labels: Labels, grouped: bool) -> dict[str, Any]:
        """The keywords for `_solve` on the targets of these labels."""
        return options

    def fit(
        self,
        X: ArrayLike | BatchesLike,
        y: ArrayLike | None = None,
        sample_weight: PerRow | float = None,
        *,
        groups: PerRow = None,
    ) -> Self:
        """Fit the model, forgetting any earlier rows.

        y holds a label of any type for each row, or a column of 0 and 1 for each class. Without y,
        X holds batches, such as those of a `DataLoader`. Folds keep `groups` together. With a
        formula, X is the raw frame, and y may be left out.
        """
        rows, formula = self._rows(sample_weight=sample_weight, groups=groups), None
        for name in rows.keys() - {"sample_weight", "groups"}:
            raise ValueError(f"a classifier takes no {name}; drop it from row_data")
        if self.formula is not None:
            formula, X, y, rows = self._read(*split_response(self.formula, X, y), rows)
        if (runner := runner_of(X, y, **rows)) is None:
            self._training = self._of_rows(X, y, rows, formula)
        elif is_dask(X) or (runner.repeatable and self._needs_labels_first(runner)):
            self._training = self._of_batches(runner, runner_of(X, y, **rows) or runner)
        else:
            training = self._extended(None, runner, self._options())
            assert training.classes is not None
            require_weighted_classes(self.class_weight, training.classes)
            training.solved()
            self._training = training
        return self

    def _read(self, data: Any, y: Any, given: dict[str, Any]) -> tuple[Any, Any, Any, Any]:
        if y is None or (labels := label_array(y, "y")).dtype.kind in "biuf":
            return super()._read(data, y, given)
        formula, X, _, rows = super()._read(data, missing_marks(labels), given)
        return formula, X, y, rows

    def _of_rows(
        self, X: object, y: object, rows: dict[str, Any], formula: Formula | None
    ) -> Training:
        labels, place = read_labels({"X": X, "y": y, **rows}, None, self.missing)
        y, weight = labels.encoded(place, self._class_weights(labels))
        if is_balanced(self.class_weight) and (own := traced_balance(labels, place)) is not None:
            weight = own
        options = self._for_labels(
            self._options_with(formula), labels, rows.get("groups") is not None
        )
        keywords = rows | options | {"sample_weight": weight, "keep_residuals": False}
        return self._train(X, y, keywords, formula).replaced(classes=labels.classes)

    def _of_batches(self, runner: Runner, again: Runner) -> Training:
        """Read the labels from `runner`, and fit the same batches from `again`."""
        with reporting(self.progress):
            labels = all_labels(runner, self.missing)
        encode = partial(encoded, labels.classes, self._class_weights(labels), self.missing)
        options = self._for_labels(self._options(), labels, "groups" in runner.keys)
        return self._train(Transformed(again, encode), None, options).replaced(
            classes=labels.classes
        )

    def _class_weights(self, labels: Labels) -> HostArray | None:
        require_weighted_classes(self.class_weight, labels.classes)
        return class_weights(self.class_weight, labels)

    def _needs_labels_first(self, runner: Runner) -> bool:
        """Whether the batches cannot be reduced to moments as they come."""
        return is_balanced(self.class_weight) or not runner.keys <= PLAIN_KEYS

    def partial_fit(
        self,
        X: ArrayLike | BatchesLike,
        y: ArrayLike | None = None,
        classes: ArrayLike | None = None,
        sample_weight: PerRow | float = None,
    ) -> Self:
        """Add rows or batches to all that came before. The solve waits until a result is read.

        New classes may arrive at any time. Those in `classes` count even before they have rows.
        """
        if self.formula is not None:
            X, y = split_response(self.formula, X, y)
        formula, X, y, weight = self._next_rows(X, y, sample_weight)
        seen = Seen(self._classes, self.moments_) if self.__sklearn_is_fitted__() else None
        rows = {"sample_weight": weight}
        source = runner_of(X, y, **rows) or {"X": X, "y": y, **rows}
        training = self._extended(seen, source, self._options_with(formula), classes)
        self._training = training.replaced(formula=formula)
        return self

    def _extended(
        self,
        seen: Seen | None,
        source: Runner | dict[str, Any],
        options: dict[str, Any],
        classes: object = None,
    ) -> Training:
        """The training of the rows in `seen` and in `source`, which is read once."""
        self._require_no_results_by_row()
        keys, weight = source if isinstance(source, dict) else source.keys, self.class_weight
        obstacle = "partial_fit and iterators see each row only once"
        for name in ["class_weight='balanced'"] * is_balanced(weight) + [*set(keys) - PLAIN_KEYS]:
            raise ValueError(
                f"{name} needs all the labels first, but {obstacle}; pass fit a function that "
                "returns a fresh iterator of batches, or do without it"
            )
        shared = moment_options(options, obstacle)
        if isinstance(source, dict):
            seen = seen_with(seen, source, weight, shared)
        else:
            with reporting(self.progress):
                seen = seen_with_batches(seen, source, weight, shared._replace(progress=False))
        seen = require_weight(seen)
        if classes is not None and not seen.classes.multilabel:
            seen = widened(seen, seen.classes.union(read_labels({"y": classes})[0].classes))
        return deferred(seen.moments, copied(options), shared).replaced(classes=seen.classes)

    @property
    def _classes(self) -> Classes:
        classes = self._trained.classes
        assert classes is not None
        return classes

    @property
    def classes_(self) -> HostArray:
        """The labels, in the order of the columns of `decision_function`."""
        return np.array(self._classes.labels)

    @property
    def intercept_(self) -> Array:  # type: ignore[override]
        """(classes,), or (1,) for two classes."""
        result = self.result_
        with result._library.on_device():
            return result._library.xp.reshape(result._library.asarray(result.intercept), (-1,))

    def decision_function(self, X: RowsLike) -> Array:
        """(rows, classes): the fitted targets. For two classes, (rows,): that of the second."""
        self._require_width(X)
        return self.result_.predict(X)

    def predict(self, X: RowsLike) -> Array:
        """(rows,) labels, or for multilabel data (rows, classes) of 0 and 1.

        Numbers come in the library and on the device of the model, and other labels in NumPy.
        """
        decision: Any = self.decision_function(X)
        decode = partial(_predicted, self._classes, self._trained.header.drops_missing)
        if not is_dask(decision):
            return decode(decision)
        blank = decode(library_of(decision._meta).zeros(0, *decision.shape[1:]))
        lazy: Array = decision.map_blocks(
            decode, drop_axis=range(blank.ndim, decision.ndim), meta=blank
        )
        return lazy

    def score(
        self,
        X: RowsLike | BatchesLike,
        y: ArrayLike | None = None,
        sample_weight: PerRow | float = None,
    ) -> float:
        """The share of rows whose labels are all right. Without y, X holds batches."""
        rows: dict[str, Any] = {"sample_weight": sample_weight}
        if (formula := self._trained.formula) is not None and find_library(X) is None:
            X, y = split_response(formula.text, X, y, scoring=True)
            rows["sample_weight"] = weight = column_or(sample_weight, "sample_weight", X)
            X, y = formula.design(X, weight), formula.targets(X, y, weight, scoring=True)
        if (runner := runner_of(X, y, **rows)) is None:
            sums = self._hits({"X": X, "y": y, **rows})
        else:
            sums = require_weight(runner.reduce(partial(_batch_hits, self), add))
        require_weight(bool(sums[1] > 0))
        return float(sums[0] / sums[1])

    def _hits(self, parts: dict[str, Any]) -> HostArray:
        """The weight of the rows that are predicted right, and that of all rows."""
        decision = self.decision_function(parts["X"])
        missing = "drop" if self._trained.header.drops_missing else "raise"
        labels, (library, weight) = read_labels(parts, self._classes, missing)
        right = labels.agree(self._classes, decision)
        weights = np.ones(len(right)) if weight is None else library.to_host(weight)
        return np.array([weights[right].sum(dtype=float), weights.sum(dtype=float)])


def _predicted(classes: Classes, may_be_missing: bool, decision: Array) -> Array:
    if may_be_missing and find_non_finite(decision):
        raise ValueError(
            "X has a row with a missing value, for which there is no label to predict; drop or "
            "fill such rows, or call decision_function, which gives NaN there"
        )
    return classes.decode(decision)


def _batch_hits(model: _Classifier, batch: Batch) -> HostArray:
    with naming(batch):
        return model._hits(batch.parts)


@declares_options
class RidgeClassifier(_Classifier, SolverHints):
    """Ridge regression on a target of −1 and 1 for each class, which predicts the largest.

    `class_weight` multiplies each row's weight by that of its class. It is a dict by label, or
    "balanced" for equal totals. The other options are those of `Ridge`.
    """

    alpha: Numbers = 1.0
    fit_intercept: bool = True


@declares_options
class RidgeClassifierCV(Selecting, _Classifier, SelectionOptions):
    """A `RidgeClassifier` that chooses its alpha. The options are those of `ridge_xp.select`.

    By default it minimises the squared leave-one-out error of the targets. A scikit-learn scorer
    gets labels, and a number of folds is stratified.
    """

    alphas: Numbers | None = None
    fit_intercept: bool = True

    def _planned_cv(self, options: dict[str, Any]) -> object:
        """`cv`, or the number of folds that the other options call for without groups."""
        shared, scoring = Options(bounds=options["bounds"]), read_loss(self.scoring)
        request = CVRequest(self.cv, shared, self.bands is not None, scoring, self.keep_predictions)
        return request.before_reading()

    def _for_labels(self, options: dict[str, Any], labels: Labels, grouped: bool) -> dict[str, Any]:
        # Folds must be known here to be stratified.
        cv = self.cv if grouped else self._planned_cv(options)
        return options | {
            "cv": cv_by_labels(cv, labels, grouped),
            "scoring": scoring_by_labels(options, labels.classes, self._at_one_alpha),
        }

    def _needs_labels_first(self, runner: Runner) -> bool:
        cv = self._planned_cv(self._options())
        by_rows = cv is not None and holds_out(cv)
        return by_rows or super()._needs_labels_first(runner)

    @property
    def cv_results_(self) -> HostArray:
        """With `store_cv_results`, (rows, targets, alphas): see `RidgeCV`. Two classes have one."""
        values = super().cv_results_
        return values.reshape(len(values), -1, values.shape[-1])

    def _at_one_alpha(self, result: RidgeResult, classes: Classes) -> RidgeClassifier:
        """The classifier that a scorer gets for the fit to one fold."""
        own = self._options()
        model = RidgeClassifier(**{name: own[name] for name in MODEL_OPTIONS if name in own})
        model.alpha = float(result._library.to_host(result._state.alpha)[0, 0])
        model._training = Training(result, classes=classes)
        return model
