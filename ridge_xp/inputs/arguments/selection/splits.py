"""Reads the `cv` argument as a named criterion or a list of checked folds."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from ...._backend import HostArray, Indices, find_library
from ....core.passes.limits import require_memory
from ....core.passes.rows import Rows, Source
from ....core.selection.base import Criterion
from ....core.selection.criteria import CRITERIA, CriterionName
from ....core.selection.folds.rows import Fold, RowFolds
from ....core.selection.scoring import Scoring
from ...rows.given import Given, unwrapped
from ...values.arrays import is_whole, on_host, used_rows
from ...values.labels import label_codes
from ..options import choice, flag
from .default_cv import cv_for_source


class Splitter(Protocol):
    def split(self, X: Any, y: Any, groups: Any, /) -> Iterable[Any]: ...


CVLike: TypeAlias = CriterionName | int | Splitter | Iterable[tuple[Any, ...] | list[Any]]
"""A criterion, a number of folds, a scikit-learn splitter, or (train, test) index pairs."""


class Spans(NamedTuple):
    """Folds of consecutive rows: fold i tests the rows from `edges[i]` up to `edges[i + 1]`."""

    edges: list[int]


class GroupFolds(NamedTuple):
    """Folds of whole groups: the rows of group g are tested in fold `fold_of_group[g]`."""

    fold_of_group: Indices


def parse_cv(
    cv: object,
    n: int,
    group_sizes: Indices | None,
    scoring: Scoring,
    listed: Callable[[], Iterable[Fold]],
) -> Criterion | Spans | GroupFolds | Iterable[Fold]:
    """What `cv` means for n rows. `listed` gives the folds of a splitter or of index pairs."""
    if isinstance(cv, str):
        _check_criterion(cv, group_sizes is not None, scoring)
        return (
            CRITERIA[cv](scoring)
            if group_sizes is None
            else GroupFolds(np.arange(len(group_sizes)))
        )
    if cv is None and group_sizes is not None:
        cv = max(min(5, len(group_sizes)), 2)
    if not is_whole(cv):
        return listed()
    if group_sizes is None:
        return Spans(_fold_edges(int(cv), n))
    return GroupFolds(_group_folds(int(cv), group_sizes))


def read_cv(cv: object, given: Given, groups: object, scoring: Scoring) -> Criterion:
    """The criterion for rows that can be picked out by number."""
    data, rows = given.data, given.data.rows
    n, used = rows.size, used_rows(rows.weight, rows.size)
    if used.sum() < 2:
        raise ValueError("choosing alpha needs two or more rows with weight, but X has 1 sample")
    codes = None if groups is None else np.asarray(label_codes(groups, "groups", n, data.table)[0])
    sizes = None if codes is None else np.bincount(codes)

    def listed() -> Iterable[Fold]:
        return from_pairs(pairs(cv, *_split_arguments(given), groups), n, codes)

    folds = parse_cv(cv_for_source(cv, data, groups), n, sizes, scoring, listed)
    if isinstance(folds, Criterion):
        return folds
    if isinstance(folds, Spans):
        folds = [Fold(np.arange(*span)) for span in pairwise(folds.edges)]
    elif isinstance(folds, GroupFolds):
        folds = [Fold(test) for test in by_label(folds.fold_of_group[codes])]
    usable = _usable(folds, used)
    scoring.require_rows(min(used[test].sum() for test, _ in usable))
    return RowFolds(scoring, usable, Rows(rows.X, rows.Y, rows.weight))


def _check_criterion(cv: str, grouped: bool, scoring: Scoring) -> None:
    if CRITERIA[choice(cv, "cv", CRITERIA)].holds_out:
        return
    if grouped:
        raise ValueError(
            f"cv={cv!r} holds nothing out, so it cannot keep groups apart; use cv='loo' or folds, "
            "or pass the labels as clusters if they are only for the covariance"
        )
    if scoring.kind != "mse":
        raise ValueError(f"cv={cv!r} is its own score; drop scoring, or use cv='loo' or folds")


def by_label(labels: Indices) -> list[Indices]:
    """The rows that have each label."""
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])


def _require_count(count: int, most: int, unit: str) -> None:
    if not 2 <= count <= most:
        raise ValueError(
            f"cv asks for {count} folds of {most} {unit}; there must be at least 2 folds, "
            f"and no more folds than {unit}"
        )


def _fold_edges(count: int, n: int) -> list[int]:
    """Where unshuffled folds start and end. The first ones take the spare rows."""
    _require_count(count, n, "rows")
    return [i * (n // count) + min(i, n % count) for i in range(count + 1)]


def _group_folds(count: int, sizes: Indices) -> Indices:
    """Each group's fold, as in `GroupKFold`: the largest group left joins the smallest fold."""
    _require_count(count, len(sizes), "groups")
    folds, loads = np.empty(len(sizes), np.intp), [(0, i) for i in range(count)]
    for group in np.argsort(sizes, kind="stable")[::-1].tolist():
        load, folds[group] = loads[0]
        heapq.heapreplace(loads, (load + int(sizes[group]), loads[0][1]))
    return folds


