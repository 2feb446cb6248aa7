"""Which candidates to try, each as the bands' shares `wᵦ tr Kᵦ / Σ w tr K` of the prior variance.

Shares do not depend on the units of a band. They are compared by Hellinger distance, which is that
between their square roots.
"""

from collections.abc import Iterator
from itertools import count

import numpy as np

from ...._backend import Array, HostArray
from ...factorization.factorization import Factorization
from ...factorization.likelihood import reml_score
from .moments import BandedMoments

POOL = 1000
"""How many sets of shares the candidates are picked from, and how many targets suggest some."""
STEPS = 8
"""Of Lloyd's algorithm."""


def explained(banded: BandedMoments, equal: Factorization, alphas: Array) -> HostArray:
    """(some targets, bands): the sum of squares that each band fits under `equal` shares.

    Each target takes REML's choice of `alphas`. One whose choice is the last is left out.
    """
    library, k = banded.library, equal.moments.n_targets
    some = equal.targets(slice(0, k, -(-k // POOL)))
    best = library.xp.argmin(reml_score(some, alphas[:, None]), axis=0)
    squares = banded.fitted_squares(some.solve(library.xp.take(alphas, best)[None, :])[0, ...])
    return np.asarray(squares[(library.to_host(best) < alphas.shape[0] - 1) & squares.any(axis=1)])


def propose(live: HostArray, squares: HostArray, most: int) -> list[HostArray]:
    """Up to `most` candidates for the `live` bands, of which the first has equal shares.

    Up to three quarters are typical of what the targets' `squares` suggest. The others are far from
    all of those, and come from a fixed random sample in which some bands are off.
    """
    rng, size = np.random.default_rng(0), int(live.sum())
    chosen = np.vstack([_roots(np.ones((1, size))), _typical(squares[:, live], 3 * most // 4)])
    kept = rng.random((POOL, size)) < rng.uniform(0.2, 1.2, (POOL, 1))
    chosen = _farthest(chosen, _roots(rng.gamma(0.7, size=(POOL, size)) * kept), most)
    shares = np.zeros((len(chosen), len(live)))
    shares[:, live] = chosen**2
    return [*shares]


def _roots(sizes: HostArray) -> HostArray:
    """Unit rows, whose squares are in proportion to `sizes`. Rows of zeros are dropped."""
    sizes = sizes[sizes.any(axis=1)]
    return np.asarray(np.sqrt(sizes / sizes.sum(axis=1, keepdims=True)))


def _farthest(chosen: HostArray, pool: HostArray, most: int) -> HostArray:
    """The `chosen` roots, and then each time that of the `pool` which is farthest from all."""
    distance = 1 - np.max(pool @ chosen.T, axis=1)
    while len(chosen) < most and distance.max() > 1e-4:
        chosen = np.vstack([chosen, pool[np.argmax(distance)]])
        distance = np.minimum(distance, 1 - pool @ chosen[-1])
    return chosen


def _typical(squares: HostArray, most: int) -> HostArray:
    """The roots at the centres of up to `most` clusters of targets, by k-means.

    A band with no signal still fits some noise. So each target also counts with its shares squared,
    and a band is off in a cluster if it then has next to nothing in about half of the members.
    """
    plain = _roots(squares)
    if not (most and len(plain)):
        return plain[:0]
    sharp = _roots(plain**4)
    pool = np.vstack([np.where(sharp**2 < 0.05 / sharp.shape[1], 0, sharp), plain])
    centres = _farthest(pool[:1], pool, most)
    for _ in range(STEPS):
        nearest = np.argmax(pool @ centres.T, axis=1)
        member = nearest == np.arange(len(centres))[:, None]
        uses = member @ np.sign(pool)
        centres = _roots((member @ pool * (uses > 0.6 * uses.max(axis=1, keepdims=True))) ** 2)
    return centres


def moves(live: HostArray) -> Iterator[tuple[int, float]]:
    """A band and a multiple of its share, for a coordinate search whose steps shrink."""
    for sweep in count():
        step = 3.0 ** (0.6**sweep)
        for band in np.flatnonzero(live).tolist():
            yield from ((band, multiple) for multiple in (step, 1 / step, 0.0))


def moved(shares: HostArray, band: int, multiple: float) -> HostArray | None:
    """The shares after a move, or None if it changes nothing. A band that was off starts small."""
    new = shares.copy()
    new[band] = multiple * (shares[band] or 0.02 * (multiple > 1))
    if not new.any() or np.allclose(new / new.sum(), shares, rtol=1e-3, atol=0):
        return None
    return np.asarray(new / new.sum())
