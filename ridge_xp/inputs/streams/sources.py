"""Batches as a `Source`: the first pass, which learns what they hold, and any later ones."""

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any, NamedTuple, NoReturn, Self, TypeVar

import numpy as np

from ..._backend import Array, Indices, library_of
from ...core.moments.batches import Batches
from ...core.passes.rows import Part
from ...core.structures.moments import Reduction
from ..rows.data import Data, has_weight, require_weight, training_data
from ..rows.error_cov import error_variances
from ..rows.placement import place
from ..values.frames import Table, require_same_index
from ..values.header import Header
from ..values.labels import label_codes
from .batches import Batch, Runner, naming
from .checksum import Checksum, checksum, label_hashes
from .label_counts import LabelCounts, add_counts, total_counts
from .tally import Tally

T = TypeVar("T")


class Survey(NamedTuple):
    """What the first pass learns."""

    tally: Tally | None
    """Absent while no row has had weight."""
    checksum: Checksum
    groups: LabelCounts
    clusters: LabelCounts
    """Those with weight."""
    uploaded: bool = False

    def plus(self, other: "Survey") -> "Survey":
        tally = (
            self.tally.plus(other.tally)
            if self.tally and other.tally
            else self.tally or other.tally
        )
        return Survey(
            tally,
            self.checksum.then(other.checksum),
            add_counts(self.groups, other.groups),
            add_counts(self.clusters, other.clusters),
            self.uploaded or other.uploaded,
        )


class Labels(NamedTuple):
    """The groups or clusters of one batch."""

    codes: Indices
    distinct: list[Any]

    def counts(self, used: Array | slice = slice(None)) -> LabelCounts:
        counts = np.bincount(self.codes[used], minlength=len(self.distinct)).tolist()
        return ({label: n for label, n in zip(self.distinct, counts, strict=True) if n},)

    def recoded(self, known: dict[Any, int] | None) -> Indices:
        """The codes that all batches share. A cluster that has no weight has none, and takes 0."""
        code = (known or {}).get
        return np.array([code(label, 0) for label in self.distinct])[self.codes]


class Reader(NamedTuple):
    """Turns a batch into rows, wherever it runs."""

    backend: Any
    again: bool
    """Whether there will be a second pass."""
    grouped: bool = False
    covariance_key: str | None = None
    """The key of the cluster labels or of the error variances."""
    header: Header | None = None
    groups: dict[Any, int] | None = None
    clusters: dict[Any, int] | None = None
    targets: slice | None = None
    ordered: bool = False
    """Whether the answer depends on the order of the rows."""
    shape: tuple[int, int, int] | None = None
    """How many rows, features and targets the first pass found."""

    def _data(self, batch: Batch) -> Data:
        parts = batch.parts
        for key in (self.covariance_key, "groups" if self.grouped else None):
            if key is not None and key not in parts:
                raise ValueError(f"{key} is missing; give it in every batch")
        require_same_index(parts)
        return training_data(parts["X"], parts["y"], parts.get("sample_weight"), like=self.header)

    def _labels(self, batch: Batch, data: Data) -> dict[str, Labels]:
        found: dict[str, Labels] = {}
        for key in ("groups", "clusters"):
            if key == self.covariance_key or (key == "groups" and self.grouped):
                codes, labels = label_codes(batch.parts[key], key, data.rows.size, data.table)
                # As Python values, equal times in different units would differ.
                found[key] = Labels(
                    codes, [*labels] if labels.dtype.kind in "mM" else labels.tolist()
                )
        return found

    def _checksum(self, batch: Batch, data: Data, labels: dict[str, Labels]) -> Checksum:
        rows = data.rows
        if not self.again:
            return Checksum(rows.size)
        if self.covariance_key == "error_cov":
            with library_of(rows).on_device():
                rows = rows._replace(error_variance=error_variances(batch.parts["error_cov"], data))
        hashes = (label_hashes(own.distinct)[own.codes] for own in labels.values())
        return checksum(rows, data.header, hashes)

    def describe(self, batch: Batch) -> Data:
        with naming(batch):
            return place(self._data(batch), self.backend)

    def survey(self, batch: Batch) -> Survey:
        with naming(batch):
            data = self._data(batch)
            rows, labels = data.rows, self._labels(batch, data)
            groups = labels["groups"].counts() if self.grouped else ()
            survey = Survey(None, self._checksum(batch, data, labels), groups, ())
            if not has_weight(rows):
                return survey
            if self.covariance_key in labels:
                weight = rows.weight
                used = slice(None) if weight is None else library_of(rows).to_host(weight) > 0
                survey = survey._replace(clusters=labels[self.covariance_key].counts(used))
            placed = place(data, self.backend)
            # Leverages need more digits than the sums of a float32 batch have.
            tally = Tally.of(
                placed, library_of(placed.rows).max_float if self.again else placed.dtype
            )
            return survey._replace(tally=tally, uploaded=placed.uploaded)

    def visit(self, function: Callable[[Part], T], batch: Batch) -> tuple[T, Checksum]:
        with naming(batch):
            data = self._data(batch)
            assert self.shape is not None
            n, *widths = self.shape
            rows = data.rows
            if batch.start + rows.size > n or [rows.n_features, rows.n_targets] != widths:
                _refuse_other_rows()
            labels = self._labels(batch, data)
            own, data = self._checksum(batch, data, labels), place(data, self.backend)
            rows, library = data.rows, library_of(data.rows)
            if self.covariance_key == "error_cov":
                with library.on_device():
                    rows = rows._replace(
                        error_variance=error_variances(batch.parts["error_cov"], data)
                    )
            elif self.covariance_key is not None:
                rows = rows._replace(
                    codes=library.asarray(labels[self.covariance_key].recoded(self.clusters))
                )
        rows = rows if self.targets is None else rows.targets(self.targets)
        with library.scope():
            part = Part(rows, batch.start, lambda: labels["groups"].recoded(self.groups))
            return function(part), own

    def advance(self, step: Callable[[Any, Part], T], state: Any, batch: Batch) -> Any:
        value, earlier = state or (None, Checksum())
        value, own = self.visit(partial(step, value), batch)
        return value, earlier.then(own)


