"""The passes that estimate M from residuals: by row, by cluster, and over lags."""

from collections.abc import Callable, Iterable
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np

from .._backend import Array, compiled, library_of
from .accuracy import nonzero, root_of
from .errors import Errors
from .gradients import coupled, spill_between
from .label_sums import sum_by_label
from .leverage import (
    Frame,
    Geometry,
    count_tight,
    geometry,
    pinned,
    require_precision,
)
from .rows import AnyRows, Rows, Source, fold_rows, sum_rows


class Fits(NamedTuple):
    """A batch of fits, in the working type."""

    lost: Array
    """(a, 1 or k, r)"""
    moved: Array
    """(a, k, r): the part of each least-squares coordinate that the penalty removes"""
    mse: Array
    """(a, k)"""
    kept: Array
    alpha: Array


def _residuals(rows: Geometry, fits: Fits) -> Array:
    """(a, k, rows), weighted."""
    xp, moved = library_of(rows).xp, fits.moved
    flat = xp.reshape(moved, (-1, moved.shape[-1])) @ rows.phi.T
    return xp.reshape(flat, (*moved.shape[:2], -1)) + rows.residual.T


def outer_sum(scores: Array) -> Array:
    return scores.mT @ scores


def _block_size(rows: AnyRows, fits: Fits) -> int:
    (a, k), r = fits.mse.shape, fits.lost.shape[-1]
    return max(library_of(fits).block_rows(rows.width + a * k * r), r)


def _heteroskedastic(rows: AnyRows, frame: Frame, fits: Fits, errors: Errors) -> Array:
    size = _block_size(rows, fits)
    meat, tight = sum_rows(_hc_term, rows, frame, fits, errors.cov_type, size=size)
    if errors.cov_type in ("HC2", "HC3"):
        require_precision(tight, frame)
    return meat


def _hc_term(block: Rows, frame: Frame, fits: Fits, cov_type: str) -> tuple[Array, Array]:
    xp = library_of(frame).xp
    rows = geometry(block, frame)
    residuals = _residuals(rows, fits)
    if cov_type in ("HC2", "HC3"):
        squares = rows.phi**2
        lost, slope = (fits.lost**2, 2 * fits.lost) if cov_type == "HC2" else (fits.lost, 1.0)
        spill = (rows.phi, slope * fits.kept, fits.alpha * fits.kept)
        divisor = coupled(rows.slack + lost @ squares.T, frame.coupling, spill_between, *spill)
        divisor = root_of(divisor) if cov_type == "HC2" else divisor
        # A row of leverage 1 has no residual to learn from, so it gets the average variance.
        blind = (divisor == 0) | pinned(rows, squares, frame)
        residuals = xp.where(blind, root_of(fits.mse)[..., None], residuals / nonzero(divisor))
    return outer_sum(residuals[..., None] * rows.phi), count_tight(rows.slack)


def _clustered(rows: AnyRows, frame: Frame, fits: Fits, errors: Errors) -> Array:
    library, size = library_of(frame), _block_size(rows, fits)
    # JAX would compile again for each batch's own number of clusters.
    if isinstance(rows, Source) and errors.n_labels > size // 4 and library.mutable:
        return outer_sum(sum_by_label(_cluster_term, rows, frame, fits, size=size))
    if not (isinstance(rows, Rows) and rows.at_hand and errors.n_labels > size // 4):
        # Each block adds a row for every cluster to the total, so it brings at least as many rows.
        size = max(size, errors.n_labels)
        return outer_sum(sum_rows(_cluster_term, rows, frame, fits, errors.n_labels, size=size))

    # The sums of so many clusters would not stay in cache, so a few whole ones are taken at a time.
    codes = library.to_host(rows.tag)
    order, ends = np.argsort(codes), np.cumsum([0, *np.bincount(codes).tolist()])
    edges = np.unique(np.searchsorted(ends, [*range(0, rows.size, size), rows.size])).tolist()

    def part(first: int, last: int) -> Array:
        own = rows._replace(index=library.asarray(order[ends[first] : ends[last]]))
        sums = sum_rows(_cluster_term, own, frame, fits, last - first, first, size=2 * size)
        return library.widen(outer_sum(sums))

    def run(spans: Iterable[tuple[int, int]]) -> Array:
        return sum(starmap(part, spans))

    return sum(library.in_lanes(run, [*pairwise(edges)], size * rows.width, "block"))


def _cluster_term(block: Rows, frame: Frame, fits: Fits, n_labels: int, first: int = 0) -> Array:
    rows = geometry(block, frame)
    return library_of(frame).segment_sum(
        rows.phi, _residuals(rows, fits), block.tag - first, n_labels
    )


def _newey_west(rows: AnyRows, frame: Frame, fits: Fits, errors: Errors) -> Array:
    """Bartlett's weights make M the outer sum of moving sums over `max_lag + 1` rows."""
    lag = errors.max_lag
    size = max(_block_size(rows, fits), lag)
    meat, recent = fold_rows(_hac_step, rows, frame, fits, lag, size=size)
    return _hac_finish(recent, meat, lag)


def _hac_step(
    state: tuple[Array, Array] | None, block: Rows, frame: Frame, fits: Fits, lag: int
) -> tuple[Array, Array]:
    library = library_of(frame)
    xp, rows = library.xp, geometry(block, frame)
    scores = _residuals(rows, fits)[..., None] * rows.phi
    a, k, size, r = scores.shape
    if state is None:
        state = library.zeros(a, k, r, r), library.zeros(a, k, lag, r, dtype=scores.dtype)
    if block.weight is None:
        series = xp.concat([state[1], scores], axis=2)
        return state[0] + outer_sum(_moving_sums(series, lag)), series[:, :, size:, :]
    # Dropped rows go to the end of the block and are cut off, so that they do not count as lags.
    order = xp.argsort(library.widen(block.weight == 0), stable=True)
    series, live = (
        xp.concat([state[1], xp.take(scores, order, axis=2)], axis=2),
        xp.count_nonzero(block.weight),
    )
    sums = xp.where(library.arange(size)[:, None] < live, _moving_sums(series, lag), 0.0)
    return state[0] + outer_sum(sums), xp.take(series, live + library.arange(lag), axis=2)


@compiled
def _hac_finish(recent: Array, meat: Array, lag: int) -> Array:
    xp = library_of(recent).xp
    if lag == 0:
        return meat
    series = xp.concat([recent, xp.zeros_like(recent)], axis=2)
    return (meat + outer_sum(_moving_sums(series, lag))) / (lag + 1)


def _moving_sums(series: Array, lag: int) -> Array:
    """Over `lag + 1` rows, from windows that double in width."""
    size, parts, start = series.shape[2] - lag, [], 0
    for bit in range((lag + 1).bit_length()):
        if bit:
            half = 2 ** (bit - 1)
            series = series[:, :, :-half, :] + series[:, :, half:, :]
        if (lag + 1) >> bit & 1:
            parts.append(series[:, :, start : start + size, :])
            start += 2**bit
    return sum(parts[1:], parts[0])


MEATS: dict[str, Callable[[AnyRows, Frame, Fits, Errors], Array]] = {
    **dict.fromkeys(("HC0", "HC1", "HC2", "HC3"), _heteroskedastic),
    "cluster": _clustered,
    "HAC": _newey_west,
}
