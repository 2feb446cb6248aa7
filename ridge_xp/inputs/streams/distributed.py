"""Runs a function over the partitions of Dask collections, on whatever scheduler is active."""

import math
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial, reduce
from itertools import accumulate
from numbers import Real
from typing import Any, TypeVar

import dask
import dask.array as da
import numpy as np
from dask.array.rechunk import old_to_new
from tqdm.dask import TqdmCallback

from ..._backend import Array, Library, bar_options, find_library, library_of
from ..rows.options import LABEL_OPTIONS
from ..values.arrays import is_dask
from ..values.labels import by_row, label_array, label_columns
from .batches import Batch, length, merge_present

T = TypeVar("T")

FAN_IN = 8
SHUFFLES = ("zpartd", "shuffle-barrier")
"""What Dask calls the tasks that start a shuffle on disk, and that end one between workers."""


class Partitions:
    """X and its per-row data, cut at the same rows."""

    repeatable = True
    first: Batch | None = None

    def __init__(self, collections: dict[str, Any]) -> None:
        given = {name: x for name, x in collections.items() if x is not None}
        self.keys = frozenset(given)
        X = given["X"]
        if isinstance(X, da.Array) and X.ndim != 2:
            raise ValueError(
                f"X must have two dimensions but has shape {X.shape}; "
                "give it a row for each sample with X.reshape(len(X), -1)"
            )
        together = _together(given)
        self.lengths, self.own = _known_lengths(X), together.get("X") or _pieces(X)
        pieces = {name: together.get(name) or self._cut(x, name, X) for name, x in given.items()}
        rows = zip(*pieces.values(), strict=True)
        self.parts = [dict(zip(pieces, row, strict=True)) for row in rows]

    def _cut(self, value: Any, name: str, X: Any) -> list[Any]:
        if value is X or isinstance(value, Real):
            return self.own if value is X else [value] * len(self.own)
        if is_dask(value):
            lengths, pieces = _known_lengths(value), _pieces(value)
            _require_same_shuffles(self.own, pieces, name)
            unknown = lengths is None or self.lengths is None
            if len(pieces) == len(self.own) and (unknown or lengths == self.lengths):
                return pieces
            lengths = lengths or _measure(pieces)
        else:
            value = _sliceable(value, name, find_library(X._meta))
            lengths, pieces = (length(value),), [value]
        self.lengths = self.lengths or _measure(self.own)
        if sum(lengths) != sum(self.lengths):
            raise ValueError(
                f"{name} has {sum(lengths)} rows but X has {sum(self.lengths)} rows; "
                "pass one for each row of X"
            )
        return list(_rechunk(pieces, lengths, self.lengths))

    def _batches(self) -> list[Any]:
        starts = accumulate(self.lengths or [0] * len(self.parts), initial=0)
        make = dask.delayed(Batch)
        return [
            make(parts, i, start)
            for i, (parts, start) in enumerate(zip(self.parts, starts, strict=False))
        ]

    def reduce(self, function: Callable[[Batch], T | None], merge: Callable[[T, T], T]) -> T | None:
        shared = _shared(function)
        level = [dask.delayed(_visit)(shared, batch) for batch in self._batches()]
        while len(level) > 1:
            groups = (level[i : i + FAN_IN] for i in range(0, len(level), FAN_IN))
            level = [dask.delayed(_join)(merge, *group) for group in groups]
        found: tuple[tuple[int, ...], T | None] = _compute(level[0])
        self.lengths, value = found
        return value

    def fold(self, step: Callable[[T | None, Batch], T | None]) -> T | None:
        shared, state = _shared(step), None
        for batch in self._batches():
            state = dask.delayed(_advance)(shared, state, batch)
        value: T | None = _compute(state)
        return value

    def lazily(self, function: Callable[[Batch], Array], blank: Array, axis: int) -> Array:
        """A Dask array of each batch's values, which are like `blank` but longer along `axis`."""
        shared, pieces = _shared(function), []
        for i, batch in enumerate(self._batches()):
            shape: list[float] = list(blank.shape)
            shape[axis] = self.lengths[i] if self.lengths else math.nan
            piece = dask.delayed(_unless_empty)(shared, batch, blank)
            pieces.append(da.from_delayed(piece, tuple(shape), meta=blank))
        joined: Array = da.concatenate(pieces, axis, allow_unknown_chunksizes=True)
        return joined


def _known_lengths(value: Any) -> tuple[int, ...] | None:
    known = isinstance(value, da.Array) and value.ndim and not math.isnan(value.shape[0])
    return value.chunks[0] if known else None


