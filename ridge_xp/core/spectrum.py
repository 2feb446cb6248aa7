"""The one decomposition that serves every alpha and every statistic.

It finds directions t₁ … tᵣ in coefficient space that are orthonormal under the Gram matrix and
orthogonal under the penalty. In that basis the least-squares coordinates z are uncorrelated with
variance σ², and ridge multiplies each by `λ / (λ + α)`. Direction 0 is the intercept, the
unpenalised directions follow, and then the penalised ones by descending λ. Directions that the
data does not have stay in place as zeros, so that no shape depends on a value.
"""

from typing import NamedTuple

from .._backend import Array, Product, Sparse, compiled, library_of, load
from . import limits, long_svd, svd
from .accuracy import nonzero
from .centring import weigh
from .gradients import coupled, with_gradients
from .moments import Moments
from .penalty import Penalty
from .rows import Rows, map_rows, sum_rows


class Basis(NamedTuple):
    """The (p, r) matrix T of directions as `scale[:, None] * (span' mix) + free[slot]`."""

    scale: Array
    span: Array
    mix: Array
    free: Array | None
    """Rows to add for unpenalised columns, after a first row of zeros."""
    slot: Array | None
    nudge: Array | None = None
    """(p, r) zeros, under tracing, that carry the tangent of T."""


class Spectrum(NamedTuple):
    eigenvalues: Array
    """(r,): λ, and 0 for a direction that is unpenalised or absent"""
    present: Array
    """(r,): 1.0 or 0.0"""
    coordinates: Array
    """(k, r): z, about the centre"""
    rss: Array
    """(k,), of least squares"""
    df: Array
    """The residual degrees of freedom of least squares."""
    log_det: Array
    """Of the Gram matrix of the unpenalised terms."""
    left: Array
    """(min(n, p), r): `root T`, whose columns are orthonormal or zero"""
    basis: Basis
    coupling: Array | None = None
    """(r, r) zeros, under tracing: see `gradients`."""
    stray: Array | None = None
    """(k, p) zeros, whose tangent over α moves the coefficients out of the directions' span."""

    @property
    def rank(self) -> Array:
        """Of the design, intercept included."""
        return library_of(self).xp.sum(self.present)

    @property
    def penalised(self) -> Array:
        return library_of(self).widen(self.eigenvalues > 0)

    def targets(self, which: slice) -> "Spectrum":
        stray = None if self.stray is None else self.stray[which, :]
        return self._replace(
            coordinates=self.coordinates[which, :], rss=self.rss[which], stray=stray
        )


def decompose(moments: Moments, penalty: Penalty, kernel: Array | None = None) -> Spectrum:
    """`kernel` is `row_kernel(moments, penalty)`, if the caller has it."""
    library = library_of(moments)
    limits.require_decomposable(moments.root.shape[0], moments)
    if not library.is_traced((moments, penalty)):
        return _decompose(moments, penalty, kernel)
    spectrum = _decompose(*library.hold((moments, penalty, kernel)))
    return with_gradients(spectrum, directions, moments, penalty)


def _decompose(moments: Moments, penalty: Penalty, kernel: Array | None) -> Spectrum:
    library = library_of(moments)
    variance = penalty.prior_variance(moments.norms)
    free = None
    if penalty.free is not None:
        free = svd.from_matrix(*_free_columns(moments, variance, penalty.free))
    taken = None if free is None else free.left
    if kernel is None:
        kernel = row_kernel(moments, penalty, taken)
    left, eigenvalues, mix, trusted = _fast_factors(kernel, moments, variance, free)

    def carefully() -> svd.Factors:
        norms = library.xp.where(variance > 0, moments.norms, 0.0)
        if long_svd.applies(moments):
            return long_svd.factors(moments, variance, taken)
        matrix = svd.project_out(moments.root.T, taken).T * library.widen(variance > 0)
        return svd.from_matrix(matrix, norms, moments.coarseness, library.xp.sqrt(variance))

    rest = library.usually(
        trusted, lambda: svd.Factors(left, eigenvalues, variance, moments.root, mix), carefully
    )
    spectrum = _assemble(moments, rest, free, penalty.free)
    return spectrum._replace(basis=spectrum.basis._replace(span=rest.span))


def row_kernel(moments: Moments, penalty: Penalty, taken: Array | None = None) -> Array:
    """`root F⁻¹ root'`, after projecting out the orthonormal columns `taken`."""
    root = moments.root
    if penalty.factor is None:
        return root @ root.T
    columns = Rows(root.T, weight=penalty.prior_variance(moments.norms))
    library, n = library_of(root), columns.n_features
    size = max(library.block_rows(columns.width), columns.block_for_square)
    if taken is not None:
        size = max(library.block_rows(n), 2 * n)  # Projecting makes sparse columns dense.
    return sum_rows(_kernel_term, columns, taken, size=size)


def _kernel_term(columns: Rows, taken: Array | None) -> Array:
    scaled = weigh(svd.project_out(columns.X, taken), columns.weight)
    return scaled.T @ scaled


@compiled
def _free_columns(
    moments: Moments, variance: Array, index: Array
) -> tuple[Array, Array, Array, Array]:
    library = library_of(moments)
    xp = library.xp
    mask = library.widen(xp.take(variance, index) == 0)
    matrix = load(library.take_rows(moments.root.T, index)).T * mask
    return matrix, xp.take(moments.norms, index) * mask, xp.take(moments.coarseness, index), mask


