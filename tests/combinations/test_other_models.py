"""Classifiers, kernel ridge, `fit_each` and `rolling` with each of their options and sources.

Each combination is right by the definitions, or gets an error that `REFUSED` lists.
"""

import numpy as np
import pytest
from cases import DIRT, LIBRARIES, ONE_PASS, STREAMS, Case, close, on_jax, refusals, words
from dense import Dense
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import ridge_xp as rx

pytestmark = pytest.mark.filterwarnings("ignore::ridge_xp.GridEdgeWarning")

GENERAL = ["weights", "no intercept", "wide", "missing rows", "file", "pickle"]
PENALTIES = ["factors", "unpenalised", "excluded", "standardize"]
TARGETS = ["targets", "missing targets", "per target"]
SOURCES = ["array"] * 3 + ["frame", "sparse", "batches", "dask", "iterator"]
CRITERIA = ["one alpha", "one alpha", "loo", "gcv", "groups"]
GRID = np.array([0.5, 20.0])
CLASSIFIERS = words(
    [
        LIBRARIES,
        [*SOURCES, "partial_fit", "formula"],
        CRITERIA,
        ["equal", "balanced", "class weights"],
    ],
    [
        (0.25, [*GENERAL, *PENALTIES, "bounds", "prior_mean"]),
        (0.4, ["text", "two classes", "late class"]),
        (0.15, DIRT),
    ],
)
KERNELS = words(
    [LIBRARIES, SOURCES, CRITERIA, ["rbf", "laplacian"]],
    [(0.25, [*GENERAL, *TARGETS]), (0.6, ["landmarks"]), (0.15, DIRT)],
)
MANY = words(
    [
        LIBRARIES,
        ["array"] * 6 + ["frame"] * 3 + ["sparse", "dask"],
        ["fit_each", "rolling", "rolling"],
    ],
    [
        (0.25, [*GENERAL, *PENALTIES, *TARGETS, "alpha 0"]),
        (0.4, ["by", "window", "halflife"]),
        (0.15, DIRT),
        (0.04, ["empty target"]),
    ],
)

REFUSED = [
    (
        "read only once|partial_fit|unexpected keyword",
        ONE_PASS,
        ["loo", "groups", "balanced", "kernel"],
    ),
    ("is a formula for a fit that is linear in y", ["bounds"], ["loo", "gcv"]),
    ("cv='loo' is a formula", ["bounds"], ["groups"], STREAMS),
    ("alpha is chosen by folds", ["bounds"], STREAMS, ["gcv", *ONE_PASS]),
    ("need the same rows for every target", ["kernel"], ["missing targets"]),
    ("an exact kernel fit needs all rows in memory", ["kernel"], STREAMS),
    ("many fits at once need dense rows", ["sparse", "dask"]),
    ("penalty_factor is infinite", ["excluded"], ["fit_each", "rolling"]),
]
"""What an error says, and then the groups of words that bring it about."""


def search(case):
    """The options and the per-row data of the choice of alpha."""
    if case.has("one alpha"):
        return {"alpha": 2.0}, {}
    rows = {"groups": case.labels} if case.has("groups") else {}
    return {"alphas": GRID, "cv": "gcv" if case.has("gcv") else "loo"}, rows


def score(case, problem, alpha):
    if case.has("gcv"):
        return problem.fit(alpha).gcv
    rows, w = np.arange(len(problem.y)), problem.w
    problem, folds = (problem, case.labels) if case.has("groups") else (problem.scaled(), rows)
    sums, weights = [], []
    for held in (folds == fold for fold in np.unique(folds[w > 0])):
        errors = problem.y - problem.on(rows[~held]).fit(alpha).fitted
        sums.append(w[held] @ errors[held] ** 2), weights.append(w[held].sum())
    return np.mean(np.divide(sums, weights)) if case.has("groups") else sum(sums) / sum(weights)


@given(CLASSIFIERS)
def test_classifiers(draw):
    case = Case(*draw)
    X, w = case.clean[0], case.weights[:, 0]
    classes = np.array(["pear", "apple", "fig"] if case.has("text") else [7, -1, 3])
    classes = classes[: 2 if case.has("two classes") else 3]
    codes = np.random.default_rng(draw[0]).permutation(len(X)) % len(classes)
    labels, (options, rows) = (
        classes[np.sort(codes) if case.has("late class") else codes],
        search(case),
    )
    if case.has("missing rows"):
        w[11] = case.rows.get("sample_weight", np.ones(len(X)))[11]
    members = labels[:, None] == np.sort(classes)
    if case.has("balanced"):
        options["class_weight"], totals = "balanced", np.sum(members[w > 0], axis=0)
        w = w * (members @ (totals.sum() / len(classes) / totals))
    elif case.has("class weights"):
        options["class_weight"] = {classes[0].item(): 3.0}
        w = w * np.where(labels == classes[0], 3, 1)
    if case.has("prior_mean"):
        options["prior_mean"] = case.prior[0]
    Y = 2.0 * members[:, len(classes) == 2 :] - 1
    problems = [case.dense(0)._replace(y=y, w=w) for y in Y.T]
    estimator = rx.RidgeClassifier if case.has("one alpha") else rx.RidgeClassifierCV
    with case.running(), refusals(case, REFUSED):
        data = case.delivered(y=labels, **rows)
        model = case.stored(case.trained(estimator, data, case.options | options))
        alpha = 2.0 if case.has("one alpha") else float(model.alpha_)
        if not case.has("one alpha"):
            scores = [np.mean([score(case, x, alpha) for x in problems]) for alpha in GRID]
            close(-model.best_score_, min(scores), 1e-3 if case.has("float32") else 1e-6)
        assert list(model.classes_) == sorted(classes)
        values = case.host(model.decision_function(case.new_rows())).reshape(Y.shape)
        close(values, np.array([x.fit(alpha).fitted for x in problems]).T)
        chosen = values[:, 0] > 0 if len(classes) == 2 else values.argmax(axis=1)
        assert list(case.host(model.predict(case.new_rows()))) == list(np.sort(classes)[1 * chosen])


