"""The regression table."""

from collections.abc import Sequence

import numpy as np

from ..._backend import Array, HostArray
from ...core.inference import bounded, support
from ...core.inference.methods.auto import MethodName
from ...core.inference.methods.sampling import DEBIASED
from ..fitted import Fitted
from .coefficients import Tests, listed, one_target, term_columns, term_names
from .report import Section, Summary, gap_row, number, shown
from .wanted import Wanted, term_members

MOST_NAMES = 5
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
        if result._batched or result._layout.has_alphas:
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
    rows = [
        gap_row(len(names) - 20, 2) if j is None else [names[j], number(coef[0, j])]
        for j in shown(len(names), 20)
    ]
    notes = ["summary() adds standard errors and tests."]
    return Summary([Section(repr(result), (), ["", "coef"], rows, notes=notes)])


def _flat(result: Fitted, values: Array) -> HostArray:
    return result._library.to_host(values).ravel()


def _path(result: Fitted, title: str, max_rows: int | None) -> Section:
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
    half = float(_flat(result, tail)[0]) / 2
    header = ["", "coef", "std err", "estimate", "std err", "t", "p-value"]
    header += [f"[{half:.4g}", f"{1 - half:.4g}]"]
    spans, (facts, notes) = [("", 1), ("ridge", 2)], _facts(result, tests)
    if tests.refusal is None:
        spans.append((f"{tests.method.name}, df = {df_range(result, tests, columns[4], kept)}", 6))
        notes = [tests.method.note, *untested(result, tests, columns[4], kept, names), *notes]
    else:
        header, columns, notes = header[:3], columns[:2], [f"No tests: {tests.refusal}."]
    notes += bound_notes(result, terms, kept, names)
    columns = [values[kept] for values in columns]
    rows = [
        gap_row(len(kept) - (max_rows or 0), len(header))
        if j is None
        else [
            names[kept[j]],
            *(number(c[j], d) for c, d in zip(columns, (5, 4, 5, 4, 4, 3, 5, 5), strict=False)),
        ]
        for j in shown(len(kept), max_rows)
    ]
    if len(kept) < len(names):
        notes.append(f"Not shown: {len(names) - len(kept):,} of {len(names):,} coefficients.")
    return Section(title, facts, header, rows, spans, notes)


def df_range(result: Fitted, tests: Tests, t: HostArray, kept: list[int]) -> str:
    """The degrees of freedom of the `kept` terms that have a test, as one number or a range."""
    df = _flat(result, tests.estimate(result).df)
    if len(df) > 1 and not np.isnan(t[kept]).all():
        df = df[listed(result)][kept][~np.isnan(t[kept])]
    if df.min() == df.max():
        return number(df[0], 6)
    return f"{number(df.min(), 4)} to {number(df.max(), 4)}"


def constant_terms(result: Fitted) -> HostArray:
    """Whether each term's column is constant, or absorbed by the fixed effects."""
    moments = result._inference.moments()
    sizes = result._library.xp.concat([moments.intercept[None], moments.norms])
    return np.asarray(_flat(result, sizes)[listed(result)] == 0)


def untested(
    result: Fitted, tests: Tests, t: HostArray, kept: list[int], labels: Sequence[str]
) -> list[str]:
    """A note for each reason why some of the `kept` terms have no test."""
    fit, names, notes = result._inference, np.array(labels), []
    left = np.isnan(t) & np.isin(np.arange(len(t)), kept)

    def of_terms(mask: Array | None) -> HostArray | bool:
        return False if mask is None else _flat(result, mask)[listed(result)]

    absorbed = result._layout.absorbed
    for mask, reason in (
        (of_terms(support.excluded_parameters(fit)), "held at 0"),
        (
            constant_terms(result),
            "absorbed by the fixed effects" if absorbed else "the column is constant",
        ),
        (
            of_terms(support.inestimable_parameters(fit, tests.method.with_prior)),
            "not estimable, since other columns are collinear with it",
        ),
        (
            of_terms(support.parameters_on_one_cluster(fit)),
            "not estimable if one of the clusters is left out",
        ),
    ):
        own = left & mask
        if own.any():
            notes.append(f"No test of {_some(names[own])}: {reason}.")
        left = left & ~own
    return notes


def bound_notes(
    result: Fitted, columns: dict[str, HostArray], kept: list[int], labels: Sequence[str]
) -> list[str]:
    """What the bounds do to the `kept` terms of one fit, whose `term_columns` are given."""
    if result._state.penalty.bounds is None:
        return []
    names, held = np.array(labels)[kept], held_names(result, kept, labels)
    rejected = (np.isnan(columns["lower"]) & ~np.isnan(columns["t"])).ravel()[kept]
    notes = ["Tests ignore the bounds, and intervals are cut to them."]
    if held:
        notes.append(f"At a bound, and so with no ridge std err: {held}.")
    if rejected.any():
        notes.append(
            f"The data reject the bound on {_some(names[rejected])}: its interval is outside."
        )
    return notes


def held_names(result: Fitted, kept: list[int], labels: Sequence[str]) -> str:
    """Some of the `kept` terms whose coefficients are at a bound, or "" if none is."""
    held = _flat(result, bounded.held(result._inference))[listed(result)][kept]
    return _some(np.array(labels)[kept][held])


def _some(names: HostArray) -> str:
    more = f" and {len(names) - MOST_NAMES:,} more" if len(names) > MOST_NAMES else ""
    return ", ".join(names[:MOST_NAMES]) + more


def _facts(result: Fitted, tests: Tests) -> tuple[list[tuple[str, str]], list[str]]:
    """The facts above the table, and notes on any that are left out."""

    def value(values: Array, digits: int = 6) -> str:
        return number(_flat(result, values)[0], digits)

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
    if not np.isnan(_flat(result, test.statistic)[0]):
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
    values = _flat(result, inference.factorization().spectrum.eigenvalues).astype(float)
    alpha = float(_flat(result, result._state.alpha)[0])
    if result._layout.bands is not None:  # Those that are off have filter factors of a rounding.
        values = values * (values > 4 * alpha * result._library.eps(result._library.max_float))
    if not values.any():
        return "n/a"
    least = 0.0 if inference.is_singular() else values[values > 0].min()
    with np.errstate(divide="ignore"):
        plain, ridge = (np.divide(values.max() + a, least + a) for a in (0.0, alpha))
    return f"{plain:.3g} (ridge: {ridge:.3g})"
