"""Held-out scores of a fit with fixed effects.

A level that no training row has is given the mean of its held-out residuals as its effect.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..._backend import Array, Indices, library_of
from ..effects.dummies import Dummies
from ..effects.within import Within
from ..factorization.factorization import Factorization
from ..factorization.points import predict
from ..fitting.absorbing import with_leverages
from ..fitting.model import Problem
from ..passes.rows import Rows
from ..structures.moments import Reduction
from .base import Criterion, Losses
from .folds.base import CrossValidation, Refits, Split, solutions
from .folds.rows import Fold, RowFolds
from .leave_one_out import LeaveOneOut
from .scoring import Scoring, prediction_agreement, targets_only


def for_effects(criterion: Criterion, problem: Problem) -> Criterion:
    """The criterion that scores `problem`, which may have fixed effects, as this one would."""
    if problem.within is None or not criterion.holds_out:
        return criterion
    if isinstance(criterion, Refits):
        raise ValueError(
            "scoring by a function of the fitted model cannot be given the held-out labels of "
            "absorb; use 'mse', 'r2', 'correlation' or the name of a scikit-learn scorer"
        )
    if isinstance(criterion, RowFolds):
        return AbsorbedFolds(criterion.scoring, criterion)
    if criterion.scoring.kind not in ("mse", "r2"):
        raise ValueError(
            "leave-one-out with absorb takes scoring='mse' or 'r2'; for another score use folds, "
            "such as cv=5"
        )
    problem.within.dummies.require_leverages("leave-one-out", "use cv='gcv', 'reml' or folds")
    return AbsorbedLeaveOneOut(criterion.scoring)


class AbsorbedLeaveOneOut(LeaveOneOut):
    def losses(self, problem: Problem, factorization: Factorization) -> Losses:
        return super().losses(with_leverages(problem), factorization)

    def predictions(self, problem: Problem, factorization: Factorization, alpha: Array) -> Array:
        """NaN for a row that the effects cannot predict without it."""
        assert problem.within is not None
        within, library = problem.within, problem.rows.library
        found = super().predictions(with_leverages(problem), factorization, alpha)
        fitted = library.promote(targets_only(within.original).response) - within.rows.response
        known = library.asarray(within.dummies.annihilator > 0)[:, None, None]
        found = library.xp.where(known, found + fitted[:, None, :], library.xp.nan)
        return library.cast(found, problem.dtype)


@dataclass(eq=False)
class AbsorbedFolds(CrossValidation):
    """Each fold estimates the effects again, from its training rows alone."""

    plain: RowFolds

    @property
    def n_folds(self) -> int:
        return self.plain.n_folds

    def remembers(self, problem: Problem) -> bool:
        """A remembered fold holds its transformed test rows."""
        tested = sum(len(fold.test) for fold in self.plain.folds)
        return tested <= 2 * problem.rows.size and super().remembers(problem)

    def split(self, problem: Problem, number: int) -> Split:
        assert problem.within is not None
        whole, test = problem.within.dummies, self.plain.folds[number].test
        within, train = _training(problem, self.plain.folds[number])
        test = test[whole.row_weights[test] > 0]
        held, truth = _test_rows(problem.within, within, test)
        held, scoring = _less_unseen(held, test, within.dummies, whole), self.scoring.subset(test)
        return train, lambda own: partial(_scores, held, truth, own, scoring)

    def predictions(self, problem: Problem, factorization: Factorization, alpha: Array) -> Array:
        """NaN for a row with a level that its training set lacks."""
        library = problem.rows.library

        def of_fold(fold: Fold) -> Array:
            assert problem.within is not None
            within, train = _training(problem, fold)
            own = problem.prepare(train).factorize()
            held, truth = _test_rows(problem.within, within, fold.test)
            errors = predict(held, own.moments.centre, solutions(own, alpha), library.max_float)
            found = library.promote(truth.response)[:, None, :] - errors
            known = library.asarray(within.dummies.known()[fold.test])[:, None, None]
            return library.cast(library.xp.where(known, found, library.xp.nan), problem.dtype)

        return self.plain.by_row([of_fold(fold) for fold in self.plain.folds])


def _training(problem: Problem, fold: Fold) -> tuple[Within, Reduction]:
    """All rows less the effects that the training rows give, and the moments of those rows."""
    assert problem.within is not None
    rows, whole = problem.within.original, problem.within.dummies
    library, counts = rows.library, np.bincount(fold.training_rows(rows.size), minlength=rows.size)
    dummies = Dummies(whole.sets, whole.sizes, counts * whole.row_weights)
    weight = library.constant(counts) * (1.0 if rows.weight is None else rows.weight)
    within = Within.of(Rows(rows.X, rows.Y, weight), dummies, problem.dtype)
    return within, problem._replace(rows=within.rows, within=within).reduce(library.max_float)


def _test_rows(whole: Within, train: Within, test: Indices) -> tuple[Rows, Rows]:
    """Some rows as `train` transforms them, and their targets as given."""
    rows, numbers = whole.original, whole.rows.library.asarray(test)
    truth = targets_only(Rows(rows.X, rows.Y, rows.weight)).at(numbers)
    return train.rows.at(numbers)._replace(weight=truth.weight), truth


def _less_unseen(held: Rows, numbers: Indices, train: Dummies, whole: Dummies) -> Rows:
    """The held-out rows, projected off the dummies of the levels that training did not see.

    The seen levels of a set are merged into one, whose effect must stay 0. It does, by symmetry,
    once the rows are joined by their negatives, which have unseen levels of their own.
    """
    library, sets, sizes = held.library, [], []
    for codes, totals in zip(whole.sets, train.totals, strict=True):
        unseen = totals[codes[numbers]] == 0
        if unseen.any():
            own = unseen * (np.cumsum(totals == 0))[codes[numbers]]
            sets.append(np.concatenate([own, own + unseen * own.max()]))
            sizes.append(2 * int(own.max()) + 1)
    if not sets:
        return held
    weight = np.tile(whole.row_weights[numbers], 2)
    X, Y = (library.xp.concat([x, -x]) for x in (held.X, held.response))
    both = Rows(X, Y, library.constant(weight))
    both = Within.of(both, Dummies(sets, sizes, weight), library.max_float).rows
    return held._replace(X=both.X[: held.size, :], Y=both.response[: held.size, :])


def _scores(held: Rows, truth: Rows, train: Factorization, scoring: Scoring, alpha: Array) -> Array:
    """(a, k), from the transformed test rows and their targets as given."""
    library = library_of(alpha)

    def one_tile(alpha: Array, targets: slice) -> Array:
        own, y = train.targets(targets), library.promote(truth.response[:, None, targets])
        errors = predict(held.targets(targets), own.moments.centre, solutions(own, alpha), y.dtype)
        if scoring.external is not None:
            return scoring.score_externally(truth.targets(targets), y - errors)
        return scoring.score(prediction_agreement(truth.targets(targets), y - errors))

    most = library.tile_elements // max(held.size, held.n_features)
    return scoring.map_tiles(one_tile, alpha, held.n_targets, most)
