"""Fixed effects against dummy columns, refits and pyfixest."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from panels import dummies, jackknife, less_effects, panel, refit, with_dummies

import ridge_xp as rx

ALPHAS = [0.0, 3.0, 200.0]


def close(actual, expected, tolerance=1e-8):
    expected = np.asarray(expected)
    size = np.max(np.abs(expected), initial=0, where=np.isfinite(expected))
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * size)


def weights(n=90):
    return np.random.default_rng(1).uniform(0.2, 3, n) * (np.arange(n) % 17 > 0)


@pytest.mark.parametrize("sizes", [(12,), (5, 12), (12, 5, 4)])
def test_a_path_equals_that_with_dummies(xp, sizes):
    (X, y, sets), w = panel(sizes, k=2), weights()
    fit = rx.path(xp(X), xp(y), ALPHAS, absorb=sets, sample_weight=xp(w), keep_residuals=True)
    other = with_dummies(rx.path, X, y, sets, ALPHAS, sample_weight=w, keep_residuals=True)
    xp.close(fit.coefficients, other.coefficients[..., :4])
    xp.close(fit.standard_errors(), other.standard_errors()[..., :4])
    xp.close(fit.t_statistics(), other.t_statistics()[..., :4])
    for name in ("edf", "df_residual", "mse", "r_squared", "r_squared_adj", "residuals"):
        xp.close(getattr(fit, name), getattr(other, name))
    Z, new = np.hstack([X + 1, dummies(sets)]), xp(X + 1)
    xp.close(fit.predict(new, absorb=sets), other.predict(Z))
    xp.close(fit[1].target(1).predict(new, absorb=sets), other.predict(Z)[1, :, 1])
    for score in ("r2", "correlation"):
        found = fit.score_targets(new, xp(y), score, sample_weight=xp(w), absorb=sets)
        xp.close(found, other.score_targets(Z, y, score, sample_weight=w))


@pytest.mark.parametrize("solver", ["auto", "cholesky", "svd", "cg"])
@pytest.mark.parametrize("standardize", [False, True])
def test_solvers_and_penalties(solver, standardize):
    X, y, sets = panel()
    options = {"penalty_factor": [1, 0, 5, 2], "standardize": standardize}
    fit = rx.fit(X, y, 30, absorb=sets, solver=solver, fit_intercept=False, **options)
    other = with_dummies(rx.fit, X, y, sets, 30, **options)
    close(fit.coefficients, other.coefficients[:4])
    close(fit.r_squared, other.r_squared)
    within = less_effects(y[:, None], dummies(sets), np.ones(90))
    close(fit.r_squared_within, 1 - np.sum(other.residuals**2) / np.sum(within**2))
    assert fit.intercept == 0


COVARIANCES = [
    *({"cov_type": name} for name in ("HC0", "HC1", "HC2", "HC3")),
    {"cov_type": "HAC", "max_lag": 3},
    {"cov_type": "HAC", "max_lag": 2, "time": np.arange(90) % 15},
    {"cov_type": "HAC"},
    {"cov_type": "CR1", "clusters": np.arange(90) % 11},
    {"cov_type": "cluster", "clusters": np.arange(90) % 11},
    {"cov_type": "cluster", "clusters": [np.arange(90) % 11, np.arange(90) % 7]},
    {"error_cov": (0.5 ** abs(np.arange(90) - np.arange(90)[:, None])).tolist()},
]


@pytest.mark.parametrize("options", COVARIANCES)
def test_covariances_equal_those_with_dummies(xp64, options):
    (X, y, sets), w = panel(k=2), weights()
    fit = rx.fit(xp64(X), xp64(y), 9, absorb=sets, sample_weight=xp64(w), **options)
    other = with_dummies(rx.fit, X, y, sets, 9, sample_weight=w, **options)
    xp64.close(fit.standard_errors(), other.standard_errors()[:, :4])
    xp64.close(fit.confidence_intervals(), other.confidence_intervals()[:, :4])


@pytest.mark.parametrize("sizes", [(12,), (12, 5), (12, 5, 4)])
@pytest.mark.parametrize("way", ["first", "last", "three", "rows"])
def test_the_jackknife_equals_refits(sizes, way):
    (X, y, sets), w = panel(sizes), weights()
    clusters = {"first": sets[0], "last": sets[-1], "three": np.arange(90) % 3}.get(way, np.r_[:90])
    fit = rx.path(X, y, [0, 9], absorb=sets, sample_weight=w, cov_type="cluster", clusters=clusters)
    close(fit.covariance_matrix(), [jackknife(X, y, sets, a, w, clusters) for a in (0, 9)])


def test_one_treated_firm_has_no_test():
    firm, year = np.divmod(np.arange(240), 6)
    X, y, _ = panel(n=240, p=2)
    X[:, 0] = (firm == 3) & (year >= 3)
    for sets in ([firm], [firm, year]):
        fit = rx.fit(X, y, 2, absorb=sets, cov_type="cluster", clusters=firm)
        assert np.isnan(fit.p_values()).tolist() == [True, False]
        close(fit.covariance_matrix(), jackknife(X, y, sets, 2, np.ones(240), firm))


def messy(disconnected=False):
    """Unequal firms within industries, with singletons that expose further ones."""
    rng = np.random.default_rng(3)
    firm = np.concatenate([rng.integers(0, 40, 300), [50, 51, 52, 52, 53]])
    year = np.concatenate([rng.integers(0, 6, 300), [0, 1, 2, 99, 3]])
    year = year + 10 * (firm % 2) * disconnected
    data = pd.DataFrame(rng.normal(size=(305, 3)), columns=["x", "z", "y"])
    data = data.assign(firm=firm, year=year, industry=firm // 4, other=np.arange(305) % 13)
    return data.assign(y=data.y + data.x + np.sin(firm), w=rng.uniform(0.5, 2, 305))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("weighted", [False, True])
def test_least_squares_matches_pyfixest(weighted):
    pf = pytest.importorskip("pyfixest")
    weight = "w" if weighted else None
    for effects, disconnected in (("firm", False), ("firm + year", False), ("firm + year", True)):
        data, formula = messy(disconnected), f"y ~ x + z | {effects}"
        peer = pf.feols(formula, data, weights=weight)
        # pyfixest counts one effect too many for each further component.
        cases = [] if disconnected else [("iid", {}), ("hetero", {"cov_type": "HC1"})]
        for name in ("firm", "industry", "other")[: 3 - disconnected]:
            cases.append(({"CRV1": name}, {"cov_type": "CR1", "clusters": name}))
        for vcov, options in cases:
            fit = rx.Ridge.from_formula(formula, data, alpha=0, sample_weight=weight, **options)
            close(fit.coef_, peer.coef(), 1e-6)
            if not (disconnected and "year" in effects):
                peer.vcov(vcov)
                close(fit.standard_errors(), peer.se(), 1e-6)
                close(fit.confidence_intervals(), peer.confint(), 1e-6)


@pytest.mark.parametrize("cv", ["gcv", "reml", "loo", 4])
def test_selection_equals_that_with_dummies(xp64, cv):
    (X, y, sets), w, alphas = panel(k=2), weights(), [1e-2, 0.3, 3.0, 1e3]
    options = {"cv": cv, "standardize": True, "keep_predictions": cv in ("loo", 4)}
    options |= {"scoring": "r2"} if cv in ("loo", 4) else {}
    found = rx.select(xp64(X), xp64(y), [0, *alphas], absorb=sets, sample_weight=xp64(w), **options)
    other = with_dummies(rx.select, X, y, sets, [0, *alphas], sample_weight=w, **options)
    scores, expected = xp64.host(found.scores)[1:], other.scores[1:]
    # The restricted likelihood is defined up to a constant.
    close(scores - (cv == "reml") * (scores - expected)[0], expected)
    xp64.close(found.best.coefficients, other.best.coefficients[:, :4])
    if options["keep_predictions"]:
        xp64.close(found.predictions, other.predictions)


def held_out_errors(X, y, sets, alpha, w, test):
    """With the unseen levels' effects fitted to the held-out residuals."""
    errors, D = refit(X, y, sets, alpha, w * ~test)[1][test], dummies(sets)
    unseen = D[test][:, ~D[~test].any(axis=0)]
    return less_effects(errors[:, None], unseen, w[test])[:, 0]


