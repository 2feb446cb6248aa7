"""Reads the rows, the labels and the options of `fit_each` and `rolling`."""

from collections.abc import Iterator, Sequence
from numbers import Integral, Real
from typing import Any, get_args

import numpy as np

from ..._backend import Array, HostArray, Indices, Sparse, find_library, library_of, load, tree_map
from ...core.many.groups import Groups
from ...core.many.runs import Windows
from ...core.many.solving import Settings
from ...core.passes.rows import Rows
from ..rows.data import Data, has_weight, require_weight
from ..rows.matrices import design
from ..rows.missing import Missing, complete_data, present_weights, unmasked
from ..rows.new_rows import require_width
from ..rows.training import training_data
from ..values.arrays import (
    as_array,
    cure_for_missing,
    find_non_finite,
    is_dask,
    is_sparse,
    join_library,
    require_finite,
)
from ..values.frames import Table, index_of, read_table, require_same_index
from ..values.header import Header
from ..values.integers import require_harmless_rounding
from ..values.labels import label_array, label_codes, missing_labels, split_columns
from ..values.tracing import require_no_truncation, to_library, tracing_library
from .options import choice, per_target
from .penalty import excludes_columns, read_penalty


def whole_number(value: object, name: str) -> int | None:
    if value is None:
        return None
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise TypeError(f"{name} is {value!r}; pass a whole number of rows")
    if int(value) < 1:
        raise ValueError(f"{name} is {value}; pass a number of rows that is at least 1")
    return int(value)


def read_decay(halflife: object) -> float:
    """What each step back multiplies a row's weight by."""
    if halflife is None:
        return 1.0
    if not isinstance(halflife, Real) or isinstance(halflife, bool):
        raise TypeError(f"halflife is {halflife!r}; pass a plain number of rows")
    if not float(halflife) > 0:
        raise ValueError(f"halflife is {halflife}; pass a number of rows above 0")
    return float(2.0 ** (-1 / float(halflife)))


def split_labels(X: Any, by: Any) -> tuple[Any, Any]:
    """X and one label a row, which is a tuple if `by` is several columns or their names."""
    if isinstance(by, str):
        return _named(X, by)
    shape = (len(X),) if isinstance(X, list | tuple) else getattr(X, "shape", ())
    if by is None or not shape:
        return X, by
    n = shape[0]
    if isinstance(by, list | tuple) and by and _has_names(X, by, n):
        columns = []
        for part in by:
            X, column = _named(X, part) if isinstance(part, str) else (X, part)
            columns.append(column)
    else:
        columns = split_columns(by, "by", n)
    return X, columns[0] if len(columns) == 1 else _tuples(X, columns, n)


def _has_names(X: Any, by: Sequence[Any], n: int) -> bool:
    """Whether a list holds names, and not a label for each of the n rows."""
    names = [*getattr(X, "column_names", getattr(X, "columns", ()))]
    names += getattr(index_of(X), "names", ())
    if not names:
        return False
    if len(by) == n:
        return n <= len(names) and len({x for x in by if isinstance(x, str)} & {*names}) == n
    return len(by) <= len(names) + 1 and any(isinstance(x, str) for x in by)


def _tuples(X: Any, columns: Sequence[Any], n: int) -> HostArray:
    """(n,): each row's labels together, or None where it lacks any."""
    require_same_index({"X": X} | {f"by[{j}]": column for j, column in enumerate(columns)})
    parts = []
    for j, column in enumerate(columns):
        labels = np.asarray(label_array(column, f"by[{j}]"))
        if labels.shape != (n,):
            raise ValueError(
                f"by[{j}] has shape {labels.shape} but X has {n} rows; pass one label a row"
            )
        # Python has no nanoseconds, and would take such dates for whole numbers.
        parts.append((labels.astype("M8[us]") if labels.dtype.kind == "M" else labels).tolist())
    together = np.fromiter(zip(*parts, strict=True), object, n)
    together[missing_labels(dict(enumerate(columns)), "by", n)] = None
    return together


def _named(X: Any, by: str) -> tuple[Any, Any]:
    """X and the labels in a level of its index, or in a column, which then leaves X."""
    import narwhals as nw

    frame, index = nw.from_native(X, eager_only=True, pass_through=True), index_of(X)
    if isinstance(frame, nw.DataFrame) and by in frame.columns:
        return frame.drop(by).to_native(), frame.get_column(by).to_native()
    if index is not None and by in index.names:
        return X, index.get_level_values(by)
    raise ValueError(
        f"by is {by!r}, but X has no column of that name; pass a data frame that has, "
        "or one label for each row"
    )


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
    return as_array(unmasked(X), "X") if len(getattr(X, "shape", ())) == 3 else None


def flattened(X: Array, y: Any, sample_weight: Any) -> tuple[Array, Any, Any]:
    """The rows of a (problems, rows, features) X and of what goes with it, end to end."""
    problems, rows, _ = X.shape

    def flat(value: Any, name: str, most: int) -> Any:
        array = as_array(unmasked(read_table(value, name).values), name)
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


