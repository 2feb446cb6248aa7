from contextlib import contextmanager

import numpy as np
from cupy import _checks_solvers, _pinned, counts


def empty_pinned(shape, dtype):
    array = np.empty(shape, dtype)
    _pinned[array.ctypes.data] = array
    counts["staged"] += array.nbytes
    return array


@contextmanager
def errstate(linalg):
    _checks_solvers.append(linalg == "raise")
    try:
        yield
    finally:
        _checks_solvers.pop()
