"""Whether a value from a file has the type that its field is annotated with."""

from functools import cache
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from .._backend import Array, Sparse
from ..training import Training
from .codec import as_stored


def conforms(value: Any, annotation: Any) -> bool:
    kind, parts = get_origin(annotation) or annotation, get_args(annotation)
    if kind is Any:
        return True
    if kind in (Union, UnionType):
        return any(conforms(value, part) for part in parts)
    if kind is Literal:
        return isinstance(value, str) and value in parts
    if kind is Array:
        return isinstance(value, np.ndarray | np.generic | Sparse)
    if not (isinstance(value, kind) or isinstance(as_stored(value), kind)):
        return kind is float and isinstance(value, int)
    if kind is dict:
        return conforms([*value.items()], list[tuple[parts]])  # type: ignore[valid-type]
    if kind is list or ... in parts:
        return all(conforms(x, parts[0]) for x in value)
    return not parts or (len(value) == len(parts) and all(map(conforms, value, parts)))


@cache
def annotations_of(kind: type) -> dict[str, Any]:
    return get_type_hints(Training.__init__ if kind is Training else kind)
