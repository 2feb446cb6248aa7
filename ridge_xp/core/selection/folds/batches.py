"""Folds of rows that arrive in batches: one more pass gives the moments of every set."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from typing import TypeAlias

from ...._backend import DType, Indices
from ...fitting.model import Problem
from ...moments.merging import MergeStack, merge_all, push, through_origin
from ...moments.reduction import promoted, reduce_rows
from ...passes import limits
from ...passes.rows import Part
from ...structures.moments import Reduction
from .base import CrossValidation, Split

Sets: TypeAlias = Callable[[Part], Iterable[tuple[int, Indices]]]
"""Gives a batch's rows in each set: fold i's test set is i, and its training set `count + i`."""


@dataclass(eq=False)
class BatchFolds(CrossValidation):
    count: int
    sets: Sets
    partition: bool
    """Whether each fold trains on all the other test sets, and so needs no set of its own."""
    pairs: list[tuple[MergeStack, MergeStack]] = field(init=False, default_factory=list)
    """The test and training moments of each fold that has something to test."""

    @property
    def n_folds(self) -> int:
        return len(self.pairs) or self.count

    def reduce(self, problem: Problem, dtype: DType) -> Reduction:
        source, count = problem.rows, self.count
        held = 4 * count * min(source.size, source.n_features) * source.width
        limits.require_memory(held, source, f"keeping the moments of {count:,} folds", "use fewer")
        stacks = source.reduce(partial(_by_set, self.sets), _push_each)
        tests = [stacks.get(i, ()) for i in range(count)]
        trains = [stacks.get(count + i, ()) for i in range(count)]
        if self.partition:
            before, after = ([(), *accumulate(x, push)] for x in (tests, tests[::-1]))
            trains = [before[i] + after[count - 1 - i] for i in range(count)]
        self.pairs = [pair for pair in zip(tests, trains, strict=True) if pair[0]]
        if not (self.pairs and all(train for _, train in self.pairs)):
            raise ValueError(
                "cv has a training set, or only test sets, with no weight; "
                "use at least two groups or folds that have rows of positive weight"
            )
        return problem.reduce(dtype)

    def split(self, problem: Problem, number: int) -> Split:
        test, train = (promoted(merge_all(stack)) for stack in self.pairs[number])
        self.scoring.require_rows(int(test.n))
        train = train if problem.intercept else through_origin(train)
        dtype = problem.rows.library.max_float
        return Reduction(train, None, None), partial(self.from_moments, test, dtype)


def _by_set(sets: Sets, part: Part) -> dict[int, MergeStack]:
    library, rows = part.rows.library, part.rows
    used = None if rows.weight is None else library.to_host(rows.weight) > 0
    return {
        i: (reduce_rows(rows.subset(numbers), library.max_float, True).moments,)
        for i, numbers in sets(part)
        if len(numbers) and (used is None or used[numbers].any())
    }


def _push_each(a: dict[int, MergeStack], b: dict[int, MergeStack]) -> dict[int, MergeStack]:
    return a | {i: push(a.get(i, ()), stack) for i, stack in b.items()}
