"""A fit within bounds as a submodel: an ordinary ridge on the columns not at a bound."""

from functools import partial

from ..._backend import Array, library_of
from ..factorization.factorization import Factorization
from ..factorization.points import predict
from ..factorization.training import training_runner
from ..moments.batches import mapped
from ..passes.centring import Centre
from ..passes.limits import require_memory
from ..passes.rows import Rows
from ..structures.moments import FactoredMoments
from ..structures.penalty import Penalty
from .model import Model, Problem


def on_free_columns(
    moments: FactoredMoments, penalty: Penalty, free: Array, coef: Array
) -> tuple[FactoredMoments, Penalty]:
    """The unbounded problem of one target, in which all but the `free` columns keep their `coef`.

    Their part is taken out of y, and they become constant columns with `coef` for a prior mean.
    """
    library = library_of(moments)
    xp, mask = library.xp, library.promote(free)
    held, norms = xp.where(free, 0.0, coef)[None, :], moments.norms * mask
    moments = moments.less(held)._replace(
        gram_factor=moments.gram_factor * mask,
        norms=norms,
        rank=xp.minimum(moments.rank, library.cast(xp.count_nonzero(norms), moments.rank.dtype)),
        d_xty=None if moments.d_xty is None else moments.d_xty * mask[:, None],
    )
    return moments, penalty._replace(
        factor=mask if penalty.factor is None else penalty.factor * mask,
        mean=held if penalty.mean is None else held + penalty.mean * mask,
        bounds=None,
    )


def free_columns(model: Model) -> Array:
    """(a, k, p): whether each coefficient is strictly within its bounds."""
    assert model.penalty.bounds is not None
    mask: Array = model.penalty.bounds.reached(model.coef) == 0
    return mask


def submodel(model: Model, i: int, j: int) -> Model:
    """That of alpha i and target j."""
    if model.submodels:
        return model.submodels[i][j]
    own = model._replace(spectrum=None, kernel=None, sandwich=None, residuals=None, ok=None)
    own = own._replace(alpha=own.alpha[i : i + 1, :], coef=own.coef[i : i + 1, ...])
    own = own.targets(slice(j, j + 1))
    free, coef = free_columns(own)[0, 0, :], own.coef[0, 0, :]
    moments, penalty = on_free_columns(own.moments, own.penalty, free, coef)
    return own._replace(moments=moments, penalty=penalty)


def with_submodels(problem: Problem, model: Model) -> Model:
    """With the robust covariance of every submodel, each from its own pass over the rows."""
    (a, k, p), m = model.coef.shape, model.moments.gram_factor.shape[0]
    rows, frees = problem.rows.indexable, free_columns(model)
    size = a * k * m * (2 * p + 5 * m) + (rows.size * rows.entries if rows else 0)
    what = f"a robust covariance within bounds for {a * k:,} fit(s)"
    require_memory(size, model, what, "fit fewer alphas or targets, or pass the rows in batches")

    def one(i: int, j: int) -> Model:
        own, free, xp = submodel(model, i, j), frees[i, j, :], library_of(model).xp
        factorization, centre = Factorization.of(own.moments, own.penalty), own.moments.centre
        transform = partial(_free_rows, centre, free, own.coef)
        source = mapped(problem.rows.targets(slice(j, j + 1)), transform, p)
        zero = xp.zeros_like(centre.y_offset)
        centre = centre._replace(y_origin=xp.zeros_like(centre.y_origin), y_offset=zero)
        centred = factorization._replace(moments=own.moments._replace(centre=centre))
        run = training_runner(source, centred, problem.intercept, problem.within)
        sandwich = run(lambda rows: problem.covariance.sandwich(rows, centred, own.alpha))
        return own._replace(spectrum=factorization.spectrum, sandwich=sandwich)

    return model._replace(submodels=tuple(tuple(one(i, j) for j in range(k)) for i in range(a)))


def _free_rows(centre: Centre, free: Array, coef: Array, rows: Rows) -> Rows:
    """With zeros in the held columns, and with y less its mean and their part."""
    library = library_of(coef)
    held = library.xp.where(free, 0.0, coef)
    rows = rows.whole()
    Y = predict(Rows(rows.X, rows.Y), centre, held, library.max_float)[:, 0, :]
    return rows._replace(X=rows.X * library.cast(free, rows.X.dtype), Y=Y)
