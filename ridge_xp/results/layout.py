"""`Layout`: what a result knows besides its arrays."""

from collections.abc import Sequence
from statistics import mode
from typing import NamedTuple

from ..core.effects.levels import AbsorbedSet
from ..core.fitting.groups import Group, Members
from ..core.fitting.model import Problem
from ..inputs.formulas import Formula
from ..inputs.streams.accumulator import Accumulator
from ..inputs.streams.reading import Input
from ..inputs.values.header import Header
from ..inputs.values.parts import Parts


class Layout(NamedTuple):
    """The hashable part of a result."""

    header: Header
    has_alphas: bool
    intercept: bool
    solver: str
    covariance: str
    """How the summary describes it."""
    formula: Formula | None = None
    members: Members = ()
    """The targets of each of the model's groups."""
    labels: tuple[tuple[str, str], ...] = ()
    """The `solver` and the `covariance` of each group, if they differ."""
    bands: Parts | None = None
    absorbed: tuple[AbsorbedSet, ...] = ()
    """The sets of fixed effects."""

    @classmethod
    def of(cls, data: Input, problem: Problem, solver: str, is_path: bool = False) -> "Layout":
        scaled = type(data) is Accumulator and data.is_scaled
        label = "scaled moments" if scaled else covariance_label(problem)
        intercept = problem.intercept and not problem.absorbed
        return cls(data.header, is_path, intercept, solver, label, absorbed=problem.absorbed)

    @classmethod
    def of_groups(
        cls, data: Input, problem: Problem, groups: Sequence[Group], is_path: bool = False
    ) -> "Layout":
        layout = cls.of(data, problem, mode(group.solver for group in groups), is_path)
        if len(groups) == 1:
            return layout
        each = (cls.of(data, problem._replace(covariance=x.covariance), x.solver) for x in groups)
        labels = tuple((own.solver, own.covariance) for own in each)
        return layout._replace(members=tuple(group.targets for group in groups), labels=labels)

    def of_targets(self, numbers: list[int] | tuple[int, ...], group: int | None) -> "Layout":
        """For some targets, without groups, and with the labels of one group if that is given."""
        names = self.header.target_names
        names = names and tuple(names[j] for j in numbers)
        header = self.header._replace(has_targets=True, target_names=names)
        layout = self._replace(header=header, members=(), labels=())
        if group is None or not self.labels:
            return layout
        return layout._replace(solver=self.labels[group][0], covariance=self.labels[group][1])


def covariance_label(problem: Problem) -> str:
    known = problem.sigma2 is not None and not problem.covariance.needs_rows
    return "known sigma2" if known else problem.covariance.label
