"""What all results share: immutability, pickling, and passing through JAX transformations."""

from collections.abc import Callable
from functools import cached_property, wraps
from typing import Any, Concatenate, NoReturn, ParamSpec, Self, TypeVar

from .._backend import (
    Array,
    Library,
    Sparse,
    first_leaf,
    library_named,
    library_of,
    map_batch,
    register_pytree,
    tree_map,
)
from ..inputs.values.tracing import require_float_type

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R", bound="Record")


class Record:
    """Nested tuples of arrays, a hashable layout, and a cache that belongs to neither."""

    _state: Any
    _layout: Any
    _cache: dict[Any, Any]
    _LEADING_NDIM: int
    """Of the first array in the state. More than that means that `jax.vmap` returned the record."""

    def __init__(self, state: Any, layout: Any) -> None:
        self.__dict__.update(_state=state, _layout=layout, _cache={})
        register_pytree(type(self))

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} is immutable; fit again to change {name}")

    def __delattr__(self, name: str) -> NoReturn:
        self.__setattr__(name, None)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._library.stop_gradient(self._state), self._layout)

    def _flatten(self) -> tuple[tuple[Any], Any]:
        return (self._state,), self._layout

    @classmethod
    def _unflatten(cls, layout: Any, children: Any) -> Self:
        return cls(children[0], layout)

    @cached_property
    def _library(self) -> Library:
        return library_of(self._state)

    @property
    def _batched(self) -> bool:
        return bool(first_leaf(self._state).ndim > self._LEADING_NDIM)

    @property
    def _is_concrete(self) -> bool:
        """Whether it is one record whose values can be read: neither a batch nor traced."""
        return not (self._batched or self._library.is_traced(self._state))

    def _member(self, index: Any) -> Self:
        return type(self)(tree_map(lambda x: x[index], self._state), self._layout)

    def _moved(self, state: Any, backend: str) -> Self:
        """A record of `state` in another library, in the widest float that it has."""
        state = moved(state, backend, self._layout.header.single_precision)
        return type(self)(library_of(state).promote_floats(state), self._layout)

    def _target_axis_as_given(self, values: Array, axis: int) -> Array:
        """`values` without their `axis` of targets, if y had none."""
        if self._layout.header.has_targets:
            return values
        return values[(slice(None),) * (axis % values.ndim) + (0, ...)]

    def _export(self, values: Array) -> Array:
        """Give an array to the caller, in the data's float type."""
        library = self._library
        return library.expose(library.cast(values, self._layout.header.dtype(library)))


def moved(state: T, backend: str, single_precision: bool) -> T:
    """The arrays of `state` in another library."""
    source, target = library_of(state), library_named(backend)
    require_float_type(not single_precision, target, "the model")

    if source.name == target.name and source.is_differentiated(state):
        return tree_map(target.asarray, state)
    copies: dict[int, Array] = {}

    def move(x: Array) -> Array:
        # An array that the state holds twice, as it does wide rows, is still stored once.
        if id(x) not in copies:
            copies[id(x)] = (
                x.moved(target)
                if isinstance(x, Sparse)
                else target.asarray(source.to_host(x).copy())
            )
        return copies[id(x)]

    return tree_map(move, state)


def numeric(method: Callable[Concatenate[R, P], T]) -> Callable[Concatenate[R, P], T]:
    """Run a method at full precision, and on each member of a record that `jax.vmap` returned."""

    @wraps(method)
    def run(self: R, /, *args: P.args, **kwargs: P.kwargs) -> T:
        if self._batched:
            value: T = map_batch(lambda member: run(member, *args, **kwargs), self)
            return value
        with self._library.scope():
            return method(self, *args, **kwargs)

    return run
