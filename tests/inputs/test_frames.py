"""Data frames in and out, and how results show themselves."""

import datetime
from decimal import Decimal

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from samples import SLOPES, X, basic, y

import ridge_xp as rx

COLUMNS = dict(zip(["a", "<b>", "c"], X.T, strict=True))


@pytest.fixture(params=[pd.DataFrame, pl.DataFrame, pa.table], ids=["pandas", "polars", "pyarrow"])
def frame(request):
    return request.param


def test_columns_are_matched_by_name(frame):
    result = rx.fit(frame(COLUMNS), y, penalty_factor={"a": 0, "c": 100})
    assert result.feature_names == ("a", "<b>", "c")
    expected = rx.fit(X, y, penalty_factor=[0, 1, 100]).predict(X)
    shuffled = frame({"z": ["?"] * 8, **dict(reversed(COLUMNS.items()))})
    np.testing.assert_allclose(result.predict(shuffled), expected)
    with pytest.raises(ValueError, match=r"lacks 1 of the columns.*'c'"):
        result.predict(frame({"a": y, "<b>": y}))


def test_targets_are_matched_by_name(frame):
    result = rx.fit(X, frame({"u": y, "v": y**2}))
    np.testing.assert_allclose(
        result.score_targets(X, frame({"v": y**2, "u": y})), result.r_squared
    )
    assert "target v" in result.summary()


def test_integer_boolean_and_decimal_columns(frame):
    mixed = {"a": X[:, 0].astype(np.int8), "b": [Decimal(x) for x in X[:, 1]], "c": X[:, 2] > 1}
    expected = rx.fit(np.c_[X[:, :2], X[:, 2] > 1], y).coefficients
    np.testing.assert_allclose(rx.fit(frame(mixed), y).coefficients, expected)


def test_a_float64_series_keeps_its_digits_beside_float32_columns():
    for target in (pd.Series(y + 1e9), (y + 1e9).tolist(), (y + 1e9).astype(int)):
        result = rx.fit(pd.DataFrame(X, dtype="float32"), target)
        np.testing.assert_allclose(result.coefficients, SLOPES, rtol=1e-4)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (list("abcdefgh"), "column 'c' holds String.*from_formula"),
        ([datetime.datetime(2020, 1, i + 1) for i in range(8)], "column 'c' holds Datetime"),
        ([1, 2, None, 4, 5, 6, 7, 8], "NaN at row 2, column 'c'; drop or fill"),
        ([True, None] * 4, "NaN at row 1, column 'c'"),
    ],
)
def test_unusable_columns_are_named(frame, values, message):
    with pytest.raises(ValueError, match=message):
        rx.fit(frame(COLUMNS | {"c": values}), y)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (pd.Categorical([1, 2] * 4), "column 'c' holds Categorical"),
        (pd.array([1, None] * 4, dtype="Int64"), "NaN at row 1, column 'c'"),
        (pd.array([1, "x"] * 4, dtype=object), "column 'c' holds"),
        (pd.array([Decimal(1), pd.NA] * 4, dtype=object), "row 1, column 'c'"),
    ],
)
def test_unusable_pandas_columns_are_named(column, message):
    with pytest.raises(ValueError, match=message):
        rx.fit(pd.DataFrame(COLUMNS | {"c": column}), y)


def test_ambiguous_frames_are_refused():
    shuffled = pd.Series(y)[::-1]
    for arguments in (
        {"y": shuffled},
        {"y": y, "sample_weight": shuffled},
        {"y": y, "groups": shuffled},
    ):
        with pytest.raises(ValueError, match="different indexes"):
            rx.select(pd.DataFrame(X), **arguments)
    for names in (["a", "b", "a"], [1, "1", 2]):
        with pytest.raises(ValueError, match="more than one column named"):
            rx.fit(pd.DataFrame(X, columns=names), y)
    with pytest.raises(TypeError, match=r"X.collect\(\)"):
        rx.fit(pl.LazyFrame(COLUMNS), y)


def test_coef_table_is_the_users_kind_of_frame(frame):
    model = rx.Ridge().fit(frame(COLUMNS), y)
    table = model.coef_table(0.1)
    assert type(table) is type(frame(COLUMNS))
    table = nw.from_native(table)
    assert table["term"].to_list() == ["intercept", "a", "<b>", "c"]
    np.testing.assert_allclose(table["coefficient"][1:], SLOPES)
    np.testing.assert_allclose(table["std_error"], model.standard_errors(True))
    np.testing.assert_allclose(table["p_value"], model.p_values(True))
    np.testing.assert_allclose(table["estimate"] / table["estimate_std_error"], table["t"])
    np.testing.assert_allclose(
        table.select("lower", "upper").to_numpy(), model.confidence_intervals(0.1, True)
    )


def test_coef_table_of_a_path(xp):
    path = rx.path(xp(X), xp(np.c_[y, y**2]), [1, 5], fit_intercept=False)
    table = path.coef_table(method="textbook").set_index(["alpha", "target", "term"])
    assert len(table) == 12
    assert table.loc[(5, 1, "x2"), "t"] == pytest.approx(
        xp.host(path.t_statistics(method="textbook"))[1, 1, 2]
    )


def test_names_stay_text():
    names = {"<script>": X[:, 0], "a\nb": X[:, 1]}
    result = rx.fit(pd.DataFrame(names), pd.DataFrame({"<i>": y}))
    for html in (result._repr_html_(), result.summary()._repr_html_()):
        assert "&lt;script&gt;" in html
        assert "<script>" not in html
        assert "<i>" not in html
    assert "a\\nb" in result.summary()


def test_displays_stay_short_at_ten_thousand_features():
    rng = np.random.default_rng(0)
    wide, target = rng.normal(size=(12, 10_000)), rng.normal(size=12)
    selection = rx.select(wide, target)
    shown = [
        selection,
        selection.best,
        rx.path(wide, target, [1, 2]),
        rx.variance_analysis(wide, 1, 1),
    ]
    for item in shown:
        assert len(repr(item)) < 120
        assert len(item._repr_html_()) < 5000
    assert len(str(selection.best.summary()).splitlines()) < 130


def test_the_summary_is_a_regression_table():
    lines = str(rx.fit(*basic()).summary()).splitlines()
    row = next(line for line in lines if line.startswith("x4")).split()
    assert row == [
        "x4",
        "0.49836",
        "0.03962",
        "-0.099949",
        "0.1191",
        "-0.8389",
        "0.404",
        "-0.33651",
        "0.49836",
    ]
    for fact in (
        "alpha",
        "edf",
        "R-squared",
        "mse",
        "Condition",
        "cholesky",
        "numpy",
        "Overall F(5, 94)",
    ):
        assert any(fact in line for line in lines)
