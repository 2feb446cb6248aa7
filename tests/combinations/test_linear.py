"""Every option of `fit`, `path` and `select` with every other, on every source and dirty data.

Each combination is right by the definitions, or gets an error that `REFUSED` lists.
"""

import numpy as np
import pytest
from cases import DIRT, LIBRARIES, ONE_PASS, STREAMS, Case, close, on_jax, refusals, words
from hypothesis import given, settings
from hypothesis import strategies as st

import ridge_xp as rx
from ridge_xp.core.inference.methods.base import UnsupportedError

pytestmark = pytest.mark.filterwarnings("ignore::ridge_xp.GridEdgeWarning")

OPTIONS = ["weights", "factors", "unpenalised", "excluded", "standardize", "no intercept", "wide"]
OPTIONS += ["prior_mean", "bounds", "absorb", "missing rows", "missing targets", "targets"]
OPTIONS += ["per target", "file", "pickle"]
SOURCES = ["array"] * 4 + ["frame", "sparse", "sparse", "formula", "batches", *sorted(STREAMS)]
ROBUST = ["HC0", "HC1", "HC2", "HC3", "CR1", "cluster", "HAC", "error_cov"]
COVARIANCES = ["classic"] * 9 + ["sigma2", *ROBUST]
METHODS = ["auto", "auto", "debiased", "mixed", "adjusted", "posterior", "textbook"]
CRITERIA = ["loo", "gcv", "reml", "folds", "groups"]
PATTERNS = ["missing targets", "empty target"]
SHARED = [(0.25, OPTIONS), (0.15, DIRT), (0.04, ["empty target"])]
FITS = words([LIBRARIES, SOURCES, COVARIANCES, METHODS], [*SHARED, (0.25, ["path", "alpha 0"])])
SELECTIONS = words(
    [LIBRARIES, SOURCES, ["classic"] * 20 + COVARIANCES, METHODS, CRITERIA],
    [*SHARED, (0.25, ["bands", "keep_predictions"])],
)

REFUSED = [
    ("absorb needs X and y in memory|has the keys|unexpected keyword", ["absorb"], STREAMS),
    ("need the same rows for every target", PATTERNS, [*STREAMS, "absorb"]),
    ("second pass|has the keys|unexpected keyword", ONE_PASS, [*ROBUST, "loo", "folds", "groups"]),
    ("is a formula for a fit that is linear in y", ["bounds"], ["loo", "gcv", "reml"]),
    ("cv='loo' is a formula", ["bounds"], ["groups"], STREAMS),
    ("alpha is chosen by folds", ["bounds"], ONE_PASS),
    ("bands cannot be chosen", ["bands"], ["bounds", "prior_mean"]),
    ("rests on too few clusters", ["CR1"]),
    ("would read the batches again", ["bands"], ["per target"], ROBUST, STREAMS),
    ("keep_predictions is True, but", ["keep_predictions"], [*STREAMS, "gcv", "reml"]),
    ("scaled moments", ["scaled moments"], CRITERIA),
]
"""What an error says, and then the groups of words that bring it about."""


def errors_of(case):
    """The options and the per-row data of the case's covariance."""
    name, n = case.one(COVARIANCES), len(case.X)
    if name == "error_cov":
        return {}, {"error_cov": 1.0 + np.arange(n) % 3}
    if name == "sigma2":
        return {"sigma2": 2.0}, {}
    rows = {"clusters": case.labels} if name in ("CR1", "cluster") else {}
    return {"cov_type": name} | ({"max_lag": 2} if name == "HAC" else {}), rows


def run(case, function, estimator, rows=(), **own):
    """What the function returns, or for `partial_fit` and formulas the estimator."""
    errors, error_rows = errors_of(case)
    data, options = case.delivered(**error_rows, **dict(rows)), case.options | errors | own
    if case.has("partial_fit", "formula"):
        return case.stored(case.trained(estimator, data, options))
    return case.stored(function(**data, **options))


