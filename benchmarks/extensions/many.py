"""Many small fits: by group, and over rolling windows."""

from functools import partial

import numpy as np

import ridge_xp as rx

from ..by_hand import normal_equations
from ..cases import Case, faster, within
from ..data import column_names, dense, frame
from ..measure import Reading, Side, peak, race

WINDOW = 250


def slopes(many):
    return many.coefficients


def _listed(column):
    """The slopes in a polars column of lists, which end in the intercept."""
    return np.array(column.drop_nulls().to_list())[:, :-1]


def polars_groups(X, y, labels):
    import polars_ds as pds

    data, names = frame("polars", X, y=y, label=labels), column_names(X)
    fit = pds.lin_reg(*names, target="y", add_bias=True, l2_reg=1.0, solver="choleskey").alias("b")
    side = Side(lambda: data.group_by("label").agg(fit), lambda x: _listed(x.sort("label")["b"]))
    return {"polars-ds": side}


def sklearn_groups(X, y, labels):
    from sklearn.linear_model import Ridge

    count = labels.max() + 1
    pairs = list(zip(np.split(X, count), np.split(y, count), strict=True))
    return {"a scikit-learn loop": lambda: np.array([Ridge().fit(*x).coef_ for x in pairs])}


def grouped(groups, rows, p, rival, shuffled=False):
    (X, y), labels = dense(groups * rows, p), np.repeat(np.arange(groups), rows)
    labels = np.random.default_rng(0).permutation(labels) if shuffled else labels
    return race(Side(partial(rx.fit_each, X, y, by=labels), slopes), rival(X, y, labels))


def polars_windows(n, p):
    import polars_ds as pds

    X, y = dense(n, p)
    data, names = frame("polars", X, y=y), column_names(X)
    fit = pds.rolling_lin_reg(*names, target="y", window_size=WINDOW, add_bias=True).alias("b")
    ours = Side(partial(rx.rolling, X, y, 0, window=WINDOW), lambda x: slopes(x)[WINDOW - 1 :])
    theirs = Side(lambda: data.select(fit), lambda x: _listed(x["b"].struct.field("coeffs")))
    return race(ours, {"polars-ds": theirs})


def statsmodels_windows(n, p, errors):
    from statsmodels.regression.rolling import RollingOLS

    X, y = dense(n, p)
    Z = np.c_[X, np.ones(n)]

    def ours():
        many = rx.rolling(X, y, 0, window=WINDOW)
        return (many.standard_errors() if errors else many.coefficients)[WINDOW - 1 :]

    def theirs():
        fit = RollingOLS(y, Z, WINDOW).fit(params_only=not errors)
        return (fit.bse if errors else fit.params)[WINDOW - 1 :, :-1]

    return race(ours, {"statsmodels": theirs})


def memory(n, p):
    X, y = dense(n, p)
    used = peak(partial(rx.rolling, X, y, window=WINDOW))
    return Reading(used, X.nbytes * p, "a Gram matrix for each row", "B")


def each_on_device(device, groups, rows, p, dtype):
    """Beside the normal equations, written by hand with no test of their accuracy."""
    X, y = dense(groups * rows // 10, p, dtype=dtype)
    count = len(y) // rows
    X, y = (x[: count * rows].reshape(count, rows, -1) for x in (X, y))
    X, y, penalty = device.tiled(X, 10), device.tiled(y, 10), device.library.put(np.eye(p))
    sides = {
        "batched normal equations": partial(device.library.compile(normal_equations), X, y, penalty)
    }
    return device.race(lambda: rx.fit_each(X, y).coefficients, sides)


EACH, ROLLING = "{groups} groups of {rows}×{p}", f"Rolling, {{n}}×{{p}}, window {WINDOW}"
TINY, LONG, BROAD = (
    {"groups": 10_000, "rows": 100, "p": 10},
    {"n": 200_000, "p": 8},
    {"n": 20_000, "p": 40},
)
CASES = [
    Case("groups", EACH, partial(grouped, rival=polars_groups), faster(4), **TINY),
    Case(
        "groups-shuffled",
        EACH + ", rows shuffled",
        partial(grouped, rival=polars_groups, shuffled=True),
        faster(),
        **TINY,
    ),
    Case(
        "groups-large",
        EACH,
        partial(grouped, rival=sklearn_groups),
        faster(3),
        groups=1_000,
        rows=1_000,
        p=50,
    ),
    Case("rolling", ROLLING, polars_windows, faster(1), **LONG),
    Case(
        "rolling-errors",
        ROLLING + ", with errors",
        partial(statsmodels_windows, errors=True),
        faster(10),
        **LONG,
    ),
    Case("rolling-40", ROLLING, partial(statsmodels_windows, errors=False), faster(4), **BROAD),
    Case("rolling-40-polars", ROLLING, polars_windows, faster(), **BROAD),
    Case("rolling-memory", "Memory: " + ROLLING, memory, within(0.5), **BROAD),
]
