"""The passes that leave-one-out and robust covariances make over the training rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from typing import Self, TypeVar

from ...._backend import Array, DType, Indices, tree_map
from ...passes.rows import Source
from ..projected import ProjectedRows, Resolution

T = TypeVar("T")


class TrainingRows(ABC):
    """The passes of `passes.blocks`, for functions that take a block of `ProjectedRows`."""

    source: Source
    dtype: DType
    """The type that the blocks come in."""
    resolution: Resolution
    outlying: ProjectedRows | None
    """The rows of leverage near 1, which the blocks mark. It is absent if there are none."""
    all_outlying = False

    def targets(self, which: slice) -> Self:
        view = copy(self)
        view.source = self.source.targets(which)
        view.outlying = self.outlying and self.outlying.targets(which)
        return view

    @abstractmethod
    def without_leverages(self) -> "TrainingRows":
        """The same rows, for work that uses no leverage of a single row."""

    @abstractmethod
    def subset(self, numbers: Array) -> "TrainingRows":
        """Some of the rows, if they can be indexed. Use `stored` before a `fold` over them."""

    @abstractmethod
    def along(self, vectors: Array) -> "TrainingRows":
        """With `phi` times the (q, r) `vectors` as its first q columns.

        That costs less than all r coordinates. The leverages mean nothing.
        """

    def stored(self, size: int) -> "TrainingRows":
        """These rows projected once, `size` at a time, for several passes."""
        return StoredRows(self.source, self.map(_same, size=size), self.resolution)

    @abstractmethod
    def sum(self, term: Callable[..., T], *args: object, size: int) -> T: ...

    def sum_by_code(
        self, term: Callable[..., Array], lookup: Indices | None, *args: object, size: int
    ) -> Array:
        """`passes.by_code.sum_by_code`, for rows that arrive in batches."""
        raise NotImplementedError

    @abstractmethod
    def fold(self, step: Callable[..., T], *args: object, size: int) -> T: ...

    @abstractmethod
    def map(self, function: Callable[..., T], *args: object, size: int) -> T:
        """Stacked values, for rows that can be indexed."""


def _same(rows: ProjectedRows) -> ProjectedRows:
    return rows


class StoredRows(TrainingRows):
    """Rows whose coordinates are in memory. By default all count as outlying."""

    all_outlying = True

    def __init__(self, source: Source, rows: ProjectedRows, resolution: Resolution) -> None:
        self.source, self.rows, self.resolution = source, rows, resolution
        self.dtype, self.outlying = rows.phi.dtype, rows

    def targets(self, which: slice) -> Self:
        view = super().targets(which)
        view.rows = self.rows.targets(which)
        return view

    def without_leverages(self) -> TrainingRows:
        return self

    def subset(self, numbers: Array) -> TrainingRows:
        rows = tree_map(lambda x: self.source.library.take_rows(x, numbers), self.rows)
        return StoredRows(self.source, rows, self.resolution)

    def along(self, vectors: Array) -> TrainingRows:
        library, rows = self.source.library, self.rows
        phi = rows.phi @ library.cast(vectors, self.dtype).T
        return StoredRows(self.source, rows._replace(phi=phi), self.resolution)

    def sum(self, term: Callable[..., T], *args: object, size: int) -> T:
        return self.source.library.sum_rows(term, self.rows, size, *args)

    def fold(self, step: Callable[..., T], *args: object, size: int) -> T:
        return self.source.library.fold_rows(step, None, self.rows, size, *args)

    def map(self, function: Callable[..., T], *args: object, size: int) -> T:
        return self.source.library.map_rows(function, self.rows, size, *args)
