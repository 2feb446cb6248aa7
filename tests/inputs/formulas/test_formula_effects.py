"""Fixed effects as users give them: labels, formulas, new rows, files and mistakes."""

import datetime
import io
import pickle

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone

import ridge_xp as rx

close = np.testing.assert_allclose


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(60, 3)), columns=["x", "z", "y"])
    return frame.assign(
        firm=rng.permutation(np.repeat(list("fbdace"), 10)),
        year=2000 + np.arange(60) % 4,
        region=np.arange(60) // 20,
        w=rng.uniform(1, 2, 60),
    )


def fitted(data, **options):
    return rx.fit(data[["x", "z"]], data.y, **{"absorb": data[["firm", "year"]]} | options)


def test_every_way_to_give_labels_is_the_same(data):
    X, pair = data[["x", "z"]], data[["firm", "year"]]
    expected = fitted(data).predict(X, absorb=pair[["year", "firm"]])
    for labels in (
        [data.firm, data.year],
        [data.firm.tolist(), data.year.tolist()],
        pair.to_numpy(),
        pair.to_numpy().tolist(),
        pair.astype("category"),
        pl.from_pandas(pair).to_arrow(),
        dict(pair),
        pd.MultiIndex.from_frame(pair),
    ):
        close(fitted(data, absorb=labels).predict(X, absorb=labels), expected)
    for frame in (data, pl.from_pandas(data)):
        close(rx.Ridge.from_formula("y ~ x + z | firm + year", frame).predict(data), expected)
    named = rx.Ridge.from_formula("y ~ x + z - 1 | firm", data, absorb="year")
    close(clone(named).fit(data).predict(data), expected)
    model = rx.Ridge().fit(X, data.y, absorb=pair)
    close(model.predict(X[:1], absorb=[[data.firm[0]], [data.year[0]]]), expected[:1])
    close(model.score(X, data.y, absorb=pair), model.r_squared)


def test_combinations_are_one_set(data):
    cells = list(zip(data.region, data.year, strict=True))
    expected = fitted(data, absorb=[data.firm, cells])
    for operator in ":^":
        model = rx.Ridge.from_formula(f"y ~ x + z | firm + region{operator}year", data)
        close(model.predict(data[::-1]), (data.y - expected.residuals)[::-1])
        assert len(model.fixed_effects["region:year"]) == 12


def test_the_table_of_effects_gives_the_predictions(data):
    fit = fitted(data, sample_weight=data.w)
    firm, year = (fit.fixed_effects[x].set_index("level").effect for x in ("firm", "year"))
    total = fit.contributions(data).sum(axis=1) + data.firm.map(firm) + data.year.map(year)
    close(total, fit.predict(data, absorb=data))
    close(data.w @ data.year.map(year), 0, atol=1e-12)
    path = rx.path(data[["x"]], data[["y", "z"]], [0, 1], absorb=data.firm)
    table = path.fixed_effects["firm"].set_index(["alpha", "target"]).sort_index()
    close(table.loc[1, "z"].effect, path[1].target("z").fixed_effects["firm"].effect)
    assert rx.fit(data[["x"]], data.y).fixed_effects == {}


def test_effects_alone_are_means(data):
    model = rx.Ridge.from_formula("y ~ 1 | firm", data)
    close(model.fixed_effects["firm"].effect, data.groupby("firm").y.mean())


def test_categories_beside_effects(data):
    options = {"alpha": 4, "standardize": True}
    model = rx.Ridge.from_formula("y ~ x * C(region) | firm", data, **options)
    other = rx.Ridge.from_formula(
        "y ~ x * C(region) + firm", data, penalty_factor={"firm": 0}, **options
    )
    close(model.predict(data), other.predict(data))
    close(model.wald_test("C(region)").p_value, other.wald_test("C(region)").p_value)


def test_dates_match_in_any_type(data):
    days = [datetime.date(year, 1, 1) for year in data.year]
    fit = fitted(data, absorb=pd.Series(pd.to_datetime(days), name="day"))
    for labels in (days, np.array(days, "M8[D]"), pl.Series(days), pd.to_datetime(days)):
        close(fit.predict(data, absorb=labels), data.y - fit.residuals)


def test_files_and_pickles(data):
    model = rx.RidgeCV.from_formula(
        "y ~ x + C(region) | firm + region:year", data, cov_type="cluster", clusters="firm"
    )
    file = io.BytesIO()
    rx.save(model, file)
    for twin in (rx.load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(model))):
        close(twin.predict(data), model.predict(data))
        close(twin.p_values(), model.p_values())
        close([twin.edf, twin.r_squared_within], [model.edf, model.r_squared_within])
        pd.testing.assert_frame_equal(twin.fixed_effects["firm"], model.fixed_effects["firm"])


