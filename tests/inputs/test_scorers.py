"""Scorers and splitters get what scikit-learn would give them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import linear_model, metrics
from sklearn import model_selection as ms

import ridge_xp as rx

pytestmark = pytest.mark.filterwarnings("ignore::ridge_xp.GridEdgeWarning")

ALPHAS = [0.1, 3.0, 100.0]
rng = np.random.default_rng(0)
X = rng.normal(size=(30, 4))
Y = X @ rng.normal(size=(4, 3)) * [1, 10, 0.1] + rng.normal(size=(30, 3)) * [1, 3, 1]
W = rng.uniform(0.2, 3, 30)
FRAME = pd.DataFrame(X, columns=list("abcd"), index=np.arange(30)[::-1] + 100)
TARGETS = pd.DataFrame(Y, columns=list("uvw"), index=FRAME.index)


def size(model, X, y):
    return -abs(model.coef_).sum()


def perturbed(model, X, y, sample_weight=None):
    X *= 1.5
    return -metrics.mean_squared_error(y, model.predict(X), sample_weight=sample_weight)


def own_score(model, X, y, sample_weight=None):
    return model.score(X, y, sample_weight=sample_weight)


def worst(truth, predicted, sample_weight=None):
    return np.abs(np.asarray(truth) - predicted).max()


POOLED = metrics.make_scorer(metrics.r2_score, multioutput="variance_weighted")
SCORERS = [size, perturbed, own_score, POOLED, metrics.make_scorer(worst, greater_is_better=False)]


def searched(X, y, scoring, cv=3, **rows):
    """scikit-learn's losses, (alphas, folds)."""
    search = ms.GridSearchCV(linear_model.Ridge(), {"alpha": ALPHAS}, scoring=scoring, cv=cv)
    found = search.fit(X, y, **rows).cv_results_
    return -np.transpose([found[f"split{i}_test_score"] for i in range(search.n_splits_)])


@pytest.mark.parametrize("scoring", SCORERS)
@pytest.mark.parametrize("rows", [{}, {"sample_weight": W}], ids=["plain", "weighted"])
@pytest.mark.filterwarnings("ignore:.*sample_weight:UserWarning")
def test_folds_score_as_a_grid_search_does(small_blocks, scoring, rows):
    shared = rx.select(X, Y, ALPHAS, cv=3, scoring=scoring, **rows)
    expected = searched(X, Y, scoring, **rows)
    np.testing.assert_allclose(shared.fold_scores, np.dstack([expected] * 3))
    assert shared.alpha == ALPHAS[expected.mean(axis=1).argmin()]
    each = rx.select(X, Y, ALPHAS, cv=3, scoring=scoring, alpha_per_target=True, **rows)
    np.testing.assert_allclose(each.fold_scores[:, :, 1], searched(X, Y[:, 1], scoring, **rows))


def test_every_library_gives_its_own_models(xp):
    found = rx.select(xp(X), xp(Y), ALPHAS, cv=3, scoring=own_score, alpha_per_target=True)
    xp.close(found.fold_scores[:, :, 2], searched(X, Y[:, 2], own_score))


@pytest.mark.parametrize(
    ("given", "targets"),
    [
        (FRAME, TARGETS),
        (pl.DataFrame(X), pl.DataFrame(Y)),
        (sparse.csr_array(X), Y),
        (X.tolist(), Y.tolist()),
    ],
    ids=["pandas", "polars", "sparse", "lists"],
)
@pytest.mark.parametrize("cv", [3, "loo"])
@pytest.mark.parametrize("each", [False, True])
def test_rows_keep_their_kind(given, targets, cv, each):
    def scoring(model, rows, y):
        assert type(rows) is type(given)
        if given is FRAME:
            pd.testing.assert_frame_equal(rows, FRAME.loc[y.index])
            assert y.equals(TARGETS.loc[y.index, y.name] if each else TARGETS.loc[y.index])
        return -np.abs(np.asarray(y) - model.predict(rows)).mean()

    found = rx.select(given, targets, ALPHAS, cv=cv, scoring=scoring, alpha_per_target=each)
    named = rx.select(X, Y, ALPHAS, cv=cv, scoring="neg_mean_absolute_error")
    np.testing.assert_allclose(found.scores.mean(axis=1), named.scores.mean(axis=1))


