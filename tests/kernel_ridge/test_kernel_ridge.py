"""Kernel ridge against its definition, written out with dense matrices and refits."""

import io
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.gaussian_process.kernels import Matern
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import pairwise
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, TimeSeriesSplit
from sklearn.utils.estimator_checks import check_estimator

import ridge_xp as rx

pytestmark = pytest.mark.filterwarnings("ignore::ridge_xp.GridEdgeWarning")

ALPHAS = [0.01, 0.3, 5.0]
KERNELS = {
    "rbf": ({"gamma": 0.4}, lambda A, B: np.exp(-0.4 * cdist(A, B, "sqeuclidean"))),
    "linear": ({}, lambda A, B: A @ B.T),
    "polynomial": ({"degree": 2, "coef0": 0.5}, lambda A, B: (A @ B.T / 3 + 0.5) ** 2),
    "laplacian": ({"gamma": 0.4}, lambda A, B: pairwise.laplacian_kernel(A, B, 0.4)),
    **{f"matern {nu}": ({"gamma": 0.125, "nu": nu}, Matern(2, nu=nu)) for nu in (0.5, 1.5, 2.5)},
}
RBF = KERNELS["rbf"][1]
BOTH = pytest.mark.parametrize("m", [None, 12], ids=["exact", "nystrom"])


def sample(n=40, p=3, k=2, seed=0):
    """X, Y, weights with some zeros, and new rows."""
    rng = np.random.default_rng(seed)
    X, new = rng.normal(size=(n, p)), rng.normal(size=(7, p))
    Y = 5 + np.sin(X @ rng.normal(size=(p, k))) + 0.2 * rng.normal(size=(n, k))
    return X, Y, rng.uniform(0.5, 2, n) * (np.arange(n) % 9 != 4), new


def defined(kernel, X, Y, w, new, alpha, intercept=True, landmarks=None):
    """Predictions from the bordered system, with the Nyström kernel if there are landmarks."""
    X, Y, w = X[w > 0], Y[w > 0], w[w > 0]
    K, cross, n = kernel(X, X), kernel(new, X), len(X)
    if landmarks is not None:
        right = np.linalg.pinv(kernel(landmarks, landmarks), 1e-13) @ kernel(landmarks, X)
        K, cross = kernel(X, landmarks) @ right, kernel(new, landmarks) @ right
    one = np.ones((n, 1)) * intercept
    system = np.block([[K + np.diag(alpha / w), one], [one.T, np.array([[1.0 - intercept]])]])
    solution = np.linalg.solve(system, np.concatenate([Y, 0 * Y[:1]]))
    return cross @ solution[:n] + solution[n]


def refitted(kernel, X, Y, w, splits, landmarks=None, intercept=True):
    """The (alphas, folds, targets) weighted sums of squared errors, and the folds' weights."""

    def errors(train, test, alpha):
        fit = defined(kernel, X[train], Y[train], w[train], X[test], alpha, intercept, landmarks)
        return w[test] @ (Y[test] - fit) ** 2

    sums = np.array([[errors(*pair, alpha) for pair in splits] for alpha in ALPHAS])
    return sums, np.array([w[test].sum() for _, test in splits])[:, None]


def landmarks(model, xp=None):
    if model.n_components is None:
        return None
    return np.asarray(xp.host(model.landmarks_) if xp else model.landmarks_, float)


def close(actual, expected, tolerance=1e-8):
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


@BOTH
@pytest.mark.parametrize("name", KERNELS)
def test_every_kernel_follows_its_definition(xp, name, m):
    (X, Y, w, new), (options, kernel) = sample(), KERNELS[name]
    model = rx.KernelRidge(0.3, kernel=name.split()[0], n_components=m, **options)
    model.fit(xp(X), xp(Y), xp(w))
    expected = defined(kernel, X, Y, w, new, 0.3, True, landmarks(model, xp))
    xp.close(model.predict(xp(new)), expected)


def test_without_an_intercept_it_is_scikit_learns():
    X, Y, w, new = sample()
    for kernel, gamma in (("rbf", 0.3), ("linear", None), ("poly", None), ("laplacian", 0.3)):
        for alpha in (0.3, np.array([0.3, 2.0])):
            ours = rx.KernelRidge(alpha, kernel=kernel, gamma=gamma, fit_intercept=False)
            theirs = KernelRidge(alpha, kernel=kernel, gamma=gamma).fit(X, Y, w)
            close(ours.fit(X, Y, w).predict(new), theirs.predict(new))
            close(ours.dual_coef_, theirs.dual_coef_)


