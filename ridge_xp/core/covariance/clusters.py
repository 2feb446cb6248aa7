"""The classic covariance for errors that are correlated within clusters."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from ..._backend import Array, Indices, library_of
from ..accuracy import unit_rows
from ..effects.levels import is_nested, singletons
from ..effects.within import Within
from ..factorization.factorization import Factorization, Statistics
from ..factorization.training import TrainingRows
from .base import Meat, ResidualCovariance, Sandwich, Tile, outer_sum, per_df
from .totals import Clusters, Span, row_scores, sum_spans
from .unsupported import find_probes

Ways = tuple[Clusters, ...]
"""One way to cluster the rows, or two ways and then their intersection."""


@dataclass(frozen=True, eq=False)
class CR1(ResidualCovariance):
    """`M = C/(C − 1) · (n − 1)/df_residual · Σ ss'`, over the cluster totals s of the scores."""

    name = "CR1"
    working_matrices = 4
    ways: Ways
    n_singletons: int = 0
    """Rows that fixed effects of their own fit. Neither n nor C counts them."""
    n_nested: int = 0
    """Fixed effects within clusters, which `df_residual` gets back."""
    crossing: tuple[Within | None, ...] = (None, None)
    """For each way, the fixed effects if they cross its clusters."""

    @property
    def label(self) -> str:
        return described("CR1", self.ways, "clusters")

    def absorbing(self, within: Within) -> "CR1":
        dummies = within.dummies
        sets, ways, alone = dummies.used_sets, self.ways, singletons(dummies.used_sets)
        clusters = [way.of_rows(within.rows)[dummies.used] for way in ways]
        levels, count = [np.count_nonzero(x) for x in dummies.totals], int(alone.sum())
        if count:
            sets, clusters = ([x[~alone] for x in each] for each in (sets, clusters))
            levels = [np.count_nonzero(np.bincount(x)) for x in sets]
            ways = tuple(map(_with_only, ways, clusters))
        counted = 1 + sum(
            size - 1
            for codes, size in zip(sets, levels, strict=True)
            if not any(is_nested(codes, own) for own in clusters[:2])
        )
        crossing = tuple(way.crossing(within) for way in ways[:2])
        return CR1(ways, count, max(int(dummies.rank - count - counted), 0), crossing)

    def sandwich(self, rows: TrainingRows, factorization: Factorization, alpha: Array) -> Sandwich:
        sandwich = super().sandwich(rows, factorization, alpha)
        each = zip(self.ways, self.crossing, sandwich.least_squares.ways(), strict=False)
        found = [
            find_probes(rows.without_leverages(), way, x, factorization, meat)
            for way, x, meat in each
        ]
        return sandwich._replace(unsupported=unit_rows(sum(found[1:], found[0])))

    def correction(self, n: Array, fit: Statistics) -> Array:
        fit = fit._replace(df_residual=fit.df_residual + self.n_nested)
        return per_df(n - self.n_singletons - 1, fit)

    def df(self) -> Array:
        xp = library_of(self.ways[0].used).xp
        return reduce(xp.minimum, (way.n_used for way in self.ways)) - 1

    def meat_df(self, n: Array) -> Array:
        return self.df()

    def vectors_per_fit(self) -> int:
        return len(self.ways[-1].sizes)

    def meat(self, rows: TrainingRows, tile: Tile) -> Meat:
        size = tile.block_rows(rows)

        def term(span: Span) -> Array:
            return outer_sum(span.totals(row_scores, tile.shrinkage, size=2 * size))

        return combined_meat(
            [
                Meat(sum_spans(term, rows.without_leverages(), way, size)).scaled(
                    way.n_used / (way.n_used - 1)
                )
                for way in self.ways
            ]
        )


def _with_only(way: Clusters, codes: Indices) -> Clusters:
    """The clusters, of which only those in `codes` count as used."""
    used = np.bincount(codes, minlength=len(way.sizes)) > 0
    if used.sum() < 2:
        raise ValueError(
            "fewer than two clusters are left without the rows that are alone in a level of "
            "absorb; absorb a set that has several rows in each level"
        )
    return way._replace(used=library_of(way.used).constant(used))


def combined_meat(meats: list[Meat]) -> Meat:
    """One M from that of each of the `Ways`."""
    return meats[0] if len(meats) == 1 else meats[0]._replace(crossed=(meats[1], meats[2]))


def described(name: str, ways: Ways, unit: str) -> str:
    """Such as "CR1, 545 clusters by firm". Tracing may hide the number of clusters."""
    library = library_of(ways[0].used)
    if library.is_traced([way.used for way in ways]):
        return name
    counts = " and ".join(f"{int(library.to_host(way.used).sum()):,}" for way in ways[:2])
    names = [way.name for way in ways[:2]]
    return f"{name}, {counts} {unit}" + f" by {' and '.join(names)}" * all(names)
