"""Covariances of the coordinates in the spectral basis, and the variances of linear quantities."""

from typing import NamedTuple, TypeAlias

from ..._backend import Array, DType, compiled, library_of, tree_map
from ..covariance.base import Meat
from ..factorization.filters import Filter
from ..factorization.points import Projection
from ..passes.blocks import map_rows
from ..passes.rows import Rows


class SamplingCovariance(NamedTuple):
    """`S M S`: that of the estimate around its own expectation."""

    filter: Filter
    noise: Array
    """σ², which broadcasts to (a, k)"""
    meat: Meat | None = None
    """Absent means `M = σ² I`."""

    @property
    def null_scale(self) -> None:
        """The estimate does not vary in the null space."""

    def width(self) -> int:
        """How many numbers a quantity's variances take to compute."""
        (a, own, r), k = self.filter.eigenvalues.shape, self.noise.shape[1]
        return a * max(own, k) * (1 if self.meat is None else r)

    def astype(self, dtype: DType) -> "SamplingCovariance":
        noise, meat = tree_map(lambda x: library_of(x).cast(x, dtype), self[1:])
        return SamplingCovariance(self.filter.astype(dtype), noise, meat)

    def variances(self, phi: Array) -> Array:
        """(rows, a, k), for quantities with coordinates `phi`."""
        if self.meat is None:
            return (self.filter @ self.filter).forms_by_row(phi) * self.noise
        return library_of(phi).xp.moveaxis(self.meat.forms(self.filter.apply_to_rows(phi)), 2, 0)

    def matrix(self, phi: Array) -> Array:
        """(a, k, rows, rows)"""
        filtered = self.filter.apply_to_rows(phi)
        if self.meat is None:
            return (filtered @ filtered.mT) * self.noise[..., None, None]
        return self.meat.between(filtered)


class PosteriorCovariance(NamedTuple):
    """`σ² A⁻¹`, which is the prior's in the null space. It may be averaged over alpha."""

    filter: Filter
    """σ² S"""
    null_scale: Array | None
    """σ² / α, which multiplies a quantity's null-space variance"""
    noise: Array
    between: Array | None = None
    """(1, k, m, r): a factor of the covariance, over alpha, of the posterior means"""

    def width(self) -> int:
        a, own, _ = self.filter.eigenvalues.shape
        return a * own * (1 if self.between is None else self.between.shape[2])

    def astype(self, dtype: DType) -> "PosteriorCovariance":
        between = tree_map(lambda x: library_of(x).cast(x, dtype), self.between)
        return self._replace(filter=self.filter.astype(dtype), between=between)

    def variances(self, phi: Array) -> Array:
        """(rows, a, k), without the null space."""
        library, values = library_of(phi), self.filter.forms_by_row(phi)
        if self.between is None:
            return values
        reshape, (_, k, m, r) = library.xp.reshape, self.between.shape
        products = reshape(phi @ reshape(self.between, (-1, r)).T, (-1, 1, k, m))
        return values + library.row_dots(products, products)


CoordinateCovariance: TypeAlias = SamplingCovariance | PosteriorCovariance


def variances(
    rows: Rows, covariance: CoordinateCovariance, project: Projection | None = None
) -> Array:
    """(n, a, k), for rows that are coordinates, or that `project` turns into coordinates."""
    library = rows.library
    size = library.block_rows(
        rows.width + covariance.filter.eigenvalues.shape[2] + covariance.width()
    )
    if project is not None and project.shift.dtype != library.max_float:
        covariance = _cast(covariance, project.shift.dtype)
    return map_rows(_variance_block, rows, project, covariance, size=size)


@compiled
def _cast(covariance: CoordinateCovariance, dtype: DType) -> CoordinateCovariance:
    return covariance.astype(dtype)


def _variance_block(
    block: Rows, project: Projection | None, covariance: CoordinateCovariance
) -> Array:
    return covariance.variances(block.X if project is None else project(block.X))
