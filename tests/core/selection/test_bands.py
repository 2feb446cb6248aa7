"""Banded ridge, against the dense definition of REML and against refits."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, optimize, sparse
from sklearn.base import clone

import ridge_xp as rx

pytestmark = pytest.mark.filterwarnings("ignore::ridge_xp.GridEdgeWarning")
SLOW = [pytest.param(name, marks=pytest.mark.full) for name in ("jax32", "jax64")]
GPU = [pytest.param(name, marks=pytest.mark.gpu) for name in ("cupy", "torch-gpu")]
on_backends = pytest.mark.parametrize(
    "xp", ["numpy", "strict", "torch", *SLOW, *GPU], indirect=True
)


def sample(n, p, sizes=((1.0, 0.3, 0.0),), seed=0):
    """Correlated columns in three interleaved bands, and a target for each row of `sizes`."""
    rng, bands = np.random.default_rng(seed), np.arange(p) % 3
    X = rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1)) + 2
    coef = rng.normal(size=(len(sizes), p)) * np.array(sizes)[:, bands] * (12 / p) ** 0.5
    return X, X @ coef.T + rng.normal(size=(n, len(sizes))), bands


def dense_reml(X, Y, penalties, weight=None):
    """The mean score of the targets, given each column's penalty, from the rows' covariance."""
    root = np.ones((len(X), 1)) if weight is None else weight[:, None] ** 0.5
    fixed = root * np.column_stack([np.ones(len(X)), X[:, penalties == 0]])
    contrasts = linalg.null_space(fixed.T).T * root.T
    Z = contrasts @ X[:, penalties > 0] / penalties[penalties > 0] ** 0.5
    V, y, m = np.eye(len(Z)) + Z @ Z.T, contrasts @ Y, len(Z)
    noise = np.sum(y * np.linalg.solve(V, y), axis=0) / m
    logs = np.linalg.slogdet(V)[1] + np.linalg.slogdet(fixed.T @ fixed)[1] - 2 * np.log(root).sum()
    return np.mean(m * (1 + np.log(2 * np.pi * noise)) + logs) / 2


def brute_force(score, starts=((0, 0, 0), (5, 5, 5))):
    def bounded(logs):
        return score(np.exp(np.clip(logs, -12, 25)))

    return min(optimize.minimize(bounded, start).fun for start in starts)


def solve(X, y, penalties, weight=None):
    """The intercept and the slopes, from the normal equations."""
    on, weight = np.isfinite([0, *penalties]), np.ones(len(X)) if weight is None else weight
    Z, found = np.column_stack([np.ones(len(X)), X])[:, on], np.zeros(len(on))
    system = Z.T * weight @ Z + np.diag(np.array([0, *penalties])[on])
    found[on] = np.linalg.solve(system, Z.T * weight @ y)
    return found


def held_out(X, y, penalties, folds):
    predicted = np.empty(len(y))
    for test in np.array_split(np.arange(len(y)), folds):
        coef = solve(np.delete(X, test, 0), np.delete(y, test), penalties)
        predicted[test] = coef[0] + X[test] @ coef[1:]
    return predicted


@pytest.mark.parametrize(("n", "p"), [(60, 12), (30, 45)])
@on_backends
def test_reml_reaches_the_optimum(xp, n, p):
    (X, Y, bands), rng = sample(n, p), np.random.default_rng(1)
    weight, factor = rng.uniform(0.5, 2, n), np.array([0, *rng.uniform(0.5, 2, p - 1)])
    options = {"sample_weight": xp(weight), "penalty_factor": factor, "n_candidates": 4}
    found = rx.select(xp(X), xp(Y[:, 0]), bands=bands, **options)

    def penalties(alphas):
        return np.where(factor > 0, alphas[bands], 0) * factor

    chosen = penalties(xp.host(found.band_alphas).astype(float))
    reached = dense_reml(X, Y, chosen, weight)
    lowest = brute_force(lambda alphas: dense_reml(X, Y, penalties(alphas), weight))
    assert reached < lowest + (1e-7 if xp.has_float64 else 1e-2)
    assert xp.host(found.scores).min() == pytest.approx(reached, rel=xp.tolerance)
    xp.close(found.best.coefficients, solve(X, Y[:, 0], chosen, weight)[1:])


@settings(max_examples=10)
@given(st.integers(0, 10**6), st.sampled_from([(25, 6), (14, 12), (12, 21)]), st.integers(1, 3))
def test_shared_optimum_on_dirty_data(seed, shape, k):
    rng = np.random.default_rng(seed)
    X, Y, bands = sample(*shape, rng.choice([0, 0.3, 2], (k, 3)), seed)
    X = np.round(X) * np.array([1, 1e3, 1e-3])[bands]
    X[:, 3], X[:, 4], Y[0] = X[:, 0], 7, Y[0] + 6
    found, units = rx.select(X, Y, bands=bands), np.array([1, 1e6, 1e-6])
    lowest = brute_force(lambda alphas: dense_reml(X, Y, (alphas * units)[bands]))
    assert found.scores.mean(axis=1).min() < lowest + 1e-4
    assert np.all(found.band_alphas == found.band_alphas[0])


SIZES = [(1, 0, 0), (0, 1, 0), (0, 0.5, 1), (1, 0, 0), (0, 0, 0)]


@pytest.mark.parametrize(("n", "p"), [(50, 9), (24, 36)])
@pytest.mark.parametrize(("cv", "folds"), [("reml", 0), (4, 4), ("loo", None)])
@on_backends
def test_each_target_has_its_own(xp64, n, p, cv, folds):
    X, Y, bands = sample(n, p, SIZES)
    options = {"alpha_per_target": True, "n_candidates": 4, "keep_predictions": folds != 0}
    found = rx.select(xp64(X), xp64(Y), [0.1, 3, 30, 1e3], cv=cv, bands=bands, **options)
    penalties, scores = xp64.host(found.band_alphas)[:, bands], xp64.host(found.scores).min(axis=0)
    coef = np.array([solve(X, y, own) for y, own in zip(Y.T, penalties, strict=True)])
    xp64.close(found.best.coefficients, coef[:, 1:])
    xp64.close(found.best.residuals, Y - coef[:, 0] - X @ coef[:, 1:].T)
    assert np.all(xp64.host(found.best.coefficients)[np.isinf(penalties)] == 0)
    assert (
        len(np.unique(np.round(np.log(penalties / penalties.min(axis=1)[:, None]), 6), axis=0)) > 1
    )
    if folds == 0:
        expected = [dense_reml(X, Y[:, [j]], penalties[j]) for j in range(5)]
    else:
        predicted = np.array([held_out(X, Y[:, j], penalties[j], folds or n) for j in range(5)]).T
        xp64.close(found.predictions, predicted)
        parts = np.array_split((Y - predicted) ** 2, folds or n)
        expected = np.mean([part.mean(axis=0) for part in parts], axis=0)
    np.testing.assert_allclose(scores, expected, rtol=1e-8)


@pytest.mark.parametrize("p", [9, 60])
@pytest.mark.parametrize("alphas", [None, [0], [0, 30]])
def test_the_ends_of_the_grid(p, alphas):
    """An alpha of 0 keeps a band off, and the default grid can switch off every band."""
    X, Y, bands = sample(48, p, [*SIZES, *[(0, 0, 0)] * 4])
    Y[:, 3] = X[:, bands == 0].sum(axis=1)
    options = {"alpha_per_target": True, "keep_predictions": True, "n_candidates": 8}
    found = rx.select(X, Y, alphas, bands=bands, **options)
    assert np.isinf(found.band_alphas[3]).any()
    assert alphas or np.isinf(found.band_alphas).all(axis=1).any()
    for j, own in enumerate(found.band_alphas[:, bands]):
        if np.sum(own == 0) < 38:  # Or else least squares has many solutions.
            expected = solve(X, Y[:, j], own)[1:]
            np.testing.assert_allclose(found.best.coefficients[j], expected, atol=1e-9)
            np.testing.assert_allclose(found.predictions[:, j], held_out(X, Y[:, j], own, 5))


def test_few_targets_each_reach_their_optimum():
    X, Y, bands = sample(60, 12, SIZES)
    together = rx.select(X, Y, bands=bands, alpha_per_target=True)
    apart = [rx.select(X, y, bands=bands).scores.min() for y in Y.T]
    np.testing.assert_allclose(together.scores.min(axis=0), apart, atol=1e-6)


@pytest.mark.parametrize("cv", [5, "gcv"])
def test_other_criteria_come_near_their_optimum(cv):
    X, Y, bands = sample(60, 18)
    y, found = Y[:, 0], rx.select(X, Y[:, 0], bands=bands, cv=cv)

    def score(alphas):
        if cv == 5:
            return np.mean((y - held_out(X, y, alphas[bands], 5)) ** 2)
        Z = np.column_stack([np.ones(60), X])
        rest = np.eye(60) - Z @ np.linalg.solve(Z.T @ Z + np.diag([0, *alphas[bands]]), Z.T)
        return 60 * np.sum((rest @ y) ** 2) / np.trace(rest) ** 2

    assert found.scores.min() == pytest.approx(score(np.minimum(found.band_alphas, 1e16)))
    assert found.scores.min() < 1.005 * brute_force(score)


def test_a_weak_band_beside_a_very_strong_one():
    X, Y, bands = sample(300, 30)
    found = rx.select(X, Y[:, 0] + 1e6 * X[:, bands == 0].sum(axis=1), bands=bands)
    free = rx.select(X, Y[:, 0], bands=bands, penalty_factor=1 * (bands > 0))
    np.testing.assert_allclose(found.band_alphas[1:], free.band_alphas[1:], rtol=1e-2)


def test_many_targets_come_near_the_true_penalties():
    """Nine of twelve bands are useless, which candidates drawn blindly would seldom match."""
    rng, bands = np.random.default_rng(0), np.arange(48) % 12
    X, sizes = rng.normal(size=(150, 48)), rng.dirichlet([1] * 3 + [1e-3] * 9, 60)[:, bands]
    coef = rng.normal(size=sizes.shape) * (sizes / 4) ** 0.5
    Y = X @ coef.T + rng.normal(size=(150, 60))
    found = rx.select(X, Y, bands=bands, alpha_per_target=True).best.coefficients
    knowing = [solve(X, y, 4 / (own + 1e-9))[1:] for y, own in zip(Y.T, sizes, strict=True)]
    assert np.sum((found - coef) ** 2) < 1.6 * np.sum((knowing - coef) ** 2)


def test_one_band_is_ordinary_ridge():
    X, Y, _ = sample(40, 6)
    found, plain = (
        rx.select(X, Y, [1, 5, 25], bands=["all"] * 6),
        rx.select(X, Y, [1, 5, 25], cv="reml"),
    )
    np.testing.assert_allclose(found.scores, plain.scores)
    np.testing.assert_allclose(found.band_alphas, [[plain.alpha]])
    for own, expected in zip(found.variance_components, plain.variance_components, strict=True):
        np.testing.assert_allclose(own.ravel(), expected)


def test_variance_components():
    X, Y, bands = sample(80, 15, SIZES[:3])
    found = rx.select(X, Y, bands=bands, alpha_per_target=True)
    noise, coefficient, share = found.variance_components
    centred = X - X.mean(axis=0)
    for j, y in enumerate((Y - Y.mean(axis=0)).T):
        V = np.eye(80) + centred / found.band_alphas[j, bands] @ centred.T
        assert noise[j] == pytest.approx(y @ np.linalg.solve(V, y) / 79)
    np.testing.assert_allclose(coefficient, noise[:, None] / found.band_alphas)
    explained = coefficient * np.bincount(bands, X.var(axis=0, ddof=1))
    np.testing.assert_allclose(share, explained / (noise + explained.sum(axis=1))[:, None])


@pytest.mark.parametrize("options", [{}, {"cov_type": "HC3"}, {"sigma2": [1, 2, 3, 4, 5]}])
def test_switching_off_leaves_the_tests_as_they_were(options):
    X, Y, bands = sample(50, 9, SIZES)
    found = rx.select(X, Y, bands=bands, alpha_per_target=True, **options)
    assert np.isinf(found.band_alphas).any()
    expected = rx.fit(X, Y, 0, **options).confidence_intervals()
    np.testing.assert_allclose(found.best.confidence_intervals(), expected, atol=1e-8)
    for j, alphas in enumerate(found.band_alphas):
        own = options | ({"sigma2": j + 1} if "sigma2" in options else {})
        fit = rx.fit(X, Y[:, j], penalty_factor=alphas[bands], **own)
        np.testing.assert_allclose(
            found.best.standard_errors()[j], fit.standard_errors(), atol=1e-9
        )
        assert found.best.edf[j] == pytest.approx(fit.edf)
        assert np.all(found.best.standard_errors()[j, np.isinf(alphas[bands])] == 0)


@pytest.mark.parametrize("factor", [1e13, 1e17])
@on_backends
def test_negligible_columns_keep_their_own_digits(xp64, factor):
    X, Y, bands = sample(40, 12)
    X[:, 5], penalties = 3, np.where(bands == 1, factor, np.arange(12.0))
    fit = rx.fit(xp64(X), xp64(Y[:, 0]), 2, penalty_factor=penalties, solver="svd")
    varies = np.arange(12) != 5
    expected = solve(X[:, varies], Y[:, 0], 2 * penalties[varies])[1:]
    np.testing.assert_allclose(xp64.host(fit.coefficients)[varies], expected, rtol=1e-9)
    least_squares = rx.fit(X, Y[:, 0], 0).t_statistics()
    np.testing.assert_allclose(xp64.host(fit.t_statistics())[varies], least_squares[varies])


def test_wide_inference_is_that_of_a_huge_penalty():
    X, Y, bands = sample(30, 60, [(1, 0, 1)], 3)
    found = rx.select(X, Y[:, 0], bands=bands)
    assert np.isinf(found.band_alphas[1])
    fit = rx.fit(X, Y[:, 0], penalty_factor=np.minimum(found.band_alphas, 1e12)[bands])
    np.testing.assert_allclose(found.best.p_values(), fit.p_values(), rtol=1e-5)
    np.testing.assert_allclose(found.best.predict_interval(X), fit.predict_interval(X), rtol=1e-3)


@pytest.mark.parametrize("cv", ["reml", 3])
def test_degenerate_targets_and_bands(cv):
    X, Y, bands = sample(40, 9)
    X[:, bands == 1] = 4
    exact = X[:, bands == 0] @ [1, 2, 3]
    found = rx.select(X, np.c_[Y, exact, 0 * exact + 5], bands=bands, cv=cv, alpha_per_target=True)
    assert np.isinf(found.band_alphas[:, 1]).all()
    np.testing.assert_allclose(found.best.predict(X)[:, 1:], np.c_[exact, 0 * exact + 5], atol=1e-6)
    nothing = rx.select(0 * X, Y, bands=bands, cv=cv)
    np.testing.assert_allclose(nothing.best.predict(X), Y.mean())


@pytest.mark.parametrize("p", [9, 45])
@pytest.mark.parametrize("cv", ["reml", 3])
def test_sources_and_units_agree(p, cv):
    X, Y, bands = sample(36, p, SIZES[:3])
    options = {"bands": bands, "cv": cv, "alpha_per_target": True, "n_candidates": 2}
    expected = rx.select(X, Y, **options).best.predict(X)
    batches = [(X[:20], Y[:20]), (X[20:], Y[20:])]
    for found in (rx.select(batches, **options), rx.select(sparse.csr_array(X), Y, **options)):
        np.testing.assert_allclose(found.best.predict(X), expected, rtol=1e-6)
    scaled = X * np.array([1e4, 1, 1e-4])[bands]
    np.testing.assert_allclose(rx.select(scaled, Y, **options).best.predict(scaled), expected)


@pytest.mark.parametrize("cv", ["reml", "loo", 4])
def test_fixed_effects_are_unpenalised_dummies(cv):
    (X, Y, bands), firm = sample(48, 9, SIZES), np.arange(48) % 6
    Y, dummies = Y + firm[:, None], np.c_[X, np.eye(6)[firm][:, 1:]]
    options = {"alphas": [0.1, 3, 99], "cv": cv, "alpha_per_target": True, "n_candidates": 4}
    options |= {"cov_type": "HC1", "keep_predictions": cv != "reml"}
    found = rx.select(X, Y, bands=bands, absorb=firm, **options)
    factor = np.arange(14) < 9
    expected = rx.select(dummies, Y, bands=[*bands, *[0] * 5], penalty_factor=1 * factor, **options)
    np.testing.assert_allclose(found.band_alphas, expected.band_alphas)
    np.testing.assert_allclose(found.best.residuals, expected.best.residuals)
    np.testing.assert_allclose(found.best.p_values(), expected.best.p_values()[:, :9])
    predicted = found.best.target(2).predict(X, absorb=firm)
    np.testing.assert_allclose(predicted, expected.best.predict(dummies)[:, 2])
    if cv != "reml":
        np.testing.assert_allclose(found.predictions, expected.predictions)


@pytest.mark.parametrize("cov_type", ["HC2", "HC3"])
@pytest.mark.parametrize("per_target", [False, True])
def test_fixed_effects_with_a_row_of_high_leverage(cov_type, per_target):
    (X, Y, bands), firm = sample(48, 9, SIZES), np.arange(48) % 6
    X[3, 0] = 3e3
    options = {"alphas": [0.1, 3, 99], "cv": "reml", "n_candidates": 4, "cov_type": cov_type}
    options |= {"alpha_per_target": per_target}
    found = rx.select(X, Y, bands=bands, absorb=firm, **options).best
    dummies, factor = np.c_[X, np.eye(6)[firm][:, 1:]], 1 * (np.arange(14) < 9)
    expected = rx.select(dummies, Y, bands=[*bands, *[0] * 5], penalty_factor=factor, **options)
    np.testing.assert_allclose(found.p_values(), expected.best.p_values()[:, :9], rtol=1e-5)


def test_a_classifier_takes_bands():
    X, Y, bands = sample(80, 12, [(1, 0, 0)])
    labels = np.where(Y[:, 0] > np.median(Y), "high", "low")
    model = rx.RidgeClassifierCV(bands=bands).fit(X, labels)
    expected = rx.select(X, np.where(labels == "low", 1, -1), bands=bands).band_alphas
    np.testing.assert_allclose(model.band_alphas_.ravel(), expected)
    assert (
        model.set_params(alphas=[10], scoring="accuracy", n_candidates=3).fit(X, labels).best_score_
        > 0.7
    )


def test_default_criterion():
    X, Y, bands = sample(30, 6)
    groups, options = np.arange(30) // 10, {"bands": bands, "n_candidates": 2}
    assert "reml" in repr(rx.select(rx.moments(X, Y), **options))
    assert "3 folds" in repr(rx.select(X, Y, groups=groups, **options))
    assert "3 folds" in repr(rx.select([{"X": X, "y": Y, "groups": groups}], **options))
    assert "5 folds" in repr(rx.select(X, Y, scoring="neg_mean_absolute_error", **options))


def test_estimator_with_a_formula():
    X, Y, _ = sample(90, 3)
    data = pd.DataFrame(X, columns=list("abc")).assign(g=np.arange(90) % 5)
    data["y"] = Y[:, 0] + np.sin(data["g"])
    bands = {"levels": "C(g)", "numbers": slice(3)}
    model = rx.RidgeCV.from_formula("y ~ a + b + c + C(g)", data, bands=bands, standardize=True)
    factor = dict.fromkeys("abc", model.band_alphas_[1]) | {"C(g)": model.band_alphas_[0]}
    fit = rx.Ridge.from_formula(model.formula, data, penalty_factor=factor, standardize=True)
    np.testing.assert_allclose(model.coef_, fit.coef_)
    np.testing.assert_allclose(model.contributions(data), fit.contributions(data, bands))
    assert model.selection_.bands == ("levels", "numbers")
    assert "levels" in model.selection_.summary()
    with pytest.raises(ValueError, match=r"separates the levels of 'C\(g\)'"):
        clone(model).set_params(bands=[0, 0, 0, 0, 0, 1, 1, 1]).fit(data)


@pytest.mark.parametrize("p", [9, 45])
def test_copies_and_more_rows(p):
    X, Y, _ = sample(40, p, SIZES)
    bands = {name: slice(i, None, 3) for i, name in enumerate("uvw")}
    model = rx.RidgeCV(bands=bands, alpha_per_target=True, n_candidates=4).fit(X[:30], Y[:30])
    file = io.BytesIO()
    rx.save(model, file)
    file.seek(0)
    for twin in (rx.load(file), pickle.loads(pickle.dumps(model))):
        assert twin.bands == bands
        np.testing.assert_array_equal(twin.band_alphas_, model.band_alphas_)
        np.testing.assert_allclose(twin.contributions(X), model.contributions(X))
        np.testing.assert_allclose(twin.edf, model.edf)
    model.partial_fit(X[30:], Y[30:])
    np.testing.assert_allclose(model.band_alphas_, clone(model).fit(X, Y).band_alphas_)


def test_refusals():
    X, Y, bands = sample(20, 6, SIZES)
    for options, message in [
        ({"bands": [0, 1]}, r"bands has shape \(2,\) but X has 6 columns"),
        ({"n_candidates": 3}, "pass bands too"),
        ({"bands": bands, "n_candidates": 0}, "n_candidates is 0"),
        ({"bands": bands, "n_candidates": 10**9}, "from 1 to 10,000"),
        ({"bands": bands, "cv": "reml", "groups": np.arange(20) % 4}, "holds nothing out"),
        ({"bands": bands, "scoring": lambda model, X, y: 0.0}, "function of the model"),
        ({"bands": bands, "bounds": (0, None)}, "cannot be chosen under bounds"),
        ({"bands": bands, "prior_mean": 1}, "cannot be chosen with a prior_mean"),
    ]:
        with pytest.raises(ValueError, match=message):
            rx.select(X, Y, **options)
    with pytest.raises(ValueError, match="bands has shape"):
        rx.RidgeCV(bands=[0, 1]).partial_fit(X, Y)
    with pytest.raises(ValueError, match="would read the batches again"):
        rx.select([(X, Y)], bands=bands, alpha_per_target=True, cov_type="HC1")
    with pytest.raises(AttributeError, match="has no bands"):
        _ = rx.select(X, Y).band_alphas


def test_no_gradient():
    torch, (X, Y, bands) = pytest.importorskip("torch"), sample(20, 6)
    with pytest.raises(TypeError, match="cannot be traced or differentiated"):
        rx.select(torch.tensor(X, requires_grad=True), torch.tensor(Y), bands=bands)


def test_an_excluded_column_leaves_sparse_rows_sparse():
    rng, n, p = np.random.default_rng(0), 30, 100_000
    X = sparse.csr_array(
        (rng.normal(size=900), (np.arange(900) % n, rng.integers(0, 60, 900))), (n, p)
    )
    y, factor = rng.normal(size=n), np.where(np.arange(p) % 3, 1, np.inf)
    dense, kept = X[:, :60].toarray()[:, factor[:60] == 1], np.flatnonzero(factor[:60] == 1)
    found = rx.select(X, y, [1.0, 10.0], cv="reml", penalty_factor=factor)
    expected = rx.select(dense, y, [1.0, 10.0], cv="reml")
    np.testing.assert_allclose(found.scores, expected.scores)
    np.testing.assert_allclose(found.best.coefficients[kept], expected.best.coefficients)
    assert np.count_nonzero(found.best.coefficients) == len(kept)
    assert len(pickle.dumps(found)) < 8 * n * p / 2
