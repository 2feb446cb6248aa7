"""Labels mean the same in every type that holds them."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ridge_xp as rx

pytestmark = pytest.mark.filterwarnings("ignore::ridge_xp.GridEdgeWarning")

rng = np.random.default_rng(0)
X, CODES = rng.normal(size=(120, 3)), rng.integers(0, 8, 120)
y, FRAME = X[:, 0] - X[:, 1] + rng.normal(size=120), pd.DataFrame(X, columns=[*"abc"])
KEPT = CODES != 3
LONG = [None if i == 3 else 2**60 + i for i in CODES.tolist()]
WITH_NULLS = {
    "Int64": pd.Series(LONG, dtype="Int64"),
    "frame": pd.DataFrame({"id": pd.Series(LONG, dtype="Int64")}),
    "category": pd.Series(LONG, dtype="Int64").astype("category"),
    "polars": pl.Series(LONG),
    "arrow": pa.array(LONG),
    "chunked": pa.chunked_array([LONG]),
    "tuples": [(np.nan if i == 3 else i, 0) for i in CODES.tolist()],
}


def test_dates_of_every_type_are_sorted():
    dates = pd.Series(pd.date_range("2020-01-01", periods=8, freq="MS")[CODES])
    fits, scores = rx.fit_each(X, y, by=CODES), rx.select(X, y, [1.0], groups=CODES, cv=3).scores
    for labels in (dates.dt.to_period("M"), dates.dt.date, dates.dt.tz_localize("UTC")):
        np.testing.assert_array_equal(rx.fit_each(X, y, by=labels).coefficients, fits.coefficients)
        np.testing.assert_array_equal(rx.select(X, y, [1.0], groups=labels, cv=3).scores, scores)


@pytest.mark.parametrize("kind", WITH_NULLS)
def test_a_null_merges_no_labels_and_is_not_one(kind):
    labels, rows = WITH_NULLS[kind], (X[KEPT], y[KEPT])
    for call, name in ((rx.fit, "absorb"), (rx.fit_each, "by")):
        found = call(X, y, missing="drop", **{name: labels}).coefficients
        np.testing.assert_allclose(found, call(*rows, **{name: CODES[KEPT]}).coefficients)
    found = rx.fit(X, y, missing="drop", cov_type="CR1", clusters=labels)
    expected = rx.fit(*rows, cov_type="CR1", clusters=CODES[KEPT])
    np.testing.assert_allclose(found.standard_errors(), expected.standard_errors())
    assert len(rx.RidgeClassifier(missing="drop").fit(X, labels).classes_) == 7
    with pytest.raises(ValueError, match="is missing at row"):
        rx.fit(X, y, absorb=labels)


@pytest.mark.parametrize("terms", ["id", "id:one"])
def test_a_formula_keeps_long_integers_with_a_null_apart(terms):
    expected = rx.fit(X[KEPT], y[KEPT], absorb=CODES[KEPT])
    columns = FRAME.assign(y=y, one=1).to_dict("list")
    for data in (
        pd.DataFrame(columns | {"id": WITH_NULLS["Int64"]}),
        pl.DataFrame(columns | {"id": LONG}),
    ):
        model = rx.Ridge.from_formula(f"y ~ a + b + c | {terms}", data, missing="drop")
        np.testing.assert_allclose(model.coef_, expected.coefficients)
        predicted = np.asarray(model.predict(data))[KEPT]
        np.testing.assert_allclose(predicted, expected.predict(X[KEPT], absorb=CODES[KEPT]))


def test_a_list_of_arrow_arrays_is_two_columns():
    ways = [CODES, np.arange(120) % 7]
    found = rx.fit(X, y, absorb=[*map(pa.array, ways)]).coefficients
    np.testing.assert_array_equal(found, rx.fit(X, y, absorb=ways).coefficients)


def test_a_mask_of_columns_is_matched_by_name():
    mask, fit = pd.Series({"c": True, "b": False, "a": False}), rx.fit(FRAME, y)
    expected = fit.contributions(FRAME, {"A": ["c"], "B": ["a", "b"]})
    for own in (mask, pd.Series([False, False, True])):
        np.testing.assert_array_equal(fit.contributions(FRAME, {"A": own, "B": ~own}), expected)


def test_a_target_that_is_named_by_a_number_is_asked_for_as_text():
    with pytest.raises(IndexError, match="pass '2021'"):
        rx.fit(X, pd.DataFrame({2021: y, 2022: -y})).target(2021)
