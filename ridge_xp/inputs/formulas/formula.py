"""A fitted formula, and X and y for a frame under it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import accumulate, chain, pairwise
from typing import Any, Literal, TypeAlias

import numpy as np

from ..._backend import NUMPY, HostArray, Indices, find_library
from ..rows.data import require_weight
from ..rows.missing import rows_without_labels, unmasked
from ..values.arrays import as_array, on_host
from ..values.frames import Table, read_table
from ..values.header import Term
from .columns import as_frame, column_or, combined_labels, complete_rows, names_columns
from .evaluation import Learnt, Scope
from .matrix import Block, side_by_side, term_blocks
from .terms import Terms, columns_of, read_terms

Unseen: TypeAlias = Literal["raise", "mean"]
NO_FEATURE = "(none)"
"""The name of the column of zeros that is X for `y ~ 1`, since a fit needs a column."""


@dataclass(frozen=True, eq=False)
class Formula(Learnt):
    """A formula's terms, with what they learnt from the data, as plain values."""

    text: str
    response: Terms
    """Empty if the data of the fit had none, so that y must always be given."""
    terms: Terms
    intercept: bool
    widths: list[int] = field(default_factory=list)
    """The number of columns of each term. It is empty if `legacy`."""
    fit_intercept: bool = True
    """The estimator's option, which can remove the intercept from the margins of the terms."""
    absorbed: list[list[str]] = field(default_factory=list)
    """For each set of fixed effects, the columns whose combinations are its levels."""
    drops_missing: bool = False
    """Whether a row with a missing value gets NaN, whatever its weight."""

    def labels(self, data: Any, given: Any = None) -> Any:
        """`absorb` for a raw frame: the formula's columns, unless labels are `given`."""
        if not self.absorbed or _is_design(data):
            return given
        if given is not None:
            raise ValueError(
                f"absorb is given, but the formula {self.text!r} reads its fixed effects from "
                "columns of the data; drop absorb"
            )
        return {":".join(names): combined_labels(names, data) for names in self.absorbed}

    def design(self, data: Any, weight: Any = None, fitting: bool = False) -> Any:
        """The columns for a raw frame. An array is taken to be those columns already.

        Rows of `weight` 0 may have missing values. When `fitting`, the others must have levels
        that have a column.
        """
        if _is_design(data):
            return data
        return _design(self, data, weight, fitting)

    def targets(self, data: Any, y: Any, weight: Any = None, scoring: bool = False) -> Any:
        """The response in `data`, or else `y`. If there are both, they must agree.

        When `scoring`, y replaces a response that is a plain column, which tools such as
        `permutation_importance` shuffle along with the features.
        """
        plain = all(term[1:] == [] and term[0][1] == "lookup" for term in self.response)
        if y is not None and ((scoring and plain) or not self._finds_response(data)):
            return y
        if not self.response:
            raise ValueError(
                f"the formula {self.text!r} was given no response; pass y, or write it as "
                "'y ~ x + C(group)' and fit it to data with that column"
            )
        response = _response(self, data, weight)
        if y is not None and not _agree(response, y):
            raise ValueError(
                f"y differs from the response of the formula {self.text!r} in the data; leave y "
                "out, pass the response as the formula computes it, or drop its column"
            )
        return response

    def averaging(self, free: Indices) -> "Formula":
        """One that averages over the levels of each category that has no `free` column."""
        edges = pairwise(accumulate(self.widths, initial=0))
        unpenalised = {
            text
            for term, (start, stop) in zip(self.terms, edges, strict=True)
            if np.any((free >= start) & (free < stop))
            for text, _ in term
        }
        return replace(self, averaged=[text for text in self.levels if text not in unpenalised])

    def _finds_response(self, data: Any) -> bool:
        if not self.response or _is_design(data):
            return False
        return columns_of(self.response) <= set(map(str, as_frame(data).columns))


def _is_design(data: Any) -> bool:
    """Whether it holds the formula's columns already, and is not a raw frame."""
    return isinstance(data, Table) or find_library(data) is not None


def read_formula(
    text: str,
    data: Any,
    y: Any = None,
    weight: Any = None,
    fit_intercept: bool = True,
    rows: Mapping[str, Any] | None = None,
    drops_missing: bool = False,
) -> tuple[Formula, Table, Any]:
    """The formula fitted to `data`, then X and y.

    `rows` is the per-row data as the user gave it. The columns that it names are left out of `.`.
    """
    data = as_frame(data)
    columns = [str(label) for label in data.columns]
    named = {
        key: [x] if isinstance(x, str) else list(x)
        for key, x in (rows or {}).items()
        if names_columns(x, key, data)
    }
    response, terms, intercept, absorbed = read_terms(text, columns, [*chain(*named.values())])
    absorbed += [[name] for name in named.get("absorb", ())]
    if absorbed or (rows or {}).get("absorb") is not None:
        intercept = fit_intercept = True  # The effects span the constant.
    if y is not None and not columns_of(response) <= set(columns):
        response = []
    formula = Formula(text, response, terms, intercept, [], fit_intercept, absorbed, drops_missing)
    if len(data) == 0:
        raise ValueError("the data has no rows for the formula to learn from; pass at least one")
    if drops_missing:
        weight = _usable_rows(formula, data, y, rows or {})
    X = _design(formula, data, weight, True, learning=True)
    found = _response(formula, data, weight, learning=True) if response else None
    return formula, X, found if y is None and response else formula.targets(data, y, weight)


