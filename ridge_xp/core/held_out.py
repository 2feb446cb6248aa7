"""One fold's score at any alpha, from the moments of its training and test rows."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from .._backend import Array, DType, compiled, library_of
from .batches import map_fits
from .moments import Moments
from .points import predict
from .rows import Rows
from .scores import Agreement, Scoring, score, score_externally, targets_only
from .shrinkage import coefficients, shrinkage, spilled, strayed
from .skeleton import Skeleton, few, mixed, skeleton
from .spectrum import Spectrum, directions

Scorer = Callable[[Array], Array]
"""From (a, 1) alphas to (a, k) scores."""


class _HeldOut(NamedTuple):
    """A fold's moments in its training set's basis. From `rhs` on they end with the target."""

    phi: Array
    mean_phi: Array
    weight: Array
    rhs: Array
    rss: Array
    tss: Array
    y_mean: Array
    y_gap: Array
    pull: Array | None
    """(r, k); this and the next two carry gradients."""
    stray: Array | None
    mean_stray: Array | None

    def targets(self, which: slice) -> "_HeldOut":
        return _HeldOut(*self[:3], *(x if x is None else x[..., which] for x in self[3:]))


def moment_scorer(
    test: Moments, train: Moments, spectrum: Spectrum, dtype: DType, kind: str
) -> Scorer:
    """`test` is centred, with or without an intercept in the model."""
    fold = _pair(test, train, directions(spectrum.basis), spectrum.stray, dtype)
    # Scorers are kept, so they let go of the large arrays that they no longer need.
    dropped: dict[str, Any] = dict.fromkeys(("left", "basis", "stray"))
    return partial(_score, fold, spectrum._replace(**dropped), kind)


@compiled
def _pair(test: Moments, train: Moments, basis: Array, stray: Array, dtype: DType) -> _HeldOut:
    library = library_of(test)
    x_gap, y_gap = test.centre.minus(train.centre)
    phi, rhs = library.cast(test.root @ basis, dtype), library.cast(test.rhs, dtype)
    pull = None if test.pull is None else basis.T @ test.pull
    strays = (None, None) if stray is None else (test.root @ stray.T, x_gap[None, :] @ stray.T)
    by_target = (rhs, test.rss, test.tss, test.y_mean, y_gap, pull, *strays)
    return _HeldOut(phi, x_gap @ basis, test.weight, *by_target)


def _score(fold: _HeldOut, spectrum: Spectrum, kind: str, alpha: Array) -> Array:
    library, size, k = library_of(alpha), max(fold.phi.shape), fold.rss.shape[0]
    # JAX compiles a copy of each call, so it gets few and large ones.
    most = library.block_rows(size) if library.mutable else library.batch_elements // size
    kept = shrinkage(spectrum, alpha)[0][:, 0, :]
    bones = skeleton(kept, k, fold.phi.dtype) if alpha.shape[0] <= most else None

    def batch(alpha: Array, targets: slice) -> Array:
        return _score_batch(fold.targets(targets), spectrum.targets(targets), alpha, bones, kind)

    return map_fits(batch, alpha, k, most, size)


@compiled
def _score_batch(
    fold: _HeldOut, spectrum: Spectrum, alpha: Array, bones: Skeleton | None, kind: str
) -> Array:
    library = library_of(alpha)
    xp, dots, dtype = library.xp, library.column_dots, fold.phi.dtype
    kept, z = shrinkage(spectrum, alpha)[0], spectrum.coordinates
    fitted = spilled(
        library.cast(few(kept, bones), dtype) * library.cast(z, dtype), spectrum, alpha, 1
    )
    flat = fold.phi @ xp.reshape(fitted, (-1, z.shape[1])).T
    values, target = mixed(xp.reshape(flat, (-1, *fitted.shape[:2])), bones), fold.rhs[:, None, :]
    if fold.stray is None or fold.mean_stray is None:
        mean = (kept[:, 0, :] * fold.mean_phi) @ z.T
    else:
        mean = strayed(fitted @ fold.mean_phi[:, None], fold.mean_stray.T, alpha)[..., 0]
        values = xp.moveaxis(strayed(xp.moveaxis(values, 0, 2), fold.stray.T, alpha), 2, 0)
    pull = 0.0 if fold.pull is None else library.row_dots(fitted, fold.pull.T)
    if kind == "correlation":
        squares, cross = library.widen(dots(values, values)), library.widen(dots(values, target))
        sums = Agreement(fold.weight, None, fold.tss, squares, cross + pull)
        return score(sums, fold.y_mean, kind)
    values -= target
    errors = library.widen(dots(values, values)) + fold.rss - 2 * pull
    errors += fold.weight * (fold.y_gap - mean) ** 2
    return score(Agreement(fold.weight, errors, fold.tss), fold.y_mean, kind)


def row_scorer(test: Rows, train: Moments, spectrum: Spectrum, scoring: Scoring) -> Scorer:
    """For a score that needs each prediction."""
    library = library_of(test)

    def batch(alpha: Array, targets: slice) -> Array:
        coef = coefficients(spectrum.targets(targets), alpha)
        centre = train.centre.targets(targets)
        predicted = predict(test._replace(Y=None), centre, coef, library.wide)
        return score_externally(targets_only(test.targets(targets)), predicted, scoring)

    most = library.batch_elements // max(test.size, test.n_features)
    if scoring.joint:
        # The alphas alone are split, as if all the targets were one.
        most //= test.n_targets
        return lambda alpha: map_fits(lambda some, _: batch(some, slice(None)), alpha, 1, most)
    return lambda alpha: map_fits(batch, alpha, test.n_targets, most)
