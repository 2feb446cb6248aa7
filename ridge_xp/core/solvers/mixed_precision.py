"""Coefficients of wide float32 data from a float32 kernel, corrected by iterative refinement.

The kernel is the only costly product. The correction multiplies the float64 rows by a few vectors.
"""

from ..._backend import Array, Sparse, library_of
from .. import accuracy
from ..passes.centring import root_weights
from ..passes.rows import Rows
from ..structures.moments import FactoredMoments
from ..structures.penalty import Penalty
from .decomposition import row_kernel

CONTRACTION = 1e-2
"""The most that a step may leave of the error. Two steps then keep the promise for float32."""


def applies(rows: Rows, moments: FactoredMoments, penalty: Penalty, alpha: Array) -> bool:
    """Whether float32 rows are wide and large enough for this to pay, and can be read."""
    library, (n, p) = rows.library, moments.gram_factor.shape
    single, arrays = library.xp.float32, (moments, penalty, alpha)
    if n * n * p < 2**28 or p < 8 * n or 16 * rows.n_targets > n or alpha.shape != (1, 1):
        return False
    if isinstance(rows.X, Sparse) or library.is_traced(arrays) or library.is_differentiated(arrays):
        return False
    return bool(library.product_dtype(single) == single != library.max_float)


def solve(rows: Rows, moments: FactoredMoments, penalty: Penalty, alpha: Array) -> Array | None:
    """(1, k, p): `F⁻¹X'd`, where `(X F⁻¹ X' + αI) d = y`; None if float32 is too coarse for it."""
    library, R = library_of(moments), moments.gram_factor
    xp, variance = library.xp, penalty.prior_variance(moments)[:, None]
    kernel = row_kernel(moments, penalty, dtype=xp.float32)
    # Centring makes the kernel singular along √w. X and y have no part there, so it is filled in.
    null = root_weights(rows, library.max_float)
    fill = moments.intercept * xp.mean(xp.linalg.diagonal(kernel)) / moments.weight
    system = library.add_diagonal(kernel + (fill * null) * null.T, alpha[0, 0])
    system, inverse = accuracy.equilibrate(system, xp.sqrt(xp.linalg.diagonal(system)))
    promised = accuracy.promised_error(library.eps(xp.float32))
    least = accuracy.least_trusted_eigenvalue(system, xp.float32) * promised / CONTRACTION
    if not accuracy.eigenvalues_exceed(system, least):
        return None
    lower = library.cholesky(system)[0]

    def step(residual: Array) -> tuple[Array, Array]:
        dual = inverse * library.solve_lower(
            lower, library.solve_lower(lower, residual * inverse), True
        )
        return dual, variance * (dual.T @ R).T

    dual, coef = step(moments.rhs)
    change = step(moments.rhs - R @ coef - alpha * dual)[1]
    # A large change shows what the bound on rounding does not, such as squares that vanished.
    sizes = moments.norms**2
    settled = xp.all(sizes @ change**2 <= CONTRACTION**2 * (sizes @ coef**2))
    return (coef + change).T[None, :, :] if settled else None
