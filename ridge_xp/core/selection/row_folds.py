"""Folds of rows that can be picked out by number.

A training set's sums are the total less those of its test set.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from operator import sub
from typing import NamedTuple

import numpy as np

from ..._backend import Array, DType, Indices, Sparse, add_trees, track, tree_map
from ..accuracy import PrecisionError, safe_divisor
from ..factorization.factorization import Factorization
from ..factorization.points import predict
from ..fitting.model import Problem
from ..moments.reduction import as_own_moments, is_trusted, reduce_rows, reduce_sums
from ..moments.sums import Origins, Sums, is_costly
from ..passes import limits
from ..passes.centring import weigh
from ..passes.rows import Rows
from ..structures.moments import Reduction
from ..structures.penalty import Penalty
from .base import Losses
from .folds import CrossValidation, FoldScores
from .grid import COARSE
from .scoring import Scoring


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

    @property
    def n_folds(self) -> int:
        return len(self.folds)

    def reduce(self, problem: Problem, dtype: DType) -> Reduction:
        """Folds that partition the rows share the pass with the total."""
        self.dtype, self.total, self.parts = dtype, None, {}
        size, held = (
            min(self.rows.X.shape),
            limits.TALL_FOLDS + self.n_folds * self.remembers(problem),
        )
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
            and not library.is_differentiated(spectrum)
            and library.known(spectrum.df == 0)
        ):
            X = spectrum.left * library.xp.sqrt(spectrum.eigenvalues)
            if rows.weight is not None:
                X = weigh(X, 1 / safe_divisor(library.promote(rows.weight)))
            self.rows = rows._replace(X=X)
            problem = problem._replace(penalty=Penalty())
        return super().losses(problem, factorization)

    def fold(self, problem: Problem, number: int) -> FoldScores:
        fold, library, (n, p) = self.folds[number], self.rows.library, self.rows.X.shape
        test_rows, part = self.rows.subset(fold.test), self.parts.pop(number, None)

        def train_rows() -> Rows:
            return self.rows.subset(fold.training_rows(n))

        if self.total is not None and fold.train is None and n - len(fold.test) > p:
            origins, total = self.total
            part = part or origins.sum_products(test_rows)
            reduction = reduce_sums(origins, tree_map(sub, total, part), train_rows, False, total)
        else:
            reduction = reduce_rows(train_rows(), self.dtype, problem.intercept, False)
        train = problem.prepare(reduction).factorize()
        if self.scoring.external is not None:
            return partial(_scores_by_row, test_rows, train, self.scoring.subset(fold.test))

        if self.total is not None and _too_few_to_reduce(test_rows):
            test = Reduction(as_own_moments(test_rows), None, None)
        elif self.total is not None and part and problem.intercept and len(fold.test) > p:
            test = reduce_sums(self.total[0], part, lambda: test_rows, parent=part)
        else:
            test = reduce_rows(test_rows, self.dtype, True)
        dtype = library.product_dtype(self.dtype)
        if not self.rows.is_wide:
            dtype = library.xp.result_type(dtype, train.moments.centre.origin.dtype)
        return self.from_moments(test.moments, train, dtype)


def _too_few_to_reduce(test: Rows) -> bool:
    """Whether scoring on the rows costs less than factoring them, and waiting for the verdict."""
    library, n, p = test.library, test.size, test.n_features
    if isinstance(test.X, Sparse) or library.is_sharded(test):
        return False
    idle = library.on_gpu and n * (p + COARSE * test.n_targets) <= library.block_elements // 64
    return idle or n <= 1.75 * p


def _scores_by_row(test: Rows, train: Factorization, scoring: Scoring, alpha: Array) -> Array:
    """(a, k), for a score that needs each prediction."""
    library = test.library

    def one_tile(alpha: Array, targets: slice) -> Array:
        own = train.targets(targets)
        points = test._replace(Y=None)
        predicted = predict(points, own.moments.centre, own.solve(alpha), library.max_float)
        return scoring.score_externally(test.targets(targets), predicted)

    most = library.tile_elements // max(test.size, test.n_features)
    return scoring.map_tiles(one_tile, alpha, test.n_targets, most)
