"""Under a cap on memory, work either fits or is refused before it starts."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest

import ridge_xp as rx

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and /proc")

PROGRAM = """
import os, re, resource, sys, warnings
import numpy as np, scipy.linalg
import ridge_xp as rx

warnings.simplefilter("ignore")
rng, m = np.random.default_rng(0), 1000
rx.select(rng.normal(size=(300, 200)), rng.normal(size=300))  # BLAS takes its buffers.
for job in sys.argv[2:]:
    rows, columns, call, room = job.split("|")
    X, y = rng.normal(size=(int(rows), int(columns))), rng.normal(size=int(rows))
    if not os.fork():
        kind, field = sys.argv[1].split()
        held = int(re.search(field + r":\\s+(\\d+)", open("/proc/self/status").read())[1])
        cap = 1024 * held + int(float(room) * 8 * m**2)
        resource.setrlimit(getattr(resource, kind), (cap, cap))
        try:
            eval(call)
            print("fits", flush=True)
        except MemoryError as error:
            print(repr(error), flush=True)
        os._exit(0)
    os.wait()
"""


def outcomes(shape, call, rooms, limit="RLIMIT_AS VmSize"):
    """What happens with room for that many more 1,000 by 1,000 matrices."""
    jobs = [f"{shape[0]}|{shape[1]}|{call}|{room}" for room in rooms]
    # As for matrices of a realistic size, freed memory goes back to the system at once.
    env = os.environ | {"MALLOC_MMAP_THRESHOLD_": "65536", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-c", PROGRAM, limit, *jobs]
    run = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
    refusal = r"InsufficientMemoryError\(.*needs about .* GB free; .*"
    return [re.sub(refusal, "refused", line) for line in run.stdout.splitlines()]


@pytest.mark.parametrize(
    ("shape", "call", "peak"),
    [
        ((1000, 1000), "rx.select(X, y, [1, 9])", 15),
        ((1000, 1000), "rx.fit(X, y, 1e3)", 6),
        ((2000, 1000), "rx.path(X, y, [1, 9])", 7),
        ((1000, 2000), "rx.select(X, y, [1, 9])", 7),
        ((3000, 1000), "rx.fit(X, y)", 6),
        ((3000, 1000), "rx.select(X, y, [1, 9], cv=3)", 16),
        ((1000, 2000), "rx.select(X, y, [1, 9], cv=3)", 8.5),
        ((3000, 1000), "rx.fit(X, y, cov_type='HC3')", 15),
        ((1000, 3000), "rx.fit(X, y, cov_type='HAC', max_lag=2)", 16),
        ((1000, 6000), "rx.fit(X, y).standard_errors()", 17),
        ((1000, 2000), "np.copyto(X[0], X[1]), rx.path(X, y, [1])", 21.5),
        ((2000, 1000), "np.copyto(X[:, 100:], X[:, :1]), rx.fit(X, y)", 14),
    ],
)
def test_the_check_is_close_to_the_true_peak(shape, call, peak):
    assert outcomes(shape, call, [peak - 0.5, peak + 1.5]) == ["refused", "fits"]


def test_a_class_for_each_row_is_refused():
    call = "rx.RidgeClassifier().fit(X, np.arange(len(X)))"
    assert outcomes((200_000, 2), call, [500]) == ["refused"]


def test_a_cap_on_the_data_segment_counts_what_is_held():
    found = outcomes((2000, 1000), "rx.path(X, y, [1, 9])", [5, 9], "RLIMIT_DATA VmData")
    assert found == ["refused", "fits"]


def test_a_container_limit_counts_what_is_held(tmp_path, monkeypatch):
    X = np.ones((2000, 1000))
    with open("/proc/self/status") as status:
        held = 1024 * int(re.search(r"RssAnon:\s+(\d+)", status.read())[1])
    (tmp_path / "memory.max").write_text(f"{held + X.nbytes}\n")
    monkeypatch.setattr("ridge_xp._backend.system.host.CONTAINER_LIMITS", [tmp_path / "memory.max"])
    with pytest.raises(MemoryError, match="needs about"):
        rx.fit(X, X[:, 0])
