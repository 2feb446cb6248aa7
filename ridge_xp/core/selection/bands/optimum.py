"""The band penalties that minimise the restricted likelihood, by quasi-Newton steps.

With `vᵦ = 1 / αᵦ` and `V = I + Σ vᵦ Kᵦ`, twice the score is `m log D + log |V|` and a constant,
where `D = rss + y'V⁻¹y` is the penalised RSS. Its derivative by `log vᵦ` is
`edfᵦ − m αᵦ bᵦ'Fᵦbᵦ / D`. Each step takes one Cholesky factorisation.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from ...._backend import Array, HostArray, library_of
from ...._backend.on_host.minimization import minimize_within
from ...accuracy import equilibrate
from ...solvers.svd import project_out
from .moments import BandedMoments, typical_traces

Score: TypeAlias = Callable[[HostArray], tuple[float, HostArray]]
"""From v to twice the mean score of some targets, and its derivative by `log v`."""
STRONG = 100
"""Few rows can give a second minimum, so there a second start has this much more signal."""


def reml_optimum(
    patterns: Sequence[tuple[BandedMoments, HostArray]], start: HostArray
) -> HostArray:
    """The v that is best for some targets of each pattern together, from the v of a `start`.

    Steps are taken in `log(1 + vᵦ tr Kᵦ / cᵦ)`, where cᵦ is about the weakest signal that the band
    can show. That is logarithmic for a strong band, and reaches 0 for one with no signal.
    """
    first, df = patterns[0][0], sum(banded.df for banded, _ in patterns) / len(patterns)
    traces = typical_traces(banded for banded, _ in patterns)
    eps, live = first.library.eps(first.library.max_float), traces > 0
    weakest = np.sqrt(np.minimum(np.bincount(first.codes), df))
    units, scores = weakest / np.where(live, traces, 1), [_score(*own) for own in patterns]
    counts = np.array([len(targets) for _, targets in patterns])
    weights = counts / counts.sum()
    # Beyond this, the rounding error of a singular matrix would swamp the identity.
    largest = 1e-2 / eps if any(x.prepared.gram is None for x, _ in patterns) else eps**-1.5

    def objective(position: HostArray) -> tuple[float, HostArray]:
        ratios = np.maximum(np.expm1(position), eps**0.5)
        each = zip(*(score(ratios * units * live) for score in scores), strict=True)
        value, slope = (weights @ np.array(x) for x in each)
        return float(value), slope * (1 + ratios) / ratios

    limits = np.log1p(largest / weakest) * live
    starts = [start * traces, *[STRONG * (start @ traces + df)] * (df < 2 * len(first.codes))]
    ends = [
        minimize_within(objective, np.minimum(np.log1p(x / weakest), limits), limits)
        for x in starts
    ]
    found = min(ends, key=lambda end: end[0])[1]
    return np.asarray(np.expm1(found) * units)


def _score(banded: BandedMoments, targets: HostArray) -> Score:
    library = banded.library
    moments = banded.moments.targets(library.asarray(targets))
    Y = project_out(moments.rhs.T, banded.free_left).T
    if banded.kernels is not None:
        return partial(_dual, banded, Y, moments.rss)
    columns = banded.columns(np.arange(len(banded.codes)))
    columns = columns * library.xp.sqrt(banded.variance)[:, None]
    return partial(_primal, banded, Y, moments.rss, columns, columns @ columns.T)


def _inverse_factor(matrix: Array) -> tuple[Array, Array]:
    """`L⁻¹` and `log |LL'|`, for `LL' = I + matrix`. The latter is NaN if there is no such L."""
    library = library_of(matrix)
    xp, eye = library.xp, library.eye(matrix.shape[0])
    norms = xp.sqrt(1 + xp.linalg.diagonal(matrix))
    lower, exists = library.cholesky(equilibrate(eye + matrix, norms)[0])
    if not exists:
        return eye, library.zeros() + xp.nan
    log_det = 2 * xp.sum(xp.log(norms * xp.linalg.diagonal(lower)))
    return library.solve_lower(lower, eye) / norms, log_det


def _value(df: float, squares: Array, log_det: Array) -> float:
    xp = library_of(squares).xp
    return float(df * xp.mean(xp.log(squares)) + log_det)


def _primal(
    banded: BandedMoments, Y: Array, rss: Array, columns: Array, gram: Array, v: HostArray
) -> tuple[float, HostArray]:
    """From `I + SGS` with `S = diag √v`, whose accuracy does not depend on the bands' scales."""
    library, df, scale = banded.library, banded.df, banded.by_column(np.sqrt(v))[:, None]
    dots, (inverse, log_det) = library.column_dots, _inverse_factor(scale * gram * scale.T)
    coef = inverse.T @ (inverse @ (scale * (columns @ Y)))
    missed = Y - columns.T @ (scale * coef)
    squares = rss + dots(missed, missed) + dots(coef, coef)
    slopes = 1 - dots(inverse, inverse) - df * library.xp.mean(coef**2 / squares, axis=1)
    return _value(df, squares, log_det), banded.by_band(slopes)


def _dual(banded: BandedMoments, Y: Array, rss: Array, v: HostArray) -> tuple[float, HostArray]:
    """From V. The derivative by vᵦ is `tr (V⁻¹ − m uu'/D) Kᵦ`, with `u = V⁻¹y`."""
    assert banded.kernels is not None
    library, (inverse, log_det) = banded.library, _inverse_factor(banded.kernel(v))
    xp, df, whitened = library.xp, banded.df, inverse @ Y
    squares = rss + library.column_dots(whitened, whitened)
    u = inverse.T @ whitened * xp.sqrt(df / Y.shape[1] / squares)
    middle = xp.reshape(banded.restricted(inverse.T @ inverse - u @ u.T), (-1,))
    slopes = xp.stack([middle @ xp.reshape(K, (-1,)) for K in banded.kernels])
    return _value(df, squares, log_det), v * library.to_host(slopes)
