"""Sums by label over batches, at a cost that does not multiply the batches by the labels."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, library_of
from .rows import Indices, Part, Source, sum_rows


class LabelSums(NamedTuple):
    labels: Indices
    """The codes that some rows have."""
    sums: Array
    """(..., labels, c)"""


def sum_by_label(term: Callable[..., Array], source: Source, *args: Any, size: int) -> Array:
    """(..., labels, c): the total of `term(block, *args, count)`, which sums a block by its tags.

    Each batch numbers its tags from 0 to `count`, so its sums cover only the labels that it has.
    """
    return _combined(source.reduce(partial(_sum_part, term, args, size), _stacked)).sums


def _sum_part(term: Callable[..., Array], args: Any, size: int, part: Part) -> list[LabelSums]:
    library = library_of(part)
    labels, codes = np.unique(library.to_host(part.rows.tag), return_inverse=True)
    rows, count = part.rows._replace(tag=library.asarray(codes)), len(labels)
    return [LabelSums(labels, sum_rows(term, rows, *args, count, size=max(size, count)))]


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
