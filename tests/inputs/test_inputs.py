"""Data as users hold it, and the errors for data that cannot be used."""

import array_api_strict
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from samples import SLOPES, W, X, v, w, y
from sklearn import metrics
from sklearn.model_selection import KFold

import ridge_xp as rx


def changed(array, index, value):
    copy = np.array(array, dtype=object if isinstance(value, str | None) else float)
    copy[index] = value
    return copy


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "hold",
    [
        lambda a: a.tolist(),
        lambda a: a.astype(np.uint8),
        lambda a: a.astype(int).tolist(),
        lambda a: a.astype(object),
        lambda a: a.astype(">f8"),
        lambda a: a.astype(np.longdouble),
        lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
        lambda a: a[::-1].copy()[::-1],
        lambda a: pd.DataFrame(a).squeeze(),
        lambda a: pd.DataFrame(a).astype("Int64").squeeze(),
        lambda a: pl.DataFrame(a) if a.ndim == 2 else pl.Series(a),
        np.asfortranarray,
        np.ma.array,
        read_only,
    ],
)
def test_any_holder_gives_the_same_result(hold):
    for design, target, weight in ((X, y, w), (W, v, v)):
        options = {"cov_type": "HC1", "cv": 2}
        clean = rx.select(design, target, [1.0], sample_weight=weight, **options)
        found = rx.select(hold(design), hold(target), [1.0], sample_weight=hold(weight), **options)
        assert found.best.coefficients.dtype == np.float64
        np.testing.assert_allclose(found.scores, clean.scores)
        np.testing.assert_allclose(found.best.residuals, clean.best.residuals)
        np.testing.assert_allclose(
            found.best.predict_variance(hold(design)), clean.best.predict_variance(design)
        )


def test_integers_booleans_and_lists_on_every_backend(xp):
    result = rx.fit(xp(X, np.int32), y.tolist())
    xp.close(result.coefficients, SLOPES, 1e-5)
    xp.close(result.predict(X.tolist()), rx.fit(X, y).predict(X), 1e-5)
    flags = rx.fit(xp(X > 2, bool), xp(y > 6, bool), sample_weight=xp(w, np.int32))
    xp.close(
        flags.coefficients, rx.fit(1.0 * (X > 2), 1.0 * (y > 6), sample_weight=w).coefficients, 1e-5
    )


@pytest.mark.parametrize(
    ("x_type", "y_type", "result_type"),
    [
        ("f4", "f4", "f4"),
        ("f4", "i8", "f4"),
        ("f4", "f8", "f8"),
        ("f2", "f2", "f4"),
        (jnp.bfloat16, jnp.bfloat16, "f4"),
        ("i1", "f4", "f8"),
    ],
)
def test_float_types(x_type, y_type, result_type):
    result = rx.fit(X.astype(x_type), y.astype(y_type), sample_weight=w)
    values = (result.coefficients, result.mse, result.residuals, result.confidence_intervals())
    for array in (*values, result.predict_interval(X.astype(x_type))):
        assert array.dtype == result_type


@pytest.mark.parametrize("design", [X, W], ids=["tall", "wide"])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_non_finite_values_are_located(xp, design, value, word):
    target, bad = y[: len(design)], xp(changed(design, (3, 1), value))
    for call in (rx.fit, rx.select, lambda *data: rx.select(*data, cv=2)):
        with pytest.raises(ValueError, match=f"X contains {word} at row 3, column 1"):
            call(bad, xp(target))
        with pytest.raises(ValueError, match=f"y contains {word} at row 0"):
            call(xp(design), xp(changed(target, 0, value)))
    result = rx.fit(xp(design), xp(target))
    for method in (
        result.predict,
        result.predict_variance,
        result.predict_interval,
        result.leverage,
    ):
        with pytest.raises(ValueError, match=f"X contains {word} at row 3, column 1"):
            method(bad)
    with pytest.raises(ValueError, match=f"y contains {word} at row 0"):
        result.score_targets(xp(design), xp(changed(target, 0, value)))


class Loader:
    def __iter__(self):
        yield X, y


SKEWED = np.eye(8) + np.eye(8, k=1) / 2

