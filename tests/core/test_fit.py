"""Fits and paths against the definitions, on every backend."""

import io
import pickle

import numpy as np
import pytest
from oracle import Exact, real
from samples import SHAPES, X, on, problem, y

import ridge_xp as rx
from ridge_xp._backend import NUMPY


def agrees(xp, result, exact):
    xp.close(result.coefficients, exact.coef[exact.intercept :])
    xp.close(result.intercept, exact.coef[0] * exact.intercept, 10 * xp.tolerance)
    for name in ("edf", "df_residual", "mse", "r_squared"):
        xp.close(getattr(result, name), getattr(exact, name))
    adjusted = 1 - (1 - exact.r_squared) * (exact.n - 1) / exact.df_residual
    xp.close(result.r_squared_adj, adjusted)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    "variant", [{}, {"standardize": True}, {"fit_intercept": False, "standardize": True}]
)
def test_fit_and_path(xp, shape, variant):
    X, Y, options = problem(shape)
    options |= variant
    alphas = [0.5, 30.0]
    path = rx.path(xp(X), xp(Y), alphas, **on(xp, options))
    own = rx.fit(xp(X), xp(Y), alphas, **on(xp, options))
    for i, alpha in enumerate(alphas):
        exact = Exact(X, Y[:, i], alpha, **options)
        single = rx.fit(xp(X), xp(Y), alpha, **on(xp, options))
        for result in (path[i], own, single):
            agrees(xp, result.target(i), exact)
        predicted = real(exact.design(X) @ exact.beta)
        xp.close(path.predict(xp(X))[i, :, i], predicted)
        xp.close(single.residuals[:, i], Y[:, i] - predicted, 10 * xp.tolerance)


@pytest.mark.parametrize("shape", SHAPES)
def test_blocks_do_not_change_the_answer(xp, small_blocks, shape):
    X, Y, options = problem(shape)
    result = rx.fit(xp(X), xp(Y), 2.0, solver="svd", **on(xp, options))
    exact = Exact(X, Y[:, 1], 2.0, **options)
    agrees(xp, result.target(1), exact)
    xp.close(result.standard_errors(True)[1, :], np.sqrt(np.diag(exact.covariance())))
    xp.close(result.predict(xp(X))[:, 1], real(exact.design(X) @ exact.beta))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("solver", ["cholesky", "svd"])
def test_a_named_solver_runs(shape, solver):
    X, Y, options = problem(shape)
    path = rx.path(X, Y, [[1, 2], [3, 4]], solver=solver, **options)
    assert path.solver == solver
    np.testing.assert_allclose(path.coefficients[1, 0], Exact(X, Y[:, 0], 3, **options).coef[1:])
    np.testing.assert_allclose(path.coefficients[0, 1], Exact(X, Y[:, 1], 2, **options).coef[1:])


def test_the_solver_follows_the_conditioning(xp):
    twins = xp(np.c_[X, X[:, 0]])
    assert rx.fit(twins, xp(y), 10.0).solver == "cholesky"
    assert rx.fit(twins, xp(y), 1e-12).solver == "svd"
    assert rx.fit(twins, xp(y), 1e-12, solver="cholesky").solver == "svd"


@pytest.mark.parametrize("targets", [(), (1,), (2,)])
@pytest.mark.parametrize("alphas", [(), (1,), (3,)])
def test_axes(targets, alphas):
    Y = np.c_[y, y**2][:, : targets[0]] if targets else y
    result = rx.path(X, Y, np.arange(1, 1 + alphas[0])) if alphas else rx.fit(X, Y)
    lead, by_row = alphas + targets, (*alphas, 5, *targets)
    for name in ("intercept", "edf", "df_residual", "mse", "r_squared", "r_squared_adj"):
        assert getattr(result, name).shape == lead
    assert result.alpha.shape == result.ok.shape == alphas
    assert np.all(result.ok)
    for method in (result.standard_errors, result.t_statistics, result.p_values):
        assert method().shape == result.coefficients.shape == (*lead, 3)
        assert method(include_intercept=True).shape == (*lead, 4)
    assert result.confidence_intervals().shape == (*lead, 3, 2)
    assert result.covariance_matrix().shape == (*lead, 3, 3)
    assert result.bias([1, 2, 3]).shape == (*lead, 3)
    assert result.wald_test([1, 0, 0]).p_value.shape == result.score_targets(X, Y).shape == lead
    for method in (result.predict, result.predict_variance, result.leverage):
        assert method(X[:5]).shape == by_row
    assert result.predict_interval(X[:5]).shape == (*by_row, 2)
    if not lead:
        assert type(result.mse) is type(result.intercept) is np.float64


def test_a_path_can_be_sliced_but_keeps_no_residuals():
    path = rx.path(X, y, [1, 2, 3], cov_type="HC1")
    np.testing.assert_array_equal(path[::-2].alpha, [3, 1])
    np.testing.assert_allclose(path[-1].standard_errors(), path.standard_errors()[2])
    with pytest.raises(AttributeError, match=r"y - result.predict\(X\)"):
        _ = path.residuals
    with pytest.raises(IndexError, match="3 alphas"):
        path[3]
    with pytest.raises(TypeError, match="single fit"):
        rx.fit(X, y)[0]


