"""`Library`: what the array API standard lacks, written for any library that follows it.

The linear algebra is here, and the rest is in `operations`.
"""

import math
from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from . import stacks
from .operations.passes import Passes
from .protocols import Array

SMALL = 48
"""Up to this size, a call to LAPACK costs more than its arithmetic."""
SHORT_SUM = 1024
"""A float32 sum of this many terms keeps five digits, even if they all round the same way."""


def _run_rows(width: int, single: bool) -> int:
    """A power of two of rows, enough that the products of runs are small beside the rows."""
    return (1 << round(math.log2(max(2 * width, 256)))) * (1 if single else 2)


class Library(Passes):
    """One array library on one device. Subclasses replace what their library does better."""

    tiled_from = 16
    """The width from which a matrix product on the CPU adds its terms in short runs."""
    efficient_stack = 256
    """How many small matrices make the operations on a stack of them efficient."""
    panels = 4
    """A GPU makes a Gram matrix in this many panels, and skips what is below the diagonal."""

    def column_dots(self, a: Array, b: Array) -> Array:
        """The sum of `a * b` over the first axis."""
        return self.xp.sum(a * b, axis=0)

    def row_dots(self, a: Array, b: Array) -> Array:
        """The sum of `a * b` over the last axis."""
        return self.xp.sum(a * b, axis=-1)

    def elementwise(self, operation: Callable[..., Array], matrix: Array, other: Array) -> Array:
        """`operation(matrix, other)`, for a (p,) row or an (n, 1) column, in the matrix's order."""
        return operation(matrix, other)

    def matmul(self, a: Array, b: Array) -> Array:
        """`a @ b` for two matrices or two equal stacks, which may be views of larger arrays."""
        return a @ b

    def inner_products(self, a: Array, b: Array, run: int | None = None) -> Array:
        """`a' b` for blocks of rows, summed in runs of about `run` rows where that helps.

        A long float32 sum drifts where values repeat, unless the library's own kernel cuts it up.
        On a GPU the runs also keep every core busy on a product that has few entries.
        """
        xp, (n, width) = self.xp, b.shape
        single, thinner = a.dtype == xp.float32, min(a.shape[1], width)
        if self.on_gpu:
            cut = single or run is not None or (thinner < 128 and self._are_long(a, b))
        else:
            cut = single and thinner < self.tiled_from
        run = run or _run_rows(thinner, single)
        if not cut or n < 2 * run:
            return self.matmul(a.T, b)
        whole = n // run * run
        left, right = (xp.reshape(x[:whole, :], (-1, run, x.shape[1])) for x in (a, b))
        # Transposing the narrower operand is the faster way round.
        flip = width < a.shape[1]
        runs = self.matmul(right.mT, left) if flip else self.matmul(left.mT, right)
        total = xp.sum(runs, axis=0, dtype=self.max_float)
        total = total.T if flip else total
        return total if whole == n else total + self.matmul(a[whole:, :].T, b[whole:, :])

    def _are_long(self, *blocks: Array) -> bool:
        """Whether a product of these blocks is worth cutting into views, each a call to the GPU."""
        dense = self.mutable and not any(hasattr(x, "library") for x in blocks)
        return dense and max(math.prod(x.shape) for x in blocks) >= self.block_elements // 8

    def cross_products(self, X: Array, *others: Array) -> tuple[Array, ...]:
        """`X'X`, and then `X' other` for each of the `others`."""
        if not (self.on_gpu and self._are_long(X)):
            return tuple([self.inner_products(X, other) for other in (X, *others)])
        edges = [0, *accumulate(other.shape[1] for other in others)]
        if not 0 < edges[-1] <= X.shape[1]:
            return self._gram(X), *(self.inner_products(X, other) for other in others)
        # A thin product takes as long as reading X, so they are made as one.
        joint = self.inner_products(X, self.xp.concat(others, axis=1))
        return self._gram(X), *(joint[:, start:stop] for start, stop in pairwise(edges))

    def _gram(self, X: Array) -> Array:
        """`X'X` from the blocks on and above its diagonal: with four panels, 5/8 of the work."""
        p, strips = X.shape[1], list[Array]()
        width, run = 128 * -(-p // (128 * self.panels)), _run_rows(p, X.dtype == self.xp.float32)
        for start in range(0, p, width):
            stop = min(start + width, p)
            own = self.inner_products(X[:, start:stop], X[:, start:], run)
            strips.append(self.xp.concat([*(x[:, start:stop].T for x in strips), own], axis=1))
        return self.xp.concat(strips)

    def add_diagonal(self, matrix: Array, values: Array) -> Array:
        return matrix + self.eye(matrix.shape[0]) * values

    def cholesky(self, matrix: Array) -> tuple[Array, Array]:
        """The lower factor and whether it exists. A failed factor holds anything."""
        try:
            factor = self.xp.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            return matrix, self.asarray(False)
        return factor, self.xp.all(self.xp.linalg.diagonal(factor) > 0)

    def solve_lower(self, lower: Array, rhs: Array, transpose: bool = False) -> Array:
        """Solve `L x = rhs`, or `L' x = rhs`, by halving.

        SciPy's solver is avoided: it wakes a second BLAS thread pool that then competes with
        NumPy's, which made a fit at 1,000 columns twice as slow.
        """
        size = lower.shape[0]
        if size <= SMALL:
            triangle = lower.T if transpose else lower
            if rhs.shape[1] > size:
                return self.xp.linalg.inv(triangle) @ rhs
            return self.xp.linalg.solve(triangle, rhs)
        half = size // 2
        top, corner, bottom = lower[:half, :half], lower[half:, :half], lower[half:, half:]
        if transpose:
            tail = self.solve_lower(bottom, rhs[half:, :], True)
            head = self.solve_lower(top, rhs[:half, :] - corner.T @ tail, True)
        else:
            head = self.solve_lower(top, rhs[:half, :])
            tail = self.solve_lower(bottom, rhs[half:, :] - corner @ head)
        return self.xp.concat([head, tail])

    def solve_positive(self, matrix: Array, rhs: Array) -> Array:
        """For a matrix that is known to be positive definite."""
        if matrix.shape[0] <= 4 * SMALL and self.mutable and not self.on_gpu:
            return self.xp.linalg.solve(matrix, rhs)
        lower = self.cholesky(matrix)[0]
        return self.solve_lower(lower, self.solve_lower(lower, rhs), True)

    def stacked(self, x: Array) -> Array:
        """The same stack of small arrays, laid out as this library works on it fastest."""
        return x

    def stack_products(
        self, a: Array, b: Array, shares: Array, first: Array, u: Array, v: Array
    ) -> Array:
        """m weighted sums of the outer products in each of r sets, as an (r m, p, q) stack.

            Σₑ shares[i, e] a[:, s, e] b[:, s, e]' + shares[i, 0] first[s] − u[j, :p] v[j]'

        is matrix `j = s m + i`. What is below its diagonal may hold any finite values.
        """
        return stacks.products(self.xp, a, b, shares, first, u, v)

    def stack_matmul(self, a: Array, b: Array) -> Array:
        """`a @ b` for two stacks of small matrices."""
        return a @ b

    def stack_cholesky(self, matrix: Array, shift: Array) -> Array:
        """`[R, R⁻ᵀB]` for each `[A, B]` of a stack, where R is upper and `R'R = A + diag(shift)`.

        Where there is no such R, its diagonal is not all positive. The others are unaffected.
        """
        return stacks.cholesky(self.xp, matrix, shift)

    def stack_solve(self, upper: Array, rhs: Array) -> Array:
        """Solve `R x = rhs` for each upper triangle of a stack."""
        return stacks.solve(self.xp, upper, rhs)

    def svd(self, matrix: Array) -> tuple[Array, Array, Array]:
        left, values, right = self.xp.linalg.svd(matrix, full_matrices=False)
        return left, values, right

    def graded_svd(self, matrix: Array) -> tuple[Array, Array, Array]:
        """A thin SVD by QR iteration, which keeps the small singular values of a graded matrix.

        The usual divide-and-conquer driver is accurate only relative to the largest.
        """
        from scipy.linalg import svd

        factors = svd(self.to_host(matrix), full_matrices=False, lapack_driver="gesvd")
        left, values, right = (self.asarray(factor) for factor in factors)
        return left, values, right

    def csr_matrix(self, parts: tuple[Array, Array, Array], shape: tuple[int, int]) -> Any:
        raise ValueError(
            f"the model keeps sparse rows, which {self.name} cannot hold; use 'numpy' or 'cupy'"
        )

    def segment_sum(self, values: Array, scale: Array, labels: Array, count: int) -> Array:
        """Sum rows by label: (n, c) `values` times (..., n) `scale` gives (..., count, c).

        The sums are in the widest float, since a long float32 sum drifts where values repeat.
        """
        from scipy.sparse import csc_array

        # One sparse product, with a copy of the labels for each set of scales.
        scales = self.to_host(scale).reshape(-1, values.shape[0]).T
        n, sets = scales.shape
        codes = self.to_host(labels)
        if scales.dtype == np.float32 and np.bincount(codes, minlength=1).max() > SHORT_SUM:
            scales = scales.astype(np.float64)
        slots = codes[:, None] + count * np.arange(sets)
        entries = (scales.ravel(), slots.ravel(), sets * np.arange(n + 1))
        sums = csc_array(entries, shape=(sets * count, n)) @ self.to_host(values)
        return self.asarray(sums.reshape(*scale.shape[:-1], count, -1), self.max_float)
