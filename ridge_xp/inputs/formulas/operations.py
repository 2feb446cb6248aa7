"""Every function that a formula may call. Each computes a row from that row alone."""

import ast
import operator
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from .levels import Category, as_level

Operands = Literal["numbers", "booleans", "ranks", "values", "unchanged"]


class Operation(NamedTuple):
    """A function and the names of all the arguments that a formula may give it."""

    call: Callable[..., Any]
    operands: str = "x"
    """The leading arguments, each of which may be a column or one value."""
    options: str = ""
    """The other arguments, which must be constants."""
    takes: Operands = "numbers"
    """What the operands are converted to. `"values"` only decodes a categorical column."""
    stateful: bool = False
    """Whether it learns values at the fit, which it keeps in the dict `_state`."""


LIST_OPTIONS = {"bins", "constraints", "contrasts", "fp", "knots", "levels", "mapping", "pat", "xp"}
LIST_OPTIONS |= {"test_elements", "to_replace", "value", "values"}
"""Only these take a list or a dict. Elsewhere its items would be paired with rows by position."""

CONSTANTS = {"np.e": np.e, "np.inf": np.inf, "np.nan": np.nan, "np.pi": np.pi}
TYPES: dict[str, Any] = {
    "bool": bool,
    "category": "category",
    "float": float,
    "int": int,
    "str": str,
}
TYPES |= {"float32": float, "float64": float, "int32": int, "int64": int, "int8": int}
CONTRASTS = {"Diff", "Helmert", "Poly", "Sum", "Treatment"}
CONTRASTS |= {f"contr.{x}" for x in ("SAS", "diff", "helmert", "poly", "sum", "treatment")}


def named_coding(name: str) -> Any:
    """formulaic's class for one of `CONTRASTS`."""
    from formulaic.transforms import TRANSFORMS

    owner, _, member = name.partition(".")
    return getattr(TRANSFORMS[owner], member) if member else TRANSFORMS[name]


def _transform(name: str, options: str = "") -> Operation:
    def call(*args: Any, **kwargs: Any) -> Any:
        from formulaic.transforms import TRANSFORMS

        return TRANSFORMS[name](*args, **kwargs)

    return Operation(call, "x", options, stateful=True)


def _hashed(x: Any, levels: int) -> Category:
    from formulaic.transforms.hashed import md5_to_int

    def code(value: Any) -> int:
        level = as_level(value)
        whole = not isinstance(level, str) and level % 1 == 0  # True, 1 and 1.0 hash alike.
        return int(md5_to_int(str(int(level) if whole else level))) % levels

    return Category(x.map(code), None, range(levels))


def _astype(x: Any, dtype: Any) -> Any:
    if dtype is str:
        return x.map(lambda value: str(as_level(value)))
    if x.dtype.kind in "mM" and dtype != "category":
        raise ValueError("the unit of a date is not fixed; use .dt.year, .dt.days or the like")
    return x.astype(dtype)


def _replace(x: Any, to_replace: Any, value: Any = None) -> Any:
    """Given neither a dict nor a value, pandas 2 would copy the row above."""
    return x.replace(dict(to_replace)) if value is None else x.replace(to_replace, value)


def _clip(a: Any, a_min: Any = None, a_max: Any = None, min: Any = None, max: Any = None) -> Any:
    """`np.clip`, whose own fourth argument is `out`."""
    return np.clip(a, min if a_min is None else a_min, max if a_max is None else a_max)


def _member(
    path: str, operands: str = "x", options: str = "", takes: Operands = "values"
) -> Operation:
    """A method of a pandas Series."""
    get = operator.attrgetter(path)
    return Operation(lambda x, *args, **kwargs: get(x)(*args, **kwargs), operands, options, takes)


def _ufunc(ufunc: np.ufunc) -> Operation:
    logical = ufunc.__name__ in ("bitwise_and", "bitwise_or", "bitwise_xor", "invert")
    operands, options = " ".join(("x", "y")[: ufunc.nin]), "out where casting order dtype subok"
    return Operation(ufunc, operands, options, "booleans" if logical else "numbers")


def _comparison(compare: Callable[[Any, Any], Any]) -> Operation:
    equality = compare in (operator.eq, operator.ne)
    return Operation(compare, "x other", "", "values" if equality else "ranks")


_BOUNDS = "lower_bound upper_bound"
_CUBIC = f"df knots {_BOUNDS} constraints cyclic extrapolation"

