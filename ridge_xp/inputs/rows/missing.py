"""`missing="drop"`: weight 0 for a row with a missing value, and the rows that each target lacks.

NaN, null and masked values are missing. An infinity is not, and stays an error.
"""

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias, cast

import numpy as np

from ..._backend import Array, HostArray, Library, Sparse, library_of, load
from ...core.fitting.groups import Members, members_of
from ...core.passes.blocks import map_rows
from ...core.passes.rows import Rows
from ..values.arrays import float_type, is_masked
from ..values.frames import require_same_index
from ..values.header import Header
from ..values.labels import missing_labels
from ..values.tracing import to_library, tracing_library
from .data import Data, NoWeightError, has_weight, ignore_unused
from .matrices import per_row, weights
from .options import LABEL_OPTIONS
from .training import training_data
from .unused_rows import able_to_hold_nan, row_totals

Missing: TypeAlias = Literal["raise", "drop"]
MOST_TRACED_TARGETS = 32
"""Tracing hides which targets lack the same rows, so each is compiled as a fit of its own."""


def complete_data(
    X: Any, y: Any, by_row: Mapping[str, Any], tracer: Library | None, like: Header | None = None
) -> Data:
    """`training_data`, without what is missing. `by_row` holds any weights and labels."""
    weight = by_row.get("sample_weight")
    require_same_index({"X": X, "y": y, "sample_weight": weight})
    tracer = tracer or tracing_library((X, y, weight))
    data = training_data(unmasked(X), unmasked(y), None, tracer, like)
    Y, data = data.rows.response, data._replace(header=data.header._replace(drops_missing=True))
    return with_patterns(without_missing(data, to_library(unmasked(weight), tracer), by_row), Y)


def unmasked(value: Any) -> Any:
    """A copy with NaN for the masked values. Other input passes through."""
    if not is_masked(value) or value.dtype.kind not in "fiub":
        return value
    return able_to_hold_nan(value).filled(np.nan)


def without_missing(data: Data, sample_weight: Any, labels: Mapping[str, Any]) -> Data:
    """Unweighted data with its weights, which are 0 in the rows that no target can use.

    If anything is missing, `left_out` says where, and Y is zero there.
    """
    rows, library = data.rows, library_of(data.rows)
    xp, n = library.xp, rows.size
    with library.scope():
        weight, dropped = unmasked(sample_weight), _rows_with_nan(rows.X)
        if weight is not None and not np.isscalar(weight):
            weight = per_row(weight, "sample_weight", rows.X, data.table)
            if float_type(weight) is not None and weight.ndim == 1:
                dropped = dropped | xp.isnan(weight)
                weight = xp.where(xp.isnan(weight), 0.0, weight)
        weight = weights(weight, rows.X, data.table)
        if (unlabelled := rows_without_labels(labels, n)).any():
            dropped = dropped | library.asarray(unlabelled)
        left_out = dropped[:, None]
        left_out = left_out if rows.Y is None else map_rows(_is_nan, Rows(rows.Y)) | left_out
        if library.known(xp.any(left_out)) is False:
            return ignore_unused(with_weight(data, weight))
        dropped = xp.all(left_out, axis=1)
        if library.known(xp.any(dropped)) is not False:
            weight = xp.where(dropped, 0.0, library.zeros(n) + 1 if weight is None else weight)
        data = data._replace(left_out=left_out)
        if library.is_traced((rows.X, left_out)):
            rows = rows._replace(X=xp.where(dropped[:, None], 0.0, load(rows.X)))
            # Labels are checked on the host, which cannot see traced weights.
            data = data._replace(table=data.table._replace(weight=cast(Array, 1.0 - unlabelled)))
        if rows.Y is not None and library.known(xp.all(left_out == dropped[:, None])) is not True:
            Y = load(rows.response)
            rows = rows._replace(Y=Y if float_type(Y) is None else xp.where(left_out, 0.0, Y))
    return ignore_unused(with_weight(data._replace(rows=rows), weight))


def with_weight(data: Data, weight: Array | None) -> Data:
    if weight is None:
        return data
    X, traced = data.rows.X, library_of(weight).is_traced(weight)
    X = cast(Array, Sparse(X.matrix, weight=weight)) if isinstance(X, Sparse) else X
    table = data.table if traced else data.table._replace(weight=weight)
    return data._replace(rows=data.rows._replace(X=X, weight=weight), table=table)