@BOTH
@pytest.mark.parametrize("intercept", [True, False])
def test_leave_one_out_equals_refits(xp, m, intercept):
    X, Y, w, new = sample(30)
    options = {"gamma": 0.4, "n_components": m, "fit_intercept": intercept}
    model = rx.KernelRidgeCV(ALPHAS, alpha_per_target=True, **options).fit(xp(X), xp(Y), xp(w))
    Z = landmarks(model, xp)
    sums, _ = refitted(RBF, X, Y, w, list(KFold(30).split(X)), Z, intercept)
    xp.close(model.cv_scores_, sums.sum(axis=1) / w.sum(), 0 if xp.has_float64 else 2e-3)
    best = np.take(ALPHAS, sums.sum(axis=1).argmin(axis=0))
    xp.close(model.alpha_, best)
    each = [defined(RBF, X, Y[:, j], w, new, best[j], intercept, Z) for j in range(2)]
    xp.close(model.predict(xp(new)), np.transpose(each))


@BOTH
@pytest.mark.parametrize("cv", [KFold(2), KFold(6), TimeSeriesSplit(3), GroupKFold(4)], ids=str)
def test_folds_equal_refits(xp, m, cv):
    X, Y, w, _ = sample(48)
    groups = np.arange(48) * 7 % 11 if isinstance(cv, GroupKFold) else None
    model = rx.KernelRidgeCV(ALPHAS, gamma=0.4, n_components=m, cv=cv)
    model.fit(xp(X), xp(Y), xp(w), groups=groups)
    sums, weights = refitted(RBF, X, Y, w, list(cv.split(X, Y, groups)), landmarks(model, xp))
    xp.close(model.cv_scores_, (sums / weights).mean(axis=1), 0 if xp.has_float64 else 2e-3)


@pytest.mark.parametrize("cv", [2, 6])
@pytest.mark.parametrize("scoring", ["r2", "neg_mean_absolute_error"])
def test_gamma_and_alpha_are_those_of_a_grid_search(cv, scoring):
    (X, Y, _, new), gammas = sample(48), [3.0, 0.2, 0.01]
    model = rx.KernelRidgeCV(ALPHAS, gamma=gammas, cv=cv, scoring=scoring).fit(X, Y)
    grid = {"alpha": ALPHAS, "gamma": gammas}
    search = GridSearchCV(rx.KernelRidge(), grid, cv=cv, scoring=scoring).fit(X, Y)
    assert {"alpha": model.alpha_, "gamma": model.gamma_} == search.best_params_
    close(model.gamma_scores_, -search.cv_results_["mean_test_score"].reshape(3, 3).max(axis=0))
    close(model.best_score_, search.best_score_)
    close(model.predict(new), search.predict(new))


@pytest.mark.parametrize("m", [None, 12])
@pytest.mark.parametrize("cv", ["loo", "gcv", "reml", 4])
def test_the_linear_kernel_is_ridge(m, cv):
    X, Y, w, new = sample()
    X, new = X + 1e7, new + 1e7
    ours = rx.KernelRidgeCV(ALPHAS, kernel="linear", cv=cv, n_components=m).fit(X, Y, w)
    ridge = rx.RidgeCV(ALPHAS, cv=cv).fit(X, Y, w)
    close(ours.cv_scores_, ridge.cv_scores_)
    close(ours.predict(new), ridge.predict(new))
    for kind in ("mean", "observation"):
        expected = ridge.predict_interval(new, kind=kind, method="posterior")
        close(ours.predict_interval(new, kind=kind), expected, 1e-4)


@given(
    seed=st.integers(0, 10**6),
    n=st.integers(3, 30),
    m=st.none() | st.integers(1, 12),
    name=st.sampled_from([x for x in KERNELS if x != "linear"]),
    flags=st.tuples(*[st.booleans()] * 4),
)
def test_dirty_data_follows_the_definition(seed, n, m, name, flags):
    (X, Y, w, new), (options, kernel) = sample(n, seed=seed), KERNELS[name]
    intercept, integers, outlier, constant = flags
    X = np.round(X).astype(int) if integers else X
    X[0] *= 1000 if outlier and name != "polynomial" else 1
    X[:, 0], Y[:, 1] = (2, 3.0) if constant else (X[:, 0], Y[:, 1])
    options = options | {"kernel": name.split()[0], "fit_intercept": intercept, "n_components": m}
    model = rx.KernelRidgeCV(ALPHAS, **options).fit(X, Y, w)
    Z = landmarks(model)
    close(model.predict(new), defined(kernel, X, Y, w, new, model.alpha_, intercept, Z), 1e-6)
    sums, _ = refitted(kernel, X, Y, w, list(KFold(n).split(X)), Z, intercept)
    close(model.cv_scores_, sums.sum(axis=1) / w.sum(), 1e-6)


