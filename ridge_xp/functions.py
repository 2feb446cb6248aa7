"""The public functions. Each reads its input, runs the core and wraps the answer in a result."""

from __future__ import annotations  # `help` then shows the aliases by name.

from collections.abc import Callable, Iterator
from functools import partial
from inspect import Parameter, signature
from typing import TypeAlias, TypeVar, Unpack

from ._backend import Array, library_of
from .calls import fitting_call, warn_at_edge, working_on
from .core.accuracy import OutOfRangeError
from .core.fitting.patterns import fit_patterns
from .core.fitting.solving import fit_model
from .core.inference.design import analyse
from .core.selection.bands.search import Bands, search_bands
from .core.selection.base import Criterion
from .core.selection.folds.rows import RowFolds
from .core.selection.patterns import search_patterns
from .core.selection.scoring import Scoring
from .core.selection.search import search
from .inputs.arguments.options import (
    Keywords,
    alpha_grid,
    flag,
    make_problem,
    path_grid,
    per_target,
    read_keywords,
)
from .inputs.arguments.selection.bands import read_bands, read_n_candidates
from .inputs.arguments.selection.batch_splits import read_batch_cv
from .inputs.arguments.selection.default_cv import CVRequest
from .inputs.arguments.selection.patterns import GivenPatterns
from .inputs.arguments.selection.scoring import ScoringLike, read_loss, scorer_of, with_rows
from .inputs.arguments.selection.splits import CVLike, read_cv, read_keep_predictions
from .inputs.rows.data import Data, ignore_unused, with_missing_residuals
from .inputs.rows.given import Given
from .inputs.rows.missing import Missing
from .inputs.rows.options import Options
from .inputs.rows.placement import Backend
from .inputs.rows.training import design_data
from .inputs.streams.reading import Input, accumulator_of, rows_of
from .inputs.values.array_like import ArrayLike, BatchesLike, Numbers
from .inputs.values.frames import Table
from .inputs.values.parts import PartsLike
from .results.layout import Layout
from .results.moments import Moments
from .results.refits import refits
from .results.result import RidgeResult
from .results.selection import Selection, SelectionLayout
from .results.variance import VarianceAnalysis

F = TypeVar("F", bound=Callable[..., object])
R = TypeVar("R", RidgeResult, Selection, Moments)
TrainingData: TypeAlias = ArrayLike | BatchesLike | Moments


def _listing_keywords(function: F) -> F:
    """Show each shared keyword and its default in the signature, for `help` and the manual."""
    own = signature(function)
    shared = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=x)
        for name, x in Options._field_defaults.items()
    ]
    *named, _ = own.parameters.values()
    vars(function)["__signature__"] = own.replace(parameters=named + shared)
    return function


@_listing_keywords
def fit(
    X: TrainingData,
    y: ArrayLike | None = None,
    alpha: Numbers = 1.0,
    **keywords: Unpack[Keywords],
) -> RidgeResult:
    """Minimise `Σ wᵢ (yᵢ − b₀ − xᵢ'b)² + alpha Σ fⱼ (bⱼ − mⱼ)²`.

    Parameters
    ----------
    X : (n_samples, n_features)
        An array, data frame, sparse matrix, HDF5 or Zarr array, or Dask collection. Its library,
        device and float type are those of the result. Without y it may be `Moments`, an iterator
        of batches, or a function that returns a fresh iterator.
    y : (n_samples,) or (n_samples, n_targets)
    alpha : float or (n_targets,)
        The penalty, on scikit-learn's scale. 0 gives minimum-norm least squares.
    fit_intercept : bool
        Fit b₀, which is never penalised.
    penalty_factor : (n_features,), or a dict by column name
        The f above. 0 leaves a column unpenalised, and infinity leaves it out.
    prior_mean : float, (n_features,), (n_targets, n_features), or a dict by column name
        The m above, which the coefficients shrink towards. By default 0.
    bounds : (low, high), or a dict of such pairs by column name
        Limits on the coefficients. Each side is a number, one for each column, or None.
    standardize : bool
        Penalise as if each column had variance 1. Coefficients stay in your units.
    solver : "auto", "cholesky", "svd" or "cg"
        "auto" takes the fastest that is accurate.
    cov_type : "classic", "HC0", "HC1", "HC2", "HC3", "cluster", "CR1" or "HAC"
        "cluster" is the jackknife over clusters, and "HAC" that over blocks of periods.
    max_lag : int
        Makes "HAC" Newey-West, or with `time` Driscoll-Kraay.
    sigma2 : float or (n_targets,)
        A known noise variance, in place of the estimate.
    keep_residuals : bool or None
        Keep each row's residual. By default, for one fit of up to 16 targets held in memory.
    missing : "raise" or "drop"
        "drop" leaves out a row with a missing feature, weight or label, and leaves a row out for
        each target that it lacks. Residuals and predictions are NaN there.
    backend : None, "numpy", "auto", "cupy", "jax" or "torch"
        Send host data through that library in blocks, and return host arrays.
    progress : bool
        Show a bar in a terminal or notebook once a call takes seconds.
    sample_weight : (n_samples,)
        Precisions: the variance of row i is σ² / wᵢ. 0 drops a row.
    groups : (n_samples,) labels
        Rows that cross-validation keeps together, and the default `clusters`.
    clusters : (n_samples,) labels, or two columns of them
        For `cov_type="cluster"` or `"CR1"`. Two columns cluster two ways.
    time : (n_samples,) labels
        Each row's period, for `cov_type="HAC"` on a panel or on rows out of order.
    error_cov : (n_samples, n_samples) or (n_samples,)
        A known covariance of the errors, or its diagonal.
    absorb : (n_samples,) labels, or a frame, 2-D array, list or dict of such columns
        Each column is a set of unpenalised fixed effects, which take the place of b₀.
    """
    options = read_keywords(keywords, "fit")
    with fitting_call(X, y, options, alpha, optimistic=True) as data:
        return _result(data, options, per_target(alpha, "alpha", data)[None, :], is_path=False)


