"""Reads the values, names and index of data frames, series and structured arrays."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, cast

import numpy as np

from ..._backend import NUMPY, Array, Deferred, DType, HostArray, Indices, find_library
from .arrays import PART_ELEMENTS, as_array, is_dask, is_masked, is_sparse
from .header import Term

if TYPE_CHECKING:
    import narwhals as nw

Frame: TypeAlias = "nw.DataFrame[Any]"


class Table(NamedTuple):
    """A frame's values and what they are called."""

    values: Any
    names: tuple[str, ...] | None = None
    index: Any = None
    """A pandas index, if there is one."""
    kind: str | None = None
    """The frame's library."""
    integers: Mapping[int, Callable[[], Any]] | None = None
    """By position, what gives each column of a frame that may hold integers, unrounded."""
    name: str | None = None
    """A series' name, if that is text."""
    weight: Array | None = None
    """The rows' weights, once they are known. A row of weight 0 may have missing values."""
    terms: tuple[Term, ...] = ()
    """Those of the formula that made the columns."""


NO_TABLE = Table(None)


def read_table(value: Any, name: str, columns: tuple[str, ...] | None = None) -> Table:
    """Unwrap a frame or series, taking `columns` in that order if given. Others pass through."""
    if isinstance(value, Table):
        return value
    if isinstance(value, np.ndarray) and value.dtype.names:
        return _read_fields(value, name, columns or value.dtype.names)
    if type(value) is np.ndarray or find_library(value):
        return Table(value)
    if isinstance(value, list | tuple):
        _require_like_rows(value, name)
        return Table(value)
    if is_sparse(value) or is_dask(value):
        return Table(value)
    import narwhals as nw

    if hasattr(value, "iloc") and value.ndim == 2:
        _require_distinct(value.columns, name)
    elif hasattr(value, "column_names"):
        _require_distinct(value.column_names, name)
    frame = nw.from_native(value, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(frame, nw.Series):
        require_numeric(frame.dtype, name)
        single = frame.alias("x").to_frame()
        integers = _integer_columns(single, {"x": frame.dtype})
        single = (
            _with_numbers(single, "x", name) if frame.dtype in (nw.Object, nw.Unknown) else single
        )
        label = frame.name if isinstance(frame.name, str) and frame.name else None
        return Table(_values(single)[:, 0], None, nw.maybe_get_index(frame), None, integers, label)
    if not isinstance(frame, nw.DataFrame):
        if hasattr(value, "collect"):
            raise TypeError(f"{name} is a lazy frame; pass {name}.collect(), or stream its batches")
        return Table(value)
    labels = {str(label): label for label in frame.columns}
    if columns is not None and tuple(labels) != columns:
        _require_columns(labels, columns, name)
        frame = frame.select(nw.nth([frame.columns.index(labels[column]) for column in columns]))
    schema = frame.schema
    integers = _integer_columns(frame, schema)
    for column, dtype in schema.items():
        require_numeric(dtype, f"{name} column {column!r}")
        if dtype in (nw.Object, nw.Unknown):
            frame = _with_numbers(frame, column, f"{name} column {column!r}")
    names = tuple(map(str, frame.columns))
    index, kind = nw.maybe_get_index(frame), frame.implementation.value
    return Table(_lazily(frame), names, index, kind, integers)


def _read_fields(records: HostArray, name: str, columns: tuple[str, ...]) -> Table:
    """These fields of a structured array as the columns of a matrix, typed as a frame's are."""
    _require_columns(set(records.dtype.names or ()), columns, name)
    fields = [as_array(np.asarray(records[x]), f"{name} column {x!r}") for x in columns]
    if any(field.ndim != 1 for field in fields):
        raise ValueError(f"{name} must have one record for each row, and one number in each field")
    single = all(field.dtype == np.float32 for field in fields)
    values = np.array(fields, np.float32 if single else np.float64).T
    for j, column in enumerate(columns):
        if is_masked(records[column]):
            values[np.ma.getmask(records[column]), j] = np.nan
    integers = {j: records[x].view for j, x in enumerate(columns) if records[x].dtype.kind in "iuO"}
    return Table(values, columns, integers=integers)


def _require_columns(given: Container[str], columns: tuple[str, ...], name: str) -> None:
    if missing := [column for column in columns if column not in given]:
        raise ValueError(
            f"{name} lacks {len(missing)} of the columns that the model was fitted on: "
            f"{', '.join(map(repr, missing[:10]))}; add them, or pass an array"
        )


def _require_like_rows(rows: Sequence[Any], name: str) -> None:
    """Rows in a list are read by position, which is wrong if they have differing labels."""
    first = rows[0] if rows else None
    index = index_of(first)
    if isinstance(first, dict) or (
        index is not None and not all(index.equals(index_of(row)) for row in rows)
    ):
        raise ValueError(
            f"{name} is a list of rows with labels; pass pandas.DataFrame({name}), "
            "which matches them by name"
        )


def _integer_columns(frame: Frame, schema: Mapping[str, Any]) -> dict[int, Callable[[], Any]]:
    import narwhals as nw

    return {
        j: partial(frame.get_column, column)
        for j, (column, dtype) in enumerate(schema.items())
        if dtype.is_integer() or isinstance(dtype, nw.Object | nw.Unknown)
    }


def _with_numbers(frame: Frame, column: str, name: str) -> Frame:
    """The frame with a column of Python objects, such as decimals, as floats."""
    import narwhals as nw

    series = frame.get_column(column)
    values = as_array(np.where(series.is_null().to_numpy(), np.nan, series.to_numpy()), name)
    return frame.with_columns(nw.new_series(column, values, backend=frame.implementation))


def _lazily(frame: Frame) -> Array:
    """The values, read a part at a time if having them whole would take a large copy."""
    n, p = frame.shape
    if n * p <= 2 * PART_ELEMENTS:
        return _values(frame)
    top = _values(frame[:2])
    if np.may_share_memory(top, frame[:2].get_column(frame.columns[-1]).to_numpy()):
        return _values(frame)
    views = list(
        map(np.asarray, takewhile(lambda x: x is not None, map(_view, frame.iter_columns())))
    )
    read = partial(_read_views, views, top.dtype) if len(views) == p else partial(_read_rows, frame)
    return cast(Array, Deferred(read, (n, p), top.dtype, NUMPY, max(PART_ELEMENTS // p, 1)))


def _view(column: "nw.Series[Any]") -> HostArray | None:
    """The column's own memory, if that is one plain array."""
    values = column.to_numpy()
    own = values.dtype.kind in "fiub" and np.may_share_memory(values, column[:2].to_numpy())
    return values if own else None


def _read_views(views: list[HostArray], dtype: DType, rows: slice | Indices) -> HostArray:
    return np.concatenate([view[rows] for view in views], dtype=dtype).reshape(len(views), -1).T


def _read_rows(frame: Frame, rows: slice | Indices) -> HostArray:
    return _values(frame[rows])


def _require_distinct(labels: Iterable[object], name: str) -> None:
    for label, count in Counter(map(str, labels)).most_common(1):
        if count > 1:
            raise ValueError(f"{name} has more than one column named {label!r}; rename them")


def require_numeric(dtype: "nw.dtypes.DType", name: str) -> None:
    import narwhals as nw

    if not (dtype.is_numeric() or dtype in (nw.Boolean, nw.Object, nw.Unknown)):
        raise ValueError(
            f"{name} holds {dtype} values, not numbers; encode it as numbers, "
            "such as days since a date; Ridge.from_formula does so for categories"
        )


def _values(frame: Frame) -> HostArray:
    import narwhals as nw

    kinds = set(frame.schema.dtypes())
    if not kinds:
        return np.empty((len(frame), 0))
    if len(kinds) == 1 and kinds <= {nw.Float32, nw.Float64}:
        return frame.to_numpy()
    if frame.implementation.is_pyarrow():
        # Arrow's own cast refuses every integer beyond 2**53, even where rounding is harmless.
        return np.array([column.to_numpy() for column in frame.iter_columns()], np.float64).T
    return frame.select(nw.all().cast(nw.Float64)).to_numpy()


def rows_as_frame(value: Any, kind: str | None) -> Any:
    """A series, or a dict of values or of columns, as a `kind` of frame. Others pass through."""
    import narwhals as nw

    if hasattr(type(value), "iloc") and value.ndim == 1:
        return value.to_frame().T.infer_objects()
    if not isinstance(value, dict):
        return value
    columns = {key: x if np.ndim(x) else [x] for key, x in value.items()}
    return nw.from_dict(columns, backend=nw.Implementation(kind or "pandas")).to_native()  # type: ignore[arg-type]


def index_of(value: Any) -> Any:
    """The index of a pandas frame or series, or of a table; None for anything else."""
    indexed = isinstance(value, Table) or (hasattr(type(value), "iloc") and not is_dask(value))
    return value.index if indexed else None


def require_same_index(arguments: Mapping[str, Any]) -> None:
    """All the per-row arguments that have an index must have the same one."""
    first, each = None, dict(arguments)
    if isinstance(ways := arguments.get("clusters"), (list, tuple)) and len(ways) == 2:
        each |= {f"clusters[{i}]": way for i, way in enumerate(ways)}
    for name, value in each.items():
        index = None if value is None or type(value) is np.ndarray else index_of(value)
        if index is None:
            continue
        owner, wanted = first = first or (name, index)
        if len(index) == len(wanted) and not wanted.equals(index):
            raise ValueError(
                f"{owner} and {name} have different indexes, so their rows may not belong "
                f"together; use {name}.loc[{owner}.index] to pair them by label, or "
                f"{name}.to_numpy() to pair by position"
            )


def require_aligned(first: Table, other: Any, name: str) -> None:
    require_same_index({"X": first, name: other})
