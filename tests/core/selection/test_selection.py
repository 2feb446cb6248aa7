"""Every score against brute-force refits."""

import numpy as np
import pytest
from oracle import Exact, refit_predictions
from samples import SHAPES, basic, on, problem
from sklearn import metrics
from sklearn import model_selection as ms

import ridge_xp as rx

pytestmark = pytest.mark.filterwarnings("ignore::ridge_xp.GridEdgeWarning")

SCORINGS = [None, "r2", "correlation", "neg_mean_absolute_error"]


def loss(scoring, truth, predicted, weight):
    if scoring == "correlation":
        covariance = np.cov(truth, predicted, aweights=weight)
        return -covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1])
    if scoring == "r2":
        return -metrics.r2_score(truth, predicted, sample_weight=weight)
    metric = metrics.mean_absolute_error if scoring else metrics.mean_squared_error
    return metric(truth, predicted, sample_weight=weight)


def fold_losses(X, y, alpha, splits, scoring=None, **options):
    weight = options.get("sample_weight", np.ones(len(y)))
    return [
        loss(scoring, y[test], refit_predictions(X, y, alpha, train, test, **options), weight[test])
        for train, test in splits
    ]


def loo_predictions(X, y, alpha, **options):
    splits = ms.LeaveOneOut().split(X)
    return np.concatenate([refit_predictions(X, y, alpha, *split, **options) for split in splits])


def training_means(y, weight):
    """The mean of the other rows, for each row."""
    weight = np.ones(len(y)) if weight is None else weight
    return np.array([np.average(np.delete(y, i), 0, np.delete(weight, i)) for i in range(len(y))])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_leave_one_out_correlation_of_noise_stays_near_zero(dtype):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(200, 20)).astype(dtype), rng.normal(size=(200, 500)).astype(dtype)
    scores = rx.select(X, Y, [1e9, 1e25], scoring="correlation").scores
    assert abs(np.median(scores[0])) < 0.05
    np.testing.assert_allclose(scores[1], scores[0], atol=1e-4)


@pytest.mark.parametrize("shape", SHAPES)
def test_leave_one_out(xp, shape):
    X, Y, options = problem(shape)
    alphas, weight = [0, 2.0], options.get("sample_weight")
    predicted = [loo_predictions(X, Y[:, 1], alpha, **options) for alpha in alphas]
    for scoring in SCORINGS:
        selection = rx.select(xp(X), xp(Y), alphas, scoring=scoring, **on(xp, options))
        level = training_means(Y[:, 1], weight) if scoring == "correlation" else 0
        expected = [loss(scoring, Y[:, 1], x - level, weight) for x in predicted]
        xp.close(selection.scores[:, 1], expected)
        assert selection.fold_scores.shape == (2, 1, 2)


def test_leave_one_out_standardizes_by_all_rows():
    X, Y, _ = problem("tall")
    expected = loo_predictions(X, Y[:, 0], 5.0, penalty_factor=X.var(axis=0))
    scores = rx.select(X, Y[:, 0], [5.0], standardize=True).scores
    np.testing.assert_allclose(scores, np.mean((Y[:, 0] - expected) ** 2))


@pytest.mark.parametrize("factor", [0, 1])
def test_leave_one_out_with_a_category_seen_once(xp, factor):
    X, Y, _ = problem("tall")
    design = np.c_[X[:, :1], np.eye(3)[np.r_[2, np.arange(23) % 2]]]
    options = {"penalty_factor": [1, factor, factor, factor]}
    expected = [
        np.mean((Y[:, 0] - loo_predictions(design, Y[:, 0], a, **options)) ** 2) for a in (0, 2)
    ]
    xp.close(rx.select(xp(design), xp(Y[:, 0]), [0, 2], **options).scores, expected)


@pytest.mark.parametrize("shape", SHAPES)
def test_folds(xp, shape):
    X, Y, options = problem(shape)
    splits = list(ms.KFold(2).split(X))
    for scoring in SCORINGS:
        selection = rx.select(xp(X), xp(Y), [0, 2.0], cv=2, scoring=scoring, **on(xp, options))
        expected = [fold_losses(X, Y[:, 1], a, splits, scoring, **options) for a in (0, 2.0)]
        xp.close(selection.fold_scores[:, :, 1], expected)
        xp.close(selection.scores[:, 1], np.mean(expected, axis=1))


