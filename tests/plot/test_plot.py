"""What the plots draw, against values from dense formulas."""

import importlib
import re
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from artists import band, bars, close, drawn, legend, tick_names
from scipy import stats

import ridge_xp as rx

matplotlib = pytest.importorskip("matplotlib", reason="matplotlib is not installed")
matplotlib.use("agg")
pyplot = importlib.import_module("matplotlib.pyplot")
plot = importlib.import_module("ridge_xp.plot")

rng = np.random.default_rng(0)
N, P = 48, 4
X = rng.normal(size=(N, P)) + 0.5 * rng.normal(size=(N, 1))
BETA = np.array([[1.0, -2, 0.5, 0], [0.2, 0, 0.1, 0.3]])
Y = X @ BETA.T + rng.normal(size=(N, 2)) + 3
y = Y[:, 0]
Z = np.column_stack([np.ones(N), X])
GRID = np.array([10, 0, 1e4, 0.1, 1, 100])
SORTED = np.sort(GRID)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def solver(alpha, Z=Z):
    """The matrix that takes y to the intercept and slopes."""
    return np.linalg.solve(Z.T @ Z + alpha * np.diag([0] + [1] * (Z.shape[1] - 1)), Z.T)


def least_squares_bounds(points, y, level, noise=0):
    rss = np.sum((y - Z @ solver(0) @ y) ** 2)
    variance = (np.sum((points @ solver(0)) ** 2, axis=1) + noise) * rss / (N - P - 1)
    half = stats.t.ppf(0.5 + level / 2, N - P - 1) * np.sqrt(variance)
    return (points @ solver(0) @ y)[:, None] + half[:, None] * [-1, 1]


def fold_errors(count):
    """(alphas, folds, targets)"""
    folds = np.array_split(np.arange(N), count)

    def error(alpha, rows):
        coef = solver(alpha, np.delete(Z, rows, 0)) @ np.delete(Y, rows, 0)
        return np.mean((Y[rows] - Z[rows] @ coef) ** 2, axis=0)

    return np.array([[error(alpha, rows) for rows in folds] for alpha in SORTED])


def test_every_plot_on_every_backend(xp):
    def check(line, expected):
        close(line.get_ydata(), expected, 10 * xp.tolerance)

    A, B, coef = xp(X), xp(Y), solver(1) @ Y[:, 1]
    path = rx.path(A, B, GRID)
    fit, analysis = path[4], rx.variance_analysis(A, GRID, 2.0)
    d = np.linalg.svd(X, compute_uv=False) ** 2
    ax = plot.coefficient_path(path, target=1)
    check(drawn(ax, "x0"), [(solver(a) @ Y)[1, 1] for a in SORTED])
    ax = plot.selection_curve(rx.select(A, B, GRID), target=1)
    check(drawn(ax, "score"), fold_errors(N)[:, :, 1].mean(axis=1))
    close(plot.coefficients(fit, target=1).lines[0].get_xdata(), coef[1:], 10 * xp.tolerance)
    ax = plot.predictions(fit, A, B, against=2, target=1)
    check(drawn(ax, "prediction"), (Z @ coef)[np.argsort(X[:, 2])])
    check(drawn(plot.contributions(fit, A, B, drop="x0", target=1), "base"), Z[:, :2] @ coef[:2])
    ax = plot.rolling_coefficients(rx.rolling(A, B, 1), keep="x0", target=1)
    close(drawn(ax, "x0").get_ydata()[-1], coef[1], 10 * xp.tolerance)
    ax = plot.residuals(fit, A, B, kind="leverage", sample_weight=xp(np.ones(N)), target=1)
    close(ax.lines[0].get_xdata(), np.diag(Z @ solver(1)), 10 * xp.tolerance)
    check(drawn(plot.variance_by_direction(analysis), "least"), 2 / d)
    ax = plot.bias_variance(analysis, xp(BETA[0]))
    check(drawn(ax, "variance"), [np.sum(2 * d / (d + a) ** 2) for a in SORTED])


@pytest.mark.parametrize("against", ["alpha", "edf"])
def test_path(against):
    ax = plot.coefficient_path(rx.path(X, y, GRID), against=against, features=["x2", -1])
    x = SORTED if against == "alpha" else [np.trace(Z @ solver(a)) for a in SORTED]
    coef = np.array([solver(a) @ y for a in SORTED])[:, 1:]
    close(drawn(ax, "x2").get_xydata(), np.column_stack([x, coef[:, 2]]))
    close(bars(ax.collections[0])[:, :, 1], coef[:, :2].T)
    assert legend(ax) == ["x2", "x3", "2 more"]