@pytest.mark.filterwarnings("ignore::ridge_xp.GridEdgeWarning")
def test_unseen_levels_are_scored_after_demeaning():
    (X, y, sets), w = panel(), weights() + 0.1
    found = rx.select(X, y, ALPHAS, absorb=sets, groups=sets[0], cv="loo", sample_weight=w)
    for scores, label in zip(found.fold_scores.T, np.unique(sets[0]), strict=True):
        test = sets[0] == label
        errors = [held_out_errors(X, y, sets, alpha, w, test) for alpha in ALPHAS]
        close(scores, np.average(np.square(errors), 1, w[test]))
    sets[0][:3], sets[1][2:4] = [100, 101, 102], [200, 201]
    found = rx.select(X, y, ALPHAS, absorb=sets, keep_predictions=True)
    one = np.ones(90)
    errors = [
        [held_out_errors(X, y, sets, a, one, np.r_[:90] == i) for i in range(90)] for a in ALPHAS
    ]
    close(found.scores, np.mean(np.square(errors), axis=(1, 2)))
    assert np.isnan(found.predictions).tolist() == [True] * 4 + [False] * 86


@pytest.mark.filterwarnings("ignore::ridge_xp.GridEdgeWarning")
@pytest.mark.parametrize("scoring", ["correlation", "neg_mean_absolute_percentage_error"])
def test_folds_take_any_score_of_predictions(scoring):
    X, y, sets = panel()
    found = rx.select(X, y, ALPHAS, absorb=sets, cv=3, scoring=scoring)
    close(found.scores, with_dummies(rx.select, X, y, sets, ALPHAS, cv=3, scoring=scoring).scores)


