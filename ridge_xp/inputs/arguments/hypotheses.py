"""The `R` and `value` of a Wald test, as arrays in the order of the model's parameters."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..._backend import Array, Library, find_library
from ..values.arrays import parameter
from ..values.header import Term
from ..values.names import Axis, by_name, is_series, labels_of, row_labels
from .equations import read_equations

INTERCEPT = "intercept"


def read_hypotheses(
    R: Any, value: Any, features: Axis, intercept: bool, library: Library
) -> tuple[Array, Array]:
    """(hypotheses, 1 + p) contrasts, with the intercept's column first, and their values."""
    p, xp = features.size, library.xp
    columns = features.names or tuple(f"x{j}" for j in range(p))
    if (texts := _listed_texts(R)) is not None:
        return _from_texts(texts, value, columns, features.terms, intercept, library)
    rows = R if isinstance(R, list | tuple) else [R]
    if intercept and INTERCEPT not in columns and any(_names_intercept(x, p) for x in rows):
        features = features._replace(
            size=p + 1, names=(INTERCEPT, *columns), terms=_shifted(features.terms)
        )
    matrix = parameter(by_name(R, "R", features), "R", library, signed=True)
    if matrix.ndim not in (1, 2) or matrix.shape[-1] not in (p, p + intercept) or 0 in matrix.shape:
        raise ValueError(
            f"R has shape {tuple(matrix.shape)}; give it a row for each hypothesis and a "
            f"column for each of the {p} features"
        )
    matrix = xp.reshape(matrix, (-1, matrix.shape[-1]))
    count, width = matrix.shape

    named = all(is_series(row) and row.name is not None for row in rows)
    names = tuple(str(row.name) for row in rows) if named else row_labels(R)
    contrasts = xp.concat([library.zeros(count, p + 1 - width), matrix], axis=1)
    return contrasts, _values(value, Axis("rows of R", count, names), library)


def _from_texts(
    texts: tuple[str, ...],
    value: Any,
    columns: tuple[str, ...],
    terms: tuple[Term, ...],
    intercept: bool,
    library: Library,
) -> tuple[Array, Array]:
    """As `read_hypotheses`, for names and equations. A term has a row for each of its columns."""
    known: dict[str, Sequence[int]] = {INTERCEPT: [0]} if intercept else {}
    known |= {term.name: term.columns for term in _shifted(terms)}
    known |= {name: [j] for j, name in enumerate(columns, 1)}
    if len(set(columns)) < len(columns):
        repeated = Counter(columns).most_common(1)[0][0]
        raise ValueError(f"R cannot be read, since two features are named {repeated!r}; rename one")
    equations = [x for text in texts for x in read_equations(text, known)]
    sizes = [max(len(known[name]) for name in x.weights) for x in equations]
    matrix, labels, groups = np.zeros((sum(sizes), 1 + len(columns))), list[str](), []
    for equation, size in zip(equations, sizes, strict=True):
        rows = range(len(labels), len(labels) + size)
        if size != 1 and len(equation.weights) > 1:
            raise ValueError(
                f"R has {equation.text!r}, which combines a term of several columns with another "
                "name; test the term by itself, or name its columns"
            )
        for name, weight in equation.weights.items():
            matrix[rows, known[name]] += weight
        labels += [equation.text] if size == 1 else [columns[j - 1] for j in known[name]]
        groups.append(Term(equation.text, rows))
    values = _values(
        value, Axis("rows of R", len(labels), tuple(labels), terms=tuple(groups)), library
    )
    if any(x.has_right_side for x in equations) and library.known(library.xp.any(values != 0)):
        raise ValueError("R has an equation, and value is not 0; give the right side in one place")
    constants = np.repeat([x.constant for x in equations], sizes)
    return parameter(matrix, "R", library, signed=True), values - parameter(
        constants, "R", library, signed=True
    )


def _shifted(terms: tuple[Term, ...]) -> tuple[Term, ...]:
    """With the intercept as column 0."""
    return tuple(
        Term(x.name, range(x.columns[0] + 1, x.columns[-1] + 2)) for x in terms if x.columns
    )


def _values(value: Any, hypotheses: Axis, library: Library) -> Array:
    count = hypotheses.size
    values = parameter(by_name(value, "value", hypotheses), "value", library, signed=True)
    if tuple(values.shape) not in ((), (count,)):
        raise ValueError(
            f"value has shape {tuple(values.shape)} but R has {count} row(s); "
            "pass one number, or one for each row"
        )
    return values


def _listed_texts(R: Any) -> tuple[str, ...] | None:
    """R as names or equations, if it is one text, or a list, array or pandas index of them."""
    if isinstance(R, str):
        return (R,)
    on_host = isinstance(R, np.ndarray) or (find_library(R) is None and not isinstance(R, Mapping))
    listed = isinstance(R, list | tuple) or (on_host and getattr(R, "ndim", 0) == 1)
    return tuple(map(str, R)) if listed and len(R) and all(isinstance(x, str) for x in R) else None


def _names_intercept(row: Any, p: int) -> bool:
    """By its name, or by having one entry more than the features under pandas' default index."""
    labels = labels_of(row) or []
    return INTERCEPT in labels or labels == list(range(p + 1))
