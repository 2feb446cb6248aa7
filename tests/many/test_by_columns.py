"""`by` with several columns makes a group of each combination, as `groupby` does."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

import ridge_xp as rx

rng = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "x": rng.normal(size=90),
        "shop": rng.choice(["south", "north"], 90),
        "year": rng.choice([2021, 2019, 2020], 90),
    }
)
y, NAMES = rng.normal(size=90), ["shop", "year"]
ROWS = DATA.groupby(NAMES).indices
FORMS = {
    "names": (DATA, NAMES),
    "polars": (pl.DataFrame(DATA.to_dict("list")), NAMES),
    "levels": (DATA.set_index(NAMES), NAMES),
    "name and column": (DATA[["x", "shop"]], ["shop", DATA.year]),
    "columns": (DATA[["x"]], [DATA.shop, DATA.year]),
    "frame": (DATA[["x"]].to_numpy(), DATA[NAMES]),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_combination_is_a_group(form):
    X, by = FORMS[form]
    fits, windows = rx.fit_each(X, y, by=by), rx.rolling(X, y, by=by)
    assert fits.keys.tolist() == sorted(ROWS)
    predicted = fits.predict(X, by=by)
    for coefficients, key in zip(fits.coefficients, fits.keys, strict=True):
        own = DATA[["x"]].to_numpy()[rows := ROWS[key]]
        alone = rx.fit(own, y[rows])
        np.testing.assert_allclose(coefficients, alone.coefficients)
        np.testing.assert_allclose(predicted[rows], alone.predict(own))
        np.testing.assert_allclose(windows.coefficients[rows[-1]], alone.coefficients)
        assert windows.groups[rows[0]] == key
    assert len(fits.coef_table()) == 12
    for model in (fits, windows):
        rx.save(model, file := io.BytesIO())
        file.seek(0)
        np.testing.assert_allclose(rx.load(file).predict(X, by=by), predicted)


def test_a_list_of_one_name_dates_and_few_rows():
    assert rx.fit_each(DATA[["x", "shop"]], y, by=["shop"]).keys.tolist() == ["north", "south"]
    dated = DATA.assign(year=pd.to_datetime(DATA.year.astype(str)).astype("M8[ns]"))
    fits = rx.fit_each(dated, y, by=NAMES)
    assert fits.keys[0] == ("north", pd.Timestamp("2019"))
    np.testing.assert_allclose(fits.predict(dated[:2], by=NAMES), fits.predict(dated, NAMES)[:2])


def test_missing_labels_unknown_names_and_other_indexes():
    gaps = DATA.assign(year=DATA.year.where(DATA.index > 4))
    with pytest.raises(ValueError, match="by is missing at row 0"):
        rx.fit_each(gaps, y, by=NAMES)
    for call, last in ((rx.fit_each, slice(None)), (rx.rolling, -1)):
        found, expected = call(gaps, y, by=NAMES, missing="drop"), call(DATA[5:], y[5:], by=NAMES)
        np.testing.assert_allclose(found.coefficients[last], expected.coefficients[last])
    with pytest.raises(ValueError, match="'month', but X has no column"):
        rx.fit_each(DATA, y, by=["shop", "month"])
    with pytest.raises(ValueError, match="different indexes"):
        rx.fit_each(DATA[["x"]], y, by=[DATA.shop, DATA.year[::-1]])
