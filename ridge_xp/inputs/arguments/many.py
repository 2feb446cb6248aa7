"""Reads the rows, the labels and the options of `fit_each` and `rolling`."""

from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from ..._backend import Array, HostArray, Indices, Library, Sparse, find_library, library_of, load
from ...core.many.groups import Groups
from ...core.many.solving import Settings
from ...core.passes.rows import Rows
from ..rows.data import Data, design, require_width, training_data
from ..values.arrays import as_array, is_dask, is_sparse, join_library, require_finite
from ..values.frames import Table, read_table
from ..values.header import Header
from ..values.integers import require_harmless_rounding
from ..values.labels import label_codes
from ..values.tracing import require_no_truncation, to_library, tracing_library
from .options import choice, per_target
from .penalty import excludes_columns, read_penalty


class Task(NamedTuple):
    """Targets that share their rows and their alpha."""

    rows: Rows
    settings: Settings


def whole_number(value: object, name: str) -> int | None:
    if value is None:
        return None
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise TypeError(f"{name} is {value!r}; pass a whole number of rows")
    if int(value) < 1:
        raise ValueError(f"{name} is {value}; pass a number of rows that is at least 1")
    return int(value)


def read_discount(halflife: object) -> float:
    """What each step back multiplies a row's weight by."""
    if halflife is None:
        return 1.0
    if not isinstance(halflife, Real) or isinstance(halflife, bool):
        raise TypeError(f"halflife is {halflife!r}; pass a plain number of rows")
    if not float(halflife) > 0:
        raise ValueError(f"halflife is {halflife}; pass a number of rows above 0")
    return float(2.0 ** (-1 / float(halflife)))


def split_labels(X: Any, by: Any) -> tuple[Any, Any]:
    """X and the labels. Where `by` names a column of a data frame, that column leaves X."""
    if not isinstance(by, str):
        return X, by
    import narwhals as nw

    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame) or by not in frame.columns:
        raise ValueError(
            f"by is {by!r}, but X has no column of that name; pass a data frame that has, "
            "or one label for each row"
        )
    return frame.drop(by).to_native(), frame.get_column(by).to_native()


def as_stack(X: Any) -> Array | None:
    """X as an array, if it has three dimensions."""
    if is_sparse(X) or is_dask(X):
        kind, cure = ("sparse", "toarray") if is_sparse(X) else ("a Dask collection", "compute")
        raise TypeError(f"X is {kind}, but many fits at once need dense rows; pass X.{cure}()")
    if isinstance(X, list | tuple) and len(X) and np.ndim(X[0]) == 2:
        if any(hasattr(x, "columns") or np.shape(x) != np.shape(X[0]) for x in X):
            raise ValueError(
                "X is a list of data frames, or of matrices that differ in shape; "
                "concatenate them, and label their rows with by"
            )
        library = find_library(X[0])
        return as_array(X if library is None else library.xp.stack(X), "X")
    return as_array(X, "X") if len(getattr(X, "shape", ())) == 3 else None


def flattened(X: Array, y: Any, sample_weight: Any) -> tuple[Array, Any, Any]:
    """The rows of a (problems, rows, features) X and of what goes with it, end to end."""
    problems, rows, _ = X.shape

    def flat(value: Any, name: str, most: int) -> Any:
        array = as_array(read_table(value, name).values, name)
        if tuple(array.shape[:2]) != (problems, rows) or array.ndim > most:
            raise ValueError(
                f"{name} has shape {tuple(array.shape)} but X has {problems} problems of {rows} "
                f"rows; pass ({problems}, {rows})"
                + f", or ({problems}, {rows}, n_targets)"
                * (most > 2)
            )
        array = library_of(array).xp.reshape(array, (problems * rows, *array.shape[2:]))
        return array if find_library(value) else array.tolist()  # type: ignore[attr-defined]

    if sample_weight is not None and not isinstance(sample_weight, Real):
        sample_weight = flat(sample_weight, "sample_weight", 2)
    return flat(X, "X", 3), None if y is None else flat(y, "y", 3), sample_weight


