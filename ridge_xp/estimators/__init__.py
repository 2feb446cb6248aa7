"""The scikit-learn estimators, which keep their options and call `fit` or `select`."""

from .classification import RidgeClassifier, RidgeClassifierCV
from .ridge import Ridge, RidgeCV

__all__ = ["Ridge", "RidgeCV", "RidgeClassifier", "RidgeClassifierCV"]
