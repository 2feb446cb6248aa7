"""The `penalty_factor` argument."""

from typing import Any

import numpy as np

from ..._backend import Library
from ...core.structures.penalty import Penalty
from ..values.arrays import parameter
from ..values.header import Header
from ..values.names import by_name, feature_axis


def read_penalty(value: Any, library: Library, p: int, header: Header) -> Penalty:
    if value is None:
        return Penalty()
    features = feature_axis(header, p, 1.0)
    factor = parameter(by_name(value, "penalty_factor", features), "penalty_factor", library)
    if tuple(factor.shape) != (p,):
        raise ValueError(
            f"penalty_factor has shape {tuple(factor.shape)} but X has {p} columns; "
            "pass one value for each column"
        )
    if library.is_traced(factor):
        return Penalty(factor, library.arange(p))
    free = np.flatnonzero(library.to_host(factor) == 0)
    return Penalty(factor, library.asarray(free) if len(free) else None)
