"""What a method of inference provides: a centre, a scale and degrees of freedom for a quantity."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from ...._backend import Array, DType
from ...accuracy import safe_sqrt
from ...factorization.points import predict
from ...passes.rows import Rows
from .. import support
from ..estimates import Estimate
from ..fitted import Inference
from ..variances import CoordinateCovariance
from ..wald import Hypotheses, JointTest


class UnsupportedError(ValueError):
    """A method cannot test this fit at all."""


class Method(ABC):
    name: ClassVar[str]
    note: ClassVar[str]
    """What the summary says of it."""
    with_prior: ClassVar[bool] = True
    """Whether the penalty may stand in for the rows that wide data lacks."""
    uses_covariance: ClassVar[bool] = False
    """Whether it honours `cov_type`, `error_cov` and `sigma2`."""

    def resolved(self, fit: Inference) -> "Method":
        """The method that tests the parameters of this fit, whose values must be readable."""
        return self

    def require_support(self, fit: Inference) -> None:
        """Raise `UnsupportedError` for a fit that this method cannot test."""
        self.require_plain_errors(fit, f"method={self.name!r}, like all those for wide data,")

    def require_plain_errors(self, fit: Inference, subject: str) -> None:
        """Refuse a covariance that this method would ignore. The message opens with `subject`."""
        if fit.model.moments.decay is not None and not self.uses_covariance:
            raise UnsupportedError(
                f"{subject} reads weights as precisions, which those of scaled moments are not; "
                "use more rows than columns and the default method"
            )
        if fit.model.sandwich is not None and not self.uses_covariance:
            raise UnsupportedError(
                f"{subject} assumes independent errors of one variance, so it cannot honour a "
                "robust cov_type or error_cov; fit with cov_type='classic', or use more rows than "
                "columns and the default method"
            )

    def parameters(self, fit: Inference) -> Estimate:
        """For the intercept and the slopes. One that cannot be estimated is NaN."""

        def compute(fit: Inference) -> Estimate:
            return self._parameters(fit).without(
                support.inestimable_parameters(fit, self.with_prior)
            )

        return fit.remember((self.name, "parameters"), compute)

    def p_values(self, fit: Inference) -> Array:
        return fit.remember((self.name, "p_values"), lambda fit: self.parameters(fit).p_values())

    def points(self, fit: Inference, rows: Rows, dtype: DType, observation: bool) -> Estimate:
        """For the mean response at each row, or for a future `observation` there."""
        estimate = self._points(fit, rows, dtype, observation)
        return estimate.without(support.inestimable_points(fit, rows, self.with_prior))

    def joint(self, fit: Inference, hypotheses: Hypotheses) -> JointTest:
        raise ValueError(
            f"method={self.name!r} has no joint test; use 'auto', 'debiased', 'mixed' or 'adjusted'"
        )

    @abstractmethod
    def _parameters(self, fit: Inference) -> Estimate: ...

    @abstractmethod
    def _points(self, fit: Inference, rows: Rows, dtype: DType, observation: bool) -> Estimate: ...


class Distribution(NamedTuple):
    """A multivariate t distribution for the coefficients."""

    coef: Array
    """(a, k, p)"""
    covariance: CoordinateCovariance
    df: Array
    """They broadcast to (a, k), or are a (1 + p,) vector if each parameter has its own."""
    observation_df: Array
    """Those for a future observation, whose own variance may have to be estimated."""


class LinearMethod(Method):
    """A method whose estimates all follow from one distribution of the coefficients."""

    @abstractmethod
    def _distribution(self, fit: Inference) -> Distribution: ...

    @abstractmethod
    def _unit_variances(self, fit: Inference) -> Array:
        """The variances that independent noise of variance 1 would give the parameters."""

    def distribution(self, fit: Inference) -> Distribution:
        return fit.remember((self.name, "distribution"), self._distribution)

    def scales(self, fit: Inference) -> Array:
        """(1 + p, a, k): the parameters' standard errors."""
        return fit.remember(
            (self.name, "scales"),
            lambda fit: safe_sqrt(fit.parameter_variances(self.distribution(fit).covariance)),
        )

    def _parameters(self, fit: Inference) -> Estimate:
        coef, _, df, _ = self.distribution(fit)
        df = df[:, None, None] if df.ndim == 1 else df
        estimate = Estimate(fit.parameters(coef), self.scales(fit), df)
        estimate = estimate.without_rounding_noise(
            self._unit_variances(fit), fit.moments(), fit.dtype
        )
        return estimate.without(support.parameters_on_one_cluster(fit))

    def _points(self, fit: Inference, rows: Rows, dtype: DType, observation: bool) -> Estimate:
        coef, covariance, df, observation_df = self.distribution(fit)
        df = observation_df if observation else df
        centre = predict(Rows(rows.X), fit.model.moments.centre, coef, dtype)
        scale = safe_sqrt(fit.point_variances(rows, dtype, covariance, observation))
        df = support.point_df(fit, rows, df) if df.ndim == 1 else df
        estimate = Estimate(centre, fit.library.cast(scale, dtype), df)
        return estimate.without(support.points_on_one_cluster(fit, rows))
