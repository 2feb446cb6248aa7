"""Rows that are read a part at a time: files, large frames, and host data sent to a device."""

import tracemalloc

import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import zarr
from samples import SECOND_PASSES, SPLITS, answers, assert_same, batches, problem

import ridge_xp as rx
from ridge_xp._backend import NUMPY, Library, Uploaded, library_named
from ridge_xp._backend.system import host
from ridge_xp.inputs.rows import placement

pytestmark = pytest.mark.filterwarnings("ignore::ridge_xp.GridEdgeWarning")


def columns(array):
    return {f"c{j}": array[:, j].copy() for j in range(array.shape[1])}


@pytest.fixture(params=["memmap", "hdf5", "zarr", "pandas", "polars", "pyarrow"])
def store(request, tmp_path):
    def memmap(array, name):
        np.save(tmp_path / name, array)
        return np.load(tmp_path / f"{name}.npy", mmap_mode="r")

    def chunks(array):
        return len(array) // 50 + 5, array.shape[1]

    with h5py.File(tmp_path / "rows.h5", "w") as file:
        yield {
            "memmap": memmap,
            "hdf5": lambda a, name: file.create_dataset(name, data=a, chunks=chunks(a)),
            "zarr": lambda a, name: zarr.create_array(tmp_path / name, data=a, chunks=chunks(a)),
            "pandas": lambda a, _: pd.DataFrame(columns(a), copy=False),
            "polars": lambda a, _: pl.DataFrame(columns(a)),
            "pyarrow": lambda a, _: pa.table(columns(a)),
        }[request.param]


@pytest.fixture
def small_parts(monkeypatch, small_blocks):
    for module in ("arrays", "frames"):
        monkeypatch.setattr(f"ridge_xp.inputs.values.{module}.PART_ELEMENTS", 20)
    monkeypatch.setattr(placement, "chunk_rows", lambda library, width: 8)


@pytest.mark.parametrize("shape", ["weighted", "weighted-wide"])
def test_stored_rows_give_the_in_memory_answer(store, small_parts, shape):
    X, Y, options = problem(shape)
    stored = store(X, "X"), store(Y, "Y")
    cases = (
        SECOND_PASSES | SPLITS | {"scorer": ({"cv": 2, "scoring": "neg_mean_absolute_error"}, {})}
    )
    for search, rows in cases.values() if shape == "weighted" else [cases["HC3"], cases["folds"]]:
        found, expected = (
            rx.select(*x, [0.1, 30], keep_residuals=True, **options, **search, **rows)
            for x in (stored, (X, Y))
        )
        assert_same(
            [found.scores, found.best.residuals], [expected.scores, expected.best.residuals]
        )
    assert_same(answers(found.best, stored[0]), answers(expected.best, X))
    assert_same([found.best.score_targets(*stored)], [expected.best.score_targets(X, Y)])
    X[9, 2] = np.nan
    with pytest.raises(ValueError, match=r"NaN at row 9, column '?c?2"):
        rx.fit(store(X, "bad"), Y)


