"""Clusters and time under JAX's transformations, and on rows that are spread over devices."""

import numpy as np
import pytest
from leave_out import clustered
from numpy.testing import assert_allclose

import ridge_xp as rx

jax = pytest.importorskip("jax", reason="JAX is not installed")

X, y, LABELS = clustered([2, 3, 3, 4] * 4, 3)
X[:, 2] *= LABELS == 3
X[5, 0] = 99_999
WEIGHT = (LABELS % 7 > 0) * 1.5
OPTIONS = {
    "cluster": {"cov_type": "cluster", "clusters": LABELS},
    "two ways": {"cov_type": "cluster", "clusters": [LABELS, np.arange(48) % 3]},
    "blocks": {"cov_type": "HAC"},
    "panel": {"cov_type": "HAC", "time": LABELS},
    "lags": {"cov_type": "HAC", "time": LABELS, "max_lag": 2},
    "CR1": {"cov_type": "CR1", "clusters": [LABELS, np.arange(48) % 3]},
}


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64():
        yield


def errors(name, X, y, weight, alpha=1.0):
    return rx.fit(X, y, alpha, sample_weight=weight, **OPTIONS[name]).standard_errors()


@pytest.mark.parametrize("name", ["cluster", "panel", "lags"])
def test_jit_gives_the_same_answer(name):
    traced = jax.jit(errors, static_argnums=0)(name, X, y, WEIGHT)
    assert_allclose(traced, errors(name, X, y, WEIGHT), 1e-7)


@pytest.mark.parametrize("name", ["cluster"])
def test_sharded_rows_give_the_same_answer(name):
    mesh = jax.make_mesh((4,), ("rows",), devices=jax.devices("cpu"))
    rows = jax.device_put((X, y, WEIGHT), jax.NamedSharding(mesh, jax.P("rows")))
    assert_allclose(errors(name, *rows), errors(name, X, y, WEIGHT), 1e-7)


def test_the_jackknife_refuses_a_gradient():
    with pytest.raises(NotImplementedError, match=r"no gradient.*CR1"):
        jax.grad(lambda alpha: errors("cluster", X, y, WEIGHT, alpha)[0])(1.0)


@pytest.mark.parametrize("name", ["lags", "CR1"])
def test_the_others_have_gradients(name):
    def error(alpha):
        return errors(name, X, y, WEIGHT, alpha)[1]

    assert_allclose(jax.jit(jax.grad(error))(1.0), (error(1.0001) - error(0.9999)) / 2e-4, 1e-5)
