"""The classic covariance for errors that are correlated within clusters."""

from dataclasses import dataclass
from functools import reduce

from ..._backend import Array, library_of
from ..factorization.factorization import Statistics
from ..factorization.training import TrainingRows
from .base import Meat, ResidualCovariance, Tile, outer_sum, per_df
from .totals import Clusters, Span, row_scores, sum_spans

Ways = tuple[Clusters, ...]
"""One way to cluster the rows, or two ways and then their intersection."""


@dataclass(frozen=True, eq=False)
class CR1(ResidualCovariance):
    """`M = C/(C − 1) · (n − 1)/df_residual · Σ ss'`, over the cluster totals s of the scores."""

    name = "CR1"
    working_matrices = 4
    ways: Ways

    @property
    def label(self) -> str:
        return described("CR1", self.ways, "clusters")

    def correction(self, n: Array, fit: Statistics) -> Array:
        return per_df(n - 1, fit)

    def df(self) -> Array:
        xp = library_of(self.ways[0].used).xp
        return reduce(xp.minimum, (way.n_used for way in self.ways)) - 1

    def held_rows(self) -> int:
        return len(self.ways[-1].sizes)

    def meat(self, rows: TrainingRows, tile: Tile) -> Meat:
        size = tile.block_rows(rows)

        def term(span: Span) -> Array:
            return outer_sum(span.totals(row_scores, tile.shrinkage, size=2 * size))

        return joined(
            [
                Meat(sum_spans(term, rows.plain(), way, size)).scaled(way.n_used / (way.n_used - 1))
                for way in self.ways
            ]
        )


def joined(meats: list[Meat]) -> Meat:
    """One M from that of each of the `Ways`."""
    return meats[0] if len(meats) == 1 else meats[0]._replace(crossed=(meats[1], meats[2]))


def described(name: str, ways: Ways, unit: str) -> str:
    """The name, with the number of clusters in each way unless tracing hides it."""
    library = library_of(ways[0].used)
    if library.is_traced([way.used for way in ways]):
        return name
    counts = (f"{int(library.to_host(way.used).sum()):,}" for way in ways[:2])
    return f"{name}, {' and '.join(counts)} {unit}"
