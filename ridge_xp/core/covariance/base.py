"""What a covariance provides: the middle of the sandwich `A⁻¹ M A⁻¹`, in the spectral basis."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from ..._backend import Array, library_of, tree_map
from ..accuracy import safe_divisor
from ..effects.within import Within
from ..factorization.factorization import Factorization, Statistics
from ..factorization.projected import Shrinkage
from ..factorization.training import TrainingRows
from ..passes.rows import Source
from ..passes.tiles import map_tiles
from . import two_way


class Meat(NamedTuple):
    """`M = matrix + factor' factor`, for each alpha and target. Either part may be absent.

    The scores of outlying rows stay in `factor`: squared, they would swamp the other rows' digits.
    """

    matrix: Array | None
    """(a, k, r, r)"""
    factor: Array | None = None
    """(a, k, m, r)"""
    crossed: "tuple[Meat, Meat] | None" = None
    """Where this is the first of two ways to cluster, M of the second and of both together."""

    def scaled(self, scale: Array) -> "Meat":
        """Times an (a, k) number that is not negative."""
        scale, crossed = scale[..., None, None], self.crossed
        return Meat(
            None if self.matrix is None else self.matrix * scale,
            None if self.factor is None else self.factor * library_of(scale).xp.sqrt(scale),
            crossed and (crossed[0].scaled(scale[..., 0, 0]), crossed[1].scaled(scale[..., 0, 0])),
        )

    def ways(self) -> "tuple[Meat, ...]":
        """M of each way to cluster, and of their intersection if there are two."""
        return (self._replace(crossed=None), *(self.crossed or ()))

    def between(self, vectors: Array) -> Array:
        """(a, k, q, q): `V M V'`, for V of shape (q, r) or (a, k, q, r)."""
        if self.crossed:
            return two_way.covariance(*(way.between(vectors) for way in self.ways()))
        terms = [] if self.factor is None else [outer_sum(self.factor @ vectors.mT)]
        if self.matrix is not None:
            product = vectors @ self.matrix @ vectors.mT
            terms.append((product + product.mT) / 2)
        return sum(terms[1:], terms[0])

    def forms(self, vectors: Array) -> Array:
        """(a, k, q): the diagonal of `between`. It is NaN where cancellation has left no digits."""
        if self.crossed:
            return two_way.variances(*(way.forms(vectors) for way in self.ways()))
        library = library_of(vectors)
        xp, dots, terms = library.xp, library.row_dots, list[Array]()
        if self.matrix is not None:
            values = dots(vectors @ self.matrix, vectors)
            terms.append(xp.where(values < 0, 0.0, values))
        if self.factor is None:
            return terms[0]
        products, sizes = vectors @ self.factor.mT, vectors**2 @ (self.factor**2).mT
        total = sum(terms, dots(products, products))
        rounding = (30 * library.eps(total.dtype)) ** 2 * xp.sum(sizes, axis=-1)
        return xp.where(total < rounding, xp.nan, total)


def outer_sum(scores: Array) -> Array:
    """(..., r, r): the sum of the outer products of (..., rows, r) scores."""
    return scores.mT @ scores


class Sandwich(NamedTuple):
    ridge: Meat
    """At each alpha."""
    least_squares: Meat
    """At α = 0, which the default tests are built on."""
    df: Array | None
    """Degrees of freedom that replace the usual ones: one number, or (1 + p,), intercept first."""
    unsupported: Array | None = None
    """(probes, r): random combinations of the unit directions that only one cluster informs."""
    meat_df: Array | None = None
    """About how many independent terms M has, where joint tests make no allowance for that."""


@dataclass(frozen=True, eq=False)
class Covariance:
    """What is assumed of the errors. This base is the classic assumption, `M = σ² G`."""

    name: ClassVar[str] = "classic"
    needs_rows: ClassVar[bool] = False
    """Whether M takes a pass over the rows, and so must be computed during the fit."""
    uses_leverage: ClassVar[bool] = False
    """Whether M depends on the leverage of each row."""

    working_matrices: ClassVar[int] = 11
    """How many (r, r) matrices its pass over tall rows holds besides M, as measured."""

    def peak_elements(self, source: Source, n_alphas: int) -> int:
        """The most numbers that a fit with this covariance holds at once."""
        rows, size = source.indexable, (min(source.size, source.n_features) + 1) ** 2
        meats = 2 * (n_alphas + 1) * source.n_targets
        if rows is not None and rows.is_wide:
            return (meats + max(self.working_matrices - 9, 2)) * size + 2 * rows.size * rows.entries
        return (meats + self.working_matrices) * size

    @property
    def label(self) -> str:
        """How the summary describes it."""
        return self.name

    def absorbing(self, within: Within) -> "Covariance":
        """The same assumption, for a fit with these fixed effects."""
        return self

    def sandwich(
        self, rows: TrainingRows, factorization: Factorization, alpha: Array
    ) -> Sandwich | None:
        return None

    def must_be_finite(self, sandwich: Sandwich) -> Array | None:
        """A part of the sandwich that bad traced input makes NaN. The fit is then not `ok`."""
        return None


class Tile(NamedTuple):
    """Some alphas and targets of a fit, in the working type."""

    shrinkage: Shrinkage
    mse: Array
    """(a, k)"""

    def block_rows(self, rows: TrainingRows) -> int:
        return score_rows(
            rows, math.prod(self.mse.shape), self.shrinkage.filter.eigenvalues.shape[-1]
        )


def score_rows(rows: TrainingRows, fits: int, r: int) -> int:
    """How many rows to take at a time, for a pass that holds each one's scores in some fits."""
    return max(rows.source.library.block_rows(rows.source.width + fits * r), r)