def check_fit(case, result, problem, alpha):
    """One target's result, on the host."""
    fit, (X, y, w) = problem.fit(alpha), problem[:3]
    used, units = w > 0, (X.std(axis=0) + 1).astype(result.coefficients.dtype)
    close(result.coefficients * units, fit.coef * units)
    labels = {"absorb": case.rows["absorb"][used]} if case.has("absorb") else {}
    close(result.predict(X[used], **labels), fit.fitted[used])
    assert result.n_samples == fit.n
    parts = result.contributions(X, by=np.arange(X.shape[1])).astype(result.coefficients.dtype)
    close(parts, X * fit.coef, size=1)
    if not case.has(*STREAMS, "path"):
        close(result.residuals[used], (y - fit.fitted)[used], size=np.abs(y).max())
    if case.has("constant y") and np.ptp(y) == 0:
        return
    total = w @ (y - np.average(y, weights=w)) ** 2
    close(result.r_squared, 1 - fit.rss / total)
    if problem.bounds and (alpha == 0 or np.sum(fit.M**2) < 1e-3):
        return  # Which coefficients count as held is then a matter of rounding.
    close(result.edf, fit.edf)
    if fit.df_residual < 1e-3:
        return
    close(result.mse, fit.mse)
    errors, rows = errors_of(case)
    if case.has("cluster") or (case.has("HC2", "HC3") and np.diag(fit.M)[used].min() < 1e-7):
        return
    expected = fit.standard_errors(**errors, **rows)
    expected[[j for j in fit.held if j in problem.bounds]] = np.nan
    close(result.standard_errors() * units, expected * units, 1e-5, size=0.1)


def check_tests(case, result, problem, alpha):
    """They are those of a plain fit to the rows and columns that count, less the prior mean."""
    (X, y, w, D, factor, prior, bounds, *_), method = problem.scaled(), case.one(METHODS)
    (errors, rows), kept = errors_of(case), np.isfinite(factor)
    clustered = case.has("cluster") or {"CR1", "wide"} <= case.words
    if np.ptp(y) == 0 or problem.decay is not None or (case.has("absorb") and clustered):
        return  # No plain fit has the same tests.
    dummies = np.delete(D, [0, 3][: 1 + (D.shape[1] > 3)], 1) if case.has("absorb") else D[:, :0]
    plain = rx.fit(
        np.c_[X[:, kept], dummies],
        y - X @ prior,
        alpha,
        sample_weight=w,
        penalty_factor=np.r_[factor[kept], np.zeros(dummies.shape[1])],
        fit_intercept=bool(D.size),
        **errors,
        **rows,
    )
    try:
        ends = plain.confidence_intervals(method=method)[: kept.sum()] + prior[kept, None]
    except UnsupportedError:
        with pytest.raises(UnsupportedError):
            result.confidence_intervals(method=method)
        return
    found = result.confidence_intervals(method=method)
    assert np.isnan(found[~kept]).all()
    if not bounds:
        close(found[kept], ends, 1e-4)
    if not prior.any():
        close(
            result.p_values(method=method)[kept],
            plain.p_values(method=method)[: kept.sum()],
            1e-4,
            1,
        )
    assert "x0" in str(result.summary(method=method))
    if method not in ("posterior", "textbook"):
        own, plains = (np.eye(x.n_features)[:3] for x in (result, plain))
        expected = plain.wald_test(plains, method=method).p_value
        close(result.wald_test(own, prior[:3], method=method).p_value, expected, 1e-4, 1)
    if not case.has("absorb", "bounds"):
        new = X[:4] + X[4:8] - X[8:12]
        for kind in ("mean", "observation"):
            ends = plain.predict_interval(new[:, kept], kind=kind, method=method)
            found = result.predict_interval(new, kind=kind, method=method)
            close(found, ends + (new @ prior)[:, None], 1e-4)


def check(case, result, alphas):
    result = result.to_backend("numpy")
    for j in case.targets:
        for each in (check_fit, check_tests):
            each(case, result.target(j), case.dense(j), alphas[j])
    if case.has("empty target"):
        assert np.isnan(result.coefficients[0]).all()