@BOTH
@pytest.mark.parametrize("name", ["rbf", "laplacian", "matern 0.5", "matern 2.5"])
def test_offsets_and_distant_clusters_lose_no_digits(xp64, name, m):
    (X, Y, w, new), (options, kernel) = sample(), KERNELS[name]
    for shift in (np.full((40, 1), 1e9), 1e7 * (np.arange(40)[:, None] % 3)):
        far, points = X + shift, new + shift[:7]
        model = rx.KernelRidge(0.3, kernel=name.split()[0], n_components=m, **options)
        model.fit(xp64(far), xp64(Y), xp64(w))
        expected = defined(kernel, far, Y, w, points, 0.3, True, landmarks(model, xp64))
        xp64.close(model.predict(xp64(points)), expected)


def test_ill_conditioned_landmarks_give_the_exact_fit():
    X, Y, w, new = sample(400, p=1)
    exact = rx.KernelRidgeCV(ALPHAS, gamma=0.1).fit(X, Y, w)
    nystrom = rx.KernelRidgeCV(ALPHAS, gamma=0.1, n_components=100).fit(X, Y, w)
    close(nystrom.cv_scores_, exact.cv_scores_, 1e-5)
    close(nystrom.predict(new), exact.predict(new), 1e-6)
    close(nystrom.predict_interval(new), exact.predict_interval(new), 1e-4)


def test_alpha_zero_interpolates_or_is_least_squares():
    X, Y, _, new = sample()
    close(rx.KernelRidge(0, gamma=2).fit(X, Y).predict(X), Y)
    close(rx.KernelRidge(0, kernel="linear").fit(X, Y).predict(new), rx.fit(X, Y, 0).predict(new))
    twice = rx.KernelRidge(0, gamma=2).fit(np.tile(X, (2, 1)), np.concatenate([Y - 1, Y + 1]))
    close(twice.predict(X), Y)


@pytest.mark.parametrize("rounding", [np.float32, np.float16])
def test_a_kernel_that_rounding_made_indefinite(rounding):
    X, Y, _, new = sample(80, p=1, k=1)

    def kernel(A, B):
        return RBF(A, B).astype(rounding)

    K, cross = kernel(X, X), kernel(new, X)
    least = np.linalg.eigvalsh(K.astype(float))[0]
    assert least < -1e-8
    for alpha in (0.0, 1e-12, -least):
        assert np.abs(rx.KernelRidge(alpha, kernel="precomputed").fit(K, Y).predict(K)).max() < 9
    clean = rx.KernelRidgeCV(gamma=0.4, cv="reml").fit(X, Y)
    for cv in ("loo", 5):
        given = rx.KernelRidgeCV(kernel="precomputed", cv=cv).fit(K, Y)
        close(given.predict(cross), clean.predict(new), 0.03)
    close(given.predict_interval(cross, diagonal=np.ones(7)), clean.predict_interval(new), 0.03)
    sampled = rx.KernelRidgeCV(kernel=kernel, n_components=30).fit(X, Y)
    close(sampled.predict_interval(new), clean.predict_interval(new), 0.03)


@pytest.mark.parametrize("name", ["rbf", "polynomial"])
def test_a_function_and_a_precomputed_matrix_match_the_named_kernel(name):
    (X, Y, w, new), (options, kernel) = sample(), KERNELS[name]
    named = rx.KernelRidge(kernel=name, **options).fit(X, Y, w).predict_interval(new)
    close(rx.KernelRidge(kernel=kernel).fit(X, Y, w).predict_interval(new), named, 1e-6)
    given = rx.KernelRidge(kernel="precomputed").fit(kernel(X, X), Y, w)
    close(given.predict_interval(kernel(new, X), diagonal=np.diag(kernel(new, new))), named, 1e-6)


