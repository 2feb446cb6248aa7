"""The classic formulas print no test that too few clusters or periods stand behind."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ridge_xp as rx

FIRM, YEAR = np.divmod(np.arange(240), 8)
rng = np.random.default_rng(0)
X, y = rng.normal(size=(240, 8)), rng.normal(size=240)
TREATED = np.c_[X[:, :2], (FIRM == 3) & (YEAR > 3)]


@pytest.mark.parametrize("absorb", [None, [FIRM], [FIRM, YEAR]])
@pytest.mark.parametrize("clusters", [FIRM, FIRM // 15, [YEAR, FIRM]], ids=["30", "2", "two-way"])
def test_one_treated_cluster_has_no_test(xp, absorb, clusters):
    fit = rx.fit(xp(TREATED), xp(y), absorb=absorb, cov_type="CR1", clusters=clusters)
    assert np.isnan(xp.host(fit.p_values())).tolist() == [False, False, True]
    assert "No test of x2: not estimable if one of the clusters" in str(fit.summary())


def test_a_lone_column_and_one_treated_period():
    alone = rx.fit(TREATED[:, 2:], y, absorb=FIRM, cov_type="CR1", clusters=FIRM)
    assert np.isnan(alone.p_values()).all()
    Z = np.c_[X[:, :2], (YEAR == 3) & (FIRM > 9)]
    for absorb in (None, [FIRM, YEAR]):
        fit = rx.fit(Z, y, absorb=absorb, cov_type="HAC", time=YEAR, max_lag=1)
        assert np.isnan(fit.p_values()).tolist() == [False, False, True]


def test_batches_have_no_test_either():
    batches = [{"X": TREATED[i::2], "y": y[i::2], "clusters": FIRM[i::2]} for i in range(2)]
    fit = rx.fit(lambda: iter(batches), cov_type="CR1")
    assert np.isnan(fit.p_values()).tolist() == [False, False, True]


@settings(max_examples=30)
@given(st.integers(0, 2**32), st.integers(2, 30), st.integers(0, 2))
def test_a_slope_is_tested_if_it_is_estimable_without_each_cluster(seed, count, n_sets):
    rng = np.random.default_rng(seed)
    clusters, weight = FIRM % count, rng.choice([0, 1, 1, 1, 2], 240)
    some = [np.isin(clusters, rng.choice(count, rng.integers(1, 4))) for _ in range(4)]
    Z, sets = X[:, :4] * np.transpose(some), [FIRM, YEAR][:n_sets]
    D = np.hstack([np.ones((240, 1)), *(x[:, None] == np.unique(x) for x in sets)])
    expected, rank = np.zeros(4, bool), np.linalg.matrix_rank
    for label in range(count):
        own = np.c_[Z, D][(clusters != label) & (weight > 0)]
        expected |= [rank(np.delete(own, j, axis=1)) == rank(own) for j in range(4)]
    options = {"absorb": sets or None, "sample_weight": weight, "clusters": clusters}
    found = rx.fit(Z, y, cov_type="CR1", **options).p_values()
    assert np.isnan(found).tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("options", "most"),
    [
        ({"cov_type": "CR1", "clusters": YEAR}, 3),
        ({"cov_type": "CR1", "clusters": FIRM}, 6),
        ({"cov_type": "HAC", "time": YEAR, "max_lag": 2}, 2),
        ({"cov_type": "HAC", "max_lag": 20}, 4),
    ],
)
def test_a_joint_test_needs_enough_clusters_or_periods(options, most):
    fit = rx.fit(X, y, **options)
    assert 0 < fit.wald_test(np.eye(most, 8)).p_value < 1
    with pytest.raises(ValueError, match="too few clusters or periods"):
        fit.wald_test(np.eye(most + 1, 8))
    assert "No overall test" in str(fit.summary())


@pytest.mark.full
@pytest.mark.parametrize("absorb", [None, [FIRM, YEAR]])
def test_under_jit(absorb):
    jax = pytest.importorskip("jax")

    def p_values(X):
        return rx.fit(X, y, absorb=absorb, cov_type="CR1", clusters=FIRM).p_values()

    with jax.enable_x64():
        traced = jax.jit(p_values)
        np.testing.assert_allclose(traced(X[:, :3]), p_values(X[:, :3]), rtol=1e-8)
        assert np.isnan(traced(TREATED)[2])
