"""Splitting the (alphas, targets) grid of fits into tiles, so that temporaries stay small."""

from collections.abc import Callable, Iterable
from itertools import chain
from typing import TypeVar

from ..._backend import Array, library_of, track, tree_map

T = TypeVar("T")


def map_tiles(
    function: Callable[[Array, slice], T], alpha: Array, k: int, most: int, size: int | None = None
) -> T:
    """Call `function(alpha, targets)` on at most `most` fits at a time, and join the results.

    It returns arrays that lead with (alphas, targets). Calls may run side by side if `size`, the
    number of elements in one fit's temporaries, is given.
    """
    library = library_of(alpha)
    xp = library.xp
    a = alpha.shape[0]
    a_step = _even_step(a, most)
    k_step = _even_step(k, most // a_step)
    starts = [(i, j) for i in range(0, a, a_step) for j in range(0, k, k_step)]

    def one(i: int, j: int) -> T:
        targets = slice(j, min(j + k_step, k))
        own = targets if alpha.shape[1] > 1 else slice(None)
        return function(alpha[i : min(i + a_step, a), own], targets)

    def run(own: Iterable[tuple[int, int]]) -> list[T]:
        return [one(*start) for start in own]

    if size is None:
        parts = run(track(starts, "tile"))
    else:
        parts = [*chain(*library.in_threads(run, starts, a_step * k_step * size, "tile"))]
    if len(parts) == 1:
        return parts[0]
    across = len(range(0, k, k_step))

    def join(*pieces: Array) -> Array:
        strips = [pieces[i : i + across] for i in range(0, len(pieces), across)]
        return xp.concat([xp.concat(strip, axis=1) for strip in strips])

    return tree_map(join, *parts)


def _even_step(count: int, most: int) -> int:
    """The step, at most `most`, that cuts `count` into pieces of nearly one size."""
    pieces = -(-count // max(most, 1))
    return -(-count // pieces)
