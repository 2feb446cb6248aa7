"""Moves host data into a JAX trace, and refuses to truncate float64 on the way."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._backend import NUMPY, Array, Library, Sparse, find_library, library_of, load
from .arrays import float_type


def tracing_library(values: tuple[Any, ...]) -> Library | None:
    """The library of the first traced value, looking inside short lists and dicts too."""
    for value in values if "jax" in sys.modules else ():
        items = value.values() if isinstance(value, Mapping) else value
        listed = isinstance(value, list | tuple | Mapping) and len(value) <= 10_000
        for item in items if listed else [value]:
            library = None if item is None or type(item) is float else find_library(item)
            if library is not None and library.is_traced(item):
                return library
    return None


def to_library(value: Any, library: Library | None) -> Any:
    """NumPy data that a traced function closes over joins the trace."""
    if library is None or find_library(value) is not NUMPY:
        return value
    if isinstance(value, Sparse):
        raise TypeError(
            "X is sparse, which JAX cannot trace; pass a dense array or concrete options"
        )
    require_no_truncation(value, library, "the data")
    return library.asarray(load(value), float_type(value) or library.max_float)


def require_no_truncation(values: Array, library: Library, what: str) -> None:
    """Refuse to move float64 host values to a library that has only float32."""
    if library.max_float == library.xp.float32 and library_of(values) is NUMPY:
        require_float_type(values.dtype == np.float64, library, what)


def require_float_type(double: bool, library: Library, what: str) -> None:
    if double and library.max_float == library.xp.float32:
        raise ValueError(
            f"{what} is float64 but {library} offers only float32, so it would be truncated; "
            "use float32 data, or run jax.config.update('jax_enable_x64', True)"
        )
