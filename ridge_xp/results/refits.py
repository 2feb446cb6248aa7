"""Cross-validation by a scorer that needs a fitted model: one path for each training set."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._backend import Array, HostArray, Indices, library_of, track
from ..core.selection.folds.base import Refits
from ..core.selection.folds.rows import Fold, RowFolds
from ..core.selection.scoring import require_untraced
from ..inputs.arguments.selection.scoring import Scorer
from ..inputs.rows.given import Given, take
from ..inputs.rows.options import LABEL_OPTIONS, MODEL_OPTIONS, Options
from ..inputs.values.arrays import as_array, on_host
from ..inputs.values.labels import by_row
from .new_rows.scores import score_models
from .result import RidgeResult


def refits(
    path: Callable[..., RidgeResult],
    options: Options,
    scorer: Scorer,
    given: Given,
    criterion: RowFolds,
    per_target: bool,
) -> Refits:
    """Build the criterion. `path` is `ridge_xp.path`, which fits a fold at every alpha at once."""
    library, n = library_of(given.data.rows), given.data.rows.size
    folds = criterion.folds
    shared = {name: getattr(options, name) for name in MODEL_OPTIONS}

    def of_fold(fold: Fold, alphas: HostArray) -> HostArray:
        train = fold.training_rows(n)
        X, y = take(given.X, train), take(given.y, train)
        fits = path(X, y, alphas, **shared | {"progress": False}, **_by_row(options, given, train))
        return score_models(fits, shared, scorer, given, fold.test, per_target)

    def scores(alphas: Array) -> Array:
        require_untraced(library.is_traced(alphas))
        found = [
            of_fold(folds[i], library.to_host(alphas)) for i in track(range(len(folds)), "fold")
        ]
        return library.asarray(np.stack(found, axis=1), library.max_float)

    return Refits(criterion.scoring, criterion, scores)


def _by_row(options: Options, given: Given, index: Indices) -> dict[str, Any]:
    """The per-row arguments for some of the rows."""
    whole = {name: getattr(options, name) for name in LABEL_OPTIONS}
    whole["clusters"] = by_row(options.clusters, "clusters")
    whole["sample_weight"] = given.weights()
    own = {name: take(value, index) for name, value in whole.items() if value is not None}
    if options.error_cov is not None:
        known = on_host(as_array(options.error_cov, "error_cov"))
        own["error_cov"] = known[np.ix_(*[index] * known.ndim)]
    return own
