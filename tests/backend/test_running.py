"""How a call behaves while it runs: progress, memory, threads and interrupts."""

import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import numpy as np
import pytest
from samples import answers, assert_same, batches, problem

import ridge_xp as rx
from ridge_xp._backend.system import progress

X, Y, _ = problem("tall")


@pytest.mark.parametrize(
    "source",
    [(X, Y), (batches([9], X=X, y=Y),), (da.from_array(X, 9), Y)],
    ids=["rows", "stream", "dask"],
)
def test_slow_work_shows_progress_to_whoever_watches(source, small_blocks, monkeypatch, capsys):
    def shown(**options):
        rx.select(*source, **options)
        return "ridge_xp" in capsys.readouterr().err

    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    assert not shown()
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert shown()
    assert not shown(progress=False)
    monkeypatch.setattr(progress, "DELAY_SECONDS", 1000)
    assert not shown()


def peak(work):
    tracemalloc.start()
    work()
    used = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return used


@pytest.mark.parametrize("order", ["C", "F"])
def test_tall_data_is_not_copied(order):
    rng = np.random.default_rng(0)
    X, y = np.asarray(rng.normal(size=(400_000, 50)) + 3, order=order), rng.normal(size=400_000)
    result = rx.fit(X, y)
    result.predict_interval(X[:1])
    assert peak(lambda: rx.fit(X, y, sample_weight=y**2, cov_type="HC3")) < 0.12 * X.nbytes
    assert peak(lambda: rx.select(X, y)) < 0.12 * X.nbytes
    assert peak(lambda: result.predict_interval(X)) < 0.25 * X.nbytes


def test_nothing_is_as_large_as_rows_by_alphas_by_targets():
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(2000, 10)), rng.normal(size=(2000, 400))
    for cv in ("loo", 4):
        assert peak(lambda cv=cv: rx.select(X, Y, cv=cv)) < 8 * Y.size * 100 / 5


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")
def test_a_memory_cap_is_respected():
    program = (
        "import resource, numpy as np, ridge_xp as rx;"
        "resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9,) * 2);"
        "rx.fit(np.broadcast_to(1.0, (20_000, 8000)), np.ones(20_000))"
    )
    error = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert "MemoryError: factoring a 8,000 by 8,000 matrix" in error


def test_threads_share_nothing(xp):
    def work(seed):
        X, Y, _ = problem("tall", seed)
        return answers(rx.select(xp(X, np.float32), xp(Y, np.float32)).best.to_backend("numpy"), X)

    shared = rx.fit(X, Y)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(work, range(8)))
        intervals = list(pool.map(lambda _: shared.confidence_intervals(), range(8)))
    for seed in range(8):
        assert_same(found[seed], work(seed), 1e-2)
        np.testing.assert_array_equal(intervals[seed], rx.fit(X, Y).confidence_intervals())


@pytest.mark.parametrize("call", ["fit", "partial_fit"])
def test_an_interrupt_anywhere_leaves_the_old_model_or_the_new(call):
    old = rx.RidgeCV().fit(X[:12], Y[:12])
    new = getattr(rx.RidgeCV().fit(X[:12], Y[:12]), call)(X[12:], Y[12:])
    settings = np.geterr()
    for fuse in range(1, 10**6, 17):
        model, calls = rx.RidgeCV().fit(X[:12], Y[:12]), iter(range(fuse, -1, -1))

        def interrupt(frame, event, argument, calls=calls):
            inside = "ridge_xp" in frame.f_code.co_filename and not frame.f_code.co_flags & 0x20
            if inside and not next(calls):
                raise KeyboardInterrupt

        sys.settrace(interrupt)
        try:
            getattr(model, call)(X[12:], Y[12:])
            break
        except KeyboardInterrupt:
            np.testing.assert_array_equal(model.coef_, old.coef_)
        finally:
            sys.settrace(None)
    assert fuse > 50
    np.testing.assert_array_equal(model.coef_, new.coef_)
    assert np.geterr() == settings
