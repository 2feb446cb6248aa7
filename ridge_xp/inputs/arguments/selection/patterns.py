"""The problem and the criterion of each pattern of rows, for targets that lack different rows."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from ...._backend import Array, HostArray, library_of, load
from ....core.fitting.model import Problem
from ....core.fitting.patterns import Pattern
from ....core.selection.base import Criterion
from ....core.selection.folds.base import Refits
from ....core.selection.folds.rows import RowFolds
from ....core.selection.patterns import Scored, ScoredPatterns
from ...rows.data import Data
from ...rows.missing import of_targets, present_weights
from ...rows.options import LABEL_OPTIONS, Options
from ..options import make_problem

FEWEST_ROWS = 2
"""A target with fewer is not fitted, and all its answers are NaN."""


class GivenPatterns(ScoredPatterns):
    """Those of some data. `whole` has passed every check, so a pattern fails one only by its rows.

    To be scored, they need the `criterion` of all targets, and `read_criterion`, which gives one
    for some data, its options and a `cv`.
    """

    def __init__(
        self,
        data: Data,
        options: Options,
        whole: Problem,
        path_length: int | None = None,
        criterion: Criterion | None = None,
        read_criterion: Callable[[Data, Options, object], Criterion] | None = None,
    ) -> None:
        assert data.left_out is not None
        self.data = data._replace(rows=data.rows._replace(Y=load(data.rows.response)))
        super().__init__(whole._replace(rows=self.data.rows), data.members, data.left_out)
        self.options, self.path_length = options, path_length
        self.criterion, self.read_criterion = criterion, read_criterion
        folds = criterion.folds if isinstance(criterion, Refits) else criterion
        listed = folds.folds if isinstance(folds, RowFolds) else ()
        self.pairs = [(fold.training_rows(data.rows.size), fold.test) for fold in listed]
        self.refused = set[int]()
        """The patterns that have rows, but too few for what is asked."""

    def pattern(self, i: int) -> Pattern:
        return self._read(i)[0]

    def _read(self, i: int) -> tuple[Pattern, Data, Options]:
        library, whole, weight = self.library, self.whole, self._weights(i)
        xp, sigma2, mean = library.xp, whole.sigma2, whole.penalty.mean
        count = xp.count_nonzero(weight)
        enough = (count >= FEWEST_ROWS) & (i not in self.refused)
        options = self.options._replace(
            sigma2=None if sigma2 is None else self.own(sigma2, i, 0),
            prior_mean=None if mean is None else self.own(mean, i, 0),
            keep_residuals=whole.keep_residuals and not self.share_kernel,  # `join` makes one pass.
        )
        if library.known(enough) is not True:
            weight = xp.where(enough, weight, 1.0 if self.rows.weight is None else self.rows.weight)
        data = of_targets(self.data, self.members[i], weight)
        if library.known(enough) is False:
            plain = dict.fromkeys((*LABEL_OPTIONS, "max_lag", "error_cov"))
            options = options._replace(cov_type="classic", solver="svd", **plain)
        try:
            problem = make_problem(data, options, self.path_length)
        except ValueError as error:
            if library.known(enough) is False:
                raise
            self._refuse(i, str(error))
            return self._read(i)
        return Pattern(problem, count, enough), data, options

    def _weights(self, i: int) -> Array:
        weight = present_weights(self.data, self.members[i][0])
        assert weight is not None
        return weight

    def scored(self, i: int) -> Scored | None:
        assert self.criterion is not None and self.read_criterion is not None  # noqa: PT018
        (problem, _, enough), data, options = self._read(i)
        if self.library.known(enough) is False:
            return None
        cv: object = self.criterion.label
        usable = None
        if self.pairs:
            usable = self._usable_folds(data, self.criterion.scoring.fewest_rows)
            if not usable.any():
                self._refuse(i, "no fold has enough of them both to train and to test")
                return None
            cv = [pair for pair, kept in zip(self.pairs, usable, strict=True) if kept]
        criterion = self.read_criterion(data, options, cv)
        return Scored(self.members[i], problem, criterion, usable, enough)

    def _usable_folds(self, data: Data, fewest: int) -> HostArray:
        """Whether each fold has a row to train on, and the `fewest` to test on."""
        weight = data.rows.weight
        if self.library.is_traced(weight):
            return np.ones(len(self.pairs), bool)
        used = library_of(weight).to_host(weight) > 0
        return np.array([used[a].any() and used[b].sum() >= fewest for a, b in self.pairs])

    def _about(self, i: int, reason: str) -> str:
        return f"on the rows of {self.data.header.target_label(self.members[i][0])}, {reason}"

    def _refuse(self, i: int, reason: str) -> None:
        self.refused.add(i)
        if len(self.refused) == len(self.members):
            raise ValueError(self._about(i, reason))
        warnings.warn(f"{self._about(i, reason)}. Its answers are NaN.", stacklevel=2)

    @contextmanager
    def naming(self, i: int) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise ValueError(f"{self._about(i, str(error))}; or leave it out") from error
