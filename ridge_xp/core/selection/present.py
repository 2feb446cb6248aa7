"""How well predictions agree with targets that each lack some rows."""

from ..._backend import Array, library_of, load
from ..accuracy import safe_divisor
from ..passes.centring import root_weights
from ..passes.rows import Rows
from ..structures.agreement import Agreement


def present_agreement(rows: Rows, left_out: Array | None, predicted: Array) -> Agreement:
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
