"""Banded ridge, with penalties for each target, beside himalaya's random search."""

from functools import cache, partial

import numpy as np

import ridge_xp as rx

from ..cases import Case, faster
from ..measure import DisagreementError, Reading, Side, pace, timed, to_host

BANDS, CANDIDATES, ALPHAS = 4, 20, np.geomspace(1, 1e6, 10)
LEAST_SHARE = 0.99
"""Of himalaya's test R², which ours must reach. The searches differ, so the answers do."""


def encoding(n, p, k):
    """Training rows, test rows and bands. Each target has its own mix of the bands."""
    rng, bands = np.random.default_rng(0), np.arange(p) * BANDS // p
    X = rng.standard_normal((n + n // 3, p), np.float32)
    X += 0.3 * rng.standard_normal((len(X), 1), np.float32)
    variances = rng.dirichlet([0.3] * BANDS, k).T * np.geomspace(1, 0.05, k) * BANDS / p
    Y = X @ (rng.standard_normal((p, k)) * np.sqrt(variances[bands])).astype(np.float32)
    Y += rng.standard_normal(Y.shape, np.float32)
    return (X[:n], Y[:n]), (X[n:], Y[n:]), bands


def r_squared(test, predict):
    X, Y = test
    Y = to_host(Y)
    return float(np.mean(1 - np.mean((Y - to_host(predict(X))) ** 2, axis=0) / Y.var(axis=0)))


def ours(train, test, bands, **options):
    run = partial(rx.select, *train, bands=bands, alpha_per_target=True, **options)
    return Side(run, lambda found: r_squared(test, found.best.predict))


def himalaya(train, test, bands, backend="numpy", **options):
    from himalaya.backend import set_backend
    from himalaya.ridge import BandedRidgeCV

    options |= {"n_iter": CANDIDATES, "alphas": ALPHAS, "progress_bar": False, "warn": False}

    def run():
        set_backend(backend)
        model = BandedRidgeCV(bands, solver_params=options, fit_intercept=True, random_state=0)
        return model.fit(*train)

    set_backend(backend)  # Imports it.
    return Side(run, lambda model: r_squared(test, model.predict))


def scored(side, *wait):
    """The time and the test R² of a side."""
    seconds, result = timed(side.run, *wait)
    return seconds, side.answer(result)


def compared(own, theirs):
    """From the time and the test R² of each side."""
    note = f"The test R² is {own[1]:.4f}, and himalaya's is {theirs[1]:.4f}."
    # At the sizes that only check the cases, the difference is mostly chance.
    if own[1] < LEAST_SHARE * theirs[1] - (0 if pace.get().pause else 0.05):
        raise DisagreementError(note)
    return Reading(own[0], theirs[0], "himalaya", note=note)


@cache
def _himalaya_once(n, p, k):
    # On a CPU it is a tenth faster with one alpha at a time.
    return scored(himalaya(*encoding(n, p, k), n_alphas_batch=1))


def against_himalaya(n, p, k, **options):
    return compared(scored(ours(*encoding(n, p, k), **options)), _himalaya_once(n, p, k))


def on_device(device, n, p, k, dtype):
    """Five folds on both sides. himalaya has no JAX backend."""
    train, test, bands = encoding(n, p, k)
    train, test = ([*map(device.library.put, rows)] for rows in (train, test))
    backend = "torch_cuda" if device.name == "torch" and device.gpu else device.name
    own = ours(train, test, bands, alphas=ALPHAS, cv=5, n_candidates=CANDIDATES)
    theirs, wait = (
        himalaya(train, test, bands, backend, n_targets_batch=10_000),
        device.library.wait,
    )
    wait(own.run())
    reading, default = compared(scored(own, wait), scored(theirs, wait)), ours(train, test, bands)
    seconds, score = scored(default, wait)
    return reading._replace(note=f"{reading.note} REML takes {seconds:.2f} s for {score:.4f}.")


WORK = f"{BANDS} bands, {{n}}×{{p}}, {{k}} targets each with its penalties, float32"
SIZES = {"n": 3_000, "p": 400, "k": 1_000}
THEIRS = f"himalaya has 5 folds, {CANDIDATES} candidates and {len(ALPHAS)} alphas."
CASES = [
    Case("defaults", f"{WORK}, our defaults", against_himalaya, faster(50), THEIRS, **SIZES),
    Case(
        "folds",
        f"{WORK}, with as many folds, candidates and alphas",
        partial(against_himalaya, alphas=ALPHAS, cv=5, n_candidates=CANDIDATES),
        faster(10),
        **SIZES,
    ),
]
