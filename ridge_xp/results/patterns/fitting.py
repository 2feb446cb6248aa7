"""Fits targets that lack different rows: one group for each pattern of rows.

A group is an ordinary problem, in which the rows that it lacks have weight 0.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from ..._backend import Array, library_of, load, track
from ...core.accuracy import both_ok
from ...core.factorization.points import predict
from ...core.fitting.groups import joined
from ...core.fitting.model import Model, Problem, Solver
from ...core.fitting.solving import fit_model, solve_prepared
from ...core.moments.patterns import Downdated, can_downdate, downdated
from ...core.passes.limits import require_memory
from ...core.passes.rows import Rows
from ...core.structures.moments import Reduction
from ...inputs.arguments.options import make_problem
from ...inputs.rows.data import Data
from ...inputs.rows.missing import of_targets, present_weights
from ...inputs.rows.options import LABEL_OPTIONS, Options
from ..layout import Layout, covariance_label, target_label

FEWEST_ROWS = 2
"""A target with fewer is not fitted, and all its answers are NaN."""


class Group(NamedTuple):
    data: Data
    options: Options
    problem: Problem
    n_samples: Array
    has_enough: Array
    """If its rows are too few, it is given all rows, which keeps its numbers finite."""


class Patterns:
    """The groups of some data. `problem` is that of all targets, which checks the options."""

    def __init__(self, data: Data, options: Options, problem: Problem) -> None:
        self.data = data._replace(rows=data.rows._replace(Y=load(data.rows.response)))
        self.options, self.problem, self.members = options, problem, data.members
        self.library = library_of(data.rows)
        self.require_room(1)

    def require_room(self, matrices: int) -> None:
        rows, count = self.data.rows, len(self.members)
        what = f"keeping a factorisation for each of {count:,} patterns of missing targets"
        size = matrices * count * min(rows.X.shape) * rows.entries
        require_memory(size, rows, what, "fit fewer targets at a time")

    def own(self, values: Array, i: int, axis: int) -> Array:
        """A group's part of an array whose `axis` has one entry, or one for each target."""
        if values.shape[axis] == 1:
            return values
        return self.library.xp.take(values, self.library.asarray(self.members[i]), axis=axis)

    def group(self, i: int, path_length: int | None = None) -> Group:
        library, whole, rows = self.library, self.problem, self.data.rows
        xp, weight = library.xp, present_weights(self.data, self.members[i][0])
        assert weight is not None
        count = xp.count_nonzero(weight)
        enough, sigma2, mean = count >= FEWEST_ROWS, whole.sigma2, whole.penalty.mean
        options = self.options._replace(
            sigma2=None if sigma2 is None else self.own(sigma2, i, 0),
            prior_mean=None if mean is None else self.own(mean, i, 0),
            keep_residuals=whole.keep_residuals,
        )
        if library.known(enough) is not True:
            weight = xp.where(enough, weight, 1.0 if rows.weight is None else rows.weight)
        data = of_targets(self.data, self.members[i], weight)
        if library.known(enough) is False:
            plain = dict.fromkeys((*LABEL_OPTIONS, "max_lag", "error_cov"))
            options = options._replace(cov_type="classic", solver="svd", **plain)
        with self.naming(i):
            return Group(data, options, make_problem(data, options, path_length), count, enough)

    @contextmanager
    def naming(self, i: int) -> Iterator[None]:
        """Say which target an error is about."""
        try:
            yield
        except ValueError as error:
            whose = target_label(self.data.header, self.members[i][0])
            raise ValueError(f"on the rows of {whose}, {error}; or leave it out") from error

    def downdated(
        self, ridge: Callable[[int], Array | None] = lambda _: None
    ) -> dict[int, Downdated]:
        rows, problem, left_out = self.data.rows, self.problem, self.data.left_out
        hidden = self.library.is_traced(left_out)
        if hidden or problem.solver == "cg" or not can_downdate(rows, len(self.members)):
            return {}
        absent = np.ascontiguousarray(library_of(left_out).to_host(left_out).T)
        return downdated(rows, absent, self.members, problem.intercept, ridge)

    def fit(self, alpha: Array, layout: Layout) -> tuple[Model, Layout]:
        """The model at the (a, 1 or k) `alpha`, and `layout` with its groups and its solver."""
        length, whole = alpha.shape[0] if layout.has_alphas else None, self.problem
        fits = dict[int, tuple[Model, Solver, str]]()
        for i, found in self.downdated(self._ridges(alpha, length)).items():
            own = self.own(alpha, i, 1)
            if found.coef is not None:
                sigma2 = None if whole.sigma2 is None else self.own(whole.sigma2, i, 0)
                parts = own, found.coef, found.moments, whole.penalty
                model = Model(*parts, None, None, sigma2, None, None, None)
                fits[i] = model, "cholesky", layout.covariance
                continue
            problem = self.group(i, length).problem
            with self.naming(i):
                prepared = problem.prepare(Reduction(found.moments, None, None))
                model, solver = solve_prepared(problem, prepared, own, length is None)
            fits[i] = model, solver, covariance_label(problem)
        for i in track([i for i in range(len(self.members)) if i not in fits], "pattern"):
            fits[i] = self._from_rows(i, self.own(alpha, i, 1), length)
        models, solvers, covariances = zip(*(fits[i] for i in sorted(fits)), strict=True)
        model = joined(models, self.members, alpha=alpha)
        if whole.keep_residuals and model.residuals is None:
            rows = Rows(*self.data.rows[:2])
            model = model._replace(residuals=predict(rows, model.centre, model.coef, whole.dtype))
        labels, solver = (
            tuple(zip(solvers, covariances, strict=True)),
            max(solvers, key=solvers.count),
        )
        return model, layout._replace(solver=solver, members=self.members, labels=labels)

    def _ridges(self, alpha: Array, length: int | None) -> Callable[[int], Array | None]:
        """For a group that needs only one Cholesky solve, this gives the diagonal of αF."""
        library, whole, (factor, _, *rest) = self.library, self.problem, self.problem.penalty
        needs_more = whole.covariance.needs_rows or whole.standardize or whole.solver == "svd"
        if length or needs_more or any(x is not None for x in rest):
            return lambda _: None
        if library.is_differentiated((alpha, factor, whole.sigma2)):
            return lambda _: None
        factor = library.zeros(self.data.rows.n_features) + 1 if factor is None else factor
        factor = library.xp.concat([library.zeros(1), factor])
        values = np.broadcast_to(library.to_host(alpha)[0], self.data.rows.n_targets).tolist()

        def ridge(i: int) -> Array | None:
            first, *others = {values[j] for j in self.members[i]}
            return None if others or first == 0 else first * factor

        return ridge

    def _from_rows(self, i: int, alpha: Array, length: int | None) -> tuple[Model, Solver, str]:
        xp, (_, _, problem, count, enough) = self.library.xp, self.group(i, length)
        with self.naming(i):
            model, solver = fit_model(problem, xp.where(enough, alpha, 1.0), length is None)
        if self.library.known(enough) is not True:
            ok = both_ok(model.ok, xp.broadcast_to(enough, (alpha.shape[0], 1)))
            model = model._replace(ok=ok, moments=model.moments._replace(n=count))
        return model, solver, covariance_label(problem)