def kernel_features(case, landmarks):
    """Columns whose plain ridge is the kernel ridge on these landmarks."""
    metric = "cityblock" if case.has("laplacian") else "sqeuclidean"
    gamma = 0.3 / np.median(cdist(case.clean[0], case.clean[0], metric))
    values, vectors = np.linalg.eigh(np.exp(-gamma * cdist(landmarks, landmarks, metric)))
    kept = values > 1e-12
    columns = np.exp(-gamma * cdist(case.clean[0], landmarks, metric))
    return columns @ vectors[:, kept] / np.sqrt(values[kept]), gamma


@given(KERNELS)
def test_kernel_ridge(draw):
    case = Case(draw[0], draw[1] | {"kernel"})
    (options, rows), (X, Y) = search(case), case.clean
    options |= {"kernel": case.one(["rbf", "laplacian"]), "gamma": kernel_features(case, X)[1]}
    options |= {"n_components": 8} if case.has("landmarks") else {}
    if case.has("per target"):
        options |= {"alpha": [2.0, 9.0]} if case.has("one alpha") else {"alpha_per_target": True}
    estimator = rx.KernelRidge if case.has("one alpha") else rx.KernelRidgeCV
    with case.running(), refusals(case, REFUSED):
        model = case.stored(case.trained(estimator, case.delivered(**rows), case.options | options))
        features = kernel_features(case, case.host(model.landmarks_))[0]
        ones, predicted = np.ones(features.shape[1]), case.host(model.predict(case.new_rows()))
        alphas = options["alpha"] if case.has("one alpha") else case.host(model.alpha_)
        for j, alpha in enumerate(np.broadcast_to(alphas, case.k)):
            problem = Dense(features, Y[:, j], case.weights[:, j], case.D, ones, 0 * ones, {})
            close(predicted[:, j], problem.fit(alpha).fitted)
            if not case.has("one alpha"):
                close(
                    case.host(model.cv_scores_)[:, j],
                    np.array([score(case, problem, x) for x in GRID]),
                )


def problems_of(case, by):
    """Some problems' numbers, each with every row's discount, which is 0 outside it."""
    if case.has("fit_each"):
        return [(i, 1.0 * (by == key)) for i, key in enumerate(np.unique(by))]
    found = []
    for i in (8, 14, len(by) - 1):
        own = (by == by[i]) & (np.arange(len(by)) <= i)
        age = np.cumsum(own[::-1])[::-1] - 1
        within = own & (age < (12 if case.has("window") else np.inf))
        found.append((i, within * 2.0 ** (-age / 6 * case.has("halflife"))))
    return found


@given(MANY)
def test_many_fits(draw):
    case = Case(*draw)
    alpha = np.array([2.0, 30.0 if case.has("per target") else 2.0])[: case.k]
    alpha, grouped = alpha * (not case.has("alpha 0")), case.has("fit_each", "by")
    by = np.where(grouped & (case.labels > "b"), "north", "east")
    options = case.options | {"min_rows": 1} | ({"by": by} if grouped else {})
    if case.has("rolling"):
        options |= {x: value for x, value in (("window", 12), ("halflife", 6)) if case.has(x)}
    with case.running(), refusals(case, REFUSED):
        data = case.delivered()
        data.pop("backend", None)
        function = rx.fit_each if case.has("fit_each") else rx.rolling
        found = case.stored(function(**data, alpha=alpha, **options)).to_backend("numpy")
        for (i, decay), j in ((x, j) for x in problems_of(case, by) for j in case.targets):
            problem = case.dense(j)
            problem = problem._replace(w=problem.w * decay, decay=decay)
            fit = problem.fit(alpha[j])
            units = (problem.X.std(axis=0) + 1).astype(found.coefficients.dtype)
            close(found.coefficients[i, j] * units, fit.coef * units)
            close(found.intercept[i, j], np.sum(fit.effects), size=np.abs(fit.coef @ units))
            if fit.df_residual > 1e-3 and np.ptp(problem.y) > 0:
                close(found.standard_errors()[i, j] * units, fit.standard_errors() * units, 1e-5)
            later = np.flatnonzero(by == by[i])
            for row in later[later > i][: case.has("rolling")]:
                expected = np.nan if np.isnan(case.X[row]).any() else fit.fitted[row]
                close(found.forecasts[row, j], expected, size=np.abs(fit.fitted).max())


@pytest.mark.full
@pytest.mark.parametrize(
    ("test", "cases"),
    [(test_classifiers, CLASSIFIERS), (test_kernel_ridge, KERNELS), (test_many_fits, MANY)],
)
@settings(max_examples=4)
@given(st.data())
def test_on_jax(test, cases, data):
    test.hypothesis.inner_test(on_jax(data.draw(cases)))