@given(FITS)
def test_fits(draw):
    case = Case(*draw)
    alpha = np.array([2.0, 30.0 if case.has("per target") else 2.0])[: case.k]
    alpha = alpha * (not case.has("alpha 0"))
    given = alpha if case.has("per target") else alpha[0]
    with case.running(), refusals(case, REFUSED):
        if case.has("partial_fit", "formula"):
            result = run(case, None, rx.Ridge, alpha=given).result_
        elif case.has("path"):
            result = run(case, rx.path, None, alphas=np.array([given + 5, given]))[1]
        else:
            result = run(case, rx.fit, None, alpha=given)
        check(case, result, alpha)


def folds_of(case):
    n = len(case.X)
    if case.has("groups"):
        return [np.flatnonzero(case.labels == label) for label in np.unique(case.labels)]
    return np.array_split(np.arange(n), n if case.has("loo") else 3)


def held_out(case, problem, alpha):
    """The score of the case's criterion, and each row's prediction by the fit without it."""
    if case.has("gcv", "reml"):
        return getattr(problem.fit(alpha), case.one(CRITERIA)), None
    problem, w = problem.scaled() if case.has("loo") else problem, problem.w
    folds, predictions = [rows for rows in folds_of(case) if w[rows].any()], np.zeros(len(w))
    for rows in folds:
        predictions[rows] = problem.on(np.delete(np.arange(len(w)), rows)).fit(alpha).fitted[rows]
    squares = (problem.y - predictions) ** 2
    parts = [slice(None)] if case.has("loo") else folds
    score = np.mean([np.average(squares[rows], weights=w[rows]) for rows in parts])
    return score, np.where(w > 0, predictions, np.nan)


@given(SELECTIONS)
def test_selections(draw):
    case, grid = Case(*draw), np.array([0.5, 20.0])
    own = {"cv": {"folds": 3, "groups": "loo"}.get(case.one(CRITERIA), case.one(CRITERIA))}
    own |= {"alphas": grid, "alpha_per_target": case.has("per target")}
    own |= {"keep_predictions": True} if case.has("keep_predictions") else {}
    bands = np.arange(case.X.shape[1]) // 2 % 2
    own |= {"bands": np.array(["z", "a"])[bands], "n_candidates": 4} if case.has("bands") else {}
    rows = {"groups": case.labels} if case.has("groups") else {}
    with case.running(), refusals(case, REFUSED):
        found = run(case, rx.select, rx.RidgeCV, rows, **own)
        found = getattr(found, "selection_", found).to_backend("numpy")
        alphas = np.broadcast_to(found.alpha, case.k)
        for j in case.targets:
            problem, alpha = case.dense(j), alphas[j]
            if case.has("bands"):
                chosen = np.broadcast_to(found.band_alphas, (case.k, 2))[j, bands]
                factor = problem.factor * np.where(problem.factor == 0, 1, chosen)
                problem, alpha = problem._replace(factor=factor), 1.0
                if chosen.min() < 1e-4:
                    continue  # The dense algebra has too few digits.
            elif np.ptp(problem.y) > 0:
                scores = np.array([held_out(case, problem, x)[0] for x in grid])
                found_scores = found.scores.reshape(2, -1)[:, j]
                shift = (found_scores[0] - scores[0]) * case.has("reml")
                close(found_scores - shift, scores)
                assert not case.has("per target") or alpha == grid[np.argmin(scores)]
            if case.has("keep_predictions"):
                close(
                    found.predictions.reshape(-1, case.k)[:, j], held_out(case, problem, alpha)[1]
                )
            check_fit(case, found.best.target(j), problem, alpha)
            if not case.has("bands"):
                check_tests(case, found.best.target(j), problem, alpha)


@pytest.mark.full
@pytest.mark.parametrize(("test", "cases"), [(test_fits, FITS), (test_selections, SELECTIONS)])
@settings(max_examples=4)
@given(st.data())
def test_on_jax(test, cases, data):
    test.hypothesis.inner_test(on_jax(data.draw(cases)))


@pytest.mark.parametrize(
    "chosen",
    [
        {"sparse", "excluded", "wide", "file", "classic", "auto"},
        {"absorb", "bounds", "HC3", "targets", "file", "auto"},
        {"moments", "error_cov", "auto"},
        {"constant", "standardize", "wide", "classic", "posterior"},
    ],
)
def test_rare_combinations(chosen):
    test_fits.hypothesis.inner_test((0, chosen | {"numpy"}))
