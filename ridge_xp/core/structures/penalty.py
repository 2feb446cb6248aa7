"""The penalty `α (b − b⁰)'F(b − b⁰)`, with F diagonal, and the constraints on b."""

from typing import NamedTuple

from ..._backend import Array, library_of, load
from ..accuracy import pseudo_reciprocal, safe_divisor
from .moments import FactoredMoments, take_along


class Bounds(NamedTuple):
    """`low ≤ b ≤ high`. A coefficient's side is −1 for its lower bound, 1 for its upper, or 0."""

    low: Array
    """(p,), with −∞ for none"""
    high: Array

    def at(self, side: Array) -> Array:
        """The bound on each side, and 0 for side 0."""
        xp = library_of(side).xp
        return xp.where(side < 0, self.low, xp.where(side > 0, self.high, 0.0))

    def crossed(self, coef: Array) -> Array:
        """The side on which each coefficient is beyond its bound."""
        promote = library_of(coef).promote
        return promote(coef > self.high) - promote(coef < self.low)

    def reached(self, coef: Array) -> Array:
        """The side on which each coefficient is at its bound."""
        library = library_of(coef)
        return library.xp.where(coef <= self.low, -1.0, library.promote(coef >= self.high))

    def clip(self, coef: Array) -> Array:
        xp = library_of(coef).xp
        return xp.minimum(xp.maximum(coef, self.low), self.high)


