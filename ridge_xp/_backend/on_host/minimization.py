"""Minimising a smooth function of a few numbers on the host."""

from collections.abc import Callable

import numpy as np

from ..protocols import HostArray


def minimize_within(
    function: Callable[[HostArray], tuple[float, HostArray]], start: HostArray, limits: HostArray
) -> tuple[float, HostArray]:
    """The value and the place of a local minimum between 0 and `limits`; infinity if it is NaN.

    The function gives its value and its gradient.
    """
    from scipy.optimize import Bounds, minimize

    options = {"ftol": 1e-14, "gtol": 1e-6, "maxcor": 30, "maxfun": 500, "maxls": 10}
    bounds = Bounds(0, limits)
    found = minimize(function, start, method="L-BFGS-B", jac=True, bounds=bounds, options=options)
    return float(np.nan_to_num(found.fun, nan=np.inf)), found.x
