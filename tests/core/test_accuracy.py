"""The accuracy promise, on seeded random designs, against 250-digit solutions."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from oracle import Exact, coefficient_error
from scipy.linalg import solve_triangular

import ridge_xp as rx


def qr_solve(X, y, alpha, w, f):
    """The yardstick: float64 QR of centred, scaled columns with the penalty as extra rows."""
    X, y = X.astype(float), y.astype(float)
    X, y = (v - np.average(v, axis=0, weights=w) for v in (X, y))
    A = np.r_[X * np.sqrt(w)[:, None], np.diag(np.sqrt(alpha * f))]
    scale = np.linalg.norm(A, axis=0)
    Q, R = np.linalg.qr(A / scale)
    return solve_triangular(R, Q[: len(y)].T @ (y * np.sqrt(w))) / scale


@given(
    seed=st.integers(0, 2**31),
    shape=st.sampled_from([(40, 1), (40, 6), (200, 12), (9, 7), (8, 7), (7, 7), (6, 15), (3, 24)]),
    dtype=st.sampled_from([np.float32, np.float64]),
    collinearity=st.sampled_from([0, 1, 2, 3, 5, 8, 11]),
    units=st.sampled_from([0, 2, 8]),
    offset=st.sampled_from([0, 3, 1e3, 1e7]),
    noise=st.sampled_from([0, 1e-6, 1, 100]),
    weighted=st.booleans(),
    factors=st.booleans(),
)
@example(
    seed=0,
    shape=(40, 6),
    dtype=np.float32,
    collinearity=8,
    units=0,
    offset=0,
    noise=0,
    weighted=False,
    factors=True,
)
@example(
    seed=0,
    shape=(40, 6),
    dtype=np.float64,
    collinearity=11,
    units=0,
    offset=0,
    noise=1,
    weighted=False,
    factors=False,
)
@example(
    seed=328,
    shape=(40, 1),
    dtype=np.float32,
    collinearity=0,
    units=8,
    offset=0,
    noise=1,
    weighted=False,
    factors=False,
)
def test_coefficients(seed, shape, dtype, collinearity, units, offset, noise, weighted, factors):
    rng, (n, p) = np.random.default_rng(seed), shape
    turn = np.linalg.qr(rng.normal(size=(p, p)))[0]
    X = rng.normal(size=shape) * np.logspace(0, -collinearity, p) @ turn
    y = (X @ rng.normal(size=p) + noise * rng.normal(size=n) + min(offset, 1e3)).astype(dtype)
    offset = min(offset, 1e3) if dtype == np.float32 else offset
    X = ((X + offset * rng.normal(size=p)) * 10 ** rng.uniform(-units, units, p)).astype(dtype)
    w = (10 ** rng.uniform(-2, 2, n) if weighted else np.ones(n)).astype(dtype)
    f = 10 ** rng.uniform(-2, 2, p) * (np.arange(p) != 1) if factors else np.ones(p)
    options = {"sample_weight": w if weighted else None, "penalty_factor": f if factors else None}
    alphas = [10 ** rng.uniform(-14, -4), 10 ** rng.uniform(-4, 4), 10 ** rng.uniform(4, 14)]
    alphas += [0.0] * (n > p and units < 8)
    path = rx.path(X, y, alphas, **options)
    for alpha, member in zip(alphas, path, strict=True):
        exact = Exact(X, y, alpha, **options).coef[1:]
        # One QR solve can be lucky, so the yardstick is the worst of a few row orders.
        orders = [rng.permutation(n) for _ in range(4)]
        yardstick = [
            coefficient_error(qr_solve(X[i], y[i], alpha, w[i].astype(float), f), exact, X)
            for i in orders
        ]
        allowed = max(1e-4 if dtype == np.float32 else 1e-8, 10 * max(yardstick))
        for result in (member, rx.fit(X, y, alpha, **options)):
            assert result.coefficients.dtype == dtype
            assert coefficient_error(result.coefficients, exact, X) <= allowed


@given(
    seed=st.integers(0, 2**31),
    shape=st.sampled_from([(30, 8), (9, 8), (7, 12), (7, 90)]),
    offset=st.sampled_from([0, 100]),
    intercept=st.booleans(),
)
def test_rank_is_found_through_rounding(seed, shape, offset, intercept):
    """Columns computed from other columns count as collinear, and give the minimum norm."""
    rng, (n, p) = np.random.default_rng(seed), shape
    base = rng.normal(size=(n, 4)) + offset
    X, y = np.c_[base, base @ rng.normal(size=(4, p - 4))], rng.normal(size=n)
    result = rx.fit(X, y, 0, fit_intercept=intercept)
    assert result.edf == pytest.approx(4 + intercept)
    expected = np.linalg.pinv(X - intercept * X.mean(axis=0), 1e-9) @ y
    assert coefficient_error(result.coefficients, expected, X) < 1e-8


@pytest.mark.parametrize("shape", [(90, 40), (30, 45), (5, 45)])
def test_one_path_serves_forty_decades_of_alpha(xp64, shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape)
    y = X @ rng.normal(size=shape[1]) + rng.normal(size=shape[0])
    X *= 10 ** rng.uniform(-6, 9, shape[1])
    alphas = [1e-20, 1, 1e20]
    slopes = xp64.host(rx.path(xp64(X), xp64(y), alphas).coefficients)
    for alpha, actual in zip(alphas, slopes, strict=True):
        assert coefficient_error(actual, Exact(X, y, alpha).coef[1:], X) < 1e-10


@pytest.mark.parametrize("shape", [(60, 8), (8, 12)])
def test_columns_that_lean_on_an_unpenalised_one(xp64, shape):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=shape) + 2 * rng.normal(size=(shape[0], 1))) * np.logspace(
        0, 2.2, shape[1]
    )
    y, factor = rng.normal(size=shape[0]), np.arange(shape[1]) != 2
    slopes = xp64.host(rx.path(xp64(X), xp64(y), [1.0], penalty_factor=factor).coefficients)[0]
    assert coefficient_error(slopes, Exact(X, y, 1.0, penalty_factor=factor).coef[1:], X) < 1e-10


@pytest.mark.parametrize("correlation", [0.5, 0.9, 0.95, 0.97, 0.99])
@pytest.mark.parametrize("p", [2, 5, 40])
def test_float32_with_repeated_values(xp, correlation, p):
    """Equal values round the same way every time, so their errors add up instead of cancelling."""
    rng = np.random.default_rng(p)
    common = rng.random((100_000, 1)) < 0.3
    X = np.where(
        rng.random((100_000, p)) < correlation**0.5, common, rng.random((100_000, p)) < 0.3
    )
    y = (X[:, 0] ^ (rng.random(100_000) < 0.1)).astype(np.float32)
    X = X.astype(np.float32) * np.float32(1.1)
    exact = qr_solve(X, y, 1.0, np.ones(len(y)), np.ones(p))
    slopes = xp.host(rx.fit(xp(X, np.float32), xp(y, np.float32)).coefficients)
    assert coefficient_error(slopes, exact, X) < 1e-4


@pytest.mark.parametrize(("dtype", "noise"), [(np.float32, 1e-2), (np.float64, 1e-7)])
def test_mse_survives_an_r_squared_near_one(dtype, noise):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 4)).astype(dtype)
    y = (X @ [1, 2, 3, 4] + noise * rng.normal(size=50)).astype(dtype)
    tolerance = 1e-4 if dtype == np.float32 else 1e-8
    assert rx.path(X, y, [1e-9]).mse[0] == pytest.approx(Exact(X, y, 1e-9).mse, rel=tolerance)


def test_a_sample_that_misses_the_mean_is_harmless():
    """Large data is centred on a sample of rows. Here those rows are all unlike the rest."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(128 * 400, 3)) + 1e4
    X[::400] = rng.normal(size=(128, 3)) * 1e-3
    y = X @ [1, -1, 0.5] + rng.normal(size=len(X))
    exact = qr_solve(X, y, 1.0, np.ones(len(y)), np.ones(3))
    assert coefficient_error(rx.fit(X, y).coefficients, exact, X) < 1e-8


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_float32_beyond_the_range_of_its_squares(scale):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(30, 2)) * [scale, 1]).astype(np.float32)
    y = rng.normal(size=30).astype(np.float32)
    assert (
        coefficient_error(
            rx.fit(X, y, 0).coefficients, qr_solve(X, y, 0, np.ones(30), np.ones(2)), X
        )
        < 1e-4
    )


