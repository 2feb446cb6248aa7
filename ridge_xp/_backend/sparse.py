"""SciPy's and CuPy's sparse matrices, with the few operations that centred rows need."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from .base import Library
from .lazy import LazyMatrix, load
from .lookup import library_of
from .protocols import DType, Native
from .tree import tree_map

DENSE_SHARE = 0.04
"""Above this share of stored entries, dense blocks multiply faster than sparse ones."""
MOST_TERMS = 2**27
"""Of one sparse product on a GPU. cuSPARSE holds them all, and has given zeros for billions."""


class Sparse(LazyMatrix):
    """`matrix − outer(left, right)`: centring is kept apart, so that it fills in no zeros.

    Operations never change `matrix`, and products come out dense.
    """

    def __init__(
        self, matrix: Any, left: Native = None, right: Native = None, weight: Native = None
    ) -> None:
        self.matrix, self.left, self.right, self.weight = matrix, left, right, weight
        self.shape, self.dtype = matrix.shape, matrix.dtype

    def __reduce__(self) -> tuple[Any, ...]:
        return Sparse, (self.matrix, self.left, self.right)

    @property
    def library(self) -> Library:  # type: ignore[override]
        return library_of(self.matrix.data)

    @property
    def row_entries(self) -> int:
        """How many entries a row stores on average, rounded up."""
        return int(self.matrix.nnz // self.shape[0]) + 1

    @property
    def block_rows(self) -> int:
        """Enough to pay for adding a value for every column to a total, in shares that are even."""
        least = max(2 * self.library.block_elements, 4 * self.shape[1])
        blocks = 2 ** max((int(self.matrix.nnz) // least).bit_length() - 1, 0)
        return int(-(-self.shape[0] // blocks))

    @cached_property
    def csr(self) -> Any:
        return self.matrix.tocsr()

    @cached_property
    def T(self) -> "Sparse":
        return Sparse(self.matrix.T, self.right, self.left)

    def _like(self, data: Native, indices: Native, starts: Native) -> Any:
        shape = starts.shape[0] - 1, self.shape[1]
        return self.library.csr_matrix((data, indices, starts), shape)

    def _holding(self, data: Native) -> Any:
        return self._like(data, self.csr.indices, self.csr.indptr)

    def _placed(self, values: Native, columns: Native) -> Any:
        """Dense `values` as the given columns of a matrix that is otherwise empty."""
        xp, (n, count) = self.library.xp, values.shape
        starts = count * xp.arange(n + 1)
        return self._like(xp.reshape(values, (-1,)), xp.tile(columns, (n,)), starts)

    def moved(self, target: Library) -> "Sparse":
        parts = (self.csr.data, self.csr.indices, self.csr.indptr, self.left, self.right)
        copies = tree_map(lambda x: target.asarray(self.library.to_host(x).copy()), parts)
        return Sparse(target.csr_matrix(copies[:3], self.shape), *copies[3:])

    def load(self) -> Native:
        dense = self.matrix.toarray()
        return dense if self.left is None else dense - self.left[:, None] * self.right

    def astype(self, dtype: DType, copy: bool = False) -> "Sparse":
        if dtype == self.dtype and not copy:
            return self
        matrix = self._like(self.csr.data.astype(dtype), *self._pattern(copy))
        return Sparse(matrix, self.left, self.right, self.weight)

    def _pattern(self, copy: bool) -> tuple[Native, Native]:
        indices, starts = self.csr.indices, self.csr.indptr
        return (indices.copy(), starts.copy()) if copy else (indices, starts)

    def __getitem__(self, key: Any) -> "Sparse":
        """Whole rows, by slice or by number."""
        rows = key[0] if isinstance(key, tuple) else key
        left, weight = (x if x is None else x[rows] for x in (self.left, self.weight))
        if not isinstance(rows, slice):
            return Sparse(self.csr[rows], left, self.right, weight)
        start, stop, _ = rows.indices(self.shape[0])
        starts = self.csr.indptr[start : stop + 1]
        entries = slice(int(starts[0]), int(starts[-1]))
        matrix = self._like(self.csr.data[entries], self.csr.indices[entries], starts - starts[0])
        return Sparse(matrix, left, self.right, weight)

    @cached_property
    def _crowded(self) -> Native:
        """Columns with an entry in most rows, by weight. Only there can centring cancel digits."""
        library = self.library
        weight = library.zeros(self.shape[0]) + 1 if self.weight is None else self.weight
        stored = self._column_sums(library.xp.ones_like, library.promote(weight))
        return library.xp.nonzero(2 * stored > library.xp.sum(weight))[0]

    def _column_sums(self, function: Callable[[Native], Native], weight: Native) -> Native:
        """Of a function of each stored entry, a block at a time."""

        def term(block: tuple[Sparse, Native]) -> Native:
            return block[0]._holding(function(block[0].csr.data)).T @ block[1]

        return self.library.sum_rows(term, (self, weight), self.block_rows)

    def __sub__(self, other: Native) -> Any:
        """Take a vector from each row, before any weighting. Less a matrix, it is dense."""
        if other.ndim == 2:
            return self.load() - other
        if not other.any():
            return self
        xp, matrix, crowded = self.library.xp, self.csr, self._crowded
        rest: Native = xp.astype(other, self.dtype, copy=True)
        if crowded.shape[0]:
            values = xp.broadcast_to(rest[crowded], (self.shape[0], crowded.shape[0]))
            matrix = matrix - self._placed(values, crowded)
            rest[crowded] = 0
        ones = xp.ones(self.shape[0], dtype=self.dtype)
        result = Sparse(matrix, ones, rest if self.right is None else rest + self.right)
        result._crowded = crowded
        return result

    def __mul__(self, factor: Native) -> "Sparse":
        """Scale the rows by an (n, 1) factor, or the columns by a (p,) one."""
        xp, csr, left, right = self.library.xp, self.csr, self.left, self.right
        if factor.ndim == 2:
            by_entry = xp.repeat(factor[:, 0], xp.diff(csr.indptr))
            left = left if left is None else left * factor[:, 0]
        else:
            by_entry = factor[csr.indices]
            right = right if right is None else right * factor
        return Sparse(self._holding(csr.data * by_entry), left, right)

    def __matmul__(self, other: Any) -> Native:
        if isinstance(other, Sparse):
            return self._times_sparse(other)
        if isinstance(other, LazyMatrix):
            return NotImplemented
        product = self.matrix @ other
        if self.left is not None:
            product -= (self.left if other.ndim == 1 else self.left[:, None]) * (self.right @ other)
        return product

    def __rmatmul__(self, other: Native) -> Native:
        if other.ndim == 2 and other.shape[0] > 1:
            return (self.T @ other.T).T
        return self.library.sum_rows(_transposed_times, (self, other.T), self.block_rows).T

    def _times_sparse(self, other: "Sparse") -> Native:
        inner, width = other.shape
        if self.matrix.nnz > DENSE_SHARE * self.shape[0] * inner:
            step = max(self.library.block_rows(self.shape[0] + width), min(self.shape[0], width))
            blocks = (slice(start, start + step) for start in range(0, inner, step))
            return sum(load(self.T[block]).T @ load(other[block]) for block in blocks)
        if self.library.on_gpu and inner > 1 and self._terms(other) > MOST_TERMS:
            halves = slice(inner // 2), slice(inner // 2, inner)
            return sum(self.T[half].T @ other[half] for half in halves)
        product = (self.csr @ other.csr).toarray()
        if other.left is not None:
            product -= (self.matrix @ other.left)[:, None] * other.right
        if self.left is not None:
            product -= self.left[:, None] * (self.right @ other)
        return product

    def _terms(self, other: "Sparse") -> int:
        xp = self.library.xp
        return int(xp.sum(xp.diff(other.csr.indptr)[self.csr.indices], dtype=xp.int64))

    def squared_norms(self) -> Native:
        """Of the columns."""
        squares = self._column_sums(self.library.xp.square, self.library.zeros(self.shape[0]) + 1)
        if self.left is None:
            return squares
        cross = self._column_sums(lambda x: x, self.left)
        return squares + self.right * (self.right * (self.left @ self.left) - 2 * cross)

    def extended(self, values: Native, columns: Native) -> "Sparse":
        """With more rows, which hold dense `values` in the ascending `columns` and nothing else."""
        xp, top, bottom = self.library.xp, self.csr, self._placed(values, columns)
        starts = xp.concat([top.indptr, xp.astype(bottom.indptr[1:], xp.int64) + top.nnz])
        pairs = ((top.data, bottom.data), (top.indices, bottom.indices))
        matrix = self._like(*(xp.concat(pair) for pair in pairs), starts)  # type: ignore[call-arg]
        if self.left is None:
            return Sparse(matrix)
        return Sparse(matrix, xp.concat([self.left, xp.zeros_like(values[:, 0])]), self.right)


def _transposed_times(block: tuple[Sparse, Native]) -> Native:
    return block[0].T @ block[1]


def squared_norms(x: Any) -> Native:
    """Of the columns of a dense or sparse matrix."""
    return x.squared_norms() if isinstance(x, Sparse) else library_of(x).column_dots(x, x)
