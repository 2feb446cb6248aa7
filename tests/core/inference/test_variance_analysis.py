"""Variance analysis against worked numbers, matrix formulas and simulation."""

import numpy as np
import pytest
from samples import problem

import ridge_xp as rx


@pytest.mark.parametrize(
    ("d", "sigma2", "alpha", "c", "ridge", "plain"),
    [
        ([4], 9, 2, [2], 4, 9),
        ([1, 9], 4, 1, [1, 2], 2.44, 52 / 9),
        ([4, 1, 0], 1, 3, [2, 1, 5], 305 / 784, 2),
        ([5], 2, 0.5, [3], 360 / 121, 3.6),
    ],
)
def test_worked_means(xp, d, sigma2, alpha, c, ridge, plain):
    analysis = rx.VarianceAnalysis.from_eigenvalues(xp(d), alpha, sigma2)
    xp.close(analysis.eigenvalues, d)
    xp.close(analysis.mean_variance(c), ridge)
    xp.close(analysis.observation_variance(c), ridge + sigma2)
    xp.close(analysis.least_squares.mean_variance(c), plain)
    xp.close(analysis.variance_reduction(c), 1 - ridge / plain)


def test_worked_fitted_values():
    for arguments, fitted, plain in (
        (([1, 9], 1, 4), [1, 3.24], 8),
        (([2, 8], 2, 3), [0.75, 1.92], 6),
    ):
        analysis = rx.VarianceAnalysis.from_eigenvalues(*arguments)
        np.testing.assert_allclose(analysis.fitted_covariance(), np.diag(fitted))
        assert analysis.fitted_trace == pytest.approx(sum(fitted))
        assert analysis.least_squares.fitted_trace == pytest.approx(plain)
    single = rx.VarianceAnalysis.from_eigenvalues([4], 2, 9)
    assert (single.coef_variance[0], single.least_squares.coef_variance[0]) == pytest.approx(
        (1, 2.25)
    )
    assert "55.56%" in single.summary()


@pytest.mark.parametrize("shape", ["tall", "wide", "collinear"])
def test_matrix_formulas(xp, shape):
    X = problem(shape)[0]
    if shape == "collinear":
        X[:, 3] = X[:, 0]
    p, alphas = X.shape[1], [0, 0.5, 20]
    analysis = rx.variance_analysis(xp(X), alphas, 2.0)
    beta, points = np.linspace(-1, 2, p), np.random.default_rng(0).normal(size=(3, p))
    maps = np.array([np.linalg.pinv(X.T @ X + a * np.eye(p), 1e-12) @ X.T for a in alphas])
    covariance, H = 2 * maps @ maps.mT, X @ maps
    xp.close(analysis.eigenvalues, np.linalg.svd(X, compute_uv=False) ** 2)
    directions = xp.host(analysis.directions)
    np.testing.assert_allclose(directions.T @ directions, np.eye(min(X.shape)), atol=xp.tolerance)
    xp.close(analysis.coef_covariance(), covariance)
    xp.close(analysis.fitted_covariance(), 2 * H @ H)
    xp.close(analysis.fitted_trace, 2 * np.sum(H**2, axis=(1, 2)))
    mean = np.einsum("ij,ajk,ik->ai", points, covariance, points)
    xp.close(analysis.mean_variance(xp(points)), mean)
    xp.close(analysis.variance_reduction(xp(points)), 1 - mean / mean[0])
    bias = maps @ X @ beta - beta
    xp.close(analysis.expectation(beta), beta + bias)
    xp.close(analysis.bias(beta), bias)
    xp.close(analysis.risk(beta), np.sum(bias**2, axis=1) + np.trace(covariance, axis1=1, axis2=2))


@pytest.mark.parametrize("shape", ["tall", "wide"])
def test_monte_carlo(shape):
    X, rng = problem(shape)[0], np.random.default_rng(0)
    beta, x0 = rng.normal(size=(2, X.shape[1]))
    Y = (X @ beta)[:, None] + 1.5 * rng.normal(size=(len(X), 40_000))
    slopes = rx.fit(X, Y, 5.0, fit_intercept=False).coefficients
    analysis = rx.variance_analysis(X, 5.0, 1.5**2)
    np.testing.assert_allclose(slopes.mean(axis=0), analysis.expectation(beta), atol=0.01)
    assert np.var(slopes @ x0) == pytest.approx(analysis.mean_variance(x0), rel=0.03)
    assert np.var(slopes @ X.T, axis=0).sum() == pytest.approx(analysis.fitted_trace, rel=0.03)
    assert np.sum((slopes - beta) ** 2, axis=1).mean() == pytest.approx(
        analysis.risk(beta), rel=0.03
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rx.VarianceAnalysis.from_eigenvalues([1, -1], 1, 1), "d contains -1"),
        (lambda: rx.VarianceAnalysis.from_eigenvalues([], 1, 1), "list of eigenvalues"),
        (lambda: rx.VarianceAnalysis.from_eigenvalues([1], 1, -1), "sigma2 is -1"),
        (lambda: rx.VarianceAnalysis.from_eigenvalues([1], -1, 1), "alpha is -1"),
        (lambda: rx.variance_analysis([[1.0], [np.nan]], 1, 1), "NaN at row 1"),
        (lambda: rx.variance_analysis(np.eye(2), 1, 1).mean_variance([1, 2, 3]), "pass 2 values"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
