"""What goes into a fit, and what comes out."""

from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias, TypeVar

from ..._backend import Array, DType, Sparse, library_of, tree_map
from ..accuracy import both_ok
from ..autodiff.zeros import constant_at_zero
from ..covariance.base import Covariance, Sandwich
from ..effects.levels import AbsorbedSet
from ..effects.within import Within
from ..factorization.factorization import Factorization
from ..moments.batches import Batches
from ..moments.reduction import compact, reduce_rows
from ..passes.centring import Centre
from ..passes.limits import require_memory
from ..passes.rows import Rows
from ..structures.moments import FactoredMoments, Reduction, take_along
from ..structures.penalty import Penalty
from ..structures.spectrum import Spectrum

T = TypeVar("T")
Solver: TypeAlias = Literal["auto", "cholesky", "svd", "cg"]


class Prepared(NamedTuple):
    """The part of a fit that does not depend on alpha."""

    moments: FactoredMoments
    penalty: Penalty
    gram: Array | None
    """G, where it is known to be well conditioned."""
    ok: Array | None
    spectrum: Spectrum | None = None

    def factorize(self, kernel: Array | None = None) -> Factorization:
        if self.spectrum is None:
            return Factorization.of(self.moments, self.penalty, kernel)
        return Factorization(self.moments, self.penalty, self.spectrum)


class Problem(NamedTuple):
    """Checked data and options."""

    rows: Rows | Batches
    dtype: DType
    """Of the results."""
    intercept: bool
    penalty: Penalty
    standardize: bool
    solver: Solver
    covariance: Covariance
    sigma2: Array | None
    """(1,) or (k,): the noise variance, if it is known"""
    keep_residuals: bool
    within: Within | None = None
    """The projection off fixed effects that `rows` came from."""
    absorbed: tuple[AbsorbedSet, ...] = ()
    decompose: Callable[[FactoredMoments], Spectrum] | None = None
    """Gives the spectrum under a penalty that is not diagonal, as that of a kernel is not."""

    @property
    def weights_and_factors(self) -> tuple[Array | None, Array | None]:
        """The row weights and penalty factors, by which few results have a derivative at 0."""
        rows = self.rows.indexable
        return rows and rows.weight, self.penalty.factor

    def reduce(self, dtype: DType) -> Reduction:
        """The moments of all rows, with products in `dtype` if the rows have yet to be read."""
        if isinstance(self.rows, Batches):
            return self.rows.reduction(self.intercept)
        reduction = reduce_rows(self.rows, dtype, self.intercept)
        if self.within is None:
            return reduction
        return self.within.adjusted(reduction, self.penalty if self.standardize else None)

    def prepare(self, reduction: Reduction, keep_sparse: bool = False) -> Prepared:
        """Apply the constraints and `standardize` to the moments of all rows, or of a fold.

        With `keep_sparse` the moments stay those of X, and the solver must apply the constraints.
        """
        moments, gram, ok = reduction
        library = library_of(moments)
        xp = library.xp
        if self.penalty.sum_to_zero is not None and not keep_sparse:
            moments, gram = constrained(moments, self.penalty), None
        penalty = self.penalty
        if penalty.factor is not None:
            penalty = penalty._replace(factor=constant_at_zero(penalty.factor))
        penalty = penalty.standardized(moments) if self.standardize else penalty
        if library.is_traced(penalty.factor):
            ok = both_ok(ok, xp.all(xp.isfinite(penalty.factor)))
        if ok is not None:
            # NaN is kept away from the eigensolver, which may not return on it.
            arrays = (moments.gram_factor, moments.norms, penalty.factor)
            gram_factor, norms, factor = tree_map(lambda x: xp.where(ok, x, 0.0), arrays)
            moments = moments._replace(gram_factor=gram_factor, norms=norms)
            penalty = penalty._replace(factor=factor)
        return Prepared(moments, penalty, gram, ok, self.decompose and self.decompose(moments))


def constrained(moments: FactoredMoments, penalty: Penalty) -> FactoredMoments:
    """`penalty.constrained`, after making sparse rows small if it would fill them in."""
    if isinstance(moments.gram_factor, Sparse) and penalty.sum_to_zero is not None:
        moments = penalty.without_excluded(moments)
    if isinstance(moments.gram_factor, Sparse) and penalty.changes(moments):
        size, p = min(moments.gram_factor.shape), moments.n_features
        what = f"an interaction with a category, among {p:,} columns,"
        cure = "write C(column, spans_intercept=False) for that category, or merge its rare levels"
        require_memory(4 * size * p, moments, what, cure)
        moments = compact(moments)
    return penalty.constrained(moments)


