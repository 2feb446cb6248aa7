"""The exact minimum within bounds, from the moments.

Well-conditioned fits are solved together by pivoting. Each of the others goes through an active-set
method in which every step is an ordinary ridge on the free columns, by the decomposition. That
handles wide data, collinear columns and α = 0.
"""

from typing import NamedTuple

import numpy as np

from ..._backend import Array, library_of, track
from ..accuracy import safe_divisor
from ..factorization.factorization import Factorization
from ..passes.limits import require_memory
from ..solvers import pivoting
from ..structures.moments import FactoredMoments
from ..structures.penalty import Bounds, Penalty
from .model import Solver
from .submodels import on_free_columns

FEW_COLUMNS = 256
"""Up to here, even wide data is solved faster by p×p systems than by decompositions."""
FEW_STEPS = 30
"""Pivoting that takes longer is left to the active-set method, where values can be read."""
MOST_STALLS = 6
"""Rounds in which the objective does not fall, after which what is left is rounding error."""


def require_room(size: int, like: object) -> None:
    what = f"a fit within bounds, which factors {size:,} by {size:,} matrices,"
    require_memory(9 * size**2, like, what, "use fewer columns, or no bounds")


def solve_bounded(
    moments: FactoredMoments, penalty: Penalty, alpha: Array, solver: Solver = "auto"
) -> tuple[Array, Array | None, Solver]:
    """(a, k, p) coefficients, their validity if it cannot be read, and the solver that ran."""
    library, (m, p), k = library_of(moments), moments.gram_factor.shape, moments.n_targets
    xp, a = library.xp, alpha.shape[0]
    traced = library.is_traced((moments, penalty, alpha))
    coef, solved = None, np.zeros((a, k), bool)
    if traced or (solver != "svd" and p <= max(2 * m, FEW_COLUMNS)):
        require_room(p, moments)
        steps = 100 + 20 * p if traced else FEW_STEPS
        coef, flags = pivoting.solve(moments, penalty, alpha, steps, refine=traced)
        if traced:
            return xp.where(flags[..., None], coef, xp.nan), xp.any(flags), "cholesky"
        if (solved := library.to_host(flags)).all():
            return coef, None, "cholesky"

    alpha = xp.broadcast_to(alpha, (a, k))
    descending, fits = np.argsort(-library.to_host(library.stop_gradient(alpha)), axis=0), {}
    for j in track(range(k), "target"):
        own, last = (moments.targets(slice(j, j + 1)), penalty.targets(slice(j, j + 1))), None
        # The solution at a larger alpha is a good guess at the next.
        for i in descending[:, j].tolist():
            if coef is not None and solved[i, j]:
                last = coef[i, j, :]
            else:
                last = _by_active_set(_Fit(*own, alpha[i : i + 1, j : j + 1]), last)
            fits[i, j] = last
    return xp.reshape(xp.stack([fits[key] for key in sorted(fits)]), (a, k, p)), None, "svd"


class _Point(NamedTuple):
    """The minimum over the free coefficients, with the others held at a bound."""

    side: Array
    """(p,): −1 at the lower bound, 1 at the upper, and 0 if free"""
    coef: Array
    factorization: Factorization


