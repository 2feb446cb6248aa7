"""What joint tests share: hypotheses made independent, and the F statistic of a covariance."""

from typing import NamedTuple

from ..._backend import Array, compiled, library_of
from ..._backend.on_host.distributions import f_tail
from ..accuracy import eigenvalues_exceed, least_trusted_eigenvalue, pseudo_reciprocal, safe_divisor
from . import support, wide_support
from .estimates import rounding_noise
from .fitted import Inference
from .variances import SamplingCovariance


class JointTest(NamedTuple):
    """An F test. The first three broadcast to (1, k)."""

    statistic: Array
    rank: Array
    df: Array
    invalid: Array
    """Whether the hypotheses contradict each other, or all hold whatever the coefficients are."""
    singular: Array
    """Whether the statistic is NaN only because a robust covariance is singular or too noisy."""

    def broadcast(self, k: int) -> "JointTest":
        """With shapes that do not depend on the method, as the sides of a traced branch need."""
        zeros = library_of(self).zeros(1, k)
        return JointTest(zeros + self.statistic, zeros + self.rank, zeros + self.df, *self[3:])

    def p_value(self) -> Array:
        return library_of(self).on_host(f_tail, self.statistic, self.rank, self.df)


class Hypotheses(NamedTuple):
    """`contrasts @ (intercept, slopes) = value`. A row that is not present is all zeros."""

    contrasts: Array
    """(q, 1 + p)"""
    value: Array
    """(q,)"""
    present: Array
    """(q,): 1.0 or 0.0"""

    @classmethod
    def of(cls, contrasts: Array, value: Array) -> "Hypotheses":
        ones = library_of(contrasts).xp.ones_like(contrasts[:, 0])
        return cls(contrasts, ones * value, ones)

    def combined(self, weights: Array, present: Array) -> "Hypotheses":
        weights = present[:, None] * weights
        return Hypotheses(weights @ self.contrasts, weights @ self.value, present)


def testable(fit: Inference, given: Hypotheses, with_prior: bool) -> tuple[Hypotheses, Array]:
    """Independent, estimable combinations of the hypotheses, and whether those are invalid."""
    library, (moments, penalty, _) = fit.library, fit.library.stop_gradient(fit.factorization())
    xp = library.xp
    # In these units the rank does not depend on those of the columns.
    scales = xp.concat([moments.weight[None] ** -0.5, 1 / safe_divisor(moments.norms)])
    size = xp.abs(given.contrasts) @ scales
    allowed = xp.concat([given.contrasts[:, :1], penalty.constrain(given.contrasts[:, 1:])], axis=1)
    own, contradictory = _orthonormal(given, library.stop_gradient(allowed) * scales, size)
    invalid = contradictory | (xp.sum(own.present) == 0)
    if library.known(fit.is_singular()) is False:
        return own, invalid
    vectors = support.untestable_vectors(fit, with_prior, own.present.shape[0] + 2)
    effects = library.stop_gradient(support.null_effects(fit, own.contrasts, vectors))
    own = _estimable(own, effects)
    if with_prior:
        own = _informed(own, wide_support.information(fit, own.contrasts))
    return own, invalid


@compiled
def _orthonormal(given: Hypotheses, rows: Array, size: Array) -> tuple[Hypotheses, Array]:
    """The combinations that make `rows` orthonormal, and whether the others' values are not 0.

    `size` is the length that each row would have if nothing in it cancelled.
    """
    library, size = library_of(rows), safe_divisor(size)
    unit = rows / size[:, None]
    if unit.shape[0] > unit.shape[1]:
        return _by_svd(given, unit, size)
    gram = unit @ unit.T
    return library.with_fallback(
        eigenvalues_exceed(gram, least_trusted_eigenvalue(gram, gram.dtype)),
        lambda: _by_cholesky(given, gram, size),
        lambda: _by_svd(given, unit, size),
    )


