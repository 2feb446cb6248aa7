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
from ...fitting.groups import Group, Members, join_some, joined, members_of
from ...fitting.model import Model, Solver
from ...fitting.patterns import Patterns, fit_pattern
from ...fitting.solving import solve_prepared
from ..scoring import targets_only
from ..search import Search
from .moments import BandedMoments
from .scan import BandedPattern, Best, Scan


def fit_groups(
    scan: Scan, best: Best, alphas: Array, keep_predictions: bool, patterns: Patterns | None
) -> tuple[Search, list[Group]]:
    """`alphas` is the grid that was tried."""
    library, k, labels = scan.library, scan.k, np.broadcast_to(best.candidates()[1], scan.k)
    scales = scan.scales(np.broadcast_to(best.shares, (k, len(scan.traces))))
    groups, noise, predicted = list[Group](), list[Array](), list[Array]()
    mean_eigenvalues = np.full(scales.shape, np.nan)
    for pattern in scan.patterns:
        targets, banded = np.array(pattern.targets), pattern.banded
        mean_eigenvalues[targets] = banded.traces / banded.df
        chosen = best.alpha[targets] if len(best.alpha) > 1 else best.alpha
        for group in _fit_pattern(banded, labels[targets], scales[targets], chosen):
            groups.append(group._replace(targets=tuple(targets[[*group.targets]].tolist())))
            noise.append(_penalised_rss(group.model) / banded.df)
            if keep_predictions:
                predicted.append(_predictions(pattern, scales[groups[-1].targets[0]], group))
    members = tuple(group.targets for group in groups)
    by_band = np.divide(
        best.alpha[:, None], scales, out=np.full(scales.shape, np.inf), where=scales > 0
    )
    unscored = np.isnan(mean_eigenvalues)
    found = BandPenalties(
        library.constant(np.where(unscored, np.nan, by_band)),
        join_some(noise, members, k, 0),
        library.constant(mean_eigenvalues),
    )
    held_out = join_some(predicted, members, k, 1) if keep_predictions else None
    if patterns is None:
        model = _with_same_rows(scan.patterns[0].banded, groups)
    else:
        left = [i for i, own in enumerate(patterns.members) if unscored[own[0], 0]]
        groups += [fit_pattern(patterns, i, library.zeros(1, 1), True) for i in left]
        alpha = np.where(np.isinf(best.score), np.nan, best.alpha)
        model = patterns.join(groups, library.constant(alpha[None, :]))
    return Search(alphas, best.losses, model, held_out, found), groups


def _with_same_rows(banded: BandedMoments, groups: list[Group]) -> Model:
    """The model of all targets."""
    members, models, *_ = zip(*groups, strict=True)
    problem, model = banded.problem, joined(models, members, banded.moments)
    if (rows := problem.rows.indexable) and problem.keep_residuals:
        residuals = training_residuals(rows, banded.moments, model.coef, problem.dtype)
        model = model._replace(residuals=residuals)
    return model if problem.within is None else _with_effects(model, problem.within, members)


def _with_effects(model: Model, within: Within, members: Members) -> Model:
    """The effects of all targets are found together, and each group then takes its own."""
    model, groups = with_effects(model, within), []
    for group, own in zip(model.groups, members, strict=False):
        part = model.targets(within.rows.library.asarray(own))
        groups.append(group._replace(moments=part.moments, effects=part.effects))
    return model._replace(groups=tuple(groups))


def _fit_pattern(
    banded: BandedMoments, labels: HostArray, scales: HostArray, alphas: HostArray
) -> list[Group]:
    """A group for each of the (k,) candidate `labels` of one pattern's targets."""
    members, covariance = members_of(labels), banded.problem.covariance

    def run(some: Iterable[tuple[int, ...]]) -> list[Group]:
        return [Group(own, *_fit(banded, scales[own[0]], alphas, own), covariance) for own in some]

    if covariance.needs_rows:
        return run(members)
    size = banded.moments.rhs.shape[0] ** 2
    return [*chain(*banded.library.in_threads(run, members, size, "group"))]


def _penalty_factors(banded: BandedMoments, scales: HostArray, alpha: float) -> HostArray:
    """`1 / w`. A band that is off gets a factor at which its filter factors are rounding errors.

    Its columns so stay in the model, and tests and intervals take no account of the choice.
    """
    off = banded.traces / banded.library.eps(banded.library.max_float) / (alpha or np.inf)
    return np.divide(1, scales, out=np.where(off > 0, off, 1.0), where=scales > 0)


def _fit(
    banded: BandedMoments, scales: HostArray, alphas: HostArray, own: tuple[int, ...]
) -> tuple[Model, Solver]:
    """The model of the targets `own`, given one alpha for all targets or one for each."""
    library, problem = banded.library, banded.problem._replace(keep_residuals=False)
    prepared, numbers = banded.prepared, library.asarray(own)
    xp, whole, rows = library.xp, len(own) == banded.moments.n_targets, problem.rows.indexable
    alphas = alphas[[*own]] if len(alphas) > 1 else alphas
    if np.any((scales == 0) & (banded.traces > 0)):
        # At 0 no factor would keep a band off, so it gives way to an alpha too small to matter.
        tiny = library.eps(library.max_float) ** 2 * banded.traces.sum()
        alphas = np.where(alphas > 0, alphas, tiny)
    factors = banded.by_column(_penalty_factors(banded, scales, alphas.min()))
    prepared = prepared._replace(penalty=banded.penalty.times(factors))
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
        quick = banded.approximate_factorization(scales, alphas.min(), resolution, numbers)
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


def _predictions(pattern: BandedPattern, scales: HostArray, group: Group) -> Array:
    """(n, targets), for a group whose targets are numbered within the pattern."""
    library, alpha = pattern.banded.library, group.model.alpha
    if alpha.shape[1] > 1:
        alpha = join_some([alpha], (group.targets,), len(pattern.targets), 1, 1.0)
    predicted = pattern.criterion.predictions(*pattern.banded.factorized(scales), alpha)
    return library.xp.take(predicted[:, 0, :], library.asarray(group.targets), axis=1)
