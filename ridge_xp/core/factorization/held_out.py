"""The agreement of a fit with held-out rows at any alpha, from the moments of those rows."""

from operator import mul
from typing import NamedTuple

from ..._backend import Array, DType, compiled, library_of
from ..accuracy import pseudo_reciprocal
from ..autodiff.attach import plus_tangent
from ..structures.agreement import Agreement
from ..structures.moments import FactoredMoments
from ..structures.spectrum import Basis, Spectrum
from .factorization import Factorization, filters
from .filters import Filter
from .interpolation import Filtered, Interpolation


class HeldOut(NamedTuple):
    """Test moments in the basis of a training set. It keeps nothing the size of X.

    With R the test rows' Gram factor and d the gap between the two sets' means, the error is
    `rss + ‖rhs − R b‖² + Σw (d_y − d_x'b)²`. The last row of `phi` and `rhs` holds the gap.
    """

    phi: Array
    """(rows + 1, r)"""
    rhs: Array
    """(rows + 1, k)"""
    totals: Agreement
    """The test rows' weight, `rss` as the errors, and their target's mean and squares."""
    spectrum: Spectrum
    d_xty: Array | None
    """(k, r)"""
    d_null: Array | None
    """(rows + 1, k)"""

    @classmethod
    def of(cls, test: FactoredMoments, train: Factorization, dtype: DType) -> "HeldOut":
        """`test` is centred, with or without an intercept in the model."""
        spectrum, empty = train.spectrum, library_of(test).zeros()
        basis = Basis(empty, empty, empty, None, None)
        return _project(test, train, train.directions(), dtype)._replace(
            spectrum=spectrum._replace(left=empty, basis=basis)
        )

    def targets(self, which: slice) -> "HeldOut":
        return HeldOut(
            self.phi,
            self.rhs[:, which],
            self.totals.targets(which),
            self.spectrum.targets(which),
            None if self.d_xty is None else self.d_xty[which, :],
            None if self.d_null is None else self.d_null[:, which],
        )

    def filter(self, alpha: Array) -> Filter:
        return filters(self.spectrum, alpha)[0]

    @compiled
    def agreement(
        self, alpha: Array, interpolation: Interpolation | None, correlate: bool
    ) -> Agreement:
        """The sums for a correlation if asked to `correlate`, and else the squared errors."""
        library, z = library_of(self), self.spectrum.coordinates
        dots, filter = library.column_dots, self.filter(alpha)
        predicted = Filtered.of(filter, z, self.phi.dtype, interpolation).at(self.phi)
        d_null = None if self.d_null is None else self.d_null[:, None, :]
        predicted = plus_tangent(predicted, d_null, mul, pseudo_reciprocal(alpha))
        target = self.rhs[:, None, :]
        if correlate:
            predicted, target = predicted[:-1, ...], target[:-1, ...]
            cross = library.promote(dots(predicted, target))
            return self.totals._replace(
                predicted=library.promote(dots(predicted, predicted)),
                cross=plus_tangent(cross, self.d_xty, _with_solution, filter, z, 1.0),
            )
        predicted -= target
        errors = library.promote(dots(predicted, predicted)) + self.totals.errors
        errors = plus_tangent(errors, self.d_xty, _with_solution, filter, z, -2.0)
        return self.totals._replace(errors=errors)


@compiled
def _project(test: FactoredMoments, train: Factorization, T: Array, dtype: DType) -> HeldOut:
    library, tangents = library_of(test), train.spectrum.tangents
    xp = library.xp
    x_gap, y_gap = (
        xp.sqrt(test.weight) * x[None, :] for x in test.centre.minus(train.moments.centre)
    )

    def times(matrix: Array) -> Array:
        return xp.concat([test.gram_factor @ matrix, x_gap @ matrix])

    return HeldOut(
        library.cast(times(T), dtype),
        library.cast(xp.concat([test.rhs, y_gap]), dtype),
        Agreement(test.weight, test.y_mean, test.tss, test.rss),
        None,  # type: ignore[arg-type]  # Returning it from compiled code would copy it.
        None if test.d_xty is None else test.d_xty.T @ T,
        None if tangents is None else times(tangents.d_null.T),
    )


def _with_solution(vectors: Array, filter: Filter, z: Array, scale: float) -> Array:
    return scale * library_of(z).row_dots(filter.eigenvalues * z, vectors)
