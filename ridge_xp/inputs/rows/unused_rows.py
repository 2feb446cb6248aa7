"""Rows of weight 0, whose NaN and infinities are read as zeros.

The sums multiply each row by its weight, and 0 × NaN is NaN. The caller's array is never changed.
"""

from functools import partial
from typing import Any

import numpy as np

from ..._backend import Array, Deferred, Sparse, library_of, load
from ...core.passes.blocks import map_rows, sum_rows
from ...core.passes.rows import Rows
from ..values.arrays import PART_ELEMENTS, float_type

FEW = 8
"""If at most one row in this many has weight 0, picking those out is faster than reading all."""


def ignoring_unused(rows: Rows) -> Rows:
    """Rows in which those of weight 0 are finite: `rows` itself if they are known to be already.

    Traced rows are left alone, because cleaning them unseen would cost a copy of X in every fit.
    """
    library = library_of(rows)
    if rows.weight is None or library.is_traced(rows):
        return rows
    with library.on_device():
        if library.known(library.xp.min(rows.weight) > 0) is not False:
            return rows
    with library.scope():
        X, Y = (_cleaned(values, rows.weight) for values in (rows.X, rows.Y))
    return rows if X is rows.X and Y is rows.Y else rows._replace(X=X, Y=Y)


def zero_unused(values: Array, weight: Array) -> Array:
    """A copy of a vector or a matrix with 0 for what is not finite in the rows of weight 0."""
    xp = library_of(values).xp
    used = weight > 0 if values.ndim == 1 else weight[:, None] > 0
    return xp.where(used | xp.isfinite(values), values, 0.0)


def ignored_values(rows: Rows) -> Array:
    """(n, k): whether a row of weight 0 has a value that is not finite, in X or in that target."""
    library = library_of(rows)
    if not library.mutable:
        return map_rows(_not_finite, rows)
    unused = np.flatnonzero(library.to_host(rows.weight == 0))
    found = np.zeros(rows.Y.shape, bool)
    found[unused] = library.to_host(map_rows(_not_finite, rows.subset(unused)))
    return found


def _not_finite(block: Rows) -> Array:
    library = library_of(block)
    xp = library.xp
    if isinstance(block.X, Sparse):
        finite = xp.isfinite(block.X @ library.zeros(block.n_features))
    else:
        finite = xp.all(xp.isfinite(block.X), axis=1)
    return ~(finite[:, None] & xp.isfinite(block.Y))


def _cleaned(values: Array, weight: Array) -> Array:
    if values is None or float_type(values) is None:
        return values
    library = library_of(values)
    if isinstance(values, Sparse):
        return _cleaned_sparse(values, weight)
    if isinstance(values, Deferred):
        step = values.step  # Looking first would cost a pass over a file.
    elif _unused_are_finite(values, weight):
        return values
    else:
        step = max(PART_ELEMENTS // values.shape[1], 1)
        if values.shape[0] <= step or not library.mutable:
            return zero_unused(values, weight)
    return Deferred(partial(_read, values, weight), values.shape, values.dtype, library, step)


def _unused_are_finite(values: Array, weight: Array) -> bool:
    """Sums stand for their terms. One that overflows only costs some needless cleaning."""
    library = library_of(values)
    rows = Rows(values)
    if rows.gathers_cheaply:
        unused = library.to_host(weight == 0).nonzero()[0]
        if FEW * len(unused) <= rows.size:
            rows = rows._replace(visited=library.asarray(unused))
    return bool(library.xp.isfinite(sum_rows(_total, rows)))


def _total(block: Rows) -> Array:
    library = library_of(block)
    ones = library.zeros(block.n_features, dtype=block.X.dtype) + 1
    return library.xp.sum(block.X @ ones)


def _read(values: Array, weight: Array, rows: Any) -> Array:
    """The rows in a slice, or with the given numbers, cleaned."""
    library = library_of(weight)
    with library.on_device():
        if isinstance(rows, slice):
            block = Rows(load(values[rows, ...]), weight=weight[rows])
        else:
            block = Rows(values, weight=weight).at(library.asarray(rows))
        clean = library.xp.all(block.weight > 0) or _unused_are_finite(block.X, block.weight)
        return block.X if clean else zero_unused(block.X, block.weight)


def _cleaned_sparse(values: Sparse, weight: Array) -> Sparse:
    library, csr = values.library, values.csr
    xp = library.xp
    if xp.isfinite(xp.sum(csr.data)):
        return values
    data = zero_unused(csr.data, xp.repeat(weight, xp.diff(csr.indptr)))
    return Sparse(library.csr_matrix((data, csr.indices, csr.indptr), values.shape), weight=weight)