class _Fit(NamedTuple):
    """One target at one (1, 1) alpha."""

    moments: FactoredMoments
    penalty: Penalty
    alpha: Array

    @property
    def bounds(self) -> Bounds:
        assert self.penalty.bounds is not None
        return self.penalty.bounds

    def held_at(self, side: Array) -> _Point:
        free, held = side == 0, self.bounds.at(side)
        factorization = Factorization.of(*on_free_columns(self.moments, self.penalty, free, held))
        coef = library_of(side).xp.where(free, factorization.solve(self.alpha)[0, 0, :], held)
        return _Point(side, coef, factorization)

    def feasible(self, side: Array, start: Array | None = None) -> _Point:
        """Hold more coefficients at their bounds, until the free ones are within theirs.

        From a `start` within the bounds, it holds only the first that a straight line would meet,
        so the objective cannot rise. Without one it holds all that cross, which is far quicker.
        """
        library = library_of(side)
        xp = library.xp
        noise = 16 * library.eps(side.dtype) * xp.sqrt(xp.sum(self.moments.rhs**2))
        while True:
            point = self.held_at(side)
            within = self.bounds.clip(point.coef)
            # One that crosses by a rounding error stays free, or a tie could never be left.
            clearly = xp.abs(point.coef - within) * self.moments.norms > noise
            crossed = xp.where(clearly, self.bounds.crossed(point.coef), 0.0)
            if not xp.any(clearly):
                return point._replace(coef=within)
            if start is not None:
                step = point.coef - start
                room = xp.where(crossed != 0, (self.bounds.at(crossed) - start) / step, xp.inf)
                crossed = xp.where(room == xp.min(room), crossed, 0.0)
                start = self.bounds.clip(start + xp.min(room) * step)
            side = side + crossed

    def deviation(self, coef: Array) -> tuple[Array, Array]:
        """`b − b⁰`, and F times that."""
        gap = coef if self.penalty.mean is None else coef - self.penalty.mean[0, :]
        return gap, gap if self.penalty.factor is None else self.penalty.factor * gap

    def inward(self, point: _Point) -> tuple[Array, Array]:
        """(p,) each: the held coefficients that would lower the objective, and the penalty alone.

        The gradient is `α h − R'e`, with e the least-squares residual of the free columns. Where
        `R'e` may be rounding error, h also counts, which at α = 0 leads to the least penalty.
        """
        library, (moments, penalty, spectrum) = library_of(self), point.factorization
        xp, R, U, alpha = library.xp, self.moments.gram_factor, spectrum.left, self.alpha[0, 0]
        rhs = penalty.centred(moments).rhs
        residual = rhs - U @ (U.T @ rhs)
        residual = residual - U @ (U.T @ residual)
        dual = (
            spectrum.penalised * spectrum.coordinates / safe_divisor(spectrum.eigenvalues + alpha)
        )
        fit = point.side * -(residual.T @ R)[0, :]
        shrinkage = point.side * (self.deviation(point.coef)[1] - ((dual @ U.T) @ R)[0, :])
        noise = library.eps(rhs.dtype) * self.moments.norms * xp.sqrt(xp.sum(rhs**2))
        spanned = (xp.abs(fit) <= 1e5 * noise) & (shrinkage > 0)
        descending, movable = fit + alpha * shrinkage > 0, self.bounds.low < self.bounds.high
        return descending & movable, spanned & movable

    def merit(self, point: _Point) -> tuple[float, float]:
        """The part of the objective that depends on b, and `(b − b⁰)'F(b − b⁰)`."""
        residual = self.moments.less(point.coef[None, :]).rhs[:, 0]
        gap, weighted = self.deviation(point.coef)
        size = gap @ weighted
        return float(residual @ residual + self.alpha[0, 0] * size), float(size)


def _by_active_set(live: _Fit, guess: Array | None) -> Array:
    """(p,): Lawson and Hanson's method, which here frees and holds many coefficients at a time.

    A round frees all that may gain. It tries the quick way back within the bounds, and the cautious
    way if that does not lower the objective. Cautious rounds free each kind of `inward` in turn,
    since one coefficient is then sure to stay free.
    """
    library = library_of(live)
    xp, fit = library.xp, library.stop_gradient(live)
    side = xp.zeros_like(fit.moments.norms) if guess is None else fit.bounds.reached(guess)
    point, stalls, idle = fit.feasible(side), 0, 0
    (lowest, smallest), eps = fit.merit(point), library.eps(side.dtype)
    squares = float(xp.sum(fit.moments.rhs**2))
    while stalls <= MOST_STALLS and idle < 2:
        descending, spanned = fit.inward(point)
        if not xp.any(descending | spanned):
            break
        freed = descending | spanned if stalls == 0 else descending if stalls % 2 else spanned
        trial = fit.feasible(xp.where(freed, 0.0, point.side), point.coef if stalls else None)
        idle = idle + 1 if stalls and xp.all(trial.side == point.side) else 0
        objective, size = fit.merit(trial)
        noise = 64 * eps * ((lowest * squares) ** 0.5 + lowest + 64 * eps * squares)
        if objective < lowest - noise or (objective <= lowest + noise and size < smallest):
            point, lowest, smallest, stalls = trial, min(objective, lowest), size, 0
        else:
            point, stalls = trial if stalls else point, stalls + 1
    if not library.is_differentiated(live):
        return point.coef
    return live.held_at(live.bounds.reached(point.coef)).coef
