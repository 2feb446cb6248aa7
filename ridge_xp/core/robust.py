"""The middle of the sandwich, M, in the spectral basis: (a, k, r, r)."""

from typing import NamedTuple

from .._backend import Array, DType, compiled, library_of
from .accuracy import nonzero
from .batches import map_fits
from .centring import weigh
from .errors import Errors
from .leverage import (
    Frame,
    geometry,
    training_frame,
)
from .meats import MEATS, Fits, outer_sum
from .moments import Moments
from .rows import AnyRows, Rows, map_rows, sum_rows
from .shrinkage import shrinkage, spilled, statistics
from .spectrum import Spectrum


class Sandwich(NamedTuple):
    ridge: Array
    least_squares: Array
    df: Array | None
    """Degrees of freedom that replace the usual ones."""


def sandwich(
    rows: AnyRows, moments: Moments, spectrum: Spectrum, alpha: Array, errors: Errors
) -> Sandwich:
    """M at every alpha, and for least squares, which the default tests are built on."""
    library = library_of(moments)
    xp = library.xp
    rows, frame = training_frame(rows, moments, spectrum)
    if errors.cov_type == "known":
        known = _semidefinite(_known_errors(rows, frame, errors.error_cov))[None, None, :, :]
        return Sandwich(known, known, library.asarray(xp.inf, library.wide))

    alpha = xp.concat([xp.zeros_like(alpha[:1, :]), alpha])
    k, r = spectrum.coordinates.shape
    fit = statistics(spectrum, alpha)
    dtype = frame.constant.dtype

    def batch(alpha: Array, targets: slice) -> Array:
        fits = _batch(spectrum.targets(targets), alpha, dtype)
        return MEATS[errors.cov_type](rows.targets(targets), frame.targets(targets), fits, errors)

    held = max(errors.n_labels, errors.max_lag, r, 256) * r
    meat = map_fits(batch, alpha, k, max(library.batch_elements // held, 2))
    n, df = library.widen(moments.n), None
    if errors.cov_type == "HC1":
        meat *= (n / nonzero(fit.df_residual))[..., None, None]
    elif errors.n_clusters is not None:
        df = errors.n_clusters - 1
        meat *= (errors.n_clusters / df * (n - 1) / nonzero(fit.df_residual))[..., None, None]
    meat += xp.where(fit.df_residual > 0, xp.zeros_like(fit.df_residual), xp.nan)[..., None, None]
    return Sandwich(meat[1:, ...], meat[:1, ...], df)


@compiled
def _batch(spectrum: Spectrum, alpha: Array, dtype: DType) -> Fits:
    library = library_of(alpha)
    (kept, lost), mse = shrinkage(spectrum, alpha), statistics(spectrum, alpha).mse
    moved = spilled(lost * spectrum.coordinates, spectrum, alpha, -1)
    # It is NaN only at interpolation, where all of M is, and would spoil the others' gradients.
    mse = library.xp.where(library.xp.isnan(mse), 0.0, mse)
    return Fits(*(library.cast(x, dtype) for x in (lost, moved, mse, kept, alpha[..., None])))


def peak_elements(rows: AnyRows, cov_type: str, n_alphas: int) -> int:
    """The most numbers that a fit with this robust covariance holds at once, as measured."""
    size = (min(rows.size, rows.n_features) + 1) ** 2
    matrices = 2 * (n_alphas + 1) * rows.n_targets + (4 if cov_type == "HAC" else 0)
    if isinstance(rows, Rows) and rows.size <= rows.n_features:
        return (matrices + 2) * size + 2 * rows.size * rows.entries
    return (matrices + (4 if cov_type == "cluster" else 11)) * size


def count_clusters(rows: Rows, n_labels: int) -> Array:
    """Clusters that have a row of positive weight."""
    library = library_of(rows)
    if rows.weight is None:
        return library.constant(float(n_labels))
    weights = Rows(library.hold(rows.weight)[:, None], tag=rows.tag)
    totals = sum_rows(_cluster_weights, weights, n_labels, size=rows.size)
    return library.widen(library.xp.count_nonzero(totals))


def _cluster_weights(block: Rows, n_labels: int) -> Array:
    library = library_of(block)
    weight = library.widen(block.X)
    return library.segment_sum(weight, library.xp.ones_like(weight[:, 0]), block.tag, n_labels)


def _known_errors(rows: AnyRows, frame: Frame, error_cov: Array | None) -> Array:
    library = library_of(frame)
    if error_cov is None or not isinstance(rows, Rows):
        size = library.block_rows(rows.width + frame.penalised.shape[0])
        return library.widen(sum_rows(_known_term, rows, frame, size=size))
    phi = library.replicate(library.widen(map_rows(_weighted_phi, rows, frame)))
    return phi.T @ library.replicate(map_rows(_times, Rows(error_cov), phi))


def _semidefinite(meat: Array) -> Array:
    """Checked here, in the directions that matter, which costs far less than checking all n."""
    library = library_of(meat)
    xp = library.xp
    values = xp.linalg.eigvalsh(library.hold(xp.where(xp.isfinite(meat), meat, 0.0)))
    valid = values[0] >= -1e-5 * values[-1]
    if library.known(valid) is False:
        raise ValueError(
            "error_cov is not positive semidefinite: it gives a combination of the coefficients "
            "a negative variance; pass a covariance matrix"
        )
    return xp.where(valid, meat, xp.nan)


def _weighted_phi(block: Rows, frame: Frame) -> Array:
    return weigh(geometry(block, frame).phi, block.weight)


def _known_term(block: Rows, frame: Frame) -> Array:
    return outer_sum(weigh(_weighted_phi(block, frame), block.tag))


def _times(block: Rows, matrix: Array) -> Array:
    return library_of(matrix).widen(block.X) @ matrix


COV_TYPES = ("classic", *MEATS)
