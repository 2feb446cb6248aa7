"""Chooses alpha for targets that lack different rows, on one grid and with the same folds."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._backend import Array, HostArray, library_of, track
from ..autodiff.zeros import undefined_at_zero
from ..factorization.factorization import Factorization
from ..fitting.groups import Group, join_some
from ..fitting.model import Prepared, Problem
from ..fitting.patterns import Patterns, fit_patterns
from . import grid
from .base import Criterion, Losses, highest
from .folds.rows import RowFolds
from .search import Search, losses_of, require_room, scan


class Scored(NamedTuple):
    """Targets that have the same rows, and the criterion that scores them."""

    targets: tuple[int, ...]
    problem: Problem
    criterion: Criterion
    folds: HostArray | None = None
    """Marks those of the folds of all targets that `criterion` has."""
    has_enough: Array | bool = True
    """Whether there are enough rows. Unless they are traced, too few get no `Scored` at all."""

    def in_all_folds(self, losses: Array) -> Array:
        """(a, folds, k), where a fold that `criterion` lacks has the mean of the others."""
        if self.folds is None or self.folds.all():
            return losses
        library = library_of(losses)
        padded = library.xp.concat([library.xp.mean(losses, axis=1, keepdims=True), losses], axis=1)
        return library.xp.take(padded, library.asarray(np.cumsum(self.folds) * self.folds), axis=1)


class ScoredPatterns(Patterns):
    """Patterns, each of which has its own criterion."""

    @abstractmethod
    def scored(self, i: int) -> Scored | None:
        """A new criterion for a pattern, or None if it has too few rows."""

    def each_scored(self) -> Iterator[tuple[int, Scored]]:
        """Those that have enough rows, of which there must be one."""
        found = False
        for i in track(range(len(self.members)), "pattern"):
            if (own := self.scored(i)) is not None:
                found = True
                yield i, own
        if not found:
            raise ValueError("choosing alpha needs a target with enough rows, but y has none")


def search_patterns(
    patterns: ScoredPatterns,
    alphas: Array | None,
    criterion: Criterion,
    per_target: bool,
    keep_predictions: bool,
) -> tuple[Search, list[Group]]:
    """As `search`. Only a pattern's factorisation is kept between grids, and not its folds."""
    library, whole, k = patterns.library, patterns.whole, patterns.rows.n_targets
    require_room(whole, alphas, criterion)
    patterns.require_room(5)
    xp, (factorized, each_grade) = library.xp, _factorize(patterns)
    fits = {i: prepared.factorize() for i, prepared in factorized.items()}
    members = tuple(patterns.members[i] for i in fits)
    grades = join_some(each_grade, members, k, 0, -1.0)
    deciding = None if per_target else highest(grades)

    def across(function: Callable[..., Array], axis: int, alpha: Array) -> Array:
        parts = []
        for i in track([*fits], "pattern"):
            with patterns.naming(i):
                scored = patterns.scored(i)
                assert scored is not None
                values = function(scored, fits[i], patterns.own(alpha, i, 1))
            parts.append(xp.where(library.asarray(scored.has_enough), values, xp.nan))
        return join_some(parts, members, k, axis)

    coarse = partial(grid.spanning_grid, [*fits.values()], members, deciding)
    tried, losses, best = scan(partial(across, _losses, 2), alphas, coarse, deciding, grades >= 0)
    predicted = across(_predictions, 1, best) if keep_predictions else None
    losses, predicted = undefined_at_zero((losses, predicted), *whole.weights_and_factors)
    model, groups = fit_patterns(patterns, best, True, factorized)
    return Search(tried, losses, model, predicted), groups


def _factorize(patterns: ScoredPatterns) -> tuple[dict[int, Prepared], list[Array]]:
    """The patterns that may have enough rows, and their `Criterion.grades`, or −1 for too few."""
    library, tall, factorized, grades = patterns.library, patterns.downdated(), {}, []
    for i, own in patterns.each_scored():
        prepared, kernel = patterns.prepare(own.problem, tall.get(i))
        fit = prepared.factorize(kernel)
        factorized[i] = prepared._replace(spectrum=fit.spectrum)
        grade = own.criterion.grades(fit, own.problem.dtype)
        grades.append(library.xp.where(library.asarray(own.has_enough), grade, -1.0))
    return factorized, grades


def _losses_at(scored: Scored, fit: Factorization) -> Losses:
    criterion = scored.criterion
    if isinstance(criterion, RowFolds):
        criterion.reduce(scored.problem, library_of(fit).max_float)
    return losses_of(criterion, scored.problem, fit)


def _losses(scored: Scored, fit: Factorization, alpha: Array) -> Array:
    """(a, folds, k)"""
    return scored.in_all_folds(_losses_at(scored, fit)(alpha))


def _predictions(scored: Scored, fit: Factorization, alpha: Array) -> Array:
    """(n, k)"""
    _losses_at(scored, fit)  # A criterion predicts only after that.
    alpha = library_of(alpha).xp.where(library_of(alpha).asarray(scored.has_enough), alpha, 1.0)
    return scored.criterion.predictions(scored.problem, fit, alpha)[:, 0, :]
