"""Clusters reduced to orthogonal rows, from which the fit without each one follows exactly.

A rotation of a cluster's rows changes no fit. After the one that makes them orthogonal, at most r
are left, and the cluster's block of the least-squares I − H is diagonal. So a cluster of m rows
costs `m r min(m, r)`. An entry near 0 is measured on the rows of the other clusters, since a
subtraction would leave it no digits. If it is 0, only this cluster informs that row's direction.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._backend import Array, HostArray, Indices, compiled, library_of
from ..accuracy import PrecisionError, safe_divisor, unit_rows
from ..factorization.projected import ProjectedRows
from ..factorization.training import HIGH_LEVERAGE, TrainingRows, count_outlying
from ..structures.spectrum import Spectrum
from .totals import Clusters, Span

ALONE = -1.0
"""The `annihilator` of a row that unpenalised terms fit exactly, at every alpha."""


class Reduced(NamedTuple):
    """Some clusters, as m orthogonal rows each. Rows of zeros fill any that has fewer."""

    phi: Array
    """(clusters, m, r)"""
    residual: Array
    """(clusters, m, k), of least squares"""
    annihilator: Array
    """(clusters, m), ascending: one minus each row's leverage"""

    def outlying(self) -> Array:
        """The rows whose `annihilator` a subtraction gives too few digits."""
        mask: Array = self.annihilator < library_of(self).eps(self.phi.dtype) ** 0.25
        return mask

    def rotated(self, vectors: Array, annihilator: Array) -> "Reduced":
        return Reduced(vectors.mT @ self.phi, vectors.mT @ self.residual, annihilator)


