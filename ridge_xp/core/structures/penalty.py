"""The diagonal matrix F in the penalty `α b'Fb`."""

from typing import NamedTuple

from ..._backend import Array, library_of, load
from ..accuracy import pseudo_reciprocal
from .moments import FactoredMoments


class Penalty(NamedTuple):
    factor: Array | None = None
    """(p,): the diagonal of F; absent means all ones"""
    free: Array | None = None
    """Column numbers that include every unpenalised column; absent if there is none."""
    sum_to_zero: Array | None = None
    """(m, p) codes. In each row, the coefficients that share a positive code sum to zero.

    Codes are at most p. The rows' projections must commute with each other and with F.
    """

    def constrain(self, vectors: Array) -> Array:
        """(rows, p) `vectors` times P, the orthogonal projection onto the allowed coefficients."""
        if self.sum_to_zero is None:
            return vectors
        library = library_of(self.sum_to_zero)
        columns = load(vectors).T
        for i in range(self.sum_to_zero.shape[0]):
            codes = self.sum_to_zero[i, :]
            sums = library.segment_sum(columns, self._shares(codes), codes, codes.shape[0] + 1)
            columns = columns - library.take_rows(sums, codes)
        return columns.T

    def _shares(self, codes: Array) -> Array:
        """(p,): one over the size of each coefficient's group, and 0 if it is in none."""
        library = library_of(codes)
        members = library.promote(codes > 0)
        sizes = library.segment_sum(members[:, None], members, codes, codes.shape[0] + 1)
        return pseudo_reciprocal(library.take_rows(sizes, codes)[:, 0])

    def freedom(self, moments: FactoredMoments) -> Array:
        """(p,): the diagonal of P, whose sum is the number of independent coefficients."""
        diagonal, groups = library_of(moments).xp.ones_like(moments.norms), self.sum_to_zero
        for codes in () if groups is None else library_of(groups).xp.unstack(groups):
            diagonal = diagonal * (1 - self._shares(codes))
        return diagonal

    def constrained(self, moments: FactoredMoments) -> FactoredMoments:
        """The moments of X P. Their solutions obey the constraints, and so also apply to X."""
        if self.sum_to_zero is None:
            return moments
        return moments.transformed(self.constrain)

    def standardized(self, moments: FactoredMoments) -> "Penalty":
        """With each factor multiplied by the weighted variance of its column."""
        variance = moments.norms**2 / moments.weight
        return self._replace(factor=variance if self.factor is None else self.factor * variance)

    def prior_variance(self, moments: FactoredMoments) -> Array:
        """(p,): the diagonal of F⁻¹, with 0 where there is no penalty."""
        if self.factor is None:
            return library_of(moments).xp.ones_like(moments.norms)
        return pseudo_reciprocal(self.factor)
