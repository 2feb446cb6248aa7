"""Group and cluster labels of any type, as integer codes on the host."""

from typing import Any

import numpy as np

from ..._backend import Array, find_library, library_of
from .arrays import is_dask
from .frames import Table, require_aligned


def label_codes(value: Any, name: str, n: int, table: Table) -> tuple[Array, Array]:
    """Codes from 0, in the labels' sorted order where they have one, and the label of each."""
    require_aligned(table, value, name)
    labels = label_array(value, name)
    if labels.ndim == 0:
        raise ValueError(
            f"{name} is a {type(value).__name__}; pass a list, an array or a column that has "
            "one label a row"
        )
    if labels.shape not in ((n,), (n, 1)):
        raise ValueError(
            f"{name} has shape {labels.shape} but X has {n} rows; pass one label a row"
        )
    labels = _complete(labels.reshape(n), name, table.weight)
    if labels.dtype.kind == "O":
        distinct = list(dict.fromkeys(labels))
        if len({type(label) for label in distinct}) == 1 and isinstance(distinct[0], str | int):
            distinct.sort()
        code = {label: i for i, label in enumerate(distinct)}
        return np.fromiter(map(code.__getitem__, labels), np.intp, n), np.fromiter(
            distinct, object, len(code)
        )
    if labels.dtype.kind == "i" and int(labels.max()) - int(labels.min()) < 4 * n:
        # A table of the labels in use is ten times faster than sorting.
        offsets = labels.astype(np.intp) - labels.min()
        used = np.bincount(offsets) > 0
        return (np.cumsum(used) - 1)[offsets], np.flatnonzero(used) + int(labels.min())
    unique, codes = np.unique(labels, return_inverse=True)
    return codes, unique


def label_array(value: Any, name: str) -> Array:
    """The labels on the host, in a type that keeps different ones apart. A mask is kept."""
    if is_dask(value):
        raise TypeError(f"{name} is a Dask collection but X is not; pass {name}.compute()")
    if isinstance(value, np.ndarray):
        return value if np.ma.isMaskedArray(value) else np.asarray(value)
    library = find_library(value)
    if library is not None:
        if library.is_traced(value):
            raise TypeError(
                f"{name} is traced, but its labels decide array shapes; "
                "close over it instead of passing it to the jitted function"
            )
        return library.to_host(value)
    if not isinstance(value, list | tuple):
        return np.asarray(value)
    kinds = set(map(type, value))
    if kinds == {list} and all(len(row) == 1 for row in value):
        return label_array([row[0] for row in value], name)
    # NumPy would turn 1 and "1" into one label, tuples into rows, and long integers into floats.
    if len(kinds) == 1 and not isinstance(value[0], tuple):
        labels = np.asarray(value)
        if labels.dtype.kind != "f" or kinds != {int}:
            return labels
    return np.fromiter(value, object, len(value))


def _complete(labels: Array, name: str, weight: Array | None) -> Array:
    """The labels with none missing. A row of weight 0 that has none borrows another row's."""
    masked, labels = np.ma.getmask(labels), np.asarray(labels)
    objects = labels.dtype.kind == "O"
    missing = masked | np.asarray([*map(_is_missing, labels)] if objects else labels != labels)
    if not missing.any():
        return labels
    needed = missing
    if weight is not None and not library_of(weight).is_traced(weight):
        needed = missing & (library_of(weight).to_host(weight) > 0)
    if needed.any():
        raise ValueError(f"{name} is missing at row {np.argmax(needed)}; give every row a label")
    if missing.all():
        return np.zeros(len(labels), int)
    return labels[np.where(missing, np.argmin(missing), np.arange(len(labels)))]


def _is_missing(label: Any) -> bool:
    same = label == label
    return label is None or not isinstance(same, bool | np.bool) or not same
