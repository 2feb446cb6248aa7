"""Reads new rows, and checks them against a fitted model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._backend import NUMPY, find_library, library_of
from ...core.fitting.model import Model
from ..values.arrays import float_type, is_sparse, join_library
from ..values.frames import NO_TABLE, read_table
from ..values.header import Header
from ..values.integers import Rounding, find_rounding
from ..values.names import by_name, feature_axis, is_series
from ..values.tracing import require_no_truncation, to_library
from .data import (
    Data,
    assembled,
    ignore_unused,
)
from .matrices import array_of, beside, design, require_y_aligned, weights
from .unused_rows import unmask_unused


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
        require_y_aligned(table, targets, sample_weight)
        Y = given_Y = array_of(targets, y, "y")
        Y = beside(Y if isinstance(y, list | tuple) else to_library(Y, tracer), y, "y", values)
    weight = weights(to_library(sample_weight, tracer), values, table)
    if own_type is None or given_X is not X:
        _require_fine_enough(find_rounding(table, given_X, "X", library, weight), "X", model)
    data = assembled(values, Y, weight, dtype, table, targets)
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
