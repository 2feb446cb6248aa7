"""The sums from which any score of predictions against targets follows."""

from typing import NamedTuple

from ..._backend import Array, add_trees, library_of
from ..accuracy import safe_divisor


class Agreement(NamedTuple):
    """Weighted sums over rows, which broadcast to (a, k). The last three are for a correlation."""

    weight: Array
    y_mean: Array
    target: Array
    """Σ w (y − ȳ)²"""
    errors: Array
    """Σ w (y − ŷ)²"""
    predicted: Array | None = None
    """Σ w (ŷ − mean ŷ)²"""
    cross: Array | None = None
    """Σ w (y − ȳ)(ŷ − mean ŷ)"""
    predicted_mean: Array | None = None

    def targets(self, which: slice) -> "Agreement":
        return Agreement(self.weight, *(x[which] for x in (self.y_mean, self.target, self.errors)))

    def mse(self) -> Array:
        return self.errors / self.weight

    def r_squared(self) -> Array:
        return r_squared(self.errors, self.target, self.weight * self.y_mean**2)

    def correlation(self) -> Array:
        """Pearson's. A constant is uncorrelated with everything."""
        assert self.predicted is not None and self.cross is not None  # noqa: PT018
        xp = library_of(self).xp
        scale = xp.sqrt(safe_divisor(self.target)) * xp.sqrt(safe_divisor(self.predicted))
        constant = (self.target <= 0) | (self.predicted <= 0)
        return xp.where(constant, 0.0, xp.clip(self.cross / scale, -1.0, 1.0))

    def merge(self, other: "Agreement") -> "Agreement":
        """Of both sets of rows. The gaps between their means add to the sums about the mean."""
        assert self.predicted_mean is not None and other.predicted_mean is not None  # noqa: PT018
        total = add_trees(self, other)
        share = other.weight / safe_divisor(total.weight)
        y, x = other.y_mean - self.y_mean, other.predicted_mean - self.predicted_mean
        between = self.weight * share
        return total._replace(
            y_mean=self.y_mean + share * y,
            target=between * y * y + total.target,
            predicted=between * x * x + total.predicted,
            cross=between * x * y + total.cross,
            predicted_mean=self.predicted_mean + share * x,
        )


def r_squared(rss: Array, tss: Array, scale: Array) -> Array:
    """`1 − rss / tss`. For a constant target it is 1 if `rss` is nil beside `scale`, else 0."""
    library = library_of(rss)
    perfect = library.promote(rss <= scale * (8 * library.eps(rss.dtype)) ** 2)
    return library.xp.where(tss > 0, 1 - rss / safe_divisor(tss), perfect)


class ProductSums(NamedTuple):
    """Weighted sums over rows of targets y and predictions x, both about some nearby origin."""

    weight: Array
    y: Array
    x: Array
    yy: Array
    xx: Array
    xy: Array

    @classmethod
    def of(cls, one: Array, y: Array, x: Array) -> "ProductSums":
        """From (rows, ...) arrays that are `√w`, `√w y` and `√w x`."""
        dots = library_of(one).column_dots
        return cls(dots(one, one), dots(one, y), dots(one, x), dots(y, y), dots(x, x), dots(x, y))

    def agreement(self, errors: Array, y_origin: Array, x_origin: Array) -> Agreement:
        y, x = self.y / self.weight, self.x / self.weight
        squares = (self.yy - self.y * y, errors, self.xx - self.x * x, self.xy - self.x * y)
        return Agreement(self.weight, y_origin + y, *squares, x_origin + x)
