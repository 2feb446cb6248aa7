"""Reads and checks X, y and the weights, for a fit and for the new rows of a fitted model."""

from collections.abc import Mapping
from typing import Any, NamedTuple, NoReturn, TypeVar, cast

import numpy as np

from ..._backend import (
    NUMPY,
    Array,
    DType,
    Indices,
    Library,
    Sparse,
    Uploaded,
    find_library,
    library_of,
    load,
)
from ...core.fitting.groups import Members
from ...core.fitting.model import Model
from ...core.passes.rows import Rows
from ..values.arrays import as_array, as_matrix, float_type, is_sparse, join_library, require_finite
from ..values.frames import NO_TABLE, Table, read_table, require_aligned, require_same_index
from ..values.header import Header
from ..values.integers import Rounding, Roundings, find_rounding, roundings
from ..values.names import by_name, feature_axis, is_series
from ..values.tracing import require_no_truncation, to_library, tracing_library
from .unused_rows import ignored_values, ignoring_unused, unmask_unused

T = TypeVar("T")


class Options(NamedTuple):
    """The keywords that `fit`, `path` and `select` share, as the user gave them.

    `Keywords` has the type of each.
    """

    fit_intercept: Any = True
    penalty_factor: Any = None
    prior_mean: Any = None
    bounds: Any = None
    standardize: Any = False
    solver: Any = "auto"
    cov_type: Any = "classic"
    max_lag: Any = None
    sigma2: Any = None
    keep_residuals: Any = None
    missing: Any = "raise"
    backend: Any = None
    progress: Any = True
    sample_weight: Any = None
    groups: Any = None
    clusters: Any = None
    time: Any = None
    error_cov: Any = None
    absorb: Any = None


MODEL_OPTIONS = Options._fields[: Options._fields.index("sample_weight")]
"""Those that are not per-row data."""
ROW_OPTIONS = Options._fields[len(MODEL_OPTIONS) :]
BATCH_KEYS = tuple(name for name in ROW_OPTIONS if name != "absorb")
"""The per-row data that a batch may hold."""
LABEL_OPTIONS = ("groups", "clusters", "time")
"""The per-row data that holds labels rather than numbers."""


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


def _data(
    X: Array,
    Y: Array | None,
    weight: Array | None,
    dtype: DType,
    table: Table,
    y: Table,
    rounded: Roundings = (),
) -> Data:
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


def design_data(X: Any, others: tuple[Any, ...]) -> Data:
    """X alone, with a target of zeros. `others` are the arguments that might be traced."""
    table = read_table(X, "X")
    X = to_library(design(table.values), tracing_library(others))
    library = library_of(X)
    dtype = float_type(X) or library.default_float
    with library.on_device():
        return _data(X, library.zeros(X.shape[0], dtype=dtype), None, dtype, table, NO_TABLE)


def training_data(
    X: Any,
    y: Any,
    sample_weight: Any,
    tracer: Library | None = None,
    like: Header | None = None,
    optimistic: bool = False,
) -> Data:
    """Read the rows of a fit, with their columns in the order of `like` if that is given.

    `tracer` is the library of any traced option.
    If `optimistic`, rows of weight 0 are left as they are, unless tracing would hide a failure.
    """
    if y is None:
        raise ValueError(
            "the fit requires y to be passed, but the target y is None; pass X and y apart, or "
            "batches of both, such as a list of (X, y) pairs or a DataLoader"
        )
    if sample_weight is not None:
        X, y = unmask_unused(X, sample_weight), unmask_unused(y, sample_weight)
    table, targets = (
        read_table(X, "X", like and like.names),
        read_table(y, "y", like and like.target_names),
    )
    _require_same_index(table, targets, sample_weight)
    X = given_X = design(table.values)
    Y = given_Y = _array(targets, y, "y")
    tracer = tracer or tracing_library((X, y, sample_weight))
    if tracer is not None:
        X, sample_weight = to_library(X, tracer), to_library(sample_weight, tracer)
        Y = Y if isinstance(y, list | tuple) else to_library(Y, tracer)
    Y = _beside(Y, y, "y", X)
    if Y.ndim not in (1, 2) or Y.shape[-1] == 0:
        raise ValueError(
            f"y has shape {tuple(Y.shape)}; pass (n_samples,) or (n_samples, n_targets)"
        )
    library = library_of(X)
    dtype = float_type(X) or library.default_float
    # A list has no float type of its own, nor has what was moved to X's library.
    typed = find_library(y) or (library is NUMPY and not isinstance(y, list | tuple))
    if typed and float_type(Y) is not None:
        dtype = library.xp.result_type(dtype, float_type(Y))
    weight = weights(sample_weight, X, table)
    rounded = roundings(table, given_X, targets, given_Y, library, weight)
    data = _data(X, Y, weight, dtype, table, targets, rounded)
    return data if weight is None or (optimistic and tracer is None) else ignore_unused(data)


def _require_same_index(table: Table, targets: Table, sample_weight: object) -> None:
    """`per_row` compares the weights with X, which leaves the pairs that y is part of."""
    if targets.index is not None:
        require_same_index({"X": table, "y": targets, "sample_weight": sample_weight})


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


def design(value: object) -> Array:
    """X as a matrix with at least one row and one column."""
    X = as_matrix(value, "X")
    if X.ndim > 2:
        raise ValueError(
            f"X must have two dimensions but has shape {tuple(X.shape)}; flatten each sample with "
            "X.reshape(len(X), -1), or if X holds several data sets, pass one at a time"
        )
    if X.ndim != 2:
        raise ValueError(
            f"X must have two dimensions but has shape {tuple(X.shape)}. Reshape your data with "
            "X.reshape(-1, 1) if it is one feature, or X.reshape(1, -1) if it is one row; "
            "for a series, use X.to_frame()"
        )
    for size, unit in zip(X.shape, ("sample(s)", "feature(s)"), strict=True):
        if size == 0:
            raise ValueError(
                f"X has 0 {unit} (shape={tuple(X.shape)}) while a minimum of 1 is required. "
                "Pass at least one row and one column"
            )
    return X


