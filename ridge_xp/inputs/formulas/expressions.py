"""Expressions such as `np.log(price)`, compiled into calls of the allowed operations.

Compiling is the check, for a fit and for a saved file alike: whatever has no entry in
`operations` is refused, so nothing else can be evaluated.
"""

import ast
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, NoReturn

from . import operations as allowed
from .evaluation import Scope
from .operations import Operation
from .syntax import parse


class Expression(NamedTuple):
    evaluate: Callable[[Scope], Any]
    columns: frozenset[str] = frozenset()
    transforms: frozenset[str] = frozenset()
    """The text of each call that learns values at the fit."""


class _NotAllowedError(Exception):
    pass


@lru_cache(maxsize=1024)
def compile_factor(text: str, kind: str) -> Expression:
    """`kind` is `"lookup"` for a column's name, `"literal"` for a number, or `"python"`."""
    if kind == "lookup":
        return _column(text)
    if kind == "literal":
        return _constant(float(text))
    if kind != "python":
        raise ValueError(f"the formula's term {text!r} is of the unknown kind {kind!r}")
    try:
        expression = _operand(parse(text))
    except (_NotAllowedError, RecursionError) as error:
        raise ValueError(
            f"the formula's term {text!r} is more than arithmetic on each row: {error} is not "
            "allowed, in case it depends on the other rows or runs code; use center() or scale(), "
            "which remember their values, or compute it as a column of the data"
        ) from None
    if not expression.columns:
        raise ValueError(f"the formula's term {text!r} uses no column; drop it")
    return expression


def _refuse(node: ast.AST) -> NoReturn:
    raise _NotAllowedError(ast.unparse(node))


def _column(name: str) -> Expression:
    return Expression(lambda scope: scope.column(name), frozenset([name]))


def _constant(value: Any) -> Expression:
    return Expression(lambda scope: value)


def _operand(node: ast.expr) -> Expression:
    """One value, or one for each row."""
    match node:
        case ast.Name(name):
            return _column(name.removeprefix("`").removesuffix("`"))
        case ast.Call(ast.Name("Q"), [ast.Constant(str(name))], []):
            return _column(name)
        case ast.Call(ast.Name("lag"), [x, ast.Constant(0)], []) | ast.Call(
            ast.Name("lag"), [x], [ast.keyword("offset", ast.Constant(0))]
        ):
            return _operand(x)  # The only lag that needs no other row.
        case ast.Constant(None | int() | float() | str() as value):
            return _constant(value)
        case ast.UnaryOp(ast.USub(), ast.Constant(int(number))):
            return _constant(-number)
        case ast.UnaryOp(sign, x) if type(sign) in allowed.OPERATORS:
            return _call(node, allowed.OPERATORS[type(sign)], [x])
        case ast.BinOp(x, op, y) | ast.Compare(x, [op], [y]) if type(op) in allowed.OPERATORS:
            return _call(node, allowed.OPERATORS[type(op)], [x, y])
        case ast.Attribute() if ast.unparse(node) in allowed.CONSTANTS:
            return _constant(allowed.CONSTANTS[ast.unparse(node)])
        case ast.Attribute():
            return _member(node, node, allowed.ATTRIBUTES)
        case ast.Call(ast.Attribute(ast.Name("np"), "select")):
            return _operand(_as_where(node))
        case ast.Call(function, args, keywords) if ast.unparse(function) in allowed.FUNCTIONS:
            return _call(node, allowed.FUNCTIONS[ast.unparse(function)], args, keywords)
        case ast.Call(ast.Attribute() as method, args, keywords):
            return _member(node, method, allowed.METHODS, args, keywords)
        case ast.Subscript(ast.Attribute(x, "str"), ast.Slice(start, stop, step)):
            ends = [end or ast.Constant(None) for end in (start, stop, step)]
            return _call(node, allowed.METHODS["str.slice"], [x, *ends])
        case ast.Subscript(ast.Attribute(x, "str"), position):
            return _call(node, allowed.METHODS["str.get"], [x, position])
    _refuse(node)


