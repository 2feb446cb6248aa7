"""The band penalties that minimise the restricted likelihood, by quasi-Newton steps.

With `vᵦ = 1 / αᵦ` and `V = I + Σ vᵦ Kᵦ`, twice the score is `m log D + log |V|` and a constant,
where `D = rss + y'V⁻¹y` is the penalised RSS. Its derivative by `log vᵦ` is
`edfᵦ − m αᵦ bᵦ'Fᵦbᵦ / D`. Each step takes one Cholesky factorisation.
"""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from ...._backend import Array, HostArray, library_of
from ...._backend.on_host.minimization import minimize_within
from ...accuracy import equilibrate
from ...solvers.svd import project_out
from .moments import BandedMoments

Score: TypeAlias = Callable[[HostArray], tuple[float, HostArray]]
"""From v to twice the mean score of some targets, and its derivative by `log v`."""
STRONG = 100
"""Few rows can give a second minimum, so there a second start has this much more signal."""


def reml_optimum(
    banded: BandedMoments, df: float, traces: HostArray, targets: HostArray, start: HostArray
) -> HostArray:
    """The `vᵦ tr Kᵦ` that is best for these `targets` together, from such a `start`. `df` is m.

    Steps are taken in `log(1 + vᵦ tr Kᵦ / cᵦ)`, where cᵦ is about the weakest signal that the band
    can show. That is logarithmic for a strong band, and reaches 0 for one with no signal.
    """
    library, moments = banded.library, banded.moments.targets(banded.library.asarray(targets))
    eps, live = library.eps(library.max_float), traces > 0
    weakest = np.sqrt(np.minimum(np.bincount(banded.codes), df))
    units = weakest / np.where(live, traces, 1)
    Y = project_out(moments.rhs.T, banded.free_left).T
    score: Score = partial(_dual, banded, df, Y, moments.rss)
    if banded.kernels is None:
        columns = (
            banded.columns(np.arange(len(banded.codes))) * library.xp.sqrt(banded.variance)[:, None]
        )
        score = partial(_primal, banded, df, Y, moments.rss, columns, columns @ columns.T)
    # Beyond this, the rounding error of a singular matrix would swamp the identity.
    largest = 1e-2 / eps if banded.prepared.gram is None else eps**-1.5

    def objective(position: HostArray) -> tuple[float, HostArray]:
        ratios = np.maximum(np.expm1(position), eps**0.5)
        value, slope = score(ratios * units * live)
        return value, slope * (1 + ratios) / ratios

    limits = np.log1p(largest / weakest) * live
    starts = [start, *[STRONG * (start.sum() + df)] * (df < 2 * len(banded.codes))]
    ends = [
        minimize_within(objective, np.minimum(np.log1p(x / weakest), limits), limits)
        for x in starts
    ]
    found = min(ends, key=lambda end: end[0])[1]
    return np.asarray(np.expm1(found) * weakest)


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
    banded: BandedMoments,
    df: float,
    Y: Array,
    rss: Array,
    columns: Array,
    gram: Array,
    v: HostArray,
) -> tuple[float, HostArray]:
    """From `I + SGS` with `S = diag √v`, whose accuracy does not depend on the bands' scales."""
    library, scale = banded.library, banded.by_column(np.sqrt(v))[:, None]
    dots, (inverse, log_det) = library.column_dots, _inverse_factor(scale * gram * scale.T)
    coef = inverse.T @ (inverse @ (scale * (columns @ Y)))
    missed = Y - columns.T @ (scale * coef)
    squares = rss + dots(missed, missed) + dots(coef, coef)
    slopes = 1 - dots(inverse, inverse) - df * library.xp.mean(coef**2 / squares, axis=1)
    return _value(df, squares, log_det), banded.by_band(slopes)


def _dual(
    banded: BandedMoments, df: float, Y: Array, rss: Array, v: HostArray
) -> tuple[float, HostArray]:
    """From V. The derivative by vᵦ is `tr (V⁻¹ − m uu'/D) Kᵦ`, with `u = V⁻¹y`."""
    assert banded.kernels is not None
    library, (inverse, log_det) = banded.library, _inverse_factor(banded.kernel(v))
    xp, whitened = library.xp, inverse @ Y
    squares = rss + library.column_dots(whitened, whitened)
    u = inverse.T @ whitened * xp.sqrt(df / Y.shape[1] / squares)
    middle = xp.reshape(inverse.T @ inverse - u @ u.T, (-1,))
    slopes = xp.stack([middle @ xp.reshape(K, (-1,)) for K in banded.kernels])
    return _value(df, squares, log_det), v * library.to_host(slopes)
