"""Which quantities the data can support a test of, and on how many degrees of freedom.

A quantity c'β is estimable if c is orthogonal to the null space of the design. That is tested
against a few random null vectors, which costs far less than a basis of them.
"""

import numpy as np

from ..._backend import Array, compiled, library_of, load
from ..accuracy import safe_divisor
from ..factorization.factorization import Factorization
from ..factorization.points import Projection
from ..passes.blocks import map_rows
from ..passes.centring import Centre
from ..passes.rows import Rows
from . import wide_support
from .fitted import Inference, remembered

PROBES = 4


def tolerance(like: Array) -> float:
    """The relative size below which a component counts as rounding error."""
    library = library_of(like)
    return float(library.eps(library.max_float) ** 0.4)


def null_vectors(fit: Inference, with_prior: bool, count: int = PROBES) -> Array:
    """(count, p): random slopes that change no fitted value, or zeros if there are none.

    For a method that works `with_prior`, the penalty stands in for the rows that wide data lacks,
    so only collinearity among its unpenalised columns counts.
    """
    library, factorization = fit.library, fit.library.stop_gradient(fit.factorization())
    rng, p = np.random.default_rng(0), factorization.moments.n_features
    draws, mixing = (library.constant(rng.normal(size=(count, x))) for x in (p, min(count, p)))
    if with_prior:
        draws = library.xp.where(fit.is_wide() & ~fit.unpenalised(), 0.0, draws)
    units = library.stop_gradient(fit.unit_variances()[1:, 0, 0])
    return _null_vectors(factorization, draws, mixing, units)


@compiled
def _null_vectors(
    factorization: Factorization, draws: Array, mixing: Array, unit_variances: Array
) -> Array:
    library, (moments, penalty, spectrum) = library_of(draws), factorization
    xp = library.xp
    norms = xp.where(moments.norms > 0, moments.norms, safe_divisor(xp.abs(moments.centre.mean)))

    def projected(vectors: Array) -> Array:
        vectors = penalty.constrain(vectors)
        fitted = (moments.gram_factor @ vectors.T).T
        return vectors - factorization.to_features(fitted @ spectrum.left)

    # The projection is oblique, so in very different units one null vector would swamp the others.
    separated = xp.linalg.qr((projected(draws / norms) * norms).T)[0].T
    vectors = projected(projected(xp.where(xp.any(draws != 0, axis=0), separated / norms, 0.0)))
    sizes = xp.clip(xp.max(xp.abs(vectors) * norms, axis=1, keepdims=True), 1.0, None)
    vectors = mixing @ (vectors / sizes)
    # A coefficient with a large variance also takes up more of the rounding error.
    rounding = xp.max(xp.where(moments.norms > 0, moments.rounding, 1.0))
    inflation = 64 * library.eps(draws.dtype) * rounding * xp.sqrt(unit_variances) * norms
    noise = xp.clip(inflation, tolerance(draws) / 8, 8 * tolerance(draws)) / norms
    return xp.where(factorization.is_singular() & (xp.abs(vectors) > noise), vectors, 0.0)


def _has_null_space(fit: Inference, with_prior: bool) -> bool:
    """False only where it is known that every quantity is estimable."""
    known = fit.library.known
    if with_prior and fit.model.penalty.free is None and known(fit.is_wide()):
        return False
    return known(fit.is_singular()) is not False


def untestable_vectors(fit: Inference, with_prior: bool, count: int = PROBES) -> Array:
    """(count, p): `null_vectors`, with those among copies, which a prior does not make testable."""
    if not with_prior:
        return null_vectors(fit, with_prior, count)
    copies = wide_support.copy_vectors(fit, count)
    if not _has_null_space(fit, with_prior):
        return copies
    return copies + null_vectors(fit, with_prior, count)


def null_effects(fit: Inference, contrasts: Array, vectors: Array) -> Array:
    """(q, count): how far each null vector moves each (q, 1 + p) contrast, beside its terms.

    The intercept moves by `−x̄'v`, to keep the fitted values. Rounding errors are set to zero.
    """
    xp, moments = fit.library.xp, fit.library.stop_gradient(fit.moments())
    mean, sizes = moments.centre.mean, xp.abs(vectors)
    moves = xp.concat([-(vectors @ mean)[:, None], vectors], axis=1)
    scales = xp.abs(mean) + moments.norms / xp.sqrt(moments.weight)
    terms = xp.abs(contrasts) @ xp.concat([(sizes @ scales)[:, None], sizes], axis=1).T
    effects = contrasts @ moves.T
    return xp.where(xp.abs(effects) > tolerance(mean) * terms, effects, 0.0)


def inestimable_parameters(fit: Inference, with_prior: bool) -> Array | None:
    """(1 + p,), or None if it is known that there are none."""
    return fit.remember(("inestimable", with_prior), lambda fit: _inestimable(fit, with_prior))


