"""Settings, branches, loops and derivatives, for a library that does not trace."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NoReturn, TypeVar

import numpy as np

from ..protocols import Array
from ..system.progress import track
from .arrays import Arrays

T = TypeVar("T")

NO_TAIL_GRADIENT = (
    "p-values and intervals have no gradient; differentiate t_statistics or a variance"
)
SECOND_DERIVATIVE = (
    "ridge_xp gives only first derivatives with respect to X, y, sample_weight and "
    "penalty_factor; higher ones work for alpha alone"
)
WORTH_A_WAIT = 2**28
"""The multiplications that a GPU makes in the time that the host takes to read a value from it."""


def _refuse(_: object, reason: str) -> NoReturn:
    raise NotImplementedError(reason)


class Control(Arrays):
    def on_device(self) -> AbstractContextManager[Any]:
        """The part of `scope` that any operation on an array needs."""
        return nullcontext()

    def scope(self) -> AbstractContextManager[Any]:
        """The settings under which all numerical code runs."""
        return np.errstate(all="ignore") if not self.on_gpu else nullcontext()

    def is_traced(self, tree: Any) -> bool:
        """Whether any of these arrays has values that cannot be read."""
        return False

    def is_differentiated(self, tree: Any) -> bool:
        """Whether a derivative may be taken through these arrays, now or by an enclosing call."""
        return False

    def is_mapped(self, tree: Any) -> bool:
        """Whether any of these arrays is seen to differ between the members of a `vmap`."""
        return False

    def known(self, flag: Array) -> bool | None:
        """The value of a scalar condition, or None where tracing hides it."""
        return None if self.is_traced(flag) else bool(flag)

    def shortcut(self, flag: Array, saves: int = 0) -> bool | None:
        """`known`, for a flag that only `saves` multiplications; None if reading it costs more."""
        return None if self.on_gpu and saves < WORTH_A_WAIT else self.known(flag)

    def stop_gradient(self, tree: T) -> T:
        """The same values, as constants for differentiation."""
        return tree

    def add_tangent(self, value: T, function: Callable[..., T], live: Any, *fixed: Any) -> T:
        """`value`, with the derivative of `function(live, *fixed)` by `live` added to its own.

        The function runs only under differentiation, and only once: a second derivative is refused.
        """
        return value

    def forbid_gradient(self, tree: T, reason: str) -> T:
        """The same values, which refuse differentiation."""
        return self.add_tangent(self.stop_gradient(tree), _refuse, tree, reason)

    def without_gradient(self, function: Callable[..., T], reason: str, *args: Any) -> T:
        """`function(*args)`, computed from constants. Its result refuses differentiation."""
        return self.add_tangent(function(*self.stop_gradient(args)), _refuse, args, reason)

    def infinite_slope(self, x: Array) -> Array:
        """Zeros, whose derivative by x is NaN in each entry that is both varied and used."""
        return self.xp.zeros_like(x)

    def recording(self) -> AbstractContextManager[Any]:
        """Settings for work whose result is kept, and so must keep its derivatives."""
        return nullcontext()

    def cond(self, flag: Array, if_true: Callable[[], T], if_false: Callable[[], T]) -> T:
        return if_true() if bool(flag) else if_false()

    def with_fallback(self, flag: Array, cheap: Callable[[], T], costly: Callable[[], T]) -> T:
        """`cond`, for a costly side that `vmap` should skip unless some member needs it."""
        return self.cond(flag, cheap, costly)

    def repeat(
        self, step: Callable[[T], T], state: T, unfinished: Callable[[T], Array], limit: int
    ) -> T:
        for _ in track(range(limit), "step"):
            if not unfinished(state):
                break
            state = step(state)
        return state

    def call(self, function: Callable[..., T], *args: Any) -> T:
        """Run a pure function, compiled where the library compiles."""
        return function(*args)

    def on_host(self, function: Callable[..., Any], *arrays: Array) -> Array:
        """Apply an elementwise NumPy function in float64."""
        values = function(*(np.asarray(self.to_host(x), dtype=np.float64) for x in arrays))
        return self.asarray(np.asarray(values), self.max_float)
