"""The one rule for tests and intervals, from a centre, a scale and degrees of freedom."""

from typing import NamedTuple

from ..._backend import Array, DType, compiled, library_of
from ..._backend.on_host.distributions import t_critical, t_two_sided
from ..structures.moments import FactoredMoments


def rounding_noise(eps: float) -> float:
    """The noise, relative to y, that rounding alone can leave in data of this machine epsilon.

    The fit works in float64, so there its own rounding adds to that of y.
    """
    return (4 if eps > 1e-10 else 256) * eps


class Totals(NamedTuple):
    """What the size of y's rounding errors depends on."""

    n: Array
    total_squares: Array


class Estimate(NamedTuple):
    """Of some quantities, such as coefficients. Each array broadcasts to (quantities, a, k)."""

    centre: Array
    scale: Array
    df: Array

    def broadcast(self, own_df: bool) -> "Estimate":
        """With shapes that do not depend on the method, as the sides of a traced branch need.

        With `own_df`, each quantity gets degrees of freedom of its own.
        """
        xp, shape = library_of(self).xp, self.centre.shape
        df = xp.broadcast_to(self.df, shape if own_df else shape[1:])
        return Estimate(self.centre, xp.broadcast_to(self.scale, shape), df)

    def without(self, untestable: Array | None) -> "Estimate":
        """With no centre or scale for the quantities that a mask marks."""
        if untestable is None:
            return self
        xp, mask = library_of(self).xp, untestable[:, None, None]
        centre, scale = (xp.where(mask, xp.nan, x) for x in (self.centre, self.scale))
        return Estimate(centre, scale, self.df)

    @compiled
    def without_rounding_noise(
        self, unit_variance: Array, moments: FactoredMoments | Totals, dtype: DType
    ) -> "Estimate":
        """With a scale of 0 where the noise is only y's rounding, and a centre of 0 if as small.

        Otherwise t would be one rounding error over another. `unit_variance` is the variance that
        each quantity would have under noise of variance 1.
        """
        library = library_of(self)
        xp = library.xp
        rounding = rounding_noise(library.eps(dtype)) * xp.sqrt(
            unit_variance * moments.total_squares
        )
        exact = self.scale <= rounding / xp.sqrt(library.promote(moments.n))
        centre = xp.where(exact & (xp.abs(self.centre) <= 8 * rounding), 0.0, self.centre)
        return Estimate(centre, xp.where(exact, 0.0, self.scale), self.df)

    @compiled
    def t_statistics(self) -> Array:
        """`centre / scale`, where 0/0 is 0."""
        xp, (centre, scale, _) = library_of(self).xp, self
        certain = xp.where(centre == 0, 0.0, xp.sign(centre) * xp.inf)
        return xp.where(scale == 0, certain, centre / xp.where(scale == 0, 1.0, scale))

    def p_values(self) -> Array:
        return library_of(self).on_host(t_two_sided, self.t_statistics(), self.df)

    def intervals(self, ridge: Array, tail: Array) -> Array:
        """(quantities, a, k, 2): centre ± t × scale, extended where needed to reach `ridge`."""
        library = library_of(self)
        critical = library.on_host(t_critical, tail, self.df)
        size, arrays = library.block_rows(2 * ridge.shape[1] * ridge.shape[2]), (*self[:2], ridge)
        if critical.ndim < 3:
            return library.map_rows(_bounds, arrays, size, critical)
        return _bounds(arrays, critical)


def _bounds(block: tuple[Array, Array, Array], critical: Array) -> Array:
    centre, scale, ridge = block
    library = library_of(centre)
    xp = library.xp
    half = library.cast(critical, scale.dtype) * scale
    return xp.stack([xp.minimum(centre - half, ridge), xp.maximum(centre + half, ridge)], axis=-1)
