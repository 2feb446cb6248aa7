"""Directions that a few rows nearly own, measured on the other rows.

With orthonormal coordinates Φ, the information on a unit direction v that is left without some rows
is one less their share of it. For an outlier that subtraction leaves no digits. But it is also the
squared norm of Φv in the other rows, once that is projected off their own dummies.
"""

import numpy as np

from ..._backend import NUMPY, HostArray, Indices
from ..passes.rows import Rows
from .dummies import MOST_RATIO
from .within import Within

LEAST_SUBTRACTED = 1e-4
"""Less information than this is measured."""
LEAST_NOISE = 1e-14
"""The relative error of a projection off the dummies, at best."""


def without_rows(
    within: Within, rows: Indices | int, vectors: HostArray, phi: HostArray, residual: HostArray
) -> tuple[HostArray, HostArray, HostArray]:
    """V'V, V'e and (q,) bounds on the error of V, which is Φ times the (q, r) unit `vectors`.

    All are on the host, and the products are those of the fit without `rows`.
    """
    dummies, V = within.dummies.without(rows), phi @ vectors.T
    noise = np.max(np.abs(V.T @ phi - vectors), axis=1) + LEAST_NOISE
    V[rows], roots = 0, np.sqrt(dummies.row_weights)
    sets = zip(dummies.sets, dummies.sizes, strict=True)
    sums = [NUMPY.segment_sum(V, roots, codes, size) for codes, size in sets]
    for effects, codes in zip(dummies.solve(sums), dummies.sets, strict=True):
        V -= roots[:, None] * effects[codes]
    return V.T @ V, V.T @ residual, noise


def require_no_extreme(within: Within, rows: Indices, what: str, cure: str) -> None:
    """Refuse to leave out `rows` if their values have rounded away the rest of some column.

    The projection spreads a value over its levels' other rows, and its rounding error with it. A
    column that is absorbed without these rows, such as their own dummy, has nothing to lose.
    """
    library, dummies = within.rows.library, within.dummies.without(rows)
    if not dummies.row_weights.any():
        return
    X, Y = library.stop_gradient((within.original.X, within.rows.response[:, :1]))
    others = Within.of(Rows(X, Y, library.constant(dummies.row_weights)), dummies, within.dtype)
    whole, left = (library.to_host(x.norms) for x in (within, others))
    if (lost := (left > 0) & (whole > MOST_RATIO * left)).any():
        column = int(np.argmax(lost))
        raise ValueError(
            f"column {column} of X has an outlier {whole[column] / left[column]:.0e} times the "
            f"norm of its other values, but {what} with absorb allows {MOST_RATIO:.0e}; correct "
            f"or drop that row, or {cure}"
        )
