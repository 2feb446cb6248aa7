"""`fit_each` and `rolling` give what separate fits give."""

import io
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ridge_xp as rx


def sample(n=120, p=3, k=None, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + 2
    Y = X @ rng.normal(size=(p, k or 1)) + rng.normal(size=(n, k or 1))
    labels = rng.choice([30, 10, 20], n, p=[0.15, 0.25, 0.6])
    weight = rng.uniform(0.5, 2, n) * (rng.uniform(size=n) > 0.1)
    return X, Y if k else Y[:, 0], labels, weight


def answers(fit):
    own = fit.fit_intercept
    tests = fit.standard_errors(own), fit.t_statistics(own), fit.confidence_intervals(None, own)
    return [fit.coefficients, fit.intercept, fit.r_squared, *tests, fit.p_values(own)]


def assert_as_separate(many, subsets, X, y, alpha=1.0, weight=None, xp=None, **options):
    """`subsets` gives the rows of some problems, by their numbers."""
    found = [np.asarray(x) if xp is None else xp.host(x) for x in answers(many)]
    tolerance = 1e-7 if xp is None or xp.has_float64 else 2e-3
    for i, rows in subsets.items():
        own = None if weight is None else weight[rows]
        fit = rx.fit(X[rows], y[rows], alpha, sample_weight=own, **options)
        for actual, expected in zip(found, answers(fit), strict=True):
            np.testing.assert_allclose(actual[i], expected, rtol=tolerance, atol=tolerance / 10)


def by_label(labels):
    return {i: labels == label for i, label in enumerate(np.unique(labels))}


def window_rows(end, window=None, labels=None):
    rows = np.arange(end + 1)
    rows = rows if labels is None else rows[labels[rows] == labels[end]]
    return rows[-(window or len(rows)) :]


@pytest.mark.parametrize("collinear", [False, True])
def test_groups_on_every_backend(xp, collinear):
    X, Y, labels, weight = sample(k=2)
    if collinear:
        X[labels == 20, 2] = 2 * X[labels == 20, 1]
    alpha = 0.0 if collinear else 2.0
    many = rx.fit_each(xp(X), xp(Y), alpha, by=labels, sample_weight=xp(weight))
    assert_as_separate(many, by_label(labels), X, Y, alpha, weight, xp)
    assert many.keys.tolist() == [10, 20, 30]
    assert xp.host(many.n_samples).tolist() == [(weight[labels == x] > 0).sum() for x in many.keys]
    own = np.searchsorted(many.keys, labels)
    expected = np.einsum("ij,ikj->ik", X, xp.host(many.coefficients)[own])
    xp.close(many.predict(xp(X), by=labels), expected + xp.host(many.intercept)[own])


@pytest.mark.parametrize("collinear", [False, True])
def test_windows_on_every_backend(xp, collinear):
    X, y, _, weight = sample()
    if collinear:
        X[30:100, 2] = 2 * X[30:100, 1]
    alpha = 0.0 if collinear else 2.0
    many = rx.rolling(xp(X), xp(y), alpha, window=53, sample_weight=xp(weight))
    subsets = {i: window_rows(i, 53) for i in (52, 90, 119)}
    assert_as_separate(many, subsets, X, y, alpha, weight, xp)
    coef, intercept = xp.host(many.coefficients), xp.host(many.intercept)
    assert np.isnan(coef[:52]).all()
    xp.close(many.forecasts, np.r_[np.nan, np.sum(coef[:-1] * X[1:], axis=1) + intercept[:-1]])


def test_a_stack_of_problems(xp):
    X, y, _, _ = sample()
    many = rx.fit_each(xp(X.reshape(4, 30, 3)), xp(y.reshape(4, 30)))
    assert_as_separate(many, by_label(np.arange(120) // 30), X, y, xp=xp)
    expected = xp.host(many.coefficients) @ X.T + xp.host(many.intercept)[:, None]
    xp.close(many.predict(xp(X)), expected)
    own = expected.reshape(4, 4, 30)[range(4), range(4)]
    xp.close(many.predict(xp(X.reshape(4, 30, 3))), own)
    assert many.keys.tolist() == [0, 1, 2, 3]


@given(
    seed=st.integers(0, 1000),
    kind=st.sampled_from(["plain", "copy", "constant", "zero", "dummies", "integers", "exact"]),
    alpha=st.sampled_from([0.0, 0.7, (0.0, 3.0)]),
    window=st.sampled_from([None, 13, 16, 37, 70, 500]),
    options=st.fixed_dictionaries(
        {
            "fit_intercept": st.booleans(),
            "standardize": st.booleans(),
            "penalty_factor": st.sampled_from([None, [0, 1, 2, 0], [1, 0, 0, 3]]),
        }
    ),
    weighted=st.booleans(),
    grouped=st.booleans(),
)
def test_any_options_on_dirty_data(seed, kind, alpha, window, options, weighted, grouped):
    X, Y, labels, weight = sample(200, 4, 2, seed)
    weight = weight if weighted else None
    X[:, 2] = {"copy": 2 * X[:, 1], "constant": 0.3, "zero": 0}.get(kind, X[:, 2])
    if kind == "dummies":
        X[:, 1:3] = (X[:, 1:2] > 2) == [True, False]
    X = np.round(3 * X).astype(np.int8) if kind == "integers" else X
    Y[:, 1] = 5 if kind == "exact" and options["fit_intercept"] else Y[:, 1]
    many = rx.fit_each(X, Y, alpha, by=labels, sample_weight=weight, **options)
    assert_as_separate(many, by_label(labels), X, Y, alpha, weight, **options)
    by = labels if grouped else None
    many = rx.rolling(
        X, Y, alpha, window=window, min_rows=6, by=by, sample_weight=weight, **options
    )
    subsets = {i: window_rows(i, window, by) for i in (150 + seed % 40, 199)}
    assert_as_separate(many, subsets, X, Y, alpha, weight, **options)


@pytest.mark.parametrize("window", [None, 1, 2, 5, 31, 32, 33, 47, 64, 100, 199, 200])
@pytest.mark.parametrize("halflife", [None, 9])
@pytest.mark.parametrize("copied", [False, True])
def test_every_window_holds_the_right_rows(window, halflife, copied):
    X, y, labels, _ = sample(330, 2)
    X[:, 1] = X[:, 0] if copied else X[:, 1]
    alpha = 1e-9 if copied else 1.0  # The first is too small for a Cholesky solve.
    many = rx.rolling(X, y, alpha, window=window, halflife=halflife, min_rows=1, by=labels)
    for end in range(len(X)):
        rows = window_rows(end, window, labels)
        w = 0.5 ** (np.arange(len(rows))[::-1] / (halflife or np.inf))
        Z = X[rows, : 2 - copied] - w @ X[rows, : 2 - copied] / w.sum()
        gram = (1 + copied) * Z.T * w @ Z + alpha * np.eye(2 - copied)
        expected = np.linalg.solve(gram, Z.T * w @ (y[rows] - y[end]))
        np.testing.assert_allclose(many.coefficients[end], np.resize(expected, 2), 1e-7, 1e-10)
        assert many.n_samples[end] == len(rows)


def test_groups_of_very_unequal_length_and_many_columns(small_blocks):
    lengths = [9000, 1, 2, 150, 151, 190]
    X, y, _, _ = sample(sum(lengths), 100)
    labels = np.random.default_rng(0).permutation(np.repeat(range(6), lengths))
    many = rx.fit_each(X, y, by=labels)
    assert_as_separate(many, {i: labels == i for i in (0, 3, 5)}, X, y)
    wide = rx.fit(X[labels == 2], y[labels == 2])
    np.testing.assert_allclose(many.coefficients[2], wide.coefficients, atol=1e-12)
    np.testing.assert_allclose(many.standard_errors()[2], wide.standard_errors(), rtol=1e-7)
    assert np.isnan(many.p_values()[1:3]).all()


def test_too_few_rows_give_nan():
    X, y, _, _ = sample(20)
    labels, weight = np.repeat(range(4), [3, 4, 11, 2]), np.r_[np.ones(18), 0, 0]

    def fitted(many):
        assert (np.isnan(many.intercept) <= np.isnan(many.standard_errors()).all(axis=1)).all()
        return np.flatnonzero(np.isfinite(many.intercept)).tolist()

    assert fitted(rx.fit_each(X, y, 0, by=labels, sample_weight=weight)) == [1, 2]
    assert fitted(rx.fit_each(X, y, 1, by=labels, sample_weight=weight)) == [0, 1, 2]
    assert fitted(rx.fit_each(X, y, by=labels, min_rows=5)) == [2]
    assert fitted(rx.rolling(X, y))[0] == 3
    assert fitted(rx.rolling(X, y, window=9))[0] == 8
    assert fitted(rx.rolling(X, y, window=9, min_rows=2))[0] == 1
    assert fitted(rx.rolling(X, y, window=10**30)) == []
    assert fitted(rx.rolling(X[:1], y[:1], min_rows=1)) == [0]


@pytest.mark.parametrize("options", [{"window": 40}, {"halflife": 5}, {"by": np.arange(120) % 3}])
def test_a_forecast_never_sees_its_row_or_a_later_one(options):
    X, y, _, _ = sample()
    before = rx.rolling(X, y, **options).forecasts
    for row in range(60, 100, 3):
        later = np.arange(120) - row
        after = rx.rolling(X + 1e8 * (later > 0)[:, None], y + 1e8 * (later >= 0), **options)
        np.testing.assert_array_equal(after.forecasts[: row + 1], before[: row + 1])
        assert np.isfinite(after.forecasts[row])


@pytest.mark.parametrize("alpha", [0.0, 4.0])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("copied", [False, True])
def test_errors_under_a_halflife(alpha, intercept, copied):
    from scipy.stats import t

    X, y, _, weight = sample()
    X[:, 2] = X[:, 1] if copied else X[:, 2]
    many = rx.rolling(X, y, alpha, halflife=12, fit_intercept=intercept, sample_weight=weight)
    Z, d = (
        np.c_[np.ones((120, int(intercept))), X],
        0.5 ** (np.arange(120)[::-1] / 12) * (weight > 0),
    )
    first, second = (Z.T * weight * d**power @ Z for power in (1, 2))

    def fit(alpha):
        inverse = np.linalg.pinv(first + alpha * np.diag([0] * intercept + [1] * 3), 1e-12)
        coef = inverse @ (Z.T * weight * d) @ y
        df = d.sum() - 2 * np.trace(inverse @ second) + np.trace(inverse @ first @ inverse @ second)
        noise = weight * d @ (y - Z @ coef) ** 2 / df
        return coef, np.sqrt(noise * np.diag(inverse @ second @ inverse))

    np.testing.assert_allclose(many.standard_errors(intercept)[-1], fit(alpha)[1], rtol=1e-8)
    df = d.sum() ** 2 / (d @ d) - np.linalg.matrix_rank(Z)
    expected = 2 * t.sf(abs(np.divide(*fit(0))), df)
    expected[-2:] = np.nan if copied else expected[-2:]
    np.testing.assert_allclose(many.p_values(intercept)[-1], expected, rtol=1e-7)


@pytest.mark.parametrize("alpha", [0.0, 4.0])
def test_a_halflife_is_the_decay_of_moments(alpha):
    X, y, _, _ = sample(30)
    total = rx.moments(X[:1], y[:1])
    for i in range(1, 30):
        total = 2 ** (-1 / 8) * total + rx.moments(X[i : i + 1], y[i : i + 1])
    many, fit = rx.rolling(X, y, alpha, halflife=8), rx.fit(total, alpha=alpha)
    for found, expected in zip(answers(many), answers(fit), strict=True):
        np.testing.assert_allclose(found[-1], expected, rtol=1e-7)


@pytest.mark.parametrize(("halflife", "alpha"), [(4, 0.0), (20, 10.0)])
def test_intervals_under_a_halflife_cover(halflife, alpha):
    rng, beta, series = np.random.default_rng(1), np.array([1, 2, -1, 0]), 400
    X = rng.normal(size=(series * 60, 3))
    y = beta[0] + X @ beta[1:] + rng.normal(size=len(X))
    many = rx.rolling(X, y, alpha, halflife=halflife, by=np.arange(len(X)) // 60)
    low, high = many.confidence_intervals(include_intercept=True)[59::60].T
    assert 0.935 < np.mean((beta >= low.T) & (beta <= high.T)) < 0.99


def test_missing_values_are_dropped_for_their_own_target():
    X, Y, labels, _ = sample(k=2)
    X[100, 1] = Y[105, 0] = np.nan
    with pytest.raises(ValueError, match="X contains NaN at row 100, column 1"):
        rx.rolling(X, Y)
    each, roll = (
        rx.fit_each(X, Y, by=labels, missing="drop"),
        rx.rolling(X, Y, window=30, missing="drop"),
    )
    for j, y in enumerate(Y.T):
        weight = 1.0 * np.isfinite(X.sum(axis=1) + y)
        fit = rx.fit(X[90:], y[90:], sample_weight=weight[90:])
        np.testing.assert_allclose(roll.p_values()[-1, j], fit.p_values())
        assert roll.n_samples[-1, j] == 28 + j
        weighted = rx.fit_each(X, y, by=labels, sample_weight=weight)
        np.testing.assert_allclose(
            each.confidence_intervals()[:, j], weighted.confidence_intervals()
        )
    assert np.isnan(roll.forecasts[100]).all()
    assert np.isfinite(roll.forecasts[101:]).all()
    alone = rx.rolling(X, Y[:, 0], window=30, missing="drop")
    np.testing.assert_allclose(alone.forecasts, roll.forecasts[:, 0])
    assert np.flatnonzero(np.isnan(each.predict(X, by=labels)[:, 0])).tolist() == [100]


def test_a_row_with_no_label_is_dropped():
    X, y, labels, _ = sample()
    gaps, kept = np.where(np.arange(120) % 7, labels, np.nan), np.arange(120) % 7 > 0
    each = rx.fit_each(X, y, by=gaps, missing="drop")
    assert_as_separate(each, by_label(labels[kept]), X[kept], y[kept])
    roll = rx.rolling(X, y, window=9, by=gaps, missing="drop")
    expected = rx.rolling(X[kept], y[kept], window=9, by=labels[kept])
    np.testing.assert_allclose(roll.forecasts[kept], expected.forecasts)
    assert np.isnan(roll.coefficients[~kept]).all()


@pytest.mark.parametrize("kind", ["pandas", "polars", "pyarrow"])
def test_frames(kind):
    import narwhals as nw

    X, y, labels, _ = sample()
    firm = np.array(["ab", "c", "d"])[labels // 10 - 1]
    frame = nw.from_dict({"u": X[:, 0], "firm": firm, "v": X[:, 1]}, backend=kind)
    many = rx.fit_each(frame.to_native(), y, by="firm")
    assert (many.keys.tolist(), many.feature_names) == (["ab", "c", "d"], ("u", "v"))
    table = nw.from_native(many.coef_table(level=0.9)).filter(nw.col("key") == "c")
    fit = rx.fit(frame.filter(nw.col("firm") == "c").drop("firm").to_native(), y[firm == "c"])
    expected = nw.from_native(fit.coef_table(level=0.9))
    assert table.columns == ["key", *expected.columns]
    assert table["term"].to_list() == ["intercept", "u", "v"]
    np.testing.assert_allclose(
        table.drop("key", "term").to_numpy(), expected.drop("term").to_numpy()
    )
    predicted = many.predict(frame.select("v", "firm", "u").to_native(), by="firm")
    np.testing.assert_allclose(predicted[firm == "c"], fit.predict(X[firm == "c", :2]))


def test_dates_are_the_keys_of_windows():
    import pandas as pd

    X, y, labels, _ = sample()
    frame = pd.DataFrame(X, pd.date_range("2020-01-01", periods=120), ["u", "v", "w"])
    many = rx.rolling(frame, y, window=20)
    assert many.keys.equals(frame.index)
    assert many.coef_table()["key"].iloc[-1] == frame.index[-1]
    np.testing.assert_allclose(many.predict(frame[1:], by=frame.index[:-1]), many.forecasts[1:])
    many = rx.rolling(frame, y, window=10, by=labels)
    assert many.groups.tolist() == many.coef_table()["group"][::4].tolist() == labels.tolist()
    latest = np.flatnonzero(labels == 10)[-10:]
    expected = rx.fit(X[latest], y[latest]).predict(X[:2])
    np.testing.assert_allclose(many.predict(frame[:2], by=[10, 10]), expected)


@pytest.mark.parametrize("kind", ["zoned", "periods", "dates"])
def test_a_panel_must_be_in_the_order_of_time(kind):
    import pandas as pd

    X, y, _, _ = sample()
    days = pd.date_range("2020-01-01", periods=40)
    days = {"zoned": days.tz_localize("UTC"), "periods": days.to_period(), "dates": days.date}[kind]
    panel = pd.DataFrame(X, pd.MultiIndex.from_product([[*"abc"], days], names=["firm", "day"]))
    many = rx.rolling(panel, y, window=9, by="firm")
    assert_as_separate(many, {48: slice(40, 49)}, X, y)
    assert np.isnan(many.coefficients[47]).all()
    with pytest.raises(ValueError, match=r"row 40 is dated 2020-01-01.*2020-02-09.*or pass by"):
        rx.rolling(panel, y, window=9)
    with pytest.raises(ValueError, match=r"row 1 is dated 2020-02-08.*sort the rows by date$"):
        rx.rolling(panel[::-1], y, by="firm")


def test_a_series_that_starts_late_waits_for_a_full_window():
    X, Y, labels, _ = sample(k=2)
    Y[:50, 0] = Y[90:93, 0] = np.nan
    wide = rx.rolling(X, Y, window=10, by=labels, missing="drop")
    late = rx.rolling(X[50:], Y[50:, 0], window=10, by=labels[50:], missing="drop")
    assert np.isnan(wide.intercept[:50, 0]).all()
    assert np.isfinite(late.intercept[-1])
    np.testing.assert_allclose(wide.coefficients[50:, 0], late.coefficients)


def reloaded(many):
    file = io.BytesIO()
    rx.save(many, file)
    file.seek(0)
    return rx.load(file)


@pytest.mark.parametrize("copy", [reloaded, lambda x: pickle.loads(pickle.dumps(x))])
def test_saving(copy):
    import pandas as pd

    X, Y, labels, _ = sample(k=2)
    frame, names = pd.DataFrame(X, pd.date_range("2020-01-01", periods=120)), labels.astype(str)
    for many in (
        rx.fit_each(X, Y, [0, 1], by=names.astype(object)),
        rx.fit_each(X.reshape(4, 30, 3).astype(np.float32), Y[:, 0].reshape(4, 30).tolist()),
        rx.rolling(frame, Y, halflife=9, by=names),
    ):
        twin = copy(many)
        pd.testing.assert_frame_equal(twin.coef_table(), many.coef_table())
        assert twin.coefficients.dtype == many.coefficients.dtype
    np.testing.assert_array_equal(twin.forecasts, many.forecasts)


def test_later_changes_to_the_inputs_do_not_reach_the_errors():
    X, y, labels, weight = sample()
    calls = rx.rolling, rx.fit_each
    expected = [call(X, y, by=labels, sample_weight=weight).p_values() for call in calls]
    found = [call(X, y, by=labels, sample_weight=weight) for call in calls]
    X[:], y[:], labels[:], weight[:] = 0, 0, 0, 0
    for many, values in zip(found, expected, strict=True):
        np.testing.assert_array_equal(many.p_values(), values)


X, y, LABELS, _ = sample(12)
STACK = X.reshape(2, 6, 3), y.reshape(2, 6)


def sparse(X):
    from scipy.sparse import csr_array

    return csr_array(X)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rx.rolling(X, y, window=0), "window is 0"),
        (lambda: rx.rolling(X, y, window="30D"), "whole number of rows"),
        (lambda: rx.rolling(X, y, halflife=-1), "halflife is -1"),
        (lambda: rx.rolling(X, y, halflife=np.nan), "halflife is nan"),
        (lambda: rx.rolling(X, y, window=4, min_rows=5), "min_rows is 5 but window is 4"),
        (lambda: rx.rolling(*STACK), "three dimensions"),
        (lambda: rx.rolling(X, y, -1), "alpha is -1"),
        (lambda: rx.rolling(X, y, penalty_factor=[1, np.inf, 1]), "drop those from X"),
        (lambda: rx.rolling(X * 1e200, y), "too large or too small"),
        (lambda: rx.rolling(X, y, missing="skip"), "missing is 'skip'"),
        (lambda: rx.rolling(X, y * np.inf, missing="drop"), "y contains infinity"),
        (lambda: rx.rolling(sparse(X), y), "X is sparse"),
        (lambda: rx.rolling(X, y, sample_weight=0), "zero for every row"),
        (lambda: rx.fit_each(X * 1e-200, y, by=LABELS), "too large or too small"),
        (lambda: rx.fit_each(X, y), "either a 2-D X and by"),
        (lambda: rx.fit_each(*STACK, by=[0, 1]), "either a 2-D X and by"),
        (lambda: rx.fit_each(X, y, by=LABELS[1:]), r"by has shape \(11,\) but X has 12 rows"),
        (lambda: rx.fit_each(X, y, by="firm"), "no column of that name"),
        (lambda: rx.fit_each(X, y, by=[None, *LABELS[1:]]), "by is missing at row 0"),
        (lambda: rx.fit_each(STACK[0], y), r"y has shape \(12,\) but X has 2 problems of 6"),
        (lambda: rx.fit_each(STACK[0], STACK[1] * [[1], [np.nan]]), "NaN at row 0 of problem 1"),
        (lambda: rx.fit_each([X, X[1:]], [y, y[1:]]), "concatenate them"),
        (lambda: rx.fit_each(*STACK).predict(X, by=LABELS), "no model, such as '10'"),
        (lambda: rx.fit_each(*STACK).predict(X[:, 1:]), "X has 2 features"),
        (lambda: rx.fit_each(*STACK).predict(X * np.nan), "X contains NaN"),
        (lambda: rx.fit_each(*STACK).predict(X.reshape(3, 4, 3)), "each of the 2 problems"),
        (lambda: rx.fit_each(*STACK).forecasts, "only the result of rolling"),
        (lambda: rx.fit_each(*STACK).confidence_intervals(0.95), "pass level=0.95"),
        (lambda: rx.fit_each(np.broadcast_to(1.0, (2, 1, 10**6)), [[1], [2]]), "needs about"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises((ValueError, TypeError, AttributeError, MemoryError), match=message):
        call()
