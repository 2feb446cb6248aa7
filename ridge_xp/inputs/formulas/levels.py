"""The levels of a category: finding them in their own order, and matching new values to them."""

import datetime
import re
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from ..._backend import HostArray
from .columns import is_categorical, require_present

Level = bool | int | float | str
"""Python compares the first three by value, so True, 1 and 1.0 are one level."""

TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?([+-]\d\d:\d\d)?")
MOST_SCALE_POINTS = 12


@dataclass(frozen=True)
class Category:
    """The value of `C(...)`."""

    data: Any
    contrasts: Any = None
    """One of formulaic's codings, a matrix with a row for each level, or a dict of its columns."""
    levels: Iterable[Any] | None = None
    spans_intercept: bool = True
    """If false, every level has a column, and no constraint ties them."""


def as_level(value: Any) -> Level:
    """A plain value. Dates, periods, intervals and the like become their text."""
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    if type(value) in (bool, int, float):
        return value  # type: ignore[no-any-return]
    text = str(value)
    return text.removesuffix(" 00:00:00") if isinstance(value, datetime.datetime) else text


def find_levels(column: Any) -> list[Level]:
    """Those that a categorical declares, in its order, or else those that occur, numbers first."""
    if is_categorical(column):
        values = list(column.cat.categories)
    else:
        values = sorted(column.dropna().unique(), key=_sort_key)
    return list(dict.fromkeys(map(as_level, values)))


def _sort_key(value: Any) -> tuple[str, Any]:
    import pandas as pd

    if isinstance(value, Real | np.bool):
        return "", value
    ordered = isinstance(
        value, datetime.date | datetime.timedelta | pd.Interval | pd.Period | tuple
    )
    return type(value).__name__, value if ordered else str(value)


def positions(
    column: Any, levels: list[Level], name: str, by_text: bool = False, lenient: bool = False
) -> HostArray:
    """(n,): where each value is in `levels`. With `by_text`, the number 1 may match "1".

    If `lenient`, a value that is not there gets their number.
    """
    require_present(column, name)
    codes, distinct = column.factorize()
    values = [as_level(x) for x in distinct]
    place = {level: j for j, level in enumerate(levels)}
    found = [place.get(x) for x in values]
    if None in found:
        near = {_instant(level): j for level, j in place.items()}
        others = (near.get(_instant(x)) for x in (_texts(distinct) if by_text else values))
        found = [other if j is None else j for j, other in zip(found, others, strict=True)]
    if lenient:
        found = [len(levels) if j is None else j for j in found]
    if None in found:
        unseen = [x for x, j in zip(values, found, strict=True) if j is None]
        raise ValueError(
            f"{name} has the unseen level(s) {unseen[:10]}, and the model knows {levels[:10]}"
            f"{' and more' * (len(levels) > 10)}; drop those rows, map them to a known level, "
            "list every level at the fit, as in C(column, levels=[...]), or for predictions of a "
            "penalised category fit with unseen='mean'"
        )
    return np.take(np.array(found, np.intp), np.asarray(codes))


def _texts(values: Any) -> list[Level]:
    return [str(x) for x in np.asarray(values).astype(str)]


def _instant(level: Level) -> Level:
    """One text for a moment in time, in whatever zone or precision it is written."""
    import pandas as pd

    if not (isinstance(level, str) and TIMESTAMP.fullmatch(level)):
        return level
    moment = pd.Timestamp(level)
    return as_level(moment.tz_convert("UTC") if moment.tzinfo else moment)


def require_labels(column: Any, name: str, spelling: str) -> None:
    """Refuse text that is mostly numbers, unless it is a short scale such as 1, 2, "3+"."""
    import pandas as pd

    counts = column.value_counts()
    texts = pd.Series([str(x).strip() for x in counts.index])
    numbers = pd.to_numeric(texts, errors="coerce").to_numpy(float)
    numeric = np.isfinite(numbers)
    if max(numeric.mean(), np.average(numeric, weights=counts)) <= 0.5:
        return
    short = len(counts) <= min(MOST_SCALE_POINTS, len(column) / 2)
    if short and texts.str.contains(r"\d").all() and not np.any(numbers[numeric] % 1):
        return
    others = f", but also {list(texts[~numeric][:3])}" if not numeric.all() else ""
    raise ValueError(
        f"{name} is text that is mostly numbers{others}; convert it to numbers, and drop or fill "
        f"the missing ones, or write C({spelling}) for a column for each of {len(counts)} values"
    )
