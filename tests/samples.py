"""Small data sets that the tests share. Few shapes keep JAX's compile time down."""

from itertools import pairwise

import numpy as np
from sklearn.model_selection import GroupShuffleSplit, ShuffleSplit, TimeSeriesSplit

from ridge_xp.core.inference.methods.base import UnsupportedError

X = np.array(
    [[1, 2, 0], [2, 1, 1], [3, 4, 0], [4, 3, 2], [5, 7, 1], [6, 5, 3], [7, 9, 1], [8, 6, 4]], float
)
y = np.array([2, 5, 3, 7, 6, 12, 9, 13], float)
y2 = np.array([3, 1, 4, 1, 5, 9, 2, 6], float)
w = np.array([1, 2, 0, 3, 1, 1, 2, 4], float)
W = np.array(
    [
        [1, 0, 2, 3, 1, 0, 4],
        [0, 1, 1, 2, 5, 2, 1],
        [3, 1, 0, 1, 2, 4, 0],
        [2, 2, 3, 0, 1, 1, 2],
        [1, 4, 1, 1, 0, 3, 3],
    ],
    float,
)
v = np.array([1, 4, 2, 6, 3], float)
SLOPES = np.array([1.031372772, -0.1471844218, 1.259465923])


def basic():
    """Five columns, the last nearly a copy of the first and with no effect of its own."""
    random = np.random.RandomState(42)
    X = random.randn(100, 5)
    X[:, 4] = X[:, 0] + 0.1 * random.randn(100)
    return X, X @ [1.5, -2, 0.5, 1, 0] + 0.1 * random.randn(100)


def problem(shape, seed=0):
    """X, two targets and the options for a `tall`, `wide`, `weighted` or `weighted-wide` case."""
    rng = np.random.default_rng(seed)
    n, p = (10, 14) if "wide" in shape else (24, 4)
    X = (rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1))) * rng.uniform(0.5, 2, p) + 1
    Y = X @ rng.normal(size=(p, 2)) + rng.normal(size=(n, 2)) + 3
    options = {}
    if "weighted" in shape:
        weight, factor = rng.uniform(0.3, 3, n), rng.uniform(0.3, 3, p)
        weight[2] = factor[1] = 0
        options = {"sample_weight": weight, "penalty_factor": factor}
    # Rounded, so that float32 holds the same numbers.
    rounded = {name: x.astype(np.float32).astype(float) for name, x in options.items()}
    return X.astype(np.float32).astype(float), Y.astype(np.float32).astype(float), rounded


def on(xp, options):
    """The options with their per-row arrays moved to a backend."""
    return {k: xp(x) if k in ("sample_weight", "error_cov") else x for k, x in options.items()}


SHAPES = ["tall", "wide", "weighted", "weighted-wide"]


def method_for(result):
    """The default, except for wide data with a robust covariance, which it refuses to test."""
    try:
        result.t_statistics()
    except UnsupportedError:
        return "textbook"
    return "auto"


def answers(result, X):
    """Numbers that between them use every part of a fit."""
    values = [result.coefficients, result.intercept, result.edf, result.mse, result.r_squared]
    method = method_for(result)
    values += [result.standard_errors(), result.confidence_intervals(method=method)]
    return [*values, result.predict(X), result.predict_interval(X, method=method)]


def assert_same(found, expected, tolerance=1e-8):
    for a, b in zip(found, expected, strict=True):
        assert np.shape(a) == np.shape(b)
        size = np.max(np.abs(b), initial=0, where=np.isfinite(b))
        np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * size)


def batches(cuts, **arrays):
    """Dicts of the rows between `cuts`."""
    edges = [0, *cuts, len(arrays["X"])]
    return [{name: x[a:b] for name, x in arrays.items()} for a, b in pairwise(edges)]


LABELS = np.array(list("abcde"))[np.arange(24) * 7 % 5]
SECOND_PASSES = {
    "HC3": ({"cov_type": "HC3"}, {}),
    "HAC": ({"cov_type": "HAC", "max_lag": 4}, {}),
    "cluster": ({"cov_type": "cluster"}, {"clusters": LABELS}),
    "variances": ({}, {"error_cov": np.linspace(1, 3, 24)}),
}
SPLITS = {
    "loo": ({"cv": "loo", "scoring": "correlation"}, {}),
    "gcv": ({"cv": "gcv"}, {}),
    "reml": ({"cv": "reml"}, {}),
    "folds": ({"cv": 5, "standardize": True, "alpha_per_target": True}, {}),
    "origin": ({"cv": 3, "fit_intercept": False, "scoring": "r2"}, {}),
    "groups": ({"cov_type": "cluster"}, {"groups": LABELS}),
    "group folds": ({"cv": 2}, {"groups": LABELS}),
    "one group out": ({"cv": "loo"}, {"groups": LABELS}),
    "shuffled": ({"cv": ShuffleSplit(3, test_size=5, random_state=0)}, {}),
    "series": ({"cv": TimeSeriesSplit(3)}, {}),
    "group splitter": ({"cv": GroupShuffleSplit(2, random_state=0)}, {"groups": LABELS}),
}
"""Options, and per-row data for the 24 rows of a tall problem."""
