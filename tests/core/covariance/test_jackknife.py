"""The cluster jackknife against refits, on every kind of data and source."""

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from leave_out import (
    batches,
    clustered,
    degrees_of_freedom,
    errors,
    exact_refit,
    jackknife,
    two_way,
)
from numpy.testing import assert_allclose
from scipy import stats

import ridge_xp as rx
from ridge_xp._backend import Library

UNEQUAL = [1, 2, 3, 30, 5, 80, 7, 7]
MANY = [2] * 2200 + [300, 50]


def fit(X, y, alpha, clusters, **options):
    return rx.fit(X, y, alpha, cov_type="cluster", clusters=clusters, **options)


def weights(labels):
    """Some rows and a whole cluster are dropped."""
    weight = np.random.default_rng(1).uniform(0.5, 2, len(labels))
    weight[::11] = 0
    return weight * (labels != 1)


def test_a_small_problem_has_its_known_answers(xp):
    X = [[1, 2, 0], [2, 1, 1], [3, 4, 0], [4, 3, 2], [5, 7, 1], [6, 5, 3], [7, 9, 1], [8, 6, 4]]
    y = [2, 5, 3, 7, 6, 12, 9, 13]
    result = rx.path(xp(X), xp(y), [0, 1], cov_type="cluster", clusters=np.arange(8) // 2)
    expected = [[0.663917934, 0.429089836, 1.000170611], [0.119136538, 0.179948618, 0.337139032]]
    xp.close(result.standard_errors(), expected)


@pytest.mark.parametrize(("sizes", "p"), [(UNEQUAL, 5), ([3] * 8, 40), ([3] * 8, 21)])
def test_it_is_the_spread_of_the_refits(xp, sizes, p):
    X, y, labels = clustered(sizes, p)
    weight, factor = weights(labels), np.r_[0, np.linspace(0.5, 2, p - 1)]
    result = fit(xp(X), xp(y), 2.0, labels, sample_weight=xp(weight), penalty_factor=factor)
    xp.close(result.covariance_matrix(), jackknife(X, y, 2.0, labels, weight, factor))


@given(
    st.lists(st.integers(1, 12), min_size=2, max_size=7),
    st.integers(1, 20),
    st.sampled_from([1e-3, 1.0, 1e3]),
    st.booleans(),
)
def test_random_designs_match_refits(sizes, p, alpha, dummies):
    X, y, labels = clustered(sizes, p)
    X = np.c_[X, np.eye(len(sizes))[labels]] if dummies else X
    assert_allclose(fit(X, y, alpha, labels).standard_errors(), errors(X, y, alpha, labels), 1e-7)


def test_paths_and_targets_match_single_fits(xp):
    X, y, labels = clustered(UNEQUAL, 3)
    Y, alphas = np.c_[y, y**2, X[:, 1] * y], [0.0, 1.0, 30.0]
    expected = np.array([[errors(X, own, a, labels) for own in Y.T] for a in alphas])
    path = rx.path(xp(X), xp(Y), alphas, cov_type="cluster", clusters=labels)
    xp.close(path.standard_errors(), expected)
    xp.close(fit(xp(X), xp(Y), alphas, labels).standard_errors(), expected[range(3), range(3)])


@pytest.fixture(scope="module")
def many():
    X, y, labels = clustered(MANY, 2)
    weight = weights(labels)
    return X, y, labels, weight, errors(X, y, 50.0, labels, weight)


def test_many_small_clusters_are_right_to_a_thousandth(xp, many):
    X, y, labels, weight, expected = many
    result = fit(xp(X), xp(y), 50.0, labels, sample_weight=xp(weight))
    xp.close(result.standard_errors(), expected, 1e-4)


SOURCES = {
    "sparse": lambda X, **rest: rest | {"X": sp.csr_array(X)},
    "stream": lambda **parts: {"X": batches(len(parts["y"]) // 4, **parts)},
    "dask": lambda X, **rest: rest | {"X": da.from_array(X, (len(X) // 3, -1))},
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("ways", [1, 2])
@pytest.mark.parametrize("cov_type", ["cluster", "CR1"])
@pytest.mark.parametrize(("sizes", "p"), [(UNEQUAL, 4), ([3] * 20, 12), (MANY, 2)])
def test_every_source_gives_the_same_answer(source, ways, cov_type, sizes, p):
    X, y, labels = clustered(sizes, p)
    clusters = labels if ways == 1 else np.c_[labels, np.arange(len(y)) % 7]
    rows = {"X": np.c_[X, labels == 2], "y": y, "clusters": clusters}
    rows["sample_weight"] = weights(labels)
    expected = rx.fit(**rows, cov_type=cov_type)
    result = rx.fit(**SOURCES[source](**rows), cov_type=cov_type)
    assert_allclose(result.standard_errors(), expected.standard_errors(), 1e-8)
    assert_allclose(result.p_values(), expected.p_values(), 1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("outlier", [999, 999_999, 999_999_999])
@pytest.mark.parametrize("size", [2, 9])
@pytest.mark.parametrize("alpha", [0.0, 1.0])
def test_an_outlier_keeps_its_digits(dtype, outlier, size, alpha):
    X, y, labels = clustered([size] * 6, 3)
    X[2, 0] = outlier
    X, y = X.astype(dtype), y.astype(dtype)
    result, expected = fit(X, y, alpha, labels), errors(X, y, alpha, labels, fit=exact_refit)
    tolerance = 1e-4 if dtype == np.float32 else max(1e-8, 1e-15 * outlier)
    assert_allclose(result.standard_errors(), expected, tolerance)
    assert np.isfinite(result.p_values()).all()


@pytest.mark.parametrize(("alpha", "factor"), [(0, 1), (1, 1), (1, 0), (1e-9, 1)])
@pytest.mark.parametrize("outlier", [1, 999_999])
def test_a_dummy_for_each_cluster_leaves_the_other_slopes(xp64, alpha, factor, outlier):
    X, y, labels = clustered([3, 8, 14, 4, 4], 2)
    X, factors = np.c_[X, np.eye(5)[labels]], np.r_[1, 1, [factor] * 5]
    X[2, 0] = outlier
    result = fit(xp64(X), xp64(y), alpha, labels, penalty_factor=factors)
    expected = errors(X, y, alpha + 1e-30, labels, factor=factors + 1e-30, fit=exact_refit)
    assert_allclose(xp64.host(result.standard_errors())[:2], expected[:2], 1e-7)


@pytest.mark.parametrize("seed", range(12))
def test_dummies_beside_ill_conditioned_columns_are_not_taken_for_outliers(seed):
    X, y, labels = clustered([4, 30, 9, 200, 12, 7], 4, seed)
    X[:, 3] = X[:, 2] + 10.0 ** -(seed % 4) * X[:, 3]
    X = X * 10.0 ** (seed % 3 * np.array([0, -1, 1, 1])) + 100 * (seed % 2)
    dummies = np.eye(6)[labels]
    within = np.c_[X, y] - dummies @ np.linalg.lstsq(dummies, np.c_[X, y])[0]
    result = fit(np.c_[X, dummies[:, 1:]], y, 0, labels)
    assert_allclose(
        result.standard_errors()[:4], errors(within[:, :4], within[:, 4], 0, labels), 1e-6
    )


def test_clusters_that_do_not_fit_in_memory_together(monkeypatch):
    X, y, labels = clustered([3, 3, 8, 9, 40, 50] * 2, 2)
    X = np.c_[X, np.eye(12)[labels]]
    X[0, 0] = 99_999
    expected = fit(X, y, 1.0, labels)
    monkeypatch.setattr(Library, "tile_elements", 100)
    monkeypatch.setattr(Library, "block_elements", 512)
    for rows in (
        {"X": X, "y": y, "clusters": labels},
        {"X": batches(50, X=X, y=y, clusters=labels)},
    ):
        result = rx.fit(**rows, cov_type="cluster")
        assert_allclose(result.standard_errors(), expected.standard_errors(), 1e-8)
        assert_allclose(result.p_values(), expected.p_values(), 1e-8)


@pytest.mark.filterwarnings("ignore")
def test_it_matches_pyfixest():
    pf = pytest.importorskip("pyfixest", reason="pyfixest is not installed")
    X, y, labels = clustered(UNEQUAL, 2)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y, "g": labels})
    none = pf.ssc(k_adj=False, G_adj=False)
    theirs = pf.feols("y ~ a + b", frame, vcov={"CRV3": "g"}, ssc=none).se().to_numpy()[1:]
    assert_allclose(fit(X, y, 0, labels).standard_errors(), theirs * np.sqrt(7 / 8), 1e-8)


# Tests of the coefficients


@pytest.mark.parametrize("sizes", [UNEQUAL, MANY])
def test_each_coefficient_has_its_own_degrees_of_freedom(xp, sizes):
    X, y, labels = clustered(sizes, 3)
    result, df = fit(xp(X), xp(y), 0, labels), degrees_of_freedom(X, labels)[1:]
    half = stats.t.ppf(0.975, df) * xp.host(result.standard_errors())
    xp.close(result.confidence_intervals()[:, 1], xp.host(result.coefficients) + half)


@pytest.mark.parametrize("sizes", [UNEQUAL, MANY])
def test_what_one_cluster_alone_informs_is_not_tested(xp64, sizes):
    X, y, labels = clustered(sizes, 3)
    X[:, 1] *= labels == 3
    p_values = xp64.host(fit(xp64(X), xp64(y), 1.0, labels).p_values())
    assert np.isnan(p_values).tolist() == [False, True, False]
    assert np.isnan(fit((labels == 3)[:, None] * 1.0, y, 0, labels == 3).p_values()).all()


# Two ways


@pytest.mark.parametrize("cov_type", ["cluster", "CR1"])
def test_two_ways_add_less_their_intersection(xp, cov_type):
    X, y, first, second = two_way()
    a, b, both = (
        rx.fit(X, y, cov_type=cov_type, clusters=labels).standard_errors() ** 2
        for labels in (first, second, 6 * first + second)
    )
    expected = np.max([a + b - both, a, b], axis=0)
    assert 0 < np.sum(expected == a + b - both) < 4
    result = rx.fit(xp(X), xp(y), cov_type=cov_type, clusters=[first, second])
    xp.close(result.standard_errors() ** 2, expected)
    matrix = xp.host(result.covariance_matrix())
    xp.close(xp(np.diag(matrix)), expected)
    assert np.linalg.eigvalsh(matrix)[0] > 0


def test_a_way_inside_the_other_changes_nothing():
    X, y, first, second = two_way()
    nested = fit(X[:, :1], y, 1.0, [first, 2 * first + second % 2])
    assert_allclose(nested.covariance_matrix(), jackknife(X[:, :1], y, 1.0, first))


FORMS = {
    "pandas": lambda a, b: pd.DataFrame({"a": a, "b": b}),
    "polars": lambda a, b: pl.DataFrame({"a": a, "b": b}),
    "index": lambda a, b: pd.MultiIndex.from_arrays([a, b]),
    "series": lambda a, b: (pd.Series(a), pd.Series(b)),
    "lists": lambda a, b: [b.tolist(), a.tolist()],
    "rows": lambda a, b: [[*pair] for pair in zip(a, b, strict=True)],
}


@pytest.mark.parametrize("form", FORMS)
def test_two_ways_in_any_form(form):
    X, y, first, second = two_way()
    expected = fit(X, y, 1.0, np.c_[first, second]).p_values()
    clusters = FORMS[form](first, np.array([*"uvwxyz"])[second])
    assert_allclose(fit(X, y, 1.0, clusters).p_values(), expected)
    assert_allclose(fit(da.from_array(X, (50, -1)), y, 1.0, clusters).p_values(), expected)


def test_bad_ways_are_refused():
    X, y, first, second = two_way()
    with pytest.raises(ValueError, match="clusters has 3 columns"):
        fit(X, y, 1.0, np.c_[first, second, second])
    with pytest.raises(ValueError, match="a column of clusters has only one cluster"):
        fit(X, y, 1.0, [first, 0 * second])
    with pytest.raises(ValueError, match="different indexes"):
        fit(pd.DataFrame(X), y, 1.0, [pd.Series(first)[::-1], second])
    mixed = [{"X": X, "y": y, "clusters": own} for own in (first, np.c_[first, second])]
    with pytest.raises(ValueError, match="two columns in only some batches"):
        rx.fit(mixed, cov_type="cluster")
