"""Sums, maps and folds over blocks of rows. A pass is given as a pure function of one block.

What runs it may be CPU threads, `lax.scan`, `shard_map`, an upload queue, a stream or a Dask tree.
The functions here hide which.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from ..._backend import Array, add_trees, load, loops, slice_rows, tree_map
from .rows import Part, Rows, Source

T = TypeVar("T")


def sum_rows(term: Callable[..., T], source: Source, *args: object, size: int | None = None) -> T:
    """The sum of `term(block, *args)` over blocks of `size` rows, in the widest float."""
    size = size or source.library.block_rows(source.width)
    return source.reduce(partial(_sum_part, term, args, size), add_trees)


def _sum_part(term: Callable[..., T], args: tuple[object, ...], size: int, part: Part) -> T:
    return _run(part.rows.library.sum_rows, loops.total, term, part.rows, size, args)


def map_rows(function: Callable[..., T], rows: Rows, *args: object, size: int | None = None) -> T:
    """`function(block, *args)` for every block, stacked along the first axis."""
    size = size or rows.library.block_rows(rows.width)
    return _run(rows.library.map_rows, loops.stack, function, rows, size, args)


def fold_rows(step: Callable[..., T], source: Source, *args: object, size: int) -> T:
    """The last of `state = step(state, block, *args)`, starting from None, in row order."""
    last: T = source.fold(partial(_fold_part, step, args, size))
    return last


def _fold_part(
    step: Callable[..., T], args: tuple[object, ...], size: int, state: T | None, part: Part
) -> T:
    def in_memory(state: T | None, rows: Rows) -> T:
        return rows.library.fold_rows(step, state, rows, size, *args)

    rows = part.rows
    if rows.deferred is None:
        return in_memory(state, rows)
    return loops.fold(lambda s, x: in_memory(s, x.whole()), state, rows, _load_size(rows, size), ())


def _load_size(rows: Rows, size: int) -> int:
    """How many deferred rows to load at a time. Joining two loads would cost more than it saves."""
    assert rows.deferred is not None
    loads = size // rows.deferred.step
    return rows.deferred.step * (loads if loads > 2 else 1)


def _run(
    in_memory: Callable[..., Any],
    in_loads: Callable[..., Any],
    function: Callable[..., T],
    rows: Rows,
    size: int,
    args: tuple[object, ...],
) -> T:
    """A pass, given how the library makes it, and how a Python loop over loaded rows does."""
    numbers = rows.visited
    arrays, pool = (rows, None) if numbers is None else (numbers, rows._replace(visited=None))
    if rows.deferred is not None:

        def on_load(part: Any) -> Any:
            return in_memory(function, part.whole() if pool is None else pool.at(part), size, *args)

        result: T = in_loads(rows.library, on_load, arrays, _load_size(rows, size), ())
    elif pool is None:
        result = in_memory(function, rows, size, *args)
    else:
        result = in_memory(_on_gathered, arrays, size, function, pool, args)
    return result


def _on_gathered(
    numbers: Array, function: Callable[..., T], pool: Rows, args: tuple[object, ...]
) -> T:
    return function(pool.at(numbers), *args)


def on_some_rows(function: Callable[..., T], rows: Rows, *args: object) -> T:
    """`function(rows, *args)` for as many rows as are in one memory together, some with weight."""
    library, lazy = rows.library, rows.deferred
    if lazy is not None:
        start, weight = 0, rows.weight
        if weight is not None:
            weight = weight if rows.visited is None else library.take_rows(weight, rows.visited)
            start = int(library.xp.argmax(weight)) // lazy.step * lazy.step
        stop = min(start + lazy.step, rows.size)
        if rows.visited is None:
            rows = slice_rows(rows, start, stop).whole()
        else:
            rows = rows._replace(visited=rows.visited[start:stop]).whole()
    return library.on_one_shard(function, rows, rows.weight, *args)


def marked_rows(rows: Rows, marked: Array, count: int) -> Rows:
    """A dense copy of the rows that an (n,) mask marks, padded to `count` with weight 0."""
    library = rows.library
    xp, marks = library.xp, library.promote(marked)
    own = Rows(rows.X, rows.Y, marks if rows.weight is None else marks * rows.weight)
    if not library.is_sharded(rows):
        return tree_map(load, own.at(xp.argsort(1 - marks, stable=True)[:count]))
    # Each device adds its own rows into place, so that no other row changes devices.
    slots = xp.cumulative_sum(library.cast(library.replicate(marked), xp.int32)) - 1
    X, Y, weight = sum_rows(_into_slots, own._replace(codes=xp.clip(slots, 0, count - 1)), count)
    return Rows(X, Y, weight[:, 0])


def _into_slots(block: Rows, count: int) -> tuple[Array, ...]:
    assert block.weight is not None and block.codes is not None  # noqa: PT018
    library, marks = block.library, block.library.promote(block.weight > 0)
    arrays = (block.X, block.response, block.weight[:, None])
    return tuple(library.segment_sum(library.promote(x), marks, block.codes, count) for x in arrays)
