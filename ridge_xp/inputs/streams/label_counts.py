"""The labels of a batch, and how many rows have each label over all batches."""

from collections.abc import Collection, Hashable, Mapping
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from ..._backend import Array, Indices, library_of
from ..rows.data import Data
from ..values.frames import NO_TABLE
from ..values.labels import cell_codes, label_codes, label_columns

LabelCounts: TypeAlias = tuple[dict[Hashable, int], ...]
"""Partial counts, in the order of their rows. None is ever changed, as Dask may use it again."""


class Cell(NamedTuple):
    """A row's label in two-way clusters."""

    first: Hashable
    second: Hashable


class BatchLabels(NamedTuple):
    """One label for each row of a batch: row i has `distinct[codes[i]]`."""

    codes: Indices
    distinct: list[Hashable]

    @classmethod
    def of(cls, value: object, name: str, data: Data) -> Self:
        columns = label_columns(value, name) if name == "clusters" else [value]
        ways = []
        for column in columns:
            codes, labels = label_codes(column, name, data.rows.size, data.table)
            # As Python values, equal times in different units would differ.
            ways.append(cls(codes, [*labels] if labels.dtype.kind in "mM" else labels.tolist()))
        if len(ways) == 1:
            return ways[0]
        first, second = ways
        codes, *pairs = cell_codes(first.codes, second.codes)
        cells = zip(*pairs, strict=True)
        return cls(codes, [Cell(first.distinct[i], second.distinct[j]) for i, j in cells])

    def counts(self, weight: Array | None) -> LabelCounts:
        """Count the rows of positive weight."""
        used = self.codes if weight is None else self.codes[library_of(weight).to_host(weight) > 0]
        counts = np.bincount(used, minlength=len(self.distinct)).tolist()
        return ({label: n for label, n in zip(self.distinct, counts, strict=True) if n},)

    def recoded(self, known: Mapping[Hashable, int]) -> Indices:
        """The codes that all batches share. A label that was not counted takes the code 0."""
        return np.array([known.get(label, 0) for label in self.distinct])[self.codes]


def numbered(labels: Collection[Hashable]) -> dict[Hashable, int]:
    """The code that each of these distinct labels would have in a fit to rows in memory."""
    codes = label_codes(list(labels), "labels", len(labels), NO_TABLE)[0]
    return dict(zip(labels, np.asarray(codes).tolist(), strict=True))


def add_counts(first: LabelCounts, second: LabelCounts) -> LabelCounts:
    """Parts merge only when alike in size, so a label is copied a logarithmic number of times."""
    parts = list(first)
    for part in second:
        while parts and len(parts[-1]) <= 2 * len(part):
            part = _merged(parts.pop(), part)
        parts.append(part)
    return tuple(parts)


def total_counts(parts: LabelCounts) -> dict[Hashable, int]:
    total: dict[Hashable, int] = {}
    for part in reversed(parts):
        total = _merged(part, total)
    return total


def _merged(first: dict[Hashable, int], second: dict[Hashable, int]) -> dict[Hashable, int]:
    merged = first | second
    if len(merged) < len(first) + len(second):
        merged.update({label: first[label] + second[label] for label in first.keys() & second})
    return merged