@pytest.mark.parametrize("alpha", [0, 5])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_absorbed_columns_are_recognised(xp, alpha, dtype):
    X, y, sets = panel()
    absorbed = np.column_stack([1e3 + np.sin(sets[0]) + np.cos(sets[1]) / 3, np.full(90, 0.1)])
    dtype = dtype if xp.has_float64 else np.float32
    Z, y = xp(np.hstack([X, absorbed]), dtype), xp(y, dtype)
    fit, plain = (rx.fit(x, y, alpha, absorb=sets) for x in (Z, Z[:, :4]))
    assert xp.host(fit.coefficients)[4:].tolist() == [0, 0]
    assert np.isnan(xp.host(fit.p_values())[4:]).all()
    xp.close(fit.t_statistics()[:4], xp.host(plain.t_statistics()), 1e-5)


def test_columns_whose_difference_is_absorbed_have_no_test():
    X, y, sets = panel()
    X[:, 1] = X[:, 0] + 1e3 * np.sin(sets[0]) + np.cos(sets[1])
    fit, other = rx.fit(X, y, 0, absorb=sets), rx.fit(X[:, 1:], y, 0, absorb=sets)
    assert np.isnan(fit.p_values()).tolist() == [True, True, False, False]
    close(fit.coefficients, [*[other.coefficients[0] / 2] * 2, *other.coefficients[1:]])
    close(fit.df_residual, other.df_residual)


@pytest.mark.filterwarnings("ignore::ridge_xp.GridEdgeWarning")
@pytest.mark.parametrize("factor", [1, 0])
def test_rows_of_high_leverage(xp64, factor):
    """One row has a placeholder, and another a dummy of its own."""
    (X, y, sets), w = panel(k=2), weights()
    X[3, 0], X[:, 1] = 99_999_999, np.arange(90) == 5
    shared = {"penalty_factor": [1, factor, 1, 1], "alphas": [0.1, 10]}
    for options in ({"cov_type": "HC3"}, {"cov_type": "cluster", "clusters": sets[0]}):
        found = rx.select(xp64(X), xp64(y), absorb=sets, sample_weight=xp64(w), **shared | options)
        other = with_dummies(rx.select, X, y, sets, sample_weight=w, **shared | options)
        ratios = xp64.host(found.best.standard_errors()) / other.best.standard_errors()[:, :4]
        # Unpenalised, the dummy's slope has no one value without its cluster.
        arbitrary = [1] if factor == 0 and "clusters" in options else []
        close(np.delete(ratios, arbitrary, axis=1), 1, 1e-6)
        xp64.close(found.scores, other.scores, 1e-6)


