"""The check that an object from a file is whole: its types, its shapes and its indices agree."""

from collections.abc import Iterator
from functools import cache
from itertools import chain
from math import prod
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from .._backend import Array, Sparse
from ..core.covariance.base import Meat
from ..core.effects.levels import AbsorbedSet
from ..core.fitting.model import Model, Solver
from ..core.kernel_ridge.columns import MATERN, MOST_DEGREE, Kernel
from ..core.kernel_ridge.fitting import KernelModel
from ..core.many.fits import Fits
from ..core.structures.moments import FactoredMoments
from ..core.structures.penalty import Penalty
from ..core.structures.spectrum import Basis
from ..inputs.formulas import Formula
from ..inputs.rows.classes import Classes
from ..inputs.values.header import Header, Term
from ..inputs.values.integers import Rounding
from ..inputs.values.parts import Parts
from ..results.kernel import KernelResult
from ..results.layout import Layout
from ..results.many import ManyFits
from ..results.result import RidgeResult
from ..results.selection import Selection
from ..training import Training
from .codec import as_stored
from .formulas import require_at_most
from .schema import SCHEMA, StoredEstimator, StoredMoments

DTYPES = {"bool": np.bool, "int": np.integer, "float": np.floating, "label": np.generic}


def require_consistent(model: object) -> None:
    _require(
        model, RidgeResult | Selection | ManyFits | StoredMoments | StoredEstimator, "the object"
    )
    _Sizes().check(model)


def _require(value: object, annotation: Any, name: str) -> None:
    if not _conforms(value, annotation):
        raise TypeError(f"{name} has the wrong type")


def _conforms(value: Any, annotation: Any) -> bool:
    kind, parts = get_origin(annotation) or annotation, get_args(annotation)
    if kind is Any:
        return True
    if kind in (Union, UnionType):
        return any(_conforms(value, part) for part in parts)
    if kind is Literal:
        return isinstance(value, str) and value in parts
    if kind is Array:
        return isinstance(value, np.ndarray | np.generic | Sparse)
    if not (isinstance(value, kind) or isinstance(as_stored(value), kind)):
        return kind is float and isinstance(value, int)
    if kind is dict:
        return _conforms([*value.items()], list[tuple[parts]])  # type: ignore[valid-type]
    if kind is list or ... in parts:
        return all(_conforms(x, parts[0]) for x in value)
    return not parts or (len(value) == len(parts) and all(map(_conforms, value, parts)))


@cache
def _annotations(kind: type) -> dict[str, Any]:
    return get_type_hints(Training.__init__ if kind is Training else kind)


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
        entry, annotations = SCHEMA[kind], _annotations(kind)
        for key, attribute in entry.attributes.items():
            field, name = getattr(value, attribute), f"{entry.name}.{key}"
            _require(field, annotations[attribute], name)
            if kind is Model and key == "groups":
                self.group_sizes = [self._of_group(group) for group in field]
            elif kind is Model and key == "faces":
                for face in chain(*field):
                    self._of_group(face, a=1, k=1)
            elif kind is KernelModel and key == "moments":
                own = _Sizes()  # Their features are the Nyström features.
                own.lengths |= {"k": self.lengths["k"], "p": self.lengths.get("r", 0)}
                own.check(field)
            elif not _conforms(field, Array):
                self.check(field)
            elif not self._fits(field, entry.shapes[key], key in ("gram_factor", "span")):
                raise ValueError(f"{name} has shape {field.shape} and type {field.dtype}")
        if not all(_rules(value, self.lengths, self.group_sizes)):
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
        if isinstance(array, Sparse) and not (may_be_sparse and _is_whole(array)):
            return False
        if self.batch is None:
            self.batch = array.shape[: max(array.ndim - len(axes), 0)]
        expected = [*self.batch]
        for axis, length in zip(axes, array.shape[len(self.batch) :], strict=True):
            free = axis == "_" or (axis.endswith("|1") and length == 1)
            expected.append(length if free else self.lengths.setdefault(axis[0], length or 1))
        if "p" in self.lengths:
            self.lengths["q"] = 1 + self.lengths["p"]
        return array.shape == tuple(expected)


