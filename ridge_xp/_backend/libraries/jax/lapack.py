"""Batches of LAPACK calls on the CPU that stay on the calling thread.

JAX hands parts of a large batch to its thread pool, and waits for them on a thread of that pool.
Once as many independent batches run as there are cores, all wait for ever. So under `vmap` a batch
goes in chunks that are too small to be shared out.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any, cast

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_batching import custom_vmap

MOST_WORK = 80_000
"""The operations in one chunk."""


@cache
def in_chunks(function: Callable[..., Any], cost: float, **options: Any) -> Callable[..., Any]:
    """`function(matrix, *others, **options)`, which takes about `cost` n³ operations."""
    plain = partial(function, **options)

    def chunked(*arrays: jax.Array) -> Any:
        *batch, n, m = arrays[-1].shape
        count, most = math.prod(batch), max(int(MOST_WORK / (cost * max(n, m) * n * m + 1)), 1)
        if count <= most:
            return plain(*arrays)
        size = max(size for size in range(1, most + 1) if count % size == 0)
        chunks = [x.reshape(-1, size, *x.shape[-2:]) for x in arrays]
        results = lax.map(lambda chunk: plain(*chunk), chunks)
        return jax.tree.map(lambda x: x.reshape(*batch, *x.shape[2:]), results)

    def batched(size: int, mapped: list[bool], *arrays: jax.Array) -> tuple[Any, Any]:
        if mapped[0]:
            pairs = zip(arrays, mapped, strict=True)
            results = stacked(
                *(x if own else jnp.broadcast_to(x, (size, *x.shape)) for x, own in pairs)
            )
        else:
            results = jax.vmap(plain, (None, 0))(*arrays)  # One solve with more columns.
        return results, jax.tree.map(lambda _: True, results)

    stacked = custom_vmap(chunked)
    stacked.def_vmap(batched)
    differentiable: Any = jax.custom_jvp(lambda *arrays: stacked(*arrays))
    differentiable.defjvp(partial(jax.jvp, plain))
    return cast(Callable[..., Any], differentiable)
