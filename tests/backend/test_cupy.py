"""What is particular to CuPy. Without it, its tests run on `fake_cupy`."""

import os
import subprocess
import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from samples import SLOPES, X, answers, assert_same, w, y

import ridge_xp as rx
from ridge_xp._backend import Library, library_of

TESTS = Path(__file__).parents[1]


@pytest.mark.skipif(find_spec("cupy") is not None, reason="CuPy is installed")
def test_on_a_fake():
    paths = os.pathsep.join([str(TESTS / "fake_cupy"), *sys.path])
    command = [sys.executable, "-m", "pytest", "-q", "-k", "cupy or main_job", TESTS]
    run = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": paths}, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout
    assert int(run.stdout.rpartition(" passed")[0].split()[-1]) > 200


@pytest.fixture
def cupy():
    cupy = pytest.importorskip("cupy", reason="CuPy is not installed")
    if not cupy.is_available():
        pytest.skip("CuPy sees no GPU")
    return cupy


@pytest.mark.gpu
def test_data_on_a_device_that_is_not_current(cupy):
    if cupy.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("needs two GPUs")
    with cupy.cuda.Device(1):
        data, weight = (cupy.asarray(X), cupy.asarray(y)), cupy.asarray(w)
    path = rx.path(*data, [3, 1], sample_weight=weight)
    assert path[1].coefficients.device.id == 1
    assert_same(
        map(cupy.asnumpy, answers(path[1], data[0])), answers(rx.fit(X, y, sample_weight=w), X)
    )
    assert rx.Ridge().fit(*data).score(*data) == pytest.approx(rx.fit(X, y).r_squared)
    assert (rx.moments(*data) + rx.moments(*data)).n_samples == 16
    assert rx.variance_analysis(data[0], 1, 1).fitted_trace.device.id == 1


@pytest.mark.gpu
def test_dask_chunks_and_an_index_on_the_device(cupy):
    chunks = da.from_array(X, (3, -1)).map_blocks(cupy.asarray, meta=cupy.zeros((0, 0)))
    path = rx.path(chunks, y.tolist(), [1, 9], cov_type="HC1")
    np.testing.assert_allclose(cupy.asnumpy(path[cupy.argmin(path.mse)].coefficients), SLOPES)


@pytest.mark.gpu
def test_a_large_sparse_product_is_made_in_parts(cupy, monkeypatch):
    import scipy.sparse
    from cupyx.scipy.sparse import csr_matrix

    monkeypatch.setattr("ridge_xp._backend.sparse.DENSE_SHARE", 1)
    monkeypatch.setattr("ridge_xp._backend.sparse.MOST_TERMS", 20)
    result = rx.fit(csr_matrix(scipy.sparse.csr_matrix(X)), cupy.asarray(y), solver="svd")
    np.testing.assert_allclose(cupy.asnumpy(result.coefficients), SLOPES)


@pytest.fixture
def fake(cupy):
    if not hasattr(cupy, "counts"):
        pytest.skip("only the fake CuPy can tell")
    cupy.counts.clear()
    return cupy


@pytest.mark.parametrize(
    ("method", "message"),
    [("synchronize", "before the stream .* was waited for"), ("wait_event", "queued work")],
)
def test_an_upload_that_skips_a_wait_is_caught(fake, monkeypatch, method, message):
    np.testing.assert_allclose(rx.fit(X, y, backend="cupy").coefficients, SLOPES)
    monkeypatch.setattr(fake, "_in_flight", {})
    monkeypatch.setattr(fake.Stream, method, lambda *_: None)
    with pytest.raises(RuntimeError, match=message):
        rx.fit(X, y, backend="cupy")


def test_the_fake_counts_what_a_gpu_would_do(fake):
    square, stack = fake.ones((4, 4)), fake.ones((2, 4, 4))
    fake.counts.clear()
    square.T @ square, stack @ stack, square[:2], square.T
    assert +fake.counts == {"operations": 2, "moved": 3 * 384, "float64": 3 * 64}
    square[:, :2].T @ square, stack.mT @ stack, square.T + 1, bool(square[0, 0])
    assert (fake.counts["copied"], fake.counts["syncs"]) == (64 + 256 + 128, 1)


def tall(n, p, dtype):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p), dtype)
    return X, X @ rng.standard_normal(p, dtype) / p**0.5 + rng.standard_normal(n, dtype)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    ("kind", "moved"), [("plain", 2), ("fortran", 2), ("means", 4), ("weighted", 4)]
)
def test_the_traffic_of_a_tall_fit(fake, monkeypatch, dtype, kind, moved):
    """X is read for X'y and for the residuals, and copied once to shift or to weight it."""
    monkeypatch.setattr(Library, "block_elements", 2**23)
    X, y = tall(2**15, 500, dtype)
    X = np.asfortranarray(X) if kind == "fortran" else X + 1 if kind == "means" else X
    if dtype == np.float64 and kind == "means":
        X += 100
    weight = np.linspace(1, 2, len(y), dtype=dtype) if kind == "weighted" else None
    data = [None if x is None else fake.asarray(x) for x in (X, y, weight)]
    fake.counts.clear()
    result = rx.fit(*data[:2], sample_weight=data[2])
    counts = fake.counts.copy()
    assert counts[np.dtype(dtype).name] < 0.65 * X.size * 500
    assert counts["copied"] < 0.05 * X.nbytes
    # The rest is the sums of runs, and the 500 by 500 matrices, which do not grow with the rows.
    assert counts["moved"] < (moved + (2 if dtype == np.float64 else 4)) * X.nbytes
    expected = rx.fit(X, y, sample_weight=weight)
    for name in ("coefficients", "residuals"):
        actual, wanted = (getattr(x, name) for x in (result, expected))
        tolerance = 1e-10 if dtype == np.float64 else 1e-4
        np.testing.assert_allclose(fake.asnumpy(actual), wanted, atol=tolerance * wanted.max())