def test_a_metric_sees_the_index_of_y():
    def metric(truth, predicted):
        return np.average((truth - predicted) ** 2, weights=truth.index)

    scoring, y = metrics.make_scorer(metric, greater_is_better=False), TARGETS["u"]
    found = rx.select(FRAME, y, ALPHAS, cv=3, scoring=scoring)
    np.testing.assert_allclose(found.fold_scores, searched(FRAME, y, scoring))


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({"standardize": True, "penalty_factor": {"a": 0}}, {}),
        ({"cov_type": "cluster"}, {"clusters": np.arange(30) % 7}),
        ({"cov_type": "HC3", "fit_intercept": False}, {}),
        ({}, {"error_cov": W}),
    ],
)
def test_the_models_have_their_options_and_inference(options, rows):
    def scoring(model, X, y):
        assert isinstance(model, rx.Ridge)
        assert options.items() <= model.get_params().items()
        return -model.alpha * model.standard_errors().sum()

    found = rx.select(FRAME, Y[:, 0], [2.0], cv=2, scoring=scoring, **options, **rows)
    later = {name: value[15:] for name, value in rows.items()}
    refit = rx.fit(FRAME[15:], Y[15:, 0], 2.0, **options, **later)
    np.testing.assert_allclose(found.fold_scores[0, 0], 2 * refit.standard_errors().sum())


def test_a_scorer_of_the_coefficients():
    assert rx.RidgeCV([1, 100], cv=2, scoring=size).fit(X, Y[:, 0]).alpha_ == 100
    default = rx.select(X, Y, cv=2, scoring=size)
    assert default.alpha == default.alphas[-1]


@pytest.mark.parametrize("cv", [3, "loo"])
def test_a_formula_with_a_scorer(cv):
    data = FRAME.assign(y=Y[:, 0], g=np.arange(30) % 3)
    found, named = (
        rx.RidgeCV.from_formula("y ~ a + C(g)", data, alphas=ALPHAS, cv=cv, scoring=scoring)
        for scoring in (own_score, "r2")
    )
    np.testing.assert_allclose(found.cv_scores_, named.cv_scores_)
    np.testing.assert_allclose(
        found.score_targets(data, data.y, own_score), found.score(data, data.y)
    )


@pytest.mark.parametrize("scoring", [own_score, POOLED, lambda *a, **k: POOLED(*a, **k)])
def test_leave_one_out_scores_all_predictions_together(scoring):
    found = rx.select(X, Y, ALPHAS, scoring=scoring, sample_weight=W)
    for alpha, scores in zip(ALPHAS, found.scores, strict=True):
        peer = linear_model.RidgeCV([alpha], scoring=scoring).fit(X, Y, sample_weight=W)
        np.testing.assert_allclose(scores, -peer.best_score_)


@pytest.mark.parametrize(
    "scoring", [size, perturbed, lambda model, X, y: getattr(model, "intercept_", 0)]
)
def test_leave_one_out_refuses_a_scorer_that_needs_one_model(scoring):
    before = X.copy()
    with pytest.raises(ValueError, match=r"cv=LeaveOneOut\(\)"):
        rx.select(X, Y[:, 0], ALPHAS, scoring=scoring)
    np.testing.assert_array_equal(X, before)
    found = rx.select(X[:8], Y[:8, 0], ALPHAS, cv=ms.LeaveOneOut(), scoring=scoring)
    expected = searched(X[:8], Y[:8, 0], scoring, ms.LeaveOneOut())
    np.testing.assert_allclose(found.fold_scores, expected)


@pytest.mark.parametrize("scoring", [size, "neg_max_error"])
@pytest.mark.filterwarnings("ignore:The scoring")
def test_a_scorer_that_takes_no_weights(scoring):
    with pytest.warns(UserWarning, match="takes no sample_weight"):
        found = rx.select(X, Y[:, 0], ALPHAS, cv=3, scoring=scoring, sample_weight=W)
    np.testing.assert_allclose(found.fold_scores, searched(X, Y[:, 0], scoring, sample_weight=W))


