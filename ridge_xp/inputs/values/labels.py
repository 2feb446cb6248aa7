"""Group and cluster labels of any type, as integer codes on the host."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from ..._backend import Array, HostArray, Indices, find_library
from .arrays import is_dask, used_rows
from .frames import Table, require_aligned


def label_codes(value: Any, name: str, n: int, table: Table) -> tuple[Indices, HostArray]:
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
        with suppress(TypeError):
            distinct = sorted(distinct)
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


def label_columns(value: Any, name: str) -> list[Any]:
    """The two columns of two-way labels, each in its own type, or else the value as one column."""
    columns = split_columns(value, name)
    if len(columns) > 2:
        raise ValueError(
            f"{name} has {len(columns)} columns of labels; pass one label a row, or two for "
            "two-way clusters, and merge any columns that name one cluster together"
        )
    return columns


def split_columns(value: Any, name: str, n: int | None = None) -> list[Any]:
    """The columns of labels that a value holds. Any number are recognised, given the `n` rows."""
    import narwhals as nw

    columns = [value]
    if getattr(value, "nlevels", 1) > 1:
        columns = [value.get_level_values(i) for i in range(value.nlevels)]
    elif isinstance(value, list | tuple):
        width = len(value[0]) if len(value) and isinstance(value[0], list) else 0
        if (width == 2 < len(value)) if n is None else (0 < width != n == len(value)):
            columns = [[row[i] for row in value] for i in range(width)]
        elif (len(value) <= 3 or n is not None) and all(map(_is_column, value)):
            columns = list(value)
    elif len(getattr(value, "shape", ())) == 2 and value.shape[1] > 1 and not is_dask(value):
        if hasattr(value, "iloc"):
            columns = [value.iloc[:, i] for i in range(value.shape[1])]
        elif nw.dependencies.is_into_dataframe(value):
            columns = [x.to_native() for x in nw.from_native(value, eager_only=True).iter_columns()]
        else:
            columns = list(label_array(value, name).T)
    return columns or [value]


def column_names(value: object, columns: list[Any]) -> list[str]:
    """The name of each of the `columns` of labels that `value` holds, or "" if it has none."""
    names = [getattr(column, "name", None) for column in columns]
    names = getattr(value, "column_names", getattr(value, "columns", names))
    return [x if isinstance(x, str) else "" for x in names]


def _is_column(value: Any) -> bool:
    if isinstance(value, list):
        return len(value) > 1
    return len(getattr(value, "shape", ())) == 1 or (
        hasattr(value, "null_count") and hasattr(value, "type")
    )


def by_row(value: Any, name: str) -> Any:
    """Labels whose first axis is the rows, which that of a list of two columns is not."""
    columns = label_columns(value, name) if isinstance(value, list | tuple) else [value]
    if len(columns) == 1:
        return value
    return np.stack([np.fromiter(label_array(x, name), object) for x in columns], axis=1)


def cell_codes(first: Indices, second: Indices) -> tuple[Indices, Indices, Indices]:
    """Codes for the pairs of codes that occur, and each pair's first and second code."""
    width = int(second.max()) + 1
    pairs, codes = np.unique(first.astype(np.int64) * width + second, return_inverse=True)
    return codes, pairs // width, pairs % width


def time_ranks(labels: Collection[Any]) -> Indices:
    """The place of each distinct label in the order of time."""
    values = labels if isinstance(labels, np.ndarray) else np.fromiter(labels, object, len(labels))
    if isinstance(values[0], str | bytes):
        raise TypeError(
            f"time holds text such as {values.tolist()[0]!r}, whose alphabetical order may not be "
            "that of time; pass numbers or dates"
        )
    try:
        return np.argsort(np.argsort(values))
    except TypeError as error:
        raise TypeError(f"time cannot be put in order ({error}); pass numbers or dates") from None


def label_array(value: Any, name: str) -> HostArray:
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
        return _keeping_integers(value, np.asarray(value))
    kinds = set(map(type, value))
    if kinds == {list} and all(len(row) == 1 for row in value):
        return label_array([row[0] for row in value], name)
    # NumPy would turn 1 and "1" into one label, tuples into rows, and long integers into floats.
    if len(kinds) == 1 and not isinstance(value[0], tuple):
        labels = np.asarray(value)
        if labels.dtype.kind != "f" or kinds != {int}:
            return labels
    return np.fromiter(value, object, len(value))


def _keeping_integers(column: Any, labels: HostArray) -> HostArray:
    """NumPy turns a column of integers with a null into floats, in which long ones would merge."""
    if labels.dtype.kind != "f" or labels.shape[1:] not in ((), (1,)) or not np.isnan(labels).any():
        return labels
    import narwhals as nw

    own = nw.from_native(column, eager_only=True, allow_series=True, pass_through=True)
    own = next(own.iter_columns()) if isinstance(own, nw.DataFrame) else own
    listed = getattr(own, "to_list", None) or getattr(own, "to_pylist", list)
    values: list[object] = listed()
    if not any(isinstance(x, int | np.integer) for x in values):
        return labels
    return np.fromiter(values, object, len(values)).reshape(labels.shape)


def _complete(labels: HostArray, name: str, weight: Array | None) -> HostArray:
    """The labels with none missing. A row of weight 0 that has none borrows another row's."""
    missing, labels = _are_missing(labels), np.asarray(labels)
    if not missing.any():
        return labels
    if (needed := missing & used_rows(weight, len(labels))).any():
        raise ValueError(
            f"{name} is missing at row {np.argmax(needed)}; give every row a label, "
            'or fit with missing="drop"'
        )
    if missing.all():
        return np.zeros(len(labels), int)
    return labels[np.where(missing, np.argmin(missing), np.arange(len(labels)))]


def missing_labels(value: Any, name: str, n: int) -> HostArray:
    """(n,): whether each row lacks a label. Labels of the wrong shape are for `label_codes`."""
    found = np.zeros(n, bool)
    for column in value.values() if isinstance(value, Mapping) else split_columns(value, name, n):
        if (labels := label_array(column, name)).shape in ((n,), (n, 1)):
            found |= _are_missing(labels.reshape(n))
    return found


def _are_missing(labels: HostArray) -> HostArray:
    masked, labels = np.ma.getmask(labels), np.asarray(labels)
    objects = labels.dtype.kind == "O"
    found: HostArray = np.logical_or(
        masked, [*map(is_missing, labels)] if objects else labels != labels
    )
    return found


def is_missing(label: Any) -> bool:
    if isinstance(label, tuple):
        return any(map(is_missing, label))
    same = label == label
    return label is None or not isinstance(same, bool | np.bool) or not same