@pytest.mark.parametrize(
    ("call", "syncs", "operations"),
    [(rx.fit, 3, 155), (rx.select, 10, 520), (partial(rx.select, cv=5), 20, 1900)],
)
def test_the_calls_and_waits_of_small_work(fake, call, syncs, operations):
    data = tuple(map(fake.asarray, tall(1000, 20, np.float64)))
    fake.counts.clear()
    call(*data)
    assert fake.counts["syncs"] <= syncs
    assert fake.counts["operations"] <= operations


@pytest.mark.parametrize("pinned", [False, True])
def test_host_data_is_sent_once_and_staged_only_if_need_be(fake, monkeypatch, pinned):
    from cupyx import empty_pinned

    monkeypatch.setattr("ridge_xp.inputs.rows.placement.chunk_rows", lambda *_: 4096)
    monkeypatch.setattr(Library, "block_elements", 2 * 4096 * 41)
    X, y = tall(20_000, 40, np.float64)
    host = empty_pinned(X.shape, X.dtype) if pinned else X
    host[...] = X
    fake.counts.clear()
    result = rx.fit(host, y, backend="cupy")
    assert X.nbytes < fake.counts["sent"] < 1.05 * X.nbytes
    assert fake.counts["staged"] == y.nbytes + (0 if pinned else X.nbytes)
    assert fake.counts["moved"] < 8 * X.nbytes
    np.testing.assert_allclose(result.coefficients, rx.fit(X, y).coefficients)


@pytest.mark.gpu
def test_products_of_views_in_any_layout(cupy):
    slices = st.builds(slice, st.integers(0, 5), st.none(), st.sampled_from([1, 1, 1, 2, -1]))
    views = st.tuples(st.permutations(range(3)), slices, slices)
    lengths, rng = st.integers(1, 3), np.random.default_rng(0)

    @given(views, views, st.tuples(*[lengths] * 4), st.booleans(), st.sampled_from("fd"))
    def check(left, right, sizes, stacked, dtype):
        count, rows, inner, columns = sizes
        whole = rng.normal(size=(12, 12, 12)).astype(dtype)

        def view(x, how, shape):
            x = cupy.transpose(x, how[0]) if isinstance(x, cupy.ndarray) else x.transpose(how[0])
            x = x[:count, 2:, 2:][:, how[1], how[2]][:, : shape[0], : shape[1]]
            return x if stacked else x[0]

        a, b, host_a, host_b = (
            view(x, *each)
            for x in (cupy.asarray(whole), whole)
            for each in ((left, (rows, inner)), (right, (inner, columns)))
        )
        assume(host_a.shape[-1] == host_b.shape[-2])
        product = cupy.asnumpy(library_of(a).matmul(a, b))
        np.testing.assert_allclose(product, host_a @ host_b, atol=1e-5)

    check()


@pytest.mark.gpu
@pytest.mark.parametrize("corner", [5.0, 0.0, -1.0, np.nan])
def test_a_failed_cholesky_factorisation_is_reported(cupy, corner):
    matrix = np.array([[4.0, 2, 0], [2, corner, 1], [0, 1, 3]])
    on_device = cupy.asarray(matrix)
    factor, ok = library_of(on_device).cholesky(on_device)
    assert bool(ok) == (corner > 0)
    if corner > 0:
        np.testing.assert_allclose(cupy.asnumpy(factor), np.linalg.cholesky(matrix))
    np.testing.assert_array_equal(cupy.asnumpy(on_device), matrix)


def test_correlated_float32_is_multiplied_in_float32(fake):
    X, y = tall(30_000, 200, np.float32)
    X += 2 * np.random.default_rng(1).standard_normal((len(X), 1), np.float32)
    result = rx.fit(fake.asarray(X), fake.asarray(y))
    assert fake.counts["float64"] < 0.02 * fake.counts["float32"]
    expected = rx.fit(X.astype(float), y.astype(float)).coefficients
    assert np.linalg.norm(fake.asnumpy(result.coefficients) - expected) < 1e-5 * np.linalg.norm(
        expected
    )


def test_wide_float32_is_multiplied_in_float32(fake):
    rx.fit(*map(fake.asarray, tall(300, 4000, np.float32)))
    assert fake.counts["float64"] < 0.05 * fake.counts["float32"]
