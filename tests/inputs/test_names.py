"""Whatever carries names or an index is matched by them, or refused."""

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from samples import X, batches, w, y, y2
from statsmodels.api import OLS

import ridge_xp as rx
import ridge_xp.plot

FRAME = pd.DataFrame(X, columns=list("abc"))
TARGETS = pd.DataFrame({"u": y, "v": y2})
CLUSTERS = np.arange(8) // 2


def test_a_contrast_in_another_order():
    fit = rx.fit(FRAME[["a", "c"]], y, 0)
    named = {"c": 1, "a": 0}
    for R in (pd.Series(named), named, {"c": 1}, [named], pd.DataFrame([named]), FRAME.columns[2:]):
        assert fit.wald_test(R).p_value == pytest.approx(0.007817712)
    assert fit.wald_test(pl.DataFrame([named])).p_value == pytest.approx(0.007817712)


@given(order=st.permutations("abc"), hold=st.sampled_from([dict, pd.Series]))
def test_values_by_feature_in_any_order(order, hold):
    plain = [0.5, 2.0, 7.0]
    named = hold({name: plain["abc".index(name)] for name in order})
    fit, analysis = rx.fit(FRAME, y), rx.variance_analysis(FRAME, 2.0, 1.0)
    for ask in (
        fit.bias,
        lambda x: fit.wald_test(x).statistic,
        lambda x: rx.fit(FRAME, y, penalty_factor=x).coefficients,
        analysis.risk,
        analysis.mean_variance,
        lambda x: analysis.bias([x, x]),
    ):
        assert_allclose(ask(named), ask(plain))
    assert_allclose(fit.predict_interval(named), fit.predict_interval([plain]))


def test_values_by_hypothesis():
    fit = rx.fit(FRAME, y)
    expected = fit.wald_test([[0, 0, 1], [1, 0, 0]], [2, 1]).statistic
    R = pd.DataFrame({"c": [1, 0], "a": [0, 1]}, index=["first", "second"])
    for arguments in (
        (["c", "a"], {"a": 1, "c": 2}),
        (R, pd.Series({"second": 1, "first": 2})),
        ([R.loc["first"], R.loc["second"]], {"second": 1, "first": 2}),
        ({"a": {"second": 1, "first": 0}, "c": {"first": 1}}, {"first": 2, "second": 1}),
        (R.to_numpy() @ np.eye(3)[[2, 0]], pd.Series([1, 2], index=[1, 0])),
    ):
        assert_allclose(fit.wald_test(*arguments).statistic, expected)
    with_intercept = fit.wald_test({"b": 2, "intercept": 1}).statistic
    assert_allclose(with_intercept, fit.wald_test([1, 0, 2, 0]).statistic)


@pytest.mark.parametrize("hold", [dict, pd.Series])
def test_values_by_target(hold):
    found = rx.fit(X, TARGETS, hold({"v": 9, "u": 1}), sigma2=hold({"v": 4, "u": 2}))
    expected = rx.fit(X, TARGETS, [1, 9], sigma2=[2, 4])
    assert_allclose(found.standard_errors(), expected.standard_errors())
    assert_allclose(rx.path(X, TARGETS, hold({"v": 9, "u": 1})).alpha, [[1, 9]])
    model = rx.Ridge(hold({"v": 9, "u": 1})).partial_fit(X, TARGETS)
    assert_allclose(model.coef_, expected.coefficients)


@pytest.mark.parametrize("hold", [dict, pd.DataFrame, pl.DataFrame])
def test_a_grid_for_each_target(hold):
    assert_allclose(rx.path(X, TARGETS, hold({"v": [3, 4], "u": [1, 2]})).alpha, [[1, 3], [2, 4]])


def test_true_slopes_by_target_and_feature():
    fit, beta = rx.fit(FRAME, TARGETS), pd.DataFrame(X[:2], ["u", "v"], list("abc"))
    assert_allclose(fit.bias(beta.iloc[::-1, ::-1]), fit.bias(X[:2]))


def test_a_row_of_a_frame_with_other_columns():
    data, fit = FRAME.assign(y=y, text="t").iloc[:, ::-1], rx.fit(FRAME, y)
    assert_allclose(fit.predict(data.iloc[3]), fit.predict(X[3:4]))
    analysis = rx.variance_analysis(FRAME, 2.0, 1.0)
    assert_allclose(analysis.mean_variance(data.iloc[3]), analysis.mean_variance(X[3]))
    model = rx.Ridge.from_formula("y ~ a + np.log(b)", data)
    for row in (data.iloc[3], data.iloc[3].to_dict()):
        assert_allclose(model.predict(row), model.predict(data)[3:4])
    for rows in (data.to_dict("records"), data.to_dict("list"), [x for _, x in data.iterrows()]):
        assert_allclose(fit.predict(rows), fit.predict(X))


