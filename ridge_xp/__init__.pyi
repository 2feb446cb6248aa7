from . import plot as plot
from .calls import GridEdgeWarning as GridEdgeWarning
from .core.factorization.likelihood import VarianceComponents as VarianceComponents
from .estimators import KernelRidge as KernelRidge
from .estimators import KernelRidgeCV as KernelRidgeCV
from .estimators import Ridge as Ridge
from .estimators import RidgeClassifier as RidgeClassifier
from .estimators import RidgeClassifierCV as RidgeClassifierCV
from .estimators import RidgeCV as RidgeCV
from .functions import fit as fit
from .functions import moments as moments
from .functions import path as path
from .functions import select as select
from .functions import variance_analysis as variance_analysis
from .many import fit_each as fit_each
from .many import rolling as rolling
from .results.comparison import table as table
from .results.many import ManyFits as ManyFits
from .results.moments import Moments as Moments
from .results.reports.report import Summary as Summary
from .results.result import RidgeResult as RidgeResult
from .results.result import WaldTest as WaldTest
from .results.selection import Selection as Selection
from .results.variance import VarianceAnalysis as VarianceAnalysis
from .storage import load as load
from .storage import save as save

__version__: str