FUNCTIONS = {
    f"np.{name}": _ufunc(x)
    for name, x in vars(np).items()
    if isinstance(x, np.ufunc) and x.signature is None and x.nout == 1
}
FUNCTIONS |= {
    x: FUNCTIONS[f"np.{x}"] for x in ("abs", "exp", "exp2", "log", "log10", "log2", "pow")
}
FUNCTIONS |= {
    "np.clip": Operation(_clip, "a a_min a_max min max"),
    "np.digitize": Operation(np.digitize, "x", "bins right"),
    "np.equal": _comparison(operator.eq),
    "np.interp": Operation(np.interp, "x", "xp fp left right period"),
    "np.isin": Operation(
        lambda x, test_elements: x.isin(test_elements), "x", "test_elements", "values"
    ),
    "np.ldexp": Operation(lambda x, y: x * 2.0**y, "x y"),
    "np.nan_to_num": Operation(
        lambda x, **fills: np.nan_to_num(x, **fills), "x", "nan posinf neginf"
    ),
    "np.not_equal": _comparison(operator.ne),
    "np.round": Operation(np.round, "a", "decimals"),
    "np.sinc": Operation(np.sinc),
    "np.where": Operation(lambda test, x, y: np.where(test, x, y), "test x y", "", "values"),
    "exp10": Operation(partial(np.power, 10.0)),
    "round": Operation(np.round, "a", "decimals"),
    "C": Operation(Category, "data", "contrasts levels spans_intercept", "unchanged"),
    "I": Operation(lambda x: x, takes="unchanged"),
    "hashed": Operation(_hashed, "x", "levels", "values"),
    "bs": _transform("bs", f"df knots degree include_intercept {_BOUNDS} extrapolation"),
    "cc": _transform("cc", _CUBIC),
    "cr": _transform("cr", _CUBIC),
    "cs": _transform("cs", _CUBIC),
    "center": _transform("center"),
    "poly": _transform("poly", "degree raw"),
    "scale": _transform("scale", "center scale ddof"),
    "standardize": _transform("standardize", "center rescale ddof"),
}

OPERATORS: dict[type[ast.AST], Operation] = {
    ast.Add: FUNCTIONS["np.add"],
    ast.Sub: FUNCTIONS["np.subtract"],
    ast.Mult: FUNCTIONS["np.multiply"],
    ast.Div: FUNCTIONS["np.divide"],
    ast.FloorDiv: FUNCTIONS["np.floor_divide"],
    ast.Mod: FUNCTIONS["np.mod"],
    ast.Pow: FUNCTIONS["np.power"],
    ast.UAdd: FUNCTIONS["np.positive"],
    ast.USub: FUNCTIONS["np.negative"],
    ast.BitAnd: FUNCTIONS["np.bitwise_and"],
    ast.BitOr: FUNCTIONS["np.bitwise_or"],
    ast.BitXor: FUNCTIONS["np.bitwise_xor"],
    ast.Invert: FUNCTIONS["np.invert"],
    ast.Eq: _comparison(operator.eq),
    ast.NotEq: _comparison(operator.ne),
    ast.Lt: _comparison(operator.lt),
    ast.LtE: _comparison(operator.le),
    ast.Gt: _comparison(operator.gt),
    ast.GtE: _comparison(operator.ge),
}

METHODS = {
    "abs": FUNCTIONS["abs"],
    "add": OPERATORS[ast.Add],
    "sub": OPERATORS[ast.Sub],
    "mul": OPERATORS[ast.Mult],
    "div": OPERATORS[ast.Div],
    "mod": OPERATORS[ast.Mod],
    "pow": OPERATORS[ast.Pow],
    "round": FUNCTIONS["round"],
    "astype": Operation(_astype, "x", "dtype", "values"),
    "between": _member("between", "x left right", "inclusive", "ranks"),
    "clip": _member("clip", "x lower upper", "", "numbers"),
    "fillna": _member("fillna", "x other"),
    "isin": _member("isin", "x", "values"),
    "isna": _member("isna"),
    "notna": _member("notna"),
    "map": Operation(lambda x, mapping: x.map(dict(mapping)), "x", "mapping", "values"),
    "mask": _member("mask", "x cond other"),
    "replace": Operation(_replace, "x", "to_replace value", "values"),
    "to_numpy": FUNCTIONS["I"],
    "where": _member("where", "x cond other"),
}
METHODS |= {x: _comparison(getattr(operator, x)) for x in ("eq", "ge", "gt", "le", "lt", "ne")}
METHODS |= {
    path: _member(path, "x", options)
    for options, paths in {
        "": "str.lower str.upper str.title str.len str.isdigit dt.normalize dt.total_seconds "
        "dt.day_name dt.month_name",
        "to_strip": "str.strip str.lstrip str.rstrip",
        "pat": "str.startswith str.endswith",
        "pat case regex": "str.contains",
        "pat repl n case regex": "str.replace",
        "start stop step": "str.slice",
        "i": "str.get",
        "freq": "dt.to_period dt.floor dt.ceil",
        "date_format": "dt.strftime",
    }.items()
    for path in paths.split()
}

_DATE_PARTS = (
    "year quarter month day hour minute second date dayofweek day_of_week weekday dayofyear "
    "day_of_year days_in_month is_month_start is_month_end is_leap_year days seconds"
)
ATTRIBUTES = {
    f"dt.{part}": Operation(operator.attrgetter(f"dt.{part}"), takes="values")
    for part in _DATE_PARTS.split()
}
ATTRIBUTES["values"] = FUNCTIONS["I"]