def test_stored_rows_are_never_loaded_whole(store):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200_000, 60)) + 5, rng.normal(size=200_000)
    stored = store(X, "X")
    tracemalloc.start()
    result = rx.fit(stored, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2
    assert_same([result.coefficients], [rx.fit(X, y).coefficients])


@pytest.fixture
def backend(xp):
    name = xp.name.partition("-")[0].rstrip("2346")
    if name in ("numpy", "strict"):
        pytest.skip("not a library that host data is sent to")
    return name


@pytest.mark.parametrize("name", ["HAC", "cluster", "variances", "folds", "shuffled"])
def test_host_data_goes_through_a_named_backend(xp, backend, small_parts, monkeypatch, name):
    X, Y, options = problem("weighted")
    X, Y, (search, rows) = X.astype(xp.dtype), Y.astype(xp.dtype), (SECOND_PASSES | SPLITS)[name]
    expected = rx.select(X, Y, [0.1, 30], **options, **search, **rows)
    library, sent = library_named(backend), []
    upload = library.upload
    monkeypatch.setattr(
        library, "upload", lambda rows, dtype: sent.append(len(rows)) or upload(rows, dtype)
    )
    found = rx.select(X, Y, [0.1, 30], backend=backend, **options, **search, **rows)
    assert 0 < max(sent) < len(X)
    assert type(found.scores) is type(found.best.coefficients) is np.ndarray
    assert found.best.coefficients.dtype == xp.dtype
    assert_same(
        [found.scores, *answers(found.best, X)],
        [expected.scores, *answers(expected.best, X)],
        xp.tolerance,
    )


def test_every_source_can_use_a_backend(xp, backend):
    X, Y, _ = problem("tall")
    X, Y = X.astype(xp.dtype), Y.astype(xp.dtype)
    model = rx.Ridge(backend=backend).partial_fit(X[:12], Y[:12]).partial_fit(X[12:], Y[12:])
    sources = [(batches([12], X=X, y=Y),), (scipy.sparse.csr_array(X), Y), (pd.DataFrame(X), Y)]
    for result in (model, *(rx.fit(*source, backend=backend) for source in sources)):
        assert type(result.coefficients) is np.ndarray
        assert_same(answers(result, X), answers(rx.fit(X, Y), X), xp.tolerance)
    wide = rx.fit(X[:3], Y[:3], backend=backend)
    assert_same([wide.coefficients], [rx.fit(X[:3], Y[:3]).coefficients], xp.tolerance)


@pytest.mark.parametrize("keep", [True, False])
def test_uploads_run_one_chunk_ahead(monkeypatch, keep):
    rows, sent = np.arange(20.0).reshape(10, 2), []
    monkeypatch.setattr(NUMPY, "upload", lambda x, _: sent.append(int(x[0, 0])) or (lambda: x))
    uploaded = Uploaded(rows, rows.dtype, NUMPY, 4, keep)
    np.testing.assert_array_equal(uploaded[1:3, 1:].load(), rows[1:3, 1:])
    assert sent == [0, 8]
    for _ in range(2):
        np.testing.assert_array_equal(uploaded.load(), rows)
    assert sent == [0, 8, 16] * (1 if keep else 2)


def test_chunks_follow_the_free_memory(monkeypatch):
    monkeypatch.setattr(Library, "memory", lambda self: 8e7)
    assert 0 < 100 * 8 * placement.chunk_rows(NUMPY, 100) < 8e7 / 10


def test_the_staging_copy_casts_any_layout():
    source, target = np.arange(60).reshape(20, 3).T[:, ::2], np.empty((3, 10), np.float32)
    host.fill(target, source)
    np.testing.assert_array_equal(target, source)


def test_auto_takes_a_gpu_only_for_large_work(monkeypatch):
    X, Y, _ = problem("tall")
    asked = []
    monkeypatch.setattr(placement, "gpu_library", lambda _: asked.append(1))
    expected = rx.fit(X, Y).coefficients
    np.testing.assert_array_equal(rx.fit(X, Y, backend="auto").coefficients, expected)
    assert not asked
    monkeypatch.setattr(placement, "LEAST_WORK", 0)
    np.testing.assert_array_equal(rx.fit(X, Y, backend="auto").coefficients, expected)
    assert asked
    monkeypatch.undo()
    monkeypatch.setattr(placement, "LEAST_WORK", 0)
    np.testing.assert_allclose(rx.fit(X, Y, backend="auto").coefficients, expected)


def test_bad_backends(monkeypatch):
    import jax.numpy as jnp

    with pytest.raises(ValueError, match="backend is 'gpu'"):
        rx.fit([[1], [2]], [1, 2], backend="gpu")
    with pytest.raises(ValueError, match="backend is for host data"):
        rx.fit(jnp.eye(2), [1, 2], backend="numpy")
    monkeypatch.setattr("ridge_xp._backend.lookup.find_spec", lambda name: None)
    with pytest.raises(ImportError, match=r"pip install 'ridge_xp\[cuda13\]'"):
        rx.fit([[1], [2]], [1, 2], backend="cupy")


def test_which_fits_keep_residuals(tmp_path):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(30, 3)), rng.normal(size=(30, 17))
    np.save(tmp_path / "y.npy", Y[:, :2])
    mapped = np.load(tmp_path / "y.npy", mmap_mode="r")
    for result in (rx.fit(X, Y), rx.fit(X, mapped), rx.path(X, Y[:, 0], [1.0, 2.0])):
        with pytest.raises(AttributeError, match="keep_residuals=True"):
            _ = result.residuals
    with pytest.raises(AttributeError, match="keep_residuals=True"):
        _ = rx.select(X, Y[:, 0], keep_residuals=False).best.residuals
    for target, keep in ((Y[:, :16], None), (Y, True), (mapped, True)):
        fit = rx.fit(X, target, keep_residuals=keep)
        np.testing.assert_allclose(fit.residuals, target - fit.predict(X), atol=1e-12)
    path = rx.path(X, Y, [1.0, 2.0], keep_residuals=True)
    np.testing.assert_allclose(path.residuals, Y - path.predict(X), atol=1e-12)
    np.testing.assert_allclose(path[1].residuals, rx.fit(X, Y, 2.0, keep_residuals=True).residuals)
    with pytest.raises(ValueError, match="keep no rows"):
        rx.fit([(X, Y)], keep_residuals=True)


@pytest.mark.parametrize(
    "call",
    [
        lambda X, Y: rx.fit(X, Y),
        lambda X, Y: rx.path(X, Y, [1.0, 2.0])[0],
        lambda X, Y: rx.select(X, Y, [1.0]).best,
        lambda X, Y: rx.select(X, Y, [1.0], cv=3).best,
    ],
    ids=["fit", "path", "loo", "folds"],
)
def test_targets_in_a_file_need_not_fit_in_memory(tmp_path, monkeypatch, call):
    monkeypatch.setattr("ridge_xp.inputs.values.arrays.PART_ELEMENTS", 2**15)
    monkeypatch.setattr(Library, "block_rows", lambda self, width: max(2**15 // width, 8))
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(4000, 3)), rng.normal(size=(4000, 500))
    with h5py.File(tmp_path / "y.h5", "w") as file:
        stored = file.create_dataset("y", data=Y)
        tracemalloc.start()
        fit = call(X, stored)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < Y.nbytes / 3
    assert_same([fit.coefficients], [rx.fit(X, Y).coefficients])
