"""Computing the spectrum of the moments under a penalty.

The unpenalised columns are decomposed first and projected out. What is left is the SVD of
`R F^(−1/2)`: from a symmetric eigensolver where that is accurate, and else by the careful route.
Neither the result nor that choice depends on alpha, which is why `vmap` leaves it unbatched.
"""

from ..._backend import Array, DType, compiled, library_of, load
from ..accuracy import safe_divisor
from ..autodiff.spectrum import differentiable_spectrum
from ..passes import limits
from ..passes.blocks import sum_rows
from ..passes.centring import weigh
from ..passes.rows import Rows
from ..structures.moments import FactoredMoments
from ..structures.penalty import Penalty
from ..structures.spectrum import Basis, Spectrum
from . import long_svd, svd, two_scales


def decompose(moments: FactoredMoments, penalty: Penalty, kernel: Array | None = None) -> Spectrum:
    """`kernel` is `row_kernel(moments, penalty)`, if the caller has it."""
    size = moments.gram_factor.shape[0]
    if size > limits.SMALL:
        limits.require_decomposable(size, moments, _nearly_square(moments))
    return differentiable_spectrum(_decompose, penalty.centred(moments), penalty, kernel)


def _nearly_square(moments: FactoredMoments) -> bool:
    """Whether the shape of X alone says that the careful route will be needed.

    Even for independent columns, the least eigenvalue is only about ((n − p) / 4p)² of the largest,
    and the eigenvectors are trusted down to 1e-6.
    """
    library, p = library_of(moments), moments.n_features
    return bool(library.known(library.xp.abs(library.promote(moments.n) - p) + 1 < p / 250))


def _decompose(moments: FactoredMoments, penalty: Penalty, kernel: Array | None) -> Spectrum:
    library, R = library_of(moments), moments.gram_factor
    variance = penalty.prior_variance(moments)
    free = free_directions(moments, penalty)
    free_left = None if free is None else free.left
    if kernel is None:
        kernel = row_kernel(moments, penalty, free_left)
    left, eigenvalues, mix, trusted = _by_eigensolver(kernel, moments, variance, free)

    def carefully() -> svd.ScaledSVD:
        if long_svd.applies(moments):
            found = long_svd.decompose(moments, variance, free_left)
        elif split := two_scales.decompose(moments, variance, free_left):
            found = split
        else:
            norms = library.xp.where(variance > 0, moments.norms, 0.0)
            matrix = svd.project_out(R.T, free_left).T * library.promote(variance > 0)
            found = svd.from_matrix(matrix, norms, moments.rounding, library.xp.sqrt(variance))
        # The weakest directions would otherwise pick up y's part along the free columns.
        return found._replace(left=svd.project_out(found.left.T, free_left).T)

    rest = library.with_fallback(
        trusted, lambda: svd.ScaledSVD(left, eigenvalues, variance, R, mix), carefully
    )
    spectrum = assemble(moments, rest, free, penalty.free)
    return spectrum._replace(basis=spectrum.basis._replace(span=rest.span))


def free_directions(moments: FactoredMoments, penalty: Penalty) -> svd.ScaledSVD | None:
    """The SVD of the unpenalised columns, if there may be any."""
    if penalty.free is None:
        return None
    return svd.from_matrix(*_free_columns(moments, penalty.prior_variance(moments), penalty.free))


def row_kernel(
    moments: FactoredMoments, penalty: Penalty, free: Array | None = None, dtype: DType = None
) -> Array:
    """`R F⁻¹ R'` for the Gram factor R, after projecting out the orthonormal columns `free`.

    The products are made in `dtype`, if one is given.
    """
    R = moments.gram_factor
    if penalty.factor is None and dtype is None:
        return R @ R.T
    columns = Rows(R.T, weight=None if penalty.factor is None else penalty.prior_variance(moments))
    library, n = columns.library, columns.n_features
    size = max(library.block_rows(columns.width), columns.block_for_square)
    if free is not None:
        size = max(library.block_rows(n), 2 * n)  # Projecting makes sparse columns dense.
    return sum_rows(_kernel_term, columns, free, dtype, size=size)


