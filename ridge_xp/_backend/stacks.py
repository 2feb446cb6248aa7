"""Cholesky factors and triangular solves of a stack of small matrices, a row of all at a time.

The standard's own `cholesky` may refuse a whole stack because one of its matrices fails.
"""

from .protocols import Array, Namespace


def cholesky(xp: Namespace, matrix: Array, shift: Array) -> Array:
    """See `Library.stack_cholesky`."""
    rows, rest, zeros = [], matrix, xp.zeros_like(shift)
    for j in range(shift.shape[1]):
        pivot = xp.sqrt(rest[:, 0, :1] + shift[:, j : j + 1])
        row = rest[:, 0, 1:] / pivot
        rows.append(xp.concat([zeros[:, :j], pivot, row], axis=1))
        rest = rest[:, 1:, 1:] - row[:, : rest.shape[1] - 1, None] * row[:, None, :]
    return xp.stack(rows, axis=1)


def solve(xp: Namespace, upper: Array, rhs: Array) -> Array:
    """See `Library.stack_solve`."""
    rows: list[Array] = []
    for j in reversed(range(upper.shape[1])):
        rows.append(rhs[:, j, :] / upper[:, j, j : j + 1])
        rhs = rhs[:, :j, :] - upper[:, :j, j : j + 1] * rows[-1][:, None, :]
    return xp.stack(rows[::-1], axis=1)
