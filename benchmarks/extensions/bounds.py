"""Fits whose coefficients may not be negative."""

import ridge_xp as rx

from .. import peers
from ..cases import Case, faster
from ..data import dense
from ..measure import Side, race


def against_sklearn(n, p):
    X, y = dense(n, p)
    model = rx.Ridge(1.0, positive=True)
    theirs = peers.sklearn_ridge(X, y, 1.0, positive=True, solver="lbfgs")
    return race(Side(lambda: model.fit(X, y), peers.solution), theirs, 2e-2)


WORK = "`Ridge(positive=True).fit`, {n}×{p}"
INEXACT = "scikit-learn stops up to 1% short of the minimum."
CASES = [Case("positive", WORK, against_sklearn, faster(5), INEXACT, n=200_000, p=100)]
