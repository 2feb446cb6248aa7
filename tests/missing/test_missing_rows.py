"""Rows with a missing feature, weight or label, and the scores of rows with gaps."""

import numpy as np
import pandas as pd
import pytest
from gaps import alone, incomplete, own_rows
from samples import answers, assert_same, batches
from sklearn.base import clone
from sklearn.metrics import mean_absolute_error, r2_score
from sklearn.utils import get_tags
from storage.saved import reloaded

import ridge_xp as rx

pytestmark = pytest.mark.filterwarnings("ignore::ridge_xp.GridEdgeWarning")
X, Y = incomplete()
y, NEW, GRID = Y[:, 0], X[10:15], [0.1, 3.0, 50.0]
ROWS = own_rows(X, y)


def test_the_default_error_names_the_option():
    clean, labels = np.nan_to_num(X), [None, *"ab" * 19, "c"]
    frame = pd.DataFrame({"x": X[:, 0], "y": clean[:, 1]})
    for call in (
        lambda: rx.fit(X, clean),
        lambda: rx.select(clean, Y),
        lambda: rx.fit(np.ma.masked_invalid(X), clean),
        lambda: rx.fit(clean, clean, sample_weight=abs(y)),
        lambda: rx.fit(clean, clean, cov_type="CR1", clusters=labels),
        lambda: rx.Ridge.from_formula("y ~ x", frame),
        lambda: rx.fit(clean, clean).predict(X),
    ):
        with pytest.raises(ValueError, match='missing="drop"'):
            call()
    with pytest.raises(ValueError, match="missing is 'omit'; use one of 'raise', 'drop'"):
        rx.fit(X, y, missing="omit")


def test_infinities_and_bad_weights_stay_errors():
    bad = np.where(np.arange(40)[:, None] == np.argmax(own_rows(X, Y.sum(axis=1))), np.inf, 0)
    for call in (
        lambda: rx.fit(X + bad, y, missing="drop"),
        lambda: rx.fit(X + bad, Y, missing="drop"),
        lambda: rx.fit(X, Y + bad, missing="drop"),
        lambda: rx.fit(X, y, missing="drop").predict(X + bad),
        lambda: rx.fit(X, Y, missing="drop").score_targets(X, Y + bad),
    ):
        with pytest.raises(ValueError, match="contains infinity"):
            call()
    with pytest.raises(ValueError, match="negative"):
        rx.fit(X, y, sample_weight=-abs(y), missing="drop")
    with pytest.raises(ValueError, match="leaves no row"):
        rx.fit(X, y * np.nan, missing="drop")


def test_rows_are_dropped_on_every_backend(xp):
    weight = np.where(np.arange(40) == 11, np.nan, np.linspace(1, 2, 40))
    arrays, rows = [xp(X), xp(y), xp(weight)], ROWS & ~np.isnan(weight)
    fit = rx.fit(*arrays[:2], sample_weight=arrays[2], missing="drop")
    own = rx.fit(X[rows], y[rows], sample_weight=weight[rows])
    xp.close(fit.confidence_intervals(), own.confidence_intervals())
    predicted = X @ own.coefficients + own.intercept
    xp.close(fit.predict(arrays[0]), predicted)
    xp.close(fit.residuals, np.where(rows, y - predicted, np.nan))
    assert fit.n_samples == rows.sum()
    for array, before in zip(arrays, (X, y, weight), strict=True):
        xp.close(array, before)


def test_every_kind_of_missing_value():
    expected, integers = alone(rx.fit, X.round(), y), pd.DataFrame(X.round()).astype("Int64")
    masked = np.ma.array(np.nan_to_num(X.round()).astype(int), mask=np.isnan(X))
    listed = np.where(np.isnan(X), None, X.round()).tolist()
    polars = pytest.importorskip("polars").DataFrame(listed, orient="row")
    for given in (integers, masked, listed, polars):
        fit = rx.fit(given, np.ma.masked_invalid(y), missing="drop")
        assert_same(answers(fit, NEW), answers(expected, NEW))
        gaps = np.isnan(X).any(axis=1)
        for values in (fit.predict(given), fit.predict_interval(given)[:, 0], fit.leverage(given)):
            np.testing.assert_array_equal(np.isnan(values), gaps)


