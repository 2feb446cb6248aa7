"""The equations of the fixed effects, once those of the set with most levels are eliminated.

That set's effects are means. What is left is a system in the m levels of the other sets, the Schur
complement

    S = D₂'WD₂ − B'B,   B = (D₁'WD₁)^(−1/2) D₁'WD₂

It depends only on labels and weights, so it is set up on the host. It is factored where m is
small or S has a narrow band, and else solved by conjugate gradients.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate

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
MOST_STEPS = 100_000
BAND_WORK = 4e9
"""The most multiplications to spend on factoring a larger S that is banded."""
ROUNDING = 1e-10
"""A share of a level's or a row's weight that is smaller than this counts as 0."""
UNEVEN = 1e4
"""Weights that differ by more than this factor may hide the light rows in rounding errors."""

NO_GRADIENT = (
    f"absorb has no gradient where the sets other than the largest have over {MOST_SOLVED:,} "
    "levels; absorb fewer sets"
)


class SchurComplement:
    """`sets` holds each set's (n,) codes, the largest set first, and `totals` its levels' weights.

    `used` picks the rows of positive `weight`.
    """

    def __init__(
        self,
        sets: Sequence[Indices],
        totals: Sequence[HostArray],
        weight: HostArray | None,
        used: slice | Indices,
    ) -> None:
        self.sets, self.totals, self.weight, self.used = sets, totals, weight, used
        self.edges = [0, *accumulate(map(len, totals[1:]))]
        """Where each of the other sets begins among the m levels."""
        self.m = self.edges[-1]
        self.is_iterative = self.m > MOST_SOLVED
        self.scale = _inverse_roots(totals[0])
        """The diagonal of `(D₁'WD₁)^(−1/2)`."""

    @cached_property
    def rank(self) -> int:
        """It is an upper bound only if S has over 252 null vectors that `free` leaves."""
        if self.m <= MOST_SOLVED:
            return int(self.root.shape[1]) if self.m else 0
        if len(self.sets) == 2:
            return int(self.free.sum())
        if self._evenly_weighted is not None:
            return self._evenly_weighted.rank
        # Of a random vector z, `z − S⁺Sz` is a random null vector.
        (scale, plus, minus), random = self._system, np.random.default_rng(0)
        for count in (5, 32, 256):
            z = random.normal(size=(self.m, count)) * (scale > 0)[:, None]
            image = plus @ z if minus is None else plus @ z - minus.T @ (minus @ z)
            inverse = _inverse_roots(scale**2)[:, None]
            null = z - inverse * np.asarray(
                self._iterate(NUMPY.asarray(inverse * image), NUMPY.asarray(z))
            )
            nullity = np.count_nonzero(np.linalg.svdvals(null) > 1e-3)
            if nullity <= count - 4:
                break
        return int(np.count_nonzero(scale) - nullity)

    @cached_property
    def weight_ratio(self) -> float:
        """The greatest weight over the least that is positive."""
        if self.weight is None:
            return 1.0
        return float(np.max(self.weight)) / float(np.min(self.weight[self.used], initial=np.inf))

    @cached_property
    def _evenly_weighted(self) -> "SchurComplement | None":
        """The same with weights of 0 and 1, if these are so uneven that they may hide the rank."""
        if self.weight is None or self.weight_ratio <= UNEVEN:
            return None
        weight = 1.0 * (self.weight > 0)
        each = zip(self.sets, self.totals, strict=True)
        totals = [np.bincount(codes, weight, len(own)) for codes, own in each]
        return SchurComplement(self.sets, totals, weight, self.used)

    @cached_property
    def free(self) -> HostArray:
        """(m,): the levels whose effects are unknown, once some have been set to 0.

        In each component that a set forms with a larger one, a constant can move between the two.
        So the effect of that component's heaviest level is set to 0.
        """
        masks, sets = [], [codes[self.used] for codes in self.sets]
        for j in range(1, len(sets)):
            each = (
                components(sets[j], partners(sets[i], sets[j]), len(self.totals[j]))
                for i in range(j)
            )
            roots = max(each, key=lambda x: len(np.unique(x)))
            order, free = np.argsort(-self.totals[j], kind="stable"), np.ones(len(roots), bool)
            free[order[np.unique(roots[order], return_index=True)[1]]] = False
            masks.append(free)
        return np.concatenate(masks)

    @cached_property
    def columns(self) -> Indices:
        """(n, sets − 1): the columns of D₂ in which each row has a 1."""
        starts = zip(self.sets[1:], self.edges, strict=False)
        return np.stack([codes + start for codes, start in starts], axis=1)

    @cached_property
    def cross(self) -> HostMatrix:
        """B, sparse."""
        codes = self.sets[0]
        values = self.scale[codes] if self.weight is None else self.scale[codes] * self.weight
        own = _indicators(codes[:, None], values, len(self.scale)).T.tocsr()
        # Rows of D₂ in the order of the first set, with repeats left for the products to add up.
        columns, each = self.columns[own.indices], len(self.sets) - 1
        parts = np.repeat(own.data, each), columns.ravel(), each * own.indptr.astype(np.intp)
        return NUMPY.csr_matrix(parts, (len(self.scale), self.m))

    def _cross_gram(self) -> HostArray:
        """B'B, from dense blocks of B unless it is very sparse."""
        cross, step = self.cross, NUMPY.block_rows(self.m)
        if 40 * cross.nnz < cross.shape[0] * self.m:
            return np.asarray((cross.T @ cross).toarray())
        blocks = (cross[i : i + step].toarray() for i in range(0, cross.shape[0], step))
        return np.asarray(sum(block.T @ block for block in blocks))

    def _rest_gram(self) -> HostMatrix:
        """D₂'WD₂, sparse."""
        if len(self.sets) == 2:
            return _indicators(np.arange(self.m)[:, None], self.totals[1], self.m)
        roots = np.ones(len(self.sets[0])) if self.weight is None else np.sqrt(self.weight)
        half = _indicators(self.columns, roots, self.m)
        return half.T.tocsr() @ half

    @cached_property
    def root(self) -> HostArray:
        """R, (m, rank of S), such that RR' is a generalised inverse of S."""
        require_memory(6 * self.m**2, self.scale, "absorb", "absorb sets with fewer levels")
        free, totals = self.free, np.concatenate(self.totals[1:])
        scale = _inverse_roots(totals[free])
        schur = self._rest_gram().toarray() - self._cross_gram()
        schur = schur[np.ix_(free, free)] * scale * scale[:, None]
        # With three sets, S may still be singular in ways that no component shows.
        factor = NUMPY.cholesky(schur) if len(self.sets) == 2 and free.any() else None
        if factor is not None and factor[1] and np.min(np.diag(factor[0])) ** 2 > ROUNDING:
            own = NUMPY.solve_lower(factor[0], NUMPY.eye(len(scale)), True)
        else:
            values, vectors = np.linalg.eigh(schur)
            own = vectors[:, values > ROUNDING] / np.sqrt(values[values > ROUNDING])
            if self._evenly_weighted and own.shape[1] < self._evenly_weighted.rank:
                raise ValueError(
                    "sample_weight is so uneven that the rows that link some levels of absorb are "
                    "lost in rounding; keep the weights within 1e8 of each other, or absorb one set"
                )
        root = np.zeros((self.m, own.shape[1]))
        root[free] = scale[:, None] * own
        return root

    @cached_property
    def _system(self) -> tuple[HostArray, HostMatrix, HostMatrix | None]:
        """A scale d, and sparse P and Q such that `P − Q'Q` is S times d on both sides.

        That has a unit diagonal on the free levels. Q is absent where S itself is small.
        """
        gram, cross = self._rest_gram(), self.cross.copy()
        cross.sum_duplicates()
        diagonal = gram.diagonal() - (cross * cross).sum(axis=0)
        scale = _inverse_roots(diagonal * self.free)
        sides = _indicators(np.arange(self.m)[:, None], scale, self.m)
        gram, cross = sides @ gram @ sides, cross @ sides
        if np.sum(np.diff(cross.indptr) ** 2.0) <= 32 * len(self.sets[0]):
            schur = gram - cross.T @ cross
            if schur.nnz < 4 * cross.nnz:
                return scale, schur, None
        return scale, gram, cross

    def solve(self, rhs: Array, means: Array) -> Array:
        """`S⁺ rhs`, to near the rounding of columns whose level means have this size."""
        library = library_of(rhs)
        if self.is_iterative:
            if self.weight_ratio > 1 / ROUNDING:
                raise ValueError(
                    f"sample_weight is so uneven, by a factor of {self.weight_ratio:.0e}, that the "
                    f"effects of absorb cannot be found; with over {MOST_SOLVED:,} levels besides "
                    f"those of the largest set, keep the weights within {1 / ROUNDING:.0e} of each "
                    "other, or make the least of them 0"
                )
            return library.without_gradient(self._iterate, NO_GRADIENT, rhs, means)
        root = library.constant(self.root)
        return root @ (root.T @ rhs)

    def _iterate(self, rhs: Array, means: Array) -> Array:
        library, (scale, plus, minus) = library_of(rhs), self._system
        dots, sides = library.column_dots, library.constant(scale[:, None])
        times: Callable[[Array], Array] = multiplier(plus, library)
        if minus is not None:
            whole, right, left = times, multiplier(minus, library), multiplier(minus.T, library)
            times = lambda x: whole(x) - left(right(x))  # noqa: E731
        rhs = sides * rhs
        # Levels that are linked in long chains would take a step for each link.
        if minus is None and len(self.sets) == 2 and not library.is_traced(rhs):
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


def _inverse_roots(values: HostArray) -> HostArray:
    """`1 / √values`, and 0 where they are not positive."""
    roots: HostArray = (values > 0) / np.sqrt(np.where(values > 0, values, 1.0))
    return roots


def _indicators(columns: Indices, values: HostArray, width: int) -> HostMatrix:
    """The sparse matrix whose row i has `values[i]` in each of `columns[i]`."""
    n, each = columns.shape
    parts = np.repeat(values, each), columns.ravel(), each * np.arange(n + 1)
    return NUMPY.csr_matrix(parts, (n, width))