def test_an_unseen_level_is_named(data):
    model = rx.Ridge.from_formula("y ~ x | firm", data, sample_weight=1.0 * (data.firm != "a"))
    with pytest.raises(ValueError, match=r"'firm' has the unseen level\(s\) \['a'\]"):
        model.predict(data)
    assert np.isnan(model.residuals).tolist() == (data.firm == "a").tolist()
    close(model.score(data, sample_weight=1.0 * (data.firm != "a")), model.r_squared)


def test_levels_that_nothing_links_are_not_added(data):
    data = data.assign(firm=data.firm + data.region.astype(str), year=data.year + 9 * data.region)
    model = rx.Ridge.from_formula("y ~ x | firm + year", data)
    assert model.fixed_effects["year"].component.nunique() == 3
    close(model.predict(data), data.y - model.residuals)
    with pytest.raises(ValueError, match="no chain of training rows links"):
        model.predict(data.assign(year=2000))


def test_an_unseen_penalised_level_can_be_the_average(data):
    model = rx.Ridge.from_formula("y ~ x * firm", data, alpha=5, unseen="mean")
    average = np.mean([model.predict(data.assign(firm=x)) for x in "abcdef"], axis=0)
    new = data.assign(firm="new")
    close(clone(model).fit(data).predict(new), average)
    free = rx.Ridge.from_formula("y ~ firm", data, unseen="mean", penalty_factor={"firm": 0})
    strict = rx.Ridge.from_formula("y ~ firm", data)
    for call in (model.predict_interval, model.partial_fit, free.predict, strict.predict):
        with pytest.raises(ValueError, match=r"unseen level\(s\) \['new'\]"):
            call(new)


def test_a_dot_leaves_out_the_columns_that_have_another_role(data):
    options = {"sample_weight": "w", "cov_type": "CR1", "clusters": ["region", "year"]}
    model = rx.Ridge.from_formula("y ~ . | firm", data, **options)
    assert list(clone(model).fit(data).feature_names_in_) == ["x", "z"]
    options = {"groups": "region", "cov_type": "HAC", "max_lag": 1, "time": "year"}
    model = rx.Ridge.from_formula("y ~ . + region", data, absorb="firm", **options)
    assert list(model.feature_names_in_) == ["x", "z", "w", "region"]


def formula(text, **options):
    return lambda data: rx.Ridge.from_formula(text, data, **options)


MISTAKES = [
    (formula("y ~ x", cov_type="CR1", clusters=["firm", "year", "region"]), "at most two ways"),
    (formula("y ~ x | frim"), "absorbs 'frim', which is not a column"),
    (formula("y ~ x | firm * year"), r"after the \| name only"),
    (formula("y ~ x | firm | year"), r"after the \| name only"),
    (formula("y ~ x |"), r"after the \| name only"),
    (formula("y ~ x | firm", absorb=np.arange(60) % 2), "drop absorb"),
    (formula("y ~ x", unseen="zero"), "unseen is 'zero'"),
    (lambda d: rx.Ridge(unseen="mean").fit(d[["x"]], d.y), "categories of a formula"),
    (lambda d: rx.Ridge(formula="y ~ x | firm").partial_fit(d), "cannot hold fixed effects"),
    (lambda d: formula("y ~ x | firm")(d).partial_fit(d), "fixed effects"),
    (lambda d: formula("y ~ x | firm")(d).moments_, "moments cannot hold"),
    (lambda d: formula("y ~ x | firm")(d).predict_interval(d), "absorb does not keep"),
    (lambda d: fitted(d, absorb="firm"), "needs a formula"),
    (lambda d: fitted(d, absorb=d.firm[:50]), r"shape \(50,\) but X has 60 rows"),
    (lambda d: fitted(d, absorb=[d.firm, d.year[::-1]]), "different indexes"),
    (lambda d: fitted(d, absorb=d.firm.where(d.index != 7)), "missing at row 7"),
    (lambda d: fitted(d, absorb={}), "one or more"),
    (lambda d: fitted(d.assign(z=d.z.where(d.index != 7))), "row 7"),
    (lambda d: fitted(d).predict(d), "pass each row's labels as absorb"),
    (lambda d: fitted(d).predict(d, absorb=d.firm), "pass a column for each"),
    (lambda d: fitted(d, absorb=None).predict(d, absorb=d.firm), "has no fixed effects"),
    (lambda d: fitted(d).predict(da.ones((60, 2)), absorb=d), "rows in memory"),
    (lambda d: rx.fit(da.ones((60, 2)), da.ones(60), absorb=d.firm), "X and y in memory"),
    (lambda d: rx.fit([{"X": d[["x"]], "y": d.y, "absorb": d.firm}]), "absorb"),
    (
        lambda d: rx.select(d[["x"]], d.y, absorb=d.firm, cv="loo", scoring="correlation"),
        "use folds",
    ),
    (lambda d: rx.select(d[["x"]], d.y, absorb=d.firm, cv=3, scoring=lambda *_: 0), "held-out"),
]


@pytest.mark.parametrize(("call", "message"), MISTAKES)
def test_mistakes(data, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(data)
