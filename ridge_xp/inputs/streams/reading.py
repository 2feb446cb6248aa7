"""Telling arrays, moments, streams and Dask collections apart."""

from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from numbers import Integral
from typing import Any

import numpy as np

from ..._backend import Library, load, require_extra, tree_map
from ...core.passes.rows import Rows
from ...core.selection.criteria import CRITERIA
from ..rows.data import (
    ROW_OPTIONS,
    Data,
    Options,
    has_weight,
    require_weight,
    training_data,
)
from ..rows.placement import place
from ..values.arrays import is_dask
from ..values.frames import require_same_index
from ..values.tracing import require_float_type, tracing_library
from .batches import Runner, Stream, is_stream
from .sources import Batched, Reader, Tallied
from .tally import Tally

Input = Data | Tallied
ONCE = "an iterator can be read only once"
NO_CV = "gcv"
"""Stands for a call that chooses no alpha: like GCV, it needs only the moments."""


def rows_of(data: Input) -> Rows | Tallied:
    return data.rows if isinstance(data, Data) else data


def read(X: Any, y: Any, options: Options, alpha: Any, cv: Any, optimistic: bool = False) -> Input:
    """The training data. `alpha` may be traced, and `cv` may call for a second pass.

    An `optimistic` caller applies `ignore_unused` itself if its sums turn out not to be finite,
    which spares clean rows a check.
    """
    tracer = tracing_library((alpha, options.penalty_factor, options.sigma2, options.error_cov))
    source = _source(X, y, options, cv)
    if source is not None:
        return source if tracer is None else _traced(source, options, cv, tracer)
    if not (options.groups is options.clusters is options.time is options.error_cov is None):
        per_row = {name: getattr(options, name) for name in ROW_OPTIONS}
        require_same_index({"X": X, "y": y} | per_row)
    data = training_data(
        X, y, options.sample_weight, tracer, optimistic=optimistic and options.backend is None
    )
    require_weight(has_weight(data.rows))
    if options.backend is None:
        return data
    return place(data, options.backend, 1 if isinstance(cv, str) and cv == NO_CV else 50)


def _traced(source: Tallied, options: Options, cv: Any, library: Library) -> Tallied:
    if source.library is library:
        return source
    cv = source.default_cv if cv is None and "groups" not in source.keys else cv
    refuse_second_pass(options, cv, "traced options cannot go back to host batches", source.keys)
    tally = source.tally
    require_float_type(not tally.header.single_precision, library, "the data")
    stack = tree_map(lambda x: library.asarray(load(x)), tally.stack)
    return Tallied(tally._replace(stack=stack))


def _source(X: Any, y: Any, options: Options, cv: Any) -> Tallied | None:
    if isinstance(X, Tally):
        _alone(y, options, "moments", "pass sample_weight to moments")
        refuse_second_pass(options, cv, "moments keep no rows")
        return Tallied(X)
    if is_dask(X):
        if y is None:
            raise ValueError("the fit requires y to be passed, but the target y is None")
        runner = partitions(X=X, y=y, **{name: getattr(options, name) for name in ROW_OPTIONS})
        return _batched(runner, options, "loo" if cv is None else cv)
    if is_stream(X) and (y is None or not _could_be_rows(X, y)):
        _alone(y, options, "batches", "put it in each batch, as a key of a dict")
        if isinstance(X, Iterator):
            refuse_second_pass(options, cv, ONCE)
        return _batched(Stream([X] if isinstance(X, Mapping) else X), options, cv)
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


def partitions(**collections: Any) -> Any:
    require_extra("dask", "dask", "a Dask collection")
    from .distributed import Partitions

    return Partitions(collections)


def _batched(runner: Runner, options: Options, cv: Any) -> Batched:
    reason = _second_pass(options, runner.keys, cv)
    if not runner.repeatable:
        refuse_second_pass(options, cv, ONCE, runner.keys)
    tag = "error_cov" if "error_cov" in runner.keys else None
    if options.cov_type in ("cluster", "CR1"):
        tag = next((key for key in ("clusters", "groups") if key in runner.keys), None)
    grouped = "groups" in runner.keys and _holds_out(cv)
    # The workers' chunks may differ in size, and each would choose for itself.
    backend = None if options.backend == "auto" and runner.first is None else options.backend
    by_position = not (cv is None or isinstance(cv, str) or (grouped and isinstance(cv, Integral)))
    ordered = by_position or options.cov_type == "HAC"
    return Batched(runner, Reader(backend, reason is not None, grouped, tag, ordered=ordered))


def _second_pass(options: Options, keys: Collection[str], cv: Any) -> str | None:
    """What needs the rows again, if anything does."""
    if options.cov_type != "classic":
        return f"cov_type={options.cov_type!r}"
    if "error_cov" in keys:
        return "error_cov"
    if cv is None:
        return "keeping groups apart" if "groups" in keys else None
    return f"cv={cv!r:.40}" if _holds_out(cv) else None


def _holds_out(cv: Any) -> bool:
    return not isinstance(cv, str) or cv not in CRITERIA or CRITERIA[cv].holds_out


def refuse_second_pass(
    options: Options, cv: Any, obstacle: str, keys: Collection[str] = ()
) -> None:
    reason = _second_pass(options, keys, cv)
    if reason is not None:
        raise ValueError(
            f"{reason} needs a second pass over the rows, but {obstacle}; pass a function that "
            "returns a fresh iterator of batches, or use the classic covariance "
            "and cv='gcv' or 'reml'"
        )


def _alone(y: Any, options: Options, what: str, cure: str) -> None:
    if y is not None:
        raise TypeError(f"y is given beside {what}, which hold their own; pass alpha by keyword")
    for name in ROW_OPTIONS:
        if getattr(options, name) is not None:
            raise TypeError(f"{name} is given beside {what}, whose rows it cannot match; {cure}")
