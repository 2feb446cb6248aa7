"""Data frames, and the time to import."""

import subprocess
import sys
from functools import partial

import ridge_xp as rx

from ..cases import Case, within
from ..data import dense, frame
from ..measure import Reading, Side, isolated, pace, peak_resident, race
from ..peers import solution


def fit(n, p, library):
    X, y = dense(n, p, order="F")
    arrays = {"our fit, Fortran order": X, "our fit, C order": X.copy("C")}
    sides = {name: Side(partial(rx.fit, array, y), solution) for name, array in arrays.items()}
    # A frame of its own, as if read from a file: polars then has one buffer for each column.
    table = frame(library, X)
    table = table.copy() if library == "pandas" else table * 1.0
    return race(Side(partial(rx.fit, table, y), solution), sides)


def _growth(n, p, library):
    X, y = dense(n, p, order="F")
    table = frame(library, X)
    rx.fit(table[: 10 * p], y[: 10 * p])
    before = peak_resident()
    rx.fit(table, y)
    return peak_resident() - before


def memory(n, p, library):
    # Resident memory, because tracemalloc does not see what polars allocates.
    return Reading(isolated(_growth, n, p, library), 8 * n * p, "X", "B")


def import_time():
    def seconds(module):
        # Timed inside the process: the interpreter's start would pull the ratio towards one.
        code = (
            f"import time; t = time.perf_counter(); import {module}; print(time.perf_counter()-t)"
        )
        return float(subprocess.check_output([sys.executable, "-c", code]))

    times = [(seconds("ridge_xp"), seconds("numpy")) for _ in range(2 * pace.get().rounds)]
    return Reading(*map(min, zip(*times, strict=True)), "import numpy")


CASES = [
    *(
        Case(
            library + suffix,
            f"{words} from a {library} frame, {{n}}×{{p}}",
            partial(measure, library=library),
            target,
            n=500_000,
            p=100,
        )
        for library in ("pandas", "polars")
        for suffix, words, measure, target in [
            ("", "A fit", fit, within(1.3)),
            ("-memory", "Memory of a fit", memory, within(0.5)),
        ]
    ),
    Case("import", "`import ridge_xp`", import_time, within(2)),
]
