"""The moments of several sets of rows together, by tall-skinny QR.

Gram factors are stacked and compressed. Unlike a sum of Gram matrices, that never squares the
condition number, so batches that cannot be read again lose nothing.
"""

from functools import reduce
from typing import TypeAlias

from ..._backend import Array, compiled, library_of, load
from ..accuracy import safe_sqrt
from ..passes import limits
from ..passes.centring import Centre
from ..structures.moments import Decay, FactoredMoments
from .reduction import compact

MergeStack: TypeAlias = tuple[FactoredMoments, ...]
"""Moments yet to be merged, each with under half the rows of the one before.

Small batches meet each other first, so that one row does not cost a whole factorisation.
"""


def push(stack: MergeStack, more: MergeStack, intercept: bool = True) -> MergeStack:
    """The stack with more moments on it, merging those of like size."""
    for top in more:
        while stack and stack[-1].gram_factor.shape[0] <= 2 * top.gram_factor.shape[0]:
            stack, top = stack[:-1], merge(stack[-1], top, intercept)
        stack = (*stack, top)
    return stack


def merge_all(stack: MergeStack, intercept: bool = True) -> FactoredMoments:
    return reduce(lambda small, large: merge(large, small, intercept), reversed(stack))


def merge(a: FactoredMoments, b: FactoredMoments, intercept: bool) -> FactoredMoments:
    rows, p = a.gram_factor.shape[0] + b.gram_factor.shape[0], a.n_features
    what = f"merging batches of {p:,} columns"
    limits.require_memory(4 * rows * p, a, what, "use fewer columns, or one sparse matrix")
    decay = None
    if a.decay or b.decay:
        x, y = a.decays(), b.decays()
        squared = merge(x.squared, y.squared, intercept)
        decay = Decay(squared, x.total + y.total, x.squares + y.squares)
    return _compressed(_stacked(_dense(a), _dense(b), intercept))._replace(decay=decay)


def decayed(moments: FactoredMoments, factor: Array) -> FactoredMoments:
    """With every row's decay, and so its weight, multiplied by a positive `factor`."""
    return _decayed(_dense(compact(moments)), factor)


@compiled
def _decayed(moments: FactoredMoments, factor: Array) -> FactoredMoments:
    library, (squared, total, squares) = library_of(factor), moments.decays()

    def scaled(own: FactoredMoments, root: Array) -> FactoredMoments:
        roots = {name: getattr(own, name) * root for name in ("gram_factor", "rhs", "norms")}
        sums = {name: getattr(own, name) * root**2 for name in ("rss", "weight", "tss")}
        d_xty = None if own.d_xty is None else own.d_xty * root**2
        return own._replace(**roots, **sums, d_xty=d_xty)

    decay = Decay(scaled(squared, factor), total * factor, squares * factor**2)
    return scaled(moments, library.xp.sqrt(factor))._replace(decay=decay)


def _dense(moments: FactoredMoments) -> FactoredMoments:
    return moments._replace(gram_factor=load(moments.gram_factor))


def _compressed(moments: FactoredMoments) -> FactoredMoments:
    if moments.gram_factor.shape[0] <= moments.n_features:
        return moments
    # QR has no derivative where the rank falls short.
    return compact(moments) if library_of(moments).is_differentiated(moments) else _by_qr(moments)


@compiled
def _stacked(a: FactoredMoments, b: FactoredMoments, intercept: bool) -> FactoredMoments:
    """`G = Gₐ + G_b + (wₐ w_b / w) d d'`, where d is the gap between the means, as stacked rows."""
    library = library_of(a)
    xp = library.xp
    weight = a.weight + b.weight
    own, other = a.weight / weight, b.weight / weight
    x_gap, y_gap = b.centre.minus(a.centre)
    mean_gap = y_gap if intercept else b.y_mean - a.y_mean
    factors, sides = [a.gram_factor, b.gram_factor], [a.rhs, b.rhs]
    if intercept:
        scale = xp.sqrt(a.weight * other)
        factors, sides = [*factors, scale * x_gap[None, :]], [*sides, scale * y_gap[None, :]]

    def heavier(first: Array, second: Array) -> Array:
        return xp.where(own >= other, library.promote(first), library.promote(second))

    squares = a.norms**2 + b.norms**2 + a.weight * other * x_gap**2
    return a.with_problem(xp.concat(factors), xp.concat(sides), b)._replace(
        rank=xp.minimum(a.rank + b.rank + int(intercept), xp.count_nonzero(squares)),
        norms=safe_sqrt(squares),
        centre=Centre(
            heavier(a.centre.origin, b.centre.origin),
            heavier(a.centre.offset + other * x_gap, b.centre.offset - own * x_gap),
            heavier(a.centre.y_origin, b.centre.y_origin),
            heavier(a.centre.y_offset + other * y_gap, b.centre.y_offset - own * y_gap),
        ),
        n=a.n + b.n,
        weight=weight,
        log_weight=a.log_weight + b.log_weight,
        tss=a.tss + b.tss + a.weight * other * mean_gap**2,
        y_mean=a.y_mean + other * mean_gap,
        merges=own * a.merges + other * b.merges,
    )


@compiled
def _by_qr(moments: FactoredMoments) -> FactoredMoments:
    library = library_of(moments)
    orthonormal, factor = library.xp.linalg.qr(moments.gram_factor)
    rhs = orthonormal.T @ moments.rhs
    missed = moments.rhs - orthonormal @ rhs
    rss = moments.rss + library.column_dots(missed, missed)
    return moments._replace(gram_factor=factor, rhs=rhs, rss=rss, merges=moments.merges + 1)


def through_origin(moments: FactoredMoments) -> FactoredMoments:
    """Centred moments as a model with no intercept needs them: with a row `√w · mean` added."""
    decay = moments.decay and moments.decay.apply(through_origin)
    return _compressed(_uncentred(_dense(moments)))._replace(decay=decay)


@compiled
def _uncentred(moments: FactoredMoments) -> FactoredMoments:
    library = library_of(moments)
    xp, centre = library.xp, moments.centre
    x, y = (xp.sqrt(moments.weight) * mean for mean in (centre.mean, centre.y_mean))
    squares = moments.norms**2 + x**2
    return moments._replace(
        gram_factor=xp.concat([moments.gram_factor, x[None, :]]),
        rhs=xp.concat([moments.rhs, y[None, :]]),
        rank=xp.minimum(moments.rank + 1, xp.count_nonzero(squares)),
        norms=safe_sqrt(squares),
        centre=Centre(*(xp.zeros_like(library.promote(part)) for part in centre)),
        intercept=xp.zeros_like(moments.intercept),
    )
