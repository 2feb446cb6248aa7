"""Ridge within bounds, by block principal pivoting on the normal equations.

Each step holds some coefficients at a bound and solves for the others. It then holds every free
coefficient that has crossed a bound, and frees every held one whose gradient points inward. Where
that stops making progress it changes only the last of them, which cannot cycle (Júdice and Pires's
method). Many fits are solved at once, and under tracing no shape depends on a value.

Under tracing no other method can take over. There each solve is refined against the Gram factor
(the corrected semi-normal equations), which keeps the promise for far worse conditioning.
"""

import math
from typing import NamedTuple

from ..._backend import Array, compiled, library_of, load
from .. import accuracy
from ..passes.tiles import map_tiles
from ..structures.moments import FactoredMoments
from ..structures.penalty import Bounds, Penalty

PATIENCE = 3
"""How many block steps may fail to lower the count of violations."""
REFINEMENTS = 5
CONTRACTION = 0.25
"""What a refinement may at worst leave of the error, which limits the conditioning."""
WORTH_GATHERING = 2**13
"""The entries in a tile's matrices from which it pays to pick out their free parts."""


class _LeastSquares(NamedTuple):
    """`‖z − Rb‖² + (b − b⁰)' diag(ridge) (b − b⁰)` for a tile of fits."""

    factor: Array
    """R, (m, p)"""
    rhs: Array
    """z, (k, m)"""
    ridge: Array
    mean: Array


class _Systems(NamedTuple):
    """`(G + αF) b = X'y + αF b⁰` for a tile of fits, scaled to a unit diagonal."""

    matrix: Array
    """(a, 1 or k, p, p)"""
    rhs: Array
    """(a, k, p)"""
    scale: Array
    """(a, 1 or k, p): what multiplies a coefficient"""
    trusted: Array
    """(a, 1 or k): whether the matrix is well conditioned. If not, it is the identity."""


class _State(NamedTuple):
    side: Array
    """(a, k, p): −1 at the lower bound, 1 at the upper, and 0 if free, for the next step"""
    coef: Array
    violations: Array
    """(a, k): how many conditions of a minimum `coef` breaks"""
    fewest: Array
    failures: Array


