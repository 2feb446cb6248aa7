"""Sums of products, Cholesky factors and triangular solves of a stack of small matrices.

The standard's own `cholesky` may refuse a whole stack because one of its matrices fails.
"""

from .protocols import Array, Namespace


def products(
    xp: Namespace, a: Array, b: Array, shares: Array, first: Array, u: Array, v: Array
) -> Array:
    """See `Library.stack_products`."""
    (r, p, q), a, b = first.shape, xp.moveaxis(a, 0, 2), xp.moveaxis(b, 0, 2)
    terms = xp.reshape(a[..., None] * b[:, :, None, :], (r, -1, p * q))
    sums = shares @ terms + shares[:, :1] * xp.reshape(first, (r, 1, p * q))
    return xp.reshape(sums, (-1, p, q)) - u[:, :p, None] * v[:, None, :]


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
