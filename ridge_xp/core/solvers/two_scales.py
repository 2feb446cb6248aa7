"""The SVD of `[A B]` from two eigensolves, where B is negligible beside A, like a band that is off.

The large singular values are those of A, and the small ones those of what B leaves beside A. The
right vectors have the first-order terms that couple the two, so the error is `‖B‖² / σ_min(A)²`.
"""

import numpy as np

from ..._backend import Array, Indices, library_of, load
from ..accuracy import safe_divisor
from ..structures.moments import FactoredMoments
from .svd import ScaledSVD, from_kernel, project_out


def decompose(moments: FactoredMoments, variance: Array, free: Array | None) -> ScaledSVD | None:
    """Of `R F^(−1/2)`, less its part along the orthonormal `free`. None if it is not that kind."""
    library, (m, p) = library_of(moments), moments.gram_factor.shape
    if m != p or not library.mutable:
        return None
    xp, scale = library.xp, library.xp.sqrt(variance) * library.promote(moments.norms > 0)
    sizes, gap = library.to_host((moments.norms * scale) ** 2), library.eps(scale.dtype) ** 0.7
    large = sizes > gap * sizes.max()
    first, second = np.flatnonzero(large), np.flatnonzero(~large & (sizes > 0))
    if not len(second) or len(first) + len(second) > int(moments.rank):
        return None
    columns = project_out(load(moments.gram_factor).T, free) * scale[:, None]

    def block(rows: Array, numbers: Indices) -> tuple[Array, Array, Array, Array]:
        """U', the (r, 1) singular values, V', and whether they are right."""
        reference = library.constant(sizes[numbers].max())
        right, values, trusted = from_kernel(rows @ rows.T, library.count(len(numbers)), reference)
        singular = xp.sqrt(safe_divisor(xp.abs(values)))[:, None]
        return right.T @ rows / singular, singular, right.T, trusted

    A, B = (library.take_rows(columns, library.asarray(x)) for x in (first, second))
    U, s, V, trusted = block(A, first)
    if not trusted or sizes[second].sum() > gap * float(s[-1, 0]) ** 2:
        return None
    small_U, small_s, small_V, trusted = block(project_out(B, U.T), second)
    if not trusted:
        return None
    coupling, absent = U @ B.T / s, np.flatnonzero(sizes == 0)
    right = xp.concat(
        [xp.concat([V, coupling], axis=1), xp.concat([-small_V @ coupling.T @ V, small_V], axis=1)]
    )

    def padded(*parts: Array) -> Array:
        return xp.concat([*parts, library.zeros(len(absent), parts[0].shape[1])])

    order = library.asarray(np.argsort(np.concatenate([first, second, absent])))
    span, singular = padded(library.take_rows(padded(right.T), order).T), padded(s, small_s)[:, 0]
    mix = library.eye(p) * library.promote(singular > 0) / safe_divisor(singular)
    return ScaledSVD(padded(U, small_U).T, singular**2, scale, span, mix)
