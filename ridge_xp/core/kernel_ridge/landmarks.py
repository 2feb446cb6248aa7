"""Drawing the Nyström landmarks, and the transforms of rows to their kernel columns."""

from functools import partial
from typing import TypeAlias, TypeVar, cast

import numpy as np

from ..._backend import Array, HostArray, Mapped, library_of, load
from ..passes.rows import Part, Rows, Source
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
