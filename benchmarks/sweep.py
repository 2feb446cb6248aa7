"""Every public call, on NumPy, JAX and PyTorch, on shapes that no other group uses.

Where a peer does the same work, the target is to be no slower; the peers get NumPy arrays.
Otherwise the ratio to the bare products, in the same library and compiled on JAX, is reported.
"""

import pickle
from functools import partial
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

import ridge_xp as rx

from . import peers
from .by_hand import ByHand
from .cases import Case, faster, within
from .data import dense, grid, library, response, tolerance
from .measure import Side, race
from .peers import solution

SHAPES = {
    "small": {"n": 300, "p": 12},
    "square": {"n": 900, "p": 800},
    "wide": {"n": 150, "p": 30_000},
    "fortran": {"n": 80_000, "p": 60},
    "float32": {"n": 90_000, "p": 80},
    "weighted": {"n": 70_000, "p": 70},
    "targets": {"n": 3_000, "p": 150, "k": 600},
    "collinear": {"n": 60_000, "p": 50},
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

    def fit(self, clusters=None, **options):
        rows = {"sample_weight": self.weights, "clusters": clusters}
        if self.estimators:
            return rx.Ridge(self.alpha, **options).fit(self.X, self.y, **rows)
        return rx.fit(self.X, self.y, self.alpha, **options, **rows)

    def select(self, cv):
        if self.estimators:
            return rx.RidgeCV(self.alphas, cv=cv).fit(self.X, self.y, self.weights).selection_
        return rx.select(self.X, self.y, self.alphas, cv=cv, sample_weight=self.weights)

    def by_hand(self, X, y, weights):
        return ByHand(X, y, self.alpha, weights, self.collinear)

    def bare(self, products, answer=lambda values: values):
        """`products(X, y, weights)` as the other side."""
        run = partial(self.backend.compile(products), self.X, self.y, self.weights)
        return {"bare products": Side(run, answer)}

    def sklearn(self):
        if self.collinear:
            return peers.sklearn_ridge(*self.host, self.alpha, solver="svd")
        return peers.sklearn_fits(*self.host, self.alpha, self.host_weights)


# Each function below gives our side and the others.


def fit(s, **options):
    return lambda: solution(s.fit(**options)), s.sklearn()


def partial_fit(s):
    size = len(s.y) // FIVE
    batches = [(s.X[i : i + size], s.y[i : i + size]) for i in range(0, len(s.y), size)]

    def ours():
        if not s.estimators:
            return solution(rx.fit(sum(rx.moments(*batch) for batch in batches), alpha=s.alpha))
        model = rx.Ridge(s.alpha)
        for batch in batches:
            model.partial_fit(*batch)
        return solution(model)

    return ours, s.sklearn()


def loo(s):
    modes = ["svd"] if s.collinear else ["eigen", "svd"]
    sides = peers.sklearn_leave_one_out(*s.host, s.alphas, s.host_weights, modes=modes)
    return Side(partial(s.select, "loo"), peers.choice), sides


def folds(s):
    sides = peers.sklearn_folds(*s.host, s.alphas, s.host_weights)
    if s.weights is None:
        sides |= peers.himalaya(*s.host, s.alphas, backends=["numpy"])
    return Side(partial(s.select, 5), peers.choice), sides


def criterion(s, name):
    alphas = s.put(s.alphas)
    sides = s.bare(lambda *data: s.by_hand(*data).best_slopes(alphas, name))
    return lambda: s.select(name).best.coefficients, sides


def path(s):
    alphas = s.put(s.alphas)
    sides = s.bare(lambda *data: s.by_hand(*data).slopes_at(alphas[:, None, None]))
    return lambda: rx.path(s.X, s.y, alphas, sample_weight=s.weights).coefficients, sides


def with_fit(s, ours, by_hand):
    """Results cache their statistics, so both sides start from the data."""
    return lambda: ours(s.fit()), s.bare(lambda *data: by_hand(s.by_hand(*data)))


def after(*methods, answer="standard_errors"):
    """Calls whose results are not compared, and then one whose result is."""

    def ours(result):
        done = [getattr(result, method)() for method in methods]
        return done, getattr(result, answer)()

    def sides(s):
        run, others = with_fit(s, ours, getattr(ByHand, answer))
        return Side(run, lambda values: values[1]), others

    return sides


def summary(s):
    def ours(model):
        str(model.summary())
        return model.standard_errors()

    return with_fit(s, ours, ByHand.standard_errors)


def wald(s):
    every = s.put(np.eye(s.X.shape[1]))
    return with_fit(s, lambda result: result.wald_test(every).statistic, ByHand.wald)


def bias(s):
    beta = s.put(np.linspace(-1, 1, s.X.shape[1]))
    return with_fit(s, lambda result: result.bias(beta), lambda hand: hand.bias(beta))


def robust(s, cov_type):
    count, max_lag = len(s.y) // FIVE, FIVE if cov_type == "HAC" else None
    clusters = np.arange(len(s.y)) % count if cov_type == "CR1" else None
    sides = s.bare(lambda *data: s.by_hand(*data).robust_errors(cov_type, count, max_lag))
    return lambda: s.fit(clusters, cov_type=cov_type, max_lag=max_lag).standard_errors(), sides


def variance_analysis(s):
    centred = s.X - s.X.mean(0)

    def products(*data):
        hand = s.by_hand(*data)
        return (hand.Z[:FIVE] @ hand.V) ** 2 @ hand.variances

    def ours():
        return rx.variance_analysis(centred, s.alpha, 1.0).mean_variance(centred[:FIVE])

    return ours, s.bare(products)


def new_rows(s, method):
    """On a fitted model."""
    hand = s.by_hand(s.X, s.y, s.weights)
    interval = method == "predict_interval"
    products = hand.interval_parts if interval else getattr(hand, method)
    products(s.X)  # Fills its caches with values, before JAX traces it.
    sides = s.bare(lambda X, *_: products(X), **{"answer": hand.interval} if interval else {})
    return partial(getattr(s.fit(), method), s.X), sides


def sklearn_method(s, method):
    """On a fitted model."""
    result, model = s.fit(), next(iter(s.sklearn().values())).run()
    if method == "predict":
        return partial(result.predict, s.X), {"scikit-learn": partial(model.predict, s.host[0])}
    ours = Side(partial(result.score_targets, s.X, s.y), lambda scores: scores.mean())
    return ours, {"scikit-learn": partial(model.score, *s.host)}


def storage(s):
    result = s.fit()

    def through(save, load):
        with TemporaryDirectory() as folder:
            save(file := Path(folder, "model.npz"))
            return solution(load(file))

    def dump(file):
        file.write_bytes(pickle.dumps(result.to_backend("numpy")))

    pickled = partial(through, dump, lambda file: pickle.loads(file.read_bytes()))
    return partial(through, partial(rx.save, result), rx.load), {"to_backend and pickle": pickled}


class Call(NamedTuple):
    name: str
    sides: object
    shapes: str
    """One for JAX, one for PyTorch, and the rest for NumPy."""
    has_peer: bool = False
    has_estimator: bool = True


ALL = " ".join(SHAPES)
CALLS = [
    Call("fit", fit, f"float32 fortran {ALL}", True),
    Call("fit", fit, "collinear wide", True),
    Call("fit", fit, "small small", True),
    Call("cg", partial(fit, solver="cg"), "weighted float32 fortran", True),
    Call("batches", partial_fit, "float32 targets fortran small", True),
    Call("loo", loo, f"targets weighted {ALL}", True),
    Call("folds", folds, "small square wide weighted", True),
    Call("gcv", partial(criterion, name="gcv"), "fortran weighted square"),
    Call("reml", partial(criterion, name="reml"), "weighted small fortran"),
    Call("path", path, "square targets wide collinear", has_estimator=False),
    Call("standard_errors", after(), "wide collinear targets float32"),
    Call("covariance_matrix", after(answer="covariance_matrix"), "small weighted square"),
    Call(
        "tests",
        after("p_values", "confidence_intervals", answer="t_statistics"),
        "float32 targets weighted collinear",
    ),
    Call("summary", summary, "small fortran wide"),
    Call("coef_table", after("coef_table"), "small square float32"),
    Call("wald_test", wald, "weighted small square"),
    Call("bias", bias, "wide square small"),
    Call("hc3", partial(robust, cov_type="HC3"), "fortran float32 square"),
    Call("cr1", partial(robust, cov_type="CR1"), "float32 fortran wide"),
    Call("hac", partial(robust, cov_type="HAC"), "small fortran float32"),
    Call("variance_analysis", variance_analysis, "square fortran wide", has_estimator=False),
    Call("predict", partial(sklearn_method, method="predict"), "float32 wide small targets", True),
    Call("score", partial(sklearn_method, method="score"), "targets small fortran", True),
    Call("predict_variance", partial(new_rows, method="predict_variance"), "wide weighted square"),
    Call(
        "predict_interval", partial(new_rows, method="predict_interval"), "fortran float32 targets"
    ),
    Call("leverage", partial(new_rows, method="leverage"), "square small collinear"),
    Call("save", storage, "small targets wide"),
]


def measure(call, name, shape, estimators, **sizes):
    backend, dtype = library(name), np.float32 if shape == "float32" else np.float64
    with backend.scope(dtype):
        ours, others = call.sides(Setting(backend, shape, estimators, dtype, **sizes))
        return race(ours, others, tolerance(dtype), wait=backend.wait, compiles=name == "jax")


def cases():
    turns = cycle([False, True])
    for call in CALLS:
        for i, shape in enumerate(call.shapes.split()):
            name = ("jax", "torch", "numpy")[min(i, 2)]
            estimators = next(turns) and call.has_estimator
            size = "{n}×{p}, {k} targets" if "k" in SHAPES[shape] else "{n}×{p}"
            yield Case(
                f"{call.name}-{shape}-{name}",
                f"{size}, by the {'estimator' if estimators else 'function'}",
                partial(measure, call, name, shape, estimators),
                faster(1) if call.has_peer else within(),
                **SHAPES[shape],
            )


def tiny(n, p):
    X, y = dense(n, p)
    return race(lambda: solution(rx.fit(X, y)), peers.econometrust(X, y, 1.0))


CASES = [
    *cases(),
    Case("tiny-100", "`fit`, {n}×{p}", tiny, within(), n=100, p=5),
    Case("tiny-1000", "`fit`, {n}×{p}", tiny, within(), n=1_000, p=20),
]
