"""Scores a result on new rows."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from .._backend import Array, HostArray, Indices, library_of
from ..core.autodiff.zeros import undefined_at_zero
from ..core.factorization.points import working_origin
from ..core.selection.absorbed import error_agreement
from ..core.selection.scoring import Scoring, row_agreement, targets_only, without_scorer_gradient
from ..inputs.arguments.scoring import Scorer, read_scoring, scorer_of, with_rows
from ..inputs.rows.data import require_finite_rows, require_targets
from ..inputs.rows.given import Given
from ..inputs.values.arrays import is_dask
from .lazy import refuse_effects, score_partitions

if TYPE_CHECKING:
    from .result import RidgeResult


def score_targets(
    result: "RidgeResult",
    X: object,
    y: object,
    scoring: object,
    sample_weight: object,
    absorb: object,
) -> Array:
    """The score of each alpha and target, with the user's axes."""
    how, model, library = read_scoring(scoring), result._state, result._library
    if is_dask(X):
        refuse_effects(result, absorb)
        return result._answer(score_partitions(result, X, y, sample_weight, how))
    data = result._with_levels(X, y, sample_weight, absorb)
    require_targets(data.rows.n_targets, model.coef.shape[1])
    scorer = scorer_of(how)
    if scorer is None:
        dtype = working_origin(model.centre, data.dtype).dtype
        if model.effects is None:
            scores = how.score(row_agreement(data.rows, model.centre, model.coef, dtype))
        else:
            truth = targets_only(data.rows)
            errors = library.promote(truth.response)[:, None, :] - result._predict(data)
            scores = how.score(error_agreement(truth, errors))
        if library.known(library.xp.all(library.xp.isfinite(scores))) is False:
            require_finite_rows(data)
        return result._answer(undefined_at_zero(scores, data.rows.weight), None, data.dtype)

    require_finite_rows(data)
    score = partial(_by_scorer, result, how, scorer)
    scores = without_scorer_gradient(lambda _: score(Given(X, y, data)), model, data.rows)
    return result._answer(scores, None, data.dtype)


def _by_scorer(result: Any, how: Scoring, scorer: Scorer, given: Given) -> Array:
    """(a, k)"""
    model, library, data = result._state, library_of(result._state), given.data
    how = with_rows(how, given, True)
    if scorer.needs_model:
        options = {"fit_intercept": result.fit_intercept, "penalty_factor": model.penalty.factor}
        found = score_models(result, options, scorer, given, np.arange(data.rows.size), True)
        return library.asarray(found, library.max_float)
    return how.score_externally(data.rows, result._predict(data))


def score_models(
    result: "RidgeResult",
    options: dict[str, Any],
    scorer: Scorer,
    given: Given,
    index: Indices,
    per_target: bool,
) -> HostArray:
    """(a, k) on the host: the scores on some rows of each fit in `result`, as a fitted `Ridge`.

    With `per_target` each target is a model of its own. Otherwise one score stands for them all.
    Every call gets a new copy of the rows, which the scorer may change.
    """
    from .. import Ridge  # The user's scorer expects the public estimator.

    index, weight = given.with_weight(index)
    fits = result if result._layout.has_alphas else [result]
    scores = np.empty(result._state.coef.shape[:2])

    def one(fit: "RidgeResult", column: int | None) -> float:
        own = options if column is None else options | {"sigma2": fit._state.sigma2}
        y = given.targets(index, column)
        return scorer.of_model(Ridge._of(fit, own), given.rows(index), y, weight)

    for row, fit in zip(scores, fits, strict=True):
        if not per_target:
            row[:] = one(fit, None)
        else:
            row[:] = [one(fit.target(j), j) for j in range(len(row))]
    return scores
