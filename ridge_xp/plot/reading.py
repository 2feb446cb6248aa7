"""The plots' arguments, checked and on the host."""

import operator
from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from .._backend import NUMPY, Array, HostArray, library_of, load
from ..core.passes.blocks import map_rows
from ..core.passes.rows import Rows
from ..inputs.arguments.options import probability
from ..inputs.arguments.targets import read_targets
from ..inputs.rows.data import ignore_unused
from ..inputs.rows.unused_rows import zero_unused
from ..inputs.values.arrays import as_array, require_finite
from ..inputs.values.frames import Table, read_table
from ..inputs.values.header import Header
from ..inputs.values.names import target_axis
from ..results.comparison import result_of
from ..results.reports.coefficients import target_name
from ..results.result import RidgeResult
from ..results.selection import Selection

T = TypeVar("T")


class HasSelection(Protocol):
    @property
    def selection_(self) -> Selection: ...


class Target(NamedTuple):
    """The one target that a plot shows."""

    position: int = 0
    among: int = 1
    name: str = ""


ONLY_TARGET = Target()


def host(values: Array) -> HostArray:
    """A float64 NumPy copy, with NaN for what is not finite: matplotlib leaves those out."""
    library = library_of(values)
    if library.is_traced(values):
        raise TypeError("a plot needs values but these are traced; plot outside jit, grad and vmap")
    copy = np.array(library.to_host(values), dtype=np.float64)
    return np.where(np.isfinite(copy), copy, np.nan)


def require(value: object, name: str, kind: type[T], source: str) -> T:
    if isinstance(value, kind):
        return value
    if hasattr(value, "fit") and not hasattr(value, "n_features_in_"):
        raise ValueError(f"{name} is a {type(value).__name__} that is not fitted; call fit first")
    raise TypeError(f"{name} has type {type(value).__name__}, not {kind.__name__}; pass {source}")


def position(value: Any, name: str, count: int, what: str) -> int:
    try:
        index = None if isinstance(value, bool) else operator.index(value)
    except TypeError:
        index = None
    if index is None:
        raise TypeError(f"{name} is {value!r}; pass a position from 0 to {count - 1}")
    if not -count <= index < count:
        raise ValueError(f"{name} is {index} but there are {count} {what}; pass 0 to {count - 1}")
    return index % count


def read_target(target: object, count: int, owner: str, header: Header | None = None) -> int:
    if isinstance(target, str) and header is not None:
        target = read_targets(target, target_axis(header, count))
    if target is None and count > 1:
        raise ValueError(f"{owner} has {count} targets; pass target, from 0 to {count - 1}")
    return 0 if target is None else position(target, "target", count, "target(s)")


def read_result(value: object, target: object, *, path: bool = False) -> tuple[RidgeResult, Target]:
    """The result for one target, given by its position or its name."""
    source = "rx.path(X, y, alphas)" if path else "rx.fit(X, y), or a fitted Ridge or RidgeCV"
    result = require(result_of(value), "result", RidgeResult, source)
    if result._is_sequence != path:
        if path:
            raise ValueError(f"result is a single fit, with no alpha axis; pass {source}")
        raise ValueError(f"result is a path of {len(result)} alphas; pass one fit, as result[i]")
    targets = result.intercept.shape[path:]
    count = targets[-1] if targets else 1
    index = read_target(target, count, "result", result._layout.header)
    chosen = Target(index, count, target_name(result, index))
    result = result.target(index) if targets else result
    if result.intercept.ndim > path:
        raise ValueError("result is a batch of paths from jax.vmap; pass one path, as result[i]")
    return result, chosen


def read_level(level: object) -> float:
    return float(probability(level, "level", NUMPY, "0.95"))


def feature_position(value: object, name: str, names: tuple[str, ...]) -> int:
    if not isinstance(value, str):
        return position(value, name, len(names), "feature(s)")
    if value not in names:
        raise ValueError(f"{name} names {value!r}, which is not a feature; see feature_names")
    return names.index(value)


def largest(sizes: HostArray, most: int) -> list[int]:
    """The positions of all `sizes`, or if there are over `most`, of the largest, largest first."""
    order = np.argsort(-sizes, kind="stable")[:most] if len(sizes) > most else range(len(sizes))
    return [int(j) for j in order]


def read_features(features: Any, names: tuple[str, ...]) -> list[int]:
    # An array of no dimensions claims to be iterable.
    single = not isinstance(features, Iterable) or getattr(features, "ndim", 1) == 0
    if single or isinstance(features, str):
        features = [features]
    chosen = [feature_position(feature, "features", names) for feature in features]
    if not chosen:
        raise ValueError("features is empty; pass at least one name or position, or None")
    return chosen


def feature_column(result: RidgeResult, X: object, j: int) -> HostArray:
    """Feature `j` as the result reads it: by name, or through its formula."""
    rows = result._new_data(X).rows
    library = library_of(rows)
    with library.scope():
        return host(map_rows(_column, rows, j, size=library.block_rows(rows.n_features)))


def _column(block: Rows, j: int) -> Array:
    return load(block.X)[:, j]


def read_rows(
    result: RidgeResult, X: object, absorb: object, sample_weight: object = None
) -> Table:
    """The predictions, in the result's library, and the weights. Rows of weight 0 may hold NaN."""
    with result._library.scope():
        data = ignore_unused(result._with_levels(X, None, sample_weight, absorb))
        return Table(result._by_row(result._predict(data), data), weight=data.rows.weight)


def per_row(
    value: Any,
    name: str,
    n: int,
    target: Target = ONLY_TARGET,
    weight: Array | None = None,
    gaps: bool = False,
) -> tuple[HostArray, str]:
    """One number for each row (`value`, or its column for the target), and its name or "".

    It may be NaN where the `weight` is 0, or with `gaps` anywhere.
    """
    if value is None:
        raise TypeError(f"{name} is None; pass one value for each row of X")
    table, (j, targets, _) = read_table(value, name), target
    values = as_array(table.values, name)
    if tuple(values.shape) not in ((n,), (n, targets)):
        columns = f", or a column for each of the {targets} targets" if targets > 1 else ""
        raise ValueError(
            f"{name} has shape {tuple(values.shape)} but X has {n} rows; "
            f"pass one value for each row{columns}"
        )
    values = values[:, j] if values.ndim == 2 else values
    if weight is not None:
        values = zero_unused(np.asarray(library_of(values).to_host(values), float), host(weight))
    if not gaps:
        require_finite(values, name)
    label = table.names[j] if table.names else getattr(value, "name", None)
    return host(values), label if isinstance(label, str) else ""
