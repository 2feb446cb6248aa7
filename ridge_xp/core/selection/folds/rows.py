"""Folds of rows that can be picked out by number.

A training set's sums are the total less those of its test set.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from operator import sub
from typing import NamedTuple

import numpy as np

from ...._backend import Array, DType, Indices, Sparse, add_trees, track, tree_map
from ...accuracy import PrecisionError, safe_divisor
from ...factorization.factorization import Factorization
from ...factorization.points import predict
from ...fitting.model import Problem
from ...moments.reduction import as_own_moments, is_trusted, reduce_rows, reduce_sums
from ...moments.sums import Origins, Sums, is_costly
from ...passes import limits
from ...passes.centring import weigh
from ...passes.rows import Rows
from ...structures.moments import Reduction
from ...structures.penalty import Penalty
from ..base import Losses
from ..grid import COARSE
from ..scoring import Scoring, where_weighted
from .base import CrossValidation, Split, solutions


class Fold(NamedTuple):
    test: Indices
    train: Indices | None = None
    """Absent means every other row."""

    def training_rows(self, n: int) -> Indices:
        return np.delete(np.arange(n), self.test) if self.train is None else self.train


@dataclass(eq=False)
class RowFolds(CrossValidation):
    folds: Sequence[Fold]
    rows: Rows
    dtype: DType = field(init=False)
    total: tuple[Origins, Sums] | None = field(init=False)
    """The sums of all rows, if they are tall."""
    parts: dict[int, Sums] = field(init=False)
    """The sums of test sets that have been read but not yet used."""
    rotated: bool = field(init=False, default=False)

    @property
    def n_folds(self) -> int:
        return len(self.folds)

    def reduce(self, problem: Problem, dtype: DType) -> Reduction:
        """Folds that partition the rows share the pass with the total."""
        self.dtype, self.total, self.parts = dtype, None, {}
        size = min(self.rows.X.shape)
        held = limits.TALL_FOLDS + self.n_folds * self.remembers(problem)
        held = limits.WIDE_FOLDS + self.rows.entries // size if self.rows.is_wide else held
        limits.require_factorable(size, self.rows, held)
        if self.rows.is_wide:
            self.rows = self.rows.whole()
            return reduce_rows(self.rows, dtype, problem.intercept)
        rows, tests = self.rows, [fold.test for fold in self.folds]
        origins = Origins.near_means(rows, dtype, problem.intercept)
        covering = self.remembers(problem) and sum(map(len, tests)) == rows.size
        if covering and np.all(np.bincount(np.concatenate(tests)) == 1):
            sums = [origins.sum_products(rows.subset(test)) for test in track(tests, "fold")]
            self.parts, self.total = dict(enumerate(sums)), (origins, reduce(add_trees, sums))
        else:
            self.total = origins, origins.sum_products(rows)
        if (
            origins.x.dtype != rows.library.max_float
            and is_costly(rows)
            and not is_trusted(*self.total)
        ):
            raise PrecisionError  # Or else each training set would be summed again.
        return reduce_sums(*self.total, lambda: rows)

    def losses(self, problem: Problem, factorization: Factorization) -> Losses:
        """Wide data is rotated into n columns once, so that no fold has to touch all p again."""
        rows, library, spectrum = self.rows, self.rows.library, factorization.spectrum
        rotatable = rows.is_wide and not problem.standardize and problem.penalty.free is None
        if (
            rotatable
            and problem.penalty.is_plain
            and not library.is_differentiated(spectrum)
            and library.known(spectrum.df == 0)
        ):
            X = spectrum.left * library.xp.sqrt(spectrum.eigenvalues)
            if rows.weight is not None:
                X = weigh(X, 1 / safe_divisor(library.promote(rows.weight)))
            self.rows, self.rotated = rows._replace(X=X), True
        return super().losses(self._own(problem), factorization)

    def _own(self, problem: Problem) -> Problem:
        """The problem for `rows`, whose rotation takes up the penalty."""
        return problem._replace(penalty=Penalty()) if self.rotated else problem

    def _training(
        self, problem: Problem, fold: Fold, part: Sums | None
    ) -> tuple[Reduction, Sums | None]:
        """The training moments, and the test set's sums if they were given or needed."""
        n, p = self.rows.X.shape

        def rows() -> Rows:
            return self.rows.subset(fold.training_rows(n))

        if self.total is None or fold.train is not None or n - len(fold.test) <= p:
            return reduce_rows(rows(), self.dtype, problem.intercept, False), part
        origins, total = self.total
        part = part or origins.sum_products(self.rows.subset(fold.test))
        return reduce_sums(origins, tree_map(sub, total, part), rows, False, total), part

    def split(self, problem: Problem, number: int) -> Split:
        fold, library, p = self.folds[number], self.rows.library, self.rows.n_features
        test_rows = self.rows.subset(fold.test)
        train, part = self._training(problem, fold, self.parts.pop(number, None))
        if self.scoring.external is not None:
            scoring = self.scoring.subset(fold.test)
            return train, lambda own: partial(scores_by_row, test_rows, own, scoring)

        reduces = self.reuses_folds and test_rows.size > p
        if self.total is not None and not reduces and _too_few_to_reduce(test_rows):
            test = Reduction(as_own_moments(test_rows), None, None)
        elif self.total is not None and part and problem.intercept and len(fold.test) > p:
            test = reduce_sums(self.total[0], part, lambda: test_rows, parent=part)
        else:
            test = reduce_rows(test_rows, self.dtype, True)
        dtype = library.product_dtype(self.dtype)
        if not self.rows.is_wide:
            dtype = library.xp.result_type(dtype, train.moments.centre.origin.dtype)
        return train, partial(self.from_moments, test.moments, dtype)

    def predictions(self, problem: Problem, factorization: Factorization, alpha: Array) -> Array:
        problem, points = self._own(problem), Rows(self.rows.X)
        sharded = points.library.is_sharded(points)  # A subset of those keeps every row.

        def of_fold(fold: Fold) -> Array:
            train = problem.prepare(self._training(problem, fold, None)[0]).factorize()
            test = (
                points.at(points.library.asarray(fold.test))
                if sharded
                else points.subset(fold.test)
            )
            return predict(test, train.moments.centre, solutions(train, alpha), problem.dtype)

        return self.by_row([of_fold(fold) for fold in track(self.folds, "fold")])

    def by_row(self, predicted: Sequence[Array]) -> Array:
        """(n, a, k), from each test set's predictions. A row that is in several gets their mean."""
        library, n = self.rows.library, self.rows.size
        xp, values = library.xp, library.xp.concat(list(predicted))
        tested = np.concatenate([fold.test for fold in self.folds])
        counts = np.bincount(tested, minlength=n)
        shares = library.asarray(1 / counts[tested], values.dtype)
        flat = xp.reshape(values, (len(tested), -1))
        means = library.segment_sum(flat, shares, library.asarray(tested), n)
        means = xp.where(
            library.asarray(counts[:, None] > 0), library.cast(means, values.dtype), xp.nan
        )
        return where_weighted(xp.reshape(means, (n, *values.shape[1:])), self.rows)


def _too_few_to_reduce(test: Rows) -> bool:
    """Whether scoring on the rows costs less than factoring them, and waiting for the verdict."""
    library, n, p = test.library, test.size, test.n_features
    if isinstance(test.X, Sparse) or library.is_sharded(test):
        return False
    idle = library.on_gpu and n * (p + COARSE * test.n_targets) <= library.block_elements // 64
    return idle or n <= 1.75 * p


def scores_by_row(test: Rows, train: Factorization, scoring: Scoring, alpha: Array) -> Array:
    """(a, k), for a score that needs each prediction."""
    library = test.library

    def one_tile(alpha: Array, targets: slice) -> Array:
        own = train.targets(targets)
        points = test._replace(Y=None)
        predicted = predict(points, own.moments.centre, solutions(own, alpha), library.max_float)
        return scoring.score_externally(test.targets(targets), predicted)

    most = library.tile_elements // max(test.size, test.n_features)
    return scoring.map_tiles(one_tile, alpha, test.n_targets, most)
