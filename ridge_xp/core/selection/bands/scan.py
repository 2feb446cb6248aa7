"""Scoring candidates by a criterion, and keeping the best for each curve.

A curve is what is minimised over alpha: one target's score, or the mean over targets.
"""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from ...._backend import Array, HostArray, Indices, library_of, track
from ...factorization.factorization import Factorization
from ..base import Criterion, MomentCriterion
from ..folds.base import CrossValidation
from ..search import curves
from .moments import BandedMoments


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


class Scan:
    """`deciding` marks the targets of a single curve. Without it, each target has its own."""

    def __init__(self, banded: BandedMoments, criterion: Criterion) -> None:
        self.banded, self.criterion, self.traces = banded, criterion, banded.traces()
        self.live = self.traces > 0 if self.traces.any() else self.traces == 0
        self.deciding: Array | None = None
        self.folds = []
        if isinstance(criterion, CrossValidation):
            criterion.reuses_folds = True
            for number in track(range(criterion.n_folds), "fold"):
                train, scores = criterion.split(banded.problem, number)
                self.folds.append((BandedMoments(banded.problem, train, banded.codes), scores))

    def scales(self, shares: HostArray) -> HostArray:
        """The w that gives these shares, and leaves the total prior variance as it was."""
        if not self.traces.any():
            return shares
        return np.asarray(shares * self.traces.sum() / np.where(self.live, self.traces, 1))

    def losses(self, shares: HostArray, alphas: HostArray) -> Array:
        """(a, folds, k)"""
        library, scales = self.banded.library, self.scales(shares)
        alpha = library.constant(alphas[:, None])

        def factorize(banded: BandedMoments) -> Factorization:
            resolution = 1e4 * library.eps(library.max_float)  # Four digits at the least alpha.
            return banded.quickly(scales, alphas.min(), resolution) or banded.exactly(scales)[1]

        if self.folds:
            scores = [scores(factorize(train))(alpha) for train, scores in self.folds]
            return self.criterion.scoring.loss(library.xp.stack(scores, axis=1))
        if isinstance(self.criterion, MomentCriterion):
            return self.criterion.losses(self.banded.problem, factorize(self.banded))(alpha)
        return self.criterion.losses(*self.banded.exactly(scales))(alpha)

    def one(self, shares: HostArray, alphas: HostArray) -> Best:
        losses = self.losses(shares, alphas)
        values = self.banded.library.to_host(curves(losses, self.deciding))
        values = np.where(np.isnan(values), np.inf, values)
        each = np.broadcast_to(shares, (values.shape[1], len(shares)))
        return Best(losses, values.min(axis=0), alphas[values.argmin(axis=0)], each)

    def best(self, candidates: Sequence[HostArray], alphas: HostArray) -> Best:
        def run(own: Iterable[HostArray]) -> Best:
            return reduce(Best.merge, (self.one(shares, alphas) for shares in own))

        library, m = self.banded.library, self.banded.moments.rhs.shape[0]
        # A user's scorer may not be safe in threads, and a stream may not be read by two at once.
        if self.criterion.scoring.external or (self.criterion.holds_out and not self.folds):
            return run(track(candidates, "candidate"))
        return reduce(Best.merge, library.in_threads(run, candidates, m * m, "candidate"))
