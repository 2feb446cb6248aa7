"""Passes over the training rows in the spectral basis, for leave-one-out and robust covariances."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from typing import Self, TypeVar

from ..._backend import Array, DType, Indices, compiled, library_of, load, tree_map
from ..accuracy import PrecisionError, promised_error
from ..autodiff.attach import with_tangent_of
from ..effects.deletion import LEAST_SUBTRACTED
from ..effects.dummies import Dummies
from ..passes import blocks
from ..passes.by_code import sum_by_code
from ..passes.centring import root_weights
from ..passes.rows import Rows, Source
from ..structures.moments import FactoredMoments
from . import deletion
from .factorization import Factorization
from .points import Projection, mean_coordinates
from .projected import ProjectedRows, Projector, Resolution

T = TypeVar("T")

HIGH_LEVERAGE = 0.02
"""Where one minus the leverage is below this, a subtraction gives it too few digits."""


class TrainingRows(ABC):
    """The passes of `passes.blocks`, for functions that take a block of `ProjectedRows`."""

    source: Source
    dtype: DType
    """The type that the blocks come in."""
    resolution: Resolution
    outlying: ProjectedRows | None
    """The rows of leverage near 1, which the blocks mark. It is absent if there are none."""
    all_outlying = False

    @staticmethod
    def runner(
        source: Source,
        factorization: Factorization,
        intercept: bool,
        dummies: Dummies | None = None,
    ) -> Callable[[Callable[["TrainingRows"], T]], T]:
        """A function that runs any work on these rows, with every leverage accurate.

        `dummies` are those that the rows have been projected off.
        """
        rows = source.indexable
        if rows is None or not rows.is_wide or factorization.moments.absorbed is not None:
            return _TallRunner(source, factorization, intercept, dummies)
        wide = _HeldRows.wide(rows, factorization)
        return lambda work: work(wide)

    def targets(self, which: slice) -> Self:
        view = copy(self)
        view.source = self.source.targets(which)
        view.outlying = self.outlying and self.outlying.targets(which)
        return view

    @abstractmethod
    def plain(self) -> "TrainingRows":
        """The same rows, for work that uses no leverage of a single row."""

    @abstractmethod
    def subset(self, numbers: Array) -> "TrainingRows":
        """Some of the rows, if they can be indexed. Use `held` before a `fold` over them."""

    @abstractmethod
    def along(self, vectors: Array) -> "TrainingRows":
        """With `phi` times the (q, r) `vectors` as its first q columns.

        That costs less than all r coordinates. The leverages mean nothing.
        """

    def held(self, size: int) -> "TrainingRows":
        """These rows projected once, `size` at a time, for several passes."""
        return _HeldRows(self.source, self.map(_same, size=size), self.resolution)

    @abstractmethod
    def sum(self, term: Callable[..., T], *args: object, size: int) -> T: ...

    def sum_by_code(
        self, term: Callable[..., Array], lookup: Indices | None, *args: object, size: int
    ) -> Array:
        """`passes.by_code.sum_by_code`, for rows that arrive in batches."""
        raise NotImplementedError

    @abstractmethod
    def fold(self, step: Callable[..., T], *args: object, size: int) -> T: ...

    @abstractmethod
    def map(self, function: Callable[..., T], *args: object, size: int) -> T:
        """Stacked values, for rows that can be indexed."""


def _same(rows: ProjectedRows) -> ProjectedRows:
    return rows


class _TallRows(TrainingRows):
    """Rows that are projected a block at a time. Each pass also counts those of high leverage."""

    def __init__(self, source: Source, projector: Projector, resolution: Resolution) -> None:
        self.source, self.projector, self.resolution = source, projector, resolution
        self.dtype, self.outlying = projector.coordinates.dtype, projector.outlying
        self.counts: list[Array] = []

    def targets(self, which: slice) -> Self:
        view = super().targets(which)
        view.projector = self.projector.targets(which)
        return view

    def _counted(self, pair: tuple[T, Array]) -> T:
        self.counts.append(self.source.library.xp.sum(pair[1]))
        return pair[0]

    def plain(self) -> TrainingRows:
        never = self.projector._replace(bound=self.projector.bound - math.inf, outlying=None)
        return _TallRows(self.source, never, self.resolution)

    def subset(self, numbers: Array) -> TrainingRows:
        view, rows = copy(self), self.source.indexable
        assert rows is not None
        view.source = rows._replace(visited=numbers)
        return view

    def along(self, vectors: Array) -> TrainingRows:
        library, (directions, constant, shift) = self.source.library, self.projector.projection
        z = self.projector.coordinates
        both = library.xp.concat([library.cast(vectors, self.dtype), z]).T
        last = (
            library.arange(both.shape[1]) == vectors.shape[0] + library.arange(z.shape[0])[:, None]
        )
        projector = self.projector._replace(
            projection=Projection(directions @ both, constant @ both, shift),
            coordinates=library.cast(last, self.dtype),
        )
        return _TallRows(self.source, projector, self.resolution).plain()

    def sum(self, term: Callable[..., T], *args: object, size: int) -> T:
        pair: tuple[T, Array] = blocks.sum_rows(
            _summed, self.source, self.projector, term, *args, size=size
        )
        return self._counted(pair)

    def sum_by_code(
        self, term: Callable[..., Array], lookup: Indices | None, *args: object, size: int
    ) -> Array:
        return self._counted(
            sum_by_code(_summed, self.source, lookup, self.projector, term, *args, size=size)
        )

    def fold(self, step: Callable[..., T], *args: object, size: int) -> T:
        pair: tuple[T, Array] = blocks.fold_rows(
            _folded, self.source, self.projector, step, *args, size=size
        )
        return self._counted(pair)

    def map(self, function: Callable[..., T], *args: object, size: int) -> T:
        rows = self.source.indexable
        assert rows is not None
        pair: tuple[T, Array] = blocks.map_rows(
            _mapped, rows, self.projector, function, *args, size=size
        )
        return self._counted(pair)


def _mapped(
    block: Rows, projector: Projector, function: Callable[..., T], *args: object
) -> tuple[T, Array]:
    rows = projector(block)
    return function(rows, *args), block.library.promote(rows.outlying)


def _summed(
    block: Rows, projector: Projector, term: Callable[..., T], *args: object
) -> tuple[T, Array]:
    value, marks = _mapped(block, projector, term, *args)
    return value, block.library.xp.sum(marks)


def _folded(
    state: tuple[T, Array] | None,
    block: Rows,
    projector: Projector,
    step: Callable[..., T],
    *args: object,
) -> tuple[T, Array]:
    value, count = state or (None, 0.0)
    rows = projector(block)
    return step(value, rows, *args), count + block.library.xp.sum(
        block.library.promote(rows.outlying)
    )


class _TallRunner:
    """Runs work once as if no row had a high leverage, and again if its passes found one."""

    def __init__(
        self, source: Source, factorization: Factorization, intercept: bool, dummies: Dummies | None
    ) -> None:
        self.source, self.factorization, self.intercept = source, factorization, intercept
        moments, spectrum, library = factorization.moments, factorization.spectrum, source.library
        dtype = moments.centre.origin.dtype
        projection = Projection.of(moments, load(factorization.directions()), dtype, source.size)
        coordinates, penalised, bound = _working_arrays(factorization, dtype)
        self.dummies = dummies
        if moments.absorbed is not None:
            rows = source.indexable
            # Only a leverage needs an outlying row measured, and that is done on the host.
            needed = dummies and rows and rows.annihilator is not None
            most = LEAST_SUBTRACTED if needed and not library.is_traced(spectrum) else -math.inf
            bound = library.xp.clip(bound, None, most)
        interpolates = None if library.known(spectrum.df > 0) else spectrum.df <= 0
        self.plain = Projector(projection, moments.centre, coordinates, bound, interpolates)
        self.resolution = Resolution(penalised, promised_error(library.eps(dtype)), 0.0)
        self.exact: Projector | None = None
        self.held: _HeldRows | None = None

    def __call__(self, work: Callable[[TrainingRows], T]) -> T:
        library = self.source.library
        if self.held is not None:
            return work(self.held)
        if self.exact is not None and not library.is_traced(self.exact):
            return work(_TallRows(self.source, self.exact, self.resolution))
        rows, padding = _TallRows(self.source, self.plain, self.resolution), None
        if library.is_traced((self.plain, self.source.indexable)):
            # The sides of a traced branch must have the same shapes.
            rows.outlying = padding = deletion.padding(self.source.size, self.plain)
        value = work(rows)
        ordinary = sum(rows.counts, library.zeros()) == 0
        if not rows.counts or library.known(ordinary):
            return value
        if rows.dtype != library.max_float:
            raise PrecisionError
        if self.factorization.moments.absorbed is not None:
            return value if library.is_traced(ordinary) else work(self._with_effects())
        if self.exact is None:
            outlying = library.with_fallback(ordinary, lambda: padding, self._measure)
            self.exact = self.plain._replace(outlying=outlying)
        exact = _TallRows(self.source, self.exact, self.resolution)
        return library.with_fallback(ordinary, lambda: value, lambda: work(exact))

    def _with_effects(self) -> "_HeldRows":
        source, library = self.source.indexable, self.source.library
        assert source is not None and self.dummies is not None  # noqa: PT018
        rows = deletion.rows_with_effects(source, self.plain, self.dummies)
        self.held = _HeldRows(source, rows, self.resolution)
        numbers = library.asarray(library.to_host(rows.outlying).nonzero()[0])
        self.held.outlying, self.held.all_outlying = self.held.subset(numbers).outlying, False
        return self.held

    def _measure(self) -> ProjectedRows | None:
        return deletion.high_leverage_rows(
            self.source, self.factorization, self.plain, self.intercept
        )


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


class _HeldRows(TrainingRows):
    """Rows whose coordinates are in memory. By default all count as outlying."""

    all_outlying = True

    def __init__(self, source: Source, rows: ProjectedRows, resolution: Resolution) -> None:
        self.source, self.rows, self.resolution = source, rows, resolution
        self.dtype, self.outlying = rows.phi.dtype, rows

    def targets(self, which: slice) -> Self:
        view = super().targets(which)
        view.rows = self.rows.targets(which)
        return view

    @classmethod
    def wide(cls, rows: Rows, factorization: Factorization) -> Self:
        """The coordinates of wide rows are the spectrum's left singular vectors."""
        library, spectrum = rows.library, factorization.spectrum
        eps = library.eps(library.max_float)
        resolution = Resolution(spectrum.penalised, min(1e4 * eps, promised_error(eps)), 30 * eps)
        left = Rows(spectrum.left, None, *rows[2:]).whole()
        return cls(rows, _wide_rows(factorization, left), resolution)

    def plain(self) -> TrainingRows:
        return self

    def subset(self, numbers: Array) -> TrainingRows:
        rows = tree_map(lambda x: self.source.library.take_rows(x, numbers), self.rows)
        return _HeldRows(self.source, rows, self.resolution)

    def along(self, vectors: Array) -> TrainingRows:
        library, rows = self.source.library, self.rows
        phi = rows.phi @ library.cast(vectors, self.dtype).T
        return _HeldRows(self.source, rows._replace(phi=phi), self.resolution)

    def sum(self, term: Callable[..., T], *args: object, size: int) -> T:
        return self.source.library.sum_rows(term, self.rows, size, *args)

    def fold(self, step: Callable[..., T], *args: object, size: int) -> T:
        return self.source.library.fold_rows(step, None, self.rows, size, *args)

    def map(self, function: Callable[..., T], *args: object, size: int) -> T:
        return self.source.library.map_rows(function, self.rows, size, *args)


