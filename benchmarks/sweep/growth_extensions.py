"""Growth of the models beyond plain ridge. The larger problem repeats the smaller one's answer."""

from functools import partial, reduce

import numpy as np

import ridge_xp as rx

from ..data import copies, dense, embeddings, grid, labels, with_gaps
from ..extensions.fixed_effects import crossed, panel
from ..measure import Side
from .growth import tenfold


def slopes(part=slice(None)):
    return lambda result: getattr(result, "best", result).coefficients[part]


def bands(times, n, p, b):
    """So many rows that the penalties hardly move the slopes."""
    X, y = dense(n, p)
    select = partial(rx.select, X, y, bands=np.arange(p) * b * times // p)
    return Side(select, slopes(), tolerance=0.5 if n < 5_000 else 0.05)


def band_targets(times, n, p, k):
    """The candidates depend on the targets, so the slopes are only near."""
    X, Y = dense(n, p, k)
    options = {"bands": np.arange(p) * 3 // p, "alpha_per_target": True}
    return Side(partial(rx.select, X, np.tile(Y, times), **options), slopes(slice(k)), 1, 0.2)


def predictions(times, n, p):
    X, y = copies(times, *dense(n, p))
    select = partial(rx.select, X, y, times * (1 + 1e-7 * np.arange(10)), keep_predictions=True)
    return Side(select, slopes())


def contributions(times, n, p):
    X, y = dense(n, p)
    return Side(partial(rx.fit(X, y).contributions, *copies(times, X)), lambda parts: parts[:n])


def nystrom(times, n, p, m):
    """A linear kernel's landmarks span the same functions, whichever are drawn."""
    X, y = copies(times, *dense(n, p))
    model = rx.KernelRidge(times, kernel="linear", n_components=m)
    return Side(partial(model.fit, X, y), lambda fit: fit.predict(X[:9]))


def kernel_targets(times, n, p, k):
    X, Y = dense(n, p, k)
    model = rx.KernelRidgeCV(grid(8), alpha_per_target=True)
    return Side(partial(model.fit, X, np.tile(Y, times)), lambda fit: fit.predict(X[:9])[:, :k])


def classifier(times, n, p, k):
    X, y = copies(times, *embeddings(n, p, k))
    model = rx.RidgeClassifier(times, class_weight="balanced")
    return Side(partial(model.fit, X, y), lambda fit: fit.coef_)


def missing(times, n, p, k, call):
    X, Y = dense(n, p, 10 * k)
    Y = with_gaps(Y)[:, : times * k].copy()
    return Side(partial(call, X, Y, missing="drop"), slopes(slice(k)))


def bounds(times, n, p, k):
    X, Y = dense(n, p, k)
    return Side(partial(rx.fit, X, np.tile(Y, times), bounds=(0, None)), slopes(slice(k)))


def effects(times, cov_type, own_sets=1, **sizes):
    """Copies of a panel, each with its own levels of the first `own_sets` sets."""
    X, y, sets = panel(crossed, **sizes)
    X, y, *sets = copies(times, X, y, *sets)
    for own in sets[:own_sets]:
        own += np.arange(times).repeat(sizes["n"]) * sizes["large"]
    clusters = sets[0] if cov_type in ("CR1", "cluster") else None

    def run():
        fit = rx.fit(X, y, times, absorb=sets, cov_type=cov_type, clusters=clusters)
        fit.standard_errors()
        return fit

    return Side(run, slopes())


def groups(times, n, p, call=rx.fit_each):
    """Half of the rows are in one group, and the rest in groups of 50 in random order."""
    X, y = copies(times, *dense(n, p))
    own = np.maximum(labels(n, n) - n // 2, 0) // 50
    by = np.concatenate([own + (own > 0) * n * i for i in range(times)])
    rows = slice(1, own.max() + 1) if call is rx.fit_each else np.flatnonzero(own)
    return Side(partial(call, X, y, by=by), lambda fits: np.nan_to_num(fits.coefficients[rows]))


def windows(times, n, p, **options):
    X, y = copies(times, *dense(n, p))
    return Side(partial(rx.rolling, X, y, **options), slopes(n - 1))


def window_length(times, n, p, w):
    """The rows repeat with the period of the shorter window."""
    X, y = copies(max(n // w, 10), *dense(w, p))
    return Side(partial(rx.rolling, X, y, times, window=times * w), slopes(-1))


def rolling_targets(times, n, p, k):
    X, Y = dense(n, p, k)
    return Side(partial(rx.rolling, X, np.tile(Y, times), window=40), slopes(np.s_[-1, :k]))


def forgetting(times, n, p, b):
    """With one batch over and over, least squares gives the same slopes."""
    X, y = dense(n, p)

    def run():
        batches = (rx.moments(X, y) for _ in range(times * b))
        return rx.fit(reduce(lambda old, new: 0.9 * old + new, batches), alpha=0)

    return Side(run, slopes())


def table(times, n, p):
    """The table has a row for each slope."""
    fits = [rx.fit(*dense(n, times * p))] * 3
    return Side(lambda: rx.table(fits).to_markdown(), lambda text: f"x{times * p - 1} " in text)


PANEL = "from {n}×{p}, with effects of {large} and {small} levels"
ROWS, TARGETS = "from {n} rows by {p}", "{n}×{p}, from {k} targets"
SMALL_PANEL = {"n": 10_000, "p": 8, "large": 1_000, "small": 30}
CASES = tenfold(
    [
        ("bands", "REML, {n}×{p}, from {b} bands", bands, {"n": 20_000, "p": 240, "b": 3}),
        ("bands-targets", f"3 bands, {TARGETS}", band_targets, {"n": 2_000, "p": 90, "k": 200}),
        ("predictions", f"`keep_predictions`, {ROWS}", predictions, {"n": 20_000, "p": 30}),
        ("contributions", f"`contributions`, {ROWS}", contributions, {"n": 30_000, "p": 20}),
        ("nystrom", f"{{m}} landmarks, {ROWS}", nystrom, {"n": 10_000, "p": 10, "m": 150}),
        ("kernel-targets", f"exact RBF, {TARGETS}", kernel_targets, {"n": 600, "p": 10, "k": 100}),
        (
            "classifier",
            f"{{k}} balanced classes, {ROWS}",
            classifier,
            {"n": 30_000, "p": 64, "k": 20},
        ),
        (
            "missing",
            f"a pattern for each target, {TARGETS}",
            partial(missing, call=rx.fit),
            {"n": 4_000, "p": 60, "k": 80},
        ),
        (
            "missing-loo",
            f"leave-one-out, a pattern for each target, {TARGETS}",
            partial(missing, call=partial(rx.select, alphas=grid(8), alpha_per_target=True)),
            {"n": 1_500, "p": 30, "k": 15},
        ),
        ("bounds", f"a fit within bounds, {TARGETS}", bounds, {"n": 5_000, "p": 50, "k": 100}),
        (
            "absorb",
            f'"CR1", rows and levels of one set, {PANEL}',
            partial(effects, cov_type="CR1"),
            {"n": 60_000, "p": 15, "large": 5_000, "small": 200},
        ),
        (
            "absorb-jackknife",
            f"jackknife, rows and levels of one set, {PANEL}",
            partial(effects, cov_type="cluster"),
            SMALL_PANEL,
        ),
        (
            "absorb-levels",
            f'"HC3", rows and levels of both sets, {PANEL}',
            partial(effects, cov_type="HC3", own_sets=2),
            SMALL_PANEL,
        ),
        ("groups", f"`fit_each`, unequal groups, {ROWS}", groups, {"n": 100_000, "p": 10}),
        (
            "rolling-groups",
            f"`rolling` in unequal groups, {ROWS}",
            partial(groups, call=partial(rx.rolling, window=20)),
            {"n": 15_000, "p": 5},
        ),
        ("windows", f"windows of 60, {ROWS}", partial(windows, window=60), {"n": 30_000, "p": 6}),
        ("expanding", f"expanding windows, {ROWS}", windows, {"n": 30_000, "p": 6}),
        (
            "window-length",
            "`rolling`, {n}×{p}, from a window of {w}",
            window_length,
            {"n": 60_000, "p": 6, "w": 500},
        ),
        (
            "rolling-targets",
            f"`rolling`, {TARGETS}",
            rolling_targets,
            {"n": 3_000, "p": 5, "k": 30},
        ),
        (
            "forgetting",
            "scaled moments, from {b} batches of {n}×{p}",
            forgetting,
            {"n": 2_000, "p": 20, "b": 20},
        ),
        ("table", "`table` of three fits, from {p} columns", table, {"n": 3_000, "p": 30}),
    ]
)
