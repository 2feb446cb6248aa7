"""The Newey-West covariance, for rows that are one series with correlated errors."""

from dataclasses import dataclass, replace

from ..._backend import Array, compiled, library_of
from ..accuracy import unit_rows
from ..effects.within import Within
from ..factorization.factorization import Factorization
from ..factorization.projected import ProjectedRows
from ..factorization.training import TrainingRows
from .base import Meat, ResidualCovariance, Sandwich, Tile, outer_sum
from .heteroskedastic import scores
from .totals import Clusters, Span, row_scores
from .unsupported import find_probes


@dataclass(frozen=True, eq=False)
class NeweyWest(ResidualCovariance):
    """`M = Σᵢⱼ (1 − |i − j| / (L + 1))₊ sᵢsⱼ'`, for scores s and `max_lag` L.

    That is the sum of the outer products of the moving sums over L + 1 rows, divided by L + 1.
    """

    name = "HAC"
    working_matrices = 15
    max_lag: int

    @property
    def label(self) -> str:
        return f"HAC, {self.max_lag} lags"

    def meat_df(self, n: Array) -> Array:
        """The n terms, over the sum of the squared weights of all lags."""
        width = self.max_lag + 1
        return (n - 1) * 3 * width / (2 * width**2 + 1)

    def vectors_per_fit(self) -> int:
        return self.max_lag

    def meat(self, rows: TrainingRows, tile: Tile) -> Meat:
        lag = self.max_lag
        total, recent = rows.fold(_step, tile, lag, size=max(tile.block_rows(rows), lag))
        return Meat(_finish(recent, total, lag))


@dataclass(frozen=True, eq=False)
class DriscollKraay(NeweyWest):
    """Newey-West on the totals of the scores in each period."""

    periods: Clusters
    """Numbered in the order of time."""
    crossing: Within | None = None
    """The fixed effects, if they cross the periods."""

    @property
    def label(self) -> str:
        return f"Driscoll-Kraay, {self.max_lag} lags"

    def absorbing(self, within: Within) -> "DriscollKraay":
        return replace(self, crossing=self.periods.crossing(within))

    def sandwich(self, rows: TrainingRows, factorization: Factorization, alpha: Array) -> Sandwich:
        sandwich = super().sandwich(rows, factorization, alpha)
        if sandwich.df is None:
            return sandwich
        meat = sandwich.least_squares
        found = find_probes(
            rows.without_leverages(), self.periods, self.crossing, factorization, meat
        )
        return sandwich._replace(unsupported=unit_rows(found))

    def meat_df(self, n: Array) -> Array:
        return super().meat_df(self.periods.n_used)

    def df(self) -> Array | None:
        """One less than the periods, in a panel."""
        return self.periods.n_used - 1 if self.periods.sizes.max() > 1 else None

    def vectors_per_fit(self) -> int:
        return 3 * (len(self.periods.sizes) + self.max_lag)

    def meat(self, rows: TrainingRows, tile: Tile) -> Meat:
        library, lag = library_of(tile), self.max_lag
        xp, periods = library.xp, Span.of(rows.without_leverages(), self.periods)
        totals = periods.totals(row_scores, tile.shrinkage, size=tile.block_rows(rows))
        # Periods with no weight go to the end, so that they do not count as lags.
        order = xp.argsort(1 - self.periods.used, stable=True)
        edge = library.zeros(*totals.shape[:2], lag, totals.shape[3])
        series = xp.concat([edge, xp.take(totals, order, axis=2), edge], axis=2)
        return Meat(outer_sum(_moving_sums(series, lag)) / (lag + 1))


def _step(
    state: tuple[Array, Array] | None, rows: ProjectedRows, tile: Tile, lag: int
) -> tuple[Array, Array]:
    """The state is the sum so far, and the last `lag` scores."""
    library = library_of(rows)
    xp, own = library.xp, scores(rows, rows.residuals(tile.shrinkage))
    a, k, size, r = own.shape
    total, recent = state or (
        library.zeros(a, k, r, r),
        library.zeros(a, k, lag, r, dtype=own.dtype),
    )
    if rows.weight is None:
        series = xp.concat([recent, own], axis=2)
        return total + outer_sum(_moving_sums(series, lag)), series[:, :, size:, :]
    # Dropped rows go to the end of the block and are cut off, so that they do not count as lags.
    order = xp.argsort(library.promote(rows.weight == 0), stable=True)
    series = xp.concat([recent, xp.take(own, order, axis=2)], axis=2)
    used = xp.count_nonzero(rows.weight)
    sums = xp.where(library.arange(size)[:, None] < used, _moving_sums(series, lag), 0.0)
    return total + outer_sum(sums), xp.take(series, used + library.arange(lag), axis=2)


@compiled
def _finish(recent: Array, total: Array, lag: int) -> Array:
    """Add the windows that run past the end of the series."""
    xp = library_of(recent).xp
    if lag == 0:
        return total
    series = xp.concat([recent, xp.zeros_like(recent)], axis=2)
    return (total + outer_sum(_moving_sums(series, lag))) / (lag + 1)


def _moving_sums(series: Array, lag: int) -> Array:
    """The sums over `lag + 1` consecutive rows, from windows that double in width."""
    size, parts, start = series.shape[2] - lag, [], 0
    for bit in range((lag + 1).bit_length()):
        if bit:
            half = 2 ** (bit - 1)
            series = series[:, :, :-half, :] + series[:, :, half:, :]
        if (lag + 1) >> bit & 1:
            parts.append(series[:, :, start : start + size, :])
            start += 2**bit
    return sum(parts[1:], parts[0])