@compiled
def _wide_rows(factorization: Factorization, left: Rows) -> ProjectedRows:
    """With `M = I − ΦΦ'`, one minus a leverage is the squared norm of a row of M.

    That keeps twice the digits of M's diagonal entry, which is the same number.
    """
    library, (moments, _, spectrum) = library_of(left), factorization
    xp, (n, r), eps = library.xp, left.X.shape, library.eps(library.max_float)
    phi, ones = (
        root_weights(left, library.max_float) * mean_coordinates(moments, r),
        library.zeros(n) + 1,
    )
    phi += left.X
    residual = moments.rhs - phi @ factorization.least_squares().T
    rows = ProjectedRows(phi, moments.rhs, residual, ones, ones > 0, *left[2:5])
    if library.known(spectrum.df > 0) is not False:
        numbered, size = (phi, library.arange(n)), library.block_rows(4 * n)
        annihilator, refined = library.map_rows(_annihilated, numbered, size, phi, residual)
        least, greatest = factorization.eigenvalue_range()
        noise = xp.clip(64 * eps * greatest / least, 16 * eps * n**0.5, promised_error(eps))
        exact = annihilator < noise**2
        refined = library.stop_gradient(xp.where(exact[:, None], 0.0, refined))
        rows = rows._replace(
            residual=with_tangent_of(refined, residual),
            annihilator=xp.where(exact, 0.0, annihilator),
        )
    return rows.interpolated(spectrum.df <= 0)


def _annihilated(block: tuple[Array, Array], phi: Array, residual: Array) -> tuple[Array, Array]:
    """For some rows of M, their squared norms and their products with the residuals."""
    library = library_of(phi)
    rows = library.promote(block[1][:, None] == library.arange(phi.shape[0])) - block[0] @ phi.T
    return library.row_dots(rows, rows), rows @ residual


def require_residual_digits(moments: FactoredMoments, dtype: DType) -> None:
    """Refuse work in `dtype` that needs each row's residual, if that would cancel.

    It does where the residuals are far smaller than y, and where the data is nearly square.
    """
    library = library_of(moments)
    if dtype != library.max_float and not moments.is_wide:
        tiny = library.xp.any(moments.rss < 1e-4 * moments.tss)
        if library.known(tiny | (4 * moments.n < 5 * (moments.rank + 1))):
            raise PrecisionError
