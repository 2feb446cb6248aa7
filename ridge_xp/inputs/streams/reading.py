"""Tells arrays, moments, streams and Dask collections apart, and plans the passes over them."""

from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from ..._backend import Library, load, require_extra, tree_map
from ...core.passes.rows import Rows
from ...core.selection.criteria import CRITERIA
from ..rows.data import Data, has_weight, require_weight
from ..rows.missing import complete_data, require_complete_row, require_one_pattern
from ..rows.options import ROW_OPTIONS, Options
from ..rows.placement import place
from ..rows.training import training_data
from ..values.arrays import is_dask
from ..values.frames import require_same_index
from ..values.tracing import require_float_type, tracing_library
from .accumulator import Accumulator
from .batches import Runner, Stream, Transformed, is_stream
from .sources import BatchedRows, BatchReader, default_cv

if TYPE_CHECKING:
    from .distributed import Partitions

Streamed: TypeAlias = Accumulator | BatchedRows
"""Rows that cannot be picked out by number."""
Input: TypeAlias = Data | Streamed
ONCE = "an iterator can be read only once"
IN_EACH_BATCH = "put it in each batch, as a key of a dict"
NO_CV = "gcv"
"""Stands for a call that chooses no alpha: like GCV, it needs only the moments."""


class Needs(NamedTuple):
    """What a covariance needs of rows that arrive in batches."""

    second_pass: bool = True
    labels: tuple[tuple[str, ...], ...] = ()
    """For each set of labels, the keys that may hold it. The first is preferred, and names it."""
    ordered: bool = False
    """Whether the answer depends on the order of the rows, unless they have a time."""


def rows_of(data: Input) -> Rows | Streamed:
    return data.rows if isinstance(data, Data) else data


def accumulator_of(data: Input) -> Accumulator:
    if isinstance(data, Data):
        return Accumulator.of(require_one_pattern(data, "moments"), data.dtype)
    return data if isinstance(data, Accumulator) else data.accumulator


def read(
    X: Any,
    y: Any,
    options: Options,
    needs: Needs,
    alpha: object,
    cv: object,
    optimistic: bool = False,
) -> Input:
    """The training data. `alpha` may be traced, and `cv` may call for a second pass.

    An `optimistic` caller applies `ignore_unused` itself if its sums turn out not to be finite,
    which spares clean rows a check.
    """
    numbers = (options.penalty_factor, options.prior_mean, options.sigma2, options.error_cov)
    tracer = tracing_library((alpha, *numbers))
    if options.absorb is not None:
        optimistic = False
        if isinstance(X, Accumulator) or is_dask(X) or y is None:
            raise ValueError(
                "absorb needs X and y in memory, not batches, moments or a Dask collection; pass "
                "arrays, or give dummy columns a penalty_factor of 0"
            )
    source = _source(X, y, options, needs, cv)
    if source is not None:
        return source if tracer is None else _traced(source, options, needs, cv, tracer)
    if not (options.groups is options.clusters is options.time is options.error_cov is None):
        per_row = {name: getattr(options, name) for name in ROW_OPTIONS}
        require_same_index({"X": X, "y": y} | per_row)
    if options.missing == "drop":
        data = complete_data(X, y, options._asdict(), tracer)
        require_complete_row(data)
    else:
        optimistic = optimistic and options.backend is None
        data = training_data(X, y, options.sample_weight, tracer, optimistic=optimistic)
    require_weight(has_weight(data.rows))
    if options.backend is None:
        return data
    return place(data, options.backend, 1 if isinstance(cv, str) and cv == NO_CV else 50)


def _traced(
    source: Streamed, options: Options, needs: Needs, cv: object, library: Library
) -> Streamed:
    """Move the moments to the library that traces an option."""
    if source.library is library:
        return source
    cv = source.default_cv if cv is None and "groups" not in source.keys else cv
    refuse_second_pass(
        options, needs, cv, "traced options cannot go back to host batches", source.keys
    )
    moments = accumulator_of(source)
    require_float_type(not moments.header.single_precision, library, "the data")
    stack = tree_map(lambda x: library.asarray(load(x)), moments.stack)
    return replace(moments, stack=stack)


