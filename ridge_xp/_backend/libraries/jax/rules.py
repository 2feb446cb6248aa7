"""How JAX transformations treat our functions: what compiles, differentiates and batches."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, NoReturn

import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap
from jax.custom_derivatives import SymbolicZero

from ...operations.control import SECOND_DERIVATIVE
from ...protocols import Array


class Closure(NamedTuple):
    """A function with those of its arguments that are not arrays. It is hashable."""

    function: Callable[..., Any]
    structure: Any
    static: tuple[Any, ...]

    def __call__(self, arrays: Sequence[Array | None]) -> Any:
        leaves = [fixed if x is None else x for fixed, x in zip(self.static, arrays, strict=True)]
        return self.function(*jax.tree.unflatten(self.structure, leaves))


def close(function: Callable[..., Any], args: Any) -> tuple[Closure, list[Array | None]]:
    leaves, structure = jax.tree.flatten(args)
    arrays = [leaf if isinstance(leaf, jax.Array) else None for leaf in leaves]
    static = tuple(None if isinstance(leaf, jax.Array) else leaf for leaf in leaves)
    return Closure(function, structure, static), arrays


compiled_call = jax.jit(Closure.__call__, static_argnums=0)


def _add_tangent(closure: Closure, n_live: int, value: Any, arrays: list[Array]) -> Any:
    return value


def _add_tangent_tangent(
    closure: Closure, n_live: int, primals: Any, tangents: Any
) -> tuple[Any, Any]:
    (value, arrays), (own, pushes) = jax.tree.map(jnp.asarray, primals), tangents
    arrays = forbid_gradient(SECOND_DERIVATIVE, arrays[:n_live]) + arrays[n_live:]
    moving = {i: x for i, x in enumerate(pushes[:n_live]) if not isinstance(x, SymbolicZero | None)}
    if not moving:
        # Used, so that the refusal is not dropped as dead code before a second derivative.
        one = 1 + jnp.sum(jnp.where(False, arrays[0], 0))
        return value, jax.tree.map(
            lambda x: x if isinstance(x, SymbolicZero) else x * one.astype(x.dtype), own
        )

    def function(live: dict[int, Array]) -> Any:
        return closure([live.get(i, x) for i, x in enumerate(arrays)])

    def add(a: jax.Array, b: jax.Array) -> jax.Array:
        return b.astype(a.dtype) if isinstance(a, SymbolicZero) else a + b.astype(a.dtype)

    extra = jax.jvp(function, ({i: arrays[i] for i in moving},), (moving,))[1]
    return value, jax.tree.map(add, own, extra)


add_tangent = jax.custom_jvp(_add_tangent, nondiff_argnums=(0, 1))
add_tangent.defjvp(_add_tangent_tangent, symbolic_zeros=True)


def _unchanged(reason: str, tree: Any) -> Any:
    return tree


def _refuse(reason: str, *_: Any) -> NoReturn:
    raise NotImplementedError(reason)


forbid_gradient = jax.custom_jvp(_unchanged, nondiff_argnums=(0,))
forbid_gradient.defjvp(_refuse)


def _nan_unless_zero(_: object, x: jax.Array) -> jax.Array:
    return jnp.where(x == 0, x, jnp.nan)


infinite_slope = jax.custom_jvp(lambda x: jnp.zeros_like(x))
# A solve is the one linear operation that may be any function, forwards and backwards.
infinite_slope.defjvps(
    lambda dx, *_: jax.lax.custom_linear_solve(jnp.positive, dx, _nan_unless_zero, symmetric=True)
)


def is_mapped(x: jax.Array) -> bool:
    """Whether a `vmap` maps over x. One that is outside the nearest `jit` cannot be seen."""
    sizes: list[int] = []

    def note(size: int, _batched: object, flags: jax.Array) -> tuple[jax.Array, bool]:
        sizes.append(size)
        return flags, True

    probe = custom_vmap(jnp.logical_not)
    probe.def_vmap(note)
    probe(jnp.isnan(x[:0]))
    return bool(sizes)


throughout = custom_vmap(partial(jnp.all, axis=None))
"""Whether a flag holds for every member of every enclosing `vmap`, as an unbatched value."""
throughout.def_vmap(lambda _size, _batched, flags: (throughout(flags), False))
