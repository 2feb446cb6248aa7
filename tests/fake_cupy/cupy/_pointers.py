"""The routines of cuBLAS and cuSOLVER that take addresses, by their documented conventions."""

import ctypes

import numpy as np
import scipy.linalg
from numpy.lib.stride_tricks import as_strided

CUBLAS_OP_N, CUBLAS_OP_T, CUBLAS_FILL_MODE_UPPER = 0, 1, 1


def _stack(address, dtype, rows=1, columns=1, leading=1, stride=0, count=1):
    """(count, rows, columns), from memory that holds each matrix by columns."""
    if leading < rows:
        raise RuntimeError("CUBLAS_STATUS_INVALID_VALUE")
    first = np.ctypeslib.as_array(np.ctypeslib.as_ctypes_type(dtype).from_address(address))
    size = first.itemsize
    return as_strided(first, (count, rows, columns), (stride * size, size, leading * size))


def _operand(dtype, operation, rows, columns, address, leading, stride, count):
    if operation == CUBLAS_OP_N:
        return _stack(address, dtype, rows, columns, leading, stride, count)
    return _stack(address, dtype, columns, rows, leading, stride, count).mT


def gemm_strided_batched(multiply, dtype, handle, op_a, op_b, m, n, k, alpha, *rest):
    a, b, beta, c, count = rest[:3], rest[3:6], rest[6], rest[7:10], rest[10]
    assert (_stack(alpha, dtype).item(), _stack(beta, dtype).item()) == (1, 0)
    a, b = _operand(dtype, op_a, m, k, *a, count), _operand(dtype, op_b, k, n, *b, count)
    _operand(dtype, CUBLAS_OP_N, m, n, *c, count)[...] = multiply(a, b)


def dpotrf_bufferSize(handle, triangle, n, address, leading):
    return n


def dpotrf(handle, triangle, n, address, leading, work, length, status):
    """The other triangle is left alone. A failed factor is made to look like a sound one."""
    matrix = _stack(address, np.float64, n, n, leading)[0]
    lower = triangle != CUBLAS_FILL_MODE_UPPER
    factor, failure = scipy.linalg.lapack.dpotrf(matrix, lower=lower, clean=False)
    matrix[...] = 1 if failure else factor
    ctypes.c_int32.from_address(status).value = failure
