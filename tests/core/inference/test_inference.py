"""Covariances, tests and intervals against the definitions and against statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from oracle import Exact, real
from samples import SHAPES, basic, on, problem

import ridge_xp as rx


def error_options(kind, n):
    if kind == "error_cov":
        return {"error_cov": 0.5 ** np.abs(np.subtract.outer(np.arange(n), np.arange(n)))}
    return {
        "sigma2": {"sigma2": 2.0},
        "variances": {"error_cov": 1.0 + np.arange(n) % 3},
        "cluster": {"cov_type": "CR1", "clusters": np.arange(n) * 5 % 7},
        "HAC": {"cov_type": "HAC", "max_lag": 3},
    }.get(kind, {"cov_type": kind})


KINDS = [
    "classic",
    "sigma2",
    "HC0",
    "HC1",
    "HC2",
    "HC3",
    "cluster",
    "HAC",
    "error_cov",
    "variances",
]


def check_method(xp, result, exact, method, new, errors):
    t, p, bounds = exact.test(method, level=0.9, **errors)
    xp.close(result.t_statistics(True, method=method)[1, 0, :], t)
    xp.close(result.p_values(True, method=method)[1, 0, :], p, 10 * xp.tolerance)
    xp.close(result.confidence_intervals(0.1, True, method=method)[1, 0, ...], bounds)
    weight = np.array([1, 2, 0.5])
    mean = result.predict_interval(xp(new), kind="mean", method=method)
    xp.close(mean[1, :, 0, :], exact.test(method, new, **errors)[2])
    future = result.predict_interval(xp(new), 0.8, method=method, sample_weight=xp(weight))
    xp.close(future[1, :, 0, :], exact.test(method, new, 0.8, weight, **errors)[2])


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", KINDS)
def test_every_covariance_feeds_everything(xp, shape, kind):
    if xp.name.startswith("jax") and "weighted" not in shape and kind != "classic":
        pytest.skip("the weighted shapes run the same code, and each shape compiles again")
    X, Y, options = problem(shape)
    errors, new = error_options(kind, len(X)), problem(shape, 1)[0][:3]
    result = rx.path(xp(X), xp(Y), [0.1, 3.0], **on(xp, options | errors))
    exact = Exact(X, Y[:, 0], 3.0, **options)
    covariance, points = exact.covariance(**errors), real(exact.design(new))
    xp.close(result.covariance_matrix(True)[1, 0, ...], covariance)
    xp.close(result.standard_errors(True)[1, 0, :], np.sqrt(np.diag(covariance)))
    variance = np.einsum("ij,jk,ik->i", points, covariance, points)
    xp.close(result.predict_variance(xp(new))[1, :, 0], variance)
    noise = errors.get("sigma2", exact.mse) / real(exact.w).mean()
    xp.close(result.predict_variance(xp(new), "observation")[1, :, 0], variance + noise)
    for method in ["textbook"] if "wide" in shape else ["textbook", "debiased"]:
        check_method(xp, result, exact, method, new, errors)


@pytest.mark.parametrize("shape", SHAPES)
def test_posterior(xp, shape):
    X, Y, options = problem(shape)
    result = rx.path(xp(X), xp(Y), [0.1, 3.0], **on(xp, options))
    exact = Exact(X, Y[:, 0], 3.0, **options)
    xp.tolerance = max(xp.tolerance, 1e-4)  # That of the quadrature over alpha.
    check_method(xp, result, exact, "posterior", problem(shape, 1)[0][:3], {})


@pytest.mark.parametrize("shape", ["weighted", "weighted-wide"])
@pytest.mark.parametrize("kind", KINDS)
def test_blocks_batches_and_own_alphas(small_blocks, shape, kind):
    X, Y, options = problem(shape)
    errors = error_options(kind, len(X))
    result = rx.path(X, Y, [[1, 2], [3, 4]], fit_intercept=False, **options, **errors)
    expected = Exact(X, Y[:, 1], 4, fit_intercept=False, **options).covariance(**errors)
    for actual in (result.covariance_matrix()[1, 1], result[1].target(1).covariance_matrix()):
        np.testing.assert_allclose(actual, expected, atol=1e-10 * expected.max())


@pytest.mark.parametrize(
    ("n", "options", "for_coefficients", "for_points"),
    [
        (10, {}, "debiased", "debiased"),
        (9, {}, "debiased", "posterior"),
        (9, {"sigma2": 1.0}, "debiased", "debiased"),
        (9, {"cov_type": "HC3"}, "debiased", "debiased"),
        (5, {}, "mixed", "posterior"),
    ],
)
def test_what_auto_chooses(n, options, for_coefficients, for_points):
    X, Y, _ = problem("tall")
    result = rx.fit(X[:n], Y[:n, 0], **options)
    np.testing.assert_array_equal(result.p_values(), result.p_values(method=for_coefficients))
    chosen = result.predict_interval(X, method=for_points)
    np.testing.assert_array_equal(result.predict_interval(X), chosen)
    assert for_coefficients in result.summary()


@pytest.mark.parametrize("kind", ["classic", "HC2", "HC3"])
@pytest.mark.parametrize("factor", [0, 1])
def test_dummies_with_a_category_seen_once(xp, kind, factor):
    X, Y, _ = problem("tall")
    design = np.c_[X[:, :1], np.eye(3)[np.r_[2, np.arange(23) % 2]]]
    options = {"penalty_factor": [1, factor, factor, factor]}
    result = rx.fit(xp(design), xp(Y[:, 0]), 2.0, cov_type=kind, **options)
    exact = Exact(design, Y[:, 0], 2.0, **options)
    xp.close(result.covariance_matrix(True), exact.covariance(kind))
    expected = exact.test("debiased", cov_type=kind)[0]
    xp.close(result.t_statistics(True), [np.nan, expected[1], *[np.nan] * 3])


def test_an_outlier_in_float32_keeps_its_leverage(xp64):
    X, Y, _ = problem("tall")
    X[0, 0] = 3000
    data, exact = (xp64(X, np.float32), xp64(Y[:, 0], np.float32)), Exact(X, Y[:, 0], 1.0)
    errors = xp64.host(rx.fit(*data, cov_type="HC3").standard_errors(True))
    np.testing.assert_allclose(errors, np.sqrt(np.diag(exact.covariance("HC3"))), rtol=1e-4)
    loo = np.mean(real(exact.e / (1 - np.diag(exact.H))) ** 2)
    xp64.close(rx.select(*data, [1.0]).scores, [loo], 1e-4)


@pytest.mark.parametrize("shape", SHAPES)
def test_leverage_and_bias(xp, shape):
    X, Y, options = problem(shape)
    result = rx.fit(xp(X), xp(Y[:, 0]), 3.0, **on(xp, options))
    exact, beta = Exact(X, Y[:, 0], 3.0, **options), np.linspace(-1, 2, X.shape[1])
    leverage = np.zeros(len(X))
    leverage[exact.used] = real(np.diag(exact.H))
    xp.close(result.leverage(xp(X), sample_weight=xp(options.get("sample_weight"))), leverage)
    new = exact.design(X + 1)
    xp.close(result.leverage(xp(X + 1)), real(np.diag(new @ exact.inverse @ new.T)))
    xp.close(result.bias(beta, True), real(-exact.inverse @ (exact.penalty * np.r_[5, beta])))


def test_leverage_near_interpolation():
    X, Y, _ = problem("wide")
    np.testing.assert_allclose(rx.path(X, Y[:, 0], [0, 1e-16, 1e-12]).leverage(X), 1, rtol=1e-9)


@pytest.mark.parametrize("kind", ["classic", "HC3", "cluster", "HAC"])
def test_wald_tests_match_statsmodels(xp, kind):
    X, y = basic()
    errors = error_options(kind, 100)
    extra = {"cluster": {"groups": errors.get("clusters")}, "HAC": {"maxlags": 3}}.get(kind)
    theirs = sm.OLS(y, sm.add_constant(X)).fit(
        cov_type=kind.replace("classic", "nonrobust"), cov_kwds=extra, use_t=True
    )
    result = rx.fit(xp(X), xp(y), 50.0, **errors)
    R, value = np.array([[1.0, 0, 0, 0, 1], [0, 0, 2, -1, 0]]), np.array([1.5, 0.0])
    expected = theirs.f_test((np.c_[[0, 0], R], value))
    repeated = result.wald_test(np.r_[R, R[:1] + R[1:]], [*value, 1.5])
    for test in (result.wald_test(R, value), result.wald_test(np.c_[[0, 0], R], value), repeated):
        xp.close(test.statistic, expected.fvalue, 10 * xp.tolerance)
        xp.close(test.p_value, expected.pvalue, 10 * xp.tolerance)
        xp.close(test.df[0], 2)
        xp.close(test.df[1], expected.df_denom)
    xp.close(result.wald_test("x4").p_value, theirs.pvalues[5], 10 * xp.tolerance)
    if kind == "cluster":  # They are too few to test five slopes at once.
        assert "No overall test" in result.summary()
    elif xp.has_float64:
        assert f"{theirs.fvalue:.5g}" in result.summary()


def test_wald_test_of_a_full_set_of_dummies():
    rng = np.random.default_rng(0)
    dummies, x, y = np.eye(4)[np.arange(60) % 4], rng.normal(size=60), rng.normal(size=60)
    expected = sm.OLS(y, np.c_[np.ones(60), x, dummies[:, 1:]]).fit().f_test(np.eye(5)[2:])
    test = rx.fit(np.c_[x, dummies], y).wald_test(["x1", "x2", "x3", "x4"])
    assert test.df == (3, 55)
    assert test.p_value == pytest.approx(expected.pvalue)


def test_wald_test_with_known_noise_is_chi_squared():
    from scipy.stats import chi2

    test = rx.fit(*basic(), sigma2=0.01).wald_test([0, 0, 0, 0, 1])
    assert test.df[1] == np.inf
    assert test.p_value == pytest.approx(chi2.sf(test.statistic, 1))


@pytest.mark.parametrize(
    "relabel",
    [
        lambda g: [f"firm {i}" for i in g],
        lambda g: g * 10**12,
        lambda g: g.astype(np.int8) * 40 - 120,
        lambda g: g / 2,
        lambda g: [(int(i) % 2, int(i)) for i in g],
        lambda g: [[1, "1", 2.5, "b", 3, "c", ()][i] for i in g],
        lambda g: np.datetime64("2020-01-01") + g,
    ],
)
def test_cluster_labels_of_any_type(relabel):
    X, y = basic()
    labels = np.arange(100) * 5 % 7
    expected = rx.fit(X, y, cov_type="cluster", clusters=labels).standard_errors()
    for given in ({"groups": relabel(labels)}, {"clusters": relabel(labels), "groups": labels % 2}):
        np.testing.assert_allclose(
            rx.fit(X, y, cov_type="cluster", **given).standard_errors(), expected
        )


def test_a_cluster_without_weight_does_not_count():
    X, y = basic()
    labels = np.arange(100) // 10
    dropped = rx.fit(X, y, cov_type="cluster", clusters=labels, sample_weight=labels > 0)
    removed = rx.fit(X[10:], y[10:], cov_type="cluster", clusters=labels[10:])
    np.testing.assert_allclose(dropped.confidence_intervals(), removed.confidence_intervals())


@pytest.mark.parametrize("scoring", ["r2", "mse", "correlation", "neg_mean_absolute_error"])
def test_score_targets(xp, small_blocks, scoring):
    from sklearn import metrics

    X, Y, options = problem("weighted")
    result, w = rx.fit(xp(X), xp(Y), 20.0), options["sample_weight"]
    new, truth, _ = problem("tall", 1)
    expected = []
    for a, b in zip(truth.T, xp.host(result.predict(xp(new))).T, strict=True):
        covariance = np.cov(a, b, aweights=w)
        scores = {
            "r2": metrics.r2_score(a, b, sample_weight=w),
            "mse": metrics.mean_squared_error(a, b, sample_weight=w),
            "correlation": covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]),
            "neg_mean_absolute_error": -metrics.mean_absolute_error(a, b, sample_weight=w),
        }
        expected.append(scores[scoring])
    xp.close(result.score_targets(xp(new), xp(truth), scoring, sample_weight=xp(w)), expected)


def test_the_default_method_is_refused_without_the_name_of_another():
    wide = np.random.default_rng(0).normal(size=(12, 31))
    fit = rx.fit(wide[:, 1:], wide[:, 0], cov_type="HC3")
    with pytest.raises(ValueError, match=r"^with no more rows than parameters.*'classic'"):
        fit.predict_interval(wide[:, 1:])
