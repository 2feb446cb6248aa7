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
from ..structures.moments import FactoredMoments
from .model import Model, Prepared, Problem
from .submodels import with_submodels


def complete(
    problem: Problem, prepared: Prepared, alpha: Array, coef: Array, kernel: Array | None = None
) -> Model:
    """The model, with the robust covariance and the residuals."""
    (moments, penalty, _, ok, spectrum), rows = prepared, problem.rows.indexable
    sandwich = residuals = None
    if rows and rows.weight is not None and spectrum is not None:
        _refuse_lost_rows(rows.weight, prepared, alpha)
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


def _refuse_lost_rows(weight: Array, prepared: Prepared, alpha: Array) -> None:
    """Refuse a few rows so heavy that the others, which the fit needs, are lost in rounding."""
    library = library_of(alpha)
    arrays = library.stop_gradient((weight, prepared.moments, prepared.penalty.factor, alpha))
    if not library.is_traced(arrays) and _light_rows_are_lost(*arrays):
        raise ValueError(
            "sample_weight makes a few rows so heavy that the others are lost in their rounding; "
            "lower the largest weights: 1e8 times the others already fits a row almost exactly"
        )


@compiled
def _light_rows_are_lost(
    weight: Array, moments: FactoredMoments, factor: Array | None, alpha: Array
) -> Array:
    """The heavy rows cannot fix every slope, and the light ones outweigh the penalty on some."""
    library = library_of(alpha)
    xp, weight = library.xp, library.promote(weight)
    heavy = weight >= (400 * library.eps(weight.dtype)) ** 2 * xp.max(weight)
    squares = xp.sum(xp.where(heavy, 0.0, weight)) / moments.weight * moments.norms**2
    ridge = xp.min(alpha) if factor is None else xp.min(alpha) * factor
    few = xp.count_nonzero(heavy) <= moments.n_features
    return xp.logical_and(few, xp.any(squares > 1e-8 * ridge))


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
