"""CuPy. Only a GPU can run this file, so it holds as little as it can."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from typing import Any, cast
from weakref import finalize

import array_api_compat.cupy
import cupy
import cupyx
import numpy as np

from ..protocols import DType, HostArray, Native
from ..segments import sum_by_label
from ..system.host import fill
from . import cupy_kernels
from .numpy_like import NumPyLike

_SENDER = ThreadPoolExecutor(1, "ridge_xp-upload")
"""Stages one chunk at a time, while the caller's thread queues work on the chunk before."""


class CuPyLibrary(NumPyLike):
    on_gpu = True

    def __init__(self, device_id: int) -> None:
        self.name, self.xp, self.device = "cupy", array_api_compat.cupy, cupy.cuda.Device(device_id)

    def __str__(self) -> str:
        return f"cupy (cuda:{self.device.id})"

    def upload(self, rows: HostArray, dtype: DType) -> Callable[[], Native]:
        ready = rows.dtype == dtype and rows.flags.c_contiguous and _is_pinned(rows)
        staged = [rows if ready else cupyx.empty_pinned(rows.shape, dtype)]
        sent, side = cupy.empty(rows.shape, dtype), cupy.cuda.Stream(non_blocking=True)
        # The pool may have handed out memory that queued work still reads.
        side.wait_event(cupy.cuda.get_current_stream().record())
        # A chunk that is never collected must not give its buffers back in mid-copy.
        arrived = finalize(sent, _wait, side, staged)

        def send() -> None:
            self.device.use()  # A new thread starts on the first GPU, and would take memory there.
            if not ready:
                fill(staged[0], rows)
            sent.set(staged[0], stream=side)

        started = _SENDER.submit(send)

        def collect() -> Native:
            started.result()
            arrived()
            return sent

        return collect

    def to_host(self, x: Native) -> HostArray:
        return np.asarray(cupy.asnumpy(x))

    def product_dtype(self, dtype: DType) -> DType:
        return dtype if os.environ.get("CUPY_TF32", "0") == "0" else self.max_float

    def memory(self) -> float:
        pool = cupy.get_default_memory_pool()
        free = self.device.mem_info[0] + pool.free_bytes()
        return float(min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free)

    def on_device(self) -> AbstractContextManager[Any]:
        return cast(AbstractContextManager[Any], cupy.cuda.Device(self.device.id))

    @contextmanager
    def scope(self) -> Iterator[None]:
        # Without this, cuSOLVER's failures are dropped and the output is arbitrary.
        with self.on_device(), cupyx.errstate(linalg="raise"):
            yield

    def column_dots(self, a: Native, b: Native) -> Native:
        # CuPy's sum over the first axis leaves most of the GPU idle when there are few columns.
        terms = a * b
        sums = cupy.ones(terms.shape[0], terms.dtype) @ terms.reshape(terms.shape[0], -1)
        return sums.reshape(terms.shape[1:])

    def matmul(self, a: Native, b: Native) -> Native:
        if isinstance(a, cupy.ndarray) and isinstance(b, cupy.ndarray):
            whole = a.ndim == 2 and all(
                x.flags.c_contiguous or x.flags.f_contiguous for x in (a, b)
            )
            return a @ b if whole else cupy_kernels.matmul(a, b)
        return a @ b

    def elementwise(
        self, operation: Callable[..., Native], matrix: Native, other: Native
    ) -> Native:
        # CuPy's kernels run through their arrays in C order, and would transpose a block.
        dense = isinstance(matrix, cupy.ndarray) and matrix.ndim == 2
        if dense and matrix.strides[0] < matrix.strides[1]:
            return operation(matrix.T, other[:, None] if other.ndim == 1 else other.T).T
        return operation(matrix, other)

    def cholesky(self, matrix: Native) -> tuple[Native, Native]:
        return cupy_kernels.cholesky(matrix) if matrix.ndim == 2 else super().cholesky(matrix)

    def solve_lower(self, lower: Native, rhs: Native, transpose: bool = False) -> Native:
        from cupyx.scipy.linalg import solve_triangular

        return solve_triangular(lower, rhs, trans=int(transpose), lower=True)

    def graded_svd(self, matrix: Native) -> tuple[Native, Native, Native]:
        # CuPy's driver for one matrix is QR iteration. It would work on the transpose of a square
        # one, which is graded the other way and loses the small values.
        if matrix.shape[0] != matrix.shape[1]:
            return self.svd(matrix)
        left, values, right = self.svd(matrix.T)
        return right.T, values, left.T

    def csr_matrix(self, parts: tuple[Native, Native, Native], shape: tuple[int, int]) -> Any:
        from cupyx.scipy.sparse import csr_matrix

        # cuSPARSE gets bare pointers, and would read past the end of a broadcast view.
        return csr_matrix(tuple(map(cupy.ascontiguousarray, parts)), shape=shape)

    def segment_sum(self, values: Native, scale: Native, labels: Native, count: int) -> Native:
        return sum_by_label(self, _add_at, scale[..., None] * values, labels, count)


def _add_at(sums: Native, labels: Native, terms: Native) -> Native:
    cupy.add.at(sums, (..., labels, slice(None)), terms)
    return sums


def _is_pinned(rows: HostArray) -> bool:
    return bool(rows.size and cupy.cuda.pinned_memory.is_memory_pinned(rows.ctypes.data))


def _wait(stream: Any, staged: list[Any]) -> None:
    stream.synchronize()
    staged.clear()
