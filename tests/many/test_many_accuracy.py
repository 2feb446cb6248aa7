"""Each of many fits keeps the accuracy promise, and has the right derivatives."""

import numpy as np
import pytest
from oracle import Exact, coefficient_error

import ridge_xp as rx

N = 150


def hard(kind, rng):
    """Columns that a sum of squares would get wrong."""
    X, t = rng.normal(size=(N, 4)), np.arange(N)
    if kind == "trend":
        X[:, :3] = (t[:, None] + 2000.0) ** [1, 2, 3]
    elif kind == "large means":
        X += [1e9, -1e6, 0, 1e12]
    elif kind == "level shift":
        X[70:] += 1e7
    elif kind == "spike":
        X[[0, 48, 64], :2] = 1e8
    elif kind == "near copy":
        X[:, 1] = X[:, 0] + 1e-5 * X[:, 1]
    elif kind == "copy and units":
        X[:, 1] = X[:, 0]
        X *= [2.0**20, 2.0**10, 1e-4, 1]
    elif kind == "constant for a while":
        X[40:120, 1], X[30:110, 2] = 0.1, 0
    signal = (X - np.median(X, axis=0)) @ (
        1 / np.median(abs(X - np.median(X, axis=0)) + 1e-3, axis=0)
    )
    return X, 1e4 + signal + rng.normal(size=N) + 1e8 * (t == 20) * (kind == "spike")


KINDS = ["trend", "large means", "level shift", "spike", "near copy", "copy and units"]


@pytest.mark.parametrize("kind", [*KINDS, "constant for a while"])
@pytest.mark.parametrize("alpha", [0.0, 0.01])
def test_against_exact_arithmetic(kind, alpha):
    X, y = hard(kind, np.random.default_rng(0))
    ends = [39, 87, 104, 109]
    windows = rx.rolling(X, y, alpha, window=40)
    stack = np.array(ends)[:, None] + np.arange(-39, 1)
    groups = rx.fit_each(X[stack], y[stack], alpha)
    for i, (end, rows) in enumerate(zip(ends, stack, strict=True)):
        exact = Exact(X[rows], y[rows], alpha)
        sd = X[rows].std(axis=0)
        values = np.linalg.svd((X[rows] - X[rows].mean(axis=0)) / (sd + (sd < 1e-15)))[1]
        condition = values[0] / values[values > 1e-13].min()
        alone = rx.fit(X[rows], y[rows], alpha).coefficients
        for coef in (windows.coefficients[end], groups.coefficients[i], alone):
            error = coefficient_error(coef, exact.coef[1:], X[rows])
            assert error < max(1e-8, 2e-15 * condition)


def test_many_columns_that_move_together():
    rng = np.random.default_rng(0)
    X = 1 + 1.6e-3 * rng.normal(size=(4, 2000, 200))
    y = X.sum(axis=2) + 1e-5 * rng.normal(size=(4, 2000))
    expected = np.array([np.linalg.lstsq(*x)[0] for x in zip(X, y, strict=True)])
    found = rx.fit_each(X, y, 0, fit_intercept=False).coefficients
    np.testing.assert_allclose(found, expected, rtol=1e-8)


@pytest.mark.parametrize("halflife", [None, 3])
def test_a_spike_that_has_left_leaves_no_trace(xp, halflife):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(N, 2)), rng.normal(size=N)
    spiked = X.copy(), y.copy()
    spiked[0][[0, 50], 0] = spiked[1][51] = 1e8
    clean = rx.rolling(X, y, 0, window=40, halflife=halflife)
    found = rx.rolling(*map(xp, spiked), 0, window=40, halflife=halflife)
    xp.close(found.coefficients[91:, :], clean.coefficients[91:], 1e-12)
    xp.close(found.standard_errors()[91:, :], clean.standard_errors()[91:], 1e-12)


def test_a_column_that_stopped_changing_long_ago():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(3000, 2)), rng.normal(size=3000)
    X[10:, 1] = 1
    many, alone = (rx.rolling(x, y, 0, halflife=2) for x in (X, X[:, :1]))
    np.testing.assert_allclose(many.forecasts[200:], alone.forecasts[200:], atol=1e-8)
    np.testing.assert_allclose(many.standard_errors()[200:, :1], alone.standard_errors()[200:])


def problem(kind):
    rng = np.random.default_rng(0)
    n = 2 if kind == "wide" else 12
    X, y = rng.normal(size=(3, n, 3)), rng.normal(size=(3, n))
    if kind == "near copy":
        X[1, :, 1] = X[1, :, 0] + 3e-4 * X[1, :, 1]
    alpha = np.array(1e-7 if kind == "near copy" else 0.5)
    return X, y, alpha, rng.uniform(0.5, 2, (3, n)), np.array([1, 0.5, 2])


