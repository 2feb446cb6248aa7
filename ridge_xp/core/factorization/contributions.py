"""A prediction split into the sums `Σ xⱼ bⱼ` over parts of the columns."""

import numpy as np

from ..._backend import Array, DType, Indices, Sparse, library_of, load
from ..passes.blocks import map_rows
from ..passes.limits import require_memory
from ..passes.rows import Rows

THIN = 16
"""A product with up to this many columns takes less time than picking out the parts."""


def contributions(rows: Rows, coef: Array, codes: Indices, dtype: DType) -> Array:
    """(n, a, k, parts), from (a, k, p) slopes and each column's part, numbered from 0.

    Parts with equally many columns share one stacked product, so all cost as much as a prediction.
    """
    library, (a, k, p), sizes = library_of(coef), coef.shape, np.bincount(codes)
    xp, count, points = library.xp, len(sizes), Rows(rows.X)
    what = f"splitting {rows.size * a * k:,} predictions into {count:,} parts"
    require_memory(rows.size * a * k * count, coef, what, "pass fewer rows, or fewer labels in by")
    slopes = library.cast(xp.reshape(coef, (a * k, p)).T, library.product_dtype(dtype))
    thin = a * k * count <= THIN and not isinstance(rows.X, Sparse)
    if thin and not library.is_traced((rows.X, coef)):
        marks = library.asarray(codes[:, None, None] == np.arange(count), slopes.dtype)
        values = map_rows(_product, points, xp.reshape(slopes[:, :, None] * marks, (p, -1)), dtype)
        # This product would spread a missing value from its own part to the others.
        if xp.isfinite(xp.sum(values)):
            return xp.reshape(values, (-1, a, k, count))
    if isinstance(rows.X, Sparse) and count <= min(p // rows.entries, rows.size):
        # A sparse product for each part costs less than filling the rows in.
        masks = (library.asarray(codes[:, None] == part, slopes.dtype) for part in range(count))
        values = xp.stack([library.cast(rows.X @ (slopes * x), dtype) for x in masks], axis=2)
    else:
        order = np.lexsort((codes, sizes[codes]))
        stacks = []
        for size in np.unique(sizes).tolist():
            columns = library.asarray(order[sizes[codes[order]] == size])
            stacks.append(
                (columns, xp.reshape(xp.take(slopes, columns, axis=0), (-1, size, a * k)))
            )
        places = library.asarray(np.argsort(np.argsort(sizes, kind="stable")))
        size = library.block_rows(p + a * k * count)
        values = map_rows(_block, points, tuple(stacks), places, dtype, size=size)
    return xp.reshape(values, (-1, a, k, count))


def _product(block: Rows, slopes: Array, dtype: DType) -> Array:
    library = library_of(slopes)
    return library.cast(library.cast(load(block.X), slopes.dtype) @ slopes, dtype)


def _block(
    block: Rows, stacks: tuple[tuple[Array, Array], ...], places: Array, dtype: DType
) -> Array:
    """(rows, a·k, parts). A stack has column numbers, and (parts, size, a·k) slopes for them."""
    library = library_of(places)
    xp, X = library.xp, library.cast(load(block.X), stacks[0][1].dtype)
    sums = [
        xp.reshape(xp.take(X.T, columns, axis=0), (*slopes.shape[:2], -1)).mT @ slopes
        for columns, slopes in stacks
    ]
    return library.cast(xp.permute_dims(xp.take(xp.concat(sums), places, axis=0), (1, 2, 0)), dtype)