@pytest.mark.parametrize(
    ("grid", "scale"), [([1, 50], "log"), ([0, 0.3, 50], "symlog"), ([0], "linear")]
)
def test_every_alpha_is_in_view(grid, scale):
    ax = plot.coefficient_path(rx.path(X, y, grid))
    low, high = ax.get_xlim()
    assert ax.get_xscale() == scale
    assert low < min(grid) <= max(grid) < high


def test_many_features_show_the_largest():
    wide = np.random.default_rng(1).normal(size=(N, 60))
    coef = (solver(1, np.column_stack([np.ones(N), wide])) @ y)[1:]
    largest = [f"x{j}" for j in np.argsort(-np.abs(coef))]
    assert legend(plot.coefficient_path(rx.path(wide, y, [1]))) == [*largest[:10], "50 more"]
    ax = plot.coefficients(rx.fit(wide, y))
    assert tick_names(ax) == [f"x{j}" for j in np.argsort(-np.abs(coef * wide.std(0)))[:20]]
    assert "20 of 60" in ax.get_ylabel()


def panel():
    rng = np.random.default_rng(2)
    data = pd.DataFrame({"person": np.arange(400) % 40, "year": np.arange(400) // 100})
    data["treated"], data["hours"] = 1.0 * (rng.random(400) < 0.03), rng.normal(2e3, 300, 400)
    return data.assign(wage=5 * rng.normal(size=40)[data["person"]] + rng.normal(size=400))


def test_dummies_do_not_push_out_the_treatment():
    data = panel()
    model = rx.Ridge.from_formula("wage ~ C(person) + treated + hours + C(year)", data)
    ax, years = plot.coefficients(model), [f"C(year)[{j}]" for j in range(4)]
    assert tick_names(ax) == ["treated", "hours", *years]
    assert ax.get_ylabel() == "not shown: C(person)"
    assert tick_names(plot.coefficients(model, keep=["C(year)", "hours"])) == [*years, "hours"]
    assert tick_names(plot.coefficients(model, drop=re.compile("C"))) == ["treated", "hours"]
    assert len(tick_names(plot.coefficients(model, keep="C(person)"))) == 20
    assert len(tick_names(plot.coefficients(model, features=range(30)))) == 30
    assert len(tick_names(plot.coefficients(rx.Ridge.from_formula("wage ~ C(person)", data)))) == 20

    by_hand = pd.get_dummies(data[["person", "treated", "hours"]], columns=["person"])
    assert {*tick_names(plot.coefficients(rx.fit(by_hand, data["wage"])))[:2]} == {
        "treated",
        "hours",
    }
    unnamed = rx.fit(by_hand.to_numpy(float), data["wage"], penalty_factor=np.arange(42) > 0)
    assert tick_names(plot.coefficients(unnamed))[0] == "x0"


def test_standardised_effects_do_not_depend_on_units():
    weight = np.arange(N) % 3
    spread = np.sqrt(np.diag(np.cov(X.T, fweights=weight, ddof=0)))
    expected = rx.fit(X / spread, y, 5, sample_weight=weight)
    fit = rx.fit(X * [1, 1e4, 1e-3, 7] + 9, y, 5, sample_weight=weight, standardize=True)
    ax = plot.coefficients(fit, standardize=True)
    close(ax.lines[0].get_xdata(), expected.coefficients)
    close(bars(ax.collections[0])[:, :, 0], expected.confidence_intervals())
    assert "per standard deviation" in ax.get_xlabel()


def test_selection_shows_the_mean_over_targets():
    ax = plot.selection_curve(rx.RidgeCV(GRID, cv=4).fit(X, Y))
    errors = fold_errors(4).mean(axis=2)
    mean, spread = errors.mean(axis=1), stats.sem(errors, axis=1)
    close(drawn(ax, "score").get_xydata(), np.column_stack([SORTED, mean]))
    close(band(drawn(ax, "± 1"), SORTED), np.column_stack([mean - spread, mean + spread]))
    close(drawn(ax, "chosen").get_xydata(), [[SORTED[mean.argmin()], mean.min()]])


def test_selection_for_each_target():
    selection = rx.select(X, Y, GRID, cv=4, alpha_per_target=True)
    scores = fold_errors(4).mean(axis=1)
    chosen = np.column_stack([SORTED[scores.argmin(axis=0)], scores.min(axis=0)])
    ax = plot.selection_curve(selection)
    close(drawn(ax, "target 1").get_ydata(), scores[:, 1])
    close(drawn(ax, "chosen").get_xydata(), chosen)
    close(drawn(plot.selection_curve(selection, target=1), "chosen").get_xydata(), chosen[1:])


@pytest.mark.parametrize("cv", ["reml", 3])
@pytest.mark.parametrize("value", [np.nan, 1.0], ids=["empty", "constant"])
def test_the_curve_leaves_out_a_target_that_does_not_decide_alpha(cv, value):
    targets, grid = np.column_stack([Y, np.full(N, value)]), SORTED[1:]
    ax = plot.selection_curve(rx.select(X, targets, grid, cv=cv, missing="drop"))
    close(drawn(ax, "score").get_ydata(), rx.select(X, Y, grid, cv=cv).scores.mean(axis=1))


def test_coefficient_intervals_reach_the_ridge_estimate():
    ax = plot.coefficients(rx.Ridge(50).fit(X, y), level=0.8)
    coef, bounds = (solver(50) @ y)[1:], least_squares_bounds(np.eye(P + 1)[1:], y, 0.8)
    close(ax.lines[0].get_xydata(), np.column_stack([coef, range(P)]))
    reach = np.column_stack([np.minimum(bounds[:, 0], coef), np.maximum(bounds[:, 1], coef)])
    close(bars(ax.collections[0])[:, :, 0], reach)


def test_an_exact_fit_has_no_intervals():
    fit = rx.fit(X[:4], y[:4], 0)
    ax = plot.coefficients(fit, method="textbook")
    assert len(drawn(ax, "no interval").get_xdata()) == P
    assert legend(plot.predictions(fit, X, method="textbook")) == ["prediction"]


@pytest.mark.parametrize(("what", "noise"), [("the mean", 0), ("a new observation", 0.5)])
def test_prediction_bands(what, noise):
    fit, fitted = rx.fit(X, y, 0), Z @ solver(0) @ y
    bounds, label = least_squares_bounds(Z, y, 0.9, noise), f"90% interval for {what}"
    ax, order = plot.predictions(fit, X, y, level=0.9, sample_weight=2), np.argsort(fitted)
    close(drawn(ax, "prediction").get_ydata(), fitted[order])
    close(drawn(ax, "observed").get_ydata(), y[order])
    close(band(drawn(ax, label), range(N)), bounds[order])

    # Along one of several varying columns the predictions zigzag, so each row has a bar.
    ax = plot.predictions(fit, X, against=X[:, 3], level=0.9, sample_weight=2)
    close(bars(drawn(ax, label))[:, :, 1], bounds[np.argsort(X[:, 3])])
    close(
        bars(drawn(plot.predictions(fit, X[:1], level=0.9, sample_weight=2), label))[:, :, 1],
        bounds[:1],
    )


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_columns_are_matched_by_name(frame):
    table, targets = frame(dict(zip("abcd", X.T, strict=True))), frame({"u": y, "v": Y[:, 1]})
    fit = rx.fit(table, targets)
    ax = plot.predictions(fit, table[list("dcba")], targets, against="a", target="v")
    close(drawn(ax, "observed").get_xydata(), np.c_[X[:, 0], Y[:, 1]][np.argsort(X[:, 0])])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "v")
    ax = plot.predictions(rx.fit(X, y), table, against=1)
    close(drawn(ax, "prediction").get_xdata(), np.sort(X[:, 1]))


@pytest.mark.parametrize("kind", ["fitted", "scale", "qq", "leverage"])
def test_weighted_residuals(kind):
    weight = np.r_[0, np.linspace(0.5, 2, N - 1)]
    root = np.sqrt(weight[1:])
    rows = Z[1:] * root[:, None]
    hat = rows @ np.linalg.pinv(rows)
    fitted, leverage = hat @ (root * y[1:]) / root, np.diag(hat)
    errors = root * (y[1:] - fitted)
    studentised = errors / np.sqrt(errors @ errors / (N - P - 2) * (1 - leverage))
    expected = {
        "fitted": (fitted, errors),
        "scale": (fitted, np.sqrt(np.abs(studentised))),
        "qq": (stats.norm.ppf((np.arange(N - 1) + 0.5) / (N - 1)), np.sort(studentised)),
        "leverage": (leverage, studentised),
    }
    fit = rx.fit(X, y, 0, sample_weight=weight)
    ax = plot.residuals(fit, X, y, kind=kind, sample_weight=weight)
    close(ax.lines[0].get_data(), expected[kind])


def test_ridge_residuals_are_near_their_exact_standardisation():
    rest = np.eye(N) - Z @ solver(10)
    errors, share = rest @ y, np.diag(rest @ rest)
    ax = plot.residuals(rx.fit(X, y, 10), X, y, kind="leverage")
    close(ax.lines[0].get_ydata(), errors / np.sqrt(errors @ errors / share.sum() * share), 0.02)
    points = np.column_stack([y - errors, errors])[np.argsort(y - errors)]
    trend = drawn(plot.residuals(rx.fit(X, y, 10), X, y), "binned")
    close(trend.get_xydata(), points.reshape(3, -1, 2).mean(axis=1))


@pytest.mark.parametrize("kind", ["fitted", "leverage"])
def test_rows_with_missing_values_are_left_out(kind):
    A, b = X.copy(), y.copy()
    A[0, 1] = b[1] = np.nan
    ax = plot.residuals(rx.fit(A, b, missing="drop"), A, b, kind=kind)
    expected = plot.residuals(rx.fit(X[2:], y[2:]), X[2:], y[2:], kind=kind)
    close(ax.lines[0].get_xydata(), expected.lines[0].get_xydata())


def test_a_row_of_leverage_one_is_left_out():
    rows = np.column_stack([X, np.arange(N) == 0])
    assert len(plot.residuals(rx.fit(rows, y, 0), rows, y, kind="qq").lines[0].get_xdata()) == N - 1


@pytest.mark.parametrize(("kind", "power"), [("coefficient", 1), ("fitted", 2)])
def test_variance_by_direction(kind, power):
    d = np.array([9.0, 4, 0.01])
    ax = plot.variance_by_direction(rx.VarianceAnalysis.from_eigenvalues(d, [3, 0], 2), kind=kind)
    assert legend(ax) == ["least squares", "ridge, alpha = 3"]
    close([line.get_ydata() for line in ax.lines], [2 * d**power / (d + a) ** 2 for a in (0, 3)])
    assert len(plot.variance_by_direction(rx.variance_analysis(X, range(50), 1)).lines) == 7
    assert legend(plot.variance_by_direction(rx.variance_analysis(X, 0, 1))) == ["least squares"]


def test_bias_variance():
    ax = plot.bias_variance(rx.variance_analysis(X, GRID, 2), BETA, target=1)
    maps = [np.linalg.solve(X.T @ X + a * np.eye(P), X.T) for a in SORTED]
    bias = np.array([np.sum((m @ X @ BETA[1] - BETA[1]) ** 2) for m in maps])
    risk = bias + [2 * np.sum(m**2) for m in maps]
    close(drawn(ax, "squared bias").get_ydata(), bias)
    close(drawn(ax, "risk (").get_ydata(), risk)
    close(drawn(ax, "risk of least").get_ydata(), risk[0])
    close(drawn(ax, "lowest").get_xydata(), [[SORTED[risk.argmin()], risk.min()]])


@pytest.mark.parametrize("parse_math", [True, False])
def test_names_are_plain_text(parse_math, monkeypatch):
    names = ["_hidden", r"$\nonsense{$", r"a\$b$", "50% of x^2"]
    table, seen = pd.DataFrame(X, columns=names), []
    monkeypatch.setattr(
        "matplotlib.backends.backend_agg.RendererAgg.draw_text",
        lambda self, gc, x, y, text, prop, angle, ismath=False, mtext=None: (
            ismath or seen.append(text)
        ),
    )

    def rendered(ax):
        seen.clear()
        ax.figure.canvas.draw()
        return set(seen)

    with matplotlib.rc_context({"text.parse_math": parse_math}):
        fit = rx.fit(table, y)
        assert rendered(plot.coefficients(fit)) >= set(names)
        assert rendered(plot.coefficient_path(rx.path(table, y, GRID), against="edf")) >= set(names)
        ax = plot.predictions(fit, table, pd.Series(y, name="$y$"), against=names[1])
        assert rendered(ax) >= {names[1], "$y$"}


def test_long_names_are_shortened_only_if_they_stay_distinct():
    def labels(names):
        ax = plot.coefficients(rx.fit(pd.DataFrame(X[:, :2], columns=names), y))
        return tick_names(ax)

    assert labels(["a" * 50, "b"]) == ["a" * 15 + "…" + "a" * 14, "b"]
    twins = [f"{'a' * 20}{j}{'a' * 20}" for j in range(2)]
    assert labels(twins) == twins


FIT, BOTH, PATH = rx.fit(X, y), rx.fit(X, Y), rx.path(X, y, GRID)
ANALYSIS = rx.variance_analysis(X, GRID, 1)
CALLS = {
    "band_shares": (FIT, X, y),
    "coefficient_path": (PATH,),
    "selection_curve": (rx.select(X, y),),
    "coefficients": (FIT,),
    "predictions": (FIT, X),
    "contributions": (FIT, X),
    "residuals": (FIT, X, y),
    "rolling_coefficients": (rx.rolling(X, y),),
    "variance_by_direction": (ANALYSIS,),
    "bias_variance": (ANALYSIS, BETA[0]),
}


@pytest.mark.parametrize("name", plot.__all__)
def test_given_axes_are_used_without_pyplot(name):
    function, ax = getattr(plot, name), matplotlib.figure.Figure().subplots()
    assert function(*CALLS[name], ax=ax) is ax
    assert ax.lines
    assert not pyplot.get_fignums()
    with pytest.raises(TypeError, match="ax has type Figure; pass one matplotlib Axes"):
        function(*CALLS[name], ax=ax.figure)


BAD = {
    "result has type ndarray.*pass rx.fit": lambda: plot.coefficients(X),
    "result is a Ridge that is not fitted; call fit": lambda: plot.coefficients(rx.Ridge()),
    "selection is a RidgeCV that is not fitted": lambda: plot.selection_curve(rx.RidgeCV()),
    "selection has type Ridge,.*pass rx.select": lambda: plot.selection_curve(rx.Ridge().fit(X, y)),
    "result is a single fit.*pass rx.path": lambda: plot.coefficient_path(FIT),
    "result is a path of 6 alphas; pass one fit": lambda: plot.coefficients(PATH),
    "result has 2 targets; pass target": lambda: plot.coefficients(BOTH),
    "target is 2 but there are 2": lambda: plot.coefficients(BOTH, target=2),
    "target is True; pass a position": lambda: plot.coefficients(BOTH, target=True),
    "level is 95; pass": lambda: plot.coefficients(FIT, level=95),
    "features names 'z'": lambda: plot.coefficients(FIT, features="z"),
    "features is 0.5; pass a position": lambda: plot.coefficients(FIT, features=[0.5]),
    "features is empty": lambda: plot.coefficients(FIT, features=[]),
    "features is given with keep": lambda: plot.coefficients(FIT, features=0, keep="x0"),
    "keep has 'z'": lambda: plot.coefficients(FIT, keep="z"),
    "standardize is 'yes'": lambda: plot.coefficients(FIT, standardize="yes"),
    "against is 'df'; use": lambda: plot.coefficient_path(PATH, against="df"),
    "against has shape": lambda: plot.predictions(FIT, X, against=y[1:]),
    "method is 'exact'; use": lambda: plot.predictions(FIT, X, method="exact"),
    "y has shape .* but X has 48 rows": lambda: plot.predictions(FIT, X, Y),
    "y contains NaN at row 0": lambda: plot.residuals(FIT, X, y * np.nan),
    "y is None": lambda: plot.residuals(FIT, X, None),
    "X and y have different indexes": lambda: plot.residuals(
        FIT, pd.DataFrame(X), pd.Series(y)[::-1]
    ),
    "sample_weight is negative": lambda: plot.residuals(FIT, X, y, sample_weight=-1),
    "kind is 'cook'; use": lambda: plot.residuals(FIT, X, y, kind="cook"),
    "pass the training rows": lambda: plot.residuals(FIT, X[:9], y[:9], kind="qq"),
    "result fits y exactly": lambda: plot.residuals(
        rx.fit(X[:5], y[:5], 0), X[:5], y[:5], kind="qq"
    ),
    "analysis has type RidgeResult": lambda: plot.variance_by_direction(FIT),
    "analysis has one alpha": lambda: plot.bias_variance(ANALYSIS.least_squares, BETA[0]),
    "beta has 2 targets; pass target": lambda: plot.bias_variance(ANALYSIS, BETA),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_leaves_no_figure(message):
    with pytest.raises((TypeError, ValueError), match=message):
        BAD[message]()
    assert not pyplot.get_fignums()


def test_traced_and_batched_results_are_refused():
    jax = pytest.importorskip("jax", reason="JAX is not installed")
    A, b = X.astype(np.float32), y.astype(np.float32)
    with pytest.raises(TypeError, match="plot outside jit"):
        jax.eval_shape(lambda A, b: plot.coefficients(rx.fit(A, b)), A, b)
    paths = jax.vmap(lambda b: rx.path(A, b, GRID))(b[None])
    with pytest.raises(ValueError, match="batch of paths"):
        plot.coefficient_path(paths, target=0)


def test_missing_matplotlib_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.delitem(sys.modules, "ridge_xp.plot")
    with pytest.raises(ImportError, match=r"pip install 'ridge_xp\[plot\]'"):
        importlib.import_module("ridge_xp.plot")
