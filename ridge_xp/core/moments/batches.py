"""Rows that arrive in batches, whose moments are known once they have been read."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Self, TypeVar

from ..._backend import Library
from ..passes.rows import Part
from ..structures.moments import Reduction

T = TypeVar("T")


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
