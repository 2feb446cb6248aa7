"""How well predictions agree with targets."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, DType, add_trees, compiled, library_of
from .accuracy import nonzero
from .centring import Centre, Shift, choose_origins, shift_by, weigh
from .rows import Indices, Rows, sum_rows
from .shrinkage import r_squared

External = Callable[[Any, Any, Any], Any]
"""From targets, predictions and weights on the host to a score, for which higher is better."""


class Scoring(NamedTuple):
    kind: str
    """"mse", "r2", "correlation" or "external"."""
    external: External | None = None
    """Takes the vectors of one target, unless `joint`."""
    joint: bool = False
    """Whether `external` must get all k targets at once. It returns one score, or k of them."""
    on_rows: Callable[[Indices], External] | None = None
    """Where `external` depends on which rows it scores, this gives it for only some of them."""

    def subset(self, index: Indices) -> "Scoring":
        return self if self.on_rows is None else self._replace(external=self.on_rows(index))

    def loss(self, score: Array) -> Array:
        """The score with the sign that makes lower better."""
        return score if self.kind == "mse" else -score


class Agreement(NamedTuple):
    """Weighted sums that broadcast to (a, k). The last three are about the means."""

    weight: Array
    errors: Array
    target: Array
    predicted: Array = None
    cross: Array = None


@compiled
def score(sums: Agreement, y_mean: Array, kind: str) -> Array:
    xp = library_of(sums).xp
    if kind == "mse":
        return sums.errors / sums.weight
    if kind == "r2":
        return r_squared(sums.errors, sums.target, sums.weight * y_mean**2)
    # A constant is uncorrelated with everything.
    spread = xp.sqrt(nonzero(sums.target)) * xp.sqrt(nonzero(sums.predicted))
    flat = (sums.target <= 0) | (sums.predicted <= 0)
    return xp.where(flat, 0.0, xp.clip(sums.cross / spread, -1.0, 1.0))


def targets_only(rows: Rows) -> Rows:
    """Y and the weights in memory, without reading X."""
    return rows._replace(X=rows.Y).whole()


def require_untraced(traced: bool) -> None:
    if traced:
        raise TypeError(
            "scoring by scikit-learn cannot be traced; use 'mse', 'r2' or 'correlation'"
        )


def score_externally(rows: Rows, predicted: Array, scoring: Scoring) -> Array:
    """(a, k), from (n, a, k) predictions, on the host. A joint score is repeated k times."""
    library, external = library_of(predicted), scoring.external
    assert external is not None
    require_untraced(library.is_traced((rows, predicted)))
    weight = None if rows.weight is None else library.to_host(rows.weight)
    used = slice(None) if weight is None else weight > 0
    weight = None if weight is None else weight[used]
    truth, values = library.to_host(library.widen(rows.Y))[used], library.to_host(predicted)[used]
    scores = np.empty(values.shape[1:])
    for i, row in enumerate(scores):
        if scoring.joint:
            row[:] = external(truth, values[:, i, :], weight)
        else:
            row[:] = [external(truth[:, j], values[:, i, j], weight) for j in range(len(row))]
    return library.asarray(scores, library.wide)


class RowAgreement(NamedTuple):
    sums: Agreement
    y_mean: Array
    predicted_mean: Array


def row_agreement(rows: Rows, centre: Centre, coef: Array, dtype: DType) -> RowAgreement:
    """Of (a, k, p) coefficients with new rows, a block at a time."""
    library = library_of(coef)
    origin, pivot = choose_origins(rows, dtype)
    y_gap = library.widen(centre.y_origin) - pivot + centre.y_offset
    level = y_gap + coef @ (library.widen(origin) - centre.origin - centre.offset)
    a, k, p = coef.shape
    slopes = library.cast(library.xp.reshape(coef, (a * k, p)).T, dtype)
    shift, size = shift_by(origin, rows.size), library.block_rows(rows.entries + 2 * a * k)
    total, errors, y, yy, x, xx, xy = sum_rows(_sums, rows, shift, pivot, slopes, level, size=size)
    sums = Agreement(total, errors, yy - y**2 / total, xx - x**2 / total, xy - x * y / total)
    return RowAgreement(sums, pivot + y / total, pivot + level + x / total)


def merge_agreements(a: RowAgreement, b: RowAgreement) -> RowAgreement:
    total: Agreement = add_trees(a.sums, b.sums)
    share, y, x = (
        b.sums.weight / total.weight,
        b.y_mean - a.y_mean,
        b.predicted_mean - a.predicted_mean,
    )
    between = [a.sums.weight * share * product for product in (y * y, x * x, x * y)]
    sums = Agreement(*total[:2], *add_trees(total[2:], tuple(between)))
    return RowAgreement(sums, a.y_mean + share * y, a.predicted_mean + share * x)


def finish_score(found: RowAgreement, kind: str) -> Array:
    """(a, k); NaN where the rows were not finite."""
    xp = library_of(found).xp
    return xp.where(xp.isfinite(found.sums.errors), score(found.sums, found.y_mean, kind), xp.nan)


def _sums(
    block: Rows, shift: Shift, pivot: Array, slopes: Array, level: Array
) -> tuple[Array, ...]:
    library = library_of(slopes)
    xp, dots = library.xp, library.column_dots
    one = weigh(library.zeros(block.X.shape[0], 1) + 1, block.weight)[:, :, None]
    y = one * (library.widen(block.Y) - pivot)[:, None, :]
    x = one * xp.reshape(library.widen(shift(block.X) @ slopes), (-1, *level.shape))
    error = y - x - one * level
    pairs = ((one, one), (error, error), (one, y), (y, y), (one, x), (x, x), (x, y))
    return tuple(dots(*pair) for pair in pairs)