def solve(
    moments: FactoredMoments, penalty: Penalty, alpha: Array, steps: int, refine: bool
) -> tuple[Array, Array]:
    """(a, k, p) coefficients, and (a, k) flags for those that `steps` solved accurately."""
    library, p, k = library_of(moments), moments.n_features, moments.n_targets
    xp, factor, xty = library.xp, load(moments.gram_factor), moments.xty.T
    gram = factor.T @ factor
    conditioning = _conditioning(*library.stop_gradient((gram, penalty, xp.min(alpha))), refine)
    sides, bounds = dict[int, Array](), penalty.bounds
    assert bounds is not None

    def one_tile(alpha: Array, targets: slice) -> tuple[Array, Array]:
        own = penalty.targets(targets)
        systems = _systems(gram, xty[targets, :], own, alpha, *conditioning)
        # The solution at the last alpha is a good guess at the next.
        start = sides.get(targets.start, library.zeros(p))
        squares = None
        if refine:
            mean = library.zeros(p) if own.mean is None else own.mean
            squares = _LeastSquares(
                factor, moments.rhs.T[targets, :], _ridge(gram, own, alpha), mean
            )
        end = _pivot(*library.stop_gradient((systems, squares)), bounds, start, steps)
        sides[targets.start], coef = end.side[-1, ...], end.coef
        if library.is_differentiated(systems):
            live = _held_at(systems, bounds, end.side)
            coef = coef + (live - library.stop_gradient(live))
        coef = xp.reshape(penalty.constrain(xp.reshape(coef, (-1, p))), coef.shape)
        return coef, (end.violations == 0) & systems.trusted

    # JAX compiles a copy of each call, so it gets few and large ones.
    elements = library.block_elements if library.mutable else library.tile_elements
    elements *= 4 if library.masks_cheaply else 1  # About half of the coefficients are free.
    return map_tiles(one_tile, alpha, k, elements // p**2)


def _ridge(gram: Array, penalty: Penalty, alpha: Array) -> Array:
    """(..., p): αf. A constant column with no penalty gets 1, and so its prior mean."""
    xp = library_of(gram).xp
    ridge = alpha[..., None] * (1.0 if penalty.factor is None else penalty.factor)
    return xp.where(xp.linalg.diagonal(gram) + ridge == 0, 1.0, ridge)


@compiled
def _conditioning(gram: Array, penalty: Penalty, alpha: Array, refine: bool) -> tuple[Array, Array]:
    """The least eigenvalue that can be trusted, and whether the system at one alpha exceeds it.

    A larger alpha is then safe too, and so is any subset of the columns.
    """
    library = library_of(gram)
    system = library.add_diagonal(gram, _ridge(gram, penalty, alpha))
    system = accuracy.equilibrate(system, library.xp.sqrt(library.xp.linalg.diagonal(system)))[0]
    least = accuracy.least_trusted_eigenvalue(system, system.dtype)
    if refine:
        least = least * accuracy.promised_error(library.eps(system.dtype)) / CONTRACTION
    return least, accuracy.eigenvalues_exceed(system, least)


@compiled
def _systems(
    gram: Array, xty: Array, penalty: Penalty, alpha: Array, least: Array, all_trusted: Array
) -> _Systems:
    library, ridge = library_of(gram), _ridge(gram, penalty, alpha)
    xp, identity = library.xp, library.eye(gram.shape[0])
    diagonal = xp.linalg.diagonal(gram) + ridge
    trusted, scale = all_trusted | xp.all(ridge > least * diagonal, axis=-1), xp.sqrt(diagonal)
    matrix = (gram + identity * ridge[..., None]) / (scale[..., None] * scale[..., None, :])
    rhs = xty if penalty.mean is None else xty + ridge * penalty.mean
    return _Systems(
        xp.where(trusted[..., None, None], matrix, identity), rhs / scale, scale, trusted
    )


def _times(matrix: Array, vectors: Array) -> Array:
    if matrix.shape[1] == 1:
        return vectors @ matrix[:, 0, ...].mT
    return (matrix @ vectors[..., None])[..., 0]


def _free_part(matrix: Array, free: Array) -> Array:
    """With the identity in the rows and columns of the held coefficients."""
    library = library_of(matrix)
    pairs = free[..., None] & free[..., None, :]
    return library.xp.where(pairs, matrix, library.eye(free.shape[-1]))


def _solve_gathered(matrix: Array, rhs: Array, free: Array) -> Array:
    """Solve for the free coefficients, in systems only as large as the most that any fit has."""
    library, (a, m, p, _) = library_of(rhs), matrix.shape
    xp, counts = library.xp, library.xp.count_nonzero(free, axis=-1)
    if m == 1 and xp.all(free):
        return xp.linalg.solve(matrix[:, 0, ...], rhs.mT).mT
    some, size, found = counts > 0, int(xp.max(counts)), xp.zeros_like(rhs)
    order = xp.argsort(xp.astype(~free[some], xp.int8), stable=True)[:, :size]
    inside = library.arange(size) < counts[some][:, None]
    numbers = xp.broadcast_to(xp.reshape(library.arange(a * m), (a, m)), some.shape)[some]
    starts = (numbers[:, None] * p + order) * p
    part = _free_part(xp.reshape(matrix, (-1,))[starts[:, :, None] + order[:, None, :]], inside)
    rhs = xp.take_along_axis(rhs[some], order, axis=1)
    found[free] = xp.linalg.solve(part, rhs[..., None])[..., 0][inside]
    return found


@compiled
def _held_at(systems: _Systems, bounds: Bounds, side: Array, wanted: Array | None = None) -> Array:
    """(a, k, p): the minimum over the free coefficients, at least for the (a, k) `wanted` fits."""
    library, (matrix, rhs, scale, _) = library_of(side), systems
    xp, free, held = library.xp, side == 0, bounds.at(side)
    rhs = xp.where(free, rhs - _times(matrix, held * scale), 0.0)
    large = math.prod(side.shape) * side.shape[-1] >= WORTH_GATHERING
    if wanted is not None and large and library.masks_cheaply:
        found = _solve_gathered(matrix, rhs, free & wanted[..., None])
    else:
        found = xp.linalg.solve(_free_part(matrix, free), rhs[..., None])[..., 0]
    return xp.where(free, found / scale, held)


def _refined(
    systems: _Systems, squares: _LeastSquares, bounds: Bounds, side: Array
) -> tuple[Array, Array, Array]:
    """As `_held_at`, with the scaled gradient there and the size of the terms that it is made of.

    An error in the residual reaches a held column's gradient only through the part of that column
    which the free ones do not span.
    """
    matrix, scale = systems.matrix, systems.scale
    xp, free, coef = library_of(side).xp, side == 0, bounds.at(side)
    inverse = xp.linalg.inv(_free_part(matrix, free)).mT * (free[..., None] & free[..., None, :])
    for _ in range(1 + REFINEMENTS):
        residual = squares.rhs - coef @ squares.factor.T
        shrinkage = squares.ridge * (coef - squares.mean) / scale
        gradient = shrinkage - residual @ squares.factor / scale
        step = _times(inverse, gradient)
        coef = coef - step / scale
    unspanned = xp.sqrt(xp.abs(1 - xp.sum(matrix @ inverse * matrix, axis=-1)))
    left, whole, fitted = (
        xp.linalg.vector_norm(x, axis=-1, keepdims=True)
        for x in (residual, squares.rhs, coef * scale)
    )
    size = left + xp.abs(shrinkage) + unspanned * (whole + fitted)
    return coef, gradient - _times(matrix, step), size


@compiled
def _pivot(
    systems: _Systems, squares: _LeastSquares | None, bounds: Bounds, start: Array, steps: int
) -> _State:
    library, (matrix, rhs, scale, trusted) = library_of(start), systems
    xp, p, sizes = library.xp, rhs.shape[-1], library.xp.abs(matrix)
    numbers, eps = library.promote(library.arange(p)) + 1, library.eps(rhs.dtype)

    def step(state: _State) -> _State:
        if squares is None:
            wanted = state.violations > 0
            coef = _held_at(systems, bounds, state.side, wanted)
            coef = xp.where(wanted[..., None], coef, state.coef)
            gradient = _times(matrix, coef * scale) - rhs
            noise = 16 * eps * (_times(sizes, xp.abs(coef * scale)) + xp.abs(rhs))
        else:
            coef, gradient, size = _refined(systems, squares, bounds, state.side)
            noise = 4 * eps * size
        inward = (state.side * gradient > noise) & (bounds.low < bounds.high)
        change = xp.where(inward, -state.side, bounds.crossed(coef))
        violations = xp.sum(xp.abs(change), axis=-1)
        failures = xp.where(violations < state.fewest, 0.0, state.failures + 1)
        last = numbers == xp.max(xp.abs(change) * numbers, axis=-1, keepdims=True)
        change = xp.where((failures <= PATIENCE)[..., None] | last, change, 0.0)
        fewest = xp.minimum(violations, state.fewest)
        return _State(state.side + change, coef, violations, fewest, failures)

    zeros, many = xp.zeros_like(rhs), xp.zeros_like(rhs[..., 0]) + p + 1
    state = _State(zeros + start, zeros, many, many, 0 * many)
    return library.repeat(step, state, lambda x: xp.any((x.violations > 0) & trusted), steps)
