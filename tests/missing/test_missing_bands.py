"""Bands for targets that lack different rows, against fits of each to a copy of its own rows."""

import numpy as np
import pytest
from gaps import alone, own_rows
from samples import assert_same
from scipy import optimize
from storage.saved import reloaded

import ridge_xp as rx

pytestmark = pytest.mark.filterwarnings("ignore::ridge_xp.GridEdgeWarning")
SHAPES = [(60, 9), (30, 45)]


def traits(n, p):
    """Genotypes and four traits. The first and the third lack the same rows."""
    rng, bands = np.random.default_rng(2), np.arange(p) % 3
    X = rng.binomial(2, 0.4, (n, p)).astype(np.int8)
    sizes = np.array([[1, 0, 0.3], [0, 1, 1], [0, 1, 0], [1, 1, 0]])[:, bands] * (20 / p) ** 0.5
    Y = X @ (rng.normal(size=(4, p)) * sizes).T + rng.normal(size=(n, 4))
    Y[(rng.random((n, 3)) < 0.2)[:, [0, 1, 0, 2]]] = np.nan
    return X, Y, bands


def reml_at(X, y, factors, **options):
    """The score of one target at given penalties, with no search for bands."""
    return alone(rx.select, X, y, [1.0], cv="reml", penalty_factor=factors, **options).scores[0]


@pytest.mark.parametrize(("n", "p"), SHAPES)
@pytest.mark.parametrize("outlier", [1, 1e5])
def test_each_target_reaches_its_own_optimum(n, p, outlier):
    X, Y, bands = traits(n, p)
    X = np.vstack([X, outlier * X[:1]])
    Y = np.vstack([Y, [np.nan, 1, np.nan, np.nan]])
    Y = np.column_stack([Y, np.nan * Y[:, 0]])
    options = {"bands": bands, "sample_weight": np.resize([1, 2, 0.5], n + 1), "n_candidates": 6}
    options |= {"penalty_factor": np.arange(p) > 0}
    found = reloaded(rx.select(X, Y, alpha_per_target=True, missing="drop", **options))
    for j in (0, 2, 3):
        own = alone(rx.select, X, Y[:, j], **options)
        assert found.scores[:, j].min() == pytest.approx(own.scores.min(), abs=1e-5)
        for x, expected in zip(found.variance_components, own.variance_components, strict=True):
            np.testing.assert_allclose(x[j], expected, atol=2e-3, rtol=1e-2)
        np.testing.assert_allclose(found.best.p_values()[j], own.best.p_values(), atol=2e-3)
    for x in (found.band_alphas, found.alpha, found.best.coefficients, *found.variance_components):
        assert np.isnan(x[4]).all()
    assert "n/a" not in found.summary()


@pytest.mark.parametrize(("n", "p"), SHAPES)
def test_shared_penalties_minimise_the_mean_score(n, p):
    X, Y, bands = traits(n, p)
    found = rx.select(X, Y, bands=bands, missing="drop", n_candidates=4)

    def score(logs):
        return np.mean([reml_at(X, y, np.exp(logs)[bands]) for y in Y.T])

    assert np.all(found.band_alphas == found.band_alphas[0])
    assert np.ndim(found.alpha) == 0
    logs = np.log(np.minimum(found.band_alphas[0], 1e12))
    assert found.scores.mean(axis=1).min() == pytest.approx(score(logs))
    assert np.abs(optimize.approx_fprime(logs, score, 1e-6)).max() < 1e-3


@pytest.mark.parametrize(("n", "p"), SHAPES)
@pytest.mark.parametrize(("cv", "per_target"), [(3, True), (3, False), ("loo", True)])
@pytest.mark.parametrize(
    "xp", ["numpy", "strict", "torch", pytest.param("jax64", marks=pytest.mark.full)], indirect=True
)
def test_held_out_rows_are_those_of_refits(xp, n, p, cv, per_target):
    X, Y, bands = traits(n, p)
    Y[: n // 3, 3] = np.nan
    options = {"alpha_per_target": per_target, "keep_predictions": True, "missing": "drop"}
    found = rx.select(xp(1.0 * X), xp(Y), [1, 9, 99], cv=cv, bands=bands, n_candidates=3, **options)
    for j, y in enumerate(Y.T):
        factors = xp.host(found.band_alphas)[j, bands]
        own = rx.select(X, y, [1.0], cv=cv, penalty_factor=factors, **options)
        pairs = [
            (found.predictions, own.predictions),
            (found.best.residuals, own.best.residuals),
            (found.best.predict(xp(1.0 * X)), own.best.predict(X)),
        ]
        assert_same([xp.host(x)[:, j] for x, _ in pairs], [x for _, x in pairs])
        at = [1, 9, 99].index(np.broadcast_to(xp.host(found.alpha), 4)[j])
        assert xp.host(found.scores)[at, j] == pytest.approx(own.scores[0])
        assert xp.host(found.best.n_samples)[j] == own_rows(X, y).sum()


def test_the_estimator_with_clusters():
    X, Y, bands = traits(60, 9)
    clusters, options = np.arange(60) // 2, {"cov_type": "CR1", "missing": "drop"}
    model = rx.RidgeCV(bands=bands, alpha_per_target=True, n_candidates=4, **options)
    expected = rx.fit(X, Y, 0, clusters=clusters, **options)
    assert_same([model.fit(X, Y, clusters=clusters).p_values()], [expected.p_values()], 1e-6)
    parts = model.contributions(X)
    assert_same([parts.sum(axis=2) + model.intercept_], [model.predict(X)])
