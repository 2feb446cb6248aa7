"""The host's memory."""

import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def host_memory() -> float:
    """Bytes that this process may still take, of the machine's, a container's or `ulimit`'s.

    Each limit is reduced by what it already counts. Pages of mapped files can be dropped, so they
    count only against the address space.
    """
    if sys.platform == "win32":
        return float("inf")
    import resource

    resident = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    stated = (_read(path).strip() for path in CONTAINER_LIMITS)
    limits = {
        "RssAnon": min(resident + [int(text) for text in stated if text.isdigit()]),
        "VmSize": resource.getrlimit(resource.RLIMIT_AS)[0],
        "VmData": resource.getrlimit(resource.RLIMIT_DATA)[0],
    }
    held = dict(re.findall(r"(\w+):\s+(\d+) kB", _read("/proc/self/status")))
    free = (limit - 1024 * int(held.get(kind, 0)) for kind, limit in limits.items() if limit > 0)
    return float(max(min(free), 0))


def _read(path: str) -> str:
    """The text of a system file, or nothing on a system that has no such file."""
    return Path(path).read_text() if Path(path).exists() else ""


def fill(target: np.ndarray[Any, Any], source: np.ndarray[Any, Any]) -> None:
    """Copy with a thread for every 8 MB: one alone is slower than the link to a GPU."""
    count = min(os.cpu_count() or 1, 32, target.nbytes // 2**23)
    if count < 2:
        return np.copyto(target, source)
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(np.copyto, np.array_split(target, count), np.array_split(source, count)))
