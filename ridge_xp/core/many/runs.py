"""Which rows each rolling window holds, and its split into a shared core and a few edge rows.

The rows of each group are cut into runs of m. The m windows that end in one run share a core of
whole earlier runs. Each adds some of the rows before the core, and some of the run's own.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._backend import Array, HostArray, Indices, Library
from .groups import Groups


def shortest_run(n: int, p: int) -> int:
    """Longer runs make the cores cheaper and the edges dearer, in time and in memory."""
    return max(16, min(p // 4, math.isqrt(n) // 2))


class Windows(NamedTuple):
    groups: Groups
    length: int | None
    """In rows. A window with none reaches back to the start of its group."""
    decay: float
    """What each step back multiplies a row's weight by"""

    def counts(self, weight: Array | None, library: Library) -> tuple[Array, Array]:
        """(n,): the rows of positive weight in the window that ends at each row, and whether it is
        full, which is that it starts no earlier than its group's first such row."""
        xp, (order, position) = library.xp, self.positions()
        length = self.length or len(order)
        position = self.groups.in_row_order(position)
        spans = np.minimum(position + 1, length)
        if weight is None:
            return library.asarray(spans), library.asarray(spans == length)
        ends = self.groups.in_row_order(np.arange(1, len(order) + 1))
        used = xp.astype(xp.take(weight, library.asarray(order)) > 0, library.arange(0).dtype)
        total = xp.cumulative_sum(used, include_initial=True)

        def before(steps: Indices) -> Array:
            return xp.take(total, library.asarray(ends - steps))

        full = library.asarray(spans == length) & (before(spans - 1) > before(position + 1))
        return before(0 * spans) - before(spans), full

    def positions(self) -> tuple[Indices, Indices]:
        """The row numbers, group by group, and how many rows of its group precede each."""
        groups, steps = self.groups, np.arange(self.groups.lengths.sum())
        order = steps if groups.order is None else groups.order
        return order, steps - np.repeat(groups.starts, groups.lengths)

    def previous(self) -> Indices:
        """(n,): the number of the row before each in its group, or −1."""
        order, position = self.positions()
        return self.groups.in_row_order(np.where(position > 0, np.roll(order, 1), -1))


class Runs(NamedTuple):
    """The windows in terms of runs of m rows, on the host."""

    edges: Indices
    """(runs, e): the numbers of the rows before the core, and then of the run's own m rows"""
    position: Indices
    """(runs,): how many runs of its group precede each"""
    core: int
    """The runs in a core, at most"""
    ages: HostArray
    """(m, e): how many steps each edge row is before the end of each window; negative if outside"""
    slot: Indices
    """(n,): m times the run of each row, plus its place in the run"""

    @classmethod
    def of(cls, windows: Windows, p: int) -> "Runs":
        lengths, (order, position) = windows.groups.lengths, windows.positions()
        n, longest = len(order), int(lengths.max())
        window = windows.length if (windows.length or n) < longest else None
        least = shortest_run(n, p)
        # A window of whole runs has the fewest edge rows.
        m = min(range(least, 2 * least), key=lambda m: (window or 0) % m)
        m = min(m, window or n, -(-n // len(lengths)))
        counts = -(-lengths // m)
        first = np.cumsum(counts) - counts
        own = np.arange(counts.sum()) - np.repeat(first, counts)
        core = int(counts.max()) - 1 if window is None else window // m - 1
        steps = np.r_[np.arange(1 - window, -core * m) if window else np.arange(0), np.arange(m)]
        ages = np.arange(m)[:, None] - steps
        start = np.repeat(windows.groups.starts, counts)[:, None]
        edges = start + m * own[:, None] + steps
        edges[(edges < start) | (edges >= start + np.repeat(lengths, counts)[:, None])] = n
        if windows.groups.order is not None:
            edges = np.append(order, n)[edges]
        slot = windows.groups.in_row_order(np.repeat(m * first, lengths) + position)
        ages = np.where(ages < (window or m), ages, -1)
        return cls(edges, own, core, ages, slot)

    def shares(self, decay: float) -> HostArray:
        """(m, 1 + e): what each window multiplies the weights of the core and the edges by."""
        ages = np.c_[1 + np.arange(len(self.ages)), self.ages]
        return np.where(ages >= 0, decay ** np.abs(ages), 0.0)
