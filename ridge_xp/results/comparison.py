"""`table`: several fits side by side."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from numbers import Integral, Real
from typing import NamedTuple, Protocol, TypeAlias

from ..core.inference.methods.auto import MethodName
from ..core.inference.methods.sampling import DEBIASED
from .fitted import Fitted
from .reports.coefficients import one_target, target_name
from .reports.fit_columns import FitColumns, Style, fit_columns, fit_facts, row_names
from .reports.report import Section, Summary
from .reports.wanted import Names, Wanted, term_members
from .result import RidgeResult
from .selection import Selection

MOST_FITS = 50


class HasResult(Protocol):
    @property
    def result_(self) -> RidgeResult: ...


ResultLike: TypeAlias = RidgeResult | Selection | HasResult


class _Fit(NamedTuple):
    """One target at one alpha."""

    heading: str
    target: str
    result: Fitted


def table(
    models: ResultLike | Iterable[ResultLike] | Mapping[str, ResultLike],
    *,
    keep: Names | None = None,
    drop: Names | None = None,
    labels: Mapping[str, str] | None = None,
    method: MethodName = "auto",
    stars: Sequence[float] = (0.05, 0.01, 0.001),
    decimals: int | None = None,
) -> Summary:
    """Several fits side by side, to print or to convert to LaTeX, Markdown or HTML.

    `models` is a list of results, selections or fitted estimators, or a dict of them by heading.
    Each target of a model, and each alpha of a path, is a fit of its own.

    A standard error and its stars always belong to the estimate above it, which is the one that
    `method` tests. Where the ridge coefficients differ from those estimates, they get a column
    of their own, with no stars.

    `keep` and `drop` take names of columns or of a formula's terms, and `re.compile` patterns.
    Rows come in the order of `keep`. `labels` maps names to the text to show in their place.
    A p-value gets a star for each of the levels in `stars` that it is below. `decimals` is by
    default 3, or what gives the standard error two to four significant digits.
    """
    style = _read_style(labels, stars, decimals)
    fits = list(islice(_fits(models), MOST_FITS + 1))
    if not 0 < len(fits) <= MOST_FITS:
        raise ValueError(
            f"models has {f'over {MOST_FITS}' if fits else 'no'} fits, counting each target and "
            f"alpha; pass 1 to {MOST_FITS}, or use coef_table for a data frame of any size"
        )
    results = [fit.result for fit in fits]
    names, terms = list(dict.fromkeys(chain(*map(row_names, results)))), term_members(*results)
    kept = [names[j] for j in Wanted(keep, drop).positions(names, terms)]
    parts = []
    for result in results:
        with result._library.scope():
            parts.append(fit_columns(result, kept, method, style))

    stubs = chain.from_iterable((style.label(name), "") for name in kept)
    rows = [[stub, *chain(*(part.cells[i] for part in parts))] for i, stub in enumerate(stubs)]
    widths, shown = [len(part.header) for part in parts], set(kept)
    hidden = [term for term, own in terms.items() if len(own) > 1 and shown.isdisjoint(own)]
    sets = {own.name for result in results for own in result._layout.absorbed}
    footer = [
        *_fact_rows([{"Target": style.label(fit.target)} for fit in fits], widths),
        *_fact_rows([_controls(result, hidden, sets, style) for result in results], widths, "no"),
        *_fact_rows([*map(fit_facts, results)], widths),
        *_fact_rows([part.facts for part in parts], widths, last=True),
    ]
    headings = [fit.heading or f"({i + 1})" for i, fit in enumerate(fits)]
    header, spans = ["", *headings], []
    if max(widths) > 1:
        header = ["", *chain(*(part.header for part in parts))]
        spans = [("", 1), *zip(headings, widths, strict=True)]
    notes = _notes(parts, headings, style.stars)
    if len(kept) < len(names):
        notes.append(f"Not shown: {len(names) - len(kept):,} of {len(names):,} coefficients.")
    return Summary([Section("", (), header, rows, spans, notes, footer)])


def _read_style(labels: object, stars: object, decimals: int | None) -> Style:
    if not isinstance(labels, Mapping | None):
        raise TypeError(f"labels is a {type(labels).__name__}; pass a dict from name to text")
    levels = list(stars) if isinstance(stars, Iterable) else [1]
    if not all(isinstance(x, Real) and 0 < float(x) < 1 for x in levels):
        raise ValueError(f"stars is {stars!r}; pass levels such as (0.1, 0.05, 0.01), or ()")
    if decimals is not None and not (isinstance(decimals, Integral) and 0 <= decimals <= 17):
        raise ValueError(f"decimals is {decimals!r}; pass a whole number from 0 to 17, or None")
    return Style(
        {str(name): str(text) for name, text in (labels or {}).items()},
        sorted(set(map(float, levels)), reverse=True),
        None if decimals is None else int(decimals),
    )


def result_of(model: object) -> object:
    """The result within a selection or a fitted estimator. Anything else passes through."""
    return model.best if isinstance(model, Selection) else getattr(model, "result_", model)


def require_regression(model: object, name: str) -> None:
    """Refuse a classifier, whose targets of −1 and 1 support no tests or intervals."""
    if hasattr(model, "classes_"):
        raise TypeError(
            f"{name} has a {type(model).__name__}, but a classifier has no tests or intervals; "
            "read its coef_ instead"
        )


def _fits(models: object) -> Iterator[_Fit]:
    if isinstance(models, Mapping):
        named = ((str(heading), model) for heading, model in models.items())
    else:
        if isinstance(models, RidgeResult) or not isinstance(models, Iterable):
            models = [models]
        named = (("", model) for model in models)
    for heading, model in named:
        require_regression(model, "models")
        if hasattr(model, "fit") and not hasattr(model, "n_features_in_"):
            raise TypeError(f"models has a {type(model).__name__} that is not fitted; call fit")
        result = result_of(model)
        if not isinstance(result, RidgeResult):
            raise TypeError(
                f"models has a {type(model).__name__}, which holds no RidgeResult; pass results "
                "of rx.fit, rx.path or rx.select, or a fitted Ridge or RidgeCV"
            )
        if result._library.is_traced(result._state):
            raise TypeError("table needs values; return the results from the traced function first")
        if result._is_sequence:
            yield from (fit._replace(heading=heading) for fit in _fits(iter(result)))
            continue
        for j in range(result._state.coef.shape[1]):
            name = target_name(result, j) or f"y{j}" * result._layout.header.has_targets
            yield _Fit(heading, name, one_target(result, j))


def _controls(result: Fitted, hidden: list[str], sets: set[str], style: Style) -> dict[str, str]:
    """What the fit allows for that has no rows: fixed effects, and `hidden` terms of a formula.

    The dummies of a least-squares fit are fixed effects too, if other fits absorb those `sets`.
    """
    terms, absorbed = term_members(result), [own.name for own in result._layout.absorbed]
    own = [term for term in hidden if term in terms]
    if not result._library.to_host(result._state.alpha).any():
        dummies = {term: name for name in sets for term in (name, f"C({name})")}
        absorbed += [dummies[term] for term in own if term in dummies]
        own = [term for term in own if term not in dummies]
    names = [f"Fixed effects: {style.label(name)}" for name in absorbed]
    return dict.fromkeys([*names, *map(style.label, own)], "yes")


def _fact_rows(
    facts: list[dict[str, str]], widths: list[int], absent: str = "", last: bool = False
) -> Iterator[list[str]]:
    """A row for each fact that any fit has, in the first or the `last` of that fit's columns."""
    for key in dict.fromkeys(chain(*facts)):
        if not any(own.get(key) for own in facts):
            continue
        cells = (
            [own.get(key, absent), *[""] * (width - 1)][:: -1 if last else 1]
            for own, width in zip(facts, widths, strict=True)
        )
        yield [key, *chain(*cells)]


def _notes(parts: list[FitColumns], headings: list[str], stars: Sequence[float]) -> list[str]:
    methods = dict.fromkeys(part.tests.method for part in parts if part.tests.refusal is None)
    notes = ["Standard errors are in parentheses."] if methods else []
    if methods and stars:
        key = ", ".join(f"{'*' * (i + 1)} p < {level:g}" for i, level in enumerate(stars))
        notes.append(f"Two-sided t tests: {key}.")
    if any(len(part.header) > 1 for part in parts):
        notes.append(
            "Ridge coefficients are shrunk, so the tests are of the estimates beside them."
        )
    debiased = "Debiased estimates have no shrinkage: they are those of least squares."
    notes += [debiased if method is DEBIASED else method.note for method in methods]
    owners: dict[str, list[str]] = {}
    for heading, part in zip(headings, parts, strict=True):
        for note in part.notes:
            owners.setdefault(note, []).append(heading)
    return notes + [f"In {', '.join(own)}, {x[0].lower()}{x[1:]}" for x, own in owners.items()]
