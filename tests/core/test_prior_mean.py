"""A prior mean m, against the plain fit of `y − X m`, whose coefficients are `b − m`."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import ridge_xp as rx

pytestmark = pytest.mark.filterwarnings("ignore::ridge_xp.GridEdgeWarning")


def sample(n, p):
    """X, two targets, weights, and a prior mean for each target."""
    rng = np.random.default_rng(n)
    X, mean = rng.normal(size=(n, p)) + 1, rng.normal(size=(2, p))
    Y = X @ (mean + 0.5 * rng.normal(size=p)).T + rng.normal(size=(n, 2))
    return X, Y, rng.uniform(0.5, 2, n), mean


def same(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize(("n", "p"), [(30, 4), (8, 12)])
@pytest.mark.parametrize("solver", ["cholesky", "svd", "cg"])
def test_the_normal_equations(xp, n, p, solver):
    X, Y, w, mean = sample(n, p)
    Z, F = np.c_[np.ones(n), X], np.diag(np.r_[0, np.ones(p)])
    expected = np.linalg.solve(Z.T * w @ Z + 2 * F, Z.T * w @ Y + 2 * F[:, 1:] @ mean.T).T
    fit = rx.fit(xp(X), xp(Y), 2.0, sample_weight=xp(w), prior_mean=xp(mean), solver=solver)
    xp.close(fit.coefficients, expected[:, 1:])
    xp.close(fit.residuals, Y - Z @ expected.T)
    xp.close(fit.r_squared, xp.host(fit.score_targets(xp(X), xp(Y), sample_weight=xp(w))))


@given(st.integers(0, 2**32), st.sampled_from([0.0, 1e-3, 1e3]), st.booleans())
def test_dirty_data(seed, alpha, standardize):
    rng = np.random.default_rng(seed)
    n, p = rng.integers(2, 12, 2)
    X, y, mean = rng.integers(-2, 3, (n, p)), rng.integers(-1, 2, n), rng.normal(size=p)
    X[:, rng.integers(p)], X[:, rng.integers(p)], X[-1] = X[:, 0], 1, X[0]
    options = {"penalty_factor": rng.integers(0, 3, p), "standardize": standardize}
    fit = rx.fit(X, y, alpha, prior_mean=mean, **options)
    same(fit.coefficients, rx.fit(X, y - X @ mean, alpha, **options).coefficients + mean)


@pytest.mark.parametrize(
    ("n", "p", "method"),
    [
        *((30, 4, name) for name in ("debiased", "textbook", "posterior", "mixed")),
        *((12, 20, name) for name in ("auto", "posterior", "mixed")),
    ],
)
def test_every_method(n, p, method):
    X, Y, w, mean = sample(n, p)
    options = {"sample_weight": w, "penalty_factor": np.arange(p) > 0}
    fit, file = rx.fit(X, Y, 3.0, prior_mean=mean, **options), io.BytesIO()
    plain = rx.fit(X, Y - X @ mean.T, 3.0, **options)
    shift, new, how = np.c_[[0, 0], mean], X[:3] + 1, {"method": method}
    rx.save(fit, file)
    for own in (fit, rx.load(io.BytesIO(file.getvalue()))):
        ends = plain.confidence_intervals(None, True, **how) + shift[..., None]
        same(own.confidence_intervals(None, True, **how), ends)
        ends = plain.predict_interval(new, **how) + (new @ mean.T)[..., None]
        same(own.predict_interval(new, **how), ends)
        same(own.covariance_matrix(True), plain.covariance_matrix(True))
        same([own.mse, own.edf], [plain.mse, plain.edf])
        same(own.bias(mean + 1, True), plain.bias(np.ones(p), True))
    if method not in ("textbook", "posterior"):
        for R in (np.eye(p + 1)[:3], np.eye(p + 1)[2:4]):
            test = plain.target(1).wald_test(R, 0.1 - R @ shift[1], **how)
            same(fit.wald_test(R, 0.1, **how).p_value[1], test.p_value)


def test_the_overall_test_is_still_of_zero_slopes():
    X, Y, _, mean = sample(30, 4)
    lines = [
        [line for line in str(rx.fit(X, Y, **x).summary()).splitlines() if "Overall" in line]
        for x in ({}, {"prior_mean": mean})
    ]
    figures = [[line.partition("Overall")[2].split() for line in own] for own in lines]
    assert figures[0] == figures[1] != []


@pytest.mark.parametrize(("n", "p"), [(30, 4), (12, 20)])
@pytest.mark.parametrize("cov_type", ["HC1", "HC2", "HC3", "cluster", "CR1", "HAC"])
def test_every_covariance(n, p, cov_type):
    X, Y, w, mean = sample(n, p)
    X[0, 1] += 500
    options = {"sample_weight": w, "cov_type": cov_type}
    options |= {"clusters": np.arange(n) % 5} if cov_type in ("cluster", "CR1") else {}
    fit = rx.fit(X, Y, 3.0, prior_mean=mean, **options)
    plain = rx.fit(X, Y - X @ mean.T, 3.0, **options)
    same(fit.covariance_matrix(True), plain.covariance_matrix(True))
    if n > p:
        same(fit.confidence_intervals(), plain.confidence_intervals() + mean[..., None])


@pytest.mark.parametrize(("n", "p"), [(30, 4), (12, 20)])
@pytest.mark.parametrize("cv", ["loo", "gcv", "reml", 3])
def test_every_criterion(n, p, cv):
    X, Y, w, mean = sample(n, p)
    options = {"cv": cv, "sample_weight": w, "keep_predictions": cv in ("loo", 3)}
    found = rx.select(X, Y, prior_mean=mean, alpha_per_target=True, **options)
    plain = rx.select(X, Y - X @ mean.T, alpha_per_target=True, **options)
    same(found.fold_scores, plain.fold_scores)
    same(found.best.coefficients, plain.best.coefficients + mean)
    if options["keep_predictions"]:
        same(found.predictions, plain.predictions + X @ mean.T)
    batches = [{"X": X, "y": Y, "sample_weight": w}]
    streamed = rx.select(lambda: iter(batches), alphas=found.alphas[::20], cv=cv, prior_mean=mean)
    same(streamed.scores, found.scores[::20])


@pytest.mark.parametrize(("n", "p"), [(20, 4), (8, 12)])
def test_scores_compare_with_y_itself(n, p):
    X, Y, _, mean = sample(n, p)
    y, mean, predicted, means = Y[:, 0], mean[0], np.zeros(n), (Y[:, 0].sum() - Y[:, 0]) / (n - 1)
    for i in range(n):
        predicted[i] = rx.fit(np.delete(X, i, 0), np.delete(y, i), prior_mean=mean).predict(X)[i]
    for scoring, expected in (
        ("r2", np.mean((y - predicted) ** 2) / y.var() - 1),
        ("correlation", -np.corrcoef(y, predicted - means)[0, 1]),
        ("neg_mean_absolute_error", np.mean(abs(y - predicted))),
    ):
        same(rx.select(X, y, [1.0], scoring=scoring, prior_mean=mean).scores, [expected])


def test_sparse_rows_and_partial_fit():
    X, Y, _, mean = sample(30, 4)
    expected = rx.fit(X, Y, prior_mean=mean)
    model = rx.Ridge(prior_mean=mean).fit(X[:9], Y[:9]).partial_fit(X[9:], Y[9:])
    for fit in (model, rx.fit(sparse.csr_array(X), Y, prior_mean=mean)):
        same(fit.coefficients, expected.coefficients)
        same(fit.standard_errors(), expected.standard_errors())
        same(fit.r_squared, expected.r_squared)


def test_names_and_levels():
    X, Y, _, _ = sample(30, 2)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "u": list("pqr") * 10, "y": Y[:, 0]})
    names = rx.Ridge.from_formula("y ~ a + b + u", frame).feature_names_in_
    prior = {"b": 2, names[2]: 3}
    fit = rx.Ridge.from_formula("y ~ a + b + u", frame, alpha=1e12, prior_mean=prior)
    same(fit.coef_, [0, 2, 2, -1, -1])
    for prior, message in (([1, 2, 3], "has shape"), (np.nan, "is NaN"), ({"z": 1}, "names")):
        with pytest.raises(ValueError, match=f"prior_mean {message}"):
            rx.fit(frame[["a", "b"]], frame.y, prior_mean=prior)
    with pytest.raises(ValueError, match="infinite penalty_factor"):
        rx.fit(X, Y, prior_mean=1, penalty_factor=[1, np.inf])
    fit = rx.fit(X, Y, prior_mean=[1, 0], penalty_factor=[1, np.inf])
    same(fit.coefficients[:, :1], rx.fit(X[:, :1], Y, prior_mean=1).coefficients)


@pytest.mark.parametrize(("n", "p"), [(20, 4), (8, 12)])
def test_gradients_in_torch(n, p):
    torch = pytest.importorskip("torch")

    def gradients(shifted):
        X, Y, w, mean = tensors = [torch.tensor(x, requires_grad=True) for x in sample(n, p)]
        data = {"y": Y - X @ mean.T} if shifted else {"y": Y, "prior_mean": mean}
        fit = rx.fit(X, sample_weight=w, cov_type="HC3", **data)
        total = ((fit.coefficients + shifted * mean) ** 2).sum() + fit.standard_errors().sum()
        for cv in ("loo", "reml", 2):
            total = total + rx.select(X, alphas=[1.0], cv=cv, sample_weight=w, **data).scores.sum()
        return torch.autograd.grad(total, tensors)

    for pair in zip(gradients(False), gradients(True), strict=True):
        same(*pair)
