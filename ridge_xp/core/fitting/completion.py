"""From coefficients to a `Model`: what must be computed while the rows are still at hand."""

from ..._backend import Array, compiled, library_of, tree_map
from ..autodiff.zeros import (
    Solution,
    undefined_at_zero,
    undefined_moments,
    with_one_sided_derivatives,
)
from ..factorization.points import training_residuals
from ..factorization.training import training_runner
from ..solvers.decomposition import decompose
from .model import Model, Prepared, Problem
from .submodels import with_submodels


def complete(
    problem: Problem, prepared: Prepared, alpha: Array, coef: Array, kernel: Array | None = None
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
        arguments = problem.weights_and_factors
        coef, moments = undefined_at_zero(coef, *arguments), undefined_moments(moments, *arguments)
    elif library_of(alpha).is_differentiated((rows, problem.penalty)):
        fit, factor = Solution(alpha, coef, moments, penalty, spectrum), problem.penalty.factor
        fit = with_one_sided_derivatives(fit, rows, factor, problem.standardize, decompose)
        coef, moments, spectrum = fit.coef, fit.moments, fit.spectrum
    if rows and problem.keep_residuals:
        residuals = training_residuals(rows, moments, coef, problem.dtype)
    if ok is not None or library_of(alpha).is_traced((alpha, problem.sigma2, sandwich)):
        given = (problem.sigma2, sandwich and problem.covariance.must_be_finite(sandwich))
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
