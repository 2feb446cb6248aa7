"""PyTorch's backward pass, against `gradcheck` and against a solve written by hand."""

import copy
import pickle

import numpy as np
import pytest
from differentiable import (
    KINDS,
    WITHOUT_ONE_SIDED,
    ZEROS,
    design,
    fitted,
    robust,
    scores,
    slope_from_above,
    solution,
    streamed,
    total,
    with_zeros,
)
from matplotlib.figure import Figure
from samples import SECOND_PASSES, SPLITS, batches, problem

import ridge_xp as rx
from ridge_xp import plot

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
pytestmark = pytest.mark.filterwarnings("ignore::ridge_xp.GridEdgeWarning")


def leaves(arguments, by=None, dtype=None):
    return {
        name: torch.tensor(x, dtype=dtype, requires_grad=by is None or name in by)
        for name, x in arguments.items()
    }


def check(function, arguments, by=None, **options):
    """`gradcheck`, with any weights and factors of 0 held there."""
    tensors = leaves(arguments, by)
    masks = {name: tensors[name] > 0 for name in ZEROS if name in tensors}

    def flat(*values):
        a = dict(zip(tensors, values, strict=True))
        a |= {name: torch.where(mask, a[name], 0.0) for name, mask in masks.items()}
        return torch.cat([x.reshape(-1) for x in function(a, **options)])

    torch.manual_seed(0)
    assert flat(*tensors.values()).requires_grad
    assert torch.autograd.gradcheck(
        flat, [*tensors.values()], eps=1e-4, atol=1e-7, rtol=1e-5, fast_mode=True
    )


def by_hand(X, y, alpha):
    """Slopes and intercept."""
    Z = X - X.mean(0)
    slopes = torch.linalg.solve(Z.T @ Z + alpha * torch.eye(X.shape[1]), Z.T @ y)
    return slopes, y.mean(0) - X.mean(0) @ slopes


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "options",
    [{}, {"standardize": True}, {"fit_intercept": False}, {"solver": "cholesky"}],
    ids=str,
)
def test_fits(kind, options):
    a = design(kind)
    # The coefficient of a standardised column jumps when the column stops being constant.
    jumps = "standardize" in options and kind == "orthogonal-wide"
    check(fitted, a, by=set(a) - {"X"} if jumps else None, **options)


@pytest.mark.parametrize("kind", ["tall", "wide"])
@pytest.mark.parametrize("name", design("tall"))
def test_each_argument_alone(kind, name):
    check(lambda a: fitted(a) + scores(a) + scores(a, cv=2), design(kind), by={name})


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("cv", ["loo", 2, "gcv", "reml"])
def test_scores(kind, cv):
    check(scores, design(kind), cv=cv)


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("name", SECOND_PASSES | SPLITS)
def test_covariances_and_splits_in_blocks_and_batches(name, streaming, small_blocks):
    options, per_row = (SECOND_PASSES | SPLITS)[name]

    def work(a):
        rows = {key: torch.tensor(x) if key == "error_cov" else x for key, x in per_row.items()}
        rows |= {key: a[key] for key in ("X", "y", "sample_weight")}
        rows = {"X": lambda rows=rows: iter(batches([3, 15], **rows))} if streaming else rows
        if name in SECOND_PASSES:
            own = {"cov_type": "CR1"} if name == "cluster" else options
            return [rx.fit(**rows, alpha=a["alpha"], **own).standard_errors()]
        found = rx.select(**rows, alphas=[a["alpha"], 9.0], **options)
        return [found.scores, found.best.coefficients]

    a = with_zeros("weighted")
    del a["penalty_factor"]
    check(work, a)


@pytest.mark.parametrize("kind", ["orthogonal", "wide"])
def test_robust_variances(kind):
    check(robust, design(kind), cov_type="HC3")


