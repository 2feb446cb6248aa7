"""Fixed effects at their limits: the answer is right, or it is refused."""

import mpmath
import numpy as np
import pytest
from panels import dummies, panel, with_dummies

import ridge_xp as rx

pytestmark = pytest.mark.filterwarnings("ignore::ridge_xp.GridEdgeWarning")


def exact_moves(X, y, sets, weight, alpha):
    """The slopes' HC3 standard errors and the leave-one-out errors, in 80 digits."""
    D = np.hstack([dummies([own])[:, min(j, 1) :] for j, own in enumerate(sets)])
    with mpmath.workdps(80):
        Z, Y, w = (np.vectorize(mpmath.mpf)(x) for x in (np.c_[X, D], y, weight))
        gram = Z.T @ (w[:, None] * Z) + np.diag([alpha] * X.shape[1] + [0] * D.shape[1])
        gains = np.array((mpmath.matrix(gram) ** -1).tolist()) @ (Z.T * w)
        errors = (Y - Z @ (gains @ Y)) / (1 - (Z * gains.T).sum(axis=1))
        moves = (gains * errors)[: X.shape[1]]
        return np.sqrt((moves**2).sum(axis=1).astype(float)), errors.astype(float)


@pytest.mark.parametrize("sizes", [(6,), (6, 3)])
@pytest.mark.parametrize("kind", ["value", "weight"])
@pytest.mark.parametrize("ratio", [1e4, 1e8, 1e10, 1e13, 1e20])
def test_an_extreme_row_gives_right_leverages_or_an_error(sizes, kind, ratio):
    (X, y, sets), w = panel(sizes, n=36, p=2), np.ones(36)
    (X[:, 0] if kind == "value" else w)[3] = ratio
    options = {"absorb": sets, "sample_weight": w}
    if ratio > 1e8:
        for call, own in (
            (rx.fit, {"cov_type": "HC3"}),
            (rx.fit, {"cov_type": "cluster", "clusters": np.arange(36) % 7}),
            (rx.select, {"cv": "loo"}),
        ):
            with pytest.raises(ValueError, match="outlier" if kind == "value" else "sample_weight"):
                call(X, y, **options, **own)
        return
    errors, held_out = exact_moves(X, y, sets, w, 2)
    found = rx.select(X, y, [2], cov_type="HC3", **options)
    np.testing.assert_allclose(found.best.standard_errors(), errors, rtol=1e-6)
    np.testing.assert_allclose(found.scores, np.average(held_out**2, weights=w), rtol=1e-6)


@pytest.mark.full
def test_a_traced_outlier_gives_right_leverages_or_nan():
    jax = pytest.importorskip("jax")
    X, y, sets = panel((6, 3), n=36, p=2)
    with jax.enable_x64():
        fit = jax.jit(lambda X: rx.fit(X, y, 2.0, absorb=sets, cov_type="HC3"))
        scores = jax.jit(lambda X: rx.select(X, y, [2.0], absorb=sets).scores)
        X[3, 0] = 1e3
        errors, held_out = exact_moves(X, y, sets, np.ones(36), 2)
        assert fit(X).ok
        np.testing.assert_allclose(fit(X).standard_errors(), errors, rtol=1e-7)
        np.testing.assert_allclose(scores(X), np.mean(held_out**2), rtol=1e-7)
        for X[3, 0] in (1e7, 1e15):
            assert not fit(X).ok
            assert np.isnan(fit(X).standard_errors()).all()
            assert np.isnan(scores(X)).all()


def test_the_default_criterion_is_one_that_works(monkeypatch):
    X, y, sets = panel()

    def check(cv, **options):
        found, other = (rx.select(X, y, absorb=sets, cv=x, **options) for x in (None, cv))
        np.testing.assert_array_equal(found.scores, other.scores)

    check("loo")
    check(5, scoring="correlation")
    check("gcv", sample_weight=np.r_[1e9, np.ones(89)])
    monkeypatch.setattr("ridge_xp.core.effects.dummies.MOST_FACTORED", 3)
    check("gcv")
    check(5, scoring="r2")
    check(5, keep_predictions=True)


@pytest.mark.parametrize("cities", [1, 12])
def test_the_rank_of_three_large_sets_is_exact(monkeypatch, cities):
    """In each city, age is year less cohort, which no pair of the three sets shows."""
    city, cohort, year = np.unravel_index(np.arange(cities * 20).repeat(2), (cities, 5, 4))
    sets = [100 * city + x for x in (cohort, year, year - cohort)]
    X, y, _ = panel(n=len(city), p=2)
    monkeypatch.setattr("ridge_xp.core.effects.schur.MOST_SOLVED", 0)
    fit = rx.fit(X, y, 0, absorb=sets)
    assert fit.edf == pytest.approx(2 + np.linalg.matrix_rank(dummies(sets)))
    expected = with_dummies(rx.fit, X, y, sets, 0).standard_errors()[:2]
    np.testing.assert_allclose(fit.standard_errors(), expected, rtol=1e-8)


@pytest.mark.parametrize("sizes", [(6, 3), (6, 3, 4)])
def test_weights_that_hide_the_links_between_levels_are_refused(sizes):
    X, y, sets = panel(sizes, n=36, p=2)
    fit = rx.fit(X, y, 0, absorb=sets, sample_weight=np.r_[[1e7] * 4, [1] * 32])
    assert fit.edf == pytest.approx(2 + np.linalg.matrix_rank(dummies(sets)))
    with pytest.raises(ValueError, match="sample_weight is so uneven"):
        rx.fit(X, y, 0, absorb=sets, sample_weight=np.r_[[1e18] * 4, [1] * 32])
