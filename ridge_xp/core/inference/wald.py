"""Joint tests, on the least-squares estimate so that shrinkage cannot distort their level."""

from typing import NamedTuple

from ..._backend import Array, compiled, library_of
from ..._backend.distributions import f_tail
from ..accuracy import safe_divisor
from .fitted import Inference
from .methods import DEBIASED
from .variances import SamplingCovariance


class JointTest(NamedTuple):
    """Each broadcasts to (1, k)."""

    statistic: Array
    rank: Array
    df: Array
    p_value: Array
    contradictory: Array
    """The hypotheses depend on each other, and their values do not agree."""


class _Hypotheses(NamedTuple):
    """Hypotheses restated as orthonormal combinations of the coordinates."""

    gap: Array
    """(k, q): the estimate less the hypothesised value"""
    basis: Array
    """(q, r)"""
    present: Array
    """(q,): 1.0, or 0.0 for one that repeats the others or has no variance"""
    contradictory: Array


def test_contrasts(fit: Inference, contrasts: Array, value: Array) -> JointTest:
    """Test `contrasts @ (intercept, slopes) = value`."""
    library = fit.library
    parameters = fit.parameters(DEBIASED.distribution(fit).coef)[:, 0, :]
    units = library.stop_gradient(fit.parameter_variances(DEBIASED.unit_covariance(fit))[:, 0, 0])
    size, phi = (
        library.xp.abs(contrasts) @ library.xp.sqrt(units),
        fit.contrast_coordinates(contrasts),
    )
    return _test(fit, _independent(contrasts, value, parameters, phi, size))


def test_slopes(fit: Inference) -> JointTest:
    """Test that every slope is zero."""
    library, spectrum = fit.library, fit.factorization().spectrum
    basis = library.eye(spectrum.present.shape[0])[1:, :]
    gap, present = spectrum.coordinates[:, 1:], spectrum.present[1:]
    return _test(fit, _Hypotheses(gap, basis, present, library.asarray(False)))


@compiled
def _independent(
    contrasts: Array, value: Array, parameters: Array, phi: Array, size: Array
) -> _Hypotheses:
    """From the SVD of the coordinates `phi`. `size` is each row's norm before anything cancels."""
    library = library_of(contrasts)
    xp = library.xp
    tolerance = library.eps(library.max_float) ** 0.7
    size = safe_divisor(size)[:, None]
    left, values, basis = library.svd(phi / size)
    present = library.promote(values > tolerance)
    gap = (contrasts @ parameters - value[:, None]) / size
    testable = present[:, None] * (left.T @ gap)
    rounding = (xp.abs(contrasts) @ xp.abs(parameters) + xp.abs(value)[:, None]) / size
    contradictory = xp.any(
        xp.abs(gap - left @ testable) > tolerance**0.5 * xp.max(rounding, axis=0)
    )
    return _Hypotheses((testable / safe_divisor(values)[:, None]).T, basis, present, contradictory)


def _test(fit: Inference, hypotheses: _Hypotheses) -> JointTest:
    library, (_, covariance, df, _), moments = (
        fit.library,
        DEBIASED.distribution(fit),
        fit.moments(),
    )
    assert isinstance(covariance, SamplingCovariance)
    rounding = (4 * library.eps(fit.dtype)) ** 2 * moments.total_squares
    statistic, rank = _statistic(hypotheses, covariance, rounding, moments.n)
    p_value = library.on_host(f_tail, statistic, rank, df)
    return JointTest(statistic, rank, df, p_value, hypotheses.contradictory)


@compiled
def _statistic(
    hypotheses: _Hypotheses, covariance: SamplingCovariance, rounding: Array, n: Array
) -> tuple[Array, Array]:
    """`F = gap' V⁻¹ gap / q`, (1, k), and q. It is NaN where a robust covariance V is singular."""
    gap, basis, present, contradictory = hypotheses
    library = library_of(gap)
    xp = library.xp
    rank, squares = xp.sum(present), library.row_dots(gap, gap)
    if covariance.meat is None:
        noise = covariance.noise
        total = squares / noise
    else:
        matrix = covariance.meat.between(basis * present[:, None])
        noise = xp.sum(xp.linalg.diagonal(matrix), axis=-1) / rank
        scaled = xp.where(
            (noise > 0)[..., None, None], matrix / safe_divisor(noise)[..., None, None], 0.0
        )
        values, vectors = xp.linalg.eigh(scaled + library.eye(present.shape[0]) * (1 - present))
        rotated = (gap[:, None, :] @ vectors)[..., 0, :]
        total = xp.sum(rotated**2 / values, axis=-1) / noise
        total = xp.where(values[..., 0] > library.eps(library.max_float) ** 0.7, total, xp.nan)
    certain = xp.where(squares > 64 * rounding, xp.inf, xp.zeros_like(squares))
    total = xp.where(noise <= rounding / library.promote(n), certain, total)
    return xp.where(contradictory, xp.nan, total / rank), rank
