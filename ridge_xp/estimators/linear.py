"""What the linear regressors and classifiers share: a `RidgeResult`, and the choice of alpha."""

from __future__ import annotations  # `help` then shows the aliases by name.

from collections.abc import Callable
from functools import cache
from inspect import signature
from typing import Any, TypeAlias

from .. import functions
from .._backend import Array
from ..inputs.values.array_like import ArrayLike
from ..results.moments import Moments
from ..results.result import RidgeResult
from ..results.selection import Selection
from ..training import Training
from .base import Estimator

PerRow: TypeAlias = ArrayLike | str | None
"""Per-row data, or with a formula the name of a column."""


def result_value(name: str) -> Any:
    """A property that reads the value of this name from `result_`."""
    return property(
        lambda self: getattr(self.result_, name), doc=getattr(RidgeResult, name).__doc__
    )


@cache
def _shared_options(kind: Any) -> tuple[str, ...]:
    """The options that an estimator and its function both have."""
    declared = signature(kind._declared).parameters
    return tuple(name for name in signature(kind._solve).parameters if name in declared)


class Linear(Estimator[Training]):
    """An estimator that is fitted by `ridge_xp.fit`."""

    fit_intercept: bool
    _solve: Callable[..., RidgeResult | Selection] = staticmethod(functions.fit)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _options(self) -> dict[str, Any]:
        """The keywords for `_solve`, other than per-row data."""
        kind: type = type(self)
        return {name: getattr(self, name) for name in _shared_options(kind)}

    @property
    def result_(self) -> RidgeResult:
        """The fit, as a `RidgeResult`."""
        return self._trained.result

    @property
    def moments_(self) -> Moments:
        """The moments of all the rows so far."""
        return self._trained.all_moments()

    coef_: Array = result_value("coefficients")
    intercept_: Array = result_value("intercept")
    solver_: str = result_value("solver")


class Selecting(Linear):
    """An estimator that is fitted by `ridge_xp.select`."""

    _solve = staticmethod(functions.select)

    @property
    def selection_(self) -> Selection:
        """The scores of all the alphas."""
        selection = self._trained.solved()
        assert isinstance(selection, Selection)
        return selection

    @property
    def alpha_(self) -> Array:
        """The chosen alpha, or one for each target."""
        return self.selection_.alpha

    alpha = alpha_

    @property
    def alphas_(self) -> Array:
        """The alphas that were tried."""
        return self.selection_.alphas

    @property
    def cv_scores_(self) -> Array:
        """(alphas, targets); lower is better."""
        return self.selection_.scores