@pytest.mark.parametrize("shape", ["weighted", "weighted-wide", "wide"])
@pytest.mark.parametrize("variant", [{"standardize": True}, {"fit_intercept": False}])
@pytest.mark.parametrize(
    "cv",
    [
        ms.KFold(3, shuffle=True, random_state=0),
        ms.RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
        ms.TimeSeriesSplit(2),
        ms.ShuffleSplit(2, train_size=0.5, test_size=0.3, random_state=0),
        [([0, 0, 1, 3, 4, 5, 6, 7], [8, 9, 9, 1])],
    ],
    ids=["shuffled", "repeated", "time", "partial", "repeats"],
)
def test_splitters(small_blocks, shape, variant, cv):
    X, Y, options = problem(shape)
    options |= variant
    splits = list(cv.split(X)) if hasattr(cv, "split") else cv
    selection = rx.select(X, Y, [0.3, 4.0], cv=cv, alpha_per_target=True, **options)
    expected = [[fold_losses(X, y, a, splits, **options) for y in Y.T] for a in (0.3, 4.0)]
    np.testing.assert_allclose(selection.fold_scores, np.swapaxes(expected, 1, 2), rtol=1e-9)
    best = np.array([0.3, 4.0])[np.mean(expected, axis=2).argmin(axis=0)]
    np.testing.assert_array_equal(selection.alpha, best)
    np.testing.assert_allclose(
        selection.best.coefficients, rx.fit(X, Y, best, **options).coefficients
    )


@pytest.mark.parametrize("standardize", [False, True])
def test_a_column_that_varies_only_in_the_test_fold(xp, standardize):
    X, Y, _ = problem("tall")
    X[:12, 0], X[12:, 1], X[3, 2] = 0.1, 0, 1e4
    selection = rx.select(xp(X), xp(Y[:, 0]), [0, 2.0], cv=2, standardize=standardize)
    splits = list(ms.KFold(2).split(X))
    expected = [fold_losses(X, Y[:, 0], a, splits, standardize=standardize) for a in (0, 2.0)]
    np.testing.assert_allclose(xp.host(selection.fold_scores), expected, rtol=10 * xp.tolerance)


def test_held_out_scores_of_a_near_perfect_fit():
    X, Y, _ = problem("tall")
    y = X @ [1, 2, 3, 4] + 1e-7 * Y[:, 0]
    expected = fold_losses(X, y, 1e-9, list(ms.KFold(3).split(X)))
    np.testing.assert_allclose(rx.select(X, y, [1e-9], cv=3).fold_scores[0], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("cv", "splitter"),
    [
        (None, ms.GroupKFold(5)),
        (3, ms.GroupKFold(3)),
        ("loo", ms.LeaveOneGroupOut()),
        (ms.GroupShuffleSplit(2, random_state=0),) * 2,
    ],
)
def test_groups_stay_together(cv, splitter):
    X, Y, _ = problem("tall")
    groups = np.array(list("gabacadaebfcgdaebfcgdaab"))
    expected = fold_losses(X, Y[:, 0], 2.0, splitter.split(X, groups=groups))
    selection = rx.select(X, Y[:, 0], [2.0], cv=cv, groups=groups)
    np.testing.assert_allclose(selection.fold_scores[0], expected)


def test_few_groups_give_fewer_folds():
    assert rx.select(*basic(), groups=np.arange(100) % 3).fold_scores.shape[1] == 3


@pytest.mark.parametrize("shape", SHAPES)
def test_gcv_and_reml(xp, shape):
    X, Y, options = problem(shape)
    fits = [Exact(X, Y[:, 1], alpha, **options) for alpha in (0.2, 2.0)]
    gcv = [fit.n * float(fit.rss) / (fit.n - fit.edf) ** 2 for fit in fits]
    for cv, expected in (("gcv", gcv), ("reml", [fit.reml() for fit in fits])):
        xp.close(
            rx.select(xp(X), xp(Y), [0.2, 2.0], cv=cv, **on(xp, options)).scores[:, 1], expected
        )


@pytest.mark.parametrize("cv", ["gcv", "reml"])
def test_zero_is_the_limit_of_small_alphas_on_wide_data(cv):
    X, Y, _ = problem("wide")
    scores = rx.select(X, Y, [0, 1e-11], cv=cv).scores
    np.testing.assert_allclose(scores[0], scores[1], rtol=1e-8)


@pytest.mark.parametrize("cv", ["loo", "gcv", "reml", 3])
@pytest.mark.parametrize("seed", range(8))
def test_the_default_grid_is_within_a_thousandth_for_every_target(cv, seed):
    rng = np.random.default_rng(seed)
    n, p = [(60, 8), (30, 25), (20, 40), (200, 30)][seed % 4]
    X = rng.normal(size=(n, p))
    Y = X @ (rng.normal(size=(p, 30)) * rng.integers(0, 2, (p, 30)))
    Y = Y + rng.normal(size=(n, 30)) * np.logspace(-5, 2, 30)
    X *= 10 ** rng.uniform(-seed, seed, p)
    lowest = rx.select(X, Y, np.r_[0, np.logspace(-30, 24, 4000)], cv=cv).scores
    found = rx.select(X, Y, cv=cv, alpha_per_target=True).scores.min(axis=0)
    assert np.all(found - lowest.min(axis=0) < 1e-3 * np.abs(lowest.min(axis=0)))
    shared = rx.select(X, Y, cv=cv).scores.mean(axis=1).min()
    assert shared - lowest.mean(axis=1).min() < 1e-3 * abs(shared)


