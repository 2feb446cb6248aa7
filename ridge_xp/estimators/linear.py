"""What the linear regressors and classifiers share: a `RidgeResult`, and the choice of alpha."""

from __future__ import annotations  # `help` then shows the aliases by name.

from collections.abc import Callable
from functools import cache
from inspect import signature
from typing import Any, TypeAlias, get_args

import numpy as np

from .. import functions
from .._backend import Array, HostArray
from ..inputs.arguments.options import flag
from ..inputs.formulas import Formula
from ..inputs.rows.given import unwrapped
from ..inputs.streams.batches import length
from ..inputs.values.array_like import ArrayLike
from ..inputs.values.arrays import is_dask
from ..results.moments import Moments
from ..results.result import RidgeResult
from ..results.selection import Selection
from ..training import Training
from .base import Estimator
from .cv_results import NEEDS_ROWS, cv_results, require_leave_one_out
from .options import IterativeSolver

ITERATIVE_SOLVERS = get_args(IterativeSolver)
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


def _require_split(X: object, keywords: dict[str, Any]) -> None:
    """scikit-learn's cross-validation takes rows of X, but passes a list of columns on whole."""
    for name in ("clusters", "absorb"):
        if not isinstance(columns := keywords.get(name), list | tuple):
            continue
        values = unwrapped(X)
        n = length(values) if hasattr(values, "__len__") and not is_dask(values) else 0
        if 0 < len(columns) < n and np.ndim(columns[0]) == 1 and len(columns[0]) > n:
            raise ValueError(
                f"{name} is a list of columns of {len(columns[0])} labels, but X has {n} rows. "
                "Cross-validation cannot split such a list; pass the columns as one data frame, "
                f"or as np.column_stack({name})"
            )


class Linear(Estimator[Training]):
    """An estimator that is fitted by `ridge_xp.fit`."""

    fit_intercept: bool
    positive: bool
    _solve: Callable[..., RidgeResult | Selection] = staticmethod(functions.fit)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _options(self) -> dict[str, Any]:
        """The keywords for `_solve`, other than per-row data."""
        kind: type = type(self)
        options = {name: getattr(self, name) for name in _shared_options(kind)}
        if isinstance(options["solver"], str) and options["solver"] in ITERATIVE_SOLVERS:
            options["solver"] = "auto"
        if not flag(self.positive, "positive"):
            return options
        if options["bounds"] is not None:
            raise ValueError("positive is True and bounds is given; put the lower 0 in bounds")
        return options | {"bounds": (0.0, None)}

    def _train(
        self, X: object, y: object, keywords: dict[str, Any], formula: Formula | None = None
    ) -> Training:
        _require_split(X, keywords)
        return Training(self._solve(X, y, **keywords), formula=formula)

    def _require_no_results_by_row(self) -> None:
        """Refuse an option of the estimator's own that moments cannot serve."""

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

    @property
    def n_iter_(self) -> int | None:
        """1 for a direct solve. The steps of conjugate gradients are not counted, and give None."""
        return None if self.solver_ == "cg" else 1


class Selecting(Linear):
    """An estimator that is fitted by `ridge_xp.select`."""

    store_cv_results: bool
    _solve = staticmethod(functions.select)

    def _train(
        self, X: object, y: object, keywords: dict[str, Any], formula: Formula | None = None
    ) -> Training:
        if not flag(self.store_cv_results, "store_cv_results"):
            return super()._train(X, y, keywords, formula)
        require_leave_one_out(X, y, keywords)
        training = super()._train(X, y, keywords, formula)
        assert isinstance(training.outcome, Selection)
        return training.replaced(cv_results=cv_results(X, y, keywords, training.outcome.alphas))

    def _require_no_results_by_row(self) -> None:
        if self.store_cv_results:
            raise ValueError(NEEDS_ROWS)

    @property
    def cv_results_(self) -> HostArray:
        """With `store_cv_results`, (rows, targets, alphas) on the host: the leave-one-out
        predictions, or without a `scoring` their weighted squared errors."""
        values = self._trained.cv_results
        if values is None:
            raise AttributeError(
                "cv_results_ exists only after fit with store_cv_results=True, and is not saved; "
                "cv_scores_ has the score of each alpha"
            )
        return values.copy()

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
    def band_alphas_(self) -> Array:
        """(targets, bands): the penalty of each of `selection_.bands`."""
        return self.selection_.band_alphas

    @property
    def alphas_(self) -> Array:
        """The alphas that were tried."""
        return self.selection_.alphas

    @property
    def cv_scores_(self) -> Array:
        """(alphas, targets); lower is better."""
        return self.selection_.scores

    @property
    def best_score_(self) -> float | HostArray:
        """The score of the chosen alpha, or of each target's, with higher better."""
        selection = self.selection_
        if not selection._layout.per_target:
            return -float(np.fmin.reduce(selection._mean_scores()))
        best: float | HostArray = -np.fmin.reduce(selection._library.to_host(selection.scores))
        return best
