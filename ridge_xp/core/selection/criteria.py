"""The criteria that `cv` can name."""

from typing import Literal, TypeAlias

from ..._backend import Array, DType, library_of
from ..factorization.factorization import Factorization
from ..factorization.likelihood import reml_score
from .base import Criterion, MomentCriterion
from .leave_one_out import LeaveOneOut


class GCV(MomentCriterion):
    """Generalised cross-validation: `n RSS / (n − edf)²`."""

    label = "gcv"

    @staticmethod
    def loss(factorization: Factorization, alpha: Array) -> Array:
        n = library_of(alpha).promote(factorization.moments.n)
        alpha = factorization.lift_zero(alpha)
        return n * factorization.statistics(alpha).rss / factorization.residual_trace(alpha) ** 2


class REML(MomentCriterion):
    """The negative restricted log-likelihood."""

    label = "reml"
    loss = staticmethod(reml_score)

    @classmethod
    def grades(cls, factorization: Factorization, dtype: DType) -> Array:
        """Rank second a target that least squares fits to rounding, with rows to spare.

        Its likelihood grows without bound as alpha falls, and would outweigh all the others.
        """
        library, (moments, _, spectrum) = library_of(factorization), factorization
        eps, varies = library.eps(dtype), super().grades(factorization, dtype)
        rounding = max(32 * eps, 1e-12) ** 2 * moments.tss + (2 * eps) ** 2 * moments.total_squares
        return varies * (1 + library.promote((spectrum.rss > rounding) | (spectrum.df <= 0)))


CriterionName: TypeAlias = Literal["loo", "gcv", "reml"]
CRITERIA: dict[str, type[Criterion]] = {"loo": LeaveOneOut, "gcv": GCV, "reml": REML}
