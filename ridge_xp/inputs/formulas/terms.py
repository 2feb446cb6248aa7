"""The text of a formula as lists of terms.

formulaic expands operators such as `*` and `.`. It sees only placeholders for the factors, since it
would evaluate parts of an expression, and would confuse a column named "1" with the intercept.
"""

import ast
import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from ..._backend import require_extra
from .expressions import compile_factor
from .syntax import parse

Factor = tuple[str, str]
"""Its text and its kind, as `compile_factor` takes them."""
Terms = list[list[Factor]]


class Sides(NamedTuple):
    response: Terms
    terms: Terms
    intercept: bool
    absorbed: list[list[str]]
    """For each set of fixed effects, the columns whose combinations are its levels."""


def read_terms(text: str, columns: Sequence[str], reserved: Collection[str] = ()) -> Sides:
    """`.` stands for the data's `columns`, less the response, the effects and the `reserved`."""
    tokens, absorbed = read_tokens(text, columns), []
    if "|" in tokens:
        bar = tokens.index("|")
        tokens, absorbed = tokens[:bar], _absorbed_sets(tokens[bar + 1 :], text)
    from formulaic import Formula, SimpleFormula
    from formulaic.errors import FormulaicError

    left = tokens[: next((i for i, x in enumerate(tokens) if str(x).startswith("~")), 0)]
    used = columns_of([[x for x in left if isinstance(x, tuple)]])
    used |= {*reserved, *(name for names in absorbed for name in names)}
    rest = [(name, "lookup") for name in columns if name not in used]
    factors = dict.fromkeys([x for x in tokens if isinstance(x, tuple)] + rest)
    alias = {factor: f"f{i}" for i, factor in enumerate(factors)}
    source = " ".join(alias[x] if isinstance(x, tuple) else x for x in tokens)
    context = {"__formulaic_variables_available__": [alias[x] for x in rest]}
    try:
        parsed = Formula.from_spec(source, context=context)
    except FormulaicError as error:
        raise _unreadable(text, error) from None
    sides = [getattr(parsed, "lhs", SimpleFormula([])), getattr(parsed, "rhs", parsed)]
    if "~" not in source or not all(isinstance(side, SimpleFormula) for side in sides):
        raise ValueError(f"formula is {text!r}; write it as 'y ~ x + C(group)'")
    named = {name: factor for factor, name in alias.items()}
    response, right = (
        [[named.get(x.expr, (x.expr, "literal")) for x in term.factors] for term in side]
        for side in sides
    )
    terms = [term for term in right if columns_of([term])]
    if not all(columns_of([term]) for term in response):
        raise ValueError(f"formula is {text!r}; name a column before the ~")
    if not right and not absorbed:
        raise ValueError(f"formula {text!r} has no terms and no intercept; add one after the ~")
    return Sides(response, terms, len(terms) < len(right), absorbed)


def _absorbed_sets(tokens: list[Factor | str], text: str) -> list[list[str]]:
    """The part after the bar: names of columns, joined by `+`, or within a set by `:` or `^`."""
    names = [name for x in tokens[::2] if isinstance(x, tuple) and (name := _label_column(x))]
    if 2 * len(names) - 1 != len(tokens) or not set(tokens[1::2]) <= {"+", ":", "^"}:
        raise ValueError(
            f"formula is {text!r}; after the | name only the columns of labels to absorb, as in "
            "'y ~ x | firm + year', or 'y ~ x | firm + region:year' for combinations"
        )
    sets: list[list[str]] = []
    for operator, name in zip(["+", *tokens[1::2]], names, strict=True):
        sets += [[]] * (operator == "+")
        sets[-1].append(name)
    return sets


def _label_column(factor: Factor) -> str | None:
    """The column of a factor that is a name, or one in `C(...)`."""
    code, kind = factor
    found = re.fullmatch(r"C\((\w+)\)", code)
    return code if kind == "lookup" else found[1] if found else None


def read_tokens(text: Any, columns: Sequence[str] = ()) -> list[Factor | str]:
    """The factors, each of which is checked, and the operators between them."""
    require_extra("formulaic", "formula", "a formula")
    from formulaic.errors import FormulaicError
    from formulaic.parser.algos.tokenize import tokenize

    if not isinstance(text, str):
        raise TypeError(f"formula is a {type(text).__name__}; write it as 'y ~ x + C(group)'")
    try:
        return [_token(x, columns) for x in tokenize(text)]
    except FormulaicError as error:
        raise _unreadable(text, error) from None


def _token(token: Any, columns: Sequence[str]) -> Factor | str:
    text, kind = str(token.token), token.kind.value
    if token.source[token.source_start] == "`":
        return text, "lookup"
    if kind == "python" or (".dt." in text and columns and text not in columns):
        compile_factor(text, "python")
        return ast.unparse(parse(text)), "python"
    if kind == "name" and text != ".":
        return text, "lookup"
    if text == "in":
        return "%in%"
    if not set(text) <= set("0123456789.+-*/:^~|()[] "):
        raise ValueError(f"formula cannot be read at {text}; put a column's name in backticks")
    return text


def _unreadable(text: str, error: Exception) -> ValueError:
    return ValueError(f"formula {text!r} cannot be read: {str(error).splitlines()[0]}")


def columns_of(terms: Terms) -> set[str]:
    return {name for term in terms for x in term for name in compile_factor(*x).columns}
