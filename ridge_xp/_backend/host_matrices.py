"""Products of a constant matrix on the host, dense or sparse, with the arrays of any library."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from .base import Library
from .libraries.numpy_library import NUMPY
from .protocols import Array

HostMatrix: TypeAlias = Any
"""A NumPy matrix, or a SciPy sparse one."""


def multiplier(matrix: HostMatrix, library: Library) -> Callable[[Array], Array]:
    """The function `matrix @ values`, which is differentiable by the values."""
    if library is NUMPY or isinstance(matrix, np.ndarray):
        moved = matrix if library is NUMPY else library.constant(matrix)
        return lambda values: moved @ values
    parts = matrix.tocoo()
    entries = library.constant(parts.data)
    rows, columns = (library.asarray(x.astype(np.intp)) for x in parts.coords)
    return lambda values: library.segment_sum(
        library.take_rows(values, columns), entries, rows, matrix.shape[0]
    )


def dense(matrix: HostMatrix) -> HostMatrix:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
