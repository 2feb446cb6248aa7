"""Functions of the penalty in the spectral basis, such as ridge's filter `S = (I + α T'FT)⁻¹`."""

from typing import NamedTuple

from ..._backend import Array, DType, library_of
from ..autodiff import filters as rules
from ..autodiff.attach import plus_tangent
from ..autodiff.filters import FilterTangent


class Filter(NamedTuple):
    """A symmetric (r, r) matrix for each alpha and target, which is diagonal in value.

    Its derivative by the data is not diagonal. So `eigenvalues` is good for traces and
    determinants, but a product with vectors must go through the methods.
    """

    eigenvalues: Array
    """(a, 1 or k, r)"""
    tangent: FilterTangent | None = None

    def __matmul__(self, other: "Filter") -> "Filter":
        """The product with another function of the same penalty."""
        eigenvalues = self.eigenvalues * other.eigenvalues
        if self.tangent is None or other.tangent is None:
            return Filter(eigenvalues)
        first = self.tangent.times(1.0, other.eigenvalues)
        return Filter(eigenvalues, first.plus(other.tangent.times(self.eigenvalues, 1.0)))

    def scaled(self, scale: Array) -> "Filter":
        """Times a number for each alpha and target."""
        scale = scale[..., None]
        return Filter(self.eigenvalues * scale, self.tangent and self.tangent.times(scale, 1.0))

    def summed(self) -> "Filter":
        """The sum over alphas, with that axis kept."""
        total = library_of(self).xp.sum(self.eigenvalues, axis=0, keepdims=True)
        return Filter(total, self.tangent and self.tangent.summed())

    def astype(self, dtype: DType) -> "Filter":
        return self._replace(eigenvalues=library_of(self).cast(self.eigenvalues, dtype))

    def trace(self) -> Array:
        """(a, 1 or k)"""
        return library_of(self).xp.sum(self.eigenvalues, axis=-1)

    def apply(self, vectors: Array) -> Array:
        """(a, k, r): the product with each target's own vector, from (k, r) or (a, k, r)."""
        return self._moving(self.eigenvalues * vectors, rules.d_apply_by_target, vectors)

    def apply_to_rows(self, rows: Array) -> Array:
        """(a, 1 or k, rows, r): the product with each row of a (rows, r) matrix."""
        return self._moving(self.eigenvalues[..., None, :] * rows, rules.d_apply, rows)

    def form(self, vectors: Array) -> Array:
        """(a, k): the quadratic form `v'Sv` in each target's own vector, from (k, r)."""
        if self.eigenvalues.shape[1] == 1:
            values = self.eigenvalues[:, 0, :] @ (vectors**2).T
        else:
            values = library_of(self).row_dots(self.eigenvalues, vectors**2)
        return self._moving(values, rules.d_form, vectors)

    def forms_by_row(self, rows: Array) -> Array:
        """(rows, a, 1 or k): the quadratic form in each row of a (rows, r) matrix."""
        xp, (a, own, r) = library_of(self).xp, self.eigenvalues.shape
        values = xp.reshape(rows**2 @ xp.reshape(self.eigenvalues, (-1, r)).T, (-1, a, own))
        return self._moving(values, rules.d_forms_by_row, rows)

    def _moving(self, values: Array, rule: rules.Rule, vectors: Array) -> Array:
        tangent = self.tangent
        return plus_tangent(values, tangent and tangent.d_penalty, rule, tangent, vectors)