def test_rows_without_a_label():
    labels = np.array([*"dbca" * 10], object)
    labels[[0, 21]] = None
    rows = ROWS & np.not_equal(labels, None)
    for name, options in (("clusters", {"cov_type": "cluster"}), ("absorb", {})):
        fit = rx.fit(X, y, missing="drop", **{name: labels}, **options)
        own = rx.fit(X[rows], y[rows], **{name: labels[rows]}, **options)
        assert_same([fit.p_values(), fit.residuals[rows]], [own.p_values(), own.residuals])
        assert np.isnan(fit.residuals[~rows]).all()
    predicted = fit.predict(X, absorb=labels)
    assert_same([predicted[rows]], [own.predict(X[rows], absorb=labels[rows])])
    assert list(np.flatnonzero(np.isnan(predicted))) == [0, 3, 7, 21]
    assert fit.score_targets(X, y, absorb=labels) == pytest.approx(own.r_squared)
    found = rx.select(X, y, GRID, cv="loo", groups=labels, missing="drop")
    assert_same(
        [found.scores], [rx.select(X[rows], y[rows], GRID, cv="loo", groups=labels[rows]).scores]
    )


def test_bands():
    found, own = (
        rx.select(X, y, bands=[0, 0, 1], missing="drop"),
        alone(rx.select, X, y, bands=[0, 0, 1]),
    )
    assert_same(answers(found.best, NEW), answers(own.best, NEW), 1e-6)


def test_pipelines_may_pass_gaps_on():
    model = rx.RidgeCV(GRID, missing="drop", store_cv_results=True).fit(X, Y)
    assert get_tags(model).input_tags.allow_nan
    assert not get_tags(rx.Ridge()).input_tags.allow_nan
    assert_same([np.nanmean(model.cv_results_, axis=0).T], [model.cv_scores_])


def test_complete_data_is_fitted_as_usual():
    fits = [rx.fit(X[ROWS], y[ROWS], missing=how) for how in ("raise", "drop")]
    assert_same(*(answers(fit, NEW) for fit in fits), 0)


def test_streams_moments_and_partial_fits():
    targets = Y[:, [0, 2]]
    parts = batches([3, 4, 20], X=X, y=targets)  # The second batch is dropped whole.
    expected = rx.fit(X[ROWS], targets[ROWS])
    model = rx.Ridge(missing="drop")
    for part in parts:
        model.partial_fit(**part)
    moments = reloaded(rx.moments(X, targets, missing="drop"))
    for fit in (rx.fit(iter(parts), missing="drop"), rx.fit(moments, missing="drop"), model):
        assert_same(answers(fit, NEW), answers(expected, NEW))
        assert np.isnan(fit.predict(X)[3]).all()
    found = rx.select(parts, alphas=GRID, cv="loo", cov_type="HC3", missing="drop")
    own = rx.select(X[ROWS], targets[ROWS], GRID, cov_type="HC3")
    assert_same([found.scores, found.best.p_values()], [own.scores, own.best.p_values()])


def test_dask():
    array = pytest.importorskip("dask.array")
    lazy, targets = array.from_array(X, (15, 3)), array.from_array(y, 15)
    fit, own = rx.fit(lazy, targets, missing="drop"), alone(rx.fit, X, y)
    assert_same([fit.p_values(), fit.score_targets(lazy, targets)], [own.p_values(), own.r_squared])
    assert_same([fit.predict(lazy).compute()], [X @ own.coefficients + own.intercept])


def test_formulas():
    frame = pd.DataFrame(
        {"x": X[:, 0], "a": y, "b": Y[:, 1], "g": [*"uvwv" * 10], "unused": np.nan}
    )
    frame = frame.assign(w=np.linspace(1, 2, 40), c=np.arange(40.0) % 7)
    frame.loc[[12, 13, 14], ["g", "w", "c"]] = [[None, 1, 1], ["u", np.nan, 1], ["z", 1, np.nan]]
    options = {"sample_weight": "w", "clusters": "c", "cov_type": "CR1"}
    model = reloaded(rx.Ridge.from_formula("a + b ~ x + C(g)", frame, missing="drop", **options))
    predicted = model.predict(frame)
    assert list(np.flatnonzero(np.isnan(predicted[:, 0]))) == [3, 12]
    assert np.isnan(model.predict(frame.iloc[[12]])).all()
    for j, name in enumerate("ab"):
        rows = frame.dropna(subset=[name, *"xgwc"])
        own = rx.Ridge.from_formula(f"{name} ~ x + C(g)", rows, **options)
        found = [model.coef_[j], model.p_values()[j], predicted[rows.index, j]]
        assert_same(found, [own.coef_, own.p_values(), own.predict(rows)])
    single = clone(model).set_params(formula="a ~ x | c", cov_type="classic", row_data=None)
    assert single.fit(frame).score(frame) == pytest.approx(single.r_squared)


