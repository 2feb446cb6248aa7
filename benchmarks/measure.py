"""Timing two or more sides against each other, and measuring memory."""

import math
import multiprocessing
import sys
import time
import tracemalloc
from collections.abc import Callable
from contextvars import ContextVar
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np


class Pace(NamedTuple):
    rounds: int = 3
    """Turns for each side. The first is the warm-up."""
    budget: float = 1.5
    """Seconds after which a side gets no further turn."""
    turn: float = 0.03
    """A quick call is repeated for this long in each turn."""
    twice: float = 4.0
    """A call shorter than this is repeated at once. On a virtual machine, memory that has lain
    free for a moment can take four times as long to use, which flatters whoever copies less."""
    pause: float = 0.12
    """NumPy's and SciPy's BLAS threads spin for about 0.1 s after use, and slow each other."""


FULL, QUICK = Pace(), Pace(rounds=1, turn=0, twice=0, pause=0)
pace = ContextVar("pace", default=FULL)


def _same(value):
    return value


class Side(NamedTuple):
    run: Callable[[], Any]
    answer: Callable[[Any], Any] = _same
    """Not timed: from what `run` gave to an array, or a tuple of them, to compare."""
    scale: float = 1
    """How many times `run` the whole work is."""
    tolerance: Any = None
    """For a peer that is known to be less exact than the others."""


class Reading(NamedTuple):
    ours: float
    other: float
    other_name: str
    unit: str = "s"
    note: str = ""


class DisagreementError(Exception):
    """The two sides did not compute the same thing, so their times cannot be compared."""


def to_host(x) -> np.ndarray:
    if hasattr(x, "cpu"):
        return x.cpu().numpy()
    return x.get() if hasattr(x, "get") else np.array(x)


def distance(a, b) -> float:
    """Relative, in norm. Axes of length one do not count, since the peers differ in those."""
    a, b = (np.squeeze(to_host(x)).astype(float) for x in (a, b))
    if a.shape != b.shape:
        return math.inf
    return float(np.linalg.norm(a - b) / max(np.linalg.norm(b), np.finfo(float).tiny))


def require_agreement(name: str, ours, theirs, tolerance) -> None:
    """`tolerance` is one number, or one for each part of the answer."""
    ours, theirs = (x if isinstance(x, tuple) else (x,) for x in (ours, theirs))
    limits = np.broadcast_to(tolerance, len(ours))
    for part, (a, b, limit) in enumerate(zip(ours, theirs, limits, strict=True)):
        if not (error := distance(a, b)) <= limit:
            raise DisagreementError(
                f"{name} differs from ours by {error:.1e} in part {part}; {limit:.0e} is allowed"
            )


def _turn(run, wait):
    """The best time of one call, and a call's result."""
    time.sleep(pace.get().pause)
    best, end = math.inf, time.perf_counter() + pace.get().turn
    for calls in count(1):
        start = time.perf_counter()
        result = wait(run())
        stop = time.perf_counter()
        best = min(best, stop - start)
        if stop >= end and (calls > 1 or best > pace.get().twice):
            return best, result
        del result


def timed(run, wait=_same) -> tuple[float, Any]:
    """The best time of one side alone, and its result. A slow call runs once."""
    seconds, result = _turn(run, wait)
    if seconds < pace.get().budget:
        seconds = min(seconds, _turn(run, wait)[0])
    return seconds, result


def race(ours, peers: dict, tolerance=1e-6, *, wait=_same, compiles=False) -> Reading:
    """Our best time beside the fastest peer's. Each side is a `Side` or just its `run`.

    A slow side runs once, unless the first call `compiles`. `wait` blocks until a result is ready.
    """
    sides = {
        name: side if isinstance(side, Side) else Side(side)
        for name, side in {"ours": ours, **peers}.items()
    }
    times = {name: [] for name in sides}
    for name, side in sides.items():
        seconds, result = _turn(side.run, wait)
        times[name].append(seconds)
        if name == "ours":
            our_answer = side.answer(result)
        else:
            require_agreement(name, our_answer, side.answer(result), side.tolerance or tolerance)
        del result
    for _ in range(pace.get().rounds - 1):
        for name, side in sides.items():
            if sum(times[name][compiles:]) < pace.get().budget:
                times[name].append(_turn(side.run, wait)[0])
    best = {name: min(times[name]) * side.scale for name, side in sides.items()}
    fastest, *slower = sorted(peers, key=best.get)
    note = ", ".join(f"{name} {amount(best[name], 's')}" for name in slower)
    return Reading(best["ours"], best[fastest], fastest, "s", note and f"Slower: {note}.")


def amount(value: float, unit: str) -> str:
    steps = {
        "s": [(1, "s"), (1e-3, "ms"), (1e-6, "µs")],
        "B": [(1e9, "GB"), (1e6, "MB"), (1e3, "kB")],
    }.get(unit, [(1, unit)])
    size, name = next((step for step in steps if value >= step[0]), steps[-1])
    return f"{figure(value / size)} {name}"


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def peak(run) -> int:
    """The most bytes that Python and NumPy hold during a call, its result included."""
    run()  # Modules that load on first use are not working memory.
    tracemalloc.start()
    try:
        run()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def peak_resident() -> int:
    """The most bytes that this process has held, whoever allocated them."""
    if sys.platform == "linux":
        # getrusage would start from the parent's peak, which survives fork and exec.
        return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def isolated(function, *args, timeout: float | None = None):
    """`function(*args)` in a fresh process."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_reply, args=(sender, function, args))
    process.start()
    sender.close()
    try:
        if not receiver.poll(timeout):
            raise TimeoutError(f"cut off after {timeout:.0f} s")
        result = receiver.recv()
    except EOFError:
        raise ChildProcessError("the process died") from None
    finally:
        process.kill()
        process.join()
        receiver.close()
    if isinstance(result, Exception):
        raise result
    return result


def _reply(sender, function, args) -> None:
    try:
        sender.send(function(*args))
    except Exception as error:
        sender.send(error)
