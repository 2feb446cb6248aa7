"""Data and functions whose derivatives are checked on JAX and on PyTorch."""

import numpy as np
from samples import problem
from scipy.linalg import hadamard

import ridge_xp as rx

KINDS = ["tall", "orthogonal", "collinear", "wide", "orthogonal-wide"]


def like(array, values):
    """Constants that can be combined with `array`."""
    return array.new_tensor(values) if hasattr(array, "new_tensor") else np.asarray(values)


def design(kind):
    """The arguments to differentiate by."""
    rng = np.random.default_rng(1)
    X = {
        "tall": rng.normal(size=(16, 4)) + 2,
        "orthogonal": hadamard(16)[:, 1:5].astype(float),
        "collinear": np.c_[np.eye(3)[np.arange(16) % 3], rng.normal(size=16)],
        "wide": rng.normal(size=(8, 11)),
        "orthogonal-wide": np.eye(8, 11),
    }[kind]
    n, p = X.shape
    even = "orthogonal" in kind
    return {
        "X": X,
        "y": X @ rng.normal(size=(p, 2)) + rng.normal(size=(n, 2)),
        "alpha": np.array(1.7),
        "sample_weight": np.ones(n) if even else rng.uniform(0.5, 2, n),
        "penalty_factor": np.ones(p) if even else rng.uniform(0.5, 2, p),
    }


def fitted(a, **options):
    result = rx.fit(**a, **options)
    points = np.linspace(-1, 1, 2 * result.n_features).reshape(2, -1)
    points = a["X"][:2] * 0 + like(a["X"], points)
    names = ("coefficients", "intercept", "edf", "df_residual", "mse", "r_squared", "residuals")
    values = [getattr(result, name) for name in names]
    values += [result.standard_errors(), result.covariance_matrix(), result.bias(points[0])]
    return values + [f(points) for f in (result.predict, result.predict_variance, result.leverage)]


def robust(a, **options):
    result = rx.fit(**a, **options)
    return [result.standard_errors(True), result.predict_variance(a["X"][:2] + 1)]


def scores(a, **options):
    rest = {name: x for name, x in a.items() if name != "alpha"}
    return [rx.select(**rest, alphas=a["alpha"] * like(a["X"], [0.3, 4.0]), **options).scores]


def streamed(a):
    X, y, w = a["X"], a["y"], a["sample_weight"]
    parts = (rx.moments(X[i], y[i], sample_weight=w[i]) for i in (slice(6), slice(6, None)))
    result = rx.fit(sum(parts), alpha=a["alpha"], penalty_factor=a["penalty_factor"])
    return [result.coefficients, result.standard_errors()]


def with_zeros(shape):
    """Arguments in which weight 2 and penalty factor 1 are 0."""
    X, y, options = problem(shape)
    return {"X": X, "y": y, "alpha": np.array(2.0), **options}


ZEROS = {"sample_weight": 2, "penalty_factor": 1}


def solution(a, **options):
    result = rx.fit(**a, **options)
    return [result.coefficients, result.intercept, result.residuals, result.predict(a["X"] + 1)]


def slope_from_above(function, a, name, index):
    """The one-sided derivative of a scalar function by one entry, to second order."""
    step = 1e-5 * (np.arange(len(a[name])) == index)
    here, near, far = (function(a | {name: a[name] + i * step}) for i in range(3))
    return (4 * near - 3 * here - far) / 2e-5


def total(values):
    """A scalar that every entry counts in, each in its own way."""
    return sum(
        (x.reshape(-1) * like(x, np.cos(np.arange(len(x.reshape(-1)))))).sum() for x in values
    )


WITHOUT_ONE_SIDED = {
    "standard_errors": lambda a: rx.fit(**a).standard_errors(),
    "cholesky": lambda a: rx.fit(**a, solver="cholesky").edf,
    "r_squared": lambda a: rx.fit(**a).r_squared,
    "robust": lambda a: robust(a, cov_type="HC1")[0],
    "scores": lambda a: scores(a)[0],
    "folds": lambda a: scores(a, cv=2)[0],
}
