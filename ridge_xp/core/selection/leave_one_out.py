"""Exact leave-one-out scores for every alpha, from one more pass over the rows.

The error in predicting row i from a fit without it is `eᵢ / (1 − hᵢ)`.
"""

from typing import NamedTuple

from ..._backend import Array, DType, compiled, library_of, tree_map
from ..accuracy import safe_divisor
from ..factorization.factorization import Factorization
from ..factorization.interpolation import Filtered, Interpolation, interpolate
from ..factorization.projected import ProjectedRows, Resolution, Shrinkage
from ..factorization.training import TrainingRows, training_runner
from ..fitting.model import Problem
from ..structures.agreement import Agreement, ProductSums
from .base import Criterion, Losses
from .scoring import targets_only, where_weighted


class _Tile(NamedTuple):
    """Some alphas and targets, in the working type."""

    shrinkage: Shrinkage
    fitted: Filtered | None
    """`S z`, if the score or an unpenalised column needs it"""
    free: Array | None
    """(q, r): the directions' entries for the unpenalised columns, if there are any"""
    prior: Array | None = None
    """(1 or k, r): the coordinates of the prior mean, if the score needs them"""


class LeaveOneOut(Criterion):
    """The score of all n held-out predictions together."""

    label = "loo"

    def losses(self, problem: Problem, factorization: Factorization) -> Losses:
        run = training_runner(problem.rows, factorization, problem.intercept, problem.within)

        def losses(alpha: Array) -> Array:
            scores = run(lambda rows: self._scores(rows, factorization, alpha))
            return self.scoring.loss(scores)[:, None, :]

        return losses

    def predictions(self, problem: Problem, factorization: Factorization, alpha: Array) -> Array:
        library, source = problem.rows.library, problem.rows.indexable
        assert source is not None
        k, r = factorization.spectrum.coordinates.shape

        def errors(rows: TrainingRows) -> Array:
            tile = _tile(
                factorization, factorization.lift_zero(alpha), rows.dtype, (None, None), False
            )
            size = library.block_rows(2 * r + alpha.shape[0] * k)
            return rows.map(_unweighted_errors, tile, rows.resolution, size=size)

        found = training_runner(source, factorization, problem.intercept, problem.within)(errors)
        truth = targets_only(source)
        found = library.cast(truth.response, found.dtype)[:, None, :] - found
        return library.cast(where_weighted(found, source), problem.dtype)

    def _scores(self, rows: TrainingRows, factorization: Factorization, alpha: Array) -> Array:
        library, scoring = rows.source.library, self.scoring
        (k, r), alpha = factorization.spectrum.coordinates.shape, factorization.lift_zero(alpha)
        most = library.tile_elements // (max(r, rows.source.size) if scoring.external else r)
        interpolations: tuple[Interpolation | None, Interpolation | None] = (None, None)
        if alpha.shape[0] <= (most // k if scoring.joint else most):
            interpolations = (
                interpolate(factorization.complement(alpha), k, rows.dtype),
                interpolate(factorization.filter(alpha), k, rows.dtype)
                if scoring.correlates
                else None,
            )

        def one_tile(alpha: Array, targets: slice) -> Array:
            own, own_rows = factorization.targets(targets), rows.targets(targets)
            tile = _tile(own, alpha, rows.dtype, interpolations, scoring.correlates)
            size = library.block_rows(2 * r + alpha.shape[0] * own.moments.n_targets)
            if scoring.external is None:
                return scoring.score(_agreement(own_rows, own, tile, scoring.correlates, size))
            assert own_rows.source.indexable is not None
            truth = targets_only(own_rows.source.indexable)
            errors = own_rows.map(_unweighted_errors, tile, rows.resolution, size=size)
            return scoring.score_externally(
                truth, library.promote(truth.response)[:, None, :] - errors
            )

        return scoring.map_tiles(one_tile, alpha, k, most)


@compiled
def _tile(
    factorization: Factorization,
    alpha: Array,
    dtype: DType,
    interpolations: tuple[Interpolation | None, Interpolation | None],
    correlates: bool,
) -> _Tile:
    shrinkage = Shrinkage.of(factorization, alpha, dtype, interpolations[0])
    spectrum, free = factorization.spectrum, factorization.spectrum.basis.free
    if free is None and not correlates:
        return _Tile(shrinkage, None, None)
    fitted = Filtered.of(shrinkage.filter, spectrum.coordinates, dtype, interpolations[1])
    mean, cast = factorization.penalty.mean, library_of(alpha).cast
    prior = None if mean is None else factorization.coordinates_of(mean)
    return _Tile(shrinkage, fitted, *tree_map(lambda x: cast(x, dtype), (free, prior)))


def _agreement(
    rows: TrainingRows, factorization: Factorization, tile: _Tile, correlates: bool, size: int
) -> Agreement:
    moments, term = factorization.moments, _correlation_sums if correlates else _squared_errors
    errors, products = rows.sum(term, tile, rows.resolution, size=size)
    if products is None:
        return Agreement(moments.weight, moments.y_mean, moments.tss, errors)
    return products.agreement(errors, *[moments.centre.y_mean] * 2)._replace(target=moments.tss)


def _errors(rows: ProjectedRows, tile: _Tile, resolution: Resolution) -> tuple[Array, Array]:
    """(rows, a, k) weighted held-out errors, and the (rows, a, 1) values of 1 − h."""
    library = library_of(rows)
    divisors, alone = resolution.divisors(rows, tile.shrinkage.complement)
    errors = rows.residuals(tile.shrinkage)
    errors /= divisors
    if tile.free is None or tile.fitted is None or library.known(library.xp.any(alone)) is False:
        return errors, divisors
    # Without such a row, the unpenalised term that fitted it takes its minimum-norm value.
    own = (rows.phi * (1 - resolution.penalised)) @ tile.free.T
    released = tile.fitted.at((own / safe_divisor(library.row_dots(own, own))[:, None]) @ tile.free)
    return library.xp.where(alone, released, errors), library.xp.where(alone, 0.0, divisors)


_Errors = tuple[Array, ProductSums | None]


def _squared_errors(rows: ProjectedRows, tile: _Tile, resolution: Resolution) -> _Errors:
    errors = _errors(rows, tile, resolution)[0]
    return library_of(rows).column_dots(errors, errors), None


def _correlation_sums(rows: ProjectedRows, tile: _Tile, resolution: Resolution) -> _Errors:
    """The sums for predictions less the mean of the targets that each was trained on.

    That mean moves against the left-out row, and would drive the correlation to −1 as α grows.
    With h₀ the intercept's share of the leverage and h₁ the rest, what remains of a prediction is

        y / (1 − h₀) − e / (1 − h)  =  (ŷ − y h₁ / (1 − h₀)) / (1 − h)

    The first form cancels at a large α, and the second at a high leverage.
    """
    assert tile.fitted is not None
    library = library_of(rows)
    xp, (errors, divisors), y = library.xp, _errors(rows, tile, resolution), rows.target[:, None, :]
    slopes = xp.concat([0 * rows.phi[:, :1], rows.phi[:, 1:]], axis=1)
    others = safe_divisor(rows.annihilator + library.row_dots(slopes, slopes))[:, None, None]
    x = tile.fitted.at(rows.phi)
    if tile.prior is not None:
        x += (rows.phi @ tile.prior.T)[:, None, :]
    x -= y * (tile.shrinkage.filter.forms_by_row(slopes) / others)
    x /= safe_divisor(divisors)
    high = divisors < others / 2
    if library.known(xp.any(high)) is not False:
        x = xp.where(high, y / others - errors, x)
    arrays = (rows.root_weights()[:, :, None], y, x)
    return library.column_dots(errors, errors), ProductSums.of(*map(library.promote, arrays))


def _unweighted_errors(rows: ProjectedRows, tile: _Tile, resolution: Resolution) -> Array:
    return _errors(rows, tile, resolution)[0] / safe_divisor(rows.root_weights())[:, :, None]
