"""Moments with their header, and the checks before two are added."""

from typing import NamedTuple

from ..._backend import Array, DType, device_label, library_of
from ...core.accuracy import OutOfRangeError, both_ok
from ...core.moments.merging import MergeStack, merge_all, push, through_origin
from ...core.moments.reduction import compact, promoted, reduce_rows
from ...core.structures.moments import FactoredMoments, Reduction
from ..rows.data import Data, explain_out_of_range, require_targets
from ..values.header import Header
from ..values.integers import merge_roundings, require_harmless_rounding
from ..values.names import target_axis


class Tally(NamedTuple):
    stack: MergeStack
    ok: Array | None
    """Absent where the data could be checked."""
    header: Header
    centred: bool = True
    """False if it came from a fit with no intercept, which keeps no means."""

    @classmethod
    def of(cls, data: Data, dtype: DType) -> "Tally":
        with library_of(data.rows).scope():
            try:
                moments, _, ok = reduce_rows(data.rows, dtype, True)
            except OutOfRangeError:
                explain_out_of_range(data)
        library = library_of(moments)
        if not library.mutable:
            # The same fields with and without tracing, as the carry of `lax.scan` needs.
            moments = moments.with_all_fields()
            ok = library.asarray(True) if ok is None else ok
        return cls((moments,), ok, data.header)

    @property
    def n_features(self) -> int:
        return int(self.stack[0].norms.shape[-1])

    @property
    def n_targets(self) -> int:
        return int(self.stack[0].rss.shape[-1])

    def require_means(self, intercept: bool) -> None:
        if intercept and not self.centred:
            raise ValueError(
                "fit_intercept is True but the earlier rows were fitted without one, and their "
                "means were not kept; start again, or set fit_intercept=False"
            )

    def moments(self, intercept: bool) -> FactoredMoments:
        self.require_means(intercept)
        moments = promoted(compact(merge_all(self.stack, self.centred)))
        return moments if intercept == self.centred else through_origin(moments)

    def reduction(self, intercept: bool) -> Reduction:
        require_harmless_rounding(self.header.roundings)
        return Reduction(self.moments(intercept), None, self.ok)

    def plus(self, other: "Tally") -> "Tally":
        header, stack = _joint_header(self, other), other.stack
        library, centred = library_of(self.stack), self.centred and other.centred
        with library.scope():
            own = self.stack if self.centred == centred else (self.moments(False),)
            stack = stack if other.centred == centred else (other.moments(False),)
            columns = _order(header.names, other.header.names, self.n_features)
            targets = _order(header.target_names, other.header.target_names, self.n_targets)
            if columns != sorted(columns) or targets != sorted(targets):
                stack = tuple(
                    x.columns(library.asarray(columns)).targets(library.asarray(targets))
                    for x in stack
                )
            ok = both_ok(self.ok, other.ok)
            return Tally(push(own, stack, centred), ok, header, centred)


def _order(wanted: tuple[str, ...] | None, found: tuple[str, ...] | None, count: int) -> list[int]:
    if wanted is None or found is None or wanted == found:
        return list(range(count))
    return list(map({name: j for j, name in enumerate(found)}.__getitem__, wanted))


def _joint_header(old: Tally, new: Tally) -> Header:
    a, b = old.header, new.header
    targets = target_axis(a, old.n_targets).names, target_axis(b, new.n_targets).names
    for name, first, second in (("X", a.names, b.names), ("y", *targets)):
        if first and second and first != second and set(first) != set(second):
            lacks, adds = sorted(set(first) - set(second)), sorted(set(second) - set(first))
            raise ValueError(
                f"{name} has other columns than the earlier rows: it lacks {lacks[:10]} and adds "
                f"{adds[:10]}; give every batch the same columns"
            )
    if old.n_features != new.n_features:
        raise ValueError(
            f"X has {new.n_features} features but the earlier rows have {old.n_features}; "
            "give every batch the same columns"
        )
    require_targets(new.n_targets, old.n_targets)
    libraries = [library_of(x.stack) for x in (old, new)]
    here, there = (device_label(x.stack[0].norms) for x in (old, new))
    if libraries[0].name != libraries[1].name or (here and there and here != there):
        raise ValueError(
            f"X is in {there or libraries[1]} but the earlier rows are in {here or libraries[0]}; "
            "move one of them, for instance with to_backend"
        )
    return Header(
        a.has_targets or b.has_targets,
        a.single_precision and b.single_precision,
        a.names or b.names,
        a.target_names or b.target_names,
        a.frame or b.frame,
        a.response or b.response,
        merge_roundings(a.roundings, b.roundings),
        a.terms or b.terms,
    )
