"""What NumPy and CuPy share: arrays with the same methods, which skip a wrapper's dispatch."""

import numpy as np

from ..base import Library
from ..protocols import DType, Native


class NumPyLike(Library):
    max_float = default_float = np.dtype(np.float64)

    def cast(self, x: Native, dtype: DType) -> Native:
        return x.astype(dtype, copy=False)

    def promote(self, x: Native) -> Native:
        return x.astype(self.max_float, copy=False)

    def promoted_copy(self, x: Native) -> Native:
        return x.astype(self.max_float, copy=True)

    def take_rows(self, x: Native, index: Native) -> Native:
        return x[index]  # `take` would first copy the whole of an array that is not in C order.