def _kernel_term(columns: Rows, free: Array | None, dtype: DType) -> Array:
    scaled = weigh(svd.project_out(columns.X, free), columns.weight)
    if dtype is None:
        return scaled.T @ scaled
    return columns.library.cross_products(columns.library.cast(scaled, dtype))[0]


@compiled
def _free_columns(
    moments: FactoredMoments, variance: Array, numbers: Array
) -> tuple[Array, Array, Array, Array]:
    """The arguments of `svd.from_matrix` for the unpenalised columns among `numbers`."""
    library = library_of(moments)
    xp = library.xp
    mask = library.promote(xp.take(variance, numbers) == 0)
    matrix = load(library.take_rows(moments.gram_factor.T, numbers)).T * mask
    return matrix, xp.take(moments.norms, numbers) * mask, xp.take(moments.rounding, numbers), mask


@compiled
def _by_eigensolver(
    kernel: Array, moments: FactoredMoments, variance: Array, free: svd.ScaledSVD | None
) -> tuple[Array, Array, Array, Array]:
    """U, λ, `U / λ`, and whether they can be trusted."""
    xp = library_of(kernel).xp
    rank = moments.rank if free is None else moments.rank - xp.count_nonzero(free.eigenvalues)
    left, values, trusted = svd.from_kernel(kernel, rank, xp.max(moments.norms**2 * variance))
    if free is not None:
        # What leaks in along the free columns would be magnified by the condition number again.
        left = svd.project_out(left.T, free.left).T
    return left, values, left / safe_divisor(values), trusted


@compiled
def assemble(
    moments: FactoredMoments, rest: svd.ScaledSVD, free: svd.ScaledSVD | None, numbers: Array | None
) -> Spectrum:
    """Join the intercept, the `free` directions and the `rest`, and find Y's coordinates."""
    library, R = library_of(moments), moments.gram_factor
    xp = library.xp
    left, sizes = [library.zeros(R.shape[0], 1)], [moments.intercept[None]]
    log_det = moments.intercept * xp.log(moments.weight)
    free_rows = slot = None
    if free is not None and numbers is not None:
        left.append(free.left)
        sizes.append(free.eigenvalues)
        log_det = log_det + xp.sum(xp.log(safe_divisor(free.eigenvalues)))
        # The free coefficients move to undo whatever a penalised direction adds along them.
        own = free.scale[:, None] * (free.span.T @ free.mix)
        overlap = (((free.left.T @ R) * rest.scale) @ rest.span.T) @ rest.mix
        free_rows = xp.concat([library.zeros(own.shape[0], 1), own, -own @ overlap], axis=1)
        free_rows = xp.concat([library.zeros(1, free_rows.shape[1]), free_rows])
        columns = library.arange(moments.n_features)
        slot = xp.clip(xp.searchsorted(numbers, columns), 0, numbers.shape[0] - 1)
        slot = xp.where(xp.take(numbers, slot) == columns, slot + 1, 0)

    unpenalised = xp.concat(sizes)
    leading = unpenalised.shape[0]
    present = library.promote(xp.concat([unpenalised, rest.eigenvalues]) > 0)
    vectors = xp.concat([*left, rest.left], axis=1)
    coordinates = moments.rhs.T @ vectors
    df, rss = library.promote(moments.n) - moments.n_absorbed - xp.sum(present), moments.rss
    spans = (df <= 0) | (xp.sum(present[1:]) == vectors.shape[0])
    if not library.shortcut(spans, vectors.shape[0] ** 2 * moments.n_targets):
        missed = moments.rhs - vectors @ coordinates.T
        rss = rss + library.column_dots(missed, missed)
    rss = xp.where(df > 0, rss, 0.0)
    eigenvalues = xp.concat([library.zeros(leading), rest.eigenvalues])
    mix = xp.concat([library.zeros(rest.mix.shape[0], leading), rest.mix], axis=1)
    # `span` is filled in by the caller: returning it from compiled code would copy it.
    basis = Basis(rest.scale, library.zeros(), mix, free_rows, slot)
    return Spectrum(eigenvalues, present, coordinates, rss, df, log_det, vectors, basis)