def _usable_rows(formula: Formula, data: Any, y: Any, rows: Mapping[str, Any]) -> HostArray:
    """(n,): whether each row has a weight, its labels and some target. Only those give levels."""
    n, by_row = len(data), {name: column_or(x, name, data) for name, x in rows.items()}
    none, weight = np.zeros(n, bool), unmasked(by_row.get("sample_weight"))
    targets = [complete_rows(data, columns_of([term]), none) for term in formula.response]
    usable = np.any(targets or [_has_number(unmasked(y), "y", n)], axis=0)
    usable &= _has_weight(weight, n) & _has_number(weight, "sample_weight", n)
    usable &= complete_rows(data, {*chain(*formula.absorbed)}, none)
    return np.asarray(usable & ~rows_without_labels(by_row, n))


def _numbers_by_row(value: Any, name: str, n: int) -> HostArray:
    """Per-row numbers as (n, c). Ones stand in for none, traced ones, or a wrong length."""
    if value is not None and not np.isscalar(value):
        values = as_array(read_table(value, name).values, name)
        library = find_library(values) or NUMPY
        if n and values.shape[:1] == (n,) and not library.is_traced(values):
            return library.to_host(values).reshape(n, -1)
    return np.ones((n, 1))


def _has_number(value: Any, name: str, n: int) -> HostArray:
    """(n,): whether each row holds anything but NaN."""
    return np.asarray(~np.isnan(_numbers_by_row(value, name, n)).all(axis=1))


def _has_weight(weight: Any, n: int) -> HostArray:
    """(n,): whether each weight is other than 0."""
    return np.asarray(_numbers_by_row(weight, "sample_weight", n).any(axis=1))


def _blocks(
    formula: Formula, terms: Terms, data: Any, weight: Any, fitting: bool, learning: bool
) -> list[Block]:
    """A block for each term, with NaN in the rows of weight 0 that have a missing value."""
    frame, intercept = as_frame(data), formula.intercept and formula.fit_intercept
    used = _has_weight(unmasked(weight), len(frame))
    if formula.drops_missing:
        used &= complete_rows(frame, columns_of(terms), np.zeros_like(used))
    if learning and terms is formula.terms:
        require_weight(bool(used.any()))
    complete = used if used.all() else complete_rows(frame, columns_of(terms), used)
    if complete.all():
        return term_blocks(terms, Scope(formula, frame, learning, used & fitting), intercept)
    scope = Scope(formula, frame[np.flatnonzero(complete)], learning, used[complete] & fitting)
    return [block.spread(complete) for block in term_blocks(terms, scope, intercept)]


def _design(
    formula: Formula, data: Any, weight: Any, fitting: bool, learning: bool = False
) -> Table:
    import narwhals as nw

    frame = as_frame(data)
    blocks = _blocks(formula, formula.terms, frame, weight, fitting, learning)
    widths = [len(block.names) for block in blocks]
    if learning:
        formula.widths.extend(widths)
    terms = tuple(
        Term(
            ":".join(text for text, _ in term),
            range(end - len(x.names), end),
            x.shape,
            x.sum_to_zero,
        )
        for term, x, end in zip(formula.terms, blocks, accumulate(widths), strict=True)
    )
    names = tuple(name for block in blocks for name in block.names)
    values = side_by_side(blocks, True) if names else np.zeros((len(frame), 1))
    index, kind = nw.maybe_get_index(frame), frame.implementation.value
    return Table(values, names or (NO_FEATURE,), index, kind, terms=terms)


def _response(formula: Formula, data: Any, weight: Any, learning: bool = False) -> Table:
    # A target that is missing leaves the others in its row as they are.
    each = [[term] for term in formula.response] if formula.drops_missing else [formula.response]
    blocks = [x for terms in each for x in _blocks(formula, terms, data, weight, True, learning)]
    for text, _ in (factor for term in formula.response for factor in term):
        if text in formula.levels:
            raise ValueError(f"the response {text!r} holds labels, not numbers; convert it")
    names = tuple(name for block in blocks for name in block.names)
    values = side_by_side(blocks, False)
    return Table(values[:, 0]) if len(names) == 1 else Table(values, names)


def _agree(response: Table, y: Any) -> bool:
    given = on_host(as_array(read_table(y, "y", response.names).values, "y"))
    if given.shape not in (response.values.shape, (*response.values.shape, 1)):
        return False
    tolerance = 1e-6 if given.dtype == np.float32 else 1e-12
    found = given.reshape(response.values.shape)
    return bool(np.allclose(found, response.values, tolerance, 0, equal_nan=True))
