"""The shapes of the sweep, and how a call becomes a case for each library.

Where a peer does the same work, the target is to be no slower; the peers get NumPy arrays.
Otherwise a ratio is reported: to the bare products, in the same library and compiled on JAX, or
to our own simpler call.
"""

from collections.abc import Callable
from copy import copy
from functools import partial
from itertools import cycle
from typing import NamedTuple

import numpy as np

import ridge_xp as rx

from .. import peers
from ..by_hand import ByHand
from ..cases import Case, faster, within
from ..data import dense, grid, library, response, tolerance
from ..measure import Side, race

SHAPES = {
    "small": {"n": 300, "p": 12},
    "square": {"n": 900, "p": 800},
    "wide": {"n": 150, "p": 30_000},
    "fortran": {"n": 80_000, "p": 60},
    "float32": {"n": 90_000, "p": 80},
    "weighted": {"n": 70_000, "p": 70},
    "targets": {"n": 3_000, "p": 150, "k": 600},
    "collinear": {"n": 60_000, "p": 50},
    "short": {"n": 1_200, "p": 15},
    "narrow": {"n": 30_000, "p": 14},
    "traits": {"n": 2_000, "p": 40, "k": 30},
}
FIVE = 5
"""Rows in a cluster, lags, and batches."""


class Setting:
    """One problem in one library, and our way in: the functions or the estimators."""

    def __init__(self, backend, shape, estimators, dtype, n, p, k=None):
        X, y = dense(n - n % FIVE, p, k, dtype, "F" if shape == "fortran" else "C")
        self.alpha, self.alphas, weights = 1.0, grid(8), None
        self.collinear = shape == "collinear"
        if self.collinear:
            # Too close for the Gram matrix, with too small an alpha to make up for it.
            X[:, 1] = X[:, 0] + 1e-6 * X[:, 1]
            y, self.alpha, self.alphas[0] = response(X), 1e-9, 1e-9
        if shape == "weighted":
            weights = np.random.default_rng(3).uniform(0.1, 2, len(y))
            weights /= weights.mean()  # Then scikit-learn's weighted scores are on our scale.
        self.backend, self.estimators, self.dtype = backend, estimators, dtype
        self.host, self.host_weights = (X, y), weights
        self.X, self.y = map(backend.put, self.host)
        self.weights = None if weights is None else backend.put(weights)

    def put(self, values):
        return self.backend.put(values.astype(self.dtype))

    def _split(self, options):
        """The estimators take data by row in `fit`, and the options in their constructors."""
        rows = {name: options.pop(name, None) for name in ("clusters", "absorb")}
        return rows | {"sample_weight": self.weights}

    def fit(self, **options):
        rows = self._split(options)
        if self.estimators:
            return rx.Ridge(self.alpha, **options).fit(self.X, self.y, **rows)
        return rx.fit(self.X, self.y, self.alpha, **options, **rows)

    def select(self, cv, **options):
        rows = self._split(options)
        if self.estimators:
            return rx.RidgeCV(self.alphas, cv=cv, **options).fit(self.X, self.y, **rows).selection_
        return rx.select(self.X, self.y, self.alphas, cv=cv, **options, **rows)

    def with_data(self, X, y):
        """The same setting with other host data."""
        other = copy(self)
        other.host, other.X, other.y = (X, y), self.put(X), self.put(y)
        return other

    def on_host(self):
        """The same setting in NumPy and float64."""
        other = copy(self)
        other.backend, other.dtype, other.weights = library("numpy"), np.float64, self.host_weights
        return other.with_data(*self.host)

    def by_hand(self, X, y, weights):
        return ByHand(X, y, self.alpha, weights, self.collinear)

    def bare(self, products, answer=lambda values: values):
        """`products(X, y, weights)` as the other side."""
        run = partial(self.backend.compile(products), self.X, self.y, self.weights)
        return {"bare products": Side(run, answer)}

    def sklearn(self):
        if self.collinear:
            return peers.sklearn_ridge(*self.host, self.alpha, solver="svd")
        # The `fit` group shows that its iterative solvers lose on tall data.
        is_wide = self.X.shape[0] < self.X.shape[1]
        rival = peers.sklearn_fits if is_wide else peers.sklearn_ridge
        return rival(*self.host, self.alpha, self.host_weights)


class Call(NamedTuple):
    name: str
    sides: Callable
    """From a `Setting` to our side and a dict of the others."""
    shapes: str
    """One for JAX, one for PyTorch, and the rest for NumPy. A dash leaves a library out."""
    has_peer: bool = False
    has_estimator: bool = True
    has_function: bool = True


def measure(call, name, shape, estimators, **sizes):
    backend, dtype = library(name), np.float32 if shape == "float32" else np.float64
    with backend.scope(dtype):
        ours, others = call.sides(Setting(backend, shape, estimators, dtype, **sizes))
        return race(ours, others, tolerance(dtype), wait=backend.wait, compiles=name == "jax")


def cases(calls):
    """The functions and the estimators take turns."""
    turns = cycle([False, True])
    for call in calls:
        for i, shape in enumerate(call.shapes.split()):
            if shape == "-":
                continue
            name = ("jax", "torch", "numpy")[min(i, 2)]
            estimators = (next(turns) and call.has_estimator) or not call.has_function
            size = "{n}×{p}, {k} targets" if "k" in SHAPES[shape] else "{n}×{p}"
            yield Case(
                f"{call.name}-{shape}-{name}",
                f"{size}, by the {'estimator' if estimators else 'function'}",
                partial(measure, call, name, shape, estimators),
                faster(1) if call.has_peer else within(),
                **SHAPES[shape],
            )
