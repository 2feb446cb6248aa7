"""How many rows have each label, added up over batches without copying the total for each."""

from typing import Any, TypeAlias

LabelCounts: TypeAlias = tuple[dict[Any, int], ...]
"""Partial counts, in the order of their rows. None is ever changed, as Dask may use it again."""


def add_counts(first: LabelCounts, second: LabelCounts) -> LabelCounts:
    """Parts merge only when alike in size, so a label is copied a logarithmic number of times."""
    parts = list(first)
    for part in second:
        while parts and len(parts[-1]) <= 2 * len(part):
            part = _merged(parts.pop(), part)
        parts.append(part)
    return tuple(parts)


def total_counts(parts: LabelCounts) -> dict[Any, int]:
    total: dict[Any, int] = {}
    for part in reversed(parts):
        total = _merged(part, total)
    return total


def _merged(first: dict[Any, int], second: dict[Any, int]) -> dict[Any, int]:
    merged = first | second
    if len(merged) < len(first) + len(second):
        merged.update({label: first[label] + second[label] for label in first.keys() & second})
    return merged
