"""Reads X, and the arrays that have an entry for each of its rows."""

import numpy as np

from ..._backend import Array, Uploaded, find_library, library_of, load
from ..values.arrays import as_array, as_matrix, float_type, is_sparse, join_library, require_finite
from ..values.frames import Table, read_table, require_aligned, require_same_index
from ..values.tracing import require_no_truncation


def design(value: object) -> Array:
    """X as a matrix with at least one row and one column."""
    X = as_matrix(value, "X")
    if X.ndim > 2:
        raise ValueError(
            f"X must have two dimensions but has shape {tuple(X.shape)}; flatten each sample with "
            "X.reshape(len(X), -1), or if X holds several data sets, pass one at a time"
        )
    if X.ndim != 2:
        raise ValueError(
            f"X must have two dimensions but has shape {tuple(X.shape)}. Reshape your data with "
            "X.reshape(-1, 1) if it is one feature, or X.reshape(1, -1) if it is one row; "
            "for a series, use X.to_frame()"
        )
    for size, unit in zip(X.shape, ("sample(s)", "feature(s)"), strict=True):
        if size == 0:
            raise ValueError(
                f"X has 0 {unit} (shape={tuple(X.shape)}) while a minimum of 1 is required. "
                "Pass at least one row and one column"
            )
    return X


def per_row(value: object, name: str, X: Array, table: Table) -> Array:
    """An array beside X with one entry for each of its rows."""
    require_aligned(table, value, name)
    return load(beside(array_of(read_table(value, name), value, name), value, name, X))


def array_of(own: Table, value: object, name: str) -> Array:
    return (as_array if is_sparse(value) else as_matrix)(own.values, name)


def beside(array: Array, value: object, name: str, X: Array) -> Array:
    """The array that was made of `value`, in the library of X and with as many rows."""
    movable = find_library(value) is None or isinstance(X, Uploaded)
    if movable and name == "y" and not isinstance(value, list | tuple):
        require_no_truncation(array, library_of(X), name)
    array = join_library(array, name, X, movable)
    if array.ndim == 0 or array.shape[0] != X.shape[0]:
        found = "is a scalar" if array.ndim == 0 else f"has {array.shape[0]} rows"
        raise ValueError(f"{name} {found} but X has {X.shape[0]} rows; pass one for each row of X")
    return array


def weights(value: object, X: Array, table: Table) -> Array | None:
    """`sample_weight` as an (n,) array of floats beside X."""
    if value is None:
        return None
    if isinstance(value, int | float | np.number):
        value = [float(value)] * X.shape[0]
    weight = per_row(value, "sample_weight", X, table)
    if weight.ndim != 1:
        raise ValueError(f"sample_weight has shape {tuple(weight.shape)}; pass one number a row")
    library = library_of(weight)
    with library.on_device():
        xp = library.xp
        weight = weight if float_type(weight) is not None else library.promote(weight)
        if library.known(xp.all((weight >= 0) & (weight < xp.inf))) is False:
            require_finite(weight, "sample_weight")
            row, weight = int(xp.argmin(weight)), library.stop_gradient(weight)
            raise ValueError(
                f"sample_weight is negative at row {row} ({float(weight[row])}); "
                "weights must be zero, which drops a row, or positive"
            )
    return weight


def require_y_aligned(table: Table, targets: Table, sample_weight: object) -> None:
    """`per_row` compares the weights with X, which leaves the pairs that y is part of."""
    if targets.index is not None:
        require_same_index({"X": table, "y": targets, "sample_weight": sample_weight})
