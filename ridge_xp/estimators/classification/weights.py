"""The `class_weight` option, as a weight for each class."""

from typing import Any

import numpy as np

from ..._backend import NUMPY, Array, HostArray
from ...inputs.rows.classes import Classes, Labels, Place
from ...inputs.values.arrays import parameter


def is_balanced(class_weight: object) -> bool:
    return isinstance(class_weight, str) and class_weight == "balanced"


def class_weights(class_weight: Any, labels: Labels) -> HostArray | None:
    """(classes,), or for multilabel data (classes, 2): the weights of absence and of presence.

    A balanced weight is `n / (classes × rows of the class)`.
    """
    if class_weight is None:
        return None
    classes, codes = labels.classes, labels.codes[labels.used]
    if is_balanced(class_weight):
        if classes.multilabel:
            counts = np.stack([np.sum(~codes, axis=0), np.sum(codes, axis=0)], axis=1)
        else:
            counts = np.bincount(codes, minlength=len(classes.labels))
        present = np.count_nonzero(counts, axis=-1, keepdims=True)
        return np.asarray(len(codes) / np.maximum(present * counts, 1))
    if not hasattr(class_weight, "keys") or classes.multilabel:
        raise ValueError(
            f"class_weight is {class_weight!r:.60}; pass 'balanced' or, with one label a row, a "
            "dict from label to weight"
        )
    given = dict(class_weight)
    return np.asarray(parameter([given.get(x, 1.0) for x in classes.labels], "class_weight", NUMPY))


def traced_balance(labels: Labels, place: Place) -> Array | None:
    """(n,): the rows' weights times the balanced ones, if tracing hides which rows have weight."""
    library, weight = place
    if weight is None or not library.is_traced(weight):
        return None
    xp, codes, multilabel = library.xp, labels.codes, labels.classes.multilabel
    used, size = library.promote(weight > 0), 2 if multilabel else len(labels.classes.labels)
    weight = library.promote(weight)
    for column in codes.T if multilabel else [codes]:
        own = library.asarray(column.astype(np.intp))
        counts = library.segment_sum(xp.ones_like(used)[:, None], used, own, size)[:, 0]
        present = library.promote(xp.count_nonzero(counts))
        weight = weight * xp.take(xp.sum(used) / xp.clip(present * counts, 1.0, None), own)
    return weight


def require_weighted_classes(class_weight: Any, classes: Classes) -> None:
    """A key that names no class, beside a class that has no key, is taken for a slip."""
    if hasattr(class_weight, "keys"):
        keys, labels = set(dict(class_weight)), set(classes.labels)
        if keys - labels and labels - keys:
            raise ValueError(
                f"class_weight has the key {next(iter(keys - labels))!r}, which is not among the "
                f"classes {classes.labels[:10].tolist()}; use the labels as they are in y"
            )
