"""Long passes on NumPy share out BLAS's threads, and give them back."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import ridge_xp as rx
from ridge_xp._backend import NUMPY
from ridge_xp._backend.system import threads

pytestmark = pytest.mark.skipif(not threads._blas().info(), reason="this BLAS has no thread limit")


def blas_threads():
    return max(pool["num_threads"] for pool in threads._blas().info())


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(250_001, 20))
    return X, X @ np.arange(20) + 30 * rng.normal(size=len(X))


@pytest.fixture
def products(monkeypatch):
    """For each thread that multiplied blocks, the most threads that BLAS had meanwhile."""
    seen, multiply = {}, type(NUMPY).inner_products

    def spy(self, a, b):
        thread = threading.current_thread()
        seen[thread] = max(seen.get(thread, 0), blas_threads())
        return multiply(self, a, b)

    monkeypatch.setattr(type(NUMPY), "inner_products", spy)
    return seen


@pytest.mark.parametrize("threads", [1, 2, 3])
def test_a_long_fit_uses_the_threads_and_every_row_once(data, products, threads):
    X, y = data
    with threadpool_limits(threads):
        result = rx.fit(X, y, 0)
        assert blas_threads() == threads
    assert min(threads, 2) <= len(products)
    assert (len(products) == 1) == (threads == 1)
    assert set(products.values()) == {1}
    design = np.c_[X, np.ones(len(X))]
    expected = np.linalg.solve(design.T @ design, design.T @ y)
    np.testing.assert_allclose(result.coefficients, expected[:-1], atol=1e-10)
    np.testing.assert_allclose(result.residuals, y - design @ expected, atol=1e-8)


def test_a_limit_that_binds_one_thread_is_set_in_each(data, products, monkeypatch):
    """That is how MKL behaves."""
    own = threading.local()

    def info():
        return [{"num_threads": getattr(own, "threads", 3)}]

    @contextmanager
    def limit(limits):
        before, own.threads = info()[0]["num_threads"], limits
        yield
        own.threads = before

    monkeypatch.setattr(threads, "_blas", lambda: SimpleNamespace(info=info, limit=limit))
    rx.fit(*data)
    assert len(products) > 1
    assert set(products.values()) == {1}
    assert blas_threads() == 3


def test_another_threads_limit_is_not_exceeded(data, products):
    with threadpool_limits(2), ThreadPoolExecutor(1) as pool:
        pool.submit(rx.fit, *data).result()
        assert blas_threads() == 2
    assert len(products) == 1 or set(products.values()) == {1}


def test_a_failure_in_a_worker_reaches_the_caller(data, monkeypatch):
    caller = threading.current_thread()

    def multiply(self, a, b):
        if threading.current_thread() is not caller:
            raise OSError("from a worker")
        return a.T @ b

    monkeypatch.setattr(type(NUMPY), "inner_products", multiply)
    with threadpool_limits(2):
        with pytest.raises(OSError, match="from a worker"):
            rx.fit(*data)
        assert blas_threads() == 2


FORK = """
import os, threading
import numpy as np
from threadpoolctl import threadpool_limits
import ridge_xp as rx
from ridge_xp._backend import NUMPY
from ridge_xp._backend.system import threads

X = np.random.default_rng(0).normal(size=(250_000, 20))
inside, forked, seen = threading.Barrier(3), threading.Event(), set()

def paused(a, b):
    if not forked.is_set():
        inside.wait(30), forked.wait(30)
    seen.add(threading.current_thread())
    return a.T @ b

def fit():
    with threadpool_limits(2):
        rx.fit(X, X[:, 0])

NUMPY.inner_products = paused
threading.Thread(target=fit).start()
inside.wait(30)
child = os.fork()
forked.set()
if not child:
    threads = min(pool["num_threads"] for pool in threads._blas().info())
    rx.fit(X, X[:, 0])
    print(threads, len(seen) > 1, flush=True)
    os._exit(0)
os.wait()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_fork_during_a_fit_leaves_the_child_its_threads():
    run = subprocess.run([sys.executable, "-c", FORK], capture_output=True, text=True, timeout=100)
    assert run.stdout.split() == ["2", "True"], run.stderr
