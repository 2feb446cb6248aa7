"""Blocks of training rows in the spectral basis, with their residuals and leverages."""

from typing import NamedTuple

from ..._backend import Array, DType, compiled, library_of
from ..accuracy import PrecisionError
from ..passes.centring import Centre, root_weights, weigh
from ..passes.rows import Rows
from .factorization import Factorization
from .filters import Filter
from .interpolation import Filtered, Interpolation
from .points import Projection


class Shrinkage(NamedTuple):
    """What the penalty does at a tile of alphas and targets, in the working type."""

    filter: Filter
    complement: Filter
    removed: Filtered
    """`(I − S) z`"""

    @classmethod
    def of(
        cls,
        factorization: Factorization,
        alpha: Array,
        dtype: DType,
        interpolation: Interpolation | None = None,
    ) -> "Shrinkage":
        return _shrinkage(factorization, alpha, dtype, interpolation)


@compiled
def _shrinkage(
    factorization: Factorization, alpha: Array, dtype: DType, interpolation: Interpolation | None
) -> Shrinkage:
    complement, z = factorization.complement(alpha), factorization.spectrum.coordinates
    removed = Filtered.of(complement, z, dtype, interpolation)
    return Shrinkage(factorization.filter(alpha).astype(dtype), complement.astype(dtype), removed)


class ProjectedRows(NamedTuple):
    """Training rows, each times the root of its weight, and what least squares leaves of them."""

    phi: Array
    """(rows, r): the coordinates, whose columns over all rows are orthonormal or zero"""
    target: Array
    """(rows, k), centred"""
    residual: Array
    """(rows, k), of least squares"""
    annihilator: Array
    """(rows,): one minus the least-squares leverage"""
    outlying: Array
    """(rows,): whether the leverage is near 1"""
    weight: Array | None
    codes: Array | None
    error_variance: Array | None

    def root_weights(self) -> Array:
        """(rows, 1)"""
        return root_weights(Rows(self.phi, weight=self.weight), self.phi.dtype)

    def targets(self, which: slice) -> "ProjectedRows":
        return self._replace(target=self.target[:, which], residual=self.residual[:, which])

    def interpolated(self, exact: Array) -> "ProjectedRows":
        """With leverage 1 and no residual in each row that has weight, if `exact` holds."""
        xp, exact = library_of(self).xp, exact & (self.root_weights() > 0)
        return self._replace(
            residual=xp.where(exact, 0.0, self.residual),
            annihilator=xp.where(exact[:, 0], 0.0, self.annihilator),
        )

    def with_effects(self, annihilator: Array, bound: Array) -> "ProjectedRows":
        """With the leverage in fixed effects, given one minus that, in place of the intercept's.

        A row that the effects fit by themselves says nothing of the slopes, and gets leverage 0.
        One is outlying if the slopes take all but `bound` of what the effects leave.
        """
        library, slopes = library_of(self), self.phi[:, 1:]
        if self.phi.dtype != library.max_float:
            raise PrecisionError
        xp, values = library.xp, annihilator - library.row_dots(slopes, slopes)
        outlying = (values < bound * annihilator) & (annihilator > 0)
        exact = ~outlying & (values < library.eps(values.dtype) ** 0.75)
        return self._replace(
            residual=xp.where(exact[:, None], 0.0, self.residual),
            annihilator=xp.where(annihilator == 0, 1.0, xp.where(exact, 0.0, values)),
            outlying=outlying,
        )

    def residuals(self, shrinkage: Shrinkage) -> Array:
        """(rows, a, k): the ridge residuals `residual + φ'(I − S)z`, as a new array."""
        values = shrinkage.removed.at(self.phi)
        values += self.residual[:, None, :]
        return values

    def annihilators(self, complement: Filter) -> Array:
        """(rows, a, 1 or k): the diagonal of I − H, which is one minus the ridge leverage.

        Given the square of the complement, it is the diagonal of (I − H)².
        """
        values = complement.forms_by_row(self.phi)
        values += self.annihilator[:, None, None]
        return values


class Resolution(NamedTuple):
    """What counts as rounding error in the rows' coordinates."""

    penalised: Array
    """(r,)"""
    noise: float
    """A row whose part along the penalised directions is shorter than this has none."""
    floor: float
    """The absolute error of a coordinate, where small ones have not been measured apart."""

    def divisors(self, rows: ProjectedRows, complement: Filter) -> tuple[Array, Array]:
        """`rows.annihilators(complement)`, and which of them are 0 at every alpha.

        Those rows are fitted by an unpenalised term of their own, and their divisor is given as 1.
        One that is not 0 but has no correct digit is NaN.
        """
        xp, values = library_of(rows).xp, rows.annihilators(complement)
        alone = (rows.annihilator == 0) & (rows.phi**2 @ self.penalised < self.noise**2)
        if self.floor:
            rounding = self.floor**2 * xp.max(complement.eigenvalues, axis=-1)
            values = xp.where(values < rounding, xp.nan, values)
        alone = alone[:, None, None] | (values == 0)
        return xp.where(alone, 1.0, values), alone


class Projector(NamedTuple):
    """The transform from a block of tall training data to `ProjectedRows`, in the working type."""

    projection: Projection
    centre: Centre
    coordinates: Array
    bound: Array
    """A row is outlying if one minus its leverage is below this."""
    interpolates: Array | None
    """Whether least squares fits every row exactly; absent if it is known not to."""
    outlying: ProjectedRows | None = None
    """The outlying rows to full accuracy, once they have been measured."""

    def targets(self, which: slice) -> "Projector":
        return self._replace(
            centre=self.centre.targets(which),
            coordinates=self.coordinates[which, :],
            outlying=self.outlying and self.outlying.targets(which),
        )

    def by_subtraction(self, block: Rows) -> ProjectedRows:
        """With `1 − ‖φ‖²` and `y − φ'z` as they come, which cancel in an outlying row."""
        phi, target = weigh(self.projection(block.X), block.weight), self.centre.centred_y(block)
        annihilator = 1 - library_of(phi).row_dots(phi, phi)
        residual = target - phi @ self.coordinates.T
        labels = block.weight, block.codes, block.error_variance
        rows = ProjectedRows(phi, target, residual, annihilator, annihilator < self.bound, *labels)
        if block.annihilator is not None:
            rows = rows.with_effects(block.annihilator, self.bound)
        if self.interpolates is None:
            return rows
        exact = self.interpolates
        exact = exact if block.annihilator is None else exact & (block.annihilator[:, None] > 0)
        return rows.interpolated(exact)._replace(outlying=rows.outlying & ~self.interpolates)

    def __call__(self, block: Rows) -> ProjectedRows:
        """Until they are measured, outlying rows get a harmless leverage of 0."""
        library, rows, known = block.library, self.by_subtraction(block), self.outlying
        xp = library.xp
        if known is None:
            return rows._replace(annihilator=xp.where(rows.outlying, 1.0, rows.annihilator))
        # A row finds its own entry by φ'φ: that is near 1, and under 1/7 for any other row.
        match = library.promote(rows.phi @ known.phi.T > 0.5)
        outlying = xp.any(match > 0, axis=1)
        return rows._replace(
            phi=xp.where(outlying[:, None], match @ known.phi, rows.phi),
            residual=xp.where(outlying[:, None], match @ known.residual, rows.residual),
            annihilator=xp.where(outlying, match @ known.annihilator, rows.annihilator),
            outlying=outlying,
        )
