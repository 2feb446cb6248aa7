"""Training rows of leverage near 1, measured from a fit without them.

For such a row, `1 − ‖φ‖²` and `y − φ'z` cancel, and an outlier leaves them no correct digit. But
to the fit of the other rows these rows are just points: with coordinates Φ, components B in its
null space, and prediction errors d. Their block of the least-squares I − H is then

    N = C (C'(I + ΦΦ') C)⁻¹ C'

where the columns of C span the vectors c with `B'c = 0`. Their residuals are N d. A row that is
alone in some direction has a zero row in C, and so leverage 1 exactly.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from ...._backend import Array, compiled, library_of, load, tree_map
from ...accuracy import pseudo_reciprocal, safe_divisor
from ...autodiff.attach import with_tangent_of
from ...effects.deletion import require_no_extreme, without_rows
from ...effects.within import Within
from ...moments.merging import MergeStack, merge_all, push
from ...moments.reduction import reduce_rows
from ...passes.blocks import map_rows, marked_rows
from ...passes.centring import weigh
from ...passes.rows import Part, Rows, Source
from ...structures.penalty import Penalty
from ..factorization import Factorization
from ..null_space import null_components
from ..points import Projection
from ..projected import ProjectedRows, Projector


class _Split(NamedTuple):
    """Some batches, as the moments of their ordinary rows and copies of the others."""

    ordinary: MergeStack
    outlying: tuple[Rows, ...]


def high_leverage_rows(
    source: Source, full: Factorization, projector: Projector, intercept: bool
) -> ProjectedRows:
    """The rows that `projector` marks as outlying, to full accuracy."""
    library = source.library
    split = source.reduce(partial(_split, projector, intercept), partial(_join, intercept))
    rows: Rows = tree_map(lambda *x: library.xp.concat(x), *split.outlying)
    penalty = Penalty(sum_to_zero=full.penalty.sum_to_zero)
    moments = penalty.constrained(merge_all(split.ordinary, intercept))
    # Leverages do not depend on the penalty. This one makes the basis independent of units.
    rest = Factorization.of(moments, penalty._replace(factor=safe_divisor(moments.norms**2)))
    rest_basis = penalty.constrain(load(rest.directions()).T).T
    fast = projector.by_subtraction(rows)
    rows, phi, full = library.stop_gradient((rows, fast.phi, full))
    accurate = _without_rows(rest, rest_basis, rows, phi, full, full.directions())
    inexact = fast.phi, fast.residual, fast.annihilator
    phi, residual, annihilator = map(with_tangent_of, accurate, inexact)
    # A leverage of exactly 1 is a maximum, so its derivative is 0.
    annihilator = library.xp.where(accurate[2] == 0, 0.0, annihilator)
    return fast._replace(phi=phi, residual=residual, annihilator=annihilator)


def rows_with_effects(source: Rows, projector: Projector, within: Within) -> ProjectedRows:
    """All the rows of a fit with fixed effects, with the outlying ones to full accuracy."""
    library, rows = source.library, map_rows(_by_subtraction, source, projector)
    fixed = library.stop_gradient((rows.phi, rows.residual, rows.annihilator, rows.outlying))
    phi, given, annihilator, outlying = (library.to_host(x).copy() for x in fixed)
    residual, phi[:, 0] = given.copy(), 0  # The intercept is one of the effects.
    numbers, cure = np.flatnonzero(outlying), "use cv='gcv' or folds, and cov_type='HC1'"
    require_no_extreme(within, numbers, "a row's leverage", cure)
    for row in numbers.tolist():
        size = np.linalg.norm(phi[row])
        squares, scores, noise = without_rows(within, row, phi[None, row] / size, phi, given)
        # The scores of all rows add up to 0, which gives this one's residual.
        share = within.dummies.annihilator[row] * (squares[0, 0] > (3e3 * noise[0]) ** 2)
        annihilator[row], residual[row] = share * squares[0, 0], -share * scores[0] / size
    return rows._replace(
        residual=with_tangent_of(library.constant(residual), rows.residual),
        annihilator=with_tangent_of(library.constant(annihilator), rows.annihilator),
    )


def _by_subtraction(block: Rows, projector: Projector) -> ProjectedRows:
    return projector.by_subtraction(block)


def padding(n: int, projector: Projector) -> ProjectedRows:
    """What `high_leverage_rows` gives under tracing if there are none: rows of weight 0."""
    (k, r), zeros = projector.coordinates.shape, library_of(projector.coordinates).zeros
    m = _capacity(n, r)
    return ProjectedRows(
        zeros(m, r), zeros(m, k), zeros(m, k), zeros(m) + 1, zeros(m) > 0, zeros(m), None, None
    )


def count_outlying(marked: Array, r: int) -> int:
    """How many rows of leverage near 1 a mask marks, or under tracing the most that it can."""
    library = library_of(marked)
    if library.is_traced(marked):
        return _capacity(marked.shape[0], r)
    return int(library.xp.count_nonzero(marked))


def _capacity(n: int, r: int) -> int:
    """The most rows of high leverage that there can be, since the leverages add up to r at most."""
    return min(n, r + r // 32)


def _split(projector: Projector, intercept: bool, part: Part) -> _Split:
    rows, library = Rows(part.rows.X, part.rows.Y, part.rows.weight), part.rows.library
    xp = library.xp
    high = map_rows(_is_high, rows, projector)
    weight = xp.where(high, 0.0, library.zeros() + 1 if rows.weight is None else rows.weight)
    size = count_outlying(high, projector.coordinates.shape[1])
    outlying = (library.promote_floats(marked_rows(rows, high, size)),) if size else ()
    if library.known(xp.any(weight > 0)) is False:
        return _Split((), outlying)
    ordinary = library.stop_gradient(rows._replace(weight=weight))
    return _Split((reduce_rows(ordinary, library.max_float, intercept).moments,), outlying)


def _is_high(block: Rows, projector: Projector) -> Array:
    return projector(block).outlying


def _join(intercept: bool, a: _Split, b: _Split) -> _Split:
    return _Split(push(a.ordinary, b.ordinary, intercept), a.outlying + b.outlying)


@compiled
def _without_rows(
    rest: Factorization,
    rest_basis: Array,
    rows: Rows,
    phi: Array,
    full: Factorization,
    basis: Array,
) -> tuple[Array, Array, Array]:
    """φ, the least-squares residuals and the diagonal of N, for `rows` that `rest` leaves out."""
    library, moments = library_of(rest), rest.moments
    xp, dots, eps = library.xp, library.row_dots, library.eps(library.max_float)
    points = weigh(Projection.of(moments, rest_basis, library.max_float, 0)(rows.X), rows.weight)
    errors = moments.centre.centred_y(rows) - points @ rest.spectrum.coordinates.T
    null = null_components(rest, moments.centre.centred_x(rows), points)
    null = xp.where(rest.is_singular(), null_components(rest, null, null @ rest_basis), 0.0)

    # Rows are scaled to unit size, and then the columns that are constant in the other rows.
    scales = pseudo_reciprocal(moments.norms)
    sizes = xp.sqrt(1 + dots(points, points) + null**2 @ scales**2)[:, None]
    points, null = points / sizes, null / sizes
    scales = xp.where(scales > 0, scales, pseudo_reciprocal(xp.max(xp.abs(null), axis=0)))
    left, values, right = library.svd(null * scales)
    rounding = xp.where(moments.norms > 0, xp.clip(moments.rounding, None, eps**-0.25), 0.0)
    noise = eps**0.75 * (1 + xp.max(rounding) / 100)
    values = xp.where(values > noise, values, 0.0)
    left, identity = left * library.promote(values > 0), library.eye(sizes.shape[0])
    spanned = left @ left.T
    free = identity - spanned
    free = free * library.promote(xp.sqrt(dots(free, free)) > noise)

    # N = W'W, where W = R⁻ᵀ CC' and R is the triangle of a QR factorisation. Nothing is squared.
    stretch = xp.concat([identity / sizes, points.T])
    upper = xp.linalg.qr(xp.concat([stretch @ (identity - spanned), spanned]))[1]
    half = library.solve_lower(upper.T, free)
    block = half.T @ half

    # Column i of `influence` is G⁺zᵢ, the slopes of a fit to the unit vector of row i.
    absorbed = identity - stretch.T @ (stretch @ block)
    null_inverse = (scales[:, None] * right.T * pseudo_reciprocal(values)) @ left.T
    influence = (rest_basis @ (points.T @ block) + null_inverse @ absorbed) / sizes.T
    return (
        _small_coordinates(phi, rest.penalty.constrain(influence.T).T, full, basis),
        block @ (errors / sizes) / sizes,
        xp.linalg.diagonal(block) / sizes[:, 0] ** 2,
    )


def _small_coordinates(phi: Array, influence: Array, full: Factorization, basis: Array) -> Array:
    """φ with each entry from the more accurate of `tⱼ'z` and `λⱼ tⱼ'F G⁺z`.

    The first has an absolute error of a rounding. The second has that times `√λⱼ ‖G⁺z‖_F`, so it
    gives an outlier's tiny coordinates along the ordinary directions to full relative accuracy.
    """
    library, eigenvalues = library_of(phi), full.spectrum.eigenvalues
    weighted = full.penalty.factors(full.moments)[:, None] * influence
    gain = library.column_dots(weighted, influence)[:, None] * eigenvalues
    return library.xp.where(
        (gain < 1e-4) & (eigenvalues > 0), weighted.T @ basis * eigenvalues, phi
    )