def test_two_way_clusters():
    labels = np.c_[np.arange(16) % 5, np.arange(16) // 4]
    check(robust, design("tall"), cov_type="CR1", clusters=labels)


def test_a_row_of_high_leverage():
    a = design("tall")
    a["X"][0] *= 50
    check(lambda a: scores(a) + robust(a, cov_type="HC3"), a)


def test_merged_moments():
    check(streamed, design("tall"))


def test_many_targets_and_alphas():
    """At this size, scores that need no gradient are interpolated between a few alphas."""
    rng = np.random.default_rng(0)
    X, y = torch.tensor(rng.normal(size=(80, 32))), torch.tensor(rng.normal(size=(80, 256)))
    check(lambda a: [rx.select(X, y, a["alphas"]).scores], {"alphas": np.linspace(5, 9, 30)})


def test_new_rows_and_known_noise():
    a = design("wide")

    def work(new):
        result = rx.fit(**leaves(a, by=()), sigma2=new["sigma2"])
        variance = rx.variance_analysis(torch.tensor(a["X"]), new["alpha"], new["sigma2"])
        values = [f(new["X"]) for f in (result.predict, result.predict_variance, result.leverage)]
        return [*values, result.score_targets(new["X"], new["y"]), variance.fitted_trace]

    check(work, {"X": a["X"] + 1, "y": a["y"], "sigma2": np.array(2.0), "alpha": a["alpha"]})


@pytest.mark.parametrize("n", [12, 3000])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-6), (torch.float32, 1e-4)])
def test_a_network_in_front(n, dtype, tolerance):
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(5, 20), torch.nn.Tanh()).to(dtype)
    network.log_alpha = torch.nn.Parameter(torch.zeros((), dtype=dtype))
    twin = copy.deepcopy(network).double()
    X, new = torch.randn(2, n, 5, dtype=dtype)
    y = X[:, :2].sin()
    head = rx.Ridge(network.log_alpha.exp()).fit(network(X), y)
    (head.predict(network(new)) ** 2).mean().backward()
    slopes, intercept = by_hand(twin(X.double()), y.double(), twin.log_alpha.exp())
    ((twin(new.double()) @ slopes + intercept) ** 2).mean().backward()
    for found, expected in zip(network.parameters(), twin.parameters(), strict=True):
        assert found.grad.dtype == dtype
        assert (found.grad - expected.grad).abs().max() < tolerance * expected.grad.abs().max()


@pytest.mark.parametrize("kind", KINDS)
def test_float32_agrees_with_float64(kind):
    def gradients(dtype):
        a = leaves(design(kind), dtype=dtype)
        values = fitted(a) + scores(a) + scores(a, cv=2)
        return torch.autograd.grad(total(values), [*a.values()])

    for found, expected in zip(gradients(torch.float32), gradients(torch.float64), strict=True):
        assert (found - expected).abs().max() < 1e-3 * expected.abs().max()


def test_estimators_keep_the_graph_though_first_read_without_gradients():
    def work(a):
        options = {"penalty_factor": list(a["penalty_factor"])}
        model = rx.Ridge(a["alpha"] * 1, **options)
        for rows in (slice(3), slice(3, None)):
            model.partial_fit(a["X"][rows], a["y"][rows], a["sample_weight"][rows])
        chosen = rx.RidgeCV([a["alpha"], 50.0], **options).fit(a["X"], a["y"])
        with torch.no_grad():
            assert not model.standard_errors().requires_grad
        moved = chosen.to_backend("torch")
        return [model.coef_, model.standard_errors(), chosen.cv_scores_, moved.predict(a["X"])]

    check(work, design("tall"))


@pytest.mark.parametrize("off", [torch.no_grad, torch.inference_mode])
def test_statistics_can_be_read_and_differentiated_in_any_order(off):
    a = leaves(design("tall"))
    expected = torch.autograd.grad(rx.fit(**a).standard_errors().sum(), a["X"])[0]
    result = rx.fit(**a)
    for _ in range(2):
        with off():
            assert not result.standard_errors().requires_grad
        result.standard_errors().sum().backward(retain_graph=True)
    torch.testing.assert_close(a["X"].grad, 2 * expected)
    with off():
        assert not rx.fit(**a).coefficients.requires_grad


