"""The moments of many groups of targets, each of which lacks its own few rows.

With Z the weighted rows after a column of ones, a group's `Z'Z` is that of all rows less that of
the rows that it lacks. Its rounding error is that of the whole, so each difference is tested.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np

from ..._backend import Array, HostArray, Sparse, compiled, library_of
from .. import accuracy
from ..passes import limits
from ..passes.centring import Centre, choose_origins, root_weights, subtract, weigh
from ..passes.rows import Rows
from ..structures.moments import FactoredMoments
from .sums import Totals, in_range

FEWEST_GROUPS = 4
"""With fewer, a pass over the rows for each costs as little."""
MOST_LOSS = 100
"""How far a group's least eigenvalue may fall below the whole's, and its `tss` below `yy`."""


class Downdated(NamedTuple):
    moments: FactoredMoments
    coef: Array | None
    """(1, k, p), if a penalty was given"""


class _Whole(NamedTuple):
    """What the groups share."""

    Z: Array
    """(n + 1, 1 + p), with unit columns and a last row of zeros"""
    gram: Array
    empty: Array
    """(1 + p,): 1.0 for a column of zeros, which has a 1 on the diagonal of `gram`"""
    norms: Array
    """(1 + p,), before the columns were multiplied by `scales`"""
    scales: Array
    floor: Array
    """The least eigenvalue that a group's Gram matrix must have."""
    least: Array
    """`accuracy.least_trusted_eigenvalue`"""
    origin: Array
    """(p,): what was subtracted from X"""
    rank: Array
    intercept: Array
    zero: Array


def can_downdate(rows: Rows, n_groups: int) -> bool:
    """Whether it may pay, has float64, and has room for two copies of X."""
    library, (n, p) = rows.library, rows.X.shape
    if n_groups < FEWEST_GROUPS or rows.is_wide or isinstance(rows.X, Sparse):
        return False
    if library.max_float == library.xp.float32 or library.is_differentiated(rows):
        return False
    return not library.is_sharded(rows) and limits.fits(4 * n * p, rows)


def downdated(
    rows: Rows,
    absent: HostArray,
    members: Sequence[Sequence[int]],
    intercept: bool,
    ridge: Callable[[int], Array | None],
) -> dict[int, Downdated]:
    """By its number, each group whose moments keep the accuracy promise this way.

    `absent` is (k, n), and marks the rows that each target lacks. Y is zero there. `ridge` gives a
    group's (1 + p,) diagonal of αF, if it is to be solved while its Gram matrix is at hand.
    """
    library, (n, p), k, rows = rows.library, rows.X.shape, rows.n_targets, rows.whole()
    xp, order = library.xp, library.asarray([*chain(*members)])
    used = np.ones(n, bool) if rows.weight is None else library.to_host(rows.weight) > 0
    first = library.asarray(np.argmax(used > absent, axis=1)[None, :])
    y_origin = library.promote(xp.take_along_axis(rows.response, first, axis=0)[0, :])
    x_origin = choose_origins(rows, library.max_float)[0] * float(intercept)
    one = root_weights(rows, library.max_float) * float(intercept)
    Z = xp.concat([one, weigh(subtract(rows.X, x_origin), rows.weight)], axis=1)
    arrays, size = (rows._replace(X=Z), library.asarray(~absent.T)), library.block_rows(p + k)
    zty, totals = library.sum_rows(_target_sums, arrays, size, y_origin, intercept)
    whole = _whole(Z, x_origin, totals, intercept)
    if whole is None:
        return {}
    zty = xp.take(zty * whole.scales[:, None], order, axis=1)
    sums = xp.take(xp.stack([y_origin, *totals]), order, axis=1)
    edges, found = [0, *accumulate(map(len, members))], dict[int, Downdated]()

    def run(numbers: Iterable[int]) -> None:
        for i in numbers:
            lacks, targets = absent[members[i][0]], slice(edges[i], edges[i + 1])
            count = np.count_nonzero(lacks)
            if len(members[i]) > max(p, 16) or n - count <= p:
                continue
            subtracts = bool(2 * count < n)
            picked = np.flatnonzero(lacks if subtracts else ~lacks)
            if not library.mutable:  # Each new shape would be compiled.
                picked = np.pad(picked, (0, -len(picked) % 256), constant_values=n)
            own = library.asarray(picked), zty[:, targets], sums[:, targets]
            moments, gram, trusted = _group(whole, *own, subtracts, intercept)
            if trusted:
                penalty = ridge(i)
                coef = None if penalty is None else _solve(gram, own[1], whole.scales, penalty)
                found[i] = Downdated(moments, coef)

    library.in_threads(run, range(len(members)), 8 * (1 + p) ** 2, "pattern")
    return found


