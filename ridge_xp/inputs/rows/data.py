"""`Data`: rows that have been read, with their names, and the checks of their values."""

from typing import NamedTuple, NoReturn, TypeVar, cast

import numpy as np

from ..._backend import (
    Array,
    DType,
    Indices,
    Sparse,
    Uploaded,
    library_of,
)
from ...core.fitting.groups import Members
from ...core.fitting.model import Model
from ...core.passes.rows import Rows
from ..values.arrays import require_finite
from ..values.frames import NO_TABLE, Table
from ..values.header import Header
from ..values.integers import Roundings
from .unused_rows import ignored_values, ignoring_unused

T = TypeVar("T")


class Data(NamedTuple):
    """Rows that can be picked out by number."""

    rows: Rows
    header: Header
    table: Table
    targets: Table = NO_TABLE
    given: Rows | None = None
    """The rows as given, if `rows` may have zeros for what is not finite in rows of weight 0."""
    levels: tuple[Indices, ...] = ()
    """For new rows and each set of fixed effects, the (n,) places of their levels in the model."""
    left_out: Array | None = None
    """(n, k): where `missing="drop"` leaves a row out for a target, if it may do so anywhere"""
    members: Members = ()
    """The targets that are left out in the same rows, unless all are."""

    @property
    def dtype(self) -> DType:
        return self.header.dtype(library_of(self.rows))

    @property
    def uploaded(self) -> bool:
        return isinstance(self.rows.X, Uploaded)


def assembled(
    X: Array,
    Y: Array | None,
    weight: Array | None,
    dtype: DType,
    table: Table,
    y: Table,
    rounded: Roundings = (),
) -> Data:
    """`Data` from checked arrays, and from the tables that X and y were read from."""
    has_targets = Y is not None and Y.ndim > 1
    single = bool(dtype == library_of(X).xp.float32)
    if weight is not None and isinstance(X, Sparse):
        X = cast(Array, Sparse(X.matrix, weight=weight))
    rows = Rows(X, Y if Y is None or has_targets else Y[:, None], weight)
    names = (table.names, y.names, table.kind, y.name)
    header = Header(has_targets, single, *names, rounded, table.terms)
    return Data(rows, header, table if weight is None else table._replace(weight=weight), y)


def ignore_unused(data: Data) -> Data:
    """The data with no NaN or infinity in the rows of weight 0."""
    rows = ignoring_unused(data.rows) if data.given is None else data.rows
    return data if rows is data.rows else data._replace(rows=rows, given=data.rows)


def with_missing_residuals(model: Model, data: object) -> Model:
    """The model with a residual of NaN wherever a value was ignored or left out."""
    if not isinstance(data, Data) or (residuals := model.residuals) is None:
        return model
    for missing in (data.given and ignored_values(data.given), data.left_out):
        if missing is not None:
            library = library_of(model)
            residuals = library.xp.where(library.asarray(missing)[:, None, :], np.nan, residuals)
    return model if residuals is model.residuals else model._replace(residuals=residuals)


def has_weight(rows: Rows) -> bool:
    library = library_of(rows)
    if rows.weight is None:
        return True
    with library.on_device():
        return library.known(library.xp.any(rows.weight > 0)) is not False


class NoWeightError(ValueError):
    """Every row has weight 0."""


def require_weight(found: T | None) -> T:
    """Return what was found of the rows that have weight, unless that is None or False."""
    if found is None or found is False:
        raise NoWeightError(
            "sample_weight is zero for every row; at least one weight must be above zero"
            ', and with missing="drop" that row must have no missing value'
        )
    return found


def require_finite_rows(data: Data) -> None:
    require_finite(data.rows.X, "X", data.table.names)
    if data.rows.Y is not None:
        require_finite(data.rows.Y, "y", data.header.target_names)


def explain_out_of_range(data: Data | None) -> NoReturn:
    """Say why sums over the rows were not usable."""
    if data is not None:
        require_finite_rows(ignore_unused(data))
    raise ValueError(
        "X, y or sample_weight has values too large or too small to square (beyond about 1e±120, "
        "or 1e±14 without float64); change the units of that column"
    ) from None
