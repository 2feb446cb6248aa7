"""Ways to give a value a tangent that its own computation would not."""

from collections.abc import Callable

from ..._backend import Array, library_of


def plus_tangent(
    value: Array, d: Array | None, linear: Callable[..., Array], *args: object
) -> Array:
    """`value + linear(d, *args)`, where d is zero in value, so only differentiation pays for it."""
    return value if d is None else library_of(value).add_tangent(value, linear, d, *args)


def carrier(beside: Array, *shape: int) -> Array:
    """Zeros for a tangent, which `vmap` maps over whenever it maps over `beside`.

    JAX cannot give a tangent that differs between members to a value that they share.
    """
    library = library_of(beside)
    return library.zeros(*shape) + library.xp.sum(beside[:0, ...])


def with_tangent_of(value: Array, approximation: Array) -> Array:
    """A constant `value`, with the derivative of a less accurate formula for the same thing."""
    library = library_of(value)
    if not library.is_differentiated(approximation):
        return value
    return value + (approximation - library.stop_gradient(approximation))


def undefined_where(value: Array, argument: Array, condition: Array, reason: str) -> Array:
    """`value`, whose derivative by `argument` is refused, or NaN under tracing, if `condition`."""
    return library_of(value).add_tangent(value, _nan_if, argument, condition, value, reason)


def _nan_if(argument: Array, condition: Array, like: Array, reason: str) -> Array:
    library = library_of(like)
    if library.known(condition):
        raise NotImplementedError(reason)
    xp = library.xp
    return xp.zeros_like(like) + xp.sum(argument) * xp.where(condition, xp.nan, 0.0)