def _pieces(value: Any) -> list[Any]:
    """Arrays are left unfused, so that X and a y computed from it share their chunks."""
    if isinstance(value, da.Array) and value.ndim > 1 and value.numblocks[1] > 1:
        value = value.rechunk({1: -1})
    if isinstance(value, da.Array):
        return list(value.to_delayed(optimize_graph=False).ravel())
    return list(value.to_delayed())


def _together(given: dict[str, Any]) -> dict[str, list[Any]]:
    """The pieces of the data frames that are partitioned like X, from one expression.

    Optimised one by one, two selections from a frame would each read and shuffle it their own way.
    """
    frames = {name: x for name, x in given.items() if is_dask(x) and not isinstance(x, da.Array)}
    if "X" not in frames:
        return {}
    X = frames.pop("X")
    frames = {name: x for name, x in frames.items() if x.npartitions == X.npartitions}
    packed = X.map_partitions(_pack, *frames.values(), meta=X._meta, enforce_metadata=False)
    pieces = packed.to_delayed()
    return {name: [piece[i] for piece in pieces] for i, name in enumerate(["X", *frames])}


def _pack(*partitions: Any) -> list[Any]:
    return list(partitions)


def _require_same_shuffles(first: list[Any], second: list[Any], name: str) -> None:
    """A shuffle leaves rows in no fixed order, so two runs of one do not match."""
    own, other = (
        {key for key in pieces[0].dask if dask.utils.key_split(key) in SHUFFLES}
        for pieces in (first, second)
    )
    if own and other and own != other:
        raise ValueError(
            f"X and {name} come from separate shuffles, so their rows may not belong together; "
            "pass columns of one Dask data frame, or persist it before taking arrays from it"
        )


def _measure(pieces: list[Any]) -> tuple[int, ...]:
    return tuple(dask.compute(*map(dask.delayed(length), pieces)))


def _sliceable(value: Any, name: str, library: Library | None) -> Any:
    """A frame keeps its names and index. A list of numbers joins the library of X's chunks."""
    if hasattr(value, "shape"):
        return value
    if name in LABEL_OPTIONS:
        if any(map(is_dask, label_columns(value, name))):
            raise TypeError(f"{name} is a list of Dask collections; pass one that has two columns")
        return label_array(by_row(value, name), name)
    array = np.asarray(value)
    return library.asarray(array) if library is not None and array.dtype.kind in "fiub" else array


def _rechunk(pieces: list[Any], lengths: tuple[int, ...], wanted: tuple[int, ...]) -> Iterator[Any]:
    """Follow the plan of Dask's `rechunk`, which itself takes neither frames nor host arrays."""
    cut = dask.delayed(_slice) if dask.is_dask_collection(pieces[0]) else _slice
    for spans in old_to_new((lengths,), (wanted,))[0]:
        parts = [cut(pieces[i], rows) for i, rows in spans]
        yield parts[0] if len(parts) == 1 else dask.delayed(_concatenate)(parts)


def _slice(piece: Any, rows: slice) -> Any:
    return getattr(piece, "iloc", piece)[rows]


def _concatenate(parts: list[Any]) -> Any:
    if not hasattr(parts[0], "iloc"):
        return library_of(parts[0]).xp.concat(parts)
    from dask.dataframe.dispatch import concat

    return concat(parts)


def _shared(function: Callable[..., Any]) -> Any:
    """One key in the graph, so that the arrays it holds go to each worker once."""
    return dask.delayed(partial(function), traverse=False, pure=False)


def _compute(task: Any) -> Any:
    options = bar_options("task")
    with nullcontext() if options is None else TqdmCallback(**options):
        return task.compute()


def _is_empty(batch: Batch) -> bool:
    return not any(length(x) for x in batch.parts.values() if not isinstance(x, Real))


def _visit(function: Callable[[Batch], Any], batch: Batch) -> tuple[tuple[int, ...], Any]:
    return (length(batch.parts["X"]),), None if _is_empty(batch) else function(batch)


def _join(merge: Callable[[Any, Any], Any], *results: Any) -> tuple[tuple[int, ...], Any]:
    lengths, values = zip(*results, strict=True)
    return sum(lengths, ()), reduce(partial(merge_present, merge), values)


def _advance(step: Callable[[Any, Batch], Any], state: Any, batch: Batch) -> Any:
    return state if _is_empty(batch) else step(state, batch)


def _unless_empty(function: Callable[[Batch], Array], batch: Batch, blank: Array) -> Array:
    return blank if _is_empty(batch) else function(batch)
