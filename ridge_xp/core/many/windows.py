"""A fit at each row, to the window of rows that ends there.

A window's sums are its core's plus a weighted sum of its edge rows' products, which for all the
windows of a run is one matrix product. Cores are built by doubling. No row is ever subtracted, and
none after a window's end is used, even as an origin.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from ..._backend import Array, HostArray, Indices, compiled, library_of, tree_map
from ..accuracy import safe_divisor
from ..passes.rows import Rows
from .errors import Errors, errors_by_cholesky, errors_by_svd
from .fallback import replace_untrusted
from .groups import take
from .runs import Runs, Windows
from .scatter import Scatter, in_range, of_rows, require_in_range, union
from .solving import Flags, Settings, Solution, by_cholesky, by_svd, tile_size

T = TypeVar("T")


class Series(NamedTuple):
    """A copy of the rows, and then one of weight 0 that stands for any row outside a group."""

    X: Array
    """(n + 1, p)"""
    Y: Array
    """(n + 1, k)"""
    weight: Array
    """(n + 1,)"""
    enough: Array
    """(n,): whether the window that ends at each row has enough rows to be fitted"""

    @classmethod
    def of(cls, rows: Rows, enough: Array) -> "Series":
        X, Y, weight, usable = _extended(rows)
        require_in_range(usable)
        return cls(X, Y, weight, enough)


@compiled
def _extended(rows: Rows) -> tuple[Array, Array, Array, Array]:
    library = rows.library
    weight = library.zeros(rows.size) + 1 if rows.weight is None else rows.weight
    X, Y, weight = (
        library.xp.concat([library.promote(x), library.zeros(1, *x.shape[1:])])
        for x in (rows.X, rows.response, weight)
    )
    heaviest = library.xp.max(weight)
    first, second = (in_range(library.column_dots(x, x) * heaviest, weight @ x) for x in (X, Y))
    return X, Y, weight, first & second


def fit_windows(series: Series, windows: Windows, settings: Settings, flags: Flags) -> Solution:
    # A solve has few temporaries, and fewer tiles leave threads less of the interpreter to share.
    size = 2 * tile_size(library_of(series), series.X.shape[1], series.Y.shape[1])
    return _each(series, windows, size, [windows.decay], by_cholesky, by_svd, settings, flags)


def window_errors(series: Series, windows: Windows, settings: Settings, flags: Flags) -> Errors:
    size = tile_size(library_of(series), series.X.shape[1], series.Y.shape[1])
    decays = [windows.decay, windows.decay**2 if windows.decay < 1 else None]
    return _each(series, windows, size, decays, errors_by_cholesky, errors_by_svd, settings, flags)


def _each(
    series: Series,
    windows: Windows,
    size: int,
    decays: Sequence[float | None],
    fast: Callable[..., tuple[T, Array]],
    careful: Callable[..., T],
    *args: object,
) -> T:
    """`fast(*sums, *args)` for `size` windows at a time, with their sums under each of the decays.

    Windows that it cannot vouch for get `careful`, with factored sums.
    """
    library, runs = library_of(series), Runs.of(windows, series.X.shape[1])
    m, edges = len(runs.ages), library.asarray(runs.edges)
    shares = tuple(None if d is None else library.constant(runs.shares(d)) for d in decays)

    def cores(series: Series, chosen: Indices, factored: bool) -> tuple[Scatter | None, ...]:
        return tuple(
            None if d is None else _cores(series, runs, chosen, d, factored) for d in decays
        )

    def carefully(rows: Indices) -> T:
        fixed, fixed_args = library.stop_gradient((series, args))
        run, place = np.divmod(runs.slot[rows], m)
        chosen, own = np.unique(run, return_inverse=True)
        index = tree_map(library.asarray, (run, own, place))
        known = fixed, edges, cores(fixed, chosen, True), shares, careful, fixed_args
        values: T = library.map_problems(_of_windows, index, max(size // 8, 1), *known)
        return values

    tiles = edges, cores(series, np.arange(len(runs.edges)), False)
    found: tuple[T, Array] = library.map_problems(
        _of_runs, tiles, max(size // m, 1), series, shares, fast, args
    )
    values, trusted = _by_row(found, library.asarray(runs.slot))
    return replace_untrusted(values, trusted | ~series.enough, carefully)


@compiled
def _by_row(found: T, slot: Array) -> T:
    xp = library_of(slot).xp
    return tree_map(lambda x: xp.take(xp.reshape(x, (-1, *x.shape[2:])), slot, axis=0), found)


def _cores(series: Series, runs: Runs, chosen: Indices, decay: float, factored: bool) -> Scatter:
    """The sums of the core of each `chosen` run, decayed to the row before that run.

    A span is the sums of the 1, 2, 4, ... runs that end at each run, and is two of the last length
    joined. A core joins one span for each binary digit of its own length.
    """
    library, m, (n, p), k = library_of(series), len(runs.ages), series.X.shape, series.Y.shape[1]
    size = max(library.block_elements // (2 * p * (p + k)), 1)
    reach = np.minimum(runs.position[chosen], runs.core)
    # Only the runs in those cores are summed. After them comes an empty one.
    total = len(runs.edges) + 1
    depth = np.bincount(chosen - reach, minlength=total) - np.bincount(chosen, minlength=total)
    needed = np.flatnonzero(np.cumsum(depth))
    rows = library.asarray(np.r_[runs.edges[needed, -m:], np.full((1, m), n - 1)])
    shares = library.constant(decay ** np.arange(m - 1.0, -1, -1))
    spans = library.map_problems(_of_edges, rows, max(size // 2, 1), series, shares, factored)

    def join(newer: Scatter, ends: Indices, present: HostArray, steps: int) -> Scatter:
        """Add to each the span that ends at one of `ends`, which is that many runs older."""
        older = library.asarray(np.where(present, ends, len(needed)))
        by = None if decay == 1 else library.constant(decay ** (m * steps))
        return library.map_problems(_join, (newer, older), size, spans, by, factored)

    last, own = np.searchsorted(needed, chosen) - 1, np.arange(len(needed) + 1)
    position, core = np.append(runs.position[needed], 0), int(reach.max())
    # Where every core reaches the start of its group, one span that is long enough serves.
    core = core if (reach < runs.position[chosen]).any() else 1 << max(core - 1, 0).bit_length()
    cores, covered = None, 0
    for length in (1 << level for level in range(max(core.bit_length(), 1))):
        if length > 1:
            half = length // 2
            spans = join(spans, own - half, np.minimum(position, own) >= half, half)
        if core & length or core == 0:
            present = reach > covered
            if cores is None:
                cores = spans.at(library.asarray(np.where(present, last, len(needed))))
            else:
                cores = join(cores, last - covered, present, covered)
            covered += length
    assert cores is not None
    return cores


def _of_edges(index: Array, series: Series, shares: Array, factored: bool) -> Scatter:
    """The sums of the rows at (problems, e) numbers, with their weights times `shares`."""
    library = library_of(series)
    xp, weight = library.xp, take(series.weight, index)
    index = xp.where(shares > 0, index, series.weight.shape[0] - 1)
    sums = of_rows(take(series.X, index), take(series.Y, index), weight * shares, factored)
    return sums._replace(n=xp.sum(library.promote(weight > 0) * shares, axis=1)).recentred()


def _join(tile: tuple[Scatter, Array], spans: Scatter, by: Array | None, factored: bool) -> Scatter:
    """The union of each of the tile's sums with the span of its number, decayed `by`."""
    older = spans.at(tile[1])
    return union(tile[0], older if by is None else older.decayed(by, factored), factored)


