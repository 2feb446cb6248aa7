"""Choosing alpha. Every side also fits all rows at its choice."""

from functools import partial

import numpy as np

import ridge_xp as rx

from .. import peers
from ..cases import Case, faster, within
from ..data import dense, grid
from ..measure import Reading, Side, peak, race


def one_target(n, p, a, cv, rivals):
    (X, y), alphas = dense(n, p), grid(a)
    sides = {name: side for rival in rivals for name, side in rival(X, y, alphas).items()}
    return race(Side(lambda: rx.select(X, y, alphas, cv=cv), peers.choice), sides)


def each_target(X, Y, alphas, cv):
    select = partial(rx.select, X, Y, alphas, cv=cv, alpha_per_target=True)
    return Side(select, partial(peers.choice, per_target=True))


def many_targets(n, p, k, a, cv, rival):
    (X, Y), alphas = dense(n, p, k, np.float32), grid(a)
    return race(each_target(X, Y, alphas, cv), rival(X, Y, alphas, per_target=True), 1e-4)


def memory(n, p, a):
    X, y = dense(n, p)
    return Reading(peak(lambda: rx.select(X, y, grid(a))), X.nbytes, "X", "B")


def targets_memory(n, p, k, a, cv):
    X, Y = dense(n, p, k, np.float32)
    used = peak(each_target(X, Y, grid(a), cv).run)
    return Reading(used, a * Y.nbytes, "a rows×alphas×targets array", "B")


LOO, FOLDS = "Leave-one-out, {n}×{p}, {a} alphas", "5 folds, {n}×{p}, {a} alphas"
EACH = ", {k} targets each with its alpha, float32"
MANY = {"n": 4_000, "p": 500, "k": 2_000, "a": 20}
CASES = [
    Case(
        "loo",
        LOO,
        partial(one_target, cv="loo", rivals=[peers.sklearn_leave_one_out, peers.fastridge]),
        faster(20),
        n=50_000,
        p=200,
        a=100,
    ),
    Case(
        "folds",
        FOLDS,
        partial(one_target, cv=5, rivals=[peers.sklearn_folds]),
        faster(200),
        "himalaya is not run: on two cores it took 111 s where scikit-learn took 31 s.",
        n=20_000,
        p=200,
        a=50,
    ),
    Case(
        "loo-wide",
        LOO,
        partial(one_target, cv="loo", rivals=[peers.sklearn_leave_one_out]),
        faster(2),
        "fastridge is not run: it leaves out the intercept's leverage, which wide data needs.",
        n=1_000,
        p=20_000,
        a=50,
    ),
    Case(
        "folds-targets",
        FOLDS + EACH,
        partial(many_targets, cv=5, rival=peers.himalaya),
        faster(10),
        "scikit-learn cannot choose for each target with folds.",
        **MANY,
    ),
    Case(
        "loo-targets",
        LOO + EACH,
        partial(many_targets, cv="loo", rival=peers.sklearn_leave_one_out),
        faster(3),
        "fastridge is not run: it loops over targets and alphas.",
        **MANY,
    ),
    Case("loo-memory", "Memory: " + LOO, memory, within(0.15), n=500_000, p=100, a=100),
    *(
        Case(name, f"Memory: {work}{EACH}", partial(targets_memory, cv=cv), within(1), **MANY)
        for name, work, cv in [
            ("folds-targets-memory", FOLDS, 5),
            ("loo-targets-memory", LOO, "loo"),
        ]
    ),
]
