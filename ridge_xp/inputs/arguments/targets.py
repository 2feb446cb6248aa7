"""Reads a choice of targets: a position, a name, a list of either, a slice or a mask."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._backend import find_library
from ..values.arrays import on_host
from ..values.names import LISTED, Axis, by_name, is_series


def read_targets(value: Any, axis: Axis) -> int | list[int]:
    """The position of one target, or a list of positions if the choice keeps the target axis."""
    library = find_library(value)
    if library is not None and library.is_traced(value):
        raise TypeError("target needs values, but its argument is traced; pass Python numbers")
    if is_series(value) and value.dtype.kind == "b":
        value = by_name(value, "the mask", axis)
    value = value if library is None else library.to_host(value).tolist()
    if isinstance(value, slice):
        chosen = [*range(axis.size)[value]]
    elif isinstance(value, str) or not hasattr(value, "__len__"):
        return _positions([value], axis)[0]
    elif len(value) and all(isinstance(x, bool | np.bool) for x in value):
        if len(value) != axis.size:
            raise IndexError(
                f"the mask has {len(value)} entries but there are {axis.size} targets; "
                "pass one for each"
            )
        chosen = np.flatnonzero([*value]).tolist()
    else:
        chosen = _positions([*value], axis)
    if not chosen:
        raise IndexError(f"this selects none of the {axis.size} targets; choose at least one")
    return chosen


def _positions(entries: list[Any], axis: Axis) -> list[int]:
    texts = any(isinstance(x, str) for x in entries)
    names: Sequence[str] = (
        (axis.names or [f"{axis.prefix}{j}" for j in range(axis.size)]) if texts else ()
    )
    named: dict[str, list[int]] = {}
    for j, name in enumerate(names):
        named.setdefault(name, []).append(j)

    def one(entry: Any) -> int:
        if not isinstance(entry, str):
            if str(entry) in (axis.names or ()) and not -axis.size <= int(entry) < axis.size:
                raise IndexError(
                    f"target {entry} is read as a position, and there are {axis.size} targets; "
                    f"pass {str(entry)!r} for the one of that name"
                )
            return position(entry, axis.size, "targets")
        if len(found := named.get(entry, [])) != 1:
            raise KeyError(
                f"{len(found) or 'no'} targets are named {entry!r}; pass a position, or a name "
                f"that occurs once among {[*names[:LISTED]]}"
            )
        return found[0]

    return [one(entry) for entry in entries]


def position(index: Any, count: int, what: str) -> int:
    """An integer, which may count from the end, as a position among `count` things."""
    number = operator.index(on_host(index))
    if not -count <= number < count:
        raise IndexError(f"index {number} is out of range for {count} {what}")
    return number % count
