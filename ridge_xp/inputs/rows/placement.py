"""Sends host data through the library that `backend` names, a chunk at a time."""

import math
from typing import Literal, TypeAlias, cast, get_args

from ..._backend import (
    NUMPY,
    Array,
    Library,
    Sparse,
    Uploaded,
    gpu_library,
    library_named,
    library_of,
)
from ...core.passes import limits
from ..values.arrays import float_type
from ..values.integers import roundings
from ..values.tracing import require_no_truncation
from .data import Data

Backend: TypeAlias = Literal["numpy", "auto", "cupy", "jax", "torch"]
BACKENDS = get_args(Backend)
LEAST_WORK = 2e10
"""Multiplications below which a CPU finishes before a GPU has started."""


def place(data: Data, backend: str | None, n_alphas: int = 1) -> Data:
    """The data, set to reach the library that `backend` names a part at a time."""
    rows, source = data.rows, library_of(data.rows)
    if backend is None or (backend == "auto" and source is not NUMPY) or backend == source.name:
        return data
    if source is not NUMPY:
        raise ValueError(
            f"backend is {backend!r} but X is in {source}; backend is for host data, "
            "so drop it to work where X is"
        )
    (n, p), k = rows.X.shape, rows.n_targets
    if backend != "auto":
        library = library_named(backend)
    else:
        worthwhile = n * p * (min(n, p) + n_alphas * k) > LEAST_WORK and not isinstance(
            rows.X, Sparse
        )
        library = (worthwhile and gpu_library(not data.header.single_precision)) or NUMPY
        if library is NUMPY or not limits.can_factor(min(n, p), like := library.zeros(1)):
            return data
        if rows.is_wide and not limits.fits(3 * n * p, like):
            return data
    require_no_truncation(rows.X, library, "X")
    if not data.header.single_precision:
        require_no_truncation(rows.response, library, "y")
    header = data.header._replace(single_precision=data.header.dtype(library) == library.xp.float32)
    if library.max_float == library.xp.float32:
        rounded = roundings(data.table, rows.X, data.targets, rows.response, library, rows.weight)
        header = header._replace(roundings=rounded)
    X, Y = _uploads(rows.X, rows.response, library)
    weight = None if rows.weight is None else library.asarray(rows.weight, library.max_float)
    return data._replace(rows=rows._replace(X=X, Y=Y, weight=weight), header=header)


def _room(library: Library) -> float:
    """How many of its longest floats fit in the free memory of the device."""
    return library.memory() / float(library.xp.finfo(library.max_float).bits / 8)


def chunk_rows(library: Library, width: int) -> int:
    """A chunk shares the device with the next one, and with the temporaries of a pass."""
    return max(int(min(_room(library) / 32, max(library.block_elements // 2, 2**22)) // width), 1)


def _uploads(X: Array, Y: Array, library: Library) -> list[Array]:
    width = X.shape[1] + Y.shape[1]
    # A device that reports no limit may still be too small for all of X.
    step, room = chunk_rows(library, width), _room(library) if library.on_gpu else 0
    keep = X.shape[0] * width < room / 2 < math.inf
    # float32 is promoted on the device, which halves what is sent.
    types = [
        library.xp.float32 if float_type(x) == "float32" else library.max_float for x in (X, Y)
    ]
    return [
        cast(Array, Uploaded(x, own, library, step, keep))
        for x, own in zip((X, Y), types, strict=True)
    ]
