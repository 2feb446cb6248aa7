"""White's covariances, for independent errors of unknown variances: `M = Σ ωᵢ φᵢφᵢ'`."""

from dataclasses import dataclass

from ..._backend import Array, library_of
from ..accuracy import safe_sqrt
from ..effects.levels import singletons
from ..effects.within import Within
from ..factorization.factorization import Statistics
from ..factorization.projected import ProjectedRows, Resolution
from ..factorization.training import TrainingRows
from .base import Meat, ResidualCovariance, Sandwich, Tile, outer_sum, per_df


def scores(rows: ProjectedRows, residuals: Array) -> Array:
    """(a, k, rows, r): each row's coordinates times its (rows, a, k) residuals."""
    return library_of(rows).xp.moveaxis(residuals, 0, 2)[..., None] * rows.phi


class HC0(ResidualCovariance):
    """`ωᵢ = eᵢ²`"""

    name = "HC0"

    def meat(self, rows: TrainingRows, tile: Tile) -> Meat:
        return Meat(rows.sum(_plain_term, tile, size=tile.block_rows(rows)))


def _plain_term(rows: ProjectedRows, tile: Tile) -> Array:
    return outer_sum(scores(rows, rows.residuals(tile.shrinkage)))


@dataclass(frozen=True, eq=False)
class HC1(HC0):
    """`ωᵢ = eᵢ² n / df_residual`"""

    name = "HC1"
    n_singletons: int = 0
    """Rows that fixed effects of their own fit, which n does not count."""

    def absorbing(self, within: Within) -> "HC1":
        return HC1(int(singletons(within.dummies.used_sets).sum()))

    def correction(self, n: Array, fit: Statistics) -> Array:
        return per_df(n - self.n_singletons, fit)


@dataclass(frozen=True, eq=False)
class HC3(ResidualCovariance):
    """`ωᵢ = eᵢ² / (1 − hᵢ)²`. A row of leverage 1 has no residual, so it gets the mean variance."""

    name = "HC3"
    uses_leverage = True
    has_effects: bool = False

    def absorbing(self, within: Within) -> "HC3":
        within.dummies.require_leverages(f"cov_type={self.name!r}", "use 'HC1' or 'CR1'")
        return type(self)(True)

    def must_be_finite(self, sandwich: Sandwich) -> Array | None:
        """With fixed effects, a traced outlier makes M NaN at every alpha."""
        matrix = sandwich.ridge.matrix
        if matrix is None or not self.has_effects:
            return None
        xp = library_of(matrix).xp
        return xp.where(xp.all(xp.isnan(matrix)), xp.nan, xp.zeros_like(matrix[0, 0, 0, 0]))

    @staticmethod
    def divisors(rows: ProjectedRows, tile: Tile, resolution: Resolution) -> tuple[Array, Array]:
        """What each residual is divided by, and which rows have leverage 1."""
        return resolution.divisors(rows, tile.shrinkage.complement)

    def meat(self, rows: TrainingRows, tile: Tile) -> Meat:
        args, outlying = (tile, rows.resolution, type(self)), rows.outlying
        factor = (
            None if outlying is None else rows.source.library.call(_divided_scores, outlying, *args)
        )
        if rows.all_outlying:
            return Meat(None, factor)
        return Meat(rows.sum(_divided_term, *args, size=tile.block_rows(rows)), factor)


class HC2(HC3):
    """`ωᵢ = eᵢ² / [(I − H)²]ᵢᵢ`, with rows of leverage 1 treated as in HC3."""

    name = "HC2"

    @staticmethod
    def divisors(rows: ProjectedRows, tile: Tile, resolution: Resolution) -> tuple[Array, Array]:
        complement = tile.shrinkage.complement
        squares, alone = resolution.divisors(rows, complement @ complement)
        return safe_sqrt(squares), alone


def _divided_residuals(
    rows: ProjectedRows, tile: Tile, resolution: Resolution, kind: type[HC3]
) -> Array:
    divisors, alone = kind.divisors(rows, tile, resolution)
    residuals = rows.residuals(tile.shrinkage) / divisors
    return library_of(rows).xp.where(alone, safe_sqrt(tile.mse), residuals)


def _divided_scores(
    rows: ProjectedRows, tile: Tile, resolution: Resolution, kind: type[HC3]
) -> Array:
    return scores(rows, _divided_residuals(rows, tile, resolution, kind))


def _divided_term(
    rows: ProjectedRows, tile: Tile, resolution: Resolution, kind: type[HC3]
) -> Array:
    """M over the rows that are not outlying."""
    residuals = _divided_residuals(rows, tile, resolution, kind)
    return outer_sum(
        scores(rows, library_of(rows).xp.where(rows.outlying[:, None, None], 0.0, residuals))
    )
