"""Moments, spectra and robust covariances in a basis that says nothing of single rows.

For orthogonal U, the least-squares problem `(U'R, U'rhs)` has the answers of `(R, rhs)`. Where U
holds the left singular vectors of R, it depends on the rows only through X'X and X'y, up to signs.
"""

import numpy as np

from .._backend import NUMPY, Array, load
from ..core.accuracy import equilibrate, pseudo_reciprocal
from ..core.covariance.base import Meat
from ..core.passes import limits
from ..core.passes.centring import Centre
from ..core.solvers import svd
from ..core.structures.moments import FactoredMoments
from ..core.structures.spectrum import Spectrum


def rotated(moments: FactoredMoments) -> tuple[FactoredMoments, Array | None]:
    """The moments in their singular basis, and U. A Cholesky factor is unique, and has no U.

    U is found on unit columns, so the rank does not depend on units. Its columns beyond the rank
    are zero, and the part of `rhs` along them joins `rss`, as it would tell duplicate rows apart.
    """
    m, p = moments.gram_factor.shape
    # The exact `merges` of a stream would give the weight of its last batch.
    moments = moments._replace(centre=at_means(moments.centre), merges=np.ceil(moments.merges))
    moments = moments._replace(decay=moments.decay and moments.decay.apply(lambda x: rotated(x)[0]))
    if _is_cholesky(moments):
        return moments, None
    if m > limits.SMALL or p > limits.SMALL:
        what = f"saving a model of {p:,} columns without its rows"
        limits.require_memory(m * (2 * p + 5 * m), moments, what, "free some, or use pickle")
    R, scale = load(moments.gram_factor), pseudo_reciprocal(moments.norms)
    unit = R * scale
    if np.isfinite(unit).all():
        U, _, trusted = svd.from_kernel(unit @ unit.T, moments.rank, NUMPY.zeros() + 1)
        U = U if trusted else svd.from_matrix(R, moments.norms, moments.rounding, scale).left
    else:  # Traced code met bad values, so every answer is NaN.
        U = np.full((m, m), np.nan)
    rhs = U.T @ moments.rhs
    missed = moments.rhs - U @ rhs
    rss = moments.rss + NUMPY.column_dots(missed, missed)
    return moments._replace(gram_factor=U.T @ R, rhs=rhs, rss=rss), U


def _is_cholesky(moments: FactoredMoments) -> bool:
    """Whether the factor is triangular, and each row is either empty or has a clear pivot."""
    R = moments.gram_factor
    if not isinstance(R, np.ndarray) or moments.is_wide or np.tril(R, -1).any():
        return False
    empty = ~R.any(axis=1) & ~np.any(moments.rhs, axis=1)
    return bool(np.all(empty | (abs(R.diagonal()) > 1e-6 * moments.norms)))


def at_means(centre: Centre) -> Centre:
    """With the rounded means as the origins, which for wide data were the first row."""
    x, y = _two_sum(centre.origin, centre.offset), _two_sum(centre.y_origin, centre.y_offset)
    return Centre(*x, *y)


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded sum and its exact error, by Knuth's algorithm."""
    total = a + b
    share = total - a
    return total, (a - (total - share)) + (b - share)


def rotated_spectrum(spectrum: Spectrum, U: Array, rows: Array, factor: Array) -> Spectrum:
    """The same directions, for the Gram `factor` that is `U' rows`."""
    basis = spectrum.basis
    if basis.span is rows:
        basis = basis._replace(span=factor, mix=U.T @ basis.mix)
    else:  # This span may hold the rows as well, so it is multiplied out.
        basis = basis._replace(span=basis.mix.T @ basis.span, mix=NUMPY.eye(basis.mix.shape[1]))
    return spectrum._replace(left=U.T @ spectrum.left, basis=basis)


def rotated_meat(meat: Meat) -> Meat:
    """One factor of all of M, in place of the scores of single rows.

    M itself is never formed, since the squares of those scores would swamp the rest.
    """
    if meat.crossed:
        first, second, both = map(rotated_meat, (meat._replace(crossed=None), *meat.crossed))
        return first._replace(crossed=(second, both))
    if meat.factor is None:
        return meat
    a, k, m, r = meat.factor.shape
    factor = np.full((a, k, min(m, r) if meat.matrix is None else r, r), np.nan)
    for fit in np.ndindex(a, k):
        parts = [x[fit] for x in (meat.factor, meat.matrix) if x is not None]
        if all(np.isfinite(x).all() for x in parts):
            triangle = np.linalg.qr(np.concatenate([parts[0], *map(_root, parts[1:])]), "r")
            factor[fit] = np.linalg.svd(triangle, full_matrices=False).U.T @ triangle
    return Meat(None, factor)


def _root(matrix: Array) -> Array:
    """F with `F'F = matrix`, which is semidefinite. Each entry keeps its accuracy."""
    norms = np.sqrt(np.diagonal(matrix))
    values, vectors = np.linalg.eigh(equilibrate(matrix, norms)[0])
    root: Array = np.sqrt(np.maximum(values, 0))[:, None] * vectors.T * norms
    return root
