"""The columns of terms, from the values of their factors.

Every level of a category gets its own column. Dropping one, as least squares does, would make the
penalty shrink the others towards whichever level happened to come first.
"""

from collections import Counter
from functools import reduce
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from ..._backend import NUMPY, Array
from ..values.integers import require_harmless_as_float
from .columns import decoded, holds_labels, is_categorical
from .evaluation import Scope
from .expressions import compile_factor
from .levels import Category, Level, as_level, find_levels, positions, require_labels
from .syntax import quoted
from .terms import Factor, Terms

DENSE_ELEMENTS = 2**24


class Block(NamedTuple):
    """The columns of a factor or a term. Row i has `values[i]` in the columns `indices[i]`."""

    names: list[str]
    indices: Array
    """(n, k), or (1, k) if all rows share them."""
    values: Array
    """(n, k)"""


def term_blocks(terms: Terms, scope: Scope) -> list[Block]:
    """A block for each term. The levels of its first factor vary fastest."""
    factors = dict.fromkeys(factor for term in terms for factor in term)
    for factor in factors:
        for name in sorted(compile_factor(*factor).columns):
            if name not in scope.labels:
                raise ValueError(
                    f"the formula uses {name!r}, which is not a column of the data; add it"
                )
            scope.column(name)
    with np.errstate(all="ignore"):
        blocks = {factor: _factor_block(factor, scope) for factor in factors}
        return [reduce(_interaction, map(blocks.__getitem__, term)) for term in terms]


def _interaction(first: Block, second: Block) -> Block:
    names = [":".join(filter(None, (a, b))) for b in second.names for a in first.names]
    indices = second.indices[:, :, None] * len(first.names) + first.indices[:, None, :]
    values = second.values[:, :, None] * first.values[:, None, :]
    k = first.values.shape[1] * second.values.shape[1]
    return Block(names, indices.reshape(-1, k), values.reshape(-1, k))


def _factor_block(factor: Factor, scope: Scope) -> Block:
    text, kind = factor
    name = f"column {text!r}" if kind == "lookup" else f"the formula's term {text!r}"
    try:
        value = compile_factor(text, kind).evaluate(scope)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"{name} cannot be computed from this data: {error}") from None
    if kind == "literal":
        return _numeric([""], np.full((len(scope.frame), 1), value))
    spelling = quoted(text) if kind == "lookup" else text
    if scope.learning and (isinstance(value, Category) or _is_labels(value)):
        scope.formula.levels[text] = _learn_levels(value, name, spelling)
    if text in scope.formula.levels:
        category = value if isinstance(value, Category) else Category(value)
        levels = scope.formula.levels[text]
        codes = positions(category.data, levels, name, scope.formula.legacy)
        return _indicators(text, codes, levels, category.contrasts)
    if isinstance(value, dict):
        return _numeric([f"{text}[{key}]" for key in value], np.column_stack(list(value.values())))
    values = np.asarray(decoded(value))
    if values.dtype.kind not in "biuf":
        raise ValueError(
            f"{name} holds {values.dtype} values, not numbers; write C({spelling}) to give each "
            f"value a column, or use a part of a date, as in I({spelling}.dt.year)"
        )
    if scope.learning:
        require_harmless_as_float(values, name)
    if values.ndim == 1:
        return _numeric([text], values[:, None])
    metadata = getattr(value, "__formulaic_metadata__", None)
    keys = getattr(metadata, "column_names", None) or range(values.shape[1])
    return _numeric([f"{text}[{key}]" for key in keys], values)


def _is_labels(value: Any) -> bool:
    return hasattr(value, "iloc") and holds_labels(value)


def _learn_levels(value: Any, name: str, spelling: str) -> list[Level]:
    if not isinstance(value, Category):
        if not is_categorical(value) and "period" not in value.dtype.name:
            require_labels(value, name, spelling)
        return find_levels(value)
    if not hasattr(value.data, "iloc"):
        raise ValueError(f"{name} does not have one label for each row; give C() one column")
    if value.levels is None:
        return find_levels(value.data)
    return list(dict.fromkeys(map(as_level, value.levels)))


def _numeric(names: list[str], values: Array) -> Block:
    return Block(names, np.arange(len(names))[None, :], values.astype(np.float64, copy=False))


def _indicators(text: str, codes: Array, levels: list[Level], contrasts: Any) -> Block:
    if contrasts is None:
        counts = Counter(map(str, levels))  # The levels 1 and "1" need different names.
        names = [f"{text}[{x if counts[str(x)] == 1 else repr(x)}]" for x in levels]
        return Block(names, codes[:, None], np.ones((len(codes), 1)))
    named = isinstance(contrasts, dict)
    coding = np.array(list(contrasts.values())).T if named else np.array(contrasts)
    if coding.ndim != 2 or len(coding) != len(levels):
        raise ValueError(f"the contrasts of {text!r} need a row for each of {len(levels)} levels")
    keys = contrasts if named else range(1, coding.shape[1] + 1)
    return _numeric([f"{text}[{key}]" for key in keys], coding[codes])


def side_by_side(blocks: list[Block], may_be_sparse: bool) -> Any:
    """The blocks as one matrix, which is sparse only if it is large and mostly zeros."""
    *starts, p = accumulate((len(block.names) for block in blocks), initial=0)
    n, k = len(blocks[0].values), sum(block.values.shape[1] for block in blocks)
    if may_be_sparse and n * p > max(DENSE_ELEMENTS, 10 * n * k):
        indices = [
            np.broadcast_to(block.indices + start, block.values.shape)
            for block, start in zip(blocks, starts, strict=True)
        ]
        parts = np.hstack([x.values for x in blocks]).ravel(), np.hstack(indices).ravel()
        return NUMPY.csr_matrix((*parts, k * np.arange(n + 1)), (n, p))
    matrix = np.zeros((n, p), order="F")
    for block, start in zip(blocks, starts, strict=True):
        columns = matrix[:, start : start + len(block.names)]
        if columns.shape == block.values.shape:
            columns[:] = block.values
        else:
            np.put_along_axis(columns, block.indices, block.values, axis=1)
    return matrix
