"""scikit-learn's `cv_results_`: each row's leave-one-out prediction or error at every alpha."""

from typing import Any

import numpy as np

from .. import functions
from .._backend import HostArray
from ..inputs.rows.given import on_host
from ..inputs.values.arrays import as_array, is_dask
from ..inputs.values.frames import read_table
from ..results.selection import Selection

NEEDS_ROWS = (
    "store_cv_results needs the rows in memory, all at once, and no bands; drop it, and read the "
    "score of each alpha from cv_scores_"
)


def require_leave_one_out(X: object, y: object, keywords: dict[str, Any]) -> None:
    cv = keywords["cv"]
    if not (cv is None or (isinstance(cv, str) and cv == "loo")):
        raise ValueError(
            "cv!=None and store_cv_results=True are incompatible; drop cv, or pass "
            "keep_predictions=True for the held-out predictions at the chosen alpha"
        )
    if y is None or is_dask(X) or keywords.get("bands") is not None:
        raise ValueError(NEEDS_ROWS)


def cv_results(X: Any, y: Any, keywords: dict[str, Any], selection: Selection) -> HostArray:
    """(rows, targets, alphas), for the arguments that gave `selection`."""
    # The covariance has no part in the predictions.
    unused = {"alphas", "scoring", "cov_type", "max_lag", "clusters", "time", "error_cov"}
    own: dict[str, Any] = {name: x for name, x in keywords.items() if name not in unused}
    own["keep_predictions"] = True
    each = [
        functions.select(X, y, [alpha], **own).predictions for alpha in on_host(selection.alphas)
    ]
    predicted = np.stack([*map(on_host, each)], axis=-1)
    if keywords["scoring"] is not None:
        return predicted
    errors: HostArray = (_on_host(y, "y", predicted.dtype)[..., None] - predicted) ** 2
    weight = keywords.get("sample_weight")
    if weight is not None:
        errors = (errors.T * _on_host(weight, "sample_weight", errors.dtype)).T
    return errors


def _on_host(value: object, name: str, dtype: np.dtype[Any]) -> HostArray:
    return np.asarray(on_host(as_array(read_table(value, name).values, name)), dtype)
