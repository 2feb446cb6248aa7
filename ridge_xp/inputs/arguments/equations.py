"""Text such as `"a + 2 * b = 1, c = 0"` as linear equations in named coefficients."""

import ast
import re
from collections import defaultdict
from collections.abc import Collection
from itertools import pairwise
from typing import NamedTuple

NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"

Linear = dict[str | None, float]
"""The weight of each name in a sum, and its constant under None."""


class Equation(NamedTuple):
    """`Σ weights[name] · name + constant = 0`"""

    text: str
    weights: dict[str, float]
    constant: float = 0.0
    has_right_side: bool = False


def read_equations(text: str, names: Collection[str]) -> list[Equation]:
    """The equations between the commas. `a = b = c` is two, and `a` alone means `a = 0`.

    The longest name that fits is read first, so names need no quotes. Only one that looks like a
    number needs backticks.
    """
    if text in names:
        return [Equation(text, {text: 1.0})]
    found = [x for x in names if x.strip() and x in text and not re.fullmatch(NUMBER, x)]
    spelt = [re.escape(x) + r"(?!\w)" * x[-1].isalnum() for x in sorted(found, key=len)[::-1]]
    pattern = (
        rf"({'|'.join(spelt) or '(?!)'})|`([^`]*)`|({NUMBER})(?!\w)|([-+*/(),]|==?)|([^\s=,]+)"
    )
    used, sides, start, equations = list[str](), [""], 0, []
    for token in re.finditer(pattern, text + " ,"):
        name, number, sign = token[1] or token[2] or token[5], token[3], token[4]
        if sign == ",":
            equations += _equations(text[start : token.start()].strip(), sides, used)
            sides, start = [""], token.end()
        elif sign in ("=", "=="):
            sides.append("")
        elif sign or number:
            sides[-1] += f" {sign or float(number)}"
        elif name in names:
            sides[-1] += f" x{len(used)}"
            used.append(name)
        else:
            raise ValueError(
                f"R names {name!r}, which is not a feature or a term; see feature_names, and "
                "write equations as in 'a + 2 * b = 1, c = 0'"
            )
    return equations


def _equations(text: str, sides: list[str], used: list[str]) -> list[Equation]:
    """`sides` are Python expressions, in which x0, x1, ... stand for the names in `used`."""
    equations = []
    try:
        sums = [_linear(ast.parse(side.strip(), mode="eval").body, used) for side in sides]
        for left, right in pairwise(sums) if len(sums) > 1 else [(sums[0], {})]:
            gap = _plus(left, right, -1.0)
            weights = {name: x for name, x in gap.items() if name is not None}
            if not weights:
                raise ValueError
            equations.append(Equation(text, weights, gap.get(None, 0.0), len(sums) > 1))
    except (MemoryError, RecursionError, SyntaxError, ValueError, ZeroDivisionError):
        raise ValueError(
            f"R has {text!r}, which cannot be read as a linear equation in the coefficients; "
            "write it as in 'a + 2 * b = 1, c = 0', or pass a dict or a matrix"
        ) from None
    return equations


def _linear(node: ast.expr, used: list[str]) -> Linear:
    match node:
        case ast.Constant(float(number)):
            return {None: number}
        case ast.Name(alias) if alias.startswith("x"):
            return {used[int(alias[1:])]: 1.0}
        case ast.UnaryOp(sign, x):
            return _plus({}, _linear(x, used), -1.0 if isinstance(sign, ast.USub) else 1.0)
        case ast.BinOp(first, operator, second):
            a, b = _linear(first, used), _linear(second, used)
            if isinstance(operator, ast.Add | ast.Sub):
                return _plus(a, b, -1.0 if isinstance(operator, ast.Sub) else 1.0)
            if isinstance(operator, ast.Mult) and list(a) == [None]:
                return _plus({}, b, a[None])
            if isinstance(operator, ast.Mult | ast.Div) and list(b) == [None]:
                return _plus({}, a, b[None] if isinstance(operator, ast.Mult) else 1 / b[None])
    raise ValueError


def _plus(a: Linear, b: Linear, scale: float) -> Linear:
    """`a + scale · b`"""
    total = defaultdict(float, a)
    for name, weight in b.items():
        total[name] += scale * weight
    return dict(total)
