"""The sizes of blocks, and the passes over them."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

from .. import loops
from ..protocols import Array, Native
from ..system.progress import track
from .control import Control

S = TypeVar("S")
T = TypeVar("T")


class Passes(Control):
    @property
    def block_elements(self) -> int:
        """The size of a block that stays in cache, or that keeps a GPU busy."""
        return 2**26 if self.on_gpu else 2**18

    @property
    def tile_elements(self) -> int:
        """The most that a temporary may hold to keep matrix products efficient."""
        return 2**27 if self.on_gpu else 2**22

    def block_rows(self, width: int) -> int:
        """Rows in a block whose temporaries have `width` columns."""
        elements, efficient = self.block_elements, min(1024, self.tile_elements // width)
        # The cap bounds the rounding error of a float32 sum within one block.
        rows = min(max(elements // width, efficient, 8), elements // 32)
        # On a GPU, a remainder beside the runs of `inner_products` would double its calls.
        return rows - rows % 2048 if self.on_gpu and rows > 8192 else rows

    def is_sharded(self, arrays: Any) -> bool:
        """Whether the rows are spread over devices, between which they should not move."""
        return False

    def on_one_shard(
        self, function: Callable[..., T], arrays: Any, weight: Native, *args: Any
    ) -> T:
        """`function(arrays, *args)` for the rows of one device: the one with the most weight."""
        return self.call(function, arrays, *args)

    def replicate(self, x: Array) -> Array:
        """All rows on every device."""
        return x

    def fold_rows(
        self, step: Callable[..., T], state: Any, arrays: Any, size: int, *args: Any
    ) -> T:
        """Thread a state, which may start as None, through `step(state, block, *args)` in order."""
        return loops.fold(step, state, arrays, size, args)

    def sum_rows(self, term: Callable[..., T], arrays: Any, size: int, *args: Any) -> T:
        """Add up `term(block, *args)` over blocks, in the widest float."""
        return loops.total(self, term, arrays, size, args)

    def map_rows(self, function: Callable[..., T], arrays: Any, size: int, *args: Any) -> T:
        """Stack `function(block, *args)` along the first axis."""
        return loops.stack(self, function, arrays, size, args)

    def map_problems(self, function: Callable[..., T], arrays: Any, size: int, *args: Any) -> T:
        """`map_rows`, where `size` problems are a full block of work, however small the arrays."""
        return self.map_rows(function, arrays, size, *args)

    def passes_only(self, n: int, width: int) -> AbstractContextManager[Any]:
        """Settings for work that is nearly all in passes over n rows of `width` numbers."""
        return nullcontext()

    def in_threads(
        self, run: Callable[[Iterable[S]], T], steps: Sequence[S], elements: int, unit: str
    ) -> list[T]:
        """`run` on consecutive runs of independent `steps`, side by side where that is faster."""
        return [run(track(steps, unit))]
