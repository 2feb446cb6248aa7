"""The choice of solver.

The usual route reduces the rows to moments, and solves those by Cholesky or by the decomposition.
Three shortcuts use the rows themselves: conjugate gradients, one Cholesky solve of nearly square
data, and a float32 kernel of wide data. Each gives None where it does not apply or is too inexact.
"""

from collections.abc import Callable
from typing import TypeVar

from ..._backend import Array, DType, Sparse, library_of
from ..accuracy import PrecisionError, both_ok
from ..factorization.training import require_residual_digits
from ..moments.reduction import keep_rows
from ..passes import limits
from ..passes.rows import Rows
from ..solvers import cholesky, iterative, mixed_precision
from ..solvers.decomposition import row_kernel
from .absorbing import with_effects
from .bounds import require_room, solve_bounded
from .completion import complete
from .model import Model, Prepared, Problem, Solver

T = TypeVar("T")

MOST_STEPS = 20_000


def with_enough_precision(work: Callable[[DType], T], problem: Problem, by_row: bool) -> T:
    """Run `work` in the data's own float type, and again in the widest if that falls short.

    Only work `by_row`, which needs each row's residual or leverage, can fall short. Under tracing
    that cannot be seen, so such work starts in the widest.
    """
    source, rows = problem.rows, problem.rows.indexable
    library = source.library
    with library.passes_only(rows.size if rows else 0, source.n_features + source.n_targets):
        try:
            blind = by_row and library.is_traced((rows, problem.penalty))
            return work(library.max_float if blind else problem.dtype)
        except PrecisionError:
            return work(library.max_float)


def fit_model(problem: Problem, alpha: Array, single: bool) -> tuple[Model, Solver]:
    """The model, and the solver that ran. `single` means that it is not a path."""
    by_row = problem.covariance.needs_rows
    # The shortcuts give only coefficients, and need the rows as the user gave them.
    rows = None if by_row or problem.within is not None else problem.rows.indexable

    def work(dtype: DType) -> tuple[Model, Solver]:
        if rows and (model := _iteratively(problem, rows, alpha, single)):
            return model, "cg"
        if rows and (model := _if_nearly_square(problem, rows, alpha, single)):
            return model, "cholesky"
        prepared = problem.prepare(problem.reduce(dtype))
        if rows and (model := _from_float32_kernel(problem, rows, prepared, alpha, single)):
            return model, "cholesky"
        if by_row:
            require_residual_digits(prepared.moments, dtype)
        model, solver = solve_prepared(problem, prepared, alpha, single)
        return with_effects(model, problem.within), solver

    return with_enough_precision(work, problem, by_row)


def _iteratively(problem: Problem, rows: Rows, alpha: Array, single: bool) -> Model | None:
    """The fit by conjugate gradients, if they are asked for or cost less than factoring."""
    steps = _steps_before_factoring(problem, rows, single)
    if not steps:
        return None
    with rows.library.passes_only(rows.size, rows.width):
        # The scales of `standardize` are those of the constrained columns.
        keep_sparse = isinstance(rows.X, Sparse) and not problem.standardize
        prepared = problem.prepare(keep_rows(rows, problem.intercept), keep_sparse)
        coef, ok = _by_iteration(problem, prepared, alpha, steps)
    return None if coef is None else complete(problem, prepared._replace(ok=ok), alpha, coef)


def _if_nearly_square(problem: Problem, rows: Rows, alpha: Array, single: bool) -> Model | None:
    """One fit that keeps its rows as its moments, if they are hardly larger than X'X.

    That needs one Cholesky factorisation in place of three, and leaves the others to inference.
    """
    (n, p), library = (rows.size, rows.n_features), rows.library
    if p < 256 or not p < n <= 1.5 * p or alpha.shape != (1, 1) or isinstance(rows.X, Sparse):
        return None
    if problem.penalty.bounds is not None or library.is_sharded(rows):
        return None
    if library.is_differentiated((rows, problem.penalty, alpha)):
        return None
    if not _suits_cholesky(problem.solver, alpha, single):
        return None
    limits.require_factorable(p, rows)
    prepared = problem.prepare(keep_rows(rows, problem.intercept))
    coef, solved = _by_cholesky(prepared, None, alpha)
    return complete(problem, prepared, alpha, coef) if solved else None


def _from_float32_kernel(
    problem: Problem, rows: Rows, prepared: Prepared, alpha: Array, single: bool
) -> Model | None:
    """One fit of wide float32 data, if it needs no float64 kernel."""
    moments, penalty = prepared.moments, prepared.penalty
    if problem.dtype == rows.library.max_float or penalty.free is not None or not penalty.is_plain:
        return None
    if not mixed_precision.applies(rows, moments, penalty, alpha):
        return None
    if not _suits_cholesky(problem.solver, alpha, single):
        return None
    limits.require_factorable(rows.size, moments)
    coef = mixed_precision.solve(rows, moments, penalty, alpha)
    return None if coef is None else complete(problem, prepared, alpha, coef)