class ResidualCovariance(Covariance, ABC):
    """A covariance whose M is estimated from the residuals, for a tile of fits at a time."""

    needs_rows = True

    @abstractmethod
    def meat(self, rows: TrainingRows, tile: Tile) -> Meat: ...

    def correction(self, n: Array, fit: Statistics) -> Array | float:
        """The small-sample factor on M."""
        return 1.0

    def df(self) -> Array | None:
        return None

    def meat_df(self, n: Array) -> Array | None:
        return None

    def vectors_per_fit(self) -> int:
        """How many vectors of length r the pass holds for each fit, besides M."""
        return 0

    def sandwich(self, rows: TrainingRows, factorization: Factorization, alpha: Array) -> Sandwich:
        library = library_of(alpha)
        xp, (k, r) = library.xp, factorization.spectrum.coordinates.shape
        alpha = with_zero(alpha)

        def one_tile(alpha: Array, targets: slice) -> Meat:
            own = factorization.targets(targets)
            # It is NaN only at interpolation, where all of M is, and would spoil other gradients.
            mse = own.statistics(alpha).mse
            mse = library.cast(xp.where(xp.isnan(mse), 0.0, mse), rows.dtype)
            return self.meat(rows.targets(targets), Tile(Shrinkage.of(own, alpha, rows.dtype), mse))

        most = library.tile_elements // (max(self.vectors_per_fit(), r, 256) * r)
        meat, fit = map_tiles(one_tile, alpha, k, max(most, 2)), factorization.statistics(alpha)
        n = library.promote(factorization.moments.n)
        ridge, least_squares = split_zero(meat, fit, self.correction(n, fit))
        return Sandwich(ridge, least_squares, self.df(), meat_df=self.meat_df(n))


def with_zero(alpha: Array) -> Array:
    """The alphas after a first row of zeros, for least squares."""
    xp = library_of(alpha).xp
    return xp.concat([xp.zeros_like(alpha[:1, :]), alpha])


def split_zero(meat: Meat, fit: Statistics, correction: Array | float) -> tuple[Meat, Meat]:
    """Ridge's M and that of least squares, from M at `with_zero`. It is NaN at interpolation."""
    xp = library_of(fit).xp
    # Multiplying by NaN would spoil the gradients at the other alphas.
    defined = (fit.df_residual > 0)[..., None, None]
    meat = tree_map(lambda x: xp.where(defined, x, xp.nan), meat.scaled(0 * fit.edf + correction))
    return tree_map(lambda x: x[1:, ...], meat), tree_map(lambda x: x[:1, ...], meat)


def per_df(count: Array, fit: Statistics) -> Array:
    """`count / df_residual`."""
    return count / safe_divisor(fit.df_residual)
