"""Plots along dates: forecasts, contributions and rolling coefficients."""

import datetime
import importlib

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from artists import band, bars, close, drawn, legend
from hypothesis import given, settings
from hypothesis import strategies as st

import ridge_xp as rx

matplotlib = pytest.importorskip("matplotlib", reason="matplotlib is not installed")
matplotlib.use("agg")
pyplot = importlib.import_module("matplotlib.pyplot")
plot = importlib.import_module("ridge_xp.plot")

rng = np.random.default_rng(0)
N = 40
DATES = pd.date_range("2024-01-01", periods=N, name="day")
DAYS = 19723.0 + np.arange(N)  # Since 1970, which is how matplotlib counts.
X = pd.DataFrame(rng.normal(size=(N, 3)) + 1, DATES, ["a", "b", "c"])
y = (X @ [2, -1, 0.5] + 10 + rng.normal(size=N)).rename("sales")
FIT = rx.fit(X, y, 0)
COEF = np.linalg.lstsq(np.c_[np.ones(N), X], y)[0]
FITTED = COEF[0] + X.to_numpy() @ COEF[1:]
SHUFFLE = rng.permutation(N)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def new_axes(size=(6, 4)):
    return matplotlib.figure.Figure(size, layout="constrained").subplots()


TOKYO = DATES[SHUFFLE].tz_localize("Asia/Tokyo")
KINDS = {
    "index": (None, 0),
    "series": (DATES[SHUFFLE].to_series(), 0),
    "periods": (DATES[SHUFFLE].to_period("D"), 0),
    "numpy": (DATES[SHUFFLE].to_numpy().astype("M8[D]"), 0),
    "python": (list(DATES[SHUFFLE].date), 0),
    "polars": (pl.Series(list(DATES[SHUFFLE].date)), 0),
    "zone": (TOKYO, -9 / 24),
    "polars zone": (pl.from_pandas(TOKYO), -9 / 24),
    "arrow zone": (pa.chunked_array([TOKYO]), -9 / 24),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_forecast_over_dates(kind):
    (against, shift), known = KINDS[kind], y.where(np.arange(N) < 35)
    rows, x = (X.iloc[SHUFFLE], known.iloc[SHUFFLE]), DAYS + shift
    ax = plot.predictions(FIT, *rows, against=against, forecast_from="2024-01-31", ax=new_axes())
    close(drawn(ax, "prediction").get_xydata(), np.c_[x, FITTED][:30])
    close(drawn(ax, "forecast").get_xydata(), np.c_[x, FITTED][29:])
    close(drawn(ax, "observed").get_xydata(), np.c_[x, known])
    close(band(drawn(ax, "95% interval for a new"), x[30:]), FIT.predict_interval(X)[30:])
    assert ax.get_ylabel() == "sales"
    assert ax.xaxis.get_major_formatter().format_data_short(x[0]) == "2024-01-01 00:00:00"


@pytest.mark.parametrize(
    "start",
    [DATES[30], datetime.date(2024, 1, 31), np.datetime64("2024-01-31"), DATES[30].to_period("D")],
)
def test_dates_in_a_column_of_a_formulas_data(start):
    data = pl.from_pandas(X.assign(sales=y).reset_index())
    model = rx.Ridge.from_formula("sales ~ a + b + c", data, alpha=0)
    ax = plot.predictions(model, data, against="day", forecast_from=start, ax=new_axes())
    close(drawn(ax, "forecast").get_xydata(), np.c_[DAYS, FITTED][29:])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("day", "sales")


def test_a_forecast_over_years_and_a_panel():
    ax = plot.predictions(FIT, X, against=1990 + np.arange(N), forecast_from=1990)
    close(drawn(ax, "forecast").get_ydata(), FITTED)
    assert "prediction" not in legend(ax)
    # No line can join rows that share a date.
    ax = plot.predictions(FIT, X, against=DATES[np.arange(N) // 2])
    close(bars(drawn(ax, "95% interval for a new"))[:, :, 1], FIT.predict_interval(X))


@pytest.mark.parametrize("size", [None, (3.5, 2.5), (12, 3)])
@pytest.mark.parametrize("name", ["predictions", "contributions"])
def test_the_legend_is_off_the_data(name, size):
    ax = getattr(plot, name)(FIT, X, y, ax=size and new_axes(size))
    ax.set_title("A title")
    ax.figure.draw_without_rendering()
    box = ax.get_legend().get_window_extent()
    paths = [line.get_path() for line in ax.lines] + [x.get_paths()[0] for x in ax.collections]
    points = ax.transData.transform(np.concatenate([path.vertices for path in paths]))
    assert box.y0 > points[:, 1].max() or box.x0 > points[:, 0].max()
    assert ax.figure.bbox.contains(box.x1, box.y1)


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.integers(1, 12), st.booleans())
def test_contributions_stack_up_to_the_prediction(seed, p, center):
    rng = np.random.default_rng(seed)
    A, b = rng.integers(-1, 4, (N, p)), rng.standard_t(2, N)
    fit = rx.fit(A, b)
    parts = (A - center * A.mean(axis=0)) * fit.coefficients
    ax = plot.contributions(fit, A, center=center, ax=new_axes())
    heights = np.array([np.diff(band(area, range(N)))[:, 0] for area in ax.collections])
    signed, base = heights[::2] - heights[1::2], drawn(ax, "baseline").get_ydata()
    close(base + signed.sum(axis=0), fit.predict(A))
    close(base, b.mean() if center else fit.intercept)
    named = np.sort(np.argsort(-np.abs(parts).sum(axis=0))[:7])
    close(signed[:7], parts.T[named])
    assert legend(ax)[:-2][::-1] == [f"x{j}" for j in named] + [f"{p - 7} more"] * (p > 7)


def test_contributions_by_parts_with_the_rest_in_the_baseline():
    by = {"media": ["a", "c"], "_price": ["b"]}
    ax = plot.contributions(FIT, X.iloc[SHUFFLE], y.iloc[SHUFFLE], by=by, keep="media")
    close(drawn(ax, "baseline").get_xydata(), np.c_[DAYS, COEF[0] + COEF[2] * X["b"]])
    close(drawn(ax, "observed").get_ydata(), y)
    assert legend(ax) == ["media", "prediction", "observed", "baseline"]
    assert legend(plot.contributions(FIT, X, by=by))[:2] == ["_price", "media"]


def test_fixed_effects_are_in_the_prediction_and_the_baseline():
    day = np.arange(N) % 7
    dummies = np.eye(7)[day]
    coef = np.linalg.lstsq(np.c_[X, dummies], y)[0]
    fit, fitted = rx.fit(X, y, 0, absorb=day), np.c_[X, dummies] @ coef
    ax = plot.predictions(fit, X, absorb=day)
    close(drawn(ax, "prediction").get_ydata(), fitted)
    assert legend(ax) == ["prediction"]
    close(drawn(plot.contributions(fit, X, absorb=day), "base").get_ydata(), coef[3:][day])
    close(plot.residuals(fit, X, y, absorb=day).lines[0].get_ydata(), y - fitted)
    within = (X - X.groupby(day).transform("mean")).std(ddof=0)
    close(plot.coefficients(fit, standardize=True).lines[0].get_xdata(), coef[:3] * within)


@pytest.mark.parametrize(
    "index",
    [list(map(str, range(N))), DATES[np.arange(N) // 2], [np.arange(N) // 4, np.arange(N) % 4]],
    ids=["text", "repeated", "levels"],
)
def test_an_index_without_distinct_dates_is_no_axis(index):
    rows = X.set_axis(index)
    close(drawn(plot.predictions(FIT, rows), "prediction").get_ydata(), np.sort(FITTED))
    close(drawn(plot.contributions(FIT, rows), "prediction").get_xydata(), np.c_[:N, FITTED])
    ax = plot.rolling_coefficients(rx.rolling(rows, y.to_numpy()))
    close(drawn(ax, "a").get_xdata(), range(N))


def test_rolling_coefficients_are_those_of_each_window():
    windows = [rx.fit(X[i - 12 : i], y[i - 12 : i], 2) for i in range(12, N + 1)]
    fits = rx.rolling(X, pd.DataFrame({"u": -y, "v": y}), 2, window=12)
    ax = plot.rolling_coefficients(fits, keep=["c", "a"], level=0.8, target="v")
    expected = np.r_[[np.nan] * 11, [fit.coefficients[2] for fit in windows]]
    close(drawn(ax, "c").get_xydata(), np.c_[DAYS, expected])
    close(band(ax.collections[1], DAYS[11:]), [fit.confidence_intervals(0.2)[0] for fit in windows])
    assert legend(ax) == ["c", "a"]
    assert not plot.rolling_coefficients(fits, level=None, target=0).collections


def test_rolling_coefficients_of_one_group():
    firm = np.array(["p", "q"] * 20)
    index = pd.MultiIndex.from_arrays([firm, DATES[np.arange(N) // 2]])
    fits = rx.rolling(X.set_axis(index), y.set_axis(index), window=8, by=firm)
    last = [DAYS[19], rx.fit(X[1::2][-8:], y[1::2][-8:]).coefficients[1]]
    for against in (None, DATES[np.arange(N) // 2]):
        ax = plot.rolling_coefficients(fits, group="q", against=against)
        close(drawn(ax, "b").get_xydata()[-1], last)


def test_one_rolling_coefficient_of_each_target():
    fits = rx.rolling(X, pd.DataFrame({"u": 1 - y, "v": y}), window=12)
    ax = plot.rolling_coefficients(fits, keep="intercept")
    last = rx.fit(X[-12:], y[-12:])
    assert legend(ax) == ["u", "v"]
    assert ax.get_ylabel() == "intercept: coefficient, with 95% interval"
    close(drawn(ax, "u").get_xydata()[-1], [DAYS[-1], 1 - last.intercept])
    close(band(ax.collections[1], DAYS[-1:]), last.confidence_intervals(None, True)[:1])


@pytest.mark.parametrize("count", [2, 12])
def test_one_rolling_coefficient_of_each_group(count):
    firm = np.arange(N) % (count + 1) % count
    ax = plot.rolling_coefficients(rx.rolling(X, y, by=firm, min_rows=1), keep="b")
    lines = [line.get_xydata() for line in ax.lines if line.get_label().isdigit()]
    lines += ax.collections[0].get_segments() if count > 10 else []
    found = sorted(tuple(line[np.isfinite(line[:, 1])][-1]) for line in lines)
    last = [
        (DAYS[firm == i][-1], rx.fit(X[firm == i], y[firm == i]).coefficients[1])
        for i in range(count)
    ]
    close(found, sorted(last))


def test_many_rolling_coefficients_and_wide_first_intervals():
    wide = pd.DataFrame(np.random.default_rng(1).normal(size=(N, 13)), DATES)
    ax = plot.rolling_coefficients(rx.rolling(wide, y))
    assert legend(ax)[-1] == "3 more"
    assert DAYS[0] - 3 < ax.get_xlim()[0] < ax.get_xlim()[1] < DAYS[-1] + 3
    fits = rx.rolling(X, y)
    low, high = plot.rolling_coefficients(fits).get_ylim()
    steady = fits.confidence_intervals()[11:]
    assert low < steady.min() < steady.max() < high
    assert (
        high - low
        < 1.2 * np.ptp(np.append(steady, 0))
        < np.nanmax(np.diff(fits.confidence_intervals()))
    )


ROLLED, FIRMS = rx.rolling(X, y), rx.rolling(X, y, by=np.arange(N) % 2)
BAD = {
    "fits has type RidgeResult": lambda: plot.rolling_coefficients(FIT),
    "fits has no order in time": lambda: plot.rolling_coefficients(
        rx.fit_each(X, y, by=np.arange(N) % 2)
    ),
    "and 2 group.s. to draw.*keep, target or group": lambda: plot.rolling_coefficients(FIRMS),
    "group is 2; pass one of the labels": lambda: plot.rolling_coefficients(FIRMS, group=2),
    "group is 1, but fits has no groups": lambda: plot.rolling_coefficients(ROLLED, group=1),
    "fits and against have different": lambda: plot.rolling_coefficients(ROLLED, against=y[::-1]),
    "no window in fits has enough rows": lambda: plot.rolling_coefficients(
        rx.rolling(X, y, window=50)
    ),
    "against holds text such as '2024-01-01'.*to_datetime": lambda: plot.predictions(
        FIT, X, against=DATES.astype(str)
    ),
    "against has 39 dates for 40 rows": lambda: plot.predictions(FIT, X, against=DATES[1:]),
    "against is missing at row 0": lambda: plot.predictions(FIT, X, against=[None, *DATES[1:]]),
    "against mixes dates with 3": lambda: plot.predictions(FIT, X, against=[*DATES[1:], 3]),
    "forecast_from needs an axis": lambda: plot.predictions(FIT, X.to_numpy(), forecast_from=3),
    "forecast_from is 30.*pass a date": lambda: plot.predictions(FIT, X, forecast_from=30),
    "forecast_from is 'soon'": lambda: plot.predictions(FIT, X, forecast_from="soon"),
    "forecast_from is .*pass a number": lambda: plot.predictions(
        FIT, X, against="a", forecast_from=DATES[3]
    ),
    "same value for several rows": lambda: plot.contributions(FIT, X, against=np.arange(N) // 2),
    "keep has 'z'": lambda: plot.contributions(FIT, X, keep="z"),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_leaves_no_figure(message):
    with pytest.raises((TypeError, ValueError), match=message):
        BAD[message]()
    assert not pyplot.get_fignums()
