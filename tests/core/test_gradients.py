"""`jax.grad` against finite differences of the NumPy code."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from samples import problem
from scipy.linalg import hadamard

import ridge_xp as rx

pytestmark = pytest.mark.filterwarnings("ignore::ridge_xp.GridEdgeWarning")


@pytest.fixture(autouse=True)
def double_precision():
    with jax.enable_x64(True):
        yield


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
    points = a["X"][:2] * 0 + points
    names = ("coefficients", "intercept", "edf", "df_residual", "mse", "r_squared", "residuals")
    values = [getattr(result, name) for name in names]
    values += [result.standard_errors(), result.covariance_matrix(), result.bias(points[0])]
    return values + [f(points) for f in (result.predict, result.predict_variance, result.leverage)]


def robust(a, **options):
    result = rx.fit(**a, **options)
    return [result.standard_errors(True), result.predict_variance(a["X"][:2] + 1)]


def scores(a, **options):
    rest = {name: x for name, x in a.items() if name != "alpha"}
    return [rx.select(**rest, alphas=a["alpha"] * np.array([0.3, 4]), **options).scores]


def streamed(a):
    X, y, w = a["X"], a["y"], a["sample_weight"]
    parts = (rx.moments(X[i], y[i], sample_weight=w[i]) for i in (slice(6), slice(6, None)))
    result = rx.fit(sum(parts), alpha=a["alpha"], penalty_factor=a["penalty_factor"])
    return [result.coefficients, result.standard_errors()]


def check(function, arguments, by=None, **options):
    """Each output's derivative along a random step in each argument, forwards and backwards."""
    rng = np.random.default_rng(2)
    flat = jax.jit(lambda a: jnp.concat([x.ravel() for x in function(a, **options)]))
    on_device = jax.tree.map(jnp.asarray, arguments)
    value, pull = jax.vjp(flat, on_device)
    probe = rng.normal(size=value.shape)
    gradient = pull(jnp.asarray(probe))[0]
    for name in by or arguments:
        step = rng.normal(size=arguments[name].shape)
        if name in ("sample_weight", "penalty_factor"):
            step *= arguments[name] > 0
        ends = [
            function(arguments | {name: arguments[name] + h * step}, **options)
            for h in (1e-5, -1e-5)
        ]
        slope = np.concatenate([np.ravel(a - b) for a, b in zip(*ends, strict=True)]) / 2e-5
        assert np.vdot(gradient[name], step) == pytest.approx(probe @ slope, rel=1e-5, abs=1e-6), (
            name
        )


KINDS = ["tall", "orthogonal", "collinear", "wide", "orthogonal-wide"]


@pytest.mark.parametrize("kind", KINDS)
def test_fits(kind):
    check(fitted, design(kind))


@pytest.mark.parametrize("kind", ["orthogonal", "wide"])
@pytest.mark.parametrize(
    "options", [{"standardize": True}, {"fit_intercept": False}, {"solver": "cholesky"}], ids=str
)
def test_options(kind, options):
    check(fitted, design(kind), **options)


@pytest.mark.parametrize("shape", ["weighted", "weighted-wide"])
@pytest.mark.parametrize("function", [fitted, scores])
def test_dropped_rows_and_unpenalised_columns(shape, function):
    X, y, options = problem(shape)
    check(function, {"X": X, "y": y, "alpha": np.array(2.0), **options})


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("cv", ["loo", 2])
def test_held_out_scores(kind, cv):
    check(scores, design(kind), cv=cv)


@pytest.mark.parametrize(
    "options",
    [
        {"cv": "gcv"},
        {"cv": "reml"},
        {"scoring": "correlation"},
        {"cv": 2, "scoring": "correlation"},
    ],
    ids=str,
)
def test_other_scores(options):
    check(scores, design("orthogonal"), **options)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("orthogonal", {"cov_type": "HC2"}),
        ("wide", {"cov_type": "HC3"}),
        ("tall", {"cov_type": "HAC", "max_lag": 2}),
        ("tall", {"cov_type": "CR1", "clusters": np.arange(16) % 5}),
    ],
    ids=lambda x: x if isinstance(x, str) else x["cov_type"],
)
def test_robust_variances(kind, options):
    check(robust, design(kind), **options)


def test_robust_variances_of_collinear_columns_have_no_gradient_by_x():
    a = design("collinear")
    check(robust, a, by=set(a) - {"X"}, cov_type="HC1")
    assert np.all(
        np.isnan(jax.grad(lambda X: robust(a | {"X": X}, cov_type="HC1")[0].sum())(a["X"]))
    )


def test_merged_moments():
    check(streamed, design("tall"))


def test_without_jit_and_forwards():
    a = design("orthogonal")

    def loss(factor):
        return jnp.sum(rx.fit(**a | {"penalty_factor": factor}).coefficients ** 2)

    # Each coefficient is c / (16 + α f).
    coef = rx.fit(**a).coefficients
    expected = -2 * 1.7 / 17.7 * np.sum(coef**2, axis=0)
    for derivative in (jax.grad, jax.jacfwd):
        np.testing.assert_allclose(derivative(loss)(jnp.ones(4)), expected)


@pytest.mark.parametrize("kind", ["tall", "wide"])
def test_numpy_arguments_without_jit(kind):
    def loss(a):
        return scores(a)[0].sum()

    a = design(kind)
    found, expected = jax.grad(loss)(a), jax.jit(jax.grad(loss))(a)
    for name in a:
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-7, atol=1e-10)


def test_float32_keeps_a_small_gradient():
    """A penalty 10,000 times below the eigenvalues moves the fit by less than its rounding."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(10_000, 5)).astype(np.float32)
    y = X @ np.arange(1, 6, dtype=np.float32)
    with jax.enable_x64(False):
        found = jax.grad(lambda f: rx.fit(X, y, penalty_factor=f).coefficients.sum())(jnp.ones(5))
    centred = X.astype(float) - X.mean(axis=0)
    expected = -np.linalg.solve(centred.T @ centred + np.eye(5), np.ones(5)) * np.arange(1, 6)
    np.testing.assert_allclose(found, expected, rtol=1e-3)


def test_second_derivatives_are_for_alpha_alone():
    a = jax.tree.map(jnp.asarray, design("orthogonal"))

    def edf(alpha, factor):
        return rx.fit(**a | {"alpha": alpha, "penalty_factor": factor}).edf[0]

    def size(alpha, factor):
        return rx.fit(**a | {"alpha": alpha, "penalty_factor": factor}).coefficients.sum()

    assert jax.hessian(jax.jit(edf))(2.0, jnp.ones(4)) == pytest.approx(4 * 2 * 16 / 18**3)
    for second in (jax.hessian(size, 1), jax.jacfwd(jax.grad(jax.jit(size), 0), 1)):
        with pytest.raises(NotImplementedError, match="only first derivatives"):
            second(2.0, jnp.ones(4))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda X, y: rx.fit(X, y).p_values(), "p-values and intervals have no gradient"),
        (lambda X, y: rx.fit(X, y, solver="cg").coefficients, "solver='cg' has no gradient"),
        (lambda X, y: rx.variance_analysis(X, 1.0, 1.0).fitted_trace, "use fit"),
    ],
)
def test_clear_refusals(function, message):
    a = design("tall")
    with pytest.raises(NotImplementedError, match=message):
        jax.grad(lambda X: function(X, jnp.asarray(a["y"])).sum())(jnp.asarray(a["X"]))