@BOTH
def test_intervals_agree_on_every_backend(xp, m):
    X, Y, w, new = sample()
    model = rx.KernelRidge(0.1, n_components=m)
    expected = model.fit(X, Y, w).predict_interval(new, sample_weight=w[10:17])
    score = model.score(X, Y, w)
    model.fit(xp(X), xp(Y), xp(w))
    xp.close(model.predict_interval(xp(new), sample_weight=xp(w[10:17])), expected, 1e-5)
    assert model.score(xp(X), xp(Y), xp(w)) == pytest.approx(score, abs=xp.tolerance)


@pytest.mark.parametrize("m", [None, 25])
def test_intervals_cover_near_the_data_and_far_from_it(m):
    rng = np.random.default_rng(1)
    X, near = rng.normal(size=(100, 2)), rng.normal(size=(20, 2))
    points = np.concatenate([near, 30 * rng.normal(size=(20, 2))])
    every = np.concatenate([X, points])
    f = 3 + np.linalg.cholesky(RBF(every, every) + 1e-9 * np.eye(140)) @ rng.normal(size=(140, 300))
    Y = f + 0.3 * rng.normal(size=f.shape)
    model = rx.KernelRidgeCV(gamma=0.4, n_components=m, alpha_per_target=True).fit(X, Y[:100])
    for kind, truth in (("mean", f[100:]), ("observation", Y[100:])):
        low, high = np.moveaxis(model.predict_interval(points, kind=kind), 2, 0)
        covered = (low <= truth) & (truth <= high)
        assert 0.925 < covered[:20].mean() < 0.98
        assert 0.925 < covered[20:].mean() < 0.98


@pytest.mark.parametrize(
    ("options", "noise"),
    [
        ({"gamma": 0.4, "n_components": 40}, 0.0),
        ({"gamma": 0.4, "n_components": 40}, 0.1),
        ({"gamma": 0.04, "n_components": 30}, 0.0),
        ({"gamma": 400, "n_components": 30}, 0.3),
        ({"kernel": "polynomial", "degree": 6, "n_components": 15}, 0.0),
    ],
)
def test_nystrom_means_cover_where_the_landmarks_leave_signal_out(options, noise):
    rng = np.random.default_rng(2)
    X, w = rng.normal(size=(2200, 2)), rng.uniform(20, 50, 2000)
    f = np.sin(X @ rng.normal(size=(2, 30))) * X[:, :1]
    Y = f[:2000] + noise * rng.normal(size=(2000, 30))
    model = rx.KernelRidge(**options).fit(X[:2000], Y, w)
    low, high = np.moveaxis(model.predict_interval(X[2000:], kind="mean"), 2, 0)
    assert np.mean((low <= f[2000:]) & (f[2000:] <= high)) > 0.93
    model.fit(batches(X[:2000], Y, w, 700))
    close(model.predict_interval(X[2000:], kind="mean")[..., 0], low, 1e-4)


@BOTH
@pytest.mark.parametrize("name", ["rbf", "laplacian", "matern"])
def test_the_default_gamma_does_not_depend_on_the_unit_of_x(xp64, name, m):
    X, Y, w, new = sample()
    model = rx.KernelRidge(kernel=name, n_components=m)
    expected = model.fit(X, Y, w).predict(new)
    for unit in (1e-6, 255):
        model.fit(xp64(unit * (X + 9)), xp64(Y), xp64(w))
        xp64.close(model.predict(xp64(unit * (new + 9))), expected, 1e-8)
    assert model.fit(0 * X + 0.1, Y).gamma_ == 1 / 3
    model.set_params(n_components=None).fit((X - X.mean(axis=0)) / X.std(axis=0), Y)
    assert model.gamma_ == pytest.approx(1 / 3)


def batches(X, Y, w, size):
    parts = [slice(start, start + size) for start in range(0, len(X), size)]
    return [{"X": X[own], "y": Y[own], "sample_weight": w[own]} for own in parts]


@pytest.mark.parametrize("cv", [None, "reml", 3])
@pytest.mark.parametrize("gamma", [0.01, 0.5, 30.0])
def test_batches_give_the_fit_in_memory(cv, gamma):
    X, Y, w, new = sample(120)
    w[:10] = 0
    model = rx.KernelRidgeCV(ALPHAS, gamma=gamma, n_components=15, cv=cv)
    whole = clone(model).fit(X, Y, w)
    for size in (10, 50):
        model.fit(batches(X, Y, w, size))
        close(model.landmarks_, whole.landmarks_, 0)
        close(model.cv_scores_, whole.cv_scores_, 1e-7)
        assert model.score(iter(batches(X, Y, w, size))) == pytest.approx(model.score(X, Y, w))
        close(model.predict_interval(new), whole.predict_interval(new), 1e-6)


