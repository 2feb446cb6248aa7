"""A problem with fixed effects, as a problem in the transformed rows."""

from ..._backend import tree_map
from ..effects.dummies import Dummies
from ..effects.within import Within
from ..passes.rows import Rows
from .model import Model, Problem

NO_GRADIENT = "absorb has no gradient by sample_weight; differentiate by X, y or alpha"


def absorbing(problem: Problem, dummies: Dummies) -> Problem:
    """The same problem with these effects. Its rows must be indexable."""
    rows = problem.rows
    assert isinstance(rows, Rows)
    if rows.weight is not None:
        rows = rows._replace(weight=rows.library.forbid_gradient(rows.weight, NO_GRADIENT))
    within = Within.of(rows, dummies, problem.dtype)
    covariance = problem.covariance.absorbing(within)
    problem = problem._replace(
        rows=within.rows, intercept=True, covariance=covariance, within=within
    )
    return with_leverages(problem) if covariance.uses_leverage else problem


def with_effects(model: Model, within: Within | None) -> Model:
    """The model of the transformed rows, as one of the rows as given. It has no intercept."""
    if within is None:
        return model
    library = within.rows.library
    centre = tree_map(lambda x: library.zeros(*x.shape), model.moments.centre)
    return model._replace(
        moments=model.moments._replace(centre=centre),
        residuals=None if model.residuals is None else within.known_residuals(model.residuals),
        effects=within.level_values(model.coef),
    )


def with_leverages(problem: Problem) -> Problem:
    """With each row's leverage in the dummies."""
    assert problem.within is not None
    rows, dummies = problem.within.rows, problem.within.dummies
    return problem._replace(
        rows=rows._replace(annihilator=rows.library.constant(dummies.annihilator))
    )
