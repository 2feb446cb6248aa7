"""Ways to give a value a tangent that its own computation would not."""

from collections.abc import Callable

from ..._backend import Array, library_of


def plus_tangent(
    value: Array, d: Array | None, linear: Callable[..., Array], *args: object
) -> Array:
    """`value + linear(d, *args)`, where d is zero in value, so only differentiation pays for it."""
    return value if d is None else library_of(value).add_tangent(value, linear, d, *args)


def with_tangent_of(value: Array, approximation: Array) -> Array:
    """A constant `value`, with the derivative of a less accurate formula for the same thing."""
    library = library_of(value)
    if not library.is_differentiated(approximation):
        return value
    return value + (approximation - library.stop_gradient(approximation))


def undefined_where(value: Array, argument: Array, condition: Array) -> Array:
    """`value`, whose derivative by `argument` is NaN if the scalar `condition` holds."""
    return library_of(value).add_tangent(value, _nan_if, argument, condition, value)


def _nan_if(argument: Array, condition: Array, like: Array) -> Array:
    xp = library_of(argument).xp
    return xp.zeros_like(like) + xp.sum(argument) * xp.where(condition, xp.nan, 0.0)
