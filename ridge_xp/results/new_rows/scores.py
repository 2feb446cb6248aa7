"""Scores a result on new rows."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._backend import Array, DType, HostArray, Indices, library_of, load
from ...core.accuracy import safe_divisor
from ...core.autodiff.zeros import undefined_at_zero
from ...core.factorization.points import working_origin
from ...core.selection.scoring import (
    Scoring,
    prediction_agreement,
    row_agreement,
    without_scorer_gradient,
)
from ...core.structures.agreement import Agreement
from ...inputs.arguments.selection.scoring import Scorer, read_scoring, scorer_of, with_rows
from ...inputs.rows.data import Data, has_weight, require_finite_rows, require_weight
from ...inputs.rows.given import Given
from ...inputs.rows.missing import of_targets, present_weights
from ...inputs.rows.new_rows import require_targets
from ...inputs.streams.batches import Batch, is_stream, naming
from ...inputs.streams.reading import runner_of
from ...inputs.values.arrays import is_dask
from ...inputs.values.frames import Table
from .lazy import refuse_effects

if TYPE_CHECKING:
    from ..result import RidgeResult


def score_targets(
    result: "RidgeResult",
    X: object,
    y: object,
    scoring: object,
    sample_weight: object,
    absorb: object,
) -> Array:
    """The score of each alpha and target, with the user's axes."""
    how, model = read_scoring(scoring), result._state
    if is_dask(X) or (y is None and is_stream(X)):
        refuse_effects(result, absorb)
        return result._answer(_of_batches(result, X, y, sample_weight, how))
    if y is None:
        raise ValueError("y is None; pass the targets to score against, or batches of X and y")
    data, scorer = _scored_rows(result, X, y, sample_weight, absorb), scorer_of(how)
    if scorer is None:
        dtype = working_origin(model.moments.centre, data.dtype).dtype
        scores = _score(how, _agreement(result, data, dtype))
        return result._answer(undefined_at_zero(scores, data.rows.weight), None, data.dtype)

    require_finite_rows(data)
    by = _on_own_rows if result._layout.header.drops_missing else _by_scorer
    score = partial(by, result, how, scorer)
    scores = without_scorer_gradient(lambda _: score(Given(X, y, data)), model, data.rows)
    return result._answer(scores, None, data.dtype)


def _scored_rows(
    result: "RidgeResult", X: object, y: object, sample_weight: object, absorb: object = None
) -> Data:
    data = result._with_levels(X, y, sample_weight, absorb)
    require_targets(data.rows.n_targets, result._state.coef.shape[1])
    return data


def _agreement(result: "RidgeResult", data: Data, dtype: DType) -> Agreement:
    model, library = result._state, result._library
    if data.left_out is None and model.effects is None:
        sums = row_agreement(data.rows, model.centre, model.coef, dtype)
    else:
        precise = data._replace(header=data.header._replace(single_precision=False))
        sums = prediction_agreement(data.rows, result._predict(precise), data.left_out)
    if library.known(library.xp.all(library.xp.isfinite(sums.errors))) is False:
        require_finite_rows(data)
    return sums


def _score(how: Scoring, sums: Agreement) -> Array:
    """(a, k), with NaN for a target that has no rows."""
    xp, weight = library_of(sums).xp, sums.weight
    return xp.where(weight > 0, how.score(sums._replace(weight=safe_divisor(weight))), xp.nan)


def _of_batches(
    result: "RidgeResult", X: object, y: object, sample_weight: object, how: Scoring
) -> Array:
    """The (a, k) scores, from the sums of each batch or partition."""
    what = "Dask rows" if is_dask(X) else "batches"
    if how.external is not None or (y is None and is_dask(X)):
        raise ValueError(f"scoring {what} needs y, and scoring 'mse', 'r2' or 'correlation'")
    runner = runner_of(X, y, sample_weight=sample_weight)
    assert runner is not None
    return _score(how, require_weight(runner.reduce(partial(_of_batch, result), Agreement.merge)))


def _of_batch(result: "RidgeResult", batch: Batch) -> Agreement | None:
    library, parts = result._library, batch.parts
    with naming(batch), library.scope():
        data = _scored_rows(result, parts["X"], parts["y"], parts.get("sample_weight"))
        return _agreement(result, data, library.max_float) if has_weight(data.rows) else None


def _on_own_rows(result: "RidgeResult", how: Scoring, scorer: Scorer, given: Given) -> Array:
    """(a, k). The scorer gets only the rows that a target has, and no target that lacks a fit."""
    data, library, coef = given.data, result._library, result._state.coef
    data, scores = data._replace(rows=data.rows._replace(Y=load(data.rows.response))), []
    for j in range(data.rows.n_targets):
        own = of_targets(data, (j,), present_weights(data, j))
        if library.xp.any(library.xp.isnan(coef[:, j, :])) or not has_weight(own.rows):
            scores.append(library.zeros(coef.shape[0], 1) + np.nan)
        else:
            y = Table(own.rows.response if data.header.has_targets else own.rows.response[:, 0])
            scores.append(_by_scorer(result.target([j]), how, scorer, Given(given.X, y, own)))
    return library.xp.concat(scores, axis=1)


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
    from ... import Ridge  # The user's scorer expects the public estimator.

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
