"""The accuracy promise for scores and standard errors, on rows of leverage near 1."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import Exact, real
from samples import X as SMALL_X
from samples import batches, problem
from samples import y as SMALL_Y
from scipy import sparse

import ridge_xp as rx

pytestmark = pytest.mark.filterwarnings("ignore::ridge_xp.GridEdgeWarning")
HC3_WITH_SENTINEL = [1.439024425, 0.939297231, 1.603326182]


def with_sentinel(value=9999999):
    X = SMALL_X.copy()
    X[2, 0] = value
    return X


def exact_loo(exact):
    errors = exact.e / (1 - np.diag(exact.H))
    return float(exact.w @ errors**2 / exact.w.sum())


def exact_errors(exact, cov_type, **extra):
    return np.sqrt(np.diag(exact.covariance(cov_type, **extra)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_one_sentinel(xp, dtype):
    X, y = (xp(v, dtype if xp.has_float64 else None) for v in (with_sentinel(), SMALL_Y))
    tolerance = 1e-4 if dtype == np.float32 else 1e-8
    xp.close(rx.fit(X, y, 0, cov_type="HC3").standard_errors(), HC3_WITH_SENTINEL, tolerance)
    xp.close(rx.select(X, y, [1.0]).scores, [1.612615248e13], tolerance)


@pytest.mark.parametrize("value", [1e3, 1e9, 1e15, -9.97e36])
@pytest.mark.parametrize("factor", [None, [0, 1, 2]])
def test_a_sentinel_of_any_size(value, factor, monkeypatch):
    monkeypatch.setattr(Exact, "leverage_one", 0)
    X, alphas = with_sentinel(value), [0, 1e-3, 1, 1e6]
    fits = [Exact(X, SMALL_Y, alpha, penalty_factor=factor) for alpha in alphas]
    scores = rx.select(X, SMALL_Y, alphas, penalty_factor=factor).scores
    np.testing.assert_allclose(scores, [exact_loo(fit) for fit in fits], rtol=1e-8)
    errors = rx.path(X, SMALL_Y, alphas, penalty_factor=factor, cov_type="HC3").standard_errors(
        True
    )
    expected = np.array([exact_errors(fit, "HC3") for fit in fits])
    np.testing.assert_allclose(errors[:, 1:], expected[:, 1:], rtol=1e-8)
    # The intercept is a difference of terms the size of the outlier: right, or NaN.
    given = ~np.isnan(errors[:, 0])
    assert given.all() or abs(value) > 1e12
    tolerance = np.clip(1e-14 * abs(value), 1e-8, 0.03)
    np.testing.assert_allclose(errors[given, 0], expected[given, 0], rtol=tolerance)


SOURCES = {
    "batches": lambda X, y: (batches([1, 2, 3, 6], X=X, y=y), None),
    "sparse": lambda X, y: (sparse.csr_array(X), y),
}


@pytest.mark.parametrize("source", SOURCES)
def test_a_sentinel_in_other_sources(small_blocks, source):
    data = SOURCES[source](with_sentinel(), np.c_[SMALL_Y, SMALL_Y, SMALL_Y])
    errors = rx.fit(*data, alpha=0, cov_type="HC3").standard_errors()
    np.testing.assert_allclose(errors, [HC3_WITH_SENTINEL] * 3, rtol=1e-8)
    scores = rx.select(*data, alphas=[1.0], cv="loo").scores
    np.testing.assert_allclose(scores, 1.612615248e13, rtol=1e-8)


def test_a_sentinel_with_a_scorer():
    exact = Exact(with_sentinel(), SMALL_Y, 1.0)
    scores = rx.select(with_sentinel(), SMALL_Y, [1.0], scoring="neg_median_absolute_error").scores
    errors = np.abs(real(exact.e / (1 - np.diag(exact.H))))
    np.testing.assert_allclose(scores, np.median(errors), rtol=1e-8)
    scores = rx.select(with_sentinel(), SMALL_Y, [1.0], scoring="neg_max_error").scores
    np.testing.assert_allclose(scores, errors.max(), rtol=1e-8)


def test_a_sentinel_under_jit_and_grad():
    def score(X, alpha):
        return rx.select(X, SMALL_Y, alpha[None]).scores[0]

    with jax.enable_x64(True):
        X = jnp.asarray(with_sentinel())
        value, slope = jax.jit(jax.value_and_grad(score, 1))(X, jnp.asarray(1.0))
    ends = [exact_loo(Exact(with_sentinel(), SMALL_Y, 1 + h)) for h in (1e-5, -1e-5)]
    np.testing.assert_allclose([value, slope], [1.612615248e13, (ends[0] - ends[1]) / 2e-5], 1e-7)


def test_wide_data_gives_no_score_that_a_huge_outlier_has_spoiled():
    X, Y, _ = problem("wide")
    X[2, 0] = 1e30
    with pytest.raises(ValueError, match="placeholder such as 1e30"):
        rx.select(X, Y[:, 0], [1.0])


@given(
    seed=st.integers(0, 2**31),
    shape=st.sampled_from([(20, 1), (24, 4), (9, 6), (8, 6), (7, 6), (6, 9)]),
    dtype=st.sampled_from([np.float32, np.float64]),
    faults=st.sets(
        st.sampled_from(["cell", "cells", "row", "target", "weight", "twin", "copy", "single"]),
        min_size=1,
        max_size=2,
    ),
    decades=st.integers(2, 6),
    intercept=st.booleans(),
)
def test_scores_and_standard_errors(seed, shape, dtype, faults, decades, intercept):
    rng, (n, p), size = np.random.default_rng(seed), shape, 10.0**decades
    X, w = rng.normal(size=shape), np.ones(n)
    y = X @ rng.normal(size=p) + rng.normal(size=n)
    if "single" in faults and p > 1:
        X[:, -1] = np.arange(n) == 0
    if "cell" in faults:
        X[0, 0] = size
    if "cells" in faults:
        X[1, 0], X[2, p // 2] = -size, size
    if "row" in faults:
        X[3] = size
    if "target" in faults:
        y[0] = size
    if "weight" in faults:
        w[1], w[2] = size**2, 1 / size
    if "twin" in faults or "copy" in faults:
        X[5] = X[4] + ("twin" in faults) * rng.normal(size=p) / size
    X, y, w = (v.astype(dtype) for v in (X, y, w))
    options = {"sample_weight": w if "weight" in faults else None, "fit_intercept": intercept}
    alphas = [10 ** rng.uniform(-4, -1), 10 ** rng.uniform(-1, 3)] + [0.0] * (n > p + 1)
    fits = [Exact(X, y, alpha, **options) for alpha in alphas]
    # Rounding the centred data moves the answers by about the condition number in roundings.
    scaled = (X - intercept * np.average(X.astype(float), 0, w)) * np.sqrt(w.astype(float))[:, None]
    values = np.linalg.svd(scaled / np.linalg.norm(scaled, axis=0))[1]
    condition = max(values[0] / values[values > 1e-14].min(), size)
    tolerance = max(1e-4 if dtype == np.float32 else 1e-8, 1e-13 * condition)

    scores = rx.select(X, y, alphas, **options).scores
    np.testing.assert_allclose(scores, [exact_loo(fit) for fit in fits], rtol=tolerance)
    for cov_type in ("classic", "HC0", "HC2", "HC3", "CR1", "HAC"):
        extra = {"CR1": {"clusters": np.arange(n) % 5}, "HAC": {"max_lag": 2}}.get(cov_type, {})
        errors = rx.path(X, y, alphas, cov_type=cov_type, **options, **extra).standard_errors(
            intercept
        )
        expected = [exact_errors(fit, cov_type, **extra) for fit in fits]
        np.testing.assert_allclose(errors, expected, rtol=tolerance, err_msg=cov_type)
