"""A small, seeded run of `benchmarks.coverage`: the intervals keep their promises."""

from functools import cache

import numpy as np
import pytest

import ridge_xp as rx
from benchmarks.coverage import ALPHAS, DESIGNS, HARD_DESIGNS, report, study

REPLICATES = 2000
# Three standard errors of one simulated rate, at 5% and at 2.5%.
NOISE_AT_95, NOISE_AT_98 = (3 * np.sqrt(q * (1 - q) / REPLICATES) for q in (0.05, 0.025))
TOO_LARGE = ALPHAS.index("too large")

INDEPENDENT = ["collinear", "n close to p", "n = p + 2", "heteroskedastic"]
WIDE = [name for name, design in DESIGNS.items() if design.is_wide]


@cache
def outcome(name):
    design = (DESIGNS | HARD_DESIGNS)[name]
    # A promise on average over coefficients needs several draws of them, and few replicates.
    draws, replicates = (5, 100) if design.is_wide else (1, REPLICATES)
    return study(design, draws, replicates)


def default(name):
    return outcome(name).methods["auto"]


@pytest.mark.parametrize("name", INDEPENDENT)
def test_default_covers_each_coefficient_at_every_alpha(name):
    covered = default(name).coefficients
    assert covered.min() >= 0.95 - NOISE_AT_95
    assert covered.max() <= 0.98 + NOISE_AT_98
    assert covered.mean(axis=1).max() <= 0.98


@pytest.mark.parametrize("name", INDEPENDENT)
def test_true_zeros_are_rejected_at_the_nominal_rate(name):
    np.testing.assert_allclose(default(name).rejections, 0.05, atol=NOISE_AT_95)
    np.testing.assert_allclose(outcome(name).wald, 0.05, atol=NOISE_AT_95)


@pytest.mark.parametrize("name", INDEPENDENT)
def test_debiased_predictions_cover_at_every_alpha(name):
    rates = outcome(name).methods["debiased"]
    assert rates.means.mean(axis=1).min() >= 0.935
    assert rates.observations.mean(axis=1).min() >= 0.935


@pytest.mark.parametrize("name", WIDE)
def test_wide_designs_are_covered_on_average_at_every_alpha(name):
    rates = default(name)
    for covered in (rates.coefficients, rates.means, rates.observations):
        assert covered.mean(axis=1).min() >= 0.90


def test_wide_designs_are_covered_at_the_training_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 500))
    mean = X @ rng.normal(scale=0.3, size=(500, 200))
    bounds = rx.fit(X, mean + rng.normal(size=mean.shape), 10.0).predict_interval(X)
    future = mean + rng.normal(size=mean.shape)
    assert np.mean((bounds[..., 0] < future) & (future < bounds[..., 1])) >= 0.90


def test_cluster_errors_recover_most_of_the_coverage():
    """Short of 95%: with 50 clusters the sandwich is still too small, as in least squares."""
    assert default("clustered, classic").coefficients[:TOO_LARGE].mean() < 0.80
    assert default("clustered").coefficients.mean(axis=1).min() >= 0.91


@pytest.mark.parametrize("name", DESIGNS)
def test_textbook_intervals_fail_under_heavy_shrinkage(name):
    """The study would notice an interval that ignores the bias."""
    assert outcome(name).methods["textbook"].coefficients[TOO_LARGE].mean() < 0.5


def test_report_has_a_row_for_each_design_and_alpha():
    outcomes = {name: outcome(name) for name in ("collinear", "wide")}
    text = report(outcomes, {"wide, sparse": outcome("wide, sparse")})
    tables = [block.splitlines() for block in text.split("\n\n") if block.startswith("|")]
    assert [len(lines) - 2 for lines in tables] == [6, 6, 6, 1]
    assert all(len({line.count("|") for line in lines}) == 1 for lines in tables)
    assert "nan" not in text
