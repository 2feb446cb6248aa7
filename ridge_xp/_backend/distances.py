"""Distances between rows, summed from their differences so that nothing cancels."""

from .libraries.numpy_library import NUMPY
from .lookup import library_of
from .protocols import Array


def distances(a: Array, b: Array, squared: bool) -> Array:
    """(len(a), len(b)): `Σ (aⱼ − bⱼ)²` if `squared`, and else `Σ |aⱼ − bⱼ|`."""
    library, (n, p), m = library_of(a), a.shape, b.shape[0]
    if library is NUMPY:
        from scipy.spatial.distance import cdist

        found: Array = cdist(a, b, "sqeuclidean" if squared else "cityblock")
        return found
    xp, total, step = library.xp, library.zeros(), max(library.block_elements // (n * m), 1)
    for start in range(0, p, step):
        columns = slice(start, min(start + step, p))
        gaps = a[:, None, columns] - b[None, :, columns]
        total = total + xp.sum(gaps * gaps if squared else xp.abs(gaps), axis=-1)
    return total
