"""The columns of any data frame as pandas Series, so that every library is encoded alike."""

from typing import Any

import numpy as np

from ..._backend import HostArray
from ..values.arrays import cure_for_missing

MOST_NAMES = 8
"""A longer list of strings holds labels, not the names of columns."""


def as_frame(data: Any) -> Any:
    """A narwhals frame."""
    import narwhals as nw

    if isinstance(data, nw.DataFrame):
        return data
    frame = nw.from_native(data, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        raise TypeError(
            f"the data is a {type(data).__name__}, but a formula reads columns by name; pass a "
            "pandas, polars or pyarrow frame in memory, or set formula=None"
        )
    return frame


def names_columns(value: Any, name: str, data: Any) -> bool:
    """Whether per-row data is a column's name, or a few names for `clusters` or `absorb`."""
    if name not in ("clusters", "absorb") or not isinstance(value, list | tuple):
        return isinstance(value, str)
    if not 0 < len(value) <= MOST_NAMES or not all(isinstance(x, str) for x in value):
        return False
    frame = as_frame(data)
    return len(value) != len(frame) or set(value) <= set(frame.columns)


def column_or(value: Any, name: str, data: Any) -> Any:
    """Per-row data, which a string names as a column."""
    if not names_columns(value, name, data):
        return value
    if not isinstance(value, str):
        if name == "clusters" and len(value) > 2:
            raise ValueError(
                f"clusters names {len(value)} columns, {list(value)}, but errors can be clustered "
                "in at most two ways; name one or two"
            )
        return [column_or(x, name, data) for x in value]
    frame = as_frame(data)
    if value not in frame.columns:
        raise ValueError(f"{name} is {value!r}, which is not a column of data; check the name")
    return frame.get_column(value).to_native()


def combined_labels(names: list[str], data: Any) -> Any:
    """The labels of one column, or a tuple for each row from several. None marks a missing one."""
    import pandas as pd

    frame = as_frame(data)
    labels = {str(label): label for label in frame.columns}
    for name in names:
        if name not in labels:
            raise ValueError(
                f"the model absorbs {name!r}, which is not a column of the data; add it"
            )
    if len(names) == 1:
        return frame.get_column(labels[names[0]]).to_native()
    given = [frame.get_column(labels[name]) for name in names]
    # Integers with a null would become floats, in which long ones merge.
    columns = [
        pd.Series(x.to_list(), dtype=object)
        if x.dtype.is_integer() and x.null_count()
        else _series(x)
        for x in given
    ]
    codes = np.zeros(len(frame), np.intp)
    for column in columns:
        own, distinct = column.factorize(use_na_sentinel=False)
        codes = pd.factorize(codes * len(distinct) + own)[0]
    first = np.unique(codes, return_index=True)[1]
    cells = np.fromiter(zip(*(x.iloc[first] for x in columns), strict=True), object, len(first))
    cells[np.any([x.iloc[first].isna() for x in columns], axis=0)] = None
    return cells[codes]


def read_column(frame: Any, label: Any, name: str) -> Any:
    """A column with no missing value, indexed from 0."""
    column = _series(frame.get_column(label)).reset_index(drop=True)
    require_present(column, f"column {name!r}")
    if column.dtype.kind in "biuf" and not isinstance(column.dtype, np.dtype):
        return column.astype(column.to_numpy().dtype)
    return _inferred(column)


def require_present(column: Any, name: str) -> None:
    if column.hasnans:
        row = column.isna().idxmax()
        raise ValueError(f"{name} is missing at row {row}; {cure_for_missing('X')}")


def complete_rows(frame: Any, names: set[str], used: HostArray) -> HostArray:
    """(n,): whether each row has a value in all these columns, as every `used` row must."""
    complete = np.ones(len(used), bool)
    for label in frame.columns:
        if str(label) in names:
            column = _series(frame.get_column(label)).reset_index(drop=True)
            require_present(column[used], f"column {str(label)!r}")
            complete &= column.notna().to_numpy()
    return complete


def _series(column: Any) -> Any:
    import narwhals as nw
    import pandas as pd

    native, dtype = column.to_native(), column.dtype
    if isinstance(native, pd.Series):
        arrow = isinstance(native.dtype, pd.ArrowDtype)
        return native.array.__arrow_array__().to_pandas() if arrow else native
    if not column.implementation.is_polars():
        return native.to_pandas()
    values = pd.Series(column.to_numpy())
    if isinstance(dtype, nw.Enum):
        return values.astype(pd.CategoricalDtype(dtype.categories, ordered=True))
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        return values.dt.tz_localize("UTC").dt.tz_convert(dtype.time_zone)
    return values.astype("category") if dtype == nw.Categorical else values


def _inferred(column: Any) -> Any:
    """Python objects that are all numbers or all dates, in a type of their own."""
    import pandas as pd

    if column.dtype != object:
        return column
    kind = pd.api.types.infer_dtype(column)
    if kind in ("decimal", "empty"):
        return column.astype(float)
    return pd.to_datetime(column) if kind == "date" else column.infer_objects()


def is_categorical(x: Any) -> bool:
    return getattr(getattr(x, "dtype", None), "name", None) == "category"


def decoded(x: Any) -> Any:
    """The values of a categorical column in their own type. Anything else is unchanged."""
    return _inferred(x.astype(x.dtype.categories.dtype)) if is_categorical(x) else x


def holds_labels(column: Any) -> bool:
    """Whether it holds something other than numbers, dates or durations."""
    return column.dtype.kind not in "biufcmM"
