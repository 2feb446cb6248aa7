"""Linear probes: a classifier that chooses its alpha by leave-one-out."""

from functools import partial

import numpy as np
from sklearn import linear_model

import ridge_xp as rx

from .cases import Case, faster, within
from .data import dense, grid, labels, tolerance
from .growth import memory_ratio, time_ratio
from .measure import Side, race


def embeddings(n, p, k):
    """float32 features whose means differ a little by class, and the classes."""
    X, y = dense(n, p, dtype=np.float32)[0], labels(n, k)
    X += 0.2 * np.random.default_rng(3).standard_normal((k, p), np.float32)[y]
    return X, y


def probe(n, p, k, a):
    X, y = embeddings(n, p, k)

    def side(kind):
        return Side(lambda: kind(grid(a)).fit(X, y), lambda found: (found.best_score_, found.coef_))

    theirs = {"scikit-learn": side(linear_model.RidgeClassifierCV)}
    return race(side(rx.RidgeClassifierCV), theirs, tolerance(X.dtype))


def rows(times, n, p, k):
    X, y = (np.concatenate([x] * times) for x in embeddings(n, p, k))
    X, model = X.astype(float), rx.RidgeClassifier(times, class_weight="balanced")
    return Side(lambda: model.fit(X, y), lambda found: found.coef_)


LOO = "Leave-one-out, {n}×{p}, {k} classes, {a} alphas, float32"
CASES = [
    Case("probe", LOO, probe, faster(7), n=30_000, p=512, k=50, a=20),
    Case("probe-wide", LOO, probe, faster(1.5), n=1_500, p=10_000, k=10, a=20),
    *(
        Case(
            f"rows-{what}",
            f"Tenfold, {what}: balanced classifier, from {{n}} rows by {{p}}, {{k}} classes",
            partial(ratio, rows),
            within(10),
            n=30_000,
            p=64,
            k=20,
        )
        for what, ratio in [("time", time_ratio), ("memory", memory_ratio)]
    ),
]
