"""What a case is, how one runs, and the tables."""

import gc
import math
import os
import platform
import sys
import time
import traceback
import warnings
from collections.abc import Callable
from importlib.metadata import distributions
from pathlib import Path
from typing import NamedTuple

import ridge_xp as rx

from .measure import FULL, QUICK, Reading, amount, figure, pace

PACKAGES = (
    *("numpy", "scipy", "jax", "torch", "cupy-cuda12x", "cupy-cuda13x", "dask", "pandas", "polars"),
    *("scikit-learn", "statsmodels", "econometrust", "fastridge", "himalaya", "pyfixest"),
    *("glimix-core", "polars-ds"),
)


class Target(NamedTuple):
    """With no bound, the ratio is only reported."""

    bound: float | None
    is_speedup: bool

    def cells(self, reading: Reading) -> list[str]:
        """The ratio, the target, and whether it is met."""
        if self.is_speedup:
            ratio, words, sign = reading.other / reading.ours, "as fast", "≥"
        else:
            ratio, words, sign = reading.ours / reading.other, "as much", "≤"
        shown = f"{figure(ratio)}× {words}"
        if self.bound is None:
            return [shown, "none", ""]
        met = ratio >= self.bound if self.is_speedup else ratio <= self.bound
        return [shown, f"{sign} {self.bound:g}×", "yes" if met else "**no**"]


def faster(bound: float | None = None) -> Target:
    return Target(bound, True)


def within(bound: float | None = None) -> Target:
    return Target(bound, False)


class Case:
    """`measure(**sizes)` gives a `Reading`, and `work` describes it, with sizes filled in."""

    def __init__(
        self,
        name: str,
        work: str,
        measure: Callable[..., Reading],
        target: Target,
        note="",
        **sizes,
    ):
        self.name, self.work, self.measure, self.target = name, work, measure, target
        self.note, self._sizes = note, sizes

    def sizes(self, small: bool) -> dict[str, int]:
        # A power keeps tall data tall and wide data wide, and brings no size down to one.
        return {key: math.ceil(size**0.6) if small else size for key, size in self._sizes.items()}

    def describe(self, small: bool) -> str:
        return self.work.format(**{key: f"{size:,}" for key, size in self.sizes(small).items()})


def run(case: Case, small: bool, *args) -> Reading | str:
    """The reading, or why there is none."""
    gc.collect()
    token = pace.set(QUICK if small else FULL)
    try:
        with warnings.catch_warnings(action="ignore"):
            return case.measure(*args, **case.sizes(small))
    except Exception as error:
        return explain(error)
    finally:
        pace.reset(token)


def explain(error: Exception) -> str:
    traceback.print_exception(error)
    return f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"


def machine() -> str:
    processor = platform.processor() or platform.machine()
    if (info := Path("/proc/cpuinfo")).exists():
        lines = (line for line in info.read_text().splitlines() if line.startswith("model name"))
        processor = next(lines, processor).split(":")[-1].strip()
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    memory = amount(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), "B")
    limits = [f"{key}={value}" for key, value in os.environ.items() if key.endswith("NUM_THREADS")]
    installed = {(found.name or "").lower(): found.version for found in distributions()}
    versions = [f"Python {platform.python_version()}", f"ridge_xp {rx.__version__}"]
    versions += [f"{name} {installed[name]}" for name in PACKAGES if name in installed]
    return f"{', '.join([processor, f'{cores} cores', memory, *limits])}. {', '.join(versions)}."


class Report:
    """Prints each line at once and appends it to `output`, so that a crash loses nothing."""

    def __init__(self, output: str | None, small: bool, device: str = ""):
        self.output, self.small, self.started = output, small, time.monotonic()
        self.group, self.notes, self.failed = None, [], []
        if output:
            Path(output).write_text("")
        self.write(f"{device}, {machine()}" if device else machine())
        if small:
            self.write("\n**Small sizes: this shows that the cases work. Ignore the figures.**")

    def write(self, line: str) -> None:
        print(line, flush=True)
        if self.output:
            with open(self.output, "a", encoding="utf-8") as file:
                print(line, file=file)

    def add(self, group: str, case: Case, outcome: Reading | str) -> None:
        if group != self.group:
            self._write_notes()
            self.group = group
            self.write(f"\n## {group}\n")
            self._row(["Case", "Work", "Ours", "Beside", "Theirs", "Ratio", "Target", "Met"])
            self._row(["---"] * 8)
        if isinstance(outcome, str):
            self.failed.append(f"{group}/{case.name}")
            cells = ["", outcome, "", "", "", "**FAILED**"]
        else:
            ours, other = (amount(x, outcome.unit) for x in (outcome.ours, outcome.other))
            cells = [ours, outcome.other_name, other, *case.target.cells(outcome)]
            if note := f"{case.note} {outcome.note}".strip():
                self.notes.append(f"- `{case.name}`: {note}")
        self._row([f"`{case.name}`", case.describe(self.small), *cells])

    def finish(self) -> int:
        """The exit status. A missed target is a finding, not a failure."""
        self._write_notes()
        self.write(f"\nThe run took {time.monotonic() - self.started:.0f} s.")
        if self.failed:
            self.write(f"\n**FAILED:** {', '.join(self.failed)}")
        return int(bool(self.failed))

    def _row(self, cells: list[str]) -> None:
        self.write("| " + " | ".join(cell.replace("|", "/") for cell in cells) + " |")

    def _write_notes(self) -> None:
        if self.notes:
            self.write("\n" + "\n".join(self.notes))
        self.notes = []
