"""The one fixture that runs a test on every backend, and the choice of what runs on JAX."""

import json
import os
import sys
import zlib
from collections import Counter, defaultdict
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

# The workers already fill the cores, and idle BLAS threads would spin against them.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# JAX would otherwise take most of a GPU from CuPy and PyTorch.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# Four CPU devices for the sharding tests; compile time matters here, and run time does not.
os.environ.setdefault(
    "XLA_FLAGS", "--xla_force_host_platform_device_count=4 --xla_backend_optimization_level=0"
)
# JAX reads these when it is imported, here and in the processes that tests start.
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(Path(__file__).parents[1] / ".jax_cache"))
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES", "-1")

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=int(os.environ.get("EXAMPLES", "60")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

REFERENCE = Path(__file__).parents[2] / "shared" / "reference"
CPU = ["numpy", "strict", "torch", "jax32", "jax64"]
GPU = ["cupy", "torch-gpu", "jax32-gpu", "jax64-gpu"]
JAX_ONLY = {"test_jax.py", "test_gradients.py", "test_traced.py"}


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """Compiling is slow, so by default only a few of each file's cases run on JAX.

    All of them run under `--full`, or when tests are chosen by name, and so do those marked `full`.
    """
    if config.option.full or config.option.keyword or any("::" in path for path in config.args):
        return
    dropped, files = {item for item in items if item.get_closest_marker("full")}, defaultdict(list)
    for item in filter(runs_on_jax, set(items) - dropped):
        files[item.path].append(item)
    dropped |= {item for cases in files.values() for item in set(cases) - covering(cases)}
    config.hook.pytest_deselected(items=list(dropped))
    items[:] = [item for item in items if item not in dropped]


def runs_on_jax(item):
    return item.path.name in JAX_ONLY or parameters(item).get("xp") in ("jax32", "jax64")


def parameters(item):
    return item.callspec.params if hasattr(item, "callspec") else {}


def covering(cases):
    """One case, and one more for every 32, each with the function and values least used so far.

    Ties go by a checksum of the name, so the choice differs between files but not between runs.
    """
    used, chosen = Counter(), set()

    def values(case):
        own = [(name, repr(value)) for name, value in parameters(case).items()]
        return [case.originalname, *own]

    def rank(case):
        skips = "xp64" in case.fixturenames and parameters(case)["xp"] == "jax32"
        repeats = sum(used[value] for value in values(case))
        return skips, repeats, zlib.crc32(case.name.encode()), case.name

    for _ in range(1 + len(cases) // 32):
        case = min(set(cases) - chosen, key=rank)
        chosen.add(case)
        used.update(values(case))
    return chosen


class Backend:
    """Makes arrays of one library on one device, and compares them with NumPy's."""

    def __init__(self, name, convert, to_host, dtype=np.float64):
        self.name, self.convert, self.to_host, self.dtype = name, convert, to_host, dtype
        self.has_float64 = dtype == np.float64
        self.tolerance = 1e-8 if self.has_float64 else 5e-4

    def __call__(self, values, dtype=None):
        return None if values is None else self.convert(np.array(values, dtype or self.dtype))

    def host(self, array):
        """Also asserts that the array is where the inputs were."""
        probe = self([0.0])
        if self.name != "numpy":
            assert type(array) is type(probe)
            assert array.device == probe.device
        return np.asarray(self.to_host(array))

    def close(self, actual, expected, tolerance=0.0):
        """Equal in shape and, relative to the largest entry, in value."""
        actual, expected = self.host(actual), np.asarray(expected, dtype=float)
        assert actual.shape == expected.shape
        size = np.max(np.abs(expected), initial=0, where=np.isfinite(expected))
        np.testing.assert_allclose(
            actual, expected, rtol=0, atol=max(tolerance, self.tolerance) * size
        )


def make_backend(name):
    """The backend, and the context that its tests run in."""
    library, _, gpu = name.partition("-")
    if library == "numpy":
        return Backend(name, np.asarray, np.asarray), nullcontext()
    if library == "strict":
        import array_api_strict as strict

        device = strict.Device("device1")
        return Backend(
            name,
            lambda x: strict.asarray(x, device=device),
            lambda x: x.to_device(strict.Device("CPU_DEVICE")),
        ), strict.ArrayAPIStrictFlags(boolean_indexing=False, data_dependent_shapes=False)
    if library == "cupy":
        cupy = pytest.importorskip("cupy", reason="CuPy is not installed")
        if not cupy.is_available():
            pytest.skip("CuPy sees no GPU")
        return Backend(name, cupy.asarray, cupy.asnumpy), nullcontext()
    if library == "torch":
        torch = pytest.importorskip("torch", reason="PyTorch is not installed")
        if gpu and not torch.cuda.is_available():
            pytest.skip("PyTorch sees no GPU")
        device = "cuda" if gpu else "cpu"
        return Backend(
            name, lambda x: torch.asarray(x, device=device), torch.Tensor.cpu
        ), nullcontext()
    import jax

    if gpu and jax.default_backend() == "cpu":
        pytest.skip("JAX sees no GPU")
    device = jax.devices("gpu" if gpu else "cpu")[0]
    dtype = np.float64 if library == "jax64" else np.float32
    backend = Backend(name, lambda x: jax.device_put(x, device), np.asarray, dtype)
    return backend, jax_settings(jax, device, dtype == np.float64)


@contextmanager
def jax_settings(jax, device, x64):
    with jax.enable_x64(x64), jax.default_device(device):
        yield


@pytest.fixture(params=[*CPU, *(pytest.param(name, marks=pytest.mark.gpu) for name in GPU)])
def xp(request):
    backend, context = make_backend(request.param)
    with context:
        yield backend


@pytest.fixture(autouse=True)
def few_compiled_programs(request):
    """Each program that JAX keeps takes memory maps, of which a process may have only 65,000."""
    yield
    maps = Path("/proc/self/maps")
    compiles = "jax" in request.node.nodeid or "gradients" in request.node.nodeid
    if compiles and maps.exists() and maps.read_text().count("\n") > 40_000:
        sys.modules["jax"].clear_caches()


@pytest.fixture
def xp64(xp):
    if not xp.has_float64:
        pytest.skip("the data needs float64")
    return xp


@pytest.fixture
def small_blocks(monkeypatch):
    """Several blocks and batches even on a few rows."""
    from ridge_xp._backend import Library

    monkeypatch.setattr(Library, "block_rows", lambda self, width: 7)
    monkeypatch.setattr(Library, "tile_elements", 40)


@pytest.fixture
def reference():
    """Loads public data with other programs' answers: X, y, other columns, answers."""
    if not REFERENCE.is_dir():
        pytest.skip("the outside reference data is not beside this checkout")

    def load(name):
        with (REFERENCE / f"{name}.csv").open() as file:
            frame = dict(
                zip(next(file).strip().split(","), np.loadtxt(file, delimiter=",").T, strict=True)
            )
        answers = json.loads((REFERENCE / f"{name}.json").read_text())
        return np.column_stack([frame[c] for c in answers["columns"]]), frame["y"], frame, answers

    return load
