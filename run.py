"""Set up `.venv` and run the example, the tests or the benchmarks. It needs only Python and pip.

For a GPU machine that has the large packages but no network, run `python run.py wheels` beforehand,
take `.whl` along, and run `python run.py gpu --offline` there.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).parent
PYTHON = ROOT / ".venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
TASKS = {
    "example": ([], ["examples/diabetes.py"]),
    "test": (["test"], ["-m", "pytest", "-n", "auto", "--maxprocesses", "8"]),
    "bench": (["bench", "torch"], ["-m", "benchmarks"]),
    "gpu": (["bench", "torch", "jax-cuda{cuda}"], ["-m", "benchmarks.gpu"]),
}
WHEELS = ROOT / ".whl"
CARRIED = """
array-api-compat array-api-extra array-api-strict dask distributed donfig google-crc32c himalaya
locket msgspec numcodecs partd polars polars-runtime-32 sybil tblib tornado zarr zict
"""
"""What the GPU tests and benchmarks need beyond an image with the usual scientific packages."""


def pip(*arguments):
    return subprocess.call([sys.executable, "-m", "pip", *arguments], cwd=ROOT)


def download_wheels(python="3.12"):
    """For x86-64 Linux. Old wheels go first, since two versions of one would stop the install."""
    shutil.rmtree(WHEELS, ignore_errors=True)
    tags = [f"--platform=manylinux{tag}_x86_64" for tag in ("_2_28", "_2_17", "2014", "1")]
    options = ["-q", "--no-deps", "--only-binary=:all:", "--python-version", python, *tags]
    return pip("download", *options, "-d", WHEELS, *CARRIED.split())


def run_offline(command):
    """With this Python's own packages, and those in `.whl`."""
    wheels = list(WHEELS.glob("*.whl"))
    if not wheels:
        sys.exit("--offline needs the wheels in .whl; make them with: python run.py wheels")
    with tempfile.TemporaryDirectory() as site:
        env = os.environ | {"PYTHONPATH": os.pathsep.join([site, str(ROOT)])}
        failed = pip("install", "-q", "--no-index", "--no-deps", "--target", site, *wheels)
        return failed or subprocess.call([sys.executable, *command], cwd=ROOT, env=env)


def nvidia_smi(*arguments):
    return subprocess.run(["nvidia-smi", *arguments], capture_output=True, text=True).stdout


def cuda_version():
    """12 or 13, whichever the NVIDIA driver and all its cards support, or None without either."""
    if not shutil.which("nvidia-smi"):
        return None
    found = re.search(r"CUDA (?:UMD )?Version: *(\d+)", nvidia_smi())
    if not found or int(found[1]) < 12:
        return None
    cards = nvidia_smi("--query-gpu=compute_cap", "--format=csv,noheader")
    # CUDA 13 dropped the cards below compute capability 7.5.
    old = any(float(card) < 7.5 for card in re.findall(r"\d+\.\d+", cards))
    return 12 if old else min(int(found[1]), 13)


def main(task="", *arguments):
    if task == "wheels":
        return download_wheels(*arguments)
    if task not in TASKS:
        sys.exit(f"usage: python run.py {{{','.join(TASKS)},wheels}} [--offline] [arguments]")
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("ridge_xp needs Python 3.11 or newer")
    (extras, command), cuda = TASKS[task], cuda_version()
    if "--offline" in arguments:
        return run_offline([*command, *(x for x in arguments if x != "--offline")])
    extras = [x.format(cuda=cuda) for x in [*extras, "cuda{cuda}"] if cuda or "{" not in x]
    if not PYTHON.exists():
        venv.create(PYTHON.parents[1], symlinks=os.name != "nt")
    target = f".[{','.join(extras)}]" if extras else "."
    print(f"Installing {target} in .venv", flush=True)
    failed = pip("--python", PYTHON, "install", "-q", "-e", target)
    return failed or subprocess.call([PYTHON, *command, *arguments], cwd=ROOT)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
