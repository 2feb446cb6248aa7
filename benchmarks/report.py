"""The Markdown report: the headlines, where a peer is faster, and a table for each group."""

import os
import platform
import sys
import time
from importlib.metadata import distributions
from pathlib import Path

import ridge_xp as rx

from .cases import Case
from .measure import Reading, amount, figure

PEERS = (
    *("scikit-learn", "statsmodels", "econometrust", "fastridge", "himalaya", "pyfixest"),
    *("glimix-core", "polars-ds"),
)
PACKAGES = (
    *("numpy", "scipy", "jax", "torch", "cupy-cuda12x", "cupy-cuda13x", "dask", "pandas", "polars"),
    *PEERS,
)


def machine() -> str:
    processor = platform.processor() or platform.machine()
    if (info := Path("/proc/cpuinfo")).exists():
        lines = (line for line in info.read_text().splitlines() if line.startswith("model name"))
        processor = next(lines, processor).split(":")[-1].strip()
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    memory = amount(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), "B")
    limits = [f"{key}={value}" for key, value in os.environ.items() if key.endswith("NUM_THREADS")]
    installed = {(x.name or "").lower().replace("_", "-"): x.version for x in distributions()}
    versions = [f"Python {platform.python_version()}", f"ridge_xp {rx.__version__}"]
    versions += [f"{name} {installed[name]}" for name in PACKAGES if name in installed]
    return f"{', '.join([processor, f'{cores} cores', memory, *limits])}. {', '.join(versions)}."


def _row(cells: list[str]) -> str:
    return "| " + " | ".join(cell.replace("|", "/") for cell in cells) + " |"


def _head(*names: str) -> list[str]:
    return [_row(list(names)), _row(["---"] * len(names))]


def _sides(reading: Reading) -> list[str]:
    ours, other = (amount(x, reading.unit) for x in (reading.ours, reading.other))
    return [ours, reading.other_name, other]


def _peer_is_faster(reading: Reading) -> bool:
    return reading.other < reading.ours and any(peer in reading.other_name for peer in PEERS)


class Report:
    """Prints each line at once and appends it to `output`, so that a crash loses nothing.

    The summary is printed last, and then moved to the top of `output`. `headlines` has the words
    for each `group/case` that leads it.
    """

    def __init__(self, output: str | None, small: bool, headlines: dict[str, str], device=""):
        self.output, self.small, self.headlines = output, small, headlines
        self.lines, self.notes, self.failed, self.readings = [], [], [], {}
        self.group, self.seconds, self.last = None, {}, time.monotonic()
        self.started = self.last
        if output:
            Path(output).write_text("")
        self.write(f"{device}, {machine()}" if device else machine())
        if small:
            self.write("\n**Small sizes: this shows that the cases work. Ignore the figures.**")
        self.opening = len(self.lines)

    def write(self, *lines: str) -> None:
        self.lines += lines
        print(*lines, sep="\n", flush=True)
        if self.output:
            with open(self.output, "a", encoding="utf-8") as file:
                print(*lines, sep="\n", file=file)

    def add(self, group: str, case: Case, outcome: Reading | str) -> None:
        name, now = f"{group}/{case.name}", time.monotonic()
        self.seconds[group], self.last = self.seconds.get(group, 0) + now - self.last, now
        if group != self.group:
            self._write_notes()
            self.group = group
            columns = "Case", "Work", "Ours", "Beside", "Theirs", "Ratio", "Target", "Met"
            self.write(f"\n## {group}\n", *_head(*columns))
        if isinstance(outcome, str):
            self.failed.append(name)
            cells = ["", outcome, "", "", "", "**FAILED**"]
        else:
            self.readings[name] = case, outcome
            cells = [*_sides(outcome), *case.target.cells(outcome)]
            if note := f"{case.note} {outcome.note}".strip():
                self.notes.append(f"- `{case.name}`: {note}")
        self.write(_row([f"`{case.name}`", case.describe(self.small), *cells]))

    def finish(self) -> int:
        """The exit status. A missed target is a finding, not a failure."""
        self._write_notes()
        parts = ", ".join(f"{group} {seconds:.0f}" for group, seconds in self.seconds.items())
        self.write(f"\nThe run took {time.monotonic() - self.started:.0f} s: {parts}.")
        failures = [f"\n**FAILED:** {', '.join(self.failed)}"] if self.failed else []
        summary = [*failures, *self._headlines(), *self._losses()]
        print(*summary, sep="\n", flush=True)
        if self.output:
            lines = [*self.lines[: self.opening], *summary, *self.lines[self.opening :], ""]
            Path(self.output).write_text("\n".join(lines), encoding="utf-8")
        return int(bool(self.failed))

    def _headlines(self) -> list[str]:
        rows = []
        for name, words in self.headlines.items():
            if name in self.readings:
                case, reading = self.readings[name]
                work = case.describe(self.small, words)
                rows.append(_row([work, *_sides(reading), case.target.cells(reading)[0]]))
        head = _head("Work", "Ours", "Beside", "Theirs", "Ratio")
        return ["\n## Headlines\n", *head, *rows] if rows else []

    def _losses(self) -> list[str]:
        """Every case that another library won, the worst first."""
        losses = [
            (reading.ours / reading.other, name, case.describe(self.small), _sides(reading))
            for name, (case, reading) in self.readings.items()
            if _peer_is_faster(reading)
        ]
        rows = [
            _row([f"`{name}`", work, *sides, f"{figure(ratio)}× as long"])
            for ratio, name, work, sides in sorted(losses, reverse=True)
        ]
        head = _head("Case", "Work", "Ours", "Peer", "Theirs", "Ratio")
        table = [*head, *rows] if rows else ["In no case of this run."]
        return ["\n## Where a peer is faster\n", *table]

    def _write_notes(self) -> None:
        if self.notes:
            self.write("", *self.notes)
        self.notes = []