def _steps_before_factoring(problem: Problem, rows: Rows, single: bool) -> int:
    """How many steps of conjugate gradients on the rows themselves are worth trying."""
    if problem.solver == "cg":
        return 0 if rows.library.is_sharded(rows) else MOST_STEPS
    if problem.solver != "auto" or not single or not isinstance(rows.X, Sparse):
        return 0
    if problem.penalty.bounds is not None:
        require_room(min(rows.X.shape), rows)
        return 0
    size, length = sorted(rows.X.shape)
    if not limits.can_factor(size, rows):
        return MOST_STEPS
    # In units of one stored entry's share of a step: a sparse Gram matrix, then its factors.
    entries = rows.size * rows.entries
    factoring = 3 * entries**2 / length + size**3 / 100
    return int(max(factoring / (entries + 10 * rows.n_features), 50) / rows.n_targets)


def _by_iteration(
    problem: Problem, prepared: Prepared, alpha: Array, steps: int
) -> tuple[Array | None, Array | None]:
    """Coefficients, or None if factoring should take over, and the validity flag so far."""
    library, penalty = library_of(alpha), prepared.penalty
    args = (penalty.centred(prepared.moments), penalty, alpha, problem.dtype, steps)
    coef, solved = library.without_gradient(iterative.solve, iterative.NO_GRADIENT, *args)
    coef = None if coef is None else penalty.plus_mean(coef)
    if library.is_traced(solved):
        return coef, both_ok(prepared.ok, solved)
    if solved:
        return coef, prepared.ok
    size = min(prepared.moments.gram_factor.shape)
    if problem.solver == "cg" or not limits.can_factor(size, alpha):
        other = "solver='auto'" if problem.solver == "cg" else "fewer columns"
        raise ValueError(
            f"conjugate gradients did not converge to an accurate answer in {steps:,} steps: "
            f"columns are nearly collinear and alpha is too small; use a larger alpha or {other}"
        )
    return None, None


def solve_prepared(
    problem: Problem, prepared: Prepared, alpha: Array, single: bool, kernel: Array | None = None
) -> tuple[Model, Solver]:
    """As `fit_model`, from the moments, and from their `row_kernel` if the caller has it.

    With fixed effects the model is that of the transformed rows, for `with_effects` to finish.
    """
    moments, penalty, gram, ok, spectrum = prepared
    coef = None
    solver: Solver = "svd"
    if penalty.bounds is not None:
        coef, solved, solver = solve_bounded(moments, penalty, alpha, problem.solver)
        ok = both_ok(ok, solved)
    elif problem.solver == "cg":
        (coef, ok), solver = _by_iteration(problem, prepared, alpha, MOST_STEPS), "cg"
    elif _tries_cholesky(problem, prepared, alpha, single):
        if gram is None:  # Otherwise the check before the pass allowed for this.
            limits.require_factorable(moments.gram_factor.shape[penalty.free is not None], moments)
        if kernel is None and moments.is_wide and penalty.free is None:
            kernel = row_kernel(moments, penalty)
        found, solved = _by_cholesky(prepared, kernel, alpha)
        if library_of(moments).is_traced(solved):
            coef, ok, solver = found, both_ok(ok, solved), "cholesky"
        elif solved:
            coef, solver = found, "cholesky"
    elif single and _is_one_of_many(problem, prepared, alpha):
        found, solved = _by_cholesky(prepared, None, alpha)
        coef = library_of(alpha).with_fallback(
            solved, lambda: found, lambda: prepared.factorize().solve(alpha)
        )
        # The compiler drops this spectrum unless inference asks for it.
        spectrum, solver = prepared.factorize().spectrum, "cholesky"
    if coef is None or problem.covariance.needs_rows:
        factorization = prepared.factorize(kernel)
        spectrum, kernel = factorization.spectrum, None
        coef = factorization.solve(alpha) if coef is None else coef
    prepared = prepared._replace(ok=ok, spectrum=spectrum)
    return complete(problem, prepared, alpha, coef, kernel), solver


def _by_cholesky(prepared: Prepared, kernel: Array | None, alpha: Array) -> tuple[Array, Array]:
    penalty, moments = prepared.penalty, prepared.penalty.centred(prepared.moments)
    found, solved = cholesky.solve(moments, penalty, prepared.gram, kernel, alpha)
    return penalty.plus_mean(found), solved


def _is_one_of_many(problem: Problem, prepared: Prepared, alpha: Array) -> bool:
    """Whether `vmap` fits many tall data sets at one alpha, so that none shares a decomposition."""
    rows, library = problem.rows.indexable, library_of(alpha)
    if rows is None or problem.solver != "auto" or problem.covariance.needs_rows:
        return False
    if prepared.spectrum is not None or prepared.moments.is_wide or alpha.shape != (1, 1):
        return False
    return library.is_mapped((rows.X, rows.weight)) and not library.is_mapped(alpha)


def _suits_cholesky(solver: Solver, alpha: Array, single: bool) -> bool:
    """Whether Cholesky is asked for, or there is one positive alpha, to which it is fastest."""
    if solver != "auto":
        return solver == "cholesky"
    return single and alpha.shape[1] == 1 and bool(library_of(alpha).to_host(alpha)[0, 0] > 0)


def _tries_cholesky(problem: Problem, prepared: Prepared, alpha: Array, single: bool) -> bool:
    """Unless asked for, it is tried only where it saves work and a failure can be seen."""
    if problem.solver == "auto" and (
        not single
        or prepared.spectrum is not None
        or (prepared.moments.is_wide and prepared.penalty.free is not None)
        or library_of(alpha).is_differentiated((prepared, alpha))
    ):
        return False
    return _suits_cholesky(problem.solver, alpha, single)
