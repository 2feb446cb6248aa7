"""Held-out predictions, against refits without the rows."""

import io

import numpy as np
import pytest
from scipy import sparse
from sklearn.model_selection import ShuffleSplit

import ridge_xp as rx

ALPHAS = [1e-9, 0.3, 3.0, 30.0, 1e9]


def sample(n, p):
    rng = np.random.default_rng(n + p)
    X, weight = rng.normal(size=(n, p)) + 3, rng.uniform(0.5, 2, n)
    weight[4] = 0
    return X, X[:, :2] * [2, 0.7] + rng.normal(size=(n, 2)), weight


def refitted(X, Y, weight, alpha, pairs, **options):
    total, count = np.zeros(Y.shape), np.zeros(len(Y))
    for train, test in pairs:
        fit = rx.fit(X[train], Y[train], alpha, sample_weight=weight[train], **options)
        total[test] += fit.predict(X[test])
        count[test] += 1
    return total / np.where((count > 0) & (weight > 0), count, np.nan)[:, None]


@pytest.mark.filterwarnings("ignore::ridge_xp.GridEdgeWarning")
@pytest.mark.parametrize("p", [4, 30])
@pytest.mark.parametrize("cv", ["loo", "shuffled"])
def test_predictions_equal_refits(xp64, p, cv):
    X, Y, weight = sample(20, p)
    pairs = [(np.delete(np.arange(20), i), [i]) for i in range(20)]
    if cv != "loo":
        pairs = cv = list(ShuffleSplit(3, test_size=6, random_state=0).split(X))
    factor = np.linspace(1, 2, p)
    options = {"alpha_per_target": True, "keep_predictions": True, "penalty_factor": factor}
    found = rx.select(xp64(X), xp64(Y), ALPHAS, cv=cv, sample_weight=xp64(weight), **options)
    expected = refitted(X, Y, weight, xp64.host(found.alpha), pairs, penalty_factor=factor)
    xp64.close(found.predictions, expected)


@pytest.mark.parametrize("scoring", [None, "r2", lambda model, X, y: model.score(X, y)])
def test_sparse_rows_and_scorers(scoring):
    X, Y, _ = sample(30, 4)
    model = rx.RidgeCV(ALPHAS, cv=3, scoring=scoring, keep_predictions=True)
    model.fit(sparse.csr_array(X), Y[:, 1])
    pairs = [(np.delete(np.arange(30), test), test) for test in np.split(np.arange(30), 3)]
    expected = refitted(X, Y[:, 1:], np.ones(30), model.alpha_, pairs)[:, 0]
    np.testing.assert_allclose(model.selection_.predictions, expected)


@pytest.mark.parametrize("by_row", [False, True])
def test_a_file_keeps_them_only_with_the_residuals(by_row):
    found, file = rx.select(*sample(20, 3)[:2], keep_predictions=True), io.BytesIO()
    rx.save(found, file, residuals=by_row)
    file.seek(0)
    if by_row:
        np.testing.assert_array_equal(rx.load(file).predictions, found.predictions)
    else:
        with pytest.raises(AttributeError, match="residuals=True"):
            _ = rx.load(file).predictions


def test_refusals():
    X, Y, _ = sample(20, 3)
    with pytest.raises(ValueError, match="cv='reml' holds nothing out"):
        rx.select(X, Y, cv="reml", keep_predictions=True)
    with pytest.raises(ValueError, match="keep_predictions is True, but batches"):
        rx.select([(X, Y)], cv=3, keep_predictions=True)
    with pytest.raises(ValueError, match="keep_predictions is True, but batches"):
        rx.RidgeCV(keep_predictions=True).partial_fit(X, Y)
    with pytest.raises(TypeError, match="keep_predictions is 'yes'"):
        rx.select(X, Y, keep_predictions="yes")
