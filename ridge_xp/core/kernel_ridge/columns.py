"""The kernel functions, and the matrix of their values between any rows and the landmarks."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias, cast

from ..._backend import Array, Mapped, distances, find_library, library_of, load, loops
from ..accuracy import safe_sqrt

KernelName: TypeAlias = Literal["rbf", "linear", "polynomial", "laplacian", "matern", "precomputed"]
KernelFunction: TypeAlias = Callable[[Array, Array], Array]
"""From (n, p) and (m, p) rows to their (n, m) kernel values."""

MATERN = {0.5: (1.0,), 1.5: (1.0, 1.0), 2.5: (1 / 3, 1.0, 1.0)}
"""For each ν, the polynomial in r that multiplies `exp(−r)`, from its highest power down."""
MOST_DEGREE = 100
FEW = 128
"""Enough rows to locate the data, and few enough that their whole kernel matrix is cheap."""


class Kernel(NamedTuple):
    """A kernel function and its parameters."""

    name: KernelName | Literal["function"]
    gamma: float
    degree: int
    coef0: float
    nu: float
    intercept: bool
    """Whether the model has one. The linear kernel may then be taken about any origin."""
    function: KernelFunction | None = None

    @property
    def is_stationary(self) -> bool:
        """Whether it is a function of `x − z`. Those here have `k(x, x) = 1`."""
        return self.name in ("rbf", "laplacian", "matern")

    @property
    def is_given(self) -> bool:
        """Whether its values are the caller's, and so may be indefinite beyond our own rounding."""
        return self.name in ("precomputed", "function")


class Columns:
    """The map from rows x to `k(x, z)` for each landmark z, in the widest float.

    With a precomputed kernel, the rows and the landmarks are those values already.
    """

    def __init__(self, kernel: Kernel, landmarks: Array) -> None:
        library, m = library_of(landmarks), landmarks.shape[0]
        xp, self.kernel, self.landmarks = library.xp, kernel, landmarks
        self.origin, self.expanded = library.zeros(), cast(Array | None, None)
        if kernel.name in ("rbf", "matern") or (kernel.name == "linear" and kernel.intercept):
            # The median, since an outlier would draw the mean away from all the other rows.
            sample = xp.sort(landmarks[:: -(-m // FEW), :], axis=0)
            self.origin = sample[sample.shape[0] // 2, :]
        # The Matérn kernel of ν = 1/2 has a cusp at 0, where a square root would halve the digits.
        if kernel.name == "rbf" or (kernel.name == "matern" and kernel.nu > 1):
            z = landmarks - self.origin
            squares = kernel.gamma * library.row_dots(z, z)[:, None]
            if library.known(xp.max(squares) < library.eps(z.dtype) ** -0.25):
                ones = xp.ones_like(squares)
                self.expanded = xp.concat([2 * kernel.gamma * z, -ones, -squares], axis=1).T

    def __call__(self, X: Array) -> Array:
        """(rows, landmarks), for a dense block of rows."""
        library, kernel = library_of(X), self.kernel
        xp, X = library.xp, library.promote(X)
        if kernel.name == "precomputed":
            return X
        if kernel.name == "function":
            return _given_values(kernel, X, self.landmarks)
        if kernel.name in ("linear", "polynomial"):
            return self._of_products((X - self.origin) @ (self.landmarks - self.origin).T)
        # Values far below a rounding of 1 would be slow to multiply, and their squares vanish.
        least = math.log(library.eps(X.dtype) / 16)
        if kernel.name != "matern":
            return xp.exp(xp.clip(self._exponents(X), least, None))
        r = safe_sqrt(xp.clip(-4 * kernel.nu * self._exponents(X), 0.0, (1.25 * least) ** 2))
        return xp.exp(-r) * _polynomial(MATERN[kernel.nu], r)

    def _exponents(self, X: Array) -> Array:
        """`−γ‖x − z‖²`, or `−γ‖x − z‖₁` for the Laplacian kernel.

        `2x'z − ‖x‖² − ‖z‖²` is one matrix product, but it cancels for landmarks that lie many
        length scales from the origin.
        """
        library, (name, gamma, *_) = library_of(X), self.kernel
        if self.expanded is None:
            return -gamma * distances(X, self.landmarks, name != "laplacian")
        xp, x = library.xp, X - self.origin
        squares = gamma * library.row_dots(x, x)[:, None]
        return xp.concat([x, squares, xp.ones_like(squares)], axis=1) @ self.expanded

    def _of_products(self, products: Array) -> Array:
        name, gamma, degree, coef0, *_ = self.kernel
        if name == "linear":
            return products
        base = gamma * products + coef0
        return math.prod([base] * (degree - 1), start=base)  # A general power is far slower.

    def diagonal(self, X: Array) -> Array:
        """(rows,): `k(x, x)`, for any kernel but a precomputed one."""
        library, kernel = library_of(X), self.kernel
        X = library.promote(X)
        if kernel.name == "function":
            return loops.stack(library, _given_diagonal, X, FEW, (kernel,))
        if kernel.name in ("linear", "polynomial"):
            return self._of_products(library.row_dots(X - self.origin, X - self.origin))
        return library.zeros(X.shape[0]) + 1

    def matrix(self) -> Array:
        """K, made in blocks that stay in cache."""
        library, m = library_of(self.landmarks), self.landmarks.shape[0]
        if self.kernel.name == "precomputed":
            return self.landmarks
        return loops.stack(library, self, self.landmarks, max(library.block_elements // m, 64), ())

    def lazily(self, X: Array, root: Array | None = None, least_rows: int = 1) -> Array:
        """The columns for the rows of any matrix X, times `root` if given, as a lazy matrix."""
        library, (m, p) = library_of(X), self.landmarks.shape
        step = max(library.block_rows(m + p), min(least_rows, 2 * m * m // p), 1)
        width = m if root is None else root.shape[1]

        def block(rows: Array) -> Array:
            return self(rows) if root is None else self(rows) @ root

        return cast(Array, Mapped(block, X, width, library, step))


def _polynomial(coefficients: tuple[float, ...], x: Array) -> Array | float:
    value: Array | float = coefficients[0]
    for coefficient in coefficients[1:]:
        value = value * x + coefficient
    return value


def _given_diagonal(X: Array, kernel: Kernel) -> Array:
    return library_of(X).xp.linalg.diagonal(_given_values(kernel, X, X))


def _given_values(kernel: Kernel, A: Array, B: Array) -> Array:
    """The caller's function of two sets of rows, which it gets as arrays that it cannot spoil."""
    assert kernel.function is not None
    library, shape = library_of(A), (A.shape[0], B.shape[0])
    values = kernel.function(library.release(A), library.release(B))
    if find_library(values) is None or tuple(values.shape) != shape:
        raise ValueError(
            f"kernel gave a {type(values).__name__} of shape {getattr(values, 'shape', ())} for "
            f"{shape[0]} and {shape[1]} rows; make it take two matrices of rows and return the "
            f"array of all their pairs, here of shape {shape}"
        )
    values = library.asarray(load(values), library.max_float)
    if library.known(library.xp.all(library.xp.isfinite(values))) is False:
        raise ValueError("kernel gave NaN or infinity; make it finite for every pair of rows")
    return library.xp.where(library.xp.abs(values) > library.eps(A.dtype) ** 2, values, 0.0)