def _is_whole(matrix: Sparse) -> bool:
    """Whether the vectors that centre it are both absent, or match its sides."""
    sides = matrix.left, matrix.right
    return all(x is None for x in sides) or all(
        isinstance(x, np.ndarray) and x.dtype.kind == "f" and x.shape == (length,)
        for x, length in zip(sides, matrix.shape, strict=True)
    )


def _rules(value: object, lengths: dict[str, int], group_sizes: list[int]) -> Iterator[bool]:
    """What must hold of an object besides the types and shapes of its fields."""
    a, k, p = (lengths.get(letter, 0) for letter in "akp")
    match value:
        case Training():
            yield value.outcome is not None or not (value.moments is None or value.options is None)
        case Fits():
            yield value.errors is not None
        case StoredMoments():
            yield len(value.stack) > 0
        case Classes(labels, multilabel, names):
            yield isinstance(labels, np.ndarray) and len(labels) > 0
            yield k == (len(labels) if value.has_targets else 1)
            yield names is None or (multilabel and len(names) == k)
        case KernelModel():
            yield (value.root is None) == (value.moments is None) != (value.targets is None)
        case Kernel():
            yield value.name != "function" and value.nu in MATERN and value.gamma >= 0
            yield 0 < value.degree <= MOST_DEGREE
            yield value.name != "precomputed" or lengths["l"] == p
        case StoredEstimator(name, _, KernelResult() as result):
            yield name == ("KernelRidge" if result._state.scores is None else "KernelRidgeCV")
        case StoredEstimator(name, options, Training() as training):
            yield not name.startswith("Kernel")
            selects = name.endswith("CV")
            yield isinstance(training.outcome, (Selection if selects else RidgeResult) | None)
            yield ("Classifier" in name) == (training.classes is not None)
            if training.options is not None:
                yield training.options.keys() <= options.keys()
                yield ("alphas" if selects else "alpha") in training.options
        case FactoredMoments():
            yield _within(value.intercept, 1) and _within(value.rank, np.inf)
            yield _within(value.n, np.inf)
        case Penalty():
            yield _within(value.free, p - 1) and _within(value.sum_to_zero, p)
        case Basis():
            yield (value.free is None) == (value.slot is None)
            yield value.free is None or _within(value.slot, value.free.shape[-2] - 1)
        case Meat():
            yield value.matrix is not None or value.factor is not None
        case Layout():
            yield (value.has_alphas or a == 1) and value.solver in get_args(Solver)
            yield sum(len(own.levels) for own in value.absorbed) == lengths.get("e", 0)
            yield len({bool(own.components) for own in value.absorbed}) <= 1
            if group_sizes:
                yield [*map(len, value.members)] == group_sizes
                yield sorted(j for own in value.members for j in own) == [*range(k)]
                yield len(value.labels) in (0, len(group_sizes))
        case Model():
            yield value.mean_gaps is None or bool(value.groups)
            yield not value.faces or [*map(len, value.faces)] == [k] * a
        case AbsorbedSet():
            yield len(set(value.levels)) > 0 and len(value.components) in (0, len(value.levels))
        case Header():
            yield value.has_targets or k == 1
            yield value.names is None or len(value.names) == p
            yield value.target_names is None or len(value.target_names) == k
            yield all(0 <= term.columns.start <= term.columns.stop <= p for term in value.terms)
            fields = tuple(_annotations(Rounding).values())
            yield all(_conforms(x, tuple[fields]) for x in value.roundings)  # type: ignore[valid-type]
        case Parts():
            yield len(value.codes) == p and set(value.codes) == set(range(len(value.labels)))
            yield lengths.get("c", len(value.labels)) == len(value.labels)
        case Term():
            yield min(value.shape, default=0) >= 0 and prod(value.shape) == len(value.columns)
            yield all(0 <= axis < len(value.shape) for axes in value.sum_to_zero for axis in axes)
            yield value.columns.step == 1 and len(value.sum_to_zero) <= 2 ** len(value.shape)
        case Formula():
            yield all(value.terms) and all(type(x) is dict for x in value.transforms.values())
            require_at_most(value, max(p, 100))
            yield value.legacy or len(value.widths) == len(value.terms)
            yield value.legacy or max(sum(value.widths), 1) == p


def _within(values: Array | None, most: float) -> bool:
    return values is None or bool(np.all((values >= 0) & (values <= most)))
