"""Minimising a smooth function of a few numbers on the host."""

from collections.abc import Callable

import numpy as np

from .protocols import HostArray


def minimize_within(
    function: Callable[[HostArray], tuple[float, HostArray]], start: HostArray, limits: HostArray
) -> HostArray:
    """A local minimum between 0 and `limits`. The function gives its value and its gradient."""
    from scipy.optimize import Bounds, minimize

    options = {"ftol": 1e-14, "gtol": 1e-6, "maxcor": 30, "maxfun": 500, "maxls": 10}
    bounds = Bounds(0, limits)
    return np.asarray(
        minimize(function, start, (), "L-BFGS-B", True, bounds=bounds, options=options).x
    )
