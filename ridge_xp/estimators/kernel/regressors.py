"""`KernelRidge` and `KernelRidgeCV`."""

from __future__ import annotations  # `help` then shows the aliases by name.

from dataclasses import KW_ONLY
from typing import Any, Literal, Self

from ..._backend import Array
from ...core.kernel_ridge.columns import KernelFunction, KernelName
from ...core.kernel_ridge.search import KernelScores
from ...functions import TrainingData
from ...inputs.arguments.selection.scoring import ScoringLike
from ...inputs.arguments.selection.splits import CVLike
from ...inputs.rows.missing import Missing
from ...inputs.rows.placement import Backend
from ...inputs.values.array_like import ArrayLike, BatchesLike, Numbers, RowsLike
from ...inputs.values.arrays import is_dask
from ...results.kernel import KernelResult
from ...results.new_rows.predictions import Kind
from ..base import Estimator, RegressorMixin, declares_options
from .fitting import fit_kernel, select_kernel


@declares_options
class _KernelRegressor(RegressorMixin, Estimator[KernelResult]):
    _: KW_ONLY
    kernel: KernelName | Literal["poly"] | KernelFunction = "rbf"
    gamma: Numbers | None = None
    degree: int = 3
    coef0: float = 1.0
    nu: float = 1.5
    fit_intercept: bool = True
    n_components: int | None = None
    random_state: Any = 0
    missing: Missing = "raise"
    backend: Backend | None = None
    progress: bool = True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.input_tags.sparse = True
        tags.input_tags.pairwise = isinstance(self.kernel, str) and self.kernel == "precomputed"
        tags.input_tags.allow_nan = self.missing == "drop"
        return tags

    def predict(self, X: RowsLike) -> Array:
        """(rows, targets). The columns of a data frame are matched by name."""
        self._require_width(X)
        return self._trained.predict(X)

    def predict_interval(
        self,
        X: RowsLike,
        level: float = 0.95,
        kind: Kind = "observation",
        *,
        sample_weight: ArrayLike | float | None = None,
        diagonal: ArrayLike | None = None,
    ) -> Array:
        """(rows, targets, 2): posterior bounds for a future `"observation"`, or for the `"mean"`.

        An observation with no `sample_weight` has the mean training weight. A precomputed kernel
        needs `diagonal`, the (rows,) kernel of each new row with itself.
        """
        self._require_width(X)
        if is_dask(X) and diagonal is not None:
            raise TypeError("diagonal cannot go with a Dask collection; pass X.compute()")
        return self._trained.predict_interval(X, level, kind, diagonal, sample_weight=sample_weight)

    def score(
        self,
        X: RowsLike | BatchesLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | float | None = None,
    ) -> float:
        """R², averaged over targets. Without y, X holds batches."""
        self._require_width(X)
        scores = self._trained.r_squared(X, y, sample_weight)
        return float(self._trained._library.to_host(scores).mean())

    def _exposed(self, values: Array, target_axis: int | None = None) -> Array:
        """In the widest float, since the terms of a prediction are far larger than their sum."""
        result = self._trained
        with result._library.on_device():
            if target_axis is not None:
                values = result._target_axis_as_given(values, target_axis)
            return result._library.expose(values)

    @property
    def landmarks_(self) -> Array:
        """(landmarks, features): the sampled rows, or all rows in an exact fit."""
        return self._exposed(self._trained._state.model.landmarks)

    @property
    def dual_coef_(self) -> Array:
        """(landmarks, targets): the coefficient of each landmark's kernel values."""
        return self._exposed(self._trained._state.model.coef.T, 1)

    @property
    def intercept_(self) -> Array:
        """(targets,); 0 without `fit_intercept`."""
        return self._exposed(self._trained._state.model.intercept, 0)

    @property
    def gamma_(self) -> float | None:
        """The gamma that was used, or None for a kernel that has none."""
        return self._trained._layout.kernel.gamma or None


@declares_options
class KernelRidge(_KernelRegressor):
    """Minimises `Σ wᵢ (yᵢ − b₀ − f(xᵢ))² + alpha ‖f‖²` over the functions f of a kernel.

    Parameters
    ----------
    alpha : float or (n_targets,)
    kernel : "rbf", "linear", "polynomial", "laplacian", "matern", "precomputed" or a function
        A function takes two matrices of rows, and returns the matrix of all their pairs.
    gamma : float
        The scale of distances or products. By default it follows the spread of X, and is
        1 / n_features for standardised columns.
    degree, coef0 : int, float
        The polynomial kernel is `(gamma x'z + coef0) ** degree`.
    nu : 0.5, 1.5 or 2.5
        The smoothness of the Matérn kernel.
    fit_intercept : bool
        Fit b₀, which is never penalised.
    n_components : int
        Use so many Nyström landmarks, drawn from the rows. By default the fit is exact.
    random_state : int, None or numpy.random.RandomState
        Decides the draw.
    missing, backend, progress
        As in `ridge_xp.fit`, but all targets must be missing in the same rows.
    """

    alpha: Numbers = 1.0

    def fit(
        self,
        X: TrainingData,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | float | None = None,
    ) -> Self:
        """Fit the model. With `n_components`, X may be Dask, or batches that can be read again."""
        self._training = fit_kernel(X, y, sample_weight, self.get_params(deep=False))
        return self


@declares_options
class KernelRidgeCV(_KernelRegressor):
    """Kernel ridge that chooses its alpha, and its gamma if that is a list.

    `alphas`, `cv`, `scoring` and `alpha_per_target` are those of `ridge_xp.select`, and the other
    options those of `KernelRidge`. All targets share one gamma.
    """

    alphas: Numbers | None = None
    _: KW_ONLY
    cv: CVLike | None = None
    scoring: ScoringLike | None = None
    alpha_per_target: bool = False

    def fit(
        self,
        X: TrainingData,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | float | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Score every alpha and gamma, and fit all rows at the best. `groups` are kept together."""
        self._training = select_kernel(X, y, sample_weight, groups, self.get_params(deep=False))
        return self

    @property
    def _scores(self) -> KernelScores:
        scores = self._trained._state.scores
        assert scores is not None
        return scores

    @property
    def alpha_(self) -> Array:
        """The chosen alpha, or one for each target."""
        alpha = self._trained._state.model.alpha
        return self._exposed(alpha if self._trained._layout.per_target else alpha[0])

    @property
    def alphas_(self) -> Array:
        """The alphas that were tried with the chosen gamma."""
        return self._exposed(self._scores.alphas)

    @property
    def cv_scores_(self) -> Array:
        """(alphas, targets), with the chosen gamma; lower is better."""
        return self._exposed(self._scores.losses, 1)

    @property
    def best_score_(self) -> float:
        """The score of the choice, averaged over targets, with higher better."""
        return -float(self._trained._library.to_host(self._scores.by_gamma).min())

    @property
    def gamma_scores_(self) -> Array:
        """(gammas,): the best score with each gamma, averaged over targets; lower is better."""
        return self._exposed(self._scores.by_gamma)