@_listing_keywords
def path(
    X: TrainingData,
    y: ArrayLike | None = None,
    alphas: Numbers | None = None,
    **keywords: Unpack[Keywords],
) -> RidgeResult:
    """Fit every value of `alphas`, (n_alphas,) or (n_alphas, n_targets), from one factorisation.

    Everything on the result has a leading alpha axis, and `result[i]` is one fit.
    The other arguments are those of `fit`.
    """
    options = read_keywords(keywords, "path")
    with fitting_call(X, y, options, alphas, optimistic=True) as data:
        return _result(data, options, path_grid(alphas, data), is_path=True)


@_listing_keywords
def select(
    X: TrainingData,
    y: ArrayLike | None = None,
    alphas: Numbers | None = None,
    *,
    cv: CVLike | None = None,
    scoring: ScoringLike | None = None,
    alpha_per_target: bool = False,
    bands: PartsLike | None = None,
    n_candidates: int | None = None,
    keep_predictions: bool = False,
    **keywords: Unpack[Keywords],
) -> Selection:
    """Score a grid of alphas, and fit all rows at the best.

    Parameters
    ----------
    alphas : (n_alphas,)
        By default, a grid from the data's own spectrum that closes in on the minimum.
    cv : "loo", "gcv", "reml", int, scikit-learn splitter or (train, test) index pairs
        By default leave-one-out; with `groups`, up to five folds of whole groups; and for
        batches and moments, GCV. With `bounds` it must be folds, by default five.
    scoring : "mse", "r2", "correlation", or a scikit-learn scorer or its name
        By default "mse". A function of `(model, X, y)` gets each fold's fitted `Ridge` and its
        held-out rows, with all targets at once unless `alpha_per_target`.
    alpha_per_target : bool
        Choose for each target, instead of by the mean score over targets.
    bands : (n_features,) labels, or a dict from each label to its columns
        Choose a penalty for each band of columns. `cv` is then by default REML, or folds with
        `groups`, `scoring` or `keep_predictions`.
    n_candidates : int
        How many sets of ratios between the bands' penalties to try; by default 32. REML goes on to
        the exact optimum, unless more targets than this each have their own penalties.
    keep_predictions : bool
        Keep each row's held-out prediction at the chosen alpha, as `predictions`.

    The other arguments are those of `fit`.
    """
    options = read_keywords(keywords, "select")
    separately, how = flag(alpha_per_target, "alpha_per_target"), read_loss(scoring)
    most = read_n_candidates(n_candidates, bands)
    asked = CVRequest(cv, options, bands is not None, how, keep_predictions)
    planned = asked.before_reading(one_pass=isinstance(X, Moments | Iterator))
    with fitting_call(X, y, options, alphas, planned) as data:
        grid = None if alphas is None else alpha_grid(alphas, library_of(rows_of(data)))[:, 0]
        problem = make_problem(data, options)
        settled, patterns = asked.after_reading(data, problem), None
        if isinstance(data, Data):
            criterion = _row_criterion(how, separately, Given(X, y, data), options, settled)
            if data.members:
                each = partial(_pattern_criterion, how, X)
                patterns = GivenPatterns(data, options, problem, None, criterion, each)
        else:
            criterion = read_batch_cv(settled, data, how)
        keep = read_keep_predictions(keep_predictions, criterion, problem.rows)
        request = grid, criterion, separately, keep
        if bands is not None:
            parts = read_bands(bands, data.header, problem, criterion, separately)
            found, groups = search_bands(problem, *request, Bands(parts.numbers, most), patterns)
            best = Layout.of_groups(data, problem, groups)._replace(bands=parts)
        elif patterns is not None:
            found, groups = search_patterns(patterns, *request)
            best = Layout.of_groups(data, problem, groups)
        else:
            found, solver = search(problem, *request)
            best = Layout.of(data, problem, solver)
        if grid is not None:
            warn_at_edge(grid, found.model.alpha[0, :])
        found = found._replace(model=with_missing_residuals(found.model, data))
        layout = SelectionLayout(best, criterion.label, separately)
        return _delivered(Selection(found, layout), data)


