"""Targets that each lack their own rows."""

from functools import partial

import numpy as np

import ridge_xp as rx

from .cases import Case, faster, within
from .data import dense
from .growth import memory_ratio, time_ratio
from .measure import Side, race


def with_gaps(n, p, k):
    X, Y = dense(n, p, k)
    return X, np.where(np.random.default_rng(4).random(Y.shape) < 0.05, np.nan, Y)


def patterns(n, p, k):
    X, Y = with_gaps(n, p, k)

    def loop():
        fits = (rx.fit(X[rows], y[rows]) for y, rows in zip(Y.T, ~np.isnan(Y.T), strict=True))
        return np.array([fit.coefficients for fit in fits])

    ours = Side(lambda: rx.fit(X, Y, missing="drop"), lambda result: result.coefficients)
    return race(ours, {"a loop of our fits": loop})


def targets(times, n, p, k):
    X, Y = with_gaps(n, p, 10 * k)
    Y = Y[:, : times * k].copy()
    return Side(lambda: rx.fit(X, Y, missing="drop"), lambda result: result.coefficients[:k])


WORK = "{k} targets with 5% missing, each its own pattern, {n}×{p}"
CASES = [
    Case("patterns", WORK, patterns, faster(5), n=5_000, p=100, k=1_000),
    *(
        Case(
            f"targets-{what}",
            f"Tenfold, {what}: from {WORK}",
            partial(ratio, targets),
            within(10),
            n=5_000,
            p=100,
            k=200,
        )
        for what, ratio in [("time", time_ratio), ("memory", memory_ratio)]
    ),
]
