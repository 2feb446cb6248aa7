"""Mixed-model and adjusted tests, against fits in which the tested coefficient has no penalty."""

import jax
import numpy as np
import pytest
from oracle import Exact, real
from samples import SHAPES, on, problem
from scipy import sparse, stats

import ridge_xp as rx


def noisy(shape, noise=3.0):
    """With enough noise that REML has its minimum between the limits."""
    X, Y, options = problem(shape)
    return X, Y + np.float32(noise * np.random.default_rng(5).normal(size=Y.shape)), options


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("noise", [0, 3, 300])
def test_mixed(xp, shape, noise):
    X, Y, options = noisy(shape, noise)
    result = rx.path(xp(X), xp(Y), [0.1, 3.0], **on(xp, options))
    for j, y in enumerate(Y.T):
        centres, scales, df = Exact(X, y, 1.0, **options).mixed()
        tolerance = 1e-5 if xp.has_float64 else 5e-3
        xp.close(result.t_statistics(True, method="mixed")[1, j, :], centres / scales, tolerance)
        expected = 2 * stats.t.sf(np.abs(centres / scales), df)
        xp.close(result.p_values(True, method="mixed")[0, j, :], expected, tolerance)


@pytest.mark.parametrize("shape", ["weighted", "weighted-wide"])
def test_adjusted(xp, shape):
    X, Y, options = noisy(shape)
    options["penalty_factor"][3] = 0
    result, exact = rx.fit(xp(X), xp(Y), **on(xp, options)), Exact(X, Y[:, 1], 1.0, **options)
    centres, scales, df = exact.mixed()
    df = np.full(len(centres), df)
    for j in (2, 4):
        (centres[j], scales[j]), df[j] = exact.adjusted(j), df[j] - 1
    tolerance = 5e-3 if xp.has_float64 else 2e-2
    xp.close(result.t_statistics(True, method="adjusted")[1, :], centres / scales, tolerance)
    expected = 2 * stats.t.sf(np.abs(centres / scales), df)
    xp.close(result.p_values(True, method="adjusted")[1, :], expected, tolerance)


@pytest.mark.parametrize("shape", ["wide", "weighted-wide"])
def test_a_joint_test_of_one_coefficient_is_its_own_test(xp, shape):
    X, Y, options = noisy(shape)
    result = rx.fit(xp(X), xp(Y), **on(xp, options))
    expected = xp.host(result.p_values(True))
    for j in (0, 1, 2):
        found = result.wald_test(3 * np.eye(X.shape[1] + 1)[j]).p_value
        xp.close(found, expected[:, j], 1e-6 if xp.has_float64 else 2e-2)


@pytest.mark.parametrize("tested", [[1, 3, 4], [0, 2, 5]])
def test_a_mixed_joint_test_frees_what_it_tests(xp64, tested):
    X, Y, options = noisy("weighted-wide")
    exact, rng = Exact(X, Y[:, 0], 1.0, **options), np.random.default_rng(0)
    alpha, f = exact.reml_alpha(), real(exact.f)
    noise, df = exact.bayes(alpha)[2:]
    f[tested] = 0
    coef, inverse, *_ = exact.bayes(alpha, f=f)
    mix, value = rng.normal(size=(3, 3)), np.array([0.5, 0, -1])
    gap = coef[tested] - value
    expected = gap @ np.linalg.solve(inverse[np.ix_(tested, tested)], gap) / (3 * noise)
    result = rx.fit(xp64(X), xp64(Y[:, 0]), **on(xp64, options))
    test = result.wald_test(mix @ np.eye(len(f))[tested], mix @ value, method="mixed")
    xp64.close(test.statistic, expected, 1e-5)
    xp64.close(test.p_value, stats.f.sf(expected, 3, df), 1e-5)


def test_sources_and_small_blocks_agree(small_blocks):
    X, Y, options = noisy("weighted-wide")
    weight = options.pop("sample_weight")
    results = [
        rx.fit(X, Y, sample_weight=weight, **options),
        rx.fit(sparse.csr_array(X), Y, sample_weight=weight, **options),
        rx.fit(rx.moments(X, Y, sample_weight=weight), **options),
    ]
    first, *rest = (
        [x.p_values(), x.predict_interval(X), x.wald_test("x2").p_value] for x in results
    )
    for found in rest:
        for a, b in zip(found, first, strict=True):
            np.testing.assert_allclose(a, b, rtol=1e-5)


@pytest.mark.parametrize("method", ["mixed", "adjusted", "posterior"])
def test_t_statistics_have_a_gradient(method):
    X, Y, options = noisy("weighted-wide")
    step = np.random.default_rng(0).normal(size=X.shape)

    def total(X):
        return rx.fit(X, Y[:, 1], **options).t_statistics(method=method).sum()

    with jax.enable_x64(True):
        found = jax.jit(lambda X: jax.jvp(total, (X,), (step,))[1])(X)
    assert found == pytest.approx((total(X + 1e-5 * step) - total(X - 1e-5 * step)) / 2e-5, 1e-3)


