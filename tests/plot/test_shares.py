"""The shares that `band_shares` draws, against the predictions of each band alone."""

import importlib

import numpy as np
import pandas as pd
import pytest
from artists import close, legend, tick_names

import ridge_xp as rx

Figure = pytest.importorskip("matplotlib.figure", reason="matplotlib is not installed").Figure
plot = importlib.import_module("ridge_xp.plot")

rng = np.random.default_rng(0)
X, BANDS = rng.normal(size=(60, 9)) + 1, np.array(["_u", "$v$", "w"] * 3)
Y = X @ rng.normal(size=(9, 40)) + rng.normal(size=(60, 40))


def shares(coef, Y):
    """(targets, bands)"""
    parts = [X[:, own] @ coef[:, own].T for own in BANDS[:3, None] == BANDS]
    pulls = 2 * Y - sum(parts)
    crosses = [np.mean((x - x.mean(axis=0)) * pulls, axis=0) for x in parts]
    return np.column_stack(crosses) / Y.var(axis=0)[:, None]


def test_a_bar_for_each_band(xp):
    fit = rx.fit(xp(X), xp(Y))
    ax = plot.band_shares(fit, xp(X), xp(Y), by=BANDS, target=2, ax=Figure().subplots())
    expected = shares(xp.host(fit.coefficients), Y)[2]
    close([bar.get_width() for bar in ax.patches], expected, xp.tolerance)
    assert tick_names(ax) == ["_u", r"\$v\$", "w"]


def test_a_stack_for_each_target():
    frame = pd.DataFrame(Y[:, :3], columns=list("abc")).assign(constant=0.1)
    model = rx.RidgeCV(bands=BANDS, alpha_per_target=True, n_candidates=3).fit(X, frame)
    ax = plot.band_shares(model, X, frame.iloc[:, ::-1], ax=Figure().subplots())
    heights = np.array([bars.datavalues for bars in ax.containers]).T
    close(heights, [*shares(model.coef_[:3], Y[:, :3]), [0, 0, 0]])
    close(heights[:3].sum(axis=1), model.r_squared[:3])
    assert legend(ax) == ["_u", r"\$v\$", "w"]


def test_many_targets_and_parts_with_fixed_effects():
    firm = np.arange(60) % 4
    fit = rx.fit(X, Y + firm[:, None], absorb=firm)
    ax = plot.band_shares(fit, X, Y + firm[:, None], absorb=firm, ax=Figure().subplots())
    totals = sum(area.get_data().values - area.get_data().baseline for area in ax.patches)
    rest = Y + firm[:, None] - fit.predict(0 * X, absorb=firm)
    expected = 1 - (rest - X @ fit.coefficients.T).var(axis=0) / rest.var(axis=0)
    close(np.sort(totals), np.sort(expected))
    assert legend(ax)[7:] == ["2 more"]


def test_bad_targets():
    with pytest.raises(ValueError, match="y has 2 target"):
        plot.band_shares(rx.fit(X, Y), X, Y[:, :2])
