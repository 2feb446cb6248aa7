"""Scoring alphas by a criterion, and fitting the best."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from .._backend import Array, DType, compiled, library_of
from . import criteria, grid, limits
from .batch_folds import BatchFolds, BatchSplit
from .fitting import finish_model, with_enough_precision
from .folds import CrossValidation, Fold, RowFolds
from .leave_one_out import leave_one_out
from .leverage import require_residual_digits
from .model import Model, Problem, prepare
from .reduction import reduce_rows
from .scores import Scoring
from .spectrum import decompose


class Refits(NamedTuple):
    """Folds that the caller scores, because the score needs a whole fitted model."""

    n_folds: int
    scores: Callable[[Array], Array]
    """From (a,) alphas to (a, folds, k) scores."""


Criterion = str | BatchSplit | Refits | Sequence[Fold]
""""loo", "gcv", "reml" or folds."""


class Search(NamedTuple):
    alphas: Array
    """(a,)"""
    losses: Array
    """(a, folds, k); a criterion without folds has one"""
    model: Model
    solver: str


def search(
    problem: Problem, alphas: Array | None, criterion: Criterion, scoring: Scoring, per_target: bool
) -> Search:
    """`alphas` is (a,), or None for the default grid."""
    library = library_of(problem.rows)
    xp = library.xp
    by_row = problem.errors.needs_rows or criterion not in ("gcv", "reml")
    _require_room(problem, alphas, criterion, scoring)

    def work(dtype: DType) -> Search:
        folds: CrossValidation | None = None
        if isinstance(criterion, BatchSplit):
            folds = BatchFolds(problem, criterion, scoring, dtype)
        elif not isinstance(criterion, str | Refits):
            folds = RowFolds(problem, criterion, scoring, dtype)
        reduction = (
            folds.reduce_all() if folds else reduce_rows(problem.rows, dtype, problem.intercept)
        )
        prepared = prepare(problem, reduction)
        if by_row:
            require_residual_digits(prepared.moments, dtype)
        moments, spectrum = prepared.moments, decompose(prepared.moments, prepared.penalty)
        if folds is not None:
            folds.learn(spectrum)
        deciding = None
        if not per_target and problem.rows.n_targets > 1:
            by_likelihood = spectrum if criterion == "reml" else None
            deciding = criteria.deciding_targets(moments, by_likelihood, problem.dtype)

        def losses_at(alphas: Array) -> Array:
            alpha = alphas[:, None]
            if folds is not None:
                return scoring.loss(folds.scores(alpha))
            if isinstance(criterion, Refits):
                return scoring.loss(criterion.scores(alphas))
            if criterion == "loo":
                values = scoring.loss(
                    leave_one_out(problem.rows, moments, spectrum, alpha, scoring)
                )
            else:
                values = (criteria.gcv if criterion == "gcv" else criteria.reml)(
                    moments, spectrum, alpha
                )
            return values[:, None, :]

        if alphas is None:
            coarse = library.hold(grid.coarse_grid(spectrum, deciding))
            losses = losses_at(xp.exp(coarse))
            fine = library.hold(grid.fine_grid(coarse, curves(losses, deciding)))
            tried, losses = _merge(coarse, fine, losses, losses_at(xp.exp(fine)))
        else:
            tried, losses = alphas, losses_at(alphas)
        best = _best(tried, losses, deciding)
        if library.known(xp.any(xp.isnan(best))):
            raise ValueError(
                "scoring gave NaN for every alpha, so none can be chosen; "
                "use larger test sets, or a score that is defined on these"
            )
        model, solver = finish_model(problem, prepared._replace(spectrum=spectrum), best, True)
        return Search(tried, losses, model, solver)

    return with_enough_precision(work, problem, by_row)


def _require_room(
    problem: Problem, alphas: Array | None, criterion: Criterion, scoring: Scoring
) -> None:
    """Refuse at once if the scores, or the predictions for one alpha, cannot be held."""
    rows, k = problem.rows, problem.rows.n_targets
    a = grid.COARSE + grid.FINE if alphas is None else alphas.shape[0]
    if isinstance(criterion, BatchSplit | Refits):
        count = criterion.n_folds
    else:
        count = 1 if isinstance(criterion, str) else len(criterion)
    # The scores are held twice to stack the folds, and three times to merge two grids.
    limits.require_memory(
        (3 if alphas is None else 2) * a * count * k,
        rows,
        f"keeping the scores of {a:,} alphas, {count:,} fold(s) and {k:,} target(s)",
        "use fewer alphas or folds, or select for fewer targets at a time",
    )
    if scoring.joint:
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
    return total / xp.sum(library.widen(deciding))


@compiled
def _merge(coarse: Array, fine: Array, first: Array, second: Array) -> tuple[Array, Array]:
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
