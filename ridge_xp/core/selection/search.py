"""Scoring alphas by a criterion, and fitting all rows at the best."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ..._backend import Array, DType, compiled, library_of
from ..autodiff.zeros import undefined_at_zero
from ..factorization.factorization import Factorization
from ..factorization.likelihood import BandPenalties
from ..factorization.training import require_residual_digits
from ..fitting.absorbing import with_effects
from ..fitting.model import Model, Problem, Solver
from ..fitting.solving import solve_prepared, with_enough_precision
from ..passes import limits
from . import grid
from .absorbed import for_effects
from .base import Criterion, Losses
from .scoring import without_scorer_gradient

NO_SCORE = (
    "scoring gave NaN for every alpha, so none can be chosen; use larger test sets or "
    "a score that is defined on these, and look for a placeholder such as 1e30 in X"
)


class Search(NamedTuple):
    alphas: Array
    """(a,)"""
    losses: Array
    """(a, folds, k); a criterion without folds has one"""
    model: Model
    predictions: Array | None = None
    """(n, k): the held-out predictions at the chosen alpha, if they are kept"""
    bands: BandPenalties | None = None


def search(
    problem: Problem,
    alphas: Array | None,
    criterion: Criterion,
    per_target: bool,
    keep_predictions: bool = False,
) -> tuple[Search, Solver]:
    """`alphas` is (a,), or None for the default grid."""
    criterion = for_effects(criterion, problem)
    by_row = problem.covariance.needs_rows or criterion.holds_out
    require_room(problem, alphas, criterion)

    def work(dtype: DType) -> tuple[Search, Solver]:
        prepared = problem.prepare(criterion.reduce(problem, dtype))
        if by_row:
            require_residual_digits(prepared.moments, dtype)
        factorization, deciding = prepared.factorize(), None
        if not per_target and problem.rows.n_targets > 1:
            deciding = criterion.deciding_targets(factorization, problem.dtype)
        losses_at = losses_of(criterion, problem, factorization)
        coarse = partial(grid.coarse_grid, factorization, deciding)
        tried, losses, best = scan(losses_at, alphas, coarse, deciding)
        prepared = prepared._replace(spectrum=factorization.spectrum)
        model, solver = solve_prepared(problem, prepared, best, True)
        predicted = None
        if keep_predictions:
            predicted = criterion.predictions(problem, factorization, best)[:, 0, :]
        losses, predicted = undefined_at_zero((losses, predicted), *problem.weights_and_factors)
        return Search(tried, losses, with_effects(model, problem.within), predicted), solver

    return with_enough_precision(work, problem, by_row)


def losses_of(criterion: Criterion, problem: Problem, factorization: Factorization) -> Losses:
    """`criterion.losses`, which refuse a derivative if a scorer on the host computes them."""
    losses_at = criterion.losses(problem, factorization)
    if criterion.scoring.external is None:
        return losses_at
    return partial(without_scorer_gradient, losses_at, factorization)


def scan(
    losses_at: Losses,
    alphas: Array | None,
    coarse_grid: Callable[[], Array],
    deciding: Array | None,
    scored: Array | bool = True,
) -> tuple[Array, Array, Array]:
    """The alphas tried, their losses, and the (1, 1 or k) best, which `scored` targets need."""
    if alphas is None:
        coarse = coarse_grid()
        xp = library_of(coarse).xp
        losses = losses_at(xp.exp(coarse)[:, None])
        fine = grid.fine_grid(coarse, curves(losses, deciding))
        alphas, losses = _merge(coarse, fine, losses, losses_at(xp.exp(fine)[:, None]))
    else:
        losses = losses_at(alphas[:, None])
    library, best = library_of(losses), _best(alphas, losses, deciding)
    if library.known(library.xp.any(library.xp.isnan(best) & scored)):
        raise ValueError(NO_SCORE)
    return alphas, losses, best


def require_room(problem: Problem, alphas: Array | None, criterion: Criterion) -> None:
    """Refuse at once if the scores, or the predictions for one alpha, cannot be held."""
    rows, k, count = problem.rows, problem.rows.n_targets, criterion.n_folds
    a = grid.COARSE + grid.FINE if alphas is None else alphas.shape[0]
    # The scores are held twice to stack the folds, and three times to merge two grids.
    limits.require_memory(
        (3 if alphas is None else 2) * a * count * k,
        rows,
        f"keeping the scores of {a:,} alphas, {count:,} fold(s) and {k:,} target(s)",
        "use fewer alphas or folds, or select for fewer targets at a time",
    )
    if criterion.scoring.joint:
        limits.require_memory(
            4 * rows.size * k // count,
            rows,
            f"giving the scorer all {k:,} targets at once",
            "use 'mse', 'r2', 'correlation' or the name of a scikit-learn scorer",
        )


@compiled
def curves(losses: Array, deciding: Array | None) -> Array:
    """What is minimised: (a, k) means over folds, or their (a, 1) mean over `deciding` targets."""
    library = library_of(losses)
    xp = library.xp
    means = xp.mean(losses, axis=1)
    if deciding is None:
        return means
    total = xp.sum(xp.where(deciding, means, 0.0), axis=1, keepdims=True)
    return total / xp.sum(library.promote(deciding))


@compiled
def _merge(coarse: Array, fine: Array, first: Array, second: Array) -> tuple[Array, Array]:
    """Two grids of logarithms and their losses, as one ascending grid of alphas."""
    xp = library_of(coarse).xp
    logs = xp.concat([coarse, fine])
    order = xp.argsort(logs)
    return xp.exp(xp.take(logs, order)), xp.take(xp.concat([first, second]), order, axis=0)


@compiled
def _best(alphas: Array, losses: Array, deciding: Array | None) -> Array:
    """(1, 1 or k); NaN where no alpha has a score, or a traced alpha is bad."""
    xp = library_of(alphas).xp
    means = curves(losses, deciding)
    best = xp.take(alphas, xp.argmin(xp.where(xp.isnan(means), xp.inf, means), axis=0))
    failed = xp.all(xp.isnan(means), axis=0) | xp.any(xp.isnan(alphas))
    return xp.where(failed, xp.nan, best)[None, :]