@pytest.mark.parametrize("alpha", [0, 1])
def test_one_row(xp, alpha):
    result = rx.fit(xp(X[:1]), xp(y[:1]), alpha)
    xp.close(result.coefficients, [0, 0, 0])
    xp.close(result.predict(xp(X)), [2] * 8)
    assert np.isnan(xp.host(result.mse))
    assert "n/a" in result.summary()
    through_origin = rx.fit(xp(X[:1]), xp(y[:1]), alpha, fit_intercept=False)
    xp.close(through_origin.coefficients, X[0] * 2 / (5 + alpha))


@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"penalty_factor": [1, 1, 1, 0]}])
@pytest.mark.parametrize("alpha", [0, 1])
def test_a_constant_column_gets_zero(xp, options, alpha):
    result = rx.fit(xp(np.c_[X, np.full(8, 0.1)]), xp(y), alpha, **options)
    exact = Exact(X, y, alpha, standardize="standardize" in options)
    xp.close(result.coefficients, [*exact.coef[1:], 0])
    xp.close(result.edf, exact.edf)
    assert xp.host(result.coefficients)[3] == xp.host(result.standard_errors())[3] == 0
    assert np.isnan(xp.host(result.p_values())[3])


def test_a_constant_target(xp):
    result = rx.fit(xp(X), xp(np.full(8, 0.1)))
    xp.close(result.coefficients, [0, 0, 0])
    xp.close(result.intercept, 0.1)
    xp.close(result.mse, 0)
    xp.close(result.r_squared, 1)
    xp.close(result.p_values(include_intercept=True), [0, 1, 1, 1])


def test_a_noiseless_target_gives_certain_tests(xp):
    X, _, _ = problem("tall")
    result = rx.fit(xp(X), xp(X @ [0.3, 0, -1.7, 0] + 0.9))
    xp.close(result.p_values(), [0, 1, 0, 1])


def test_interpolation_has_no_noise_estimate():
    X, Y, _ = problem("wide")
    result = rx.fit(X, Y[:, 0], 0)
    assert result.df_residual == 0
    assert np.isnan(result.mse)
    np.testing.assert_allclose(result.residuals, 0, atol=1e-12)
    assert rx.fit(X, Y[:, 0], 1e-200).mse == pytest.approx(Exact(X, Y[:, 0], 1e-12).mse)


def test_the_result_is_immutable_and_owns_its_data(xp):
    X, Y, options = problem("weighted-wide")
    arrays = [xp(X), xp(Y), xp(options["sample_weight"]), xp(options["penalty_factor"]), xp([1, 2])]
    before = [xp.host(array).copy() for array in arrays]
    result = rx.fit(*arrays[:2], arrays[4], sample_weight=arrays[2], penalty_factor=arrays[3])
    for array, original in zip(arrays, before, strict=True):
        np.testing.assert_array_equal(xp.host(array), original)
        array *= 0
    errors = result.standard_errors()
    errors *= 0
    expected = np.sqrt(np.diag(Exact(X, Y[:, 1], 2, **options).covariance()))[1:]
    xp.close(result.standard_errors()[1, :], expected)
    with pytest.raises(AttributeError, match="immutable"):
        result.alpha = 3


def test_numpy_values_are_read_only():
    with pytest.raises(ValueError, match="read-only"):
        rx.fit(X, y).coefficients[0] = 0


def test_moving_and_pickling(xp):
    result = rx.fit(xp(X), xp(y), cov_type="HC3")
    moved = pickle.loads(pickle.dumps(result.to_backend("numpy")))
    assert moved.coefficients.dtype == xp.dtype
    xp.close(result.predict_interval(xp(X)), moved.predict_interval(X.astype(xp.dtype)))
    xp.close(result.p_values(), moved.p_values())


def test_inference_decomposes_once_and_only_on_demand(monkeypatch):
    calls, eigh = [], np.linalg.eigh
    monkeypatch.setattr(NUMPY.xp.linalg, "eigh", lambda matrix: calls.append(1) or eigh(matrix))
    result = rx.fit(X, y)
    result.predict(X)
    assert not calls
    result.standard_errors(), result.p_values(), result.summary(), result.predict_interval(X)
    assert len(calls) == 1


@pytest.mark.parametrize("alpha", [2.0, 1e-9])
def test_a_nearly_square_fit_and_its_inference(xp64, alpha):
    """The first alpha is solved from the rows themselves. The copied column defeats the second."""
    rng = np.random.default_rng(0)
    X, weight = 1e4 + rng.normal(size=(300, 260)), rng.uniform(0.5, 2, 300)
    X[:, 1], y = X[:, 0], X[:, 2] + rng.normal(size=300)
    options = on(xp64, {"sample_weight": weight, "penalty_factor": rng.uniform(1, 2, 260)})
    result = rx.fit(xp64(X), xp64(y), alpha, **options)
    assert result.solver == ("cholesky" if alpha > 1 else "svd")
    spectral = rx.fit(xp64(X), xp64(y), alpha, solver="svd", **options)
    file = io.BytesIO()
    rx.save(result, file)
    loaded = rx.load(io.BytesIO(file.getvalue()))
    for read in (
        lambda fit: fit.coefficients,
        lambda fit: fit.edf,
        lambda fit: fit.t_statistics(),
    ):
        xp64.close(read(result), xp64.host(read(spectral)))
        xp64.close(read(result), read(loaded))
