"""JAX: compiled steps, loops that do not unroll, and branches on traced values."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ...base import Library
from ...operations.control import NO_TAIL_GRADIENT
from ...protocols import Array, DType, HostArray
from ...segments import sum_by_label
from ...system.host import host_memory
from ...tree import add_trees
from ..overlay import Overlay
from . import passes, rules
from .lapack import in_chunks
from .passes import Shards

T = TypeVar("T")


class JaxLibrary(Library):
    """New arrays are left uncommitted, so that they follow the data to its device."""

    mutable = False

    def __init__(self) -> None:
        self.name, self.device = "jax", None
        self.on_gpu = jax.default_backend() != "cpu"
        names = ("eigh", "eigvalsh", "qr", "solve", "svd")
        own = {name: partial(self._lapack, getattr(jnp.linalg, name), 30) for name in names}
        self.xp = Overlay(jnp, linalg=Overlay(jnp.linalg, **own))

    def __str__(self) -> str:
        return f"jax ({jax.default_backend()})"

    @property
    def max_float(self) -> DType:
        return jax.dtypes.canonicalize_dtype(np.float64)

    @property
    def default_float(self) -> DType:
        return self.max_float

    def constant(self, value: Any) -> Array:
        with jax.ensure_compile_time_eval():
            return super().constant(value)

    def to_host(self, x: Array) -> HostArray:
        return np.asarray(x)

    def release(self, x: Array) -> Array:
        return x

    def memory(self) -> float:
        return self.memory_beside(None)

    def memory_beside(self, tree: Any) -> float:
        arrays = [x for x in jax.tree.leaves(tree) if isinstance(x, jax.Array)]
        if not arrays or self.is_traced(arrays):
            with jax.ensure_compile_time_eval():
                arrays = [jnp.zeros(())]  # It is made on the default device.
        return min(_free_bytes(device) for x in arrays for device in x.sharding.addressable_devices)

    def scope(self) -> AbstractContextManager[Any]:
        # The default on recent GPUs is TF32, which keeps ten bits.
        return cast(AbstractContextManager[Any], jax.default_matmul_precision("highest"))

    def is_traced(self, tree: Any) -> bool:
        return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))

    # A trace does not show whether `grad` will be applied to it later.
    is_differentiated = is_traced

    def is_mapped(self, tree: Any) -> bool:
        return any(rules.is_mapped(x) for x in jax.tree.leaves(tree) if self.is_traced(x))

    def stop_gradient(self, tree: T) -> T:
        def held(x: Any) -> Any:
            # Outside `jit`, what lies under a tracer may be the caller's NumPy array.
            return jnp.asarray(lax.stop_gradient(x)) if isinstance(x, jax.core.Tracer) else x

        return cast(T, jax.tree.map(held, tree))

    def add_tangent(self, value: T, function: Callable[..., T], live: Any, *fixed: Any) -> T:
        if not self.is_differentiated(live):
            return value
        closure, arrays = rules.close(function, (live, *fixed))
        return cast(T, rules.add_tangent(closure, len(jax.tree.leaves(live)), value, arrays))

    def forbid_gradient(self, tree: T, reason: str) -> T:
        return cast(T, rules.forbid_gradient(reason, tree)) if self.is_traced(tree) else tree

    def infinite_slope(self, x: Array) -> jax.Array:
        return cast(jax.Array, rules.infinite_slope(x))

    def cond(self, flag: Array, if_true: Callable[[], T], if_false: Callable[[], T]) -> T:
        if self.is_traced(flag):
            return cast(T, lax.cond(flag, if_true, if_false))
        return super().cond(flag, if_true, if_false)

    def with_fallback(self, flag: Array, cheap: Callable[[], T], costly: Callable[[], T]) -> T:
        if not self.is_traced(flag):
            return super().cond(flag, cheap, costly)
        # `vmap` would turn a plain branch on each member's flag into running both sides.
        value = cheap()

        def mended() -> Any:
            return jax.tree.map(partial(jnp.where, flag), value, costly())

        return cast(T, lax.cond(rules.throughout(flag), lambda: value, mended))

    def repeat(
        self, step: Callable[[T], T], state: T, unfinished: Callable[[T], Array], limit: int
    ) -> T:
        def more(pair: tuple[jax.Array, T]) -> jax.Array:
            return (pair[0] < limit) & unfinished(pair[1])

        return cast(T, lax.while_loop(more, lambda x: (x[0] + 1, step(x[1])), (0, state))[1])

    def call(self, function: Callable[..., T], *args: Any) -> T:
        return cast(T, rules.compiled_call(*rules.close(function, args)))

    def on_host(self, function: Callable[..., Any], *arrays: Array) -> jax.Array:
        if not self.is_traced(arrays):
            return super().on_host(function, *arrays)
        arrays = tuple(jnp.broadcast_arrays(*self.forbid_gradient(arrays, NO_TAIL_GRADIENT)))
        # Sent as raw words: the callback's thread does not see a `jax.enable_x64` context.
        wide, shape = self.max_float, arrays[0].shape
        words = [jnp.asarray(x, wide)[..., None].view(np.uint32) for x in arrays]

        def callback(*words: Array) -> Array:
            values = (np.ascontiguousarray(x).view(wide).astype(np.float64) for x in words)
            return np.ascontiguousarray(function(*values), dtype=wide).view(np.uint32)

        result = jax.ShapeDtypeStruct(words[0].shape, np.uint32)
        answer = jax.pure_callback(callback, result, *words, vmap_method="broadcast_all")
        return answer.view(wide).reshape(shape)

    def is_sharded(self, arrays: Any) -> bool:
        return Shards.of(arrays) is not None

    def on_one_shard(self, function: Callable[..., T], arrays: Any, weight: Array, *args: Any) -> T:
        shards = Shards.of(arrays)
        if shards is None:
            return self.call(function, arrays, *args)
        return cast(T, self.call(passes.heaviest_shard, (arrays, weight), shards, function, args))

    def replicate(self, x: Array) -> jax.Array:
        if not isinstance(x, jax.Array):
            return x
        sharding = jax.typeof(x).sharding
        whole = sharding.update(spec=jax.P())
        return jax.reshard(x, whole) if any(sharding.spec) else x

    def fold_rows(
        self, step: Callable[..., T], state: Any, arrays: Any, size: int, *args: Any
    ) -> T:
        shards = Shards.of(arrays)
        if shards is None:
            return cast(T, self.call(passes.fold, arrays, step, state, size, args))
        return cast(T, self.call(passes.fold_shards, arrays, shards, step, state, size, args))

    def sum_rows(self, term: Callable[..., T], arrays: Any, size: int, *args: Any) -> T:
        shards = Shards.of(arrays)
        if shards is None:
            return cast(T, self.fold_rows(_add_term, None, arrays, size, term, *args))
        return cast(T, self.call(passes.sum_shards, arrays, shards, _local_sum, term, size, args))

    def map_rows(self, function: Callable[..., T], arrays: Any, size: int, *args: Any) -> T:
        shards = Shards.of(arrays)
        if shards is None:
            return cast(T, self.call(passes.stack, arrays, function, size, args))
        return cast(T, self.call(passes.stack_shards, arrays, shards, function, size, args))

    def map_problems(self, function: Callable[..., T], arrays: Any, size: int, *args: Any) -> T:
        if self.is_sharded(arrays):
            return self.map_rows(function, arrays, size, *args)
        return cast(T, self.call(passes.stack_evenly, arrays, function, size, args))

    def cholesky(self, matrix: Array) -> tuple[Array, Array]:
        factor = self._lapack(lax.linalg.cholesky, 1 / 3, matrix, symmetrize_input=False)
        return factor, jnp.all(jnp.diagonal(factor) > 0)

    def solve_lower(self, lower: Array, rhs: Array, transpose: bool = False) -> Any:
        options = {"left_side": True, "lower": True, "transpose_a": transpose}
        return self._lapack(lax.linalg.triangular_solve, 1, lower, rhs, **options)

    def solve_positive(self, matrix: Array, rhs: Array) -> Any:
        # The derivative is one more solve with the same factor.
        lower = self.cholesky(lax.stop_gradient(matrix))[0]

        def solve(_: object, rhs: Array) -> Any:
            return self.solve_lower(lower, self.solve_lower(lower, rhs), True)

        return lax.custom_linear_solve(partial(jnp.matmul, matrix), rhs, solve, symmetric=True)

    def stack_cholesky(self, matrix: Array, shift: Array) -> Array:
        p = shift.shape[-1]
        lower = self.cholesky(matrix[..., :p] + self.eye(p) * shift[..., None])[0]
        return self.xp.concat([lower.mT, self.solve_lower(lower, matrix[..., p:])], axis=-1)

    def stack_solve(self, upper: Array, rhs: Array) -> Any:
        return self.solve_lower(upper.mT, rhs, True)

    def graded_svd(self, matrix: Array) -> tuple[Array, Array, Array]:
        options = {"full_matrices": False, "algorithm": lax.linalg.SvdAlgorithm.QR}
        left, values, right = self._lapack(lax.linalg.svd, 30, matrix, **options)
        return left, values, right

    def segment_sum(self, values: Array, scale: Array, labels: Array, count: int) -> Array:
        return sum_by_label(self, _add_at, scale[..., None] * values, labels, count)

    def _lapack(
        self, function: Callable[..., Any], cost: float, *arrays: Any, **options: Any
    ) -> Any:
        if self.on_gpu or not self.is_traced(arrays):
            return function(*arrays, **options)
        return in_chunks(function, cost, **options)(*arrays)


def _add_at(sums: jax.Array, labels: Array, terms: Array) -> jax.Array:
    return sums.at[..., labels, :].add(terms)


def _free_bytes(device: Any) -> float:
    if device.platform == "cpu":
        return host_memory()
    # Some allocators keep no statistics, and then the device's capacity is all that is known.
    stats = device.memory_stats() or {}
    limit = stats.get("bytes_limit") or getattr(device, "device_memory_bytes_limit", math.inf)
    return float(limit - stats.get("bytes_in_use", 0))


def _add_term(total: Any, block: Any, term: Callable[..., Any], *args: Any) -> Any:
    part = term(block, *args)
    return JAX.promote_floats(part) if total is None else add_trees(total, part)


def _local_sum(arrays: Any, term: Callable[..., Any], size: int, args: Any) -> Any:
    return JAX.sum_rows(term, arrays, size, *args)


JAX = JaxLibrary()
