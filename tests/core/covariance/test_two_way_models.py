"""Two-way clusters in files, formulas and the refits of a scorer."""

import pandas as pd
from leave_out import two_way
from numpy.testing import assert_allclose

import ridge_xp as rx


def test_two_ways_are_saved(tmp_path):
    X, y, *ways = two_way()
    X[0, 0] = 9999
    result = rx.fit(X, y, cov_type="cluster", clusters=ways)
    rx.save(result, tmp_path / "fit.npz")
    assert_allclose(rx.load(tmp_path / "fit.npz").p_values(), result.p_values(), 1e-7)


def test_a_formula_names_two_ways(tmp_path):
    X, y, first, second = two_way()
    frame = pd.DataFrame({"x": X[:, 0], "y": y, "a": first, "b": second})
    model = rx.Ridge.from_formula("y ~ x", frame, cov_type="cluster", clusters=["a", "b"])
    rx.save(model, tmp_path / "model.npz")
    expected = rx.fit(X[:, :1], y, cov_type="cluster", clusters=[first, second]).p_values()
    assert_allclose(rx.load(tmp_path / "model.npz").fit(frame).p_values(), expected)


def test_a_scorer_s_refits_keep_two_ways():
    X, y, *ways = two_way()
    options = {"cv": 3, "scoring": lambda model, X, y: -abs(model.alpha - 2), "alphas": [1, 2, 3]}
    best = rx.select(X, y, cov_type="cluster", clusters=ways, **options).best
    assert_allclose(best.p_values(), rx.fit(X, y, 2, cov_type="cluster", clusters=ways).p_values())
