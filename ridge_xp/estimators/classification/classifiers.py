"""`RidgeClassifier` and `RidgeClassifierCV`."""

from __future__ import annotations  # `help` then shows the aliases by name.

from functools import partial
from operator import add
from typing import Any, Self

import numpy as np

from ..._backend import Array, HostArray, library_of, reporting
from ...core.selection.criteria import CRITERIA
from ...inputs.rows.classes import (
    Classes,
    Labels,
    class_weights,
    is_balanced,
    read_labels,
    require_weighted_classes,
)
from ...inputs.rows.data import require_weight
from ...inputs.streams.batches import Batch, Runner, Transformed, naming
from ...inputs.values.array_like import ArrayLike, BatchesLike, Numbers, RowsLike
from ...inputs.values.arrays import copied, is_dask
from ...results.result import RidgeResult
from ...training import Training, deferred, is_empty, moment_options
from ..base import ClassifierMixin, declares_options
from ..linear import Linear, Selecting
from ..options import ClassifierOptions, SelectionOptions, SolverHints
from .batches import Seen, all_labels, encoded, runner_of, seen_with, seen_with_batches, widened
from .selection import cv_by_labels, scoring_by_labels

PLAIN_KEYS = {"X", "y", "sample_weight"}


class _Classifier(ClassifierMixin, Linear, ClassifierOptions):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = tags.target_tags.multi_output = True
        return tags

    def _options_for(self, labels: Labels, grouped: bool) -> dict[str, Any]:
        """The keywords for `_solve` on the targets of these labels."""
        return self._options()

    def fit(
        self,
        X: ArrayLike | BatchesLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | float | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the model, forgetting any earlier rows.

        y holds a label of any type for each row, or a column of 0 and 1 for each class. Without y,
        X holds batches, such as those of a `DataLoader`. Folds keep `groups` together.
        """
        rows = {"sample_weight": sample_weight, "groups": groups}
        runner = runner_of(X, y, rows)
        if runner is None:
            labels, place = read_labels(X, y, sample_weight)
            by_class = self._class_weights(labels)
            y, rows["sample_weight"] = labels.encoded(place, by_class)
            options = self._options_for(labels, groups is not None)
            training = self._train(X, y, rows | options | {"keep_residuals": False})
        elif not is_dask(X) and self._needs_one_pass(runner):
            training = self._extended(None, runner)
            assert training.classes is not None
            require_weighted_classes(self.class_weight, training.classes)
            training.solved()
            self._training = training
            return self
        else:
            with reporting(self.progress):
                labels = all_labels(runner)
            encode = partial(encoded, labels.classes, self._class_weights(labels))
            options = self._options_for(labels, "groups" in runner.keys)
            batches = Transformed(runner_of(X, y, rows) or runner, encode)
            training = self._train(batches, None, options)
        self._training = training.replaced(classes=labels.classes)
        return self

    def _class_weights(self, labels: Labels) -> HostArray | None:
        require_weighted_classes(self.class_weight, labels.classes)
        return class_weights(self.class_weight, labels)

    def _needs_one_pass(self, runner: Runner) -> bool:
        """Whether a stream can be reduced to moments as it comes. An iterator must be."""
        cv = getattr(self, "cv", None)
        by_moments = cv is None or cv in [name for name, x in CRITERIA.items() if not x.holds_out]
        plain = by_moments and runner.keys <= PLAIN_KEYS and not is_balanced(self.class_weight)
        return plain or not runner.repeatable

    def partial_fit(
        self,
        X: ArrayLike | BatchesLike,
        y: ArrayLike | None = None,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | float | None = None,
    ) -> Self:
        """Add rows or batches to all that came before. The solve waits until a result is read.

        New classes may arrive at any time. Those in `classes` count even before they have rows.
        """
        seen = None
        if self.__sklearn_is_fitted__():
            self._require_width(X)
            if is_empty(X, y):
                return self
            seen = Seen(self._classes, self.moments_)
        runner = runner_of(X, y, {"sample_weight": sample_weight})
        source = runner or {"X": X, "y": y, "sample_weight": sample_weight}
        self._training = self._extended(seen, source, classes)
        return self

    def _extended(
        self, seen: Seen | None, source: Runner | dict[str, Any], classes: object = None
    ) -> Training:
        """The training of the rows in `seen` and in `source`, which is read once."""
        self._require_no_results_by_row()
        options, weight = copied(self._options()), self.class_weight
        keys = source if isinstance(source, dict) else source.keys
        obstacle = "partial_fit and iterators see each row only once"
        for name in ["class_weight='balanced'"] * is_balanced(weight) + [*set(keys) - PLAIN_KEYS]:
            raise ValueError(
                f"{name} needs all the labels first, but {obstacle}; pass fit a function that "
                "returns a fresh iterator of batches, or give class_weight as a dict"
            )
        shared = moment_options(options, obstacle)
        if isinstance(source, dict):
            seen = seen_with(seen, source, weight, shared)
        else:
            with reporting(self.progress):
                seen = seen_with_batches(seen, source, weight, shared._replace(progress=False))
        seen = require_weight(seen)
        if classes is not None and not seen.classes.multilabel:
            seen = widened(seen, seen.classes.union(read_labels(None, classes, None)[0].classes))
        return deferred(seen.moments, options, shared).replaced(classes=seen.classes)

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
        decode = self._classes.decode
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
        sample_weight: ArrayLike | float | None = None,
    ) -> float:
        """The share of rows whose labels are all right. Without y, X holds batches."""
        runner = runner_of(X, y, {"sample_weight": sample_weight})
        if runner is None:
            sums = self._hits({"X": X, "y": y, "sample_weight": sample_weight})
        else:
            sums = require_weight(runner.reduce(partial(_batch_hits, self), add))
        require_weight(bool(sums[1] > 0))
        return float(sums[0] / sums[1])

    def _hits(self, parts: dict[str, Any]) -> HostArray:
        """The weight of the rows that are predicted right, and that of all rows."""
        X, classes = parts["X"], self._classes
        decision = self.decision_function(X)
        labels, (library, weight) = read_labels(X, parts["y"], parts.get("sample_weight"), classes)
        right = labels.agree(classes, decision)
        weights = np.ones(len(right)) if weight is None else library.to_host(weight)
        return np.array([weights[right].sum(dtype=float), weights.sum(dtype=float)])


def _batch_hits(model: _Classifier, batch: Batch) -> HostArray:
    with naming(batch):
        return model._hits(batch.parts)


@declares_options
class RidgeClassifier(_Classifier, SolverHints):
    """Ridge regression on a target of −1 and 1 for each class, which predicts the largest.

    `class_weight` multiplies each row's weight by that of its class. It is a dict by label, or
    "balanced" for equal totals. The other options are those of `ridge_xp.fit`.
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

    def _options_for(self, labels: Labels, grouped: bool) -> dict[str, Any]:
        options = self._options()
        return options | {
            "cv": cv_by_labels(self.cv, labels, grouped),
            "scoring": scoring_by_labels(options, labels.classes, self._at_one_alpha),
        }

    @property
    def cv_results_(self) -> HostArray:
        """With `store_cv_results`, (rows, targets, alphas): see `RidgeCV`. Two classes have one."""
        values = super().cv_results_
        return values.reshape(len(values), -1, values.shape[-1])

    def _at_one_alpha(self, result: RidgeResult, classes: Classes) -> RidgeClassifier:
        """The classifier that a scorer gets for the fit to one fold."""
        model, own = RidgeClassifier(), self.get_params(deep=False)
        model.set_params(**{name: own[name] for name in model.get_params() if name in own})
        model.alpha = float(result._library.to_host(result._state.alpha)[0, 0])
        model._training = Training(result, classes=classes)
        return model
