"""The spectrum of the kernel columns under the penalty `c'Kc`, for an exact fit and for Nyström.

K has the rounding error of its largest eigenvalue, so a plain eigensolver finds all that is in it.
"""

from typing import NamedTuple

from ..._backend import Array, library_of
from ..accuracy import OutOfRangeError, pseudo_reciprocal, safe_divisor
from ..factorization.factorization import Factorization
from ..solvers.decomposition import assemble
from ..solvers.svd import ScaledSVD, from_kernel
from ..structures.moments import FactoredMoments
from ..structures.penalty import Penalty
from ..structures.spectrum import Basis, Spectrum

MOST_NEGATIVE = 0.01
"""A negative eigenvalue beyond this share of the norm of K is more than rounding."""


def exact_spectrum(moments: FactoredMoments, weight: Array | None) -> Spectrum:
    """From the moments of X = K, whose Gram factor is `√w (K − 1k̄')`.

    U and λ are the eigenpairs of the weighted K, centred on both sides, and `T = √w U / λ`.
    An eigenvalue that rounding has made negative changes sign, and none is left below the rounding
    error. Dropping them would change the predictions by the square root of that error.
    """
    library, R = library_of(moments), moments.gram_factor
    xp, n = library.xp, R.shape[0]
    w = library.zeros(n) + 1 if weight is None else library.promote(weight)
    root = xp.sqrt(w)
    size = exact_norm(moments, weight)
    # The intercept and the rows of weight 0 get an eigenvalue of −2 size, apart from all others.
    matrix = R - (moments.intercept * (R @ w + 2 * size * root) / moments.weight)[:, None]
    if weight is not None:
        matrix *= root
        matrix = library.add_diagonal(matrix, -2 * size * library.promote(w == 0))
    values, left = xp.linalg.eigh(matrix)
    del matrix
    absent = n - int(moments.n) + int(moments.intercept)
    present = library.arange(n) >= absent
    least, floor = xp.min(xp.where(present, values, 0.0)), rounding_error(size)
    _require_semidefinite(least, size)
    values = xp.where(present, xp.maximum(xp.abs(values), floor), 0.0)
    left *= library.promote(present)
    if least < -floor:  # Only a change of sign spoils the order, and sorting takes a copy.
        order = xp.argsort(values)
        values, left = xp.take(values, order), xp.take(left, order, axis=1)
    values, left = xp.flip(values, axis=0), xp.flip(left, axis=1)
    # The basis refers to the spectrum's own U, which saves two copies of it.
    spectrum = assemble(moments, ScaledSVD(left, values, root, root, left[:1, :]), None, None)
    mix = library.eye(n + 1)
    mix *= pseudo_reciprocal(spectrum.eigenvalues)
    return spectrum._replace(basis=Basis(root, spectrum.left.T, mix, None, None))


def exact_norm(moments: FactoredMoments, weight: Array | None) -> Array:
    """The Frobenius norm of the weighted K, from the moments of X = K."""
    library, squares = library_of(moments), column_squares(moments)
    total = library.xp.sum(squares) if weight is None else library.promote(weight) @ squares
    return safe_divisor(library.xp.sqrt(total))


def rounding_error(size: Array) -> Array:
    """That of the eigenvalues of a matrix of this norm."""
    return 4 * library_of(size).eps(size.dtype) * size


def column_squares(moments: FactoredMoments) -> Array:
    """(p,): the weighted sum of squares of each column about zero."""
    return moments.norms**2 + moments.weight * moments.centre.mean**2


def _require_semidefinite(least: Array, size: Array) -> None:
    if least < -MOST_NEGATIVE * size:
        raise ValueError(
            f"kernel is not positive semidefinite: its matrix has an eigenvalue of "
            f"{float(least):.3g} beside a norm of {float(size):.3g}, which is more than rounding; "
            "use similarities that are inner products, and not distances"
        )


class Whitening(NamedTuple):
    """What turns the kernel columns into Nyström features, whose penalty is the plain one."""

    root: Array
    """(m, r): W, with `WW'` the pseudo-inverse of K"""
    by_row: bool
    """Whether each row must be multiplied by W before it is summed.

    Multiplying the moments instead saves most of the work, but needs columns that are independent
    enough for their Gram matrix to keep its digits.
    """

    @classmethod
    def of(cls, K: Array) -> "Whitening":
        library = library_of(K)
        xp, size = library.xp, finite_norm(K)
        values, vectors = xp.linalg.eigh(K)
        _require_semidefinite(values[0], size)
        kept = values > xp.maximum(4 * rounding_error(size), -2 * values[0])
        first = K.shape[0] - max(int(xp.count_nonzero(kept)), 1)
        root = vectors * xp.sqrt(pseudo_reciprocal(xp.where(kept, values, 0.0)))
        # The squares stand for the eigenvalues of that Gram matrix. Centring removes the largest.
        typical = xp.sum(values[:-1] ** 2) / K.shape[0]
        independent = first == 0 and values[0] ** 2 > library.eps(K.dtype) ** 0.4 * typical
        return cls(root[:, first:], not independent)


def finite_norm(K: Array) -> Array:
    """The Frobenius norm."""
    xp = library_of(K).xp
    entries = xp.reshape(K, (-1,))
    size = xp.sqrt(entries @ entries)
    if not xp.isfinite(size):
        raise OutOfRangeError
    return size


def as_features(moments: FactoredMoments, root: Array) -> FactoredMoments:
    """The moments of the features `X W`, from those of the kernel columns X."""
    centre = moments.centre
    centre = centre._replace(origin=centre.origin @ root, offset=centre.offset @ root)
    return moments.transformed(lambda rows: rows @ root)._replace(centre=centre)


def nystrom_spectrum(moments: FactoredMoments, root: Array | None) -> Spectrum:
    """From the moments of the features, or of the columns that `root` turns into features."""
    library = library_of(moments)
    features = moments if root is None else as_features(moments, root)
    xp, R = library.xp, features.gram_factor
    squares = xp.sum(column_squares(features))
    left, values, trusted = from_kernel(R @ R.T, moments.rank, library.eps(R.dtype) * squares)
    if trusted:
        span = (left * xp.sqrt(pseudo_reciprocal(values))).T @ R
    else:
        left, singular, span = library.svd(R)
        kept = singular > 4 * rounding_error(xp.sqrt(squares))
        kept = library.promote(kept & (library.arange(singular.shape[0]) < moments.rank))
        left, values = left * kept, singular**2 * kept
    mix = library.eye(values.shape[0]) * xp.sqrt(pseudo_reciprocal(values))
    span = span if root is None else span @ root.T
    scaled = ScaledSVD(left, values, xp.ones_like(moments.norms), span, mix)
    spectrum = assemble(moments, scaled, None, None)
    return spectrum._replace(basis=spectrum.basis._replace(span=span))


def resolvable(factorization: Factorization, alpha: Array) -> Array:
    """Alpha, raised where `K + αI` would be singular to within rounding."""
    least, greatest = factorization.eigenvalue_range()
    return library_of(alpha).xp.maximum(alpha, 16 * rounding_error(greatest) - least)


def exact_factorization(moments: FactoredMoments, weight: Array | None) -> Factorization:
    return Factorization(moments, Penalty(), exact_spectrum(moments, weight))
