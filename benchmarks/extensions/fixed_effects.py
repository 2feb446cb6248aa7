"""Absorbed fixed effects, with standard errors clustered by the largest set."""

from functools import partial

import numpy as np

import ridge_xp as rx

from ..cases import Case, faster
from ..data import column_names, dense, frame
from ..measure import race


def crossed(n, large, small):
    rng = np.random.default_rng(1)
    return [rng.integers(0, large, n), rng.integers(0, small, n)]


def weakly_connected(n, large, small):
    """Workers who spend one row in fifty at another firm, which is usually near their own."""
    rng = np.random.default_rng(1)
    worker = np.arange(n) * large // n
    step = np.where(rng.random(n) < 0.02, np.round(10 * rng.standard_t(2, n)), 0).astype(int)
    return [worker, (rng.integers(0, small, large)[worker] + step) % small]


def panel(labels, n, p, large, small):
    (X, y), sets = dense(n, p), labels(n, large, small)
    level = np.sin(sets[0]) + np.cos(sets[1] / small * 6)
    return X + level[:, None], y + level, sets


def ours(X, y, sets):
    fit = rx.fit(X, y, 0, absorb=sets, cov_type="CR1", clusters=sets[0])
    return fit.coefficients, fit.standard_errors()


def against_pyfixest(labels, demeaners, **sizes):
    import pyfixest as pf

    X, y, sets = panel(labels, **sizes)
    formula = f"y ~ {' + '.join(column_names(X))} | a + b"
    data = frame("pandas", X, y=y, a=sets[0], b=sets[1])

    def theirs(demeaner):
        options = {"demeaner": getattr(pf, demeaner)(), "copy_data": False, "lean": True}
        fit = pf.feols(formula, data, vcov={"CRV1": "a"}, **options)
        return fit.coef().to_numpy(), fit.se().to_numpy()

    peers = {f"pyfixest ({name})": partial(theirs, name) for name in demeaners}
    return race(partial(ours, X, y, sets), peers, 1e-5)


WORK = '{n}×{p}, effects of {large} and {small} levels, "CR1"'
CASES = [
    Case(
        "crossed",
        WORK,
        partial(against_pyfixest, crossed, ["MapDemeaner", "LsmrDemeaner"]),
        faster(2.5),
        n=1_000_000,
        p=20,
        large=50_000,
        small=200,
    ),
    Case(
        "weakly-connected",
        WORK + ", weakly connected",
        partial(against_pyfixest, weakly_connected, ["LsmrDemeaner"]),
        faster(1),
        "pyfixest's default, alternating projections, is not run: it suits well-connected sets.",
        n=1_000_000,
        p=20,
        large=100_000,
        small=10_000,
    ),
]
