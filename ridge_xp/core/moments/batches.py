"""Rows that arrive in batches, whose moments are known once they have been read."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Self, TypeAlias, TypeVar

from ..._backend import Library
from ..passes.rows import Part, Rows
from ..structures.moments import Reduction
from .merging import MergeStack, merge_all, push
from .reduction import compact, reduce_rows

T = TypeVar("T")
Transform: TypeAlias = Callable[[Rows], Rows]


class Batches(ABC):
    """A `Source` whose rows cannot be picked out by number. Each batch fits in memory.

    Where only the moments are left, the methods that need rows are not implemented. The input
    layer refuses every option that would call them.
    """

    library: Library
    n_features: int
    n_targets: int

    @property
    def indexable(self) -> None:
        return None

    @property
    def width(self) -> int:
        return self.n_features + self.n_targets

    @abstractmethod
    def reduction(self, intercept: bool) -> Reduction:
        """The moments of all rows."""

    @property
    def size(self) -> int:
        raise NotImplementedError

    def targets(self, which: slice) -> Self:
        raise NotImplementedError

    def reduce(self, function: Callable[[Part], T], merge: Callable[[T, T], T]) -> T:
        raise NotImplementedError

    def fold(self, step: Callable[[T | None, Part], T]) -> T:
        raise NotImplementedError


def mapped(source: Rows | Batches, transform: Transform, n_features: int) -> Rows | Batches:
    """The source with a `transform` of its rows, which gives them `n_features` columns."""
    if isinstance(source, Rows):
        return transform(source)
    return MappedBatches(source, transform, n_features)


class MappedBatches(Batches):
    """Batches that can be read again, each of which is transformed as it is read."""

    def __init__(self, source: Batches, transform: Transform, n_features: int) -> None:
        self.source, self.transform = source, transform
        self.library, self.n_features, self.n_targets = source.library, n_features, source.n_targets

    @property
    def size(self) -> int:
        return self.source.size

    def targets(self, which: slice) -> Self:
        return type(self)(self.source.targets(which), self.transform, self.n_features)

    def reduction(self, intercept: bool) -> Reduction:
        stack = self.reduce(partial(_moments, intercept), partial(push, intercept=intercept))
        return Reduction(compact(merge_all(stack, intercept)), None, None)

    def reduce(self, function: Callable[[Part], T], merge: Callable[[T, T], T]) -> T:
        return self.source.reduce(partial(_on_transformed, self.transform, function), merge)

    def fold(self, step: Callable[[T | None, Part], T]) -> T:
        last: T = self.source.fold(partial(_on_transformed, self.transform, step))
        return last


def _on_transformed(transform: Transform, function: Callable[..., T], *args: object) -> T:
    """`function(*args)`, with the part that is its last argument transformed."""
    *state, part = args
    assert isinstance(part, Part)
    return function(*state, part._replace(rows=transform(part.rows)))


def _moments(intercept: bool, part: Part) -> MergeStack:
    library, rows = part.rows.library, part.rows
    if rows.weight is not None and not library.xp.any(rows.weight > 0):
        return ()
    return (reduce_rows(rows, library.max_float, intercept).moments,)
