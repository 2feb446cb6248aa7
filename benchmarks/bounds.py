"""Fits whose coefficients may not be negative."""

import numpy as np

import ridge_xp as rx

from . import peers
from .cases import Case, faster, within
from .data import dense
from .measure import Side, race


def against_sklearn(n, p):
    X, y = dense(n, p)
    model = rx.Ridge(1.0, positive=True)
    theirs = peers.sklearn_ridge(X, y, 1.0, positive=True, solver="lbfgs")
    return race(Side(lambda: model.fit(X, y), peers.solution), theirs, 2e-2)


def targets(n, p, k):
    X, Y = dense(n, p, k)

    def side(Y):
        return Side(lambda: rx.fit(X, Y, bounds=(0, None)), lambda fit: fit.coefficients[:k])

    return race(side(np.tile(Y, 10)), {"the smaller": side(Y)})


POSITIVE, INEXACT = (
    "`Ridge(positive=True).fit`, {n}×{p}",
    "scikit-learn stops up to 1% short of the minimum.",
)
CASES = [
    Case("positive", POSITIVE, against_sklearn, faster(5), INEXACT, n=200_000, p=100),
    Case(
        "targets",
        "Tenfold, time: a fit within bounds, {n}×{p}, from {k} targets",
        targets,
        within(10),
        n=5_000,
        p=50,
        k=100,
    ),
]