def test_a_default_index_and_positions():
    plain = rx.fit(X, y).bias([1, 2, 3])
    for beta in (pd.Series([1, 2, 3]), {2: 3, 0: 1, 1: 2}, {"x2": 3, "x0": 1, "x1": 2}):
        assert_allclose(rx.fit(X, y).bias(beta), plain)
    assert_allclose(rx.fit(FRAME, y).bias(pd.Series([1, 2, 3])), plain)
    numbered = rx.fit(FRAME.set_axis([2, 1, 0], axis=1), y)
    assert_allclose(numbered.bias(pd.Series([3, 2, 1])), plain)


UNMATCHED = [
    (lambda: rx.fit(FRAME, y).wald_test({"z": 1}), r"R names \['z'\], which are not among"),
    (lambda: rx.fit(FRAME, y).wald_test(["a", "b"], {"a": 1}), "value lacks 1 of the rows of R"),
    (lambda: rx.fit(FRAME, y).wald_test(np.eye(3), FRAME.iloc[0]), "rows of R have no names"),
    (lambda: rx.fit(FRAME, y).bias({"a": 1, "b": 1}), r"beta lacks 1 of the features: \['c'\]"),
    (lambda: rx.fit(FRAME, y).bias(pd.Series(1, list("aabc"))), "'a' is used more than once"),
    (lambda: rx.fit(FRAME, y).predict(pd.Series({"a": 1})), "X lacks 2 of the features"),
    (lambda: rx.fit(X, y).bias(FRAME.iloc[0]), "features have no names"),
    (lambda: rx.fit(X, y, penalty_factor=FRAME.iloc[0]), "features have no names"),
    (lambda: rx.fit([FRAME.iloc[0], FRAME.iloc[1, ::-1]], [1, 2]), "list of rows with labels"),
    (lambda: rx.fit(FRAME.to_dict("records"), y), r"pandas.DataFrame\(X\)"),
    (lambda: rx.fit(X, TARGETS, {"u": 1}), "alpha lacks 1 of the targets"),
    (lambda: rx.fit(X, TARGETS["u"], {"v": 1}), r"alpha names \['v'\]"),
    (lambda: rx.fit(X, np.c_[y, y2], TARGETS.iloc[0]), "targets have no names"),
    (lambda: rx.fit([(X, TARGETS["u"]), (X, TARGETS["v"])]), r"lacks \['u'\] and adds \['v'\]"),
    (lambda: rx.Ridge().fit(X, pl.Series("u", y)).partial_fit(X, TARGETS[["v"]]), "y has other"),
]


@pytest.mark.parametrize(("ask", "message"), UNMATCHED, ids=[m for _, m in UNMATCHED])
def test_names_that_cannot_be_matched(ask, message):
    with pytest.raises(ValueError, match=message):
        ask()


def test_a_labelled_error_cov():
    index = pd.Index(list("stuvwxyz"))
    matrix = 0.5 ** np.abs(np.arange(8) - np.arange(8)[:, None]) + np.diag(w)
    frame, target = pd.DataFrame(matrix, index, index), pd.Series(y, index)
    expected = rx.fit(X, y, error_cov=matrix).standard_errors()
    for given_cov in (frame, frame.iloc[:, ::-1], pd.DataFrame(matrix, index)):
        assert_allclose(rx.fit(X, target, error_cov=given_cov).standard_errors(), expected)
    with pytest.raises(ValueError, match="y and error_cov have different indexes"):
        rx.fit(X, target, error_cov=frame.iloc[::-1, ::-1])
    with pytest.raises(ValueError, match="not among the rows"):
        rx.fit(X, target, error_cov=frame.set_axis(list("abcdefgh"), axis=1))


def backwards(values):
    return pd.Series(values)[::-1]


@pytest.mark.parametrize("name", ["sample_weight", "groups", "clusters", "error_cov"])
def test_indexes_that_disagree_beside_a_plain_array(name):
    options = {"cov_type": "cluster"} if name in ("groups", "clusters") else {}
    rows = {"X": X, "y": pd.Series(y), name: backwards(CLUSTERS + 1)}
    for source in (rows, {"X": batches([4], **rows)}, rows | {"X": da.from_array(X, 4)}):
        with pytest.raises(ValueError, match=f"y and {name} have different indexes"):
            rx.fit(**source, **options)
    if name != "sample_weight":
        with pytest.raises(ValueError, match=f"sample_weight and {name} have different"):
            rx.fit(**rows | {"y": y}, sample_weight=pd.Series(w), **options)


def test_indexes_that_disagree_after_the_fit():
    fit, target = rx.fit(X, y), pd.Series(y)
    for ask in (
        lambda: fit.score_targets(X, target, sample_weight=backwards(w)),
        lambda: fit.predict_interval(FRAME, sample_weight=backwards(w)),
        lambda: rx.plot.residuals(fit, X, target, sample_weight=backwards(w)),
        lambda: rx.plot.predictions(fit, X, target, against=backwards(w)),
    ):
        with pytest.raises(ValueError, match="have different indexes"):
            ask()