def test_large_means_and_effects_cost_no_digits():
    X, y, sets = panel()
    X, y = np.round(X * 2**16) / 2**16, np.round(y * 2**16) / 2**16
    shift = 1e9 + 1e7 * sets[0] + 1e6 * sets[1]
    fit, plain = rx.fit(X + shift[:, None], y - shift, absorb=sets), rx.fit(X, y, absorb=sets)
    close(fit.coefficients, plain.coefficients, 1e-12)
    close(fit.residuals, plain.residuals, 1e-12)


@pytest.mark.filterwarnings("ignore::ridge_xp.GridEdgeWarning")
@pytest.mark.parametrize("p", [30, 60])
def test_wide_data(p):
    X, y, sets = panel((8, 4), n=40, p=p)
    fit, other = rx.path(X, y, ALPHAS, absorb=sets), with_dummies(rx.path, X, y, sets, ALPHAS)
    close(fit.coefficients, other.coefficients[:, :p])
    close(fit.edf, other.edf)
    close(fit.p_values(), other.p_values()[:, :p], 1e-5)
    close(
        rx.select(X, y, ALPHAS, absorb=sets).scores,
        with_dummies(rx.select, X, y, sets, ALPHAS).scores,
    )
    fit = rx.fit(X, y, 3, absorb=sets, cov_type="HC3")
    close(
        fit.standard_errors(),
        with_dummies(rx.fit, X, y, sets, 3, cov_type="HC3").standard_errors()[:p],
    )


@pytest.mark.parametrize("sizes", [(12, 5), (30, 28), (12, 5, 4)])
@pytest.mark.parametrize("limits", [(), ("MOST_SOLVED",), ("MOST_SOLVED", "BAND_WORK")])
def test_large_sets_take_other_routes_to_the_same_fit(xp64, monkeypatch, sizes, limits):
    (X, y, sets), w = panel(sizes, n=120), weights(120)
    # A chain, in which each level is linked to the next by one row.
    sets[0][:80], sets[1][:80] = 1000 + np.r_[:80] // 2, 1000 + (np.r_[:80] + 1) // 2
    for name in limits:
        monkeypatch.setattr(f"ridge_xp.core.effects.schur.{name}", 0)
    fit = rx.fit(xp64(X), xp64(y), absorb=sets, sample_weight=xp64(w))
    xp64.close(fit.coefficients, refit(X, y, sets, 1, w)[0])
    xp64.close(fit.edf, with_dummies(rx.fit, X, y, sets, sample_weight=w).edf)


def test_sources_and_blocks(small_blocks):
    X, y, sets = panel()
    X, options = np.round(X), {"absorb": sets, "cov_type": "HC3"}
    expected = rx.fit(X, y, **options).standard_errors()
    for other in (scipy.sparse.csr_array(X), X.astype(int), X.tolist(), pd.DataFrame(X)):
        close(rx.fit(other, y, **options).standard_errors(), expected)
    close(expected, with_dummies(rx.fit, X, y, sets, cov_type="HC3").standard_errors()[:4])


