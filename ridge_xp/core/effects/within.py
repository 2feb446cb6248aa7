"""The within transformation: X and Y less their fitted values from the dummies.

Ridge on those rows has the slopes and residuals of the fit with unpenalised dummies, by the theorem
of Frisch, Waugh and Lovell. It is fitted with an intercept, which counts as one of the effects.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._backend import Array, DType, compiled, library_of, load
from ..accuracy import OutOfRangeError, pseudo_reciprocal
from ..autodiff.attach import with_tangent_of
from ..moments.reduction import reduce_rows
from ..passes.blocks import map_rows, sum_rows
from ..passes.centring import weigh, without_dropped_rows
from ..passes.limits import require_memory
from ..passes.rows import Rows
from ..structures.moments import FactoredMoments, Reduction
from ..structures.penalty import Penalty
from .dummies import Dummies

LEAST_SHARE = 1e-3
"""A column that keeps less of its size than this is projected again, to remove rounding errors."""


class Within(NamedTuple):
    rows: Rows
    """With X and Y transformed, in the widest float."""
    original: Rows
    dummies: Dummies
    effects: tuple[Array, ...]
    """(levels, p + k) for each set: its effects in each column of X and Y"""
    noise: Array
    """(p,): a bound on the norm of each transformed column's error"""
    norms: Array
    """(p,): the norm of each transformed column, which is 0 if the effects absorb it"""
    dtype: DType
    """That of the data as given."""

    @classmethod
    def of(cls, rows: Rows, dummies: Dummies, dtype: DType) -> "Within":
        """For data of float type `dtype`, whose weights are those of `dummies`."""
        library, p = rows.library, rows.n_features
        xp, eps = library.xp, library.eps(library.max_float)
        require_memory(
            2 * (rows.size + 2 * sum(dummies.sizes)) * (p + rows.n_targets),
            rows,
            f"absorb, which keeps a dense copy of {p + rows.n_targets:,} columns of X and y,",
            "use fewer columns or targets at a time",
        )
        codes = library.asarray(np.stack(dummies.sets).T)
        own, effects, left, sizes = _project(Rows(rows.X, rows.Y, rows.weight, codes), dummies)
        if library.known(xp.all(xp.isfinite(sizes))) is False:
            raise OutOfRangeError
        projected = sizes
        # One solve leaves errors in the effects that only light rows link.
        weak = bool(dummies.rest) and dummies.evenly_weighted is not None
        if eps > 1e-10 or weak or not library.known(xp.all(left >= LEAST_SHARE * sizes)):
            own, steps, left, projected = _project(own, dummies)
            effects = tuple(x + step for x, step in zip(effects, steps, strict=True))
        # What is left of an absorbed column is the rounding of its stored values.
        varies = ~(left <= max(library.eps(dtype), 16 * eps) * sizes)
        X, Y = own.X, own.response
        if not library.known(xp.all(varies)):
            # Heavy rows can make a column look absorbed, but whether it is does not depend on them.
            if (even := _evenly_weighted(rows, dummies, dtype)) is not None:
                varies = varies | (xp.sqrt(sum_rows(_squares, even.rows)) > 0)
                X = _unless_hidden(X, xp.any(varies & (left <= 16 * eps * sizes)))
            X, Y = _zeroed(X, varies[:p]), _zeroed(Y, varies[p:])
        noise = eps**0.64 * projected + 4 * eps * sizes
        norms = xp.where(varies, left, 0.0)
        return cls(rows._replace(X=X, Y=Y), rows, dummies, effects, noise[:p], norms[:p], dtype)

    def adjusted(self, reduction: Reduction, standardized: Penalty | None) -> Reduction:
        """The moments of the transformed rows, with the counts and totals of the whole model.

        A penalty that is to be `standardized` goes by the columns as given, as with dummies.
        """
        moments, library = reduction.moments, self.rows.library
        xp, spent = library.xp, self.dummies.rank - 1
        between, mean = self._between(moments.weight)
        moments = moments._replace(
            rank=xp.minimum(moments.rank, moments.n - 1 - spent),
            tss=moments.tss + between,
            y_mean=mean,
            absorbed=library.constant(float(spent)),
        )
        # A Gram matrix that is given is well conditioned, so no combination of columns is noise.
        if reduction.gram is None:
            moments = self._with_whole_rank(_truncated(moments, self.noise))
        if standardized is not None:
            original = reduce_rows(self.original, library.max_float, True, False).moments
            moments = moments._replace(original_norms=standardized.constrained(original).norms)
        return reduction._replace(moments=moments)

    def _with_whole_rank(self, moments: FactoredMoments) -> FactoredMoments:
        """Refuse moments in which uneven weights have made independent columns look collinear."""
        library, room = self.rows.library, moments.n - self.dummies.rank
        xp, varying = library.xp, library.xp.count_nonzero(self.norms)
        if library.known((moments.rank >= room) | (moments.rank >= varying)):
            return moments
        if (even := _evenly_weighted(self.original, self.dummies, self.dtype)) is None:
            return moments
        own = reduce_rows(even.rows, library.max_float, True, False).moments
        # Rounding of the stored values may pass for a direction, so that is not counted.
        noise = even.noise + library.eps(self.dtype) * even.norms
        hidden = moments.rank < xp.minimum(_truncated(own, noise).rank, room)
        return moments._replace(rhs=_unless_hidden(moments.rhs, hidden))

    def _between(self, weight: Array) -> tuple[Array, Array]:
        """The sums of squares that the dummies explain of each target, and its mean."""
        library, dummies = self.rows.library, self.dummies
        effects = [x[:, self.rows.n_features :] for x in self.effects]
        pairs = zip(dummies.totals, effects, strict=True)
        means = [library.constant(totals) @ x / weight for totals, x in pairs]
        fitted = _fitted([x - mean for x, mean in zip(effects, means, strict=True)], dummies)
        fitted = weigh(fitted, self.rows.weight)
        return library.column_dots(fitted, fitted), sum(means[1:], means[0])

    def level_values(self, coef: Array) -> Array:
        """(levels, a, k): the fixed effects at (a, k, p) slopes, for each level that has weight.

        The sets follow one another. All but the first have a weighted mean of 0.
        """
        library, (a, k, p) = library_of(coef), coef.shape
        xp, values, means = library.xp, [], []
        for effects, totals in zip(self.effects, self.dummies.totals, strict=True):
            own = library.take_rows(effects, library.asarray(np.flatnonzero(totals)))
            own = xp.tile(own[:, p:], (1, a)) - own[:, :p] @ xp.reshape(coef, (-1, p)).T
            values.append(own)
            means.append(library.constant(totals[totals > 0] / totals.sum()) @ own)
        rest = (own - mean for own, mean in zip(values[1:], means[1:], strict=True))
        return xp.reshape(xp.concat([sum(means[1:], values[0]), *rest]), (-1, a, k))

    def known_residuals(self, residuals: Array) -> Array:
        """With NaN in the rows of weight 0 that have a level with no effect."""
        library, dummies = self.rows.library, self.dummies
        if all(totals.all() for totals in dummies.totals):
            return residuals
        known = dummies.known()
        return library.xp.where(library.asarray(known)[:, None, None], residuals, library.xp.nan)


