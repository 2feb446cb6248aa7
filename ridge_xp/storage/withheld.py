"""What a model holds in place of rows that were too large to factor when it was saved."""

from typing import NoReturn, Self

import numpy as np

from .._backend import NUMPY, DType, Library, Sparse


class Withheld(Sparse):
    """A Gram factor of one row, whose entries are an error to read."""

    library = NUMPY

    def __init__(self, n_features: int) -> None:
        self.shape, self.dtype = (1, n_features), np.dtype(float)
        self.left = self.right = self.weight = None

    def __reduce__(self) -> tuple[type[Self], tuple[int]]:
        return type(self), (self.shape[1],)

    @property
    def matrix(self) -> NoReturn:
        raise ValueError(
            "this model was too large to factor when it was saved, so it can only predict and "
            "score; for inference or partial_fit, fit it again, or store it with pickle, which "
            "keeps the training rows"
        )

    def moved(self, target: Library) -> Self:
        return self

    def astype(self, dtype: DType, copy: bool = False) -> Self:
        return self
