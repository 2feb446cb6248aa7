"""Every kind of model is saved whole and without its rows, and is refused when it is damaged."""

import json
import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from kinds import KINDS, Rows, numbers, rows
from samples import assert_same
from saved import loaded, parts, reloaded

import ridge_xp as rx

pytestmark = pytest.mark.filterwarnings("ignore::ridge_xp.GridEdgeWarning")
TALL, WIDE = rows(), rows(23, 31)
BY_ROW = {"kernel", "landmarks", "rolling"}


@cache
def fitted(name):
    return KINDS[name](TALL)


@pytest.mark.full
@pytest.mark.parametrize("name", KINDS)
def test_a_model_from_any_backend_loads_whole(xp, name):
    own = TALL.on(xp)
    model = KINDS[name](own)
    expected = [xp.host(x) for x in numbers(model, own)]
    for copy in (once := reloaded(model), reloaded(once)):
        assert type(copy) is type(model)
        assert_same(numbers(copy, TALL), expected, 10 * xp.tolerance)


@pytest.mark.parametrize("name", KINDS)
def test_numbers_labels_options_and_tables_are_kept(name):
    model, copy = fitted(name), reloaded(fitted(name))
    assert_same(numbers(copy, TALL), numbers(model, TALL), 1e-7)
    assert repr(copy) == repr(model)
    for attribute in ("keys", "groups", "bands", "classes_", "n_samples", "fixed_effects"):
        assert repr(getattr(copy, attribute, None)) == repr(getattr(model, attribute, None))
    if hasattr(model, "coef_table"):
        assert str(copy.coef_table().round(5)) == str(model.coef_table().round(5))


@pytest.mark.parametrize("data", [TALL, WIDE], ids=["tall", "wide"])
@pytest.mark.parametrize("name", sorted(KINDS.keys() - BY_ROW))
def test_a_file_holds_no_row_and_does_not_depend_on_their_order(name, data):
    # The labels and the gaps first appear in the same order, and no row changes its batch.
    order = np.r_[12, 1:12, 0, 19:12:-1, len(data.X) - 1 : 19 : -1]
    (header, arrays), (other_header, others) = (
        parts(KINDS[name](x)) for x in (data, Rows(*(x[order] for x in data)))
    )
    assert header == other_header
    random_sums = re.findall(r'"unsupported": {"type": "array", "value": "(\w+)"', header)
    for key, array in arrays.items():
        if array.dtype.kind == "f":
            assert not np.isin(array, np.r_[data.X.ravel(), data.Y.ravel(), data.w]).any(), key
            if key not in random_sums:  # The optimum of bands is found only to about 1e-4.
                error = 1e-3 * np.max(abs(array), initial=0, where=np.isfinite(array)) + 1e-6
                np.testing.assert_allclose(abs(array), abs(others[key]), 0, error, err_msg=key)


@pytest.mark.parametrize("name", KINDS)
def test_an_array_of_the_wrong_shape_is_refused(name):
    header, arrays = parts(fitted(name))
    for key, array in arrays.items():
        with pytest.raises(ValueError, match="is damaged"):
            loaded(header, arrays | {key: array[None]})


@pytest.mark.parametrize(
    ("name", "field"),
    [("bands", "bands"), ("effects", "absorbed"), ("each", "keys"), ("gaps", "groups")],
)
def test_a_model_that_lacks_a_part_is_refused(name, field):
    header, arrays = parts(fitted(name))
    start = header.index(f'"{field}": ') + len(field) + 4
    _, end = json.JSONDecoder().raw_decode(header, start)
    empty = '{"type": "tuple", "value": []}' if field == "groups" else "null"
    with pytest.raises(ValueError, match="is damaged"):
        loaded(header[:start] + empty + header[end:], arrays)


DAYS = pd.Series(pd.to_datetime(TALL.year, unit="D"))


@pytest.mark.parametrize(
    "labels",
    [DAYS, DAYS.dt.tz_localize("CET"), DAYS.dt.date, DAYS.dt.to_period("D"), pd.cut(TALL.year, 3)],
    ids=["times", "zoned", "dates", "periods", "intervals"],
)
def test_the_original_labels_match_those_of_a_file(labels):
    X, y = TALL.X, TALL.y
    for model, name in [
        (rx.fit(X, y, absorb=labels), "absorb"),
        (rx.fit_each(X, y, by=labels), "by"),
        (rx.rolling(X, y, by=labels), "by"),
    ]:
        assert_same(*([x.predict(X, **{name: labels})] for x in (reloaded(model), model)))
