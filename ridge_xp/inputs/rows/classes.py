"""Class labels as targets of −1 and 1, and decisions back as labels."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ..._backend import NUMPY, Array, HostArray, Indices, Library, find_library, library_of
from ...core.passes.limits import require_memory
from ..values.arrays import as_array, float_type, is_sparse, used_rows
from ..values.frames import NO_TABLE, Table, read_table, require_same_index
from ..values.labels import label_array, label_codes, missing_labels
from ..values.tracing import to_library, tracing_library
from .given import unwrapped
from .matrices import weights
from .missing import complete_data


class Classes(NamedTuple):
    """The classes of a classifier. Each has a target, except that two share the second one's."""

    labels: Any
    """(classes,) on the host, sorted if they have an order. If `multilabel`, column numbers."""
    multilabel: bool = False
    names: tuple[str, ...] | None = None
    """The columns of a multilabel data frame."""

    @property
    def has_targets(self) -> bool:
        """Whether the targets have an axis."""
        return self.multilabel or len(self.labels) > 2

    def positions(self, other: "Classes") -> Indices:
        """Where each label of `other` is among these, or −1."""
        place = {label: i for i, label in enumerate(self.labels)}
        return np.array([place.get(label, -1) for label in other.labels], np.intp)

    def union(self, other: "Classes") -> "Classes":
        """The classes of both, which is this very object if `other` adds none."""
        if self._kind() != other._kind():
            raise ValueError(
                f"y holds {other._kind()} but the earlier rows have {self._kind()}; "
                "give every batch its labels in the same form"
            )
        new = self.positions(other) < 0
        return _coded(np.concatenate([self.labels, other.labels[new]]))[0] if new.any() else self

    def _kind(self) -> str:
        if self.multilabel:
            return f"{len(self.labels)} indicator columns"
        if all(isinstance(label, str) for label in self.labels):
            return "text"
        return "numbers" if self.labels.dtype.kind in "biuf" else f"{self.labels.dtype} labels"

    def plain(self) -> "Classes":
        """With numbers in place of any labels that scikit-learn would refuse, such as tuples."""
        known = self.labels.dtype.kind != "O" or self._kind() == "text"
        return self if known else Classes(np.arange(len(self.labels)))

    def require_storable(self) -> None:
        """A file holds arrays, and lists of whole numbers and text."""
        odd = [label for label in self.labels if type(label) not in (int, str)]
        if self.labels.dtype.kind == "O" and odd:
            raise TypeError(
                f"classes_ has the label {odd[0]!r:.60}, of type {type(odd[0]).__name__}, which "
                "cannot be stored without pickle; use pickle, or fit with labels that are numbers, "
                "text or NumPy dates"
            )

    def codes(self, decision: Array) -> Array:
        """The position of each row's predicted class, or for multilabel data 0 and 1."""
        library = library_of(decision)
        with library.on_device():
            if self.has_targets and not self.multilabel:
                return library.xp.argmax(decision, axis=1)
            least = 0 if len(self.labels) > 1 else np.inf
            return library.xp.astype(decision > least, library.count(0).dtype)

    def decode(self, decision: Array) -> Array:
        """The predicted labels, in the library of the decision values if that can hold them."""
        library, labels, codes = library_of(decision), self.labels, self.codes(decision)
        if self.multilabel:
            return codes
        # Some libraries would cut longer numbers short.
        if labels.dtype.kind in "biuf" and np.abs(labels.astype(float)).max() < 2**24:
            # PyTorch cannot index its longer unsigned types.
            signed = library is not NUMPY and labels.dtype.kind == "u"
            with library.on_device():
                own = library.asarray(labels.astype(np.int32 if signed else labels.dtype))
                return library.take_rows(own, codes)
        found: Array = labels[library.to_host(codes)]
        return found


class Place(NamedTuple):
    """The library that the targets of some rows belong in, and their checked weights there."""

    library: Library
    weight: Array | None


class Labels(NamedTuple):
    """The labels of some rows, on the host."""

    classes: Classes
    codes: HostArray
    """(n,) positions among the classes, or for multilabel data (n, classes) booleans"""
    used: HostArray
    """(n,): whether each row has weight. The code of one that has none means nothing."""

    def among(self, classes: Classes) -> "Labels":
        """The same rows, coded by classes that include theirs."""
        if not (self.used.any() or classes.multilabel):
            return Labels(classes, 0 * self.codes, self.used)
        if classes.union(self.classes) is not classes:
            raise ValueError(
                "y has a class that it lacked when it was first read; pass a function that "
                "returns a fresh iterator over the same data each time, seeded if it is random"
            )
        if not classes.multilabel:
            return Labels(classes, classes.positions(self.classes)[self.codes], self.used)
        return Labels(classes, self.codes, self.used)

    @classmethod
    def joined(cls, parts: Sequence["Labels"]) -> "Labels":
        """The rows of all the parts, of which some must have weight."""
        classes = reduce(Classes.union, (part.classes for part in parts if part.used.any()))
        codes = np.concatenate([part.among(classes).codes for part in parts])
        return cls(classes, codes, np.concatenate([part.used for part in parts]))

    def encoded(self, place: Place, by_class: HostArray | None) -> tuple[Any, Array | None]:
        """The targets and the weights of the rows, given the weight of each class.

        A target takes one byte, which also leaves the float type of the fit to X.
        """
        (library, weight), classes, codes = place, self.classes, self.codes
        with library.on_device():
            member = library.asarray(codes if classes.has_targets else codes == 1)
            if classes.has_targets and not classes.multilabel:
                n, k = len(codes), len(classes.labels)
                what = f"coding {n:,} rows into {k:,} classes"
                # Two arrays of one byte a target are held at once.
                require_memory(n * k / 4, member, what, "use fewer classes, or Ridge for a number")
                member = member[:, None] == library.arange(k)
            y = 2 * library.xp.astype(member, library.xp.int8) - 1
            if by_class is not None:
                each = (
                    np.where(codes, by_class[:, 1], by_class[:, 0]).prod(axis=1)
                    if classes.multilabel
                    else by_class[codes]
                )
                own = library.asarray(each, library.max_float)
                weight = own if weight is None else own * library.promote(weight)
        return y if classes.names is None else Table(y, classes.names), weight

    def agree(self, classes: Classes, decision: Array) -> HostArray:
        """(n,): whether each row has just the labels that these decision values give."""
        if len(self.codes) != decision.shape[0]:
            raise ValueError(
                f"y has {len(self.codes)} rows but X has {decision.shape[0]} rows; "
                "pass one for each row of X"
            )
        if not self.used.any():
            return self.used
        classes.union(self.classes)  # Labels of another kind could only be all wrong.
        found = library_of(decision).to_host(classes.codes(decision))
        if classes.multilabel:
            return np.asarray(np.all(found == self.codes, axis=1))
        return np.asarray(found == classes.positions(self.classes)[self.codes])


