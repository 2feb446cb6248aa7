"""The columns of any data frame as pandas Series, so that every library is encoded alike."""

from typing import Any

import numpy as np

from ..._backend import HostArray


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


def names_columns(value: Any, name: str) -> bool:
    """Whether per-row data is a column's name, or two names for two-way clusters."""
    pair = name == "clusters" and isinstance(value, list | tuple) and len(value) == 2
    return all(isinstance(x, str) for x in (value if pair else [value]))


def column_or(value: Any, name: str, data: Any) -> Any:
    """Per-row data, which a string names as a column."""
    if not names_columns(value, name):
        return value
    if not isinstance(value, str):
        return [column_or(x, name, data) for x in value]
    frame = as_frame(data)
    if value not in frame.columns:
        raise ValueError(f"{name} is {value!r}, which is not a column of data; check the name")
    return frame.get_column(value).to_native()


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
        raise ValueError(f"{name} is missing at row {row}; drop or fill such rows first")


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
