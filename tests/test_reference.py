"""Public data, against NIST's certified values and the answers of R packages."""

import numpy as np
import pytest
from oracle import coefficient_error

import ridge_xp as rx

MGCV = ["mgcv_diabetes", "mgcv_diabetes_unpenalised", "mgcv_hitters", "mgcv_hitters_weighted"]


def parameters(xp, result):
    slopes = xp.host(result.coefficients)
    return np.r_[xp.host(result.intercept), slopes] if result.fit_intercept else slopes


def same_covariance(actual, expected):
    scale = np.sqrt(np.diag(expected))
    np.testing.assert_allclose((actual - expected) / np.outer(scale, scale), 0, atol=1e-8)


@pytest.mark.parametrize("name", ["longley", "norris", "noint1", "wampler1", "pontius"])
def test_nist(xp64, reference, name):
    X, y, _, answers = reference(f"nist_{name}")
    result = rx.fit(xp64(X), xp64(y), 0, fit_intercept=answers["fit_intercept"])
    np.testing.assert_allclose(parameters(xp64, result), answers["coef"], rtol=1e-8)
    errors = xp64.host(result.standard_errors(answers["fit_intercept"]))
    exact_fit = answers["residual_sd"] == 0
    np.testing.assert_allclose(errors, answers["se"], rtol=1e-9, atol=1e-8 * exact_fit)
    sd = np.sqrt(xp64.host(result.mse))
    np.testing.assert_allclose(sd, answers["residual_sd"], rtol=1e-9, atol=1e-8 * exact_fit)
    if answers["fit_intercept"]:
        xp64.close(result.r_squared, answers["r_squared"])


def mgcv_problem(xp, reference, name):
    X, y, frame, answers = reference(name)
    options = {
        "sample_weight": xp(frame.get("weight")),
        "penalty_factor": answers["penalty_factor"],
    }
    return (xp(X), xp(y)), options, answers


@pytest.mark.parametrize("name", MGCV)
def test_mgcv_fits(xp64, reference, name):
    data, options, answers = mgcv_problem(xp64, reference, name)
    tolerance = max(1e-8, 2 * max(answers["checked_rel_error"].values()))
    path = rx.path(*data, [fit["alpha"] for fit in answers["fits"]], **options)
    for fit, member in zip(answers["fits"], path, strict=True):
        for result in (member, rx.fit(*data, fit["alpha"], **options)):
            np.testing.assert_allclose(parameters(xp64, result), fit["coef"], rtol=tolerance)
            xp64.close(result.edf, fit["edf"])
            xp64.close(result.df_residual, answers["n"] - fit["edf1"])
            # mgcv divides RSS by n − edf instead.
            ratio = (answers["n"] - fit["edf"]) / (answers["n"] - fit["edf1"])
            xp64.close(result.mse, fit["sig2"] * ratio)
            same_covariance(xp64.host(result.covariance_matrix(True)), np.array(fit["Ve"]) * ratio)
        leverage = member.leverage(data[0][:5, :])
        xp64.close(leverage, np.square(fit["predict_se"]) / fit["sig2"])
        xp64.close(member.predict(data[0][:5, :]), fit["predict_fit"])


@pytest.mark.parametrize("name", MGCV)
@pytest.mark.parametrize("criterion", ["gcv", "reml"])
def test_mgcv_selection_finds_the_lowest_minimum(xp64, reference, name, criterion):
    data, options, answers = mgcv_problem(xp64, reference, name)
    theirs = answers["selected"][criterion]
    xp64.close(
        rx.select(*data, [theirs["alpha"]], cv=criterion, **options).scores, [theirs["score"]]
    )
    lowest = min(theirs["local_minima"], key=lambda minimum: minimum["score"])
    selection = rx.select(*data, cv=criterion, **options)
    assert xp64.host(selection.scores).min() == pytest.approx(lowest["score"], rel=1e-5)
    xp64.close(selection.alpha, lowest["alpha"], 0.05)


def test_wide_gasoline(xp64, reference):
    X, y, _, answers = reference("wide_gasoline")
    for fit in answers["fits"]:
        selection = rx.select(xp64(X), xp64(y), [fit["alpha"]])
        xp64.close(selection.scores, [fit["exact_loo_mse"]])
        for result in (selection.best, rx.fit(xp64(X), xp64(y), fit["alpha"])):
            assert (
                coefficient_error(xp64.host(result.coefficients), fit["exact_coef"][1:], X) < 1e-8
            )
            xp64.close(result.edf, fit["edf"])


def test_lm_ridge(xp64, reference):
    X, y, _, answers = reference("lmridge_longley")
    for fit in answers["fits"]:
        for options in ({"standardize": True}, {"penalty_factor": answers["penalty_factor"]}):
            result = rx.fit(xp64(X), xp64(y), fit["alpha"], **options)
            np.testing.assert_allclose(parameters(xp64, result), fit["coef"], rtol=1e-8)


@pytest.mark.parametrize("name", ["petersen", "grunfeld"])
def test_sandwich(xp64, reference, name):
    X, y, frame, answers = reference(f"sandwich_{name}")
    cases = {name: {"cov_type": name} for name in ("HC0", "HC1", "HC2", "HC3")}
    cases["classical"] = {}
    cases["cluster"] = {"cov_type": "CR1", "clusters": frame["cluster"]}
    cases["newey_west"] = {"cov_type": "HAC", "max_lag": answers["newey_west_lag"]}
    for key, options in cases.items():
        result = rx.fit(xp64(X), xp64(y), 0, **options)
        same_covariance(xp64.host(result.covariance_matrix(True)), np.array(answers[key]))
