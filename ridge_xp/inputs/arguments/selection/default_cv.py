"""What `cv=None` means. The first row that applies decides.

| Given | cv |
| --- | --- |
| groups | Up to five folds of whole groups |
| bounds, or bands with a score or predictions that need held-out rows | Five folds |
| bands | REML |
| absorb, where leave-one-out is past its limits | GCV, or five folds for a score or predictions |
| arrays or a Dask collection | Leave-one-out |
| batches or moments | GCV |

Folds must be known before batches are read, as they take a second pass, but only reading shows
whether batches hold groups. So `planned_cv` comes before the reading and `settled_cv` after it.
"""

from typing import Any

from ....core.fitting.model import Problem
from ....core.selection.criteria import CriterionName
from ....core.selection.scoring import Scoring
from ...rows.data import Data
from ...rows.options import Options
from ...streams.reading import Input

FOLDS = 5


def planned_cv(
    cv: object,
    options: Options,
    one_pass: bool,
    has_bands: bool,
    scoring: Scoring,
    keep_predictions: object,
) -> object:
    """`cv`, or folds if it is None and the options call for them."""
    cv = cv_with_bounds(cv, options, one_pass)
    holds_out = has_bands and (scoring.kind != "mse" or keep_predictions is True)
    return FOLDS if cv is None and options.groups is None and holds_out else cv


def settled_cv(cv: object, data: Input, groups: object = None, has_bands: bool = False) -> object:
    """`cv` for the data. It stays None only with groups, whose number limits the folds."""
    if cv is not None or (groups is not None if isinstance(data, Data) else "groups" in data.keys):
        return cv
    if has_bands:
        return "reml"
    return "loo" if isinstance(data, Data) else data.default_cv


def cv_with_effects(
    problem: Problem, scoring: Scoring, keep_predictions: object
) -> CriterionName | int:
    """What stands in for a default of leave-one-out, which with fixed effects has limits."""
    within = problem.within
    if within is None or (scoring.kind in ("mse", "r2") and not within.dummies.leverage_limit()):
        return "loo"
    return FOLDS if scoring.kind != "mse" or keep_predictions is True else "gcv"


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
