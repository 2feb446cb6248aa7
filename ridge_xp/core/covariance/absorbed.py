"""Clusters reduced for the jackknife, where fixed effects cross them and must be fitted again.

Let K be a cluster's block of I less the hat matrix of the dummies. Leaving the cluster out takes
`Φ_g'K⁺Φ_g` from the Gram matrix of the transformed rows, and `Φ_g'K⁺e_g` from their score. So once
its rows are multiplied by a root of K⁺, the jackknife is that of a fit with no effects.

`K = K₁ − VV'`, where K₁ is due to the largest set, and its root is known. It all runs on the host.
"""

from collections.abc import Iterator

import numpy as np

from ..._backend import NUMPY, Array, HostArray, Indices, library_of, tree_map
from ..accuracy import PrecisionError
from ..effects.deletion import require_no_extreme, without_rows
from ..effects.dummies import Dummies
from ..effects.schur import ROUNDING
from ..effects.within import Within
from ..factorization.projected import ProjectedRows
from ..factorization.training import TrainingRows
from ..passes.limits import require_memory
from ..structures.spectrum import Spectrum
from .reduced import Reduced, from_values, measured
from .totals import Clusters

CLASSIC_CURE = "use cov_type='CR1', or 'HAC' with max_lag"
NOT_TRACED = (
    "the jackknife cannot be traced where effects in absorb cross its clusters or blocks; "
    + CLASSIC_CURE
)


def reduce_with_effects(
    rows: TrainingRows, clusters: Clusters, within: Within, spectrum: Spectrum
) -> Iterator[tuple[Reduced, Array]]:
    """The clusters a few at a time, each time with their (clusters, rows, r) coordinates."""
    library, dummies, (k, r) = rows.source.library, within.dummies, spectrum.coordinates.shape
    if rows.dtype != library.max_float:
        raise PrecisionError
    if library.is_traced(spectrum):
        raise TypeError(NOT_TRACED)
    values = host_values(rows)
    penalised = library.to_host(library.stop_gradient(spectrum.penalised))
    for members in _batches(clusters.of_rows(within.rows), dummies, r + k + dummies.schur.m):
        given = values[members] * (members >= 0)[..., None]
        reduced = from_values(_whitened(given, members, dummies), r)
        if np.any(reduced.outlying()):
            reduced = measured(reduced, *_on_others(reduced, members, within, values), penalised)
        yield tree_map(library.constant, reduced), library.constant(given[..., :r])


def _on_others(
    reduced: Reduced, members: Indices, within: Within, values: HostArray
) -> tuple[HostArray, HostArray]:
    """The sums and the noise that `measured` takes, for the outlying rows of some clusters."""
    outlying, phi, r = np.asarray(reduced.outlying()), np.asarray(reduced.phi), reduced.phi.shape[2]
    count, start = int(outlying.sum()), 0
    sums, noise = np.zeros((count, count + values.shape[1] - r)), np.zeros(count)
    for g in np.flatnonzero(outlying.any(axis=1)):
        vectors, rows = phi[g, outlying[g]], members[g, members[g] >= 0]
        vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        own, start = slice(start, start + len(vectors)), start + len(vectors)
        require_no_extreme(within, rows, "the jackknife", CLASSIC_CURE)
        found = without_rows(within, rows, vectors, values[:, :r], values[:, r:])
        sums[own, own], sums[own, count:], noise[own] = found
    return sums, noise


def host_values(rows: TrainingRows) -> HostArray:
    """(n, r + k): `[φ, residual]` with 0 for the intercept, which is one of the effects."""
    library = rows.source.library
    found = rows.map(_values, size=library.block_rows(rows.source.width))
    values = library.to_host(library.stop_gradient(found)).copy()
    values[:, 0] = 0
    return values


def _values(rows: ProjectedRows) -> Array:
    return library_of(rows).xp.concat([rows.phi, rows.residual], axis=1)


def _batches(codes: Indices, dummies: Dummies, width: int) -> Iterator[Indices]:
    """(clusters, rows): the row numbers of clusters of about one size, padded with −1."""
    numbers = np.arange(len(codes))[dummies.used]
    order, sizes = numbers[np.argsort(codes[numbers], kind="stable")], np.bincount(codes[numbers])
    starts, classes = np.cumsum(sizes) - sizes, np.ceil(3 * np.log2(np.maximum(sizes, 1)))
    require_memory(
        4 * int(sizes.max()) * width, codes, "the jackknife's largest cluster", CLASSIC_CURE
    )
    for label in np.unique(classes[sizes > 0]):
        chosen = np.flatnonzero((classes == label) & (sizes > 0))
        places = np.arange(sizes[chosen].max())
        step = max(NUMPY.tile_elements // (4 * len(places) * width), 1)
        for start in range(0, len(chosen), step):
            some = chosen[start : start + step, None]
            inside = places < sizes[some]
            yield np.where(inside, order[starts[some] + places * inside], -1)


def _whitened(values: HostArray, members: Indices, dummies: Dummies) -> HostArray:
    """Each cluster's (rows, c) `values`, times a root of its K⁺."""
    inside, width = members >= 0, values.shape[2]
    rows = members[inside]
    flat = np.concatenate([values[inside], dummies.coordinates(rows)], axis=1)

    # K₁ is I but along each level's weights, where it is the share of them in other clusters.
    levels = dummies.sets[dummies.first][rows]
    cells, places = np.unique(
        inside.nonzero()[0] * len(dummies.schur.scale) + levels, return_inverse=True
    )
    roots: HostArray = np.sqrt(dummies.row_weights[rows])
    inverse = dummies.schur.scale[cells % len(dummies.schur.scale)] ** 2
    gains = _gains(np.bincount(places, roots**2) * inverse) * inverse
    if gains.any():
        sums = np.asarray(NUMPY.segment_sum(flat, roots, places, len(cells)))
        flat += (sums * gains[:, None])[places] * roots[:, None]

    both = np.zeros((*members.shape, flat.shape[1]))
    both[inside] = flat
    values, V = both[..., :width], both[..., width:]
    if V.shape[1] <= V.shape[2]:
        shares, left = np.linalg.eigh(V @ V.mT)
        change = left @ ((_gains(shares) * shares)[..., None] * (left.mT @ values))
    else:
        shares, right = np.linalg.eigh(V.mT @ V)
        change = V @ (right @ (_gains(shares)[..., None] * (right.mT @ (V.mT @ values))))
    return np.asarray(values + change)


def _gains(shares: HostArray) -> HostArray:
    """`(1/√(1 − s) − 1) / s`, and 0 at s = 1, along which the values have nothing."""
    roots = np.sqrt(np.maximum(1 - shares, ROUNDING))
    return np.where(1 - shares > ROUNDING, 1 / (roots * (1 + roots)), 0.0)
