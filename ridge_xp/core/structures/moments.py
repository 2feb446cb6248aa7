"""The moments of the rows in factored form: a small least-squares problem with the same answers."""

from collections.abc import Callable
from typing import NamedTuple

from ..._backend import Array, library_of, load
from ..accuracy import safe_divisor, safe_sqrt
from ..passes.centring import Centre

MOST_PADDED = 512
"""The most columns for which the moments of few rows are given the shapes of many."""


def take_along(values: Array, which: slice | Array, axis: int) -> Array:
    """The entries along an axis that a slice or an array of numbers names."""
    if isinstance(which, slice):
        return values[(slice(None),) * axis + (which, ...)]
    return library_of(values).xp.take(values, which, axis=axis)


class Decay(NamedTuple):
    """What inference needs where each row's weight w has been scaled by a decay d."""

    squared: "FactoredMoments"
    """The moments with weights w d²."""
    total: Array
    """Σd"""
    squares: Array
    """Σd²"""

    def apply(self, change: Callable[["FactoredMoments"], "FactoredMoments"]) -> "Decay":
        return self._replace(squared=change(self.squared))


class FactoredMoments(NamedTuple):
    """All that a fit needs of the rows: for every b, `RSS(b) = rss + ‖rhs − gram_factor b‖²`.

    For tall data `gram_factor` is a p×p matrix R with R'R = G. For wide data, and until an
    iterative solve is asked for more, it is the centred, weighted rows, which may be sparse.
    """

    gram_factor: Array
    """(min(n, p), p)"""
    rhs: Array
    """(min(n, p), k)"""
    rss: Array
    """(k,)"""
    rank: Array
    """At least the rank of `gram_factor`."""
    norms: Array
    """(p,): the column norms of `gram_factor`, exactly 0 for a constant column"""
    centre: Centre
    intercept: Array
    """1.0 or 0.0"""
    n: Array
    """Rows of positive weight."""
    weight: Array
    """Σw"""
    log_weight: Array
    """Σ log w"""
    tss: Array
    """(k,): the sum of squares about the mean, with or without an intercept"""
    y_mean: Array
    """(k,), with or without an intercept"""
    merges: Array
    """How many merges have rounded a typical row."""
    d_xty: Array | None = None
    """(p, k): the tangent of `X'y − gram_factor' rhs`, which a p×p factor cannot carry."""
    absorbed: Array | None = None
    """The rank, less the intercept, of fixed effects that the rows have been projected off."""
    original_norms: Array | None = None
    """(p,): `norms` before that projection, if `standardize` needs them"""
    decay: Decay | None = None

    def decays(self) -> Decay:
        """`decay`, or else that of d = 1."""
        n = library_of(self).promote(self.n)
        return self.decay or Decay(self, n, n)

    @property
    def n_absorbed(self) -> Array | float:
        return 0.0 if self.absorbed is None else self.absorbed

    @property
    def n_features(self) -> int:
        return int(self.norms.shape[-1])

    @property
    def n_targets(self) -> int:
        return int(self.rss.shape[-1])

    @property
    def is_wide(self) -> bool:
        """Whether the Gram factor has fewer rows than columns."""
        return bool(self.gram_factor.shape[0] < self.gram_factor.shape[1])

    @property
    def rounding(self) -> Array:
        """(p,): the rounding error of each column, relative to its norm, in units of epsilon."""
        xp = library_of(self).xp
        stored = xp.abs(self.centre.mean) * xp.sqrt(self.weight) / safe_divisor(self.norms)
        return 1 + 2 * xp.sqrt(self.merges) + stored

    @property
    def total_squares(self) -> Array:
        """(k,): Σ w y², about zero."""
        return self.tss + self.weight * self.y_mean**2

    @property
    def xty(self) -> Array:
        """(p, k): X'y."""
        product = (self.rhs.T @ self.gram_factor).T
        return product if self.d_xty is None else product + self.d_xty

    def residual_squares(self, coef: Array) -> Array:
        """(a, k): RSS at (a, k, p) coefficients. It loses relative accuracy near interpolation."""
        library = library_of(coef)
        xp, (a, k, p) = library.xp, coef.shape
        fitted = self.gram_factor @ xp.reshape(coef, (a * k, p)).T
        missed = self.rhs[:, None, :] - xp.reshape(fitted, (-1, a, k))
        rss = self.rss + library.column_dots(missed, missed)
        return rss if self.d_xty is None else rss - 2 * library.row_dots(coef, self.d_xty.T)

    def less(self, coef: Array) -> "FactoredMoments":
        """With `X coef` taken out of `rhs`, for (1 or k, p) `coef`. The means and `tss` stay."""
        dots, d_xty = library_of(coef).row_dots, self.d_xty
        rss = self.rss if d_xty is None else self.rss - 2 * dots(coef, d_xty.T)
        return self._replace(rhs=self.rhs - self.gram_factor @ coef.T, rss=rss)

    def with_problem(
        self, gram_factor: Array, rhs: Array, other: "FactoredMoments"
    ) -> "FactoredMoments":
        """With another least-squares problem, whose residual part is the sum of two moments'."""
        own, extra = self.d_xty, other.d_xty
        d_xty = extra if own is None else own if extra is None else own + extra
        return self._replace(
            gram_factor=gram_factor, rhs=rhs, rss=self.rss + other.rss, d_xty=d_xty
        )

    def with_all_fields(self) -> "FactoredMoments":
        """With fields whose shapes and types a merge keeps, as the carry of `lax.scan` needs.

        Zero rows make the Gram factor square, unless there are so many columns that it would cost.
        """
        library, (n, p) = library_of(self), self.gram_factor.shape
        factor, rhs = (
            library.xp.concat([x, library.zeros(p - n, x.shape[1])]) if n < p <= MOST_PADDED else x
            for x in (self.gram_factor, self.rhs)
        )
        d_xty = library.zeros(p, self.n_targets) if self.d_xty is None else self.d_xty
        centre = library.promote_floats(self.centre)
        return self._replace(gram_factor=factor, rhs=rhs, centre=centre, d_xty=d_xty)

    def targets(self, which: slice | Array) -> "FactoredMoments":
        """The moments of some targets, given by a slice or by their numbers."""
        centre = self.centre

        def pick(values: Array) -> Array:
            return take_along(values, which, values.ndim - 1)

        return self._replace(
            rhs=pick(self.rhs),
            rss=pick(self.rss),
            centre=centre._replace(y_origin=pick(centre.y_origin), y_offset=pick(centre.y_offset)),
            tss=pick(self.tss),
            y_mean=pick(self.y_mean),
            d_xty=None if self.d_xty is None else pick(self.d_xty),
            decay=self.decay and self.decay.apply(lambda x: x.targets(which)),
        )

    def transformed(self, times: Callable[[Array], Array]) -> "FactoredMoments":
        """The moments of X M, where `times` multiplies rows by M. The means stay those of X."""
        factor = times(self.gram_factor)
        return self._replace(
            gram_factor=factor,
            norms=safe_sqrt(library_of(self).column_dots(factor, factor)),
            d_xty=None if self.d_xty is None else times(self.d_xty.T).T,
        )

    def columns(self, order: Array) -> "FactoredMoments":
        """The same moments with the features in another order."""
        take, centre = library_of(self).xp.take, self.centre
        return self._replace(
            gram_factor=take(load(self.gram_factor), order, axis=1),
            norms=take(self.norms, order),
            centre=centre._replace(
                origin=take(centre.origin, order), offset=take(centre.offset, order)
            ),
            d_xty=None if self.d_xty is None else take(self.d_xty, order, axis=0),
            decay=self.decay and self.decay.apply(lambda x: x.columns(order)),
        )


class Reduction(NamedTuple):
    """The outcome of reducing rows to moments."""

    moments: FactoredMoments
    gram: Array | None
    """G itself, where it is known to be well conditioned."""
    ok: Array | None
    """Whether the data was finite; absent where that has been checked."""
