"""Variance and bias of ridge on a fixed design, along the eigenvectors of X'X."""

from typing import NamedTuple

from ..._backend import Array, DType, compiled, library_of, load
from ..accuracy import pseudo_reciprocal, safe_divisor
from ..factorization.factorization import Factorization
from ..moments.reduction import reduce_rows
from ..passes.blocks import map_rows
from ..passes.rows import Rows
from ..structures.penalty import Penalty

MOST_ROWS = 20_000
"""Beyond this the fitted values' covariance takes gigabytes, so what it needs is not kept."""


class Design(NamedTuple):
    eigenvalues: Array
    """(r,)"""
    directions: Array | None
    """(p, r); absent means the identity"""
    left: Array | None
    """(n, r): the left singular vectors of X, if kept"""
    alpha: Array
    """(a, 1)"""
    sigma2: Array

    @classmethod
    def of(
        cls, eigenvalues: Array, directions: Array | None = None, left: Array | None = None
    ) -> "Design":
        """With alpha and σ² yet to be filled in."""
        zero = library_of(eigenvalues).zeros()
        return cls(eigenvalues, directions, left, zero, zero)


def analyse(rows: Rows, dtype: DType) -> Design:
    """The eigendecomposition of X'X."""
    library = library_of(rows)
    xp = library.xp
    reason = (
        "variance_analysis has no gradient with respect to X, because eigenvectors have none where "
        "eigenvalues repeat; use fit(X, y, alpha, sigma2=...) and its predict_variance"
    )
    rows = library.forbid_gradient(rows, reason)
    moments, _, ok = reduce_rows(rows, dtype, False, False)
    if ok is not None:
        moments = moments._replace(gram_factor=xp.where(ok, moments.gram_factor, 0.0))
    factorization = Factorization.of(moments, Penalty())
    spectrum = factorization.spectrum
    basis, values = load(factorization.directions())[:, 1:], spectrum.eigenvalues[1:]
    left = None
    if rows.is_wide:
        left = spectrum.left[:, 1:]
    elif rows.size <= MOST_ROWS:
        left = library.replicate(map_rows(_project, Rows(rows.X), basis))
    vectors = basis * xp.sqrt(safe_divisor(values))
    if not library.known(xp.all(values > 0)):
        # QR puts unit vectors of the null space where the zero columns are. The top rows suffice.
        p, r = vectors.shape
        null = xp.concat([xp.linalg.qr(vectors[:r, :])[0], library.zeros(p - r, r)])
        vectors = xp.where(values > 0, vectors, null)
    return Design.of(values if ok is None else xp.where(ok, values, xp.nan), vectors, left)


def _project(block: Rows, basis: Array) -> Array:
    return library_of(basis).promote(block.X) @ basis


def _filter_factors(design: Design) -> tuple[Array, Array]:
    """(a, r) each: `d / (d + α)` and its complement. They are 0 and 1 where d is 0, at any α."""
    xp = library_of(design).xp
    size = safe_divisor(design.eigenvalues)
    factors, complements = size / (size + design.alpha), design.alpha / (size + design.alpha)
    absent = design.eigenvalues == 0
    invalid = 0 * design.eigenvalues + 0 * design.alpha  # Carries the NaN of a bad traced input.
    return xp.where(absent, 0.0, factors) + invalid, xp.where(absent, 1.0, complements) + invalid


def _coordinates(design: Design, vectors: Array) -> Array:
    return vectors if design.directions is None else vectors @ design.directions


def _features(design: Design, coordinates: Array) -> Array:
    return coordinates if design.directions is None else coordinates @ design.directions.T


@compiled
def fitted_variance(design: Design) -> Array:
    """(a, r): `σ² d² / (d + α)²`."""
    return design.sigma2 * _filter_factors(design)[0] ** 2


@compiled
def coef_variance(design: Design) -> Array:
    """(a, r): `σ² d / (d + α)²`."""
    return fitted_variance(design) / safe_divisor(design.eigenvalues)


@compiled
def direction_reduction(design: Design) -> Array:
    """(a, r): `1 − d² / (d + α)²`, in a form that does not cancel."""
    factors, complements = _filter_factors(design)
    return library_of(design).promote(design.eigenvalues != 0) * complements * (1 + factors)


@compiled
def mean_variance(design: Design, points: Array) -> Array:
    """(a, points): `σ² Σ c² d / (d + α)²`, for points with coordinates c."""
    return coef_variance(design) @ (_coordinates(design, points) ** 2).T


def observation_variance(design: Design, points: Array) -> Array:
    return mean_variance(design, points) + design.sigma2


@compiled
def variance_reduction(design: Design, points: Array) -> Array:
    """(a, points): one minus the ratio of ridge's variance to that of least squares."""
    library = library_of(design)
    unit = pseudo_reciprocal(design.eigenvalues)
    plain = _coordinates(design, points) ** 2 * unit
    return direction_reduction(design) @ plain.T / safe_divisor(library.xp.sum(plain, axis=1))


@compiled
def expectation(design: Design, beta: Array) -> Array:
    """(a, betas, p): `E β̂`."""
    return _features(design, _filter_factors(design)[0][:, None, :] * _coordinates(design, beta))


@compiled
def bias(design: Design, beta: Array) -> Array:
    """(a, betas, p): `E β̂ − β`. The part of β outside the directions is lost entirely."""
    coordinates = _coordinates(design, beta)
    values = -_features(design, _filter_factors(design)[1][:, None, :] * coordinates)
    return (
        values
        if coordinates.shape == beta.shape
        else values - (beta - _features(design, coordinates))
    )


@compiled
def risk(design: Design, beta: Array) -> Array:
    """(a, betas): `E ‖β̂ − β‖²`."""
    xp = library_of(design).xp
    return xp.sum(bias(design, beta) ** 2, axis=-1) + xp.sum(coef_variance(design), axis=1)[:, None]