BAD_FITS = [
    ({"X": X + 1j}, "X is complex"),
    ({"X": changed(X, (0, 0), "1.5")}, "X holds text"),
    ({"y": list("abcdefgh")}, "y holds text"),
    ({"X": changed(X, (4, 2), None)}, "NaN at row 4, column 2"),
    ({"X": X.astype("datetime64[D]")}, "X holds datetime64"),
    ({"X": np.ma.masked_equal(X, 9)}, r"masked value at \[6, 1\]"),
    ({"X": [[1, 2], [3]]}, "not rectangular"),
    ({"X": scipy.sparse.csr_array(changed(X, (5, 1), np.inf))}, "infinity at row 5, column 1"),
    ({"X": X[:0], "y": y[:0]}, "X has 0 sample"),
    ({"X": X[:, :0]}, "X has 0 feature"),
    ({"X": y}, "Reshape your data"),
    ({"X": np.ones((8, 2, 2))}, r"X.reshape\(len\(X\), -1\)"),
    ({"X": "rows.csv"}, "name of a file or a column"),
    ({"y": "price"}, "y holds text, 'price'"),
    ({"X": None}, "X is None"),
    ({"X": {"a": y}}, "X is a dict"),
    ({"X": Loader(), "y": 1.0}, "beside batches.*pass alpha by keyword"),
    ({"X": [(X, y)], "y": 1.0}, "y is given beside batches"),
    ({"X": [{"X": X, "y": y}], "y": [1.0, 2.0]}, "pass alpha by keyword"),
    ({"X": X * 1e200}, "too large or too small"),
    ({"X": X * 1e-200}, "too large or too small"),
    ({"y": y[:7]}, "y has 7 rows but X has 8"),
    ({"y": None}, "y is None"),
    ({"y": np.ones((8, 2, 2))}, r"y has shape \(8, 2, 2\)"),
    ({"y": jnp.asarray(y)}, "y is in jax.* but X is in numpy"),
    ({"alpha": -1}, "alpha is -1"),
    ({"alpha": np.nan}, "alpha is NaN"),
    ({"alpha": np.inf}, "alpha is inf"),
    ({"alpha": "1"}, "alpha holds text"),
    ({"alpha": 10**400}, "alpha is too large"),
    ({"cov_type": "cluster", "clusters": "firm"}, "clusters is a str"),
    ({"alpha": None}, "alpha is None"),
    ({"alpha": [1, 2]}, "use path"),
    ({"sample_weight": changed(w, 5, -1)}, "negative at row 5"),
    ({"sample_weight": changed(w, 5, np.nan)}, "sample_weight contains NaN at row 5"),
    ({"sample_weight": 0 * w}, "zero for every row"),
    ({"sample_weight": w[:3]}, "sample_weight has 3 rows"),
    ({"penalty_factor": [1, 1]}, "X has 3 columns"),
    ({"penalty_factor": [1, -1, 1]}, "penalty_factor contains -1"),
    ({"penalty_factor": {"a": 1}}, "no names to match"),
    ({"solver": "lu"}, "solver is 'lu'"),
    ({"standardize": "no"}, "True or False"),
    ({"cov_type": "hc3"}, "'HC3'"),
    ({"cov_type": "cluster"}, "needs labels"),
    ({"cov_type": "cluster", "clusters": ["a"] * 8}, "only one cluster"),
    ({"cov_type": "cluster", "clusters": w > 0, "sample_weight": w}, "only one cluster"),
    ({"cov_type": "cluster", "clusters": [1, 2]}, "one label a row"),
    ({"cov_type": "cluster", "clusters": changed(w, 4, np.nan)}, "missing at row 4"),
    (
        {"cov_type": "cluster", "groups": pd.Series([*"abcdefg", None], dtype="string")},
        "missing at row 7",
    ),
    ({"clusters": w}, "would ignore it"),
    ({"cov_type": "HAC"}, "at least 12 periods"),
    ({"cov_type": "HAC", "max_lag": -1}, "from 0 to 7"),
    ({"sigma2": -1}, "sigma2 is -1"),
    ({"error_cov": np.ones((8, 3))}, r"pass \(8, 8\)"),
    ({"error_cov": SKEWED}, "not symmetric"),
    ({"error_cov": -w}, "negative variance"),
    ({"error_cov": 2 - np.eye(8)}, "correlation beyond 1"),
    ({"error_cov": 2 * np.eye(8) - 1}, "not positive semidefinite"),
    ({"error_cov": changed(w, 1, np.nan)}, "error_cov contains NaN"),
    ({"error_cov": w, "cov_type": "HC0"}, "would ignore it"),
]


