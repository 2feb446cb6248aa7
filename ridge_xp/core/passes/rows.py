"""The training data: rows that can be picked out by number, and rows that arrive in batches."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, Self, TypeVar

import numpy as np

from ..._backend import (
    Array,
    Deferred,
    Indices,
    Library,
    Sparse,
    library_of,
    slice_rows,
    tree_map,
)

T = TypeVar("T")


class Source(Protocol):
    """What a pass needs of the data. `Rows` is a source of one batch."""

    @property
    def library(self) -> Library: ...

    @property
    def size(self) -> int:
        """The number of rows."""

    @property
    def n_features(self) -> int: ...

    @property
    def n_targets(self) -> int: ...

    @property
    def width(self) -> int:
        """How many numbers a row of X and Y holds."""

    @property
    def indexable(self) -> "Rows | None":
        """The same rows, if they can be picked out by number."""

    def targets(self, which: slice) -> Self:
        """The same rows with only some columns of Y."""

    def reduce(self, function: Callable[["Part"], T], merge: Callable[[T, T], T]) -> T:
        """Apply `function` to each batch, perhaps on other machines, and merge in row order."""

    def fold(self, step: Callable[[T | None, "Part"], T]) -> T:
        """Thread a state, which starts as None, through the batches in order."""


class Rows(NamedTuple):
    """Per-row arrays in the caller's own types. A block of a pass is a `Rows` too.

    X and Y may be lazy matrices: sparse, on disk, or on the host beside a GPU.
    """

    X: Array
    """(n, p)"""
    Y: Array | None = None
    """(n, k)"""
    weight: Array | None = None
    """(n,); absent means all ones"""
    codes: Array | None = None
    """(n,): integer labels, such as each row's cluster"""
    error_variance: Array | None = None
    """(n,): the known variance of each row's error"""
    visited: Array | None = None
    """The row numbers to visit, in order; absent means all. They are gathered a block at a time."""
    annihilator: Array | None = None
    """(n,): one minus each row's leverage in fixed effects that X and Y have been projected off"""

    @property
    def library(self) -> Library:
        return library_of(self.X)

    @property
    def response(self) -> Array:
        """Y, for code that runs only where there is one."""
        assert self.Y is not None
        return self.Y

    @property
    def size(self) -> int:
        return int((self.X if self.visited is None else self.visited).shape[0])

    @property
    def n_features(self) -> int:
        return int(self.X.shape[1])

    @property
    def n_targets(self) -> int:
        return 0 if self.Y is None else int(self.Y.shape[1])

    @property
    def entries(self) -> int:
        """How many numbers a row of X stores."""
        return self.X.row_entries if isinstance(self.X, Sparse) else int(self.X.shape[1])

    @property
    def width(self) -> int:
        return self.entries + self.n_targets

    @property
    def is_wide(self) -> bool:
        """Whether there are no more rows than columns, so that the rows are their own moments."""
        return self.size <= self.n_features

    @property
    def block_for_square(self) -> int:
        """How many rows a block must bring to pay for adding a p×p matrix to the total."""
        p = self.n_features
        return max(2 * p, p * p // (2 * self.entries))

    @property
    def deferred(self) -> Deferred | None:
        """X or Y, if it has to be loaded a few rows at a time."""
        X, Y = self.X, self.Y
        return X if isinstance(X, Deferred) else Y if isinstance(Y, Deferred) else None

    @property
    def gathers_cheaply(self) -> bool:
        """Whether picking rows out in any order costs no more than reading them in order."""
        return self.library.mutable and not self.library.on_gpu and self.deferred is None

    @property
    def indexable(self) -> Self:
        return self

    def reduce(self, function: Callable[["Part"], T], merge: Callable[[T, T], T]) -> T:
        return function(Part(self))

    def fold(self, step: Callable[[T | None, "Part"], T]) -> T:
        return step(None, Part(self))

    def targets(self, which: slice) -> Self:
        return self._replace(Y=self.response[:, which])

    def subset(self, numbers: Indices) -> "Rows":
        """The rows with these ascending numbers. Nothing is copied."""
        library = self.library
        if library.is_sharded(self):
            # Weights leave the other rows out, so that no row has to change devices.
            counts = library.asarray(np.bincount(numbers, minlength=self.size), library.max_float)
            return self._replace(weight=counts if self.weight is None else counts * self.weight)
        if numbers[-1] - numbers[0] == len(numbers) - 1 and np.all(np.diff(numbers) == 1):
            return slice_rows(self, int(numbers[0]), int(numbers[-1]) + 1)
        return self._replace(visited=library.asarray(numbers))

    def at(self, positions: Array) -> "Rows":
        """A copy of the visited rows at `positions`."""
        library = library_of(positions)
        if self.visited is not None:
            positions = library.xp.take(self.visited, positions)

        def take(x: Array) -> Array:
            return x.take(positions) if isinstance(x, Deferred) else library.take_rows(x, positions)

        return tree_map(take, self._replace(visited=None))

    def whole(self) -> "Rows":
        """The visited rows, all in the memory of one device."""
        if self.visited is not None:
            return self._replace(visited=None).at(self.visited)
        replicate = self.library.replicate
        return tree_map(lambda x: x.load() if isinstance(x, Deferred) else replicate(x), self)


class Part(NamedTuple):
    """One batch of a `Source`."""

    rows: Rows
    start: int = 0
    """How many rows came before it."""
    groups: Callable[[], Indices] | None = None
    """Gives the code of each row's cross-validation group."""