def read_rows(
    X: Any, y: Any, sample_weight: Any, by: Any, missing: object, options: tuple[Any, ...]
) -> tuple[Data, Array]:
    """The data in memory, and X with its missing values. `options` might be traced."""
    tracer = tracing_library((*options, X, y, sample_weight))
    if choice(missing, "missing", get_args(Missing)) == "drop":
        given = training_data(unmasked(X), unmasked(y), None, tracer).rows.X
        data = complete_data(X, y, {"sample_weight": sample_weight, "groups": by}, tracer)
    else:
        data = training_data(X, y, sample_weight, tracer)
        given = (data.given or data.rows).X
    require_harmless_rounding(data.header.roundings)
    require_weight(has_weight(rows := data.rows))
    if isinstance(rows.Y, Sparse):
        raise TypeError("y is sparse, but many fits at once need dense rows; pass y.toarray()")
    loaded = Rows(load(rows.X), load(rows.Y), rows.weight)
    return data._replace(rows=loaded), loaded.X if given is rows.X else given


def on_every_device(data: Data) -> Data:
    """Groups and windows gather rows from anywhere, so the rows cannot stay in shards."""
    return data._replace(rows=tree_map(data.rows.library.replicate, data.rows))


def read_groups(by: Any, data: Data) -> tuple[Groups, HostArray]:
    """The rows of each label, and the labels."""
    codes, labels = label_codes(by, "by", data.rows.size, data.table)
    return _groups(codes), labels


def read_series(by: Any, data: Data) -> tuple[Groups, HostArray]:
    """The rows of each label, and each row's label. Unlabelled rows are in nobody's windows."""
    n = data.rows.size
    codes, labels = label_codes(by, "by", n, data.table)
    if data.rows.weight is None or not (gaps := missing_labels(by, "by", n)).any():
        return _groups(codes), labels[codes]
    return _groups(np.where(gaps, len(labels), codes)), np.array(label_array(by, "by")).reshape(n)


def require_time_order(index: Any, windows: Windows, by: Any) -> None:
    """Refuse a pandas index whose dates go back within a group: the fits would see the future."""
    levels = [index.get_level_values(i) for i in range(getattr(index, "nlevels", 0))]
    dates = [x for x in levels if x.inferred_type in ("datetime64", "datetime", "date", "period")]
    if not dates:
        return
    previous = windows.previous()
    follows = (previous >= 0) & (by is None or ~missing_labels(by, "by", len(index)))
    back = [follows & (x < x[previous]) for x in dates]
    if all(x.any() for x in back):
        row = int(back[0].argmax())
        raise ValueError(
            f"row {row} is dated {dates[0][row]} but follows one dated {dates[0][previous[row]]}, "
            "so its fit would see the future; sort the rows by date"
            + ", or pass by if they hold several series"
            * (by is None)
        )


def _groups(codes: Indices) -> Groups:
    lengths = np.bincount(codes)
    if (codes[1:] >= codes[:-1]).all():
        return Groups(lengths)
    # NumPy sorts 16-bit integers by radix, several times faster.
    narrow = codes.astype(np.uint16) if len(lengths) <= 2**16 else codes
    return Groups(lengths, np.argsort(narrow, kind="stable"))


def read_tasks(data: Data, alpha: Any, penalty_factor: Any) -> Iterator[tuple[Rows, Settings]]:
    """All targets together if they share their rows and their alpha, and else one at a time."""
    rows, library = data.rows, data.rows.library
    xp, alphas = library.xp, per_target(alpha, "alpha", data)
    penalty = read_penalty(penalty_factor, library, rows.n_features, data.header)
    if excludes_columns(penalty, data.header):
        raise ValueError("penalty_factor is infinite for some columns; drop those from X instead")
    together = alphas.shape[0] == 1 and not data.members
    for j in range(1 if together else rows.n_targets):
        Y, weight = rows.response if together else rows.response[:, j : j + 1], rows.weight
        weight = present_weights(data, j) if data.members else weight
        if weight is not None:
            # A traced weight cannot be refused, so a bad one gives NaN.
            weight = xp.where(weight >= 0, library.promote(weight), xp.nan)
        yield Rows(rows.X, Y, weight), Settings(alphas[j % alphas.shape[0]], penalty.factor)


def require_finite_stack(rows: Rows, length: int) -> None:
    """For rows that were problems of this length."""
    for name, values in (("X", rows.X), ("y", rows.response)):
        if (found := find_non_finite(values)) is not None:
            problem, row = divmod(found[1][0], length)
            cure = cure_for_missing(name, found[0] == "NaN")
            raise ValueError(
                f"{name} contains {found[0]} at row {row} of problem {problem}; {cure}"
            )


def new_rows(X: Any, header: Header, coef: Array) -> tuple[Array, Table]:
    """Rows to predict, as a matrix or a stack of them beside `coef`."""
    library, stack = library_of(coef), as_stack(X)
    table = read_table(X, "X", header.names) if stack is None else Table(stack)
    values = load(design(table.values)) if stack is None else stack
    require_width(values.shape[-1], coef.shape[-1], "the model")
    if not header.drops_missing:
        require_finite(
            library_of(values).xp.reshape(values, (-1, values.shape[-1])), "X", header.names
        )
    values = to_library(values, library if library.is_traced(coef) else None)
    if find_library(X) is None and not isinstance(X, list | tuple):
        require_no_truncation(values, library, "X")
    return join_library(values, "X", coef, find_library(X) is None, "the model"), table
