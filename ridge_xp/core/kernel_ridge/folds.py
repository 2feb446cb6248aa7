"""Folds of an exact fit, from the one decomposition of all rows.

With M = I − H, the errors on the rows D of a fit without them are `M_DD⁻¹ (My)_D`.
"""

from dataclasses import dataclass
from functools import cache, partial

from ..._backend import Array, DType, library_of
from ..accuracy import safe_divisor
from ..factorization.factorization import Factorization
from ..fitting.model import Problem
from ..moments.reduction import as_own_moments, keep_rows
from ..passes.centring import root_weights
from ..passes.rows import Rows
from ..passes.tiles import map_tiles
from ..selection.base import Losses
from ..selection.folds.base import CrossValidation, FoldScores
from ..selection.folds.rows import Fold, RowFolds, scores_by_row
from ..structures.agreement import ProductSums
from ..structures.moments import Reduction
from .spectra import exact_factorization, resolvable

EIGH_WORK = 5
"""A decomposition of size t takes as long as about this many times t³ terms of a product."""


@dataclass(eq=False)
class ExactFolds(RowFolds):
    """`rows.X` is the kernel matrix. A fold is fitted on its own only where that costs less."""

    def reduce(self, problem: Problem, dtype: DType) -> Reduction:
        return problem.reduce(dtype)

    def remembers(self, problem: Problem) -> bool:
        return sum(len(fold.test) for fold in self.folds) <= 2 * self.rows.size

    def losses(self, problem: Problem, factorization: Factorization) -> Losses:
        self.full = factorization
        return CrossValidation.losses(self, problem, factorization)

    def fold(self, problem: Problem, number: int) -> FoldScores:
        fold, n = self.folds[number], self.rows.size
        refitted, d = cache(partial(self._refitted, fold, problem.intercept)), len(fold.test)

        def scores(alpha: Array) -> Array:
            alpha, a = resolvable(self.full, alpha), alpha.shape[0]
            if fold.train is not None or a * d * d * n > EIGH_WORK * (n - d) ** 3:
                return refitted()(alpha)
            return self._by_deletion(fold, alpha)

        return scores

    def _refitted(self, fold: Fold, intercept: bool) -> FoldScores:
        library = self.rows.library
        numbers = library.asarray(fold.training_rows(self.rows.size))
        rows = self.rows._replace(X=library.xp.take(self.rows.X, numbers, axis=1))
        train, test = rows.at(numbers), rows.at(library.asarray(fold.test))
        fit = exact_factorization(keep_rows(train, intercept).moments, train.weight)
        if self.scoring.external is not None:
            return partial(scores_by_row, test, fit, self.scoring.subset(fold.test))
        return self.from_moments(as_own_moments(test), library.max_float, fit)

    def _by_deletion(self, fold: Fold, alpha: Array) -> Array:
        library, spectrum = self.rows.library, self.full.spectrum
        xp, (k, r) = library.xp, spectrum.coordinates.shape
        test = self.rows._replace(X=spectrum.left).at(library.asarray(fold.test))
        one = root_weights(test, library.max_float)
        # A row of weight 0 has no coordinates, and would leave the block singular.
        unused = library.eye(test.size) * library.promote(one == 0)

        def one_tile(alpha: Array, _: slice) -> Array:
            # M / α, which has a limit at α = 0.
            scale = spectrum.penalised / xp.sqrt(safe_divisor(spectrum.eigenvalues + alpha))
            half = test.X * scale[:, None, :]
            residuals = half @ (scale[:, :, None] * spectrum.coordinates.T)
            errors = xp.moveaxis(xp.linalg.solve(half @ half.mT + unused, residuals), 0, 1)
            return self._score(fold, test, one[:, :, None], errors)

        most = library.tile_elements // (2 * (test.size + k) * r)
        return map_tiles(one_tile, alpha, 1, most)

    def _score(self, fold: Fold, test: Rows, one: Array, errors: Array) -> Array:
        """(a, k), from the (rows, a, k) errors, which are weighted by `one = √w`."""
        library, scoring = library_of(errors), self.scoring.subset(fold.test)
        Y = library.promote(test.response)
        if scoring.external is not None:
            return scoring.score_externally(test, Y[:, None, :] - errors / safe_divisor(one))
        origin = Y[int(library.xp.argmax(one[:, 0, 0])), :]
        y = one * (Y - origin)[:, None, :]
        sums = ProductSums.of(one, y, y - errors)
        return scoring.score(sums.agreement(library.column_dots(errors, errors), origin, origin))
