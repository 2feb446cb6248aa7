"""What a criterion provides: a loss for each alpha, fold and target. Lower is better."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

from ..._backend import Array, DType, library_of
from ..factorization.factorization import Factorization
from ..fitting.model import Problem
from ..structures.moments import Reduction
from .scoring import Scoring

Losses: TypeAlias = Callable[[Array], Array]
"""From (a, 1) alphas to (a, folds, k) losses."""


def highest(grades: Array) -> Array:
    """(k,): whether each target has the highest of the `Criterion.grades`."""
    xp = library_of(grades).xp
    return xp.equal(grades, xp.max(grades))


@dataclass(eq=False)
class Criterion(ABC):
    """A way to score alphas.

    One is made for each search, so it may keep what `reduce` finds for `losses` to use.
    """

    holds_out: ClassVar[bool] = True
    """Whether it scores held-out rows. It then needs a second pass, and takes any `scoring`."""
    scoring: Scoring

    @property
    def n_folds(self) -> int:
        return 1

    @property
    def label(self) -> str:
        """How a selection describes it."""
        return f"{self.n_folds} folds"

    def reduce(self, problem: Problem, dtype: DType) -> Reduction:
        """The moments of all rows."""
        return problem.reduce(dtype)

    @abstractmethod
    def losses(self, problem: Problem, factorization: Factorization) -> Losses:
        """The losses as a function of alpha, given the factorisation of all rows."""

    def predictions(self, problem: Problem, factorization: Factorization, alpha: Array) -> Array:
        """(n, a, k): each row's prediction while it is held out, for (a, 1 or k) alphas.

        It is NaN for a row that has no weight or is never held out. Only a criterion that
        `holds_out` has these, after `losses` and for rows that can be indexed.
        """
        raise NotImplementedError

    @classmethod
    def deciding_targets(cls, factorization: Factorization, dtype: DType) -> Array:
        """(k,): whether each target counts towards a shared alpha. At least one does."""
        return highest(cls.grades(factorization, dtype))

    @classmethod
    def grades(cls, factorization: Factorization, dtype: DType) -> Array:
        """(k,): only the targets of the highest grade decide a shared alpha.

        A constant target has the lowest, since it says nothing of alpha.
        """
        library, moments = library_of(factorization), factorization.moments
        varies = moments.tss > library.eps(library.max_float) ** 2 * moments.total_squares
        return library.promote(varies)


class MomentCriterion(Criterion):
    """A criterion that is a formula of the factorisation alone, and so works on any source."""

    holds_out = False

    @staticmethod
    @abstractmethod
    def loss(factorization: Factorization, alpha: Array) -> Array:
        """(a, k), for (a, 1) alphas."""

    def losses(self, problem: Problem, factorization: Factorization) -> Losses:
        call = library_of(factorization).call
        return lambda alpha: call(self.loss, factorization, alpha)[:, None, :]
