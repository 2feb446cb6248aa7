"""Two calls to cuBLAS and cuSOLVER, whose wrappers in CuPy would copy or wait for the device.

Both libraries read memory by columns, so to them a matrix in C order is its own transpose.
"""

import cupy
import numpy as np
from cupy.cuda import cublas, cusolver

from ..protocols import Native


def matmul(a: Native, b: Native) -> Native:
    """`a @ b` for two matrices, or two stacks of equal length, read in place by their strides.

    CuPy copies a slice of columns, a slice of rows in Fortran order, and a transposed stack.
    """
    left, right = _layout(a), _layout(b)
    if left is None or right is None or a.dtype != b.dtype:
        return a @ b
    *count, rows, inner = a.shape
    columns = b.shape[-1]
    product = cupy.empty((*count, rows, columns), a.dtype)
    gemm = cublas.sgemmStridedBatched if a.dtype == np.float32 else cublas.dgemmStridedBatched
    one, zero = np.ones(1, a.dtype), np.zeros(1, a.dtype)
    # The product in C order is b'a' by columns.
    gemm(
        *(cupy.cuda.Device().cublas_handle, right[0], left[0], columns, rows, inner),
        *(one.ctypes.data, b.data.ptr, *right[1:], a.data.ptr, *left[1:]),
        *(zero.ctypes.data, product.data.ptr, columns, rows * columns, count[0] if count else 1),
    )
    return product


def _layout(x: Native) -> tuple[int, int, int] | None:
    """How cuBLAS reads x', if it can: the operation, the leading dimension, the stack's stride."""
    if x.dtype not in (np.float32, np.float64) or not x.size:
        return None
    if any(not 0 <= stride < 2**31 or stride % x.itemsize for stride in x.strides):
        return None
    *steps, down, across = (stride // x.itemsize for stride in x.strides)
    (rows, columns), step = x.shape[-2:], steps[0] if steps else 0
    # The stride of an axis of length 1 means nothing.
    if (across == 1 or columns == 1) and (down >= columns or rows == 1):
        return cublas.CUBLAS_OP_N, max(down, columns), step
    if (down == 1 or rows == 1) and (across >= rows or columns == 1):
        return cublas.CUBLAS_OP_T, max(across, rows), step
    return None


def cholesky(matrix: Native) -> tuple[Native, Native]:
    """The lower factor in float64, and whether it exists, which stays on the device."""
    factor, status = matrix.astype(np.float64, order="C", copy=True), cupy.empty(1, np.int32)
    size, handle = len(factor), cupy.cuda.Device().cusolver_handle
    problem = (handle, cublas.CUBLAS_FILL_MODE_UPPER, size, factor.data.ptr, size)
    length = cusolver.dpotrf_bufferSize(*problem)
    work = cupy.empty(length, np.float64)
    cusolver.dpotrf(*problem, work.data.ptr, length, status.data.ptr)
    # A NaN anywhere reaches the last pivot.
    return cupy.tril(factor), (status[0] == 0) & (factor[-1, -1] > 0)
