"""The numbers of the regression table, for `summary` and as a data frame."""

from typing import Any

import numpy as np

from .._backend import require_extra
from ..core.inference.methods import TEXTBOOK, Method
from ..inputs.arguments.options import choice, probability
from ..inputs.formulas.formula import NO_FEATURE

FRAMES = ("pandas", "polars", "pyarrow")


def resolved(result: Any, name: str) -> Method:
    """The method that a name, which may be `"auto"`, stands for."""
    method: Method = result._method(name)
    return method.resolved(result._inference)


def term_columns(result: Any, level: float, method: Method) -> dict[str, Any]:
    """Host arrays of shape (alphas, targets, terms). `result` is a `RidgeResult`."""
    inference, library, model = result._inference, result._library, result._state
    ridge, estimate = inference.parameters(model.coef), method.parameters(inference)
    tail = probability(level, "alpha", library, "0.05 for 95% intervals")
    bounds = estimate.intervals(ridge, tail)
    columns = {
        "coefficient": ridge,
        "std_error": TEXTBOOK.scales(inference),
        "estimate": estimate.centre,
        "estimate_std_error": estimate.scale,
        "t": estimate.t_statistics(),
        "p_value": method.p_values(inference),
        "lower": bounds[..., 0],
        "upper": bounds[..., 1],
    }
    ok = True if model.ok is None else library.to_host(model.ok)

    def on_host(values: Any) -> Any:
        values = np.where(ok, np.broadcast_to(library.to_host(values), ridge.shape), np.nan)
        return np.moveaxis(values[_shown(result)], 0, -1)

    return {name: on_host(values) for name, values in columns.items()}


def term_names(result: Any) -> tuple[str, ...]:
    return ("intercept", *result.feature_names)[_shown(result)]


def _shown(result: Any) -> slice:
    """The parameters that have a row: not an intercept that is absent, nor the zeros of `y ~ 1`."""
    empty = result._layout.header.names == (NO_FEATURE,)
    return slice(1 - result.fit_intercept, 1 if empty else None)


def coefficient_table(result: Any, level: float, method: str, frame: str | None) -> Any:
    header = result._layout.header
    frame = choice(frame or (header.frame if header.frame in FRAMES else "pandas"), "frame", FRAMES)
    require_extra(frame, frame, "coef_table")
    if result._batched or result._library.is_traced(result._state):
        raise TypeError(
            "coef_table needs one result with values; call it outside jit, on result[i]"
        )
    import narwhals as nw

    columns = term_columns(result, level, resolved(result, method))
    shape = columns["coefficient"].shape
    keys = {"term": np.array(term_names(result))}
    if header.has_targets:
        keys = {"target": np.array(header.target_names or range(shape[1]))[:, None]} | keys
    if result._layout.has_alphas:
        keys = {"alpha": result._library.to_host(result._state.alpha)[..., None]} | keys
    flat = {name: np.broadcast_to(x, shape).flatten() for name, x in (keys | columns).items()}
    return nw.from_dict(flat, backend=frame).to_native()  # type: ignore[arg-type]
