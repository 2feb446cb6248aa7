"""The estimators inside scikit-learn."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from copy import deepcopy
from threading import Barrier, BrokenBarrierError

import numpy as np
import pytest
from samples import basic
from scipy import sparse
from sklearn import config_context, linear_model
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from storage.saved import reloaded

import ridge_xp as rx


@parametrize_with_checks([rx.Ridge(), rx.RidgeCV(), rx.RidgeClassifier(), rx.RidgeClassifierCV()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_pipelines_searches_and_cross_validation_match_scikit_learn():
    X, y = basic()
    ours, theirs = (
        GridSearchCV(
            make_pipeline(StandardScaler(), model()), {"ridge__alpha": [0.01, 1, 100]}
        ).fit(X, y)
        for model in (rx.Ridge, linear_model.Ridge)
    )
    np.testing.assert_allclose(
        *(search.cv_results_["mean_test_score"] for search in (ours, theirs))
    )
    scores = [
        cross_val_score(model(alpha=3), X, y, cv=5, scoring="neg_mean_squared_error")
        for model in (rx.Ridge, linear_model.Ridge)
    ]
    np.testing.assert_allclose(*scores)
    np.testing.assert_allclose(-rx.select(X, y, [3], cv=5).fold_scores[0], scores[0])


def test_per_row_data_can_be_routed():
    X, y = basic()
    with config_context(enable_metadata_routing=True):
        model = rx.RidgeCV().set_fit_request(groups=True)
        make_pipeline(model).fit(X, y, groups=np.arange(100) % 4)
    assert model.selection_.fold_scores.shape[1] == 4


@pytest.mark.parametrize("model", [rx.Ridge, rx.RidgeCV])
def test_the_whole_result_is_on_the_estimator(xp, model):
    X, y = map(xp, basic())
    fitted = model(cov_type="HC1").fit(X, y)
    expected = rx.fit(*basic(), float(fitted.alpha), cov_type="HC1")
    xp.close(fitted.coef_, expected.coefficients)
    xp.close(fitted.confidence_intervals(0.1), expected.confidence_intervals(0.1))
    assert fitted.score(X, y) == pytest.approx(expected.r_squared)
    copy = pickle.loads(pickle.dumps(fitted.to_backend("numpy")))
    xp.close(fitted.p_values(), copy.p_values())
    only_on_result = {"solver", "feature_names", "ok", "target"}
    assert all(
        hasattr(fitted, name)
        for name in dir(rx.RidgeResult)
        if name[0] != "_" and name not in only_on_result
    )


@pytest.mark.parametrize("model", [rx.Ridge, rx.RidgeCV])
def test_unfitted_and_failed_fits(model):
    X, y = basic()
    estimator = model()
    for ask in (estimator.summary, lambda: estimator.coef_, lambda: estimator.to_backend("numpy")):
        with pytest.raises(NotFittedError, match="call fit first"):
            ask()
    before = estimator.fit(X, y).predict(X)
    with pytest.raises(ValueError, match="NaN"):
        estimator.fit(X[:, :2] * np.nan, y)
    np.testing.assert_array_equal(estimator.predict(X), before)


def test_a_fit_imports_nothing_heavy():
    program = (
        "import sys, ridge_xp as rx; rx.fit([[1], [2], [4]], [1, 2, 3]).standard_errors();"
        "print([m for m in ('sklearn', 'scipy', 'jax', 'torch', 'cupy') if m in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


@pytest.mark.filterwarnings("ignore::ridge_xp.GridEdgeWarning")
@pytest.mark.parametrize("inner", [GroupKFold(3), KFold(3)])
def test_groups_reach_the_splitter_that_asks_for_them(inner):
    (X, y), params = basic(), {"groups": np.arange(100) % 7}
    scores = []
    with config_context(enable_metadata_routing=True):
        for model in (rx.RidgeCV, linear_model.RidgeCV):
            search = model([0.1, 10, 1000], cv=inner, scoring="neg_mean_squared_error")
            found = cross_validate(make_pipeline(search), X, y, cv=GroupKFold(2), params=params)
            scores.append(found["test_score"])
            if isinstance(inner, GroupKFold):
                scores[-1] = np.r_[scores[-1], search.fit(X, y, **params).coef_]
    np.testing.assert_allclose(*scores)


def test_two_threads_share_one_solve(monkeypatch):
    X, y = basic()
    model, solves, fit = rx.Ridge().partial_fit(X, y), [], rx.fit
    copies, both = (deepcopy(model), pickle.loads(pickle.dumps(model))), Barrier(2)

    def counted(*args, **kwargs):
        solves.append(1)
        with suppress(BrokenBarrierError):
            both.wait(0.2)  # A second thread that could also solve has the time to start.
        return fit(*args, **kwargs)

    monkeypatch.setattr("ridge_xp.functions.fit", counted)
    with ThreadPoolExecutor(2) as pool:
        found = list(pool.map(lambda _: model.coef_, range(2)))
    assert len(solves) == 1
    for coef in found + [copy.coef_ for copy in copies]:
        np.testing.assert_allclose(coef, fit(X, y).coefficients)


@pytest.mark.parametrize("solver", ["cholesky", "lbfgs", "lsqr", "sag", "saga", "sparse_cg"])
def test_solver_settings_are_hints(solver):
    X, y = basic()
    X = np.c_[X, X[:, 0]]
    hints = {"max_iter": 1, "tol": 0.1, "copy_X": False, "random_state": 0}
    model = rx.Ridge(0, solver=solver, **hints).fit(X, y)
    np.testing.assert_allclose(model.coef_, linear_model.LinearRegression().fit(X, y).coef_)
    assert (model.solver_, model.n_iter_) == ("svd", 1)
    assert model.partial_fit(X, y).solver_ == "svd"


@pytest.mark.filterwarnings("ignore::ridge_xp.GridEdgeWarning")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("RidgeCV", {"alpha_per_target": True, "gcv_mode": "svd"}),
        ("RidgeCV", {"scoring": "r2"}),
        ("RidgeClassifierCV", {}),
    ],
)
def test_best_score_and_cv_results_match_scikit_learn(xp, name, options):
    X, y = basic()
    y = np.c_[y, X[:, 0] ** 2] if name == "RidgeCV" else 1.0 * (y > 0)
    weight = np.tile([0.5, 1.5], 50)
    ours, theirs = (
        getattr(module, name)([10, 0.1, 300], store_cv_results=True, **options)
        for module in (rx, linear_model)
    )
    ours.fit(xp(X), xp(y), xp(weight))
    theirs.fit(X, y, weight)
    np.testing.assert_allclose(ours.best_score_, theirs.best_score_, xp.tolerance)
    np.testing.assert_allclose(ours.cv_results_, theirs.cv_results_, atol=30 * xp.tolerance)
    assert not hasattr(reloaded(ours), "cv_results_")
    for add in (ours.fit, ours.partial_fit):
        with pytest.raises(ValueError, match="store_cv_results needs the rows in memory"):
            add([(X, y)])


@pytest.mark.filterwarnings("ignore::ridge_xp.GridEdgeWarning")
@pytest.mark.parametrize("case", ["wide", "absorb", "gaps", "robust", "sparse"])
def test_cv_results_are_the_held_out_predictions_at_each_alpha(case):
    X, y = basic()
    Y, rows = np.c_[y, X[:, 0] ** 2, X[:, 1]], {"sample_weight": np.arange(100.0) % 7}
    options = {"standardize": True, "prior_mean": 0.5}
    if case == "wide":
        X = np.random.default_rng(0).normal(size=(100, 130))
    elif case == "absorb":
        rows["absorb"] = np.arange(100) % 9
    elif case == "gaps":
        Y[:9, 0], Y[:, 2], X[20, 1], options["missing"] = np.nan, np.nan, np.nan, "drop"
    elif case == "robust":
        rows["clusters"], options["cov_type"] = np.arange(100) % 9, "cluster"
    else:
        X = sparse.csr_array(X * (X > 0))
    alphas = [30, 0, 0.5]
    each = [rx.select(X, Y, [a], keep_predictions=True, **rows, **options) for a in alphas]
    expected = np.stack([found.predictions for found in each], axis=2)
    model = rx.RidgeCV(alphas, store_cv_results=True, scoring="r2", **options)
    np.testing.assert_allclose(model.fit(X, Y, **rows).cv_results_, expected, atol=1e-9)
    errors = rows["sample_weight"][:, None, None] * (Y[..., None] - expected) ** 2
    found = model.set_params(scoring=None).fit(X, Y, **rows).cv_results_
    np.testing.assert_allclose(found, errors, atol=1e-8)
    np.testing.assert_allclose(model.fit(X, Y[:, 1], **rows).cv_results_, errors[:, 1], atol=1e-8)
    with pytest.raises(ValueError, match="groups, bounds and positive call for folds"):
        model.fit(X, Y, groups=np.arange(100) % 5)


def test_cross_validation_splits_two_way_clusters_in_one_array():
    (X, y), ways = basic(), [np.arange(100) % 9, np.arange(100) // 10]
    model, params = rx.Ridge(cov_type="cluster"), {"clusters": np.column_stack(ways)}
    found = cross_validate(model, X, y, cv=2, params=params, return_estimator=True)["estimator"][0]
    expected = rx.fit(X[50:], y[50:], cov_type="cluster", clusters=[way[50:] for way in ways])
    np.testing.assert_allclose(found.standard_errors(), expected.standard_errors())
    with pytest.raises(ValueError, match=r"cannot split such a list.*column_stack"):
        cross_val_score(model, X, y, params={"clusters": ways}, error_score="raise")


@pytest.mark.parametrize(
    "options",
    [
        {"alpha_per_target": "yes"},
        {"alphas": []},
        {"bands": [0, 1]},
        {"keep_predictions": 1},
        {"n_candidates": 3},
        {"scoring": "r2"},
    ],
    ids=lambda options: next(iter(options)),
)
def test_partial_fit_refuses_at_once_what_select_refuses(options):
    rng = np.random.default_rng(0)
    X, y, model = rng.normal(size=(20, 3)), rng.normal(size=20), rx.RidgeCV(**options)
    with pytest.raises((TypeError, ValueError)) as expected:
        rx.select(rx.moments(X, y), **options)
    with pytest.raises(expected.type) as found:
        model.partial_fit(X, y)
    assert str(found.value) == str(expected.value)
    assert not hasattr(model, "n_features_in_")
