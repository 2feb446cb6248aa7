"""A formula from a file, held to the same check as a formula at the fit."""

import ast

import numpy as np

from ..inputs.formulas import Formula
from ..inputs.formulas.evaluation import Scope
from ..inputs.formulas.expressions import compile_factor
from ..inputs.formulas.operations import FUNCTIONS
from ..inputs.formulas.syntax import parse

SIZES = ("degree", "df", "levels")
"""The options that set a number of columns."""


def require_allowed(formula: Formula) -> None:
    if not _is_plain(vars(formula)):
        raise TypeError("a formula holds more than plain values")
    for factor in (x for term in formula.response + formula.terms for x in term):
        expression = compile_factor(*factor)
        unknown = expression.columns - set(formula.variables)
        for name in unknown | (expression.transforms - set(formula.transforms)):
            raise ValueError(f"the formula uses {name!r}, which it was not fitted with")


def _is_plain(value: object) -> bool:
    if isinstance(value, dict | list | tuple):
        items = value.items() if isinstance(value, dict) else value
        return type(value) in (dict, list, tuple) and all(map(_is_plain, items))
    return value is None or isinstance(value, int | float | str | np.generic | np.ndarray)


def require_at_most(formula: Formula, n_columns: int) -> None:
    """Refuse a call such as `poly(x, 10**9)`, for which a prediction would exhaust memory."""
    factors = {x for term in formula.response + formula.terms for x in term}
    for text in (text for text, kind in factors if kind == "python"):
        for call in (x for x in ast.walk(parse(text)) if isinstance(x, ast.Call)):
            operation = FUNCTIONS.get(ast.unparse(call.func))
            if operation is None or operation is FUNCTIONS["C"]:
                continue
            names = f"{operation.operands} {operation.options}".split()
            given = [
                *zip(names, call.args, strict=False),
                *((x.arg, x.value) for x in call.keywords),
            ]
            for size in (_number(node) for name, node in given if name in SIZES):
                if size > n_columns:
                    raise ValueError(f"{text} makes more columns than the model has")


def _number(node: ast.expr) -> float:
    """The value of an option, which may be arithmetic such as `2**10`."""
    if isinstance(node, ast.Constant):
        return node.value if isinstance(node.value, int | float) else 0
    import pandas as pd

    scope = Scope(Formula("", [], [], True), pd.DataFrame({"zero": [0.0]}), learning=True)
    return float(compile_factor(f"({ast.unparse(node)}) + zero", "python").evaluate(scope)[0])
