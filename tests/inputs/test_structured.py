"""NumPy's structured arrays, whose fields name the columns."""

import io

import numpy as np
import pytest
from sklearn.model_selection import KFold, cross_val_score

import ridge_xp as rx

rng = np.random.default_rng(0)
COLUMNS = {
    "dose": rng.normal(size=40),
    "visits": rng.poisson(3, 40),
    "smoker": rng.random(40) < 0.5,
}
X = np.column_stack(list(COLUMNS.values()))
y = X @ [1, 0.5, -2] + rng.normal(size=40)


def records(**columns):
    return np.rec.fromarrays(list(columns.values()), names=list(columns))


NAMED = records(**COLUMNS)


@pytest.mark.parametrize("named", [NAMED, np.asarray(NAMED), np.ma.array(NAMED)])
def test_fields_name_the_features(named):
    result = rx.fit(named, y, penalty_factor={"visits": 0})
    expected = rx.fit(X, y, penalty_factor=[1, 0, 1])
    assert result.feature_names == ("dose", "visits", "smoker")
    np.testing.assert_allclose(result.p_values(), expected.p_values())
    np.testing.assert_allclose(result.predict(X), expected.predict(X))


def test_new_rows_are_matched_by_name():
    result = rx.fit(NAMED, records(u=y, v=y**2))
    shuffled = records(note=["?"] * 40, **dict(reversed(COLUMNS.items())))
    scores = result.score_targets(shuffled, records(v=y**2, u=y))
    np.testing.assert_allclose(scores, rx.fit(X, np.c_[y, y**2]).r_squared)
    with pytest.raises(ValueError, match=r"lacks 1 of the columns.*'smoker'"):
        result.predict(NAMED[["dose", "visits"]])


@pytest.mark.parametrize(
    "call",
    [
        lambda X: rx.select(X, y, [1], cv=KFold(3), scoring=lambda m, *a: m.score(*a)).scores,
        lambda X: rx.fit([(X[:25], y[:25]), (X[25:], y[25:])], cov_type="HC3").p_values(),
        lambda X: cross_val_score(rx.Ridge(), X, y),
        lambda X: rx.RidgeClassifier().fit(X, y > 0).decision_function(X),
        lambda X: rx.KernelRidge().fit(X, y).predict(X),
        lambda X: rx.rolling(X, y, window=20).forecasts,
        lambda X: rx.fit(X, y, absorb=np.arange(40) % 3).coefficients,
    ],
)
def test_the_results_are_those_of_the_plain_array(call):
    np.testing.assert_allclose(call(NAMED), call(X))


@pytest.mark.parametrize("masked", [False, True])
def test_a_csv_file_with_a_gap(masked):
    text = io.StringIO("a,b\n1,4\n2,\n3,5\n4,9\n7,1\n")
    table = np.genfromtxt(text, delimiter=",", names=True, usemask=masked)
    with pytest.raises(ValueError, match=r"column 'b'.*drop or fill"):
        rx.fit(table, y[:5])
    expected = rx.fit([[1, 4], [3, 5], [4, 9], [7, 1]], y[[0, 2, 3, 4]]).coefficients
    np.testing.assert_allclose(rx.fit(table, y[:5], missing="drop").coefficients, expected)


def test_the_fit_is_float32_only_if_every_field_is():
    single = y.astype(np.float32)
    assert rx.fit(records(a=single, b=single**2), single).coefficients.dtype == np.float32
    assert rx.fit(records(a=single, b=y > 0), single).coefficients.dtype == np.float64


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (records(a=y, b=["x"] * 40), "X column 'b' holds text"),
        (records(a=y, b=2**62 + np.arange(40)), "X column 'b' has integers beyond"),
        (np.zeros(40, [("a", float, 2)]), "one number in each field"),
        (NAMED.reshape(20, 2), "one record for each row"),
    ],
)
def test_what_cannot_be_a_column_is_refused(bad, message):
    with pytest.raises(ValueError, match=message):
        rx.fit(bad, y)
