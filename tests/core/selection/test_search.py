"""The shared alpha, the interpolation of alphas, and the memory of a search."""

import numpy as np
import pytest

import ridge_xp as rx
from ridge_xp import functions
from ridge_xp.core.factorization import interpolation

rng = np.random.default_rng(0)
X = rng.normal(size=(40, 5))
Y = X @ rng.normal(size=(5, 2)) + 2 * rng.normal(size=(40, 2))
CONSTANTS = np.ones((40, 3)) * [0, 0.1, -7e5]
SCORINGS = ["mse", "r2", "correlation", "explained_variance"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("rows", "intercept"), [(40, True), (40, False), (5, True)])
@pytest.mark.parametrize(
    ("cv", "scoring"),
    [("reml", None), ("gcv", None), *((cv, s) for cv in ("loo", 2) for s in SCORINGS)],
)
def test_constant_targets_leave_the_shared_alpha_alone(cv, scoring, rows, intercept, dtype):
    options = {"cv": cv, "scoring": scoring, "sample_weight": np.linspace(1, 2, rows)}
    alone, beside = (
        rx.select(
            X[:rows].astype(dtype), y[:rows].astype(dtype), fit_intercept=intercept, **options
        )
        for y in (Y, np.c_[Y, CONSTANTS])
    )
    at = np.argmin(np.abs(np.log(alone.alphas / beside.alpha)))
    curve = alone.scores.mean(axis=1)
    assert curve[at] == pytest.approx(curve.min(), rel=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("seed", range(10))
def test_reml_leaves_out_targets_that_are_fitted_exactly(dtype, seed):
    rng = np.random.default_rng(seed)
    exact = X @ rng.normal(size=(5, 3)) + rng.normal(size=3) * 10 ** rng.uniform(-1, 3)
    alone, beside = (
        rx.select(X.astype(dtype), y.astype(dtype), cv="reml")
        for y in (Y, np.c_[exact, Y, CONSTANTS])
    )
    assert beside.alpha == pytest.approx(alone.alpha, rel=1e-3)


def test_with_only_exact_and_constant_targets_the_exact_ones_decide():
    assert rx.select(X, np.c_[X[:, 0], CONSTANTS], cv="reml").alpha < 1e-10
    np.testing.assert_allclose(rx.select(X, CONSTANTS, cv="reml").best.intercept, CONSTANTS[0])


def test_the_summary_shows_the_score_that_was_minimised():
    alphas = [0.1, 3, 100]
    alone, beside = (rx.select(X, y, alphas, cv="reml") for y in (Y, np.c_[Y, CONSTANTS]))
    assert str(beside.summary()) == str(alone.summary())


def test_a_constant_target_under_jax_jit():
    jax = pytest.importorskip("jax")
    data = (X.astype(np.float32), np.c_[Y, CONSTANTS, X[:, 0]].astype(np.float32))
    alpha = jax.jit(lambda X, y: rx.select(X, y, cv="reml").alpha)(*data)
    assert float(alpha) == pytest.approx(rx.select(X, Y, cv="reml").alpha, rel=0.02)


@pytest.mark.parametrize("cv", ["loo", 2])
def test_many_targets_are_scored_from_a_few_alphas(monkeypatch, cv):
    rng, alphas, multiplied = np.random.default_rng(0), np.logspace(-2, 5, 60), []
    X = rng.normal(size=(120, 40))
    Y = X @ rng.normal(size=(40, 250)) + 5 * rng.normal(size=(120, 250))

    class Counted(np.ndarray):
        """The weights that interpolate all alphas. It notes from how many, whenever it is used."""

        def __matmul__(self, values):
            multiplied.append(values.shape[-2])
            return np.asarray(self) @ values

    real = interpolation.Interpolation
    monkeypatch.setattr(
        interpolation, "Interpolation", lambda picked, mix: real(picked, mix.view(Counted))
    )
    scores = rx.select(X, Y, alphas, cv=cv).scores
    assert multiplied
    assert max(multiplied) <= len(alphas) / 2

    errors = np.zeros_like(scores)
    for test in np.array_split(np.arange(120), 120 if cv == "loo" else cv):
        x, y = np.delete(X, test, 0), np.delete(Y, test, 0)
        U, s, Vt = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)
        points = (X[test] - x.mean(axis=0)) @ Vt.T * (s / (s**2 + alphas[:, None, None]))
        errors += ((points @ (U.T @ y) + y.mean(axis=0) - Y[test]) ** 2).sum(axis=1)
    np.testing.assert_allclose(scores, errors / 120, rtol=1e-9)


def test_scores_that_cannot_be_held_are_refused_at_once():
    y = np.broadcast_to(Y[:, :1], (40, 10**6))
    with pytest.raises(MemoryError, match=r"scores of 1,000,000 alphas.*fewer alphas or folds"):
        rx.select(X, y, np.arange(10**6), cv=5)


@pytest.mark.parametrize("error", [MemoryError(), MemoryError("std::bad_alloc")])
@pytest.mark.parametrize("call", [rx.fit, rx.select, lambda X, _: rx.variance_analysis(X, 1, 1)])
def test_a_failed_allocation_has_a_cure(monkeypatch, call, error):
    def fail(*_):
        raise error

    for name in ("fit_model", "search", "analyse"):
        monkeypatch.setattr(functions, name, fail)
    with pytest.raises(MemoryError, match=r"ran out of memory.*; use fewer columns"):
        call(X, Y)
