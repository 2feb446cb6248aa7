"""Reads the options of kernel ridge, and the rows of an exact fit."""

from typing import Any, cast, get_args

import numpy as np

from ..._backend import NUMPY, Array, library_of, load
from ...core.kernel_ridge.columns import MATERN, MOST_DEGREE, Kernel, KernelName
from ...core.passes.limits import require_memory
from ...core.passes.rows import Rows
from ..values.arrays import is_whole, parameter
from .options import choice

NAMES = get_args(KernelName)
WITH_GAMMA = ("rbf", "polynomial", "laplacian", "matern")


def read_kernel(kernel: Any, degree: object, coef0: object, nu: object, intercept: bool) -> Kernel:
    """The kernel, whose gamma has yet to be filled in."""
    function = kernel if callable(kernel) else None
    name = "polynomial" if isinstance(kernel, str) and kernel == "poly" else kernel
    name = "function" if function is not None else choice(name, "kernel", NAMES)
    if (smoothness := _number(nu, "nu")) not in MATERN:
        raise ValueError(f"nu is {nu}; use 0.5, 1.5 or 2.5, or kernel='rbf' for the smooth limit")
    power = _number(degree, "degree")
    if power % 1 or not 1 <= power <= MOST_DEGREE:
        raise ValueError(f"degree is {degree}; pass a whole number from 1 to {MOST_DEGREE}")
    constant = _number(coef0, "coef0")
    return Kernel(
        cast(KernelName, name), 1.0, int(power), constant, smoothness, intercept, function
    )


def _number(value: object, name: str) -> float:
    number = parameter(value, name, NUMPY)
    if number.ndim:
        raise ValueError(f"{name} has shape {number.shape}; pass one number")
    return float(number)


def read_gammas(gamma: object, kernel: Kernel, several: bool) -> tuple[float, ...]:
    """The values to try. There are none for the default."""
    if gamma is None:
        return ()
    if kernel.name not in WITH_GAMMA:
        raise ValueError(f"gamma is given, but the {kernel.name} kernel has none; drop it")
    library = library_of(gamma) if hasattr(gamma, "device") else NUMPY
    if library.is_differentiated(gamma):
        raise TypeError("gamma has no gradient; pass plain numbers, or a list to KernelRidgeCV")
    values = np.asarray(parameter(0 if isinstance(gamma, str) else gamma, "gamma", NUMPY))
    if values.ndim > several or not values.size or not values.all():
        allowed = "a flat list of them" if several else "a list of them to KernelRidgeCV"
        raise ValueError(f"gamma is {gamma!r:.60}; pass one positive number, or {allowed}")
    return tuple(values.reshape(-1).tolist())


def default_gamma(kernel: Kernel, landmarks: Array, weight: Array | None) -> float:
    """`1 / Σ varⱼ` over the columns, or `1 / Σ √varⱼ` for the Laplacian kernel.

    Distances then do not depend on the unit of X. For standardised columns both are
    `1 / n_features`, which is also the value for constant ones and for the polynomial kernel.
    """
    library, (m, p) = library_of(landmarks), landmarks.shape
    if not kernel.is_stationary:
        return 1 / p if kernel.name in WITH_GAMMA else 0.0
    xp, w = library.xp, library.zeros(m) + 1 if weight is None else library.promote(weight)
    shares, centred = w / xp.sum(w), landmarks - landmarks[0, :]
    centred -= shares @ centred
    variances = shares @ centred**2
    spread = float(xp.sum(xp.sqrt(variances) if kernel.name == "laplacian" else variances))
    return 1 / spread if 0 < spread < np.inf else 1 / p


def read_components(value: object, kernel: Kernel) -> int | None:
    if value is None:
        return None
    if not is_whole(value) or int(value) < 1:
        raise ValueError(
            f"n_components is {value!r}; pass a whole number of landmarks, or None for an exact fit"
        )
    if kernel.name == "precomputed":
        raise ValueError(
            "n_components is given, but a precomputed kernel is fitted exactly; drop it, or pass "
            "the rows and a kernel function"
        )
    return int(value)


def exact_landmarks(rows: Rows, kernel: Kernel) -> Array:
    """The model's own dense copy of X, or of a precomputed matrix once it is made symmetric."""
    library, (n, p) = rows.library, rows.X.shape
    require_memory(3 * n * p, rows, "a dense copy of X", "pass n_components, or fewer columns")
    xp, X = library.xp, library.promoted_copy(load(rows.X))
    if kernel.name == "precomputed":
        return _symmetric(X, rows.weight)
    if rows.weight is None:
        return X
    # A row of weight 0 may hold anything, so another takes its place.
    return xp.where(rows.weight[:, None] > 0, X, X[int(xp.argmax(rows.weight)), :])


def _symmetric(K: Array, weight: Array | None) -> Array:
    library = library_of(K)
    xp = library.xp
    if K.shape[0] != K.shape[1]:
        raise ValueError(
            f"X has shape {tuple(K.shape)}, but a precomputed kernel must be a square matrix; "
            "pass the kernel between every pair of training rows"
        )
    if weight is not None:
        K = xp.where((weight[:, None] > 0) & (weight > 0), K, 0.0)
    if xp.max(xp.abs(K - K.T)) > 1e-2 * xp.max(xp.abs(K)):
        raise ValueError(
            "X is not symmetric, but a precomputed kernel must be; give its rows and columns the "
            "same order, or name the kernel to apply to these rows"
        )
    return (K + K.T) / 2
