"""The kernel ridge estimators."""

from .regressors import KernelRidge, KernelRidgeCV

__all__ = ["KernelRidge", "KernelRidgeCV"]