def test_the_default_choice_does_not_depend_on_units():
    X, y = basic()
    assert rx.select(X * 1e5, y * 1e-3).alpha == pytest.approx(rx.select(X, y).alpha * 1e10)


@pytest.mark.filterwarnings("error")
def test_a_best_value_at_the_edge_warns():
    X, y = basic()
    with pytest.warns(rx.GridEdgeWarning, match="smallest"):
        rx.select(X, y, [100, 1, 10])
    with pytest.warns(rx.GridEdgeWarning, match="largest"):
        rx.select(X, y, [1e-9, 1e-8, 1e-7])
    assert rx.select(X, y, [0, 1, 10]).alpha == 0


def test_the_chosen_model_has_full_inference():
    X, y = basic()
    labels = np.arange(100) // 5
    selection = rx.select(X, y, groups=labels, clusters=labels // 2, cov_type="cluster")
    direct = rx.fit(X, y, selection.alpha, clusters=labels // 2, cov_type="cluster")
    np.testing.assert_allclose(selection.best.standard_errors(), direct.standard_errors())
    np.testing.assert_allclose(selection.best.residuals, direct.residuals)
    assert "5 folds" in repr(selection)
    assert "*" in selection.summary()


def test_folds_without_weight_are_dropped():
    X, y = basic()
    groups = np.arange(100) // 20
    dropped = rx.select(X, y, [1.0], cv="loo", groups=groups, sample_weight=groups > 0)
    removed = rx.select(X[20:], y[20:], [1.0], cv="loo", groups=groups[20:])
    np.testing.assert_allclose(dropped.fold_scores, removed.fold_scores)


@pytest.mark.parametrize("cv", ["loo", 3])
@pytest.mark.parametrize("shape", [(150, 40), (45, 60)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-4), (np.float64, 1e-8)])
@pytest.mark.parametrize(("decades", "noise"), [(0, 0.03), (1, 1), (4, 1)])
def test_many_targets_score_as_they_do_alone(cv, shape, dtype, tolerance, decades, noise):
    """With many targets most alphas are mixed from a few; with one they are not."""
    rng, (n, p) = np.random.default_rng(0), shape
    X = rng.normal(size=shape)
    Y = (X @ rng.normal(size=(p, 300)) / p**0.5 + noise * rng.normal(size=(n, 300))).astype(dtype)
    X, alphas = (X * np.logspace(0, decades, p)).astype(dtype), [0, *np.logspace(-3, 12, 70)]
    together = rx.select(X, Y, alphas, cv=cv).scores
    alone = rx.select(X.astype(float), Y[:, :2].astype(float), alphas, cv=cv).scores
    np.testing.assert_allclose(together[:, :2], alone, rtol=tolerance)


@pytest.mark.parametrize("options", [{"standardize": True}, {}], ids=str)
@pytest.mark.parametrize("seed", range(20, 40))
def test_a_rare_level_that_a_training_fold_lacks(seed, options):
    rng = np.random.default_rng(seed)
    X = np.eye(30)[np.minimum(rng.zipf(1.4, 200) - 1, 29)]
    y = X @ rng.normal(size=30) + rng.normal(size=200)
    refits = [
        rx.path(np.delete(X, test, 0), np.delete(y, test), [0, 1], **options).score_targets(
            X[test], y[test], "mse"
        )
        for test in np.array_split(np.arange(200), 3)
    ]
    np.testing.assert_allclose(rx.select(X, y, [0, 1], cv=3, **options).fold_scores.T, refits)


@pytest.mark.parametrize("cv", ["loo", 3])
def test_float32_residuals_far_below_the_targets(cv):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 6)).astype(np.float32)
    y = (X @ np.arange(6) + 3e-6 * rng.normal(size=300)).astype(np.float32)
    single, double = (rx.select(x, y, [1e-6], cv=cv, cov_type="HC3") for x in (X, X.astype(float)))
    np.testing.assert_allclose(single.scores, double.scores, rtol=1e-4)
    np.testing.assert_allclose(
        single.best.standard_errors(), double.best.standard_errors(), rtol=1e-4
    )
