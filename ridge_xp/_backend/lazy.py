"""Matrices that are not one library array, because they are too large to be held as one."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from .base import Library
from .protocols import Array, DType, Native

Reader = Callable[[Any], Array]
"""From a slice, or ascending row numbers on the host, to those rows."""


class LazyMatrix:
    __array_ufunc__ = None  # Makes NumPy and CuPy hand `array @ lazy` to the lazy matrix.
    ndim = 2
    library: Library
    shape: tuple[int, int]
    dtype: DType

    def load(self) -> Array:
        """All of it, as an ordinary array."""
        raise NotImplementedError


def load(x: Any) -> Array:
    return x.load() if isinstance(x, LazyMatrix) else x


class Deferred(LazyMatrix):
    """A matrix that is read `step` rows at a time. Slicing it reads nothing."""

    def __init__(
        self, read: Reader, shape: tuple[int, int], dtype: DType, library: Library, step: int
    ) -> None:
        self.read, self.shape, self.dtype, self.library = read, shape, dtype, library
        self.step, self.rows, self.columns = step, range(shape[0]), range(shape[1])

    def __getitem__(self, key: tuple[slice, Any]) -> Self:
        view = copy(self)
        view.rows = self.rows[key[0]]
        view.columns = self.columns if key[1] is ... else self.columns[key[1]]
        view.shape = len(view.rows), len(view.columns)
        return view

    def load(self) -> Array:
        return self._own(self.read(slice(self.rows.start, self.rows.stop)))

    def take(self, index: Array) -> Array:
        wanted, order = np.unique(
            self.library.to_host(index) + self.rows.start, return_inverse=True
        )
        return self.library.take_rows(self._own(self.read(wanted)), self.library.asarray(order))

    def _own(self, rows: Array) -> Array:
        return rows[:, self.columns.start : self.columns.stop]


class Uploaded(Deferred):
    """Host rows that reach a device a chunk ahead of the work on them.

    If `keep` is set they stay there, so that a second pass sends nothing.
    """

    def __init__(self, host: Any, dtype: DType, library: Library, step: int, keep: bool) -> None:
        chunks = _Chunks(
            host, np.float32 if dtype == library.xp.float32 else np.float64, library, step, keep
        )
        super().__init__(chunks.read, host.shape, dtype, library, step)


@dataclass
class _Chunks:
    host: Any
    dtype: DType
    library: Library
    step: int
    keep: bool
    sent: dict[int, Callable[[], Array]] = field(default_factory=dict)

    def read(self, rows: Any) -> Array:
        if not isinstance(rows, slice):
            return self._send(rows)()
        pieces = []
        for first in range(rows.start // self.step * self.step, rows.stop, self.step):
            chunk = self._chunk(first // self.step)
            pieces.append(chunk[max(rows.start - first, 0) : min(rows.stop - first, self.step), :])
        return pieces[0] if len(pieces) == 1 else self.library.xp.concat(pieces)

    def _send(self, rows: Any) -> Callable[[], Array]:
        return self.library.upload(_host_rows(self.host, rows), self.dtype)

    def _chunk(self, i: int) -> Array:
        wanted = range(i, min(i + 2, -(-self.host.shape[0] // self.step)))
        if not self.keep:
            self.sent = {j: self.sent[j] for j in wanted if j in self.sent}
        for j in wanted:
            if j not in self.sent:
                self.sent[j] = self._send(slice(j * self.step, (j + 1) * self.step))
        return self.sent[i]()


def _host_rows(host: Any, selector: Any) -> Native:
    if isinstance(host, Deferred) and not isinstance(selector, slice):
        return host.take(selector)
    return load(host[selector, ...])


class Product(Deferred):
    """`left @ right`, multiplied out only a few rows at a time."""

    def __init__(self, left: Any, right: Array) -> None:
        self.left, self.right = left, right
        shape, step = (left.shape[0], right.shape[1]), left.library.block_rows(right.shape[1])
        super().__init__(
            lambda rows: left[rows, ...] @ right, shape, right.dtype, left.library, step
        )

    def __rmatmul__(self, other: Array) -> Array:
        inner: Array = other @ self.left
        return inner @ self.right

    def astype(self, dtype: DType, copy: bool = False) -> Self:
        assert dtype == self.dtype
        return self


class Mapped(Deferred):
    """A function of each row of a matrix, computed only a few rows at a time.

    `function` turns a dense block of rows into one of `width` columns, in the widest float.
    """

    def __init__(
        self, function: Reader, source: Any, width: int, library: Library, step: int
    ) -> None:
        def read(rows: Any) -> Array:
            if isinstance(rows, slice):
                return function(load(source[rows, ...]))
            index = library.asarray(rows)
            if isinstance(source, Deferred):
                return function(source.take(index))
            return function(load(library.take_rows(source, index)))

        super().__init__(read, (source.shape[0], width), library.max_float, library, step)
