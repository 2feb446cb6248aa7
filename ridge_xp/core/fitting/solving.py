"""The choice of solver, and what is computed while the rows are still at hand."""

from collections.abc import Callable
from typing import TypeVar

from ..._backend import Array, DType, Sparse, compiled, library_of, tree_map
from ..accuracy import PrecisionError, both_ok
from ..autodiff.zeros import (
    Solution,
    undefined_at_zero,
    undefined_moments,
    with_one_sided_derivatives,
)
from ..factorization.points import training_residuals
from ..factorization.training import require_residual_digits, training_runner
from ..moments.reduction import keep_rows
from ..passes import limits
from ..passes.rows import Rows
from ..solvers import cholesky, iterative, mixed_precision
from ..solvers.decomposition import decompose, row_kernel
from .absorbing import with_effects
from .bounds import require_room, solve_bounded
from .model import Model, Prepared, Problem, Solver
from .submodels import with_submodels

T = TypeVar("T")

MOST_STEPS = 20_000


def with_enough_precision(work: Callable[[DType], T], problem: Problem, by_row: bool) -> T:
    """Run `work` in the data's own float type, and again in the widest if that falls short.

    That can happen only to work `by_row`, and under tracing nobody could tell.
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
    rows, by_row = problem.rows.indexable, problem.covariance.needs_rows

    def work(dtype: DType) -> tuple[Model, Solver]:
        if rows and not by_row and (steps := _steps_before_factoring(problem, rows, single)):
            with rows.library.passes_only(rows.size, rows.width):
                # The scales of `standardize` are those of the constrained columns.
                keep_sparse = isinstance(rows.X, Sparse) and not problem.standardize
                prepared = problem.prepare(keep_rows(rows, problem.intercept), keep_sparse)
                coef, ok = _by_iteration(problem, prepared, alpha, steps)
            if coef is not None:
                return _complete(problem, prepared._replace(ok=ok), alpha, coef, None), "cg"
        if rows and not by_row and (model := _if_nearly_square(problem, rows, alpha, single)):
            return model, "cholesky"
        prepared = problem.prepare(problem.reduce(dtype))
        if by_row:
            require_residual_digits(prepared.moments, dtype)
        elif (
            rows
            and (coef := _from_float32_kernel(problem, rows, prepared, alpha, single)) is not None
        ):
            return _complete(problem, prepared, alpha, coef, None), "cholesky"
        model, solver = solve_prepared(problem, prepared, alpha, single)
        return with_effects(model, problem.within), solver

    return with_enough_precision(work, problem, by_row)


def _if_nearly_square(problem: Problem, rows: Rows, alpha: Array, single: bool) -> Model | None:
    """One fit that keeps its rows as its moments, if they are hardly larger than X'X.

    That needs one Cholesky factorisation in place of three, and leaves the others to inference.
    """
    (n, p), library = (rows.size, rows.n_features), rows.library
    if p < 256 or not p < n <= 1.5 * p or alpha.shape != (1, 1) or isinstance(rows.X, Sparse):
        return None
    if problem.within or problem.penalty.bounds is not None or library.is_sharded(rows):
        return None
    if library.is_differentiated((rows, problem.penalty, alpha)):
        return None
    limits.require_factorable(p, rows)
    prepared = problem.prepare(keep_rows(rows, problem.intercept))
    if not _tries_cholesky(problem, prepared, alpha, single):
        return None
    coef, solved = _by_cholesky(prepared, None, alpha)
    return _complete(problem, prepared, alpha, coef, None) if solved else None


def _from_float32_kernel(
    problem: Problem, rows: Rows, prepared: Prepared, alpha: Array, single: bool
) -> Array | None:
    """The coefficients, if the data is wide float32 that needs no float64 kernel."""
    moments, penalty = prepared.moments, prepared.penalty
    if problem.dtype == rows.library.max_float or penalty.free is not None or problem.within:
        return None
    if not penalty.is_plain:
        return None
    if mixed_precision.applies(rows, moments, penalty, alpha) and _tries_cholesky(
        problem, prepared, alpha, single
    ):
        limits.require_factorable(rows.size, moments)
        return mixed_precision.solve(rows, moments, penalty, alpha)
    return None


def _steps_before_factoring(problem: Problem, rows: Rows, single: bool) -> int:
    """How many steps of conjugate gradients on the rows themselves are worth trying."""
    if problem.within is not None:
        return 0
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
        factorization, kernel = prepared.factorize(kernel), None
        spectrum, coef = (
            factorization.spectrum,
            factorization.solve(alpha) if coef is None else coef,
        )
    return _complete(
        problem, prepared._replace(ok=ok, spectrum=spectrum), alpha, coef, kernel
    ), solver


def _by_cholesky(prepared: Prepared, kernel: Array | None, alpha: Array) -> tuple[Array, Array]:
    moments, penalty, gram = prepared[:3]
    found, solved = cholesky.solve(penalty.centred(moments), penalty, gram, kernel, alpha)
    return penalty.plus_mean(found), solved


def _is_one_of_many(problem: Problem, prepared: Prepared, alpha: Array) -> bool:
    """Whether `vmap` fits many tall data sets at one alpha, so that none shares a decomposition."""
    rows, library = problem.rows.indexable, library_of(alpha)
    if rows is None or problem.solver != "auto" or problem.covariance.needs_rows:
        return False
    if prepared.spectrum is not None or prepared.moments.is_wide or alpha.shape != (1, 1):
        return False
    return library.is_mapped((rows.X, rows.weight)) and not library.is_mapped(alpha)


def _tries_cholesky(problem: Problem, prepared: Prepared, alpha: Array, single: bool) -> bool:
    """It is the fastest way to one positive alpha, where a failure can be seen and mended."""
    if problem.solver != "auto":
        return problem.solver == "cholesky"
    if not single or alpha.shape[1] > 1 or prepared.spectrum is not None:
        return False
    if prepared.moments.is_wide and prepared.penalty.free is not None:
        return False
    library = library_of(alpha)
    return not library.is_differentiated((prepared, alpha)) and bool(
        library.to_host(alpha)[0, 0] > 0
    )


def _complete(
    problem: Problem, prepared: Prepared, alpha: Array, coef: Array, kernel: Array | None
) -> Model:
    """The model, with the robust covariance and the residuals."""
    (moments, penalty, _, ok, spectrum), rows = prepared, problem.rows.indexable
    sandwich = residuals = None
    if problem.covariance.needs_rows:
        factorization = prepared.factorize()
        run = training_runner(problem.rows, factorization, problem.intercept, problem.within)
        sandwich = run(lambda own: problem.covariance.sandwich(own, factorization, alpha))
        if sandwich and rows:
            ridge = tree_map(lambda x: factorization.confined_to_basis(x, rows.X), sandwich.ridge)
            sandwich = sandwich._replace(ridge=ridge)
    if penalty.bounds is not None:
        arguments = (rows and rows.weight, problem.penalty.factor)
        coef, moments = undefined_at_zero(coef, *arguments), undefined_moments(moments, *arguments)
    elif library_of(alpha).is_differentiated((rows, problem.penalty)):
        fit, factor = Solution(alpha, coef, moments, penalty, spectrum), problem.penalty.factor
        fit = with_one_sided_derivatives(fit, rows, factor, problem.standardize, decompose)
        coef, moments, spectrum = fit.coef, fit.moments, fit.spectrum
    if rows and problem.keep_residuals:
        residuals = training_residuals(rows, moments, coef, problem.dtype)
    if ok is not None or library_of(alpha).is_traced((alpha, problem.sigma2, sandwich)):
        given = (problem.sigma2, sandwich and problem.covariance.given(sandwich))
        ok = _validity(alpha, coef, given, ok)
    model = Model(
        alpha, coef, moments, penalty, spectrum, kernel, problem.sigma2, sandwich, residuals, ok
    )
    return with_submodels(problem, model) if penalty.bounds and sandwich else model


@compiled
def _validity(
    alpha: Array, coef: Array, given: tuple[Array | None, ...], ok: Array | None
) -> Array:
    """(a, 1): whether each fit is valid. The input layer has turned bad traced options into NaN."""
    xp = library_of(alpha).xp
    valid = xp.all(xp.isfinite(alpha), axis=1) & xp.all(xp.isfinite(coef), axis=(1, 2))
    for values in given:
        valid = valid if values is None else valid & xp.all(xp.isfinite(values))
    return (valid if ok is None else valid & ok)[:, None]