def loss(kind, X, y, alpha, weight, factor):
    options = {"penalty_factor": factor, "standardize": kind == "tall"}
    if kind == "rolling":
        X, y, weight = X.reshape(-1, 3), y.reshape(-1), weight.reshape(-1)
        many = rx.rolling(X, y, alpha, halflife=9, sample_weight=weight, **options)
        return (many.forecasts[8:] ** 2).sum() + many.standard_errors()[8:].sum()
    many = rx.fit_each(X, y, alpha, sample_weight=weight, **options)
    total = (many.predict(X) ** 2).sum() + many.r_squared.sum()
    return (
        total + (many.t_statistics(True) + many.standard_errors(True)).sum()
        if kind == "tall"
        else total
    )


def assert_gradients(kind, gradients):
    arguments, rng = problem(kind), np.random.default_rng(1)
    for i, gradient in enumerate(gradients):
        step = 1e-6 * rng.normal(size=gradient.shape) * (arguments[2] * 100 if i == 2 else 0.1)
        moved = (
            [x + sign * step if j == i else x for j, x in enumerate(arguments)] for sign in (1, -1)
        )
        expected = np.subtract(*(loss(kind, *x) for x in moved)) / 2
        np.testing.assert_allclose(
            np.sum(np.asarray(gradient) * step), expected, rtol=1e-4, atol=1e-11
        )


@pytest.mark.parametrize("kind", ["tall", "wide", "near copy", "rolling"])
def test_torch_gradients(kind):
    torch = pytest.importorskip("torch")
    arguments = [torch.tensor(x, requires_grad=True) for x in problem(kind)]
    assert_gradients(kind, torch.autograd.grad(loss(kind, *arguments), arguments))


def test_a_singular_problem_has_no_torch_gradient_and_spoils_no_other():
    torch = pytest.importorskip("torch")
    X, y = problem("tall")[:2]
    X[1, :, 1] = X[1, :, 0]
    X, y = torch.tensor(X, requires_grad=True), torch.tensor(y)
    coef = rx.fit_each(X, y, 0).coefficients
    assert torch.autograd.grad(coef[::2].sum(), X, retain_graph=True)[0].isfinite().all()
    finite = torch.autograd.grad(coef.sum(), X)[0].isfinite()
    assert finite.flatten(1).all(1).tolist() == [True, False, True]


SLOW = [pytest.param(kind, marks=pytest.mark.full) for kind in ("tall", "wide", "rolling")]


@pytest.mark.parametrize("kind", ["near copy", *SLOW])
def test_jax_gradients_under_jit(kind):
    import jax

    with jax.enable_x64(True):
        function = jax.jit(jax.value_and_grad(lambda *x: loss(kind, *x), range(5)))
        value, gradients = function(*map(jax.numpy.asarray, problem(kind)))
    np.testing.assert_allclose(value, loss(kind, *problem(kind)), rtol=1e-10)
    assert_gradients(kind, gradients)


@pytest.mark.full
def test_jax_returns_many_fits_from_jit_and_vmap():
    import jax

    X, y = problem("tall")[:2]
    X[1, :, 1] = X[1, :, 0]
    with jax.enable_x64(True):
        many = jax.jit(jax.vmap(lambda alpha: rx.fit_each(X, y, alpha)))(jax.numpy.arange(2.0))
        found = many.coefficients, many.p_values()
    for alpha in (0, 1):
        expected = rx.fit_each(X, y, alpha)
        np.testing.assert_allclose(found[0][alpha], expected.coefficients)
        np.testing.assert_allclose(found[1][alpha], expected.p_values())


@pytest.mark.full
def test_a_singular_problem_has_no_jax_gradient_and_spoils_no_other():
    import jax

    X, y = problem("tall")[:2]
    X[1, :, 1] = X[1, :, 0]
    with jax.enable_x64(True):
        gradient = jax.jit(jax.grad(lambda X, used: used @ rx.fit_each(X, y, 0).intercept))
        assert np.isfinite(gradient(X, np.array([1.0, 0, 1]))).all()
        finite = np.isfinite(gradient(X, np.ones(3)))
    assert finite.all(axis=(1, 2)).tolist() == [True, False, True]


@pytest.mark.full
def test_jax_tiles_that_do_not_divide_the_problems():
    import jax

    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(301, 300, 8)), rng.normal(size=(301, 300))
    with jax.enable_x64(True):
        found = rx.fit_each(*jax.device_put((X, y))).coefficients
    np.testing.assert_allclose(found, rx.fit_each(X, y).coefficients, atol=1e-12)


@pytest.mark.full
def test_jax_rows_in_shards():
    import jax

    X, y = (np.float32(x).reshape(36, -1) for x in problem("tall")[:2])
    spread = jax.NamedSharding(
        jax.make_mesh((4,), ("rows",), devices=jax.devices("cpu")), jax.P("rows")
    )
    for call in (rx.rolling, rx.fit_each):
        found = call(*jax.device_put((X, y), spread), by=np.arange(36) % 2).coefficients
        np.testing.assert_allclose(found, call(X, y, by=np.arange(36) % 2).coefficients, atol=1e-4)
