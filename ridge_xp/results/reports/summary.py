"""The regression table of one fit or one path."""

import numpy as np

from ..._backend import Array
from ...core.inference.methods.auto import MethodName
from ...core.inference.methods.sampling import DEBIASED
from ..fitted import Fitted
from .coefficients import Tests, one_target, term_columns, term_names
from .notes import bound_notes, df_range, flat, untested
from .report import Section, Summary, abridged, number
from .wanted import Wanted, term_members

MOST_TARGETS = 10


def summarise(
    result: Fitted, tail: Array, method: MethodName, max_rows: int | None, wanted: Wanted
) -> Summary:
    if result._library.is_traced(result._state):
        raise TypeError("summary needs values; return the result from the traced function first")
    k = result._state.coef.shape[-2]
    sections = []
    for j in range(min(k, MOST_TARGETS)):
        header, title = result._layout.header, "Ridge regression"
        if header.has_targets:
            title += f", target {header.target_names[j] if header.target_names else j}"
        if result._is_sequence:
            if wanted.is_given:
                raise ValueError(
                    "keep and drop choose coefficients, but the summary of a path lists alphas; "
                    "use result[i].summary, or rx.table(result)"
                )
            sections.append(_path(result.target(j), title, max_rows))
        else:
            sections.append(_fit(one_target(result, j), title, tail, method, max_rows, wanted))
    if k > MOST_TARGETS:
        note = f"{k - MOST_TARGETS:,} more targets: use target(j).summary()."
        sections[-1] = sections[-1]._replace(notes=[*sections[-1].notes, note])
    return Summary(sections)


def overview(result: Fitted) -> Summary:
    """The first and last coefficients, with nothing that takes time to compute."""
    if result._library.is_traced(result._state):
        return Summary([Section(repr(result))])
    coef = result._library.to_host(result._state.coef).reshape(-1, result.n_features)
    if len(coef) > 1:
        return Summary([Section(repr(result), notes=["summary() shows the fits."])])
    names = result.feature_names
    rows = abridged(len(names), 20, 2, lambda j: [names[j], number(coef[0, j])])
    notes = ["summary() adds standard errors and tests."]
    return Summary([Section(repr(result), (), ["", "coef"], rows, notes=notes)])


def _path(result: Fitted, title: str, max_rows: int | None) -> Section:
    header = ["", "alpha", "edf", "R-squared", "mse"]
    columns = [flat(result, x) for x in (result.alpha, result.edf, result.r_squared, result.mse)]
    rows = abridged(
        len(columns[0]), max_rows, 5, lambda i: [str(i), *(number(c[i]) for c in columns)]
    )
    facts = [
        ("Rows", f"{int(result._library.to_host(result._state.moments.n).max()):,}"),
        ("Features", f"{result.n_features:,}"),
        *_effects(result).items(),
        ("Solver", result.solver),
        ("Backend", str(result._library)),
    ]
    notes = ["Use result[i].summary() for the coefficients at one alpha."]
    return Section(f"{title}: alpha path", facts, header, rows, notes=notes)


def _fit(
    result: Fitted, title: str, tail: Array, name: MethodName, max_rows: int | None, wanted: Wanted
) -> Section:
    tests, names = Tests.of(result, name), term_names(result)
    terms = term_columns(result, tail, tests)
    columns = [values.ravel() for values in terms.values()]
    kept = wanted.positions(names, term_members(result))
    half = float(flat(result, tail)[0]) / 2
    header = ["", "coef", "std err", "estimate", "std err", "t", "p-value"]
    header += [f"[{half:.4g}", f"{1 - half:.4g}]"]
    spans, (facts, notes) = [("", 1), ("ridge", 2)], _facts(result, tests)
    if tests.refusal is None:
        spans.append((f"{tests.method.name}, df = {df_range(result, tests, columns[4], kept)}", 6))
        notes = [tests.method.note, *untested(result, tests, columns[4], kept, names), *notes]
    else:
        header, columns, notes = header[:3], columns[:2], [f"No tests: {tests.refusal}."]
    notes += bound_notes(result, terms, kept, names)

    def row(i: int) -> list[str]:
        values = (column[kept[i]] for column in columns)
        return [names[kept[i]], *map(number, values, (5, 4, 5, 4, 4, 3, 5, 5))]

    rows = abridged(len(kept), max_rows, len(header), row)
    if len(kept) < len(names):
        notes.append(f"Not shown: {len(names) - len(kept):,} of {len(names):,} coefficients.")
    return Section(title, facts, header, rows, spans, notes)


def _facts(result: Fitted, tests: Tests) -> tuple[list[tuple[str, str]], list[str]]:
    """The facts above the table, and notes on any that are left out."""

    def value(values: Array, digits: int = 6) -> str:
        return number(flat(result, values)[0], digits)

    model = result._state
    facts = {
        "Rows": f"{result.n_samples:,}",
        "Features": f"{result.n_features:,}",
        **_effects(result),
        "alpha": value(result.alpha),
        "edf": value(result.edf),
        "Residual df": value(result.df_residual),
        "R-squared": value(result.r_squared),
        "Adj. R-squared": value(result.r_squared_adj),
        **({"Within R-squared": value(result.r_squared_within)} if result._layout.absorbed else {}),
        "mse": value(result.mse),
        "Condition number": _conditioning(result),
        "Covariance": result._layout.covariance,
        "Solver": result.solver,
        "Backend": str(result._library),
    }
    if tests.refusal is not None:
        return [*facts.items()], []
    if model.sigma2 is not None and not tests.method.uses_covariance:
        del facts["Covariance"]
        return [*facts.items()], [
            "These tests estimate the noise. Only the ridge std err takes it as known."
        ]
    test, notes = DEBIASED.overall(result._inference), []
    if not np.isnan(flat(result, test.statistic)[0]):
        facts[
            f"Overall F({value(test.rank)}, {value(test.df, 10 if model.sandwich is None else 6)})"
        ] = value(test.statistic, 5)
        facts["Overall p-value"] = value(test.p_value(), 3)
    elif model.sandwich is not None:
        notes = [
            "No overall test: there are too few clusters or periods to test all slopes at once."
        ]
    return [*facts.items()], notes


def _effects(result: Fitted) -> dict[str, str]:
    return {
        f"Fixed effects: {x.name}": f"{len(x.levels):,} levels" for x in result._layout.absorbed
    }


def _conditioning(result: Fitted) -> str:
    """Of the penalised part of X'X, and in brackets with the penalty added."""
    inference = result._inference
    values = flat(result, inference.factorization().spectrum.eigenvalues).astype(float)
    alpha = float(flat(result, result._state.alpha)[0])
    if result._layout.bands is not None:  # Those that are off have filter factors of a rounding.
        values = values * (values > 4 * alpha * result._library.eps(result._library.max_float))
    if not values.any():
        return "n/a"
    least = 0.0 if inference.is_singular() else values[values > 0].min()
    with np.errstate(divide="ignore"):
        plain, ridge = (np.divide(values.max() + a, least + a) for a in (0.0, alpha))
    return f"{plain:.3g} (ridge: {ridge:.3g})"
