"""What must hold of each object from a file, besides the types and shapes of its fields."""

from collections.abc import Iterator
from math import prod
from typing import get_args

import numpy as np

from .._backend import Array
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
from ..results.many import Labels
from ..results.result import RidgeResult
from ..results.selection import Selection
from ..training import Training
from .annotations import annotations_of, conforms
from .formulas import require_at_most
from .schema import StoredEstimator, StoredMoments


def rules(value: object, lengths: dict[str, int], group_sizes: list[int]) -> Iterator[bool]:
    """Each is True for a whole object. `lengths` are those of the letters in the schema."""
    a, k, p = (lengths.get(letter, 0) for letter in "akp")
    match value:
        case Training():
            yield value.outcome is not None or not (value.moments is None or value.options is None)
        case Selection(_state=search, _layout=layout):
            yield (search.bands is None) == (layout.best.bands is None)
            yield not layout.best.has_alphas
        case Labels():
            yield isinstance(value.keys, np.ndarray)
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
            yield [*map(len, value.members)] == group_sizes
            if group_sizes:
                yield sorted(j for own in value.members for j in own) == [*range(k)]
                yield len(value.labels) in (0, len(group_sizes))
        case Model():
            yield value.mean_gaps is None or bool(value.groups)
            yield (value.effects is None) == (value.moments.absorbed is None)
            yield not value.submodels or [*map(len, value.submodels)] == [k] * a
        case AbsorbedSet():
            yield len(set(value.levels)) > 0 and len(value.components) in (0, len(value.levels))
        case Header():
            yield value.has_targets or k == 1
            yield value.names is None or len(value.names) == p
            yield value.target_names is None or len(value.target_names) == k
            yield all(0 <= term.columns.start <= term.columns.stop <= p for term in value.terms)
            fields = tuple(annotations_of(Rounding).values())
            yield all(conforms(x, tuple[fields]) for x in value.roundings)  # type: ignore[valid-type]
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
