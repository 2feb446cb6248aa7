"""The default method, and the names of them all."""

from collections.abc import Callable
from typing import Literal, TypeAlias, TypeVar

from ...._backend import Array, DType
from ...passes.rows import Rows
from ..estimates import Estimate
from ..fitted import Inference
from ..wald import Hypotheses, JointTest
from .base import Method
from .mixed import ADJUSTED, MIXED
from .posterior import POSTERIOR
from .sampling import DEBIASED, TEXTBOOK

T = TypeVar("T")


class Auto(Method):
    """Debiased if there are more rows than parameters, and otherwise adjusted.

    Repeated rows give wide data residual degrees of freedom, but still bound no coefficient.
    """

    name = "auto"

    def resolved(self, fit: Inference) -> Method:
        return _for_wide_data(fit) if fit.is_wide() else DEBIASED

    def require_support(self, fit: Inference) -> None:
        if not fit.is_classic and fit.library.known(fit.is_wide()):
            subject = "with no more rows than parameters, every test and interval"
            _for_wide_data(fit).require_plain_errors(fit, subject)

    def _choose(self, fit: Inference, wide: Array, other: Method, make: Callable[[Method], T]) -> T:
        """`other` cannot honour a robust covariance. Debiased tests of wide data are then NaN."""
        if not fit.is_classic:
            return make(DEBIASED)
        return fit.library.cond(wide, lambda: make(other), lambda: make(DEBIASED))

    def parameters(self, fit: Inference) -> Estimate:
        return fit.remember((self.name, "parameters"), self._parameters)

    def _parameters(self, fit: Inference) -> Estimate:
        def make(method: Method) -> Estimate:
            estimate = method.parameters(fit)
            return estimate.broadcast(True) if fit.library.is_traced(fit.is_wide()) else estimate

        return self._choose(fit, fit.is_wide(), _for_wide_data(fit), make)

    def _points(self, fit: Inference, rows: Rows, dtype: DType, observation: bool) -> Estimate:
        wide, spectrum = fit.is_wide(), fit.factorization().spectrum
        if fit.model.sigma2 is None:
            # With few degrees of freedom to spare, debiased predictions are needlessly wide.
            wide = wide | (spectrum.df < spectrum.rank)

        def make(method: Method) -> Estimate:
            estimate = method.points(fit, rows, dtype, observation)
            return (
                estimate.broadcast(estimate.df.ndim == 3)
                if fit.library.is_traced(wide)
                else estimate
            )

        return self._choose(fit, wide, _for_wide_data(fit), make)

    points = _points

    def joint(self, fit: Inference, hypotheses: Hypotheses) -> JointTest:
        def make(method: Method) -> JointTest:
            return method.joint(fit, hypotheses).broadcast(fit.moments().n_targets)

        return self._choose(fit, fit.is_wide(), _for_wide_data(fit), make)


def _for_wide_data(fit: Inference) -> Method:
    return MIXED if fit.model.penalty.free is None else ADJUSTED


MethodName: TypeAlias = Literal["auto", "debiased", "mixed", "adjusted", "posterior", "textbook"]
METHODS: dict[str, Method] = {
    method.name: method for method in (Auto(), DEBIASED, MIXED, ADJUSTED, POSTERIOR, TEXTBOOK)
}
