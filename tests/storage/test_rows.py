"""A file holds nothing by row, and still gives the same answers."""

import pickle

import numpy as np
import pytest
from samples import W, answers, assert_same, method_for, v
from saved import FORMAT_1, parts, reloaded
from scipy import sparse
from sklearn.model_selection import LeaveOneOut, PredefinedSplit

import ridge_xp as rx
from ridge_xp.core.passes import limits

pytestmark = pytest.mark.filterwarnings("ignore::ridge_xp.GridEdgeWarning")


def data(n, p, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, p)) + 2, rng.normal(size=(n, 2)), rng.uniform(0.5, 2, n)


def in_batches(X, Y, w):
    model = rx.Ridge()
    for rows in np.split(np.arange(len(X)), [len(X) - 3, len(X) - 1]):
        model.partial_fit(X[rows], Y[rows], w[rows])
    return model


def free_first(X):
    return np.r_[0, np.ones(X.shape[1] - 1)]


FITS = {
    "fit": lambda X, Y, w: rx.fit(X, Y, sample_weight=w),
    "origin": lambda X, Y, w: rx.fit(X, Y, sample_weight=w, fit_intercept=False),
    "path": lambda X, Y, w: rx.path(X, Y, [1, 9], sample_weight=w, penalty_factor=free_first(X)),
    "cg": lambda X, Y, w: rx.fit(X, Y, sample_weight=w, solver="cg"),
    "sparse": lambda X, Y, w: rx.path(sparse.csr_array(X), Y, [1, 9], sample_weight=w),
    "gcv": lambda X, Y, w: rx.RidgeCV([1, 9], cv="gcv").fit(X, Y, w),
    "moments": lambda X, Y, w: rx.moments(X, Y, sample_weight=w),
    "batches": in_batches,
    "HC3": lambda X, Y, w: rx.fit(X, Y, sample_weight=w, cov_type="HC3"),
}
SHAPES = [(20, 4), (9, 9), (8, 12), (6, 60)]


def rotated(X, Y, w):
    """Other rows with the same weighted means and products."""
    root = np.sqrt(w)[:, None]
    rest = np.linalg.qr(root, "complete").Q[:, 1:]
    turn = np.linalg.qr(np.random.default_rng(1).normal(size=(len(w) - 1,) * 2)).Q
    Q = root @ root.T / w.sum() + rest @ turn @ rest.T
    return Q @ (root * X) / root, Q @ (root * Y) / root, w


def assert_same_files(first, second):
    (header, arrays), (other_header, others) = parts(first), parts(second)
    assert header == other_header
    for name, array in arrays.items():
        np.testing.assert_allclose(abs(array), abs(others[name]), 1e-6, 1e-7, err_msg=name)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", FITS)
def test_a_file_depends_only_on_sums_over_rows(name, shape):
    rows, fit = data(*shape), FITS[name]
    assert_same_files(fit(*rows), fit(*(x[::-1] for x in rows)))
    if name != "HC3":
        assert_same_files(fit(*rows), fit(*rotated(*rows)))


@pytest.mark.parametrize("n", [7, 30])
def test_duplicate_and_ignored_rows_cannot_be_told_apart(n):
    X, Y, w = data(n, 10)
    X[1:3], X[:, 0], X[:, 2], w[4] = X[0], 0, X[:, 1], 0
    assert_same_files(
        *(rx.moments(X[i], Y[i], sample_weight=w[i]) for i in (np.s_[:], np.s_[::-1]))
    )


def assert_no_row(model, X, y):
    """No stored vector is parallel to a row or to y, centred or not."""
    for array in parts(model)[1].values():
        for axis, length in enumerate(array.shape):
            vectors = np.moveaxis(array, axis, -1).reshape(-1, length)
            for secret in (X, X - X.mean(0), y[None], y[None] - y.mean()):
                if length == secret.shape[1]:
                    sizes = np.outer(*(np.linalg.norm(x, axis=1) for x in (vectors, secret)))
                    assert not np.any(abs(vectors @ secret.T) > 0.9999 * sizes)
        assert not np.isin(array, np.r_[X.ravel(), y]).any()


@pytest.mark.parametrize("name", FITS)
def test_no_array_holds_a_row(name):
    for shape in [(30, 12), (8, 12)]:
        X, Y, w = data(*shape)
        assert_no_row(FITS[name](X, Y, w**0), X, Y[:, 0])


@pytest.mark.parametrize("name", ["wide", "sparse"])
def test_a_model_of_format_1_is_saved_again_without_its_rows(name):
    for array in parts(rx.load(FORMAT_1 / f"{name}.npz"))[1].values():
        for secret in (W[0], (W - W.mean(0))[0], v - v.mean()):
            assert array.size < len(secret) or not np.allclose(array.flat[: len(secret)], secret)


