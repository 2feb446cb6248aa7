"""scikit-learn's `cv_results_`: each row's leave-one-out prediction or error at every alpha."""

from typing import Any

import numpy as np

from .._backend import Array, HostArray
from ..calls import fitting_call
from ..core.fitting.model import Problem
from ..core.passes.limits import require_memory
from ..core.selection.absorbed import for_effects
from ..core.selection.leave_one_out import LeaveOneOut
from ..core.selection.scoring import Scoring, targets_only
from ..inputs.arguments.options import alpha_grid, make_problem
from ..inputs.arguments.selection.patterns import GivenPatterns
from ..inputs.rows.data import Data
from ..inputs.rows.options import Options
from ..inputs.values.arrays import is_dask, on_host

NEEDS_ROWS = (
    "store_cv_results needs the rows in memory, all at once, and no bands; drop it, and read the "
    "score of each alpha from cv_scores_"
)


def require_leave_one_out(X: object, y: object, keywords: dict[str, Any]) -> None:
    cv, cure = keywords["cv"], "pass keep_predictions=True for those at the chosen alpha"
    if not (cv is None or (isinstance(cv, str) and cv == "loo")):
        raise ValueError(f"cv!=None and store_cv_results=True are incompatible; drop cv, or {cure}")
    if y is None or is_dask(X) or keywords.get("bands") is not None:
        raise ValueError(NEEDS_ROWS)
    if keywords.get("groups") is not None or keywords["bounds"] is not None:
        raise ValueError(
            "store_cv_results keeps leave-one-out predictions, but groups, bounds and positive "
            f"call for folds; drop it, and {cure}"
        )


def cv_results(X: object, y: object, keywords: dict[str, Any], alphas: Array) -> HostArray:
    """(rows, targets, alphas), for these arguments of `select`, from one more factorisation."""
    options = Options(**{name: keywords[name] for name in Options._fields if name in keywords})
    with fitting_call(X, y, options, alphas, "loo") as data:
        assert isinstance(data, Data)
        rows, library = data.rows, data.rows.library
        problem, grid = make_problem(data, options), alpha_grid(alphas, library)
        shape = rows.size, rows.n_targets, grid.shape[0]
        what = f"store_cv_results, with {shape[2]:,} alphas,"
        require_memory(4 * int(np.prod(shape)), rows, what, "drop it, or use fewer alphas")
        values: HostArray = np.full(shape, np.nan)
        if not data.members:
            values[:] = _held_out(problem, grid)
        else:
            patterns = GivenPatterns(data, options, problem)
            for i, targets in enumerate(data.members):
                if (pattern := patterns.pattern(i)).has_enough:
                    values[:, list(targets), :] = _held_out(pattern.problem, grid)
        if keywords["scoring"] is None:
            own = targets_only(rows)
            weight = 1 if own.weight is None else on_host(own.weight)[:, None, None]
            values = weight * (on_host(own.response)[..., None] - values) ** 2
        values = values if data.header.has_targets else values[:, 0, :]
        return values.astype(np.float32) if data.header.single_precision else values


def _held_out(problem: Problem, grid: Array) -> HostArray:
    """(rows, targets, alphas): the leave-one-out predictions."""
    factorization = problem.prepare(problem.reduce(problem.rows.library.max_float)).factorize()
    criterion = for_effects(LeaveOneOut(Scoring("mse")), problem)
    predicted = criterion.predictions(problem, factorization, grid)
    return problem.rows.library.to_host(predicted).swapaxes(1, 2)
