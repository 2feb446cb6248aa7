"""Coefficients from one Cholesky factorisation for each alpha, with no decomposition."""

from ..._backend import Array, compiled, library_of, load
from .. import accuracy
from ..structures.moments import FactoredMoments
from ..structures.penalty import Penalty


def solve(
    moments: FactoredMoments,
    penalty: Penalty,
    gram: Array | None,
    kernel: Array | None,
    alpha: Array,
) -> tuple[Array, Array]:
    """(a, k, p) coefficients, and whether they can be trusted.

    With `kernel = R F⁻¹ R'` it solves the dual system. A `gram` is G, passed only if it is well
    conditioned: a penalty cannot make that worse.
    """
    xp, (a, own) = library_of(moments).xp, alpha.shape

    def one(moments: FactoredMoments, alpha: Array) -> tuple[Array, Array]:
        if kernel is None:
            return _primal(moments, gram, penalty, alpha)
        return _dual(moments, kernel, penalty, alpha)

    if a * own == 1:
        coef, ok = one(moments, alpha[0, 0])
        return coef.T[None, :, :], ok
    parts = [moments.targets(slice(j, j + 1)) for j in range(own)] if own > 1 else [moments]
    fits = [one(part, alpha[i, j]) for i in range(a) for j, part in enumerate(parts)]
    coef = xp.reshape(xp.concat([fit[0].T for fit in fits]), (a, moments.n_targets, -1))
    return coef, xp.all(xp.stack([fit[1] for fit in fits]))


@compiled
def _primal(
    moments: FactoredMoments, gram: Array | None, penalty: Penalty, alpha: Array
) -> tuple[Array, Array]:
    """(p, k): the solution of `(G + αF) b = X'y`."""
    system = moments.gram_factor.T @ moments.gram_factor if gram is None else gram
    ridge = alpha if penalty.factor is None else alpha * penalty.factor
    if moments.n_targets > 2 * moments.n_features and moments.d_xty is None:
        # Many targets then cost one product, in place of a product and two triangular solves.
        operator, ok = _solve_shifted(system, ridge, load(moments.gram_factor).T, gram is None)
        return operator @ moments.rhs, ok
    return _solve_shifted(system, ridge, moments.xty, gram is None)


@compiled
def _dual(
    moments: FactoredMoments, kernel: Array, penalty: Penalty, alpha: Array
) -> tuple[Array, Array]:
    """(p, k): `F⁻¹X'd`, where `(X F⁻¹ X' + αI) d = y`. Every column must be penalised."""
    dual, ok = _solve_shifted(kernel, alpha, moments.rhs, True)
    return penalty.prior_variance(moments)[:, None] * (moments.gram_factor.T @ dual), ok


def _solve_shifted(matrix: Array, ridge: Array, rhs: Array, check: bool) -> tuple[Array, Array]:
    """Solve `(matrix + diag(ridge)) x = rhs`, and if asked, `check` its conditioning."""
    library = library_of(matrix)
    xp, system = library.xp, library.add_diagonal(matrix, ridge)
    diagonal = xp.linalg.diagonal(system)
    system, inverse = accuracy.equilibrate(system, accuracy.safe_sqrt(diagonal))
    ok = library.asarray(True)
    if check:
        least = accuracy.least_trusted_eigenvalue(system, system.dtype)
        # No eigenvalue is below the penalty's share of the diagonal, which often settles it.
        if not library.known(xp.all(ridge > least * diagonal)):
            ok = accuracy.eigenvalues_exceed(system, least)
    if library.shortcut(ok, system.shape[0] ** 3) is False:
        return rhs, ok
    if library.is_traced(ok):
        # A failed factor would put NaN in the gradient of whatever takes its place.
        system = xp.where(ok, system, library.eye(system.shape[0]))
    return library.solve_positive(system, rhs * inverse) * inverse, ok
