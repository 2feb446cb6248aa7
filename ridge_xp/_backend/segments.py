"""Sums of rows by label, for the libraries that add rows into slots one at a time."""

import math
from collections.abc import Callable

from .base import SHORT_SUM, Library
from .protocols import Array


def sum_by_label(
    library: Library,
    add_at: Callable[[Array, Array, Array], Array],
    terms: Array,
    labels: Array,
    count: int,
) -> Array:
    """Sum (..., n, c) `terms` into (..., count, c) by their (n,) `labels`, in the widest float.

    `add_at(sums, labels, terms)` returns `sums` with each row of `terms` added at its label.
    Without float64, a long sum is made in runs of about √n rows, and then the runs are summed.
    """
    xp, (*leading, n, width) = library.xp, terms.shape

    def add(terms: Array, slots: Array, size: int) -> Array:
        return add_at(library.zeros(*leading, size, width), slots, library.promote(terms))

    def in_runs() -> Array:
        run, order = math.isqrt(n), xp.argsort(labels)
        ordered = xp.take(labels, order)
        # In label order this never falls, and it rises with each new label and each new run.
        slots, size = ordered + library.arange(n) // run, count + n // run
        first_rows = xp.clip(xp.searchsorted(slots, library.arange(size)), 0, n - 1)
        runs = add(xp.take(terms, order, axis=-2), slots, size)
        return add(runs, xp.take(ordered, first_rows), count)

    if library.max_float != xp.float32 or n <= SHORT_SUM:
        return add(terms, labels, count)
    lengths = add_at(library.zeros(count, 1), labels, library.zeros(n, 1) + 1)
    return library.cond(xp.max(lengths) > SHORT_SUM, in_runs, lambda: add(terms, labels, count))
