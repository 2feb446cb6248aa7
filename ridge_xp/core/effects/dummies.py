"""Least squares on the dummies D of one or more sets of fixed effects, and their leverages."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from ..._backend import NUMPY, Array, HostArray, Indices, library_of, multiplier
from .levels import components, least_rest, partners
from .schur import ROUNDING, UNEVEN, SchurComplement

MOST_FACTORED = 5000
"""Work that needs leverages allows this many levels, besides those of the largest set."""
MOST_RATIO = 1e8
"""Work that leaves rows out loses as many digits as their values or weights exceed the others'."""


class Dummies:
    """`sets` holds each set's (n,) codes, and `sizes` its number of levels.

    A level may have no weight, and its effect is then 0.
    """

    def __init__(
        self, sets: Sequence[Indices], sizes: Sequence[int], weight: HostArray | None
    ) -> None:
        self.sets, self.sizes, self.weight = sets, sizes, weight
        self.totals = [
            np.bincount(codes, weight, size).astype(float)
            for codes, size in zip(sets, sizes, strict=True)
        ]
        """The weight of each level."""
        self.first, *self.rest = sorted(
            range(len(sets)), key=lambda j: -np.count_nonzero(self.totals[j])
        )
        order = [self.first, *self.rest]
        self.schur = SchurComplement(
            [sets[j] for j in order], [self.totals[j] for j in order], weight, self.used
        )

    @cached_property
    def used(self) -> slice | Indices:
        """The rows of positive weight."""
        weight = self.weight
        return slice(None) if weight is None or weight.all() else np.flatnonzero(weight)

    @cached_property
    def used_sets(self) -> list[Indices]:
        return [codes[self.used] for codes in self.sets]

    @cached_property
    def row_weights(self) -> HostArray:
        return np.ones(len(self.sets[0])) if self.weight is None else self.weight

    @cached_property
    def rank(self) -> int:
        return int(np.count_nonzero(self.totals[self.first])) + self.schur.rank

    def without(self, rows: Indices | int) -> "Dummies":
        """The same sets, with a weight of 0 in these rows."""
        weight = self.row_weights.copy()
        weight[rows] = 0
        return Dummies(self.sets, self.sizes, weight)

    @cached_property
    def evenly_weighted(self) -> "Dummies | None":
        """The same sets with weights of 0 and 1, if these are uneven enough to hide some rows."""
        if self.schur.weight_ratio <= UNEVEN:
            return None
        return Dummies(self.sets, self.sizes, 1.0 * (self.row_weights > 0))

    def known(self) -> HostArray:
        """(n,): whether all the levels of each row have weight."""
        each = [totals[codes] > 0 for totals, codes in zip(self.totals, self.sets, strict=True)]
        return np.asarray(np.all(each, axis=0))

    def components(self) -> list[Indices]:
        """For each set, the connected component of each level that has weight.

        They are empty if there is one set, or if rows link all the levels.
        """
        present, none = [x > 0 for x in self.totals], [np.zeros(0, np.intp) for _ in self.sets]
        if not self.rest or self.schur.free.sum() == sum(present[j].sum() - 1 for j in self.rest):
            return none
        first, columns = self.used_sets[self.first], self.schur.columns[self.used]
        linked = np.repeat(partners(first, columns[:, 0]), len(self.rest))
        roots = components(columns.ravel(), linked, self.schur.m)
        distinct, found = np.unique(roots[columns[:, 0]]), []
        for codes, size, own in zip(self.used_sets, self.sizes, present, strict=True):
            of_level = np.zeros(size, np.intp)
            of_level[codes] = roots[columns[:, 0]]
            found.append(np.searchsorted(distinct, of_level[own]))
        return found if len(distinct) > 1 else none

    def solve(self, sums: Sequence[Array]) -> list[Array]:
        """Each set's (levels, c) effects, from its part of `D'WV` for c columns V."""
        library = library_of(sums[0])
        scale = library.constant(self.schur.scale[:, None])
        own, effects = scale * sums[self.first], {}
        if self.rest:
            rhs = library.xp.concat([sums[j] for j in self.rest])
            rhs = rhs - multiplier(self.schur.cross.T, library)(own)
            rest = self.schur.solve(rhs, own)
            own = own - multiplier(self.schur.cross, library)(rest)
            spans = zip(self.rest, pairwise(self.schur.edges), strict=True)
            effects = {j: rest[start:stop, :] for j, (start, stop) in spans}
        effects[self.first] = scale * own
        return [effects[j] for j in range(len(sums))]

    def leverage_limit(self, clusters: Indices | None = None) -> str | None:
        """The limit, if any, that rules out leaving out each row, or each of the `clusters`."""
        if self.schur.m > MOST_FACTORED:
            return (
                f"{MOST_FACTORED:,} levels besides those of the largest set, but there are "
                f"{self.schur.m:,}"
            )
        weight = self.row_weights[self.used]
        if weight.sum() <= MOST_RATIO * weight.min():
            return None
        groups = np.arange(len(weight)) if clusters is None else clusters[self.used]
        if min(least_rest(codes, groups, weight) for codes in self.used_sets) < 1 / MOST_RATIO:
            return (
                f"a {'row' if clusters is None else 'cluster'} {MOST_RATIO:.0e} times the "
                "sample_weight of the rest of its level, but one has more"
            )
        return None

    def require_leverages(self, what: str, cure: str, clusters: Indices | None = None) -> None:
        if limit := self.leverage_limit(clusters):
            raise ValueError(f"{what} with absorb allows {limit}; {cure}")

    def coordinates(self, rows: Indices) -> HostArray:
        """Some rows of V, where the hat matrix of D is that of the largest set plus VV'."""
        if not self.rest:
            return np.zeros((len(rows), 0))
        levels, places = np.unique(self.sets[self.first][rows], return_inverse=True)
        schur = self.schur
        values: HostArray = (schur.cross[levels] @ schur.root * -schur.scale[levels, None])[places]
        for columns in schur.columns[rows].T:
            values += schur.root[columns]
        if self.weight is not None:
            values *= np.sqrt(self.weight[rows])[:, None]
        return values

    @cached_property
    def annihilator(self) -> HostArray:
        """(n,): one minus each row's leverage in D. It is exactly 0 in a row that D always fits."""
        codes = self.sets[self.first]
        values = 1 - self.row_weights * self.schur.scale[codes] ** 2
        if self.rest:
            order, step = np.argsort(codes), NUMPY.block_rows(self.schur.m)
            for start in range(0, len(order), step):
                own = self.coordinates(rows := order[start : start + step])
                values[rows] -= NUMPY.row_dots(own, own)
        return np.where(values < ROUNDING, 0.0, values)
