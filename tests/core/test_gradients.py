"""`jax.grad` against finite differences of the NumPy code."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from differentiable import (
    KINDS,
    WITHOUT_ONE_SIDED,
    ZEROS,
    design,
    fitted,
    robust,
    scores,
    slope_from_above,
    solution,
    streamed,
    total,
    with_zeros,
)

import ridge_xp as rx

pytestmark = pytest.mark.filterwarnings("ignore::ridge_xp.GridEdgeWarning")


@pytest.fixture(autouse=True)
def double_precision():
    with jax.enable_x64(True):
        yield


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
        found = np.where(step == 0, 0.0, gradient[name])
        assert np.vdot(found, step) == pytest.approx(probe @ slope, rel=1e-5, abs=1e-6), name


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
    check(function, with_zeros(shape))


@pytest.mark.parametrize("shape", ["weighted", "weighted-wide"])
def test_solutions_have_one_sided_derivatives_at_zero(shape):
    def loss(a):
        return total(solution(a, standardize=shape == "weighted"))

    a = with_zeros(shape)
    gradient = jax.jit(jax.grad(loss))(a)
    for name, index in ZEROS.items():
        expected = slope_from_above(loss, a, name, index)
        assert gradient[name][index] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("name", WITHOUT_ONE_SIDED)
def test_other_derivatives_at_zero_are_nan_in_that_entry_alone(name):
    a = jax.tree.map(jnp.asarray, with_zeros("weighted"))
    gradient = jax.jit(jax.grad(lambda a: WITHOUT_ONE_SIDED[name](a).sum()))(a)
    for argument, values in gradient.items():
        assert np.flatnonzero(np.isnan(values)).tolist() == [ZEROS.get(argument)] * (
            argument in ZEROS
        )


def test_masked_weights_forwards_and_backwards():
    a = with_zeros("weighted")
    a["X"][2] = np.nan

    def loss(scale, X):
        weight = jnp.where(a["sample_weight"] > 0, a["sample_weight"] ** scale, 0.0)
        result = rx.fit(X, a["y"], sample_weight=weight)
        return result.standard_errors().sum() + result.coefficients.sum()

    both = jax.jit(lambda *x: (jax.grad(loss)(*x), jax.jacfwd(loss)(*x)))
    ends = [
        rx.fit(a["X"], a["y"], sample_weight=a["sample_weight"] ** s) for s in (1 + 1e-6, 1 - 1e-6)
    ]
    high, low = (x.standard_errors().sum() + x.coefficients.sum() for x in ends)
    np.testing.assert_allclose(both(1.0, a["X"]), (high - low) / 2e-6, rtol=1e-6)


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


@pytest.mark.full
def test_robust_variances_of_collinear_columns_have_no_gradient_by_x():
    a = design("collinear")
    check(robust, a, by=set(a) - {"X"}, cov_type="HC1")
    gradient = jax.grad(lambda X: robust(a | {"X": X}, cov_type="HC1")[0].sum())
    assert np.all(np.isnan(jax.jit(gradient)(a["X"])))


def test_merged_moments():
    check(streamed, design("tall"))


def test_many_data_sets_of_which_one_is_singular():
    """They are solved by Cholesky factors, and the singular one by its decomposition."""
    y, sets = design("tall")["y"], np.stack([design(kind)["X"] for kind in ("tall", "collinear")])

    def loss(X, y):
        result = rx.fit(X, y, 0.0)
        return total([result.coefficients, result.intercept])

    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(loss, 1), (0, None)))(sets, y)
    for X, value, slope in zip(sets, values, slopes, strict=True):
        # The loss is linear in y.
        np.testing.assert_allclose([value, np.vdot(slope, y)], loss(X, y))


@pytest.mark.parametrize("name", ["X", "penalty_factor"])
def test_the_gradient_of_a_mapped_compiled_fit(name):
    a = design("tall")
    sets = np.stack([a[name], design("orthogonal")[name]])

    def loss(value):
        return total(solution(a | {name: value}))

    step = np.random.default_rng(0).normal(size=sets.shape)
    found = jax.jit(jax.grad(lambda sets: jax.vmap(jax.jit(loss))(sets).sum()))(sets)
    high, low = (sum(map(loss, sets + h * step)) for h in (1e-6, -1e-6))
    assert np.vdot(found, step) == pytest.approx((high - low) / 2e-6, rel=1e-5)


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
