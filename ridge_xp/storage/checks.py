"""The check that an object from a file is whole: its types, its shapes and its indices agree."""

from itertools import chain
from typing import Any

import numpy as np

from .._backend import Array, Sparse
from ..core.fitting.model import Model
from ..core.kernel_ridge.fitting import KernelModel
from ..core.structures.moments import FactoredMoments
from ..results.many import ManyFits
from ..results.result import RidgeResult
from ..results.selection import Selection
from .annotations import annotations_of, conforms
from .codec import as_stored
from .rules import rules
from .schema import SCHEMA, StoredEstimator, StoredMoments

DTYPES = {"bool": np.bool, "int": np.integer, "float": np.floating, "label": np.generic}


def require_consistent(model: object) -> None:
    _require(
        model, RidgeResult | Selection | ManyFits | StoredMoments | StoredEstimator, "the object"
    )
    _Sizes().check(model)


def _require(value: object, annotation: Any, name: str) -> None:
    if not conforms(value, annotation):
        raise TypeError(f"{name} has the wrong type")


class _Sizes:
    """The length that each letter of the schema's shapes stands for, as first met."""

    def __init__(self) -> None:
        self.lengths = {"1": 1}
        self.batch: tuple[int, ...] | None = None
        """The leading axes of every array, if `jax.vmap` returned the object."""
        self.group_sizes: list[int] = []

    def check(self, value: Any) -> None:
        value = as_stored(value)
        if type(value) not in SCHEMA:
            for item in value if type(value) is tuple else ():
                self.check(item)
            return
        if isinstance(value, FactoredMoments):
            self.lengths.pop("m", None)
        kind: type = type(value)
        entry, annotations = SCHEMA[kind], annotations_of(kind)
        for key, attribute in entry.attributes.items():
            field, name = getattr(value, attribute), f"{entry.name}.{key}"
            _require(field, annotations[attribute], name)
            if kind is Model and key == "groups":
                self.group_sizes = [self._of_group(group) for group in field]
            elif kind is Model and attribute == "submodels":
                effects = None if value.effects is None else value.effects[..., :1, :1]
                for own in chain(*field):  # Only the whole model keeps the fixed effects.
                    self._of_group(own._replace(effects=effects), a=1, k=1)
            elif kind is KernelModel and key == "moments":
                own = _Sizes()  # Their features are the Nyström features.
                own.lengths |= {"k": self.lengths["k"], "p": self.lengths.get("r", 0)}
                own.check(field)
            elif not conforms(field, Array):
                self.check(field)
            elif not self._fits(field, entry.shapes[key], key in ("gram_factor", "span")):
                raise ValueError(f"{name} has shape {field.shape} and type {field.dtype}")
        if not all(rules(value, self.lengths, self.group_sizes)):
            raise ValueError(f"the fields of {entry.name} do not fit the rest")

    def _of_group(self, group: Model, **lengths: int) -> int:
        """Check a group, which shares only the alphas and the features, and count its targets."""
        own = _Sizes()
        own.lengths, own.batch = {x: self.lengths[x] for x in "1ap"} | lengths, self.batch
        own.check(group)
        return 0 if group.groups else own.lengths["k"]

    def _fits(self, array: Array, shapes: str, may_be_sparse: bool) -> bool:
        options = [text.replace("()", "").split() for text in shapes.split(" or ")]
        ndim = array.ndim - len(self.batch or ())
        shape = next((x for x in options if len(x) == ndim), options[0])
        kind, *axes = shape if shape and shape[0] in DTYPES else ["float", *shape]
        if not np.issubdtype(array.dtype, DTYPES[kind]):
            return False
        if kind == "float" and array.dtype not in (np.float32, np.float64):
            return False
        if isinstance(array, Sparse) and not (may_be_sparse and _has_matching_sides(array)):
            return False
        if self.batch is None:
            self.batch = array.shape[: max(array.ndim - len(axes), 0)]
        if array.ndim != len(self.batch) + len(axes):
            return False
        expected = [*self.batch]
        for axis, length in zip(axes, array.shape[len(self.batch) :], strict=True):
            free = axis == "_" or (axis.endswith("|1") and length == 1)
            expected.append(length if free else self.lengths.setdefault(axis[0], length or 1))
        if "p" in self.lengths:
            self.lengths["q"] = 1 + self.lengths["p"]
        return array.shape == tuple(expected)


def _has_matching_sides(matrix: Sparse) -> bool:
    """Whether the vectors that centre it are both absent, or match its sides."""
    sides = matrix.left, matrix.right
    return all(x is None for x in sides) or all(
        isinstance(x, np.ndarray) and x.dtype.kind == "f" and x.shape == (length,)
        for x, length in zip(sides, matrix.shape, strict=True)
    )
