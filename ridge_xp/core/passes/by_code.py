"""Sums by label over batches, at a cost that does not multiply the batches by the labels."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._backend import Array, Indices, library_of
from .blocks import sum_rows
from .rows import Part, Source


class LabelSums(NamedTuple):
    labels: Indices
    """The codes that some rows have."""
    sums: Array
    """(..., labels, c)"""


def sum_by_code(
    term: Callable[..., tuple[Array, Array]],
    source: Source,
    lookup: Indices | None,
    *args: object,
    size: int,
) -> tuple[Array, Array]:
    """The totals of `term(block, *args, count)`: (..., labels, c) sums by label, and a plain sum.

    A row's label is its code's entry in `lookup`, or else the code. Each batch numbers the labels
    that it has from 0 to `count`, and sums only those. A block's codes are (rows, 2): the label,
    and that number.
    """
    parts, total = source.reduce(partial(_sum_part, term, lookup, args, size), _merged)
    return _combined(parts).sums, total


_Partial = tuple[list[LabelSums], Array]


def _sum_part(
    term: Callable[..., tuple[Array, Array]],
    lookup: Indices | None,
    args: tuple[object, ...],
    size: int,
    part: Part,
) -> _Partial:
    library = part.rows.library
    assert part.rows.codes is not None
    codes = library.to_host(part.rows.codes)
    codes = codes if lookup is None else lookup[codes]
    labels, numbers = np.unique(codes, return_inverse=True)
    rows = part.rows._replace(codes=library.asarray(np.stack([codes, numbers], axis=1)))
    count = len(labels)
    sums, total = sum_rows(term, rows, *args, count, size=max(size, count))
    return [LabelSums(labels, sums)], total


def _merged(first: _Partial, second: _Partial) -> _Partial:
    return _stacked(first[0], second[0]), first[1] + second[1]


def _stacked(first: list[LabelSums], second: list[LabelSums]) -> list[LabelSums]:
    """Parts merge only when alike in size, so a sum is copied a logarithmic number of times."""
    parts = list(first)
    for part in second:
        while parts and len(parts[-1].labels) <= 2 * len(part.labels):
            part = _combined([parts.pop(), part])
        parts.append(part)
    return parts


def _combined(parts: Sequence[LabelSums]) -> LabelSums:
    library = library_of(parts[0].sums)
    xp = library.xp
    every = np.concatenate([part.labels for part in parts])
    labels, codes = np.unique(every, return_inverse=True)
    with library.scope():
        sums = xp.moveaxis(xp.concat([part.sums for part in parts], axis=-2), -2, 0)
        flat, ones = xp.reshape(sums, (len(every), -1)), library.zeros(len(every)) + 1
        total = library.segment_sum(flat, ones, library.asarray(codes), len(labels))
        return LabelSums(labels, xp.moveaxis(xp.reshape(total, (-1, *sums.shape[1:])), 0, -2))
