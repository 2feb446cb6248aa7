"""A result's axes and plain values. `RidgeResult` adds inference."""

import math
from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any, Concatenate, NamedTuple, ParamSpec, Self, TypeVar

import numpy as np

from .._backend import Array, library_of, tree_map
from ..core.effects.levels import AbsorbedSet
from ..core.factorization.points import intercepts
from ..core.fitting.groups import Members, join, members_of
from ..core.fitting.model import Model, Problem
from ..core.inference import bounded
from ..core.inference.fitted import Inference
from ..core.inference.methods.auto import METHODS, MethodName
from ..core.inference.methods.base import Method, UnsupportedError
from ..core.passes.limits import can_factor, require_memory
from ..core.structures.agreement import r_squared
from ..inputs.arguments.options import choice
from ..inputs.arguments.targets import position, read_targets
from ..inputs.formulas import Formula
from ..inputs.values.header import Header
from ..inputs.values.names import target_axis
from ..inputs.values.parts import Parts
from .record import Record, moved, numeric

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R", bound="Fitted")

MOST_REMEMBERED = 2**24
"""The groups' decompositions are kept while their Gram factors hold no more numbers than this."""


class Layout(NamedTuple):
    """The hashable part of a result."""

    header: Header
    has_alphas: bool
    intercept: bool
    solver: str
    covariance: str
    """How the summary describes it."""
    formula: Formula | None = None
    members: Members = ()
    """The targets of each of the model's groups."""
    labels: tuple[tuple[str, str], ...] = ()
    """The `solver` and the `covariance` of each group, if they differ."""
    bands: Parts | None = None
    absorbed: tuple[AbsorbedSet, ...] = ()
    """The sets of fixed effects."""

    def of_targets(self, numbers: list[int] | tuple[int, ...], group: int | None) -> "Layout":
        """For some targets, without groups, and with the labels of one group if that is given."""
        names = self.header.target_names
        names = names and tuple(names[j] for j in numbers)
        header = self.header._replace(has_targets=True, target_names=names)
        layout = self._replace(header=header, members=(), labels=())
        if group is None or not self.labels:
            return layout
        return layout._replace(solver=self.labels[group][0], covariance=self.labels[group][1])


def target_label(header: Header, j: int) -> str:
    return f"target {header.target_names[j] if header.target_names else j!r}"


def covariance_label(problem: Problem) -> str:
    known = problem.sigma2 is not None and not problem.covariance.needs_rows
    return "known sigma2" if known else problem.covariance.label


def by_target(
    method: Callable[Concatenate[R, P], T], axis: int = 0
) -> Callable[Concatenate[R, P], T]:
    """`numeric`, for a method that needs the factorisation, and so runs on each group of targets.

    `axis` is the target axis of its answer for one fit.
    """

    @wraps(method)
    def run(self: R, /, *args: P.args, **kwargs: P.kwargs) -> T:
        at = axis + self._layout.has_alphas
        return self._across(lambda own: method(own, *args, **kwargs), at)

    return numeric(run)


def by_row_and_target(method: Callable[Concatenate[R, P], T]) -> Callable[Concatenate[R, P], T]:
    return by_target(method, 1)


