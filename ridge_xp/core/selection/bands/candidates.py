"""Which candidates to try, each as the bands' shares `wᵦ tr Kᵦ / Σ w tr K` of the prior variance.

Shares do not depend on the units of a band.
"""

from collections.abc import Iterator
from itertools import count

import numpy as np

from ...._backend import HostArray

POOL = 2000


def spread_out(live: HostArray, most: int) -> list[HostArray]:
    """Equal shares of the `live` bands, and then those farthest from all before, up to `most`.

    They are picked by Hellinger distance from a fixed random sample, in which some bands are off.
    """
    rng, size = np.random.default_rng(0), int(live.sum())
    kept = rng.random((POOL, size)) < rng.uniform(0.2, 1.2, (POOL, 1))
    pool = np.vstack([np.ones(size), rng.gamma(0.7, size=(POOL, size)) * kept])
    pool = pool[pool.any(axis=1)]
    pool /= pool.sum(axis=1, keepdims=True)
    roots, distance, chosen = np.sqrt(pool), np.ones(len(pool)), list[HostArray]()
    while len(chosen) < most and distance.max() > 1e-5:
        i = np.argmax(distance)
        chosen.append(np.zeros(len(live)))
        chosen[-1][live] = pool[i]
        distance = np.minimum(distance, 1 - roots @ roots[i])
    return chosen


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
