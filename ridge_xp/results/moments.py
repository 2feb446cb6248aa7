"""`Moments`: all that a fit needs of some rows."""

from typing import Any, Literal, NamedTuple, Self

from .._backend import Array
from ..core.moments.merging import MergeStack
from ..inputs.streams.accumulator import Accumulator
from ..inputs.values.array_like import ArrayLike
from ..inputs.values.header import Header
from .record import Record


class MomentsLayout(NamedTuple):
    header: Header
    centred: bool


class Moments(Record):
    """All that a fit needs of some rows, in a size that does not grow with their number.

    Made by `moments`. `a + b` and `sum` merge them, and `fit`, `path` and `select` take one in
    place of X and y. `0.99 * moments` scales the weights, to forget old rows.
    """

    _state: tuple[MergeStack, Array | None]
    _layout: MomentsLayout
    _LEADING_NDIM = 2

    @classmethod
    def _of(cls, total: Accumulator) -> Self:
        return cls((total.stack, total.ok), MomentsLayout(total.header, total.centred))

    @property
    def _accumulator(self) -> Accumulator:
        if self._batched:
            raise TypeError("these moments are a batch from vmap; use them inside vmap too")
        return Accumulator(*self._state, *self._layout)

    def __add__(self, other: "Moments | Literal[0]") -> Self:
        if isinstance(other, Moments):
            return self._of(self._accumulator.plus(other._accumulator))
        # `sum` starts from 0.
        return self if isinstance(other, int) and other == 0 else NotImplemented

    __radd__ = __add__

    def __mul__(self, factor: float | ArrayLike) -> Self:
        if isinstance(factor, Moments):
            return NotImplemented
        same = type(factor) in (int, float) and factor == 1
        return self if same else self._of(self._accumulator.times(factor))

    __rmul__ = __mul__
    __array_ufunc__ = None  # A NumPy number then leaves the product to this class.

    @property
    def n_samples(self) -> Any:
        """Rows of positive weight."""
        first, *rest = (moments.n for moments in self._state[0])
        with self._library.on_device():
            n = sum(rest, first)
        return n if n.ndim or self._library.is_traced(n) else int(n)

    @property
    def n_features(self) -> int:
        return int(self._state[0][0].norms.shape[-1])

    @property
    def n_targets(self) -> int:
        return int(self._state[0][0].rss.shape[-1])

    def to_backend(self, backend: str) -> Self:
        """A copy in `"numpy"`, `"jax"`, `"torch"` or `"cupy"`."""
        return self._moved(self._state, backend)

    def __repr__(self) -> str:
        if not self._is_concrete:
            return "Moments(traced)"
        return f"Moments({self.n_samples:,} rows, {self.n_features:,} features, {self._library})"
