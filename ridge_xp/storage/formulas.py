"""A formula from a file, held to the same check as a formula at the fit."""

import re
from typing import Any

import numpy as np

from ..inputs.formulas import Formula
from ..inputs.formulas.expressions import compile_factor
from ..inputs.formulas.syntax import quoted
from ..inputs.formulas.terms import Terms


def read_stored(fields: dict[str, Any]) -> Formula:
    if not _is_plain(fields):
        raise TypeError("a formula holds more than plain values")
    formula = Formula(**fields) if "text" in fields else _from_first_release(**fields)
    for factor in (x for term in formula.response + formula.terms for x in term):
        expression = compile_factor(*factor)
        unknown = expression.columns - set(formula.variables)
        for name in unknown | (expression.transforms - set(formula.transforms)):
            raise ValueError(f"the formula uses {name!r}, which it was not fitted with")
    return formula


def _is_plain(value: Any) -> bool:
    if type(value) in (dict, list, tuple):
        return all(map(_is_plain, value.items() if isinstance(value, dict) else value))
    return value is None or isinstance(value, int | float | str | np.generic | np.ndarray)


def _from_first_release(terms: Terms, transforms: dict[str, Any], **learnt: Any) -> Formula:
    """Release 0.1.0 kept no text and no response, and no backticks in the keys of `transforms`.

    It also ignored the number in a term such as `2:x`.
    """
    terms = [[x for x in term if compile_factor(*x).columns] for term in terms]
    calls = {x for term in terms for factor in term for x in compile_factor(*factor).transforms}
    keys = {call: re.sub(r"`([^`]*)`", _identifier, call) for call in calls}
    states = {call: transforms[key] for call, key in keys.items()}
    spell = {"lookup": quoted, "python": "{{{}}}".format}
    text = " + ".join(":".join(spell[kind](x) for x, kind in term) for term in terms)
    return Formula(f"~ {text}", [], terms, True, transforms=states, legacy=True, **learnt)


def _identifier(match: re.Match[str]) -> str:
    return re.sub(r"^(?=\d)|\W", "_", match[1])