def _inestimable(fit: Inference, with_prior: bool) -> Array | None:
    library, xp, excluded = fit.library, fit.library.xp, excluded_parameters(fit)
    if library.known(fit.is_singular()) is False:
        return excluded
    vectors = untestable_vectors(fit, with_prior)
    intercept = library.promote(library.arange(1 + vectors.shape[1]) == 0)[None, :]
    slopes = xp.any(vectors != 0, axis=0) | (fit.moments().norms == 0)
    if with_prior and fit.model.penalty.free is not None:
        slopes = slopes | wide_support.spanned_columns(fit, tolerance(vectors))
    found = xp.concat([xp.any(null_effects(fit, intercept, vectors) != 0, axis=1), slopes])
    return found if excluded is None else found | excluded


@remembered
def excluded_parameters(fit: Inference) -> Array | None:
    """(1 + p,): those that the constraints hold at 0. It is None without constraints."""
    library, penalty = fit.library, fit.model.penalty
    if penalty.sum_to_zero is None:
        return None
    return library.xp.concat([library.zeros(1) > 0, penalty.freedom(fit.moments()) == 0])


def inestimable_points(fit: Inference, rows: Rows, with_prior: bool) -> Array | None:
    """(n,), or None if it is known that there are none."""
    if not _has_null_space(fit, with_prior):
        return None
    library, vectors = fit.library, null_vectors(fit, with_prior)
    xp, moments = library.xp, library.stop_gradient(fit.moments())
    rounding = (
        4 * max(library.eps(fit.dtype), library.eps(rows.X.dtype)) * xp.abs(moments.centre.mean)
    )
    slack = xp.abs(vectors) @ (
        tolerance(vectors) * moments.norms / xp.sqrt(moments.weight) + rounding
    )
    centre = library.promote_floats(moments.centre)
    return map_rows(_leaves_row_space, Rows(library.stop_gradient(rows.X)), centre, vectors, slack)


def _leaves_row_space(block: Rows, centre: Centre, vectors: Array, slack: Array) -> Array:
    xp, X = block.library.xp, centre.centred_x(Rows(load(block.X)))
    bound = tolerance(vectors) * (xp.abs(X) @ xp.abs(vectors).T) + slack
    return xp.any(xp.abs(X @ vectors.T) > bound, axis=1)


def rests_on_one_cluster(fit: Inference, phi: Array) -> Array | None:
    """(q,): whether leaving out some cluster makes a quantity with coordinates φ inestimable."""
    sandwich = fit.model.sandwich
    if sandwich is None or sandwich.unsupported is None:
        return None
    return _touches(phi, sandwich.unsupported)


def _touches(phi: Array, probes: Array) -> Array:
    library = library_of(phi)
    xp, phi = library.xp, library.promote(phi)
    size = 2 * tolerance(phi) * xp.sqrt(library.row_dots(phi, phi))
    return xp.any(xp.abs(phi @ probes.T) > size[:, None], axis=1)


@remembered
def parameters_on_one_cluster(fit: Inference) -> Array | None:
    """(1 + p,): `rests_on_one_cluster` for the parameters."""
    intercept = rests_on_one_cluster(fit, fit.intercept_coordinates())
    if intercept is None or fit.model.sandwich is None:
        return None
    slopes = map_rows(_touching_rows, Rows(fit.directions()), None, fit.model.sandwich.unsupported)
    return fit.library.xp.concat([intercept, slopes])


def points_on_one_cluster(fit: Inference, rows: Rows) -> Array | None:
    """(n,): `rests_on_one_cluster` for the predictions."""
    library, sandwich = fit.library, fit.model.sandwich
    if sandwich is None or sandwich.unsupported is None:
        return None
    if library.known(library.xp.any(sandwich.unsupported != 0)) is False:
        return None
    project = fit.projection(rows, library.max_float)
    return map_rows(_touching_rows, Rows(rows.X), project, sandwich.unsupported)


def _touching_rows(block: Rows, project: Projection | None, probes: Array) -> Array:
    return _touches(block.X if project is None else project(block.X), probes)


def least_df(weights: Array, df: Array) -> Array:
    """(rows,): the least of `df` over the entries in which each row of `weights` is not zero."""
    xp = library_of(df).xp
    return xp.min(xp.where(load(weights) != 0, df, xp.inf), axis=1)


def point_df(fit: Inference, rows: Rows, df: Array) -> Array:
    """(n, 1, 1): the least degrees of freedom of the parameters that each prediction involves."""
    xp = fit.library.xp
    least = xp.minimum(
        map_rows(_least_df_block, Rows(rows.X), df[1:]),
        xp.where(fit.moments().intercept > 0, df[0], xp.max(df[1:])),
    )
    return least[:, None, None]


def _least_df_block(block: Rows, df: Array) -> Array:
    return least_df(block.X, df)
