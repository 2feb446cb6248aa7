"""Conjugate gradients on `(G + αF) b = X'y`, scaled to unit diagonal, without forming G.

The error is at most the residual over the least eigenvalue. The penalty gives a floor for that
eigenvalue. Where the floor is too low to be of use, a random right-hand side measures it: a small
residual alone would miss a direction in which the data barely varies. For sparse rows, one step of
iterative refinement removes what rounding in the long sums added.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._backend import Array, DType, Sparse, compiled, library_of
from . import accuracy
from .accuracy import nonzero
from .moments import Moments
from .penalty import Penalty
from .rows import Rows, sum_rows

SHORT_RUN = 4096
"""Rows in each partial sum of the step of iterative refinement."""


class _State(NamedTuple):
    """A column for each system."""

    x: Array
    residual: Array
    direction: Array
    squares: Array
    active: Array


@compiled
def solve(
    moments: Moments, penalty: Penalty, alpha: Array, dtype: DType, limit: int
) -> tuple[Array, Array]:
    """(a, k, p) coefficients, and whether `limit` steps kept the promise for data of `dtype`."""
    library = library_of(moments)
    xp, dots, root = library.xp, library.column_dots, moments.root
    (a, own), (p, k) = alpha.shape, (root.shape[1], moments.rhs.shape[1])
    norms = moments.norms[:, None]
    factor = xp.ones_like(norms) if penalty.factor is None else penalty.factor[:, None]
    ridge = factor * xp.reshape(alpha, (-1,))
    unit = xp.where(norms > 0, 1 / xp.sqrt(nonzero(norms**2 + ridge)), 0.0)
    ridge = ridge * unit**2

    def by_fit(values: Array) -> Array:
        return values if own == k else xp.repeat(values, k, axis=-1)

    def system(unit: Array, ridge: Array) -> Callable[[Array], Array]:
        rows, size = Rows(root), root.block_rows if isinstance(root, Sparse) else None
        return lambda v: unit * sum_rows(_gram_times, rows, unit * v, size=size) + ridge * v

    tolerance = accuracy.promised_error(library.eps(dtype))
    reachable = 8 * library.eps(library.wide) / tolerance
    floor = xp.min(xp.where(norms > 0, ridge, 1.0), axis=0)

    def measured() -> tuple[Array, Array]:
        probe = library.asarray(np.random.default_rng(0).normal(size=(p, 1)), library.wide)
        probe = xp.where(unit > 0, probe, 0.0)
        x, done = _iterate(system(unit, ridge), probe, lambda _: 1e-8, limit)
        # Each eigenvector has a share of about 1 in the probe, and rarely under 0.01.
        least, typical = 0.01 / xp.sqrt(nonzero(dots(x, x))), dots(probe, x) / nonzero(dots(x, x))
        return xp.maximum(floor, least), done & xp.all(xp.maximum(floor, typical) > reachable)

    clear = xp.all(floor > reachable)
    least, ok = library.usually(clear, lambda: (floor, clear), measured)
    if library.known(ok) is False:
        return None, ok
    unit, ridge, bound = by_fit(unit), by_fit(ridge), by_fit(0.9 * tolerance * least) ** 2
    rhs, shares = unit * xp.tile(moments.cross, (1, a)), (norms * unit) ** 2
    x, done = _iterate(system(unit, ridge), rhs, lambda x: bound * dots(shares * x, x), limit)
    # A sparse product adds one term at a time, so a column's sum may be off by n/4 roundings.
    if isinstance(root, Sparse) and done and xp.any(least < reachable * root.shape[0] / 32):
        enough, rows = bound * dots(shares * x, x), Rows(root, moments.rhs)
        size = max(SHORT_RUN, p // root.row_entries)
        missed = unit * sum_rows(_residual_products, rows, unit * x, size=size) - ridge * x
        step, done = _iterate(system(unit, ridge), missed, lambda _: enough, limit)
        x = x + step
    return xp.reshape((unit * x).T, (a, k, p)), ok & done


def _gram_times(block: Rows, vectors: Array) -> Array:
    return block.X.T @ (block.X @ vectors)


def _residual_products(block: Rows, coef: Array) -> Array:
    targets = library_of(coef).xp.tile(block.Y, (1, coef.shape[1] // block.Y.shape[1]))
    return block.X.T @ (targets - block.X @ coef)


def _iterate(
    times: Callable[[Array], Array], rhs: Array, goal: Callable[[Array], Array], limit: int
) -> tuple[Array, Array]:
    """Solve until each squared residual is within `goal(x)`. Also says whether all were."""
    library = library_of(rhs)
    xp, dots = library.xp, library.column_dots

    def step(state: _State) -> _State:
        image = times(state.direction)
        length = xp.where(state.active, state.squares / dots(state.direction, image), 0.0)
        x, residual = state.x + length * state.direction, state.residual - length * image
        squares = dots(residual, residual)
        direction = residual + squares / nonzero(state.squares) * state.direction
        return _State(x, residual, direction, squares, squares > goal(x))

    squares, x = dots(rhs, rhs), xp.zeros_like(rhs)
    start = _State(x, rhs, rhs, squares, squares > goal(x))
    end = library.repeat(step, start, lambda state: xp.any(state.active), limit)
    return end.x, xp.all(~end.active & xp.isfinite(end.squares))
