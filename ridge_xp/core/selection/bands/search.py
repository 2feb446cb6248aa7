"""Choosing the bands' penalties, for all targets together or for each."""

from itertools import islice
from typing import NamedTuple

import numpy as np

from ...._backend import Array, DType, HostArray, Indices, Library, track
from ...factorization.training import require_residual_digits
from ...fitting.groups import Members
from ...fitting.model import Problem, Solver
from ...fitting.solving import with_enough_precision
from .. import grid
from ..absorbed import for_effects
from ..base import Criterion
from ..criteria import REML
from ..search import NO_SCORE, Search, curves, require_room
from . import candidates
from .fitting import fit_groups
from .moments import BandedMoments
from .optimum import reml_optimum
from .scan import Best, Scan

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
) -> tuple[Search, Solver, Members]:
    """As `search`, and the targets of each group that shares a candidate."""
    library, criterion = problem.rows.library, for_effects(criterion, problem)
    by_row = problem.covariance.needs_rows or criterion.holds_out
    inputs = (problem.rows.indexable, problem.penalty, problem.sigma2, alphas)
    _require_values(library, inputs)
    require_room(problem, alphas, criterion)
    given = None if alphas is None else library.to_host(alphas).astype(float)

    def work(dtype: DType) -> tuple[Search, Solver, Members]:
        reduction = criterion.reduce(problem, dtype)
        _require_values(library, reduction)
        if by_row:
            require_residual_digits(reduction.moments, dtype)
        sets = criterion.n_folds + (criterion.n_folds > 1)
        BandedMoments.require_room(reduction.moments, int(bands.codes.max()) + 1, sets)
        banded = BandedMoments(problem, reduction, bands.codes, not criterion.holds_out)
        scan = Scan(banded, criterion)
        choice, coarse = _Choice.of(scan, per_target, bands.n_candidates, given is None)
        by = choice.by_reml if isinstance(criterion, REML) else choice.by_trial
        tried, best = by(coarse if given is None else given)
        if np.any(best.score == np.inf) and library.xp.any(library.xp.isnan(best.losses)):
            raise ValueError(NO_SCORE)
        # At the top of the default grid the fit is the unpenalised terms alone.
        on = (best.alpha < (coarse[-1] if given is None else np.inf))[:, None] & (scan.traces > 0)
        best = best._replace(shares=best.shares * on)
        return fit_groups(scan, best, library.constant(tried), choice.df, keep_predictions)

    return with_enough_precision(work, problem, by_row)


def _require_values(library: Library, arrays: object) -> None:
    if library.is_traced(arrays) or library.is_differentiated(arrays):
        raise TypeError(
            "the search for bands cannot be traced or differentiated; run it outside jit, vmap and "
            "grad, or on detached tensors, and then pass its band_alphas to fit as penalty_factor"
        )


class _Choice(NamedTuple):
    """A way to choose takes a grid of alphas, and gives the one that it ended with and the best."""

    scan: Scan
    df: float
    """The number of rows, less the unpenalised terms."""
    squares: HostArray
    """(some curves, bands): what each band fits under equal shares"""
    varies: HostArray
    """(k,): whether each target is not constant"""
    n_candidates: int
    extends_grid: bool

    @classmethod
    def of(
        cls, scan: Scan, per_target: bool, n_candidates: int, extends_grid: bool
    ) -> tuple["_Choice", HostArray]:
        """From the fit with equal shares, which also gives the default grid."""
        banded, library, dtype = scan.banded, scan.banded.library, scan.banded.problem.dtype
        equal = banded.exactly(scan.scales(scan.live / scan.live.sum()))[1]
        if not per_target and banded.moments.n_targets > 1:
            scan.deciding = scan.criterion.deciding_targets(equal, dtype)
        coarse = library.xp.exp(grid.coarse_grid(equal, scan.deciding))
        squares = candidates.explained(banded, equal, coarse)
        if not per_target:
            squares = np.sum(squares / squares.sum(axis=1, keepdims=True), axis=0, keepdims=True)
        df, varies = (
            float(equal.restricted_df()),
            library.to_host(Criterion.grades(equal, dtype)) > 0,
        )
        return cls(scan, df, squares, varies, n_candidates, extends_grid), library.to_host(
            coarse
        ).astype(float)

    def _first(self, count: int, alphas: HostArray) -> Best:
        return self.scan.best(candidates.propose(self.scan.live, self.squares, count), alphas)

    @property
    def n_curves(self) -> int:
        return len(self.varies) if self.scan.deciding is None else 1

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
            library = scan.banded.library
            fine = grid.fine_grid(
                library.constant(np.log(alphas)), curves(best.losses, scan.deciding)
            )
            alphas = np.union1d(alphas, np.exp(library.to_host(fine).astype(float)))
            best = scan.one(best.shares[0], alphas)
        return alphas, best

    def _optima(self, best: Best) -> tuple[list[HostArray], list[float]]:
        """The shares and the alpha of each curve's REML optimum, unless it has every band off."""
        scan, total = self.scan, self.scan.traces.sum()
        each = np.arange(self.n_curves)[:, None] == np.arange(len(self.varies))
        each = each if scan.deciding is None else scan.banded.library.to_host(scan.deciding)[None]
        found = []
        for curve in track(range(self.n_curves), "optimum"):
            targets = np.flatnonzero(each[curve] & self.varies)
            if len(targets) and total and self.df > 0:
                start = best.shares[curve] * total / (best.alpha[curve] or 1e-6 * total)
                found.append(reml_optimum(scan.banded, self.df, scan.traces, targets, start))
        found = [x for x in found if x.any()]
        return [x / x.sum() for x in found], [total / x.sum() for x in found]
