"""The `scoring` argument, and how a scikit-learn scorer is applied to held-out predictions."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from inspect import Parameter, signature
from typing import Any, NoReturn, TypeAlias, cast

import numpy as np

from ...._backend import HostArray, Indices, library_of
from ....core.selection.scoring import SCORES, External, ScoreName, Scoring, require_untraced
from ...rows.given import Given, same_rows
from ...values.arrays import on_host

ScoringLike: TypeAlias = ScoreName | str | Callable[..., object]
"""A score of our own, or a scikit-learn scorer or its name."""


@dataclass(frozen=True)
class Scorer:
    """A function of `(model, X, y)` for which higher is better, and what is known of it."""

    function: Callable[..., Any]
    takes_weight: bool
    needs_model: bool
    """False where `make_scorer` made it, so that it uses nothing but `model.predict(X)`."""
    by_target: bool
    """Whether it is a metric of scikit-learn's own that averages its scores for each target."""

    def of_model(self, model: object, X: object, y: object, weight: HostArray | None) -> float:
        weights = {"sample_weight": weight} if weight is not None and self.takes_weight else {}
        value = self.function(model, X, y, **weights)
        try:
            return float(value)
        except (TypeError, ValueError):
            raise TypeError(f"scoring returned {value!r:.60}; make it return one number") from None

    def __call__(self, truth: object, predicted: HostArray, weight: HostArray | None) -> float:
        """The score of predictions, for a scorer that needs no model."""
        return self.of_model(_predictor()(lambda X: predicted), predicted, truth, weight)


def read_loss(value: object) -> Scoring:
    """Where only the loss is shown, scikit-learn's name for the default can stay on the device."""
    negated_mse = isinstance(value, str) and value == "neg_mean_squared_error"
    return read_scoring(None if negated_mse else value)


def read_scoring(value: Any) -> Scoring:
    if isinstance(value, Scoring):
        return value
    if value is None:
        return Scoring("mse")
    if isinstance(value, str) and value in SCORES:
        return Scoring(cast(ScoreName, value))
    from sklearn.metrics import get_scorer, get_scorer_names

    if isinstance(value, str) and value in get_scorer_names():
        value = get_scorer(value)
    if not callable(value):
        raise ValueError(
            f"scoring is {value!r}; use 'mse', 'r2', 'correlation', a scikit-learn scorer, "
            "or a name from sklearn.metrics.get_scorer_names()"
        )
    try:
        signature(value).bind_partial("model", "X", "y")
    except TypeError:
        raise ValueError(
            f"scoring is {getattr(value, '__name__', value)}, which does not take (model, X, y); "
            "wrap a metric in sklearn.metrics.make_scorer, which says whether higher is better"
        ) from None
    plain = is_metric(value) and value._response_method == "predict"
    metric = value._score_func if is_metric(value) else value
    own = getattr(metric, "__module__", None) == "sklearn.metrics._regression"
    takes_weight = any(
        parameter.name == "sample_weight" or parameter.kind is Parameter.VAR_KEYWORD
        for parameter in signature(metric).parameters.values()
    )
    by_target = plain and own and "multioutput" not in value._kwargs
    return Scoring("external", Scorer(value, takes_weight, not plain, by_target))


def is_metric(scorer: object) -> bool:
    """Whether `make_scorer` made it. A subclass might do anything with the model."""
    from sklearn.metrics import make_scorer

    return type(scorer) is type(make_scorer(len))


def scorer_of(scoring: Scoring) -> Scorer | None:
    return scoring.external if isinstance(scoring.external, Scorer) else None


def with_rows(scoring: Scoring, given: Given, per_target: bool) -> Scoring:
    """The scoring of predictions for these rows, in which a scorer sees them as they were given.

    It is applied to each target if `per_target`, and otherwise to all of them at once.
    """
    scorer, rows = scorer_of(scoring), given.data.rows
    if scorer is None:
        return scoring
    require_untraced(library_of(rows).is_traced(rows))
    if not scorer.takes_weight and given.with_weight(np.arange(rows.size))[1] is not None:
        warnings.warn(
            f"scoring is {scorer.function!r}, which takes no sample_weight, so every row of "
            "positive weight counts the same in the score; give it that parameter to weight them",
            UserWarning,
            stacklevel=4,
        )
    if scorer.by_target:
        return scoring
    on_rows = partial(_on_rows, scorer, given, per_target)
    return Scoring("external", on_rows(np.arange(rows.size)), True, on_rows)


def _on_rows(scorer: Scorer, given: Given, per_target: bool, index: Indices) -> External:
    """The scorer as a function of the predictions for the rows in `index`."""
    index, weight = given.with_weight(index)
    header = given.data.header

    def one(predicted: HostArray, column: int | None) -> float:
        y = on_host(given.targets(index, column))
        if not scorer.needs_model:
            return scorer(y, predicted, weight)

        def predict(X: object) -> HostArray:
            if not same_rows(X, given.rows(index), header.names):
                _refuse_model("predictions for other rows than it was given")
            return predicted.copy()

        return scorer.of_model(_predictor()(predict), given.rows(index), y, weight)

    def external(
        truth: HostArray, predicted: HostArray, _: HostArray | None
    ) -> float | list[float]:
        if per_target or not header.has_targets:
            return [one(values, j) for j, values in enumerate(predicted.T)]
        return one(predicted, None)

    return external


def _refuse_model(wanted: str) -> NoReturn:
    raise ValueError(
        f"scoring asks the model for {wanted}, but cv='loo' scores the predictions of n different "
        "models together; pass folds, such as cv=5, or cv=LeaveOneOut() to score each model alone"
    )


@cache
def _predictor() -> Any:
    """The class of a regressor that has predictions, and refuses to give anything else."""
    from sklearn.base import BaseEstimator, RegressorMixin

    class HeldOutPredictions(RegressorMixin, BaseEstimator):  # type: ignore[misc]
        def __init__(self, predictions: Callable[[Any], HostArray]) -> None:
            self.predictions = predictions

        def predict(self, X: object) -> HostArray:
            return self.predictions(X)

        def get_params(self, deep: bool = True) -> NoReturn:
            _refuse_model("its parameters")

        def __sklearn_is_fitted__(self) -> bool:
            return True

        def __repr__(self) -> str:
            return "HeldOutPredictions()"

        def __getattr__(self, name: str) -> NoReturn:
            if name.startswith("_") or name == "classes_":
                raise AttributeError(name)
            _refuse_model(name)

    return HeldOutPredictions
