"""Moments, batches and `partial_fit`: the answer does not depend on how the rows arrive."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import Exact, coefficient_error
from samples import (
    SECOND_PASSES,
    SHAPES,
    SLOPES,
    SPLITS,
    X,
    answers,
    assert_same,
    batches,
    problem,
    y,
)

import ridge_xp as rx

pytestmark = pytest.mark.filterwarnings("ignore::ridge_xp.GridEdgeWarning")


def test_batches_with_a_large_mean(xp64):
    model = rx.Ridge()
    for batch in batches([3, 6], X=X + 1e8, y=y):
        model.partial_fit({name: xp64(x) for name, x in batch.items()})
    xp64.close(model.coef_, SLOPES)
    xp64.close(model.mse, 1.001801483)


def test_moments_add_on_every_backend(xp):
    X, Y, options = problem("weighted")
    w = options["sample_weight"]
    parts = [
        rx.moments(xp(X[i]), xp(Y[i]), sample_weight=xp(w[i])) for i in (slice(12), slice(12, 24))
    ]
    result, exact = rx.fit(sum(parts), alpha=2.0).target(0), Exact(X, Y[:, 0], 2.0, w)
    xp.close(result.coefficients, exact.coef[1:])
    xp.close(result.standard_errors(True), np.sqrt(np.diag(exact.covariance())))
    assert (parts[0] + parts[1]).n_samples == 23


@given(
    shape=st.sampled_from(SHAPES),
    cuts=st.lists(st.integers(0, 24), max_size=24),
    seed=st.integers(0, 100),
    intercept=st.booleans(),
    standardize=st.booleans(),
)
def test_any_split_and_order(shape, cuts, seed, intercept, standardize):
    X, Y, options = problem(shape)
    rows = {"X": X, "y": Y, "sample_weight": options.pop("sample_weight", np.ones(len(X)))}
    options |= {"fit_intercept": intercept, "standardize": standardize}
    parts = np.random.default_rng(seed).permutation(batches(sorted(cuts), **rows)).tolist()
    found, expected = (
        rx.path(**x, alphas=[0.3, 20], **options) for x in ({"X": iter(parts)}, rows)
    )
    assert_same(answers(found, X), answers(expected, X), 1e-7)
    for cv in (None, "reml"):
        scores = rx.select(iter(parts), alphas=[0.3, 20], cv=cv, **options).scores
        assert_same(
            [scores], [rx.select(**rows, alphas=[0.3, 20], cv=cv or "gcv", **options).scores]
        )


@pytest.mark.parametrize("size", [1, 7, 40])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nearly_collinear_batches_keep_their_digits(size, dtype):
    t = np.arange(1, 121) / 120
    powers, target = (
        (t[:, None] ** np.arange(1, 8)).astype(dtype),
        (np.arange(120) % 5).astype(dtype),
    )
    result = rx.fit(iter(batches(range(0, 120, size), X=powers, y=target)), alpha=1e-14)
    assert result.coefficients.dtype == dtype
    error = coefficient_error(result.coefficients, Exact(powers, target, 1e-14).coef[1:], powers)
    assert error < (1e-4 if dtype == np.float32 else 1e-8)


def test_exact_collinearity_survives_thousands_of_merges():
    rng = np.random.default_rng(0)
    design = np.c_[np.eye(3)[rng.integers(3, size=6000)], rng.normal(size=(6000, 2)) + 50]
    design, target = np.c_[design, design[:, 3] - 0.3 * design[:, 4]], rng.normal(size=6000)
    result = rx.fit(((design[i : i + 2], target[i : i + 2]) for i in range(0, 6000, 2)), alpha=0)
    assert result.edf == pytest.approx(5)
    expected = np.linalg.pinv(design - design.mean(axis=0), 1e-9) @ target
    assert coefficient_error(result.coefficients, expected, design) < 1e-8


@pytest.mark.parametrize("shape", ["weighted", "weighted-wide"])
@pytest.mark.parametrize("name", SECOND_PASSES)
def test_robust_covariances_read_the_batches_again(xp64, shape, name):
    X, Y, options = problem(shape)
    model, extra = SECOND_PASSES[name]
    rows = {"X": X, "y": Y, "sample_weight": options.pop("sample_weight")}
    rows |= {key: x[: len(X)] for key, x in extra.items()}
    cuts = [2, 3, 3, 9] if xp64.name == "numpy" else [len(X) // 2]
    parts = [
        {k: x if k == "clusters" else xp64(x) for k, x in b.items()} for b in batches(cuts, **rows)
    ]
    found = rx.fit(lambda: iter(parts), alpha=2.0, **model, **options)
    xp64.close(
        found.standard_errors(), rx.fit(**rows, alpha=2.0, **model, **options).standard_errors()
    )


@pytest.mark.parametrize("name", SPLITS)
def test_selection_reads_the_batches_again(name):
    X, Y, options = problem("weighted")
    search, extra = SPLITS[name]
    rows = {"X": X, "y": Y, "sample_weight": options.pop("sample_weight"), **extra}
    found, expected = (
        rx.select(**x, alphas=[0, 1, 30], **search, **options)
        for x in ({"X": batches([2, 3, 3, 11], **rows)}, rows)
    )
    assert_same([found.fold_scores], [expected.fold_scores])
    assert_same(answers(found.best, X), answers(expected.best, X))


def test_float32_batches_with_a_category_seen_once():
    rng = np.random.default_rng(0)
    design = np.c_[rng.normal(size=(60, 2)), np.arange(60) == 7].astype(np.float32)
    target = rng.normal(size=60).astype(np.float32)
    found = rx.select(batches([30], X=design, y=target), alphas=[1e-6], cv="loo").scores
    assert_same([found], [rx.select(design.astype(float), target, [1e-6]).scores], 1e-5)


@pytest.mark.parametrize("options", [{"cv": "loo"}, {"cv": 3}, {"cov_type": "HC1"}])
def test_what_cannot_be_read_again_says_so_and_is_left_unread(options):
    stream = iter(batches([4], X=X, y=y))
    for source in (stream, rx.moments(X, y)):
        with pytest.raises(ValueError, match="needs a second pass"):
            rx.select(source, **options)
    with pytest.raises(ValueError, match="needs a second pass"):
        rx.RidgeCV(**options).partial_fit(X, y)
    assert len(list(stream)) == 2


def test_a_bad_option_is_found_before_the_stream_is_read():
    stream = iter(batches([2, 4, 6], X=X, y=y))
    with pytest.raises(ValueError, match="X has 3 columns"):
        rx.fit(stream, penalty_factor=[1, 2])
    assert len(list(stream)) == 3


def test_batches_that_change_between_passes_are_refused():
    rng, once = np.random.default_rng(0), iter([(X, y)])
    reweighted = lambda: [{"X": X, "y": y, "sample_weight": rng.uniform(1, 2, 8)}]  # noqa: E731
    for source in (lambda: [(X + rng.normal(size=X.shape), y)], lambda: once, reweighted):
        with pytest.raises(ValueError, match="other rows when they were read again"):
            rx.fit(source, cov_type="HC0")


def failing():
    yield X, y
    raise OSError("the disk is gone")


BAD_BATCHES = [
    ((X * np.nan, y), "NaN at row 0"),
    ((X[:, :2], y), "X has 2 features"),
    ((X, np.c_[y, y]), "y has 2 target"),
    ((X, y[:3]), "y has 3 rows"),
    ((pd.DataFrame(X, columns=list("abz")), y), r"lacks \['c'\] and adds \['z'\]"),
    ((iter([(X, y), (X, y * np.inf)]),), "in batch 1, y contains infinity"),
    ((iter([(X, y), X]),), "batch 1 is a ndarray"),
    ((iter([{"X": X, "y": y, "weights": y}]),), "'sample_weight'"),
    ((iter([(X, y), {"X": X, "y": y, "error_cov": y}]),), "error_cov but the first has none"),
    ((iter([]),), "hold no rows"),
    ((failing(),), "disk is gone"),
]


@pytest.mark.parametrize(("arguments", "message"), BAD_BATCHES, ids=[m for _, m in BAD_BATCHES])
def test_a_bad_batch_leaves_the_model_intact(arguments, message):
    model = rx.Ridge().partial_fit(pd.DataFrame(X[:5], columns=list("abc")), y[:5])
    with pytest.raises((ValueError, TypeError, OSError), match=message):
        model.partial_fit(*arguments)
    np.testing.assert_allclose(model.partial_fit(X[5:], y[5:]).coef_, SLOPES)


def test_misplaced_arguments():
    with pytest.raises(TypeError, match="pass alpha by keyword"):
        rx.fit(rx.moments(X, y), 1.0)
    with pytest.raises(TypeError, match="put it in each batch"):
        rx.fit(iter([(X, y)]), sample_weight=y)
    with pytest.raises(AttributeError, match="keeps no residuals"):
        _ = rx.fit([(X, y)]).residuals


def test_reordered_columns_and_targets_are_matched_by_name():
    frame, targets = pd.DataFrame(X, columns=list("abc")), pd.DataFrame({"u": y, "v": y**2})
    parts = [(frame[:5], targets[:5]), (frame.loc[5:, ::-1], targets.loc[5:, ::-1])]
    found, expected = rx.fit(parts, cov_type="HC1"), rx.fit(frame, targets, cov_type="HC1")
    assert found.feature_names == ("a", "b", "c")
    assert_same(answers(found, X), answers(expected, X))


@pytest.mark.parametrize("intercept", [True, False])
def test_partial_fit_goes_on_from_fit_and_solves_only_when_read(monkeypatch, intercept):
    model = rx.Ridge(fit_intercept=intercept).fit(X[:4], y[:4])
    with monkeypatch.context() as patch:
        patch.delattr("ridge_xp.functions.fit")
        for i in range(4, 8):
            model.partial_fit(X[i : i + 1], y[i : i + 1])
        model.partial_fit(X[:0], y[:0]).partial_fit(X, y, sample_weight=0 * y)
        assert model.n_features_in_ == 3
    model = pickle.loads(pickle.dumps(model))
    assert_same(answers(model, X), answers(rx.fit(X, y, fit_intercept=intercept), X))
    assert model.fit(X[:6], y[:6]).n_samples == 6


def test_memory_is_flat_in_the_number_of_rows():
    def peak(count):
        rng = np.random.default_rng(0)
        tracemalloc.start()
        rx.fit((rng.normal(size=(2000, 10)), rng.normal(size=2000)) for _ in range(count))
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    assert peak(200) < 1.5 * peak(20)
