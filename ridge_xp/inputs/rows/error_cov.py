"""Reads and checks `error_cov`, a known covariance of the errors."""

from typing import Any

from ..._backend import Array, library_of
from ...core.passes.blocks import map_rows
from ...core.passes.rows import Rows
from ..values.arrays import find_non_finite, require_finite
from ..values.names import Axis, positions, row_labels
from .data import Data
from .matrices import per_row
from .unused_rows import zero_unused


def error_variances(value: object, data: Data) -> Array:
    variances = read_error_cov(value, data)
    if variances.ndim != 1:
        raise ValueError("error_cov is a matrix, which batches cannot share; pass its diagonal")
    return variances


def read_error_cov(value: object, data: Data) -> Array:
    n = data.rows.size
    matrix = per_row(_columns_like_rows(value), "error_cov", data.rows.X, data.table)
    if tuple(matrix.shape) not in ((n,), (n, n)):
        raise ValueError(
            f"error_cov has shape {tuple(matrix.shape)}; pass ({n}, {n}), or its diagonal ({n},)"
        )
    library = library_of(matrix)
    xp = library.xp
    weight = data.rows.weight
    if weight is not None and find_non_finite(matrix):
        matrix = zero_unused(matrix, weight)
        matrix = matrix if matrix.ndim == 1 else zero_unused(matrix.T, weight).T
    require_finite(matrix, "error_cov")
    diagonal = library.promote(matrix if matrix.ndim == 1 else xp.linalg.diagonal(matrix))
    if library.known(xp.any(diagonal < 0)):
        raise ValueError(
            f"error_cov has a negative variance at row {int(xp.argmin(diagonal))}; "
            "variances must be zero or more"
        )
    if matrix.ndim == 2:
        roots = xp.sqrt(diagonal)
        faults = map_rows(_faults, Rows(matrix, matrix.T, roots), roots)
        for column, fault in enumerate(("is not symmetric", "implies a correlation beyond 1")):
            if library.known(xp.any(faults[:, column])):
                row = int(xp.argmax(library.promote(faults[:, column])))
                raise ValueError(f"error_cov {fault} in row {row}; pass a covariance matrix")
    return matrix


def _columns_like_rows(value: Any) -> Any:
    """A square frame with its columns in the order of its index."""
    rows = row_labels(value) if hasattr(value, "iloc") else None
    if rows is None or len(rows) != len(value.columns) or value.columns.equals(value.index):
        return value
    return value.iloc[:, list(positions(value.columns, "error_cov", Axis("rows", len(rows), rows)))]


def _faults(block: Rows, roots: Array) -> Array:
    """(rows, 2): whether a row differs from its column, and whether some |Σᵢⱼ| > √(Σᵢᵢ Σⱼⱼ)."""
    library = library_of(roots)
    xp = library.xp
    assert block.weight is not None
    values, bound = library.promote(block.X), block.weight[:, None] * roots
    skewed = xp.abs(values - library.promote(block.response)) > 1e-5 * bound
    return xp.stack(
        [xp.any(skewed, axis=1), xp.any(xp.abs(values) > 1.0001 * bound, axis=1)], axis=1
    )
