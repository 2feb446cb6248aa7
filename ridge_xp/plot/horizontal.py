"""The horizontal axis of a plot of rows: numbers or dates, from the argument `against`."""

import datetime
from contextlib import suppress
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator

from .._backend import HostArray
from ..inputs.values.labels import label_array
from ..results.result import RidgeResult
from . import drawing
from .reading import feature_column, feature_position, per_row


class Horizontal(NamedTuple):
    values: HostArray
    """(rows,): floats, or dates as `datetime64`, in UTC if there is a `zone`."""
    label: str = ""
    zone: datetime.tzinfo | None = None

    @property
    def is_dates(self) -> bool:
        return np.issubdtype(self.values.dtype, np.datetime64)

    @property
    def is_distinct(self) -> bool:
        return len(np.unique(self.values)) == len(self.values)

    def point(self, value: Any, name: str) -> Any:
        """One place on this axis. A date may be text, and is by default in the axis's zone."""
        try:
            point = _instant(value, self.zone) if self.is_dates else float(value)
            if np.isfinite(point):
                return point
        except (AttributeError, TypeError, ValueError):
            pass
        kind = "a date, such as '2024-01-31'" if self.is_dates else "a number"
        raise ValueError(f"{name} is {value!r}, which is not on the horizontal axis; pass {kind}")

    def label_axes(self, ax: Axes, ylabel: str) -> None:
        """`ylabel` is shown as it is, so a user's text must have been through `literal`."""
        if self.is_dates:
            locator = AutoDateLocator(self.zone, minticks=3, maxticks=9)  # type: ignore[no-untyped-call]
            ax.xaxis.set_major_locator(locator)
            ax.xaxis.set_major_formatter(ConciseDateFormatter(locator, self.zone))  # type: ignore[no-untyped-call]
        elif (self.values % 1 == 0).all():
            ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
        (xlabel,) = drawing.literal(self.label)
        drawing.keep_literal([ax.set_xlabel(xlabel), ax.set_ylabel(ylabel)])


def index_dates(index: Any) -> Horizontal | None:
    """The dates in an array or in any level of a pandas index, if each row has its own."""
    levels = getattr(index, "nlevels", 1)
    for level in map(index.get_level_values, range(levels)) if levels > 1 else [index]:
        with suppress(TypeError):
            dates = _dates(level)
            if dates is not None and dates.is_distinct and not np.isnat(dates.values).any():
                return dates
    return None


def read_against(against: Any, fit: RidgeResult, X: Any, n: int) -> Horizontal:
    """`against` is a column of X, a feature's name or position, or a value for each row."""
    if not isinstance(against, str | int | np.integer):
        return read_values(against, n)
    names, columns = fit.feature_names, getattr(X, "column_names", getattr(X, "columns", ()))
    if isinstance(against, str) and against not in names and against in columns:
        return read_values(X[against], n)._replace(label=against)
    j = feature_position(against, "against", names)
    return Horizontal(feature_column(fit, X, j), names[j])


def read_values(against: Any, n: int) -> Horizontal:
    """A number or a date for each of n rows."""
    dates = _dates(against)
    if dates is None:
        return Horizontal(*per_row(against, "against", n))
    if len(dates.values) != n:
        raise ValueError(f"against has {len(dates.values)} dates for {n} rows; pass one for each")
    if (missing := np.isnat(dates.values)).any():
        raise ValueError(f"against is missing at row {missing.argmax()}; give every row a date")
    return dates


def _dates(value: Any) -> Horizontal | None:
    """`value` as dates, or None if it holds none. A period stands for its start."""
    values = label_array(value, "against")
    if values.ndim != 1:
        return None
    first = next((x for x in values if x is not None), None)
    if isinstance(first, str):
        raise TypeError(
            f"against holds text such as {str(first)!r}; pass numbers or dates, such as those of "
            "pandas.to_datetime"
        )
    # Polars and Arrow keep the zone in the column's type, and hand over UTC.
    kind = getattr(value, "dtype", getattr(value, "type", None))
    zone = getattr(first, "tzinfo", getattr(kind, "time_zone", getattr(kind, "tz", None)))
    if isinstance(first, datetime.date) or hasattr(first, "to_timestamp"):
        values = np.array(
            [np.datetime64("NaT", "us") if x is None or x != x else _instant(x) for x in values]
        )
    if values.dtype.kind != "M":
        return None
    zone = ZoneInfo(zone) if isinstance(zone, str) else zone
    name = getattr(value, "name", None)
    return Horizontal(values.astype("M8[us]"), name if isinstance(name, str) else "", zone)


def _instant(date: Any, zone: datetime.tzinfo | None = None) -> np.datetime64:
    """A date of any type, in UTC if it has a time zone, or is taken to be in `zone`."""
    if hasattr(date, "to_timestamp"):
        date = date.to_timestamp()
    if not isinstance(date, str | datetime.date | np.datetime64):
        raise TypeError(f"against mixes dates with {date!r}; pass a date for each row")
    if zone is not None and getattr(date, "tzinfo", None) is None:
        date = np.array(date, "M8[us]").item().replace(tzinfo=zone)
    if isinstance(date, datetime.datetime) and date.tzinfo is not None:
        date = date.astimezone(datetime.UTC).replace(tzinfo=None)
    instant: np.datetime64 = np.array(date, "M8[us]").flat[0]
    return instant