def test_each_reading_of_a_statistic_has_its_own_graph():
    a = leaves(design("orthogonal"), by={"alpha"})
    result = rx.fit(**a)
    for _ in range(2):
        result.edf[0].backward()
    assert a["alpha"].grad == pytest.approx(2 * -4 * 16 / 17.7**2)


def test_results_show_and_save_as_if_they_had_no_graph(tmp_path):
    a, plain = leaves(design("tall")), leaves(design("tall"), by=())
    result, expected = rx.fit(**a), rx.fit(**plain, solver="svd")
    assert str(result.summary()) == str(expected.summary())
    assert repr(result) == repr(expected)
    assert result.coef_table().shape == expected.coef_table().shape
    model = rx.RidgeCV([a["alpha"], 5.0]).fit(a["X"], a["y"])
    assert "alpha" in str(model.selection_.summary())
    assert 0 < model.score(a["X"], a["y"]) < 1
    rx.save(result, tmp_path / "model")
    for twin in (
        rx.load(tmp_path / "model"),
        pickle.loads(pickle.dumps(result)),
        copy.deepcopy(result),
    ):
        np.testing.assert_allclose(twin.standard_errors(), expected.standard_errors())


def test_plots_draw_the_values():
    a = leaves(design("tall"))
    X, y, axes = a["X"], a["y"][:, 0], Figure().subplots(5)
    model = rx.RidgeCV([a["alpha"], 5.0]).fit(X, y)
    plot.coefficients(model, ax=axes[0])
    plot.predictions(model, X, y, ax=axes[1])
    plot.residuals(model, X, y, ax=axes[2])
    plot.selection_curve(model, ax=axes[3])
    plot.coefficient_path(rx.path(X, y, [a["alpha"], 5.0]), ax=axes[4])
    assert all(ax.has_data() for ax in axes)


def test_bad_values_still_raise():
    a = leaves(design("tall"))
    with pytest.raises(ValueError, match=r"alpha is -1.7"):
        rx.fit(**a | {"alpha": -a["alpha"]})
    with pytest.raises(ValueError, match="X contains infinity at row 0"):
        rx.fit(**a | {"X": a["X"] / 0})
    with pytest.raises(ValueError, match="sample_weight is negative"):
        rx.fit(**a | {"sample_weight": -a["sample_weight"]})
    with pytest.raises(ValueError, match=r"alpha requires a gradient.*as tensors"):
        rx.fit(**design("tall") | {"alpha": a["alpha"]})


def test_changing_an_input_before_the_backward_pass_raises():
    a = leaves(design("tall"))
    loss = rx.fit(**a).edf.sum()
    with torch.no_grad():
        a["X"] += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def own_scorer(model, X, y):
    return -np.abs(np.asarray(model.predict(X) - y)).mean()


MAE = "neg_mean_absolute_error"


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda X, y: rx.fit(X, y).p_values(), "p-values and intervals have no gradient"),
        (lambda X, y: rx.fit(X, y).wald_test(np.eye(4)).p_value, "p-values and intervals"),
        (lambda X, y: rx.fit(X, y, solver="cg").predict(X), "solver='cg' has no gradient"),
        (lambda X, y: rx.fit(X, y, cov_type="HAC").standard_errors(), "jackknife"),
        (
            lambda X, y: rx.fit(
                X, y, cov_type="cluster", clusters=np.arange(16) % 5
            ).t_statistics(),
            "jackknife",
        ),
        (lambda X, y: rx.variance_analysis(X, 1.0, 1.0).fitted_trace, "use fit"),
        (lambda X, y: rx.select(X, y, scoring=MAE).scores, "scikit-learn has no gradient"),
        (lambda X, y: rx.select(X, y, [1, 2], cv=2, scoring=own_scorer).scores, "scikit-learn"),
        (lambda X, y: rx.fit(X, y).score_targets(X, y, MAE), "scikit-learn has no gradient"),
        (lambda X, y: rx.fit(X, y).score_targets(X, y, own_scorer), "scikit-learn"),
        (lambda X, y: rx.fit(X[:, [0, 0, 1]], y, cov_type="HC1").standard_errors(), "collinear"),
    ],
)
def test_what_has_no_gradient_works_forwards_and_raises_backwards(function, message):
    a = leaves(design("tall"))
    values = function(a["X"], a["y"])
    torch.testing.assert_close(values, function(a["X"].detach(), a["y"].detach()))
    with pytest.raises(NotImplementedError, match=message):
        values.sum().backward()


