"""The `bands` and `n_candidates` arguments, and what they cannot be combined with."""

import numpy as np

from ....core.fitting.model import Problem
from ....core.selection.bands.search import CANDIDATES
from ....core.selection.base import Criterion
from ....core.selection.folds.base import Refits
from ...values.arrays import is_whole
from ...values.header import Header
from ...values.parts import Parts, read_parts

MOST_CANDIDATES = 10_000
"""Each takes a decomposition for each fold."""


def read_n_candidates(value: object, bands: object) -> int:
    if value is None:
        return CANDIDATES
    if bands is None:
        raise ValueError(
            "n_candidates is given, but it limits the search for bands; pass bands too"
        )
    if not is_whole(value) or not 1 <= int(value) <= MOST_CANDIDATES:
        raise ValueError(
            f"n_candidates is {value!r}; pass a whole number from 1 to {MOST_CANDIDATES:,}, or None"
        )
    return int(value)


def read_bands(
    value: object, header: Header, problem: Problem, criterion: Criterion, per_target: bool
) -> Parts:
    rows = problem.rows
    parts = read_parts(value, "bands", header, rows.n_features)
    for term in header.terms:
        if term.sum_to_zero and np.ptp(parts.numbers[term.columns]):
            raise ValueError(
                f"bands separates the levels of {term.name!r}, whose coefficients sum to zero; put "
                "the whole term in one band, or choose a coding such as "
                "C(column, contr.treatment(baseline))"
            )
    if problem.penalty.bounds is not None:
        raise ValueError(
            "bands cannot be chosen under bounds or positive=True; choose them without, and then "
            "pass band_alphas to a bounded fit as penalty_factor"
        )
    if problem.penalty.mean is not None:
        raise ValueError(
            "bands cannot be chosen with a prior_mean; subtract X @ prior_mean from y, and add "
            "prior_mean to the coefficients afterwards"
        )
    if isinstance(criterion, Refits):
        raise ValueError(
            "bands cannot be chosen by a scoring function of the model, which would take a refit "
            "for every candidate; use 'mse', 'r2', 'correlation' or a scikit-learn scorer"
        )
    if per_target and rows.n_targets > 1 and problem.covariance.needs_rows and not rows.indexable:
        raise ValueError(
            "with bands and alpha_per_target, a robust cov_type would read the batches again for "
            "each group of targets; pass the rows as arrays, or use cov_type='classic'"
        )
    return parts
