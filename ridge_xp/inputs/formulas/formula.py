"""A fitted formula, and X and y for a frame under it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..._backend import NUMPY, find_library
from ..values.arrays import as_array
from ..values.frames import Table, read_table
from .columns import as_frame
from .evaluation import Scope
from .levels import Level
from .matrix import side_by_side, term_blocks
from .terms import Terms, columns_of, read_terms

NO_FEATURE = "(none)"
"""The name of the column of zeros that is X for `y ~ 1`, since a fit needs a column."""


@dataclass(frozen=True, eq=False)
class Formula:
    """A formula's terms, with what they learnt from the data, as plain values."""

    text: str
    response: Terms
    """Empty if the data of the fit had none, so that y must always be given."""
    terms: Terms
    intercept: bool
    variables: dict[str, bool] = field(default_factory=dict)
    """The columns in use, and whether each holds labels."""
    transforms: dict[str, Any] = field(default_factory=dict)
    """The state of each call such as `scale(x)`, by its text."""
    levels: dict[str, list[Level]] = field(default_factory=dict)
    """The levels of each categorical factor, by its text, in the order of their columns."""
    orders: dict[str, list[Level]] = field(default_factory=dict)
    """All the declared levels of each ordered column that is in an inequality."""
    widths: list[int] = field(default_factory=list)
    """The number of columns of each term. It is empty if `legacy`."""
    legacy: bool = False
    """Whether release 0.1.0 fitted it, whose arithmetic left booleans as they were."""

    def design(self, data: Any) -> Any:
        """The columns for a raw frame. An array is taken to be those columns already."""
        if isinstance(data, Table) or find_library(data) is not None:
            return data
        return _design(Scope(self, data))

    def targets(self, data: Any, y: Any, scoring: bool = False) -> Any:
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
        response = _response(Scope(self, data))
        if y is not None and not _agree(response, y):
            raise ValueError(
                f"y differs from the response of the formula {self.text!r} in the data; leave y "
                "out, pass the response as the formula computes it, or drop its column"
            )
        return response

    def _finds_response(self, data: Any) -> bool:
        if not self.response or isinstance(data, Table) or find_library(data) is not None:
            return False
        return columns_of(self.response) <= set(map(str, as_frame(data).columns))


def read_formula(text: str, data: Any, y: Any = None) -> tuple[Formula, Table, Any]:
    """The formula fitted to `data`, then X and y."""
    columns = [str(label) for label in as_frame(data).columns]
    response, terms, intercept = read_terms(text, columns)
    if y is not None and not columns_of(response) <= set(columns):
        response = []
    formula = Formula(text, response, terms, intercept)
    scope = Scope(formula, data, learning=True)
    if len(scope.frame) == 0:
        raise ValueError("the data has no rows for the formula to learn from; pass at least one")
    X, found = _design(scope), _response(scope) if response else None
    return formula, X, found if y is None and response else formula.targets(data, y)


def _design(scope: Scope) -> Table:
    import narwhals as nw

    frame, blocks = scope.frame, term_blocks(scope.formula.terms, scope)
    if scope.learning:
        scope.formula.widths.extend(len(block.names) for block in blocks)
    names = tuple(name for block in blocks for name in block.names) or (NO_FEATURE,)
    values = side_by_side(blocks, True) if blocks else np.zeros((len(frame), 1))
    return Table(values, names, nw.maybe_get_index(frame), frame.implementation.value)


def _response(scope: Scope) -> Table:
    formula = scope.formula
    blocks = term_blocks(formula.response, scope)
    for text, _ in (factor for term in formula.response for factor in term):
        if text in formula.levels:
            raise ValueError(f"the response {text!r} holds labels, not numbers; convert it")
    names = tuple(name for block in blocks for name in block.names)
    values = side_by_side(blocks, False)
    return Table(values[:, 0]) if len(names) == 1 else Table(values, names)


def _agree(response: Table, y: Any) -> bool:
    given = as_array(read_table(y, "y", response.names).values, "y")
    given = (find_library(given) or NUMPY).to_host(given)
    if given.shape not in (response.values.shape, (*response.values.shape, 1)):
        return False
    tolerance = 1e-6 if given.dtype == np.float32 else 1e-12
    found = given.reshape(response.values.shape)
    return bool(np.allclose(found, response.values, tolerance, 0, equal_nan=True))
