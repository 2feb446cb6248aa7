"""Passes over blocks of rows as Python loops."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any, Protocol, TypeVar

from .protocols import Array, DType, Namespace
from .system.progress import track
from .tree import add_trees, first_leaf, slice_rows, tree_map

S = TypeVar("S")
T = TypeVar("T")


class Looping(Protocol):
    """What a loop needs of an array library."""

    xp: Namespace
    max_float: DType
    mutable: bool

    def promote_floats(self, tree: T) -> T: ...
    def zeros(self, *shape: int, dtype: DType = None) -> Array: ...
    def in_threads(
        self, run: Callable[[Iterable[S]], T], steps: Sequence[S], elements: int, unit: str
    ) -> list[T]: ...


def _elements(arrays: Any, size: int) -> int:
    """Of one block. Row numbers stand for rows of unknown width."""
    x = first_leaf(arrays)
    return size * int(getattr(x, "row_entries", math.prod(x.shape[1:]) if x.ndim > 1 else 64))


def _block(arrays: Any, start: int, size: int) -> Any:
    return slice_rows(arrays, start, min(start + size, first_leaf(arrays).shape[0]))


def fold(step: Callable[..., T], state: Any, arrays: Any, size: int, args: Any) -> T:
    for start in track(range(0, first_leaf(arrays).shape[0], size), "block"):
        state = step(state, _block(arrays, start, size), *args)
    return state  # type: ignore[no-any-return]


def total(library: Looping, term: Callable[..., T], arrays: Any, size: int, args: Any) -> T:
    n = first_leaf(arrays).shape[0]
    if n <= size:
        only = term(arrays, *args)
        return only if first_leaf(only).dtype == library.max_float else library.promote_floats(only)

    def run(starts: Iterable[int]) -> Any:
        state = None
        for start in starts:
            part = term(_block(arrays, start, size), *args)
            state = library.promote_floats(part) if state is None else add_trees(state, part)
        return state

    totals: list[T] = library.in_threads(run, range(0, n, size), _elements(arrays, size), "block")
    return reduce(add_trees, totals)


def stack(
    library: Looping,
    function: Callable[..., T],
    arrays: Any,
    size: int,
    args: Any,
    elements: int = 0,
) -> T:
    """`elements` is the work in one block, where the size of its first array does not show it."""
    n = first_leaf(arrays).shape[0]
    if n <= size:
        return function(arrays, *args)
    first, starts = function(_block(arrays, 0, size), *args), range(size, n, size)
    if not library.mutable:
        rest = (function(_block(arrays, start, size), *args) for start in track(starts, "block"))
        return tree_map(lambda *x: library.xp.concat(x), first, *rest)
    whole: T = tree_map(lambda x: library.zeros(n, *x.shape[1:], dtype=x.dtype), first)

    def put(start: int, part: Any) -> None:
        rows = (slice(start, min(start + size, n)), ...)
        tree_map(lambda out, x: out.__setitem__(rows, x), whole, part)

    def run(own: Iterable[int]) -> None:
        for start in own:
            put(start, function(_block(arrays, start, size), *args))

    put(0, first)
    library.in_threads(run, starts, elements or _elements(arrays, size), "block")
    return whole