def _source(X: Any, y: Any, options: Options, needs: Needs, cv: object) -> Streamed | None:
    """The moments or batches that X holds, or None if it holds plain rows."""
    if isinstance(X, Accumulator):
        require_alone(y, options, "moments", "pass sample_weight to moments")
        refuse_second_pass(options, needs, cv, "moments keep no rows")
        return replace(X, header=X.header._replace(drops_missing=options.missing == "drop"))
    if isinstance(X, Transformed):
        return _batched(X, options, needs, cv)
    if is_dask(X):
        if y is None:
            raise ValueError("the fit requires y to be passed, but the target y is None")
        runner = partitions(X=X, y=y, **{name: getattr(options, name) for name in ROW_OPTIONS})
        return _batched(runner, options, needs, cv)
    if is_stream(X) and (y is None or not _could_be_rows(X, y)):
        require_alone(y, options, "batches", IN_EACH_BATCH)
        if isinstance(X, Iterator):
            refuse_second_pass(options, needs, cv, ONCE)
        return _batched(Stream(X), options, needs, cv)
    return None


def _could_be_rows(X: Any, y: Any) -> bool:
    """Whether an iterable beside a y was meant as its rows, rather than as batches and an alpha."""
    if isinstance(X, Mapping | Set):
        return "X" not in X
    if not isinstance(X, Sequence):
        return False
    first = X[0] if X else None
    if isinstance(first, Mapping):
        return "X" not in first
    return not (isinstance(first, list | tuple) and np.ndim(first[0]) == 2)


def partitions(**collections: object) -> "Partitions":
    require_extra("dask", "dask", "a Dask collection")
    from .distributed import Partitions

    return Partitions(collections)


def runner_of(X: Any, y: object, **rows: Any) -> Runner | None:
    """What reads X, if it is a stream or a Dask collection. `rows` is the other per-row data."""
    if is_dask(X) and y is not None:
        return partitions(X=X, y=y, **rows)
    if y is None and is_stream(X):
        require_alone(y, Options(**rows), "batches", IN_EACH_BATCH)
        return Stream(X)
    return None


def _batched(runner: Runner, options: Options, needs: Needs, cv: object) -> BatchedRows:
    cv = default_cv(runner) if cv is None and "groups" not in runner.keys else cv
    again = _second_pass(options, needs, cv, runner.keys) is not None
    if not runner.repeatable:
        refuse_second_pass(options, needs, cv, ONCE, runner.keys)
    label_keys = {own[0]: key for own in needs.labels for key in own[::-1] if key in runner.keys}
    if grouped := "groups" in runner.keys and holds_out(cv):
        label_keys["groups"] = "groups"
    # The workers' chunks may differ in size, and each would choose for itself.
    backend = None if options.backend == "auto" and runner.first is None else options.backend
    by_position = not (cv is None or isinstance(cv, str) or (grouped and isinstance(cv, Integral)))
    ordered = by_position or (needs.ordered and "time" not in label_keys)
    reader = BatchReader(backend, again, ordered, label_keys, "error_cov" in runner.keys)
    return BatchedRows(runner, reader._replace(drops_missing=options.missing == "drop"))


def _second_pass(options: Options, needs: Needs, cv: object, keys: Collection[str]) -> str | None:
    """The argument that needs the rows again, if any does."""
    if needs.second_pass:
        return f"cov_type={options.cov_type!r}"
    if "error_cov" in keys:
        return "error_cov"
    if cv is None:
        return "keeping groups apart" if "groups" in keys else None
    return f"cv={cv!r:.40}" if holds_out(cv) else None


def holds_out(cv: object) -> bool:
    return not isinstance(cv, str) or cv not in CRITERIA or CRITERIA[cv].holds_out


def refuse_second_pass(
    options: Options, needs: Needs, cv: object, obstacle: str, keys: Collection[str] = ()
) -> None:
    reason = _second_pass(options, needs, cv, keys)
    if reason is not None:
        raise ValueError(
            f"{reason} needs a second pass over the rows, but {obstacle}; pass a function that "
            "returns a fresh iterator of batches, or use the classic covariance "
            "and cv='gcv' or 'reml'"
        )


def require_alone(y: object, options: Options, what: str, cure: str) -> None:
    if y is not None:
        raise TypeError(f"y is given beside {what}, which hold their own; pass alpha by keyword")
    for name in ROW_OPTIONS:
        if getattr(options, name) is not None:
            raise TypeError(f"{name} is given beside {what}, whose rows it cannot match; {cure}")
