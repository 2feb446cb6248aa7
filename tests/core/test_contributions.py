"""Predictions split by parts of the columns, and the ways to name those parts."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import ridge_xp as rx

RNG = np.random.default_rng(0)
X, Y = RNG.integers(0, 4, size=(30, 6)), RNG.normal(size=(30, 2))
FRAME = pd.DataFrame(X, columns=list("abcdef"))
LABELS, COLUMNS = ["z", "k", "z", 1, "z", "1"], [[0, 2, 4], [1], [3], [5]]


def by_hand(X, coef, parts):
    return np.stack([X[:, own] @ np.swapaxes(coef[..., own], -1, -2) for own in parts], axis=-1)


def test_parts_of_a_path(xp, small_blocks):
    fits = rx.path(xp(X), xp(Y), [1.0, 9.0])
    coef = xp.host(fits.coefficients)
    xp.close(fits.contributions(xp(X), LABELS), by_hand(X, coef, COLUMNS))
    xp.close(fits[0].target(1).contributions(xp(X)), X * coef[0, 1])


@pytest.mark.parametrize(
    "by",
    [
        {"z": slice(0, None, 2), "k": "b", 1: [3], "1": -1},
        {"z": np.arange(6) % 2 == 0, "k": range(1, 2), 1: {"d"}, "1": ("f",)},
        {"z": FRAME.columns[::2], "k": [1], 1: np.array([3]), "1": ["f"]},
        pd.Series(LABELS, FRAME.columns)[::-1],
        dict(zip("fedcba", LABELS[::-1], strict=True)),
    ],
)
def test_ways_to_name_parts(by):
    model = rx.Ridge().fit(FRAME, Y)
    found = model.contributions(FRAME.iloc[:, ::-1], by)
    np.testing.assert_allclose(found, by_hand(X, model.coef_, COLUMNS))


def test_a_formula_splits_by_term():
    data = FRAME.assign(y=Y[:, 0])
    model = rx.Ridge.from_formula("y ~ a + C(b)", data)
    found = model.contributions(data)
    np.testing.assert_allclose(found[:, 0], data["a"] * model.coef_[0])
    np.testing.assert_allclose(found[:, 1], model.coef_[1:][data["b"]])
    np.testing.assert_allclose(found.sum(axis=1) + model.intercept_, model.predict(data))


@pytest.mark.parametrize("parts", [2, 60])
def test_sparse_rows(parts):
    rows = sparse.random_array((30, 60), density=0.1, format="csr", rng=0)
    fit, by = rx.fit(rows, Y), np.arange(60) % parts
    expected = by_hand(rows.toarray(), fit.coefficients, [by == j for j in range(parts)])
    np.testing.assert_allclose(fit.contributions(rows, by), expected)


def test_dask_rows():
    rows, fit = pytest.importorskip("dask.array").from_array(X * 1.0, (8, 6)), rx.fit(X, Y)
    found = fit.contributions(rows, by=LABELS).compute(scheduler="sync")
    np.testing.assert_allclose(found, by_hand(X, fit.coefficients, COLUMNS))


@pytest.mark.parametrize(
    ("by", "message"),
    [
        ([0, 1], r"by has shape \(2,\) but X has 6 columns"),
        ("abcdef", "one label for each column"),
        ([[0, 1, 2], [3, 4, 5]], "a dict from each label"),
        ([0, 0, None, 1, 1, 1], "missing for column 'c'"),
        ({"u": slice(4), "v": slice(3, 6)}, "column 'd' under both 'u' and 'v'"),
        ({"u": slice(4)}, r"leaves out 2 of the columns: \['e', 'f'\]"),
        ({"u": range(7)}, r"by\['u'\] has 6, which is not among"),
        ({"u": ["a", "q"]}, "has 'q', which is not among"),
        ({"u": slice(6), "v": []}, r"by\['v'\] has no columns"),
    ],
)
def test_bad_parts(by, message):
    with pytest.raises(ValueError, match=message):
        rx.fit(FRAME, Y).contributions(FRAME, by)


def test_rows_that_are_not_finite():
    with pytest.raises(ValueError, match="NaN"):
        rx.fit(X, Y).contributions([[0, 0, 0, 0, 0, np.nan]])


def test_a_missing_value_stays_in_its_own_part(xp):
    fit, rows = rx.fit(xp(X), xp(Y), missing="drop"), 1.0 * X[:3]
    xp.close(fit.contributions(xp(rows), LABELS), by_hand(rows, xp.host(fit.coefficients), COLUMNS))
    rows[1, 3] = np.nan
    gaps = np.isnan(xp.host(fit.contributions(xp(rows), LABELS)))
    assert np.argwhere(gaps).tolist() == [[1, 0, 2], [1, 1, 2]]
