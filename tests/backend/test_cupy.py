"""What is particular to CuPy. Without it, its tests run on `fake_cupy`."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from samples import SLOPES, X, answers, assert_same, w, y

import ridge_xp as rx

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
    if not hasattr(cupy, "copies"):
        pytest.skip("only the fake CuPy can tell")
    cupy.copies.clear()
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


def test_operands_that_are_not_contiguous_are_counted(fake):
    square, stack = fake.ones((4, 4)), fake.ones((2, 4, 4))
    square.T @ square, stack @ stack
    assert fake.copies == []
    square[:, :2].T @ square, stack.mT @ stack
    assert fake.copies == [64, 256]


@pytest.mark.parametrize(("dtype", "most"), [(np.float64, 0.1), (np.float32, 1.2)])
def test_products_copy_little_of_tall_data(fake, dtype, most):
    """float32 is multiplied as a stack of short runs, which costs one transposed copy."""
    data = np.random.default_rng(0).normal(size=(20_000, 41)).astype(dtype)
    rx.fit(fake.asarray(data[:, 1:].copy()), fake.asarray(data.sum(axis=1)))
    assert sum(fake.copies) < most * data.nbytes
