"""What a formula's terms compute: arithmetic, levels and names."""

import datetime
import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from formulaic import model_matrix
from hypothesis import given, settings
from hypothesis import strategies as st

import ridge_xp as rx

F = rx.Ridge.from_formula
KINDS = [pd.DataFrame, pl.from_pandas, pa.table]
RNG = np.random.default_rng(1)
GRADES = pd.CategoricalDtype(["lo", "mid", "hi"], ordered=True)
DATA = pd.DataFrame(
    {
        "x": RNG.uniform(1, 5, 24),
        "z": RNG.normal(size=24),
        "k": np.arange(24) % 4,
        "u": np.arange(24) % 2,
        "g": np.array(["Ab", "ab", "Cd "])[np.arange(24) % 3],
        "o": pd.Categorical.from_codes(np.arange(24) // 2 % 3, dtype=GRADES),
        "date": pd.to_datetime(["2021-03-01", "2019-12-31", "2020-06-15"] * 8),
        "on sale": RNG.random(24) < 0.5,
        "y": RNG.normal(size=24),
    }
)


def reloaded(model):
    file = io.BytesIO()
    rx.save(model, file)
    return rx.load(io.BytesIO(file.getvalue()))


def levels(model):
    return [name.rpartition("[")[2][:-1] for name in model.feature_names_in_]


@pytest.mark.parametrize(
    "terms",
    [
        "np.log(x) + np.where(z > 0, x, 0) + np.clip(z, -1, None) + z.clip(0) + {z.abs()}",
        "k.isin([1, 2]) + k.astype(float) + g.str.lower() + C(g.str[0]) + x.between(2, 3)",
        "np.select([z > 1, z > 0], [x, 2], default=k) + np.digitize(x, [2, 3]) + np.round(z, 1)",
        "lag(x, 0) + lag(z, offset=0) + np.exp(x, None, where=True, casting='unsafe', order='K')",
        "C(date.dt.year) + I(date.dt.month) + I(date > '2020-01-01')",
        "bs(x, df=5) + cr(z, df=3, constraints='center') + cc(x, knots=[2, 3])",
        "poly(x, 2):C(k):z + poly(z, 2, raw=True) + scale(poly(z, 2)) + center(x) / g",
        "Q('on sale') + I(x * `on sale`) + (x + k + g)**2 + u %in% g",
        "C(u, levels=[1, 0, 5]) + hashed(g, levels=4)",
        "C(u, [[1, 2], [3, 5]]) + I((x > 2) & ~(z > 0)) + k.map({0: 1, 1: 4, 2: 2, 3: 0})",
        "o + I(o > 'lo') + I(g == 'ab') + C(g + '!') + standardize(np.maximum(x, np.e))",
    ],
)
@pytest.mark.parametrize("kind", KINDS)
def test_terms_are_formulaics_and_right_for_each_row_alone(terms, kind):
    data = kind(DATA)
    if kind is pl.from_pandas:
        data = data.with_columns(pl.col("o").cast(pl.Enum(GRADES.categories)))
    expected = model_matrix(f"0 + {terms}", DATA, ensure_full_rank=False).astype(float)
    model = reloaded(F(f"y ~ {terms}", data))
    assert list(model.feature_names_in_) == list(expected.columns)
    fitted = expected.to_numpy() @ model.coef_ + model.intercept_
    np.testing.assert_allclose(model.predict(data), fitted)
    alone = [model.predict(data[i : i + 1])[0] for i in (1, 5, 22)]
    np.testing.assert_allclose(alone, fitted[[1, 5, 22]])


@pytest.mark.parametrize(
    "term",
    [
        "I(z > z.median())",
        "I(z - np.mean(z))",
        "z.rank()",
        "z.cumsum()",
        "np.maximum.accumulate(z)",
        "I(z[::-1])",
        "I(z * (z @ z))",
        "np.vecdot(z, z)",
        "lag(z)",
        "I(z / len(z))",
        "k.isin(u)",
        "I(z + [1, 2])",
        "scale(z, center=x)",
        "scale(z, center=[1, 2])",
        "scale(z, _state={})",
        "np.add(z, 1, x)",
        "np.add(z, 1, out=x)",
        "np.log(z, where=z > 0)",
        "np.log(x, where=False)",
        "z.clip(0, inplace=True)",
        "z.apply('mean')",
        "I(o.cat.codes)",
        "I(z.index)",
    ],
)
def test_a_term_that_may_depend_on_other_rows_is_refused(term):
    for formula in (f"y ~ {term}", f"{term} ~ x"):
        with pytest.raises(ValueError, match=r"other rows.*compute it as a column"):
            F(formula, DATA)


NUMBERS = st.recursive(
    st.sampled_from(["x", "z", "k", "`on sale`", "(o > 'lo')", "date.dt.month", "g.str.len()"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(
            [
                "({} + {})",
                "({} * {})",
                "({} > {})",
                "np.where({}, {}, 2)",
                "np.tanh({})",
                "center({})",
                "scale({} + z / 7)",
                "({}).clip(0, 2)",
                "({}).isin([1, 2])",
            ]
        ),
        inner,
        inner,
    ),
    max_leaves=5,
)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(NUMBERS, st.lists(st.integers(0, 23), min_size=1, max_size=4))
def test_any_rows_predict_as_they_were_fitted(expression, rows):
    model = F(f"y ~ I({expression}) + C(k)", DATA)
    fitted = (DATA["y"] - model.residuals).to_numpy()
    np.testing.assert_allclose(model.predict(DATA.iloc[rows]), fitted[rows], atol=1e-9)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "Int8", "int8[pyarrow]", "float16"])
