"""A kernel fit as a ridge `Problem`, and the model that comes of it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ..._backend import Array, library_of, tree_map
from ..accuracy import eigenvalues_exceed, smallest_trusted
from ..factorization.factorization import Factorization
from ..factorization.points import intercepts
from ..fitting.model import Problem
from ..moments.batches import mapped
from ..moments.reduction import keep_rows
from ..passes import limits
from ..passes.blocks import sum_rows
from ..passes.centring import root_weights
from ..passes.rows import Rows
from ..selection.base import Criterion
from ..selection.folds.rows import RowFolds
from ..structures.moments import FactoredMoments
from ..structures.penalty import Penalty
from ..structures.spectrum import Spectrum
from . import spectra
from .columns import Columns
from .folds import ExactFolds
from .landmarks import with_columns, with_diagonal
from .rounding import Rounding, most_rank

CHOLESKY, DECOMPOSITION, FOLDS = 6, 8, 12
"""The peak memory of an exact fit, in matrices of the size of K."""


class KernelModel(NamedTuple):
    """`f(x) = intercept + Σ coefⱼ k(x, zⱼ)`, with what its intervals are computed from."""

    landmarks: Array
    """(m, p)"""
    coef: Array
    """(k, m)"""
    intercept: Array
    """(k,)"""
    alpha: Array
    """(1 or k,)"""
    targets: Array | None = None
    """(m, k), for an exact fit"""
    weight: Array | None = None
    """(m,), for a weighted exact fit"""
    root: Array | None = None
    """(m, r), for Nyström: the features are the kernel columns times this"""
    moments: FactoredMoments | None = None
    """Of those features."""
    prior_variance: Array | None = None
    """For Nyström: the weighted mean of `k(x, x)` over the training rows."""

    def factorize(self, columns: Columns) -> Factorization:
        """That of the features, or in an exact fit of the kernel columns."""
        if self.moments is not None:
            spectrum = spectra.nystrom_spectrum(self.moments, None)
            return Factorization(self.moments, Penalty(), spectrum)
        require_exact_size(self.landmarks.shape[0], self, DECOMPOSITION)
        rows = Rows(columns.matrix(), self.targets, self.weight)
        moments = keep_rows(rows, columns.kernel.intercept).moments
        return spectra.exact_factorization(moments, self.weight)


def require_exact_size(n: int, like: object, matrices: int) -> None:
    cure = "pass n_components, such as 1000, to use that many Nyström landmarks"
    limits.require_memory(matrices * n * n, like, f"an exact kernel fit of {n:,} rows", cure)
    if matrices > CHOLESKY and n > limits.LARGEST_ON_GPU and library_of(like).on_gpu:
        raise ValueError(
            f"selection and intervals decompose the kernel matrix of {n:,} rows, and GPU "
            f"eigensolvers are unreliable beyond {limits.LARGEST_ON_GPU:,}; {cure}"
        )


class Design(ABC):
    """The training rows as kernel columns. It is made from the problem on the rows themselves."""

    folds: type[RowFolds] = RowFolds

    def __init__(
        self, problem: Problem, columns: Columns, decompose: Callable[[FactoredMoments], Spectrum]
    ) -> None:
        self.columns = columns
        self.problem = problem._replace(dtype=problem.rows.library.max_float, decompose=decompose)

    def fit(self, alpha: Array) -> KernelModel:
        """At (1, 1 or k) alphas."""
        problem = self.problem
        factorization = problem.prepare(problem.reduce(problem.dtype)).factorize()
        xp, rounding = library_of(alpha).xp, self.rounding(factorization)
        if xp.any(spoilt := rounding.spoils(alpha)):
            raise rounding.refusal(float(xp.max(xp.where(spoilt, alpha, 0.0))), self.columns.kernel)
        return self.model(factorization, alpha)

    def criterion(self, criterion: Criterion) -> Criterion:
        """One for the rows themselves, as one for these columns."""
        if not isinstance(criterion, RowFolds):
            return replace(criterion)
        assert isinstance(self.problem.rows, Rows)
        return self.folds(criterion.scoring, criterion.folds, self.problem.rows)

    @abstractmethod
    def rounding(self, factorization: Factorization) -> Rounding: ...

    @abstractmethod
    def model(self, factorization: Factorization, alpha: Array) -> KernelModel: ...


class Exact(Design):
    """Every row is a landmark, so the columns are K itself."""

    folds = ExactFolds

    def __init__(self, problem: Problem, columns: Columns) -> None:
        assert isinstance(problem.rows, Rows)
        self.rows = problem.rows._replace(X=columns.matrix())
        decompose = partial(spectra.exact_spectrum, weight=self.rows.weight)
        super().__init__(problem._replace(rows=self.rows), columns, decompose)

    def fit(self, alpha: Array) -> KernelModel:
        found = self._by_cholesky(alpha) if alpha.shape[1] == 1 else None
        if found is None:
            require_exact_size(self.rows.size, alpha, DECOMPOSITION)
        return found or super().fit(alpha)

    def _by_cholesky(self, alpha: Array) -> KernelModel | None:
        """Solve `(K + α/w) c = y − b₀` with `Σc = 0`, unless alpha is too small for that."""
        rows, library, intercept = self.rows, self.rows.library, self.problem.intercept
        xp, one, K = library.xp, root_weights(rows, library.max_float), rows.X
        K = K if rows.weight is None else K * one * one.T
        if not alpha[0, 0] > _least_by_cholesky(spectra.finite_norm(K)):
            return None
        if self.columns.kernel.is_given and not eigenvalues_exceed(K, -1e-3 * alpha[0, 0]):
            return None
        lower, ok = library.cholesky(library.add_diagonal(K, alpha[0, 0]))
        if not ok:
            return None
        Y = library.promote(rows.response)
        level = Y[int(xp.argmax(one[:, 0])), :] * float(intercept)
        sides = xp.concat([one, one * (Y - level)], axis=1)
        solved = one * library.solve_lower(lower, library.solve_lower(lower, sides), True)
        sums = xp.sum(solved, axis=0)
        rest = sums[1:] / sums[0] * float(intercept)
        return self._model((solved[:, 1:] - solved[:, :1] * rest).T, level + rest, alpha)

    def _null(self, factorization: Factorization) -> tuple[Array, Array]:
        """‖K‖, and (r,): the directions whose eigenvalues are known to be nothing but rounding."""
        library, values = self.rows.library, factorization.spectrum.eigenvalues
        xp, size = library.xp, spectra.exact_norm(factorization.moments, self.rows.weight)
        small = values < 16 * spectra.rounding_error(size)
        if not xp.any(small & (values > 0)):
            return size, small
        rank = most_rank(self.columns, self.rows.weight, self.problem.intercept)
        return size, small & (xp.count_nonzero(~small) >= rank)

    def rounding(self, factorization: Factorization) -> Rounding:
        return Rounding.of(factorization.spectrum, *self._null(factorization), True)

    def model(self, factorization: Factorization, alpha: Array) -> KernelModel:
        xp, spectrum = library_of(alpha).xp, factorization.spectrum
        lifted = spectra.resolvable(factorization, alpha)
        z = factorization.filter(alpha).apply(spectrum.coordinates)
        # Where alpha is lost in the rounding of K, the solution is that of the pseudo-inverse.
        lost = (lifted > alpha)[..., None] & (spectrum.eigenvalues < lifted[..., None])
        # Directions that K lacks add only rounding errors, which grow as alpha falls.
        size, null = self._null(factorization)
        lost = lost | (null & (alpha < _least_by_cholesky(size))[..., None])
        coef = factorization.to_features(xp.where(lost, 0.0, z))
        return self._model(
            coef[0, ...], intercepts(coef, factorization.moments.centre)[0, :], alpha
        )

    def _model(self, coef: Array, intercept: Array, alpha: Array) -> KernelModel:
        copy, (_, Y, weight, *_) = self.rows.library.promoted_copy, self.rows
        Y, weight = tree_map(copy, (Y, weight))
        return KernelModel(self.columns.landmarks, coef, intercept, alpha[0, :], Y, weight)


def _least_by_cholesky(size: Array) -> Array:
    """The alpha above which the rounding of a K of this norm does no harm."""
    return 1e-3 * smallest_trusted(size, size.dtype) * size


class Nystrom(Design):
    """The landmarks are a sample, and the columns are made a block of rows at a time."""

    def __init__(self, problem: Problem, columns: Columns) -> None:
        self.source = problem.rows
        self.root, self.by_row = spectra.Whitening.of(columns.matrix())
        before, after = (self.root, None) if self.by_row else (None, self.root)
        source = mapped(problem.rows, partial(with_columns, columns, before), self.root.shape[1])
        decompose = partial(spectra.nystrom_spectrum, root=after)
        super().__init__(problem._replace(rows=source), columns, decompose)

    def rounding(self, factorization: Factorization) -> Rounding:
        moments, (m, r) = factorization.moments, self.root.shape
        mean = moments.centre.mean if self.by_row else moments.centre.mean @ self.root
        size = factorization.eigenvalue_range()[1] + moments.weight * (mean @ mean)
        whole = r == m or r >= most_rank(self.columns, None, False)
        return Rounding.of(factorization.spectrum, size, None, whole)

    def model(self, factorization: Factorization, alpha: Array) -> KernelModel:
        coef, moments = factorization.solve(alpha), factorization.moments
        level, coef = intercepts(coef, moments.centre)[0, :], coef[0, ...]
        if self.by_row:
            coef = coef @ self.root.T
        else:
            moments = spectra.as_features(moments, self.root)
        model = KernelModel(self.columns.landmarks, coef, level, alpha[0, :])
        variance = self._prior_variance(moments.weight)
        return model._replace(root=self.root, moments=moments, prior_variance=variance)

    def _prior_variance(self, total_weight: Array) -> Array:
        if self.columns.kernel.is_stationary:
            return self.source.library.zeros() + 1
        transform = partial(with_diagonal, self.columns)
        return sum_rows(_weighted_sum, mapped(self.source, transform, 1)) / total_weight


def _weighted_sum(block: Rows) -> Array:
    one = root_weights(block, block.library.max_float)
    return block.library.xp.sum(one**2 * block.X)
