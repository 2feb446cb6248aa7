"""Checks the options of a fit, alone and against the data, and builds the core's `Problem`."""

from collections.abc import Collection
from typing import TypedDict, get_args

import numpy as np

from ..._backend import Array, Library, library_of
from ...core.fitting.model import Problem, Solver
from ...core.passes.limits import require_memory
from ..rows.data import Data
from ..rows.missing import Missing
from ..rows.options import Options
from ..rows.placement import BACKENDS, Backend
from ..streams.reading import Input, Needs, rows_of
from ..values.array_like import ArrayLike, LabelsLike, Numbers
from ..values.arrays import is_stored, parameter
from ..values.integers import require_harmless_rounding
from ..values.names import by_name, is_series, labels_of, target_axis
from .absorb import with_absorbed
from .bounds import BoundsLike, read_bounds, read_prior_mean
from .covariances import COVARIANCES, CovType, refuse_unused_arguments
from .penalty import read_penalty, require_zero_within_bounds

SOLVERS, MISSING = get_args(Solver), get_args(Missing)
MOST_RESIDUAL_TARGETS = 16
"""Beyond this, residuals cost as much as the fit, so they are kept only on request."""


class Keywords(TypedDict, total=False):
    """The types of the keywords that `fit`, `path` and `select` share. `Options` has defaults."""

    fit_intercept: bool
    penalty_factor: Numbers | None
    prior_mean: Numbers | None
    bounds: BoundsLike | None
    standardize: bool
    solver: Solver
    cov_type: CovType
    max_lag: int | None
    sigma2: Numbers | None
    keep_residuals: bool | None
    missing: Missing
    backend: Backend | None
    progress: bool
    sample_weight: ArrayLike | float | None
    groups: ArrayLike | None
    clusters: ArrayLike | None
    time: ArrayLike | None
    error_cov: ArrayLike | None
    absorb: LabelsLike | None


def read_keywords(keywords: Keywords, function: str) -> Options:
    try:
        return Options(**keywords)
    except TypeError:
        unknown = next(name for name in keywords if name not in Options._fields)
        raise TypeError(
            f"{function}() got an unexpected keyword argument {unknown!r}; "
            f"help(ridge_xp.{function}) lists those that it takes"
        ) from None


def choice(value: object, name: str, allowed: Collection[str]) -> str:
    if not isinstance(value, str) or value not in allowed:
        raise ValueError(f"{name} is {value!r}; use one of {', '.join(map(repr, allowed))}")
    return value


def flag(value: object, name: str) -> bool:
    if not isinstance(value, (bool, np.bool)):
        raise TypeError(f"{name} is {value!r}; pass True or False")
    return bool(value)


def probability(value: object, name: str, library: Library, example: str) -> Array:
    """A scalar strictly between 0 and 1."""
    number = parameter(value, name, library, signed=True)
    if number.ndim != 0 or not (library.is_traced(number) or 0 < library.to_host(number) < 1):
        raise ValueError(f"{name} is {value}; pass one number between 0 and 1, such as {example}")
    return library.xp.where((number > 0) & (number < 1), number, library.xp.nan)


def interval_tail(alpha: float | None, level: float | None, library: Library) -> Array:
    """The probability outside an interval, from its significance level or its `level`."""
    if level is not None:
        if alpha is not None:
            raise TypeError("alpha and level are both given; pass one, such as level=0.95")
        return 1 - probability(level, "level", library, "0.95")
    alpha = 0.05 if alpha is None else alpha
    tail = probability(alpha, "alpha", library, "0.05 for 95% intervals")
    if library.known(tail > 0.5):
        raise ValueError(
            f"alpha is {alpha}, but here it is the significance level, so the intervals would "
            f"miss more often than not; pass level={alpha} for intervals of that level"
        )
    return tail


def first_parameter(include_intercept: bool, fit_intercept: bool) -> int:
    """Where the wanted parameters start, among the intercept and the slopes."""
    if flag(include_intercept, "include_intercept") and not fit_intercept:
        raise ValueError("include_intercept is True but the model has no intercept; drop it")
    return 0 if include_intercept else 1


def per_target(value: object, name: str, data: Input) -> Array:
    """One number for all targets, (1,), or one for each, (k,)."""
    rows = rows_of(data)
    library, k = library_of(rows), rows.n_targets
    if type(value) is not float:
        value = by_name(value, name, target_axis(data.header, k))
    values = parameter(value, name, library)
    if values.ndim > 1 or (values.ndim == 1 and values.shape[0] not in (1, k)):
        hint = ", or use path to fit several alphas" if name == "alpha" else ""
        raise ValueError(
            f"{name} has shape {tuple(values.shape)} but y has {k} target(s); "
            f"pass one number, or one for each target{hint}"
        )
    return library.xp.reshape(values, (-1,))