@pytest.mark.parametrize("term", ["a:b", "I(a * b)", "2:a:I(b / 2)", "I(a.astype('int8') * b)"])
def test_products_are_in_floats(dtype, term):
    data = pd.DataFrame({"a": [20, 35, 50, 65, 80], "b": [40, 10, 30, 20, 45]})
    y = 2 * data["a"] * data["b"]
    model = F(f"y ~ {term}", data.astype(dtype).assign(y=y), alpha=0)
    np.testing.assert_allclose(model.coef_, [2])
    np.testing.assert_allclose(model.predict(data.astype(dtype)), y)


def test_booleans_are_0_and_1():
    data = DATA.assign(a=DATA["z"] > 0, b=DATA["x"] > 3)
    numbers = data.astype({"a": int, "b": float})
    model = F("y ~ I(a + b) + I(~a) + np.exp(-b)", data)
    a, b = numbers["a"], numbers["b"]
    expected = rx.fit(np.c_[a + b, 1 - a, np.exp(-b)], data["y"])
    np.testing.assert_allclose(model.coef_, expected.coefficients)
    np.testing.assert_allclose(model.predict(numbers), model.predict(data))


@pytest.mark.parametrize("first", [int, bool, float, "boolean", "category", object])
@pytest.mark.parametrize("term", ["C(u)", "hashed(u, levels=16)", "u.isin([1])"])
def test_levels_match_by_value(first, term):
    model = F(f"y ~ {term}", DATA.astype({"u": first}), alpha=0)
    for second in (int, bool, np.float32, "UInt8", "category", object):
        np.testing.assert_allclose(
            model.predict(DATA.astype({"u": second})), DATA.groupby("u")["y"].transform("mean")
        )


@pytest.mark.parametrize(
    ("values", "names"),
    [
        ([10, 9, 100], ["9", "10", "100"]),
        ([2**62 + 1, 2**62, 0], ["0", str(2**62), str(2**62 + 1)]),
        (["3+", 10, 2], ["2", "10", "3+"]),
        (["1", 1, 2.5], ["1", "2.5", "'1'"]),
        ([Decimal("2.5"), Decimal(10), Decimal(1)], ["1.0", "2.5", "10.0"]),
        (pd.Categorical(["hi", "lo", "mid"], dtype=GRADES), ["lo", "mid", "hi"]),
        (pd.Categorical(["a", "c", "b"], ["c", "d", "b", "a"]), ["c", "b", "a"]),
        (DATA["date"][:3].dt.date, ["2019-12-31", "2020-06-15", "2021-03-01"]),
        (DATA["date"][:3].dt.to_period("Q"), ["2019Q4", "2020Q2", "2021Q1"]),
        (pd.to_timedelta([10, 2, 1], "D"), [f"{i} days 00:00:00" for i in (1, 2, 10)]),
        (pd.cut([12, 6, 1], [0, 5, 10, 20]), ["(0, 5]", "(5, 10]", "(10, 20]"]),
        ([datetime.time(h) for h in (9, 1, 5)], ["01:00:00", "05:00:00", "09:00:00"]),
    ],
)
def test_levels_keep_their_order_and_can_be_saved(values, names):
    data = pd.DataFrame({"v": values, "y": [1.0, 5, 2]})
    model = reloaded(F("y ~ C(v)", data, alpha=0))
    assert levels(model) == names
    np.testing.assert_allclose([model.predict(data[i : i + 1])[0] for i in range(3)], data["y"])