def read_labels(
    parts: Mapping[str, Any], like: Classes | None = None, missing: str = "raise"
) -> tuple[Labels, Place]:
    """Read the labels and weights in `parts`, which has X, y and any per-row data.

    Multilabel columns are put in the order of `like`. A row that is dropped adds no class.
    """
    X, y, sample_weight = map(parts.get, ("X", "y", "sample_weight"))
    if y is None:
        raise ValueError(
            "the fit requires y to be passed, but the target y is None; pass X and its labels, "
            "or batches of both, such as a list of (X, y) pairs or a DataLoader"
        )
    require_same_index({"X": X, "y": y, "sample_weight": sample_weight})
    tracer = tracing_library((sample_weight,))
    library = tracer or find_library(getattr(X, "data", None) if is_sparse(X) else X) or NUMPY
    values = _on_host(unwrapped(y))
    weight, used = None, np.ones(len(values), bool)
    if missing == "drop":
        marks = missing_marks(values)
        weight, used = (
            complete_data(X, library.asarray(marks), parts, tracer).rows.weight,
            marks == 0,
        )
    elif sample_weight is not None:
        with library.on_device():
            like_rows = library.zeros(len(values))
        weight = weights(to_library(sample_weight, tracer), like_rows, NO_TABLE)
    used &= used_rows(weight, len(values))
    if values.ndim == 2 and values.shape[1] > 1:
        table = read_table(y, "y", like and like.names)
        member = _indicators(values if table.names is None else table.values, used)
        classes = Classes(np.arange(member.shape[1]), True, table.names)
        return Labels(classes, member, used), Place(library, weight)
    classes, codes = _coded(values, used)
    return Labels(classes, codes, used), Place(library, weight)


def missing_marks(labels: HostArray) -> HostArray:
    """(n,): a target of numbers that is NaN in just the rows that lack any label."""
    lacking = missing_labels(labels.ravel(), "y", labels.size).reshape(len(labels), -1)
    return np.where(lacking.any(axis=1), np.nan, 0).astype(np.float32)


def _on_host(y: Any) -> HostArray:
    """y, with at least one row."""
    if find_library(y) not in (None, NUMPY) and (dtype := float_type(y)) is not None:
        y = library_of(y).cast(y, dtype)  # NumPy cannot receive bfloat16.
    is_listed = isinstance(y, list | tuple) and y and isinstance(y[0], list | set)
    if is_listed and (isinstance(y[0], set) or len({*map(len, y)}) > 1):
        raise ValueError(
            "y lists several labels for each row; pass a column of 0 and 1 for each class, as "
            "sklearn.preprocessing.MultiLabelBinarizer makes"
        )
    values = label_array(y.toarray() if is_sparse(y) else y, "y")
    if values.ndim == 0 or len(values) == 0:
        raise ValueError(f"y has shape {values.shape}, so 0 sample(s); pass a label for each row")
    return values


def _coded(values: HostArray, used: HostArray | None = None) -> tuple[Classes, Indices]:
    """The classes of the used rows, and each row's position among them."""
    weight: Any = used
    codes, labels = label_codes(values, "y", len(values), Table(None, weight=weight))
    if used is not None and used.any() and not used.all():
        kept = np.bincount(codes[used], minlength=len(labels)) > 0
        codes, labels = np.maximum(np.cumsum(kept) - 1, 0)[codes], labels[kept]
    if values.dtype.kind == "i":
        labels = labels.astype(values.dtype)
    elif labels.dtype.kind == "O":
        with suppress(TypeError):  # Labels with no order stay in that of their first rows.
            order = np.argsort(labels)
            codes, labels = np.argsort(order)[codes], labels[order]
        if not isinstance(labels[0], str):
            labels = label_array(list(labels), "y")
    if labels.dtype.kind in "fc" and not np.all(np.isfinite(labels) & (labels == labels.round())):
        raise ValueError(
            "Unknown label type: y holds continuous values; pass class labels, such as whole "
            "numbers or text, or use Ridge to predict a number"
        )
    return Classes(labels), codes


def _indicators(values: object, used: HostArray) -> HostArray:
    matrix = np.asarray(as_array(values, "y"))
    member, absent = matrix == 1, (matrix == 0, matrix == -1)
    if not any((member | own)[used].all() for own in absent):
        raise ValueError(
            f"y has {matrix.shape[1]} columns, so each must say with 0 or 1 whether a row is in "
            "its class, but it holds other values; pass one label a row, or fit each column apart"
        )
    return np.asarray(member)