def alpha_grid(
    value: object, library: Library, k: int | None = None, name: str = "alphas"
) -> Array:
    """The alphas as (a, 1), or as (a, k) if `k` allows a grid for each target."""
    grid = parameter(list(value) if isinstance(value, range) else value, name, library)
    if 0 in grid.shape:
        raise ValueError(f"{name} is empty; pass at least one value")
    if grid.ndim > 1 and (grid.ndim > 2 or grid.shape[1] != k):
        raise ValueError(f"{name} has shape {tuple(grid.shape)}; pass a flat list of values")
    return grid if grid.ndim == 2 else library.xp.reshape(grid, (-1, 1))


def path_grid(value: object, data: Input) -> Array:
    """The alphas of a path as (a, 1), or as (a, k), with the targets matched by name."""
    rows = rows_of(data)
    targets = target_axis(data.header, rows.n_targets)
    if not is_series(value) or set(targets.names or ()) & set(labels_of(value) or ()):
        vector = labels_of(value) is not None
        value = by_name(value, "alphas", targets)
        value = [value] if vector and isinstance(value, list) else value
    return alpha_grid(value, library_of(rows), rows.n_targets)


def check_choices(options: Options) -> Needs:
    """Make the checks that need no data, and return what the covariance needs of the data."""
    for name in ("fit_intercept", "standardize", "progress"):
        flag(getattr(options, name), name)
    if options.keep_residuals is not None:
        flag(options.keep_residuals, "keep_residuals")
    choice(options.missing, "missing", MISSING)
    choice(options.solver, "solver", SOLVERS)
    choice(options.cov_type, "cov_type", COVARIANCES)
    if options.backend is not None:
        choice(options.backend, "backend", BACKENDS)
    if options.solver == "cg" and options.bounds is not None:
        raise ValueError("solver='cg' cannot keep to bounds or positive=True; use solver='auto'")
    refuse_unused_arguments(options)
    return COVARIANCES[options.cov_type].needs


def make_problem(data: Input, options: Options, path_length: int | None = None) -> Problem:
    """Check the options against the data. `path_length` counts alphas, and is None for one fit."""
    rows, n_alphas = rows_of(data), path_length or 1
    library, p, k = library_of(rows), rows.n_features, rows.n_targets
    if isinstance(data, Data) and data.header.roundings:
        require_harmless_rounding(data.header.roundings)
    penalty = read_penalty(options.penalty_factor, library, p, data.header)
    if not (options.prior_mean is options.bounds is None):
        penalty = penalty._replace(
            mean=read_prior_mean(options.prior_mean, penalty, library, p, k, data.header),
            bounds=read_bounds(options.bounds, library, p, data.header),
        )
        require_zero_within_bounds(penalty, data.header)
    sigma2 = None if options.sigma2 is None else per_target(options.sigma2, "sigma2", data)
    fits, cure = f"{n_alphas * k:,} alphas and targets", "fit fewer alphas or targets at a time"
    require_memory(n_alphas * k * p, rows, f"keeping {p:,} coefficients for {fits}", cure)
    rows, covariance = COVARIANCES[options.cov_type].read(data, options)
    if covariance.needs_rows:
        what, cure = f"cov_type={options.cov_type!r} for {fits}", f"use fewer columns, or {cure}"
        require_memory(covariance.peak_elements(rows, n_alphas), rows, what, cure)
    flags = bool(options.fit_intercept), penalty, bool(options.standardize)
    keep = _keeps_residuals(options.keep_residuals, data, path_length)
    problem = Problem(
        rows, data.header.dtype(library), *flags, options.solver, covariance, sigma2, keep
    )
    if options.absorb is None:
        return problem
    assert isinstance(data, Data)
    return with_absorbed(problem, data, options)


def _keeps_residuals(choice: bool | None, data: Input, path_length: int | None) -> bool:
    if not isinstance(data, Data):
        if choice:
            raise ValueError(
                "keep_residuals is True, but batches, moments and Dask collections keep no rows; "
                "drop it, and compute y - result.predict(X) for the rows that you need"
            )
        return False
    rows = data.rows
    if choice is None:
        few = rows.n_targets <= MOST_RESIDUAL_TARGETS
        return few and path_length is None and not is_stored(data.targets.values)
    if choice:
        size = rows.size * rows.n_targets * (path_length or 1)
        require_memory(size, rows, "keeping the residuals", "pass keep_residuals=False")
    return bool(choice)
