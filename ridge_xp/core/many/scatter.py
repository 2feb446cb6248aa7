"""The means and centred sums of products of many sets of rows, and the union of two such sets.

Every array has a leading axis of problems. The q columns are the p features and then the k targets.
Sums are only ever added, so a row leaves no trace in a problem that does not hold it.
"""

from typing import NamedTuple

from ..._backend import Array, compiled, library_of, tree_map
from ..accuracy import OutOfRangeError, safe_divisor


class Scatter(NamedTuple):
    """The sums of each problem, either as products or `factored`.

    As products, `matrix` is `[X'WX, X'WY]` and `squares` is the diagonal of Y'WY, about the means;
    only its upper triangle need be right.

    Factored, `matrix` is `[R, Z]` with `R'R = X'WX` and `R'Z = X'WY`, and `squares` is what Z
    leaves of that diagonal. Products are fast, and a factor by QR keeps twice the digits.
    """

    weight: Array
    """Σ w"""
    n: Array
    """The rows of positive weight, decayed as their weights are"""
    origin: Array
    """(q,): the means are `origin + offset`, which keeps their digits"""
    offset: Array
    matrix: Array
    """(p, q)"""
    squares: Array
    """(k,)"""
    sizes: Array
    """(q,): the sums of squares that rounding errors are relative to; 0 for a constant column"""

    @property
    def n_features(self) -> int:
        return int(self.matrix.shape[1])

    @property
    def mean(self) -> Array:
        return self.origin + self.offset

    @compiled
    def at(self, index: Array) -> "Scatter":
        return tree_map(lambda x: library_of(x).take_rows(x, index), self)

    def decayed(self, by: Array | float, factored: bool) -> "Scatter":
        """With every weight multiplied by one number, or by one for each problem."""
        by = by + library_of(self).xp.zeros_like(self.weight)
        return self._replace(
            weight=self.weight * by,
            n=self.n * by,
            matrix=self.matrix * (by**0.5 if factored else by)[:, None, None],
            squares=self.squares * by[:, None],
            sizes=self.sizes * by[:, None],
        )

    def recentred(self) -> "Scatter":
        """With the rounded means as the origins."""
        origin = library_of(self).stop_gradient(self.mean)
        return self._replace(origin=origin, offset=self.offset - (origin - self.origin))

    def about_zero(self, factored: bool) -> "Scatter":
        """The sums for a fit with no intercept."""
        zeros = library_of(self).xp.zeros_like(self.origin)
        return _with_row(self, self.weight, self.mean, factored)._replace(
            origin=zeros, offset=zeros
        )


def least_square(like: Array) -> float:
    """The least sum of squares whose own rounding errors do not underflow."""
    library = library_of(like)
    return float(library.xp.finfo(like.dtype).smallest_normal) / library.eps(like.dtype)


@compiled
def in_range(squares: Array, sums: Array) -> Array:
    """Whether the columns' `squares` are finite, and vanish only where their `sums` do."""
    least = least_square(squares)
    usable = (squares < 1 / least) & ((squares > least) | ((sums == 0) & (squares == 0)))
    return library_of(squares).xp.all(usable)


def require_in_range(usable: Array) -> None:
    if library_of(usable).known(usable) is False:
        raise OutOfRangeError


def diagonal(matrix: Array) -> Array:
    """(p,): of the square part of each (p, q) matrix."""
    return library_of(matrix).xp.linalg.diagonal(matrix[:, :, : matrix.shape[1]])


def column_squares(matrix: Array) -> Array:
    return library_of(matrix).row_dots(matrix.mT, matrix.mT)


