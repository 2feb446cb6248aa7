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


def exact_fit(X, y, sets, weight):
    """The slopes and the fitted values at α = 1, in 80 digits."""
    D = np.hstack([dummies([own])[:, min(j, 1) :] for j, own in enumerate(sets)])
    with mpmath.workdps(80):
        Z, Y, w = (np.vectorize(mpmath.mpf)(x.astype(float)) for x in (np.c_[X, D], y, weight))
        gram = Z.T @ (w[:, None] * Z) + np.diag([1] * X.shape[1] + [0] * D.shape[1])
        coef = np.array(list(mpmath.lu_solve(mpmath.matrix(gram), mpmath.matrix(Z.T @ (w * Y)))))
        return coef[: X.shape[1]].astype(float), (Z @ coef).astype(float)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("heavy", [[0], [0, 7, 14, 21], [0, 1], [0, 1, 7, 8]], ids=str)
def test_heavy_rows_give_right_slopes_or_an_error(heavy, dtype):
    (X, y, _), sets, w = panel(n=36, p=3), [np.arange(36) // 6], np.ones(36)
    X, y = (X + 5).astype(dtype), y.astype(dtype)
    for ratio in (1e8, 1e16, 1e24, 1e30, 1e36):
        w[heavy] = ratio
        try:
            found = rx.fit(X, y, 1, absorb=sets, sample_weight=w).coefficients
        except ValueError as error:
            found = str(error)
        if isinstance(found, str):
            assert ratio > 1e16
            assert "sample_weight is so uneven" in found
        else:
            expected = exact_fit(X, y, sets, w)[0]
            np.testing.assert_allclose(found, expected, atol=1e-4 if dtype is np.float32 else 1e-7)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_uneven_weights_leave_absorbed_and_collinear_columns_alone(xp, dtype):
    (X, y, sets), w = panel((6, 3), n=36, p=2), np.geomspace(1, 1e-5, 36)
    X, y = np.c_[X, 0.1 * sets[0], X[:, 0] + 0.1 * sets[1]].astype(dtype), y.astype(dtype)
    fit = rx.fit(xp(X), xp(y), 1, absorb=sets, sample_weight=xp(w))
    xp.close(fit.coefficients, exact_fit(X, y, sets, w)[0], 1e-4)


@pytest.mark.full
def test_traced_heavy_rows_give_right_slopes_or_nan():
    jax = pytest.importorskip("jax")
    (X, y, _), sets, w = panel(n=36, p=3), [np.arange(36) // 6], np.ones(36)
    with jax.enable_x64():
        for w[:2] in (1e12, 1e30):
            found = jax.jit(lambda X: rx.fit(X, y, 1, absorb=sets, sample_weight=w).coefficients)(X)
            expected = exact_fit(X, y, sets, w)[0] if w[0] < 1e20 else np.full(3, np.nan)
            np.testing.assert_allclose(found, expected, atol=1e-7)


@pytest.mark.parametrize("banded", [0, 4e9])
def test_a_light_link_among_many_levels_is_followed_or_refused(monkeypatch, banded):
    monkeypatch.setattr("ridge_xp.core.effects.schur.MOST_SOLVED", 0)
    monkeypatch.setattr("ridge_xp.core.effects.schur.BAND_WORK", banded)
    (X, y, _), row = panel(n=49, p=2), np.arange(48)
    sets = [np.r_[row // 6, 0], np.r_[row % 3 + 3 * (row // 24), 5]]
    w = np.r_[np.ones(48), 1e-9]
    fit, (slopes, fitted) = rx.fit(X, y, 1, absorb=sets, sample_weight=w), exact_fit(X, y, sets, w)
    np.testing.assert_allclose(fit.coefficients, slopes, rtol=1e-8)
    np.testing.assert_allclose(fit.predict(X, absorb=sets), fitted, atol=1e-5)
    w[-1] = 1e-18
    with pytest.raises(ValueError, match="sample_weight is so uneven"):
        rx.fit(X, y, 1, absorb=sets, sample_weight=w)
