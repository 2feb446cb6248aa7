"""The plain values of a result: its coefficients, its measures of fit and its sizes."""

from typing import Any

import numpy as np

from .._backend import Array
from ..core.factorization.points import intercepts
from ..core.fitting.groups import join
from ..core.inference import bounded
from ..core.structures.agreement import r_squared
from .axes import Axes, by_target
from .record import numeric


class Fitted(Axes):
    @property
    @numeric
    def coefficients(self) -> Array:
        """(alphas, targets, features), in the units of the data."""
        return self._value(self._state.coef)

    @property
    @numeric
    def intercept(self) -> Array:
        """(alphas, targets); 0 without `fit_intercept`."""
        return self._value(intercepts(self._state.coef, self._state.centre))

    @property
    @numeric
    def alpha(self) -> Array:
        """The penalty, with a target axis only if each target has its own."""
        alpha = self._state.alpha
        return self._export(self._arrange(alpha, targets=alpha.shape[1] > 1))

    @property
    @by_target
    def edf(self) -> Array:
        """Effective degrees of freedom: tr H, intercept included."""
        return self._value(bounded.statistics(self._inference).edf)

    @property
    @by_target
    def df_residual(self) -> Array:
        """tr (I − H)², which is n minus the rank at α = 0."""
        return self._value(bounded.statistics(self._inference).df_residual)

    @property
    @by_target
    def mse(self) -> Array:
        """The estimated noise variance, RSS / `df_residual`. NaN at exact interpolation."""
        return self._value(bounded.statistics(self._inference).mse)

    @property
    @by_target
    def r_squared(self) -> Array:
        """1 − RSS over the sum of squares about the mean, with or without an intercept."""
        return self._value(self._inference.r_squared())

    @property
    @by_target
    def r_squared_within(self) -> Array:
        """The R² of what the fixed effects leave of y. Without any, it is `r_squared`."""
        moments, fit = self._state.moments, self._inference
        if moments.absorbed is None:
            return self._value(fit.r_squared())
        within = moments.rss + self._library.column_dots(moments.rhs, moments.rhs)
        return self._value(r_squared(fit.statistics().rss, within, moments.total_squares))

    @property
    @by_target
    def r_squared_adj(self) -> Array:
        """1 − (1 − R²)(n − 1) / `df_residual`."""
        library, df = self._library, bounded.statistics(self._inference).df_residual
        _, total, squares = self._state.moments.decays()
        ratio = (total - squares / total) / library.xp.where(df > 0, df, np.nan)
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
        """Rows of positive weight; for each target, if they were fitted to different rows."""
        model = self._state
        if model.mean_gaps is not None:
            counts = [x.moments.n[..., None] for x in model.groups]
            wide = self._library.xp.broadcast_to
            counts = [
                wide(n, (*n.shape[:-1], len(own)))
                for n, own in zip(counts, self._layout.members, strict=True)
            ]
            with self._library.on_device():
                return join(counts, self._layout.members, -1)
        n = model.moments.n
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
        return self._layout.header.feature_names(self.n_features)