@compiled
def of_rows(X: Array, Y: Array, weight: Array | None, factored: bool) -> Scatter:
    """From (problems, rows, columns) arrays and (problems, rows) weights.

    The origin is the heaviest row, so it is near the mean and a constant column is exactly 0.
    """
    library, (problems, rows, p) = library_of(X), X.shape
    xp, parts = library.xp, [library.promote(X), library.promote(Y)]
    if weight is None:
        w, origins = library.zeros(1, 1, rows) + 1, [x[:, :1, :] for x in parts]
        total = count = library.zeros(problems) + rows
    else:
        w, heaviest = weight[:, None, :], xp.argmax(weight, axis=1)[:, None, None]
        origins = [xp.take_along_axis(x, heaviest, axis=1) for x in parts]
        total, count = xp.sum(weight, axis=1), xp.sum(library.promote(weight > 0), axis=1)
    divisor = safe_divisor(total)[:, None, None]
    if factored or library.max_float == xp.float32:
        origins = [o + w @ (x - o) / divisor for x, o in zip(parts, origins, strict=True)]
    origins = library.stop_gradient(origins)
    X, Y = (x - o for x, o in zip(parts, origins, strict=True))
    origin, sums = (xp.concat(x, axis=2)[:, 0, :] for x in (origins, [w @ X, w @ Y]))
    offset = sums / divisor[:, 0, :]
    if factored:
        block = (xp.concat([X, Y], axis=2) - offset[:, None, :]) * xp.sqrt(w.mT)
        return Scatter(total, count, origin, offset, *_triangle(block, p), column_squares(block))
    WX, WY = (X, Y) if weight is None else (X * w.mT, Y * w.mT)
    products = xp.concat([WX.mT @ X, X.mT @ WY], axis=2)
    sizes = xp.concat([diagonal(products), library.row_dots(WY.mT, Y.mT)], axis=1)
    products -= sums[:, :p, None] * offset[:, None, :]
    squares = sizes[:, p:] - sums[:, p:] * offset[:, p:]
    return Scatter(total, count, origin, offset, products, squares, sizes)


def _triangle(block: Array, p: int) -> tuple[Array, Array]:
    """`[R, Z]` from the QR factorisation of the first p columns, and the squares that it leaves."""
    library, (problems, rows, q) = library_of(block), block.shape
    xp, Y = library.xp, block[:, :, p:]
    Q, R = xp.linalg.qr(block[:, :, :p])
    Z, missing = Q.mT @ Y, library.zeros(problems, max(p - rows, 0), q)
    return xp.concat([xp.concat([R, Z], axis=2), missing], axis=1), column_squares(Y - Q @ Z)


def _with_row(scatter: Scatter, weight: Array, row: Array, factored: bool) -> Scatter:
    """Add one weighted row to the sums. A factor may have more than p rows before that."""
    xp, p = library_of(row).xp, row.shape[1] - scatter.squares.shape[1]
    weighted = row * weight[:, None]
    if factored:
        last = (row * xp.sqrt(weight)[:, None])[:, None, :]
        matrix, squares = _triangle(xp.concat([scatter.matrix, last], axis=1), p)
    else:
        matrix, squares = weighted[:, :p, None] * row[:, None, :], (weighted * row)[:, p:]
        matrix += scatter.matrix
    sizes = scatter.sizes + weighted * row
    return scatter._replace(matrix=matrix, squares=scatter.squares + squares, sizes=sizes)


@compiled
def union(a: Scatter, b: Scatter, factored: bool) -> Scatter:
    """The sums of both sets of rows, by the update of Chan, Golub and LeVeque."""
    xp, weight = library_of(a).xp, a.weight + b.weight
    origin = xp.where((a.weight >= b.weight)[:, None], a.origin, b.origin)
    first, second = (x.origin - origin + x.offset for x in (a, b))
    shares = [x.weight / safe_divisor(weight) for x in (a, b)]
    both = Scatter(
        weight,
        a.n + b.n,
        origin,
        shares[0][:, None] * first + shares[1][:, None] * second,
        xp.concat([a.matrix, b.matrix], axis=1) if factored else a.matrix + b.matrix,
        a.squares + b.squares,
        a.sizes + b.sizes,
    )
    return _with_row(both, a.weight * shares[1], second - first, factored).recentred()