def reduce_clusters(
    rows: TrainingRows, clusters: Clusters, chosen: Array, most: int, spectrum: Spectrum
) -> Iterator[Reduced]:
    """The clusters that a mask has `chosen`, which are at most `most`, a few at a time."""
    library, own, (k, r) = rows.source.library, rows.source.indexable, spectrum.coordinates.shape
    xp, traced = library.xp, library.is_traced((chosen, spectrum))
    candidates = np.ones(chosen.shape, bool) if traced else library.to_host(chosen)
    lookup = Span.of(rows, clusters).lookup
    codes = clusters.of_rows(own) if own is not None and library.mutable else None
    # Where rows cannot be picked out, each group of clusters takes a pass over all of them.
    budget = library.tile_elements * (4 if codes is None else 1)
    for members, m in _size_classes(clusters.sizes, candidates, r, library.block_elements):
        count, mask = min(int(members.sum()), most), chosen & library.asarray(members)
        step = count if traced else max(budget // ((min(m, r) + k) * (r + k)), 1)
        positions = xp.cumulative_sum(library.cast(mask, library.arange(1).dtype)) - 1
        for start in range(0, count, step):
            length = min(step, count - start)
            inside = mask & (positions >= start) & (positions < start + length)
            slots, some = xp.where(inside, positions - start, length), rows
            if codes is not None:
                some = rows.subset(library.asarray(np.flatnonzero(library.to_host(inside)[codes])))
            slots = slots if lookup is None else library.take_rows(slots, lookup)
            if m > r:
                block = max(library.block_rows(r if library.mutable else r * (r + k)), length)
                block = max(block, length * r) if library.mutable else block
                reduced = _from_grams(some.sum(_grams, slots, length, size=block))
            else:
                block = max(library.block_rows(r + k), length * m)
                some = some if codes is None else some.stored(block)
                reduced = _from_rows(some.fold(_gather, slots, length, m, size=block)[1], r)
            yield _accurate(reduced, rows, slots, spectrum)


def _size_classes(
    sizes: Indices, candidates: HostArray, r: int, small: int
) -> Iterator[tuple[HostArray, int]]:
    """Masks of clusters that are of about one size, each with its largest size."""
    classes = np.where(sizes > r, -1, np.log2(np.maximum(sizes, 1)) // 2)
    if candidates.sum() * min(sizes.max(), r) * r <= small:
        classes = np.zeros_like(classes)
    for label in np.unique(classes[candidates]):
        members = candidates & (classes == label)
        yield members, max(int(sizes[members].max()), 1)


def _slots(rows: ProjectedRows, slots: Array, length: int) -> tuple[Array, Array]:
    """Each row's place among the clusters, or `length` for none, and `[φ, residual]`."""
    assert rows.codes is not None
    library = library_of(rows)
    xp, own = library.xp, library.take_rows(slots, rows.codes)
    values = library.promote(xp.concat([rows.phi, rows.residual], axis=1))
    return own if rows.weight is None else xp.where(rows.weight > 0, own, length), values


def _grams(rows: ProjectedRows, slots: Array, length: int) -> Array:
    """(length, r, r + k): `Φ_g'[Φ_g, e_g]`."""
    library, r = library_of(rows), rows.phi.shape[1]
    xp, (own, values) = library.xp, _slots(rows, slots, length)
    if not library.mutable:
        sums = library.segment_sum(values, values[:, :r].T, own, length + 1)
        return xp.moveaxis(sums[:, :length, :], 0, 1)
    # A matrix product for each cluster is many times faster than a sum of outer products.
    labels = library.to_host(own)
    values = library.take_rows(values, library.asarray(np.argsort(labels, kind="stable")))
    counts = np.bincount(labels, minlength=length)[:length].tolist()
    sums, start = library.zeros(length, r, values.shape[1]), 0
    for slot in np.flatnonzero(counts).tolist():
        part = values[start : start + counts[slot], :]
        sums[slot, ...], start = part[:, :r].T @ part, start + counts[slot]
    return sums


def _gather(
    state: tuple[Array, Array] | None, rows: ProjectedRows, slots: Array, length: int, m: int
) -> tuple[Array, Array]:
    """The state is how many rows each cluster has had, and those rows: (length, m, r + k)."""
    library = library_of(rows)
    xp, (own, values) = library.xp, _slots(rows, slots, length)
    order = xp.argsort(own, stable=True)
    starts = xp.searchsorted(xp.take(own, order), library.arange(length + 1))
    counts = library.cast(starts[1:] - starts[:-1], order.dtype)
    before = xp.zeros_like(counts) if state is None else state[0]
    offsets = library.arange(m) - before[:, None]
    places = xp.clip(xp.reshape(starts[:-1, None] + offsets, (-1,)), 0, own.shape[0] - 1)
    found = xp.reshape(library.take_rows(values, xp.take(order, places)), (length, m, -1))
    new = (offsets >= 0) & (offsets < counts[:, None])
    return before + counts, xp.where(new[..., None], found, 0.0 if state is None else state[1])


def from_values(values: Array, r: int) -> Reduced:
    """From each cluster's rows of `[φ, residual]`: (clusters, rows, r + k)."""
    return (
        _from_rows(values, r) if values.shape[1] <= r else _from_grams(values[..., :r].mT @ values)
    )


def _eigh(matrices: Array) -> tuple[Array, Array]:
    """NaN, from bad traced input, is kept away from the eigensolver, which may not return on it."""
    xp = library_of(matrices).xp
    return xp.linalg.eigh(xp.where(xp.isfinite(matrices), matrices, 0.0))


@compiled
def _from_rows(values: Array, r: int) -> Reduced:
    phi = values[..., :r]
    negated, vectors = _eigh(-(phi @ phi.mT))
    return Reduced(phi, values[..., r:], negated).rotated(vectors, 1 + negated)


@compiled
def _from_grams(sums: Array) -> Reduced:
    library, r = library_of(sums), sums.shape[1]
    negated, vectors = _eigh(-sums[..., :r])
    roots = library.xp.sqrt(library.xp.clip(-negated, library.eps(sums.dtype), None))[..., None]
    return Reduced(vectors.mT * roots, vectors.mT @ sums[..., r:] / roots, 1 + negated)


def _accurate(reduced: Reduced, rows: TrainingRows, slots: Array, spectrum: Spectrum) -> Reduced:
    """The same clusters, with their outlying rows measured on the rows of the others."""
    library, (_, m, r) = library_of(reduced), reduced.phi.shape
    xp, outlying = library.xp, library.xp.reshape(reduced.outlying(), (-1,))
    if rows.dtype != library.max_float and xp.any(reduced.annihilator < HIGH_LEVERAGE):
        raise PrecisionError

    def measure() -> Reduced:
        count = count_outlying(outlying, r)
        which = xp.argsort(1 - library.promote(outlying), stable=True)[:count]
        vectors = unit_rows(library.take_rows(xp.reshape(reduced.phi, (-1, r)), which))
        size = library.block_rows(rows.source.width + count)
        trials = library.asarray(np.random.default_rng(0).normal(size=(4, r)), library.max_float)
        others = rows.along(xp.concat([vectors, trials]))
        sums, products = others.sum(_other_clusters, slots, which // m, size=size)
        # How far Φ is from orthonormal along each vector, which bounds what can be told from 0.
        noise = xp.max(xp.abs(products[:, :4] - vectors @ trials.T), axis=1)
        return measured(reduced, sums, noise, spectrum.penalised)

    return library.with_fallback(~xp.any(outlying), lambda: reduced, measure)


def _other_clusters(rows: ProjectedRows, slots: Array, owners: Array) -> tuple[Array, Array]:
    """`V'[V, e]`, for the first q coordinates V, each without the rows of its own cluster.

    Then their products over all rows with the other coordinates.
    """
    assert rows.codes is not None
    library = library_of(rows)
    xp, own = library.xp, library.take_rows(slots, rows.codes)[:, None] == owners
    whole, rest = rows.phi[:, : owners.shape[0]], rows.phi[:, owners.shape[0] :]
    values = xp.where(own, 0.0, whole)
    return xp.concat([values.T @ values, values.T @ rows.residual], axis=1), whole.T @ rest


@compiled
def measured(reduced: Reduced, sums: Array, noise: Array, penalised: Array) -> Reduced:
    """Put in the sums of `_other_clusters`, and make the blocks diagonal again.

    The scores of all clusters add up to 0, which gives the residuals. The rows whose entry is 0 are
    then rotated among themselves, to set apart those that unpenalised terms fit at every alpha.
    """
    library, (length, m, _), q = library_of(reduced), reduced.phi.shape, sums.shape[0]
    xp, eps, outlying = library.xp, library.eps(sums.dtype), reduced.outlying()
    places = xp.cumulative_sum(library.cast(xp.reshape(outlying, (-1,)), library.arange(1).dtype))
    places = xp.clip(places - 1, 0, q - 1)
    grid = xp.reshape(places, (length, m, 1))
    block = xp.take(xp.reshape(sums[:, :q], (-1,)), xp.reshape(grid * q + grid.mT, (-1,)))
    scores = xp.reshape(library.take_rows(sums[:, q:], places), (length, m, -1))
    roots = xp.sqrt(safe_divisor(1 - reduced.annihilator))[..., None]
    residual = xp.where(outlying[..., None], -scores / roots, reduced.residual)

    def diagonalise(mask: Array, block: Array, rest: Array) -> tuple[Array, Array]:
        pairs = mask[..., None] & mask[..., None, :]
        return _eigh(xp.where(pairs, block, library.eye(m) * rest[..., None]))

    values, vectors = diagonalise(outlying, xp.reshape(block, (length, m, m)), reduced.annihilator)
    noise = (3e3 * (xp.reshape(xp.take(noise, places), (length, m)) + eps)) ** 2 + 64 * eps * values
    null = values < xp.clip(xp.max(xp.where(outlying, noise, 0.0), axis=1)[:, None], None, 4 * eps)
    null = null & outlying
    reduced = reduced._replace(residual=residual).rotated(vectors, xp.where(null, 0.0, values))
    overlap = (reduced.phi * penalised) @ reduced.phi.mT
    values, vectors = diagonalise(null, overlap, 2 + library.promote(library.arange(m)))
    phi, residual, _ = reduced.rotated(vectors, values)
    return Reduced(
        phi,
        xp.where(null[..., None], 0.0, residual),
        xp.where(values < 1e3 * eps, ALONE, reduced.annihilator),
    )