@compiled
def _fast_factors(
    kernel: Array, moments: Moments, variance: Array, free: svd.Factors | None
) -> tuple[Array, Array, Array, Array]:
    xp = library_of(kernel).xp
    rank = moments.rank if free is None else moments.rank - xp.count_nonzero(free.eigenvalues)
    left, values, trusted = svd.from_kernel(kernel, rank, xp.max(moments.norms**2 * variance))
    if free is not None:
        # What leaks in along the free columns would be magnified by the condition number again.
        left = svd.project_out(left.T, free.left).T
    return left, values, left / nonzero(values), trusted


@compiled
def _assemble(
    moments: Moments, rest: svd.Factors, free: svd.Factors | None, index: Array | None
) -> Spectrum:
    library = library_of(moments)
    xp = library.xp
    if free is not None:
        # As above: the weakest directions would pick up y's part along the free columns.
        rest = rest._replace(left=svd.project_out(rest.left.T, free.left).T)
    left, seen = [library.zeros(moments.root.shape[0], 1)], [moments.intercept[None]]
    log_det = moments.intercept * xp.log(moments.weight)
    extra = slot = None
    if free is not None and index is not None:
        left.append(free.left)
        seen.append(free.eigenvalues)
        log_det = log_det + xp.sum(xp.log(nonzero(free.eigenvalues)))
        # The free coefficients move to undo whatever a penalised direction adds along them.
        own = free.scale[:, None] * (free.span.T @ free.mix)
        overlap = (((free.left.T @ moments.root) * rest.scale) @ rest.span.T) @ rest.mix
        extra = xp.concat([library.zeros(own.shape[0], 1), own, -own @ overlap], axis=1)
        extra = xp.concat([library.zeros(1, extra.shape[1]), extra])
        columns = library.arange(moments.norms.shape[0])
        slot = xp.clip(xp.searchsorted(index, columns), 0, index.shape[0] - 1)
        slot = xp.where(xp.take(index, slot) == columns, slot + 1, 0)

    unpenalised = xp.concat(seen)
    lead = unpenalised.shape[0]
    present = library.widen(xp.concat([unpenalised, rest.eigenvalues]) > 0)
    vectors = xp.concat([*left, rest.left], axis=1)
    coordinates = moments.rhs.T @ vectors
    df, rss = library.widen(moments.n) - xp.sum(present), moments.rss
    if not library.known((df <= 0) | (xp.sum(present[1:]) == vectors.shape[0])):
        missed = moments.rhs - vectors @ coordinates.T
        rss = rss + library.column_dots(missed, missed)
    rss = xp.where(df > 0, rss, 0.0)
    eigenvalues = xp.concat([library.zeros(lead), rest.eigenvalues])
    mix = xp.concat([library.zeros(rest.mix.shape[0], lead), rest.mix], axis=1)
    # `span` is filled in by the caller: returning it from compiled code would copy it.
    basis = Basis(rest.scale, None, mix, extra, slot)
    return Spectrum(eigenvalues, present, coordinates, rss, df, log_det, vectors, basis)


@compiled
def to_features(coordinates: Array, basis: Basis) -> Array:
    """Map (..., r) coordinates to (..., p) coefficients."""
    xp = library_of(coordinates).xp
    flat = xp.reshape(coordinates, (-1, coordinates.shape[-1]))
    size, r = basis.span.shape[1], coordinates.shape[-1]
    if flat.shape[0] > r:
        coef = flat @ load(directions(basis)).T
    else:
        coef = ((flat @ basis.mix.T) @ basis.span) * basis.scale
        if basis.free is not None:
            coef += xp.take(flat @ basis.free.T, basis.slot, axis=1)
        coef = coupled(coef, basis.nudge, _nudged, flat)
    return xp.reshape(coef, (*coordinates.shape[:-1], size))


def _nudged(nudge: Array, coordinates: Array) -> Array:
    return coordinates @ nudge.T


def directions(basis: Basis) -> Array:
    """T itself, (p, r). Sparse rows leave it as a product: it is as large as dense ones."""
    library = library_of(basis)
    if isinstance(basis.span, Sparse):
        xp, span, mix = library.xp, basis.span * basis.scale, basis.mix
        if basis.free is not None:
            columns = xp.nonzero(basis.slot)[0]
            span = span.extended(library.eye(columns.shape[0]), columns)
            mix = xp.concat([mix, basis.free[1:, :]])
        return Product(span.T, mix)
    p, r = basis.span.shape[1], basis.mix.shape[1]
    what = f"inference on {p:,} columns"
    limits.require_memory((p + 2 * r) * r, basis.mix, what, "use fewer columns, or sparse X")
    features = Rows(basis.span.T, weight=basis.scale, tag=basis.slot)
    matrix = map_rows(_direction_rows, features, basis.mix, basis.free)
    return matrix if basis.nudge is None else matrix + basis.nudge


def _direction_rows(features: Rows, mix: Array, free: Array | None) -> Array:
    rows = features.X @ mix
    rows *= features.weight[:, None]
    return rows if free is None else rows + library_of(mix).take_rows(free, features.tag)
