"""Reads a division of the columns into labelled parts, such as bands."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..._backend import Indices
from .array_like import ArrayLike
from .arrays import is_whole
from .header import Header
from .labels import is_missing, label_array
from .names import LISTED, Axis, by_name, feature_axis, is_series, positions

PartsLike: TypeAlias = ArrayLike | Iterable[Hashable] | Mapping[Any, Any]
"""A label for each column, or a dict from each label to its columns."""


class Parts(NamedTuple):
    """Labels in the order in which they first appear, and the place of each column's label."""

    labels: tuple[Any, ...]
    codes: tuple[int, ...]

    @classmethod
    def of(cls, by_column: Iterable[Hashable], order: Iterable[Hashable] = ()) -> "Parts":
        """From each column's label. Those in `order` come first."""
        places = {label: i for i, label in enumerate(order)}
        codes = tuple(places.setdefault(label, len(places)) for label in by_column)
        return cls(tuple(x.item() if isinstance(x, np.generic) else x for x in places), codes)

    @property
    def numbers(self) -> Indices:
        return np.array(self.codes, np.intp)


def default_parts(header: Header, p: int) -> Parts:
    """The terms of a formula, or else the columns."""
    labels = list(header.feature_names(p))
    if not header.terms:
        return Parts(tuple(labels), tuple(range(p)))
    for term in header.terms:
        labels[term.columns.start : term.columns.stop] = [term.name] * len(term.columns)
    return Parts.of(labels)


def read_parts(value: Any, name: str, header: Header, p: int) -> Parts:
    """A series, or a dict from column names to labels, is matched by name."""
    names, order = header.feature_names(p), ()
    known = {term.name: [*term.columns] for term in header.terms}
    known |= {label: [j] for j, label in enumerate(names)}
    if isinstance(value, Mapping) and not (
        all(map(_is_scalar, value.values())) and all(key in known for key in value)
    ):
        labels, order = _from_columns(value, name, names, known), tuple(value)
    elif isinstance(value, Mapping) or is_series(value):
        given = list(value.values()) if isinstance(value, Mapping) else value.tolist()
        places = positions(list(value.keys()), name, feature_axis(header, p))
        labels = [given[i] for i in places if i is not None]
    else:
        array = label_array(value, name)
        if array.ndim != 1 or len(array) != p or any(isinstance(x, list) for x in array):
            raise ValueError(
                f"{name} has shape {array.shape} but X has {p} columns; pass one label for each "
                "column, or a dict from each label to its columns"
            )
        labels = array.tolist()
    for column, label in zip(names, labels, strict=True):
        if is_missing(label):
            raise ValueError(f"{name} is missing for column {column!r}; give every column a label")
    return Parts.of(labels, order)


def _is_scalar(value: object) -> bool:
    return isinstance(value, str | int | float | np.generic)


def _from_columns(
    value: Mapping[Any, Any], name: str, names: tuple[str, ...], known: dict[str, list[int]]
) -> list[Any]:
    """Each column's label, from a dict that must list each column under exactly one."""
    found: dict[int, Any] = {}
    for label, columns in value.items():
        if is_series(columns) and columns.dtype.kind == "b":
            columns = by_name(columns, f"{name}[{label!r}]", Axis("features", len(names), names))
        for j in _columns(columns, f"{name}[{label!r}]", len(names), known):
            if found.setdefault(j, label) is not label:
                raise ValueError(
                    f"{name} has column {names[j]!r} under both {found[j]!r} and {label!r}; "
                    "list each column once"
                )
    if left := [label for j, label in enumerate(names) if j not in found]:
        raise ValueError(
            f"{name} leaves out {len(left)} of the columns: {left[:LISTED]}; list each column once"
        )
    return [found[j] for j in range(len(names))]


def _columns(value: Any, name: str, p: int, known: dict[str, list[int]]) -> list[int]:
    """The columns that a slice, a mask, or names and positions stand for."""
    if isinstance(value, slice):
        value = range(p)[value]
    value = [value] if _is_scalar(value) else [*value] if isinstance(value, set | range) else value
    entries = np.atleast_1d(label_array(value, name)).tolist()
    if len(entries) == p and all(isinstance(x, bool) for x in entries):
        entries = np.flatnonzero(entries).tolist()
    found = []
    for entry in entries:
        if str(entry) in known:
            found += known[str(entry)]
        elif is_whole(entry) and -p <= int(entry) < p:
            found.append(int(entry) % p)
        else:
            raise ValueError(
                f"{name} has {entry!r}, which is not among the {p} columns; pass names such as "
                f"{list(known)[:LISTED]}, positions from 0 to {p - 1}, a slice or a mask"
            )
    if not found:
        raise ValueError(f"{name} has no columns; give it some, or drop it")
    return found
