"""What the array API standard lacks, written for any library that follows it."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import accumulate, pairwise
from typing import Any, NoReturn, TypeVar

import numpy as np

from . import loops, stacks
from .protocols import Array, DType, HostArray, Namespace, Native
from .system.host import host_memory
from .system.progress import track
from .tree import tree_map

S = TypeVar("S")
T = TypeVar("T")

SMALL = 48
"""Up to this size, a call to LAPACK costs more than its arithmetic."""
SHORT_SUM = 1024
"""A float32 sum of this many terms keeps five digits, even if they all round the same way."""
NO_TAIL_GRADIENT = (
    "p-values and intervals have no gradient; differentiate t_statistics or a variance"
)
SECOND_DERIVATIVE = (
    "ridge_xp gives only first derivatives with respect to X, y, sample_weight and "
    "penalty_factor; higher ones work for alpha alone"
)
WORTH_A_WAIT = 2**28
"""The multiplications that a GPU makes in the time that the host takes to read a value from it."""


def _run_rows(width: int, single: bool) -> int:
    """A power of two of rows, enough that the products of runs are small beside the rows."""
    return (1 << round(math.log2(max(2 * width, 256)))) * (1 if single else 2)


def _refuse(_: object, reason: str) -> NoReturn:
    raise NotImplementedError(reason)


class Library:
    """One array library on one device. Subclasses replace what their library does better."""

    name: str
    xp: Namespace
    device: Any
    max_float: DType
    """The widest float on offer, used for sums over blocks and for all small matrices."""
    default_float: DType
    on_gpu = False
    mutable = True
    tiled_from = 16
    """The width from which a matrix product on the CPU adds its terms in short runs."""
    panels = 4
    """A GPU makes a Gram matrix in this many panels, and skips what is below the diagonal."""

    def __init__(self, xp: Any, device: Any) -> None:
        import array_api_extra as xpx

        self.name, self.xp, self.device = xp.__name__, xp, device
        floats = xp.__array_namespace_info__().dtypes(device=device, kind="real floating")
        self.max_float = floats.get("float64", xp.float32)
        self.default_float = xpx.default_dtype(xp, device=device)

    def __str__(self) -> str:
        return f"{self.name} ({self.device})"

    # Arrays

    def asarray(self, value: Any, dtype: DType = None) -> Array:
        """Move a host value, or cast one of this library's arrays."""
        return self.xp.asarray(value, dtype=dtype, device=self.device)

    def constant(self, value: Any) -> Array:
        """A host value in the widest float, which stays readable under tracing."""
        return self.asarray(value, self.max_float)

    def cast(self, x: Array, dtype: DType) -> Array:
        return x if x.dtype == dtype else self.xp.astype(x, dtype)

    def promote(self, x: Array) -> Array:
        return self.cast(x, self.max_float)

    def promote_floats(self, tree: T) -> T:
        single = self.xp.float32
        return tree_map(lambda x: self.promote(x) if x.dtype == single else x, tree)

    def promoted_copy(self, x: Array) -> Array:
        return self.xp.astype(x, self.max_float, copy=True)

    def take_rows(self, x: Array, index: Array) -> Array:
        return self.xp.take(x, index, axis=0)

    def zeros(self, *shape: int, dtype: DType = None) -> Array:
        dtype = self.max_float if dtype is None else dtype
        return self.xp.zeros(shape, dtype=dtype, device=self.device)

    def count(self, value: int) -> Array:
        """Made on the device: sending it there would wait for all the queued work."""
        return self.xp.full((), value, device=self.device)

    def arange(self, stop: int) -> Array:
        return self.xp.arange(stop, device=self.device)

    def eye(self, size: int) -> Array:
        return self.xp.eye(size, dtype=self.max_float, device=self.device)

    def eps(self, dtype: DType) -> float:
        return 2.0**-23 if dtype == self.xp.float32 else 2.0**-52

    def to_host(self, x: Native) -> HostArray:
        return np.from_dlpack(x, device="cpu")

    def adopt(self, x: Array) -> Array:
        """A caller's array as the numerical code needs it."""
        return x

    def is_dense(self, x: Array) -> bool:
        return True

    def expose(self, x: Array) -> Array:
        """A stored array in a form that the caller cannot change the original through."""
        return self.release(x)

    def release(self, x: Array) -> Array:
        """A copy that the caller may write to."""
        return self.xp.asarray(x, copy=True)

    def product_dtype(self, dtype: DType) -> DType:
        """The type to multiply `dtype` data in so that no bits are dropped."""
        return dtype

    def memory(self) -> float:
        """Bytes that an allocation could hope to get."""
        return host_memory()

    def memory_beside(self, tree: Any) -> float:
        """The same, on the device that holds the arrays of `tree`."""
        return self.memory()

    def upload(self, rows: HostArray, dtype: DType) -> Callable[[], Array]:
        """Start sending host rows, cast to a NumPy `dtype`. The result collects them."""
        sent = self.asarray(np.asarray(rows, dtype))
        return lambda: sent

    # Control

    def on_device(self) -> AbstractContextManager[Any]:
        """The part of `scope` that any operation on an array needs."""
        return nullcontext()

    def scope(self) -> AbstractContextManager[Any]:
        """The settings under which all numerical code runs."""
        return np.errstate(all="ignore") if not self.on_gpu else nullcontext()

    def is_traced(self, tree: Any) -> bool:
        """Whether any of these arrays has values that cannot be read."""
        return False

    def is_differentiated(self, tree: Any) -> bool:
        """Whether a derivative may be taken through these arrays, now or by an enclosing call."""
        return False

    def is_mapped(self, tree: Any) -> bool:
        """Whether any of these arrays is seen to differ between the members of a `vmap`."""
        return False

    def known(self, flag: Array) -> bool | None:
        """The value of a scalar condition, or None where tracing hides it."""
        return None if self.is_traced(flag) else bool(flag)

    def shortcut(self, flag: Array, saves: int = 0) -> bool | None:
        """`known`, for a flag that only `saves` multiplications; None if reading it costs more."""
        return None if self.on_gpu and saves < WORTH_A_WAIT else self.known(flag)

    def stop_gradient(self, tree: T) -> T:
        """The same values, as constants for differentiation."""
        return tree

    def add_tangent(self, value: T, function: Callable[..., T], live: Any, *fixed: Any) -> T:
        """`value`, with the derivative of `function(live, *fixed)` by `live` added to its own.

        The function runs only under differentiation, and only once: a second derivative is refused.
        """
        return value

    def forbid_gradient(self, tree: T, reason: str) -> T:
        """The same values, which refuse differentiation."""
        return self.add_tangent(self.stop_gradient(tree), _refuse, tree, reason)

    def without_gradient(self, function: Callable[..., T], reason: str, *args: Any) -> T:
        """`function(*args)`, computed from constants. Its result refuses differentiation."""
        return self.add_tangent(function(*self.stop_gradient(args)), _refuse, args, reason)

    def infinite_slope(self, x: Array) -> Array:
        """Zeros, whose derivative by x is NaN in each entry that is both varied and used."""
        return self.xp.zeros_like(x)

    def recording(self) -> AbstractContextManager[Any]:
        """Settings for work whose result is kept, and so must keep its derivatives."""
        return nullcontext()

    def cond(self, flag: Array, if_true: Callable[[], T], if_false: Callable[[], T]) -> T:
        return if_true() if bool(flag) else if_false()

    def with_fallback(self, flag: Array, cheap: Callable[[], T], costly: Callable[[], T]) -> T:
        """`cond`, for a costly side that `vmap` should skip unless some member needs it."""
        return self.cond(flag, cheap, costly)

    def repeat(
        self, step: Callable[[T], T], state: T, unfinished: Callable[[T], Array], limit: int
    ) -> T:
        for _ in track(range(limit), "step"):
            if not unfinished(state):
                break
            state = step(state)
        return state

    def call(self, function: Callable[..., T], *args: Any) -> T:
        """Run a pure function, compiled where the library compiles."""
        return function(*args)

    def on_host(self, function: Callable[..., Any], *arrays: Array) -> Array:
        """Apply an elementwise NumPy function in float64."""
        values = function(*(np.asarray(self.to_host(x), dtype=np.float64) for x in arrays))
        return self.asarray(np.asarray(values), self.max_float)

    # Passes over rows

    @property
    def block_elements(self) -> int:
        """The size of a block that stays in cache, or that keeps a GPU busy."""
        return 2**26 if self.on_gpu else 2**18

    @property
    def tile_elements(self) -> int:
        """The most that a temporary may hold to keep matrix products efficient."""
        return 2**27 if self.on_gpu else 2**22

    def block_rows(self, width: int) -> int:
        """Rows in a block whose temporaries have `width` columns."""
        efficient = min(1024, self.tile_elements // width)
        # The cap bounds the rounding error of a float32 sum within one block.
        rows = min(max(self.block_elements // width, efficient, 8), self.block_elements // 32)
        # On a GPU, a remainder beside the runs of `inner_products` would double its calls.
        return rows - rows % 2048 if self.on_gpu and rows > 8192 else rows

    def is_sharded(self, arrays: Any) -> bool:
        """Whether the rows are spread over devices, between which they should not move."""
        return False

    def on_one_shard(
        self, function: Callable[..., T], arrays: Any, weight: Native, *args: Any
    ) -> T:
        """`function(arrays, *args)` for the rows of one device: the one with the most weight."""
        return self.call(function, arrays, *args)

    def replicate(self, x: Array) -> Array:
        """All rows on every device."""
        return x

    def fold_rows(
        self, step: Callable[..., T], state: Any, arrays: Any, size: int, *args: Any
    ) -> T:
        """Thread a state, which may start as None, through `step(state, block, *args)` in order."""
        return loops.fold(step, state, arrays, size, args)

    def sum_rows(self, term: Callable[..., T], arrays: Any, size: int, *args: Any) -> T:
        """Add up `term(block, *args)` over blocks, in the widest float."""
        return loops.total(self, term, arrays, size, args)

    def map_rows(self, function: Callable[..., T], arrays: Any, size: int, *args: Any) -> T:
        """Stack `function(block, *args)` along the first axis."""
        return loops.stack(self, function, arrays, size, args)

    def map_problems(self, function: Callable[..., T], arrays: Any, size: int, *args: Any) -> T:
        """`map_rows`, where `size` problems are a full block of work, however small the arrays."""
        return self.map_rows(function, arrays, size, *args)

    def passes_only(self, n: int, width: int) -> AbstractContextManager[Any]:
        """Settings for work that is nearly all in passes over n rows of `width` numbers."""
        return nullcontext()

    def in_threads(
        self, run: Callable[[Iterable[S]], T], steps: Sequence[S], elements: int, unit: str
    ) -> list[T]:
        """`run` on consecutive runs of independent `steps`, side by side where that is faster."""
        return [run(track(steps, unit))]

    # Linear algebra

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
