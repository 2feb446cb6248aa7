"""X and y in the form that the caller gave them, for scorers and splitters."""

from typing import Any, NamedTuple

import numpy as np

from ..._backend import HostArray, Indices, Sparse, find_library, library_of, load
from ..values.arrays import is_sparse, on_host
from ..values.frames import Table, read_table
from .data import Data
from .matrices import design


class Given(NamedTuple):
    """The caller's X and y, and what was read from them."""

    X: Any
    y: Any
    data: Data

    def weights(self) -> HostArray | None:
        """The (n,) weights, on the host."""
        weight: HostArray | None = on_host(self.data.rows.weight)
        return weight

    def with_weight(self, index: Indices) -> tuple[Indices, HostArray | None]:
        """Those of the rows that have a positive weight, and their weights."""
        weight = self.weights()
        if weight is None:
            return index, None
        index = index[weight[index] > 0]
        only_drops = self.data.left_out is not None and np.all(weight[index] == 1)
        return index, None if only_drops else weight[index]

    def rows(self, index: Indices) -> Any:
        """A copy of these rows of X."""
        return unwrapped(take(self.X, index))

    def targets(self, index: Indices, column: int | None = None) -> Any:
        """A copy of these rows of y, with its columns in the model's order, or of one column."""
        from sklearn.utils import _safe_indexing

        y, header = unwrapped(take(self.y, index)), self.data.header
        y = np.asarray(y) if isinstance(y, list) else y.toarray() if is_sparse(y) else y
        if column is None or not header.has_targets:
            return y
        if header.target_names is not None and not isinstance(self.y, Table):
            column = (read_table(y, "y").names or ()).index(header.target_names[column])
        return y[:, column] if find_library(y) else _safe_indexing(y, column, axis=1)


def take(value: Any, index: Indices) -> Any:
    """A copy of some rows, of the same kind as `value`."""
    from sklearn.utils import _safe_indexing

    if isinstance(value, Table):
        return value._replace(values=take(value.values, index), index=None)
    value = load(unwrapped(value))
    if find_library(value) is not None:
        library = library_of(value)
        return library.take_rows(value, library.asarray(index))
    return _safe_indexing(value.tocsr() if is_sparse(value) else value, index)


def unwrapped(value: Any) -> Any:
    """What a formula made of a frame, as a plain matrix. Other values pass through."""
    value = value.values if isinstance(value, Table) else value
    return value.matrix if isinstance(value, Sparse) else value


def same_rows(first: Any, second: Any, names: tuple[str, ...] | None) -> bool:
    """Whether two matrices or frames hold the same numbers, with columns matched by `names`."""
    a, b = (design(read_table(X, "X", names).values) for X in (first, second))
    if tuple(a.shape) != tuple(b.shape):
        return False
    if isinstance(a, Sparse) and isinstance(b, Sparse):
        return bool((a.matrix != b.matrix).nnz == 0)
    return bool(np.array_equal(on_host(load(a)), on_host(load(b))))
