"""The `penalty_factor` argument, and the constraints of a formula's terms."""

from typing import Any

import numpy as np

from ..._backend import NUMPY, Array, Indices, Library, find_library, library_of
from ...core.structures.penalty import Penalty
from ..values.arrays import parameter
from ..values.frames import Table
from ..values.header import Header, Term
from ..values.names import by_name, feature_axis


def read_penalty(value: Any, library: Library, p: int, header: Header) -> Penalty:
    codes = constraint_codes(header.terms, p, library)
    if value is None:
        return Penalty(sum_to_zero=codes)
    features = feature_axis(header, p, 1.0)
    value = by_name(value, "penalty_factor", features)
    factor = parameter(value, "penalty_factor", library, infinite=True)
    if tuple(factor.shape) != (p,):
        raise ValueError(
            f"penalty_factor has shape {tuple(factor.shape)} but X has {p} columns; "
            "pass one value for each column"
        )
    if codes is not None:
        factor = _equal_by_level(factor, codes, header.terms, library)
    if library.is_traced(factor):
        return Penalty(factor, library.arange(p), codes)
    values = library.to_host(factor)
    free, excluded = np.flatnonzero(values == 0), np.isinf(values)
    penalty = Penalty(factor, library.asarray(free) if len(free) else None, codes)
    if not excluded.any():
        return penalty
    mask = library.asarray(excluded)
    return penalty._replace(factor=library.xp.where(mask, 1.0, factor)).excluding(mask)


def excludes_columns(penalty: Penalty, header: Header) -> bool:
    """Whether a penalty factor was infinite, which adds a row of codes to those of the terms."""
    count = _n_constraints(header.terms)
    return penalty.sum_to_zero is not None and penalty.sum_to_zero.shape[-2] > count


def free_columns(value: Any, X: Table) -> Indices:
    """The numbers of a formula's columns that `penalty_factor` leaves unpenalised."""
    header, library = Header(False, False, X.names, terms=X.terms), find_library(value) or NUMPY
    free = read_penalty(value, library, X.values.shape[1], header).free
    return np.zeros(0, np.intp) if free is None else library.to_host(free)


def constraint_codes(terms: tuple[Term, ...], p: int, library: Library) -> Array | None:
    """The codes of `Penalty.sum_to_zero`."""
    count = _n_constraints(terms)
    if count == 0:
        return None
    codes = np.zeros((count, p), np.intp)
    for term in terms:
        grid = np.reshape(np.array(term.columns, np.intp), term.shape, order="F")
        for row, axes in zip(codes, term.sum_to_zero, strict=False):
            row[grid] = grid.min(axes, keepdims=True) + 1
    return library.asarray(codes)


def _n_constraints(terms: tuple[Term, ...]) -> int:
    """The most that any one term has, which is how many rows of codes the terms need."""
    return max((len(term.sum_to_zero) for term in terms), default=0)


def _equal_by_level(
    factor: Array, codes: Array, terms: tuple[Term, ...], library: Library
) -> Array:
    """The factors, which must be equal within each group. Traced ones that are not become NaN."""
    xp = library.xp
    first = xp.take(factor, xp.reshape(xp.clip(codes - 1, 0, None), (-1,)))
    unequal = xp.any((codes > 0) & (xp.reshape(first, codes.shape) != factor), axis=0)
    if library.known(xp.any(unequal)):
        column = int(np.argmax(library.to_host(unequal)))
        name = next(term.name for term in terms if column in term.columns)
        raise ValueError(
            f"penalty_factor differs between the levels of {name!r}, whose coefficients sum to "
            f"zero; give the whole term one factor, as in {{{name!r}: 0}}, or choose a coding "
            "such as C(column, contr.treatment(baseline)), whose columns may each have their own"
        )
    return xp.where(unequal, xp.nan, factor)


def require_zero_within_bounds(penalty: Penalty, header: Header) -> None:
    """An excluded column has a coefficient of 0, which its bounds must allow."""
    if not (penalty.bounds and excludes_columns(penalty, header)):
        return
    assert penalty.sum_to_zero is not None
    library, (low, high) = library_of(penalty.sum_to_zero), penalty.bounds
    barred = (penalty.sum_to_zero[-1, :] > 0) & ((low > 0) | (high < 0))
    for j in np.flatnonzero(library.to_host(barred)).tolist():
        raise ValueError(
            f"penalty_factor is infinite for column {header.names[j] if header.names else j!r}, "
            "which makes its coefficient 0, but its bounds do not allow 0; change either"
        )
