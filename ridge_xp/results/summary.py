"""The regression table."""

from typing import Any

import numpy as np

from ..core.inference import wald
from .fitted import Fitted
from .report import Section, Summary, gap_row, number, shown
from .table import resolved, term_columns, term_names

MOST_TARGETS = 10


def summarise(result: Any, level: float, method: str, max_rows: int | None) -> Summary:
    """`result` is a `RidgeResult`."""
    if result._library.is_traced(result._state):
        raise TypeError("summary needs values; return the result from the traced function first")
    k = result._state.coef.shape[-2]
    sections = []
    for j in range(min(k, MOST_TARGETS)):
        header, title = result._layout.header, "Ridge regression"
        if header.has_targets:
            title += f", target {header.target_names[j] if header.target_names else j}"
        if result._batched or result._layout.has_alphas:
            sections.append(_path(result.target(j), title, max_rows))
        else:
            result._inference.factorization()  # Decomposed once, for all targets.
            sections.append(
                _fit(result.target(j) if k > 1 else result, title, level, method, max_rows)
            )
    if k > MOST_TARGETS:
        note = f"{k - MOST_TARGETS:,} more targets: use target(j).summary()."
        sections[-1] = sections[-1]._replace(notes=[*sections[-1].notes, note])
    return Summary(sections)


def overview(result: Any) -> Summary:
    """The first and last coefficients, with nothing that takes time to compute."""
    if result._library.is_traced(result._state):
        return Summary([Section(repr(result))])
    coef = result._library.to_host(result._state.coef).reshape(-1, result.n_features)
    if len(coef) > 1:
        return Summary([Section(repr(result), notes=["summary() shows the fits."])])
    names = result.feature_names
    rows = [
        gap_row(len(names) - 20, 2) if j is None else [names[j], number(coef[0, j])]
        for j in shown(len(names), 20)
    ]
    notes = ["summary() adds standard errors and tests."]
    return Summary([Section(repr(result), (), ["", "coef"], rows, notes=notes)])


def _flat(result: Fitted, values: Any) -> Any:
    return result._library.to_host(values).ravel()


def _path(result: Any, title: str, max_rows: int | None) -> Section:
    header = ["", "alpha", "edf", "R-squared", "mse"]
    columns = [_flat(result, x) for x in (result.alpha, result.edf, result.r_squared, result.mse)]
    count = len(columns[0])
    rows = [
        gap_row(count - (max_rows or 0), 5)
        if i is None
        else [str(i), *(number(c[i]) for c in columns)]
        for i in shown(count, max_rows)
    ]
    facts = [
        ("Rows", f"{int(result._library.to_host(result._state.moments.n).max()):,}"),
        ("Features", f"{result.n_features:,}"),
        ("Solver", result.solver),
        ("Backend", str(result._library)),
    ]
    notes = ["Use result[i].summary() for the coefficients at one alpha."]
    return Section(f"{title}: alpha path", facts, header, rows, notes=notes)


def _fit(result: Any, title: str, level: float, name: str, max_rows: int | None) -> Section:
    method = resolved(result, name)
    columns = [values.ravel() for values in term_columns(result, level, method).values()]
    names, digits = term_names(result), (5, 4, 5, 4, 4, 3, 5, 5)
    rows = [
        gap_row(len(names) - (max_rows or 0), 9)
        if j is None
        else [names[j], *(number(c[j], d) for c, d in zip(columns, digits, strict=True))]
        for j in shown(len(names), max_rows)
    ]
    tails = (f"[{level / 2:.4g}", f"{1 - level / 2:.4g}]")
    header = ["", "coef", "std err", "estimate", "std err", "t", "p-value", *tails]
    df = number(_flat(result, method.parameters(result._inference).df)[0], 6)
    spans = [("", 1), ("ridge", 2), (f"{method.name}, df = {df}", 6)]
    return Section(title, _facts(result), header, rows, spans, [method.note])


def _facts(result: Any) -> list[tuple[str, str]]:
    def value(values: Any, digits: int = 6) -> str:
        return number(_flat(result, values)[0], digits)

    inference = result._inference
    facts = [
        ("Rows", f"{result.n_samples:,}"),
        ("Features", f"{result.n_features:,}"),
        ("alpha", value(result.alpha)),
        ("edf", value(result.edf)),
        ("Residual df", value(result.df_residual)),
        ("R-squared", value(result.r_squared)),
        ("Adj. R-squared", value(result.r_squared_adj)),
        ("mse", value(result.mse)),
        ("Condition number", _conditioning(result)),
        ("Covariance", result._layout.covariance),
        ("Solver", result.solver),
        ("Backend", str(result._library)),
    ]
    test = wald.test_slopes(inference)
    if not np.isnan(_flat(result, test.statistic)[0]):
        label = f"Overall F({value(test.rank)}, {value(test.df, 10)})"
        facts += [(label, value(test.statistic, 5)), ("Overall p-value", value(test.p_value, 3))]
    return facts


def _conditioning(result: Fitted) -> str:
    """Of the penalised part of X'X, and in brackets with the penalty added."""
    inference = result._inference
    values = _flat(result, inference.factorization().spectrum.eigenvalues).astype(float)
    if not values.any():
        return "n/a"
    least = 0.0 if inference.is_singular() else values[values > 0].min()
    alpha = float(_flat(result, result._state.alpha)[0])
    with np.errstate(divide="ignore"):
        plain, ridge = (np.divide(values.max() + a, least + a) for a in (0.0, alpha))
    return f"{plain:.3g} (ridge: {ridge:.3g})"
