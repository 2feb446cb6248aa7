"""The moments of the rows so far, and the checks before more are added."""

from dataclasses import dataclass, replace

from ..._backend import Array, DType, library_of
from ...core.accuracy import OutOfRangeError, both_ok
from ...core.autodiff.zeros import undefined_moments
from ...core.moments.batches import Batches
from ...core.moments.merging import MergeStack, decayed, merge_all, push, through_origin
from ...core.moments.reduction import compact, promoted, reduce_rows
from ...core.structures.moments import FactoredMoments, Reduction
from ..rows.data import Data, explain_out_of_range
from ..rows.new_rows import require_targets
from ..values.arrays import differing_places, parameter
from ..values.header import Header
from ..values.integers import merge_roundings, require_harmless_rounding
from ..values.names import target_axis


@dataclass(eq=False)
class Accumulator(Batches):
    """Rows of which only the moments are left. It is never changed: `plus` makes another."""

    stack: MergeStack
    ok: Array | None
    """Absent where the data could be checked."""
    header: Header
    centred: bool = True
    """False if it came from a fit with no intercept, which keeps no means."""

    keys, default_cv, uploaded = frozenset[str](), "gcv", False

    def __post_init__(self) -> None:
        self.library = library_of(self.stack)
        self.n_features, self.n_targets = self.stack[0].norms.shape[-1], self.stack[0].rss.shape[-1]

    def __reduce__(self) -> tuple[object, ...]:
        """Leave out the library, which cannot be pickled for Dask's workers."""
        return Accumulator, (self.stack, self.ok, self.header, self.centred)

    @classmethod
    def of(cls, data: Data, dtype: DType) -> "Accumulator":
        """Reduce rows in memory, with products in `dtype`."""
        with library_of(data.rows).scope():
            try:
                moments, _, ok = reduce_rows(data.rows, dtype, True)
            except OutOfRangeError:
                explain_out_of_range(data)
        library, moments = library_of(moments), undefined_moments(moments, data.rows.weight)
        if not library.mutable:
            # The same fields with and without tracing, as the carry of `lax.scan` needs.
            moments = moments.with_all_fields()
            ok = library.asarray(True) if ok is None else ok
        return cls((moments,), ok, data.header)

    @property
    def is_scaled(self) -> bool:
        return any(x.decay for x in self.stack)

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

    def times(self, value: object) -> "Accumulator":
        """With the weight of every row scaled by a number that is above 0 and at most 1."""
        library, factor = self.library, parameter(value, "the factor on moments", self.library)
        with library.scope():
            valid = (factor > 0) & (factor <= 1)
            if factor.ndim != 0 or library.known(valid) is False:
                raise ValueError(
                    f"moments are multiplied by {value}, but that forgets old rows, so it takes "
                    "one number above 0 and at most 1; to weight rows, pass sample_weight"
                )
            ok = both_ok(self.ok, valid) if library.is_traced(valid) else self.ok
            stack = tuple(decayed(x, factor) for x in self.stack)
            least = float(library.xp.finfo(library.max_float).smallest_normal) ** 0.5
            if library.known(sum(x.decays().squares for x in stack) < least):
                raise ValueError(
                    "these moments have been scaled down until no row is left; add new rows "
                    "between the scalings, or start again"
                )
        return replace(self, stack=stack, ok=ok)

    def plus(self, other: "Accumulator") -> "Accumulator":
        header, stack = _joint_header(self, other), other.stack
        library, centred = self.library, self.centred and other.centred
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
            return Accumulator(push(own, stack, centred), ok, header, centred)


def _order(wanted: tuple[str, ...] | None, found: tuple[str, ...] | None, count: int) -> list[int]:
    """The position in `found` of each name in `wanted`."""
    if wanted is None or found is None or wanted == found:
        return list(range(count))
    return list(map({name: j for j, name in enumerate(found)}.__getitem__, wanted))


def _joint_header(old: Accumulator, new: Accumulator) -> Header:
    """The header of all the rows, if the new ones have the columns and the place of the old."""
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
    if places := differing_places(new.stack[0].norms, old.stack[0].norms):
        raise ValueError(
            f"X is in {places[0]} but the earlier rows are in {places[1]}; "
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
        a.drops_missing or b.drops_missing,
    )
