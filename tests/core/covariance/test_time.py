"""HAC as a jackknife over blocks of periods, and as Driscoll-Kraay."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from leave_out import batches, clustered, errors
from numpy.testing import assert_allclose
from scipy import stats

import ridge_xp as rx


@pytest.mark.parametrize(("n", "blocks"), [(12, 3), (125, 11), (200, 14)])
def test_rows_in_order_make_blocks(xp, n, blocks):
    X, y, _ = clustered([n], 2)
    result = rx.fit(xp(X), xp(y), 0, cov_type="HAC")
    expected = errors(X, y, 0, np.arange(n) * blocks // n)
    xp.close(result.standard_errors(), expected)


def test_the_degrees_of_freedom_are_one_less_than_the_blocks():
    result = rx.fit(*clustered([200], 2)[:2], 0, cov_type="HAC")
    t = result.coefficients / result.standard_errors()
    assert_allclose(result.p_values(), 2 * stats.t.sf(abs(t), 13))


def test_a_block_holds_whole_periods(xp):
    X, y, time = clustered([4] * 30, 2)
    result = rx.fit(xp(X), xp(y), cov_type="HAC", time=time**2)
    xp.close(result.standard_errors(), errors(X, y, 1.0, time * 4 // 30))


def test_driscoll_kraay_matches_statsmodels(xp):
    X, y, time = clustered([3, 5] * 10, 2)
    options = {"time": time, "maxlags": 3, "use_correction": False}
    theirs = sm.OLS(y, sm.add_constant(X)).fit("pinv", "hac-groupsum", options)
    result = rx.fit(xp(X), xp(y), 0, cov_type="HAC", time=time, max_lag=3)
    xp.close(result.standard_errors(), theirs.bse[1:])
    xp.close(result.p_values(), 2 * stats.t.sf(abs(theirs.tvalues[1:]), 19))


DAYS = pd.date_range("2020-01-01", periods=40)


@pytest.mark.parametrize("max_lag", [None, 2])
@pytest.mark.parametrize("days", [DAYS, DAYS.date, DAYS.to_period(), DAYS.tz_localize("UTC")])
def test_time_puts_shuffled_rows_in_order(max_lag, days):
    X, y, order = clustered([1] * 40, 2)
    expected = rx.fit(X, y, cov_type="HAC", max_lag=max_lag).p_values()
    rows = {"X": X[order], "y": y[order], "time": days[order]}
    for source in (rows, {"X": batches(9, **rows)}):
        assert_allclose(rx.fit(**source, cov_type="HAC", max_lag=max_lag).p_values(), expected)


@pytest.mark.parametrize("max_lag", [None, 2])
@pytest.mark.parametrize("panel", [False, True])
def test_rows_of_no_weight_are_not_there_in_any_source(max_lag, panel):
    X, y, time = clustered([3] * 40, 2)
    rows, keep = {"X": X, "y": y} | ({"time": time} if panel else {}), time % 3 > 0
    options = {"cov_type": "HAC", "max_lag": max_lag}
    expected = rx.fit(**{key: x[keep] for key, x in rows.items()}, **options).p_values()
    rows["sample_weight"] = keep * 1.0
    for source in (rows, {"X": batches(7, **rows)}, rows | {"X": da.from_array(X, (50, -1))}):
        assert_allclose(rx.fit(**source, **options).p_values(), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": np.arange(40) % 11}, "at least 12 periods.*cov_type='cluster'"),
        ({"time": np.zeros(40), "max_lag": 0}, "only one period"),
        ({"time": np.arange(40) % 5, "max_lag": 5}, "from 0 to 4"),
        ({"time": DAYS.strftime("%d %b")}, "time holds text"),
        ({"time": [1, *DAYS[1:]]}, "cannot be put in order"),
        ({"time": DAYS, "cov_type": "HC3"}, "time is given but"),
    ],
)
def test_bad_times_are_refused(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        rx.fit(*clustered([40], 2)[:2], **{"cov_type": "HAC"} | options)
