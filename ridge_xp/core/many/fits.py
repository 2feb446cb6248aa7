"""The result of many fits: its arrays, and what its errors are computed from on first use."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from ..._backend import Array, compiled, library_of, tree_map
from ..passes.limits import require_memory
from ..passes.rows import Rows
from .errors import Errors
from .fallback import by_problem
from .groups import Groups, GroupSums, fit_groups, group_errors
from .runs import Windows, shortest_run
from .scatter import Scatter
from .solving import Flags, Settings, Solution
from .windows import Series, fit_windows, window_errors

T = TypeVar("T")


class Part(NamedTuple):
    """Targets that share their rows and their alpha."""

    source: GroupSums | Series
    settings: Settings
    enough: Array
    """(problems,): whether each has enough rows to be fitted"""


class Fits(NamedTuple):
    solution: Solution
    n: Array
    """(problems, 1), or (problems, k) if the targets differ in their rows"""
    forecasts: Array | None = None
    """(rows, k)"""
    errors: Errors | None = None
    """Present in place of the parts, once those are dropped"""
    parts: tuple[Part, ...] | None = None


def fit_many(
    rows: Rows, plan: Groups | Windows, settings: Settings, flags: Flags, min_rows: int | None
) -> Fits:
    """Fit targets that share their rows and their alpha."""
    _require_memory(rows, plan)
    source: GroupSums | Series
    if isinstance(plan, Groups):
        solution, source = fit_groups(rows, plan, settings, flags)
        n, enough = _group_counts(source.products, settings, flags, min_rows)
    else:
        n, full = plan.counts(rows.weight, rows.library)
        enough = n >= (min_rows or min(rows.n_features + flags.intercept, plan.length or np.inf))
        enough = enough & full if min_rows is None and plan.length else enough
        source = Series.of(rows, enough)
        solution = fit_windows(source, plan, settings, flags)
    return Fits(_only(enough, solution), n[:, None], parts=(Part(source, settings, enough),))


@compiled
def _group_counts(
    sums: Scatter, settings: Settings, flags: Flags, min_rows: int | None
) -> tuple[Array, Array]:
    """The rows of each group, and whether they are enough: by default, one for each parameter that
    has no penalty."""
    library = library_of(sums)
    xp, n = library.xp, library.xp.astype(sums.n, library.arange(0).dtype)
    factor = library.zeros(sums.n_features) + (1 if settings.factor is None else settings.factor)
    free = xp.count_nonzero(settings.alpha * factor == 0) + int(flags.intercept)
    return n, (n > 0) & (n >= (free if min_rows is None else min_rows))


def _require_memory(rows: Rows, plan: Groups | Windows) -> None:
    """For the sums that are held at once, the results, and the work on one problem."""
    n, p, k = rows.size, rows.n_features, rows.n_targets
    if isinstance(plan, Groups):
        count, held = len(plan.lengths), 3 * len(plan.lengths)
    else:
        count, held = n, 4 * n // shortest_run(n, p) + 8 * shortest_run(n, p)
    what = f"making {count:,} fits of {p:,} columns and {k:,} target(s)"
    elements = (held + 20) * p * (p + k) + 4 * count * p * k
    require_memory(elements, rows, what, "make fewer at a time, or call fit in a loop")


def _only(enough: Array, values: T) -> T:
    """NaN for the problems that have too few rows."""
    library = library_of(enough)
    if library.shortcut(library.xp.all(enough)):
        return values
    return _masked(enough, values)


@compiled
def _masked(enough: Array, values: T) -> T:
    return tree_map(lambda x: library_of(x).xp.where(by_problem(enough, x), x, np.nan), values)


def _side_by_side(parts: Sequence[T]) -> T:
    xp = library_of(parts[0]).xp
    return parts[0] if len(parts) == 1 else tree_map(lambda *x: xp.concat(x, axis=1), *parts)


def join_targets(each: Sequence[Fits], same_rows: bool) -> Fits:
    """From the fits of all targets together, or of one at a time."""
    n = each[0].n if same_rows else _side_by_side([fits.n for fits in each])
    parts = tuple(part for fits in each for part in fits.parts or ())
    return Fits(_side_by_side([fits.solution for fits in each]), n, parts=parts)


def errors_of(parts: Sequence[Part], windows: Windows | None, flags: Flags) -> Errors:
    def errors(source: GroupSums | Series, settings: Settings) -> Errors:
        if isinstance(source, GroupSums):
            return group_errors(source, settings, flags)
        assert windows is not None
        return window_errors(source, windows, settings, flags)

    return _side_by_side([_only(x.enough, errors(x.source, x.settings)) for x in parts])


def predict_own(X: Array, models: Array, solution: Solution) -> Array:
    """(rows, k): each row of X under the model with the number given for it."""
    library = library_of(X)
    size = library.block_rows(X.shape[1] * solution.intercept.shape[1])
    return library.map_rows(_predict_own, (X, models), size, solution)


def _predict_own(block: tuple[Array, Array], solution: Solution) -> Array:
    library, (X, models) = library_of(block), block
    coef, intercept = (library.xp.take(x, models, axis=0) for x in solution[:2])
    return _predict(lambda X, coef: library.row_dots(coef, X[:, None, :]), X, coef, intercept)


def predict_all(X: Array, solution: Solution) -> Array:
    """(problems, rows, k): a matrix X under every model, or each of a stack under its own."""
    return _predict(lambda X, coef: X @ coef.mT, X, solution.coef, solution.intercept[:, None, :])


def _predict(
    product: Callable[[Array, Array], Array], X: Array, coef: Array, intercept: Array
) -> Array:
    library = library_of(X)
    xp, X = library.xp, library.promote(X)
    if not library.is_differentiated((X, coef, intercept)):
        return product(X, coef) + intercept
    # NaN in a prediction that is not used must stay out of the derivatives of the others.
    known = xp.isfinite(intercept) & xp.all(xp.isfinite(X), axis=-1, keepdims=True)
    coef, X = (xp.where(xp.isfinite(x), x, 0.0) for x in (coef, X))
    return xp.where(known, product(X, coef) + intercept, np.nan)


def forecasts(X: Array, windows: Windows, solution: Solution) -> Array:
    """(rows, k): each row under the model of the row before it in its group."""
    library, previous = library_of(X), windows.previous()
    values = predict_own(X, library.asarray(np.maximum(previous, 0)), solution)
    return _only(library.asarray(previous >= 0), values)
