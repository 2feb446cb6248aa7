"""A result's axes and plain values. `RidgeResult` adds inference."""

import operator
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from .._backend import Array, find_library, library_of
from ..core.factorization.points import intercepts
from ..core.fitting.model import Model
from ..core.inference.fitted import Inference
from ..core.inference.methods.auto import METHODS, MethodName
from ..core.inference.methods.base import Method
from ..core.passes.limits import can_factor
from ..inputs.arguments.options import choice
from ..inputs.formulas import Formula
from ..inputs.values.header import Header
from .record import Record, moved, numeric


class Layout(NamedTuple):
    """The hashable part of a result."""

    header: Header
    has_alphas: bool
    intercept: bool
    solver: str
    covariance: str
    """How the summary describes it."""
    formula: Formula | None = None


class Fitted(Record):
    _state: Model
    _layout: Layout
    _LEADING_NDIM = 2

    @property
    def _inference(self) -> Inference:
        if "inference" not in self._cache:
            dtype = self._layout.header.dtype(self._library)
            self._cache["inference"] = Inference(self._state, dtype)
        inference: Inference = self._cache["inference"]
        return inference

    def _named_method(self, name: MethodName) -> Method:
        return METHODS[choice(name, "method", METHODS)]

    def _method(self, name: MethodName) -> Method:
        """The method of that name, if it can test this fit."""
        method = self._named_method(name)
        method.require_support(self._inference)
        return method

    # Axes

    def _arrange(self, values: Array, at: int | None = None, targets: bool = True) -> Array:
        """Give `values` the user's axes.

        They broadcast to (a, k, ...), or to (quantities, a, k, ...) if `at` says where the
        quantities go: 1 for rows, 2 for features.
        """
        model, layout, xp = self._state, self._layout, self._library.xp
        if at is not None:
            values = xp.moveaxis(values, 0, at)
        target_axis = 2 if at == 1 else 1
        shape, index = list(values.shape), [slice(None)] * values.ndim
        shape[0], shape[target_axis] = model.coef.shape[:2] if targets else (model.coef.shape[0], 1)
        if model.ok is not None:
            values = xp.where(xp.reshape(model.ok, (-1,) + (1,) * (len(shape) - 1)), values, xp.nan)
        if tuple(shape) != tuple(values.shape):
            values = xp.broadcast_to(values, tuple(shape))
        for axis, present in (
            (0, layout.has_alphas),
            (target_axis, layout.header.has_targets and targets),
        ):
            if not present:
                index[axis] = 0  # type: ignore[call-overload]
        return values[tuple(index)]

    def _value(self, values: Array, at: int | None = None) -> Array:
        return self._export(self._arrange(values, at))

    def _n_alphas(self) -> int:
        if not (self._batched or self._layout.has_alphas):
            raise TypeError("this result is a single fit, with no alpha axis; use path for several")
        return int(self._state.alpha.shape[0])

    def __len__(self) -> int:
        return self._n_alphas()

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Self]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index: Any) -> Self:
        """One fit of a path, or for a slice a shorter path."""
        count = self._n_alphas()
        if isinstance(index, slice):
            chosen = np.arange(count)[index]
        elif self._library.is_traced(index):
            chosen = index[None]
        else:
            chosen = np.array([_position(index, count, "alphas")])
        if len(chosen) == 0:
            raise IndexError(f"{index} selects none of the {count} alphas")
        if self._batched:
            return self._member(chosen if isinstance(index, slice) else chosen[0])
        with self._library.on_device():
            model = self._state.alphas(self._library.asarray(chosen))
        return type(self)(model, self._layout._replace(has_alphas=isinstance(index, slice)))

    @numeric
    def target(self, index: int) -> Self:
        """The result for one target, as if y had been that column."""
        start = _position(index, self._state.coef.shape[1], "targets")
        model = self._inference.decomposed_model().targets(slice(start, start + 1))
        header = self._layout.header._replace(has_targets=False, target_names=None, response=None)
        return type(self)(model, self._layout._replace(header=header))

    def to_backend(self, backend: str) -> Self:
        """A copy in `"numpy"`, `"jax"`, `"torch"` or `"cupy"`, on its GPU if it has one."""
        model = moved(self._portable(), backend, self._layout.header.single_precision)
        # A model from a library without float64 takes it up for its small matrices.
        promoted = library_of(model).promote_floats(model._replace(residuals=None))
        return type(self)(promoted._replace(residuals=model.residuals), self._layout)

    def _with_formula(self, formula: Formula | None) -> Self:
        return type(self)(self._state, self._layout._replace(formula=formula))

    def _portable(self) -> Model:
        """The model with no more of the training rows than it needs."""
        model = self._state
        n, p = model.moments.gram_factor.shape[-2:]
        if n <= p or self._batched or not can_factor(p, model):
            return model
        with self._library.scope():
            return model._replace(moments=self._inference.moments())

    # Values

    @property
    @numeric
    def coefficients(self) -> Array:
        """(alphas, targets, features), in the units of the data."""
        return self._value(self._state.coef)

    @property
    @numeric
    def intercept(self) -> Array:
        """(alphas, targets); 0 without `fit_intercept`."""
        return self._value(intercepts(self._state.coef, self._state.moments.centre))

    @property
    @numeric
    def alpha(self) -> Array:
        """The penalty, with a target axis only if each target has its own."""
        alpha = self._state.alpha
        return self._export(self._arrange(alpha, targets=alpha.shape[1] > 1))

    @property
    @numeric
    def edf(self) -> Array:
        """Effective degrees of freedom: tr H, intercept included."""
        return self._value(self._inference.statistics().edf)

    @property
    @numeric
    def df_residual(self) -> Array:
        """tr (I − H)², which is n minus the rank at α = 0."""
        return self._value(self._inference.statistics().df_residual)

    @property
    @numeric
    def mse(self) -> Array:
        """The estimated noise variance, RSS / `df_residual`. NaN at exact interpolation."""
        return self._value(self._inference.statistics().mse)

    @property
    @numeric
    def r_squared(self) -> Array:
        """1 − RSS over the sum of squares about the mean, with or without an intercept."""
        return self._value(self._inference.r_squared())

    @property
    @numeric
    def r_squared_adj(self) -> Array:
        """1 − (1 − R²)(n − 1) / `df_residual`."""
        library, df = self._library, self._inference.statistics().df_residual
        ratio = (library.promote(self._state.moments.n) - 1) / library.xp.where(df > 0, df, np.nan)
        return self._value(1 - (1 - self._inference.r_squared()) * ratio)

    @property
    @numeric
    def residuals(self) -> Array:
        """(rows, targets): y minus the fitted values, unweighted. See `keep_residuals`."""
        if self._state.residuals is None:
            raise AttributeError(
                "this result keeps no residuals: by default only one fit of up to 16 targets "
                "held in memory does, and no saved file; pass keep_residuals=True to the fit and "
                "residuals=True to save, or compute y - result.predict(X)"
            )
        return self._value(self._state.residuals, 1)

    @property
    @numeric
    def ok(self) -> Array:
        """False where traced code met bad values, could not raise, and gave NaN instead."""
        library, ok = self._library, self._state.ok
        ok = library.zeros(self._state.alpha.shape[0], 1) == 0 if ok is None else ok
        return library.expose(ok[:, 0] if self._layout.has_alphas else ok[0, 0])

    @property
    def n_samples(self) -> Any:
        """Rows of positive weight."""
        n = self._state.moments.n
        return n if n.ndim or self._library.is_traced(n) else int(n)

    @property
    def n_features(self) -> int:
        return int(self._state.coef.shape[-1])

    @property
    def fit_intercept(self) -> bool:
        return self._layout.intercept

    @property
    def solver(self) -> str:
        """The solver that ran: `"cholesky"`, `"svd"` or `"cg"`."""
        return self._layout.solver

    @property
    def feature_names(self) -> tuple[str, ...]:
        """A data frame's column names, or x0, x1 and so on."""
        return self._layout.header.names or tuple(f"x{j}" for j in range(self.n_features))


def _position(index: Any, count: int, what: str) -> int:
    library = find_library(index)
    position = operator.index(index if library is None else library.to_host(index))
    if not -count <= position < count:
        raise IndexError(f"index {position} is out of range for {count} {what}")
    return position % count