@pytest.mark.parametrize("scoring", [own_score, POOLED])
@pytest.mark.parametrize("cv", [3, "loo"])
def test_rows_without_weight_are_not_scored(scoring, cv):
    used = np.arange(30) % 10 > 1
    found = rx.select(X, Y, ALPHAS, cv=cv, scoring=scoring, sample_weight=W * used)
    dropped = rx.select(X[used], Y[used], ALPHAS, cv=cv, scoring=scoring, sample_weight=W[used])
    np.testing.assert_allclose(found.scores, dropped.scores)


@pytest.mark.parametrize("scoring", SCORERS)
def test_score_targets_scores_each_model(scoring):
    found = rx.path(FRAME, TARGETS, ALPHAS).score_targets(FRAME, TARGETS[list("wuv")], scoring)
    expected = [
        [scoring(linear_model.Ridge(alpha).fit(X, y), X.copy(), y) for y in Y.T] for alpha in ALPHAS
    ]
    np.testing.assert_allclose(found, expected)


def test_scorers_of_predictions_fit_no_models(monkeypatch):
    monkeypatch.delattr(rx.Ridge, "__init__")
    found = rx.select(X, Y, ALPHAS, cv=3, scoring=POOLED)
    np.testing.assert_allclose(found.fold_scores[:, :, 0], searched(X, Y, POOLED))


def test_a_scorer_must_return_a_number():
    with pytest.raises(TypeError, match="one number"):
        rx.select(X, Y, ALPHAS, cv=2, scoring=lambda *_: {"r2": 1})


@pytest.mark.parametrize("kind", [np.asarray, list, pd.Series, lambda y: y > 0, np.float32])
@pytest.mark.parametrize("grouped", [False, True])
def test_stratified_folds(kind, grouped):
    y = kind(np.digitize(Y[:, 0], [-0.5, 0.5]))
    cv = ms.StratifiedGroupKFold(3) if grouped else ms.StratifiedKFold(3)
    rows = {"groups": np.arange(30) // 2} if grouped else {}
    found = rx.RidgeCV(ALPHAS, cv=cv).fit(X, y, **rows).selection_
    expected = searched(X, y, "neg_mean_squared_error", cv, **rows)
    np.testing.assert_allclose(found.fold_scores, expected)


def test_a_splitter_gets_the_data_as_given():
    class BySign:
        def split(self, X, y, groups):
            assert y is TARGETS
            yield (X["a"] > 0).to_numpy(), (X["a"] <= 0).to_numpy()

    pair = np.flatnonzero(X[:, 0] > 0), np.flatnonzero(X[:, 0] <= 0)
    found = rx.select(FRAME, TARGETS, ALPHAS, cv=BySign())
    np.testing.assert_allclose(found.scores, rx.select(X, Y, ALPHAS, cv=[pair]).scores)


@pytest.mark.parametrize(
    "cv",
    [
        ms.StratifiedKFold(3),
        ms.StratifiedShuffleSplit(2, test_size=0.3, random_state=0),
        ms.StratifiedGroupKFold(3),
    ],
)
@pytest.mark.parametrize("source", ["batches", "dask"])
def test_batches_are_stratified_as_arrays_are(cv, source):
    rows = {"X": X, "y": (Y[:, 0] > 0).astype(int)}
    if isinstance(cv, ms.StratifiedGroupKFold):
        rows["groups"] = np.arange(30) // 2
    if source == "dask":
        da = pytest.importorskip("dask.array")
        given = {name: da.from_array(value, chunks=10) for name, value in rows.items()}
    else:
        parts = [{name: value[i : i + 10] for name, value in rows.items()} for i in (0, 10, 20)]
        given = {"X": lambda: iter(parts)}
    found, expected = (rx.select(alphas=ALPHAS, cv=cv, **data) for data in (given, rows))
    np.testing.assert_allclose(found.fold_scores, expected.fold_scores)


def test_rows_in_a_file_are_read_for_the_scorer(tmp_path):
    h5py = pytest.importorskip("h5py")
    cv = ms.KFold(3, shuffle=True, random_state=0)
    with h5py.File(tmp_path / "rows.h5", "w") as file:
        file["X"], file["Y"] = X, Y
        found = rx.select(file["X"], file["Y"], ALPHAS, cv=cv, scoring=own_score)
    np.testing.assert_allclose(found.fold_scores[:, :, 0], searched(X, Y, own_score, cv))
