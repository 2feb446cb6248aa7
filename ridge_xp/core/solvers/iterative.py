"""Conjugate gradients on `(G + αF) b = X'y`, scaled to unit diagonal, without forming G.

The error is at most the residual over the least eigenvalue. The penalty gives a floor for that
eigenvalue. Where the floor is too low to be of use, a random right-hand side measures it: a small
residual alone would miss a direction in which the data barely varies. For sparse rows, one step of
iterative refinement removes what rounding in the long sums added.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._backend import Array, DType, Sparse, compiled, library_of
from .. import accuracy
from ..accuracy import safe_divisor
from ..passes.blocks import sum_rows
from ..passes.rows import Rows
from ..structures.moments import FactoredMoments
from ..structures.penalty import Penalty

SHORT_RUN = 4096
"""Rows in each partial sum of the step of iterative refinement."""
NO_GRADIENT = "solver='cg' has no gradient; use solver='auto'"


class _State(NamedTuple):
    """Each has a column for each system."""

    x: Array
    residual: Array
    direction: Array
    squares: Array
    active: Array


@compiled
def solve(
    moments: FactoredMoments, penalty: Penalty, alpha: Array, dtype: DType, limit: int
) -> tuple[Array | None, Array]:
    """(a, k, p) coefficients, and whether `limit` steps kept the promise for data of `dtype`."""
    library = library_of(moments)
    xp, dots, X = library.xp, library.column_dots, moments.gram_factor
    (a, own), p, k = alpha.shape, moments.n_features, moments.n_targets
    norms, projects = moments.norms, isinstance(X, Sparse) and penalty.changes(moments)
    if projects:
        # X P would be dense, so P is applied to the vectors. These are about its column norms.
        norms = xp.sqrt(norms**2 + penalty.pooled(norms**2) * (1 - penalty.freedom(moments)))
    norms = norms[:, None]
    ridge = penalty.factors(moments)[:, None] * xp.reshape(alpha, (-1,))
    scale = xp.where(norms > 0, 1 / xp.sqrt(safe_divisor(norms**2 + ridge)), 0.0)
    ridge = ridge * scale**2

    def by_fit(values: Array) -> Array:
        return values if own == k else xp.repeat(values, k, axis=-1)

    def project(vectors: Array) -> Array:
        return penalty.constrain(vectors.T).T if projects else vectors

    def system(scale: Array, ridge: Array) -> Callable[[Array], Array]:
        size = X.block_rows if isinstance(X, Sparse) else None
        return lambda v: (
            scale * project(sum_rows(_gram_times, Rows(X), project(scale * v), size=size))
            + ridge * v
        )

    tolerance = accuracy.promised_error(library.eps(dtype))
    reachable = 8 * library.eps(library.max_float) / tolerance
    floor = xp.min(xp.where(norms > 0, ridge, 1.0), axis=0)

    def measured_floor() -> tuple[Array, Array]:
        probe = library.asarray(np.random.default_rng(0).normal(size=(p, 1)), library.max_float)
        probe = xp.where(scale > 0, probe, 0.0)
        x, done = conjugate_gradients(system(scale, ridge), probe, lambda _: 1e-8, limit)
        # Each eigenvector has a share of about 1 in the probe, and rarely under 0.01.
        squares = safe_divisor(dots(x, x))
        least, typical = 0.01 / xp.sqrt(squares), dots(probe, x) / squares
        return xp.maximum(floor, least), done & xp.all(xp.maximum(floor, typical) > reachable)

    clear = xp.all(floor > reachable)
    least, ok = library.with_fallback(clear, lambda: (floor, clear), measured_floor)
    if library.known(ok) is False:
        return None, ok
    scale, ridge, bound = by_fit(scale), by_fit(ridge), by_fit(0.9 * tolerance * least) ** 2
    rhs, shares = scale * xp.tile(project(moments.xty), (1, a)), (norms * scale) ** 2
    x, done = conjugate_gradients(
        system(scale, ridge), rhs, lambda x: bound * dots(shares * x, x), limit
    )
    # A sparse product adds one term at a time, so a column's sum may be off by n/4 roundings.
    if isinstance(X, Sparse) and done and xp.any(least < reachable * X.shape[0] / 32):
        enough, size = bound * dots(shares * x, x), max(SHORT_RUN, p // X.row_entries)
        missed = sum_rows(_residual_products, Rows(X, moments.rhs), project(scale * x), size=size)
        step, done = conjugate_gradients(
            system(scale, ridge), scale * project(missed) - ridge * x, lambda _: enough, limit
        )
        x = x + step
    return xp.reshape(project(scale * x).T, (a, k, p)), ok & done


def _gram_times(block: Rows, vectors: Array) -> Array:
    return block.X.T @ (block.X @ vectors)


def _residual_products(block: Rows, coef: Array) -> Array:
    targets = block.library.xp.tile(block.response, (1, coef.shape[1] // block.n_targets))
    return block.X.T @ (targets - block.X @ coef)


def conjugate_gradients(
    times: Callable[[Array], Array], rhs: Array, goal: Callable[[Array], Array | float], limit: int
) -> tuple[Array, Array]:
    """Solve `times(x) = rhs`, column by column, until each squared residual is within `goal(x)`.

    It also returns whether all of them were, within `limit` steps.
    """
    library = library_of(rhs)
    xp, dots = library.xp, library.column_dots

    def step(state: _State) -> _State:
        image = times(state.direction)
        length = xp.where(state.active, state.squares / dots(state.direction, image), 0.0)
        x, residual = state.x + length * state.direction, state.residual - length * image
        squares = dots(residual, residual)
        direction = residual + squares / safe_divisor(state.squares) * state.direction
        return _State(x, residual, direction, squares, squares > goal(x))

    squares, x = dots(rhs, rhs), xp.zeros_like(rhs)
    start = _State(x, rhs, rhs, squares, squares > goal(x))
    end = library.repeat(step, start, lambda state: xp.any(state.active), limit)
    return end.x, xp.all(~end.active & xp.isfinite(end.squares))
