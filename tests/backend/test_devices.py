"""What differs between devices: sums by label, missing kernels and free memory."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import answers, assert_same, problem

import ridge_xp as rx
from ridge_xp._backend import Library, library_of, lookup


def test_clustered_errors_of_many_repeated_float32_rows(xp, monkeypatch):
    """With blocks as long as a GPU's."""
    monkeypatch.setattr(Library, "block_elements", 2**26)
    rng, n = np.random.default_rng(0), 600_000
    X, clusters = rng.integers(2, size=(n, 2)).astype(float), rng.integers(4, size=n)
    y = X[:, 0] + (rng.random(n) < 0.2 + 0.1 * clusters * X[:, 1]) + clusters * X[:, 0]
    data, options = (xp(X, np.float32), xp(y, np.float32)), {"cov_type": "cluster"}
    found = rx.fit(*data, 0, clusters=clusters, **options).standard_errors()
    expected = rx.fit(X, y, 0, clusters=clusters, **options).standard_errors()
    np.testing.assert_allclose(xp.host(found), expected, rtol=1e-4)


@settings(max_examples=8)
@given(seed=st.integers(0, 1000), count=st.sampled_from([1, 30_000]), share=st.floats(0, 1))
def test_sums_by_label_keep_their_digits_however_the_rows_are_shared(xp, seed, count, share):
    rng, n = np.random.default_rng(seed), 50_000
    labels = np.where(rng.random(n) < share, count // 2, rng.integers(count, size=n))
    values, scale = np.tile(np.float32([0.1, 0.7]), (n, 1)), rng.integers(1, 3, size=(3, n))
    arrays = xp(values, np.float32), xp(scale, np.float32), xp(labels, np.int32)
    found = library_of(arrays).segment_sum(*arrays, count)
    expected = [np.outer(np.bincount(labels, own, count), values[0]) for own in scale]
    np.testing.assert_allclose(xp.host(found), expected, rtol=1e-5)


@pytest.fixture
def as_on_mps(monkeypatch):
    """PyTorch on the CPU, without what it lacks on Apple's GPUs."""
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")
    from torch.utils._python_dispatch import TorchDispatchMode

    from ridge_xp._backend.libraries.torch_library import TorchLibrary

    class Lacking(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            assert not any(name in str(operation) for name in ("eig", "svd"))
            assert (kwargs or {}).get("dtype") != torch.float64
            return operation(*args, **kwargs or {})

    library = TorchLibrary(torch.device("mps"))
    library.device = torch.device("cpu")
    monkeypatch.setattr(lookup, "_torch", lambda device: library)
    with Lacking():
        yield lambda x: torch.asarray(x.astype(np.float32))


@pytest.mark.filterwarnings("ignore::ridge_xp.GridEdgeWarning")
@pytest.mark.parametrize("shape", ["tall", "wide"])
@pytest.mark.parametrize("cov_type", ["classic", "HC1"])
def test_apple_gpus_decompose_on_the_host(as_on_mps, shape, cov_type):
    X, Y, _ = problem(shape)
    found = rx.select(as_on_mps(X), as_on_mps(Y), [1, 30], cov_type=cov_type).best
    expected = rx.select(X, Y, [1, 30], cov_type=cov_type).best
    assert_same(answers(found.to_backend("numpy"), X), answers(expected, X), 1e-2)


@pytest.mark.parametrize(
    ("stats", "capacity", "free"),
    [
        ({"bytes_limit": 60, "bytes_in_use": 10}, {"device_memory_bytes_limit": 80}, 50),
        (None, {"device_memory_bytes_limit": 80}, 80),
        (None, {}, np.inf),
    ],
)
def test_a_gpu_is_never_given_the_memory_of_the_host(stats, capacity, free):
    from ridge_xp._backend.libraries.jax.library import _free_bytes

    device = SimpleNamespace(platform="gpu", memory_stats=lambda: stats, **capacity)
    assert _free_bytes(device) == free


def test_jax_asks_the_device_that_will_do_the_work(monkeypatch):
    import jax

    full = jax.devices("cpu")[1]
    monkeypatch.setattr(
        "ridge_xp._backend.libraries.jax.library._free_bytes",
        lambda device: 0 if device == full else 1e12,
    )
    X, y = np.ones((1000, 1000), np.float32), np.ones(1000, np.float32)
    with pytest.raises(MemoryError, match=r"has 0\.0 GB"):
        rx.fit(*jax.device_put((X, y), full))
    with jax.default_device(full), pytest.raises(MemoryError, match=r"has 0\.0 GB"):
        jax.jit(rx.fit)(X, y)


def test_long_float32_sums_by_label_can_be_sharded_and_differentiated():
    import jax

    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(12_000, 2)), rng.normal(size=12_000)
    clusters = np.maximum(rng.integers(-20, 9, size=12_000), 0)

    def error(alpha, X, y):
        return rx.fit(X, y, alpha, cov_type="CR1", clusters=clusters).standard_errors()[0]

    rows = jax.NamedSharding(
        jax.make_mesh((4,), ("rows",), devices=jax.devices("cpu")), jax.P("rows")
    )
    data = jax.device_put((X.astype(np.float32), y.astype(np.float32)), rows)
    value, slope = jax.jit(jax.value_and_grad(error))(5000.0, *data)
    assert value == pytest.approx(error(5000.0, X, y), rel=1e-4)
    assert slope == pytest.approx((error(5001.0, X, y) - error(4999.0, X, y)) / 2, rel=1e-3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("order", "CF")
def test_a_gram_matrix_made_in_panels_and_runs(xp, monkeypatch, dtype, order):
    """A GPU's way with long blocks, here with a last panel and a last run that are short."""
    if dtype == np.float64 and not xp.has_float64:
        pytest.skip("the data needs float64")
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 300)).astype(dtype)
    y = X @ rng.normal(size=300).astype(dtype) + 9 * rng.normal(size=5000).astype(dtype)
    expected = rx.fit(X.astype(float), y.astype(float))
    on_device = xp(X, dtype) if order == "C" else xp(X.T.copy(), dtype).T
    library = library_of(on_device)
    monkeypatch.setattr(library, "on_gpu", True)
    monkeypatch.setattr(Library, "block_elements", 2**21)
    result, tolerance = rx.fit(on_device, xp(y, dtype)), 1e-4 if dtype == np.float32 else 0
    xp.close(result.coefficients, expected.coefficients, tolerance)
    xp.close(result.residuals, expected.residuals, tolerance)
