"""Choosing the bands' penalties, for all targets together or for each."""

from itertools import islice
from typing import NamedTuple

import numpy as np

from ...._backend import Array, DType, HostArray, Indices, Library, track
from ...factorization.training import require_residual_digits
from ...fitting.groups import Group, join_some
from ...fitting.model import Problem
from ...fitting.solving import with_enough_precision
from .. import grid
from ..absorbed import for_effects
from ..base import Criterion, highest
from ..criteria import REML
from ..folds.base import CrossValidation
from ..patterns import Scored, ScoredPatterns
from ..search import NO_SCORE, Search, curves, require_room
from . import candidates
from .fitting import fit_groups
from .moments import BandedMoments
from .optimum import reml_optimum
from .scan import BandedPattern, Best, Scan

CANDIDATES = 32
"""The default of `n_candidates`."""


class Bands(NamedTuple):
    codes: Indices
    """(p,): each column's band, numbered from 0"""
    n_candidates: int


def search_bands(
    problem: Problem,
    alphas: Array | None,
    criterion: Criterion,
    per_target: bool,
    keep_predictions: bool,
    bands: Bands,
    patterns: ScoredPatterns | None,
) -> tuple[Search, list[Group]]:
    """As `search`, with the groups of targets that share their rows and a candidate."""
    library, criterion = problem.rows.library, for_effects(criterion, problem)
    by_row = problem.covariance.needs_rows or criterion.holds_out
    inputs = (problem.rows.indexable, problem.penalty, problem.sigma2, alphas)
    _require_values(library, inputs)
    require_room(problem, alphas, criterion)
    given = None if alphas is None else library.to_host(alphas).astype(float)

    each = [Scored(tuple(range(problem.rows.n_targets)), problem, criterion)]
    if patterns is not None:
        each = [own for _, own in patterns.each_scored()]
    share_kernels = patterns is not None and patterns.share_kernel

    def work(dtype: DType) -> tuple[Search, list[Group]]:
        scan = _scan(problem, each, bands.codes, dtype, share_kernels)
        choice, coarse = _Choice.of(scan, per_target, bands.n_candidates, given is None)
        by = choice.by_reml if isinstance(criterion, REML) else choice.by_trial
        tried, best = by(coarse if given is None else given)
        undefined = library.xp.isnan(best.losses) & library.asarray(choice.grades >= 0)
        if np.any(best.score == np.inf) and library.xp.any(undefined):
            raise ValueError(NO_SCORE)
        # At the top of the default grid the fit is the unpenalised terms alone.
        on = (best.alpha < (coarse[-1] if given is None else np.inf))[:, None] & (scan.traces > 0)
        best = best._replace(shares=best.shares * on)
        return fit_groups(scan, best, library.constant(tried), keep_predictions, patterns)

    return with_enough_precision(work, problem, by_row)


def _scan(
    whole: Problem, each: list[Scored], codes: Indices, dtype: DType, share_kernels: bool
) -> Scan:
    """Reduce the rows of each pattern, and of its folds, to moments by band."""
    sets = sum(own.criterion.n_folds + isinstance(own.criterion, CrossValidation) for own in each)
    count, sharing = int(codes.max()) + 1, share_kernels * (len(each) - 1)
    patterns, shared = list[BandedPattern](), None
    for own in each:
        reduction = own.criterion.reduce(own.problem, dtype)
        _require_values(whole.rows.library, reduction)
        if own.problem.covariance.needs_rows or own.criterion.holds_out:
            require_residual_digits(reduction.moments, dtype)
        if not patterns:
            BandedMoments.require_room(reduction.moments, count, sets, sharing)
            shared = BandedMoments(whole, whole.reduce(dtype), codes).kernels if sharing else None
        remembers = len(each) == 1 and not own.criterion.holds_out
        banded = BandedMoments(own.problem, reduction, codes, remembers, shared)
        patterns.append(BandedPattern(own, banded))
    return Scan(patterns, whole.rows.n_targets)


def _require_values(library: Library, arrays: object) -> None:
    if library.is_traced(arrays) or library.is_differentiated(arrays):
        raise TypeError(
            "the search for bands cannot be traced or differentiated; run it outside jit, vmap and "
            "grad, or on detached tensors, and then pass its band_alphas to fit as penalty_factor"
        )


