"""Directions that a few rows nearly own, measured on the other rows.

With orthonormal coordinates Φ, the information on a unit direction v that is left without some rows
is one less their share of it. For an outlier that subtraction leaves no digits. But it is also the
squared norm of Φv in the other rows, once that is projected off their own dummies.
"""

import numpy as np

from ..._backend import NUMPY, HostArray, Indices
from .dummies import Dummies

LEAST_SUBTRACTED = 1e-4
"""Less information than this is measured."""
LEAST_NOISE = 1e-14
"""The relative error of a projection off the dummies, at best."""


def without_rows(
    dummies: Dummies, rows: Indices | int, vectors: HostArray, phi: HostArray, residual: HostArray
) -> tuple[HostArray, HostArray, HostArray]:
    """V'V, V'e and (q,) bounds on the error of V, which is Φ times the (q, r) unit `vectors`.

    All are on the host, and the products are those of the fit without `rows`.
    """
    weight, V = dummies.row_weights.copy(), phi @ vectors.T
    noise = np.max(np.abs(V.T @ phi - vectors), axis=1) + LEAST_NOISE
    weight[rows] = V[rows] = 0
    others, roots = Dummies(dummies.sets, dummies.sizes, weight), np.sqrt(weight)
    sets = zip(dummies.sets, dummies.sizes, strict=True)
    sums = [NUMPY.segment_sum(V, roots, codes, size) for codes, size in sets]
    for effects, codes in zip(others.solve(sums), dummies.sets, strict=True):
        V -= roots[:, None] * effects[codes]
    return V.T @ V, V.T @ residual, noise
