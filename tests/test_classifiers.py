"""The classifiers, against scikit-learn's and against refits."""

import datetime
import pickle

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import linear_model, metrics
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold, cross_val_predict
from storage.saved import reloaded

import ridge_xp as rx

pytestmark = pytest.mark.filterwarnings("ignore::ridge_xp.GridEdgeWarning")
ALPHAS = [0.01, 3.0, 30.0, 1000.0]
NAMES = np.array(["pear", "fig", "apple", "kiwi", "date"])


def sample(k=4, n=60, p=5, seed=0):
    """Classes of unequal size, with an outlier, a repeated row and a constant column."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.r_[np.arange(5 * k) % k, rng.integers(0, 2, n - 5 * k)])
    X = rng.normal(size=(k, p))[y] + rng.normal(size=(n, p))
    X[0], X[1], X[:, -1] = 8 * X[0], X[2], 3.0
    return X, y, rng.uniform(0.5, 2, n)


def indicators(X):
    return (X[:, :3] + np.roll(X[:, :3], 1, axis=0) > 0.5).astype(int)


def cut(X, y, size=7):
    return [(X[i : i + size], y[i : i + size]) for i in range(0, len(X), size)]


def assert_same(ours, theirs, X):
    np.testing.assert_array_equal(ours.classes_, theirs.classes_)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-9)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("kind", ["binary", "classes", "multilabel"])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_every_backend_matches_scikit_learn(xp, kind, class_weight):
    X, y, w = sample(2 if kind == "binary" else 4)
    y = indicators(X) if kind == "multilabel" else 10 - 3 * y
    theirs = linear_model.RidgeClassifierCV(ALPHAS, class_weight=class_weight).fit(X, y, w)
    ours = rx.RidgeClassifierCV(ALPHAS, class_weight=class_weight)
    ours.fit(xp(X), xp(y, np.int32), xp(w))
    assert float(ours.alpha_) == pytest.approx(theirs.alpha_)
    np.testing.assert_array_equal(ours.classes_, theirs.classes_)
    xp.close(ours.coef_, theirs.coef_)
    xp.close(ours.intercept_, theirs.intercept_)
    np.testing.assert_array_equal(xp.host(ours.predict(xp(X))), theirs.predict(X))
    assert ours.score(xp(X), xp(y, np.int32), xp(w)) == pytest.approx(theirs.score(X, y, w))


def test_text_labels_and_batches_on_every_backend(xp):
    X, y, _ = sample()
    X, y = X[np.argsort(-y)], NAMES[np.sort(y)[::-1]]
    theirs = linear_model.RidgeClassifier(class_weight={"fig": 0.2}).fit(X, y)
    batches = ((xp(rows), labels) for rows, labels in cut(X, y, 20))
    ours = rx.RidgeClassifier(class_weight={"fig": 0.2}).fit(batches)
    xp.close(ours.coef_, theirs.coef_)
    np.testing.assert_array_equal(ours.predict(xp(X)), theirs.predict(X))


DAYS = [datetime.date(2020, 1, day) for day in (9, 3, 5)]
LABELS = {
    "text": lambda y: NAMES[y].tolist(),
    "categories": lambda y: pd.Series(NAMES[y], dtype="category"),
    "nullable": lambda y: pd.Series(y, dtype="Int64"),
    "objects": lambda y: y.astype(object),
    "polars": lambda y: pl.Series(NAMES[y]).cast(pl.Categorical),
    "frame": lambda y: pd.DataFrame({"fruit": NAMES[y]}),
    "small": lambda y: (127 - 127 * y).astype(np.int8),
    "long": lambda y: y.astype(np.uint64) + 2**63,
    "floats": lambda y: y - 1.0,
    "dates": lambda y: [DAYS[i] for i in y],
    "times": lambda y: np.array(DAYS, "datetime64[ns]")[y],
    "tuples": lambda y: [(i % 2, "ab"[i // 2]) for i in y.tolist()],
    "mixed": lambda y: [(1, "1", 2)[i] for i in y],
}


@pytest.mark.parametrize("make", LABELS.values(), ids=LABELS)
def test_labels_of_any_type_come_back_as_they_were(make):
    X, y, _ = sample(3)
    expected = rx.RidgeClassifierCV(ALPHAS, scoring="accuracy").fit(X, y)
    model = rx.RidgeClassifierCV(ALPHAS, scoring="accuracy").fit(X, make(y))
    labels = make(expected.predict(X))
    labels = labels if isinstance(labels, list) else np.ravel(labels)
    assert list(model.predict(X)) == list(labels)
    assert model.score(X, make(y)) == expected.score(X, y)
    np.testing.assert_allclose(model.cv_scores_, expected.cv_scores_)


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(1, 5), st.integers(1, 30), st.booleans(), st.booleans())
def test_batches_in_any_order_give_the_fit_to_all_rows(seed, k, size, intercept, ordered):
    X, y, w = sample(max(k, 2), 30, 3 + seed % 2 * 37, seed)
    order = np.argsort(y) if ordered else np.arange(30)
    X, y = X[order], NAMES[y[order] % k]
    theirs = linear_model.RidgeClassifier(2.0, fit_intercept=intercept).fit(X, y, w)
    ours = rx.RidgeClassifier(2.0, intercept)
    for (rows, labels), (own, _) in zip(cut(X, y, size), cut(w, y, size), strict=True):
        ours.partial_fit(rows, labels, sample_weight=own)
    np.testing.assert_array_equal(ours.classes_, theirs.classes_)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-9)
    assert set(ours.predict(-9 * X)) <= set(y)


def test_partial_fit_goes_on_from_fit_and_takes_classes_in_advance():
    X, y, _ = sample()
    first = y < 2
    model = rx.RidgeClassifierCV(ALPHAS, cv="gcv").fit(X[first], y[first])
    model.partial_fit(X[:0], y[:0]).partial_fit(X[~first], y[~first])
    whole = rx.RidgeClassifierCV(ALPHAS, cv="gcv").fit(X, y)
    assert_same(model, whole, X)
    np.testing.assert_allclose(model.cv_scores_, whole.cv_scores_)
    early = rx.RidgeClassifier().partial_fit(X[first], y[first], classes=range(4))
    np.testing.assert_allclose(early.decision_function(X)[:, 2:], -1)


def test_a_data_loader_is_read_once_and_predictions_are_tensors():
    torch = pytest.importorskip("torch")
    X, y, _ = sample()
    rows, reads = torch.utils.data.TensorDataset(torch.tensor(X), torch.tensor(y)), []
    loader = torch.utils.data.DataLoader(rows, batch_size=16, shuffle=True)
    model = rx.RidgeClassifier().fit(lambda: reads.append(1) or iter(loader))
    theirs = linear_model.RidgeClassifier().fit(X, y)
    assert reads == [1]
    assert torch.equal(model.predict(rows.tensors[0]), torch.tensor(theirs.predict(X)))
    assert model.score(loader) == pytest.approx(theirs.score(X, y))
    chosen = rx.RidgeClassifierCV(ALPHAS, cv="loo", class_weight="balanced").fit(loader)
    theirs = linear_model.RidgeClassifierCV(ALPHAS, class_weight="balanced").fit(X, y)
    assert_same(chosen.to_backend("numpy"), theirs, X)
    for labels in (torch.tensor(y).bfloat16(), y.astype(np.uint16)):
        assert torch.equal(
            clone(model).fit(rows.tensors[0], labels).predict(rows.tensors[0]).long(),
            model.predict(rows.tensors[0]),
        )


@pytest.mark.parametrize("cv", ["loo", 3])
@pytest.mark.parametrize("k", [2, 4])
def test_streams_dask_and_sparse_rows_give_the_fit_in_memory(cv, k):
    X, y, _ = sample(k)
    model = rx.RidgeClassifierCV(ALPHAS, cv=cv, class_weight="balanced")
    expected, lazy = clone(model).fit(X, NAMES[y]), da.from_array(X, (25, -1))
    for data in [(cut(X, NAMES[y]),), (sparse.csr_array(X), NAMES[y]), (lazy, NAMES[y])]:
        assert_same(model.fit(*data), expected, X)
        np.testing.assert_allclose(model.cv_scores_, expected.cv_scores_)
        assert model.score(*data) == pytest.approx(expected.score(X, NAMES[y]))
    np.testing.assert_array_equal(model.predict(lazy).compute(), expected.predict(X))


def own_accuracy(model, X, y, sample_weight=None):
    return np.mean(model.predict(X) == y)


@pytest.mark.parametrize(
    ("scoring", "k"),
    [("accuracy", 2), ("f1_macro", 4), ("roc_auc", 2), ("top_k_accuracy", 4), (own_accuracy, 4)],
)
def test_scorers_get_labels_under_leave_one_out_and_folds(scoring, k):
    X, y, _ = sample(k, 30)
    y, scorer = NAMES[y], metrics.check_scoring(rx.RidgeClassifier(), scoring)
    loo = rx.RidgeClassifierCV(ALPHAS[1:3], scoring=scoring).fit(X, y)
    for alpha, found in zip(ALPHAS[1:3], loo.cv_scores_, strict=True):
        model = linear_model.RidgeClassifier(alpha).fit(X, y)
        held_out = cross_val_predict(model, X, y, cv=KFold(30), method="decision_function")
        model.decision_function = lambda X, values=held_out: values
        model.decision_function.__name__ = "decision_function"
        np.testing.assert_allclose(-found, scorer(model, X, y))
    ours = rx.RidgeClassifierCV(ALPHAS, cv=3, scoring=scoring).fit(X, y)
    theirs = linear_model.RidgeClassifierCV(ALPHAS, cv=3, scoring=scoring).fit(X, y)
    assert ours.best_score_ == pytest.approx(theirs.best_score_)
    assert_same(ours, theirs, X)


def test_folds_are_stratified_unless_there_are_groups():
    X, y, _ = sample()
    targets, groups = 2.0 * (y[:, None] == np.arange(4)) - 1, np.arange(60) % 7
    for splitter, by in [(StratifiedKFold(3), None), (GroupKFold(3), groups)]:
        folds = list(splitter.split(X, y, by))
        for cv in (3, splitter):
            model = rx.RidgeClassifierCV(ALPHAS, cv=cv).fit(X, y, groups=by)
            expected = rx.select(X, targets, ALPHAS, cv=folds).scores
            np.testing.assert_allclose(model.cv_scores_, expected)


def test_multilabel_columns_are_matched_by_name():
    X = sample()[0]
    Y = pd.DataFrame(indicators(X), columns=list("abc"))
    theirs = linear_model.RidgeClassifier().fit(X, Y)
    batches = [(X[:30], Y[:30]), (X[30:], Y[30:][list("cab")] == 1)]
    for model in (rx.RidgeClassifier(), rx.RidgeClassifierCV([1.0], cv="loo")):
        assert_same(model.fit(batches), theirs, X)
        assert model.score(X, Y[list("bca")]) == theirs.score(X, Y)
    assert_same(rx.RidgeClassifier().fit(X, sparse.csr_array(Y)), theirs, X)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_a_formula_takes_its_labels_from_a_column(kind):
    X, y, w = sample()
    data = kind({"fruit": NAMES[y], "a": X[:, 0], "b": X[:, 1], "w": w})
    columns, options = np.c_[X[:, :2], X[:, 0] * X[:, 1]], {"alphas": ALPHAS, "cv": 3}
    expected = rx.RidgeClassifierCV(**options).fit(columns, NAMES[y], w)
    model = rx.RidgeClassifierCV.from_formula("fruit ~ a * b", data, sample_weight="w", **options)
    for copy in (reloaded(model), clone(model).fit(data, NAMES[y])):
        np.testing.assert_allclose(copy.coef_, expected.coef_)
        np.testing.assert_array_equal(copy.predict(data), expected.predict(columns))
        assert copy.score(data, sample_weight="w") == expected.score(columns, NAMES[y], w)
    halves = rx.RidgeClassifier(model.alpha_, formula=model.formula, row_data=model.row_data)
    halves.partial_fit(data[:30]).partial_fit(data[30:])
    np.testing.assert_allclose(halves.decision_function(data), model.decision_function(data))
    computed = rx.RidgeClassifier.from_formula("I(a > 0) ~ b", data)
    theirs = linear_model.RidgeClassifier().fit(X[:, 1:2], X[:, 0] > 0)
    assert computed.score(data) == theirs.score(X[:, 1:2], X[:, 0] > 0)
    with pytest.raises(ValueError, match="y differs from the column 'fruit'"):
        model.fit(data, y)


@pytest.mark.parametrize("multilabel", [False, True])
def test_rows_with_a_missing_value_are_dropped_before_classes_are_counted(multilabel):
    X, y, w = sample()
    labels = indicators(X).astype(float) if multilabel else NAMES[y].astype(object)
    theirs = linear_model.RidgeClassifierCV(ALPHAS, class_weight="balanced")
    theirs.fit(X[9:], labels[9:], w[9:])
    X[:3, 1], w[3:6], labels[6:9], labels[0] = np.nan, np.nan, None, 1 if multilabel else "other"
    parts = (slice(0, 4), slice(4, 20), slice(20, 60))
    batches = [{"X": X[at], "y": labels[at], "sample_weight": w[at]} for at in parts]
    model = rx.RidgeClassifierCV(ALPHAS, cv="loo", class_weight="balanced", missing="drop")
    for data in [(X, labels, w), (batches,)]:
        assert_same(reloaded(model.fit(*data)), theirs, X[9:])
        assert model.score(*data) == pytest.approx(theirs.score(X[9:], labels[9:], w[9:]))
    plain = linear_model.RidgeClassifier().fit(X[9:], labels[9:], w[9:])
    assert_same(rx.RidgeClassifier(missing="drop").fit(iter(batches)), plain, X[9:])
    with pytest.raises(ValueError, match="no label to predict"):
        model.predict(X)


def test_a_formula_drops_a_level_whose_rows_have_no_label():
    X, y, _ = sample()
    data = pd.DataFrame({"fruit": NAMES[y], "a": X[:, 0], "site": ["u"] * 2 + ["v", "w"] * 29})
    data.loc[:1, "fruit"], data.loc[2, "a"] = None, np.nan
    expected = rx.RidgeClassifier.from_formula("fruit ~ a + site", data[3:])
    model = rx.RidgeClassifier.from_formula("fruit ~ a + site", data, missing="drop")
    assert_same(model, expected, data[3:])
    assert model.score(data[2:]) == expected.score(data[3:])


def test_bands_get_the_penalties_that_the_targets_would():
    X, y, _ = sample()
    options = {"bands": list("aabbb"), "cv": "reml"}
    expected = rx.select(X, 2.0 * (y[:, None] == np.arange(4)) - 1, **options)
    model = rx.RidgeClassifierCV(**options).fit(X, NAMES[y])
    np.testing.assert_allclose(model.band_alphas_, expected.band_alphas)
    assert model.best_score_ == pytest.approx(-expected.scores.mean(axis=1).min())


@pytest.mark.parametrize("options", [{"scoring": "r2"}, {"keep_predictions": True}])
def test_the_default_folds_of_bands_are_stratified(options):
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1], 25)
    X = rng.normal(size=(50, 4)) + y[:, None]
    options = options | {"bands": [0, 0, 1, 1], "n_candidates": 4}
    expected = rx.select(X, 2.0 * y - 1, ALPHAS, cv=StratifiedKFold(5), **options)
    model = rx.RidgeClassifierCV(ALPHAS, **options)
    np.testing.assert_allclose(model.fit(X, y).cv_scores_, expected.scores)
    if "scoring" in options:
        batches = [(X[:20], y[:20]), (X[20:], y[20:])]
        np.testing.assert_allclose(model.fit(batches).cv_scores_, expected.scores)


def test_positive_coefficients_are_chosen_by_stratified_folds():
    X, y, _ = sample(2)
    X, y = X[np.argsort(y)], np.sort(y)
    expected = rx.select(X, 2.0 * y - 1, ALPHAS, cv=StratifiedKFold(5), bounds=(0, None))
    for data in [(X, y), (cut(X, y, 30),)]:
        model = rx.RidgeClassifierCV(ALPHAS, positive=True).fit(*data)
        np.testing.assert_allclose(model.cv_scores_, expected.scores)
        assert model.best_score_ == pytest.approx(-expected.scores.min())


def test_a_row_of_weight_zero_adds_no_class():
    X, y, w = sample()
    w[:9], labels = 0, np.where(np.arange(60) < 9, [None, "other"] * 30, NAMES[y])
    theirs = linear_model.RidgeClassifier(class_weight="balanced").fit(X[9:], NAMES[y[9:]], w[9:])
    model = rx.RidgeClassifier(class_weight="balanced")
    assert_same(model.fit(X, labels, w), theirs, X)
    parts = (slice(0, 1), slice(1, 20), slice(20, 60))
    batches = [{"X": X[at], "y": labels[at], "sample_weight": w[at]} for at in parts]
    assert_same(model.fit(batches), theirs, X)


def test_an_empty_batch_adds_nothing_but_takes_the_new_options():
    X, y, _ = sample()
    model = rx.RidgeClassifier().fit(X, y).set_params(alpha=50).partial_fit(X[:0], y[:0])
    assert_same(model, linear_model.RidgeClassifier(50).fit(X, y), X)


@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize("scoring", ["neg_log_loss", "roc_auc_ovr"])
def test_a_score_of_probabilities_is_refused(scoring, cv):
    with pytest.raises(ValueError, match=f"{scoring}', which needs probabilities"):
        rx.RidgeClassifierCV(scoring=scoring, cv=cv).fit(*sample()[:2])


def test_labels_that_cannot_be_saved_are_named():
    X, y, _ = sample(3)
    model = rx.RidgeClassifier().fit(X, [datetime.date(2020, 1, 1 + day) for day in y])
    with pytest.raises(TypeError, match=r"classes_ has the label datetime.date\(2020, 1, 1\)"):
        reloaded(model)


@pytest.mark.parametrize("kind", ["text", "categories", "small", "times", "mixed", "multilabel"])
def test_saved_and_pickled_models_predict_and_go_on(kind):
    X, y, _ = sample(3)
    make = LABELS.get(kind, lambda y: pd.DataFrame(np.eye(3)[y], columns=list("abc")))
    for model in (
        rx.RidgeClassifier().partial_fit(X, make(y)),
        rx.RidgeClassifierCV().fit(X, make(y)),
    ):
        for copy in (reloaded(model), pickle.loads(pickle.dumps(model))):
            assert_same(copy, model, X)
            assert copy.partial_fit(X, make(y)).moments_.n_samples == 120


X, y, w = sample()
REFUSALS = {
    "continuous values": lambda m: m.fit(X, w),
    "y is missing at row 3": lambda m: m.fit(X, np.where(np.arange(60) == 3, np.nan, y)),
    "each must say with 0 or 1": lambda m: m.fit(X, np.c_[y, y]),
    "MultiLabelBinarizer": lambda m: m.fit(X, [[0, 1], [1]] * 30),
    "y has 59 rows but X has 60": lambda m: m.fit(X, y[1:]),
    "y has 9 rows but X has 60": lambda m: m.score(X, y[:9]),
    "different indexes": lambda m: m.fit(pd.DataFrame(X), pd.Series(y)[::-1]),
    "y holds text but the earlier rows have numbers": lambda m: m.partial_fit(X, NAMES[y]),
    "y holds text": lambda m: m.score(X, y.astype(str)),
    "key '1', which is not among": lambda m: m.set_params(class_weight={"1": 2}).fit(X, y),
    "class_weight contains -1": lambda m: m.set_params(class_weight={1: -1}).fit(X, y),
    "class_weight is 'auto'": lambda m: m.set_params(class_weight="auto").fit(X, y),
    "'balanced' needs all": lambda m: m.set_params(class_weight="balanced").partial_fit(X, y),
    "cv='loo' needs a second pass": lambda m: m.set_params(cv="loo").fit(iter(cut(X, y))),
    "all predictions in one place": lambda m: m.set_params(scoring="accuracy").fit(cut(X, y)),
    "alpha_per_target": lambda m: m.set_params(scoring="f1_macro", alpha_per_target=True).fit(X, y),
    "asks the model for coef_": lambda m: m.set_params(scoring=lambda m, X, y: m.coef_).fit(X, y),
    "zero for every row": lambda m: m.fit(X, y, 0.0),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_bad_input_is_named_and_leaves_the_model_as_it_was(message):
    model = rx.RidgeClassifierCV(ALPHAS).fit(X, y)
    before = model.decision_function(X)
    with pytest.raises(ValueError, match=message):
        REFUSALS[message](model)
    np.testing.assert_array_equal(model.decision_function(X), before)


def test_gradients_reach_the_features_and_the_weights():
    torch = pytest.importorskip("torch")

    def decisions(X, w):
        model = rx.RidgeClassifier(class_weight={"fig": 3.0}).fit(X, NAMES[y[:9]], w)
        return model.decision_function(X[:2])

    arguments = [torch.tensor(x, requires_grad=True) for x in (X[:9, :2], w[:9])]
    assert torch.autograd.gradcheck(decisions, arguments, fast_mode=True)


@pytest.mark.full
def test_jit_with_labels_that_are_closed_over():
    jax = pytest.importorskip("jax")
    rows, weights = X.astype(np.float32), w.astype(np.float32)
    run = jax.jit(lambda X, w: rx.RidgeClassifier(class_weight="balanced").fit(X, y, w).predict(X))
    theirs = linear_model.RidgeClassifier(class_weight="balanced").fit(X, y, w)
    np.testing.assert_array_equal(run(rows, weights), theirs.predict(X))


@pytest.mark.parametrize("multilabel", [False, pytest.param(True, marks=pytest.mark.full)])
def test_under_jit_a_dropped_row_does_not_count_towards_the_balance(multilabel):
    jax = pytest.importorskip("jax")
    rows, labels = X.astype(np.float32), indicators(X) if multilabel else y
    gaps = np.flatnonzero(y == 0)[:8]
    rows[gaps, 1] = np.nan
    model = rx.RidgeClassifier(class_weight="balanced", missing="drop")
    found = jax.jit(lambda rows: clone(model).fit(rows, labels).coef_)(rows)
    expected = model.fit(np.delete(X, gaps, 0), np.delete(labels, gaps, 0)).coef_
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_bounds_with_gcv_on_batches_name_the_criterion():
    with pytest.raises(ValueError, match="cv='gcv' is a formula"):
        rx.RidgeClassifierCV(positive=True, cv="gcv").fit(cut(X, y))


def test_tables_and_plots_offer_no_tests_of_a_classifier():
    model = rx.RidgeClassifier().fit(X, y > 0)
    for call in (rx.table, rx.plot.coefficients):
        with pytest.raises(TypeError, match="a classifier has no tests"):
            call(model)
    with pytest.raises(TypeError, match="not fitted"):
        rx.table([rx.Ridge()])
