"""Rows that arrive in batches, as a `Source` for the core.

The first pass adds up the moments, counts the labels and takes a checksum. Each later pass gives
the labels the same codes in every batch, and checks that it has read the same rows.
"""

from collections.abc import Callable, Hashable, Mapping
from copy import copy
from functools import partial
from typing import NamedTuple, NoReturn, Self, TypeAlias, TypeVar

import numpy as np

from ..._backend import Indices, Library
from ...core.moments.batches import Batches
from ...core.passes.rows import Part, Rows
from ...core.structures.moments import Reduction
from ..rows.data import Data, has_weight, require_weight
from ..rows.error_cov import error_variances
from ..rows.missing import complete_data, require_one_pattern
from ..rows.placement import place
from ..rows.training import training_data
from ..values.arrays import used_rows
from ..values.frames import require_same_index
from ..values.header import Header
from .accumulator import Accumulator
from .batches import Batch, Runner, merge_present, naming
from .checksum import Checksum, checksum, label_hashes
from .label_counts import BatchLabels, LabelCounts, add_counts, numbered, total_counts

T = TypeVar("T")
Checked: TypeAlias = tuple[T, Checksum]
"""A value from a later pass, and the checksum of the rows that gave it."""


class FirstPass(NamedTuple):
    """The totals of the first pass over some batches."""

    accumulator: Accumulator | None
    """Absent while no row has had weight."""
    checksum: Checksum
    counts: dict[str, LabelCounts]
    """By role. Groups count all their rows, and other labels only those that have weight."""
    uploaded: bool = False

    def plus(self, other: "FirstPass") -> "FirstPass":
        return FirstPass(
            merge_present(Accumulator.plus, self.accumulator, other.accumulator),
            self.checksum.then(other.checksum),
            {role: add_counts(own, other.counts[role]) for role, own in self.counts.items()},
            self.uploaded or other.uploaded,
        )