@pytest.mark.parametrize(
    "labels",
    [
        [2**63 - 2 + int(i) for i in CLUSTERS],
        [2**70 + int(i) for i in CLUSTERS],
        [[2**63 - 2 + int(i)] for i in CLUSTERS],
        CLUSTERS.astype(np.uint64) + 2**63,
        CLUSTERS[:, None],
        pd.DataFrame({"id": CLUSTERS}),
        pl.DataFrame({"id": CLUSTERS.astype(str)}),
        np.ma.array(CLUSTERS),
        [1, 1, "1", "1", 2, 2, "2", "2"],
        CLUSTERS.astype("datetime64[D]"),
    ],
)
def test_labels_in_any_holder(labels):
    expected = rx.fit(X, y, cov_type="cluster", clusters=CLUSTERS).standard_errors()
    rows = {"X": X, "y": y, "clusters": labels}
    for source in (rows, {"X": batches([3], **rows)}, rows | {"X": da.from_array(X, 3)}):
        assert_allclose(rx.fit(**source, cov_type="cluster").standard_errors(), expected)


def test_masked_labels_are_missing():
    rows = {"X": X, "y": y, "clusters": np.ma.masked_equal(CLUSTERS, 1)}
    for source in (rows, {"X": [rows]}, rows | {"X": da.from_array(X, 4)}):
        with pytest.raises(ValueError, match="clusters is missing at row 2"):
            rx.fit(**source, cov_type="cluster")


ODD_NAMES = ["a", "a b", "a - b", "f(x, y)[1]", "2", "µ=", "e5"]
ODD = pd.DataFrame(np.random.default_rng(3).normal(size=(30, 8)), columns=[*ODD_NAMES, "y"])


@pytest.mark.parametrize(
    ("text", "rows", "values"),
    [
        ("a = a b", [{"a": 1, "a b": -1}], 0),
        ("a - b", [{"a - b": 1}], 0),
        ("2", [{"2": 1}], 0),
        ("a+2*a b=1, e5 == 2", [{"a": 1, "a b": 2}, {"e5": 1}], [1, 2]),
        (["a", "f(x, y)[1] = -1e-1"], [{"a": 1}, {"f(x, y)[1]": 1}], [0, -0.1]),
        ("(a - `2`) / 4 + 1 = intercept * 2", [{"a": 0.25, "2": -0.25, "intercept": -2}], -1),
        ("a = µ= = 3", [{"a": 1}, {"µ=": 1}], 3),
    ],
)
def test_hypotheses_as_text(text, rows, values):
    result = rx.fit(ODD[ODD_NAMES], ODD["y"])
    found, expected = result.wald_test(text), result.wald_test(rows, values)
    np.testing.assert_allclose(found.statistic, expected.statistic)
    np.testing.assert_allclose(found.p_value, expected.p_value)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.integers(-3, 3).filter(bool), min_size=13, max_size=13))
def test_text_for_an_array_is_what_statsmodels_reads(numbers):
    X, y = np.random.default_rng(0).normal(size=(40, 11)), np.arange(40.0)
    names = ["intercept", *(f"x{j}" for j in range(11))]
    text = " + ".join(map("{} * {}".format, numbers, names)) + f" = {numbers[-1]}, x1 = x10"
    expected = OLS(y, pd.DataFrame(np.c_[np.ones(40), X], columns=names)).fit()
    found = rx.fit(X, y).wald_test(text)
    np.testing.assert_allclose(found.p_value, expected.f_test(text).pvalue)


@pytest.mark.parametrize(
    ("text", "value", "message"),
    [
        ("a = ab", 0, "names 'ab', which is not a feature"),
        ("__import__('os')", 0, "not a feature"),
        *((x, 0, "linear equation") for x in ("", "a =", "a * e5", "a / 0", "1 = 1", "a e5", "a,")),
        ("a ** 2", 0, "linear equation"),
        ("a = 1e999", 0, "linear equation"),
        ("(" * 500 + "a" + ")" * 500, 0, "linear equation"),
        ("a = 1", 2, "right side in one place"),
    ],
)
def test_bad_hypotheses_as_text(text, value, message):
    with pytest.raises(ValueError, match=message):
        rx.fit(ODD[ODD_NAMES], ODD["y"]).wald_test(text, value)


def test_each_way_of_two_way_clusters_must_share_the_index():
    rng, rows = np.random.default_rng(0), pd.Series(range(100))
    ways = [rows // 10, (rows % 10).sample(frac=1, random_state=0)]
    with pytest.raises(ValueError, match=r"clusters\[0\] and clusters\[1\] have different indexes"):
        rx.fit(rng.normal(size=(100, 2)), rng.normal(size=100), cov_type="cluster", clusters=ways)
