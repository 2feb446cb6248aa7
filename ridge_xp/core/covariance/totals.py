"""Clusters of rows, and sums within them, by the route that suits the source."""

from collections.abc import Callable, Iterable
from functools import reduce
from itertools import pairwise
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from ..._backend import Array, Indices, add_trees, library_of
from ..effects.levels import is_nested
from ..effects.within import Within
from ..factorization.projected import ProjectedRows, Shrinkage
from ..factorization.training import TrainingRows
from ..passes.blocks import sum_rows
from ..passes.rows import Rows

T = TypeVar("T")
Term: TypeAlias = Callable[..., tuple[Array, Array]]
"""`term(rows, *args)` gives (rows, c) values and their (..., rows) multipliers."""


class Clusters(NamedTuple):
    """One way to divide the rows, as unions of the cells that `Rows.codes` numbers."""

    lookup: Indices | None
    """The cluster of each cell; absent if the cells are the clusters."""
    sizes: Indices
    """No cluster has more rows of positive weight than its entry."""
    used: Array
    """1.0 for a cluster that has such a row, else 0.0."""
    cells: Indices | None = None
    """`Rows.codes` on the host, where tracing does not hide them, if they were made there."""
    name: str = ""
    """That of the column of labels, if it has one."""

    @property
    def n_used(self) -> Array:
        """C: how many are used."""
        return library_of(self.used).xp.sum(self.used)

    def of_rows(self, rows: Rows) -> Indices:
        """Each row's cluster, on the host."""
        assert rows.codes is not None
        codes = rows.library.to_host(rows.codes) if self.cells is None else self.cells
        return codes if self.lookup is None else self.lookup[codes]

    def crossing(self, within: Within) -> Within | None:
        """These fixed effects, if some level has rows in several clusters."""
        dummies = within.dummies
        codes = self.of_rows(within.rows)[dummies.used]
        return None if all(is_nested(x, codes) for x in dummies.used_sets) else within


def used_codes(rows: Rows, n_codes: int) -> Array:
    """(n_codes,): 1.0 for each code that has a row of positive weight, else 0.0."""
    library = rows.library
    if rows.weight is None:
        return library.constant(np.ones(n_codes))
    used = Rows(library.promote(rows.weight > 0)[:, None], codes=rows.codes)
    return library.promote(sum_rows(_counts, used, n_codes, size=rows.size)[:, 0] > 0)


def _counts(block: Rows, n_codes: int) -> Array:
    assert block.codes is not None
    return block.library.segment_sum(block.X, block.X[:, 0], block.codes, n_codes)


def row_scores(rows: ProjectedRows, shrinkage: Shrinkage) -> tuple[Array, Array]:
    """The term whose totals are the (a, k, clusters, r) scores `Φ_g'e_g`."""
    return rows.phi, library_of(rows).xp.moveaxis(rows.residuals(shrinkage), 0, 2)


class Span(NamedTuple):
    """All the rows of the `length` clusters from `first` on."""

    rows: TrainingRows
    lookup: Array | None
    first: int
    length: int

    @classmethod
    def of(cls, rows: TrainingRows, clusters: Clusters) -> "Span":
        lookup = None if clusters.lookup is None else rows.source.library.asarray(clusters.lookup)
        return cls(rows, lookup, 0, len(clusters.sizes))

    def totals(self, term: Term, *args: object, size: int) -> Array:
        """(..., length, c): the sums by cluster. The term's codes number these clusters from 0."""
        source = self.rows.source
        # JAX would compile again for each batch's own number of clusters.
        if self.length > size // 4 and source.indexable is None and source.library.mutable:
            lookup = None if self.lookup is None else source.library.to_host(self.lookup)
            return self.rows.sum_by_code(_batch_totals, lookup, term, args, size=size)
        # Each block adds a row for every cluster to the total, so it brings at least as many rows.
        size = max(size, self.length)
        return self.rows.sum(_totals, term, args, self.lookup, self.first, self.length, size=size)


def _totals(
    rows: ProjectedRows,
    term: Term,
    args: tuple[object, ...],
    lookup: Array | None,
    first: int,
    length: int,
) -> Array:
    assert rows.codes is not None
    library = library_of(rows)
    codes = (rows.codes if lookup is None else library.take_rows(lookup, rows.codes)) - first
    return library.segment_sum(*term(rows._replace(codes=codes), *args), codes, length)


def _batch_totals(rows: ProjectedRows, term: Term, args: tuple[object, ...], count: int) -> Array:
    assert rows.codes is not None
    values = term(rows._replace(codes=rows.codes[:, 0]), *args)
    return library_of(rows).segment_sum(*values, rows.codes[:, 1], count)


def sum_spans(
    function: Callable[[Span], T], rows: TrainingRows, clusters: Clusters, size: int
) -> T:
    """The sum of `function` over spans that cover every cluster once.

    Where the totals of all clusters would not stay in cache, and rows can be picked out cheaply, a
    span has about `size` rows, which are projected once for all its passes.
    """
    whole, own = Span.of(rows, clusters), rows.source.indexable
    if whole.length <= size // 4 or own is None or not own.gathers_cheaply:
        return function(whole)
    library, codes = own.library, clusters.of_rows(own)
    order = np.argsort(codes)
    ends = np.concatenate([[0], np.cumsum(np.bincount(codes, minlength=whole.length))])
    edges = np.unique([*np.searchsorted(ends, range(0, own.size, size)), whole.length]).tolist()

    def part(first: int, last: int) -> T:
        some = rows.subset(library.asarray(order[ends[first] : ends[last]]))
        if ends[last] - ends[first] <= 2 * size:
            some = some.stored(2 * size)
        return function(Span(some, whole.lookup, first, last - first))

    def run(spans: Iterable[tuple[int, int]]) -> T:
        return reduce(add_trees, (part(*span) for span in spans))

    return reduce(add_trees, library.in_threads(run, [*pairwise(edges)], size * own.width, "block"))
