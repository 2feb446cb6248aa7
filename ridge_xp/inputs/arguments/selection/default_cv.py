"""What `cv=None` means. The first row that applies decides.

| Given | cv |
| --- | --- |
| groups | Up to five folds of whole groups |
| bounds, or bands with a score or predictions that need held-out rows | Five folds |
| bands | REML |
| absorb, where leave-one-out is past its limits | GCV, or five folds for a score or predictions |
| arrays, a Dask collection, or the batches of a kernel fit | Leave-one-out |
| other batches, or moments | GCV |

Folds must be known before batches are read, as they take a second pass, but only reading shows
whether batches hold groups. So a `CVRequest` is asked before the reading and after it.
"""

from typing import Any, NamedTuple

from ....core.fitting.model import Problem
from ....core.selection.scoring import Scoring
from ...rows.data import Data
from ...rows.options import Options
from ...streams.reading import Input

FOLDS = 5


class CVRequest(NamedTuple):
    """The `cv` of a selection, with the other arguments that its default depends on."""

    cv: object
    options: Options
    has_bands: bool
    scoring: Scoring
    keep_predictions: object

    @property
    def _holds_out(self) -> bool:
        """Whether a score or predictions need held-out rows."""
        return self.scoring.kind != "mse" or self.keep_predictions is True

    def before_reading(self, one_pass: bool = False) -> object:
        """`cv`, or folds if it is None and the options alone call for them."""
        cv = cv_with_bounds(self.cv, self.options, one_pass)
        by_folds = self.has_bands and self._holds_out and self.options.groups is None
        return FOLDS if cv is None and by_folds else cv

    def after_reading(self, data: Input, problem: Problem) -> object:
        """`cv` for the data. It stays None only with groups, whose number limits the folds."""
        cv, groups = self.before_reading(), self.options.groups
        if cv is not None or _has_groups(data, groups):
            return cv
        if self.has_bands:
            return "reml"
        within, by_errors = problem.within, self.scoring.kind in ("mse", "r2")
        if within is not None and (not by_errors or within.dummies.leverage_limit()):
            return FOLDS if self._holds_out else "gcv"
        return cv_for_source(cv, data)


def cv_for_source(cv: object, data: Input, groups: object = None, rereads: bool = False) -> object:
    """`cv`, or without groups the default for the kind of data.

    A fit that `rereads` its batches in any case can afford leave-one-out.
    """
    if cv is not None or _has_groups(data, groups):
        return cv
    return "loo" if rereads or isinstance(data, Data) else data.default_cv


def _has_groups(data: Input, groups: object) -> bool:
    return groups is not None if isinstance(data, Data) else "groups" in data.keys


def cv_with_bounds(cv: Any, options: Options, one_pass: bool) -> Any:
    """`cv`, which under bounds must be folds. With `one_pass`, no row can be read again."""
    if options.bounds is None:
        return cv
    if one_pass:
        raise ValueError(
            "with bounds or positive=True, alpha is chosen by folds, which moments, iterators and "
            "partial_fit cannot give; pass the rows, or a function that returns a fresh iterator "
            "of batches, or fit at one alpha"
        )
    if options.groups is not None:
        return cv
    if isinstance(cv, str):
        raise ValueError(
            f"cv={cv!r} is a formula for a fit that is linear in y, which one with bounds or "
            "positive=True is not; leave cv out, or pass a number of folds or a splitter"
        )
    return FOLDS if cv is None else cv
