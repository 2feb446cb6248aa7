"""Runs a function over the batches of a stream, without looking at their values."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from ..._backend import find_library, track
from ..rows.options import BATCH_KEYS

T = TypeVar("T")


class Batch(NamedTuple):
    parts: dict[str, Any]
    """X, y and per-row data, as the user gave them."""
    number: int
    start: int
    """How many rows came before it, from the second pass on."""


class Runner(Protocol):
    """Functions see only batches that have rows, and may return None for nothing."""

    repeatable: bool
    keys: frozenset[str]
    first: Batch | None
    """The first batch, if it is at hand."""

    def reduce(self, function: Callable[[Batch], T | None], merge: Callable[[T, T], T]) -> T | None:
        """Merge the values of the batches in order."""

    def fold(self, step: Callable[[T | None, Batch], T | None]) -> T | None:
        """Thread a state through the batches in order."""


def length(X: Any) -> int:
    return int(X.shape[0] if getattr(X, "shape", None) else len(X))


def merge_present(merge: Callable[[T, T], T], a: T | None, b: T | None) -> T | None:
    return b if a is None else a if b is None else merge(a, b)


def is_stream(value: Any) -> bool:
    """Whether X could be batches."""
    if isinstance(value, (np.ndarray, str, bytes)):
        return False
    if isinstance(value, list | tuple):
        first = value[0] if value else ()
        pair = isinstance(first, list | tuple) and len(first) == 2 and hasattr(first[0], "__len__")
        return pair or isinstance(first, Mapping)
    array = find_library(value) or hasattr(value, "shape") or hasattr(value, "__array__")
    return not array and (callable(value) or isinstance(value, Iterable))


class Stream:
    """An iterator of batches, something that gives a fresh one each time, or a single dict."""

    def __init__(self, source: Any) -> None:
        self.source: Any = [source] if isinstance(source, Mapping) else source
        self.repeatable, self.keys = not isinstance(source, Iterator), frozenset[str]()
        batches = self._open()
        self.first = next(batches, None)
        if self.first is None:
            raise ValueError(
                "the batches hold no rows; pass at least one, and a fresh iterator rather than "
                "one that has been used up"
            )
        self._opened: Iterator[Batch] | None = chain([self.first], batches)

    def _open(self) -> Iterator[Batch]:
        start = 0
        for number, item in enumerate(self.source() if callable(self.source) else self.source):
            parts = _parts(item, number)
            if length(parts["X"]) or length(parts["y"]):
                self.keys = self.keys or frozenset(parts)
                for key in set(parts) - self.keys - {"sample_weight"}:
                    raise ValueError(
                        f"batch {number} has {key} but the first has none; give it in every batch"
                    )
                yield Batch(parts, number, start)
                start += length(parts["X"])

    def fold(self, step: Callable[[T | None, Batch], T | None]) -> T | None:
        batches, self._opened, self.first = self._opened or self._open(), None, None
        state = None
        for batch in track(batches, "batch"):
            state = step(state, batch)
        return state

    def reduce(self, function: Callable[[Batch], T | None], merge: Callable[[T, T], T]) -> T | None:
        def step(total: T | None, batch: Batch) -> T | None:
            value = function(batch)
            with naming(batch):
                return merge_present(merge, total, value)

        return self.fold(step)


class Transformed:
    """The batches of another runner, after a function of their parts that keeps their rows."""

    def __init__(self, runner: Runner, change: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
        self.runner, self.change = runner, partial(_changed, change)
        self.repeatable, self.keys = runner.repeatable, runner.keys
        self.first = runner.first and self.change(runner.first)

    def fold(self, step: Callable[[T | None, Batch], T | None]) -> T | None:
        def changed(state: T | None, batch: Batch) -> T | None:
            return step(state, change(batch))

        self.first, change = None, self.change
        return self.runner.fold(changed)

    def reduce(self, function: Callable[[Batch], T | None], merge: Callable[[T, T], T]) -> T | None:
        self.first, change = None, self.change
        return self.runner.reduce(lambda batch: function(change(batch)), merge)


def _changed(change: Callable[[dict[str, Any]], dict[str, Any]], batch: Batch) -> Batch:
    with naming(batch):
        return batch._replace(parts=change(batch.parts))


@contextmanager
def naming(batch: Batch) -> Iterator[None]:
    """Say which batch an error is about."""
    try:
        yield
    except (ValueError, TypeError) as error:
        kind = ValueError if isinstance(error, ValueError) else TypeError
        raise kind(f"in batch {batch.number}, {error}") from error


def _parts(item: Any, number: int) -> dict[str, Any]:
    if isinstance(item, list | tuple) and len(item) == 2:
        item = {"X": item[0], "y": item[1]}
    parts = {k: x for k, x in item.items() if x is not None} if isinstance(item, Mapping) else {}
    sized = all(hasattr(parts.get(k), "shape") or hasattr(parts.get(k), "__len__") for k in "Xy")
    if not sized or set(parts) - {"X", "y", *BATCH_KEYS}:
        found = (
            f"has the keys {list(item)}"
            if isinstance(item, Mapping)
            else f"is a {type(item).__name__}"
        )
        raise TypeError(
            f"batch {number} {found}; a batch is a pair of arrays (X, y), or a dict with 'X', 'y' "
            f"and any of {', '.join(map(repr, BATCH_KEYS))}"
        )
    return parts
