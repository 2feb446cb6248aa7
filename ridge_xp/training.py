"""The fitted state of an estimator. It is replaced whole, so a failed call changes nothing."""

from functools import partial
from threading import Lock
from typing import Any

from . import functions
from ._backend import HostArray
from .inputs.arguments.penalty import excludes_columns
from .inputs.formulas import Formula
from .inputs.rows.classes import Classes
from .inputs.streams.accumulator import Accumulator
from .inputs.values.header import Header
from .results.moments import Moments
from .results.result import RidgeResult
from .results.selection import Selection


class Training:
    """An outcome, or the moments and options to compute one from when it is first read.

    A classifier's has `classes`. `cv_results` is the estimator's attribute, on the host.
    """

    def __init__(
        self,
        outcome: RidgeResult | Selection | None,
        moments: Moments | None = None,
        options: dict[str, Any] | None = None,
        formula: Formula | None = None,
        classes: Classes | None = None,
        cv_results: HostArray | None = None,
    ) -> None:
        self.outcome, self.moments, self.options, self.formula = outcome, moments, options, formula
        self.classes, self.cv_results = classes, cv_results
        if outcome is not None and formula is not None:
            self.outcome = outcome._with_formula(formula)
        self._solving = Lock()

    def _fields(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if name != "_solving"}

    def replaced(self, **fields: Any) -> "Training":
        return Training(**self._fields() | fields)

    def __reduce__(self) -> tuple[object, ...]:
        return partial(Training, **self._fields()), ()

    def solved(self) -> RidgeResult | Selection:
        """The outcome, which is computed once however many threads ask."""
        with self._solving:
            if self.outcome is None:
                assert self.options is not None and self.moments is not None  # noqa: PT018
                solve = functions.fit if "alpha" in self.options else functions.select
                with self.moments._library.recording():
                    self.outcome = solve(self.moments, **self.options)._with_formula(self.formula)
            return self.outcome

    @property
    def result(self) -> RidgeResult:
        outcome = self.solved()
        return outcome.best if isinstance(outcome, Selection) else outcome

    @property
    def header(self) -> Header:
        return (self.moments or self.result)._layout.header

    @property
    def n_features(self) -> int:
        return (self.moments or self.result).n_features

    def all_moments(self) -> Moments:
        """The moments of all rows so far, which after `fit` are taken from the result."""
        if self.moments is not None:
            return self.moments
        result = self.result
        model = result._portable()
        if model.effects is not None:
            raise ValueError(
                "this model has fixed effects, which moments cannot hold, so there are none to "
                "return or to add to; fit all the rows at once"
            )
        if model.mean_gaps is not None:
            raise ValueError(
                "the targets of this model are missing in different rows, so they share no moments "
                "to return or to add to; fit all the rows at once, or each target by itself"
            )
        if excludes_columns(model.penalty, self.header):
            raise ValueError(
                "this fit kept no moments of the columns whose penalty_factor is infinite; use "
                "partial_fit from the first rows on, or ridge_xp.moments"
            )
        ok = None if model.ok is None else model.ok[0, 0]
        return Moments._of(Accumulator((model.moments,), ok, self.header, result.fit_intercept))

    def to_backend(self, backend: str) -> "Training":
        outcome = None if self.outcome is None else self.outcome.to_backend(backend)
        moments = None if self.moments is None else self.moments.to_backend(backend)
        return self.replaced(outcome=outcome, moments=moments)
