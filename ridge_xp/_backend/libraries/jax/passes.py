"""Passes over rows in JAX: loops that do not unroll, and shards that stay on their devices."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.sharding import AxisType, NamedSharding, PartitionSpec

from ...protocols import Array
from ...tree import first_leaf, slice_rows, tree_map
from .rules import close


def _layout(arrays: Any, size: int) -> tuple[int, Array]:
    """The length of the first block, which takes the remainder, and where the others start."""
    n = first_leaf(arrays).shape[0]
    head = (n - 1) % size + 1
    return head, jnp.arange(head, n, size)


def _block(arrays: Any, start: Array, size: int) -> Any:
    return tree_map(partial(lax.dynamic_slice_in_dim, start_index=start, slice_size=size), arrays)


def fold(arrays: Any, step: Callable[..., Any], state: Any, size: int, args: Any) -> Any:
    head, starts = _layout(arrays, size)
    state = step(state, slice_rows(arrays, 0, head), *args)
    if not starts.shape[0]:
        return state
    return lax.scan(lambda s, i: (step(s, _block(arrays, i, size), *args), None), state, starts)[0]


def stack(arrays: Any, function: Callable[..., Any], size: int, args: Any) -> Any:
    head, starts = _layout(arrays, size)
    first = function(slice_rows(arrays, 0, head), *args)
    if not starts.shape[0]:
        return first
    rest = lax.map(lambda i: function(_block(arrays, i, size), *args), starts)
    return tree_map(lambda a, b: jnp.concat([a, b.reshape(-1, *a.shape[1:])]), first, rest)


def stack_evenly(arrays: Any, function: Callable[..., Any], size: int, args: Any) -> Any:
    """`stack` over blocks of one length, so that `function` compiles once. The last two overlap."""
    n = first_leaf(arrays).shape[0]
    if n <= size:
        return function(arrays, *args)
    size = math.ceil(n / math.ceil(n / size))
    starts = jnp.minimum(jnp.arange(0, n, size), n - size)
    blocks = lax.map(lambda i: function(_block(arrays, i, size), *args), starts)
    return tree_map(lambda x: jnp.concat([lax.collapse(x[:-1], 0, 2), x[-1, -n % size :]]), blocks)


@dataclass(frozen=True)
class Shards:
    """The axes of a mesh over which rows are spread."""

    mesh: Any
    axes: tuple[str, ...]

    @classmethod
    def of(cls, arrays: Any) -> "Shards | None":
        x = first_leaf(arrays)
        traced = isinstance(x, jax.core.Tracer)
        sharding = jax.typeof(x).sharding if traced else getattr(x, "sharding", None)
        if not isinstance(sharding, NamedSharding):
            return None
        spread: Any = sharding
        mesh, first = spread.mesh.abstract_mesh, next(iter(spread.spec), None) or ()
        axes: tuple[str, ...] = (first,) if isinstance(first, str) else tuple(first)
        if traced and not axes and x.shape[0] > math.prod(x.shape[1:]):
            # A trace hides how automatic axes are used. For a tall array, rows are the best guess.
            axes = tuple(mesh.auto_axes)
        count = math.prod(mesh.shape[axis] for axis in axes)
        return cls(mesh, axes) if count > 1 and x.shape[0] % count == 0 else None

    def run(self, function: Callable[..., Any], by_row: bool, arrays: Any, *args: Any) -> Any:
        """`function(local rows, *args)` on each device. All agree, unless it is `by_row`."""
        rows, whole = PartitionSpec(self.axes), PartitionSpec()
        closure, fixed = close(lambda *rest: rest, args)
        if AxisType.Explicit in self.mesh.axis_types:
            explicit = tuple(axis for axis in self.axes if axis in self.mesh.explicit_axes)
            arrays = jax.reshard(arrays, NamedSharding(self.mesh, PartitionSpec(explicit or None)))
        return jax.shard_map(
            lambda local, fixed: function(local, *closure(fixed)),
            mesh=self.mesh,
            in_specs=(rows, whole),
            out_specs=rows if by_row else whole,
            check_vma=False,
        )(arrays, fixed)

    def from_device(self, position: Array | int, tree: Any) -> Any:
        """One device's values, on all of them."""
        chosen = lax.axis_index(self.axes) == position
        return lax.psum(tree_map(lambda x: jnp.where(chosen, x, 0), tree), self.axes)


def sum_shards(arrays: Any, shards: Shards, function: Callable[..., Any], *args: Any) -> Any:
    return shards.run(lambda *x: lax.psum(function(*x), shards.axes), False, arrays, *args)


def stack_shards(arrays: Any, shards: Shards, *args: Any) -> Any:
    return shards.run(stack, True, arrays, *args)


def fold_shards(arrays: Any, shards: Shards, step: Any, state: Any, size: int, args: Any) -> Any:
    """The devices take turns, and only the state passes between them."""

    def in_turn(local: Any, state: Any, args: Any) -> Any:
        def turn(position: Array | int, state: Any) -> Any:
            return shards.from_device(position, fold(local, step, state, size, args))

        return lax.fori_loop(1, lax.axis_size(shards.axes), turn, turn(0, state))

    return shards.run(in_turn, False, arrays, state, args)


def heaviest_shard(pair: Any, shards: Shards, function: Callable[..., Any], args: Any) -> Any:
    def choose(local: Any, args: Any) -> Any:
        arrays, weight = local
        total = 1.0 if weight is None else jnp.sum(lax.stop_gradient(weight))
        heaviest = jnp.where(total == lax.pmax(total, shards.axes), lax.axis_index(shards.axes), 0)
        return shards.from_device(lax.pmax(heaviest, shards.axes), function(arrays, *args))

    return shards.run(choose, False, pair, args)