class BatchReader(NamedTuple):
    """Turns a batch into rows. It holds no data, so it can be sent to Dask's workers."""

    backend: str | None
    again: bool
    """Whether there will be a second pass."""
    ordered: bool
    """Whether the answer depends on the order of the rows."""
    label_keys: Mapping[str, str]
    """For each role that labels play, the key that holds them, as in `{"clusters": "groups"}`.

    The codes of the role "groups" go to `Part.groups`. Those of the other go to `Rows.codes`.
    """
    has_variances: bool
    """Whether the batches hold `error_cov`."""
    drops_missing: bool = False
    targets: slice | None = None
    edges: Indices | None = None
    """The row numbers at which `Rows.codes` rises by one, if it numbers consecutive blocks."""
    # The first pass supplies the rest.
    header: Header | None = None
    codes: Mapping[str, Mapping[Hashable, int]] = {}
    """By role, the code of each label that was counted."""
    shape: tuple[int, int, int] = (0, 0, 0)
    """The numbers of rows, features and targets."""

    def data(self, batch: Batch) -> Data:
        parts = batch.parts
        for key in (*self.label_keys.values(), *["error_cov"] * self.has_variances):
            if key not in parts:
                raise ValueError(f"{key} is missing; give it in every batch")
        require_same_index(parts)
        if self.drops_missing:
            data = complete_data(parts["X"], parts["y"], parts, None, self.header)
            return require_one_pattern(data, "batches")
        return training_data(parts["X"], parts["y"], parts.get("sample_weight"), like=self.header)

    def _labels(self, batch: Batch, data: Data) -> dict[str, BatchLabels]:
        """By key, so that labels with two roles are read once."""
        keys = dict.fromkeys(self.label_keys.values())
        return {key: BatchLabels.of(batch.parts[key], key, data) for key in keys}

    def _rows(self, batch: Batch, data: Data) -> Rows:
        if not self.has_variances:
            return data.rows
        with data.rows.library.on_device():
            return data.rows._replace(
                error_variance=error_variances(batch.parts["error_cov"], data)
            )

    def _checksum(self, batch: Batch, data: Data, labels: dict[str, BatchLabels]) -> Checksum:
        if not self.again:
            return Checksum(data.rows.size)
        hashes = (label_hashes(own.distinct)[own.codes] for own in labels.values())
        return checksum(self._rows(batch, data), data.header, hashes)

    def first_pass(self, batch: Batch) -> FirstPass:
        with naming(batch):
            data = self.data(batch)
            labels = self._labels(batch, data)
            own = self._checksum(batch, data, labels)
            counts = {
                role: labels[key].counts(None if role == "groups" else data.rows.weight)
                for role, key in self.label_keys.items()
            }
            if not has_weight(data.rows):
                return FirstPass(None, own, counts)
            data = place(data, self.backend)
            # Leverages need more digits than the sums of a float32 batch have.
            dtype = data.rows.library.max_float if self.again else data.dtype
            return FirstPass(Accumulator.of(data, dtype), own, counts, data.uploaded)

    def later_pass(self, function: Callable[[Part], T], batch: Batch) -> Checked[T]:
        def codes(role: str) -> Indices:
            return labels[self.label_keys[role]].recoded(self.codes[role])

        with naming(batch):
            data = self.data(batch)
            rows, (n, *widths) = data.rows, self.shape
            if batch.start + rows.size > n or [rows.n_features, rows.n_targets] != widths:
                _refuse_other_rows()
            labels = self._labels(batch, data)
            own = self._checksum(batch, data, labels)
            rows = self._rows(batch, place(data, self.backend))
        for role in self.label_keys.keys() - {"groups"}:
            rows = rows._replace(codes=rows.library.asarray(codes(role)))
        if self.edges is not None:
            blocks = np.searchsorted(self.edges, batch.start + np.arange(rows.size), side="right")
            rows = rows._replace(codes=rows.library.asarray(blocks))
        rows = rows if self.targets is None else rows.targets(self.targets)
        with rows.library.scope():
            return function(Part(rows, batch.start, partial(codes, "groups"))), own

    def later_step(
        self, step: Callable[[T | None, Part], T], state: Checked[T] | None, batch: Batch
    ) -> Checked[T]:
        earlier, before = state or (None, Checksum())
        value, own = self.later_pass(partial(step, earlier), batch)
        return value, before.then(own)


def default_cv(runner: Runner) -> str:
    """Leave-one-out for a Dask collection. For a stream it is GCV, which needs only one pass."""
    return "loo" if runner.first is None else "gcv"


