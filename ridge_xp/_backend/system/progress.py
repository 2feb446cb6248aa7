"""A progress bar for the outermost running loop, once a call has taken a while."""

import sys
import time
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")

DELAY_SECONDS = 2.0

_started: ContextVar[float | None] = ContextVar("started", default=None)


@contextmanager
def reporting(enabled: bool) -> Iterator[None]:
    """Allow, or forbid, bars for the loops inside."""
    token = _started.set(time.monotonic() if enabled else None)
    try:
        yield
    finally:
        _started.reset(token)


def bar_options(unit: str) -> dict[str, Any] | None:
    """Arguments for tqdm, or None if no bar is wanted or nobody is watching."""
    started = _started.get()
    if started is None or not _watched():
        return None
    delay = max(DELAY_SECONDS - (time.monotonic() - started), 0.0)
    return {"desc": "ridge_xp", "unit": unit, "delay": delay, "leave": False}


def track(items: Iterable[T], unit: str) -> Iterator[T]:
    """Yield `items`, with a bar if somebody is watching and the call is slow."""
    options = None if isinstance(items, Sized) and len(items) < 2 else bar_options(unit)
    if options is None:
        yield from items
        return
    from tqdm import tqdm

    started = _started.get()
    with tqdm(items, **options) as bar:
        _started.set(None)  # Silences the loops inside; after an error, `reporting` restores it.
        yield from bar
        _started.set(started)


def _watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
