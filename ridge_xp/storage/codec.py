"""Objects as JSON and arrays.

A JSON object is `{"type": name, "value": ...}`, and only the types named here and in the schema
are ever built.
"""

import inspect
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np

from .._backend import HostArray, find_library
from ..inputs.formulas import Formula
from ..inputs.formulas.terms import read_tokens
from ..results.moments import Moments
from .formulas import require_allowed
from .schema import ESTIMATORS, NOT_STORED, SCHEMA, SPLITTERS, StoredEstimator, StoredMoments
from .withheld import Withheld

TYPES = {entry.name: kind for kind, entry in SCHEMA.items()}


def is_estimator(value: object) -> bool:
    """Decided by name, so that scikit-learn need not be imported."""
    return type(value).__module__.startswith("ridge_xp.estimators.")


def as_stored(value: Any) -> Any:
    """What the schema describes in place of an estimator or `Moments`. Others stay as they are."""
    if isinstance(value, Moments):
        return StoredMoments(*value._state, value._layout)
    if is_estimator(value):
        return StoredEstimator(type(value).__name__, value.get_params(deep=False), value._training)
    return value


class Encoder:
    """From an object to JSON values. The arrays that they name collect in `arrays`."""

    def __init__(self) -> None:
        self.arrays: dict[str, HostArray] = {}
        self._names: dict[int, str] = {}

    def __call__(self, value: object) -> object:
        if value is None or type(value) in (bool, int, float, str):
            return value
        if isinstance(value, list):
            return [self(item) for item in value]
        kind, content = self._describe(as_stored(value))
        return {"type": kind, "value": content}

    def _describe(self, value: Any) -> tuple[str, object]:
        kind = type(value)
        if kind in SCHEMA:
            fields = SCHEMA[kind].attributes.items()
            return SCHEMA[kind].name, {key: self(getattr(value, name)) for key, name in fields}
        if kind is Withheld:
            return "withheld", value.shape[1]
        if kind.__module__ == "sklearn.model_selection._split" and kind.__name__ in SPLITTERS:
            known = vars(value) | getattr(value, "cvargs", {})
            arguments = {name: known[name] for name in inspect.signature(kind).parameters}
            return "splitter", self([kind.__name__, arguments])
        if kind is range:
            return "range", [value.start, value.stop, value.step]
        if kind is slice:
            return "slice", self([value.start, value.stop, value.step])
        if isinstance(value, tuple):
            return "tuple", self(list(value))
        if hasattr(value, "keys"):
            return "dict", [self(list(pair)) for pair in dict(value).items()]
        library = find_library(value)
        array = np.asarray(library.to_host(value) if library else value)
        if array.dtype.kind in "OT" and array.ndim == 1 and {*map(type, array)} <= {int, str}:
            return "labels", array.tolist()
        if array.dtype.kind == "O":
            raise TypeError(
                f"the model holds a {kind.__name__}, which cannot be stored without pickle; reset "
                "that option with set_params, or save model.result_ instead"
            )
        name = self._names.setdefault(id(array), f"array{len(self.arrays)}")
        self.arrays[name] = array
        return "scalar" if isinstance(value, np.generic) else "array", name


class Decoder:
    """From JSON values to an object. `read` gives the array of a name, and `build` the object of a
    node in the file's format."""

    def __init__(self, read: Callable[[str], HostArray], build: Callable[[str, Any], Any]) -> None:
        self.read, self.build = read, build

    def __call__(self, node: object) -> Any:
        if isinstance(node, list):
            return [self(item) for item in node]
        if not isinstance(node, dict):
            return node
        kind, value = node["type"], node["value"]
        if kind in ("array", "scalar"):
            return self.read(value) if kind == "array" else self.read(value)[()]
        value = {key: self(x) for key, x in value.items()} if type(value) is dict else self(value)
        return self.build(kind, value)


def build(name: str, value: Any) -> Any:
    """The object of a node, from its type's name and its decoded value."""
    if name not in TYPES:
        return _OTHERS[name](value)
    kind = TYPES[name]
    # A record keeps the argument `state` as `_state`.
    fields = {SCHEMA[kind].attributes[key].lstrip("_"): x for key, x in value.items()}
    built = kind(**fields, **dict.fromkeys(NOT_STORED.get(kind, ())))
    if isinstance(built, Formula):
        require_allowed(built)
    if isinstance(built, StoredMoments):
        return Moments((built.stack, built.ok), built.layout)
    return _estimator(*built) if isinstance(built, StoredEstimator) else built


def _estimator(name: str, options: dict[str, Any], training: object) -> object:
    from .. import estimators

    if name not in ESTIMATORS:
        raise TypeError(f"{name} is not an estimator")
    model = getattr(estimators, name)(**options)
    if model.backend in ("cupy", "jax", "torch") and not find_spec(model.backend):
        model.backend = "auto"
    if options.get("formula") is not None:
        read_tokens(model.formula)
    model._training = training
    return model


def _splitter(parts: list[Any]) -> object:
    from sklearn import model_selection

    name, arguments = parts
    if name not in SPLITTERS:
        raise TypeError(f"{name} is not a splitter")
    return getattr(model_selection, name)(**arguments)


_OTHERS: dict[str, Callable[[Any], object]] = {
    "dict": dict,
    "labels": lambda labels: np.fromiter(labels, object),
    "range": lambda ends: range(*ends),
    "slice": lambda ends: slice(*ends),
    "splitter": _splitter,
    "tuple": tuple,
    "withheld": Withheld,
}
