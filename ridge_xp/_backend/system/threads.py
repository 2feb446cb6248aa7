"""Running independent steps on several CPU threads.

BLAS does not share out a thin product well, and NumPy's other operations use one core. So the
threads that BLAS is allowed each take a run of steps instead, with BLAS on one thread meanwhile.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import takewhile
from typing import Any, TypeVar

import numpy as np

from .progress import track

S = TypeVar("S")
T = TypeVar("T")

MOST = 16
"""More would only queue for the interpreter's lock."""

_busy = threading.Lock()
_limit = ExitStack()
"""Holds the limit on BLAS's threads, for whichever thread holds `_busy`."""
_spare: ContextVar[int] = ContextVar("spare", default=1)


@contextmanager
def reserved() -> Iterator[None]:
    """Take BLAS's threads for our own, unless they are taken already.

    Held across several passes, it also keeps them from spinning, as they do for a while after use.
    """
    if _busy.locked():
        yield
        return
    with _busy, _limit:
        token = _spare.set(_take_threads())
        try:
            yield
        finally:
            _spare.reset(token)


def _take_threads() -> int:
    """Hold BLAS to one thread, and return how many it had. Return 1 if it cannot be held."""
    threads = min(_blas_threads(), default=1)
    if threads > 1:
        _limit.enter_context(_blas().limit(limits=1))
        # threadpoolctl ignores the request while another thread has a limit of its own in force.
        if max(_blas_threads()) > 1:
            _limit.close()
            return 1
    return threads


def _release_in_child() -> None:
    """A forked process inherits the limit and the lock, but not the thread that would free them."""
    global _busy
    _busy = threading.Lock()
    _limit.close()
    _spare.set(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_release_in_child)


def in_threads(
    run: Callable[[Iterable[S]], T], steps: Sequence[S], elements: int, unit: str
) -> list[T]:
    """`run` on consecutive runs of `steps`, each of which works on about `elements` numbers."""
    most = min(len(steps) // 2, max(2**22, len(steps) * elements // 32) // elements, MOST)
    if most > 1 and len(steps) * elements >= 2**21:
        taken = _spare.get() > 1
        with reserved():
            threads = _spare.get()
            # BLAS does better with all the cores than we do with a few, once steps are large.
            if threads > 1 and (taken or most >= threads or elements <= 2**19):
                return _share(run, steps, min(most, threads), unit)
    return [run(track(steps, unit))]


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _blas_threads() -> list[int]:
    return [pool["num_threads"] for pool in _blas().info()]


def _share(run: Callable[[Iterable[S]], T], steps: Sequence[S], count: int, unit: str) -> list[T]:
    from concurrent.futures import ThreadPoolExecutor

    size, abandoned = -(-len(steps) // count), threading.Event()
    first, *rest = (steps[start : start + size] for start in range(0, len(steps), size))

    def in_thread(own: Sequence[S]) -> T:
        # MKL, and OpenBLAS built on OpenMP, keep a separate limit for each thread.
        with np.errstate(all="ignore"), _blas().limit(limits=1):
            return run(takewhile(lambda _: not abandoned.is_set(), own))

    with ThreadPoolExecutor(len(rest)) as pool:
        token = _spare.set(1)
        try:
            others = pool.map(in_thread, rest)
            return [run(track(first, unit)), *others]
        finally:
            abandoned.set()
            _spare.reset(token)
