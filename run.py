"""Set up `.venv` and run the example, the tests or the benchmarks. It needs only Python and pip."""

import os
import re
import shutil
import subprocess
import sys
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
    if task not in TASKS:
        sys.exit(f"usage: python run.py {{{','.join(TASKS)}}} [arguments]")
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("ridge_xp needs Python 3.11 or newer")
    (extras, command), cuda = TASKS[task], cuda_version()
    extras = [x.format(cuda=cuda) for x in [*extras, "cuda{cuda}"] if cuda or "{" not in x]
    if not PYTHON.exists():
        venv.create(PYTHON.parents[1], symlinks=os.name != "nt")
    target = f".[{','.join(extras)}]" if extras else "."
    print(f"Installing {target} in .venv", flush=True)
    pip = [sys.executable, "-m", "pip", "--python", PYTHON, "install", "-q", "-e", target]
    return subprocess.call(pip, cwd=ROOT) or subprocess.call(
        [PYTHON, *command, *arguments], cwd=ROOT
    )


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
