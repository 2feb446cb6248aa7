"""Targets that each lack their own rows."""

import numpy as np

import ridge_xp as rx

from ..cases import Case, faster
from ..data import dense, with_gaps
from ..measure import Side, race


def patterns(n, p, k):
    X, Y = dense(n, p, k)
    Y = with_gaps(Y)

    def loop():
        fits = (rx.fit(X[rows], y[rows]) for y, rows in zip(Y.T, ~np.isnan(Y.T), strict=True))
        return np.array([fit.coefficients for fit in fits])

    ours = Side(lambda: rx.fit(X, Y, missing="drop"), lambda result: result.coefficients)
    return race(ours, {"a loop of our fits": loop})


WORK = "{k} targets with 5% missing, each its own pattern, {n}×{p}"
CASES = [Case("patterns", WORK, patterns, faster(5), n=5_000, p=100, k=1_000)]
