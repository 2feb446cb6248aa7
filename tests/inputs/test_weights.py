"""Rows of weight 0 may hold anything, and the units of the weights change nothing."""

import tracemalloc
from functools import partial

import dask.array as da
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from samples import SECOND_PASSES, X, answers, assert_same, batches, problem, w, y
from scipy import sparse

import ridge_xp as rx
import ridge_xp.plot
from ridge_xp.inputs.rows import unused_rows
from ridge_xp.inputs.values import frames

pytestmark = pytest.mark.filterwarnings("ignore::ridge_xp.GridEdgeWarning")


def spoiled(values, value=np.nan):
    """With a bad value in row 2, which has weight 0."""
    copy = np.array(values, float)
    copy.reshape(len(copy), -1)[2, -1] = value
    copy.flags.writeable = False
    return copy


@pytest.fixture(params=["whole", "in parts"])
def parts(request, monkeypatch):
    if request.param == "in parts":
        for module in (frames, unused_rows):
            monkeypatch.setattr(module, "PART_ELEMENTS", 20)


@pytest.mark.parametrize("shape", ["weighted", "weighted-wide"])
@pytest.mark.parametrize("hold", [np.asarray, np.ndarray.tolist, pd.DataFrame, sparse.csr_array])
@pytest.mark.usefixtures("parts")
def test_bad_values_without_weight_are_ignored(shape, hold):
    X, Y, options = problem(shape)
    bad, weight = (hold(spoiled(X)), spoiled(Y, -np.inf)), options["sample_weight"]
    for call in (
        lambda *data: rx.fit(*data, **options),
        lambda *data: rx.path(*data, [0.1, 3], cov_type="HC3", **options),
        lambda *data: rx.select(*data, **options).best,
        lambda *data: rx.select(*data, cv=3, **options).best,
        lambda *data: rx.fit(rx.moments(*data, sample_weight=weight)),
    ):
        found, expected = call(*bad), call(X, Y)
        assert_same(answers(found, X), answers(expected, X), 1e-7)
    for scoring in ("r2", "neg_mean_absolute_error"):
        scores = (found.score_targets(*x, scoring, sample_weight=weight) for x in (bad, (X, Y)))
        assert_allclose(*scores)
    assert_allclose(*(found.leverage(x, sample_weight=weight) for x in (bad[0], X)))


@pytest.mark.usefixtures("parts")
def test_bad_values_without_weight_on_every_backend(xp):
    X, Y, options = problem("weighted")
    weight = options["sample_weight"]
    fit = rx.fit(xp(spoiled(X)), xp(spoiled(Y)), sample_weight=xp(weight))
    xp.close(fit.coefficients, rx.fit(X, Y, sample_weight=weight).coefficients)
    assert np.isnan(xp.host(fit.residuals)).any(axis=1).nonzero()[0].tolist() == [2]
    X = np.where(np.arange(24)[:, None] == 9, np.inf, spoiled(X))
    with pytest.raises(ValueError, match="infinity at row 9"):
        rx.fit(xp(X), xp(Y), sample_weight=xp(weight))


@pytest.mark.parametrize("name", SECOND_PASSES)
def test_bad_values_without_weight_in_batches_and_dask(name):
    X, Y, options = problem("weighted")
    model, extra = SECOND_PASSES[name]
    rows = {"X": X, "y": Y, "sample_weight": options["sample_weight"], **extra}
    expected = rx.fit(**rows, **model)
    if "clusters" in rows:
        rows["clusters"] = np.unique(rows["clusters"], return_inverse=True)[1]
    bad = {key: x if key == "sample_weight" else spoiled(x) for key, x in rows.items()}
    lazy = bad | {"X": da.from_array(bad["X"], 9)}
    for source in (bad, {"X": batches([2, 3, 11], **bad)}, lazy):
        assert_allclose(rx.fit(**source, **model).standard_errors(), expected.standard_errors())
    found = expected.score_targets(lazy["X"], bad["y"], sample_weight=rows["sample_weight"])
    assert_allclose(found, expected.score_targets(X, Y, sample_weight=rows["sample_weight"]))


def test_a_large_array_is_neither_copied_nor_changed():
    rng = np.random.default_rng(0)
    design, weight = spoiled(rng.normal(size=(400_000, 20))), 1.0 * (np.arange(400_000) != 2)
    tracemalloc.start()
    fit = rx.fit(design, design[:, 0], 0, sample_weight=weight)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.75 * design.nbytes
    assert_allclose(fit.coefficients, np.eye(20)[0], atol=1e-10)


