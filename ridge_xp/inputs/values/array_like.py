"""The types of what users may pass. None of them admits a string."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol, TypeAlias


class HasShape(Protocol):
    @property
    def shape(self) -> object: ...


class HasArray(Protocol):
    def __array__(self) -> object: ...


ArrayLike: TypeAlias = HasShape | HasArray | list[Any] | tuple[Any, ...] | range
"""An array of any library, a frame, a series, a sparse matrix, a Dask collection or a list."""
Numbers: TypeAlias = float | ArrayLike | Mapping[Any, Any]
"""One number for all columns or targets, or one for each, by position or by name."""
LabelsLike: TypeAlias = ArrayLike | Mapping[str, Any]
"""One or more columns of labels, which a dict gives by name."""
BatchLike: TypeAlias = tuple[ArrayLike, ArrayLike] | list[Any] | Mapping[str, Any]
"""`(X, y)`, or a dict of X, y and per-row data."""
BatchesLike: TypeAlias = Iterable[BatchLike] | Callable[[], Iterable[BatchLike]] | Mapping[str, Any]
RowsLike: TypeAlias = ArrayLike | Mapping[Any, Any]
"""New rows for a fitted model, which may also be dicts by column name."""