@pytest.mark.filterwarnings("ignore:.*torch.jit.script:DeprecationWarning")
def test_forward_mode_is_refused():
    a, dual = leaves(design("tall"), by=()), torch.autograd.forward_ad
    with dual.dual_level(), pytest.raises(NotImplementedError, match="forward-mode"):
        rx.fit(dual.make_dual(a["X"], a["X"]), a["y"])


@pytest.mark.parametrize("kind", ["orthogonal", "wide"])
def test_second_derivatives_are_for_alpha_alone(kind):
    a, grad = leaves(design(kind)), torch.autograd.grad
    assert torch.autograd.gradgradcheck(
        lambda alpha: total(fitted(a | {"alpha": alpha})), a["alpha"], fast_mode=True
    )
    for first, second in (("X", "X"), ("X", "alpha"), ("alpha", "X"), ("y", "penalty_factor")):
        slope = grad(rx.fit(**a).coefficients.sum(), a[first], create_graph=True)[0]
        with pytest.raises(NotImplementedError, match="only first derivatives"):
            grad((slope**2).sum(), a[second])


@pytest.mark.parametrize("shape", ["weighted", "weighted-wide"])
@pytest.mark.parametrize(
    "options",
    [{}, {"standardize": True}, {"fit_intercept": False}, {"solver": "cholesky"}],
    ids=str,
)
def test_solutions_have_one_sided_derivatives_at_zero(shape, options):
    def loss(a):
        return total(solution(a, **options))

    a = with_zeros(shape)
    tensors = leaves(a)
    loss(tensors).backward()
    for name, index in ZEROS.items():
        expected = slope_from_above(loss, a, name, index)
        assert tensors[name].grad[index] == pytest.approx(expected, rel=1e-5)
    check(fitted, a, **options)


OTHERS = WITHOUT_ONE_SIDED | {
    "moments": lambda a: streamed(a)[1],
    "least norm": lambda a: (
        rx.fit(**a | {"X": a["X"][:, [0, 1, 2, 2]], "alpha": 0}).coefficients + a["alpha"]
    ),
}


@pytest.mark.parametrize("name", OTHERS)
def test_other_derivatives_at_zero_are_nan_in_that_entry_alone(name):
    a = leaves(with_zeros("weighted"))
    OTHERS[name](a).sum().backward()
    for argument, x in a.items():
        assert np.flatnonzero(x.grad.isnan()).tolist() == [ZEROS.get(argument)] * (
            argument in ZEROS
        )


def test_a_dropped_row_of_nan_has_no_derivative_by_its_weight():
    X, y, options = problem("weighted")
    clean = leaves({"X": X, "y": y, "sample_weight": options["sample_weight"]})
    X[2, 0] = np.nan
    a = leaves({"X": X, "y": y, "sample_weight": options["sample_weight"]})
    for arguments in (clean, a):
        rx.fit(**arguments).coefficients.sum().backward()
    clean["sample_weight"].grad[2] = np.nan
    for name in a:
        torch.testing.assert_close(a[name].grad, clean[name].grad, equal_nan=True)
