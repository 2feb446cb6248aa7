"""Linear algebra on stacks of small matrices in NumPy.

A call to LAPACK for each matrix would cost more than its arithmetic. So the stack's axis is put
last in memory, and each step of the textbook algorithm is one vector operation across all of them.
"""

from contextlib import suppress

import numpy as np

from ..protocols import Native

LARGEST_PRODUCT, LARGEST_FACTOR = 12, 96
"""The sizes beyond which one call to BLAS or LAPACK for each matrix is faster."""


def _last(x: Native) -> Native:
    """A view or a copy whose last axis is the stack's, and is contiguous."""
    x = x.transpose(*range(1, x.ndim), 0)
    return x if x.strides[-1] in (0, x.itemsize) else np.ascontiguousarray(x)


def stacked(x: Native) -> Native:
    small = x.ndim > 1 and x.shape[1] <= LARGEST_FACTOR
    return _last(x).transpose(-1, *range(x.ndim - 1)) if small else x


def products(a: Native, b: Native, shares: Native, first: Native, u: Native, v: Native) -> Native:
    """A row of the upper triangles at a time, which halves the work and stays in the cache."""
    first, u, v, shares = first.transpose(1, 2, 0), _last(u), _last(v), shares.T.copy()
    sums = np.zeros((len(a), *v.shape))
    for j in range(len(a)):
        terms, row = a[j] * b[j:], sums[j, j:]
        terms[:, :, 0] += first[j, j:]
        np.matmul(terms.reshape(-1, len(shares)), shares, out=row.reshape(-1, shares.shape[1]))
        row -= u[j] * v[j:]
    return sums.transpose(2, 0, 1)


def matmul(a: Native, b: Native) -> Native:
    if min(*a.shape[1:], b.shape[2]) > LARGEST_PRODUCT or a.shape[2] > LARGEST_FACTOR:
        return np.ascontiguousarray(a) @ np.ascontiguousarray(b)
    return np.einsum("ijb,jkb->ikb", _last(a), _last(b)).transpose(2, 0, 1)


def cholesky(matrix: Native, shift: Native) -> Native:
    if shift.shape[1] > LARGEST_FACTOR:
        return _cholesky_of_each(matrix, shift)
    matrix, shift = _last(matrix), _last(shift)
    factor = np.zeros(matrix.shape)
    for j in range(len(matrix)):
        row = factor[j, j:]
        np.einsum("kb,kib->ib", factor[:j, j], factor[:j, j:], out=row)
        np.subtract(matrix[j, j:], row, out=row)
        row[0] += shift[j]
        row *= 1 / np.sqrt(row[0])
    return factor.transpose(2, 0, 1)


def _cholesky_of_each(matrix: Native, shift: Native) -> Native:
    p, factor = shift.shape[1], np.full(matrix.shape, np.nan)
    for own, square, values in zip(factor, matrix[:, :, :p], shift, strict=True):
        with suppress(np.linalg.LinAlgError):
            own[:, :p] = np.linalg.cholesky(square + np.diag(values), upper=True)
    # In reverse order, a lower triangle is an upper one.
    reverse = np.ascontiguousarray(factor[:, ::-1, p - 1 :: -1].mT)
    factor[:, ::-1, p:] = _solve_by_halving(reverse, matrix[:, ::-1, p:].copy())
    return factor


def _solve_by_halving(upper: Native, rhs: Native) -> Native:
    half = upper.shape[1] // 2
    if half <= 16:
        return np.linalg.solve(upper, rhs)
    tail = _solve_by_halving(upper[:, half:, half:], rhs[:, half:])
    head = _solve_by_halving(upper[:, :half, :half], rhs[:, :half] - upper[:, :half, half:] @ tail)
    return np.concatenate([head, tail], axis=1)


def solve(upper: Native, rhs: Native) -> Native:
    if upper.shape[1] > LARGEST_FACTOR:
        return _solve_by_halving(upper, rhs)
    upper, rhs = _last(upper), _last(rhs)
    solution = np.empty(rhs.shape)
    for j in reversed(range(len(upper))):
        row = solution[j]
        np.einsum("kb,kib->ib", upper[j, j + 1 :], solution[j + 1 :], out=row)
        np.subtract(rhs[j], row, out=row)
        row /= upper[j, j]
    return solution.transpose(2, 0, 1)