def test_diagnostics_leave_out_bad_rows_without_weight():
    fit = rx.fit(X, y, sample_weight=w)
    found, expected = (
        rx.plot.residuals(fit, *data, kind="leverage", sample_weight=w, ax=Figure().subplots())
        for data in ((spoiled(X), spoiled(y)), (X, y))
    )
    assert_array_equal(found.get_xlim(), expected.get_xlim())
    assert_array_equal(found.get_ylim(), expected.get_ylim())


@pytest.mark.parametrize("unit", [1, 1 / 8])
def test_an_interval_with_equal_weights(xp, unit):
    fit = rx.fit(xp(X), xp(y), 0, sample_weight=xp(np.full(8, unit)))
    xp.close(fit.predict_interval(xp(X[:1])), [[-1.675799, 5.625799]], 1e-6)


@pytest.mark.parametrize("shape", ["weighted", "weighted-wide"])
def test_a_new_row_has_the_mean_training_weight(shape):
    X, Y, options = problem(shape)
    weight = options["sample_weight"]
    fit, scaled = (rx.fit(X, Y, 2 * unit, sample_weight=unit * weight) for unit in (1, 1000))
    for ask in (
        rx.RidgeResult.predict_interval,
        lambda result, X, **given: result.predict_variance(X, "observation", **given),
    ):
        assert_allclose(ask(scaled, X), ask(fit, X), 1e-6)
        assert_allclose(ask(fit, X), ask(fit, X, sample_weight=weight[weight > 0].mean()))


@pytest.mark.usefixtures("parts")
@pytest.mark.parametrize("hold", [np.asarray, pd.DataFrame, sparse.csr_array])
@pytest.mark.parametrize("backend", [None, "torch"])
def test_an_ignored_value_has_a_residual_of_nan(hold, backend):
    pytest.importorskip(backend or "numpy")
    X, Y, options = problem("weighted")
    expected = rx.fit(X, Y, **options).residuals.copy()
    assert np.isfinite(expected).all()
    options["backend"] = None if hold is sparse.csr_array else backend
    expected[2, 1] = np.nan
    assert_allclose(rx.fit(hold(X), spoiled(Y), **options).residuals, expected, 1e-6)
    expected[2] = np.nan
    bad = hold(spoiled(X, np.inf))
    for fit in (rx.fit(bad, Y, **options), rx.select(bad, Y, [1.0], **options).best):
        assert_allclose(fit.residuals, expected, 1e-6)


@pytest.mark.parametrize("shape", ["weighted", "weighted-wide"])
def test_bad_values_without_weight_under_jax_tracing(shape):
    @jax.jit
    def fit(X, Y, weight):
        result = rx.fit(X, Y, sample_weight=weight, cov_type="HC1")
        return result.ok, result.coefficients, result.standard_errors(), result.residuals

    X, Y, options = problem(shape)
    weight = options["sample_weight"]
    bad = [jnp.asarray(x, jnp.float32) for x in (spoiled(X), spoiled(Y), weight)]
    ok, *found = fit(*bad)
    assert ok
    expected = rx.fit(spoiled(X), Y, sample_weight=weight, cov_type="HC1")
    assert_same(
        found, [expected.coefficients, expected.standard_errors(), expected.residuals], 1e-3
    )
    assert not fit(*bad[:2], jnp.ones(len(X)))[0]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_masked_values_are_ignored_only_in_rows_of_weight_0(dtype):
    values = (10 * X).astype(dtype)
    masked = np.ma.array(values, mask=np.isnan(spoiled(X)), hard_mask=True)
    target = np.ma.masked_invalid(spoiled(y))
    found, expected = rx.fit(masked, target, sample_weight=w), rx.fit(values, y, sample_weight=w)
    assert_same(answers(found, X), answers(expected, X))
    assert np.isnan(found.residuals[2])
    assert found.score_targets(masked, target, sample_weight=w) == pytest.approx(found.r_squared)
    assert masked.mask[2].any()
    masked[5, 1] = np.ma.masked
    with pytest.raises(ValueError, match=r"X has a masked value at \[5, 1\]"):
        rx.fit(masked, y, sample_weight=w)


@pytest.mark.parametrize("call", [rx.fit, partial(rx.path, alphas=[1, 5])])
def test_rows_that_are_lost_beside_a_few_heavy_ones_are_refused(call):
    heavy = np.isin(np.arange(len(y)), [3, 7])
    with pytest.raises(ValueError, match="sample_weight makes a few rows so heavy"):
        call(X, y, sample_weight=np.where(heavy, 1e30, 1))
    # At 1e12 the heavy rows are already constraints, and below the penalty light rows are nothing.
    for weight, limit in [((1e22, 1), (1e12, 1)), ((1, 1e-30), (1, 0))]:
        found, expected = (call(X, y, sample_weight=np.where(heavy, *x)) for x in (weight, limit))
        assert_allclose(found.coefficients, expected.coefficients, atol=1e-7)