def _as_where(node: ast.Call) -> ast.expr:
    """`np.select`, whose lists hold columns, as nested calls of `np.where`."""
    match [*node.args, *(x.value if x.arg == "default" else None for x in node.keywords)]:
        case [ast.List(tests), ast.List(choices), *rest] if len(tests) == len(choices):
            value = rest.pop() if rest else ast.Constant(0)
            if value is not None and not rest:
                for test, choice in zip(tests[::-1], choices[::-1], strict=True):
                    value = ast.Call(parse("np.where"), [test, choice, value], [])
                return value
    _refuse(node)


def _member(
    node: ast.expr,
    member: ast.Attribute,
    table: dict[str, Operation],
    args: Sequence[ast.expr] = (),
    keywords: Sequence[ast.keyword] = (),
) -> Expression:
    """A method or attribute of a column, such as `x.abs()` or `date.dt.year`."""
    owner, name = member.value, member.attr
    if isinstance(owner, ast.Attribute) and owner.attr in ("dt", "str"):
        name = f"{owner.attr}.{name}"
        owner = owner.value
    if name not in table:
        _refuse(node)
    expression = _call(node, table[name], [owner, *args], keywords)
    return expression if expression.columns else _refuse(node)


def _call(
    node: ast.expr,
    operation: Operation,
    args: Sequence[ast.expr],
    keywords: Sequence[ast.keyword] = (),
) -> Expression:
    operands = operation.operands.split()
    names = operands + operation.options.split()
    given = dict(zip(names, args, strict=False)) | {str(x.arg): x.value for x in keywords}
    if len(given) != len(args) + len(keywords) or not set(given) <= set(names) or not args:
        _refuse(node)
    parts = {k: _operand(x) if k in operands else _option(x, k) for k, x in given.items()}
    text = ast.unparse(node) if operation.stateful else None

    def evaluate(scope: Scope) -> Any:
        values = {name: part.evaluate(scope) for name, part in parts.items()}
        return scope.apply(operation, values, len(args), text)

    return Expression(
        evaluate,
        frozenset[str]().union(*(part.columns for part in parts.values())),
        frozenset([text] if text else []).union(*(part.transforms for part in parts.values())),
    )


def _option(node: ast.expr, name: str) -> Expression:
    """An argument that is the same for all rows."""
    head = ast.unparse(node.func if isinstance(node, ast.Call) else node)
    match node:
        case _ if name == "dtype":
            kind = head.removeprefix("np.").strip("'")
            known = kind in allowed.TYPES and not isinstance(node, ast.Call)
            return _constant(allowed.TYPES[kind]) if known else _refuse(node)
        case _ if name == "where" and head != "True":
            raise _NotAllowedError(f"where={head}")  # A ufunc leaves the other rows undefined.
        case _ if name == "contrasts" and head in allowed.CONTRASTS:
            call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
            args = [_option(x, "values") for x in call.args]
            keywords = {x.arg or _refuse(node): _option(x.value, "values") for x in call.keywords}

            def coding(scope: Scope) -> Any:
                given = {key: x.evaluate(scope) for key, x in keywords.items()}
                return allowed.named_coding(head)(*(x.evaluate(scope) for x in args), **given)

            return Expression(lambda scope: None if scope.formula.legacy else coding(scope))
        case ast.List(items) | ast.Tuple(items) | ast.Set(items) if name in allowed.LIST_OPTIONS:
            parts = [_option(item, name) for item in items]
            container = tuple if name == "pat" else list
            return Expression(lambda scope: container(part.evaluate(scope) for part in parts))
        case ast.Dict(keys, items) if name in allowed.LIST_OPTIONS:
            pairs = [
                _option(ast.List([key or _refuse(node), item]), name)
                for key, item in zip(keys, items, strict=True)
            ]
            return Expression(lambda scope: dict(pair.evaluate(scope) for pair in pairs))
    expression = _operand(node)
    if expression.columns or expression.transforms:
        raise _NotAllowedError(f"{name}={ast.unparse(node)}")
    return expression