def _evenly_weighted(rows: Rows, dummies: Dummies, dtype: DType) -> Within | None:
    """The transformation with weights of 0 and 1, if those of `dummies` are very uneven."""
    library, even = rows.library, dummies.evenly_weighted
    if even is None:
        return None
    X, Y = library.stop_gradient((rows.X, rows.response))
    return Within.of(Rows(X, Y, library.constant(even.row_weights)), even, dtype)


def _unless_hidden(values: Array, hidden: Array) -> Array:
    """The values, unless the light rows are `hidden`. That is an error, or under tracing NaN."""
    library = library_of(values)
    if library.known(hidden):
        raise ValueError(
            "sample_weight is so uneven that, with absorb, what the light rows say of the slopes "
            "is lost in the rounding of the heavy ones; keep the weights within 1e8 of each other"
        )
    return library.xp.where(hidden, library.xp.nan, values) if library.is_traced(hidden) else values


def _fitted(effects: Sequence[Array], dummies: Dummies) -> Array:
    library = library_of(effects[0])
    parts = [
        library.take_rows(x, library.asarray(codes))
        for x, codes in zip(effects, dummies.sets, strict=True)
    ]
    return sum(parts[1:], parts[0])


def _zeroed(values: Array, varies: Array) -> Array:
    library = library_of(values)
    return with_tangent_of(library.xp.where(varies, library.stop_gradient(values), 0.0), values)