def read_rows(X: Any, y: Any, sample_weight: Any, options: tuple[Any, ...]) -> Data:
    """`options` are the arguments that might be traced."""
    data = training_data(X, y, sample_weight, tracing_library(options))
    require_harmless_rounding(data.header.roundings)
    rows = data.rows
    if isinstance(rows.Y, Sparse):
        raise TypeError("y is sparse, but many fits at once need dense rows; pass y.toarray()")
    return data._replace(rows=Rows(load(rows.X), load(rows.Y), rows.weight))


def read_groups(by: Any, n: int, table: Table) -> tuple[Groups, Indices, HostArray]:
    """The rows of each label, each row's code, and the label of each code."""
    codes, labels = label_codes(by, "by", n, table)
    lengths = np.bincount(codes, minlength=len(labels))
    if (codes[1:] >= codes[:-1]).all():
        return Groups(lengths), codes, labels
    # NumPy sorts 16-bit integers by radix, several times faster.
    order = np.argsort(codes.astype(np.uint16) if len(labels) <= 2**16 else codes, kind="stable")
    return Groups(lengths, order), codes, labels


def read_tasks(
    data: Data, alpha: Any, penalty_factor: Any, missing: str
) -> tuple[list[Task], bool]:
    """One task for all targets, or one for each; and whether they all have the same rows."""
    rows, library = data.rows, data.rows.library
    xp, k = library.xp, rows.n_targets
    alphas = per_target(alpha, "alpha", data)
    penalty = read_penalty(penalty_factor, library, rows.n_features, data.header)
    if excludes_columns(penalty, data.header):
        raise ValueError("penalty_factor is infinite for some columns; drop those from X instead")
    factor = penalty.factor
    if rows.weight is not None:
        weight = library.promote(rows.weight)
        # A traced weight cannot be refused, so a bad one gives NaN.
        rows = rows._replace(weight=xp.where(weight >= 0, weight, xp.nan))
    complete = None
    if choice(missing, "missing", ("raise", "drop")) == "drop":
        rows, complete = _without_missing(rows, library)
    same_rows = k == 1 or complete is None or library.known(xp.all(complete == complete[:, :1]))

    def task(j: int, own: Rows) -> Task:
        if complete is not None:
            weight = library.promote(complete[:, j])
            own = own._replace(weight=weight if own.weight is None else own.weight * weight)
        return Task(own, Settings(alphas[j % alphas.shape[0]], factor))

    if same_rows and alphas.shape[0] == 1:
        return [task(0, rows)], True
    return [task(j, rows._replace(Y=rows.response[:, j : j + 1])) for j in range(k)], bool(
        same_rows
    )


def _without_missing(rows: Rows, library: Library) -> tuple[Rows, Array]:
    """The rows with 0 for NaN, and (n, k) whether each row is complete for each target."""
    xp, X, Y = library.xp, library.promote(rows.X), library.promote(rows.response)
    gaps, target_gaps = xp.isnan(X), xp.isnan(Y)
    complete = ~(xp.any(gaps, axis=1, keepdims=True) | target_gaps)
    return rows._replace(X=xp.where(gaps, 0.0, X), Y=xp.where(target_gaps, 0.0, Y)), complete


def new_rows(X: Any, header: Header, coef: Array) -> tuple[Array, Table]:
    """Rows to predict, as a matrix or a stack of them beside `coef`."""
    library, stack = library_of(coef), as_stack(X)
    table = read_table(X, "X", header.names) if stack is None else Table(stack)
    values = load(design(table.values)) if stack is None else stack
    require_width(values.shape[-1], coef.shape[-1], "the model")
    require_finite(library_of(values).xp.reshape(values, (-1, values.shape[-1])), "X", header.names)
    values = to_library(values, library if library.is_traced(coef) else None)
    if find_library(X) is None and not isinstance(X, list | tuple):
        require_no_truncation(values, library, "X")
    return join_library(values, "X", coef, find_library(X) is None, "the model"), table