def rows_without_labels(by_row: Mapping[str, Any], n: int) -> HostArray:
    """(n,): whether a row lacks any of the labels among the per-row data."""
    found = np.zeros(n, bool)
    for name in (*LABEL_OPTIONS, "absorb"):
        if by_row.get(name) is not None:
            found |= missing_labels(by_row[name], name, n)
    return found


def _is_nan(block: Rows) -> Array:
    library = block.library
    values = load(block.X)
    return library.xp.isnan(library.promote(values) if float_type(values) is None else values)


def _has_nan(block: Rows) -> Array:
    xp = block.library.xp
    if not block.library.masks_cheaply:
        return xp.any(_is_nan(block), axis=1)
    # Infinities of both signs also add up to NaN, so the rows that do are read again.
    suspects = xp.isnan(row_totals(block.X))
    found = xp.zeros_like(suspects)
    found[suspects] = xp.any(xp.isnan(block.X[suspects]), axis=1)
    return found


def _rows_with_nan(X: Array) -> Array:
    library = library_of(X)
    if float_type(X) is None:
        return library.xp.isnan(library.zeros(X.shape[0]))
    if not isinstance(X, Sparse):
        return map_rows(_has_nan, Rows(X))
    csr, marks = X.csr, library.promote(library.xp.isnan(X.csr.data))
    marked = library.csr_matrix((marks, csr.indices, csr.indptr), X.shape)
    return cast(Array, marked @ (library.zeros(X.shape[1]) + 1) > 0)


def with_patterns(data: Data, Y: Array) -> Data:
    """With `members`, unless all targets lack the same rows that have weight. Y is as given."""
    library, k = library_of(data.rows), data.rows.n_targets
    if data.left_out is None or k == 1:
        return data
    if not library.is_traced((data.left_out, data.rows.weight)):
        members = _alike(data.left_out, data.rows.weight)
    elif not library.is_traced(Y):
        members = _alike(cast(Array, np.isnan(library.to_host(Y))), None)
    elif k <= MOST_TRACED_TARGETS:
        members = tuple((j,) for j in range(k))
    else:
        raise ValueError(
            f'y is traced, so missing="drop" must compile a fit for each of its {k:,} targets, and '
            f"allows {MOST_TRACED_TARGETS}; close over y, or use jax.vmap over its columns"
        )
    return data._replace(members=members) if len(members) > 1 else data


def _alike(left_out: Array, weight: Array | None) -> Members:
    marks = library_of(left_out).to_host(left_out)
    marks = marks if weight is None else marks[library_of(weight).to_host(weight) > 0]
    codes: dict[bytes, int] = {}
    columns = np.packbits(np.ascontiguousarray(marks.T), axis=1)
    return members_of(np.array([codes.setdefault(x.tobytes(), len(codes)) for x in columns]))


def of_targets(data: Data, numbers: tuple[int, ...], weight: Array | None) -> Data:
    """The data of some targets, with weights of their own. Y must be in memory."""
    library, header = library_of(data.rows), data.header
    Y = library.xp.take(data.rows.response, library.asarray(numbers), axis=1)
    header = header._replace(target_names=None, roundings=())
    own = data._replace(rows=data.rows._replace(Y=Y), header=header, given=None, members=())
    if data.left_out is not None and weight is not None:
        own = own._replace(left_out=(weight == 0)[:, None])
    return with_weight(own, weight)


def present_weights(data: Data, target: int) -> Array | None:
    """(n,): the weights, with 0 in the rows that a target lacks."""
    library, weight = library_of(data.rows), data.rows.weight
    if data.left_out is None:
        return weight
    lacks = library.asarray(data.left_out[:, target])
    return library.promote(~lacks) if weight is None else library.xp.where(lacks, 0.0, weight)


def require_complete_row(data: Data) -> None:
    if data.left_out is not None and not has_weight(data.rows):
        raise NoWeightError(
            'missing="drop" leaves no row, since none that has weight has a target and no missing '
            "value among its features and labels; drop or fill the columns that are mostly empty"
        )


def require_one_pattern(data: Data, what: str) -> Data:
    if data.members:
        raise ValueError(
            f"{what} need the same rows for every target, but those in y are missing in different "
            "rows, or are traced; pass one target at a time, or drop the rows that lack any"
        )
    return data