@pytest.mark.parametrize("options", [{"cov_type": "HC3"}, {"error_cov": np.ones(10)}], ids=str)
def test_wide_tests_refuse_a_robust_covariance(options):
    X, Y, _ = problem("wide")
    result = rx.fit(X, Y[:, 0], **options)
    for ask in (
        result.p_values,
        lambda: result.wald_test("x0"),
        lambda: result.predict_interval(X),
    ):
        with pytest.raises(ValueError, match="fit with cov_type='classic'"):
            ask()
    assert "No tests" in result.summary()
    assert "p-value" not in result.summary()
    assert result.coef_table()["p_value"].isna().all()
    with pytest.raises(ValueError, match="cannot honour"):
        rx.fit(X[:, :3], Y, **options).p_values(method="posterior")


def test_the_summary_names_no_covariance_that_its_tests_ignore():
    X, Y, _ = problem("wide")
    summary = rx.fit(X, Y[:, 0], sigma2=2.0).summary()
    assert "known sigma2" not in summary
    assert "normal draws" in summary


def test_constant_columns_and_targets_in_wide_data():
    X, Y, _ = noisy("wide")
    plain = rx.fit(X, Y[:, 0]).p_values()
    found = rx.fit(np.c_[X, np.full(10, 7.0)], np.c_[Y[:, 0], np.ones(10)])
    np.testing.assert_allclose(found.p_values()[0], [*plain, np.nan], rtol=1e-6)
    np.testing.assert_array_equal(found.p_values()[1, :-1], 1)
    assert np.isfinite(found.predict_interval(np.c_[X, np.zeros(10)])).all()
    copied = rx.fit(np.c_[X[:, 0], X], Y[:, 0], penalty_factor=np.arange(15) > 1).p_values()
    np.testing.assert_array_equal(np.isnan(copied), np.arange(15) < 2)


def genotypes():
    rng = np.random.RandomState(0)
    X = rng.binomial(2, 0.3, (60, 150))
    return X, X @ rng.normal(scale=0.15, size=150) + rng.normal(size=60)


# From glimix-core 3.1.14: `LMM(restricted=True)` on the centred genotypes, then `fast_scan`.
GLIMIX_COEFFICIENT, GLIMIX_NOISE = 0.014843628293369339, 0.9730654324130651
GLIMIX_EFFECTS = [-0.3300187449719799, -0.0593741447631854, 0.3217929941622656, 0.2343614268907317]
GLIMIX_ERRORS = np.array([0.31241387, 0.26242818, 0.31455462, 0.31022441])


def test_mixed_estimates_match_glimix():
    """Its scan also leaves the tested column among the random ones, which adds that variance."""
    table = rx.fit(*genotypes()).coef_table()[1:5]
    np.testing.assert_allclose(table.estimate, GLIMIX_EFFECTS, rtol=1e-5)
    variances = table.estimate_std_error**2 + GLIMIX_COEFFICIENT
    np.testing.assert_allclose(variances, GLIMIX_ERRORS**2, rtol=1e-4)


def test_variance_components_match_glimix(xp):
    X, y = genotypes()
    alphas = GLIMIX_NOISE / GLIMIX_COEFFICIENT * np.array([0.5, 1, 2])
    found = rx.select(xp(1.0 * X), xp(y), alphas, cv="reml").variance_components
    explained = GLIMIX_COEFFICIENT * X.var(axis=0, ddof=1).sum()
    expected = GLIMIX_NOISE, GLIMIX_COEFFICIENT, explained / (explained + GLIMIX_NOISE)
    for actual, value in zip(found, expected, strict=True):
        xp.close(actual, value, max(xp.tolerance, 1e-5))


def test_variance_components_by_target_need_reml():
    X, y = genotypes()
    both = rx.select(X, np.c_[y, 3 * y], cv="reml", alpha_per_target=True).variance_components
    alone = rx.select(X, y, cv="reml").variance_components
    np.testing.assert_allclose(both, np.array(alone)[:, None] * [[1, 9], [1, 9], [1, 1]])
    with pytest.raises(ValueError, match='pass cv="reml"'):
        _ = rx.select(X, y).variance_components


def one_effect():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 60))
    return X, X[:, 0] + rng.normal(size=40)


def test_copies_in_wide_data_are_tested_only_together(xp):
    X, y = one_effect()
    result = rx.fit(xp(np.c_[X, -2 * X[:, 0]]), xp(y))
    assert np.flatnonzero(np.isnan(xp.host(result.p_values()))).tolist() == [0, 60]
    for text in ("x0 = 0", "2 * x0 + x60 = 0"):
        assert np.isnan(xp.host(result.wald_test(text).p_value))
    assert xp.host(result.wald_test("x0 - 2 * x60 = 0").p_value) < 1e-4
    assert np.isfinite(xp.host(result.predict_interval(xp(np.eye(61)[:1])))).all()


def test_a_combination_that_the_data_says_nothing_about_is_not_tested():
    X, y = one_effect()
    result = rx.fit(np.c_[X, X[:, 1] + X[:, 2]], y)
    assert np.isnan(result.wald_test("x1 + x2 - x60 = 0").p_value)
    assert result.wald_test(["x1", "x2", "x60"]).df[0] == 2


@pytest.mark.parametrize("method", ["mixed", "adjusted", "textbook"])
def test_a_column_that_the_unpenalised_ones_absorb_is_not_tested(method):
    X, y = one_effect()
    result = rx.fit(np.c_[X, X[:, 0] + X[:, 1]], y, penalty_factor=np.arange(61) > 1)
    assert np.flatnonzero(np.isnan(result.p_values(method=method))).tolist() == [60]
    assert np.isnan(result.wald_test("x60 = 0").p_value)
    assert "No test of x60" in result.summary()
