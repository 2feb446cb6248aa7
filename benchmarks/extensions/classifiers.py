"""Linear probes: a classifier that chooses its alpha by leave-one-out."""

from functools import partial

import numpy as np

import ridge_xp as rx

from ..cases import Case, faster
from ..data import embeddings, grid, tolerance
from ..measure import Side, race

DEFAULT_ALPHAS = (0.1, 1.0, 10.0)
"""scikit-learn's. Its time grows with each alpha, far more than ours does."""


def probe(n, p, k, alphas, dtype):
    from sklearn.linear_model import RidgeClassifierCV, RidgeCV

    X, y = embeddings(n, p, k, dtype)

    def side(kind, y=y):
        return Side(lambda: kind(alphas).fit(X, y), lambda found: (found.best_score_, found.coef_))

    theirs = {"scikit-learn": side(RidgeClassifierCV)}
    if n > p and len(alphas) > len(DEFAULT_ALPHAS):
        # Only its regressor offers the SVD, which pays for itself over many alphas.
        signs = (2 * np.eye(k, dtype=dtype) - 1)[y]
        theirs["scikit-learn (`RidgeCV`, svd)"] = side(partial(RidgeCV, gcv_mode="svd"), signs)
    return race(side(rx.RidgeClassifierCV), theirs, tolerance(dtype))


CASES = [
    Case(
        name + suffix,
        f"Leave-one-out, {{n}}×{{p}}, {{k}} classes, {len(alphas)} alphas, {dtype.__name__}",
        partial(probe, alphas=alphas, dtype=dtype),
        faster(goal),
        **sizes,
    )
    for name, goal, sizes in [
        ("probe", 7, {"n": 30_000, "p": 512, "k": 50}),
        ("probe-wide", 1.5, {"n": 1_500, "p": 10_000, "k": 10}),
    ]
    for suffix, alphas, dtype in [("", DEFAULT_ALPHAS, np.float64), ("-grid", grid(20), np.float32)]
]