def _merge_visits(merge: Callable[[T, T], T], a: Any, b: Any) -> tuple[T, Checksum]:
    return merge(a[0], b[0]), a[1].then(b[1])


class Tallied(Batches):
    """Rows of which only the moments are left."""

    repeatable = False
    keys = frozenset[str]()
    default_cv = "gcv"
    uploaded = False

    def __init__(self, tally: Tally) -> None:
        self._tally, self.library = tally, library_of(tally.stack)
        self.n_features, self.n_targets = tally.n_features, tally.n_targets

    @property
    def tally(self) -> Tally:
        return self._tally

    @property
    def header(self) -> Header:
        return self.tally.header

    def reduction(self, intercept: bool) -> Reduction:
        return self.tally.reduction(intercept)


class Batched(Tallied):
    """The first pass waits until it is needed, so that a bad option does not use up an iterator."""

    def __init__(self, runner: Runner, reader: Reader) -> None:
        self.runner, self.reader = runner, reader
        self.repeatable, self.keys = runner.repeatable, runner.keys
        self._survey: Survey | None = None
        if runner.first is None:
            super().__init__(self.tally)
            self.default_cv = "loo"
            return
        data = reader.describe(runner.first)
        self._header, self.library = data.header, library_of(data.rows)
        self.n_features, self.n_targets = data.rows.n_features, data.rows.n_targets
        if reader.backend == "auto":
            # All batches must end up in one library.
            self.reader = reader._replace(backend=self.library.name)

    @property
    def survey(self) -> Survey:
        if self._survey is None:
            survey = self.runner.reduce(self.reader.survey, Survey.plus)
            if survey is None:
                raise ValueError("X has 0 sample(s) in all its partitions; pass at least one row")
            require_weight(survey.tally is not None)
            assert survey.tally is not None
            tally, sizes = survey.tally, total_counts(survey.groups)
            self.reader = self.reader._replace(
                header=tally.header,
                groups=_numbered(sizes),
                clusters=_numbered(total_counts(survey.clusters)),
                shape=(survey.checksum.size, tally.n_features, tally.n_targets),
            )
            self._survey = survey._replace(groups=(sizes,), clusters=())
        return self._survey

    @property
    def n_clusters(self) -> int:
        """Those with weight."""
        self.survey  # noqa: B018
        return len(self.reader.clusters or ())

    @property
    def tally(self) -> Tally:
        assert self.survey.tally is not None
        return self.survey.tally

    @property
    def header(self) -> Header:
        return self._header if self._survey is None else self.tally.header

    @property
    def size(self) -> int:
        return self.survey.checksum.size

    @property
    def uploaded(self) -> bool:  # type: ignore[override]
        return self.survey.uploaded

    def group_sizes(self) -> Indices:
        """In the order of their codes."""
        counts, codes = self.survey.groups[0], self.reader.groups or {}
        return np.array([counts[label] for label in sorted(codes, key=codes.__getitem__)])

    def targets(self, which: slice) -> Self:
        self.survey  # noqa: B018
        view = copy(self)
        view.reader = self.reader._replace(targets=which)
        view.n_targets = len(range(self.n_targets)[which])
        return view

    def reduce(self, function: Callable[[Part], T], merge: Callable[[T, T], T]) -> T:
        expected = self.survey.checksum
        visit = partial(self.reader.visit, function)
        total: T = self._checked(self.runner.reduce(visit, partial(_merge_visits, merge)), expected)
        return total

    def fold(self, step: Callable[[Any, Part], T]) -> T:
        expected = self.survey.checksum
        state: T = self._checked(self.runner.fold(partial(self.reader.advance, step)), expected)
        return state

    def _checked(self, found: tuple[T, Checksum] | None, expected: Checksum) -> T:
        """The value of a later pass, if it read the rows of the first."""
        if found is None or (found[1].size, found[1].plain) != (expected.size, expected.plain):
            _refuse_other_rows()
        if self.reader.ordered and found[1] != expected:
            raise ValueError(
                "the batches gave their rows in another order when they were read again, but HAC, "
                "and folds that are not made of groups, go by the rows' positions; turn shuffling "
                "off or seed it, or persist a shuffled Dask collection"
            )
        return found[0]


def _numbered(labels: Any) -> dict[Any, int]:
    keys = list(labels)
    if not keys:
        return {}
    return dict(
        zip(keys, label_codes(keys, "labels", len(keys), Table(None))[0].tolist(), strict=True)
    )


def _refuse_other_rows() -> NoReturn:
    raise ValueError(
        "the batches gave other rows when they were read again; pass a function that returns "
        "a fresh iterator over the same data each time, seeded if it is random"
    )
