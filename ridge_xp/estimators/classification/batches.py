"""Labelled rows that arrive in batches, as moments or as batches of targets.

A class that a batch lacks has the constant target −1 there, whose moments are known. So batches
can be read once, without knowing the classes in advance.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._backend import HostArray
from ...core.structures.moments import FactoredMoments
from ...inputs.rows.classes import Classes, Labels, read_labels
from ...inputs.rows.data import require_weight
from ...inputs.rows.options import Options
from ...inputs.streams.batches import Batch, Runner, naming
from ...results.moments import Moments
from ..incremental import add_rows, is_empty
from .weights import class_weights


class Seen(NamedTuple):
    """The classes of the rows so far, and the moments of their targets."""

    classes: Classes
    moments: Moments


def seen_with(
    seen: Seen | None, parts: dict[str, Any], class_weight: object, options: Options
) -> Seen | None:
    """`seen` with the X, y and sample_weight in `parts`. It stays None until a row has weight."""
    X, known = parts["X"], seen.classes if seen else None
    if seen and is_empty(X, parts["y"]):
        return seen
    labels, place = read_labels(parts, known, options.missing)
    if not labels.used.any():
        return seen
    labels = labels.among(labels.classes if known is None else known.union(labels.classes))
    y, weight = labels.encoded(place, class_weights(class_weight, labels))
    earlier = None if seen is None else widened(seen, labels.classes).moments
    return Seen(labels.classes, add_rows(earlier, X, y, weight, options))


def seen_with_batches(
    seen: Seen | None, runner: Runner, class_weight: object, options: Options
) -> Seen | None:
    def step(state: Seen | None, batch: Batch) -> Seen | None:
        with naming(batch):
            return seen_with(state or seen, batch.parts, class_weight, options)

    return runner.fold(step) or seen


def widened(seen: Seen, classes: Classes) -> Seen:
    """The same rows, with a target for each of `classes`, which include theirs."""
    old, total = seen.classes, seen.moments._accumulator
    if classes is old:
        return seen
    if not total.centred:
        raise ValueError(
            "y has a new class, but the earlier rows were fitted without an intercept, and their "
            "means were not kept; pass the earlier rows to partial_fit too, instead of to fit"
        )
    place = old.positions(classes)[slice(None) if classes.has_targets else slice(1, 2)]
    sign = np.where(place < 0, 0.0, 1.0 if old.has_targets else 2.0 * place - 1)
    library, source = total.library, np.maximum(place, 0) * old.has_targets
    signs = library.constant(sign)

    def signed(moments: FactoredMoments) -> FactoredMoments:
        own, kept = moments.targets(library.asarray(source)), signs**2
        origin = library.cast(own.centre.y_origin * signs + (kept - 1), own.centre.y_origin.dtype)
        return own._replace(
            rhs=own.rhs * signs,
            rss=own.rss * kept,
            tss=own.tss * kept,
            centre=own.centre._replace(y_origin=origin, y_offset=own.centre.y_offset * signs),
            y_mean=own.y_mean * signs + (kept - 1),
            d_xty=None if own.d_xty is None else own.d_xty * signs,
        )

    with library.scope():
        stack = tuple(map(signed, total.stack))
    header = total.header._replace(has_targets=classes.has_targets)
    return Seen(classes, Moments._of(replace(total, stack=stack, header=header)))


def all_labels(runner: Runner, missing: str) -> Labels:
    """The labels of all batches, from one pass."""
    first = None if runner.first is None else _labels(None, missing, runner.first)[0].classes
    found = runner.reduce(partial(_labels, first, missing), list.__add__) or []
    require_weight(any(part.used.any() for part in found))
    return Labels.joined(found)


def _labels(like: Classes | None, missing: str, batch: Batch) -> list[Labels]:
    with naming(batch):
        return [read_labels(batch.parts, like, missing)[0]]


def encoded(
    classes: Classes, by_class: HostArray | None, missing: str, parts: dict[str, Any]
) -> dict[str, Any]:
    """The parts of a batch, with targets and their weights in place of labels."""
    labels, place = read_labels(parts, classes, missing)
    y, weight = labels.among(classes).encoded(place, by_class)
    return parts | {"y": y, "sample_weight": weight}
