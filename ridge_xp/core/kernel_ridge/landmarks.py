"""Drawing the Nyström landmarks, and the source whose rows are their kernel columns."""

from collections.abc import Callable
from functools import partial
from typing import Self, TypeAlias, TypeVar, cast

import numpy as np

from ..._backend import Array, HostArray, Mapped, library_of, load
from ..moments.batches import Batches
from ..moments.merging import MergeStack, merge_all, push
from ..moments.reduction import compact, reduce_rows
from ..passes.rows import Part, Rows, Source
from ..structures.moments import Reduction
from .columns import Columns

T = TypeVar("T")
Sample: TypeAlias = list[tuple[HostArray, Array]]
"""Random keys and their rows, in one pair, or in none if no row had weight."""


def draw_landmarks(source: Source, count: int, seed: int) -> Array:
    """(count or fewer, p): a uniform sample of the rows that have weight, in one pass.

    Each row number has a random key, and the least keys win. So the sample does not depend on how
    the rows are split into batches.
    """
    sample: Sample = source.reduce(partial(_sample, count, seed), partial(_joined, count))
    return sample[0][1]


def _sample(count: int, seed: int, part: Part) -> Sample:
    library, rows = part.rows.library, part.rows
    keys = np.random.PCG64(seed).advance(int(part.start)).random_raw(rows.size)
    used = np.arange(rows.size)
    used = used if rows.weight is None else used[library.to_host(rows.weight) > 0]
    if not len(used):
        return []
    chosen = used[np.argpartition(keys[used], min(count, len(used)) - 1)[:count]]
    chosen = chosen[np.argsort(keys[chosen])]
    return [(keys[chosen], library.promote(load(Rows(rows.X).at(library.asarray(chosen)).X)))]


def _joined(count: int, a: Sample, b: Sample) -> Sample:
    if not (a and b):
        return a or b
    keys, rows = zip(*a, *b, strict=True)
    library, both = library_of(rows), np.concatenate(keys)
    best = np.argsort(both)[:count]
    return [(both[best], library.take_rows(library.xp.concat(rows), library.asarray(best)))]


def with_columns(columns: Columns, root: Array | None, rows: Rows) -> Rows:
    """The rows with their lazy kernel columns, times `root` if given, in place of X."""
    # Fewer rows at a time would not pay for adding their Gram matrix to the total.
    return rows._replace(X=columns.lazily(rows.X, root, 2 * columns.landmarks.shape[0]))


def with_diagonal(columns: Columns, rows: Rows) -> Rows:
    """The rows with the one lazy column `k(x, x)` in place of X."""
    step = rows.library.block_rows(rows.n_features)
    lazy = Mapped(lambda X: columns.diagonal(X)[:, None], rows.X, 1, rows.library, step)
    return rows._replace(X=cast(Array, lazy))


def mapped(source: Rows | Batches, transform: Callable[[Rows], Rows], width: int) -> Rows | Batches:
    """The source with a `transform` of its rows to `width` columns."""
    if isinstance(source, Rows):
        return transform(source)
    return MappedBatches(source, transform, width)


class MappedBatches(Batches):
    """Batches that can be read again, with a `transform` to `width` columns in front of each."""

    def __init__(self, source: Source, transform: Callable[[Rows], Rows], width: int) -> None:
        self.source, self.transform = source, transform
        self.library, self.n_features, self.n_targets = source.library, width, source.n_targets

    @property
    def size(self) -> int:
        return self.source.size

    def targets(self, which: slice) -> Self:
        return type(self)(self.source.targets(which), self.transform, self.n_features)

    def reduction(self, intercept: bool) -> Reduction:
        stack = self.reduce(partial(_moments, intercept), partial(push, intercept=intercept))
        return Reduction(compact(merge_all(stack, intercept)), None, None)

    def reduce(self, function: Callable[[Part], T], merge: Callable[[T, T], T]) -> T:
        return self.source.reduce(partial(_on_transformed, function, self.transform), merge)


def _on_transformed(
    function: Callable[[Part], T], transform: Callable[[Rows], Rows], part: Part
) -> T:
    return function(part._replace(rows=transform(part.rows)))


def _moments(intercept: bool, part: Part) -> MergeStack:
    library, rows = part.rows.library, part.rows
    if rows.weight is not None and not library.xp.any(rows.weight > 0):
        return ()
    return (reduce_rows(rows, library.max_float, intercept).moments,)
