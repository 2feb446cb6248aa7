"""Types for annotating code that uses ridge_xp."""

from ._backend import Array
from .core.fitting.model import Solver
from .core.selection.criteria import CriterionName
from .core.selection.scoring import ScoreName
from .inputs.arguments.covariances import CovType
from .inputs.rows.placement import Backend
from .inputs.values.array_like import ArrayLike

__all__ = ["Array", "ArrayLike", "Backend", "CovType", "CriterionName", "ScoreName", "Solver"]
