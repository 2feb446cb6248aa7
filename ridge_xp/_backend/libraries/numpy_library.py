"""NumPy, through its own namespace: small fits cannot afford a wrapper."""

from contextlib import AbstractContextManager, nullcontext
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np

from ..base import Library
from ..protocols import Array, DType
from ..system import threads
from .overlay import Overlay

_REDUCTIONS = {
    "all": np.logical_and,
    "any": np.logical_or,
    "max": np.maximum,
    "min": np.minimum,
    "sum": np.add,
}
# Each replacement is what NumPy's own function calls after a microsecond of dispatch.
_NAMESPACE = Overlay(
    np,
    **{name: partial(ufunc.reduce, axis=None) for name, ufunc in _REDUCTIONS.items()},
    linalg=Overlay(np.linalg, diagonal=methodcaller("diagonal", 0, -2, -1)),
    reshape=lambda x, shape: x.reshape(shape),
)


class NumPyLibrary(Library):
    tiled_from = 2

    def __init__(self) -> None:
        self.name, self.xp, self.device = "numpy", _NAMESPACE, "cpu"
        self.max_float = self.default_float = np.dtype(np.float64)

    def count(self, value: int) -> Array:
        return np.array(value)

    def cast(self, x: Array, dtype: DType) -> Array:
        return x.astype(dtype, copy=False)

    def promote(self, x: Array) -> Array:
        return x.astype(self.max_float, copy=False)

    def promoted_copy(self, x: Array) -> Array:
        return x.astype(self.max_float, copy=True)

    def take_rows(self, x: Array, index: Array) -> Array:
        return x[index]  # `take` would first copy the whole of an array that is not in C order.

    def to_host(self, x: Array) -> np.ndarray[Any, Any]:
        return np.asarray(x)

    def expose(self, x: Array) -> Array:
        if x.ndim == 0:
            return x[()]
        view = x.view()
        view.flags.writeable = False
        return view

    def release(self, x: Array) -> Array:
        return x.copy() if x.ndim else x[()]

    def known(self, flag: Array) -> bool:
        return bool(flag)

    in_threads = staticmethod(threads.in_threads)

    def passes_only(self, n: int, width: int) -> AbstractContextManager[Any]:
        thin = width <= 256 and n * width >= 2**22
        return threads.reserved() if thin else nullcontext()

    def column_dots(self, a: Array, b: Array) -> Array:
        if a.size < 1000:
            return np.add.reduce(a * b)
        return np.einsum("i...,i...->...", a, b)

    def row_dots(self, a: Array, b: Array) -> Array:
        return np.einsum("...i,...i->...", a, b)

    def csr_matrix(self, parts: tuple[Array, Array, Array], shape: tuple[int, int]) -> Any:
        from scipy.sparse import csr_array

        # SciPy copies a view of a much larger array, unless it cannot see what it is a view of.
        data, indices = (np.asarray(memoryview(x))[:] for x in parts[:2])
        return csr_array((data, indices, parts[2]), shape=shape)

    def cholesky(self, matrix: Array) -> tuple[Array, Array]:
        try:
            factor = np.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            return matrix, np.False_
        return factor, factor[-1, -1] > 0  # A NaN anywhere reaches the last pivot.

    def add_diagonal(self, matrix: Array, values: Array) -> Array:
        result = matrix.copy()
        result.reshape(-1)[:: len(matrix) + 1] += values
        return result


NUMPY = NumPyLibrary()
