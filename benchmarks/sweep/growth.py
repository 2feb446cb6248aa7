"""Time and memory at ten times the size. The larger problem repeats the smaller one's answer."""

from functools import partial

import numpy as np

import ridge_xp as rx

from ..cases import Case, within
from ..data import copies, dense, grid, labels
from ..measure import Reading, Side, peak, race


def time_ratio(work, **sizes):
    return race(work(10, **sizes), {"the smaller": work(1, **sizes)})


def memory_ratio(work, **sizes):
    return Reading(*(peak(work(times, **sizes).run) for times in (10, 1)), "the smaller", "B")


def tenfold(entries):
    """Two cases for each name, description, function from a multiple to a `Side`, and sizes."""
    return [
        Case(
            f"{name}-{what}", f"Tenfold, {what}: {words}", partial(ratio, work), within(10), **sizes
        )
        for name, words, work, sizes in entries
        for what, ratio in [("time", time_ratio), ("memory", memory_ratio)]
    ]


def rows(times, n, p):
    X, y = copies(times, *dense(n, p))
    return Side(lambda: rx.fit(X, y, times, cov_type="HC3"), lambda result: result.coefficients)


def rows_search(times, n, p, a):
    X, y = copies(times, *dense(n, p))
    # Repeated rows change the scores, so a grid too fine to matter keeps the slopes.
    alphas = times * (1 + 1e-6 * np.arange(a))
    return Side(lambda: rx.select(X, y, alphas), lambda found: found.best.coefficients)


def targets(times, n, p, k, a):
    X, Y = dense(n, p, k)
    Y = np.tile(Y, times)
    select = partial(rx.select, X, Y, grid(a), cv=5, alpha_per_target=True)
    return Side(select, lambda found: found.scores[:, :k])


def alphas(times, n, p, a):
    (X, y), finer = dense(n, p), grid(times * (a - 1) + 1)
    return Side(lambda: rx.select(X, y, finer), lambda found: found.scores[::times])


def clusters(times, n, p, c):
    (X, y), ids = dense(n, p), labels(n, times * c)
    fit = partial(rx.fit, X, y, cov_type="cluster", clusters=ids)
    return Side(fit, lambda result: result.coefficients)


WORK = [
    ("rows", "HC3 fit, from {n} rows by {p}", rows, {"n": 50_000, "p": 40}),
    (
        "rows-loo",
        "leave-one-out, {a} alphas, from {n} rows by {p}",
        rows_search,
        {"n": 30_000, "p": 40, "a": 30},
    ),
    (
        "targets",
        "5 folds, {n}×{p}, {a} alphas, from {k} targets",
        targets,
        {"n": 3_000, "p": 100, "k": 200, "a": 10},
    ),
    ("alphas", "leave-one-out, {n}×{p}, from {a} alphas", alphas, {"n": 50_000, "p": 60, "a": 50}),
    (
        "clusters",
        "cluster fit, {n}×{p}, from {c} clusters",
        clusters,
        {"n": 400_000, "p": 30, "c": 10_000},
    ),
]
CASES = tenfold(WORK)
