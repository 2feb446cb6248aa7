"""Fitting all rows at the chosen band penalties, in groups of targets that share a candidate."""

from collections.abc import Iterable
from itertools import chain

import numpy as np

from ...._backend import Array, HostArray
from ...accuracy import smallest_trusted
from ...effects.within import Within
from ...factorization.likelihood import BandPenalties
from ...factorization.points import training_residuals
from ...fitting.absorbing import with_effects
from ...fitting.groups import Members, join, joined, members_of
from ...fitting.model import Model, Solver
from ...fitting.solving import solve_prepared
from ..scoring import targets_only
from ..search import Search
from .scan import Best, Scan


def fit_groups(
    scan: Scan, best: Best, alphas: Array, df: float, keep_predictions: bool
) -> tuple[Search, Solver, Members]:
    """`df` is the number of rows less the unpenalised terms."""
    banded, library, (m, k) = scan.banded, scan.banded.library, scan.banded.moments.rhs.shape
    problem, rows = banded.problem, banded.problem.rows.indexable
    scales = scan.scales(np.broadcast_to(best.shares, (k, banded.count)))
    members = members_of(np.broadcast_to(best.candidates()[1], k))

    def run(groups: Iterable[tuple[int, ...]]) -> list[tuple[Model, Solver]]:
        return [_fit(scan, scales[own[0]], best.alpha, own) for own in groups]

    one_by_one = problem.covariance.needs_rows
    fits = (
        run(members) if one_by_one else [*chain(*library.in_threads(run, members, m * m, "group"))]
    )
    model = joined([model for model, _ in fits], members, banded.moments)
    if rows and problem.keep_residuals:
        residuals = training_residuals(rows, banded.moments, model.coef, problem.dtype)
        model = model._replace(residuals=residuals)
    if problem.within is not None:
        model = _with_effects(model, problem.within, members)
    predicted = None
    if keep_predictions:
        parts = [_predictions(scan, scales[own[0]], model.alpha, own) for own in members]
        predicted = join(parts, members, 1)
    by_band = np.divide(
        best.alpha[:, None], scales, out=np.full(scales.shape, np.inf), where=scales > 0
    )
    squares = join([_penalised_rss(model) for model, _ in fits], members, 0)
    found = BandPenalties(
        library.constant(by_band), squares / df, library.constant(scan.traces / df)
    )
    solvers = {solver for _, solver in fits}
    solver = solvers.pop() if len(solvers) == 1 else "svd"
    search = Search(alphas, best.losses, model, predicted, found)
    return search, solver, members if model.groups else ()


def _with_effects(model: Model, within: Within, members: Members) -> Model:
    """The effects of all targets are found together, and each group then takes its own."""
    model, groups = with_effects(model, within), []
    for group, own in zip(model.groups, members, strict=False):
        part = model.targets(within.rows.library.asarray(own))
        groups.append(group._replace(moments=part.moments, effects=part.effects))
    return model._replace(groups=tuple(groups))


def _penalty_factors(scan: Scan, scales: HostArray, alpha: float) -> HostArray:
    """`1 / w`. A band that is off gets a factor at which its filter factors are rounding errors.

    Its columns so stay in the model, and tests and intervals take no account of the choice.
    """
    library = scan.banded.library
    off = scan.traces / library.eps(library.max_float) / (alpha or np.inf)
    return np.divide(1, scales, out=np.where(off > 0, off, 1.0), where=scales > 0)


def _fit(
    scan: Scan, scales: HostArray, alphas: HostArray, own: tuple[int, ...]
) -> tuple[Model, Solver]:
    """The model of the targets `own`, given one alpha for all targets or one for each."""
    banded, library = scan.banded, scan.banded.library
    problem = banded.problem._replace(keep_residuals=False, within=None)
    prepared, numbers = banded.prepared, library.asarray(own)
    xp, whole, rows = library.xp, len(own) == banded.moments.n_targets, problem.rows.indexable
    alphas = alphas[[*own]] if len(alphas) > 1 else alphas
    if np.any((scales == 0) & (scan.traces > 0)):
        # At 0 no factor would keep a band off, so it gives way to an alpha too small to matter.
        alphas = np.where(
            alphas > 0, alphas, library.eps(library.max_float) ** 2 * scan.traces.sum()
        )
    penalty = banded.penalty.times(banded.by_column(_penalty_factors(scan, scales, alphas.min())))
    prepared = prepared._replace(penalty=penalty)
    if not whole:
        prepared = prepared._replace(moments=prepared.moments.targets(numbers))
        if problem.sigma2 is not None and problem.sigma2.shape[0] > 1:
            problem = problem._replace(sigma2=xp.take(problem.sigma2, numbers))
        if problem.covariance.needs_rows:
            assert rows is not None
            Y = xp.take(targets_only(rows).response, numbers, axis=1)
            problem = problem._replace(rows=rows._replace(Y=Y))
    # Several alphas call for a spectrum. A robust covariance needs an exact one.
    quick, plain = None, problem.solver == "auto" and not problem.covariance.needs_rows
    if plain and len(alphas) > 1 and scales.any():
        resolution = smallest_trusted(numbers, library.max_float)
        quick = banded.quickly(scales, alphas.min(), resolution, numbers)
    prepared = prepared._replace(spectrum=quick and quick.spectrum)
    model, solver = solve_prepared(problem, prepared, library.constant(alphas[None, :]), True)
    off = (banded.by_column(scales) == 0) & (banded.variance > 0)
    return model._replace(
        coef=xp.where(off, 0.0, model.coef),
        spectrum=None if quick else model.spectrum,
        kernel=model.kernel if whole else None,
    ), solver


def _penalised_rss(model: Model) -> Array:
    """(k,): `RSS + α b'Fb`."""
    penalty = model.alpha * (model.coef**2 @ model.penalty.factor)
    return (model.moments.residual_squares(model.coef) + penalty)[0, :]


def _predictions(scan: Scan, scales: HostArray, alpha: Array, own: tuple[int, ...]) -> Array:
    """(n, targets)"""
    library = scan.banded.library
    predicted = scan.criterion.predictions(*scan.banded.exactly(scales), alpha)
    return library.xp.take(predicted[:, 0, :], library.asarray(own), axis=1)
