"""A small, seeded run of `benchmarks.coverage`: the default intervals keep their promises."""

from functools import cache

import numpy as np
import pytest

import ridge_xp as rx
from benchmarks.coverage import ALTERNATIVES, DESIGNS, study, table

DRAWS, REPLICATES = 4, 500
# Three standard errors of one rate, simulated over all draws.
NOISE = 3 * np.sqrt(0.05 * 0.95 / (DRAWS * REPLICATES))

EXACT = ["Collinear columns", "n near p, weak signal", "n near p", "n near p, strong signal"]
ROBUST = [name for name, design in DESIGNS.items() if design.cov_type != "classic"]
WIDE = [name for name, design in DESIGNS.items() if design.is_wide and design.p <= 250]


@cache
def rates(name):
    design = DESIGNS[name]
    return study(design, 1, 200) if design.has_treatment and design.is_wide else study(design, 4)


@pytest.mark.parametrize("alpha", [1e-3, 1.0, 1e4])
@pytest.mark.parametrize("name", EXACT)
def test_classic_tests_are_exact_at_every_alpha(name, alpha):
    found = study(DESIGNS[name], DRAWS, REPLICATES, alpha=alpha)
    assert 0.95 - NOISE <= found.covered.mean() <= 0.98 + NOISE
    assert found.rejected.mean() == pytest.approx(0.05, abs=NOISE)
    assert found.jointly_rejected.mean() == pytest.approx(0.05, abs=NOISE)


@pytest.mark.parametrize("name", EXACT)
def test_future_observations_are_covered_at_any_signal_strength(name):
    assert rates(name).observations.mean() >= 0.93 - NOISE


@pytest.mark.parametrize("name", ROBUST)
def test_robust_tests_keep_their_level(name):
    assert rates(name).covered.mean() >= 0.94 - NOISE
    assert rates(name).jointly_rejected.mean() <= 0.06 + NOISE


@pytest.mark.parametrize("name", WIDE)
def test_wide_designs_cover_their_nonzero_coefficients_and_their_treatment(name):
    assert rates(name).covered.mean() >= 0.93 - NOISE
    assert rates(name).rejected.mean() <= 0.07


@pytest.mark.parametrize("name", [name for name in WIDE if "strongly" in name])
def test_means_are_covered_beside_a_confounded_treatment(name):
    assert rates(name).means.mean() >= 0.93 - NOISE


def test_wide_tests_have_power():
    assert rates("Wide, 5 nonzero").power.mean() > 0.75


def test_repeated_rows_do_not_inflate_a_joint_test():
    assert rates("Wide, each row twice").jointly_rejected.mean() <= 0.07 + NOISE


def test_wide_designs_are_covered_at_the_training_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 500))
    mean = X @ rng.normal(scale=0.3, size=(500, 200))
    bounds = rx.fit(X, mean + rng.normal(size=mean.shape), 10.0).predict_interval(X)
    future = mean + rng.normal(size=mean.shape)
    assert np.mean((bounds[..., 0] < future) & (future < bounds[..., 1])) >= 0.90


@pytest.mark.parametrize(("name", "options", "method"), ALTERNATIVES)
def test_the_study_notices_a_method_that_falls_short(name, options, method):
    assert study(DESIGNS[name], 1, method=method, **options).covered.mean() < 0.94


def test_the_table_has_a_row_for_each_design():
    lines = table(["Design"], [(name, rates(name)) for name in EXACT]).splitlines()
    assert len(lines) == 2 + len(EXACT)
    assert {line.count("|") for line in lines} == {8}