class Model(NamedTuple):
    """Everything a result holds. It refers to none of the caller's arrays."""

    alpha: Array
    """(a, 1 or k)"""
    coef: Array
    """(a, k, p)"""
    moments: FactoredMoments
    penalty: Penalty
    spectrum: Spectrum | None
    """Absent after a Cholesky or iterative solve, until inference asks for it."""
    kernel: Array | None
    """Kept from a Cholesky solve of wide data, so that it need not be formed twice."""
    sigma2: Array | None
    sandwich: Sandwich | None
    residuals: Array | None
    """(n, a, k)"""
    ok: Array | None
    """(a, 1); absent where the input could be checked"""
    groups: tuple["Model", ...] = ()
    """The model of each group of targets, if they do not all share one factorisation."""
    mean_gaps: Array | None = None
    """(k, p): the mean of X over each target's rows, less that in `moments`, if the rows differ"""
    effects: Array | None = None
    """(levels, a, k): the fixed effects, one set after another"""
    submodels: tuple[tuple["Model", ...], ...] = ()
    """Under bounds and a robust covariance, the model of the free columns by alpha and target."""

    @property
    def has_failed(self) -> bool:
        """Whether it is known that every answer is NaN."""
        library = library_of(self)
        return self.ok is not None and library.known(library.xp.any(self.ok)) is False

    @property
    def centre(self) -> Centre:
        """The means to predict from. With `mean_gaps`, the offset of y is (a, k)."""
        centre = self.moments.centre
        if self.mean_gaps is None:
            return centre
        library = library_of(self)
        # The NaN of a target that could not be fitted must not reach the others' gradients.
        coef = library.xp.where(library.xp.isnan(self.coef), 0.0, self.coef)
        shift = library.row_dots(coef, self.mean_gaps)
        return centre._replace(y_offset=centre.y_offset - shift)

    def alphas(self, numbers: Array) -> "Model":
        """The fits at some of the alphas."""
        library, count = library_of(self), self.alpha.shape[0]

        def pick(values: Array, axis: int = 0) -> Array:
            return (
                values
                if values.shape[axis] < count
                else library.xp.take(values, numbers, axis=axis)
            )

        sandwich = self.sandwich
        return self._replace(
            alpha=pick(self.alpha),
            coef=pick(self.coef),
            sandwich=sandwich and sandwich._replace(ridge=tree_map(pick, sandwich.ridge)),
            residuals=None if self.residuals is None else pick(self.residuals, 1),
            ok=None if self.ok is None else pick(self.ok),
            effects=None if self.effects is None else pick(self.effects, 1),
            groups=tuple(group.alphas(numbers) for group in self.groups),
            submodels=_some(self.submodels, numbers),
        )

    def targets(self, which: slice | Array) -> "Model":
        """The fits of some targets, by a slice or their numbers. `groups` is left as it is."""

        def pick(values: Array, axis: int = 1) -> Array:
            shared = values.shape[axis] < self.coef.shape[1]
            return values if shared else take_along(values, which, axis)

        sandwich = self.sandwich
        return self._replace(
            alpha=pick(self.alpha),
            coef=pick(self.coef),
            moments=self.moments.targets(which),
            penalty=self.penalty.targets(which),
            spectrum=self.spectrum and self.spectrum.targets(which),
            sigma2=None if self.sigma2 is None else pick(self.sigma2, 0),
            sandwich=sandwich and Sandwich(*tree_map(pick, sandwich[:2]), *sandwich[2:]),
            residuals=None if self.residuals is None else pick(self.residuals, 2),
            effects=None if self.effects is None else pick(self.effects, 2),
            mean_gaps=None if self.mean_gaps is None else pick(self.mean_gaps, 0),
            submodels=tuple(_some(row, which) for row in self.submodels),
        )


def _some(items: tuple[T, ...], which: slice | Array) -> tuple[T, ...]:
    if isinstance(which, slice):
        return items[which]
    return items and tuple(items[i] for i in library_of(which).to_host(which).tolist())