class Fitted(Record):
    _state: Model
    _layout: Layout
    _LEADING_NDIM = 2

    @property
    def _inference(self) -> Inference:
        if "inference" not in self._cache:
            assert not self._state.groups, "each group of targets has its own inference"
            dtype = self._layout.header.dtype(self._library)
            self._cache["inference"] = Inference(self._state, dtype)
        inference: Inference = self._cache["inference"]
        return inference

    def _named_method(self, name: MethodName) -> Method:
        return METHODS[choice(name, "method", METHODS)]

    def _method(self, name: MethodName) -> Method:
        """The method of that name, if it can test this fit."""
        method = self._named_method(name)
        method.require_support(self._inference)
        return method

    # Groups of targets

    def _group(self, i: int) -> Self:
        """The ordinary result of one group."""
        own: Self | None = self._cache.get(("group", i))
        if own is None:
            groups, layout = self._state.groups, self._layout
            own = type(self)(groups[i], layout.of_targets(layout.members[i], i))
            if len(groups) * math.prod(groups[i].moments.gram_factor.shape) <= MOST_REMEMBERED:
                self._cache["group", i] = own
        return own

    def _groups(self) -> Iterator[Self]:
        count = len(self._state.groups)
        return map(self._group, range(count)) if count else iter([self])

    def _across(self, function: Callable[[Self], T], axis: int) -> T:
        """`function` of each group, joined along its target `axis`. It may return nested tuples."""
        if not self._state.groups:
            return function(self)
        members, k = self._layout.members, self._state.coef.shape[1]

        def of_group(i: int) -> T:
            try:
                return function(self._group(i))
            except UnsupportedError as error:
                whose = target_label(self._layout.header, members[i][0])
                raise UnsupportedError(f"for {whose}, {error}") from None

        first, sizes = of_group(0), list[int]()
        tree_map(lambda x: sizes.append(math.prod(x.shape)), first)
        what, cure = f"this answer for {k:,} targets", "ask for fewer at a time, with target()"
        require_memory(2 * sum(sizes) * k / len(members[0]), self._state, what, cure)
        rest = map(of_group, range(1, len(members)))
        return tree_map(lambda *parts: join(parts, members, axis), first, *rest)

    # Axes

    def _arrange(self, values: Array, at: int | None = None, targets: bool = True) -> Array:
        """Give `values` the user's axes.

        They broadcast to (a, k, ...), or to (quantities, a, k, ...) if `at` says where the
        quantities go: 1 for rows, 2 for features.
        """
        model, layout, xp = self._state, self._layout, self._library.xp
        if at is not None:
            values = xp.moveaxis(values, 0, at)
        target_axis = 2 if at == 1 else 1
        shape, index = list(values.shape), [slice(None)] * values.ndim
        shape[0], shape[target_axis] = model.coef.shape[:2] if targets else (model.coef.shape[0], 1)
        if model.ok is not None:
            values = xp.where(xp.reshape(model.ok, (-1,) + (1,) * (len(shape) - 1)), values, xp.nan)
        if tuple(shape) != tuple(values.shape):
            values = xp.broadcast_to(values, tuple(shape))
        for axis, present in (
            (0, layout.has_alphas),
            (target_axis, layout.header.has_targets and targets),
        ):
            if not present:
                index[axis] = 0  # type: ignore[call-overload]
        return values[tuple(index)]

    def _value(self, values: Array, at: int | None = None) -> Array:
        return self._export(self._arrange(values, at))

    def _n_alphas(self) -> int:
        if not (self._batched or self._layout.has_alphas):
            raise TypeError("this result is a single fit, with no alpha axis; use path for several")
        return int(self._state.alpha.shape[0])

    def __len__(self) -> int:
        return self._n_alphas()

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Self]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index: Any) -> Self:
        """One fit of a path, or for a slice a shorter path."""
        count = self._n_alphas()
        if isinstance(index, slice):
            chosen = np.arange(count)[index]
        elif self._library.is_traced(index):
            chosen = index[None]
        else:
            chosen = np.array([position(index, count, "alphas")])
        if len(chosen) == 0:
            raise IndexError(f"{index} selects none of the {count} alphas")
        if self._batched:
            return self._member(chosen if isinstance(index, slice) else chosen[0])
        with self._library.on_device():
            model = self._state.alphas(self._library.asarray(chosen))
        return type(self)(model, self._layout._replace(has_alphas=isinstance(index, slice)))

    @numeric
    def target(self, index: Any) -> Self:
        """The result for some targets, as if y had been those columns.

        A position or a name gives one target, with no target axis. A list of those, a slice or a
        boolean mask keeps the axis.
        """
        chosen = read_targets(index, target_axis(self._layout.header, self._state.coef.shape[1]))
        model, layout = self._of_targets([chosen] if isinstance(chosen, int) else chosen)
        header = layout.header._replace(response=None)
        if isinstance(chosen, int):
            header = header._replace(has_targets=False, target_names=None)
        return type(self)(model, layout._replace(header=header))

    def _of_targets(self, numbers: list[int]) -> tuple[Model, Layout]:
        model, layout, first = self._state, self._layout, numbers[0]
        run = numbers == [*range(first, first + len(numbers))]
        which = slice(first, first + len(numbers)) if run else self._library.asarray(numbers)
        if not model.groups:
            return self._inference.decomposed_model().targets(which), layout.of_targets(
                numbers, None
            )
        place = self._cache.get("places") or self._cache.setdefault(
            "places", {j: (g, i) for g, own in enumerate(layout.members) for i, j in enumerate(own)}
        )
        members = members_of(np.array([place[j][0] for j in numbers]))
        kept = [place[numbers[own[0]]][0] for own in members]
        groups = tuple(
            self._group(g)._of_targets([place[numbers[j]][1] for j in own])[0]
            for g, own in zip(kept, members, strict=True)
        )
        model = model.targets(which)
        if len(kept) == 1:
            return groups[0]._replace(residuals=model.residuals), layout.of_targets(
                numbers, kept[0]
            )
        labels = layout.labels and tuple(layout.labels[g] for g in kept)
        layout = layout.of_targets(numbers, None)._replace(members=members, labels=labels)
        return model._replace(groups=groups), layout

    def to_backend(self, backend: str) -> Self:
        """A copy in `"numpy"`, `"jax"`, `"torch"` or `"cupy"`, on its GPU if it has one."""
        model = moved(self._portable(), backend, self._layout.header.single_precision)
        # A model from a library without float64 takes it up for its small matrices.
        promoted = library_of(model).promote_floats(model._replace(residuals=None))
        return type(self)(promoted._replace(residuals=model.residuals), self._layout)

    def _with_formula(self, formula: Formula | None) -> Self:
        return type(self)(self._state, self._layout._replace(formula=formula))

    def _portable(self) -> Model:
        """The model with no more of the training rows than it needs."""
        model = self._state
        if model.groups and not self._batched:
            model = model._replace(groups=tuple(own._portable() for own in self._groups()))
        n, p = model.moments.gram_factor.shape[-2:]
        if n <= p or self._batched or not can_factor(p, model):
            return model
        with self._library.scope():
            fit = Inference(model, self._library.max_float) if model.groups else self._inference
            return model._replace(moments=fit.moments())

    # Values

    @property
    @numeric
    def coefficients(self) -> Array:
        """(alphas, targets, features), in the units of the data."""
        return self._value(self._state.coef)

    @property
    @numeric
    def intercept(self) -> Array:
        """(alphas, targets); 0 without `fit_intercept`."""
        return self._value(intercepts(self._state.coef, self._state.centre))

    @property
    @numeric
    def alpha(self) -> Array:
        """The penalty, with a target axis only if each target has its own."""
        alpha = self._state.alpha
        return self._export(self._arrange(alpha, targets=alpha.shape[1] > 1))

    @property
    @by_target
    def edf(self) -> Array:
        """Effective degrees of freedom: tr H, intercept included."""
        return self._value(bounded.statistics(self._inference).edf)

    @property
    @by_target
    def df_residual(self) -> Array:
        """tr (I − H)², which is n minus the rank at α = 0."""
        return self._value(bounded.statistics(self._inference).df_residual)

    @property
    @by_target
    def mse(self) -> Array:
        """The estimated noise variance, RSS / `df_residual`. NaN at exact interpolation."""
        return self._value(bounded.statistics(self._inference).mse)

    @property
    @by_target
    def r_squared(self) -> Array:
        """1 − RSS over the sum of squares about the mean, with or without an intercept."""
        return self._value(self._inference.r_squared())

    @property
    @by_target
    def r_squared_within(self) -> Array:
        """The R² of what the fixed effects leave of y. Without any, it is `r_squared`."""
        moments, fit = self._state.moments, self._inference
        if moments.absorbed is None:
            return self._value(fit.r_squared())
        within = moments.rss + self._library.column_dots(moments.rhs, moments.rhs)
        return self._value(r_squared(fit.statistics().rss, within, moments.total_squares))

    @property
    @by_target
    def r_squared_adj(self) -> Array:
        """1 − (1 − R²)(n − 1) / `df_residual`."""
        library, df = self._library, bounded.statistics(self._inference).df_residual
        _, total, squares = self._state.moments.decays()
        ratio = (total - squares / total) / library.xp.where(df > 0, df, np.nan)
        return self._value(1 - (1 - self._inference.r_squared()) * ratio)

    @property
    @numeric
    def residuals(self) -> Array:
        """(rows, targets): y minus the fitted values, unweighted. See `keep_residuals`."""
        if self._state.residuals is None:
            raise AttributeError(
                "this result keeps no residuals: by default only one fit of up to 16 targets "
                "held in memory does, and no saved file; pass keep_residuals=True to the fit and "
                "residuals=True to save, or compute y - result.predict(X)"
            )
        return self._value(self._state.residuals, 1)

    @property
    @numeric
    def ok(self) -> Array:
        """False where traced code met bad values, could not raise, and gave NaN instead."""
        library, ok = self._library, self._state.ok
        ok = library.zeros(self._state.alpha.shape[0], 1) == 0 if ok is None else ok
        return library.expose(ok[:, 0] if self._layout.has_alphas else ok[0, 0])

    @property
    def n_samples(self) -> Any:
        """Rows of positive weight; for each target, if they were fitted to different rows."""
        model = self._state
        if model.mean_gaps is not None:
            counts = [x.moments.n[..., None] for x in model.groups]
            wide = self._library.xp.broadcast_to
            counts = [
                wide(n, (*n.shape[:-1], len(own)))
                for n, own in zip(counts, self._layout.members, strict=True)
            ]
            with self._library.on_device():
                return join(counts, self._layout.members, -1)
        n = model.moments.n
        return n if n.ndim or self._library.is_traced(n) else int(n)

    @property
    def n_features(self) -> int:
        return int(self._state.coef.shape[-1])

    @property
    def fit_intercept(self) -> bool:
        return self._layout.intercept

    @property
    def solver(self) -> str:
        """The solver that ran: `"cholesky"`, `"svd"` or `"cg"`."""
        return self._layout.solver

    @property
    def feature_names(self) -> tuple[str, ...]:
        """A data frame's column names, or x0, x1 and so on."""
        return self._layout.header.names or tuple(f"x{j}" for j in range(self.n_features))
