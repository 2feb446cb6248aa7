"""Many alphas for the price of a few, by an interpolative decomposition.

As functions of the eigenvalue, the filter factors of a whole grid lie, to rounding, in the span of
about ten of them. So the costly products are made for those alphas, and combined for the rest.
"""

from typing import NamedTuple

import numpy as np

from ..._backend import Array, DType, library_of
from .filters import Filter

LEAST_WORK = 2**13
"""Directions times targets below which the products are too cheap to be worth saving."""


class Interpolation(NamedTuple):
    """`eigenvalues ≈ weights @ eigenvalues[nodes]`, over the alphas of a grid."""

    nodes: Array
    """(few,): positions in the grid"""
    weights: Array
    """(a, few)"""


def interpolate(filter: Filter, k: int, dtype: DType) -> Interpolation | None:
    """One that gives each eigenvalue well within the promise; None if it would not pay."""
    library, (a, own, r) = library_of(filter), filter.eigenvalues.shape
    if not library.mutable or own > 1 or r * k < LEAST_WORK or min(r, k) < 32:
        return None
    if library.is_differentiated(filter):
        return None
    exact = np.asarray(library.to_host(filter.eigenvalues), dtype=np.float64)[:, 0, :]
    rest, size, weights = exact.copy(), np.where(exact > 0, exact, np.inf), np.zeros((a, 0))
    tolerance, nodes = max(40 * library.eps(dtype), 1e-12), list[int]()
    # Gaussian elimination, with the entry of the largest relative error as the pivot.
    while len(nodes) <= 0.7 * a:
        i, j = np.unravel_index(np.argmax(np.abs(rest) / size), (a, r))
        if abs(rest[i, j]) <= tolerance * size[i, j]:
            found = Interpolation(library.asarray(nodes), library.asarray(weights, dtype))
            return found if nodes else None
        step = rest[:, j : j + 1] / rest[i, j]
        rest, weights = rest - step * rest[i], np.hstack([weights - step * weights[i], step])
        nodes.append(int(i))
    return None


class Filtered(NamedTuple):
    """Each target's coordinates after a filter, ready to be multiplied by many rows."""

    coordinates: Array
    """(a or few, k, r)"""
    weights: Array | None
    """Those of the interpolation, if `coordinates` has only its nodes."""

    @classmethod
    def of(
        cls, filter: Filter, z: Array, dtype: DType, interpolation: Interpolation | None = None
    ) -> "Filtered":
        library, weights = library_of(z), None
        if interpolation is not None:
            nodes, weights = interpolation
            filter = Filter(library.take_rows(filter.eigenvalues, nodes))
        return cls(filter.astype(dtype).apply(library.cast(z, dtype)), weights)

    def at(self, phi: Array) -> Array:
        """(rows, a, k): `φ'Sz` for each row of `phi`, as a new array."""
        xp, (a, k, r) = library_of(self).xp, self.coordinates.shape
        values = xp.reshape(phi @ xp.reshape(self.coordinates, (-1, r)).T, (-1, a, k))
        return values if self.weights is None else self.weights @ values
