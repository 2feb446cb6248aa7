"""The kernel of some rows of wide data, from the kernel of all rows.

Let D mark the rows that are kept, and let P project off the intercept and the unpenalised columns
in those rows. Their kernel is then `P D K D P`, which takes no pass over the columns.
"""

from typing import NamedTuple

from ..._backend import Array, Sparse, library_of
from ..passes.centring import root_weights
from ..passes.rows import Rows
from ..solvers.svd import project_out
from .model import Problem

MOST_LOSS = 4
"""By how much P may divide the trace, which the rounding error is relative to."""


def can_restrict(problem: Problem) -> bool:
    """Whether the rows are wide and dense, and the penalty does not depend on which are kept."""
    rows, library = problem.rows, problem.rows.library
    if not isinstance(rows, Rows) or not rows.is_wide or isinstance(rows.X, Sparse):
        return False
    if problem.standardize or problem.solver == "cg" or problem.penalty.bounds is not None:
        return False
    if problem.solver == "cholesky" and problem.penalty.free is not None:
        return False  # That solve uses no kernel.
    inputs = rows, problem.penalty
    hidden = library.is_traced(inputs) or library.is_differentiated(inputs)
    return not (hidden or library.is_sharded(rows))


class Restriction(NamedTuple):
    kept: Array
    """(n,): the diagonal of D"""
    unpenalised: Array
    """(n, q): the orthonormal or zero columns that P projects off"""

    @classmethod
    def to(cls, problem: Problem, free: Array | None) -> "Restriction":
        """To the rows that have weight in `problem`. `free` spans its unpenalised columns."""
        assert isinstance(problem.rows, Rows)
        library = problem.rows.library
        xp, one = library.xp, root_weights(problem.rows, library.max_float)
        unit = one / xp.sqrt(xp.sum(one**2)) * float(problem.intercept)
        columns = unit if free is None else xp.concat([unit, free], axis=1)
        return cls(library.promote(one[:, 0] > 0), columns)

    def apply(self, matrix: Array) -> Array:
        """`P D M D P`, for a symmetric M."""
        matrix = project_out(self.kept[:, None] * matrix * self.kept, self.unpenalised)
        return project_out(matrix.T, self.unpenalised)

    def is_accurate(self, kernel: Array, trace: Array | float) -> bool:
        """Given the `trace` that `apply` leaves. An outlier in the other rows can make it false."""
        return bool(library_of(kernel).xp.linalg.diagonal(kernel) @ self.kept <= MOST_LOSS * trace)
