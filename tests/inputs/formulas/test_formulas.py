"""Models from formulas."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import linear_model
from sklearn.base import clone
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score

import ridge_xp as rx

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "x": RNG.uniform(1, 5, 30),
        "region": np.array(["north", "south", "east"])[np.arange(30) % 3],
        "grade": np.arange(30) % 4,
        "on sale": RNG.random(30) < 0.5,
        "y": RNG.normal(size=30),
        "w": RNG.uniform(1, 2, 30),
    }
)
INDICATORS = pd.get_dummies(DATA["region"]).to_numpy(float)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas, pa.table])
@pytest.mark.parametrize(("model", "options"), [(rx.Ridge, {"alpha": 3}), (rx.RidgeCV, {"cv": 3})])
def test_a_formula_is_its_columns(kind, model, options):
    data, design = kind(DATA), np.c_[DATA["x"], INDICATORS, DATA["on sale"]]
    fitted = model.from_formula("y ~ x + C(region) + `on sale`", data, sample_weight="w", **options)
    expected = model(**options).fit(design, DATA["y"], DATA["w"])
    assert list(fitted.feature_names_in_[:2]) == ["x", "C(region)[east]"]
    np.testing.assert_allclose(fitted.coef_, expected.coef_)
    new = kind(DATA[:2].drop(columns="y"))
    copy = pickle.loads(pickle.dumps(fitted))
    np.testing.assert_allclose(copy.predict_interval(new), expected.predict_interval(design[:2]))
    assert type(fitted.coef_table()) is type(data)


@pytest.mark.parametrize("formula", ["y ~ x + region", "y ~ x * C(region) + C(grade):region"])
@pytest.mark.parametrize("alpha", [0, 5])
def test_the_first_level_does_not_matter(formula, alpha):
    renamed = DATA.replace({"region": {"east": "zenith"}})
    fits = [rx.Ridge.from_formula(formula, data, alpha=alpha) for data in (DATA, renamed)]
    np.testing.assert_allclose(fits[0].predict(DATA), fits[1].predict(renamed))


def test_transforms_remember_the_training_data():
    model = rx.Ridge.from_formula("np.exp(y) ~ scale(x) + poly(w, 2) + np.log(x) - 1", DATA)
    assert not model.fit_intercept
    np.testing.assert_allclose(model.predict(DATA[:3]), np.exp(DATA["y"][:3]) - model.residuals[:3])


def test_several_targets_every_column_and_more_batches():
    model = rx.Ridge.from_formula("y + w ~ .", DATA[:20])
    model.partial_fit(DATA[20:], DATA[20:][["w", "y"]])
    design = np.c_[DATA["x"], INDICATORS, DATA["grade"], DATA["on sale"]]
    np.testing.assert_allclose(
        model.predict(DATA), rx.fit(design, DATA[["y", "w"]]).predict(design)
    )


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int64"])
def test_arithmetic_on_integers_does_not_overflow(dtype):
    data = pd.DataFrame({"k": np.arange(0, 120, 4).astype(dtype), "y": DATA["y"]})
    expected = rx.fit(np.c_[(data["k"] - 50.0) ** 11 / 1e19], data["y"])
    np.testing.assert_allclose(
        rx.Ridge.from_formula("y ~ I((k - 50)**11 / 1e19)", data).coef_, expected.coefficients
    )


def test_levels_are_the_same_however_they_are_held(tmp_path):
    held = DATA.assign(grade=pd.Categorical(DATA["grade"]), band=pd.cut(DATA["x"], 3))
    plain = held.assign(grade=DATA["grade"])
    for first, second in ((held, plain), (plain, held)):
        fitted = rx.Ridge.from_formula("y ~ C(grade) + band", first)
        rx.save(fitted, tmp_path / "model")
        model = rx.load(tmp_path / "model")
        assert model.feature_names_in_[0] == "C(grade)[0]"
        np.testing.assert_allclose(model.predict(second), DATA["y"] - fitted.residuals)


def test_many_levels_stay_sparse(monkeypatch):
    data = pd.DataFrame({"shop": np.arange(200) % 50, "y": RNG.normal(size=200)})
    expected = rx.Ridge.from_formula("y ~ C(shop)", data).predict(data)
    monkeypatch.setattr("ridge_xp.inputs.formulas.matrix.DENSE_ELEMENTS", 0)
    model = rx.Ridge.from_formula("y ~ C(shop)", data)
    assert model.solver_ == "cg"
    np.testing.assert_allclose(model.predict(data), expected)


@pytest.mark.parametrize(
    ("new", "message"),
    [
        (DATA.assign(region="west"), "unseen level.*west"),
        (DATA.assign(grade=7), "unseen level.*7"),
        (DATA.assign(region=1.0), "unseen level.*1.0"),
        (DATA.assign(x="a"), "'x' holds labels"),
        (DATA.drop(columns="x"), "'x', which is not a column"),
        (DATA.assign(region=["east", None] * 15), "'region' is missing at row 1"),
    ],
)
def test_bad_new_rows(new, message):
    model = rx.Ridge.from_formula("y ~ x + region + C(grade)", DATA)
    with pytest.raises(ValueError, match=message):
        model.predict(new)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("x + w", {}, "write it as"),
        ("y ~ x +* (", {}, "cannot be read"),
        ("1 ~ x", {}, "name a column before"),
        ("y ~ 0", {}, "no terms"),
        ("y ~ age", {}, "'age', which is not a column"),
        ("region ~ x", {}, "response 'region' holds"),
        ("y ~ np.log(x - 3)", {}, "NaN at row .*np.log"),
        ("y ~ I(x - x.mean())", {}, "depends on the other rows"),
        ("y ~ I(x / np.std(x))", {}, "depends on the other rows"),
        ("y ~ x - 1", {"fit_intercept": True}, "removes the intercept"),
        ("y ~ x", {"sample_weight": "size"}, "'size', which is not a column"),
    ],
)
def test_bad_formulas(formula, options, message):
    with pytest.raises(ValueError, match=message):
        rx.Ridge.from_formula(formula, DATA, **options)


def test_a_missing_extra_gives_its_install_command(monkeypatch):
    monkeypatch.setattr("ridge_xp._backend.system.extras.find_spec", lambda name: None)
    with pytest.raises(ImportError, match=r"pip install 'ridge_xp\[formula\]'"):
        rx.Ridge.from_formula("y ~ x", DATA)


def test_a_plot_reads_a_raw_frame_through_the_formula():
    from matplotlib.figure import Figure

    model = rx.Ridge.from_formula("y ~ np.log(x) + region", DATA)
    ax = rx.plot.predictions(model, DATA, against="np.log(x)", ax=Figure().subplots())
    np.testing.assert_allclose(ax.lines[0].get_xdata(), np.sort(np.log(DATA["x"])))


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas, pa.table])
@pytest.mark.parametrize("model", [rx.Ridge, rx.RidgeCV])
def test_a_model_keeps_its_formula_and_its_named_columns(kind, model):
    data, y = kind(DATA), DATA["y"].to_numpy()
    options = {"sample_weight": "w", "clusters": "grade", "cov_type": "cluster"}
    options |= {"alphas": [2.0]} if model is rx.RidgeCV else {"alpha": 2.0}
    fitted = model.from_formula("y ~ x + region - 1", data, **options)
    for twin in (clone(fitted).fit(data, y), pickle.loads(pickle.dumps(fitted)).fit(data)):
        np.testing.assert_allclose(twin.standard_errors(), fitted.standard_errors())
        assert twin.score(data) == fitted.score(data, y)
    design, expected = np.c_[DATA["x"], INDICATORS], []
    for train, test in KFold(3).split(y):
        plain = linear_model.Ridge(2, fit_intercept=False)
        plain.fit(design[train], y[train], DATA["w"][train])
        expected.append(plain.score(design[test], y[test]))
    np.testing.assert_allclose(cross_val_score(fitted, data, y, cv=3), expected)
    np.testing.assert_allclose(cross_val_score(fitted, data, cv=3), expected)


def test_a_search_over_formulas():
    data = DATA.assign(y=np.log(DATA["x"]) + 1)
    formulas = ["y ~ x", "y ~ np.log(x) - 1", "y ~ np.log(x)"]
    search = GridSearchCV(rx.Ridge(0), {"formula": formulas}).fit(data, data["y"])
    assert search.best_params_ == {"formula": "y ~ np.log(x)"}
    np.testing.assert_allclose(search.predict(data[["x"]]), data["y"])


def test_y_and_the_response_must_agree():
    model = rx.Ridge.from_formula("np.log(w) ~ x", DATA)
    before, logs = model.coef_, np.log(DATA["w"])
    for method in (model.fit, model.partial_fit, model.score):
        with pytest.raises(ValueError, match="y differs from the response"):
            method(DATA, DATA["w"])
    assert model.score(DATA, logs) == pytest.approx(model.r_squared)
    np.testing.assert_allclose(model.fit(DATA, logs).coef_, before)
    np.testing.assert_allclose(model.fit(DATA[["x"]], logs).coef_, before)
    np.testing.assert_allclose(rx.Ridge(formula="~ x").fit(DATA, logs).coef_, before)


def test_shuffling_the_response_column_does_not_change_a_score():
    model = rx.Ridge.from_formula("y ~ x", DATA)
    found = permutation_importance(model, DATA[["x", "y"]], DATA["y"], n_repeats=1, random_state=0)
    assert found.importances_mean[0] != 0 == found.importances_mean[1]


def test_partial_fit_reads_batches_through_the_formula():
    whole = rx.Ridge.from_formula("y ~ x + region - 1", DATA, sample_weight="w")
    model = clone(whole).set_params(fit_intercept=True)
    for rows in (slice(10), slice(0), slice(10, 11), slice(11, None)):
        model.partial_fit(DATA[rows])
    np.testing.assert_allclose(model.predict(DATA), whole.predict(DATA))
    with pytest.raises(ValueError, match="formula has changed"):
        model.set_params(formula="y ~ x").partial_fit(DATA)


def test_a_level_that_a_fold_lacks():
    data = DATA.assign(g=["rare"] + ["common"] * 29)
    with pytest.raises(ValueError, match=r"'g' has the unseen level.*rare.*levels="):
        cross_val_score(rx.Ridge(formula="y ~ x + g"), data, error_score="raise")
    listed = rx.Ridge(formula="y ~ x + C(g, levels=['common', 'rare'])")
    design = np.c_[data["x"], pd.get_dummies(data["g"])]
    expected = cross_val_score(linear_model.Ridge(), design, data["y"])
    np.testing.assert_allclose(cross_val_score(listed, data), expected)
    declared = data.astype({"g": "category"})
    np.testing.assert_allclose(cross_val_score(rx.Ridge(formula="y ~ x + g"), declared), expected)
