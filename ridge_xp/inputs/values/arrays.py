"""Converts one argument to a real-valued array, and checks its place and its values."""

import sys
from collections.abc import Iterable, Mapping
from copy import deepcopy
from functools import partial
from numbers import Integral
from os import PathLike
from typing import Any, SupportsInt, TypeGuard, cast

import numpy as np

from ..._backend import (
    NUMPY,
    Array,
    Deferred,
    DType,
    HostArray,
    Indices,
    LazyMatrix,
    Library,
    Sparse,
    device_label,
    find_library,
    library_of,
    load,
)

PART_ELEMENTS = 2**20
"""How much of a stored array or a data frame is read at a time."""


def is_whole(value: object) -> TypeGuard[SupportsInt]:
    """Whether it is an integer of Python or NumPy, and not True or False."""
    return isinstance(value, Integral) and not isinstance(value, bool)


def is_sparse(value: object) -> bool:
    """Whether it is a sparse matrix of SciPy or CuPy."""
    return hasattr(type(value), "tocsr")


def is_dask(value: object) -> bool:
    return hasattr(type(value), "to_delayed")


def is_stored(value: Any) -> bool:
    """Whether it is a matrix in a file: memory-mapped, or in chunks as in HDF5 and Zarr."""
    return (isinstance(value, np.memmap) or _is_chunked(value)) and len(value.shape) == 2


def _is_chunked(value: object) -> bool:
    return hasattr(type(value), "chunks") and find_library(value) is None and not is_dask(value)


