"""Two-way clusters: `V₁ + V₂ − V₁₂`, from the covariances of each way and of their intersection.

That difference can be too small, or negative, so it has a floor.
"""

from ..._backend import Array, library_of
from ..accuracy import pseudo_reciprocal, safe_sqrt


def variances(first: Array, second: Array, both: Array) -> Array:
    """No variance is below the larger one-way one."""
    xp = library_of(first).xp
    return xp.maximum(first + second - both, xp.maximum(first, second))


def covariance(first: Array, second: Array, both: Array) -> Array:
    """(..., q, q): a positive semidefinite matrix whose diagonal is `variances`.

    Its correlations are those of the difference, raised to `(V₁ + V₂) / 2` in any direction where
    it is less. A floor of 0 would make a joint test reject for certain.
    """
    library = library_of(first)
    xp, diagonal = library.xp, library.xp.linalg.diagonal
    reason = "a two-way covariance matrix has no gradient; differentiate standard_errors"
    first, second, both = library.forbid_gradient((first, second, both), reason)
    wanted = variances(diagonal(first), diagonal(second), diagonal(both))
    valid = xp.isfinite(wanted)
    pairs = valid[..., None] & valid[..., None, :]
    total, both = xp.where(pairs, first + second, 0.0), xp.where(pairs, both, 0.0)

    sizes = xp.sqrt(xp.abs(diagonal(total)))[..., None]
    inverse = pseudo_reciprocal(sizes)
    values, vectors = xp.linalg.eigh(total * inverse * inverse.mT)
    noise = 64 * library.eps(values.dtype) * values[..., -1:]
    roots = xp.sqrt(xp.where(values > noise, values, 0.0))[..., None, :]
    whiten = inverse * vectors * pseudo_reciprocal(roots)
    shares, turn = xp.linalg.eigh(whiten.mT @ both @ whiten)
    half = (sizes * vectors * roots) @ turn * xp.sqrt(xp.clip(1 - shares, 0.5, 1.0))[..., None, :]
    half = half * safe_sqrt(wanted * pseudo_reciprocal(library.row_dots(half, half)))[..., None]
    return half @ half.mT
