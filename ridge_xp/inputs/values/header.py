"""What is known of the data besides its numbers."""

from typing import Any, NamedTuple

from ..._backend import DType, Library


class Term(NamedTuple):
    """The columns of X that one term of a formula makes."""

    name: str
    columns: range
    shape: tuple[int, ...] = ()
    """How many columns each of its factors has. The first factor's vary fastest."""
    sum_to_zero: tuple[tuple[int, ...], ...] = ()
    """Each is a set of axes of `shape`, over which the term's coefficients sum to zero."""


class Header(NamedTuple):
    has_targets: bool
    """Whether y has a target axis."""
    single_precision: bool
    names: tuple[str, ...] | None = None
    target_names: tuple[str, ...] | None = None
    frame: str | None = None
    """The data frame library that X came from."""
    response: str | None = None
    """The name of a y that is a series."""
    roundings: tuple[Any, ...] = ()
    """The fields of a `Rounding` for each column of long integers."""
    terms: tuple[Term, ...] = ()
    drops_missing: bool = False
    """Whether the rows were read with `missing="drop"`, as new rows then are."""

    def feature_names(self, p: int) -> tuple[str, ...]:
        """The names of the p columns, which are x0, x1 and so on if X had none."""
        return self.names or tuple(f"x{j}" for j in range(p))

    def target_label(self, j: int) -> str:
        return f"target {self.target_names[j] if self.target_names else j!r}"

    def dtype(self, library: Library) -> DType:
        """The float type of results."""
        return library.xp.float32 if self.single_precision else library.max_float
