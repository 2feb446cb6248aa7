"""The public functions that make many small fits in one call."""

from __future__ import annotations

from typing import Any

import numpy as np

from ._backend import library_of, load, reporting
from .core.accuracy import OutOfRangeError
from .core.many.fits import Fits, fit_many, forecasts, join_targets
from .core.many.groups import Groups
from .core.many.runs import Windows
from .core.many.solving import Flags
from .inputs.arguments import many as read
from .inputs.arguments.options import flag
from .inputs.rows.data import Data, explain_out_of_range
from .inputs.rows.missing import Missing
from .inputs.values.array_like import ArrayLike, Numbers
from .results.many import Labels, ManyFits, ManyLayout


def fit_each(
    X: ArrayLike,
    y: ArrayLike,
    alpha: Numbers = 1.0,
    *,
    by: ArrayLike | str | None = None,
    min_rows: int | None = None,
    fit_intercept: bool = True,
    penalty_factor: Numbers | None = None,
    standardize: bool = False,
    missing: Missing = "raise",
    progress: bool = True,
    sample_weight: ArrayLike | float | None = None,
) -> ManyFits:
    """Fit a separate model to each group of rows.

    Parameters
    ----------
    X : (n_samples, n_features), or (n_problems, n_samples, n_features)
        A dense array or a data frame. A 3-D X is differentiable, and y and `sample_weight` then
        have the same leading axis.
    by : (n_samples,) labels, or the name of a column or an index level of X
        The group of each row of a 2-D X. Groups may be of any lengths and in any order. With a
        list of names or of columns, each combination is a group, and its key is a tuple.
    min_rows : int
        A group with fewer rows of positive weight is NaN. By default it is the number of
        parameters that have no penalty.

    The other arguments are those of `fit`, and apply to each group alone.
    """
    flags, min_rows = _flags(fit_intercept, standardize), read.whole_number(min_rows, "min_rows")
    X, by = read.split_labels(X, by)
    stack = read.as_stack(X)
    if (stack is None) == (by is None):
        raise ValueError(
            "fit_each needs either a 2-D X and by, which gives the group of each row, or a 3-D X "
            "of (problems, rows, features) and no by"
        )
    if stack is not None:
        X, y, sample_weight = read.flattened(stack, y, sample_weight)
    data, _ = read.read_rows(X, y, sample_weight, by, missing, (alpha, penalty_factor))
    if stack is None:
        groups, keys = read.read_groups(by, data)
        data, labels = read.on_every_device(data), Labels(keys)
    else:
        groups, labels = Groups(np.full(stack.shape[0], stack.shape[1])), None
    length = None if stack is None else stack.shape[1]
    fits = _fit(data, groups, flags, alpha, penalty_factor, min_rows, progress, length)
    return ManyFits(fits, ManyLayout(data.header, flags, labels))


def rolling(
    X: ArrayLike,
    y: ArrayLike,
    alpha: Numbers = 1.0,
    *,
    window: int | None = None,
    halflife: float | None = None,
    min_rows: int | None = None,
    by: ArrayLike | str | None = None,
    fit_intercept: bool = True,
    penalty_factor: Numbers | None = None,
    standardize: bool = False,
    missing: Missing = "raise",
    progress: bool = True,
    sample_weight: ArrayLike | float | None = None,
) -> ManyFits:
    """Fit a model at each row, to that row and those before it.

    Parameters
    ----------
    X : (n_samples, n_features)
        A dense array or a data frame, with its rows in the order of time.
    window : int
        How many rows each fit reaches over, those that are dropped included. By default, all.
    halflife : float
        Multiply the weight of a row k steps back by `2 ** (-k / halflife)`.
    min_rows : int
        A fit with fewer rows of positive weight is NaN. By default the window must start no earlier
        than the first such row, and hold as many as there are parameters, if it is that long.
    by : (n_samples,) labels, or the name of a column or an index level of X
        Roll within each group, as `fit_each` forms them. The results stay in the order of the rows.

    The other arguments are those of `fit`, and apply to each window alone.
    """
    flags, decay = _flags(fit_intercept, standardize), read.read_decay(halflife)
    window, min_rows = read.whole_number(window, "window"), read.whole_number(min_rows, "min_rows")
    if window is not None and min_rows is not None and min_rows > window:
        raise ValueError(
            f"min_rows is {min_rows} but window is {window}; no fit has that many rows"
        )
    X, by = read.split_labels(X, by)
    if read.as_stack(X) is not None:
        raise ValueError("X has three dimensions; put its rows end to end, and label them with by")
    data, given = read.read_rows(X, y, sample_weight, by, missing, (alpha, penalty_factor))
    data, given = read.on_every_device(data), library_of(given).replicate(given)
    n, index = data.rows.size, data.targets.index if data.table.index is None else data.table.index
    groups, labels = (Groups(np.array([n])), None) if by is None else read.read_series(by, data)
    windows = Windows(groups, window and min(window, n + 1), decay)
    read.require_time_order(index, windows, by)
    fits = _fit(data, windows, flags, alpha, penalty_factor, min_rows, progress)
    with library_of(fits).scope():
        ahead = forecasts(load(given), windows, fits.solution)
    keys = np.arange(n) if index is None else index
    layout = ManyLayout(data.header, flags, Labels(keys, labels, windows))
    return ManyFits(fits._replace(forecasts=ahead), layout)


def _flags(fit_intercept: object, standardize: object) -> Flags:
    return Flags(flag(fit_intercept, "fit_intercept"), flag(standardize, "standardize"))


def _fit(
    data: Data,
    plan: Groups | Windows,
    flags: Flags,
    alpha: Any,
    penalty_factor: Any,
    min_rows: int | None,
    progress: bool,
    length: int | None = None,
) -> Fits:
    """`length` is that of the problems of a 3-D X."""
    with data.rows.library.scope(), reporting(flag(progress, "progress")):
        each = []
        for rows, settings in read.read_tasks(data, alpha, penalty_factor):
            try:
                each.append(fit_many(rows, plan, settings, flags, min_rows))
            except OutOfRangeError:
                if length is not None:
                    read.require_finite_stack(rows, length)
                explain_out_of_range(data._replace(rows=rows))
        return join_targets(each, not data.members)
