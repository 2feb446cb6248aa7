"""Integers that a float cannot hold give the right answer, or a refusal with the cure."""

import dask.array as da
import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

import ridge_xp as rx

START, STEPS = 1_700_000_000_000_000_000, np.arange(1000)
HOUR = 3_600_000_000_001
REFUSAL = r"integers beyond 2\*\*53.*subtract an offset"


def in_file(values):
    file = h5py.File(str(values[-1]), "w", driver="core", backing_store=False)
    return file.create_dataset("values", data=values, chunks=True)


HOLDERS = {
    "array": lambda x: x,
    "unsigned": lambda x: x.astype(np.uint64),
    "list": lambda x: x.tolist(),
    "objects": lambda x: x.astype(object),
    "pandas": pd.DataFrame,
    "nullable": lambda x: pd.DataFrame(x).astype("Int64"),
    "pandas objects": lambda x: pd.DataFrame(x.astype(object)),
    "polars": pl.DataFrame,
    "int128": lambda x: pl.DataFrame(x).cast(pl.Int128),
    "arrow": lambda x: pa.table({"t": x[:, 0]}),
    "sparse": sparse.csr_array,
    "file": in_file,
}


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_long_integers_are_refused_only_where_rounding_matters(hold):
    steps = STEPS[:, None]
    narrow, spread = hold(START + steps), hold(START + HOUR * steps)
    with pytest.raises(ValueError, match=f"X column .* {REFUSAL}"):
        rx.fit(narrow, 2 * STEPS, 0)
    with pytest.raises(ValueError, match=f"y has {REFUSAL}"):
        rx.fit(steps, narrow, 0)
    fit = rx.fit(spread, 2 * STEPS, 0)
    assert_allclose(fit.coefficients * HOUR, 2, 1e-9)
    assert_allclose(fit.predict(narrow), 0, atol=1e-6)


def test_long_integers_among_floats_and_in_a_series():
    rows = [[0.5 * i**2, START + i] for i in range(50)]
    for X in (rows, pd.DataFrame(rows), [[1.0, 2**80 + i] for i in range(50)]):
        with pytest.raises(ValueError, match=f"X column '?1'? has {REFUSAL}"):
            rx.fit(X, STEPS[:50])
    for y in (pd.Series(START + STEPS), (START + STEPS).tolist()):
        with pytest.raises(ValueError, match=f"y has {REFUSAL}"):
            rx.fit(STEPS[:, None], y)


def test_columns_that_differ_by_little():
    rng = np.random.default_rng(0)
    start, length = START + rng.integers(24 * HOUR, size=1000), rng.integers(1000, size=1000)
    with pytest.raises(ValueError, match=REFUSAL):
        rx.fit(np.c_[start, start + 1000 * length], length, 0)
    fit = rx.fit(np.c_[start, start + 10**8 * length], length, 0)
    assert_allclose(fit.coefficients * 10**8, [-1, 1], 1e-8)
    copies = rx.fit(np.c_[start, start], start - START, 0)
    assert_allclose(copies.coefficients, 0.5, 1e-8)


def test_a_constant_id_and_a_row_without_weight():
    X = np.c_[STEPS, np.full(1000, START + 1)]
    fit = rx.fit(X, 2 * STEPS, 0)
    assert_allclose(fit.predict(X[5:6]), 10)
    with pytest.raises(ValueError, match=REFUSAL):
        rx.fit(np.where(STEPS, START + STEPS, 0)[:, None], STEPS, sample_weight=STEPS > 0)


def test_new_rows_are_judged_by_the_training_rows():
    exact = START + 256 * STEPS
    fit = rx.fit(exact[:, None], STEPS, 0)
    assert_allclose(fit.predict(exact[7:8, None]), 7)
    with pytest.raises(ValueError, match=REFUSAL):
        fit.predict([[START + 100]])
    with pytest.raises(ValueError, match=f"y has {REFUSAL}"):
        rx.fit(STEPS[:, None], exact, 0).score_targets(STEPS[:, None], exact + 100)


def test_batches_are_judged_together(tmp_path):
    def rows(gap):
        return [(START + gap * i + STEPS[:2, None], [i, i]) for i in range(20)]

    assert_allclose(rx.fit(iter(rows(HOUR)), alpha=0).coefficients * HOUR, 1)
    model = rx.Ridge(0)
    for i in range(5):
        model.partial_fit([[START + 99 * i]], [i])
    rx.save(model.moments_, tmp_path / "moments.npz")
    for ask in (
        lambda: model.coef_,
        lambda: rx.fit(rx.load(tmp_path / "moments.npz")),
        lambda: rx.fit(rows(1000)),
        lambda: rx.fit(da.from_array(START + STEPS[:, None], 100), STEPS),
    ):
        with pytest.raises(ValueError, match=REFUSAL):
            ask()


def right_or_refused(fit, slope, tolerance):
    try:
        result = fit()
    except ValueError as error:
        assert "subtract an offset" in str(error)  # noqa: PT017
        return False
    assert float(result.coefficients[0]) == pytest.approx(slope, rel=tolerance, abs=0)
    return True


@given(power=st.integers(40, 62), gap=st.integers(0, 38), seed=st.integers(0, 99))
def test_any_offset_and_spread(power, gap, seed):
    steps = np.random.default_rng(seed).permutation(40) * (2**gap + 1)
    X = 2**power + steps[:, None]
    assert right_or_refused(lambda: rx.fit(X, 2.0 * steps, 0), 2, 1e-8) or (power > 52 and gap < 35)


def test_long_integers_on_every_backend(xp):
    start, dtype = (START, np.int64) if xp.has_float64 else (2**30, np.int32)
    X, y = (start + STEPS)[:, None], xp(2 * STEPS)
    right_or_refused(lambda: rx.fit(xp(X, dtype), y, 0), 2, xp.tolerance)
    right_or_refused(lambda: rx.fit(xp(STEPS[:, None]), X[:, 0].tolist(), 0), 1, xp.tolerance)
    seconds = 1_700_000_000 + STEPS[:, None]
    fit = rx.fit(xp(seconds, dtype), xp(2 * STEPS, np.float32), 0)
    xp.close(fit.predict(xp(seconds, dtype)), 2 * STEPS, 1e-4)


def test_host_integers_sent_to_jax_without_float64():
    steps, y = STEPS[:, None], STEPS.astype(np.float32)
    fit = rx.fit(steps.astype(np.float32), 2**30 + 100_001 * STEPS, 0, backend="jax")
    assert_allclose(fit.coefficients, 100_001, 1e-4)
    with pytest.raises(ValueError, match=r"beyond 2\*\*24.*jax_enable_x64"):
        rx.fit(2**30 + steps, y, backend="jax")


@pytest.mark.parametrize("formula", ["y ~ t", "y ~ center(t)", "t ~ y"])
def test_long_integers_in_a_formula(formula):
    with pytest.raises(ValueError, match=REFUSAL):
        rx.Ridge.from_formula(formula, pd.DataFrame({"t": START + STEPS, "y": STEPS}))
    spread = pd.DataFrame({"t": START + HOUR * STEPS, "y": STEPS})
    assert rx.Ridge.from_formula(formula, spread, alpha=0).r_squared == pytest.approx(1)
