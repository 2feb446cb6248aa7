"""One fit, and a path."""

from functools import partial

import numpy as np

import ridge_xp as rx

from .. import peers
from ..by_hand import from_gram
from ..cases import Case, faster, within
from ..data import correlated, dense, grid, tolerance
from ..measure import Reading, Side, peak, race
from ..peers import solution


def ridge(X, y):
    estimator = rx.Ridge  # The first use imports it.
    return Side(lambda: estimator(1.0).fit(X, y), solution)


def against_sklearn(n, p):
    X, y = dense(n, p)
    return race(ridge(X, y), peers.sklearn_fits(X, y, 1.0))


def against_sklearn_direct(make, **sizes):
    """Beside its default solver, which is exact as ours is."""
    X, y = make(**sizes)
    return race(ridge(X, y), peers.sklearn_ridge(X, y, 1.0), tolerance(X.dtype))


def against_product(n, p):
    X, y = dense(n, p)
    product = Side(lambda: X.T @ X, lambda gram: from_gram(gram, X, y, 1.0))
    return race(ridge(X, y), {"bare X.T @ X": product})


def path(n, p, a):
    (X, y), alphas = dense(n, p), grid(a)
    ours = Side(lambda: rx.path(X, y, alphas).coefficients, lambda slopes: slopes[a // 2])
    return race(ours, {"our fit": lambda: rx.fit(X, y, alphas[a // 2]).coefficients})


def memory(n, p, order):
    X, y = dense(n, p, order=order)
    return Reading(peak(ridge(X, y).run) - y.nbytes, X.nbytes, "X", "B")


FIT, MEMORY = "`Ridge.fit`, {n}×{p}", "Memory of a fit besides the residuals, {n}×{p}, "
CORRELATED = partial(correlated, dtype=np.float32)
CASES = [
    Case("narrow", FIT, against_sklearn, faster(1.5), n=1_000_000, p=20),
    Case("tall", FIT, against_sklearn, faster(1.5), n=500_000, p=100),
    Case("broad", FIT, against_product, within(1.3), n=50_000, p=1_000),
    Case("tiny", FIT, against_sklearn, faster(3), n=100, p=5),
    Case("small", FIT, against_sklearn, faster(3), n=1_000, p=20),
    *(
        Case(name, FIT + words, partial(against_sklearn_direct, make), faster(goal), **sizes)
        for name, words, make, goal, sizes in [
            ("correlated", ", correlated float32", CORRELATED, 1.3, {"n": 100_000, "p": 500}),
            ("wide", ", float32", partial(dense, dtype=np.float32), 1, {"n": 1_000, "p": 30_000}),
            ("square", "", dense, 1, {"n": 900, "p": 800}),
            ("targets", ", {k} targets", dense, 1.2, {"n": 6_000, "p": 300, "k": 1_500}),
        ]
    ),
    Case("path", "`path`, {a} alphas, {n}×{p}", path, within(1.3), n=100_000, p=200, a=100),
    *(
        Case(name, MEMORY + words, partial(memory, order=order), within(0.1), n=500_000, p=100)
        for name, words, order in [("memory-c", "C order", "C"), ("memory-f", "Fortran order", "F")]
    ),
]
