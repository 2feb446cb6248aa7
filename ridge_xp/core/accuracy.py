"""The accuracy promise, and the tests that decide whether a fast route can keep it."""

from .._backend import Array, DType, library_of

SAFETY = 48
"""How many rounding errors a blocked product and its factorisation may add up to.

Repeated values, which round the same way every time, reach 40 in a BLAS product.
"""
LEEWAY = 30
"""How far below that bound the rounding of a long sum usually stays, since its errors cancel.

Within it, a float32 product is used if a second pass measures its error and finds it small.
"""


class PrecisionError(ArithmeticError):
    """float32 holds too few digits for this data, so the work must be done again in float64."""


class OutOfRangeError(ArithmeticError):
    """The data holds NaN or infinity, or its squares overflow or vanish."""


def promised_error(eps: float) -> float:
    """The relative error allowed for data whose float type has this machine epsilon."""
    return 1e-4 if eps > 1e-10 else 1e-8


def smallest_trusted(like: Array, dtype: DType) -> float:
    """The least eigenvalue, beside a largest of 1, that a product in `dtype` gets right."""
    eps = library_of(like).eps(dtype)
    return SAFETY * eps / promised_error(eps)


def both_ok(first: Array | None, second: Array | None) -> Array | None:
    """The conjunction of two validity flags. None means that the data could be read and checked."""
    return second if first is None else first if second is None else first & second


def safe_divisor(values: Array) -> Array:
    """`values` with 1 in place of 0, for a quotient that is masked or 0 there."""
    return library_of(values).xp.where(values > 0, values, 1.0)


def pseudo_reciprocal(values: Array) -> Array:
    """`1 / values`, and 0 where they are 0."""
    return library_of(values).promote(values > 0) / safe_divisor(values)


def unit_rows(vectors: Array) -> Array:
    """Each row over its norm. A row of zeros stays as it is."""
    library = library_of(vectors)
    return vectors * pseudo_reciprocal(library.xp.sqrt(library.row_dots(vectors, vectors)))[:, None]


def mean_square(rss: Array, df: Array) -> Array:
    """`rss / df`, and NaN where there are no degrees of freedom."""
    xp = library_of(rss).xp
    return xp.where(df > 0, rss / safe_divisor(df), xp.nan)


def safe_sqrt(values: Array) -> Array:
    """The square root, with a derivative of 0 rather than infinity at 0."""
    library = library_of(values)
    xp = library.xp
    if not library.is_differentiated(values):
        return xp.sqrt(values)
    return xp.where(values == 0, 0.0, xp.sqrt(xp.where(values == 0, 1.0, values)))


def equilibrate(matrix: Array, norms: Array) -> tuple[Array, Array]:
    """`D⁻¹ matrix D⁻¹` for `D = diag(norms)`, and the diagonal of D⁻¹ as a column.

    An empty column becomes a unit vector.
    """
    library = library_of(matrix)
    full = library.shortcut(library.xp.min(norms) > 0)
    inverse = 1 / (norms if full else safe_divisor(norms))
    scaled, column = matrix * inverse, inverse[:, None]
    scaled *= column
    return scaled if full else library.add_diagonal(scaled, library.promote(norms == 0)), column


def least_trusted_eigenvalue(scaled: Array, dtype: DType) -> Array:
    """The least eigenvalue that can be trusted in an equilibrated Gram matrix summed in `dtype`."""
    entries = library_of(scaled).xp.reshape(scaled, (-1,))
    return least_trusted_by_row(entries @ entries / scaled.shape[0], dtype)


def least_trusted_by_row(squares: Array, dtype: DType) -> Array:
    """The same, from the mean squared norm of its rows: rounding errors grow with the entries."""
    xp = library_of(squares).xp
    return smallest_trusted(squares, dtype) * xp.sqrt(xp.clip(squares, 1.0, None))


def eigenvalues_exceed(scaled: Array, least: Array) -> Array:
    """Whether `scaled − least I` is positive definite, which one Cholesky factorisation decides."""
    library = library_of(scaled)
    return library.cholesky(library.add_diagonal(scaled, -least))[1]


def above_noise(values: Array, directions: Array, largest: Array, rounding: Array) -> Array:
    """Which singular values of a matrix with unit columns are more than rounding error.

    `directions` holds the right singular vectors as rows. `rounding` is each column's relative
    error in units of epsilon: the sum of two columns near 100 is rounded at that size, and should
    still count as their sum after centring. The mask is true for a leading run of values.
    """
    library = library_of(values)
    xp = library.xp
    eps = library.eps(values.dtype)
    stored = xp.sqrt(directions**2 @ xp.clip(rounding[..., None], 1.0, eps**-0.25) ** 2)[..., 0]
    noise = eps * (2 * directions.shape[-1] ** 0.5 + 4 * largest + 2 * stored)
    return xp.equal(xp.cumulative_sum(library.promote(values <= noise), axis=-1), 0)