def per_row(value: object, name: str, X: Array, table: Table) -> Array:
    """An array beside X with one entry for each of its rows."""
    require_aligned(table, value, name)
    return load(_beside(_array(read_table(value, name), value, name), value, name, X))


def _array(own: Table, value: object, name: str) -> Array:
    return (as_array if is_sparse(value) else as_matrix)(own.values, name)


def _beside(array: Array, value: object, name: str, X: Array) -> Array:
    """The array that was made of `value`, in the library of X and with as many rows."""
    movable = find_library(value) is None or isinstance(X, Uploaded)
    if movable and name == "y" and not isinstance(value, list | tuple):
        require_no_truncation(array, library_of(X), name)
    array = join_library(array, name, X, movable)
    if array.ndim == 0 or array.shape[0] != X.shape[0]:
        found = "is a scalar" if array.ndim == 0 else f"has {array.shape[0]} rows"
        raise ValueError(f"{name} {found} but X has {X.shape[0]} rows; pass one for each row of X")
    return array


def weights(value: object, X: Array, table: Table) -> Array | None:
    """`sample_weight` as an (n,) array of floats beside X."""
    if value is None:
        return None
    if isinstance(value, int | float | np.number):
        value = [float(value)] * X.shape[0]
    weight = per_row(value, "sample_weight", X, table)
    if weight.ndim != 1:
        raise ValueError(f"sample_weight has shape {tuple(weight.shape)}; pass one number a row")
    library = library_of(weight)
    with library.on_device():
        xp = library.xp
        weight = weight if float_type(weight) is not None else library.promote(weight)
        if library.known(xp.all((weight >= 0) & (weight < xp.inf))) is False:
            require_finite(weight, "sample_weight")
            row, weight = int(xp.argmin(weight)), library.stop_gradient(weight)
            raise ValueError(
                f"sample_weight is negative at row {row} ({float(weight[row])}); "
                "weights must be zero, which drops a row, or positive"
            )
    return weight


def new_data(X: Any, y: Any, sample_weight: Any, model: Model, header: Header) -> Data:
    """Rows for a fitted model."""
    like, library = model.moments.norms, library_of(model)
    if sample_weight is not None:
        X, y = unmask_unused(X, sample_weight), unmask_unused(y, sample_weight)
    if type(X) is not np.ndarray and _names_features(X, header):
        axis = feature_axis(header, like.shape[0])._replace(allows_others=True)
        X = by_name(X, "X", axis)
        X = [X] if np.ndim(X) == 1 else X
    table, targets = read_table(X, "X", header.names), NO_TABLE
    values = given_X = design(table.values)
    dtype = header.dtype(library)
    require_width(values.shape[1], like.shape[0], "the model")
    native = find_library(X) is not None or is_sparse(X)
    own_type = None if isinstance(table.values, list | tuple) else float_type(values)
    tracer = library if library.is_traced(model) else None
    if isinstance(table.values, list | tuple):
        values = join_library(values, "X", like, True)
    values = to_library(values, tracer)
    if not native:
        require_no_truncation(values, library, "X")
    try:
        values = join_library(values, "X", like, not native, "the model")
    except ValueError as error:
        raise ValueError(f"{error}, or move the model with to_backend") from None
    if own_type is not None and (library is NUMPY or native):
        dtype = library.xp.result_type(dtype, float_type(values))
    Y = None
    if y is not None:
        targets = read_table(y, "y", header.target_names)
        _require_same_index(table, targets, sample_weight)
        Y = given_Y = _array(targets, y, "y")
        Y = _beside(Y if isinstance(y, list | tuple) else to_library(Y, tracer), y, "y", values)
    weight = weights(to_library(sample_weight, tracer), values, table)
    if own_type is None or given_X is not X:
        _require_fine_enough(find_rounding(table, given_X, "X", library, weight), "X", model)
    data = _data(values, Y, weight, dtype, table, targets)
    if Y is None:
        return data
    _require_fine_enough(find_rounding(targets, given_Y, "y", library, weight), "y", model)
    return ignore_unused(data)


def _names_features(X: Any, header: Header) -> bool:
    """Whether X is a dict, a series that is one row rather than one column, or a list of such."""
    X = X[0] if isinstance(X, list) and X else X
    if isinstance(X, Mapping):
        return not is_sparse(X)
    labels = X.index if is_series(X) else ()
    return any(isinstance(label, str) and label in (header.names or ()) for label in labels)


def _require_fine_enough(found: dict[int, Rounding], name: str, model: Model) -> None:
    """The long integers of new rows must round by little, beside the training rows' spread."""
    moments, library = model.moments, library_of(model)
    if not found or library.is_traced(moments):
        return
    host = library.to_host
    norms = host(moments.norms) if name == "X" else np.sqrt(host(moments.tss))
    for j, rounding in found.items():
        # A column that was constant has no part in a prediction.
        if j < len(norms) and norms[j] and rounding.exceeds(norms[j] / host(moments.weight) ** 0.5):
            rounding.refuse()


def require_targets(found: int, count: int) -> None:
    if found != count:
        raise ValueError(
            f"y has {found} target(s) but the model has {count} target(s); pass a column for each"
        )


def require_width(found: int, width: int, owner: str) -> None:
    if found != width:
        raise ValueError(
            f"X has {found} features, but {owner} is expecting {width} features as input. "
            "Pass the columns that the model was fitted on"
        )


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
