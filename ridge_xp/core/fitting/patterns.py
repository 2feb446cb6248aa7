"""Fits targets that lack different rows: one group of targets for each pattern of rows.

A pattern is an ordinary problem, in which the rows that it lacks have weight 0. Tall patterns share
one X'X, and wide ones one XX'.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._backend import Array, library_of, track
from ..accuracy import both_ok
from ..factorization.points import predict
from ..moments.patterns import Downdated, can_downdate, downdated
from ..passes import limits
from ..passes.rows import Rows
from ..solvers.decomposition import free_directions, row_kernel
from ..structures.moments import Reduction
from .groups import Group, Members, joined
from .model import Model, Prepared, Problem
from .restriction import Restriction, can_restrict
from .solving import fit_model, solve_prepared


class Pattern(NamedTuple):
    problem: Problem
    n_samples: Array
    has_enough: Array
    """Too few rows make every answer NaN. `problem` then has all rows, and so stays finite."""


class Patterns(ABC):
    """`whole` is the problem of all targets and rows, with Y zero where it is `left_out`."""

    def __init__(self, whole: Problem, members: Members, left_out: Array) -> None:
        assert isinstance(whole.rows, Rows)
        self.whole, self.rows, self.members, self.left_out = whole, whole.rows, members, left_out
        self.library = library_of(whole.rows)
        self.share_kernel = can_restrict(whole) and not self.library.is_traced(left_out)
        self.require_room(1)

    @abstractmethod
    def pattern(self, i: int) -> Pattern: ...

    @abstractmethod
    def naming(self, i: int) -> AbstractContextManager[None]:
        """Say which target an error is about."""

    def require_room(self, matrices: int) -> None:
        rows, count = self.rows, len(self.members)
        what = f"keeping a factorisation for each of {count:,} patterns of missing targets"
        size = matrices * count * min(rows.X.shape) * rows.entries
        limits.require_memory(size, rows, what, "fit fewer targets at a time")

    def own(self, values: Array, i: int, axis: int) -> Array:
        """A pattern's part of an array whose `axis` has one entry, or one for each target."""
        if values.shape[axis] == 1:
            return values
        return self.library.xp.take(values, self.library.asarray(self.members[i]), axis=axis)

    def downdated(
        self, ridge: Callable[[int], Array | None] = lambda _: None
    ) -> dict[int, Downdated]:
        """The tall patterns whose moments follow accurately from those of all rows."""
        hidden = self.library.is_traced(self.left_out)
        if hidden or self.whole.solver == "cg" or not can_downdate(self.rows, len(self.members)):
            return {}
        absent = np.ascontiguousarray(library_of(self.left_out).to_host(self.left_out).T)
        return downdated(self.rows, absent, self.members, self.whole.intercept, ridge)

    def prepare(self, problem: Problem, found: Downdated | None) -> tuple[Prepared, Array | None]:
        """A pattern's moments, and its `row_kernel` if that follows from the one of all rows."""
        if found is not None:
            return problem.prepare(Reduction(found.moments, None, None)), None
        whole = self._kernel if self.share_kernel else None
        prepared = problem.prepare(problem.reduce(self.library.max_float))
        if whole is None:
            return prepared, None
        restriction = Restriction.to(problem, _free(prepared))
        kernel = restriction.apply(whole)
        accurate = restriction.is_accurate(whole, self.library.xp.linalg.trace(kernel))
        return prepared, kernel if accurate else None

    @cached_property
    def _kernel(self) -> Array:
        limits.require_factorable(self.rows.size, self.rows)
        prepared = self.whole.prepare(self.whole.reduce(self.library.max_float))
        return row_kernel(prepared.moments, prepared.penalty, _free(prepared))

    def join(self, groups: Sequence[Group], alpha: Array) -> Model:
        """The model of all targets."""
        members, models, *_ = zip(*groups, strict=True)
        model = joined(models, members, alpha=alpha)
        if not self.whole.keep_residuals or model.residuals is not None:
            return model
        rows = Rows(self.rows.X, self.rows.Y)
        return model._replace(residuals=predict(rows, model.centre, model.coef, self.whole.dtype))


def _free(prepared: Prepared) -> Array | None:
    directions = free_directions(prepared.moments, prepared.penalty)
    return None if directions is None else directions.left


def fit_patterns(
    patterns: Patterns, alpha: Array, single: bool, factorized: Mapping[int, Prepared] | None = None
) -> tuple[Model, list[Group]]:
    """At the (a, 1 or k) `alpha`. `factorized` has the patterns that a search has decomposed."""
    whole, groups = patterns.whole, []
    found = {} if factorized else patterns.downdated(_ridges(patterns, alpha, single))
    for i, targets in enumerate(track(patterns.members, "pattern")):
        own, tall = patterns.own(alpha, i, 1), found.get(i)
        if tall is None or tall.coef is None:
            groups.append(fit_pattern(patterns, i, own, single, tall, (factorized or {}).get(i)))
            continue
        sigma2 = None if whole.sigma2 is None else patterns.own(whole.sigma2, i, 0)
        parts = own, tall.coef, tall.moments, whole.penalty
        model = Model(*parts, None, None, sigma2, None, None, None)
        groups.append(Group(targets, model, "cholesky", whole.covariance))
    return patterns.join(groups, alpha), groups


def fit_pattern(
    patterns: Patterns,
    i: int,
    alpha: Array,
    single: bool,
    tall: Downdated | None = None,
    prepared: Prepared | None = None,
) -> Group:
    """At its own (a, 1 or k) `alpha`, from whichever of its moments are already known."""
    library, (problem, count, enough), kernel = patterns.library, patterns.pattern(i), None
    alpha = library.xp.where(enough, alpha, 1.0)
    with patterns.naming(i):
        if library.known(enough) is False:
            prepared = None
        elif prepared is None and (tall or patterns.share_kernel):
            prepared, kernel = patterns.prepare(problem, tall)
        if prepared is None:
            model, solver = fit_model(problem, alpha, single)
        else:
            model, solver = solve_prepared(problem, prepared, alpha, single, kernel)
    if library.known(enough) is not True:
        ok = both_ok(model.ok, library.xp.broadcast_to(enough, (alpha.shape[0], 1)))
        model = model._replace(ok=ok, moments=model.moments._replace(n=count))
    return Group(patterns.members[i], model, solver, problem.covariance)


def _ridges(patterns: Patterns, alpha: Array, single: bool) -> Callable[[int], Array | None]:
    """For a pattern that needs only one Cholesky solve, this gives the diagonal of αF."""
    library, whole = patterns.library, patterns.whole
    penalty, factor = whole.penalty, whole.penalty.factor
    needs_more = whole.covariance.needs_rows or whole.standardize or whole.solver == "svd"
    if not single or needs_more or not penalty.is_plain or penalty.sum_to_zero is not None:
        return lambda _: None
    if library.is_differentiated((alpha, factor, whole.sigma2)):
        return lambda _: None
    factor = library.zeros(patterns.rows.n_features) + 1 if factor is None else factor
    factor = library.xp.concat([library.zeros(1), factor])
    values = np.broadcast_to(library.to_host(alpha)[0], patterns.rows.n_targets).tolist()

    def ridge(i: int) -> Array | None:
        first, *others = {values[j] for j in patterns.members[i]}
        return None if others or first == 0 else first * factor

    return ridge
