"""The derivative of a function of the penalty matrix in the spectral basis.

There the penalty P = T'FT is diagonal in value, but its tangent E is not. The filter
`S = (I + αP)⁻¹` moves by `−α S E S`, and any polynomial in S by a sum of terms `diag(u) E diag(v)`.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from ..._backend import Array, library_of


class FilterTangent(NamedTuple):
    """`Σₜ diag(left[t]) d_penalty diag(right[t])`, for each alpha and target."""

    d_penalty: Array
    """(r, r)"""
    left: Array
    """(terms, a, 1 or k, r)"""
    right: Array

    def times(self, before: Array | float, after: Array | float) -> "FilterTangent":
        """Multiplied on the left and on the right by diagonal matrices."""
        left, right = library_of(self).xp.broadcast_arrays(before * self.left, self.right * after)
        return FilterTangent(self.d_penalty, left, right)

    def plus(self, other: "FilterTangent") -> "FilterTangent":
        concat = library_of(self).xp.concat
        return self._replace(
            left=concat([self.left, other.left]), right=concat([self.right, other.right])
        )

    def summed(self) -> "FilterTangent":
        """The sum over alphas, which become further terms."""
        xp, shape = library_of(self).xp, (-1, 1, *self.left.shape[2:])
        return self._replace(left=xp.reshape(self.left, shape), right=xp.reshape(self.right, shape))


Rule: TypeAlias = Callable[[Array, FilterTangent, Array], Array]


def d_apply(d_penalty: Array, tangent: FilterTangent, vectors: Array) -> Array:
    """(a, k, rows, r): the tangent applied to `vectors` that broadcast to that shape."""
    left, right = tangent.left[..., None, :], tangent.right[..., None, :]
    return library_of(vectors).xp.sum(left * ((right * vectors) @ d_penalty), axis=0)


def d_apply_by_target(d_penalty: Array, tangent: FilterTangent, vectors: Array) -> Array:
    """(a, k, r): the tangent applied to each target's own vector."""
    return d_apply(d_penalty, tangent, vectors[..., None, :])[..., 0, :]


def d_form(d_penalty: Array, tangent: FilterTangent, vectors: Array) -> Array:
    """(a, k): the quadratic form in each target's own vector."""
    return library_of(vectors).row_dots(d_apply_by_target(d_penalty, tangent, vectors), vectors)


def d_forms_by_row(d_penalty: Array, tangent: FilterTangent, rows: Array) -> Array:
    """(rows, a, 1 or k): the quadratic form in each row."""
    library = library_of(rows)
    return library.xp.moveaxis(library.row_dots(d_apply(d_penalty, tangent, rows), rows), 2, 0)