class Penalty(NamedTuple):
    factor: Array | None = None
    """(p,): the diagonal of F; absent means all ones"""
    free: Array | None = None
    """Column numbers that include every unpenalised column; absent if there is none."""
    sum_to_zero: Array | None = None
    """(m, p) codes. In each row, the coefficients that share a positive code sum to zero.

    A group's code is one more than the number of its first column. The groups of a formula's term
    run along the axes of a grid of columns, so their projections commute. F is constant on each.
    """
    mean: Array | None = None
    """(1 or k, p): the prior mean b⁰; absent means zeros"""
    bounds: Bounds | None = None

    @property
    def is_plain(self) -> bool:
        """Whether there is no prior mean and no bound, so that the solution is linear in y."""
        return self.mean is None and self.bounds is None

    def targets(self, which: slice | Array) -> "Penalty":
        if self.mean is None or self.mean.shape[0] == 1:
            return self
        return self._replace(mean=take_along(self.mean, which, 0))

    def centred(self, moments: FactoredMoments) -> FactoredMoments:
        """The moments whose ridge coefficients are `b − b⁰`."""
        return moments if self.mean is None else moments.less(self.mean)

    def plus_mean(self, deviations: Array) -> Array:
        """(a, k, p): b, from `b − b⁰`."""
        return deviations if self.mean is None else deviations + self.mean

    def less_mean(self, coef: Array) -> Array:
        """`b − b⁰`, from (..., 1 or k, p) coefficients."""
        return coef if self.mean is None else coef - self.mean

    def times(self, factors: Array) -> "Penalty":
        """With F times (p,) positive `factors`. Infinity excludes a column that has a penalty."""
        xp = library_of(factors).xp
        infinite, own = xp.isinf(factors), 1.0 if self.factor is None else self.factor
        scaled = self._replace(factor=own * xp.where(infinite, 1.0, factors))
        return scaled.excluding(infinite & (own * xp.ones_like(factors) > 0))

    def excluding(self, columns: Array) -> "Penalty":
        """With the coefficients that a (p,) mask marks held at 0: each sums to zero by itself."""
        library = library_of(columns)
        xp = library.xp
        if library.known(xp.any(columns)) is False:
            return self
        codes = xp.where(columns, library.arange(columns.shape[0]) + 1, 0)[None, :]
        earlier = [] if self.sum_to_zero is None else [self.sum_to_zero]
        return self._replace(sum_to_zero=xp.concat([*earlier, codes]))

    def constrain(self, vectors: Array) -> Array:
        """(rows, p) `vectors` times P, the orthogonal projection onto the allowed coefficients."""
        if self.sum_to_zero is None:
            return vectors
        columns = load(vectors).T
        for codes in self._code_rows():
            columns = columns - _group_means(columns, codes)
        return columns.T

    def _code_rows(self) -> list[Array]:
        codes = self.sum_to_zero
        return [] if codes is None else [codes[i, :] for i in range(codes.shape[0])]

    def pooled(self, values: Array) -> Array:
        """(p,): `values`, averaged over each set of columns that the constraints tie together."""
        xp = library_of(values).xp
        for codes in self._code_rows():
            values = xp.where(codes > 0, _group_means(values[:, None], codes)[:, 0], values)
        return values

    def freedom(self, moments: FactoredMoments) -> Array:
        """(p,): the diagonal of P, whose sum is the number of independent coefficients."""
        library, codes = library_of(moments), self.sum_to_zero
        xp = library.xp
        if codes is None:
            return xp.ones_like(moments.norms)
        # It is the same for columns that are tied together, so P is applied to the first of each.
        own = library.arange(moments.n_features) + 1
        first = library.promote(xp.all((codes == 0) | (codes == own), axis=0))
        return self.pooled(first * self.constrain(first[None, :])[0, :]) / self.pooled(first)

    def without_excluded(self, moments: FactoredMoments) -> FactoredMoments:
        """The moments with zeros in the columns that are held at 0. Sparse rows stay sparse."""
        library = library_of(moments)
        xp, kept = library.xp, library.promote(self.freedom(moments) > 0)
        if library.known(xp.all((kept > 0) | (moments.norms == 0))):
            return moments
        norms = moments.norms * kept
        rank = xp.minimum(moments.rank, xp.astype(xp.count_nonzero(norms), moments.rank.dtype))
        return moments._replace(gram_factor=moments.gram_factor * kept, norms=norms, rank=rank)

    def changes(self, moments: FactoredMoments) -> bool:
        """Whether X P may differ from X. It does not for main effects beside an intercept."""
        if self.sum_to_zero is None:
            return False
        library, sizes = library_of(moments), self.pooled(moments.norms)
        # Sines of distinct integers have no linear relation, so no two groups can cancel.
        probe = library.xp.sin(library.promote(library.arange(moments.n_features) + 1))
        probe = (probe * pseudo_reciprocal(sizes))[None, :]
        image = moments.gram_factor @ (probe - self.constrain(probe)).T
        return not library.known(library.xp.sum(image**2) < library.eps(image.dtype) ** 1.5)

    def constrained(self, moments: FactoredMoments) -> FactoredMoments:
        """The moments of X P. Their solutions obey the constraints, and so also apply to X."""
        if not self.changes(moments):
            return moments
        library = library_of(moments)
        xp = library.xp
        # A column that cancels to rounding error must be exactly 0, as a constant one is.
        noise = library.eps(moments.norms.dtype) ** 0.75 * self.pooled(moments.norms)
        moments = moments.transformed(self.constrain)
        varies = library.promote(moments.norms > noise)
        moments = moments.transformed(lambda rows: rows * varies)
        most = xp.astype(xp.round(xp.sum(self.freedom(moments))), moments.rank.dtype)
        return moments._replace(rank=xp.minimum(moments.rank, most))

    def standardized(self, moments: FactoredMoments) -> "Penalty":
        """With each factor multiplied by the weighted variance of its column of X P.

        Columns that are tied together share the mean variance of an orthonormal basis for them.
        """
        norms = moments.norms if moments.original_norms is None else moments.original_norms
        variance = norms**2 / moments.weight
        if self.sum_to_zero is not None:
            variance = self.pooled(variance) / safe_divisor(self.freedom(moments))
        return self._replace(factor=variance if self.factor is None else self.factor * variance)

    def factors(self, moments: FactoredMoments) -> Array:
        """(p,): the diagonal of F, also where `factor` is absent."""
        if self.factor is None:
            return library_of(moments).xp.ones_like(moments.norms)
        return self.factor

    def prior_variance(self, moments: FactoredMoments) -> Array:
        """(p,): the diagonal of F⁻¹, with 0 where there is no penalty."""
        return self.factors(moments) if self.factor is None else pseudo_reciprocal(self.factor)


def _group_means(values: Array, codes: Array) -> Array:
    """(p, m): the mean of the rows of `values` that share each row's code, and 0 for code 0."""
    library, count = library_of(codes), codes.shape[0] + 1
    counted = library.xp.concat([library.zeros(codes.shape[0], 1) + 1, values], axis=1)
    sums = library.segment_sum(counted, library.promote(codes > 0), codes, count)
    return library.take_rows(sums[:, 1:] / safe_divisor(sums[:, :1]), codes)
