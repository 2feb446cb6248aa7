"""Reads and checks X, y and the weights of a fit."""

from typing import Any

from ..._backend import NUMPY, Library, find_library, library_of
from ..values.arrays import float_type
from ..values.frames import NO_TABLE, read_table
from ..values.header import Header
from ..values.integers import roundings
from ..values.tracing import to_library, tracing_library
from .data import Data, assembled, ignore_unused
from .matrices import array_of, beside, design, require_y_aligned, weights
from .unused_rows import unmask_unused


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
    require_y_aligned(table, targets, sample_weight)
    X = given_X = design(table.values)
    Y = given_Y = array_of(targets, y, "y")
    tracer = tracer or tracing_library((X, y, sample_weight))
    if tracer is not None:
        X, sample_weight = to_library(X, tracer), to_library(sample_weight, tracer)
        Y = Y if isinstance(y, list | tuple) else to_library(Y, tracer)
    Y = beside(Y, y, "y", X)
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
    data = assembled(X, Y, weight, dtype, table, targets, rounded)
    return data if weight is None or (optimistic and tracer is None) else ignore_unused(data)


def design_data(X: Any, others: tuple[Any, ...]) -> Data:
    """X alone, with a target of zeros. `others` are the arguments that might be traced."""
    table = read_table(X, "X")
    X = to_library(design(table.values), tracing_library(others))
    library = library_of(X)
    dtype = float_type(X) or library.default_float
    with library.on_device():
        return assembled(X, library.zeros(X.shape[0], dtype=dtype), None, dtype, table, NO_TABLE)
