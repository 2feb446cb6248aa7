"""The `R` and `value` of a Wald test, as arrays in the order of the model's parameters."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._backend import Array, Library, find_library
from ..values.arrays import parameter
from ..values.names import Axis, by_name, is_series, labels_of, row_labels

INTERCEPT = "intercept"


def read_hypotheses(
    R: Any, value: Any, features: Axis, intercept: bool, library: Library
) -> tuple[Array, Array]:
    """(hypotheses, 1 + p) contrasts, with the intercept's column first, and their values."""
    p, xp = features.size, library.xp
    columns = features.names or tuple(f"x{j}" for j in range(p))
    names = _listed_names(R)
    if names is not None:
        known = {*columns, *([INTERCEPT] if intercept else [])}
        for name in names:
            if name not in known:
                raise ValueError(f"R names {name!r}, which is not a feature; see feature_names")
        R = [{name: 1.0} for name in names]
    rows = R if isinstance(R, list | tuple) else [R]
    if intercept and INTERCEPT not in columns and any(_names_intercept(x, p) for x in rows):
        features = features._replace(size=p + 1, names=(INTERCEPT, *columns))
    matrix = parameter(by_name(R, "R", features), "R", library, signed=True)
    if matrix.ndim not in (1, 2) or matrix.shape[-1] not in (p, p + intercept) or 0 in matrix.shape:
        raise ValueError(
            f"R has shape {tuple(matrix.shape)}; give it a row for each hypothesis and a "
            f"column for each of the {p} features"
        )
    matrix = xp.reshape(matrix, (-1, matrix.shape[-1]))
    count, width = matrix.shape

    if names is None and all(is_series(row) and row.name is not None for row in rows):
        names = tuple(str(row.name) for row in rows)
    hypotheses = Axis("rows of R", count, names or row_labels(R))
    values = parameter(by_name(value, "value", hypotheses), "value", library, signed=True)
    if tuple(values.shape) not in ((), (count,)):
        raise ValueError(
            f"value has shape {tuple(values.shape)} but R has {count} row(s); "
            "pass one number, or one for each row"
        )
    return xp.concat([library.zeros(count, p + 1 - width), matrix], axis=1), values


def _listed_names(R: Any) -> tuple[str, ...] | None:
    """R as feature names, if it is one name, or a list, array or pandas index of them."""
    if isinstance(R, str):
        return (R,)
    on_host = isinstance(R, np.ndarray) or (find_library(R) is None and not isinstance(R, Mapping))
    listed = isinstance(R, list | tuple) or (on_host and getattr(R, "ndim", 0) == 1)
    return tuple(map(str, R)) if listed and len(R) and all(isinstance(x, str) for x in R) else None


def _names_intercept(row: Any, p: int) -> bool:
    """By its name, or by having one entry more than the features under pandas' default index."""
    labels = labels_of(row) or []
    return INTERCEPT in labels or labels == list(range(p + 1))