def as_matrix(value: Any, name: str) -> Array:
    """As `as_array`, but a matrix that is sparse or is stored in chunks becomes a lazy matrix."""
    if type(value) is np.ndarray:
        return as_array(value, name)
    if isinstance(value, LazyMatrix):
        return cast(Array, value)
    if is_sparse(value) and value.ndim == 2:
        return cast(Array, _sparse(value, name))
    if not (
        _is_chunked(value)
        and len(value.shape) == 2
        and value.dtype.kind in "fiub"
        and all(value.shape)
    ):
        return as_array(value, name)
    chunk = value.chunks[0] if value.chunks and isinstance(value.chunks[0], int) else 1
    step = chunk * max(PART_ELEMENTS // (chunk * value.shape[1]), 1)
    return cast(
        Array, Deferred(partial(_read_stored, value), value.shape, value.dtype, NUMPY, step)
    )


def _read_stored(stored: Any, rows: slice | Indices) -> HostArray:
    if isinstance(rows, slice) or rows[-1] - rows[0] > 16 * len(rows):
        return np.asarray(stored[rows])
    # One long read beats many short ones.
    return np.asarray(stored[rows[0] : rows[-1] + 1][rows - rows[0]])


def _sparse(value: Any, name: str) -> Sparse:
    if value.dtype.kind == "c":
        raise _complex(name)
    with (find_library(getattr(value, "data", None)) or NUMPY).on_device():
        matrix = value.tocsr()
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
    return Sparse(matrix)


def as_array(value: Any, name: str) -> Array:
    """`value` itself if it is a real array, else a NumPy array of it. Nothing is cast or copied."""
    if type(value) is np.ndarray and value.dtype.kind in "fiub":
        return value
    if is_sparse(value):
        value = value.toarray()
    if is_dask(value):
        raise TypeError(
            f"{name} is a Dask collection, which is not possible here; pass {name}.compute()"
        )
    library = find_library(value := load(value))
    if library is None or library is NUMPY:
        return _host_array(value, name)
    if not library.is_dense(value):
        raise TypeError(f"{name} is a sparse tensor; pass a SciPy or CuPy sparse matrix")
    if library.xp.isdtype(value.dtype, "complex floating"):
        raise _complex(name)
    return library.adopt(value)


def on_host(value: Any) -> Any:
    """An array of any library as a NumPy array. Anything else passes through."""
    library = find_library(value)
    return value if library is None else library.to_host(value)


def used_rows(weight: Array | None, n: int) -> HostArray:
    """(n,) on the host: whether each row has weight. All count if the weights are traced."""
    if weight is None or library_of(weight).is_traced(weight):
        return np.ones(n, bool)
    return library_of(weight).to_host(weight) > 0


def is_masked(value: object) -> bool:
    """Whether it has a masked value, and no fields. This avoids the slow import of `numpy.ma`."""
    masked = "numpy.ma" in sys.modules and isinstance(value, np.ma.MaskedArray)
    return masked and not cast(HostArray, value).dtype.names and bool(np.ma.is_masked(value))


def _host_array(value: Any, name: str) -> HostArray:
    if is_masked(value):
        where = ", ".join(map(str, np.argwhere(np.ma.getmaskarray(value))[0]))
        raise ValueError(f"{name} has a masked value at [{where}]; {cure_for_missing(name)}")
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not rectangular; give every row the same length") from error
    if array.dtype.kind == "c":
        raise _complex(name)
    if array.ndim == 0 and array.dtype.kind in "OSU":
        _refuse_non_array(value, name)
    if array.dtype.kind == "V" and not array.dtype.names and np.can_cast(array.dtype, np.float32):
        return array.astype(np.float32)  # bfloat16 and the other small types of ml_dtypes
    if array.dtype.names:
        raise ValueError(f"{name} has named fields, which is not possible here; pass plain numbers")
    if array.dtype.kind == "O" and not any(isinstance(x, str | bytes) for x in array.flat):
        if any(isinstance(x, complex) for x in array.flat):
            raise _complex(name)
        try:
            return array.astype(np.float64)
        except OverflowError:
            raise ValueError(f"{name} is too large for a float; change its units") from None
        except (TypeError, ValueError) as error:
            raise TypeError(f"{name} holds something that is not a number: {error}") from error
    if array.dtype.kind not in "fiub":
        found = "text" if array.dtype.kind in "OSUT" else f"{array.dtype} values"
        raise ValueError(f"{name} holds {found}, not numbers; convert or encode it as numbers")
    return array


def _refuse_non_array(value: object, name: str) -> None:
    """Say what to do about a single object that stands where an array should."""
    if isinstance(value, str | bytes | PathLike):
        raise ValueError(
            f"{name} holds text, {value!r:.60}; pass the numbers themselves, "
            "rather than the name of a file or a column"
        )
    if value is None:
        raise TypeError(f"{name} is None; pass an array or a data frame")
    if isinstance(value, Mapping):
        raise TypeError(f"{name} is a dict, which is not possible here; pass an array or a frame")
    if isinstance(value, Iterable) or callable(value) or hasattr(value, "__getitem__"):
        raise TypeError(
            f"{name} is a {type(value).__name__}, not an array; pass its values as an array, a "
            "list or a data frame" + (", or for batches make one call for each" * (name == "X"))
        )


def _complex(name: str) -> ValueError:
    return ValueError(
        f"Complex data not supported: {name} is complex; pass its real and imaginary parts "
        "as separate columns"
    )


def join_library(
    array: Array, name: str, like: Array, movable: bool, like_name: str = "X"
) -> Array:
    """`array` beside `like`. A list or a frame is `movable`; an array must be there already."""
    if type(array) is np.ndarray and type(like) is np.ndarray:
        return array
    library = library_of(like)
    if movable and library_of(array) is not library:
        return library.asarray(load(array), library.max_float)
    if places := differing_places(array, like):
        raise ValueError(
            f"{name} is in {places[0]} but {like_name} is in {places[1]}; "
            "pass arrays of one library, on one device"
        )
    return array


def differing_places(first: Array, second: Array) -> tuple[str, str] | None:
    """Where each array is, unless they share a library and a device."""
    libraries = library_of(first), library_of(second)
    here, there = device_label(first), device_label(second)
    if libraries[0].name == libraries[1].name and not (here and there and here != there):
        return None
    return here or str(libraries[0]), there or str(libraries[1])


def float_type(array: Array) -> DType | None:
    """The float type that `array` is fitted in, or None if it holds integers or booleans."""
    library = library_of(array)
    if library is NUMPY:
        if array.dtype.kind != "f":
            return None
        return np.dtype(np.float32 if array.dtype.itemsize <= 4 else np.float64)
    xp = library.xp
    if not xp.isdtype(array.dtype, "real floating"):
        return None
    return xp.float32 if xp.finfo(array.dtype).bits <= 32 else xp.float64


def find_non_finite(array: Array) -> tuple[str, tuple[int, ...]] | None:
    """The first NaN or infinity and its position, searching a block at a time."""
    if float_type(array) is None:
        return None
    library = library_of(array)
    first, size = 0, library.block_rows(array.shape[1] if array.ndim == 2 else 1)
    last = array.shape[0]
    if isinstance(array, Sparse):
        first = int(library.xp.argmax(library.xp.isnan(array @ library.zeros(array.shape[1]))))
        last = first + 1
    for start in range(first, last, size):
        block = load(library.replicate(array)[start : min(start + size, last), ...])
        if library.known(library.xp.all(library.xp.isfinite(block))) is False:
            values = library.to_host(library.promote(block))
            row, *rest = (int(i) for i in np.argwhere(~np.isfinite(values))[0])
            return "NaN" if np.isnan(values[row, *rest]) else "infinity", (start + row, *rest)
    return None


def require_finite(array: Array, name: str, columns: tuple[str, ...] | None = None) -> None:
    found = find_non_finite(array)
    if found is None:
        return
    what, (row, *column) = found
    where = f"row {row}"
    if column and (array.shape[1] > 1 or name == "X"):
        where += f", column {columns[column[0]]!r}" if columns else f", column {column[0]}"
    raise ValueError(f"{name} contains {what} at {where}; {cure_for_missing(name, what == 'NaN')}")


def cure_for_missing(name: str, is_missing: bool = True) -> str:
    droppable = is_missing and name in ("X", "y", "sample_weight")
    return "drop or fill such rows first" + ', or fit with missing="drop"' * droppable


def parameter(
    value: Any, name: str, library: Library, signed: bool = False, infinite: bool = False
) -> Array:
    """A small numeric option as the model's own copy: finite and, unless `signed`, not negative.

    It may come from any library. A traced value cannot be read, so a bad one becomes NaN.
    One that can be read may also be `infinite`.
    """
    if type(value) in (float, int) and 0 <= value < 1e300:
        return library.constant(float(value))
    if value is None:
        raise TypeError(f"{name} is None; pass a number")
    if isinstance(value, list | tuple) and library.is_differentiated(value):
        value = library.asarray(value)
    array = as_array(value, name)
    own = library_of(array)
    if own.is_traced(array):
        array = own.promote(array)
        return own.xp.where(own.xp.isfinite(array) & (signed | (array >= 0)), array, own.xp.nan)
    if own is not NUMPY and float_type(array) is not None:
        with own.on_device():
            array = own.promote(array)  # NumPy cannot receive bfloat16.
    values = np.array(own.to_host(array), dtype=np.float64)
    good = np.logical_and(infinite or np.isfinite(values), signed or values >= 0)
    if not good.all():
        bad = values[~good].flat[0]
        place = "is" if values.ndim == 0 else "contains"
        rule = "finite" if signed else "0 or more" if infinite else "finite and not negative"
        raise ValueError(f"{name} {place} {'NaN' if np.isnan(bad) else bad}; it must be {rule}")
    if not own.is_differentiated(array):
        return library.constant(values)
    if own.name != library.name:
        raise ValueError(
            f"{name} requires a gradient, which data in {library.name} cannot pass on; "
            f"pass the data as tensors, or {name}.detach()"
        )
    return library.release(library.asarray(array))


def copied(value: Any) -> Any:
    """A deep copy of an option, in which a tensor stays joined to its graph."""
    if type(value) in (list, tuple):
        return type(value)(map(copied, value))
    if type(value) is dict:
        return {key: copied(x) for key, x in value.items()}
    library = find_library(value)
    return library.release(value) if library and library.name == "torch" else deepcopy(value)
