"""Data with missing values, and each target's fit to a copy of just its own rows."""

import numpy as np
from samples import assert_same

import ridge_xp as rx

BY_ROW = ("sample_weight", "groups", "clusters", "time", "error_cov")


def incomplete(n=40, p=3, k=6, seed=0):
    """Two rows lack a feature. Targets 0 and 2 lack the same rows, and the others their own."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + 2
    Y = X @ rng.normal(size=(p, k)) + rng.normal(size=(n, k)) + 5
    absent = rng.random((n, k)) < 0.2
    absent[:, 2] = absent[:, 0]
    Y[absent], X[3, 0], X[7, -1] = np.nan, np.nan, np.nan
    return X.astype(np.float32).astype(float), Y.astype(np.float32).astype(float)


def own_rows(X, y):
    return ~np.isnan(X).any(axis=1) & ~np.isnan(y)


def alone(function, X, y, *arguments, **options):
    rows = own_rows(X, y)
    options = {name: x[rows] if name in BY_ROW else x for name, x in options.items()}
    return function(X[rows], y[rows], *arguments, **options)


def assert_each_target(whole, X, Y, answers, alpha=1.0, tolerance=1e-8, **options):
    """`answers(result)` are arrays whose first axis is the targets."""
    found = answers(whole)
    for j, y in enumerate(Y.T):
        expected = answers(alone(rx.fit, X, y, alpha, **options))
        assert_same([x[j] for x in found], expected, tolerance)