class BatchedRows(Batches):
    """A stream, or the partitions of a Dask collection.

    The first pass waits until it is needed, so that a bad option does not use up an iterator.
    """

    def __init__(self, runner: Runner, reader: BatchReader) -> None:
        self.runner, self.reader, self.keys = runner, reader, runner.keys
        self._totals: FirstPass | None = None
        self.default_cv = default_cv(runner)
        example: Rows | Accumulator
        if runner.first is None:
            example = self.accumulator
        else:
            with naming(runner.first):
                data = place(reader.data(runner.first), reader.backend)
            example, self.header = data.rows, data.header
        self.library: Library = example.library
        self.n_features, self.n_targets = example.n_features, example.n_targets
        if reader.backend == "auto":
            # All batches must end up in one library.
            self.reader = self.reader._replace(backend=self.library.name)

    def _first_pass(self) -> FirstPass:
        """Make the pass if it has not been made, and give the reader what it found."""
        if self._totals is None:
            totals = self.runner.reduce(self.reader.first_pass, FirstPass.plus)
            if totals is None:
                raise ValueError("X has 0 sample(s) in all its partitions; pass at least one row")
            found = require_weight(totals.accumulator)
            counts = {role: total_counts(own) for role, own in totals.counts.items()}
            self.header = found.header
            self.reader = self.reader._replace(
                header=found.header,
                codes={role: numbered(own) for role, own in counts.items()},
                shape=(totals.checksum.size, found.n_features, found.n_targets),
            )
            self._totals = totals._replace(counts={role: (own,) for role, own in counts.items()})
        return self._totals

    @property
    def accumulator(self) -> Accumulator:
        return require_weight(self._first_pass().accumulator)

    @property
    def size(self) -> int:
        return self._first_pass().checksum.size

    @property
    def uploaded(self) -> bool:
        return self._first_pass().uploaded

    def label_sizes(self, role: str) -> Indices:
        """How many rows were counted for each label in this role, in the order of their codes."""
        (counts,), codes = self._first_pass().counts[role], self.reader.codes[role]
        return np.bincount(list(codes.values()), list(counts.values())).astype(np.intp)

    def labels(self, role: str) -> list[Hashable]:
        """Those that were counted in this role, in the order of their codes."""
        self._first_pass()
        codes = self.reader.codes[role]
        return sorted(codes, key=codes.__getitem__)

    def in_blocks(self, edges: Indices) -> Self:
        """With codes that rise by one at each of these places among the rows that have weight."""
        if self.n_used < self.size:
            edges = self.fold(partial(_row_numbers, edges))[1]
        view = copy(self)
        view.reader = self.reader._replace(edges=edges)
        return view

    @property
    def n_used(self) -> int:
        """The number of rows that have weight."""
        return sum(int(moments.n) for moments in self.accumulator.stack)

    def reduction(self, intercept: bool) -> Reduction:
        return self.accumulator.reduction(intercept)

    def targets(self, which: slice) -> Self:
        self._first_pass()
        view = copy(self)
        first = 0 if self.reader.targets is None else self.reader.targets.start
        numbers = range(first, first + self.n_targets)[which]
        view.reader = self.reader._replace(targets=slice(numbers.start, numbers.stop))
        view.n_targets = len(numbers)
        return view

    def reduce(self, function: Callable[[Part], T], merge: Callable[[T, T], T]) -> T:
        expected = self._first_pass().checksum
        visit = partial(self.reader.later_pass, function)
        found: Checked[T] | None = self.runner.reduce(visit, partial(_merge_checked, merge))
        return self._verified(found, expected)

    def fold(self, step: Callable[[T | None, Part], T]) -> T:
        expected = self._first_pass().checksum
        found: Checked[T] | None = self.runner.fold(partial(self.reader.later_step, step))
        return self._verified(found, expected)

    def _verified(self, found: Checked[T] | None, expected: Checksum) -> T:
        """The value of a later pass, if it read the rows of the first."""
        if found is None or (found[1].size, found[1].plain) != (expected.size, expected.plain):
            _refuse_other_rows()
        if self.reader.ordered and found[1] != expected:
            raise ValueError(
                "the batches gave their rows in another order when they were read again, but HAC, "
                "and folds that are not made of groups, go by the rows' positions; turn shuffling "
                "off or seed it, persist a shuffled Dask collection, or for folds use cv='loo'"
            )
        return found[0]


def _row_numbers(
    places: Indices, state: tuple[int, Indices] | None, part: Part
) -> tuple[int, Indices]:
    """The state is how many rows had weight so far, and the numbers of those at `places`."""
    (seen, found), rows = state or (0, places[:0]), part.rows
    used = np.flatnonzero(used_rows(rows.weight, rows.size))
    own = places[(seen <= places) & (places < seen + len(used))] - seen
    return seen + len(used), np.concatenate([found, part.start + used[own]])


def _merge_checked(merge: Callable[[T, T], T], a: Checked[T], b: Checked[T]) -> Checked[T]:
    return merge(a[0], b[0]), a[1].then(b[1])


def _refuse_other_rows() -> NoReturn:
    raise ValueError(
        "the batches gave other rows when they were read again; pass a function that returns "
        "a fresh iterator over the same data each time, seeded if it is random"
    )
