"""What goes into a fit, and what comes out."""

from typing import NamedTuple

from .._backend import Array, DType, library_of, tree_map
from .errors import Errors
from .moments import Moments, Reduction
from .penalty import Penalty
from .robust import Sandwich
from .rows import AnyRows
from .spectrum import Spectrum


class Problem(NamedTuple):
    """Checked data and options."""

    rows: AnyRows
    dtype: DType
    """Of the results."""
    intercept: bool
    penalty: Penalty
    standardize: bool
    solver: str
    errors: Errors
    keep_residuals: bool


class Model(NamedTuple):
    """Everything a result holds. It refers to none of the caller's arrays."""

    alpha: Array
    """(a, 1 or k)"""
    coef: Array
    """(a, k, p)"""
    moments: Moments
    penalty: Penalty
    spectrum: Spectrum | None
    """Absent after a Cholesky or iterative solve, until inference asks for it."""
    kernel: Array | None
    """Kept from a Cholesky solve of wide data, so that it need not be formed twice."""
    sigma2: Array | None
    sandwich: Sandwich | None
    residuals: Array | None
    """(n, a, k)"""
    ok: Array | None
    """(a, 1); absent where the input could be checked"""


class Prepared(NamedTuple):
    """The part of a fit that does not depend on alpha."""

    moments: Moments
    penalty: Penalty
    gram: Array | None
    ok: Array | None
    spectrum: Spectrum | None = None


def prepare(problem: Problem, reduction: Reduction) -> Prepared:
    moments, gram, ok = reduction
    library = library_of(moments)
    penalty = problem.penalty.standardized(moments) if problem.standardize else problem.penalty
    if library.is_traced(penalty.factor):
        valid = library.xp.all(library.xp.isfinite(penalty.factor))
        ok = valid if ok is None else ok & valid
    if ok is not None:
        # NaN is kept away from the eigensolver, which may not return on it.
        root, norms, factor = tree_map(
            lambda x: library.xp.where(ok, x, 0.0), (moments.root, moments.norms, penalty.factor)
        )
        moments, penalty = moments._replace(root=root, norms=norms), penalty._replace(factor=factor)
    return Prepared(moments, penalty, gram, ok)
