"""How the levels of sets of fixed effects are linked by rows. All of it runs on the host."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._backend import HostArray, Indices


class AbsorbedSet(NamedTuple):
    """What a result knows of one set of fixed effects besides their values."""

    name: str
    levels: tuple[Any, ...]
    """The labels of those that have weight."""
    components: tuple[int, ...] = ()
    """The connected component of each, if there are several."""


def partners(codes: Indices, other: Indices) -> Indices:
    """For each row, the `other` code of one chosen row with the same code."""
    chosen = np.zeros(int(codes.max()) + 1, other.dtype)
    chosen[codes] = other
    return chosen[codes]


def is_nested(codes: Indices, clusters: Indices) -> bool:
    """Whether all the rows of each level are in one cluster."""
    return all(
        np.array_equal(partners(codes[rows], clusters[rows]), clusters[rows])
        for rows in (slice(1000), slice(None))
    )


def least_rest(codes: Indices, groups: Indices, weight: HostArray) -> float:
    """The least share of its weight that a level in several `groups` keeps without one of them."""
    width = int(groups.max()) + 1
    cells, places = np.unique(codes.astype(np.int64) * width + groups, return_inverse=True)
    levels = cells // width
    shares = np.bincount(places, weight) / np.bincount(codes, weight)[levels]
    return float(1 - np.max(shares, initial=0, where=np.bincount(levels)[levels] > 1))


def components(a: Indices, b: Indices, count: int) -> Indices:
    """(count,): the least node that each node is connected to, by edges from `a` to `b`."""
    roots, step = np.arange(count), len(a) // (16 * count) + 1
    # A sample of the edges often connects all nodes, and the others then need no look.
    for edges in (slice(None, None, step), slice(None))[step == 1 :]:
        ends = a[edges], b[edges]
        while roots.any():
            left, right = (roots[x] for x in ends)
            apart = left != right
            if not apart.any():
                break
            ends = left[apart], right[apart]
            np.minimum.at(roots, np.maximum(*ends), np.minimum(*ends))
            while not np.array_equal(higher := roots[roots], roots):
                roots = higher
    return roots


def singletons(sets: Sequence[Indices]) -> HostArray:
    """(n,): whether each row is alone in some level, once other such rows have been left out."""
    n, counts = len(sets[0]), [np.bincount(codes) for codes in sets]
    alone = np.zeros(n, bool)
    if not any((count == 1).any() for count in counts):
        return alone
    # Where a level has one row left, the sum of its rows' numbers is that row's number.
    sums = [np.bincount(codes, np.arange(n)) for codes in sets]
    touched = [np.arange(len(count)) for count in counts]
    while True:
        found = [s[own[c[own] == 1]] for s, c, own in zip(sums, counts, touched, strict=True)]
        rows = np.unique(np.concatenate(found)).astype(np.intp)
        if not len(rows):
            return alone
        alone[rows], touched = True, [codes[rows] for codes in sets]
        for total, count, own in zip(sums, counts, touched, strict=True):
            np.subtract.at(count, own, 1)
            np.subtract.at(total, own, rows.astype(float))
