"""The `bounds` and `prior_mean` arguments."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from ..._backend import Array, HostArray, Library, library_of
from ...core.structures.penalty import Bounds, Penalty
from ..values.array_like import Numbers
from ..values.arrays import as_array, parameter
from ..values.header import Header, Term
from ..values.names import Axis, by_name, feature_axis, is_series, positions, target_axis
from .penalty import excludes_columns

Pair: TypeAlias = tuple[Numbers | None, Numbers | None]
BoundsLike: TypeAlias = Pair | Mapping[Any, tuple[float | None, float | None]]
"""`(low, high)`, each one number, one for each column or None; or such pairs by column."""


def read_prior_mean(
    value: Any, penalty: Penalty, library: Library, p: int, k: int, header: Header
) -> Array | None:
    """(1 or k, p). The levels of a category count only through their differences."""
    if value is None:
        return None
    named = by_name(value, "prior_mean", feature_axis(header, p, 0.0), target_axis(header, k))
    mean = parameter(named, "prior_mean", library, signed=True)
    if tuple(mean.shape) not in ((), (p,), (1, p), (k, p)):
        raise ValueError(
            f"prior_mean has shape {tuple(mean.shape)} but X has {p} columns and y has {k} "
            "target(s); pass one number, one for each column, or a row of them for each target"
        )
    mean = mean + library.zeros(1, p)
    if penalty.sum_to_zero is not None and excludes_columns(penalty, header):
        lost = (penalty.sum_to_zero[-1, :] > 0) & (mean != 0)
        if library.known(library.xp.any(lost)):
            raise ValueError(
                "prior_mean is not 0 for a column whose infinite penalty_factor leaves it out; "
                "to hold a coefficient at m, pass bounds={column: (m, m)} instead"
            )
        mean = library.xp.where(lost, library.xp.nan, mean)  # A traced value cannot be refused.
    return penalty.constrain(mean)


def read_bounds(value: Any, library: Library, p: int, header: Header) -> Bounds | None:
    if value is None:
        return None
    if isinstance(value, Mapping) or is_series(value):
        pairs = [_pair(pair, f"bounds[{key!r}]") for key, pair in value.items()]
        order = positions(list(value.keys()), "bounds", feature_axis(header, p, 0.0))
        sides = [[None if i is None else pairs[i][end] for i in order] for end in (0, 1)]
    else:
        sides = list(_pair(value, "bounds"))
    low = _side(sides[0], "the lower side of bounds", feature_axis(header, p, -np.inf))
    high = _side(sides[1], "the upper side of bounds", feature_axis(header, p, np.inf))
    for j in np.flatnonzero((low > high) | (low == np.inf) | (high == -np.inf)):
        raise ValueError(
            f"bounds for column {header.names[j] if header.names else int(j)!r} are "
            f"({low[j]:g}, {high[j]:g}), which no number is within; pass (low, high) with "
            "low ≤ high, and None for no bound"
        )
    one_sided = np.isinf(low).all() or np.isinf(high).all()
    if one_sided and all(side is None or np.isscalar(side) for side in sides):
        # The intercept can shift a category's levels past any one limit, so that says nothing.
        for term in filter(_is_category, header.terms):
            low[term.columns], high[term.columns] = -np.inf, np.inf
    bounded = np.isfinite(low) | np.isfinite(high)
    for term in header.terms:
        if term.sum_to_zero and bounded[term.columns].any():
            raise ValueError(
                f"bounds (or positive=True) apply to the levels of {term.name!r}, whose "
                "coefficients sum to zero; bound other terms by name, as in "
                "bounds={'x': (0, None)}, write x:C(column) without x to bound each level's slope, "
                "or choose a coding such as C(column, contr.treatment(baseline))"
            )
    return Bounds(library.constant(low), library.constant(high)) if bounded.any() else None


def _is_category(term: Term) -> bool:
    """Whether it sums to zero over each of its factors, none of which is then a number."""
    return 0 < len({axis for axes in term.sum_to_zero for axis in axes}) == len(term.shape)


def _pair(value: Any, name: str) -> tuple[Any, Any]:
    if not (isinstance(value, tuple) and len(value) == 2):
        hint = ", since a list could also mean a pair for each column" * isinstance(value, list)
        raise TypeError(
            f"{name} is {value!r:.60}; pass a tuple (low, high), with None for no bound{hint}"
        )
    return value


def _side(value: Any, name: str, features: Axis) -> HostArray:
    """(p,), with the default of `features` for None."""
    value = by_name(value, name, features)
    if isinstance(value, list | tuple):
        value = [features.default if x is None else _on_host(x, name) for x in value]
    values = _on_host(features.default if value is None else value, name)
    if values.shape not in ((), (features.size,)):
        raise ValueError(
            f"{name} has shape {values.shape} but X has {features.size} columns; "
            "pass one number, or one for each column"
        )
    if np.isnan(values).any():
        raise ValueError(f"{name} contains NaN; pass None or infinity for no bound")
    return np.broadcast_to(values, (features.size,)).copy()


def _on_host(value: Any, name: str) -> HostArray:
    if type(value) in (float, int):
        return np.asarray(value, np.float64)
    array = as_array(value, name)
    library = library_of(array)
    if library.is_traced(array) or library.is_differentiated(array):
        raise TypeError(f"{name} is traced or requires a gradient; pass constant bounds")
    return np.asarray(library.to_host(array), np.float64)
