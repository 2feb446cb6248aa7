"""Targets that lack different rows, against a fit of each to a copy of its own rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from gaps import alone, assert_each_target, incomplete, own_rows
from hypothesis import given
from hypothesis import strategies as st
from samples import assert_same
from sklearn.metrics import mean_absolute_error
from sklearn.model_selection import KFold
from storage.saved import edited, reloaded

import ridge_xp as rx

pytestmark = pytest.mark.filterwarnings("ignore::ridge_xp.GridEdgeWarning")
X, Y = incomplete()
NEW, GRID = X[10:15] + 0.5, [0.1, 3.0, 50.0]
WEIGHT = np.resize([1, 2, 0.5, 3, 0, 1.5, 1], 40)


def answers(fit, new=NEW):
    by_row = [fit.predict(new), fit.predict_interval(new), fit.predict_variance(new)]
    by_row += [fit.leverage(new), fit.contributions(new)]
    test = fit.wald_test("x0 = x1")
    return [
        *(fit.coefficients, fit.intercept, fit.edf, fit.mse, fit.r_squared, fit.r_squared_adj),
        *(fit.standard_errors(), fit.covariance_matrix(), fit.p_values(), fit.n_samples),
        *(fit.confidence_intervals(), test.p_value, test.df[1], fit.bias(np.ones(new.shape[1]))),
        *(np.swapaxes(x, 0, fit.intercept.ndim) for x in by_row),
    ]


def values(fit):
    return [fit.coefficients, fit.intercept, fit.mse, fit.r_squared, fit.standard_errors()]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sample_weight": WEIGHT, "penalty_factor": [1, 0, 2]},
        {"fit_intercept": False, "sample_weight": WEIGHT},
        {"standardize": True, "sigma2": 2.0},
        {"solver": "cg"},
        {"cov_type": "HC3"},
        {"cov_type": "cluster", "clusters": np.arange(40) * 7 % 9},
        {"error_cov": np.linspace(1, 2, 40)},
    ],
    ids=lambda options: "-".join(options),
)
def test_every_answer_is_that_of_a_separate_fit(options):
    fit = rx.fit(X, Y, missing="drop", **options)
    assert_each_target(fit, X, Y, answers, tolerance=1e-7, **options)


@pytest.mark.parametrize("k", [3, 6])
def test_on_every_backend(xp, k):
    fit = rx.fit(xp(X), xp(Y[:, :k]), sample_weight=xp(WEIGHT), missing="drop")
    each = [alone(rx.fit, X, y, sample_weight=WEIGHT) for y in Y.T[:k]]
    xp.close(fit.coefficients, [x.coefficients for x in each])
    xp.close(fit.standard_errors(), [x.standard_errors() for x in each])
    xp.close(fit.target([2, 1]).intercept, [each[2].intercept, each[1].intercept])
    predicted = X @ np.transpose([x.coefficients for x in each]) + [x.intercept for x in each]
    xp.close(fit.predict(xp(X)), predicted)
    xp.close(fit.residuals, Y[:, :k] - predicted)
    xp.close(
        fit.score_targets(xp(X), xp(Y[:, :k]), "mse"), np.nanmean((Y[:, :k] - predicted) ** 2, 0)
    )
    assert list(xp.host(fit.n_samples)) == [x.n_samples for x in each]


def test_values_by_target_reach_their_own_targets():
    alpha, sigma2, mean = np.arange(6.0), np.arange(1.0, 7), np.arange(18.0).reshape(6, 3) / 9
    for options in ({"sigma2": sigma2}, {"prior_mean": mean}):
        fit = reloaded(rx.fit(X, Y, alpha, missing="drop", **options))
        for j, y in enumerate(Y.T):
            own = alone(rx.fit, X, y, alpha[j], **{name: x[j] for name, x in options.items()})
            assert_same([x[j] for x in values(fit)], values(own))
            assert_same([fit.bias(mean + 1)[j]], [own.bias(mean[j] + 1)])


@pytest.mark.parametrize("cov_type", ["classic", "HC1"])
def test_bounds(cov_type):
    options = {"bounds": (-0.2, None), "cov_type": cov_type}
    fit = reloaded(rx.fit(X, Y, missing="drop", **options))
    assert_each_target(fit, X, Y, values, **options)


def test_a_path_and_its_members():
    path = rx.path(X, Y, GRID, missing="drop", keep_residuals=True)
    for i, alpha in enumerate(GRID):
        assert_each_target(path[i], X, Y, answers, alpha)
        assert_same([x[i] for x in values(path)], values(path[i]))
        assert_same(
            [path.residuals[i], path.predict(X)[i]], [Y - path[i].predict(X), path[i].predict(X)]
        )
    assert "alpha path" in path.summary()


def test_wide_and_sparse_rows():
    wide, targets = incomplete(14, 20)
    assert_each_target(reloaded(rx.fit(wide, targets, missing="drop")), wide, targets, values)
    fit = rx.fit(scipy.sparse.csr_array(X), Y, missing="drop")
    assert_each_target(fit, X, Y, values, tolerance=1e-6)
    assert_same([fit.predict(scipy.sparse.csr_array(X))], [fit.predict(X)])


def test_float32_and_frames_that_are_read_in_parts(monkeypatch):
    monkeypatch.setattr("ridge_xp.inputs.values.frames.PART_ELEMENTS", 24)
    single = rx.fit(X.astype("f") + 1000, Y.astype("f"), missing="drop")
    assert single.predict(NEW.astype("f")).dtype == np.float32
    assert_each_target(single, (X.astype("f") + 1000).astype(float), Y, values, tolerance=1e-4)
    frames = [pd.DataFrame(x).astype("Float64") for x in (X, Y)]
    fit = rx.fit(*frames, missing="drop")
    assert_each_target(fit, X, Y, values)
    assert_same([fit.score_targets(*frames), fit.residuals], [fit.r_squared, Y - fit.predict(X)])


def test_host_data_through_another_library():
    pytest.importorskip("torch")
    for call in (rx.fit, lambda *x, **y: rx.select(*x, GRID, cv=3, **y).best):
        found, expected = (call(X, Y, missing="drop", backend=x) for x in ("torch", None))
        assert_same([*values(found), found.residuals], [*values(expected), expected.residuals])


def test_copies_give_the_same_answers():
    fit = rx.fit(X, Y, missing="drop", cov_type="HC2")
    for copy in (pickle.loads(pickle.dumps(fit)), reloaded(fit), fit.to_backend("numpy")):
        assert_same(answers(copy), answers(fit))
        assert np.isnan(copy.predict(X)[3]).all()
    with pytest.raises(ValueError, match="is damaged"):
        edited(fit, '"value": [0, 2]', '"value": [0, 1]')


def test_reports_show_each_target_with_its_own_rows():
    frame = pd.DataFrame(Y, columns=list("abcdef"))
    options = {"cov_type": "cluster", "clusters": np.arange(40)}
    fit, own = rx.fit(X, frame, missing="drop", **options), alone(rx.fit, X, Y[:, 4], **options)
    assert str(fit.target("e").summary()) == str(own.summary())
    assert "target f" in fit.summary()
    table = fit.coef_table()
    np.testing.assert_allclose(table[table.target == "e"].p_value, own.p_values(True))


@pytest.mark.parametrize("options", [{}, {"cov_type": "cluster", "clusters": np.arange(40) % 8}])
def test_an_empty_or_constant_target_spoils_no_other(options):
    odd = np.full((40, 3), np.nan)
    odd[5, 1], odd[4:30, 2] = 2.0, 0.1
    both = np.column_stack([odd, Y])
    fit = rx.fit(X, both, missing="drop", **options)
    assert_each_target(fit.target(slice(3, None)), X, Y, answers, **options)
    for x in values(reloaded(fit)):
        assert np.isnan(x[:2]).all()
        assert np.isfinite(x[2:]).all()
    assert_same([x[2] for x in values(fit)], values(alone(rx.fit, X, odd[:, 2], **options)))
    assert list(fit.n_samples[:3]) == [0, 1, 25]
    assert np.isnan(rx.fit(X, odd, missing="drop", **options).residuals[:, :2]).all()
    assert np.isnan(fit.score_targets(X, both)[:2]).all()
    assert np.isnan(fit.coef_table().p_value[:8]).all()
    assert "n/a" in fit.summary()
    for cv in ("reml", 4):
        choice = rx.select(X, both, GRID, cv=cv, missing="drop")
        assert choice.alpha == rx.select(X, Y, GRID, cv=cv, missing="drop").alpha
        assert "chosen" in choice.summary()
    each = rx.select(X, both, cv="reml", missing="drop", alpha_per_target=True)
    for x in (each.alpha, *each.variance_components):
        assert list(np.isnan(x)) == [True] * 2 + [False] * 7
    assert "n/a" not in repr(each)
    model = rx.Ridge(missing="drop").fit(X, both)
    assert model.score(X, both) == pytest.approx(np.mean(model.r_squared[2:]))


@pytest.mark.parametrize("cv", ["loo", "gcv", "reml"])
@pytest.mark.parametrize("per_target", [False, True])
def test_selection_scores_each_target_on_its_rows(cv, per_target):
    choice = rx.select(X, Y, cv=cv, alpha_per_target=per_target, missing="drop")
    scores = np.transpose([alone(rx.select, X, y, choice.alphas, cv=cv).scores for y in Y.T])
    assert_same([choice.scores], [scores])
    best = choice.alphas[np.argmin(scores if per_target else scores.mean(axis=1), axis=0)]
    np.testing.assert_array_equal(choice.alpha, best)
    assert_same(values(reloaded(choice).best), values(rx.fit(X, Y, best, missing="drop")))
    if per_target:
        own = [alone(rx.select, X, y, cv=cv).scores.min() for y in Y.T]
        np.testing.assert_allclose(scores.min(axis=0), own, rtol=1e-3)


def model_scorer(model, X, y):
    return -mean_absolute_error(np.ravel(y), np.ravel(model.predict(X)))


@pytest.mark.parametrize("scoring", ["neg_mean_absolute_error", model_scorer])
def test_targets_share_their_folds(scoring):
    targets = Y[:, :4].copy()
    folds = list(KFold(4, shuffle=True, random_state=0).split(X))
    targets[folds[1][1], 3] = np.nan
    options = {"scoring": scoring, "missing": "drop", "keep_predictions": True}
    choice = rx.select(X, targets, GRID, cv=iter(folds), **options)
    expected, held = np.full((3, 4, 4), np.nan), np.full(targets.shape, np.nan)
    for j, i in np.ndindex(4, 4):
        y, (train, test) = targets[:, j], folds[i]
        test = test[own_rows(X[test], y[test])]
        if len(test):
            predicted = alone(rx.path, X[train], y[train], GRID).predict(X[test])
            expected[:, i, j] = np.mean(abs(predicted - y[test]), axis=1)
            held[test, j] = predicted[GRID.index(choice.alpha)]
    assert_same([choice.scores, choice.predictions], [np.nanmean(expected, axis=1), held])


def test_selection_on_every_backend(xp):
    choice = rx.select(xp(X), xp(Y), GRID, missing="drop")
    xp.close(choice.scores, np.transpose([alone(rx.select, X, y, GRID).scores for y in Y.T]))


def test_what_cannot_follow_several_patterns_says_so():
    for call in (
        lambda: rx.moments(X, Y, missing="drop"),
        lambda: rx.fit([(X, Y)], missing="drop"),
        lambda: rx.Ridge(missing="drop").partial_fit(X, Y),
        lambda: rx.Ridge(missing="drop").fit(X, Y).partial_fit(NEW, np.ones((5, 6))),
        lambda: rx.fit(X, Y, absorb=np.arange(40) % 3, missing="drop"),
    ):
        with pytest.raises(ValueError, match="missing in different rows"):
            call()


HALF = pd.DataFrame(
    {"a": Y[:, 0], "b": np.where(np.arange(40) < 20, Y[:, 1], np.nan), "c": Y[:, 3]}
)
HALVES = np.arange(40) // 20


@pytest.mark.parametrize("copies", [0, 2])
def test_a_target_in_one_cluster_spoils_no_other(copies):
    targets = HALF.join(pd.DataFrame(Y[:, 4 : 4 + copies], columns=list("de")[:copies]))
    options = {"cov_type": "CR1", "clusters": HALVES}
    with pytest.warns(UserWarning, match=r"target 'b'.*only one cluster.*are NaN"):
        fit = rx.fit(X, targets, missing="drop", **options)
    assert_each_target(fit.target(["a", "c"]), X, Y[:, [0, 3]], values, **options)
    assert all(np.isnan(x[1]).all() for x in values(fit))
    neither = np.where(HALVES[:, None] == [0, 1], Y[:, :2], np.nan)
    with pytest.warns(UserWarning, match="target 0"), pytest.raises(ValueError, match="target 1"):
        rx.fit(X, neither, missing="drop", **options)


@pytest.mark.parametrize("bands", [None, [0, 0, 1]])
@pytest.mark.parametrize("per_target", [False, True])
def test_a_target_in_one_fold_spoils_no_other(bands, per_target):
    options = {"cv": 2, "bands": bands, "alpha_per_target": per_target, "missing": "drop"}
    with pytest.warns(UserWarning, match=r"target 'b', no fold has enough"):
        choice = reloaded(rx.select(X, HALF, GRID, **options))
    others = rx.select(X, HALF[["a", "c"]], GRID, **options)
    assert_same([choice.scores[:, ::2]], [others.scores])
    assert_same([x[::2] for x in values(choice.best)], values(others.best))
    assert all(np.isnan(x[1]).all() for x in (choice.scores.T, *values(choice.best)))
    assert "n/a" not in choice.summary()


def test_a_fold_with_too_few_rows_of_a_target_is_left_out():
    """The first fold has no training row of the target, and the second one test row."""
    late = np.where(np.isin(np.arange(40), [10, *range(20, 40)]), X[:, 1] ** 2, np.nan)
    folds = [(np.arange(end), np.arange(end, end + 10)) for end in (5, 11, 21, 30)]
    options = {"scoring": "correlation", "missing": "drop"}
    choice = rx.select(X, np.column_stack([Y[:, 0], late]), GRID, cv=folds, **options)
    assert_same([choice.scores[:, 1]], [rx.select(X, late, GRID, cv=folds[2:], **options).scores])


@pytest.mark.parametrize(("cov_type", "method"), [("classic", "debiased"), ("HC1", "auto")])
def test_a_target_that_cannot_be_tested_spoils_no_other(cov_type, method):
    targets = HALF.assign(b=np.where(np.arange(40) < 3, X[:, 1] ** 2, np.nan))
    fit = rx.fit(X, targets, missing="drop", cov_type=cov_type)
    own = alone(rx.fit, X, Y[:, 3], cov_type=cov_type)
    for answer in (
        lambda x: x.p_values(method=method),
        lambda x: x.wald_test("x0 = x1", method=method).p_value,
        lambda x: x.predict_interval(NEW[:1], method=method)[0],
    ):
        assert np.isnan(answer(fit)[1]).all()
        assert_same([answer(fit)[2]], [answer(own)])
    assert "target c" in fit.summary()
    assert np.isfinite(fit.coef_table().query("target == 'c'").p_value).all()
    untested = rx.fit(X, targets.assign(a=np.nan)[["a", "b"]], missing="drop", cov_type=cov_type)
    with pytest.raises(ValueError, match="for target 'b', "):
        untested.p_values(method=method)


@pytest.mark.parametrize("outlier", [1, 1e7])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"fit_intercept": False, "penalty_factor": [np.inf, *range(1, 30)]},
        {"sample_weight": WEIGHT[:20], "penalty_factor": [0, 0, *range(28)]},
        {"solver": "cholesky", "penalty_factor": [0] + [1] * 29},
        {"prior_mean": 0.5},
    ],
    ids=lambda options: "-".join(options),
)
def test_wide_patterns_are_as_accurate_as_separate_fits(options, outlier):
    """The outlier is in a row that only the first target has."""
    wide, targets = incomplete(20, 30, 4)
    wide[5] *= outlier
    targets[5] = [1, np.nan, np.nan, np.nan]
    options = options | ({"solver": "auto"} if outlier > 1 else {})
    fit = rx.fit(wide, targets, missing="drop", **options).target([1, 2, 3])
    assert_each_target(fit, wide, targets[:, 1:], lambda x: [*values(x), x.p_values()], **options)
    for cv in ("loo", "reml"):
        scores = rx.select(wide, targets, GRID, cv=cv, missing="drop", **options).scores
        assert_same(
            [scores[:, 1]], [alone(rx.select, wide, targets[:, 1], GRID, cv=cv, **options).scores]
        )


@given(
    st.integers(0, 10**6),
    st.sampled_from(["outlier", "constant", "copy", "offset", "exact", "rare", "integers"]),
    st.sampled_from([0.05, 0.4, 0.8]),
    st.booleans(),
    st.booleans(),
)
def test_dirty_data_keeps_the_promise(seed, dirt, share, intercept, weighted):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60, 4)) * 10.0 ** rng.integers(-3, 4, 4)
    signal, absent = X / X.std(axis=0) @ rng.normal(size=(4, 5)), rng.random((60, 5)) < share
    Y = signal + rng.normal(size=(60, 5)) * (1e-6 if dirt == "exact" else 1)
    absent[:8], absent[8] = False, [True, True, True, False, False]
    if dirt == "outlier":
        X[8, 1] *= 1e7
        Y[0, 2] = 1e6
    X[:, 0] = {
        "constant": 3.7,
        "copy": X[:, 1],
        "offset": X[:, 0] / X[:, 0].std() + 1e7 * intercept,
        "rare": np.arange(60) == 8,
        "integers": rng.integers(0, 3, 60),
    }.get(dirt, X[:, 0])
    Y[absent] = np.nan
    options = {"fit_intercept": intercept}
    options |= {"sample_weight": 10 ** rng.uniform(-2, 2, 60)} if weighted else {}
    fit, scale = rx.fit(X, Y, missing="drop", **options), X.std(axis=0) + 1e-9
    assert_each_target(fit, X, Y, lambda x: [x.coefficients * scale, x.mse], 1.0, 1e-7, **options)
    own = alone(rx.fit, X, Y[:, 0], **options)
    assert_same([fit.predict(X[:8])[:, 0]], [own.predict(X[:8])], 1e-7)


def test_torch_gradients_skip_what_is_missing():
    torch = pytest.importorskip("torch")
    targets = np.column_stack([np.full(40, np.nan), Y[:, :2]])
    tensors = [torch.tensor(x, requires_grad=True) for x in (X, targets, WEIGHT + 1)]
    fit = rx.fit(*tensors[:2], sample_weight=tensors[2], missing="drop")
    fit.predict(torch.tensor(NEW))[:, 1].sum().backward()
    rows = own_rows(X, Y[:, 0])
    own = [torch.tensor(x[rows], requires_grad=True) for x in (X, Y[:, 0], WEIGHT + 1)]
    rx.fit(*own[:2], sample_weight=own[2]).predict(torch.tensor(NEW)).sum().backward()
    found = [tensors[0].grad.numpy(), tensors[1].grad[:, 1].numpy(), tensors[2].grad.numpy()]
    assert_same([x[rows] for x in found], [x.grad.numpy() for x in own])
    assert all((x[~rows] == 0).all() for x in found)


@pytest.mark.full
def test_jax_traces_targets_with_gaps():
    jax = pytest.importorskip("jax")
    targets = np.column_stack([np.full(40, np.nan), Y[:, 0], 0 * Y[:, 1]])
    expected = rx.fit(X, targets, missing="drop")
    with jax.enable_x64(True):
        fit = jax.jit(lambda X, Y: rx.fit(X, Y, missing="drop"))(X, targets)
        assert_same([*values(fit), fit.residuals], [*values(expected), expected.residuals])
        picked = jax.jit(lambda fit: fit.target([2, 1]).intercept)(fit)
        assert_same([picked], [expected.intercept[[2, 1]]])

        def loss(X, alpha):
            return rx.fit(X, targets, alpha, missing="drop").predict(NEW)[:, 1].sum()

        by_X, by_alpha = jax.jit(jax.grad(loss, (0, 1)))(X, 1.0)
        step = np.random.default_rng(0).normal(size=X.shape) * 1e-6
        change = (loss(X + step, 1 + 1e-6) - loss(X - step, 1 - 1e-6)) / 2
        np.testing.assert_allclose(np.sum(by_X * step) + 1e-6 * by_alpha, change, rtol=1e-5)
        each = jax.vmap(lambda y: rx.fit(X, y, missing="drop").coefficients, 1)(targets)
        assert_same([each], [expected.coefficients])
        with pytest.raises(ValueError, match="vmap"):
            jax.jit(lambda Y: rx.fit(X, Y, missing="drop"))(np.ones((40, 33)))


@pytest.mark.full
def test_jax_traces_a_selection_with_an_empty_target():
    jax = pytest.importorskip("jax")
    targets = np.column_stack([np.full(40, np.nan), Y[:, 0]])
    with jax.enable_x64(True):
        choice = jax.jit(lambda X, Y: rx.select(X, Y, GRID, cv="gcv", missing="drop"))(X, targets)
        own = alone(rx.select, X, Y[:, 0], GRID, cv="gcv")
        assert_same(
            [choice.scores[:, 1], choice.best.intercept[1]], [own.scores, own.best.intercept]
        )
        assert np.isnan(choice.scores[:, 0]).all()
