"""One model from those of groups of targets, where each group has its own rows or penalty."""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import chain
from operator import or_
from typing import NamedTuple, TypeAlias

import numpy as np

from ..._backend import Array, Indices, library_of
from ..covariance.base import Covariance
from ..passes.centring import Centre
from ..structures.moments import FactoredMoments
from .model import Model, Solver

Members: TypeAlias = tuple[tuple[int, ...], ...]
"""The target numbers of each group."""


class Group(NamedTuple):
    """The fit of targets that have the same rows and penalty, and how it was made."""

    targets: tuple[int, ...]
    model: Model
    solver: Solver
    covariance: Covariance


def members_of(labels: Indices) -> Members:
    """The targets that share each of the (k,) labels, in order of first appearance."""
    found: dict[int, list[int]] = {}
    for target, label in enumerate(labels.tolist()):
        found.setdefault(label, []).append(target)
    return tuple(map(tuple, found.values()))


def join(parts: Sequence[Array], members: Members, axis: int) -> Array:
    """An array for each group as one, with the targets in their own order along `axis`."""
    library, order = library_of(parts[0]), np.argsort([*chain(*members)])
    values = library.xp.concat(list(parts), axis=axis)
    in_order = np.all(np.diff(order) > 0)
    return values if in_order else library.xp.take(values, library.asarray(order), axis=axis)


def join_some(
    parts: Sequence[Array], members: Members, k: int, axis: int, fill: float = np.nan
) -> Array:
    """As `join`, with `fill` for those of the k targets that are in no group."""
    if len(members[0]) == k:
        return parts[0]
    rest, shape = np.setdiff1d(np.arange(k), [*chain(*members)]).tolist(), [*parts[0].shape]
    shape[axis] = len(rest)
    filled = library_of(parts[0]).zeros(*shape, dtype=parts[0].dtype) + fill
    return join([*parts, filled], (*members, tuple(rest)), axis)


def joined(
    models: Sequence[Model],
    members: Members,
    moments: FactoredMoments | None = None,
    alpha: Array | None = None,
) -> Model:
    """The model of all targets, which predicts by itself and leaves inference to its groups.

    `moments` are those of all targets, if the groups have the same rows. `alpha` is by default each
    target's own.
    """
    if len(models) == 1:
        return models[0]
    xp = library_of(models[0]).xp

    def across(part: Callable[[Model], Array | None], axis: int) -> Array:
        parts = [x for model in models if (x := part(model)) is not None]
        return join(parts, members, axis)

    if alpha is None:
        alpha = across(lambda x: xp.broadcast_to(x.alpha, x.coef.shape[:2]), 1)
    gaps = residuals = ok = None
    if moments is None:
        moments, gaps = _for_prediction([model.moments for model in models], members)
    if all(model.residuals is not None for model in models):
        residuals = across(
            lambda x: x.residuals if x.ok is None else xp.where(x.ok, x.residuals, xp.nan), 2
        )
    if all(model.ok is not None for model in models):
        ok = reduce(or_, [model.ok for model in models])
    coef = across(
        lambda x: x.coef if x.ok is None else xp.where(x.ok[..., None], x.coef, xp.nan), 1
    )
    groups = tuple(x if x.residuals is None else x._replace(residuals=None) for x in models)
    penalty = models[0].penalty._replace(mean=None)
    whole = Model(alpha, coef, moments, penalty, None, None, None, None, residuals, ok)
    return whole._replace(groups=groups, mean_gaps=gaps)


def _for_prediction(
    parts: Sequence[FactoredMoments], members: Members
) -> tuple[FactoredMoments, Array]:
    """Moments with every target's mean and no Gram factor, and the (k, p) `Model.mean_gaps`.

    The origin of X is the median over groups, so that outliers in one cost the others no digits.
    """
    library, first = library_of(parts[0]), parts[0]
    xp, centres = library.xp, [part.centre for part in parts]
    origins, offsets = xp.stack([x.origin for x in centres]), xp.stack([x.offset for x in centres])
    origin = xp.sort(library.stop_gradient(origins), axis=0)[len(parts) // 2, :]
    origin = xp.where(xp.isfinite(origin), origin, 0.0)
    labels = np.repeat(np.arange(len(parts)), [len(own) for own in members])
    labels = labels[np.argsort([*chain(*members)])]
    gaps = library.promote(origins) - library.promote(origin) + offsets

    def across(part: Callable[[FactoredMoments], Array]) -> Array:
        return join([part(x) for x in parts], members, 0)

    y_origin, y_offset = across(lambda x: x.centre.y_origin), across(lambda x: x.centre.y_offset)
    moments = first._replace(
        gram_factor=library.zeros(1, first.n_features),
        rhs=library.zeros(1, len(labels)),
        rss=across(lambda x: x.rss),
        centre=Centre(origin, library.zeros(first.n_features), y_origin, y_offset),
        tss=across(lambda x: x.tss),
        y_mean=across(lambda x: x.y_mean),
        d_xty=None,
    )
    return moments, library.take_rows(gaps, library.asarray(labels))
