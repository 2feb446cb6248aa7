"""How well predictions agree with targets: on the device, or by a function on the host."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np

from ..._backend import Array, DType, Indices, compiled, library_of, load
from ..accuracy import safe_divisor
from ..passes.blocks import sum_rows
from ..passes.centring import Centre, Shift, choose_origins, root_weights, shift_by
from ..passes.rows import Rows
from ..passes.tiles import map_tiles
from ..structures.agreement import Agreement, ProductSums

T = TypeVar("T")

ScoreName: TypeAlias = Literal["mse", "r2", "correlation"]
SCORES: dict[str, Callable[[Agreement], Array]] = {
    "mse": Agreement.mse,
    "r2": Agreement.r_squared,
    "correlation": Agreement.correlation,
}
External: TypeAlias = Callable[[Any, Any, Any], Any]
"""From targets, predictions and weights on the host to a score, for which higher is better."""


class Scoring(NamedTuple):
    kind: ScoreName | Literal["external"]
    external: External | None = None
    """Takes the vectors of one target, unless `joint`."""
    joint: bool = False
    """Whether `external` must get all k targets at once. It returns one score, or k of them."""
    on_rows: Callable[[Indices], External] | None = None
    """Where `external` depends on which rows it scores, this gives it for only some of them."""

    @property
    def correlates(self) -> bool:
        return self.kind == "correlation"

    def subset(self, numbers: Indices) -> "Scoring":
        return self if self.on_rows is None else self._replace(external=self.on_rows(numbers))

    def score(self, sums: Agreement) -> Array:
        """(a, k); NaN where the rows were not finite."""
        return _score(sums, self.kind)

    def loss(self, score: Array) -> Array:
        """The score with the sign that makes lower better."""
        return score if self.kind == "mse" else -score

    @property
    def fewest_rows(self) -> int:
        """The size of the smallest test set that has a score."""
        return 2 if self.kind in ("r2", "correlation") else 1

    def require_rows(self, count: int) -> None:
        """Refuse a test set that is too small for this score."""
        if 0 < count < self.fewest_rows:
            raise ValueError(
                f"scoring={self.kind!r} is undefined on a test set of one row; use fewer folds, "
                "or cv='loo' without groups, which scores all held-out predictions together"
            )

    def map_tiles(
        self, function: Callable[[Array, slice], Array], alpha: Array, k: int, most: int
    ) -> Array:
        """As `map_tiles`, but keeping together the targets that are scored together."""
        if self.joint:
            return map_tiles(lambda some, _: function(some, slice(None)), alpha, 1, most // k)
        return map_tiles(function, alpha, k, most)

    def score_externally(self, rows: Rows, predicted: Array) -> Array:
        """(a, k), from (n, a, k) predictions, on the host. A joint score is repeated k times."""
        library, external, rows = library_of(predicted), self.external, targets_only(rows)
        assert external is not None
        require_untraced(library.is_traced((rows, predicted)))
        weight = None if rows.weight is None else library.to_host(rows.weight)
        used = slice(None) if weight is None else weight > 0
        weight = None if weight is None else weight[used]
        truth, values = (
            library.to_host(x)[used] for x in (library.promote(rows.response), predicted)
        )
        scores = np.empty(values.shape[1:])
        for i, row in enumerate(scores):
            if self.joint:
                row[:] = external(truth, values[:, i, :], weight)
            else:
                row[:] = [external(truth[:, j], values[:, i, j], weight) for j in range(len(row))]
        return library.asarray(scores, library.max_float)


@compiled
def _score(sums: Agreement, kind: str) -> Array:
    xp = library_of(sums).xp
    return xp.where(xp.isfinite(sums.errors), SCORES[kind](sums), xp.nan)


def targets_only(rows: Rows) -> Rows:
    """Y and the weights in memory, without reading X."""
    return rows._replace(X=rows.response).whole()


def where_weighted(predicted: Array, rows: Rows) -> Array:
    """(n, a, k) predictions, with NaN in the rows of weight 0."""
    xp, weight = rows.library.xp, rows.weight
    return predicted if weight is None else xp.where(weight[:, None, None] > 0, predicted, xp.nan)


def without_scorer_gradient(score: Callable[[T], Array], sources: object, argument: T) -> Array:
    """`score(argument)` by a scorer on the host, refusing a derivative by that or by `sources`."""
    reason = "scoring by scikit-learn has no gradient; use 'mse', 'r2' or 'correlation'"
    library = library_of(sources)
    require_untraced(library.is_traced((sources, argument)))
    return library.without_gradient(lambda x, _: score(x), reason, argument, sources)


def require_untraced(traced: bool) -> None:
    if traced:
        raise TypeError(
            "scoring by scikit-learn cannot be traced; use 'mse', 'r2' or 'correlation'"
        )


def row_agreement(rows: Rows, centre: Centre, coef: Array, dtype: DType) -> Agreement:
    """Of (a, k, p) coefficients with new rows, a block at a time."""
    library, (a, k, p) = library_of(coef), coef.shape
    origin, y_origin = choose_origins(rows, dtype)
    # The prediction at the origin of these rows, less the origin of their targets.
    level = library.promote(centre.y_origin) - y_origin + centre.y_offset
    level = level + coef @ (library.promote(origin) - centre.origin - centre.offset)
    slopes = library.cast(library.xp.reshape(coef, (a * k, p)).T, dtype)
    shift, size = shift_by(origin, rows.size), library.block_rows(rows.entries + 2 * a * k)
    errors, sums = sum_rows(_row_sums, rows, shift, y_origin, slopes, level, size=size)
    return sums.agreement(errors, y_origin, y_origin + level)


def _row_sums(
    block: Rows, shift: Shift, y_origin: Array, slopes: Array, level: Array
) -> tuple[Array, ProductSums]:
    library = block.library
    one = root_weights(block, library.max_float)[:, :, None]
    y = one * (library.promote(block.response) - y_origin)[:, None, :]
    x = one * library.xp.reshape(library.promote(shift(block.X) @ slopes), (-1, *level.shape))
    error = y - x - one * level
    return library.column_dots(error, error), ProductSums.of(one, y, x)


def prediction_agreement(rows: Rows, predicted: Array, left_out: Array | None = None) -> Agreement:
    """Of (n, a, k) predictions, without the (n, k) entries that are `left_out`.

    Each target has its own weight. All its sums are 0 if it has no rows.
    """
    library = library_of(predicted)
    xp, dots = library.xp, library.column_dots
    one = root_weights(rows, library.max_float)
    one = (one if left_out is None else xp.where(left_out, 0.0, one))[:, None, :]
    weight = dots(one, one)

    def centred(values: Array) -> tuple[Array, Array]:
        """The mean, and the weighted deviations from it, which are exactly 0 for a constant."""
        largest = xp.max(xp.where(one > 0, library.stop_gradient(values), -xp.inf), axis=0)
        origin = xp.where(weight > 0, largest, 0.0)
        deviation = one * xp.where(one > 0, values - origin, 0.0)
        offset = dots(one, deviation) / safe_divisor(weight)
        return origin + offset, deviation - one * offset

    truth = library.promote(load(rows.response))[:, None, :]
    (y_mean, y), (x_mean, x) = centred(truth), centred(predicted)
    error = one * xp.where(one > 0, truth - predicted, 0.0)
    return Agreement(weight, y_mean, dots(y, y), dots(error, error), dots(x, x), dots(x, y), x_mean)
