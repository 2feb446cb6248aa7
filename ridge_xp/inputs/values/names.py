"""Matching dicts, series and data frames to features, targets or hypotheses by name."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._backend import find_library
from .header import Header, Term

LISTED = 10
"""How many names a message lists."""


class Axis(NamedTuple):
    """What the entries along one axis of an argument stand for."""

    kind: str
    """In the plural, for messages."""
    size: int
    names: tuple[str, ...] | None = None
    """Where there are none, an entry is known by its position, or as `prefix` and its position."""
    prefix: str = ""
    default: float | None = None
    """The value of an entry that is left out. None means that each must be given."""
    allows_others: bool = False
    """Whether names that match no entry are ignored."""
    terms: tuple[Term, ...] = ()
    """A term's name stands for those of its entries that are not named themselves."""


def feature_axis(header: Header, p: int, default: float | None = None) -> Axis:
    return Axis("features", p, header.names, "x", default, terms=header.terms)


def target_axis(header: Header, k: int) -> Axis:
    names = header.target_names or (None if header.response is None else (header.response,))
    return Axis("targets", k, names, "y")


def is_series(value: Any) -> bool:
    """Whether it is a series with an index, as in pandas."""
    return hasattr(type(value), "iloc") and value.ndim == 1


def labels_of(value: Any) -> list[Any] | None:
    """A dict's keys, a series' index or a frame's column names. Anything else has no labels."""
    if value is None or isinstance(value, np.ndarray | float | int | list | tuple):
        return None
    if isinstance(value, Mapping) or is_series(value):
        return list(value.keys())
    labels = getattr(value, "column_names", None) or getattr(value, "columns", None)
    return None if labels is None else list(labels)


def row_labels(value: Any) -> tuple[str, ...] | None:
    """The index of a data frame, or the labels within the first column of a dict that has any."""
    if isinstance(value, Mapping):
        labels = next(filter(None, map(labels_of, value.values())), None)
    else:
        labels = value.index if hasattr(type(value), "iloc") and value.ndim == 2 else None
    return None if labels is None else tuple(map(str, labels))


def by_name(value: Any, name: str, columns: Axis, rows: Axis | None = None) -> Any:
    """`value` with its last axis in the order of `columns`, and any first in that of `rows`.

    A dict or a series is a vector, and a frame or a dict of columns is a matrix. So is a list of
    labelled rows. What has no labels is returned as it is. Without `rows`, they stay in order.
    """
    labels = labels_of(value)
    if labels is None:
        if isinstance(value, list | tuple) and any(labels_of(row) is not None for row in value):
            return [by_name(row, name, columns) for row in value]
        return value
    order = positions(labels, name, columns)
    if isinstance(value, Mapping):
        entries = list(value.values())
    else:
        entries = value.tolist() if is_series(value) else [value[label] for label in labels]
    entries = [columns.default if i is None else entries[i] for i in order]
    own = row_labels(value)
    if own is not None:
        rows = rows or Axis("rows", len(own), own, default=columns.default)
        as_given = own == rows.names and not isinstance(value, Mapping)
        entries = entries if as_given else [by_name(x, name, rows) for x in entries]
    if all(np.ndim(entry) == 0 for entry in entries):
        return entries
    try:
        return np.stack(np.broadcast_arrays(*map(_on_host, entries)), axis=-1)
    except ValueError:
        raise ValueError(f"{name} is not rectangular; give every column the same length") from None


def _on_host(entry: Any) -> Any:
    library = find_library(entry)
    if library and library.is_differentiated(entry):
        raise TypeError("a dict of vectors cannot pass gradients on; stack them into one array")
    return entry if library is None else library.to_host(entry)


def positions(labels: Sequence[Any], name: str, axis: Axis) -> Sequence[int | None]:
    """Where in `labels` each entry of `axis` is, or None for one that takes the default.

    Labels are compared as text. The index 0, 1, 2, ... that pandas gives by default names nothing,
    so unless those are the entries' own names it is taken by position.
    """
    given = tuple(map(str, labels))
    if given == axis.names:
        return range(axis.size)
    numbers = tuple(map(str, range(axis.size)))
    if axis.names is None:
        place = {prefix + j: int(j) for j in numbers for prefix in ("", axis.prefix)}
    else:
        place = {label: j for j, label in enumerate(axis.names)}
    if given == numbers and place.keys().isdisjoint(given):
        return range(axis.size)

    terms = {term.name: term.columns for term in axis.terms if term.name not in place}
    unknown = [label for label in given if label not in place and label not in terms]
    if unknown and axis.names is None:
        raise ValueError(
            f"{name} names {unknown[:LISTED]}, but the {axis.kind} have no names to match; name "
            f"them with a data frame, or pass {name} as a list or an array, in their order"
        )
    if unknown and not axis.allows_others:
        raise ValueError(
            f"{name} names {unknown[:LISTED]}, which are not among the {axis.kind}, "
            f"{list(place)[:LISTED]}{f', or the terms, {list(terms)[:LISTED]}' * bool(terms)}; "
            "correct the names, or pass a list or an array in that order"
        )
    matched = [(place[label], i) for i, label in enumerate(given) if label in place]
    found = dict(matched)
    if len(found) < len(matched) or len(place) < axis.size:
        counts = Counter(given if len(found) < len(matched) else axis.names)
        raise ValueError(
            f"{name} cannot be matched to the {axis.kind}, because the name "
            f"{counts.most_common(1)[0][0]!r} is used more than once; make the names distinct"
        )
    found = {j: i for i, label in enumerate(given) for j in terms.get(label, ())} | found
    missing = [label for j, label in enumerate(axis.names or numbers) if j not in found]
    if missing and axis.default is None:
        raise ValueError(
            f"{name} lacks {len(missing)} of the {axis.kind}: {missing[:LISTED]}; "
            "give a value for each"
        )
    return [found.get(j) for j in range(axis.size)]