@settings(max_examples=40)
@given(st.integers(0, 2**32), st.lists(st.integers(1, 20), min_size=1, max_size=4))
def test_random_panels(seed, sizes):
    """With singletons, disconnected and repeated sets, outliers, and rows of weight 0 with NaN."""
    rng = np.random.default_rng(seed)
    n, side = 100, rng.integers(0, rng.integers(1, 4), 100)
    sets = [rng.geometric(1 / size, n) % 8 + 10 * side for size in sizes]
    sets[-1] = sets[0] // 2 if rng.random() < 0.2 else sets[-1]
    X, y = rng.integers(-2, 3, (n, 3)).astype(float), rng.standard_t(2, n)
    X[0, 0], w, alpha = 300, rng.choice([0, 0.1, 1, 1, 7], n), rng.choice([0, 0.5, 40])
    clusters = rng.integers(0, 9, n)
    options = {"absorb": sets, "sample_weight": w, "cov_type": "cluster", "clusters": clusters}
    fit = rx.fit(np.where(w[:, None] > 0, X, np.nan), y, alpha, **options)
    slopes, residuals = refit(X, y, sets, alpha, w)
    close(fit.coefficients, slopes)
    close(y - fit.residuals, np.where(w > 0, y - residuals, np.nan))
    close(fit.edf, with_dummies(rx.fit, X, y, sets, alpha, sample_weight=w).edf)
    # At α = 0, a slope that rests on one cluster has no one value without it.
    if fit.df_residual > 0 and (alpha > 0 or not np.isnan(fit.p_values()).any()):
        close(fit.covariance_matrix(), jackknife(X, y, sets, alpha, w, clusters), 1e-6)
    used = [labels[w > 0] for labels in sets]
    close(fit.predict(X[w > 0], absorb=used), (y - residuals)[w > 0])


def test_gradients_equal_those_with_dummies():
    torch = pytest.importorskip("torch")
    (X, y, sets), w = panel(), torch.asarray(weights())
    X, y, alpha = inputs = [torch.tensor(x, requires_grad=True) for x in (X, y, np.array(3.0))]
    factor = [1] * 4 + [0] * 15
    Z = torch.hstack([X, torch.asarray(np.delete(dummies(sets), [0, 12], 1))])

    def gradients(X, labels, **options):
        options |= labels | {"sample_weight": w}
        fit = rx.fit(X, y, alpha, cov_type="HC3", **options)
        total = fit.standard_errors()[:4].sum() + (fit.predict(X, **labels) ** 2).sum()
        total = total + fit.r_squared + rx.select(X, y, alpha[None], cv=3, **options).scores[0]
        return torch.autograd.grad(total, inputs)

    found, expected = gradients(X, {"absorb": sets}), gradients(Z, {}, penalty_factor=factor)
    for ours, theirs in zip(found, expected, strict=True):
        close(ours, theirs)
    fit = rx.fit(X, y, absorb=sets, sample_weight=w.requires_grad_())
    with pytest.raises(NotImplementedError, match="no gradient by sample_weight"):
        fit.coefficients.sum().backward()


def test_host_data_through_another_backend():
    pytest.importorskip("torch")
    (X, y, sets), w = panel(), weights()
    options = {"absorb": sets, "sample_weight": w, "cv": 3, "cov_type": "HAC"}
    fit, other = (rx.select(X, y, backend=name, **options).best for name in ("torch", None))
    close(fit.standard_errors(), other.standard_errors(), 1e-6)
    close(fit.predict(X, absorb=sets), other.predict(X, absorb=sets), 1e-6)


@pytest.mark.full
def test_jax_traces_the_fit():
    jax = pytest.importorskip("jax")
    (X, y, sets), w = panel(), weights()

    def answers(X, y, w=w):
        fit = rx.fit(X, y, 3.0, absorb=sets, sample_weight=w, cov_type="CR1", clusters=sets[0])
        return fit.standard_errors(), fit.predict(X, absorb=sets)

    with jax.enable_x64():
        for found, expected in zip(jax.jit(answers)(X, y), answers(X, y), strict=True):
            close(found, expected)
        with pytest.raises(TypeError, match="sample_weight is traced"):
            jax.jit(answers)(X, y, w)


def test_leverages_are_refused_beyond_the_limit():
    X, y, sets = panel((5200, 5100), n=20_000, p=1)
    for call, options in (
        (rx.select, {"cv": "loo"}),
        (rx.fit, {"cov_type": "HC3"}),
        (rx.fit, {"cov_type": "cluster", "clusters": sets[0]}),
    ):
        with pytest.raises(ValueError, match="allows 5,000 levels"):
            call(X, y, absorb=sets, **options)
