"""Scoring candidates by a criterion, and keeping the best for each curve.

A curve is what is minimised over alpha: one target's score, or the mean over targets.
"""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from ...._backend import Array, HostArray, Indices, library_of, track
from ...factorization.factorization import Factorization
from ...fitting.groups import join_some
from ..base import MomentCriterion
from ..folds.base import CrossValidation
from ..patterns import Scored
from ..search import curves
from .moments import BandedMoments, typical_traces


class Best(NamedTuple):
    losses: Array
    """(a, folds, k), each target's under its own curve's candidate"""
    score: HostArray
    """(curves,): the lowest, or infinity if all are NaN"""
    alpha: HostArray
    """(curves,)"""
    shares: HostArray
    """(curves, bands)"""

    def merge(self, other: "Best") -> "Best":
        """The better of the two for each curve. The first wins a tie."""
        library, better = library_of(self), other.score < self.score
        return Best(
            library.xp.where(library.asarray(better), other.losses, self.losses),
            np.where(better, other.score, self.score),
            np.where(better, other.alpha, self.alpha),
            np.where(better[:, None], other.shares, self.shares),
        )

    def candidates(self) -> tuple[HostArray, Indices]:
        """The distinct shares, and which of them each curve has."""
        distinct, labels = np.unique(self.shares, axis=0, return_inverse=True)
        return distinct, labels.reshape(-1)


class BandedPattern:
    """Targets that have the same rows, with the moments of those rows and of each training set."""

    def __init__(self, scored: Scored, banded: BandedMoments) -> None:
        self.scored, self.banded, self.targets = scored, banded, scored.targets
        self.criterion, self.folds = scored.criterion, []
        if isinstance(self.criterion, CrossValidation):
            self.criterion.reuses_folds = True
            for number in track(range(self.criterion.n_folds), "fold"):
                train, scores = self.criterion.split(banded.problem, number)
                self.folds.append((BandedMoments(banded.problem, train, banded.codes), scores))

    def losses(self, scales: HostArray, alphas: HostArray) -> Array:
        """(a, folds, k)"""
        library, criterion = self.banded.library, self.criterion
        alpha = library.constant(alphas[:, None])

        def factorize(banded: BandedMoments) -> Factorization:
            resolution = 1e4 * library.eps(library.max_float)  # Four digits at the least alpha.
            return (
                banded.approximate_factorization(scales, alphas.min(), resolution)
                or banded.factorized(scales)[1]
            )

        if self.folds:
            scores = [scores(factorize(train))(alpha) for train, scores in self.folds]
            losses = criterion.scoring.loss(library.xp.stack(scores, axis=1))
            return self.scored.in_all_folds(losses)
        if isinstance(criterion, MomentCriterion):
            return criterion.losses(self.banded.problem, factorize(self.banded))(alpha)
        return criterion.losses(*self.banded.factorized(scales))(alpha)


class Scan:
    """Of k targets. Those that are in none of the `patterns` have too few rows, and score NaN."""

    def __init__(self, patterns: Sequence[BandedPattern], k: int) -> None:
        self.patterns, self.k, self.library = patterns, k, patterns[0].banded.library
        self.members = tuple(own.targets for own in patterns)
        self.traces = typical_traces(own.banded for own in patterns)
        self.live = self.traces > 0 if self.traces.any() else self.traces == 0
        self.deciding: Array | None = None
        """Marks the targets of a single curve. Without it, each target has its own."""

    def scales(self, shares: HostArray) -> HostArray:
        """The w that gives these shares, and leaves the total prior variance as it was."""
        if not self.traces.any():
            return shares
        return np.asarray(shares * self.traces.sum() / np.where(self.live, self.traces, 1))

    def one(self, shares: HostArray, alphas: HostArray) -> Best:
        each = [own.losses(self.scales(shares), alphas) for own in self.patterns]
        losses = join_some(each, self.members, self.k, 2)
        values = self.library.to_host(curves(losses, self.deciding))
        values = np.where(np.isnan(values), np.inf, values)
        shares = np.broadcast_to(shares, (values.shape[1], len(shares)))
        return Best(losses, values.min(axis=0), alphas[values.argmin(axis=0)], shares)

    def best(self, candidates: Sequence[HostArray], alphas: HostArray) -> Best:
        def run(own: Iterable[HostArray]) -> Best:
            return reduce(Best.merge, (self.one(shares, alphas) for shares in own))

        first = self.patterns[0]
        # A user's scorer may not be safe in threads, and a stream may not be read by two at once.
        if first.criterion.scoring.external or (first.criterion.holds_out and not first.folds):
            return run(track(candidates, "candidate"))
        size = first.banded.moments.rhs.shape[0] ** 2
        return reduce(Best.merge, self.library.in_threads(run, candidates, size, "candidate"))
