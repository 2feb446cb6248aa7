"""Cross-validation with no refit from the rows.

A training set's sums are the total less its fold's, one decomposition of them serves every
alpha, and the held-out error comes from the fold's own moments.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._backend import Array, DType, library_of, track, tree_map
from . import limits
from .accuracy import nonzero
from .centring import weigh
from .held_out import Scorer, moment_scorer, row_scorer
from .model import Problem, prepare
from .moments import Reduction
from .reduction import TallSums, is_wide, reduce_rows, reduce_sums, sum_tall
from .rows import Indices, Rows
from .scores import Scoring
from .spectrum import Spectrum, decompose
from .sums import sum_products


class Fold(NamedTuple):
    test: Indices
    train: Indices | None = None
    """Absent means every other row."""

    def training_rows(self, n: int) -> Indices:
        return np.delete(np.arange(n), self.test) if self.train is None else self.train


class CrossValidation:
    """Scores folds at any alphas, remembering their decompositions where memory allows."""

    def __init__(self, problem: Problem, count: int, scoring: Scoring, dtype: DType):
        self.problem, self.count, self.scoring, self.dtype = problem, count, scoring, dtype
        self.library, self.scorers = library_of(problem.rows), dict[int, Scorer]()
        n, width = problem.rows.size, problem.rows.width
        held = count * min(n, problem.rows.n_features) ** 2
        held += count * min(n, problem.rows.n_features) * problem.rows.n_targets
        self.remember = held <= max(8 * self.library.batch_elements, n * width // 8)

    def reduce_all(self) -> Reduction:
        return reduce_rows(self.problem.rows, self.dtype, self.problem.intercept)

    def learn(self, spectrum: Spectrum) -> None:
        """Make use of the decomposition of all rows."""

    def scorer(self, i: int) -> Scorer:
        raise NotImplementedError

    def scores(self, alpha: Array) -> Array:
        """(a, folds, k)"""
        columns = []
        for i in track(range(self.count), "fold"):
            scorer = self.scorers.get(i) or self.scorer(i)
            if self.remember:
                self.scorers[i] = scorer
            columns.append(scorer(alpha))
        return self.library.xp.stack(columns, axis=1)


class RowFolds(CrossValidation):
    """For rows that can be picked out by number."""

    def __init__(self, problem: Problem, folds: Sequence[Fold], scoring: Scoring, dtype: DType):
        super().__init__(problem, len(folds), scoring, dtype)
        assert isinstance(problem.rows, Rows)
        self.rows, self.folds = problem.rows._replace(tag=None), folds
        rows, size = self.rows, min(self.rows.X.shape)
        wide = limits.WIDE_FOLDS + rows.entries / size
        matrices = wide if is_wide(rows) else limits.TALL_FOLDS + self.count * self.remember
        limits.require_factorable(size, rows, matrices)
        if is_wide(self.rows):
            self.rows = self.rows.whole()
        self.total: TallSums | None = None
        self.parts: dict[int, TallSums] = {}

    def reduce_all(self) -> Reduction:
        """Folds that partition the rows share the pass."""
        rows, intercept = self.rows, self.problem.intercept
        if is_wide(rows):
            return reduce_rows(rows, self.dtype, intercept)
        tests = [fold.test for fold in self.folds]
        partition = self.remember and sum(map(len, tests)) == rows.size
        if not (partition and np.all(np.bincount(np.concatenate(tests)) == 1)):
            self.total = sum_tall(rows, self.dtype, intercept)
            return reduce_sums(self.total, lambda: rows)
        self.total = sum_tall(rows, self.dtype, intercept, summed=False)
        self.parts = {i: self._sum(tests[i]) for i in track(range(len(tests)), "fold")}
        sums = tree_map(lambda *x: sum(x[1:], x[0]), *(part.sums for part in self.parts.values()))
        self.total = self.total._replace(sums=sums)
        return reduce_sums(self.total, lambda: rows)

    def learn(self, spectrum: Spectrum) -> None:
        """Rotate wide data into n columns once, so that no fold has to touch all p again."""
        problem, library = self.problem, self.library
        rotatable = is_wide(self.rows) and not problem.standardize and problem.penalty.free is None
        if rotatable and spectrum.coupling is None and library.known(spectrum.df == 0):
            X = spectrum.left * library.xp.sqrt(spectrum.eigenvalues)
            if self.rows.weight is not None:
                X = weigh(X, 1 / nonzero(library.widen(self.rows.weight)))
            self.rows = self.rows._replace(X=X)
            self.problem = problem._replace(penalty=problem.penalty._replace(factor=None))

    def _sum(self, index: Indices) -> TallSums:
        assert self.total is not None
        _, origin, pivot, intercept = self.total
        sums = sum_products(self.rows.subset(index), origin, pivot, intercept)
        return self.total._replace(sums=sums)

    def scorer(self, i: int) -> Scorer:
        fold, total, library = self.folds[i], self.total, self.library
        n, p = self.rows.X.shape
        test_rows, part = self.rows.subset(fold.test), self.parts.pop(i, None)

        def train_rows() -> Rows:
            return self.rows.subset(fold.training_rows(n))

        if total is not None and fold.train is None and n - len(fold.test) > p:
            part = part or self._sum(fold.test)
            rest = total._replace(sums=tree_map(lambda a, b: a - b, total.sums, part.sums))
            reduction = reduce_sums(rest, train_rows, exact_rss=False, source=total.sums)
        else:
            reduction = reduce_rows(train_rows(), self.dtype, self.problem.intercept, False)
        moments, penalty, *_ = prepare(self.problem, reduction)
        spectrum = decompose(moments, penalty)
        if self.scoring.external is not None:
            return row_scorer(test_rows, moments, spectrum, self.scoring.subset(fold.test))

        if part is not None and part.intercept and len(fold.test) > p:
            held_out = reduce_sums(part, lambda: test_rows, source=part.sums).moments
        else:
            held_out = reduce_rows(test_rows, self.dtype, True).moments
        dtype = library.product_dtype(self.dtype)
        if not is_wide(self.rows):
            dtype = library.xp.result_type(dtype, moments.centre.origin.dtype)
        return moment_scorer(held_out, moments, spectrum, dtype, self.scoring.kind)
