"""Chooses alpha for targets that lack different rows, on one grid and with the same folds."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from ..._backend import Array, library_of, track
from ...core.autodiff.zeros import undefined_at_zero
from ...core.factorization.factorization import Factorization
from ...core.fitting.groups import join
from ...core.fitting.model import Problem
from ...core.selection import grid
from ...core.selection.base import Criterion
from ...core.selection.folds.base import Refits
from ...core.selection.folds.rows import RowFolds
from ...core.selection.scoring import without_scorer_gradient
from ...core.selection.search import Search, require_room, scan
from ...core.structures.moments import Reduction
from ...inputs.rows.given import Given
from ...inputs.rows.options import Options
from ...inputs.values.frames import Table
from ..layout import Layout
from .fitting import Patterns

CriterionOf: TypeAlias = Callable[[Given, Options, object], Criterion]
"""From rows, their options and a `cv`."""


class PatternSearch:
    """`core.selection.search` over groups. `criterion` is that of all targets, for its folds.

    Only a group's factorisation is kept between grids, since its folds would take far more room.
    """

    def __init__(
        self, patterns: Patterns, X: object, criterion: Criterion, criterion_of: CriterionOf
    ) -> None:
        self.patterns, self.X, self.criterion, self.criterion_of = (
            patterns,
            X,
            criterion,
            criterion_of,
        )
        self.library, self.members, n = patterns.library, patterns.members, patterns.data.rows.size
        folds = criterion.folds if isinstance(criterion, Refits) else criterion
        listed = folds.folds if isinstance(folds, RowFolds) else ()
        self.pairs = [(fold.training_rows(n), fold.test) for fold in listed]
        self.fits = dict[int, Factorization]()
        """Those of the groups that may have enough rows."""

    def run(
        self, alphas: Array | None, per_target: bool, keep_predictions: bool, layout: Layout
    ) -> tuple[Search, Layout]:
        patterns, xp = self.patterns, self.library.xp
        require_room(patterns.problem, alphas, self.criterion)
        patterns.require_room(5)
        grades = self._factorize()
        deciding = None if per_target else xp.equal(grades, xp.max(grades))
        losses_at, coarse = partial(self._across, self._losses, 2), partial(self._coarse, deciding)
        tried, losses, best = scan(losses_at, alphas, coarse, deciding, grades >= 0)
        predicted = self._across(self._predictions, 1, best) if keep_predictions else None
        live = patterns.data.rows.weight, patterns.problem.penalty.factor
        losses, predicted = undefined_at_zero((losses, predicted), *live)
        model, layout = patterns.fit(best, layout)
        return Search(tried, losses, model, predicted), layout

    def _across(self, function: Callable[[int, Array], Array], axis: int, alpha: Array) -> Array:
        parts = [function(i, alpha) for i in track(range(len(self.members)), "pattern")]
        return join(parts, self.members, axis)

    def _factorize(self) -> Array:
        """Find `fits`, and return the `Criterion.grades`, with −1 for too few rows."""
        library, grades = self.library, list[Array]()
        found = {i: Reduction(x.moments, None, None) for i, x in self.patterns.downdated().items()}
        for i, targets in enumerate(track(self.members, "pattern")):
            group, grade = self.patterns.group(i), library.zeros(len(targets)) - 1
            if library.known(group.has_enough) is not False:
                reduction = found.get(i) or group.problem.reduce(library.max_float)
                self.fits[i] = group.problem.prepare(reduction).factorize()
                own = self.criterion.grades(self.fits[i], group.problem.dtype)
                grade = library.xp.where(group.has_enough, own, grade)
            grades.append(grade)
        if not self.fits:
            raise ValueError("choosing alpha needs a target with two or more rows, but y has none")
        return join(grades, self.members, 0)

    def _coarse(self, deciding: Array | None) -> Array:
        """A coarse grid that spans those of all groups."""
        library, own = self.library, self.patterns.own
        grids = [
            grid.coarse_grid(fit, None if deciding is None else own(deciding, i, 0))
            for i, fit in self.fits.items()
        ]
        low, high = (end(library.xp.stack(grids)) for end in (library.xp.min, library.xp.max))
        return low + (high - low) * library.promote(library.arange(grid.COARSE)) / (grid.COARSE - 1)

    def _scoring(self, i: int) -> tuple[Criterion, Problem, Callable[[Array], Array], Array]:
        """A group's criterion, its problem, its losses, and whether it has enough rows."""
        group = self.patterns.group(i)
        given, problem = Given(self.X, Table(group.data.rows.Y), group.data), group.problem
        criterion = self.criterion_of(given, group.options, self.pairs or self.criterion.label)
        if isinstance(criterion, RowFolds):
            criterion.reduce(problem, self.library.max_float)
        losses_at = criterion.losses(problem, self.fits[i])
        if criterion.scoring.external is not None:
            losses_at = partial(without_scorer_gradient, losses_at, self.fits[i])
        return criterion, problem, losses_at, group.has_enough

    def _losses(self, i: int, alpha: Array) -> Array:
        """(a, folds, k). A fold with none of the group's rows takes the mean of the others."""
        library, xp, count = self.library, self.library.xp, self.criterion.n_folds
        if i not in self.fits:
            return library.zeros(alpha.shape[0], count, len(self.members[i])) + xp.nan
        with self.patterns.naming(i):
            _, problem, losses_at, has_enough = self._scoring(i)
            losses = xp.where(has_enough, losses_at(alpha), xp.nan)
        if losses.shape[1] == count:
            return losses
        weight = problem.rows.indexable and problem.rows.indexable.weight
        used = library_of(weight).to_host(weight) > 0
        scored = [used[test].any() for _, test in self.pairs]
        padded = xp.concat([xp.mean(losses, axis=1, keepdims=True), losses], axis=1)
        return xp.take(padded, library.asarray(np.cumsum(scored) * scored), axis=1)

    def _predictions(self, i: int, alpha: Array) -> Array:
        """(n, k)"""
        library, xp, whole = self.library, self.library.xp, self.patterns.problem
        if i not in self.fits:
            return library.zeros(whole.rows.size, len(self.members[i]), dtype=whole.dtype) + xp.nan
        criterion, problem, _, has_enough = self._scoring(i)
        alpha = xp.where(has_enough, self.patterns.own(alpha, i, 1), 1.0)
        values = criterion.predictions(problem, self.fits[i], alpha)[:, 0, :]
        return xp.where(has_enough, values, xp.nan)
