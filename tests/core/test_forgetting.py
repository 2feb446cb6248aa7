"""`0.9 * moments`, against the definitions written out on the decayed rows."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

import ridge_xp as rx

RNG = np.random.default_rng(0)
X, W = RNG.normal(size=(60, 3)) + np.arange(60)[:, None] / 20, RNG.uniform(0.5, 2, 60)
Y = X @ RNG.normal(size=(3, 2)) + RNG.normal(size=(60, 2))
D = 0.7 ** np.repeat(np.arange(6)[::-1], 10)


def forgetting(convert=np.asarray):
    total = 0
    for rows in np.split(np.arange(60), 6):
        new = rx.moments(convert(X[rows]), convert(Y[rows]), sample_weight=convert(W[rows]))
        total = 0.7 * total + new if total else new
    return total


def written_out(alpha, intercept):
    """The parameters, their covariance over σ², σ̂² and ν."""
    Z = np.c_[np.ones(60), X][:, 1 - intercept :]
    G1, G2 = Z.T * W * D @ Z, Z.T * W * D**2 @ Z
    inverse = np.linalg.inv(G1 + alpha * np.diag([0, 1, 1, 1][1 - intercept :]))
    b = inverse @ Z.T * W * D @ Y
    df = D.sum() - 2 * np.trace(inverse @ G2) + np.trace(inverse @ G1 @ inverse @ G2)
    noise = W * D @ (Y - Z @ b) ** 2 / df
    return b.T, inverse @ G2 @ inverse, noise, D.sum() ** 2 / (D @ D) - Z.shape[1]


@pytest.mark.parametrize("intercept", [True, False])
def test_inference_follows_the_definitions(xp, intercept):
    fit = rx.fit(forgetting(xp), alpha=3.0, fit_intercept=intercept)
    b, V, noise, _ = written_out(3.0, intercept)
    xp.close(fit.coefficients, b[:, int(intercept) :])
    xp.close(fit.mse, noise)
    xp.close(fit.covariance_matrix(intercept), noise[:, None, None] * V)

    b, V, noise, df = written_out(0.0, intercept)
    t = b / np.sqrt(noise[:, None] * np.diag(V))
    xp.close(fit.p_values(intercept), 2 * stats.t.sf(abs(t), df))
    F = [x[-2:] @ np.linalg.solve(V[-2:, -2:], x[-2:]) / 2 for x in b] / noise
    xp.close(fit.wald_test(xp(np.eye(3)[1:])).p_value, stats.f.sf(F, 2, df))
    z = np.r_[1, X[0]][1 - intercept :]
    half = stats.t.isf(0.025, df) * np.sqrt(noise * (z @ V @ z + D.sum() / (W @ D)))
    xp.close(fit.predict_interval(xp(X[:1]))[0, ...], np.c_[b @ z - half, b @ z + half])


def test_files_estimators_sparse_rows_and_columns_out_of_order():
    def reloaded(model):
        rx.save(model, file := io.BytesIO())
        return rx.load(io.BytesIO(file.getvalue()))

    frame = pd.DataFrame(X, columns=list("abc"))
    old, new = 0.5 * rx.moments(frame[:40], Y[:40]), rx.moments(frame[40:][list("cab")], Y[40:])
    expected = rx.fit(old + new)
    rows = sparse.csr_array(X)
    for fit in (
        rx.fit(reloaded(old) + new),
        rx.fit(pickle.loads(pickle.dumps(old)) + new),
        rx.fit(rx.moments(frame[40:], Y[40:]) + 0.5 * rx.moments(frame[:40][list("bca")], Y[:40])),
        rx.fit(rx.moments(rows[:40], Y[:40]) * np.float32(0.5) + rx.moments(rows[40:], Y[40:])),
        reloaded(expected),
        reloaded(rx.Ridge().fit(old)).partial_fit(frame[40:], Y[40:]),
        rx.Ridge().fit(0.5 * rx.Ridge().fit(X[:40], Y[:40]).moments_).partial_fit(X[40:], Y[40:]),
    ):
        np.testing.assert_allclose(fit.confidence_intervals(), expected.confidence_intervals())
    np.testing.assert_allclose(expected.target(1).p_values(), expected.p_values()[1])
    assert "scaled moments" in str(expected.summary())


@given(st.integers(0, 2**32), st.sampled_from([1e-9, 0.1, 0.9]))
def test_the_fit_is_that_of_the_decayed_weights(seed, factor):
    rng = np.random.default_rng(seed)
    ages = np.sort(rng.integers(0, 8, rng.integers(1, 25)))
    X, y = rng.integers(-2, 3, (len(ages), 4)), rng.integers(0, 3, len(ages))
    X[:, 1], X[:, 2], total = X[:, 0], 7, 0
    for age in range(ages[-1], ages[0] - 1, -1):
        total = total and factor * total
        total += rx.moments(X[ages == age], y[ages == age]) if age in ages else 0
    expected = rx.fit(X, y, sample_weight=factor ** (ages - ages[0]))
    np.testing.assert_allclose(rx.fit(total).predict(X), expected.predict(X), atol=1e-9)


def test_scaling_all_rows_alike_changes_no_test():
    whole = rx.moments(X, Y)
    for options in ({}, {"sigma2": 2.0}, {"bounds": (0, None)}):
        fit, plain = rx.fit(0.01 * whole, alpha=0.01, **options), rx.fit(whole, **options)
        for name in ("standard_errors", "p_values"):
            np.testing.assert_allclose(getattr(fit, name)(), getattr(plain, name)())
        np.testing.assert_allclose(fit.r_squared_adj, plain.r_squared_adj, atol=1e-12)


def test_intervals_cover():
    """Each target is a new draw of the noise."""
    Y, total = np.random.default_rng(1).normal(size=(60, 2000)), 0
    for i in range(60):
        total = (total and 0.9 * total) + rx.moments(X[i : i + 1], Y[i : i + 1])
    low, high = np.moveaxis(rx.fit(total).confidence_intervals(), -1, 0)
    assert 0.94 < np.mean((low < 0) & (high > 0)) < 0.98


def test_what_is_refused():
    whole = rx.moments(X, Y)
    for factor in (0, -1, 2, np.nan, [0.5, 0.5], "0.5"):
        with pytest.raises(ValueError, match="moments"):
            whole * factor
    with pytest.raises(ValueError, match="no row is left"):
        1e-200 * whole
    with pytest.raises(ValueError, match="GCV and REML read weights as precisions"):
        rx.RidgeCV().partial_fit(0.5 * whole)
    with pytest.raises(ValueError, match="scaled moments"):
        rx.fit(0.5 * rx.moments(X[:3], Y[:3])).p_values()
    few = rx.fit(1e-6 * whole + rx.moments(X[:2], Y[:2]))
    assert np.isnan(few.confidence_intervals()).all()
    assert "scaled moments" in str(few.summary())


@pytest.mark.full
def test_the_factor_can_be_traced_through_a_scan():
    jax = pytest.importorskip("jax")

    def last(factor):
        def step(total, batch):
            return factor * total + rx.moments(*batch), None

        first = rx.moments(*map(jax.numpy.asarray, (X[:10], Y[:10])))
        batches = X[10:].reshape(5, 10, 3), Y[10:].reshape(5, 10, 2)
        return rx.fit(jax.lax.scan(step, factor * first, batches)[0]).standard_errors().sum()

    with jax.enable_x64(True):
        both = jax.jit(jax.value_and_grad(last))
        difference = (both(0.700001)[0] - both(0.699999)[0]) / 2e-6
        np.testing.assert_allclose(both(0.7)[1], difference, rtol=1e-6)
