"""Saved models."""

import io
import json
import os

import numpy as np
import pandas as pd
import pytest
from samples import SHAPES, SLOPES, W, X, answers, assert_same, on, problem, v, w, y, y2
from saved import FORMAT_1, edited, loaded, parts, reloaded
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold, RepeatedKFold

import ridge_xp as rx

pytestmark = pytest.mark.filterwarnings("ignore::ridge_xp.GridEdgeWarning")
FRAME = pd.DataFrame(X, columns=list("abc")).assign(y=y, g=list("uvuvuvww"))


@pytest.mark.parametrize("shape", SHAPES[2:])
def test_a_result_from_any_backend_loads_as_numpy(xp, shape):
    X, Y, options = problem(shape)
    result = rx.path(xp(X), xp(Y), [1, 9], cov_type="HC1", **on(xp, options))
    found = answers(reloaded(result), X)
    assert type(found[0]) is np.ndarray
    assert_same(found, map(xp.host, answers(result, xp(X))), xp.tolerance)


SAVED = {
    "cholesky": lambda: rx.Ridge(penalty_factor={"a": 0}, sigma2=2.0).fit(FRAME[list("abc")], y, w),
    "wide": lambda: rx.Ridge(np.float64(2)).fit(W, v),
    "sparse": lambda: rx.path(sparse.csr_array(W), v, [1, 2], penalty_factor=range(7)),
    "selection": lambda: rx.RidgeCV(cv=KFold(4), alpha_per_target=True, cov_type="HC3").fit(
        X, np.c_[y, y2]
    ),
    "unsolved": lambda: (
        rx.RidgeCV(np.array([1.0, 5])).partial_fit(X[:7], y[:7]).partial_fit(X[7:], y[7:])
    ),
    "formula": lambda: rx.Ridge.from_formula("y ~ poly(a, 2) + np.sqrt(b) + C(g)", FRAME),
    "moments": lambda: rx.moments(X, y),
}


def numbers(name, model):
    model = rx.fit(model) if name == "moments" else model
    return answers(model, {"wide": W, "sparse": W, "formula": FRAME}.get(name, X))


@pytest.mark.parametrize("name", SAVED)
def test_round_trip_and_files_of_format_1(name):
    """The stored files were written by release 0.1.0. They must never be written again."""
    model, file = SAVED[name](), FORMAT_1 / f"{name}.npz"
    copies = reloaded(model), rx.load(file), reloaded(rx.load(file))
    for copy in copies:
        assert type(copy) is type(model)
        assert_same(numbers(name, copy), numbers(name, model), 1e-7)
    if hasattr(model, "get_params"):
        assert repr(copies[0].get_params()) == repr(model.get_params())


def test_selections_keep_their_scores_and_splitters():
    for cv in (RepeatedKFold(n_splits=2, n_repeats=2, random_state=0), [(np.arange(5), [6, 7])]):
        model = rx.RidgeCV(cv=cv).fit(X, y)
        copy = reloaded(model, residuals=True)
        np.testing.assert_array_equal(copy.fit(X, y).cv_scores_, model.cv_scores_)
    np.testing.assert_array_equal(
        reloaded(model.selection_).fold_scores, model.selection_.fold_scores
    )


@pytest.mark.parametrize("start", [rx.Ridge.fit, rx.Ridge.partial_fit])
def test_partial_fit_goes_on_without_the_gpu_library(start, monkeypatch):
    model = start(rx.Ridge(), X[:5], y[:5]).set_params(backend="cupy")
    monkeypatch.setattr("ridge_xp.storage.codec.find_spec", lambda name: None)
    np.testing.assert_allclose(reloaded(model).partial_fit(X[5:], y[5:]).coef_, SLOPES)


