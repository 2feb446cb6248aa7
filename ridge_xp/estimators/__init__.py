"""The scikit-learn estimators, which keep their options and call `fit` or `select`."""

from .classification import RidgeClassifier, RidgeClassifierCV
from .kernel import KernelRidge, KernelRidgeCV
from .ridge import Ridge, RidgeCV

__all__ = [
    "KernelRidge",
    "KernelRidgeCV",
    "Ridge",
    "RidgeCV",
    "RidgeClassifier",
    "RidgeClassifierCV",
]