@compiled
def _solve(gram: Array, zty: Array, scales: Array, ridge: Array) -> Array:
    """(1, k, p) coefficients, from normal equations whose columns were multiplied by `scales`."""
    library = library_of(gram)
    system = library.add_diagonal(gram, ridge * scales**2)
    return (library.solve_positive(system, zty).T * scales)[None, :, 1:]


def _target_sums(
    block: tuple[Rows, Array], y_origin: Array, intercept: bool
) -> tuple[Array, Totals]:
    """Z'y, and totals that all have a target axis. The block's X is Z."""
    rows, library = block[0], library_of(y_origin)
    xp, present = library.xp, library.promote(block[1])
    one = root_weights(rows, library.max_float)[:, 0]
    deviation = weigh(subtract(rows.response, y_origin), rows.weight)
    deviation *= present
    target = deviation if intercept else weigh(library.promote(rows.response), rows.weight)
    by_row = [library.promote(one > 0), one**2, 2 * xp.log(accuracy.safe_divisor(one))]
    counts, squares = xp.stack(by_row) @ present, library.column_dots(deviation, deviation)
    totals = Totals(counts[0, :], counts[1, :], counts[2, :], one @ deviation, squares)
    return library.inner_products(rows.X, target), totals


def _whole(Z: Array, origin: Array, totals: Totals, intercept: bool) -> _Whole | None:
    """None if the sums are out of range, or the columns are too nearly collinear."""
    library = library_of(Z)
    xp, gram = library.xp, library.inner_products(Z, Z)
    squares, evidence = xp.linalg.diagonal(gram), xp.max(xp.abs(Z), axis=0)
    if not in_range(squares, evidence, totals._replace(weight=xp.max(totals.weight)), Z):
        return None
    norms = xp.sqrt(squares)
    gram, scales = accuracy.equilibrate(gram, norms)
    least, lowest = accuracy.least_trusted_eigenvalue(gram, Z.dtype), xp.linalg.eigvalsh(gram)[0]
    if lowest <= least:
        return None
    return _Whole(
        xp.concat([Z * scales[:, 0], library.zeros(1, Z.shape[1])]),
        gram,
        library.promote(norms == 0),
        norms,
        scales[:, 0],
        xp.maximum(least, lowest / MOST_LOSS),
        least,
        origin,
        xp.count_nonzero(norms[1:]),
        library.constant(float(intercept)),
        library.zeros(),
    )


@compiled
def _group(
    whole: _Whole, picked: Array, zty: Array, sums: Array, subtracts: bool, intercept: bool
) -> tuple[FactoredMoments, Array, Array]:
    """A group's moments, its Gram matrix in unit columns, and whether they can be trusted.

    `picked` holds the rows that it lacks if it `subtracts`, and else those that it has.

    Eliminating the column of ones centres the others. The Cholesky factor of the Gram matrix with
    a border of Z'y has `R⁻ᵀZ'y` in its last rows, whatever large values complete the diagonal.
    """
    library, (q, k) = library_of(zty), zty.shape
    xp, part = library.xp, library.take_rows(whole.Z, picked)
    gram = library.matmul(part.T, part)
    gram = whole.gram - gram if subtracts else library.add_diagonal(gram, whole.empty)
    origin, n, weight, log_weight, y, yy = (sums[i, :] for i in range(6))
    offset, tss = y / weight, Totals(n, weight, log_weight, y, yy).tss
    yty = yy if intercept else tss + weight * (origin + offset) ** 2
    corner = library.eye(k) * (1 + 2 * xp.sum(yty))
    border = xp.concat([zty.T, corner], axis=1)
    lower, factored = library.cholesky(xp.concat([xp.concat([gram, zty], axis=1), border]))
    factor, rhs = lower[1:q, 1:q].T * whole.norms[1:], lower[q:, :q].T
    explained = library.column_dots(rhs, rhs)
    rss = yty - explained
    # The rounding error of rss is `least (y'y + ‖b‖²)`, and `floor ‖b‖²` is below `explained`.
    exact = (4 * rss >= whole.least * (yty + explained / whole.floor)) & (yy <= MOST_LOSS * tss)
    trusted = factored & xp.all(exact) & accuracy.eigenvalues_exceed(gram, whole.floor)
    x_offset = gram[0, 1:] * whole.norms[1:] * (whole.norms[0] / weight[0])
    centre = Centre(whole.origin, x_offset, origin * whole.intercept, offset * whole.intercept)
    moments = FactoredMoments(
        factor,
        library.release(rhs[1:, :]),
        rss,
        whole.rank,
        xp.sqrt(library.column_dots(factor, factor)),
        centre,
        whole.intercept,
        xp.astype(n[0], whole.rank.dtype),
        weight[0],
        log_weight[0],
        tss,
        origin + offset,
        whole.zero,
    )
    return moments, gram, trusted
