"""Finding the library of an array, or of a name, without importing any other."""

import sys
from collections.abc import Callable
from functools import cache, wraps
from importlib.util import find_spec
from typing import Any, ParamSpec, TypeVar

import numpy as np

from .base import Library
from .lazy import LazyMatrix
from .libraries.numpy_library import NUMPY

P = ParamSpec("P")
T = TypeVar("T")

_NUMPY_ARRAY = np.ndarray
INSTALL = {
    "cupy": "pip install 'ridge_xp[cuda13]', or 'ridge_xp[cuda12]' for CUDA 12",
    "torch": "pip install 'ridge_xp[torch]'",
    "jax": "pip install 'ridge_xp[jax]', or 'ridge_xp[jax-cuda13]' for a GPU",
}


def find_library(value: Any) -> Library | None:
    """The library that owns `value`, or None if it is no array."""
    if isinstance(value, (np.ndarray, np.generic)):
        return NUMPY
    if isinstance(value, LazyMatrix):
        return value.library
    if _is_instance(value, "jax", "Array"):
        return _jax()
    if _is_instance(value, "torch", "Tensor"):
        return _torch(value.device)
    if _is_instance(value, "cupy", "ndarray"):
        return _cupy(value.device.id)
    if hasattr(value, "__array_namespace__"):
        return _standard(value.__array_namespace__(), value.device)
    return None


def library_of(tree: Any) -> Library:
    """The library of an array, of the first array in nested tuples, or of a source of rows."""
    while type(tree) is not _NUMPY_ARRAY:
        if not isinstance(tree, tuple):
            library: Library = find_library(tree) or tree.library
            return library
        tree = tree[0]
    return NUMPY


def library_named(name: str) -> Library:
    """A library on its GPU if it has one, else on the CPU."""
    if name == "numpy":
        return NUMPY
    if name not in INSTALL:
        raise ValueError(f"backend is {name!r}; use 'numpy', 'jax', 'torch' or 'cupy'")
    if find_spec(name) is None:
        raise ImportError(f"backend {name!r} is not installed; run: {INSTALL[name]}")
    if name == "jax":
        return _jax()
    if name == "torch":
        import torch

        return library_of(torch.zeros(0, device="cuda" if torch.cuda.is_available() else "cpu"))
    import cupy

    return _cupy(cupy.cuda.Device().id)


def gpu_library(needs_float64: bool) -> Library | None:
    """The first installed library that sees a GPU and offers the float type."""
    for name in filter(find_spec, INSTALL):
        if name == "cupy":
            import cupy

            if not cupy.is_available():
                continue
        library = library_named(name)
        if library.on_gpu and not (needs_float64 and library.max_float == library.xp.float32):
            return library
    return None


def compiled(function: Callable[P, T]) -> Callable[P, T]:
    """Mark a pure function, so that JAX compiles it whole instead of operation by operation.

    Arguments are positional. The first holds an array; all but arrays must be hashable, and a
    new value of those compiles again.
    """

    @wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        library = library_of(args)
        return function(*args, **kwargs) if library is NUMPY else library.call(function, *args)

    return run


def device_label(x: Any) -> str | None:
    """Where an array lives, for comparison and for messages. None if tracing hides it."""
    library = library_of(x)
    if library.name != "jax" or isinstance(x, LazyMatrix):
        return str(library)
    if library.is_traced(x) or not x.committed:
        return None
    return f"jax ({', '.join(sorted(map(str, x.devices())))})"


def _is_instance(value: Any, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


@cache
def _jax() -> Library:
    from .libraries.jax.library import JAX

    return JAX


@cache
def _torch(device: Any) -> Library:
    from .libraries.torch_library import TorchLibrary

    return TorchLibrary(device)


@cache
def _cupy(device_id: int) -> Library:
    from .libraries.cupy_library import CuPyLibrary

    return CuPyLibrary(device_id)


@cache
def _standard(xp: Any, device: Any) -> Library:
    return Library(xp, device)
