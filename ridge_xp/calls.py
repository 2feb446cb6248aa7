"""What surrounds the numerics of every call that fits: reading, settings, errors and warnings."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import TypeVar

from ._backend import Array, library_of, reporting
from .core.accuracy import OutOfRangeError
from .core.passes.limits import InsufficientMemoryError
from .inputs.arguments.options import check_choices
from .inputs.rows.data import Data, explain_out_of_range
from .inputs.rows.options import Options
from .inputs.streams.reading import NO_CV, Input, read, rows_of
from .results.moments import Moments

D = TypeVar("D", bound=Input)


class GridEdgeWarning(UserWarning):
    """The best alpha is at the edge of the grid, so a better one may lie beyond."""


def fitting_call(
    X: object,
    y: object,
    options: Options,
    alpha: object,
    cv: object = NO_CV,
    optimistic: bool = False,
) -> AbstractContextManager[Input]:
    """`working_on` the training data. The arguments are those of `read`."""
    X, needs = X._accumulator if isinstance(X, Moments) else X, check_choices(options)
    return working_on(partial(read, X, y, options, needs, alpha, cv, optimistic), options.progress)


@contextmanager
def working_on(read_data: Callable[[], D], progress: bool) -> Iterator[D]:
    """Read data, and set up the numerics and the progress bar for the work on it.

    If the sums fail, the error names the input at fault. An allocation that fails, although the
    checks of size let it through, gets a cure.
    """
    try:
        with reporting(progress):
            data = read_data()
            with library_of(rows_of(data)).scope():
                try:
                    yield data
                except OutOfRangeError:
                    explain_out_of_range(data if isinstance(data, Data) else None)
    except InsufficientMemoryError:
        raise
    except MemoryError as error:
        cause = f" ({error})" if str(error) else ""
        raise MemoryError(
            f"the fit ran out of memory{cause}; use fewer columns, targets or alphas at a time, "
            "or pass the rows in batches"
        ) from error


def warn_at_edge(grid: Array, chosen: Array) -> None:
    """Warn the caller's caller if any `chosen` alpha is an end of the user's `grid`."""
    library = library_of(grid)
    if library.is_traced(chosen):
        return
    grid, chosen = library.to_host(grid), library.to_host(chosen)
    for edge, side in ((grid.min(), "smallest"), (grid.max(), "largest")):
        # Nothing lies beyond 0, and a single value is not a search.
        count = int((chosen == edge).sum()) if edge > 0 and grid.min() < grid.max() else 0
        if count:
            whose = f" for {count} of {len(chosen)} targets" if len(chosen) > 1 else ""
            warnings.warn(
                f"the best alpha{whose} is {edge:g}, the {side} in alphas, at the edge of the "
                "grid; extend the grid, or pass alphas=None to search the whole range",
                GridEdgeWarning,
                stacklevel=3,
            )