class _Choice(NamedTuple):
    """A way to choose takes a grid of alphas, and gives the one that it ended with and the best."""

    scan: Scan
    squares: HostArray
    """(some curves, bands): what each band fits under equal shares"""
    grades: HostArray
    """(k,): 1 for a target that varies, 0 for a constant, and −1 for one with too few rows"""
    n_candidates: int
    extends_grid: bool

    @classmethod
    def of(
        cls, scan: Scan, per_target: bool, n_candidates: int, extends_grid: bool
    ) -> tuple["_Choice", HostArray]:
        """From the fit with equal shares, which also gives the default grid."""
        library, first, shares = scan.library, scan.patterns[0], scan.live / scan.live.sum()
        equal = [own.banded.factorized(scan.scales(shares))[1] for own in scan.patterns]

        def grades(criterion: Criterion | type[Criterion]) -> Array:
            each = [criterion.grades(fit, first.banded.problem.dtype) for fit in equal]
            return join_some(each, scan.members, scan.k, 0, -1.0)

        if not per_target and scan.k > 1:
            scan.deciding = highest(grades(first.criterion))
        coarse = library.xp.exp(grid.spanning_grid(equal, scan.members, scan.deciding))
        pairs = zip(scan.patterns, equal, strict=True)
        squares = np.vstack([candidates.explained(own.banded, fit, coarse) for own, fit in pairs])
        if not per_target:
            squares = np.sum(squares / squares.sum(axis=1, keepdims=True), axis=0, keepdims=True)
        choice = cls(scan, squares, library.to_host(grades(Criterion)), n_candidates, extends_grid)
        return choice, library.to_host(coarse).astype(float)

    def _first(self, count: int, alphas: HostArray) -> Best:
        return self.scan.best(candidates.propose(self.scan.live, self.squares, count), alphas)

    @property
    def n_curves(self) -> int:
        return self.scan.k if self.scan.deciding is None else 1

    def by_reml(self, alphas: HostArray) -> tuple[HostArray, Best]:
        """Each curve goes on from its best candidate to its optimum, unless they are too many."""
        scan, best = self.scan, self._first(self.n_candidates, alphas)
        if self.n_curves > self.n_candidates:
            return alphas, best
        optima, own = self._optima(best)
        alphas = np.union1d(alphas, own) if self.extends_grid else alphas
        return alphas, scan.best([*best.candidates()[0], *optima], alphas)

    def by_trial(self, alphas: HostArray) -> tuple[HostArray, Best]:
        """A few curves also try REML's optima. One spends half of the candidates near its best."""
        scan, count = self.scan, self.n_curves
        optima = count if 4 * count <= self.n_candidates else 0
        local = self.n_candidates // 2 - optima if count == 1 else 0
        best = self._first(self.n_candidates - optima - local, alphas)
        for shares in self._optima(best)[0] if optima and scan.live.sum() > 1 else ():
            best = best.merge(scan.one(shares, alphas))
        moves = islice(candidates.moves(scan.live), 4 * local)
        near = (candidates.moved(best.shares[0], *move) for move in moves)
        for shares in islice((x for x in near if x is not None), local):
            best = best.merge(scan.one(shares, alphas))
        if self.extends_grid and self.n_curves == 1:
            library = scan.library
            fine = grid.fine_grid(
                library.constant(np.log(alphas)), curves(best.losses, scan.deciding)
            )
            alphas = np.union1d(alphas, np.exp(library.to_host(fine).astype(float)))
            best = scan.one(best.shares[0], alphas)
        return alphas, best

    def _optima(self, best: Best) -> tuple[list[HostArray], list[float]]:
        """The shares and the alpha of each curve's REML optimum, unless it has every band off."""
        scan, total = self.scan, self.scan.traces.sum()
        each = np.arange(self.n_curves)[:, None] == np.arange(scan.k)
        each = each if scan.deciding is None else scan.library.to_host(scan.deciding)[None]
        found = []
        for curve in track(range(self.n_curves), "optimum"):
            counts = each[curve] & (self.grades > 0)
            patterns = [(x.banded, np.flatnonzero(counts[[*x.targets]])) for x in scan.patterns]
            patterns = [(banded, own) for banded, own in patterns if len(own) and banded.df > 0]
            if patterns and total:
                start = scan.scales(best.shares[curve]) / (best.alpha[curve] or 1e-6 * total)
                found.append(reml_optimum(patterns, start) * scan.traces)
        found = [x for x in found if x.any()]
        return [x / x.sum() for x in found], [total / x.sum() for x in found]