def test_dask_stays_lazy():
    da = pytest.importorskip("dask.array")
    X, Y, w, _ = sample(120)
    lazy = da.from_array(X, (45, 3))
    whole = rx.KernelRidgeCV(ALPHAS, n_components=15).fit(X, Y, w)
    model = clone(whole).fit(lazy, Y, w)
    close(model.cv_scores_, whole.cv_scores_)
    close(model.predict(lazy).compute(), whole.predict(X))
    close(model.predict_interval(lazy).compute(), whole.predict_interval(X), 1e-6)
    close(model.score(lazy, Y, w), whole.score(X, Y, w))


@BOTH
def test_host_data_goes_through_another_library(m):
    pytest.importorskip("torch")
    X, Y, w, new = sample()
    whole = rx.KernelRidgeCV(ALPHAS, n_components=m, cv=KFold(3, shuffle=True, random_state=0))
    model = clone(whole).set_params(backend="torch").fit(X, Y, w)
    assert type(model.dual_coef_) is np.ndarray
    close(model.predict(new), whole.fit(X, Y, w).predict(new))
    if m:
        close(model.fit(batches(X, Y, w, 25)).cv_scores_, whole.cv_scores_)


def test_nystrom_holds_no_array_of_rows_by_landmarks():
    import tracemalloc

    X, Y, _, _ = sample(40_000, p=10, k=1)
    tracemalloc.start()
    try:
        rx.KernelRidgeCV(ALPHAS, n_components=100).fit(X, Y).predict(X)
        assert tracemalloc.get_traced_memory()[1] < 40_000 * 100 * 8 / 2
    finally:
        tracemalloc.stop()


@BOTH
def test_data_as_users_hold_it(m):
    pd = pytest.importorskip("pandas")
    X, Y, w, new = sample()
    model = rx.KernelRidge(n_components=m)
    expected = model.fit(X, Y[:, 0], w).predict(new)
    close(model.fit(X.tolist(), list(Y[:, 0]), list(w)).predict(new.tolist()), expected)
    close(model.fit(sparse.csr_array(X), Y[:, 0], w).predict(sparse.coo_array(new)), expected)
    frame, rows = (pd.DataFrame(x, columns=["a", "b", "c"]) for x in (X, new))
    close(model.fit(frame, Y[:, 0], w).predict(rows[["c", "a", "b"]]), expected)
    single = model.fit(np.float32(X), np.float32(Y[:, 0]), w).predict(np.float32(new))
    assert single.dtype == np.float32
    close(single, expected, 1e-6)
    X[w == 0], Y[w == 0] = np.nan, np.inf
    model.fit(X, Y[:, 0], w)
    X[:], Y[:], w[:] = 0, 0, 0
    close(model.predict(new), expected)


@BOTH
def test_missing_rows_are_dropped(xp, m):
    X, Y, _, new = sample()
    w = 2.0 * (np.arange(40) > 1)
    whole = rx.KernelRidgeCV(ALPHAS, n_components=m).fit(X, Y, w)
    expected, score = whole.predict_interval(new), whole.score(X, Y, w)
    X[0, 1] = Y[1] = new[3, 0] = expected[3] = np.nan
    model = clone(whole).set_params(missing="drop").fit(xp(X), xp(Y), 2.0)
    xp.close(model.predict_interval(xp(new)), expected, 1e-5)
    assert np.isnan(xp.host(model.predict(xp(new)))[:, 0]).tolist() == [i == 3 for i in range(7)]
    assert model.score(xp(X), xp(Y)) == pytest.approx(score, abs=xp.tolerance)
    if m:
        close(clone(model).fit(batches(X, Y, w + 2 * (w == 0), 15)).cv_scores_, whole.cv_scores_)
    Y[5, 0] = np.nan
    for method in (model.fit, model.score):
        with pytest.raises(ValueError, match="the same rows for every target"):
            method(xp(X), xp(Y))


@BOTH
@pytest.mark.parametrize("kind", [rx.KernelRidge, rx.KernelRidgeCV])
def test_saving_and_pickling(kind, m):
    X, Y, w, new = sample()
    model, file = kind(kernel="matern", n_components=m).fit(X, Y, w), io.BytesIO()
    expected = model.predict_interval(new)
    rx.save(model, file)
    file.seek(0)
    for copy in (rx.load(file), pickle.loads(pickle.dumps(model))):
        assert copy.get_params() == model.get_params()
        close(copy.predict(new), model.predict(new), 0)
        close(copy.predict_interval(new), expected, 1e-6)
    with pytest.raises(TypeError, match="kernel is a function"):
        rx.save(kind(kernel=RBF, n_components=m).fit(X, Y), file)