def _pattern_criterion(
    how: Scoring, X: object, data: Data, options: Options, cv: object
) -> Criterion:
    return _row_criterion(how, True, Given(X, Table(data.rows.Y), data), options, cv)


def _row_criterion(
    how: Scoring, per_target: bool, given: Given, options: Options, cv: object
) -> Criterion:
    scorer = scorer_of(how)
    criterion = read_cv(cv, given, options.groups, with_rows(how, given, per_target))
    if scorer is not None and scorer.needs_model and isinstance(criterion, RowFolds):
        return refits(path, options, scorer, given, criterion, per_target)
    return criterion


def moments(
    X: TrainingData,
    y: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | float | None = None,
    missing: Missing = "raise",
    backend: Backend | None = None,
    progress: bool = True,
) -> Moments:
    """Reduce rows, or an iterator of batches, to all that a fit needs of them.

    A batch is `(X, y)`, or a dict with `X`, `y` and any per-row data. The arguments are those of
    `fit`.
    """
    options = Options(
        sample_weight=sample_weight, missing=missing, backend=backend, progress=progress
    )
    with fitting_call(X, y, options, None) as data:
        if not isinstance(data, Data) and "error_cov" in data.keys:
            raise ValueError(
                "the batches have an error_cov, which needs a second pass over the rows that "
                "moments cannot give; pass the batches to fit, or leave error_cov out"
            )
        return _delivered(Moments._of(accumulator_of(data)), data)


def variance_analysis(
    X: ArrayLike, alpha: float | ArrayLike, sigma2: float | ArrayLike
) -> VarianceAnalysis:
    """Compare ridge with least squares on the design X, at one `alpha` or a grid.

    `sigma2` is the known noise variance. X is used as given, with no intercept: centre it to
    match a fit that has one.
    """
    with working_on(partial(design_data, X, (alpha, sigma2)), progress=True) as data:
        return VarianceAnalysis._build(analyse(data.rows, data.dtype), alpha, sigma2, data.header)


def _delivered(record: R, data: Input) -> R:
    """Host data gets host arrays back."""
    return record.to_backend("numpy") if data.uploaded else record


def _result(data: Input, options: Options, alpha: Array, is_path: bool) -> RidgeResult:
    """Fit at each row of `alpha`.

    Looking for NaN in the rows of weight 0 would cost a fifth of a fit with few columns, so they
    are cleaned only after the sums have failed.
    """
    length = alpha.shape[0] if is_path else None
    problem = make_problem(data, options, length)
    try:
        if isinstance(data, Data) and data.members:
            patterns = GivenPatterns(data, options, problem, length)
            model, groups = fit_patterns(patterns, alpha, not is_path)
            layout = Layout.of_groups(data, problem, groups, is_path)
        else:
            model, solver = fit_model(problem, alpha, not is_path)
            layout = Layout.of(data, problem, solver, is_path)
    except OutOfRangeError:
        if isinstance(data, Data) and (cleaned := ignore_unused(data)) is not data:
            return _result(cleaned, options, alpha, is_path)
        raise
    return _delivered(RidgeResult(with_missing_residuals(model, data), layout), data)
