"""What the rounding of the kernel matrix does to a fit, and the refusal of alphas that it spoils.

K has an error of about `δ = ε‖K‖`. That moves the fit along an eigenvector by up to
`min(1, δ / (λ + α))` of the target's coordinate there. So a tiny alpha does no harm to a target
that has next to nothing in the directions of tiny λ.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._backend import Array, library_of
from ..accuracy import safe_divisor
from ..structures.spectrum import Spectrum
from .columns import Columns, Kernel
from .spectra import rounding_error

MOST_ERROR = {True: 1e-4, False: 0.05}
"""The largest bound that is accepted, as a share of a target's spread, with float64 and without."""


class Rounding(NamedTuple):
    """The directions of a fit, and last all those that the spectrum lacks."""

    eigenvalues: Array
    """(r + 1,): the least that each can be"""
    shares: Array
    """(r + 1, k): of each target's sum of squares, or 0 where the fit is known to have none"""
    error: Array
    """δ"""

    @classmethod
    def of(cls, spectrum: Spectrum, size: Array, exact: Array | None, whole: bool) -> "Rounding":
        """`size` is ‖K‖, `exact` marks the λ that are truly 0, and `whole` says none is lacking."""
        library = library_of(size)
        xp, rss = library.xp, spectrum.rss[None, :]
        squares = (spectrum.coordinates**2 * spectrum.penalised).T
        total = safe_divisor(xp.sum(squares, axis=0) + rss)
        squares = squares if exact is None else xp.where(exact[:, None], 0.0, squares)
        least = xp.clip(spectrum.eigenvalues - 2 * rounding_error(size), 0.0, None)
        shares = xp.concat([squares, rss * float(not whole)]) / total
        return cls(xp.concat([least, library.zeros(1)]), shares, rounding_error(size) / 4)

    def spoils(self, alpha: Array) -> Array:
        """(a, k): whether the fits at (a, 1 or k) alphas may be too far off."""
        library = library_of(alpha)
        xp, most = library.xp, MOST_ERROR[library.eps(alpha.dtype) < 1e-10]
        moved = (self.error / xp.maximum(self.eigenvalues + alpha[..., None], self.error)) ** 2
        shared = alpha.shape[1] == 1
        squares = moved[:, 0, :] @ self.shares if shared else xp.sum(moved * self.shares.T, axis=2)
        spoilt: Array = squares > most**2
        return spoilt

    def refusal(self, alpha: float, kernel: Kernel) -> ValueError:
        """For an alpha that it `spoils`."""
        library = library_of(self.error)
        larger = 10.0 ** np.arange(17) * 10.0 ** math.floor(math.log10(float(self.error)))
        spoilt = library.to_host(self.spoils(library.constant(larger)[:, None])).any(axis=1)
        cure = "" if kernel.is_stationary else "standardise the columns of X, or "
        return ValueError(
            f"alpha={alpha:.3g} is lost in the rounding of the kernel matrix, whose norm is "
            f"{float(self.error) / library.eps(self.error.dtype):.1e}, so the fit would have few "
            f"right digits; {cure}use an alpha of at least {larger[spoilt.sum()]:.0e}"
        )


def most_rank(columns: Columns, weight: Array | None, centred: bool) -> int:
    """A bound on the rank of K, from its distinct landmarks and the kernel's number of features."""
    kernel, library = columns.kernel, library_of(columns.landmarks)
    rows = library.to_host(columns.landmarks)
    rows = rows if weight is None else rows[library.to_host(weight) > 0]
    most = len({row.tobytes() for row in rows + 0.0}) - centred
    if kernel.name == "linear":
        return min(most, int(np.count_nonzero((rows != library.to_host(columns.origin)).any(0))))
    if kernel.name == "polynomial":
        constant = kernel.coef0 != 0
        terms = math.comb(rows.shape[1] + constant + kernel.degree - 1, kernel.degree)
        return min(most, terms - (constant and centred))
    return most


def require_no_faint_column(columns: Columns) -> None:
    """Refuse a kernel of products in which some column counts only at alphas that are spoilt."""
    kernel, library = columns.kernel, library_of(columns.landmarks)
    if kernel.name not in ("linear", "polynomial"):
        return
    rows = library.to_host(columns.landmarks - columns.origin)
    spread, eps = np.var(rows - rows[0], axis=0), library.eps(columns.landmarks.dtype)
    least = eps / MOST_ERROR[eps < 1e-10] * np.mean(np.sum(rows**2, axis=1))
    if (faint := (spread > 0) & (spread < least)).any():
        raise ValueError(
            f"column {np.argmax(faint)} of X varies so little beside the size of the rows that the "
            f"rounding of the {kernel.name} kernel hides it; standardise the columns of X"
        )