def correlated(kind, n, p, rng):
    """float32 columns whose Gram matrix the bound on rounding cannot vouch for."""
    if kind == "binary":
        own, common = rng.random((n, p)) < 0.3, rng.random((n, 1)) < 0.3
        return np.float32(1.1) * np.where(rng.random((n, p)) < 0.9, common, own)
    X = rng.normal(size=(n, p))
    if kind == "common":
        X += 1.5 * rng.normal(size=(n, 1))
    else:
        X[:, 1] = X[:, 0] + 0.15 * X[:, 1]
    return ((X + 50 * (kind == "pair")) * 10 ** rng.uniform(-3, 3, p)).astype(np.float32)


@pytest.mark.parametrize(
    ("kind", "noise", "weighted"),
    [("common", 1, False), ("common", 1e-5, False), ("pair", 1, True), ("binary", 1, False)],
)
@pytest.mark.filterwarnings("ignore::ridge_xp.GridEdgeWarning")
def test_correlated_float32_keeps_the_promise(xp64, kind, noise, weighted):
    rng, (n, p), alphas = np.random.default_rng(0), (14_000, 140), [1e-3, 1e3, 1e9]
    X = correlated(kind, n, p, rng)
    y = (X @ (rng.normal(size=p) / X.std(axis=0)) / 12 + noise * rng.normal(size=n)).astype("f")
    w = rng.uniform(0.1, 2, n).astype("f") if weighted else None
    data, options = (xp64(X, "f"), xp64(y, "f")), {"sample_weight": xp64(w, "f")}
    path = rx.path(*data, alphas, **options)
    exact = rx.path(X.astype(float), y.astype(float), alphas, sample_weight=w)
    for alpha, slopes in zip(alphas, xp64.host(path.coefficients), strict=True):
        expected = qr_solve(X, y, alpha, np.ones(n) if w is None else w.astype(float), np.ones(p))
        assert coefficient_error(slopes, expected, X) < 1e-4
    np.testing.assert_allclose(xp64.host(path.standard_errors()), exact.standard_errors(), 1e-4)
    for cv in ("loo", 3):
        scores = rx.select(X.astype(float), y.astype(float), alphas, cv=cv, sample_weight=w).scores
        actual = xp64.host(rx.select(*data, alphas, cv=cv, **options).scores)
        np.testing.assert_allclose(actual, scores, 1e-4)


