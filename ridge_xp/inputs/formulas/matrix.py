"""The columns of terms, from the values of their factors.

Unless a coding is named, every level of a category gets its own column, and the fit makes their
coefficients sum to zero. Dropping one, as least squares does, would make the penalty shrink the
others towards whichever level happened to come first.
"""

from collections import Counter
from functools import cache, reduce
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from ..._backend import NUMPY, HostArray
from ..values.integers import require_harmless_as_float
from .columns import decoded, holds_labels, is_categorical
from .evaluation import Scope
from .expressions import compile_factor
from .levels import Category, Level, as_level, find_levels, positions, require_labels
from .margins import summed_factors
from .syntax import quoted
from .terms import Factor, Terms

DENSE_ELEMENTS = 2**24


class Block(NamedTuple):
    """The columns of a factor or a term. Row i has `values[i]` in the columns `indices[i]`."""

    names: list[str]
    indices: HostArray
    """(n, k), or (1, k) if all rows share them."""
    values: HostArray
    """(n, k)"""
    shape: tuple[int, ...] = ()
    sum_to_zero: tuple[tuple[int, ...], ...] = ()
    """With `shape`, as in `Term`."""

    def spread(self, rows: HostArray) -> "Block":
        """Its rows at the places where `rows` is true, and NaN in the others."""
        values = np.full((len(rows), self.values.shape[1]), np.nan)
        indices = np.zeros(values.shape, np.intp) + np.arange(values.shape[1])
        values[rows], indices[rows] = self.values, self.indices
        return self._replace(indices=indices, values=values)


class _Levels(NamedTuple):
    """A categorical factor, whose columns depend on the term that it is in."""

    text: str
    levels: list[Level]
    codes: HostArray
    """(n,): each row's place in `levels`, or their number for a level that the fit lacked"""
    coding: Any


def term_blocks(terms: Terms, scope: Scope, intercept: bool) -> list[Block]:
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
        values = {factor: _factor_value(factor, scope) for factor in factors}
        categories = {factor: x for factor, x in values.items() if isinstance(x, _Levels)}
        coded = {factor for factor, x in categories.items() if x.coding is not None}

        @cache
        def block(factor: Factor, has_margin: bool) -> Block:
            value = values[factor]
            return value if isinstance(value, Block) else _coded(value, has_margin)

        blocks = []
        summed = summed_factors(terms, () if scope.formula.legacy else categories, intercept)
        for term, sets in zip(terms, summed, strict=True):
            parts = [block(factor, {factor} in sets) for factor in term]
            # A coding leaves out its margin by having one column fewer.
            axes = [sorted(map(term.index, x)) for x in sets if len(x) > 1 or not x <= coded]
            whole = reduce(_interaction, parts)._replace(shape=tuple(len(x.names) for x in parts))
            blocks.append(
                whole._replace(sum_to_zero=tuple(map(tuple, axes if whole.names else ())))
            )
        return blocks


def _interaction(first: Block, second: Block) -> Block:
    names = [":".join(filter(None, (a, b))) for b in second.names for a in first.names]
    indices = second.indices[:, :, None] * len(first.names) + first.indices[:, None, :]
    values = second.values[:, :, None] * first.values[:, None, :]
    k = first.values.shape[1] * second.values.shape[1]
    return Block(names, indices.reshape(len(indices), k), values.reshape(len(values), k))


def _factor_value(factor: Factor, scope: Scope) -> Block | _Levels:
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
        learnt = _learn_levels(value, name, spelling, scope.fitted)
        scope.formula.levels[text], scope.formula.absent[text] = learnt
    if text in scope.formula.levels:
        return _category(
            value if isinstance(value, Category) else Category(value), text, name, scope
        )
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


def _learn_levels(
    value: Any, name: str, spelling: str, fitted: HostArray
) -> tuple[list[Level], list[Level]]:
    """The levels that get a column, and those that no row of the fit has."""
    if not isinstance(value, Category):
        if not is_categorical(value) and "period" not in value.dtype.name:
            require_labels(value[fitted], name, spelling)
        value = Category(value)
    if not hasattr(value.data, "iloc"):
        raise ValueError(f"{name} does not have one label for each row; give C() one column")
    if value.levels is not None:
        return list(dict.fromkeys(map(as_level, value.levels))), []
    known = find_levels(value.data)
    if fitted.all() and not is_categorical(value.data):
        return known, []
    present = set(map(as_level, value.data[fitted].unique()))
    return [x for x in known if x in present], [x for x in known if x not in present]


def _category(category: Category, text: str, name: str, scope: Scope) -> Block | _Levels:
    formula = scope.formula
    levels = formula.levels[text]
    known, lenient = levels + formula.absent.get(text, []), text in formula.averaged
    codes = positions(category.data, known, name, formula.legacy, lenient)
    if (unfittable := scope.fitted & (codes >= len(levels))).any():
        positions(category.data[unfittable], levels, name)  # This raises the error.
    value = _Levels(text, levels, np.minimum(codes, len(levels)), category.contrasts)
    if isinstance(value.coding, dict | list):
        return _coded(value, True)
    return value if category.spans_intercept else _coded(value, False)


def _numeric(names: list[str], values: HostArray) -> Block:
    return Block(names, np.arange(len(names))[None, :], values.astype(np.float64, copy=False))


def _coded(factor: _Levels, has_margin: bool) -> Block:
    """The columns of a category. A level that the fit lacked is the average of the others."""
    text, levels, codes, coding = factor
    count, absent = len(levels), codes == len(levels)
    if coding is None or not has_margin:
        counts = Counter(map(str, levels))  # The levels 1 and "1" need different names.
        names = [f"{text}[{x if counts[str(x)] == 1 else repr(x)}]" for x in levels]
        # Coefficients that sum to zero have an average of zero.
        if has_margin or not absent.any():
            return Block(names, np.where(absent, 0, codes)[:, None], 1.0 - absent[:, None])
        return _numeric(names, np.where(absent[:, None], 1 / count, codes[:, None] == range(count)))
    if count == 1 and not isinstance(coding, dict | list):
        return _numeric([], np.empty((len(codes), 0)))
    try:
        names, matrix = _coding_matrix(text, levels, coding)
    except (TypeError, ValueError) as error:
        raise ValueError(f"the coding of {text!r} does not suit its levels: {error}") from None
    if np.diff(matrix.indptr).max() == 1 and not absent.any():
        columns = (matrix != 0) @ np.arange(len(names))
        return Block(names, columns[codes, None], (matrix @ np.ones(len(names)))[codes, None])
    rows = matrix.toarray()
    return _numeric(names, np.vstack([rows, rows.mean(axis=0)])[codes])


def _coding_matrix(text: str, levels: list[Level], coding: Any) -> tuple[list[str], Any]:
    """The names of a coding's columns, and its sparse matrix, which has a row for each level."""
    from formulaic.transforms.contrasts import Contrasts, CustomContrasts

    if not isinstance(coding, Contrasts):
        coding = CustomContrasts(coding)
    matrix = coding.get_coding_matrix(levels, sparse=True).tocsr()
    if matrix.shape[0] != len(levels):
        raise ValueError(f"give it a row for each of the {len(levels)} levels")
    spelling, keys = coding.get_factor_format(levels), coding.get_coding_column_names(levels)
    return [spelling.format(name=text, field=key) for key in keys], matrix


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
