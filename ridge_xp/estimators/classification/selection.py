"""`cv` and `scoring` for a classifier: splitters and scorers get labels in place of targets."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

from sklearn.model_selection import StratifiedKFold

from ..._backend import Array, HostArray
from ...core.selection.scoring import Scoring
from ...inputs.arguments.selection.scoring import Scorer, is_metric, read_scoring, scorer_of
from ...inputs.rows.classes import Classes, Labels
from ...inputs.values.arrays import on_host
from ...results.result import RidgeResult
from ..base import BaseEstimator, ClassifierMixin
from ..ridge import Ridge


class _SplitByLabels(NamedTuple):
    splitter: Any
    labels: HostArray

    def split(self, X: object, y: object, groups: object) -> Iterable[Any]:
        found: Iterable[Any] = self.splitter.split(X, self.labels, groups)
        return found

    def __repr__(self) -> str:
        return repr(self.splitter)


def cv_by_labels(cv: object, labels: Labels, grouped: bool) -> object:
    """A number of folds is stratified, unless there are groups or several labels a row."""
    classes = labels.classes.plain()
    if isinstance(cv, Integral) and int(cv) >= 2 and not (grouped or classes.multilabel):
        cv = StratifiedKFold(cv)
    if isinstance(cv, str) or not hasattr(cv, "split"):
        return cv
    codes = labels.codes
    return _SplitByLabels(cv, codes.astype(int) if classes.multilabel else classes.labels[codes])


class HeldOutLabels(ClassifierMixin, BaseEstimator):
    """A classifier whose decision values are the held-out predictions of a regressor."""

    def __init__(self, regressor: Any, classes: Classes) -> None:
        self.regressor, self.classes, self.classes_ = regressor, classes, classes.labels

    def decision_function(self, X: object) -> Array:
        decision: Array = self.regressor.predict(X)
        return decision

    def predict(self, X: object) -> Array:
        return self.classes.decode(self.decision_function(X))

    def __getattr__(self, name: str) -> object:
        if name.startswith(("_", "predict_")):
            raise AttributeError(name)
        return getattr(self.regressor, name)


@dataclass(frozen=True)
class _LabelScorer(Scorer):
    classes: Classes
    classifier: Callable[[RidgeResult, Classes], object]

    def of_model(self, model: object, X: object, y: Any, weight: HostArray | None) -> float:
        if isinstance(model, Ridge):
            return super().of_model(
                self.classifier(model.result_, self.classes), X, self.classes.decode(y), weight
            )
        truth = self.classes.decode(on_host(y))
        return super().of_model(HeldOutLabels(model, self.classes), X, truth, weight)


def scoring_by_labels(
    options: dict[str, Any], classes: Classes, classifier: Callable[[RidgeResult, Classes], object]
) -> object:
    """The `scoring` in `options`, with any scorer made to see labels and a `classifier`."""
    scorer = scorer_of(read_scoring(options["scoring"]))
    if scorer is None:
        return options["scoring"]
    if options["alpha_per_target"]:
        raise ValueError(
            "alpha_per_target is True, but scoring judges the predicted labels, on which all "
            "classes bear together; drop either"
        )
    function, needs_model = scorer.function, not is_metric(scorer.function)
    if getattr(function, "_response_method", None) == "predict_proba":
        raise ValueError(
            f"scoring is {options['scoring']!r}, which needs probabilities, but a ridge classifier "
            "has only labels and decision values; use a score of those, such as 'accuracy'"
        )
    own = _LabelScorer(
        function, scorer.takes_weight, needs_model, False, classes.plain(), classifier
    )
    return Scoring("external", own)
