"""The covariance for errors that are correlated within clusters."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise, starmap

import numpy as np

from ..._backend import Array, library_of
from ..factorization.factorization import Statistics
from ..factorization.projected import ProjectedRows
from ..factorization.training import TrainingRows
from ..passes.blocks import sum_rows
from ..passes.rows import Rows
from .base import Meat, ResidualCovariance, Tile, outer_sum, per_df


@dataclass(frozen=True, eq=False)
class Clustered(ResidualCovariance):
    """`M = C/(C − 1) · (n − 1)/df_residual · Σ ss'`, over the cluster totals s of the scores.

    Each row's cluster is in `Rows.codes`.
    """

    name = "CR1"
    working_matrices = 4
    n_codes: int
    n_clusters: Array
    """C: those that have a row of positive weight."""

    def correction(self, n: Array, fit: Statistics) -> Array:
        return per_df(self.n_clusters / (self.n_clusters - 1) * (n - 1), fit)

    def df(self) -> Array:
        return self.n_clusters - 1

    def held_rows(self) -> int:
        return self.n_codes

    def meat(self, rows: TrainingRows, tile: Tile) -> Meat:
        size, own = tile.block_rows(rows), rows.source.indexable
        many = self.n_codes > size // 4
        if many and own is not None and own.gathers_cheaply:
            return Meat(_by_whole_clusters(rows, own, tile, size))
        # JAX would compile again for each batch's own number of clusters.
        if many and own is None and rows.source.library.mutable:
            return Meat(outer_sum(rows.sum_by_code(_cluster_totals, tile, 0, size=size)))
        # Each block adds a row for every cluster to the total, so it brings at least as many rows.
        size = max(size, self.n_codes)
        return Meat(outer_sum(rows.sum(_cluster_totals, tile, 0, self.n_codes, size=size)))


def _by_whole_clusters(rows: TrainingRows, own: Rows, tile: Tile, size: int) -> Array:
    """M from a few whole clusters at a time, where the totals of all would not stay in cache."""
    assert own.codes is not None
    library = own.library
    codes = library.to_host(own.codes)
    order, ends = np.argsort(codes), np.cumsum([0, *np.bincount(codes).tolist()])
    edges = np.unique(np.searchsorted(ends, [*range(0, own.size, size), own.size])).tolist()

    def part(first: int, last: int) -> Array:
        visited = library.asarray(order[ends[first] : ends[last]])
        totals = rows.sum(
            _cluster_totals, tile, first, last - first, size=2 * size, visited=visited
        )
        return library.promote(outer_sum(totals))

    def run(spans: Iterable[tuple[int, int]]) -> Array:
        return sum(starmap(part, spans), library.zeros())

    return sum(
        library.in_threads(run, [*pairwise(edges)], size * own.width, "block"), library.zeros()
    )


def _cluster_totals(rows: ProjectedRows, tile: Tile, first: int, count: int) -> Array:
    """(a, k, count, r): the sums of the scores in the clusters from `first` on."""
    assert rows.codes is not None
    library = library_of(rows)
    residuals = library.xp.moveaxis(rows.residuals(tile.shrinkage), 0, 2)
    return library.segment_sum(rows.phi, residuals, rows.codes - first, count)


def count_clusters(rows: Rows, n_codes: int) -> Array:
    """How many clusters have a row of positive weight."""
    library = rows.library
    if rows.weight is None:
        return library.constant(float(n_codes))
    used = Rows(library.promote(rows.weight > 0)[:, None], codes=rows.codes)
    counts = sum_rows(_cluster_counts, used, n_codes, size=rows.size)
    return library.promote(library.xp.count_nonzero(counts))


def _cluster_counts(block: Rows, n_codes: int) -> Array:
    assert block.codes is not None
    return block.library.segment_sum(block.X, block.X[:, 0], block.codes, n_codes)
