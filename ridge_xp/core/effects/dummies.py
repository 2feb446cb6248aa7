"""Least squares on the dummies D of one or more sets of fixed effects.

The effects of the set with most levels are means. Eliminating them leaves a system in the m levels
of the other sets, the Schur complement

    S = D₂'WD₂ − B'B,   B = (D₁'WD₁)^(−1/2) D₁'WD₂

It depends only on labels and weights, so it is set up on the host. It is factored where m is
small or S has a narrow band, and else solved by conjugate gradients.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from ..._backend import (
    NUMPY,
    Array,
    HostArray,
    HostMatrix,
    Indices,
    library_of,
    multiplier,
    solve_if_narrow,
)
from ..passes.limits import require_memory
from ..solvers.iterative import conjugate_gradients
from .levels import components, partners

MOST_SOLVED = 1000
"""Up to this m, the effects are solved for directly."""
MOST_FACTORED = 5000
"""Up to this m, S is factored for work that needs leverages."""
MOST_STEPS = 100_000
BAND_WORK = 4e9
"""The most multiplications to spend on factoring a larger S that is banded."""
ROUNDING = 1e-10
"""A share of a level's or a row's weight that is smaller than this counts as 0."""

NO_GRADIENT = (
    f"absorb has no gradient where the sets other than the largest have over {MOST_SOLVED:,} "
    "levels; absorb fewer sets"
)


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
        self.edges = [0, *accumulate(sizes[j] for j in self.rest)]
        self.m = self.edges[-1]
        self.scale = _inverse_roots(self.totals[self.first])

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
        """Of D. With three or more sets and m above `MOST_SOLVED`, it may be too high."""
        own = int(np.count_nonzero(self.scale))
        if not self.rest:
            return own
        return own + int(self._root.shape[1] if self.m <= MOST_SOLVED else self._free.sum())

    def known(self) -> HostArray:
        """(n,): whether all the levels of each row have weight."""
        each = [totals[codes] > 0 for totals, codes in zip(self.totals, self.sets, strict=True)]
        return np.asarray(np.all(each, axis=0))

    def components(self) -> list[Indices]:
        """For each set, the connected component of each level that has weight.

        They are empty if there is one set, or if rows link all the levels.
        """
        present, none = [x > 0 for x in self.totals], [np.zeros(0, np.intp) for _ in self.sets]
        if not self.rest or self._free.sum() == sum(present[j].sum() - 1 for j in self.rest):
            return none
        first, columns = self.used_sets[self.first], self._columns[self.used]
        linked = np.repeat(partners(first, columns[:, 0]), len(self.rest))
        roots = components(columns.ravel(), linked, self.m)
        distinct, found = np.unique(roots[columns[:, 0]]), []
        for codes, size, own in zip(self.used_sets, self.sizes, present, strict=True):
            of_level = np.zeros(size, np.intp)
            of_level[codes] = roots[columns[:, 0]]
            found.append(np.searchsorted(distinct, of_level[own]))
        return found if len(distinct) > 1 else none

    # The Schur complement

    @cached_property
    def _free(self) -> HostArray:
        """(m,): the levels whose effects are unknown, once some have been set to 0.

        In each component that a set forms with a larger one, a constant can move between the two.
        So the effect of that component's heaviest level is set to 0.
        """
        masks, sets = [], self.used_sets
        for place, j in enumerate(self.rest):
            each = (
                components(sets[j], partners(sets[i], sets[j]), self.sizes[j])
                for i in (self.first, *self.rest[:place])
            )
            roots = max(each, key=lambda x: len(np.unique(x)))
            order, free = np.argsort(-self.totals[j], kind="stable"), np.ones(len(roots), bool)
            free[order[np.unique(roots[order], return_index=True)[1]]] = False
            masks.append(free)
        return np.concatenate(masks)

    @cached_property
    def _columns(self) -> Indices:
        """(n, sets − 1): the columns of D₂ in which each row has a 1."""
        starts = zip(self.rest, self.edges, strict=False)
        return np.stack([self.sets[j] + start for j, start in starts], axis=1)

    @cached_property
    def _cross(self) -> HostMatrix:
        """B, sparse."""
        codes = self.sets[self.first]
        values = self.scale[codes] if self.weight is None else self.scale[codes] * self.weight
        own = _indicators(codes[:, None], values, len(self.scale)).T.tocsr()
        # Rows of D₂ in the order of the first set, with repeats left for the products to add up.
        columns, each = self._columns[own.indices], len(self.rest)
        parts = np.repeat(own.data, each), columns.ravel(), each * own.indptr.astype(np.intp)
        return NUMPY.csr_matrix(parts, (len(self.scale), self.m))

    def _cross_gram(self) -> HostArray:
        """B'B, from dense blocks of B unless it is very sparse."""
        cross, step = self._cross, NUMPY.block_rows(self.m)
        if 40 * cross.nnz < cross.shape[0] * self.m:
            return np.asarray((cross.T @ cross).toarray())
        blocks = (cross[i : i + step].toarray() for i in range(0, cross.shape[0], step))
        return np.asarray(sum(block.T @ block for block in blocks))

    def _rest_gram(self) -> HostMatrix:
        """D₂'WD₂, sparse."""
        if len(self.rest) == 1:
            return _indicators(np.arange(self.m)[:, None], self.totals[self.rest[0]], self.m)
        half = _indicators(self._columns, np.sqrt(self.row_weights), self.m)
        return half.T.tocsr() @ half

    @cached_property
    def _root(self) -> HostArray:
        """R, (m, rank of S), such that RR' is a generalised inverse of S."""
        require_memory(6 * self.m**2, self.scale, "absorb", "absorb sets with fewer levels")
        free, totals = self._free, np.concatenate([self.totals[j] for j in self.rest])
        scale = _inverse_roots(totals[free])
        schur = self._rest_gram().toarray() - self._cross_gram()
        schur = schur[np.ix_(free, free)] * scale * scale[:, None]
        # With three sets, S may still be singular in ways that no component shows.
        if len(self.rest) == 1 and free.any() and (factor := NUMPY.cholesky(schur))[1]:
            own = NUMPY.solve_lower(factor[0], NUMPY.eye(len(scale)), True)
        else:
            values, vectors = np.linalg.eigh(schur)
            own = vectors[:, values > ROUNDING] / np.sqrt(values[values > ROUNDING])
        root = np.zeros((self.m, own.shape[1]))
        root[free] = scale[:, None] * own
        return root

    @cached_property
    def _system(self) -> tuple[HostArray, HostMatrix, HostMatrix | None]:
        """A scale d, and sparse P and Q such that `P − Q'Q` is S times d on both sides.

        That has a unit diagonal on the free levels. Q is absent where S itself is small.
        """
        gram, cross = self._rest_gram(), self._cross.copy()
        cross.sum_duplicates()
        diagonal = gram.diagonal() - (cross * cross).sum(axis=0)
        scale = _inverse_roots(diagonal * self._free)
        sides = _indicators(np.arange(self.m)[:, None], scale, self.m)
        gram, cross = sides @ gram @ sides, cross @ sides
        if np.sum(np.diff(cross.indptr) ** 2.0) <= 32 * len(self.sets[0]):
            schur = gram - cross.T @ cross
            if schur.nnz < 4 * cross.nnz:
                return scale, schur, None
        return scale, gram, cross

    # Solutions

    def solve(self, sums: Sequence[Array]) -> list[Array]:
        """Each set's (levels, c) effects, from its part of `D'WV` for c columns V."""
        library = library_of(sums[0])
        scale = library.constant(self.scale[:, None])
        own, effects = scale * sums[self.first], {}
        if self.rest:
            rhs = library.xp.concat([sums[j] for j in self.rest])
            rhs = rhs - multiplier(self._cross.T, library)(own)
            if self.m <= MOST_SOLVED:
                root = library.constant(self._root)
                rest = root @ (root.T @ rhs)
            else:
                rest = library.without_gradient(self._iterate, NO_GRADIENT, rhs, own)
            own = own - multiplier(self._cross, library)(rest)
            spans = zip(self.rest, pairwise(self.edges), strict=True)
            effects = {j: rest[start:stop, :] for j, (start, stop) in spans}
        effects[self.first] = scale * own
        return [effects[j] for j in range(len(sums))]

    def _iterate(self, rhs: Array, means: Array) -> Array:
        """`S⁺ rhs`, to near the rounding of columns whose level means have this size."""
        library, (scale, plus, minus) = library_of(rhs), self._system
        dots, sides = library.column_dots, library.constant(scale[:, None])
        times: Callable[[Array], Array] = multiplier(plus, library)
        if minus is not None:
            whole, right, left = times, multiplier(minus, library), multiplier(minus.T, library)
            times = lambda x: whole(x) - left(right(x))  # noqa: E731
        rhs = sides * rhs
        # Levels that are linked in long chains would take a step for each link.
        if minus is None and len(self.rest) == 1 and not library.is_traced(rhs):
            full = plus + _indicators(np.arange(self.m)[:, None], 1.0 * (scale == 0), self.m)
            if (found := solve_if_narrow(full, library.to_host(rhs), BAND_WORK)) is not None:
                return sides * library.constant(found)
        goal = library.eps(rhs.dtype) ** 1.65 * (dots(rhs, rhs) + dots(means, means))
        x, done = conjugate_gradients(times, rhs, lambda _: goal, MOST_STEPS)
        if library.known(done | ~library.xp.all(library.xp.isfinite(goal))) is False:
            raise ValueError(
                f"the effects in absorb did not converge in {MOST_STEPS:,} steps, since very few "
                "rows link their levels; merge rare levels, or absorb fewer sets"
            )
        return library.xp.where(done, sides * x, library.xp.nan)

    # The hat matrix

    def require_factorable(self, what: str, cure: str) -> None:
        """Refuse work that needs `coordinates`, if S is too large."""
        if self.m > MOST_FACTORED:
            raise ValueError(
                f"{what} with absorb allows {MOST_FACTORED:,} levels besides those of the largest "
                f"set, but there are {self.m:,}; {cure}"
            )

    def coordinates(self, rows: Indices) -> HostArray:
        """Some rows of V, where the hat matrix of D is that of the largest set plus VV'."""
        if not self.rest:
            return np.zeros((len(rows), 0))
        levels, places = np.unique(self.sets[self.first][rows], return_inverse=True)
        values: HostArray = (self._cross[levels] @ self._root * -self.scale[levels, None])[places]
        for columns in self._columns[rows].T:
            values += self._root[columns]
        if self.weight is not None:
            values *= np.sqrt(self.weight[rows])[:, None]
        return values

    @cached_property
    def annihilator(self) -> HostArray:
        """(n,): one minus each row's leverage in D. It is exactly 0 in a row that D always fits."""
        codes = self.sets[self.first]
        values = 1 - self.row_weights * self.scale[codes] ** 2
        if self.rest:
            order, step = np.argsort(codes), NUMPY.block_rows(self.m)
            for start in range(0, len(order), step):
                own = self.coordinates(rows := order[start : start + step])
                values[rows] -= NUMPY.row_dots(own, own)
        return np.where(values < ROUNDING, 0.0, values)


def _inverse_roots(values: HostArray) -> HostArray:
    """`1 / √values`, and 0 where they are not positive."""
    roots: HostArray = (values > 0) / np.sqrt(np.where(values > 0, values, 1.0))
    return roots


def _indicators(columns: Indices, values: HostArray, width: int) -> HostMatrix:
    """The sparse matrix whose row i has `values[i]` in each of `columns[i]`."""
    n, each = columns.shape
    parts = np.repeat(values, each), columns.ravel(), each * np.arange(n + 1)
    return NUMPY.csr_matrix(parts, (n, width))
