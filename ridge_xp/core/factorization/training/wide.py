"""The rows of wide data in the spectral basis, with their leverages."""

from ...._backend import Array, compiled, library_of
from ...accuracy import promised_error
from ...autodiff.attach import with_tangent_of
from ...passes.centring import root_weights
from ...passes.rows import Rows
from ..factorization import Factorization
from ..points import mean_coordinates
from ..projected import ProjectedRows, Resolution
from .rows import StoredRows


def wide_rows(rows: Rows, factorization: Factorization) -> StoredRows:
    """The coordinates of wide rows are the spectrum's left singular vectors."""
    library, spectrum = rows.library, factorization.spectrum
    eps = library.eps(library.max_float)
    resolution = Resolution(spectrum.penalised, min(1e4 * eps, promised_error(eps)), 30 * eps)
    left = rows._replace(X=spectrum.left, Y=None).whole()
    return StoredRows(rows, _projected(factorization, left), resolution)


@compiled
def _projected(factorization: Factorization, left: Rows) -> ProjectedRows:
    """With `M = I − ΦΦ'`, one minus a leverage is the squared norm of a row of M.

    That keeps twice the digits of M's diagonal entry, which is the same number.
    """
    library, (moments, _, spectrum) = library_of(left), factorization
    xp, (n, r), eps = library.xp, left.X.shape, library.eps(library.max_float)
    phi = root_weights(left, library.max_float) * mean_coordinates(moments, r)
    ones = library.zeros(n) + 1
    phi += left.X
    residual = moments.rhs - phi @ factorization.least_squares().T
    labels = left.weight, left.codes, left.error_variance
    rows = ProjectedRows(phi, moments.rhs, residual, ones, ones > 0, *labels)
    if library.known(spectrum.df > 0) is not False:
        numbered, size = (phi, library.arange(n)), library.block_rows(4 * n)
        annihilator, refined = library.map_rows(_annihilated, numbered, size, phi, residual)
        least, greatest = factorization.eigenvalue_range()
        noise = xp.clip(64 * eps * greatest / least, 16 * eps * n**0.5, promised_error(eps))
        exact = annihilator < noise**2
        refined = library.stop_gradient(xp.where(exact[:, None], 0.0, refined))
        rows = rows._replace(
            residual=with_tangent_of(refined, residual),
            annihilator=xp.where(exact, 0.0, annihilator),
        )
    return rows.interpolated(spectrum.df <= 0)


def _annihilated(block: tuple[Array, Array], phi: Array, residual: Array) -> tuple[Array, Array]:
    """For some rows of M, their squared norms and their products with the residuals."""
    library = library_of(phi)
    rows = library.promote(block[1][:, None] == library.arange(phi.shape[0])) - block[0] @ phi.T
    return library.row_dots(rows, rows), rows @ residual