@pytest.mark.parametrize("scoring", ["r2", "mse", "correlation", "neg_mean_absolute_error"])
def test_scores_use_the_rows_that_each_target_has(scoring):
    fit, (new, truth) = rx.fit(X, Y, missing="drop"), incomplete(seed=1)
    weight, expected = np.linspace(1, 2, 40), []
    truth[:20, 1] = truth[:, 5] = np.nan
    for y, predicted in zip(truth.T[:5], fit.predict(new).T, strict=False):
        a, b, w = (x[own_rows(new, y)] for x in (y, predicted, weight))
        cov = np.cov(a, b, aweights=w)
        scores = {"r2": r2_score(a, b, sample_weight=w), "mse": np.average((a - b) ** 2, weights=w)}
        scores["correlation"] = cov[0, 1] / np.sqrt(cov[0, 0] * cov[1, 1])
        expected.append(scores.get(scoring, -mean_absolute_error(a, b, sample_weight=w)))
    found = [fit.score_targets(new, truth, scoring, sample_weight=weight)]
    if scoring in scores:
        parts = batches([3, 4, 15, 38], X=new, y=truth, sample_weight=weight)
        found.append(fit.score_targets(iter(parts), scoring=scoring))
    assert_same(found, [[*expected, np.nan]] * len(found))


def test_any_result_scores_a_stream(xp):
    complete, targets = xp(X[ROWS]), xp(Y[ROWS][:, [0, 2]])
    path = rx.path(complete, targets, GRID)
    parts = [(complete[:9, :], targets[:9, :]), (complete[9:, :], targets[9:, :])]
    xp.close(path.score_targets(lambda: iter(parts)), xp.host(path.r_squared))


def test_what_a_stream_cannot_be_scored_by():
    fit, parts = alone(rx.fit, X, y), [(NEW, np.ones(5)), (X, y)]
    with pytest.raises(ValueError, match="in batch 1, X contains NaN"):
        fit.score_targets(parts)
    with pytest.raises(ValueError, match="'mse', 'r2' or 'correlation'"):
        fit.score_targets(parts, scoring="neg_mean_absolute_error")
    with pytest.raises(TypeError, match="put it in each batch"):
        fit.score_targets(parts, sample_weight=np.ones(5))
    with pytest.raises(ValueError, match="y is None"):
        fit.score_targets(NEW)


def test_choosing_targets():
    frame = pd.DataFrame(np.nan_to_num(Y), columns=list("abcdef"))
    clean, options = np.nan_to_num(X), {"cov_type": "HC1"}
    fit = rx.fit(clean, frame, np.arange(1.0, 7), **options)
    own = rx.fit(clean, frame[["b", "e"]], [2, 5], **options)
    mask = frame.columns.isin(["b", "e"])
    shuffled = pd.Series(mask, frame.columns)[::-1]
    for choice in (["b", "e"], (1, -2), ["b", 4], mask, list(mask), shuffled, slice(1, 5, 3)):
        assert_same(answers(fit.target(choice), NEW), answers(own, NEW))
        assert list(fit.target(choice).coef_table().target.unique()) == ["b", "e"]
    assert_same(answers(fit.target("e"), NEW), answers(own.target(1), NEW))
    assert fit.target(["e"]).residuals.shape == (40, 1)
    with pytest.raises(KeyError, match="no targets are named 'z'"):
        fit.target("z")
    for choice, message in ((mask[:3], "3 entries"), (mask & False, "none"), ([0, 6], "range")):
        with pytest.raises(IndexError, match=message):
            fit.target(choice)


@pytest.mark.parametrize("order", ["C", "F"])
def test_rows_that_are_cleaned_a_block_at_a_time(xp, monkeypatch, order):
    monkeypatch.setattr("ridge_xp.inputs.rows.unused_rows.PART_ELEMENTS", 40)
    rng = np.random.default_rng(0)
    X, y = np.asarray(rng.normal(size=(60, 4)), order=order), rng.normal(size=60)
    X[3, 1], X[41, :2], y[[5, 25]] = np.nan, [np.nan, np.inf], np.nan
    given, rows = xp(X), np.isfinite(X.sum(axis=1) + y)
    fit = rx.fit(given, xp(y), missing="drop")
    xp.close(fit.coefficients, rx.fit(X[rows], y[rows]).coefficients)
    assert np.isnan(xp.host(given)[3, 1])
    X[7, :2] = np.inf, -np.inf
    with pytest.raises(ValueError, match="contains infinity"):
        rx.fit(xp(X), xp(y), missing="drop")