def hard(kind, X, w):
    if kind == "units":
        X *= np.logspace(-6, 6, X.shape[1])
    elif kind == "mean":
        X += 1e7
    elif kind == "collinear":
        X[:, 1], X[1] = X[:, 0] + 1e-5 * X[:, 1], X[0] + 1e-5 * X[1]
    elif kind == "singular":
        X[:, 1], X[:, 2] = X[:, 3], 5
        X[1] = X[0]
    elif kind == "outlier":
        X[3, 1] = 1e7
    else:
        w[2], w[3] = 1e8, 0


def inference(model, X):
    beta = 1 / np.linalg.norm(X, axis=0)
    more = [model.leverage(X), (beta + model.bias(beta)) @ X.T]
    return [*answers(model, X), model.p_values(method=method_for(model)), *more]


@pytest.mark.parametrize("kind", ["units", "mean", "collinear", "singular", "outlier", "weights"])
@pytest.mark.parametrize("name", ["fit", "origin", "path", "sparse", "batches", "HC3"])
def test_answers_are_kept_on_hard_data(name, kind):
    for shape in SHAPES:
        X, Y, w = data(*shape)
        hard(kind, X, w)
        model = FITS[name](X, Y, w)
        copy = reloaded(model)
        assert_same(inference(copy, X), inference(model, X), 1e-6)
        np.testing.assert_allclose(copy.standard_errors(), model.standard_errors(), 1e-6)


@pytest.mark.parametrize("kind", ["units", "mean", "singular", "weights"])
@pytest.mark.parametrize("start", [rx.Ridge.fit, rx.Ridge.partial_fit])
def test_partial_fit_goes_on_from_wide_rows(start, kind):
    X, Y, w = data(30, 12)
    hard(kind, X, w)
    copy = reloaded(start(rx.Ridge(), X[:7], Y[:7], w[:7])).partial_fit(X[7:], Y[7:], w[7:])
    assert_same(answers(copy, X), answers(rx.fit(X, Y, sample_weight=w), X), 1e-6)


def test_residuals_are_saved_on_request():
    X, Y, _ = data(20, 4)
    result = rx.fit(X, Y)
    np.testing.assert_array_equal(reloaded(result, residuals=True).residuals, result.residuals)
    with pytest.raises(AttributeError, match="residuals=True to save"):
        _ = reloaded(result).residuals
    with pytest.raises((TypeError, ValueError), match="residuals"):
        reloaded(result, residuals="no")


@pytest.mark.parametrize(
    "cv", [[(np.arange(15), np.arange(15, 21))], PredefinedSplit(np.arange(21) % 3), LeaveOneOut()]
)
def test_folds_hold_nothing_by_row(cv):
    X, Y, _ = data(21, 4)
    model = rx.RidgeCV([1, 9], cv=cv).fit(X, Y)
    assert all(set(x.shape).isdisjoint({6, 15, 21}) for x in parts(model)[1].values())
    np.testing.assert_allclose(reloaded(model).cv_scores_, model.cv_scores_)
    assert model.cv is cv
    if not isinstance(cv, LeaveOneOut):
        with pytest.raises(ValueError, match="not saved"):
            reloaded(model).fit(X, Y)


@pytest.mark.parametrize("shape", [(40, 12), (12, 40)])
def test_a_model_too_large_to_factor_only_predicts(shape, monkeypatch):
    X, Y, _ = data(*shape)
    model = rx.Ridge(solver="cg").fit(sparse.csr_array(X), Y)
    monkeypatch.setattr(limits, "fits", lambda *_: False)
    with pytest.warns(UserWarning, match="too large to factor"):
        copy = reloaded(model)
    with pytest.warns(UserWarning, match="too large to factor"):
        assert_no_row(model.result_, X, Y[:, 0])
    monkeypatch.undo()
    for again in (copy, reloaded(copy), pickle.loads(pickle.dumps(copy))):
        np.testing.assert_allclose(again.predict(X), model.predict(X))
        assert again.score(X, Y) == pytest.approx(model.score(X, Y))
    for use in (copy.summary, copy.p_values, lambda: copy.partial_fit(X, Y).coef_):
        with pytest.raises(ValueError, match="can only predict"):
            use()


def test_sparse_moments_too_large_to_factor_are_refused():
    X = sparse.eye_array(200, 1_000_000, format="csr")
    with pytest.raises(MemoryError, match="save a fitted result instead"):
        reloaded(rx.moments(X, np.arange(200.0)))


def test_a_batch_from_vmap_jax():
    jax = pytest.importorskip("jax")
    X, Y, _ = data(5, 7)
    with jax.enable_x64():
        batch = jax.vmap(lambda y: rx.fit(jax.numpy.asarray(X), y))(Y.T)
        copy = reloaded(batch)
    assert_no_row(copy, X, Y[:, 0])
    assert_same(answers(copy[1], X), answers(rx.fit(X, Y[:, 1]), X))
