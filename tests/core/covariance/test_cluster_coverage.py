"""How often the default intervals hold with few clusters and with serial correlation.

Each draw of the noise is a target, so one fit makes many trials.
"""

import numpy as np
import pytest
from scipy.signal import lfilter

import ridge_xp as rx

DESIGNS, DRAWS = 20, 150


def rates(make):
    """Of intervals that hold the true 0 of the first slope, and of joint tests that reject."""
    rng, covered, rejected = np.random.default_rng(0), [], []
    for _ in range(DESIGNS):
        X, noise, options = make(rng)
        result = rx.fit(X, noise, **options)
        covered.append(result.p_values()[:, 0] > 0.05)
        rejected.append(result.wald_test(np.eye(4)[1:]).p_value < 0.05)
    return np.mean(covered), np.mean(rejected)


@pytest.mark.parametrize(
    ("sizes", "treated"),
    [([10] * 50, 0), ([20] * 15, 0), ([100] * 3 + [10] * 27, 0), ([15] * 30, 3)],
)
def test_few_or_unequal_clusters(sizes, treated):
    labels = np.repeat(np.arange(len(sizes)), sizes)

    def make(rng):
        values = rng.normal(size=(len(labels), 4 + DRAWS))
        values += rng.normal(size=(len(sizes), 4 + DRAWS))[labels]
        values[:, 0] = labels < treated if treated else values[:, 0]
        return values[:, :4], values[:, 4:], {"cov_type": "cluster", "clusters": labels}

    covered, rejected = rates(make)
    assert 0.94 <= covered < 0.99
    assert rejected <= 0.06


@pytest.mark.parametrize("correlation", [0.5, 0.7])
def test_serial_correlation(correlation):
    def make(rng):
        values = lfilter([1], [1, -correlation], rng.normal(size=(250, 4 + DRAWS)), axis=0)[50:]
        return values[:, :4], values[:, 4:], {"cov_type": "HAC"}

    covered, rejected = rates(make)
    assert 0.93 <= covered < 0.98
    assert rejected <= 0.08


def test_two_ways():
    first, second = np.divmod(np.arange(400), 20)

    def make(rng):
        values, effects = rng.normal(size=(400, 4 + DRAWS)), rng.normal(size=(2, 20, 4 + DRAWS))
        values += effects[0, first] + effects[1, second]
        return values[:, :4], values[:, 4:], {"cov_type": "cluster", "clusters": [first, second]}

    covered, rejected = rates(make)
    assert 0.94 <= covered < 0.99
    assert rejected <= 0.06
