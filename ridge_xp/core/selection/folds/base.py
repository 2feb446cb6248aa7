"""Cross-validation by folds, with no refit from the rows.

One decomposition of a training set's moments serves every alpha, and the held-out error comes from
the test set's own moments.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from ...._backend import Array, DType, library_of, track
from ...factorization.factorization import Factorization
from ...factorization.held_out import HeldOut
from ...factorization.interpolation import interpolate
from ...fitting.bounds import solve_bounded
from ...fitting.model import Problem
from ...passes.tiles import map_tiles
from ...structures.agreement import Agreement
from ...structures.moments import FactoredMoments, Reduction
from ..base import Criterion, Losses
from ..scoring import Scoring

FoldScores: TypeAlias = Callable[[Array], Array]
"""From (a, 1) alphas to one fold's (a, k) scores."""
Split: TypeAlias = tuple[Reduction, Callable[[Factorization], FoldScores]]
"""The moments of a training set, and how a factorisation of them is scored on its test set."""


class CrossValidation(Criterion):
    """Scores folds at any alphas, remembering their decompositions where memory allows."""

    reuses_folds = False
    """Whether each split is scored under many penalties, so that it pays to make it small."""

    @abstractmethod
    def split(self, problem: Problem, number: int) -> Split:
        """What one fold needs of the rows, whatever the penalty."""

    def fold(self, problem: Problem, number: int) -> FoldScores:
        train, scores = self.split(problem, number)
        return scores(problem.prepare(train).factorize())

    def remembers(self, problem: Problem) -> bool:
        rows = problem.rows
        size = min(rows.size, rows.n_features)
        width = size if problem.penalty.is_plain else rows.n_features
        held = self.n_folds * size * (width + rows.n_targets)
        return held <= max(8 * rows.library.tile_elements, rows.size * rows.width // 8)

    def losses(self, problem: Problem, factorization: Factorization) -> Losses:
        remembered, remembers = dict[int, FoldScores](), self.remembers(problem)

        def losses(alpha: Array) -> Array:
            scores = []
            for number in track(range(self.n_folds), "fold"):
                fold = remembered.get(number) or self.fold(problem, number)
                if remembers:
                    remembered[number] = fold
                scores.append(fold(alpha))
            return self.scoring.loss(library_of(alpha).xp.stack(scores, axis=1))

        return losses

    def from_moments(self, test: FactoredMoments, dtype: DType, train: Factorization) -> FoldScores:
        if not train.penalty.is_plain:
            return partial(_scores_by_solving, test, train, self.scoring)
        return partial(_scores, HeldOut.of(test, train, dtype), self.scoring)


def solutions(train: Factorization, alpha: Array) -> Array:
    """(a, k, p): a training set's coefficients, within the bounds if there are any."""
    if train.penalty.bounds is None:
        return train.solve(alpha)
    return solve_bounded(train.moments, train.penalty, alpha)[0]


def _scores_by_solving(
    test: FactoredMoments, train: Factorization, scoring: Scoring, alpha: Array
) -> Array:
    """(a, k), from the coefficients, where those are more than a filter of the spectrum."""
    library = library_of(alpha)

    def one_tile(alpha: Array, targets: slice) -> Array:
        own, fit = test.targets(targets), train.targets(targets)
        coef, (x_gap, y_gap) = solutions(fit, alpha), own.centre.minus(fit.moments.centre)
        errors = own.residual_squares(coef) + own.weight * (y_gap - coef @ x_gap) ** 2
        sums = Agreement(own.weight, own.y_mean, own.tss, errors)
        if scoring.correlates:
            fitted = own.gram_factor @ library.xp.reshape(coef, (-1, own.n_features)).T
            squares = library.xp.reshape(library.column_dots(fitted, fitted), errors.shape)
            sums = sums._replace(predicted=squares, cross=library.row_dots(coef, own.xty.T))
        return scoring.score(sums)

    most = library.tile_elements // max(test.gram_factor.shape)
    return map_tiles(one_tile, alpha, test.n_targets, most)


def _scores(fold: HeldOut, scoring: Scoring, alpha: Array) -> Array:
    library, size, k = library_of(alpha), max(fold.phi.shape), fold.rhs.shape[1]
    # JAX compiles a copy of each call, so it gets few and large ones.
    most = library.block_rows(size) if library.mutable else library.tile_elements // size
    whole = alpha.shape[0] <= most
    interpolation = interpolate(fold.filter(alpha), k, fold.phi.dtype) if whole else None

    def one_tile(alpha: Array, targets: slice) -> Array:
        return scoring.score(
            fold.targets(targets).agreement(alpha, interpolation, scoring.correlates)
        )

    return map_tiles(one_tile, alpha, k, most, size)


@dataclass(eq=False)
class Refits(Criterion):
    """Folds that the caller scores, because the score needs a whole fitted model."""

    folds: CrossValidation
    scores: Callable[[Array], Array]
    """From (a,) alphas to (a, folds, k) scores."""

    @property
    def n_folds(self) -> int:
        return self.folds.n_folds

    def losses(self, problem: Problem, factorization: Factorization) -> Losses:
        return lambda alpha: self.scoring.loss(self.scores(alpha[:, 0]))

    def predictions(self, problem: Problem, factorization: Factorization, alpha: Array) -> Array:
        self.folds.reduce(problem, factorization.moments.centre.origin.dtype)
        return self.folds.predictions(problem, factorization, alpha)
