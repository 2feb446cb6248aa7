"""The first-order perturbation of the generalised eigendecomposition.

The directions T are moved so that T'GT stays the identity, but not so that T'FT stays diagonal.
Its off-diagonal change is `d_penalty`, which `filters` applies. No gap between eigenvalues is ever
divided by.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ..._backend import Array, library_of
from ..accuracy import safe_divisor
from ..structures.moments import FactoredMoments
from ..structures.penalty import Penalty
from ..structures.spectrum import Spectrum, Tangents
from .attach import carrier


class _Moving(NamedTuple):
    """The fields of a spectrum that depend smoothly on the moments and the penalty."""

    tangents: Tangents
    eigenvalues: Array
    coordinates: Array
    rss: Array
    log_det: Array
    left: Array


def differentiable_spectrum(
    decompose: Callable[[FactoredMoments, Penalty, Array | None], Spectrum],
    moments: FactoredMoments,
    penalty: Penalty,
    kernel: Array | None,
) -> Spectrum:
    """`decompose` applied to constants, with its derivative by its first two arguments attached."""
    library = library_of(moments)
    if not library.is_differentiated((moments, penalty)):
        return decompose(moments, penalty, kernel)
    spectrum = decompose(*library.stop_gradient((moments, penalty, kernel)))
    (k, r), p = spectrum.coordinates.shape, moments.n_features
    eigenvalues, z = spectrum.eigenvalues, spectrum.coordinates
    zeros = Tangents(carrier(eigenvalues, p, r), carrier(eigenvalues, r, r), carrier(z, k, p))
    values = _Moving(zeros, *(getattr(spectrum, name) for name in _Moving._fields[1:]))
    moving = library.add_tangent(values, _perturbed, (moments, penalty), spectrum)
    return spectrum._replace(**moving._asdict())


def null_solve(
    moments: FactoredMoments, penalty: Penalty, spectrum: Spectrum, T: Array, rhs: Array
) -> Array:
    """(p, m): `N rhs`, where N is the inverse of F on the null space of G."""
    library, R, U = library_of(T), moments.gram_factor, spectrum.left
    singular = spectrum.rank - moments.intercept < T.shape[0]
    if library.known(singular) is False:
        return library.xp.zeros_like(rhs)
    solution = penalty.prior_variance(moments)[:, None] * (rhs - R.T @ (U @ (T.T @ rhs)))
    return library.xp.where(singular, solution - T @ (U.T @ (R @ solution)), 0.0)


def _perturbed(live: tuple[FactoredMoments, Penalty], spectrum: Spectrum) -> _Moving:
    """Values whose derivatives by `live` are the tangents. The values themselves are not used.

    With R the Gram factor, `M = U' dR T`, and Ω the upper triangle with `Ω + Ω' = −(M + M')`:

        dU = dR T + U Ω
        dT = T Ω + N (dR' U Λ⁻¹ − dF T)
        d(T'FT) = T' dF T + Λ⁻¹Ω + Ω'Λ⁻¹

    where N is the inverse of F on the null space of G.
    """
    moments, penalty = live
    library = library_of(moments)
    xp, constant = library.xp, library.stop_gradient
    T, U, eigenvalues = spectrum.basis.matrix(), spectrum.left, spectrum.eigenvalues
    solve = partial(null_solve, *constant(live), spectrum, T)
    variance = constant(penalty.prior_variance(moments))
    factor = xp.where(variance > 0, penalty.factors(moments), 0.0)
    reciprocals, identity = spectrum.penalised / safe_divisor(eigenvalues), library.eye(T.shape[1])

    # Gram-Schmidt in order keeps the directions orthonormal, and the leading ones unpenalised.
    image = moments.gram_factor @ T
    overlap = U.T @ (image - constant(image))
    stretch = xp.linalg.diagonal(overlap)
    omega = -xp.triu(overlap + overlap.T, k=1) - identity * stretch
    left = U + image - constant(image) + U @ omega
    d_basis = T @ omega + solve(moments.gram_factor.T @ (U * reciprocals) - factor[:, None] * T)
    half = reciprocals[:, None] * omega
    d_penalty = T.T @ (factor[:, None] * T) + half + half.T
    d_reciprocals = xp.linalg.diagonal(d_penalty)

    coordinates = moments.rhs.T @ left
    missed = moments.rhs - left @ coordinates.T
    rss = moments.rss + library.column_dots(missed, missed)
    d_xty = moments.gram_factor.T @ constant(missed)
    if moments.d_xty is not None:
        d_xty = d_xty + moments.d_xty
        coordinates = coordinates + moments.d_xty.T @ T
        rss = rss - 2 * library.row_dots(moments.d_xty.T @ T, spectrum.coordinates)
    d_null = xp.where(spectrum.df > 0, solve(d_xty).T, 0.0)
    free = spectrum.present - spectrum.penalised
    return _Moving(
        Tangents(d_basis, d_penalty - identity * d_reciprocals, d_null),
        -d_reciprocals * eigenvalues**2,
        coordinates,
        xp.where(spectrum.df > 0, rss, 0.0),
        moments.intercept * xp.log(moments.weight) + 2 * xp.sum(free * stretch),
        left,
    )
