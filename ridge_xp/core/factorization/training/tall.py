"""Passes that project tall data to the spectral basis a block at a time."""

import math
from collections.abc import Callable
from copy import copy
from typing import Self, TypeVar

from ...._backend import Array, Indices
from ...passes import blocks
from ...passes.by_code import sum_by_code
from ...passes.rows import Rows, Source
from ..points import Projection
from ..projected import Projector, Resolution
from .rows import TrainingRows

T = TypeVar("T")


class TallRows(TrainingRows):
    """Rows that are projected a block at a time. Each pass also counts those of high leverage."""

    def __init__(self, source: Source, projector: Projector, resolution: Resolution) -> None:
        self.source, self.projector, self.resolution = source, projector, resolution
        self.dtype, self.outlying = projector.coordinates.dtype, projector.outlying
        self.counts: list[Array] = []

    def targets(self, which: slice) -> Self:
        view = super().targets(which)
        view.projector = self.projector.targets(which)
        return view

    def _counted(self, pair: tuple[T, Array]) -> T:
        self.counts.append(self.source.library.xp.sum(pair[1]))
        return pair[0]

    def without_leverages(self) -> TrainingRows:
        never = self.projector._replace(bound=self.projector.bound - math.inf, outlying=None)
        return TallRows(self.source, never, self.resolution)

    def subset(self, numbers: Array) -> TrainingRows:
        view, rows = copy(self), self.source.indexable
        assert rows is not None
        view.source = rows._replace(visited=numbers)
        return view

    def along(self, vectors: Array) -> TrainingRows:
        library, (directions, constant, shift) = self.source.library, self.projector.projection
        z = self.projector.coordinates
        both = library.xp.concat([library.cast(vectors, self.dtype), z]).T
        last = (
            library.arange(both.shape[1]) == vectors.shape[0] + library.arange(z.shape[0])[:, None]
        )
        projector = self.projector._replace(
            projection=Projection(directions @ both, constant @ both, shift),
            coordinates=library.cast(last, self.dtype),
        )
        return TallRows(self.source, projector, self.resolution).without_leverages()

    def sum(self, term: Callable[..., T], *args: object, size: int) -> T:
        pair: tuple[T, Array] = blocks.sum_rows(
            _summed, self.source, self.projector, term, *args, size=size
        )
        return self._counted(pair)

    def sum_by_code(
        self, term: Callable[..., Array], lookup: Indices | None, *args: object, size: int
    ) -> Array:
        return self._counted(
            sum_by_code(_summed, self.source, lookup, self.projector, term, *args, size=size)
        )

    def fold(self, step: Callable[..., T], *args: object, size: int) -> T:
        pair: tuple[T, Array] = blocks.fold_rows(
            _folded, self.source, self.projector, step, *args, size=size
        )
        return self._counted(pair)

    def map(self, function: Callable[..., T], *args: object, size: int) -> T:
        rows = self.source.indexable
        assert rows is not None
        pair: tuple[T, Array] = blocks.map_rows(
            _mapped, rows, self.projector, function, *args, size=size
        )
        return self._counted(pair)


def _mapped(
    block: Rows, projector: Projector, function: Callable[..., T], *args: object
) -> tuple[T, Array]:
    rows = projector(block)
    return function(rows, *args), block.library.promote(rows.outlying)


def _summed(
    block: Rows, projector: Projector, term: Callable[..., T], *args: object
) -> tuple[T, Array]:
    value, marks = _mapped(block, projector, term, *args)
    return value, block.library.xp.sum(marks)


def _folded(
    state: tuple[T, Array] | None,
    block: Rows,
    projector: Projector,
    step: Callable[..., T],
    *args: object,
) -> tuple[T, Array]:
    value, count = state or (None, 0.0)
    rows = projector(block)
    return step(value, rows, *args), count + block.library.xp.sum(
        block.library.promote(rows.outlying)
    )