def test_gradients_reach_new_rows_and_are_refused_in_a_fit():
    torch = pytest.importorskip("torch")
    X, Y, _, new = map(torch.tensor, sample())
    for kernel in ("rbf", "matern"):
        model = rx.KernelRidge(kernel=kernel).fit(X, Y)
        assert torch.autograd.gradcheck(model.predict, new[:2].clone().requires_grad_())
    with pytest.raises(TypeError, match="cannot be traced or differentiated"):
        model.fit(X, Y.requires_grad_())


@pytest.mark.full
def test_jax_traces_predictions_but_no_fit():
    jax = pytest.importorskip("jax")
    X, Y, _, new = sample()
    with jax.enable_x64(True):
        model, points = rx.KernelRidge().fit(X, Y), jax.numpy.asarray(new)
        moved = model.to_backend("jax")
        for predict in (jax.jit(moved.predict), moved.predict):
            close(predict(points), model.predict(new))
        for function in (moved.predict_interval, lambda x: model.fit(x, Y[:7])):
            with pytest.raises(TypeError, match="cannot be traced"):
                jax.jit(function)(points)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("model", [rx.KernelRidge(), rx.KernelRidgeCV(ALPHAS)], ids=str)
def test_scikit_learn_checks(model):
    results = check_estimator(model, on_fail=None)
    assert [(x["check_name"], x["exception"]) for x in results if x["status"] == "failed"] == []


def test_an_exact_fit_that_is_too_large_is_refused_at_once():
    X = np.broadcast_to(1.0, (3_000_000, 1))
    for model in (rx.KernelRidge(), rx.KernelRidgeCV()):
        with pytest.raises(MemoryError, match=r"3,000,000 rows needs about .* pass n_components"):
            model.fit(X, X[:, 0])
    with pytest.raises(MemoryError, match="smaller n_components"):
        rx.KernelRidge(n_components=2_000_000).fit(X, X[:, 0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": "sigmoid"}, "kernel is 'sigmoid'; use one of"),
        ({"gamma": 0}, "pass one positive number"),
        ({"gamma": "scale"}, "pass one positive number"),
        ({"gamma": [1, 2]}, "list of them to KernelRidgeCV"),
        ({"gamma": 1, "kernel": "linear"}, "the linear kernel has none"),
        ({"nu": 2}, "nu is 2"),
        ({"degree": 1.5}, "degree is 1.5"),
        ({"coef0": -1}, "coef0 is -1"),
        ({"n_components": 0.5}, "n_components is 0.5"),
        ({"n_components": 5, "kernel": "precomputed"}, "fitted exactly"),
        ({"kernel": "precomputed"}, "must be a square matrix"),
        ({"kernel": lambda a, b: 1.0}, "two matrices of rows"),
        ({"kernel": lambda a, b: np.nan * a @ b.T}, "kernel gave NaN"),
        ({"kernel": cdist}, "not positive semidefinite"),
        ({"kernel": cdist, "n_components": 9}, "not positive semidefinite"),
        ({"kernel": "poly", "degree": 100, "gamma": 1e5}, "too large"),
    ],
)
def test_bad_options_leave_the_model_as_it_was(options, message):
    X, Y, _, _ = sample()
    model = rx.KernelRidge().fit(X, Y)
    before = model.predict(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(X, Y)
    close(model.predict(X), before, 0)


def test_bad_data_is_named():
    X, Y, w, _ = sample()
    model, bad = rx.KernelRidge(n_components=5), np.where(X > 2, np.inf, X)
    for call, message in [
        (lambda: model.fit(bad, Y), "X contains infinity"),
        (lambda: model.fit(X, Y).predict(bad), "X contains infinity"),
        (lambda: model.predict_interval(X, diagonal=w), "drop it"),
        (lambda: model.fit(iter([(X, Y)])), "returns a fresh iterator"),
        (lambda: model.fit([{"X": X, "y": Y, "error_cov": w + 1}]), "hold error_cov"),
        (lambda: rx.KernelRidge().fit([(X, Y)]), "pass n_components"),
        (lambda: rx.KernelRidge(kernel="precomputed").fit(np.triu(X @ X.T), Y), "not symmetric"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