@pytest.mark.parametrize(("arguments", "message"), BAD_FITS, ids=[m for _, m in BAD_FITS])
def test_bad_fits(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rx.fit(**{"X": X, "y": y} | arguments)


BAD_SELECTIONS = [
    ({"alphas": []}, "alphas is empty"),
    ({"alphas": [1, np.nan]}, "alphas contains NaN"),
    ({"alphas": [1, -2]}, "alphas contains -2"),
    ({"cv": 9}, "9 folds of 8 rows"),
    ({"cv": 1}, "at least 2 folds"),
    ({"cv": 6, "groups": w}, "6 folds of 5 groups"),
    ({"groups": np.ones(8)}, "of 1 groups"),
    ({"cv": "loo", "groups": np.ones(8)}, "training set of cv fold 0 is empty"),
    ({"cv": "gcv", "groups": w}, "cannot keep groups apart"),
    ({"cv": [([0, 1], [4])], "groups": w}, "one group on both sides"),
    ({"cv": "reml", "scoring": "r2"}, "its own score"),
    ({"cv": "aic"}, "cv is 'aic'"),
    ({"cv": 2.5}, "cv is 2.5"),
    ({"cv": []}, "no test set"),
    ({"cv": [([], [1])]}, "training set of cv fold 0 is empty"),
    ({"cv": [([1], [])]}, "test set of cv fold 0 is empty"),
    ({"cv": [([1, 2], [8])]}, "index 8, out of range"),
    ({"cv": [([1, -1], [3])]}, "index -1, out of range"),
    ({"cv": [([2], [3])], "sample_weight": w}, "has no weight"),
    ({"cv": KFold(9)}, "n_splits=9"),
    ({"scoring": "best"}, "scoring is 'best'"),
    ({"scoring": metrics.mean_squared_error}, "make_scorer"),
    ({"scoring": lambda *_: np.nan}, "NaN for every alpha"),
    ({"scoring": "r2", "cv": 8}, "one row"),
    ({"X": X[:1], "y": y[:1]}, "1 sample"),
]


@pytest.mark.parametrize(
    ("arguments", "message"), BAD_SELECTIONS, ids=[m for _, m in BAD_SELECTIONS]
)
def test_bad_selections(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rx.select(**{"X": X, "y": y} | arguments)


BAD_QUESTIONS = [
    (lambda r: r.confidence_intervals(95), "alpha is 95"),
    (lambda r: r.predict_interval(X, 95), "level is 95"),
    (lambda r: r.predict_interval(X, kind="new"), "kind is 'new'"),
    (lambda r: r.p_values(method="exact"), "method is 'exact'"),
    (lambda r: r.predict(X[:, :2]), "X has 2 features"),
    (lambda r: r.predict(jnp.asarray(X)), "to_backend"),
    (lambda r: r.score_targets(X, np.c_[y, y]), "1 target"),
    (lambda r: r.bias([1, 2]), "3 true slopes"),
    (lambda r: r.wald_test([1, 0]), "each of the 3 features"),
    (lambda r: r.wald_test([0, 0, 0]), "cannot be tested"),
    (lambda r: r.wald_test([[1, 0, 0]] * 2, [0, 1]), "contradict"),
    (lambda r: r.wald_test("age"), "not a feature"),
    (lambda r: r.to_backend("tensorflow"), "backend is 'tensorflow'"),
    (lambda r: r.to_backend("jax"), "would be truncated"),
    (lambda _: rx.fit(W, v).p_values(method="debiased"), "method='auto'"),
    (lambda _: rx.fit(W, v).wald_test(np.ones(7), method="debiased"), "more rows than columns"),
    (lambda _: rx.fit(X, y, fit_intercept=False).p_values(True), "no intercept"),
    (lambda _: rx.fit(X, y, cov_type="CR1", clusters=w > 1).wald_test(np.eye(3)), "singular"),
]


@pytest.mark.parametrize(("ask", "message"), BAD_QUESTIONS, ids=[m for _, m in BAD_QUESTIONS])
def test_bad_questions(ask, message):
    with pytest.raises(ValueError, match=message):
        ask(rx.fit(X, y))


def test_batches_cannot_be_predicted_at_once():
    with pytest.raises(TypeError, match=r"X is a Loader, not an array.*one call for each"):
        rx.fit(Loader()).predict(Loader())


def test_arrays_on_different_devices():
    elsewhere = array_api_strict.asarray(y, device=array_api_strict.Device("device1"))
    with pytest.raises(ValueError, match=r"device1.* but X is in .*CPU_DEVICE"):
        rx.fit(array_api_strict.asarray(X), elsewhere)


def test_work_too_large_for_memory_is_refused_at_once():
    with pytest.raises(MemoryError, match=r"needs about .* GB"):
        rx.fit(np.broadcast_to(1.0, (10**6, 10**6)), np.ones(10**6))
    wide = rx.fit(np.random.default_rng(0).normal(size=(3, 10**6)), [1, 2, 4])
    with pytest.raises(MemoryError, match="use standard_errors"):
        wide.covariance_matrix()
