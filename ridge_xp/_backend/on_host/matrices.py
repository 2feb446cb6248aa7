"""Constant sparse matrices on the host: products with arrays of any library, and solutions."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from ..base import Library
from ..libraries.numpy_library import NUMPY
from ..protocols import Array, HostArray

HostMatrix: TypeAlias = Any
"""A SciPy sparse array."""


def multiplier(matrix: HostMatrix, library: Library) -> Callable[[Array], Array]:
    """The function `matrix @ values`, which is differentiable by the values."""
    if library is NUMPY:
        return lambda values: matrix @ values
    parts = matrix.tocoo()
    entries = library.constant(parts.data)
    rows, columns = (library.asarray(x.astype(np.intp)) for x in parts.coords)
    return lambda values: library.segment_sum(
        library.take_rows(values, columns), entries, rows, matrix.shape[0]
    )


def solve_if_narrow(matrix: HostMatrix, rhs: HostArray, work: float) -> HostArray | None:
    """Solve a positive definite system, if reordering leaves a band that `work` can factor."""
    from scipy.linalg import solveh_banded
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    order, parts = reverse_cuthill_mckee(matrix.tocsr(), symmetric_mode=True), matrix.tocoo()
    places = np.argsort(order)
    rows, columns = (places[x] for x in parts.coords)
    lower, width = rows >= columns, int(np.max(rows - columns)) + 1
    if len(order) * width**2 > work:
        return None
    band = np.zeros((width, len(order)))
    band[(rows - columns)[lower], columns[lower]] = parts.data[lower]
    try:
        return np.asarray(solveh_banded(band, rhs[order], lower=True, check_finite=False)[places])
    except np.linalg.LinAlgError:
        return None
