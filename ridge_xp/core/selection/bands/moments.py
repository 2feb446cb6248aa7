"""The moments split by band, and their decomposition for any candidate.

With R the Gram factor after the unpenalised columns are projected out, band b has the kernel
`Kᵦ = Rᵦ Fᵦ⁻¹ Rᵦ'`, and a candidate's kernel is `Σ wᵦ Kᵦ`.
"""

import numpy as np

from ...._backend import Array, HostArray, Indices, library_of, load
from ...accuracy import pseudo_reciprocal, safe_divisor
from ...factorization.factorization import Factorization
from ...fitting.model import Problem
from ...passes import limits
from ...solvers import svd
from ...solvers.decomposition import assemble, free_directions, row_kernel
from ...structures.moments import FactoredMoments, Reduction
from ...structures.penalty import Penalty


class BandedMoments:
    """Of one set of rows. `codes` numbers each column's band from 0."""

    def __init__(self, problem: Problem, reduction: Reduction, codes: Indices) -> None:
        self.problem, self.reduction, self.codes = problem, reduction, codes
        self.prepared = problem.prepare(reduction)
        self.moments, self.penalty = self.prepared.moments, self.prepared.penalty
        self.library, self.count = library_of(self.moments), int(codes.max()) + 1
        self.variance = self.penalty.prior_variance(self.moments)
        self.free = free_directions(self.moments, self.penalty)
        self.free_left = None if self.free is None else self.free.left
        self.kernels: list[Array] | None = None
        """Each Kᵦ, if the data is wide, so that no candidate reads all the columns again."""
        if self.moments.is_wide:
            self.kernels = [self._kernel(np.flatnonzero(codes == b)) for b in range(self.count)]

    @staticmethod
    def require_room(problem: Problem, m: int, count: int, sets: int) -> None:
        """Refuse unless memory can hold that many `sets` with m rows of moments."""
        rows, p = problem.rows, problem.rows.n_features
        held = m * (count * m + rows.width) if m < p else 2 * m * rows.width
        what = f"choosing penalties for {count:,} bands on {sets:,} set(s) of rows"
        limits.require_memory(
            sets * held + limits.EIGH * m**2, rows, what, "use fewer bands or folds"
        )

    def by_column(self, values: HostArray) -> Array:
        """(p,), from a number for each band."""
        return self.library.constant(values[self.codes])

    def by_band(self, values: Array) -> HostArray:
        """The sums of (p,) values over each band, on the host."""
        return np.bincount(self.codes, self.library.to_host(values))

    def traces(self) -> HostArray:
        """Each `tr Kᵦ`. It is 0 for a band that adds nothing to the unpenalised terms."""
        library, squares = self.library, self.moments.norms**2
        rest = squares
        if self.free_left is not None:
            along = self.free_left.T @ self.moments.gram_factor
            rest = squares - library.column_dots(along, along)
        rest = library.xp.where(rest > library.eps(rest.dtype) ** 0.75 * squares, rest, 0.0)
        return self.by_band(rest * self.variance)

    def columns(self, numbers: Indices) -> Array:
        """(len(numbers), m): some columns of R, as rows."""
        chosen = self.library.take_rows(self.moments.gram_factor.T, self.library.asarray(numbers))
        return svd.project_out(load(chosen), self.free_left)

    def _kernel(self, numbers: Indices) -> Array:
        library, index = self.library, self.library.asarray(numbers)
        own = self.moments._replace(
            gram_factor=library.take_rows(self.moments.gram_factor.T, index).T
        )
        factor = pseudo_reciprocal(library.take_rows(self.variance, index))
        return row_kernel(own, Penalty(factor), self.free_left)

    def kernel(self, scales: HostArray) -> Array:
        """(m, m): `Σ wᵦ Kᵦ`."""
        if self.kernels is None:
            factor = pseudo_reciprocal(self.variance * self.by_column(scales))
            return row_kernel(self.moments, Penalty(factor), self.free_left)
        first, *rest = (w * K for w, K in zip(scales.tolist(), self.kernels, strict=True) if w)
        return sum(rest, first)

    def exactly(self, scales: HostArray) -> tuple[Problem, Factorization]:
        """A candidate as an ordinary problem, from which the bands of scale 0 are excluded."""
        factors = self.by_column(
            np.divide(1, scales, out=np.full(self.count, np.inf), where=scales > 0)
        )
        problem = self.problem._replace(penalty=self.problem.penalty.times(factors))
        return problem, problem.prepare(self.reduction).factorize()

    def quickly(
        self, scales: HostArray, alpha: float, resolution: float, targets: Array | None = None
    ) -> Factorization | None:
        """A candidate's factorisation from one eigensolve, to solve and score from `alpha` up.

        Small eigenvalues have no correct digits, so it gives no rank, leverage or inference.
        They matter only through `λ + α`. If that can be below `resolution × max λ`, it is None.
        """
        library, m = self.library, self.moments.gram_factor.shape[0]
        xp, variance = library.xp, self.variance * self.by_column(scales)
        used = np.flatnonzero(scales[self.codes] > 0)
        # The Gram matrix of few columns is smaller than the kernel. JAX would compile each size.
        narrow = library.mutable and len(used) < m
        if narrow:
            columns = (
                self.columns(used) * xp.sqrt(xp.take(variance, library.asarray(used)))[:, None]
            )
        values, vectors = xp.linalg.eigh(columns @ columns.T if narrow else self.kernel(scales))
        least, greatest = (float(x) for x in (values[0], values[-1]))
        if not max(least, alpha) > resolution * greatest > 0:
            return None
        values = xp.clip(values, library.eps(values.dtype) * greatest, None)
        if narrow:
            slots = np.zeros(len(self.codes), np.intp)
            slots[used] = 1 + np.arange(len(used))
            padded = xp.concat([library.zeros(1, len(used)), vectors])
            span, root = library.take_rows(padded, library.asarray(slots)).T, xp.sqrt(values)
            mix = library.eye(len(used)) / root
            rest = svd.ScaledSVD(columns.T @ vectors / root, values, xp.sqrt(variance), span, mix)
        else:
            left = svd.project_out(vectors.T, self.free_left).T
            rest = svd.ScaledSVD(left, values, variance, self.moments.gram_factor, left / values)
        moments = self.moments if targets is None else self.moments.targets(targets)
        return self._assembled(moments, rest)

    def _assembled(self, moments: FactoredMoments, rest: svd.ScaledSVD) -> Factorization:
        """The least-squares RSS is what the coordinates leave, so that their errors cancel."""
        library = self.library
        spectrum = assemble(moments.targets(slice(0)), rest, self.free, self.penalty.free)
        z, total = moments.rhs.T @ spectrum.left, library.column_dots(moments.rhs, moments.rhs)
        missed = total - library.row_dots(z, z)
        rounding = 256 * library.eps(total.dtype) * safe_divisor(total)
        rss = moments.rss + library.xp.where(library.xp.abs(missed) > rounding, missed, 0.0)
        basis = spectrum.basis._replace(span=rest.span)
        return Factorization(
            moments, self.penalty, spectrum._replace(coordinates=z, rss=rss, basis=basis)
        )