def _project(rows: Rows, dummies: Dummies) -> tuple[Rows, tuple[Array, ...], Array, Array]:
    """The transformed rows, the effects, and the (p + k,) column norms after and, roughly, before.

    `rows.codes` has a column for each set.
    """
    library, p = rows.library, rows.n_features
    xp = library.xp
    # Each block adds a row for every level to the total, so it brings more rows than that.
    size = max(library.block_rows(p + rows.n_targets), 4 * max(dummies.sizes))
    effects = tuple(dummies.solve(sum_rows(_level_sums, rows, tuple(dummies.sizes), size=size)))
    sides = slice(p), slice(p, None)
    parts = tuple(tuple(library.release(x[:, own]) for x in effects) for own in sides)
    X, Y = map_rows(_less_effects, rows, *parts, size=library.block_rows(4 * (p + rows.n_targets)))
    rows = rows._replace(X=X, Y=Y)
    left = sum_rows(_squares, library.stop_gradient(rows))
    taken = (library.constant(w) @ x**2 for w, x in zip(dummies.totals, effects, strict=True))
    return rows, effects, xp.sqrt(left), xp.sqrt(library.stop_gradient(sum(taken, left)))


def _columns(block: Rows) -> list[Array]:
    values = [block.library.promote(load(x)) for x in (block.X, block.response)]
    weight = block.weight
    return values if weight is None else [without_dropped_rows(x, weight) for x in values]


def _level_sums(block: Rows, sizes: tuple[int, ...]) -> tuple[Array, ...]:
    """`D'W[X, Y]` for each set."""
    assert block.codes is not None
    library, sides = block.library, _columns(block)
    weight = library.zeros(block.size) + 1 if block.weight is None else block.weight
    weight = library.promote(weight)
    return tuple(
        library.xp.concat(
            [library.segment_sum(x, weight, block.codes[:, j], size) for x in sides], axis=1
        )
        for j, size in enumerate(sizes)
    )


def _less_effects(block: Rows, *effects: tuple[Array, ...]) -> tuple[Array, ...]:
    assert block.codes is not None
    library, results = block.library, []
    for given, sets in zip((block.X, block.response), effects, strict=True):
        values = library.promote(load(given)) - library.take_rows(sets[0], block.codes[:, 0])
        for j in range(1, len(sets)):
            values -= library.take_rows(sets[j], block.codes[:, j])
        results.append(values)
    return tuple(results)


def _squares(block: Rows) -> Array:
    library, sides = block.library, (weigh(x, block.weight) for x in (block.X, block.response))
    return library.xp.concat([library.column_dots(x, x) for x in sides])


@compiled
def _truncated(moments: FactoredMoments, noise: Array) -> FactoredMoments:
    """With exact collinearity where a combination of the columns is no more than their errors.

    Such are age and year, once the effects of persons have absorbed their difference.
    """
    library = library_of(moments)
    xp, (factor, norms) = library.xp, library.stop_gradient((moments.gram_factor, moments.norms))
    # A column that is known to vary is never all noise.
    scaled = factor * pseudo_reciprocal(xp.minimum(noise, norms / 8))
    left, values, _ = library.svd(xp.where(xp.isfinite(scaled), scaled, 0.0))
    kept = (values > 1) & (library.arange(values.shape[0]) < moments.rank)
    dropped = xp.where(kept, 0.0, left)
    return moments._replace(
        gram_factor=moments.gram_factor - dropped @ (dropped.T @ factor),
        rank=library.cast(xp.count_nonzero(kept), moments.rank.dtype),
    )
