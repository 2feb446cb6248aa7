"""Puts the answers of the careful route in place of those that the fast route cannot vouch for."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from ..._backend import Array, Indices, compiled, library_of, tree_map

T = TypeVar("T")


def by_problem(flags: Array, like: Array) -> Array:
    """One value for each problem, shaped to broadcast against `like`."""
    return flags[(..., *[None] * (like.ndim - 1))]


def replace_untrusted(values: T, trusted: Array, careful: Callable[[Indices], T]) -> T:
    """`values`, with those of `careful(problem numbers)` where they are not `trusted`.

    Under tracing it runs for all problems, if any needs it. The careful route works on constants,
    so derivatives stay those of `values`.
    """
    library, count = library_of(trusted), trusted.shape[0]
    fixed, slots = library.stop_gradient(values), None
    if library.is_traced(trusted):
        right = library.with_fallback(
            library.xp.all(trusted), lambda: fixed, lambda: careful(np.arange(count))
        )
    else:
        doubtful = ~library.to_host(trusted)
        if not doubtful.any():
            return values
        slots = library.asarray(np.maximum(np.cumsum(doubtful) - 1, 0))
        right = careful(np.flatnonzero(doubtful))
    return _choose(trusted, values, right, slots, library.is_differentiated(values))


@compiled
def _choose(trusted: Array, values: T, right: T, slots: Array | None, differentiated: bool) -> T:
    library = library_of(trusted)
    xp = library.xp

    def choose(fast: Array, slow: Array) -> Array:
        slow = slow if slots is None else library.take_rows(slow, slots)
        if differentiated:
            constant = library.stop_gradient(fast)
            slow = slow + xp.where(xp.isfinite(constant), fast - constant, 0.0)
        return xp.where(by_problem(trusted, fast), fast, slow)

    return tree_map(choose, values, right)
