"""What describes the ridge estimate itself, with or without bounds.

Under bounds, its statistics and variances are those of each fit's free columns. Tests ignore the
bounds, and intervals are cut to them.
"""

from collections.abc import Callable
from typing import TypeVar

from ..._backend import Array, DType, tree_map
from ..factorization.factorization import Statistics
from ..fitting.submodels import free_columns, submodel
from ..passes.rows import Rows
from .estimates import Estimate
from .fitted import Inference
from .methods.sampling import TEXTBOOK

T = TypeVar("T")


def _by_submodel(fit: Inference, compute: Callable[[Inference], T], axis: int) -> T:
    """`compute` for each submodel, joined. The alphas are along `axis`, and the targets next."""
    if fit.model.penalty.bounds is None:
        return compute(fit)
    xp, (a, k, _) = fit.library.xp, fit.model.coef.shape
    model = fit.model._replace(moments=fit.moments())
    if a * k == 1:
        return compute(
            fit.remember("submodel", lambda fit: Inference(submodel(model, 0, 0), fit.dtype))
        )

    def joined(parts: list[T], axis: int) -> T:
        return tree_map(lambda *x: xp.concat(x, axis=axis), *parts)

    def at_alpha(i: int) -> T:
        return joined(
            [compute(Inference(submodel(model, i, j), fit.dtype)) for j in range(k)], axis + 1
        )

    return joined([at_alpha(i) for i in range(a)], axis)


def held(fit: Inference) -> Array:
    """(a, k, 1 + p): whether each parameter is at a bound."""
    xp, mask = fit.library.xp, ~free_columns(fit.model)
    return xp.concat([xp.zeros_like(mask[..., :1]), mask], axis=-1)


def statistics(fit: Inference) -> Statistics:
    return fit.remember("of submodels", lambda fit: _by_submodel(fit, Inference.statistics, 0))


def _switched_off(fit: Inference) -> Array:
    """(1 + p, a, k): whether a slope is held at exactly 0 by a penalty that dwarfs its column."""
    library, model = fit.library, fit.model
    xp, ridge = library.xp, model.alpha[..., None] * model.penalty.factor
    off = (model.coef == 0) & (library.eps(ridge.dtype) ** 0.5 * ridge > model.moments.norms**2)
    return xp.moveaxis(xp.concat([xp.zeros_like(off[..., :1]), off], axis=-1), 2, 0)


def standard_errors(fit: Inference) -> Array:
    """(1 + p, a, k), with NaN at a bound, and 0 in a band that is off."""
    xp, scales = fit.library.xp, _by_submodel(fit, TEXTBOOK.scales, 1)
    if fit.model.penalty.factor is not None:
        scales = xp.where(_switched_off(fit), 0.0, scales)
    if fit.model.penalty.bounds is None:
        return scales
    return xp.where(xp.moveaxis(held(fit), 2, 0), xp.nan, scales)


def covariance_matrix(fit: Inference, first: int) -> Array:
    """(a, k, q, q), for the parameters from number `first` on, with NaN at a bound."""

    def matrix(own: Inference) -> Array:
        return TEXTBOOK.covariance(own).matrix(own.parameter_coordinates()[first:, :])

    xp, values = fit.library.xp, _by_submodel(fit, matrix, 0)
    if fit.model.penalty.bounds is None:
        return values
    mask = held(fit)[..., first:]
    return xp.where(mask[..., None] | mask[..., None, :], xp.nan, values)


def point_variances(fit: Inference, rows: Rows, dtype: DType, observation: bool) -> Array:
    """(n, a, k)"""
    return _by_submodel(
        fit, lambda own: own.point_variances(rows, dtype, TEXTBOOK.covariance(own), observation), 1
    )


def leverage(fit: Inference, rows: Rows, dtype: DType) -> Array:
    """(n, a, k)"""
    return _by_submodel(fit, lambda own: own.leverage(rows, dtype), 1)


def intervals(fit: Inference, estimate: Estimate, tail: Array) -> Array:
    """(1 + p, a, k, 2), for the parameters. One that is wholly outside the bounds is NaN."""
    library, bounds = fit.library, fit.model.penalty.bounds
    xp, ends = library.xp, estimate.intervals(fit.parameters(fit.model.coef), tail)
    if bounds is None:
        return ends
    none = library.zeros(1) + xp.inf
    low, high = (xp.concat(x)[:, None, None] for x in ([-none, bounds.low], [none, bounds.high]))
    own = estimate.intervals(estimate.centre, tail)
    # An exact fit has an interval of no width, which rounding may put just outside.
    slack = library.eps(fit.dtype) ** 0.75 * xp.abs(estimate.centre)
    rejected = (own[..., 1] + slack < low) | (own[..., 0] - slack > high)
    cut = xp.stack([xp.maximum(ends[..., 0], low), xp.minimum(ends[..., 1], high)], axis=-1)
    return xp.where(rejected[..., None], xp.nan, cut)