@pytest.mark.parametrize(
    "kind", ["plain", "weighted", "no intercept", "twin rows", "units", "tiny", "huge"]
)
def test_wide_float32_keeps_the_promise(xp64, kind):
    rng, (n, p) = np.random.default_rng(0), (260, 4000)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1)) + 3
    X[1] = X[0] + 1e-4 * X[1] if kind == "twin rows" else X[1]
    scale = {"tiny": 1e-24, "huge": 1e24}.get(kind, 1.0)
    X *= scale * 10 ** rng.uniform(-4, 4, p) if kind == "units" else scale
    X, y, alpha = X.astype("f"), rng.normal(size=n).astype("f"), 1e-3 * scale**2
    w = rng.uniform(0, 9, n).astype("f") * (np.arange(n) > 4) if kind == "weighted" else None
    options = {"fit_intercept": kind != "no intercept", "standardize": kind == "weighted"}
    exact = rx.fit(
        X.astype(float), y.astype(float), alpha, sample_weight=w, solver="svd", **options
    )
    result = rx.fit(xp64(X, "f"), xp64(y, "f"), alpha, sample_weight=xp64(w, "f"), **options)
    assert (
        coefficient_error(xp64.host(result.coefficients), exact.coefficients, X.astype(float))
        < 1e-4
    )
    xp64.close(result.edf, exact.edf, 1e-6)


@pytest.mark.parametrize("alpha", [1e-9, 1, 1e9])
def test_many_targets_of_ill_conditioned_columns(xp64, alpha):
    rng, (n, p) = np.random.default_rng(0), (60, 6)
    X = rng.normal(size=(n, p)) * np.logspace(0, -2.5, p) @ np.linalg.qr(rng.normal(size=(p, p)))[0]
    Y = X @ X[:20].T + np.logspace(-9, 1, 20) * rng.normal(size=(n, 20))
    slopes = xp64.host(rx.fit(xp64(X), xp64(Y), alpha).coefficients)
    for j in (0, 10, 19):
        assert coefficient_error(slopes[j], Exact(X, Y[:, j], alpha).coef[1:], X) < 1e-9


@pytest.mark.parametrize("seed", range(12))
def test_dependent_columns_in_very_different_units(seed):
    rng, n = np.random.default_rng(seed), 20 if seed % 3 else 6
    X = rng.integers(-64, 64, (n, 7)) / 32
    y = X @ rng.normal(size=7) + rng.normal(size=n)
    X[:, 3], X[:, 5] = X[:, 0], X[:, 1] - X[:, 2] * (seed % 2)
    X *= 2.0 ** rng.integers(-22, 23, 7)
    expected = Exact(X, y, 0).coef[1:]
    assert coefficient_error(rx.fit(X, y, 0).coefficients, expected, X) <= 1e-8
