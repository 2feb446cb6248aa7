"""From a problem to a model: the choice of solver, and all that needs the rows themselves."""

from collections.abc import Callable
from typing import TypeVar

from .._backend import Array, DType, Sparse, compiled, library_of
from . import cholesky, iterative, limits
from .gradients import unless_collinear
from .leverage import PrecisionError, require_residual_digits
from .model import Model, Prepared, Problem, prepare
from .moments import Moments
from .points import predict
from .reduction import keep_rows, reduce_rows
from .robust import sandwich
from .rows import Rows
from .shrinkage import coefficients
from .spectrum import decompose, row_kernel

T = TypeVar("T")


MOST_STEPS = 20_000


def with_enough_precision(work: Callable[[DType], T], problem: Problem, by_row: bool) -> T:
    """Run `work` in the data's own float type, and again in the widest if that falls short.

    That can happen only to work `by_row`, and under tracing nobody could tell.
    """
    rows = problem.rows
    library, n = library_of(rows), rows.size if isinstance(rows, Rows) else 0
    with library.passes_only(n, rows.n_features + rows.n_targets):
        try:
            blind = by_row and library.is_traced((rows, problem.penalty))
            return work(library.wide if blind else problem.dtype)
        except PrecisionError:
            return work(library.wide)


def fit_model(problem: Problem, alpha: Array, single: bool) -> tuple[Model, str]:
    """The model and the name of the solver that ran. `single` means that it is not a path."""

    rows = problem.rows

    def work(dtype: DType) -> tuple[Model, str]:
        steps = _steps_before_factoring(problem, alpha, single)
        if steps and isinstance(rows, Rows):
            with library_of(rows).passes_only(rows.size, rows.width):
                prepared = prepare(problem, keep_rows(rows, problem.intercept))
                coef, ok = _by_iteration(problem, prepared, alpha, steps)
            if coef is not None:
                return _complete(problem, prepared._replace(ok=ok), alpha, coef, None), "cg"
        prepared = prepare(problem, reduce_rows(rows, dtype, problem.intercept))
        if problem.errors.needs_rows:
            require_residual_digits(prepared.moments, dtype)
        return finish_model(problem, prepared, alpha, single)

    return with_enough_precision(work, problem, problem.errors.needs_rows)


def _steps_before_factoring(problem: Problem, alpha: Array, single: bool) -> int:
    """How many steps of conjugate gradients on the rows themselves are worth trying."""
    rows = problem.rows
    if not isinstance(rows, Rows) or problem.errors.needs_rows or library_of(rows).is_sharded(rows):
        return 0
    if problem.solver == "cg":
        return MOST_STEPS
    if problem.solver != "auto" or not single or not isinstance(rows.X, Sparse):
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
    """Coefficients, or None if factoring should take over, and the verdict so far."""
    library = library_of(alpha)
    reason = "solver='cg' has no gradient; use solver='auto'"
    system = library.without_gradient((prepared.moments, prepared.penalty, alpha), reason)
    coef, solved = iterative.solve(*system, problem.dtype, steps)
    if library.is_traced(solved):
        return coef, solved if prepared.ok is None else prepared.ok & solved
    if solved:
        return coef, prepared.ok
    size = min(prepared.moments.root.shape)
    if problem.solver == "cg" or not limits.can_factor(size, alpha):
        other = "solver='auto'" if problem.solver == "cg" else "fewer columns"
        raise ValueError(
            f"conjugate gradients did not converge to an accurate answer in {steps:,} steps: "
            f"columns are nearly collinear and alpha is too small; use a larger alpha or {other}"
        )
    return None, None


