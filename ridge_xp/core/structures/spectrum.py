"""The generalised eigendecomposition of G and F, which serves every alpha and every statistic.

Its directions, the columns of T, satisfy `T'GT = I` and `T'FT = diag(1/λ)`. In that basis the
least-squares coordinates z are uncorrelated with variance σ², and ridge multiplies each by its
filter factor `λ / (λ + α)`. Direction 0 is the intercept, the unpenalised directions follow, and
then the penalised ones by descending λ. Directions that the data does not have stay in place as
zeros, so that no shape depends on a value.
"""

from typing import NamedTuple

from ..._backend import Array, Product, Sparse, library_of, load
from ..passes import limits
from .moments import take_along


class Basis(NamedTuple):
    """The (p, r) matrix of directions, kept as `T = scale[:, None] * (span' mix) + free[slot]`.

    For wide data `span` is the rows themselves, so nothing else of their size has to be formed.
    """

    scale: Array
    span: Array
    mix: Array
    free: Array | None
    """The rows of T for the unpenalised columns, after a first row of zeros."""
    slot: Array | None
    """(p,): each column's row in `free`."""

    def matrix(self) -> Array:
        """T itself. Sparse rows leave it as a lazy product, since it is as large as dense ones."""
        library = library_of(self)
        if isinstance(self.span, Sparse):
            xp, span, mix = library.xp, self.span * self.scale, self.mix
            if self.free is not None:
                columns = xp.nonzero(self.slot)[0]
                span = span.extended(library.eye(columns.shape[0]), columns)
                mix = xp.concat([mix, self.free[1:, :]])
            return Product(span.T, mix)
        p, r = self.span.shape[1], self.mix.shape[1]
        what = f"inference on {p:,} columns"
        limits.require_memory((p + 2 * r) * r, self.mix, what, "use fewer columns, or sparse X")
        features, size = (self.span.T, self.scale, self.slot), library.block_rows(self.mix.shape[0])
        return library.map_rows(_matrix_rows, features, size, self.mix, self.free)

    def combine(self, coordinates: Array) -> Array:
        """(m, p): `coordinates T'`, multiplied in the order that costs least."""
        if coordinates.shape[0] > coordinates.shape[1]:
            return coordinates @ load(self.matrix()).T
        coef = ((coordinates @ self.mix.T) @ self.span) * self.scale
        if self.free is not None:
            coef += library_of(self).xp.take(coordinates @ self.free.T, self.slot, axis=1)
        return coef


def _matrix_rows(features: tuple[Array, Array, Array], mix: Array, free: Array | None) -> Array:
    span, scale, slot = features
    rows = span @ mix
    rows *= scale[:, None]
    return rows if free is None else rows + library_of(mix).take_rows(free, slot)


class Tangents(NamedTuple):
    """The parts of a spectrum's first-order perturbation that its own arrays cannot carry."""

    d_basis: Array
    """(p, r): of T"""
    d_penalty: Array
    """(r, r): of the off-diagonal entries of T'FT"""
    d_null: Array
    """(k, p): of α times the part of the coefficients that is outside the span of T"""


class Spectrum(NamedTuple):
    eigenvalues: Array
    """(r,): λ, and 0 for a direction that is unpenalised or absent"""
    present: Array
    """(r,): 1.0 for a direction that the data has, else 0.0"""
    coordinates: Array
    """(k, r): z, about the centre and the prior mean"""
    rss: Array
    """(k,), of least squares"""
    df: Array
    """The residual degrees of freedom of least squares."""
    log_det: Array
    """The log-determinant of the Gram matrix of the unpenalised terms."""
    left: Array
    """(min(n, p), r): `U = gram_factor T`, whose columns are orthonormal or zero"""
    basis: Basis
    tangents: Tangents | None = None

    @property
    def rank(self) -> Array:
        """Of the design, intercept included."""
        return library_of(self).xp.sum(self.present)

    @property
    def penalised(self) -> Array:
        """(r,): 1.0 for a direction that is present and penalised, else 0.0."""
        return library_of(self).promote(self.eigenvalues > 0)

    def targets(self, which: slice | Array) -> "Spectrum":
        coordinates, rss = (take_along(x, which, 0) for x in (self.coordinates, self.rss))
        tangents = self.tangents
        tangents = tangents and tangents._replace(d_null=take_along(tangents.d_null, which, 0))
        return self._replace(coordinates=coordinates, rss=rss, tangents=tangents)