def test_a_tall_sparse_model_is_reduced_first(tmp_path):
    rng = np.random.default_rng(0)
    matrix = sparse.random_array((5000, 8), density=0.3, rng=rng)
    result = rx.fit(matrix, rng.normal(size=5000))
    rx.save(result, tmp_path / "model")
    with np.load(tmp_path / "model", allow_pickle=False) as archive:
        assert max(archive[name].size for name in archive) < 4000
    assert_same(answers(rx.load(tmp_path / "model"), matrix), answers(result, matrix))


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    file = tmp_path / "model.npz"
    rx.save(rx.fit(X, y), file)
    file.chmod(0o600)
    rx.save(rx.fit(X, y), file)
    assert file.stat().st_mode & 0o777 == 0o600

    def full_disk(descriptor):
        raise OSError("no space left")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        rx.save(rx.fit(X, y2), file)
    assert list(tmp_path.iterdir()) == [file]
    np.testing.assert_allclose(rx.load(file).coefficients, SLOPES)


def test_damage_anywhere_is_noticed_or_harmless():
    file = io.BytesIO()
    rx.save(rx.fit(X, y), file)
    whole, noticed = file.getvalue(), 0
    for i in range(0, len(whole), 13):
        for damaged in (whole[:i], whole[:i] + bytes([whole[i] ^ 0x55]) + whole[i + 1 :]):
            try:
                model = rx.load(io.BytesIO(damaged))
            except ValueError as error:
                noticed += "is damaged" in str(error)
            else:
                np.testing.assert_allclose(model.coefficients, SLOPES)
    assert noticed > 1.5 * len(whole) / 13


def test_newer_and_foreign_files(tmp_path):
    with pytest.raises(ValueError, match=r"has format 3.*pip install --upgrade"):
        edited(rx.fit(X, y), '"format": 2', '"format": 3')
    np.savez(tmp_path / "other.npz", x=X)
    with pytest.raises(ValueError, match=r"other.npz is damaged, or was not written by"):
        rx.load(tmp_path / "other.npz")
    with pytest.raises(FileNotFoundError):
        rx.load(tmp_path / "absent.npz")


@pytest.mark.parametrize(
    "term", ["print(b)", "b.sum()", "np.load(b)", "C(b, print)", "[x for x in b]"]
)
def test_a_stored_formula_cannot_hold_code(term):
    with pytest.raises(ValueError, match="more than arithmetic"):
        edited(SAVED["formula"](), '"np.sqrt(b)"', json.dumps(term))


def test_what_cannot_be_saved(tmp_path):
    with pytest.raises(NotFittedError):
        rx.save(rx.Ridge(), tmp_path / "a")
    with pytest.raises(TypeError, match="model is a str"):
        rx.save("a", rx.fit(X, y))
    with pytest.raises(TypeError, match=r"holds a function.*set_params"):
        rx.save(rx.RidgeCV(scoring=lambda *_: 1.0).fit(X, y), tmp_path / "a")
    assert not list(tmp_path.iterdir())


def test_a_formula_of_format_1_survives_a_refit():
    model = rx.load(FORMAT_1 / "formula.npz")
    np.testing.assert_allclose(clone(model).fit(FRAME, y).coef_, model.coef_)


def test_the_levels_of_format_1_can_be_tested_and_take_more_rows():
    for model in (old := rx.load(FORMAT_1 / "formula.npz"), fresh := SAVED["formula"]()):
        model.partial_fit(FRAME[:5], y[:5])
    np.testing.assert_allclose(old.p_values(), fresh.p_values())
    np.testing.assert_allclose(old.wald_test("C(g)").p_value, fresh.wald_test("C(g)").p_value)


def test_format_1_keeps_its_residuals_and_its_arithmetic():
    model = rx.load(FORMAT_1 / "formula.npz")
    for copy in (model, reloaded(model, residuals=True)):
        np.testing.assert_allclose(copy.residuals, y - model.predict(FRAME))
    assert not hasattr(reloaded(model), "residuals")
    assert reloaded(model)._training.formula.legacy


def test_the_cluster_covariance_of_format_1_is_cr1():
    header, arrays = parts(FORMAT_1 / "selection.npz")
    model = loaded(header.replace('"HC3"', '"cluster"'), arrays)
    assert model.cov_type == "CR1"
    assert "CR1" in str(model.result_.target(0).summary())
