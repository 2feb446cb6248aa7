"""The part of a linear quantity that the training rows do not span.

For a quantity c'b with coordinates φ, that part is `ν = c − R'Uφ`, where R is the Gram factor.
With the penalty read as a prior, it adds `σ² ν'F⁻¹ν / α` to the posterior variance.
"""

from ..._backend import Array, library_of, load
from ..accuracy import safe_divisor
from ..passes.blocks import map_rows
from ..passes.rows import Rows
from .factorization import Factorization
from .points import Projection


def null_components(factorization: Factorization, quantities: Array, phi: Array) -> Array:
    """(rows, p): ν for quantities in terms of the slopes, given their coordinates."""
    library = library_of(quantities)
    quantities = factorization.penalty.constrain(quantities)
    rest = quantities - (phi @ factorization.spectrum.left.T) @ factorization.moments.gram_factor
    # An entry that cancelled down to its rounding error is no evidence of anything.
    noise = 64 * library.eps(rest.dtype) * quantities
    return library.xp.where(rest**2 > noise**2, rest, 0.0)


def point_null_components(factorization: Factorization, X: Array, project: Projection) -> Array:
    """(rows, p): ν for the predictions at a block of points."""
    library = library_of(X)
    centred = library.promote(project.shift(load(X))) - factorization.moments.centre.offset
    return null_components(factorization, centred, library.promote(project(X)))


def point_null_variances(factorization: Factorization, points: Rows, project: Projection) -> Array:
    """(n,): `ν'F⁻¹ν` for the prediction at each point."""
    size = points.library.block_rows(4 * points.n_features)
    variance = factorization.penalty.prior_variance(factorization.moments)
    return map_rows(_point_block, points, factorization, project, variance, size=size)


def _point_block(
    block: Rows, factorization: Factorization, project: Projection, variance: Array
) -> Array:
    return point_null_components(factorization, block.X, project) ** 2 @ variance


def slope_null_variances(factorization: Factorization, directions: Array) -> Array:
    """(p,): `ν'F⁻¹ν` for each slope, as the diagonal of `F⁻¹ − T Λ T'`, with no p×p matrix."""
    library, moments = library_of(directions), factorization.moments
    xp, p = library.xp, moments.n_features
    variance = factorization.penalty.prior_variance(moments)
    rest = variance * factorization.penalty.freedom(moments)
    rest = rest - map_rows(_spanned_variance, Rows(directions), factorization)
    # The difference fails where it cancels or there is no penalty. Those few are done directly.
    share = xp.where(variance > 0, rest / safe_divisor(variance), 0.0)
    share = xp.where(moments.norms > 0, share, 1.0)
    doubtful = xp.count_nonzero(share < 1e-3)
    count = min(p, 2 * directions.shape[1]) if library.is_traced(doubtful) else int(doubtful)
    if count == 0:
        return rest
    order = xp.argsort(share)
    slopes = (Rows(directions).at(order[:count]).X, order[:count])
    direct = library.map_rows(
        _slope_block, slopes, library.block_rows(4 * p), factorization, variance
    )
    return xp.take(xp.concat([direct, xp.take(rest, order)[count:]]), xp.argsort(order))


def _spanned_variance(block: Rows, factorization: Factorization) -> Array:
    return factorization.prior().forms_by_row(block.X)[:, 0, 0]


def _slope_block(
    slopes: tuple[Array, Array], factorization: Factorization, variance: Array
) -> Array:
    library, (phi, numbers) = library_of(variance), slopes
    units = library.promote(numbers[:, None] == library.arange(variance.shape[0]))
    return null_components(factorization, units, phi) ** 2 @ variance
