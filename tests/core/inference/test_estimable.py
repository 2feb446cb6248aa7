"""No test or interval for what the data cannot estimate."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from samples import X, y
from scipy import sparse

import ridge_xp as rx

COPIED = X[:, [0, 1, 2, 2]]


@pytest.mark.parametrize("alpha", [0, 1])
def test_a_copied_column(xp, alpha):
    result = rx.fit(xp(COPIED), xp(y), alpha)
    xp.close(result.p_values(), [0.5285103, 0.9521006, np.nan, np.nan], 1e-6)
    assert np.isnan(xp.host(result.confidence_intervals())[2:]).all()
    assert np.isfinite(xp.host(result.standard_errors())).all()
    assert np.isnan(xp.host(result.wald_test("x2").p_value))
    plain = sm.OLS(y, sm.add_constant(X)).fit()
    xp.close(result.wald_test([0, 0, 1, 1]).p_value, plain.pvalues[3], 10 * xp.tolerance)
    xp.close(result.wald_test(["x2", "x3"]).p_value, plain.pvalues[3], 10 * xp.tolerance)
    bounds = xp.host(result.predict_interval(xp([[1, 2, 3, 3], [1, 2, 3, 4]])))
    np.testing.assert_array_equal(np.isnan(bounds), [[False] * 2, [True] * 2])
    assert "No test of x2, x3: not estimable" in result.summary()


@pytest.mark.parametrize("method", ["auto", "textbook", "posterior", "mixed"])
@pytest.mark.parametrize("value", [0, 0.1])
def test_a_constant_column(method, value):
    result = rx.fit(np.c_[X, np.full(8, value)], y)
    expected = [*rx.fit(X, y).p_values(True, method=method), np.nan]
    # The intercept shares its column with any other constant.
    expected[0] = np.nan if value else expected[0]
    np.testing.assert_allclose(result.p_values(True, method=method), expected, rtol=1e-6)
    assert "No test of x3: the column is constant" in result.summary(method=method)
    assert np.isfinite(result.predict_interval(np.float32([[1, 2, 3, value]]))).all()


@given(
    seed=st.integers(0, 2**31),
    units=st.sampled_from([0, 6]),
    offset=st.sampled_from([0, 100]),
    share=st.sampled_from([1, 1e-3]),
    near=st.sampled_from([1, 1e-4]),
    hold=st.sampled_from([np.asarray, sparse.csr_array]),
)
def test_only_the_columns_in_a_dependence_lose_their_tests(seed, units, offset, share, near, hold):
    rng = np.random.default_rng(seed)
    base = rng.normal(size=(40, 5))
    base[:, 4] = base[:, 3] + near * base[:, 4]
    base += offset
    dummies = np.eye(3)[np.arange(40) % 3]
    design = np.c_[base, base[:, 0] + share * base[:, 1], dummies] * 10 ** rng.uniform(
        -units, units, 9
    )
    target = rng.normal(size=40)
    result = rx.fit(hold(design), target, 1.0)
    found = result.p_values(True)
    np.testing.assert_array_equal(np.flatnonzero(~np.isnan(found)), [3, 4, 5])
    expected = sm.OLS(target, np.c_[base - offset, dummies]).fit().pvalues[2:5]
    # In such units the solution of least penalty has huge terms that cancel.
    np.testing.assert_allclose(found[3:6], expected, rtol=1e-2 if units and near < 1 else 1e-5)
    assert np.isfinite(result.predict_interval(design)).all()


def test_levels_of_intervals():
    result = rx.fit(X, y)
    np.testing.assert_allclose(
        result.confidence_intervals(level=0.9), result.confidence_intervals(0.1)
    )
    assert "[0.05" in result.summary(level=0.9)
    with pytest.raises(ValueError, match=r"pass level=0\.95"):
        result.confidence_intervals(0.95)
    with pytest.raises(TypeError, match="pass one"):
        result.confidence_intervals(0.05, level=0.95)


@pytest.mark.parametrize("cov_type", ["classic", "HC3", "cluster"])
def test_true_zeros_are_not_rejected_where_y_is_fitted_exactly(cov_type):
    groups = np.arange(200) // 10
    options = {"cov_type": cov_type} | ({"clusters": groups} if cov_type == "cluster" else {})
    for rng in map(np.random.default_rng, range(10)):
        design = np.c_[rng.normal(size=(200, 2)), np.eye(20)[groups]]
        result = rx.fit(design, rng.normal(size=20)[groups], **options)
        assert result.p_values()[:2].tolist() == [1, 1]
        assert result.wald_test(["x0", "x1"]).p_value == 1