@pytest.mark.parametrize("kind", KINDS)
def test_dates_match_in_any_unit_and_zone(kind):
    expected = DATA.groupby("date")["y"].transform("mean")
    model = F("y ~ C(date)", kind(DATA), alpha=0)
    for dates in (DATA["date"].dt.date, DATA["date"].dt.as_unit("ns")):
        np.testing.assert_allclose(model.predict(kind(DATA.assign(date=dates))), expected)
    zoned = DATA["date"].dt.tz_localize("Asia/Tokyo")
    model = F("y ~ C(date)", kind(DATA.assign(date=zoned)), alpha=0)
    np.testing.assert_allclose(
        model.predict(DATA.assign(date=zoned.dt.tz_convert("UTC"))), expected
    )
    assert levels(F("y ~ C(date.dt.day)", kind(DATA.assign(date=zoned)))) == ["1", "15", "31"]


def test_an_order_is_remembered():
    model = reloaded(F("y ~ I(o > 'lo') + o.between('lo', 'mid')", DATA))
    expected = rx.fit(np.c_[DATA["o"] != "lo", DATA["o"] != "hi"], DATA["y"])
    for held in (DATA["o"].astype(str), DATA["o"].cat.reorder_categories(["hi", "lo", "mid"])):
        np.testing.assert_allclose(
            model.predict(DATA.assign(o=held)), DATA["y"] - expected.residuals
        )


@pytest.mark.parametrize("name", ["1", "0", "C", "np", "I", "a:b", "a`b", "class", "µ", ".", 7])
def test_a_column_may_have_any_name(name):
    data = DATA[["y", "x", "u"]].rename(columns={"x": name})
    model = F("y ~ . - u + C(u) + I(np.exp(u))", data)
    expected = F("y ~ x + C(u) + I(np.exp(u))", DATA)
    assert model.feature_names_in_[0] == str(name)
    np.testing.assert_allclose(model.predict(data), expected.predict(DATA))
    if name != "a`b":
        np.testing.assert_allclose(
            F(f"y ~ `{name}` + scale(`{name}`)", data).coef_, F("y ~ x + scale(x)", DATA).coef_
        )


def test_a_dot_leaves_out_every_column_of_the_response():
    model = F("scale(y - z) ~ .", DATA[["x", "y", "z"]])
    assert list(model.feature_names_in_) == ["x"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "text", [[*map(str, DATA["x"][1:]), "NA"], ["1", "2", "NA"] * 8, ["?"] * 20 + [*"1234"]]
)
def test_text_that_is_mostly_numbers_is_refused(kind, text):
    data = kind(DATA[["y"]].assign(price=text))
    with pytest.raises(ValueError, match=r"'price' is text that is mostly numbers.*C\(price\)"):
        F("y ~ .", data)
    assert F("y ~ C(price)", data).n_features == len(set(text))


def test_a_short_scale_is_a_category():
    assert levels(F("y ~ v", DATA.assign(v=[1, 2, "3+"] * 8))) == ["1", "2", "3+"]


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("date", r"column 'date' holds datetime.*C\(date\)"),
        ("np.log(g)", r"'np.log\(g\)'.*arithmetic on labels"),
        ("np.log(age)", "'age', which is not a column"),
        ("I(g > 'ab')", "no order; make the column an ordered categorical"),
        ("I(o > 'top')", "column 'o' has the unseen level.*top"),
        ("I(k & u)", "take true or false"),
        ("C(k.map({0: 1}))", r"C\(k.map.* is missing at row 1"),
        ("np.log(on sale)", "backticks"),
    ],
)
def test_errors_name_the_term(term, message):
    with pytest.raises(ValueError, match=message):
        F(f"y ~ {term}", DATA)


@pytest.mark.parametrize("model", [rx.Ridge, rx.RidgeCV])
@pytest.mark.parametrize("cov_type", ["classic", "HC3"])
def test_the_intercept_alone(model, cov_type):
    fitted = reloaded(model.from_formula("y ~ 1", DATA, cov_type=cov_type))
    expected = smf.ols("y ~ 1", DATA).fit(cov_type=cov_type.replace("classic", "nonrobust"))
    np.testing.assert_allclose(fitted.predict(DATA[["x"]]), expected.fittedvalues)
    np.testing.assert_allclose(fitted.coef_table()["std_error"][0], expected.bse)
    np.testing.assert_allclose(fitted.coef_table()["t"][0], expected.tvalues)
    assert list(fitted.coef_table()["term"]) == ["intercept"]
    assert "(none)" not in str(fitted.summary())
