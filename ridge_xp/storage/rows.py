"""A copy of a model that gives the same answers, and holds nothing by row."""

import warnings
from collections.abc import Callable, Iterator
from copy import copy
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np

from .._backend import NUMPY, Array, Sparse, first_leaf, tree_map
from ..core.fitting.groups import Members, joined
from ..core.fitting.model import Model, constrained
from ..core.moments.merging import merge_all
from ..core.moments.reduction import compact
from ..core.passes import limits
from ..core.structures.moments import FactoredMoments
from ..inputs.rows.options import ROW_OPTIONS
from ..results.kernel import KernelResult
from ..results.many import ManyFits
from ..results.moments import Moments
from ..results.result import RidgeResult
from ..results.selection import Selection
from .codec import is_estimator
from .rotation import (
    at_means,
    rotated,
    rotated_meat,
    rotated_spectrum,
)
from .withheld import Withheld

T = TypeVar("T")

MOST_DENSIFIED = 2**27
"""The most numbers that wide sparse rows may become, which is about 1 GB."""
NOT_SAVED = "not saved, since it was given by row"
"""The value of such an option. A fit refuses it, where a default would change the method."""


def without_rows(model: Any, residuals: bool) -> Any:
    """The copy, on the host. With `residuals`, it keeps those and the folds."""
    if isinstance(model, ManyFits):
        return model.to_backend("numpy")._with_storable_keys()
    if not (is_estimator(model) or isinstance(model, Moments | RidgeResult | Selection)):
        raise TypeError(
            f"model is a {type(model).__name__}; save takes a fitted estimator, "
            "a RidgeResult, a Selection, ManyFits or Moments"
        )
    with NUMPY.scope():
        return _copy(model.to_backend("numpy"), residuals)


def _copy(model: Any, residuals: bool) -> Any:
    if model is None:
        return None
    if isinstance(model, Moments):
        merged = partial(_merged, model._layout.centred)
        return Moments((_by_member(merged, model._state[0]), model._state[1]), model._layout)
    if isinstance(model, RidgeResult):
        state = model._state if residuals else model._state._replace(residuals=None)
        return RidgeResult(_by_member(partial(_model, model._layout.members), state), model._layout)
    if isinstance(model, Selection):
        search = model._state._replace(model=_copy(model.best, residuals)._state)
        search = search if residuals else search._replace(predictions=None)
        # With this many folds, the score of one may be the squared error of a single row.
        if not residuals and 2 * search.losses.shape[-2] > np.min(model.best.n_samples):
            search = search._replace(losses=np.mean(search.losses, axis=-2, keepdims=True))
        return Selection(search, model._layout)
    twin, old = copy(model), model._training
    if isinstance(old, KernelResult):
        twin._training = _kernel_result(old)
    else:
        if old.classes is not None:
            old.classes.require_storable()
        outcome, moments = _copy(old.outcome, residuals), _copy(old.moments, residuals)
        twin._training = old.replaced(outcome=outcome, moments=moments)
    by_row = [name for name, x in model.get_params(deep=False).items() if _is_by_row(name, x)]
    return twin if residuals else twin.set_params(**dict.fromkeys(by_row, NOT_SAVED))


def _kernel_result(result: KernelResult) -> KernelResult:
    """It cannot predict without its landmarks, which in an exact fit are all the rows."""
    if result._layout.kernel.function is not None:
        raise TypeError(
            "the model's kernel is a function, which cannot be stored without pickle; use pickle, "
            "or a named or precomputed kernel"
        )
    model = result._state.model
    model = model._replace(moments=model.moments and rotated(model.moments)[0])
    return KernelResult(result._state._replace(model=model), result._layout)


def _is_by_row(option: str, value: object) -> bool:
    if option == "cv":
        return isinstance(value, list | tuple | np.ndarray | Iterator) or hasattr(
            value, "test_fold"
        )
    return option in ROW_OPTIONS and not isinstance(value, str | None)


def _by_member(function: Callable[[T], T], state: T) -> T:
    """Apply `function` to each member of a batch from `vmap`. A member's first array is 2-D."""
    if first_leaf(state).ndim == 2:
        return function(state)
    count = first_leaf(state).shape[0]
    members = (tree_map(lambda x: x[i, ...], state) for i in range(count))  # noqa: B023
    return tree_map(lambda *x: np.stack(x), *(_by_member(function, x) for x in members))


def _merged(centred: bool, stack: tuple[FactoredMoments, ...]) -> tuple[FactoredMoments, ...]:
    """One set of moments, since those of a small batch say much about its rows."""
    moments = compact(merge_all(stack, centred))
    if _is_too_large(moments):
        raise MemoryError(
            f"these moments hold sparse rows of {moments.n_features:,} columns, which are too "
            "large to factor; save a fitted result instead, or use pickle, which keeps the rows"
        )
    return (rotated(moments)[0],)


def _model(members: Members, model: Model) -> Model:
    moments, U = model.moments, None
    if model.mean_gaps is not None:
        # The groups are joined again, since their old origins may have been rows.
        whole = joined([_model((), x) for x in model.groups], members)
        return model._replace(moments=whole.moments, groups=whole.groups, mean_gaps=whole.mean_gaps)
    if _is_too_large(moments):
        moments = _for_prediction(moments)
    else:
        if isinstance(moments.gram_factor, Sparse):  # Only dense moments are known to be of X P.
            moments = constrained(moments, model.penalty)
        moments, U = rotated(compact(moments))
    groups = tuple(
        _in_basis(group, moments.targets(np.array(own)), U)
        for group, own in zip(model.groups, members, strict=False)
    )
    return _in_basis(model, moments, U)._replace(groups=groups)


def _in_basis(model: Model, moments: FactoredMoments, U: Array | None) -> Model:
    """The model with `moments`, which are its own after the rotation U."""
    submodels = tuple(tuple(_model((), x) for x in row) for row in model.submodels)
    spectrum, sandwich = model.spectrum, model.sandwich
    model = model._replace(kernel=None, submodels=submodels)
    if isinstance(moments.gram_factor, Withheld):
        spectrum = sandwich = None
    if spectrum is not None and U is not None:
        spectrum = rotated_spectrum(spectrum, U, model.moments.gram_factor, moments.gram_factor)
    if sandwich is not None:
        sandwich = sandwich._replace(
            ridge=rotated_meat(sandwich.ridge), least_squares=rotated_meat(sandwich.least_squares)
        )
    return model._replace(moments=moments, spectrum=spectrum, sandwich=sandwich)


def _is_too_large(moments: FactoredMoments) -> bool:
    """Whether the Gram factor is rows that cannot be rotated, or only into a huge dense matrix."""
    R = moments.gram_factor
    m, p = R.shape
    if m > p:
        return not limits.can_factor(p, moments)
    if isinstance(R, Withheld):
        return True
    return isinstance(R, Sparse) and (m * p > MOST_DENSIFIED or not limits.fits(9 * m * p, moments))


def _for_prediction(moments: FactoredMoments) -> FactoredMoments:
    if not isinstance(moments.gram_factor, Withheld):
        warnings.warn(
            "model is too large to factor, and its training rows are never saved, so the file "
            "will predict and score but give no inference or partial_fit; to keep those and the "
            "rows, use pickle",
            stacklevel=7,
        )
    return moments._replace(
        gram_factor=cast(Array, Withheld(moments.n_features)),
        rhs=NUMPY.zeros(1, moments.n_targets),
        centre=at_means(moments.centre),
    )
