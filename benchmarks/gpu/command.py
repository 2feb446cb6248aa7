"""Run GPU tests and then the GPU benchmarks, within eight minutes, and print the tables."""

import argparse
import os
import signal
import subprocess
import sys
import time
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from ..cases import explain, run
from ..measure import isolated
from ..report import Report
from .cases import HEADLINES, jobs

SECONDS_IN_ALL, SECONDS_FOR_TESTS, SECONDS_FOR_A_JOB = 465, 170, 80
LIBRARIES = ("cupy", "torch", "jax")
HANDFUL = "basic and jax and not gpu"


def _run_job(index, libraries, gpu):
    name, cases = jobs(libraries)[index]
    return [run(case, not gpu, name, gpu) for case in cases]


def find_gpus(names):
    """The card's name, for each of these libraries that sees a GPU."""
    cards = {}
    for name in filter(find_spec, names):
        module = import_module(name)
        if name == "cupy" and module.is_available():
            cards[name] = module.cuda.runtime.getDeviceProperties(0)["name"].decode()
        if name == "torch" and module.cuda.is_available():
            cards[name] = module.cuda.get_device_name()
        if name == "jax" and module.default_backend() == "gpu":
            cards[name] = module.devices()[0].device_kind
    return cards


def run_tests(gpu: bool) -> str | None:
    """What went wrong, if anything."""
    workers = str(min(12, os.cpu_count() or 1))
    which = ["tests", "-m", "gpu", "-n", workers] if gpu else ["tests/test_cases.py", "-k", HANDFUL]
    # pytest-benchmark warns when there are several workers, and here a warning is an error.
    plugins = ["-p", "no:benchmark", "-p", "benchmarks.gpu.subset"]
    with subprocess.Popen(
        [sys.executable, "-m", "pytest", "-q", "--tb=short", *plugins, *which],
        cwd=Path(__file__).parents[2],
        env={**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        stdout=sys.stderr,
        start_new_session=True,
    ) as tests:
        try:
            status = tests.wait(SECONDS_FOR_TESTS)
            return f"pytest's exit status was {status}" if status else None
        except subprocess.TimeoutExpired:
            return f"cut off after {SECONDS_FOR_TESTS} s"
        finally:
            if tests.poll() is None:
                # The whole group, or the workers would keep the GPU busy during the timings.
                os.killpg(tests.pid, signal.SIGKILL)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--cpu", action="store_true", help="run through on the CPU, at small sizes")
    parser.add_argument("--output", metavar="FILE", help="also write the table here")
    parser.add_argument("--library", choices=LIBRARIES, help="default: all that have a GPU")
    parser.add_argument("--no-tests", action="store_true", help="run only the benchmarks")
    options = parser.parse_args(arguments)
    deadline, gpu = time.monotonic() + SECONDS_IN_ALL, not options.cpu
    # JAX would otherwise take most of the GPU from the other libraries and workers.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    if gpu:
        cards = isolated(find_gpus, [options.library] if options.library else LIBRARIES)
        if not cards:
            parser.error("no GPU was found; --cpu runs through without one")
    else:
        os.environ["JAX_PLATFORMS"] = "cpu"
        names = [options.library] if options.library else filter(find_spec, ("torch", "jax"))
        cards = dict.fromkeys(names, "No GPU")

    libraries, problem = list(cards), None
    headlines = {f"{libraries[0]}/{name}": words for name, words in HEADLINES.items()}
    report = Report(options.output, not gpu, headlines, cards[libraries[0]])
    if not options.no_tests:
        problem = run_tests(gpu)
        report.write(f"\nTests: {f'**FAILED**, {problem}' if problem else 'passed'}.")
    # scikit-learn's array_api_dispatch needs it. The tests prove that ridge_xp does not.
    os.environ["SCIPY_ARRAY_API"] = "1"
    for index, (name, cases) in enumerate(jobs(libraries)):
        # A process for each job returns its GPU memory, and can be cut off.
        seconds = max(0, min(SECONDS_FOR_A_JOB, deadline - time.monotonic()))
        try:
            outcomes = isolated(_run_job, index, libraries, gpu, timeout=seconds)
        except (TimeoutError, ChildProcessError) as error:
            outcomes = [explain(error)] * len(cases)
        for case, outcome in zip(cases, outcomes, strict=True):
            report.add(name, case, outcome)
    return report.finish() or int(bool(problem))
