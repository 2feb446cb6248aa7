"""NumPy, through its own namespace: small fits cannot afford a wrapper."""

import operator
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, TypeVar

import numpy as np

from .. import loops
from ..protocols import HostArray, Native
from ..system import threads
from . import numpy_stacks
from .numpy_like import NumPyLike
from .overlay import Overlay

T = TypeVar("T")

_REDUCTIONS = {
    "all": np.logical_and,
    "any": np.logical_or,
    "max": np.maximum,
    "min": np.minimum,
    "sum": np.add,
}


def _mean(x: Native, axis: int | None = None, keepdims: bool = False) -> Native:
    total = x.sum(axis, keepdims=keepdims)
    return total / (x.size // max(total.size, 1))


def _clip(x: Native, min: Native = None, max: Native = None) -> Native:
    x = x if min is None else np.maximum(x, min)
    return x if max is None else np.minimum(x, max)


# Each replacement does what NumPy's own function does after microseconds of dispatch.
_NAMESPACE = Overlay(
    np,
    **{name: partial(ufunc.reduce, axis=None) for name, ufunc in _REDUCTIONS.items()},
    linalg=Overlay(np.linalg, diagonal=operator.methodcaller("diagonal", 0, -2, -1)),
    clip=_clip,
    mean=_mean,
    reshape=lambda x, shape: x.reshape(shape),
    searchsorted=lambda x, values, side="left": x.searchsorted(values, side),
    take=lambda x, index, axis=None: x.take(index, axis),
)


class NumPyLibrary(NumPyLike):
    tiled_from = 2
    masks_cheaply = True

    def __init__(self) -> None:
        self.name, self.xp, self.device = "numpy", _NAMESPACE, "cpu"

    def count(self, value: int) -> Native:
        return np.array(value)

    def to_host(self, x: Native) -> HostArray:
        return np.asarray(x)

    def expose(self, x: Native) -> Native:
        if x.ndim == 0:
            return x[()]
        view = x.view()
        view.flags.writeable = False
        return view

    def release(self, x: Native) -> Native:
        return x.copy() if x.ndim else x[()]

    def known(self, flag: Native, saves: int = 0) -> bool:
        return bool(flag)

    shortcut = known

    in_threads = staticmethod(threads.in_threads)
    elementwise: Any = operator.call
    matmul: Any = operator.matmul
    stacked = staticmethod(numpy_stacks.stacked)
    stack_products = staticmethod(numpy_stacks.products)
    stack_matmul = staticmethod(numpy_stacks.matmul)
    stack_cholesky = staticmethod(numpy_stacks.cholesky)
    stack_solve = staticmethod(numpy_stacks.solve)

    def inner_products(self, a: Native, b: Native, run: int | None = None) -> Native:
        return super().inner_products(a, b) if a.dtype.char == "f" else a.T @ b

    def map_problems(self, function: Callable[..., T], arrays: Any, size: int, *args: Any) -> T:
        return loops.stack(self, function, arrays, size, args, self.block_elements)

    def take_rows(self, x: Native, index: Native) -> Native:
        in_order = type(x) is np.ndarray and x.flags.c_contiguous
        return x.take(index, 0) if in_order else x[index]

    def passes_only(self, n: int, width: int) -> AbstractContextManager[Any]:
        # The wider the rows, the more of them it takes to dwarf the factorisations.
        thin = (width <= 256 or width <= min(512, n // 64)) and n * width >= 2**22
        return threads.reserved() if thin else nullcontext()

    def column_dots(self, a: Native, b: Native) -> Native:
        if a.size < 1000:
            return np.add.reduce(a * b)
        return np.einsum("i...,i...->...", a, b)

    def row_dots(self, a: Native, b: Native) -> Native:
        return np.einsum("...i,...i->...", a, b)

    def csr_matrix(self, parts: tuple[Native, Native, Native], shape: tuple[int, int]) -> Any:
        from scipy.sparse import csr_array

        # SciPy copies a view of a much larger array, unless it cannot see what it is a view of.
        data, indices = (np.asarray(memoryview(x))[:] for x in parts[:2])
        return csr_array((data, indices, parts[2]), shape=shape)

    def cholesky(self, matrix: Native) -> tuple[Native, Native]:
        try:
            factor = np.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            return matrix, np.False_
        return factor, factor[-1, -1] > 0  # A NaN anywhere reaches the last pivot.

    def add_diagonal(self, matrix: Native, values: Native) -> Native:
        result = matrix.copy()
        result.reshape(-1)[:: len(matrix) + 1] += values
        return result


NUMPY = NumPyLibrary()