def _by_cholesky(given: Hypotheses, gram: Array, size: Array) -> tuple[Hypotheses, Array]:
    """For hypotheses that are clearly independent."""
    library = library_of(gram)
    both = library.xp.concat([given.contrasts, given.value[:, None]], axis=1) / size[:, None]
    both = library.solve_lower(library.cholesky(gram)[0], both)
    return Hypotheses(both[:, :-1], both[:, -1], given.present), library.asarray(False)


def _by_svd(given: Hypotheses, unit: Array, size: Array) -> tuple[Hypotheses, Array]:
    library = library_of(unit)
    xp, tolerance = library.xp, library.eps(library.max_float) ** 0.7
    left, values, _ = library.svd(unit)
    present = library.promote(values > tolerance)
    value, spanned = given.value / size, left * present
    missed = xp.abs(value - spanned @ (spanned.T @ value))
    weights = pseudo_reciprocal(values)[:, None] * left.T / size
    return given.combined(weights, present), xp.any(missed > tolerance**0.5 * xp.max(xp.abs(value)))


@compiled
def _estimable(own: Hypotheses, effects: Array) -> Hypotheses:
    """The combinations on which the null vectors have no (q, count) `effects`."""
    library = library_of(effects)
    xp, absent = library.xp, library.eye(own.present.shape[0]) * (1 - own.present)
    sizes = safe_divisor(xp.max(xp.abs(effects), axis=0))
    left, values, _ = library.svd(xp.concat([effects / sizes, absent], axis=1))
    return own.combined(left.T, library.promote(values <= 8 * support.tolerance(effects)))


@compiled
def _informed(own: Hypotheses, information: Array) -> Hypotheses:
    """Without the combinations in which the rows of `information` cancel."""
    library, q = library_of(information), own.present.shape[0]
    left, values, _ = library.svd(library.xp.concat([information, library.zeros(q, q)], axis=1))
    return own.combined(left.T, library.promote(values > library.eps(values.dtype) ** 0.7))


def in_coordinates(fit: Inference, own: Hypotheses) -> tuple[Hypotheses, Array]:
    """Estimable hypotheses combined so that their coordinates are orthonormal, and those."""
    library = fit.library
    phi = library.stop_gradient(fit.contrast_coordinates(own.contrasts))
    own = _orthonormal(own, phi, library.xp.sqrt(library.row_dots(phi, phi)))[0]
    return own, fit.contrast_coordinates(own.contrasts)


def sampling_test(
    fit: Inference, gap: Array, phi: Array, present: Array, covariance: SamplingCovariance
) -> tuple[Array, Array]:
    """`F = gap' V⁻¹ gap / q`, (1, k), and q, for a (k, q) `gap` from the hypothesised values.

    The rows of `phi` are orthonormal or zero. F is NaN where a robust covariance V is singular.
    """
    moments = fit.moments()
    rounding = rounding_noise(fit.library.eps(fit.dtype)) ** 2 * moments.total_squares
    return _statistic(gap, phi, present, covariance, rounding, moments.n)


@compiled
def _statistic(
    gap: Array,
    phi: Array,
    present: Array,
    covariance: SamplingCovariance,
    rounding: Array,
    n: Array,
) -> tuple[Array, Array]:
    library = library_of(gap)
    xp, identity = library.xp, library.eye(present.shape[0])
    rank, squares = xp.sum(present), library.row_dots(gap, gap)
    if covariance.meat is None:
        noise = covariance.noise
        total = squares / noise
    else:
        matrix = covariance.meat.between(phi * present[:, None])
        noise = xp.sum(xp.linalg.diagonal(matrix), axis=-1) / rank
        scaled = xp.where(
            (noise > 0)[..., None, None], matrix / safe_divisor(noise)[..., None, None], 0.0
        )
        values, vectors = xp.linalg.eigh(scaled + identity * (1 - present))
        rotated = (gap[:, None, :] @ vectors)[..., 0, :]
        total = xp.sum(rotated**2 / values, axis=-1) / noise
        total = xp.where(values[..., 0] > library.eps(library.max_float) ** 0.7, total, xp.nan)
    certain = xp.where(squares > 64 * rounding, xp.inf, xp.zeros_like(squares))
    return xp.where(noise <= rounding / library.promote(n), certain, total) / rank, rank
