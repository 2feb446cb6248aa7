"""Reads NaN, infinities and masked values as zeros in the rows of weight 0.

The sums multiply each row by its weight, and 0 × NaN is NaN. The caller's array is never changed.
"""

from functools import partial
from typing import Any, cast

import numpy as np

from ..._backend import Array, Deferred, Indices, Sparse, library_of, load
from ...core.passes.blocks import map_rows, sum_rows
from ...core.passes.rows import Rows
from ..values.arrays import PART_ELEMENTS, as_array, float_type, is_masked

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
        X = _cleaned(rows.X, rows.weight)
        Y = None if rows.Y is None else _cleaned(rows.Y, rows.weight)
    if X is rows.X and Y is rows.Y:
        return rows
    weight = rows.weight
    if Y is not None and library.is_differentiated(weight):
        # A row that holds NaN cannot be given weight.
        ignored = library.xp.any(library.asarray(ignored_values(rows)), axis=1)
        weight = weight + library.infinite_slope(library.xp.where(ignored, weight, 0.0))
    return rows._replace(X=X, Y=Y, weight=weight)


def unmask_unused(value: Any, sample_weight: object) -> Any:
    """Put NaN for the masked values in rows of weight 0, in a copy. Other input passes through."""
    if not is_masked(value) or value.dtype.kind not in "fiub":
        return value
    weight = as_array(sample_weight, "sample_weight")
    if not isinstance(weight, np.ndarray) or weight.shape != value.shape[:1]:
        return value
    copy = able_to_hold_nan(value)
    copy.soften_mask()[weight == 0] = copy[weight == 0].filled(np.nan)
    return copy


def able_to_hold_nan(value: Any) -> Any:
    """A copy of a masked array. Long integers become objects, whose rounding can still be told."""
    long = value.dtype.kind in "iu" and (abs(value) >= 2.0**53).any()
    return value.astype(value.dtype if value.dtype.kind == "f" else object if long else float)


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
    found = np.zeros(rows.response.shape, bool)
    found[unused] = library.to_host(map_rows(_not_finite, rows.subset(unused)))
    return found


def _not_finite(block: Rows) -> Array:
    library = library_of(block)
    xp = library.xp
    if isinstance(block.X, Sparse):
        finite = xp.isfinite(block.X @ library.zeros(block.n_features))
    else:
        finite = xp.all(xp.isfinite(block.X), axis=1)
    return ~(finite[:, None] & xp.isfinite(block.response))


def _cleaned(values: Array, weight: Array) -> Array:
    if float_type(values) is None:
        return values
    library = library_of(values)
    if isinstance(values, Sparse):
        return cast(Array, _cleaned_sparse(values, weight))
    if isinstance(values, Deferred):
        step = values.step  # Looking first would cost a pass over a file.
    elif _unused_are_finite(values, weight):
        return values
    else:
        step = max(PART_ELEMENTS // values.shape[1], 1)
        if values.shape[0] <= step or not library.mutable or library.is_differentiated(values):
            return zero_unused(values, weight)
    n, p = values.shape
    return cast(
        Array, Deferred(partial(_read, values, weight), (n, p), values.dtype, library, step)
    )


def _unused_are_finite(values: Array, weight: Array) -> bool:
    """Test a sum in place of its terms. If it overflows, that only costs some needless cleaning."""
    library = library_of(values)
    rows = Rows(values)
    if rows.gathers_cheaply:
        unused = library.to_host(weight == 0).nonzero()[0]
        if FEW * len(unused) <= rows.size:
            rows = rows._replace(visited=library.asarray(unused))
    return bool(library.xp.isfinite(sum_rows(_total, rows)))


def row_totals(X: Array) -> Array:
    """By a matrix product, which is the quickest way to read every value."""
    return X @ (library_of(X).zeros(X.shape[1], dtype=X.dtype) + 1)


def _total(block: Rows) -> Array:
    return block.library.xp.sum(row_totals(block.X))


def _read(values: Array, weight: Array, rows: slice | Indices) -> Array:
    """The rows in a slice, or with the given numbers, cleaned."""
    library = library_of(weight)
    with library.on_device():
        if isinstance(rows, slice):
            values, weight = load(values[rows, ...]), weight[rows]
        else:
            index = library.asarray(rows)
            values, weight = Rows(values).at(index).X, library.take_rows(weight, index)
        if not library.masks_cheaply:
            clean = library.xp.all(weight > 0) or _unused_are_finite(values, weight)
            return values if clean else zero_unused(values, weight)
        xp, unused = library.xp, weight == 0
        own = values[unused]
        if xp.all(finite := xp.isfinite(own)):
            return values
        values = xp.asarray(values, copy=True)
        values[unused] = xp.where(finite, own, 0.0)
        return values


def _cleaned_sparse(values: Sparse, weight: Array) -> Sparse:
    library, csr = values.library, values.csr
    xp = library.xp
    if xp.isfinite(xp.sum(csr.data)):
        return values
    data = zero_unused(csr.data, xp.repeat(weight, xp.diff(csr.indptr)))
    return Sparse(library.csr_matrix((data, csr.indices, csr.indptr), values.shape), weight=weight)
