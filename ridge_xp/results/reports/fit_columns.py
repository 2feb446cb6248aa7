"""One fit's part of a table of several: its estimates, standard errors, stars and facts."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..._backend import Array, HostArray
from ...core.inference.methods.auto import MethodName
from ..fitted import Fitted
from .coefficients import Tests, term_columns, term_names
from .notes import constant_terms, df_range, held_names, untested
from .report import number

MOST_DIGITS = 10
"""A number that needs more, before or after the point, is written with an exponent."""


class Style(NamedTuple):
    labels: Mapping[str, str]
    stars: Sequence[float]
    """The levels, from the largest down."""
    decimals: int | None

    def label(self, name: str) -> str:
        return self.labels.get(name, name)


class FitColumns(NamedTuple):
    header: list[str]
    """Two names if the ridge coefficients stand beside the tested estimates, and else one."""
    cells: list[list[str]]
    """Two rows for each term: the estimates, and then the standard error."""
    tests: Tests
    facts: dict[str, str]
    """Those of the tests."""
    notes: list[str]


def row_names(result: Fitted) -> tuple[str, ...]:
    """The fit's terms, with the intercept told apart from a column of that name."""
    names = term_names(result)
    return ("(intercept)", *names[1:]) if names.count("intercept") > 1 else names


def fit_columns(result: Fitted, kept: list[str], method: MethodName, style: Style) -> FitColumns:
    """`kept` names the table's rows, some of which this fit may lack."""
    tests, names = Tests.of(result, method), row_names(result)
    place = {name: j for j, name in enumerate(names)}
    own = [place[name] for name in kept if name in place]
    columns = term_columns(result, result._library.zeros() + 0.05, tests)
    ridge, estimate, error, t, p = (
        columns[key].ravel()
        for key in ("coefficient", "estimate", "estimate_std_error", "t", "p_value")
    )

    def written(values: HostArray, j: int) -> str:
        scale = abs(ridge[j] if np.isnan(p[j]) else error[j] or estimate[j])
        return _rounded(values[j], scale, style.decimals)

    # One column serves if no digit would tell the two apart.
    apart = any(written(ridge, j) != written(estimate, j) for j in own if not np.isnan(p[j]))
    cells, absent = [], constant_terms(result)
    for j in map(place.get, kept):
        if j is None:
            pair = [["", ""], ["", ""]]
        elif np.isnan(p[j]) and absent[j]:
            pair = [["n/a", "n/a"], ["", ""]]
        elif np.isnan(p[j]):
            pair = [[written(ridge, j), "n/a" if apart else written(ridge, j)], ["", "(n/a)"]]
        else:
            tested = written(estimate, j) + "*" * sum(bool(p[j] < x) for x in style.stars)
            pair = [[written(ridge, j), tested], ["", f"({written(error, j)})"]]
        cells += [row if apart else row[1:] for row in pair]
    if tests.refusal is not None:
        return FitColumns(["ridge"], cells, tests, {}, [f"No tests: {tests.refusal}."])

    # Such as "CR1, 545 clusters by firm" or "HAC, 4 lags".
    covariance = result._layout.covariance if tests.method.uses_covariance else "classic"
    kind, _, detail = covariance.partition(", ")
    detail, _, by = detail.partition(" by ")
    count, _, unit = detail.rpartition(" ")
    facts = {
        "Tests": tests.method.name,
        "Test df": df_range(result, tests, t, own),
        "Covariance": kind.removeprefix("cluster "),
        "Clustered by": " and ".join(map(style.label, by.split(" and "))),
        "Clusters": "",  # Next to their name, whichever fit comes first.
        unit.capitalize(): count,
    }
    labels = [*map(style.label, names)]
    notes = untested(result, tests, t, own, labels)
    if result._state.penalty.bounds is not None:
        held = held_names(result, own, labels)
        notes.append("Tests ignore the bounds" + (f". At a bound: {held}." if held else "."))
    return FitColumns(
        ["ridge", tests.method.name] if apart else ["estimate"], cells, tests, facts, notes
    )


def fit_facts(result: Fitted) -> dict[str, str]:
    """Those of the ridge fit, whatever the tests."""

    def value(values: Array) -> float:
        return float(result._library.to_host(values).item())

    within = _rounded(value(result.r_squared_within), 1, 3) if result._layout.absorbed else ""
    return {
        "Rows": f"{result.n_samples:,}",
        "R-squared": _rounded(value(result.r_squared), 1, 3),
        "Within R-squared": within,
        "alpha": "by band" if result._layout.bands else number(value(result.alpha), 4),
        "edf": _rounded(value(result.edf), 1, 1),
    }


def _rounded(value: float, scale: float, decimals: int | None) -> str:
    """By default to 3 decimals, or to those that give `scale` two to four significant digits."""
    if not math.isfinite(value):
        return number(value)
    if decimals is None:
        power = math.floor(math.log10(scale)) if 0 < scale < math.inf else 0
        decimals = max(min(3, 3 - power), 1 - power, 0)
        if decimals > MOST_DIGITS or abs(value) >= 10**MOST_DIGITS:
            digits = math.floor(math.log10(abs(value) or scale)) - power + 2
            return f"{value:.{min(max(digits, 2), MOST_DIGITS)}e}"
    return f"{value:z,.{decimals}f}"
