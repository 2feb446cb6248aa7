"""The alpha and target axes of a result: arranging values on them, and indexing by them."""

import math
from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import numpy as np

from .._backend import Array, DType, library_of, tree_map
from ..core.fitting.groups import join_some, members_of
from ..core.fitting.model import Model
from ..core.inference.fitted import Inference
from ..core.inference.methods.auto import METHODS, MethodName
from ..core.inference.methods.base import Method, UnsupportedError
from ..core.passes.limits import can_factor, require_memory
from ..inputs.arguments.options import choice
from ..inputs.arguments.targets import position, read_targets
from ..inputs.formulas import Formula
from ..inputs.values.names import target_axis
from .layout import Layout
from .record import Record, moved, numeric

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R", bound="Axes")

MOST_REMEMBERED = 2**24
"""The groups' decompositions are kept while their Gram factors hold no more numbers than this."""


def by_target(
    method: Callable[Concatenate[R, P], T], axis: int = 0
) -> Callable[Concatenate[R, P], T]:
    """`numeric`, for a method that needs the factorisation, and so runs on each group of targets.

    `axis` is the target axis of its answer for one fit.
    """

    @wraps(method)
    def run(self: R, /, *args: P.args, **kwargs: P.kwargs) -> T:
        if not self._state.groups:
            return method(self, *args, **kwargs)
        at = axis + self._layout.has_alphas
        return self._across(lambda own: method(own, *args, **kwargs), at)

    return numeric(run)


def by_row_and_target(method: Callable[Concatenate[R, P], T]) -> Callable[Concatenate[R, P], T]:
    return by_target(method, 1)


class Axes(Record):
    """A model and its layout. Its targets may fall into groups, each an ordinary result."""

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
        """`function` of each group, joined along its target `axis`. It may return nested tuples.

        A group whose rows cannot support it has NaN. That is an error if it leaves no answer.
        """
        if not self._state.groups:
            return function(self)
        layout, k = self._layout, self._state.coef.shape[1]
        groups, found, refusals = self._state.groups, dict[int, T](), dict[int, str]()
        for i, targets in enumerate(layout.members):
            try:
                found[i] = function(self._group(i))
            except UnsupportedError as error:
                refusals[i] = f"for {layout.header.target_label(targets[0])}, {error}"
                continue
            if len(found) == 1:
                self._require_room(found[i], k / len(targets))
        if refusals and all(groups[i].has_failed for i in found):
            raise UnsupportedError(refusals[min(refusals, key=lambda i: groups[i].has_failed)])
        members = tuple(layout.members[i] for i in found)
        return tree_map(lambda *parts: join_some(parts, members, k, axis), *found.values())

    def _require_room(self, answer: object, times: float) -> None:
        k, sizes = self._state.coef.shape[1], list[int]()
        tree_map(lambda x: sizes.append(math.prod(x.shape)), answer)
        what, cure = f"this answer for {k:,} targets", "ask for fewer at a time, with target()"
        require_memory(2 * sum(sizes) * times, self._state, what, cure)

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

    def _answer(self, values: Array, at: int | None = None, dtype: DType = None) -> Array:
        """A new array, which the caller may change."""
        values = self._arrange(values, at)
        library = self._library
        return library.release(library.cast(values, dtype or self._layout.header.dtype(library)))

    @property
    def _is_sequence(self) -> bool:
        """Whether `result[i]` is a result: it is a path, or a batch from `jax.vmap`."""
        return self._batched or self._layout.has_alphas

    def __len__(self) -> int:
        if not self._is_sequence:
            raise TypeError("this result is a single fit, with no alpha axis; use path for several")
        return int(self._state.alpha.shape[0])

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Self]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index: Any) -> Self:
        """One fit of a path, or for a slice a shorter path."""
        count = len(self)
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
