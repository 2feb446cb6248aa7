"""Errors whose covariance Σ is known: `M = Z'WΣWZ`."""

from dataclasses import dataclass

from ..._backend import Array, library_of
from ..factorization.factorization import Factorization
from ..factorization.projected import ProjectedRows
from ..factorization.training import TrainingRows
from ..passes.blocks import map_rows
from ..passes.centring import weigh
from ..passes.rows import Rows
from .base import Covariance, Meat, Sandwich, outer_sum


@dataclass(frozen=True, eq=False)
class KnownCovariance(Covariance):
    name = "known error_cov"
    needs_rows = True
    matrix: Array | None = None
    """(n, n). If it is absent, Σ is the diagonal in `Rows.error_variance`."""

    def sandwich(self, rows: TrainingRows, factorization: Factorization, alpha: Array) -> Sandwich:
        library = library_of(alpha)
        size = library.block_rows(rows.source.width + factorization.spectrum.present.shape[0])
        if self.matrix is None:
            matrix = rows.sum(_diagonal_term, size=size)
        else:
            phi = library.replicate(library.promote(rows.map(_weighted_phi, size=size)))
            matrix = phi.T @ library.replicate(map_rows(_times, Rows(self.matrix), phi))
        meat = Meat(_semidefinite(matrix)[None, None, :, :])
        return Sandwich(meat, meat, library.asarray(library.xp.inf, library.max_float))

    def must_be_finite(self, sandwich: Sandwich) -> Array | None:
        return sandwich.ridge.matrix


def _weighted_phi(rows: ProjectedRows) -> Array:
    return weigh(rows.phi, rows.weight)


def _diagonal_term(rows: ProjectedRows) -> Array:
    return outer_sum(weigh(_weighted_phi(rows), rows.error_variance))


def _times(block: Rows, matrix: Array) -> Array:
    return block.library.promote(block.X) @ matrix


def _semidefinite(meat: Array) -> Array:
    """M, checked here in the directions that matter, which costs far less than checking all n."""
    library = library_of(meat)
    xp = library.xp
    values = xp.linalg.eigvalsh(library.stop_gradient(xp.where(xp.isfinite(meat), meat, 0.0)))
    valid = values[0] >= -1e-5 * values[-1]
    if library.known(valid) is False:
        raise ValueError(
            "error_cov is not positive semidefinite: it gives a combination of the coefficients "
            "a negative variance; pass a covariance matrix"
        )
    return xp.where(valid, meat, xp.nan)