def _of_windows(
    index: tuple[Array, Array, Array],
    series: Series,
    edges: Array,
    cores: tuple[Scatter | None, ...],
    shares: tuple[Array | None, ...],
    function: Callable[..., T],
    args: tuple[object, ...],
) -> T:
    """`function` of the factored sums of single windows: each has a run, a core and a place."""
    run, own, place = index

    def sums(cores: Scatter, shares: Array) -> Scatter:
        shares = take(shares, place)
        edge = _of_edges(take(edges, run), series, shares[:, 1:], True)
        return _join((edge, own), cores, shares[:, 0], True)

    pairs = zip(cores, shares, strict=True)
    return function(*(None if a is None or b is None else sums(a, b) for a, b in pairs), *args)


def _of_runs(
    tile: tuple[Array, tuple[Scatter | None, ...]],
    series: Series,
    shares: tuple[Array | None, ...],
    function: Callable[..., T],
    args: tuple[object, ...],
) -> T:
    """`function` of the sums of products of every window of some runs, as (runs, m, ...)."""
    xp, (edges, cores) = library_of(series).xp, tile
    pairs = zip(cores, shares, strict=True)
    sums = (None if a is None or b is None else _products(a, edges, series, b) for a, b in pairs)
    found = function(*sums, *args)
    return tree_map(lambda x: xp.reshape(x, (edges.shape[0], -1, *x.shape[1:])), found)


def _products(cores: Scatter, edges: Array, series: Series, shares: Array) -> Scatter:
    """The sums of the runs × m windows. They are computed with the columns as the first axis."""
    library, (m, e), p = library_of(series), shares.shape, cores.n_features
    xp, weight = library.xp, take(series.weight, edges)
    values = xp.concat([take(series.X, edges), take(series.Y, edges)], axis=2)
    # A run that has no core starts its first window with its own first row.
    first = library.stop_gradient(values[:, -m, :])
    origin = xp.where((cores.weight > 0)[:, None], cores.origin, first)
    # The core's mean joins the edges as one more row.
    values = xp.concat([cores.offset[:, None, :], values - origin[:, None, :]], axis=1)
    counted = xp.concat([cores.n[:, None], library.promote(weight > 0)], axis=1)
    weight = xp.concat([cores.weight[:, None], weight], axis=1)
    q, runs = values.shape[2], values.shape[0]
    values = xp.reshape(xp.reshape(xp.permute_dims(values, (2, 0, 1)), (-1,)), (q, runs, -1))
    weighted = values * weight
    squared = weighted * values

    def summed(terms: Array, core: Array | None = None) -> Array:
        """(runs × m, columns), from (columns, runs, 1 + e) terms and the (runs, columns) core."""
        if core is not None:
            terms = xp.concat([terms[..., :1] + core.T[..., None], terms[..., 1:]], axis=2)
        return xp.reshape(xp.reshape(terms, (-1, e)) @ shares.T, (-1, runs * m)).T

    total, sums = summed(weight)[:, 0], summed(weighted)
    offset = sums / safe_divisor(total)[:, None]
    matrix = library.stack_products(weighted[:p, ...], values, shares, cores.matrix, sums, offset)
    return Scatter(
        total,
        summed(counted)[:, 0],
        xp.repeat(origin.T, m, axis=1).T,
        offset,
        matrix,
        summed(squared[p:, ...], cores.squares) - sums[:, p:] * offset[:, p:],
        summed(squared, cores.sizes),
    )