def _split_arguments(given: Given) -> tuple[Any, Any]:
    """X and y for a splitter, as they were given. Labels to stratify by must be on the host."""
    X, y = unwrapped(given.X), unwrapped(given.y)
    library = find_library(y)
    labels = library is not None and not library.is_traced(y) and given.data.rows.n_targets == 1
    return X, on_host(y) if labels else y


def pairs(cv: object, X: object, y: object, groups: object) -> Iterable[Any]:
    if hasattr(cv, "split"):
        found: Iterable[Any] = cv.split(X, y, on_host(groups))
        return found
    if not isinstance(cv, Iterable):
        raise TypeError(
            f"cv is {cv!r}; use 'loo', 'gcv', 'reml', a number of folds, a scikit-learn splitter, "
            "or (train, test) index pairs"
        )
    return cv


def from_pairs(pairs: Iterable[Any], n: int, codes: Indices | None) -> Iterator[Fold]:
    for number, pair in enumerate(pairs):
        if not hasattr(pair, "__len__") or len(pair) != 2:
            raise ValueError(f"cv item {number} is not a pair; pass (train, test) index arrays")
        train = _indices(pair[0], n, f"the training set of cv fold {number}")
        test = _indices(pair[1], n, f"the test set of cv fold {number}")
        if codes is not None and np.isin(codes[test], codes[train], kind="table").any():
            raise ValueError(
                f"cv fold {number} has rows of one group on both sides; use a splitter such as "
                "GroupKFold, or pass the labels as clusters if they are only for the covariance"
            )
        both = np.concatenate([train, test])
        complement = len(both) == n and np.all(np.bincount(both) == 1)
        yield Fold(test, None if complement else train)


def _indices(value: object, n: int, name: str) -> Indices:
    index = np.asarray(on_host(value))
    if index.dtype.kind == "b" and index.shape == (n,):
        index = np.flatnonzero(index)
    if index.size == 0:
        raise ValueError(f"{name} is empty; give each side at least one row")
    if index.ndim != 1 or index.dtype.kind not in "iu":
        raise ValueError(f"{name} is not a list of row numbers; pass whole numbers or a mask")
    if index.min() < 0 or index.max() >= n:
        bad = index.min() if index.min() < 0 else index.max()
        raise ValueError(f"{name} has index {bad}, out of range; use 0 to {n - 1}")
    return np.sort(index).astype(np.intp)


def _usable(folds: Iterable[Fold], used: HostArray) -> list[Fold]:
    """The folds that have something to test. Rows of zero weight count as dropped."""
    total, kept = np.count_nonzero(used), []
    for number, (test, train) in enumerate(folds):
        tested = np.count_nonzero(used[test])
        if tested and (tested == total if train is None else not used[train].any()):
            raise ValueError(
                f"the training set of cv fold {number} is empty or has no weight; "
                "use at least two groups or folds that have rows of positive weight"
            )
        if tested:
            kept.append(Fold(test, train))
    if not kept:
        raise ValueError(
            "cv gave no test set with any weight; pass at least one fold, "
            "and a list rather than an iterator that has been used up"
        )
    return kept


def read_keep_predictions(value: object, criterion: Criterion, rows: Source) -> bool:
    if not flag(value, "keep_predictions"):
        return False
    if rows.indexable is None:
        raise ValueError(
            "keep_predictions is True, but batches, moments and Dask collections keep no rows; "
            "drop it, or pass the rows as arrays"
        )
    if not criterion.holds_out:
        raise ValueError(
            f"keep_predictions is True, but cv={criterion.label!r} holds nothing out; "
            "use cv='loo' or folds"
        )
    size = 3 * rows.size * rows.n_targets
    require_memory(size, rows, "keeping the held-out predictions", "drop keep_predictions")
    return True
