"""Objects as JSON and arrays.

A JSON object is `{"type": name, "value": ...}`, and only the types named here are ever built. Their
field names are part of the format: renaming one calls for a new format and a migration.
"""

import inspect
from collections.abc import Mapping
from dataclasses import asdict
from importlib.util import find_spec
from typing import Any

import numpy as np

from .._backend import NUMPY, Sparse, find_library
from ..core.covariance.base import Meat, Sandwich
from ..core.fitting.model import Model
from ..core.passes.centring import Centre
from ..core.selection.search import Search
from ..core.structures.moments import FactoredMoments
from ..core.structures.penalty import Penalty
from ..core.structures.spectrum import Basis, Spectrum
from ..inputs.formulas import Formula
from ..inputs.formulas.terms import read_tokens
from ..inputs.values.header import Header
from ..results.fitted import Layout
from ..results.moments import Moments, MomentsLayout
from ..results.record import Record
from ..results.result import RidgeResult
from ..results.selection import Selection, SelectionLayout
from ..training import Training
from .formulas import read_stored

TUPLES: dict[str, Any] = {
    "basis": Basis,
    "centre": Centre,
    "header": Header,
    "layout": Layout,
    "model": Model,
    "moments_layout": MomentsLayout,
    "penalty": Penalty,
    "reduced": FactoredMoments,
    "sandwich": Sandwich,
    "scores": Search,
    "meat": Meat,
    "selection_layout": SelectionLayout,
    "spectrum": Spectrum,
}
RECORDS: dict[str, Any] = {"moments": Moments, "result": RidgeResult, "selection": Selection}
NAMES = {kind: name for name, kind in (TUPLES | RECORDS).items()}
GRADIENT_FIELDS = ("d_xty", "tangents")
ESTIMATORS = ("Ridge", "RidgeCV")
SPLITTERS = {"KFold", "LeaveOneOut", "LeavePOut", "RepeatedKFold", "ShuffleSplit"}
SPLITTERS |= {"GroupKFold", "GroupShuffleSplit", "LeaveOneGroupOut", "LeavePGroupsOut"}
SPLITTERS |= {"RepeatedStratifiedKFold", "StratifiedGroupKFold", "StratifiedKFold"}
SPLITTERS |= {"PredefinedSplit", "StratifiedShuffleSplit", "TimeSeriesSplit"}


def portable(model: Any) -> Any:
    """The object on the host."""
    estimator = type(model).__module__ == "ridge_xp.estimators"
    if not estimator and type(model) not in RECORDS.values():
        raise TypeError(
            f"model is a {type(model).__name__}; save takes a fitted Ridge or RidgeCV, "
            "a RidgeResult, a Selection or Moments"
        )
    return model.to_backend("numpy")


class Encoder:
    def __init__(self) -> None:
        self.arrays: dict[str, Any] = {}
        self.seen: dict[int, tuple[str, Any]] = {}

    def __call__(self, value: Any) -> Any:
        if value is None or type(value) in (bool, int, float, str):
            return value
        if isinstance(value, list):
            return [self(item) for item in value]
        kind, content = self._describe(value)
        return {"type": kind, "value": content}

    def _fields(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self(x) for name, x in fields.items() if name not in GRADIENT_FIELDS}

    def _array(self, array: Any) -> str:
        # The array is kept with its name, so that its id is not used again.
        name = self.seen.setdefault(id(array), (f"array{len(self.seen)}", array))[0]
        self.arrays[name] = array
        return name

    def _describe(self, value: Any) -> tuple[str, Any]:
        kind, module = type(value), type(value).__module__
        if isinstance(value, Record):
            return NAMES[kind], self([value._state, value._layout])
        if kind in NAMES:
            return NAMES[kind], self._fields(value._asdict())
        if isinstance(value, Sparse):
            csr = value.csr
            return "sparse", self(
                [(csr.data, csr.indices, csr.indptr), csr.shape, value.left, value.right]
            )
        if isinstance(value, Formula):
            return "formula", self._fields(asdict(value))
        if isinstance(value, Training):
            return "training", self([value.outcome, value.moments, value.options, value.formula])
        if module == "ridge_xp.estimators":
            return kind.__name__, self([value.get_params(deep=False), value._training])
        if module == "sklearn.model_selection._split" and kind.__name__ in SPLITTERS:
            return "splitter", self([kind.__name__, _splitter_arguments(value)])
        if isinstance(value, tuple | range):
            return "tuple", self(list(value))
        if hasattr(value, "keys"):
            return "dict", [self(list(pair)) for pair in dict(value).items()]
        library = find_library(value)
        array = library.to_host(value) if library else np.asarray(value)
        if array.dtype.kind != "O":
            return "scalar" if isinstance(value, np.generic) else "array", self._array(array)
        raise TypeError(
            f"the model holds a {kind.__name__}, which cannot be stored without pickle; reset that "
            "option with set_params, or save model.result_ instead"
        )


def _splitter_arguments(splitter: Any) -> dict[str, Any]:
    known = vars(splitter) | getattr(splitter, "cvargs", {})
    return {name: known[name] for name in inspect.signature(type(splitter)).parameters}


class Decoder:
    def __init__(self, archive: Any) -> None:
        self.archive, self.arrays = archive, dict[str, Any]()

    def __call__(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self(item) for item in node]
        if not isinstance(node, dict):
            return node
        kind, value = node["type"], node["value"]
        if kind in ("array", "scalar"):
            if value not in self.arrays:
                self.arrays[value] = self.archive[value]
            return self.arrays[value] if kind == "array" else self.arrays[value][()]
        if kind in TUPLES or kind == "formula":
            fields = {name: self(x) for name, x in value.items()}
            if "root" in fields:
                fields["gram_factor"] = fields.pop("root")
            if kind == "sandwich" and not isinstance(fields["ridge"], Meat):
                fields |= {name: Meat(fields[name]) for name in ("ridge", "least_squares")}
            return TUPLES[kind](**fields) if kind in TUPLES else read_stored(fields)
        return _build(kind, self(value))


def _build(kind: str, parts: list[Any]) -> Any:
    if kind in ESTIMATORS:
        from .. import estimators

        options, training = parts
        if options["backend"] in ("cupy", "jax", "torch") and not find_spec(options["backend"]):
            options["backend"] = "auto"
        if options.setdefault("formula", training.formula and training.formula.text) is not None:
            read_tokens(options["formula"])
        model = getattr(estimators, kind)(**options)
        model._training = training
        return model
    if kind == "splitter":
        from sklearn import model_selection

        if parts[0] not in SPLITTERS:
            raise TypeError(f"{parts[0]} is not a splitter")
        return getattr(model_selection, parts[0])(**parts[1])
    if kind == "sparse":
        matrix = NUMPY.csr_matrix(*parts[:2])
        matrix.check_format()  # Compiled code trusts the indices.
        return Sparse(matrix, *parts[2:])
    if kind in ("tuple", "dict"):
        return tuple(parts) if kind == "tuple" else dict(parts)
    return (Training if kind == "training" else RECORDS[kind])(*parts)
