"""Reads the `cv` argument for moments, and for rows that arrive in batches."""

from collections.abc import Callable, Iterable
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np

from ...._backend import HostArray, Indices, library_of, load
from ....core.passes.rows import Part
from ....core.selection.base import Criterion
from ....core.selection.folds.batches import BatchFolds
from ....core.selection.folds.rows import Fold
from ....core.selection.scoring import Scoring
from ...streams.accumulator import Accumulator
from ...streams.reading import Streamed
from ...streams.sources import BatchedRows
from . import splits
from .default_cv import cv_for_source

Sets = Iterable[tuple[int, Indices]]


def read_batch_cv(cv: object, source: Streamed, scoring: Scoring) -> Criterion:
    grouped = "groups" in source.keys
    if scoring.external is not None:
        raise ValueError(
            "scoring by scikit-learn needs all predictions in one place, which batches and Dask "
            "do not allow; use 'mse', 'r2' or 'correlation'"
        )
    if isinstance(source, Accumulator) and source.is_scaled:
        raise ValueError(
            "GCV and REML read weights as precisions, which those of scaled moments are not; fit "
            "a path, and choose alpha by how well it predicts the next batch"
        )
    cv = cv_for_source(cv, source)
    # Moments alone have no row numbers, and take only a named criterion.
    n = source.size if isinstance(source, BatchedRows) else 0

    def listed() -> Iterable[Fold]:
        # A splitter speaks in row numbers, so this alone holds arrays as long as the data.
        codes = _gather(source, _groups) if grouped else None
        X, y = np.broadcast_to(0.0, (n, 1)), _LazyTarget(source) if source.n_targets == 1 else None
        return splits.from_pairs(splits.pairs(cv, X, y, codes), n, codes)

    sizes = None
    if grouped and isinstance(source, BatchedRows):
        # A criterion that holds nothing out has no groups counted, and `parse_cv` refuses it.
        sizes = (
            source.label_sizes("groups") if "groups" in source.reader.label_keys else np.zeros(0)
        )
    found = splits.parse_cv(cv, n, sizes, scoring, listed)
    if isinstance(found, Criterion):
        return found
    if isinstance(found, splits.Spans):
        return BatchFolds(scoring, len(found.edges) - 1, partial(_between, found.edges), True)
    if isinstance(found, splits.GroupFolds):
        count = int(found.fold_of_group.max()) + 1
        return BatchFolds(scoring, count, partial(_in_groups, found.fold_of_group), True)
    folds = list(found)
    sets = [fold.test for fold in folds] + [fold.training_rows(n) for fold in folds]
    return BatchFolds(scoring, len(folds), partial(_listed, sets), False)


class _LazyTarget:
    """The one target of all batches, which are read again only if a splitter looks at it."""

    def __init__(self, source: Streamed) -> None:
        self.source, self.shape = source, (source.size,)

    @cached_property
    def values(self) -> HostArray:
        return _gather(self.source, _target)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        return self.values[key]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        return np.array(self.values, dtype=dtype, copy=copy)


def _between(edges: list[int], part: Part) -> Sets:
    local = np.clip(np.array(edges) - part.start, 0, part.rows.size)
    return ((i, np.arange(*span)) for i, span in enumerate(pairwise(local)))


def _in_groups(fold_of_group: HostArray, part: Part) -> Sets:
    return enumerate(splits.by_label(fold_of_group[_groups(part)]))


def _listed(sets: list[Indices], part: Part) -> Sets:
    for i, index in enumerate(sets):
        start, stop = np.searchsorted(index, [part.start, part.start + part.rows.size])
        yield i, index[start:stop] - part.start


def _gather(source: Streamed, column: Callable[[Part], HostArray]) -> HostArray:
    """One value for each row of all batches, on the host, from another pass."""
    parts = source.reduce(partial(_placed, column), list.__add__)
    return np.concatenate([values for _, values in sorted(parts, key=lambda part: part[0])])


def _placed(column: Callable[[Part], HostArray], part: Part) -> list[tuple[int, HostArray]]:
    return [(part.start, column(part))]


def _groups(part: Part) -> Indices:
    assert part.groups is not None
    return part.groups()


def _target(part: Part) -> HostArray:
    # A stream may fill the same buffer again for its next batch.
    return library_of(part).to_host(load(part.rows.response))[:, 0].copy()
