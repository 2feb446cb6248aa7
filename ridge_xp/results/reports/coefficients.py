"""The numbers of the regression table, for `summary` and as a data frame."""

from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from ..._backend import Array, HostArray, require_extra
from ...core.fitting.groups import join
from ...core.inference import bounded
from ...core.inference.estimates import Estimate
from ...core.inference.methods.auto import MethodName
from ...core.inference.methods.base import Method, UnsupportedError
from ...inputs.arguments.options import choice
from ...inputs.formulas.formula import NO_FEATURE
from ...inputs.values.header import Header
from ..fitted import Fitted

FrameName: TypeAlias = Literal["pandas", "polars", "pyarrow"]


class Tests(NamedTuple):
    """The method behind a table's tests."""

    method: Method
    refusal: str | None
    """Why there are no tests, if the method cannot honour the fit's covariance."""

    @classmethod
    def of(cls, result: Fitted, name: MethodName) -> "Tests":
        try:
            return cls(result._method(name).resolved(result._inference), None)
        except UnsupportedError as error:
            method = result._named_method(name).resolved(result._inference)
            if method.uses_covariance:
                raise
            return cls(method, str(error))

    def estimate(self, result: Fitted) -> Estimate:
        if self.refusal is None:
            return self.method.parameters(result._inference)
        missing = result._inference.parameters(result._state.coef) * np.nan
        return Estimate(missing, missing, missing)


def estimate_columns(
    ridge: Array, errors: Array, estimate: Estimate, bounds: Array
) -> dict[str, Array]:
    """The numeric columns of a table, given the ridge estimates, their errors and intervals."""
    return {
        "coefficient": ridge,
        "std_error": errors,
        "estimate": estimate.centre,
        "estimate_std_error": estimate.scale,
        "t": estimate.t_statistics(),
        "p_value": estimate.p_values(),
        "lower": bounds[..., 0],
        "upper": bounds[..., 1],
    }


def term_columns(result: Fitted, tail: Array, tests: Tests) -> dict[str, HostArray]:
    """Host arrays of shape (alphas, targets, terms). `tail` is one minus the intervals' level."""
    inference, library, model = result._inference, result._library, result._state
    ridge, estimate = inference.parameters(model.coef), tests.estimate(result)
    bounds = bounded.intervals(inference, estimate, tail)
    columns = estimate_columns(ridge, bounded.standard_errors(inference), estimate, bounds)
    ok = True if model.ok is None else library.to_host(model.ok)

    def on_host(values: Array) -> HostArray:
        filled = np.where(ok, np.broadcast_to(library.to_host(values), ridge.shape), np.nan)
        return np.moveaxis(filled[listed(result)], 0, -1)

    return {name: on_host(values) for name, values in columns.items()}


def term_names(result: Fitted) -> tuple[str, ...]:
    return ("intercept", *result.feature_names)[listed(result)]


def one_target(result: Fitted, j: int) -> Fitted:
    """The result for target `j`, with a decomposition that the other targets share."""
    if not result._state.groups:
        with result._library.scope():
            result._inference.factorization()
    return result.target(j) if result._state.coef.shape[1] > 1 else result


def target_name(result: Fitted, j: int) -> str:
    """The name of target `j`: its column's, or the left of the formula. It is "" if it has none."""
    header, formula = result._layout.header, result._layout.formula
    if header.has_targets:
        return header.target_names[j] if header.target_names else ""
    if formula is not None and len(formula.response) == 1:
        return ":".join(text for text, _ in formula.response[0])
    return header.response or ""


def listed(result: Fitted) -> slice:
    """The parameters that have a row: not an intercept that is absent, nor the zeros of `y ~ 1`."""
    empty = result._layout.header.names == (NO_FEATURE,)
    return slice(1 - result.fit_intercept, 1 if empty else None)


def frame_kind(frame: str | None, header: Header, what: str = "coef_table") -> str:
    """The library for a table: by default that of X, or pandas."""
    frames = get_args(FrameName)
    frame = choice(frame or (header.frame if header.frame in frames else "pandas"), "frame", frames)
    require_extra(frame, frame, what)
    return frame


def target_keys(header: Header, k: int) -> dict[str, HostArray]:
    """A table's column of targets, as (k, 1), or nothing if y had no target axis."""
    if not header.has_targets:
        return {}
    return {"target": np.array(header.target_names or range(k))[:, None]}


def long_frame(columns: dict[str, HostArray], shape: tuple[int, ...], frame: str) -> Any:
    """A data frame with a row for each entry of `shape`, to which the columns broadcast."""
    import narwhals as nw

    flat = {name: np.broadcast_to(x, shape).flatten() for name, x in columns.items()}
    return nw.from_dict(flat, backend=frame).to_native()  # type: ignore[arg-type]


def coefficient_table(result: Fitted, tail: Array, method: MethodName, frame: str | None) -> Any:
    header = result._layout.header
    frame = frame_kind(frame, header)
    if not result._is_concrete:
        raise TypeError(
            "coef_table needs one result with values; call it outside jit, on result[i]"
        )
    parts = [term_columns(own, tail, Tests.of(own, method)) for own in result._groups()]
    columns = parts[0]
    if len(parts) > 1:
        members = result._layout.members
        columns = {key: np.asarray(join([x[key] for x in parts], members, 1)) for key in columns}
    shape = columns["coefficient"].shape
    keys = target_keys(header, shape[1]) | {"term": np.array(term_names(result))}
    if result._layout.has_alphas:
        keys = {"alpha": result._library.to_host(result._state.alpha)[..., None]} | keys
    return long_frame(keys | columns, shape, frame)
