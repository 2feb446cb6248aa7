"""Bounds, against SciPy, the conditions of a minimum, and refits on the free columns."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from dense import Dense
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import lsq_linear, nnls

import ridge_xp as rx

pytestmark = pytest.mark.filterwarnings("ignore::ridge_xp.GridEdgeWarning")
LOW, HIGH = np.array([0, 0, -np.inf, -0.3, 0, -np.inf]), np.array([np.inf, 0.5, 0.2, 0.3, 9, 9])
BOX = (LOW, HIGH)


def sample(n=60, p=6, k=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1)) + 1
    slopes = np.resize([-1, 1, -0.5, 0.1, 0.7], (k, p)) + 0.05 * rng.normal(size=(k, p))
    return X, X @ slopes.T + 0.5 * rng.normal(size=(n, k)) + 3, rng.uniform(0.5, 2, n)


def scipy_fit(X, y, alpha, bounds, w=None, factor=1.0, mean=0.0, intercept=True):
    """The slopes and the intercept, from the rows stacked on the root of the penalty."""
    w = np.ones(len(y)) if w is None else w
    x_mean, y_mean = (intercept * np.average(x, 0, w) for x in (X, y))
    root = np.sqrt(alpha * factor * np.ones(X.shape[1]))
    A = np.vstack([np.sqrt(w)[:, None] * (X - x_mean), np.diag(root)])
    rhs = np.concatenate([np.sqrt(w) * (y - y_mean), root * mean])
    coef = lsq_linear(A, rhs, bounds, method="bvls", tol=1e-15, max_iter=10_000).x
    return coef, y_mean - x_mean @ coef


@pytest.mark.parametrize(("n", "solver"), [(60, "auto"), (60, "svd"), (4, "auto")])
def test_a_path_matches_scipy(xp, n, solver):
    X, Y, w = sample(n)
    factor, mean, alphas = np.array([1, 0, 2, 1, 1, 3]), np.linspace(-1, 1, 6), [30.0, 0.5]
    options = {"penalty_factor": factor, "prior_mean": mean, "solver": solver, "bounds": BOX}
    fits = rx.path(xp(X), xp(Y), alphas, sample_weight=xp(w), **options)
    expected = [[scipy_fit(X, y, a, BOX, w, factor, mean) for y in Y.T] for a in alphas]
    xp.close(fits.coefficients, [[fit[0] for fit in row] for row in expected])
    xp.close(fits.intercept, [[fit[1] for fit in row] for row in expected])


@given(st.integers(0, 2**32), st.sampled_from([0.0, 1e-9, 1e-2, 10.0]), st.booleans())
def test_the_conditions_of_a_minimum_hold_on_dirty_data(seed, alpha, intercept):
    rng = np.random.default_rng(seed)
    n, p = rng.integers(2, 30), rng.integers(1, 20)
    X = rng.integers(-2, 3, (n, p)) + rng.choice([0, 1]) * rng.normal(size=(n, p))
    X[:, rng.integers(p)], X[:, rng.integers(p)] = X[:, 0] - X[:, -1], rng.choice([0, 3])
    X[:, rng.integers(p)], X[rng.integers(n)] = X[:, 0], X[0] * rng.choice([1, 100])
    y = X @ rng.integers(-1, 2, p) + rng.choice([0, 1]) * rng.normal(size=n)
    low, factor = rng.choice([-np.inf, -1, 0, 0, 0.5], p), rng.choice([0, 1, 1, 1, 5], p)
    high, mean = np.maximum(low, rng.choice([0, 1, np.inf, np.inf], p)), rng.integers(-1, 2, p)
    options = {"fit_intercept": intercept, "penalty_factor": factor, "prior_mean": mean}
    fit = rx.fit(X, y, alpha, bounds=(low, high), **options)
    b, residuals = fit.coefficients, y - fit.predict(X)
    assert np.all((low <= b) & (b <= high))
    gradient = alpha * factor * (b - mean) - X.T @ residuals
    noise = 1e-10 * (1 + abs(X.T) @ (abs(X) @ abs(b) + abs(y) + abs(fit.intercept)))
    assert np.all((gradient <= noise) | (b == low))
    assert np.all((gradient >= -noise) | (b == high))


def test_alpha_zero_is_nnls_and_the_limit_of_small_alphas():
    X, Y, _ = sample(40, 12)
    fit = rx.Ridge(0.0, fit_intercept=False, positive=True).fit(X, Y[:, 0])
    np.testing.assert_allclose(fit.coef_, nnls(X, Y[:, 0])[0], atol=1e-12)
    doubled = rx.fit(np.hstack([X, X]), Y[:, 0], 0.0, fit_intercept=False, bounds=(0, None))
    np.testing.assert_allclose(doubled.coefficients, np.tile(fit.coef_, 2) / 2, atol=1e-12)
    X, Y, _ = sample(15, 300)
    limit = rx.path(X, Y[:, 0], [0.0, 1e-7], bounds=(0, None)).coefficients
    np.testing.assert_allclose(limit[0], limit[1], atol=1e-7)
    np.testing.assert_allclose(limit[1], scipy_fit(X, Y[:, 0], 1e-7, (0, np.inf))[0], atol=1e-8)


def test_each_target_has_its_own_alpha_and_standardising_leaves_the_bounds_in_your_units():
    X, Y, _ = sample()
    X = X * [1, 1e3, 1, 1e-3, 1, 1]
    fit = rx.fit(X, Y, [0.1, 50], bounds=BOX, standardize=True)
    for b, y, alpha in zip(fit.coefficients, Y.T, [0.1, 50], strict=True):
        np.testing.assert_allclose(b, scipy_fit(X, y, alpha, BOX, factor=X.var(0))[0], rtol=1e-8)


@pytest.mark.parametrize("n", [60, 5])
def test_every_source_gives_the_same_fit(n):
    import dask.array as da

    X, Y, _ = sample(n)
    batches, model = [(X[:2], Y[:2]), (X[2:], Y[2:])], rx.Ridge(bounds=BOX)
    whole = rx.fit(X, Y, bounds=BOX)
    for fit in (
        rx.fit(iter(batches), bounds=BOX),
        rx.fit(rx.moments(X, Y), bounds=BOX),
        rx.fit(da.from_array(X, (25, 6)), da.from_array(Y, (25, 2)), bounds=BOX),
        rx.fit(sparse.csr_array(X), Y, bounds=BOX),
        rx.fit(sparse.csr_array(X), Y, bounds=BOX, solver="svd"),
        model.fit(*batches[0]).partial_fit(*batches[1]),
    ):
        np.testing.assert_allclose(fit.coefficients, whole.coefficients, atol=1e-10)
        np.testing.assert_allclose(fit.standard_errors(), whole.standard_errors(), atol=1e-9)


def on_free_columns(X, y, fit, **options):
    """The free columns, and an unbounded fit of them to what the others leave of y."""
    b = np.asarray(fit)
    free = (b > LOW) & (b < HIGH)
    assert 0 < free.sum() < len(b)
    return free, rx.fit(X[:, free], y - X[:, ~free] @ b[~free], **options)


@pytest.mark.parametrize(
    ("n", "covariance"),
    [
        (60, {}),
        (6, {}),
        (60, {"sigma2": 0.3}),
        (60, {"cov_type": "HC3"}),
        (6, {"cov_type": "HC3"}),
        (60, {"cov_type": "cluster", "clusters": np.arange(60) % 7}),
        (60, {"error_cov": np.linspace(1, 2, 60)}),
    ],
)
def test_statistics_are_those_of_the_free_columns(n, covariance):
    X, Y, w = sample(n)
    X[0, 4] += 300 * (n > 6)
    options = covariance | {"sample_weight": w}
    fits, file = rx.path(X, Y, [0.5, 20], bounds=BOX, **options), io.BytesIO()
    rx.save(fits, file)
    for found in (fits, rx.load(io.BytesIO(file.getvalue()))):
        for i, j in ((0, 1), (1, 0)):
            fit = found[i].target(j)
            free, own = on_free_columns(X, Y[:, j], fit.coefficients, alpha=fit.alpha, **options)
            kept = np.r_[True, free]
            errors, matrix = found.standard_errors(True)[i, j], fit.covariance_matrix(True)
            assert np.isnan(errors[~kept]).all()
            assert np.isnan(matrix[~kept]).all()
            for actual, expected in (
                (errors[kept], own.standard_errors(True)),
                (matrix[np.ix_(kept, kept)], own.covariance_matrix(True)),
                (found.edf[i, j], own.edf),
                (fit.mse, own.mse),
                (fit.r_squared, fit.score_targets(X, Y[:, j], sample_weight=w)),
                (found.leverage(X + 1)[i, :, j], own.leverage(X[:, free] + 1)),
                (found.predict_variance(X)[i, :, j], own.predict_variance(X[:, free])),
            ):
                np.testing.assert_allclose(actual, expected, rtol=1e-7)


def test_robust_errors_from_batches_and_on_every_backend(xp):
    X, Y, _ = sample()
    X, y = xp(X), xp(Y[:, 0])
    options = {"bounds": (0, None), "cov_type": "HC1"}
    expected = rx.fit(xp.host(X), xp.host(y), **options).standard_errors()
    xp.close(rx.fit(X, y, **options).standard_errors(), expected)
    batches = [(X[:30, :], y[:30]), (X[30:, :], y[30:])]
    xp.close(rx.fit(lambda: iter(batches), **options).standard_errors(), expected)


@pytest.mark.parametrize("options", [{"cov_type": "HC3"}, {"cov_type": "HAC", "max_lag": 2}])
def test_robust_errors_of_each_target_from_batches(options):
    X, Y, _ = sample(k=3)
    batches = [(X[:30], Y[:30]), (X[30:], Y[30:])]
    found = rx.fit(lambda: iter(batches), bounds=BOX, **options).standard_errors()
    np.testing.assert_allclose(found, rx.fit(X, Y, bounds=BOX, **options).standard_errors())


@pytest.mark.parametrize("method", ["debiased", "mixed", "posterior", "textbook"])
def test_tests_ignore_the_bounds_and_intervals_are_cut(method):
    X, Y, _ = sample()
    fit, plain = rx.fit(X, Y[:, 0], bounds=BOX), rx.fit(X, Y[:, 0])
    np.testing.assert_allclose(fit.p_values(method=method), plain.p_values(method=method))
    ends = plain.confidence_intervals(method=method)
    outside = (ends[:, 1] < LOW) | (ends[:, 0] > HIGH)
    assert list(outside) == [True, True, False, False, False, False]
    ends = np.c_[np.minimum(ends[:, 0], fit.coefficients), np.maximum(ends[:, 1], fit.coefficients)]
    expected = np.where(outside[:, None], np.nan, np.clip(ends, LOW[:, None], HIGH[:, None]))
    np.testing.assert_allclose(fit.confidence_intervals(method=method), expected)
    np.testing.assert_allclose(fit.coef_table(method=method)[["lower", "upper"]][1:], expected)
    assert "The data reject the bound on x0, x1:" in str(fit.summary(method=method))


def test_a_bound_that_does_not_bind_changes_nothing():
    X, Y, _ = sample()
    fit, plain = rx.fit(X, Y, bounds=(-9, 9)), rx.fit(X, Y)
    for name in ("standard_errors", "confidence_intervals", "covariance_matrix"):
        np.testing.assert_allclose(getattr(fit, name)(), getattr(plain, name)())
    assert "reject" not in str(fit.summary())


@pytest.mark.parametrize(("n", "scoring"), [(60, "mse"), (60, "correlation"), (6, "mse")])
def test_each_fold_keeps_to_the_bounds(xp, n, scoring):
    X, Y, w = sample(n)
    alphas, expected, held_out = [0.1, 30.0], np.zeros((2, 3, 2)), np.zeros((2, n, 2))
    for i, fold, j in np.ndindex(expected.shape):
        test = np.arange(n) // (n // 3) == fold
        b, b0 = scipy_fit(X[~test], Y[~test, j], alphas[i], BOX, w[~test])
        y, held_out[i, test, j] = Y[test, j], X[test] @ b + b0
        C = np.cov(y, held_out[i, test, j], aweights=w[test])
        mse = np.average((y - held_out[i, test, j]) ** 2, weights=w[test])
        expected[i, fold, j] = mse if scoring == "mse" else -C[0, 1] / np.sqrt(C[0, 0] * C[1, 1])
    options = {"cv": 3, "scoring": scoring, "bounds": BOX}
    found = rx.select(xp(X), xp(Y), alphas, sample_weight=xp(w), keep_predictions=True, **options)
    xp.close(found.fold_scores, expected)
    xp.close(found.predictions, held_out[expected.mean((1, 2)).argmin()])
    batch = {"X": xp(X), "y": xp(Y), "sample_weight": xp(w)}
    xp.close(rx.select(lambda: iter([batch]), alphas=alphas, **options).fold_scores, expected)


def test_selection_defaults_to_five_folds_with_any_scorer():
    X, Y, _ = sample()
    model = rx.RidgeCV(positive=True).fit(X, Y[:, 0])
    assert model.selection_.fold_scores.shape[1] == 5
    expected = scipy_fit(X, Y[:, 0], model.alpha_, (0, np.inf))[0]
    np.testing.assert_allclose(model.coef_, expected, atol=1e-10)
    for scoring in ("neg_mean_squared_error", lambda m, X, y: -np.mean((m.predict(X) - y) ** 2)):
        found = rx.select(X, Y[:, 0], model.alphas_[::40], scoring=scoring, bounds=(0, None))
        np.testing.assert_allclose(found.scores, model.cv_scores_[::40])


@pytest.mark.parametrize("cov_type", ["classic", "HC3", "cluster"])
@pytest.mark.parametrize("option", ["bounds", "prior_mean"])
def test_fixed_effects_are_unbounded_dummies(cov_type, option):
    X, Y, w = sample()
    labels, rest = np.arange(60) % 4, np.ones(4)
    shared = {"sample_weight": w, "cov_type": cov_type, "alphas": [0.1, 30], "cv": 3}
    shared |= {"clusters": np.arange(60) % 7} if cov_type == "cluster" else {}
    own, padded = {
        "bounds": (BOX, (np.r_[LOW, -np.inf * rest], np.r_[HIGH, np.inf * rest])),
        "prior_mean": (X[0], np.r_[X[0], rest]),
    }[option]
    found = rx.select(X, Y, absorb=labels, keep_predictions=True, **shared, **{option: own})
    shared |= {"fit_intercept": False, "penalty_factor": np.arange(10) < 6, option: padded}
    dummies = rx.select(np.c_[X, np.eye(4)[labels]], Y, keep_predictions=True, **shared)
    for actual, expected in (
        (found.fold_scores, dummies.fold_scores),
        (found.predictions, dummies.predictions),
        (found.best.predict(X, absorb=labels), Y - dummies.best.residuals),
        (found.best.standard_errors(), dummies.best.standard_errors()[:, :6]),
        (found.best.p_values(), dummies.best.p_values()[:, :6]),
        (found.best.edf, dummies.best.edf),
    ):
        np.testing.assert_allclose(actual, expected, rtol=1e-3 if cov_type == "cluster" else 1e-8)


def test_names_terms_cloning_and_files():
    from sklearn.base import clone

    X, Y, _ = sample()
    frame = pd.DataFrame(X, columns=list("abcdef")).assign(y=Y[:, 0], u=list("pqr") * 20)
    expected = scipy_fit(X, Y[:, 0], 1.0, ([0, *[-np.inf] * 5], [np.inf, 0.5, *[np.inf] * 4]))[0]
    for bounds in (
        {"b": (None, 0.5), "a": (0, None)},
        ({"a": 0}, pd.Series({"b": 0.5})),
        ([0, *[None] * 5], [None, 0.5, *[np.inf] * 4]),
    ):
        model, file = clone(rx.Ridge(bounds=bounds)).fit(frame.iloc[:, :6], frame.y), io.BytesIO()
        rx.save(model, file)
        for twin in (pickle.loads(pickle.dumps(model)), rx.load(io.BytesIO(file.getvalue()))):
            np.testing.assert_allclose(twin.coef_, expected, atol=1e-12)
            np.testing.assert_allclose(twin.fit(frame.iloc[:, :6], frame.y).coef_, model.coef_)

    for alpha in (0.0, 1.0):
        bounds = {"poly(b, 2)": (None, 0), "a": (0, None)}
        fit = rx.Ridge.from_formula("y ~ a + poly(b, 2) + c*u", frame, alpha=alpha, bounds=bounds)
        b = pd.Series(fit.coef_, fit.feature_names_in_)
        assert b["a"] == b.filter(like="poly").iloc[0] == 0
        rest = frame.assign(y=frame.y - fit.contributions(frame)[:, 1])
        own = rx.Ridge.from_formula("y ~ c*u", rest, alpha=alpha)
        np.testing.assert_allclose(b[own.feature_names_in_], own.coef_, atol=1e-10)
        np.testing.assert_allclose(fit.edf, own.edf, atol=1)

    by_name = rx.Ridge.from_formula("y ~ a + u", frame, bounds={"a": (0, None)})
    positive = rx.Ridge.from_formula("y ~ a + u", frame, positive=True)
    np.testing.assert_allclose(positive.coef_, by_name.coef_)
    assert positive.coef_[0] == 0 > positive.coef_.min()
    assert rx.Ridge.from_formula("y ~ a:u", frame, positive=True).coef_.min() == 0
    for formula, bounds in [("a + u", (-1, 1)), ("a + u", {"u": (0, None)}), ("a*u", (0, None))]:
        with pytest.raises(ValueError, match=r"levels of '(a:)?u'.*contr.treatment"):
            rx.Ridge.from_formula(f"y ~ {formula}", frame, bounds=bounds)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"bounds": (1, 0)}, ValueError, r"column 0 are \(1, 0\)"),
        ({"bounds": {"x2": (np.inf, None)}}, ValueError, "column 2"),
        ({"bounds": [0, 1]}, TypeError, "pass a tuple.*a list could also mean"),
        ({"bounds": 0}, TypeError, "pass a tuple"),
        ({"bounds": {"x1": 0}}, TypeError, r"bounds\['x1'\] is 0"),
        ({"bounds": {"z": (0, 1)}}, ValueError, r"bounds names \['z'\]"),
        ({"bounds": ([0, 0], None)}, ValueError, "lower side of bounds has shape"),
        ({"bounds": (0, np.nan)}, ValueError, "upper side of bounds contains NaN"),
        ({"bounds": ("0", None)}, ValueError, "holds text"),
        ({"positive": 1}, TypeError, "positive is 1"),
        ({"positive": True, "bounds": (0, 1)}, ValueError, "put the lower 0 in bounds"),
        ({"positive": True, "solver": "cg"}, ValueError, "cannot keep to bounds"),
        ({"positive": True, "cv": "loo"}, ValueError, "pass a number of folds"),
        ({"positive": True, "cv": "reml"}, ValueError, "pass a number of folds"),
    ],
)
def test_bad_input(options, error, message):
    with pytest.raises(error, match=message):
        rx.RidgeCV(**options).fit(*sample()[:2])


def test_what_bounds_rule_out():
    X, Y, _ = sample()
    with pytest.raises(ValueError, match="chosen by folds"):
        rx.RidgeCV(positive=True).partial_fit(X, Y)
    with pytest.raises(ValueError, match="chosen by folds"):
        rx.select(rx.moments(X, Y), bounds=BOX)
    with pytest.raises(ValueError, match="no closed form"):
        rx.fit(X, Y, bounds=BOX).bias(np.ones(6))
    with pytest.raises(MemoryError, match="or no bounds"):
        rx.fit(sparse.eye_array(10**6, format="csr"), np.ones(10**6), bounds=(0, 1))


def total(X, y, alpha, mean, **options):
    fit = rx.fit(X, y, alpha, bounds=BOX, prior_mean=mean, **options)
    return (fit.coefficients**3).sum() + fit.edf + fit.mse


def slopes_and_differences(gradient):
    """The derivative of `total` along a random direction in each argument, found both ways."""
    X, Y, _ = sample(20)
    point, rng = (X, Y[:, 0], np.array(2.0), np.full(6, 0.1)), np.random.default_rng(1)
    for i, found in enumerate(gradient(*point)):
        step = 1e-6 * rng.normal(size=point[i].shape)
        ends = [total(*point[:i], point[i] + s, *point[i + 1 :]) for s in (step, -step)]
        yield np.sum(np.asarray(found) * step), (ends[0] - ends[1]) / 2


@pytest.mark.parametrize("solver", ["auto", "svd"])
def test_gradients_in_torch(solver):
    torch = pytest.importorskip("torch")

    def gradient(*point):
        tensors = [torch.tensor(x, requires_grad=True) for x in point]
        return torch.autograd.grad(total(*tensors, solver=solver), tensors)

    np.testing.assert_allclose(*zip(*slopes_and_differences(gradient), strict=True), rtol=1e-5)


@pytest.mark.full
def test_jit_and_gradients_in_jax():
    jax = pytest.importorskip("jax")
    X, Y, _ = sample(20)
    with jax.enable_x64(True):
        pairs = slopes_and_differences(jax.jit(jax.grad(total, (0, 1, 2, 3))))
        np.testing.assert_allclose(*zip(*pairs, strict=True), rtol=1e-5)
        fits = jax.jit(lambda X: rx.fit(X, Y, 0.0, bounds=(0, 1)))(np.hstack([X, X]))
        assert not fits.ok
        with pytest.raises(TypeError, match="pass constant bounds"):
            jax.jit(lambda low: rx.fit(X, Y, bounds=(low, None)))(0.0)


@pytest.mark.full
@pytest.mark.parametrize(("shape", "alpha"), [((60, 12), 0.0), ((10, 24), 0.05)])
def test_correlated_columns_under_jit_in_float32(shape, alpha):
    jax = pytest.importorskip("jax")
    traced = jax.jit(lambda X, y: rx.fit(X, y, alpha, bounds=(0, None)).coefficients)
    for seed in range(30):
        rng, (n, p) = np.random.default_rng(seed), shape
        X = rng.normal(size=(n, 1)) + 0.05 * rng.normal(size=shape) + 3
        y = X @ rng.normal(size=p).clip(-(seed % 2), 9) + X[:, 0] * p
        X, y = X.astype(np.float32), (y + seed % 3 * 0.05 * rng.normal(size=n)).astype(np.float32)
        expected = rx.fit(X.astype(float), y.astype(float), alpha, bounds=(0, None)).coefficients
        assert np.linalg.norm(traced(X, y) - expected) <= 1e-4 * np.linalg.norm(expected)


@pytest.mark.parametrize("spread", [1e-5, 1e-7])
@pytest.mark.parametrize(("seed", "shape"), [(17, (60, 12)), (2, (10, 24)), (22, (10, 24))])
def test_nearly_equal_columns_are_told_apart(seed, shape, spread):
    rng, (n, p) = np.random.default_rng(seed), shape
    X = rng.normal(size=(n, 1)) + spread * rng.normal(size=shape) + 3
    slopes = rng.normal(size=p).clip(0) if seed % 2 else rng.normal(size=p) + 0.5
    y = X @ slopes + [0, 1e-3, 1][seed % 3] * spread * rng.normal(size=n)
    alpha = spread**2 * (n < p)
    A, rhs = np.r_[X - X.mean(0), alpha**0.5 * np.eye(p)], np.r_[y - y.mean(), np.zeros(p)]
    found = rx.fit(X, y, alpha, bounds=(0, None)).coefficients
    np.testing.assert_allclose(found, nnls(A / spread, rhs / spread)[0], atol=1e-6)


@pytest.mark.parametrize("seed", [417, 1274, *range(10)])
def test_alpha_zero_gives_the_minimum_of_least_penalty_among_ties(seed):
    rng = np.random.default_rng(seed)
    n, p = rng.integers(2, 9), rng.integers(3, 6)
    X = 1.0 * rng.integers(-2, 3, (n, p))
    X[:, rng.integers(p)] = X[:, 0] - X[:, -1]
    X[:, rng.integers(p)] = X[:, 0]
    y = X @ rng.integers(-1, 3, p) + seed % 2 * rng.normal(size=n)
    factor, mean = rng.choice([1.0, 1, 5], p), 1.0 * rng.integers(-1, 2, p)
    low = rng.choice([-1, 0, 0, 0.5], p)
    high = np.maximum(low + 0.5, rng.choice([1, np.inf, np.inf], p))
    bounds = dict(enumerate(zip(low, high, strict=True)))
    expected = Dense(X, y, np.ones(n), np.ones((n, 1)), factor, mean, bounds).fit(0).coef
    found = rx.fit(X, y, 0, bounds=(low, high), penalty_factor=factor, prior_mean=mean)
    np.testing.assert_allclose(found.coefficients, expected, atol=1e-8)


@pytest.mark.parametrize("low", [0.0, 50.0])
def test_many_fits_with_different_free_columns(xp, low):
    """With the higher bound, no column stays free."""
    X, Y, _ = sample(80, 30, 12)
    Y = Y * np.resize([1, -1, 0, 3], 12) + np.random.default_rng(1).normal(0, 5, Y.shape)
    Y[:, 2], alphas, bounds = -X.sum(axis=1), np.geomspace(0.1, 100, 12), (low, low + 0.8)
    expected = np.array([[scipy_fit(X, y, a, bounds)[0] for y in Y.T] for a in alphas])
    xp.close(rx.path(xp(X), xp(Y), alphas, bounds=bounds).coefficients, expected)
    own = rx.fit(xp(X), xp(Y), xp(alphas), bounds=bounds)
    xp.close(own.coefficients, expected[range(12), range(12)])
