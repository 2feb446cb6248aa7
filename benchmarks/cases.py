"""What a case is, and how one runs."""

import gc
import math
import traceback
import warnings
from collections.abc import Callable
from typing import NamedTuple

from .measure import FULL, QUICK, Reading, figure, pace


class Target(NamedTuple):
    """With no bound, the ratio is only reported."""

    bound: float | None
    is_speedup: bool

    def cells(self, reading: Reading) -> list[str]:
        """The ratio, the target, and whether it is met."""
        if self.is_speedup:
            ratio, words, sign = reading.other / reading.ours, "as fast", "≥"
        else:
            ratio, words, sign = reading.ours / reading.other, "as much", "≤"
        shown = f"{figure(ratio)}× {words}"
        if self.bound is None:
            return [shown, "none", ""]
        met = ratio >= self.bound if self.is_speedup else ratio <= self.bound
        return [shown, f"{sign} {self.bound:g}×", "yes" if met else "**no**"]


def faster(bound: float | None = None) -> Target:
    return Target(bound, True)


def within(bound: float | None = None) -> Target:
    return Target(bound, False)


class Case:
    """`measure(**sizes)` gives a `Reading`, and `work` describes it, with sizes filled in."""

    def __init__(
        self,
        name: str,
        work: str,
        measure: Callable[..., Reading],
        target: Target,
        note="",
        **sizes,
    ):
        self.name, self.work, self.measure, self.target = name, work, measure, target
        self.note, self._sizes = note, sizes

    def sizes(self, small: bool) -> dict[str, int]:
        # A power keeps tall data tall and wide data wide, and brings no size down to one.
        return {key: math.ceil(size**0.6) if small else size for key, size in self._sizes.items()}

    def describe(self, small: bool, work: str = "") -> str:
        sizes = {key: f"{size:,}" for key, size in self.sizes(small).items()}
        return (work or self.work).format(**sizes)


def run(case: Case, small: bool, *args) -> Reading | str:
    """The reading, or why there is none."""
    gc.collect()
    token = pace.set(QUICK if small else FULL)
    try:
        with warnings.catch_warnings(action="ignore"):
            return case.measure(*args, **case.sizes(small))
    except Exception as error:
        return explain(error)
    finally:
        pace.reset(token)


def explain(error: Exception) -> str:
    traceback.print_exception(error)
    return f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
