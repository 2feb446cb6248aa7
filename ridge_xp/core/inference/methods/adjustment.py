"""The estimate of an unpenalised column's coefficient, adjusted for confounding.

For a column d, the model gets one more unpenalised column: d's fitted values from a ridge on all
the other columns. d's mixed-model estimate is then averaged over the alpha of that ridge.

That ridge needs no decomposition of its own. Let d's coefficient have coordinates φ and null-space
variance n, and let `V = φ'Sφ + n/α` be its entry of A⁻¹. By a Schur complement, the ridge's
penalised sum of squares is 1/V, and beside d its fitted values add the direction Sφ.
"""

from ...._backend import Array, compiled, library_of
from ...accuracy import safe_divisor
from ...factorization.factorization import Factorization
from ...passes.tiles import map_tiles
from . import reml

TAIL = 0.025
"""The share of the weight, at the smallest alphas, that is tapered off.

As alpha falls, d is fitted exactly and its estimate has a scale of 1/α, so the full average has the
tails of a Cauchy distribution, and no variance. With this taper, two of its standard deviations
are still beyond the 95% quantile of that distribution.
"""


def adjusted(factorization: Factorization, phi: Array, null: Array) -> tuple[Array, Array]:
    """(q, k) centres and variances of quantities with an unpenalised part, less any ȳ in them."""
    library, (k, r) = library_of(phi), factorization.spectrum.coordinates.shape
    most = library.tile_elements // (reml.NODES * max(r, reml.COARSE))

    def one_tile(_: Array, targets: slice) -> tuple[Array, Array]:
        own = factorization.targets(targets)
        return library.map_rows(_adjusted, (phi, null), max(most // own.moments.n_targets, 1), own)

    return map_tiles(one_tile, library.zeros(1, 1), k, most)


def _adjusted(block: tuple[Array, Array], factorization: Factorization) -> tuple[Array, Array]:
    library, (phi, null), spectrum = library_of(block), block, factorization.spectrum
    xp, dots, q = library.xp, library.row_dots, phi.shape[0]
    first_alpha, weights = _first_stage(factorization, phi, null)

    def by_node(values: Array) -> Array:
        """From (NODES or 1, q, ...) to (NODES·q, 1, ...)."""
        values = xp.broadcast_to(values, (reml.NODES, *values.shape[1:]))
        return xp.reshape(values, (reml.NODES * q, 1, *values.shape[2:]))

    # Multiplied by alpha, the column has a finite limit at infinity.
    column = (
        factorization.filter(first_alpha).apply(phi * spectrum.penalised) * first_alpha[..., None]
    )
    column, phi, null = by_node(column), by_node(phi[None, ...]), by_node(null[None, :])
    likelihood = reml.Restricted(factorization, column)
    alpha = likelihood.minimum()
    residual, gamma, inverse = likelihood.fit(alpha)
    filtered = factorization.filter(alpha).apply(phi)
    # How much of the new column's coefficient the quantity takes up.
    loading = dots(factorization.complement(alpha).apply(phi), column) + null
    centres = dots(filtered, spectrum.coordinates) + gamma * loading
    variances = likelihood.noise(alpha, residual) * (
        dots(filtered, phi) + null / alpha + loading**2 * inverse
    )
    centres, variances = (xp.reshape(x, (reml.NODES, q, -1)) for x in (centres, variances))
    centre = xp.sum(weights[..., None] * centres, axis=0)
    return centre, xp.sum(weights[..., None] * (variances + (centres - centre) ** 2), axis=0)


@compiled
def _first_stage(factorization: Factorization, phi: Array, null: Array) -> tuple[Array, Array]:
    """(NODES, q) alphas and weights for each quantity's ridge on the other columns.

    Its I − H is `diag(0, I − S) + g vv'`, where `g = V(∞) / V` and `v = (1, Sφ / √V(∞))`.
    """
    library, spectrum, m = library_of(phi), factorization.spectrum, factorization.restricted_df()
    xp, shrunk = library.xp, phi * spectrum.penalised
    limit = safe_divisor(phi**2 @ (1 - spectrum.penalised))

    def log_density(alpha: Array) -> Array:
        filter, complement = factorization.filter(alpha), factorization.complement(alpha)
        variance, square = limit + filter.form(shrunk) + null / alpha, filter @ filter
        own = (limit + square.form(shrunk)) / variance
        total = spectrum.df + complement.trace() + own
        squares = spectrum.df + (complement @ complement).trace() + own**2
        squares = squares + 2 * (square @ complement).form(shrunk) / variance
        prior = reml.log_reference_prior(squares - total**2 / (m + 1), filter, complement)
        return prior + (m * xp.log(variance) - factorization.log_det(alpha)) / 2

    alpha, weights = reml.quadrature(log_density, reml.coarse_grid(factorization))
    below = xp.cumulative_sum(weights, axis=0) - weights / 2
    weights = weights * below**2 / (below**2 + TAIL**2)
    return alpha, weights / xp.sum(weights, axis=0)
