"""The training rows in the spectral basis, for leave-one-out and robust covariances."""

from .deletion import count_outlying
from .rows import TrainingRows
from .runner import HIGH_LEVERAGE, require_residual_digits, training_runner

__all__ = [
    "HIGH_LEVERAGE",
    "TrainingRows",
    "count_outlying",
    "require_residual_digits",
    "training_runner",
]
