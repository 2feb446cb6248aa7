"""Directions that only one cluster informs, so that no cluster covariance has their variance.

A `Sandwich` keeps a few random combinations of them, called probes. A quantity whose coordinates
are not orthogonal to the probes has no test.
"""

import numpy as np

from ..._backend import NUMPY, Array, library_of
from ..accuracy import PrecisionError
from ..effects.deletion import without_rows
from ..effects.within import Within
from ..factorization.factorization import Factorization
from ..factorization.projected import ProjectedRows
from ..factorization.training import TrainingRows
from .absorbed import host_values
from .base import Meat, score_rows
from .reduced import reduce_clusters
from .totals import Clusters, Span

PROBES = 3
HIGH_SHARE = 0.9
"""Only a cluster with this share of the information on some direction is examined."""
CROSSED_SHARE = 0.2
"""The same where fixed effects cross the clusters, and spread a cluster's values over others."""


def probes(directions: Array, chosen: Array, random: np.random.Generator) -> Array:
    """(PROBES, r): random combinations of the (..., r) directions that a mask has `chosen`."""
    library = library_of(directions)
    xp, weights = library.xp, library.constant(random.normal(size=(PROBES, *chosen.shape)))
    weights = xp.reshape(weights * library.promote(chosen), (PROBES, -1))
    return weights @ xp.reshape(directions, (-1, directions.shape[-1]))


def find_probes(
    rows: TrainingRows,
    clusters: Clusters,
    crossing: Within | None,
    factorization: Factorization,
    least_squares: Meat,
) -> Array:
    """(PROBES, r), for a covariance whose M at α = 0 comes from cluster totals of the scores.

    Unless fixed effects cross the clusters, all those totals are 0 along a direction that only one
    cluster informs. So the rows are read again only if M is nearly singular.
    """
    library, spectrum = library_of(factorization), factorization.spectrum
    xp, r, random = library.xp, spectrum.present.shape[0], np.random.default_rng(0)
    none = library.zeros(PROBES, r)

    def from_rows() -> Array:
        totals = Span.of(rows, clusters).totals(_leverages, size=2 * score_rows(rows, 1, r))
        leverage = library.stop_gradient(totals[:, 0])
        if crossing is not None and not library.is_traced(leverage):
            return _with_effects(rows, clusters, leverage > CROSSED_SHARE, crossing, random)
        chosen = leverage > HIGH_SHARE
        return library.with_fallback(~xp.any(chosen), lambda: none, lambda: examine(chosen))

    def examine(chosen: Array) -> Array:
        # Traced effects cannot be fitted again, so a high share counts as the whole.
        rest = 0.0 if crossing is None else 1 - HIGH_SHARE
        each = reduce_clusters(rows, clusters, chosen, int(r / HIGH_SHARE) + 1, spectrum)
        found = sum((probes(x.phi, x.annihilator <= rest, random) for x in each), none)
        return library.stop_gradient(found)

    if crossing is not None:
        return from_rows()
    regular = _is_regular(*library.stop_gradient((least_squares, factorization)))
    return library.with_fallback(regular, lambda: none, from_rows)


def _is_regular(meat: Meat, factorization: Factorization) -> Array:
    """Whether the first target's M is far from singular, in the directions that are present."""
    assert meat.matrix is not None
    library, (moments, _, spectrum) = library_of(meat), factorization
    xp, matrix, present = library.xp, meat.matrix[0, 0, ...], spectrum.present
    if moments.absorbed is not None:  # The intercept is one of the effects.
        present = present * library.promote(library.arange(present.shape[0]) > 0)
    size = xp.max(xp.linalg.diagonal(matrix)) + spectrum.rss[0] / library.promote(moments.n)
    matrix = matrix + library.eye(present.shape[0]) * (1 - present) * size
    least = xp.linalg.eigvalsh(xp.where(xp.isfinite(matrix), matrix, 0.0))[0]
    singular: Array = least <= 1e-5 * size
    return ~singular


def _leverages(rows: ProjectedRows) -> tuple[Array, Array]:
    """The term whose totals are the clusters' leverages."""
    library = library_of(rows)
    leverage = library.row_dots(rows.phi, rows.phi)
    return leverage[:, None], library.xp.ones_like(leverage)


def _with_effects(
    rows: TrainingRows,
    clusters: Clusters,
    chosen: Array,
    within: Within,
    random: np.random.Generator,
) -> Array:
    """The probes of the `chosen` clusters, from fitting the effects again without each."""
    library, r = within.rows.library, rows.resolution.penalised.shape[0]
    found, labels = np.zeros((PROBES, r)), np.flatnonzero(library.to_host(chosen))
    if not len(labels):
        return library.constant(found)
    phi, codes = host_values(rows)[:, :r], clusters.of_rows(within.rows)
    present = np.eye(r)[np.einsum("ij,ij->j", phi, phi) > 0.5]
    for own in (np.flatnonzero(codes == label) for label in labels):
        if np.linalg.eigvalsh(phi[own].T @ phi[own])[-1] <= CROSSED_SHARE:
            continue
        if rows.dtype != library.max_float:
            raise PrecisionError
        values, vectors = np.linalg.eigh(without_rows(within, own, present, phi, phi[:, :0])[0])
        found += probes(vectors.T @ present, NUMPY.asarray(values < 1e-13), random)
    return library.constant(found)