def finish_model(
    problem: Problem, prepared: Prepared, alpha: Array, single: bool
) -> tuple[Model, str]:
    moments, penalty, _, ok, spectrum = prepared
    library = library_of(moments)
    coef = kernel = None
    solver = "svd"
    if problem.solver == "cg":
        (coef, ok), solver = _by_iteration(problem, prepared, alpha, MOST_STEPS), "cg"
    elif _try_cholesky(problem, prepared, alpha, single):
        if prepared.gram is None:  # Otherwise the check before the pass allowed for this.
            limits.require_factorable(moments.root.shape[penalty.free is not None], moments)
        if _is_short(moments) and penalty.free is None:
            kernel = row_kernel(moments, penalty)
        coef, solved = _by_cholesky(prepared, kernel, alpha)
        if library.is_traced(solved):
            ok, solver = solved if ok is None else ok & solved, "cholesky"
        elif solved:
            solver = "cholesky"
        elif problem.solver == "cholesky":
            raise ValueError(
                "solver='cholesky' cannot solve this accurately: columns are nearly collinear and "
                "alpha is too small to make up for it; use solver='auto' or a larger alpha"
            )
    if spectrum is None and (solver == "svd" or problem.errors.needs_rows):
        spectrum, kernel = decompose(moments, penalty, kernel), None
    if solver == "svd":
        assert spectrum is not None
        coef = coefficients(spectrum, alpha)
    prepared = prepared._replace(ok=ok, spectrum=spectrum)
    return _complete(problem, prepared, alpha, coef, kernel), solver


def _complete(
    problem: Problem, prepared: Prepared, alpha: Array, coef: Array, kernel: Array
) -> Model:
    """Add what needs the rows themselves."""
    (moments, penalty, _, ok, spectrum), rows = prepared, problem.rows
    robust = residuals = None
    if spectrum is not None and problem.errors.needs_rows:
        robust = sandwich(rows, moments, spectrum, alpha, problem.errors)
        if isinstance(rows, Rows):
            robust = robust._replace(
                ridge=unless_collinear(robust.ridge, rows.X, moments, spectrum)
            )
    if problem.keep_residuals and isinstance(rows, Rows):
        residuals = predict(Rows(rows.X, rows.Y), moments.centre, coef, problem.dtype)
    sigma2 = problem.errors.sigma2
    if ok is not None or library_of(alpha).is_traced((alpha, sigma2, robust)):
        known = robust.ridge if robust and problem.errors.cov_type == "known" else None
        ok = _verdict(alpha, coef, (sigma2, known), ok)
    return Model(alpha, coef, moments, penalty, spectrum, kernel, sigma2, robust, residuals, ok)


def _is_short(moments: Moments) -> bool:
    return bool(moments.root.shape[0] < moments.root.shape[1])


def _try_cholesky(problem: Problem, prepared: Prepared, alpha: Array, single: bool) -> bool:
    """It is the fastest way to one positive alpha, where a failure can be seen and mended."""
    if problem.solver != "auto":
        return problem.solver == "cholesky"
    if not single or alpha.shape[1] > 1 or prepared.spectrum is not None:
        return False
    if _is_short(prepared.moments) and prepared.penalty.free is not None:
        return False
    library = library_of(alpha)
    return not library.is_traced((prepared, alpha)) and bool(library.to_host(alpha)[0, 0] > 0)


def _by_cholesky(prepared: Prepared, kernel: Array | None, alpha: Array) -> tuple[Array, Array]:
    """(a, k, p) coefficients from one factorisation for each value in `alpha`."""
    moments, penalty = prepared.moments, prepared.penalty
    xp = library_of(moments).xp
    solve: Callable[..., tuple[Array, Array]] = cholesky.solve_by_columns
    system = prepared.gram
    if kernel is not None:
        solve, system = cholesky.solve_by_rows, kernel
    a, own = alpha.shape
    if a * own == 1:
        coef, ok = solve(moments, system, penalty, alpha[0, 0])
        return coef.T[None, :, :], ok
    each = [moments.targets(slice(j, j + 1)) for j in range(own)]
    parts = each if own > 1 else [moments]
    fits = [solve(m, system, penalty, alpha[i, j]) for i in range(a) for j, m in enumerate(parts)]
    coef = xp.reshape(xp.concat([fit[0].T for fit in fits]), (a, moments.rhs.shape[1], -1))
    return coef, xp.all(xp.stack([fit[1] for fit in fits]))


@compiled
def _verdict(alpha: Array, coef: Array, others: tuple[Array, ...], ok: Array | None) -> Array:
    """(a, 1). The input layer has turned bad traced options into NaN."""
    xp = library_of(alpha).xp
    verdict = xp.all(xp.isfinite(alpha), axis=1) & xp.all(xp.isfinite(coef), axis=(1, 2))
    for values in others:
        verdict = verdict if values is None else verdict & xp.all(xp.isfinite(values))
    return (verdict if ok is None else verdict & ok)[:, None]
