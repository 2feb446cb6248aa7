"""Classifiers, which regress −1 and 1 on the features and predict the largest fitted value."""

from .classifiers import RidgeClassifier, RidgeClassifierCV

__all__ = ["RidgeClassifier", "RidgeClassifierCV"]
