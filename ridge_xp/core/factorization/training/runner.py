"""Runs work on the training rows, and again with more care if some have a high leverage."""

import math
from collections.abc import Callable
from typing import TypeVar

from ...._backend import Array, DType, compiled, library_of, load, tree_map
from ...accuracy import PrecisionError, promised_error
from ...effects.deletion import LEAST_SUBTRACTED
from ...effects.dummies import MOST_RATIO
from ...effects.within import Within
from ...passes.rows import Source
from ...structures.moments import FactoredMoments
from ..factorization import Factorization
from ..points import Projection
from ..projected import ProjectedRows, Projector, Resolution
from . import deletion
from .rows import StoredRows, TrainingRows
from .tall import TallRows
from .wide import wide_rows

T = TypeVar("T")

HIGH_LEVERAGE = 0.02
"""Where one minus the leverage is below this, a subtraction gives it too few digits."""


def training_runner(
    source: Source, factorization: Factorization, intercept: bool, within: Within | None
) -> Callable[[Callable[[TrainingRows], T]], T]:
    """A function that runs any work on these rows, with every leverage accurate.

    `within` is the projection off fixed effects that the rows came from, if any.
    """
    rows = source.indexable
    if rows is None or not rows.is_wide or factorization.moments.absorbed is not None:
        return _TallRunner(source, factorization, intercept, within)
    wide = wide_rows(rows, factorization)
    return lambda work: work(wide)


class _TallRunner:
    """Runs work once as if no row had a high leverage, and again if its passes found one."""

    def __init__(
        self, source: Source, factorization: Factorization, intercept: bool, within: Within | None
    ) -> None:
        self.source, self.factorization, self.intercept = source, factorization, intercept
        moments, spectrum, library = factorization.moments, factorization.spectrum, source.library
        dtype = moments.centre.origin.dtype
        projection = Projection.of(moments, load(factorization.directions()), dtype, source.size)
        coordinates, penalised, bound = _working_arrays(factorization, dtype)
        self.within = within
        if moments.absorbed is not None:
            bound = library.xp.clip(bound, None, _bound_with_effects(source, factorization))
        interpolates = None if library.known(spectrum.df > 0) else spectrum.df <= 0
        self.projector = Projector(projection, moments.centre, coordinates, bound, interpolates)
        self.resolution = Resolution(penalised, promised_error(library.eps(dtype)), 0.0)
        self.measured: Projector | None = None
        """With the outlying rows, once they have been measured."""
        self.stored: StoredRows | None = None
        """In place of that under fixed effects: all rows, with the outlying ones measured."""

    def __call__(self, work: Callable[[TrainingRows], T]) -> T:
        library = self.source.library
        if self.stored is not None:
            return work(self.stored)
        if self.measured is not None and not library.is_traced(self.measured):
            return work(TallRows(self.source, self.measured, self.resolution))
        rows, padding = TallRows(self.source, self.projector, self.resolution), None
        if library.is_traced((self.projector, self.source.indexable)):
            # The sides of a traced branch must have the same shapes.
            rows.outlying = padding = deletion.padding(self.source.size, self.projector)
        value = work(rows)
        ordinary = sum(rows.counts, library.zeros()) == 0
        if not rows.counts or library.known(ordinary):
            return value
        if rows.dtype != library.max_float:
            raise PrecisionError
        if self.factorization.moments.absorbed is not None:
            if not library.is_traced(ordinary):
                return work(self._with_effects())
            refused: T = tree_map(lambda x: library.xp.where(ordinary, x, math.nan), value)
            return refused
        if self.measured is None:
            outlying = library.with_fallback(ordinary, lambda: padding, self._measure)
            self.measured = self.projector._replace(outlying=outlying)
        exact = TallRows(self.source, self.measured, self.resolution)
        return library.with_fallback(ordinary, lambda: value, lambda: work(exact))

    def _with_effects(self) -> "StoredRows":
        source, library = self.source.indexable, self.source.library
        assert source is not None and self.within is not None  # noqa: PT018
        rows = deletion.rows_with_effects(source, self.projector, self.within)
        self.stored = StoredRows(source, rows, self.resolution)
        numbers = library.asarray(library.to_host(rows.outlying).nonzero()[0])
        self.stored.outlying, self.stored.all_outlying = self.stored.subset(numbers).outlying, False
        return self.stored

    def _measure(self) -> ProjectedRows | None:
        return deletion.high_leverage_rows(
            self.source, self.factorization, self.projector, self.intercept
        )


def _bound_with_effects(source: Source, factorization: Factorization) -> float:
    """A row is outlying if `1 − h` is below this share of its `1 − h` in the dummies alone.

    Such a row is measured on the host. Tracing rules that out, and makes the answer NaN.
    """
    rows = source.indexable
    if rows is None or rows.annihilator is None:  # The work uses no leverage.
        return -math.inf
    return 1 / MOST_RATIO if source.library.is_traced(factorization.spectrum) else LEAST_SUBTRACTED


@compiled
def _working_arrays(factorization: Factorization, dtype: DType) -> tuple[Array, Array, Array]:
    """z, the mask of penalised directions, and the bound on one minus a high leverage.

    Nearly square data has high leverage everywhere, so its bound is lower, to leave rows to fit.
    """
    library, (moments, _, spectrum) = library_of(factorization), factorization
    bound = library.xp.clip(0.1 * spectrum.df / library.promote(moments.n), None, HIGH_LEVERAGE)
    z, penalised, bound = (
        library.cast(x, dtype) for x in (factorization.least_squares(), spectrum.penalised, bound)
    )
    return z, penalised, bound


def require_residual_digits(moments: FactoredMoments, dtype: DType) -> None:
    """Refuse work in `dtype` that needs each row's residual, if that would cancel.

    It does where the residuals are far smaller than y, and where the data is nearly square.
    """
    library = library_of(moments)
    if dtype != library.max_float and not moments.is_wide:
        tiny = library.xp.any(moments.rss < 1e-4 * moments.tss)
        if library.known(tiny | (4 * moments.n < 5 * (moments.rank + 1))):
            raise PrecisionError
