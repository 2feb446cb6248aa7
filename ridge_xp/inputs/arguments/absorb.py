"""The `absorb` argument: the labels of sets of fixed effects, for a fit and for new rows."""

import datetime
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..._backend import NUMPY, HostArray, Indices, find_library
from ...core.effects.dummies import Dummies
from ...core.effects.levels import AbsorbedSet
from ...core.fitting.absorbing import absorbing
from ...core.fitting.model import Problem
from ..rows.data import Data
from ..rows.matrices import weights
from ..rows.missing import require_one_pattern
from ..rows.options import Options
from ..values.arrays import on_host, used_rows
from ..values.labels import column_names, label_codes, split_columns

MOST_SHOWN = 5


def with_absorbed(problem: Problem, data: Data, options: Options) -> Problem:
    """The problem with the fixed effects that `options` names."""
    require_one_pattern(data, "the fixed effects of absorb")
    weight = _host_weights(data, options.sample_weight)
    columns = _named_columns(options.absorb, data.rows.size)
    coded = [_read(column, name, data) for name, column in columns.items()]
    dummies = Dummies([codes for codes, _ in coded], [len(x) for _, x in coded], weight)
    sets = tuple(
        AbsorbedSet(name, _levels(labels[totals > 0]), tuple(own.tolist()))
        for name, (_, labels), totals, own in zip(
            columns, coded, dummies.totals, dummies.components(), strict=True
        )
    )
    return absorbing(problem, dummies)._replace(absorbed=sets)


def level_numbers(value: object, sets: Sequence[AbsorbedSet], data: Data) -> list[Indices]:
    """For each set, the (n,) places of new rows' levels among the levels of all sets."""
    names = ", ".join(repr(own.name) for own in sets)
    if not sets:
        raise ValueError("absorb is given but the model has no fixed effects; drop it")
    if value is None:
        raise ValueError(
            f"the model has fixed effects for {names}; pass each row's labels as absorb"
        )
    columns = _named_columns(value, data.rows.size)
    if all(own.name in columns for own in sets):
        columns = {own.name: columns[own.name] for own in sets}
    if len(columns) != len(sets):
        raise ValueError(
            f"absorb has {len(columns)} column(s) of labels, but the model has fixed effects for "
            f"{names}; pass a column for each"
        )
    for name, own in zip(columns, sets, strict=True):
        if name != own.name and any(name == other.name for other in sets):
            raise ValueError(f"absorb has {name!r} in the place of {own.name!r}; pass {names}")
    used = used_rows(data.rows.weight, data.rows.size)
    places = [_places(x, own, data, used) for x, own in zip(columns.values(), sets, strict=True)]
    _require_connected(places, sets, used)
    starts = np.cumsum([0, *(len(own.levels) for own in sets)])
    return [own + start for own, start in zip(places, starts, strict=False)]


def _places(column: object, own: AbsorbedSet, data: Data, used: HostArray) -> Indices:
    codes, labels = _read(column, own.name, data)
    known, levels = {level: i for i, level in enumerate(own.levels)}, _levels(labels)
    places = np.array([known.get(level, -1) for level in levels], np.intp)[codes]
    if (unseen := used & (places < 0)).any():
        found = [levels[code] for code in np.unique(codes[unseen])]
        more = f" and {len(found) - MOST_SHOWN:,} more" if len(found) > MOST_SHOWN else ""
        raise ValueError(
            f"{own.name!r} has the unseen level(s) {found[:MOST_SHOWN]}{more}, first at row "
            f"{np.argmax(unseen)}, for which there is no fixed effect; drop those rows, or fit "
            "that set as a penalised category, with from_formula(..., unseen='mean')"
        )
    return np.maximum(places, 0)


def _require_connected(places: list[Indices], sets: Sequence[AbsorbedSet], used: HostArray) -> None:
    if not sets[0].components:
        return
    first, *others = (np.take(own.components, x) for own, x in zip(sets, places, strict=True))
    for own, x, components in zip(sets[1:], places[1:], others, strict=True):
        if (apart := used & (components != first)).any():
            row = int(np.argmax(apart))
            raise ValueError(
                f"row {row} has {sets[0].name!r} {sets[0].levels[places[0][row]]!r} and "
                f"{own.name!r} {own.levels[x[row]]!r}, which no chain of training rows links, so "
                "the sum of their fixed effects cannot be estimated; drop such rows"
            )


def _read(column: object, name: str, data: Data) -> tuple[Indices, HostArray]:
    return label_codes(column, f"absorb[{name!r}]", data.rows.size, data.table)


def _named_columns(value: Any, n: int) -> dict[str, Any]:
    """Each set's labels by its name: that of its column, or else fe0, fe1 and so on."""
    if isinstance(value, str):
        raise TypeError(
            f"absorb is the name {value!r}, which needs a formula; pass the column of labels"
        )
    if isinstance(value, Mapping):
        given, columns = list(value), list(value.values())
    else:
        one_each = n == 1 and isinstance(value, list) and len(value) > 1
        columns = value if one_each else split_columns(value, "absorb", n)
        given = column_names(value, columns)
    names = [x if isinstance(x, str) and x else f"fe{j}" for j, x in enumerate(given)]
    if not names or len(set(names)) < len(columns):
        raise ValueError(
            f"absorb has the columns {names}; pass one or more, each with a name of its own"
        )
    return dict(zip(names, columns, strict=True))


def _host_weights(data: Data, given: object) -> HostArray | None:
    weight, library = data.rows.weight, data.rows.library
    if weight is None:
        return None
    if library.is_traced(weight):
        if data.left_out is not None:
            raise TypeError(
                'under tracing, missing="drop" hides which fixed effects of absorb exist; give '
                "the incomplete rows a sample_weight of 0 instead"
            )
        if (find_library(given) or NUMPY).is_traced(given):
            raise TypeError(
                "sample_weight is traced, but with absorb it decides which effects exist; close "
                "over it instead of passing it to the transformed function"
            )
        library, like = NUMPY, NUMPY.zeros(data.rows.size, 0)
        weight = weights(on_host(given), like, data.table)
    return np.asarray(library.to_host(library.stop_gradient(weight)), float)


def _levels(labels: HostArray) -> tuple[object, ...]:
    """The labels as values that a file can hold, and that are equal from every kind of column."""
    if labels.dtype.kind in "biufU":
        return tuple(labels.tolist())
    if labels.dtype.kind == "M":
        return tuple(np.datetime_as_string(labels, "auto").tolist())
    return tuple(map(_level, labels))


def _level(label: object) -> object:
    if type(label) in (str, int, float, bool):
        return label
    if isinstance(label, tuple):
        return tuple(map(_level, label))
    if isinstance(label, datetime.datetime) and label.tzinfo:
        label = label.astimezone(datetime.UTC).replace(tzinfo=None)
    if isinstance(label, datetime.date):
        label = np.datetime64(label.isoformat())
    if isinstance(label, np.generic) and label.dtype.kind in "biufUM":
        return _levels(np.array([label]))[0]
    return str(label)
