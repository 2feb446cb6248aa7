"""A result's scores on new rows."""

from typing import Any

from .._backend import Array
from ..core.points import working_origin
from ..core.scores import finish_score, row_agreement, score_externally, targets_only
from ..inputs.arrays import is_dask
from ..inputs.data import require_finite_rows, require_targets
from ..inputs.scoring import read_scoring
from .lazy import score_partitions


def score_targets(result: Any, X: Any, y: Any, scoring: Any, sample_weight: Any) -> Array:
    """The score of each alpha and target, with the user's axes."""
    how, model, library = read_scoring(scoring), result._state, result._library
    if is_dask(X):
        return result._answer(score_partitions(result, X, y, sample_weight, how))
    data = result._new_data(X, y, sample_weight)
    require_targets(data.rows.n_targets, model.coef.shape[1])
    if how.external is None:
        dtype = working_origin(model.moments.centre, data.dtype).dtype
        scores = finish_score(
            row_agreement(data.rows, model.moments.centre, model.coef, dtype), how.kind
        )
        if library.known(library.xp.all(library.xp.isfinite(scores))) is False:
            require_finite_rows(data)
    else:
        require_finite_rows(data)
        scores = score_externally(targets_only(data.rows), result._predict(data), how)
    return result._answer(scores, None, data.dtype)
