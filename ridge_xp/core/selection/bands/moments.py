"""The moments split by band, and their decomposition for any candidate.

With R the Gram factor after the unpenalised columns are projected out, band b has the kernel
`Kᵦ = Rᵦ Fᵦ⁻¹ Rᵦ'`, and a candidate's kernel is `Σ wᵦ Kᵦ`.
"""

from collections.abc import Iterable
from functools import cached_property, reduce

import numpy as np

from ...._backend import Array, HostArray, Indices, Sparse, add_trees, library_of, load
from ...accuracy import pseudo_reciprocal, safe_divisor
from ...factorization.factorization import Factorization
from ...fitting.model import Problem
from ...fitting.restriction import Restriction
from ...passes import limits
from ...solvers import svd
from ...solvers.decomposition import assemble, free_directions, row_kernel
from ...structures.moments import FactoredMoments, Reduction
from ...structures.penalty import Penalty


def typical_traces(patterns: Iterable["BandedMoments"]) -> HostArray:
    """For each band, the lower median of its positive traces, which no outlier moves, or else 0."""
    traces = np.sort([banded.traces for banded in patterns], axis=0)[::-1]
    return np.asarray(traces[np.count_nonzero(traces, axis=0) // 2, np.arange(traces.shape[1])])


class BandedMoments:
    """Of one set of rows. `codes` numbers each column's band from 0.

    If it `remembers`, it keeps the decompositions that fit in a little memory, for the final fit.
    `shared` has the kernels of a larger set of rows, from which its own may follow.
    """

    def __init__(
        self,
        problem: Problem,
        reduction: Reduction,
        codes: Indices,
        remembers: bool = False,
        shared: list[Array] | None = None,
    ) -> None:
        self.remembers, self.remembered = remembers, dict[bytes, svd.ScaledSVD]()
        self.problem, self.reduction, self.codes = problem, reduction, codes
        self.prepared = problem.prepare(reduction)
        self.moments, self.penalty = self.prepared.moments, self.prepared.penalty
        self.library, self.count = library_of(self.moments), int(codes.max()) + 1
        self.variance = self.penalty.prior_variance(self.moments)
        self.free = free_directions(self.moments, self.penalty)
        self.free_left = None if self.free is None else self.free.left
        self.kernels: list[Array] | None = None
        """Each Kᵦ, if the data is wide, so that no candidate reads all the columns again."""
        self.restriction: Restriction | None = None
        """Present if `kernels` are the shared ones, and so have yet to be restricted."""
        if shared is not None:
            restriction = Restriction.to(problem, self.free_left)
            if all(map(restriction.is_accurate, shared, self.traces.tolist())):
                self.kernels, self.restriction = shared, restriction
        if self.moments.is_wide and self.kernels is None:
            self.kernels = [self._kernel(np.flatnonzero(codes == b)) for b in range(self.count)]

    @staticmethod
    def require_room(moments: FactoredMoments, count: int, sets: int, sharing: int) -> None:
        """Refuse unless memory can hold that many `sets` of such moments, with `count` bands.

        `sharing` of them need no kernels of their own.
        """
        m, width = moments.gram_factor.shape[0], moments.n_features + moments.n_targets
        copies = 0 if isinstance(moments.gram_factor, Sparse) else 2 * (sets - 1) * m * width
        kernels = (sets - sharing) * count * moments.is_wide + limits.EIGH
        what = f"choosing penalties for {count:,} bands"
        cure = "use fewer bands, folds, or targets that are missing in different rows"
        limits.require_memory(kernels * m**2 + copies, moments, what, cure)

    @cached_property
    def df(self) -> float:
        """The number of rows, less the rank of the unpenalised terms."""
        moments, xp = self.moments, self.library.xp
        free = 0 if self.free is None else int(xp.count_nonzero(self.free.eigenvalues))
        return int(moments.n) - float(moments.n_absorbed) - float(moments.intercept) - free

    def by_column(self, values: HostArray) -> Array:
        """(p,), from a number for each band."""
        return self.library.constant(values[self.codes])

    def by_band(self, values: Array) -> HostArray:
        """The sums of (p,) values over each band, on the host."""
        return np.bincount(self.codes, self.library.to_host(values))

    @cached_property
    def traces(self) -> HostArray:
        """Each `tr Kᵦ`. It is 0 for a band that adds nothing to the unpenalised terms."""
        library, squares = self.library, self.moments.norms**2
        rest = squares
        if self.free_left is not None:
            along = self.free_left.T @ self.moments.gram_factor
            rest = squares - library.column_dots(along, along)
        rest = library.xp.where(rest > library.eps(rest.dtype) ** 0.75 * squares, rest, 0.0)
        return self.by_band(rest * self.variance)

    def fitted_squares(self, coef: Array) -> HostArray:
        """(k, bands): each `‖Rᵦ bᵦ‖²` for (k, p) slopes, on the host."""
        library, squares = self.library, []
        for band in range(self.count):
            index = library.asarray(np.flatnonzero(self.codes == band))
            own = library.xp.take(coef, index, axis=1) @ self._factor(index).T
            own = svd.project_out(own, self.free_left)
            squares.append(library.row_dots(own, own))
        return library.to_host(library.xp.stack(squares, axis=1)).astype(float)

    def _factor(self, index: Array) -> Array:
        """Some columns of the Gram factor, which stay sparse if it is."""
        return self.library.take_rows(self.moments.gram_factor.T, index).T

    def columns(self, numbers: Indices) -> Array:
        """(len(numbers), m): some columns of R, as rows."""
        chosen = self._factor(self.library.asarray(numbers))
        return svd.project_out(load(chosen).T, self.free_left)

    def _kernel(self, numbers: Indices) -> Array:
        library, index = self.library, self.library.asarray(numbers)
        own = self.moments._replace(gram_factor=self._factor(index))
        factor = pseudo_reciprocal(library.take_rows(self.variance, index))
        return row_kernel(own, Penalty(factor), self.free_left)

    def kernel(self, scales: HostArray) -> Array:
        """(m, m): `Σ wᵦ Kᵦ`."""
        if self.kernels is None:
            factor = pseudo_reciprocal(self.variance * self.by_column(scales))
            return row_kernel(self.moments, Penalty(factor), self.free_left)
        terms = (w * K for w, K in zip(scales.tolist(), self.kernels, strict=True) if w)
        return self.restricted(reduce(add_trees, terms))

    def restricted(self, matrix: Array) -> Array:
        """A sum of `kernels` as the kernel of these rows. The map is its own adjoint."""
        return matrix if self.restriction is None else self.restriction.apply(matrix)

    def factorized(self, scales: HostArray) -> tuple[Problem, Factorization]:
        """A candidate as an ordinary problem, from which the bands of scale 0 are excluded."""
        factors = self.by_column(
            np.divide(1, scales, out=np.full(self.count, np.inf), where=scales > 0)
        )
        problem = self.problem._replace(penalty=self.problem.penalty.times(factors))
        kernel = self.kernel(scales) if self.kernels and scales.any() else None
        return problem, problem.prepare(self.reduction).factorize(kernel)

    def approximate_factorization(
        self, scales: HostArray, alpha: float, resolution: float, targets: Array | None = None
    ) -> Factorization | None:
        """A candidate's factorisation from one eigensolve, to solve and score from `alpha` up.

        Small eigenvalues have no correct digits, so it gives no rank, leverage or inference.
        They matter only through `λ + α`. It is None if that can be below `resolution × max λ`,
        or if an RSS would cancel as far.
        """
        key, (m, p) = scales.tobytes(), self.moments.gram_factor.shape
        rest = self.remembered.get(key) or self._decomposition(scales)
        held = (len(self.remembered) + 1) * m * (2 * m + p)
        if self.remembers and held <= 4 * self.library.tile_elements:
            self.remembered[key] = rest
        least, greatest = (float(rest.eigenvalues[i]) for i in (0, -1))
        if not max(least, alpha) > resolution * greatest > 0:
            return None
        library, moments = (
            self.library,
            self.moments if targets is None else self.moments.targets(targets),
        )
        spectrum = assemble(moments.targets(slice(0)), rest, self.free, self.penalty.free)
        z, rss = moments.rhs.T @ spectrum.left, moments.rss
        if rest.left.shape[1] < m:
            # A subtraction saves a product, and cancels the errors of the weakest directions.
            total = library.column_dots(moments.rhs, moments.rhs)
            rss = rss + total - library.row_dots(z, z)
            if library.xp.any(rss < resolution * total):
                return None
        basis = spectrum.basis._replace(span=rest.span)
        return Factorization(
            moments, self.penalty, spectrum._replace(coordinates=z, rss=rss, basis=basis)
        )

    def _decomposition(self, scales: HostArray) -> svd.ScaledSVD:
        """By ascending λ. None is cut off, since even one that is all error belongs in `λ + α`."""
        library, R = self.library, self.moments.gram_factor
        xp, variance = library.xp, self.variance * self.by_column(scales)
        used = np.flatnonzero(scales[self.codes] > 0)

        def eigh(matrix: Array) -> tuple[Array, Array]:
            values, vectors = xp.linalg.eigh(matrix)
            return xp.maximum(values, library.eps(values.dtype) * values[-1]), vectors

        # The Gram matrix of few columns is smaller than the kernel. JAX would compile each size.
        if len(used) >= R.shape[0] or not library.mutable:
            values, vectors = eigh(self.kernel(scales))
            left = svd.project_out(vectors.T, self.free_left).T
            return svd.ScaledSVD(left, values, variance, R, left / safe_divisor(values))
        scale, slots = xp.sqrt(variance), np.zeros(len(self.codes), np.intp)
        columns = self.columns(used) * xp.take(scale, library.asarray(used))[:, None]
        values, vectors = eigh(columns @ columns.T)
        slots[used], root = 1 + np.arange(len(used)), xp.sqrt(safe_divisor(values))
        span = library.take_rows(
            xp.concat([library.zeros(1, len(used)), vectors]), library.asarray(slots)
        ).T
        return svd.ScaledSVD(
            columns.T @ vectors / root, values, scale, span, library.eye(len(used)) / root
        )
