"""jit, vmap, sharding and precision."""

import os
import re
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax.sharding import AxisType, NamedSharding
from samples import problem

import ridge_xp as rx
from ridge_xp._backend.libraries.jax.library import JaxLibrary

pytestmark = pytest.mark.filterwarnings("ignore::ridge_xp.GridEdgeWarning")
GROUPS = np.arange(24) % 6


@pytest.fixture(autouse=True)
def double_precision():
    with jax.enable_x64(True):
        yield


def same(found, expected, tolerance=1e-8):
    for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert np.shape(a) == np.shape(b)
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)


def everything(result, X, y):
    names = ["coefficients", "intercept", "alpha", "r_squared", "r_squared_adj", "mse", "edf", "ok"]
    methods = ["standard_errors", "t_statistics", "p_values", "confidence_intervals"]
    by_row = ["predict", "predict_variance", "predict_interval", "leverage"]
    return [
        [getattr(result, name) for name in names],
        [getattr(result, name)() for name in [*methods, "covariance_matrix"]],
        [getattr(result, name)(X) for name in by_row],
        [result.bias(np.ones(X.shape[1])), result.score_targets(X, y)],
    ]


def joint_test(X, y, w):
    return rx.fit(X, y, sample_weight=w, cov_type="HC1").wald_test(np.eye(4)[:2])


def analysis(X, y, w):
    found = rx.variance_analysis(X, [0.5, 2], 3.0)
    beta = np.ones(X.shape[1])
    return [
        found.coef_covariance(),
        found.fitted_trace,
        found.risk(beta),
        found.mean_variance(beta),
    ]


def choice(X, y, w, **options):
    selection = rx.select(X, y, [0.1, 3, 50], sample_weight=w, **options)
    return [selection.fold_scores, selection.alpha, selection.best.standard_errors()]


def errors(X, y, w, **options):
    return rx.fit(X, y, sample_weight=w, **options).standard_errors()


WORK = {
    "fit": lambda X, y, w: everything(rx.fit(X, y, sample_weight=w), X, y),
    "path": lambda X, y, w: everything(rx.path(X, y, [0.5, 9], standardize=True), X, y),
    "loo": choice,
    "folds": lambda *data: choice(*data, cv=2, alpha_per_target=True),
    "analysis": analysis,
    "cg": lambda X, y, w: rx.fit(X, y, solver="cg").coefficients,
    "moments": lambda X, y, w: rx.fit(rx.moments(X, y) + rx.moments(X + 1, y)).standard_errors(),
    "HAC": lambda *data: errors(*data, cov_type="HAC", max_lag=3),
}
TALL_WORK = {
    "wald": joint_test,
    "groups": lambda *data: choice(*data, groups=GROUPS, cv=2, cov_type="cluster"),
    "variances": lambda X, y, w: errors(X, y, w, error_cov=w + 1),
}


def data(shape="weighted"):
    X, Y, options = problem(shape)
    return X, Y, options["sample_weight"]


@pytest.mark.parametrize(
    ("name", "shape"),
    [(name, "weighted") for name in WORK | TALL_WORK] + [(name, "weighted-wide") for name in WORK],
)
def test_jit(name, shape):
    work = (WORK | TALL_WORK)[name]
    same(jax.jit(work)(*data(shape)), work(*data(shape)), 1e-7)


def test_records_are_pytrees():
    X, Y, _ = data()
    make = [rx.fit, rx.moments, rx.select, lambda X, y: rx.variance_analysis(X, 1.0, 1.0)]
    result, moments, selection, found = jax.jit(lambda X, y: [f(X, y) for f in make])(X, Y)
    expected = rx.fit(X, Y)
    same(jax.jit(lambda r: r.p_values())(result), expected.p_values())
    same(jax.jit(lambda m: rx.fit(m).coefficients)(moments), expected.coefficients)
    assert selection.alphas.shape == (100,)
    same(selection.scores.mean(axis=1).min(), rx.select(X, Y).scores.mean(axis=1).min(), 1e-3)
    same(found.fitted_trace, rx.variance_analysis(X, 1.0, 1.0).fitted_trace)
    assert "edf" in result.summary()


def test_a_cache_filled_under_jit_holds_no_tracer():
    X, Y, _ = data()
    result = rx.fit(jnp.asarray(X), jnp.asarray(Y))
    with jax.checking_leaks():
        inside = jax.jit(lambda X: result.predict_variance(X))(X)
    same(result.predict_variance(jnp.asarray(X)), inside)


def test_vmap_over_alpha_is_a_path_and_decomposes_once():
    X, Y, _ = data()
    alphas = jnp.array([0.0, 0.5, 9.0, 40.0, 700.0, 800.0, 900.0])
    mapped, path = jax.vmap(lambda a: rx.fit(X, Y, a))(alphas), rx.path(X, Y, np.array(alphas))
    same(everything(mapped, jnp.asarray(X), jnp.asarray(Y)), everything(path, X, Y))
    same(mapped[2].standard_errors(), path[2].standard_errors())
    assert len(mapped) == 7
    assert "alpha path" in mapped.summary()
    slopes = jax.vmap(lambda X, y, a: rx.fit(X, y, a).coefficients, (None, None, 0))
    text = jax.jit(slopes).lower(X, Y, alphas).as_text()
    assert "syevd" in text
    assert not re.search(r"tensor<7x(4x4|24x4)x", text)


@pytest.mark.parametrize("over", ["targets", "weights", "data sets"])
def test_vmap(over):
    rng = np.random.default_rng(0)
    X, Y, w = data()
    stacks = [
        rng.normal(size=(3, 24, 4)),
        rng.normal(size=(3, 24)),
        rng.poisson(1.0, (3, 24)) * 1.0,
    ]
    # One member needs the careful route, which must not disturb the others.
    stacks[0][1, :, 0] = stacks[0][1, :, 1]
    axes = {"targets": (None, 0, None), "weights": (None, None, 0), "data sets": (0, 0, 0)}[over]
    arguments = [
        x if axis is None else s for x, s, axis in zip((X, Y[:, 0], w), stacks, axes, strict=True)
    ]

    def work(X, y, w):
        result = rx.fit(X, y, 0.0, sample_weight=w)
        return result.coefficients, result.standard_errors()

    found = jax.jit(jax.vmap(work, axes))(*arguments)
    for i in range(3):
        member = [x if axis is None else x[i] for x, axis in zip(arguments, axes, strict=True)]
        same([x[i] for x in found], work(*member))


@pytest.mark.parametrize("shape", ["weighted", "weighted-wide"])
def test_bad_traced_values_give_nan_and_not_ok(shape):
    X, Y, w = data(shape)
    good = {"X": X, "y": Y, "alpha": np.array(1.0), "sample_weight": w, "sigma2": np.array(1.0)}
    good["penalty_factor"] = np.ones(X.shape[1])
    fit = jax.jit(lambda arguments: rx.fit(**arguments))
    assert fit(good).ok
    spoil = [(name, np.nan) for name in good] + [("X", np.inf), ("alpha", np.inf)]
    for name, value in spoil + [(name, -1.0) for name in good if name not in ("X", "y")]:
        bad = good[name].copy()
        bad.flat[0] = value
        result = fit(good | {name: bad})
        assert not result.ok, (name, value)
        for values in (
            result.coefficients,
            result.edf,
            result.p_values(),
            result.predict(jnp.asarray(X)),
        ):
            assert np.all(np.isnan(values)), (name, value)
    assert not fit(good | {"sample_weight": 0 * w}).ok


def test_traced_options_bring_host_data_into_the_trace():
    X, Y, _ = data()
    frame, moments = pd.DataFrame(X, columns=list("abcd")), rx.moments(X, Y)
    ways = [
        lambda a: rx.fit(X, Y, a).score_targets(X, Y),
        lambda a: rx.Ridge(a).fit(frame, Y).predict(frame),
        lambda a: rx.fit(frame, Y, penalty_factor={"b": a}).coefficients,
        lambda a: rx.fit(moments, alpha=a).coefficients,
        lambda a: rx.select([(X, Y)], alphas=[a]).scores,
        lambda a: rx.fit(a * X, Y).coefficients,
    ]
    for way in ways:
        same(jax.vmap(way)(jnp.array([2.0]))[0], way(2.0))


@pytest.mark.parametrize(("first", "size"), [(8, 8), (1, 1), (8, 2)])
def test_moments_can_be_the_carry_of_a_scan(first, size):
    X, Y, _ = map(jnp.asarray, data())
    start = rx.moments(X[:first], Y[:first])
    rest = X[first:].reshape(-1, size, 4), Y[first:].reshape(-1, size, 2)
    total, _ = jax.lax.scan(lambda m, b: (m + rx.moments(*b), None), start, rest)
    same(rx.fit(total).standard_errors(), rx.fit(*data()[:2]).standard_errors())


def test_many_data_sets_do_not_exhaust_the_thread_pool():
    """Independent batches of decompositions can deadlock on two cores, hence the own process."""
    script = """
import os
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
import jax, numpy as np, ridge_xp as rx
X = np.random.default_rng(0).normal(size=(256, 100, 16)).astype(np.float32)
fit = jax.jit(jax.vmap(lambda X: rx.fit(X, X[:, 0], 0.0).coefficients))
for _ in range(20):
    np.testing.assert_allclose(fit(X), np.tile(np.eye(16)[0], (256, 1)), atol=1e-4)
"""
    plain = {name: x for name, x in os.environ.items() if name != "XLA_FLAGS"}
    assert subprocess.run([sys.executable, "-c", script], env=plain, timeout=300).returncode == 0


def test_float32_with_a_category_seen_once_under_jit():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(60, 2)), np.arange(60) == 7].astype(np.float32)
    y = rng.normal(size=60).astype(np.float32)
    found = jax.jit(lambda X, y: rx.select(X, y, [1e-6]).scores)(X, y)
    same(found, rx.select(X.astype(float), y, [1e-6]).scores, 1e-5)


def test_long_integers_are_exact_or_refused_without_float64():
    seconds = 1_700_000_000 + np.arange(40)[:, None] * 7 % 50
    y = (0.01 * (seconds[:, 0] - seconds.mean())).astype(np.float32)
    with jax.enable_x64(False):
        same(
            rx.fit(jnp.asarray(seconds), jnp.asarray(y)).coefficients,
            rx.fit(seconds, y).coefficients,
            1e-6,
        )
        with pytest.raises(ValueError, match="subtract an offset"):
            rx.fit(seconds, y, backend="jax")


def test_traced_labels_are_refused():
    with pytest.raises(TypeError, match="close over it"):
        jax.jit(lambda X, y, g: rx.select(X, y, groups=g))(*data()[:2], GROUPS)


def test_the_program_does_not_grow_with_the_rows():
    def size(n):
        shapes = [jax.ShapeDtypeStruct(shape, np.float32) for shape in ((n, 4), (n,))]
        work = jax.jit(lambda X, y: rx.select(X, y, cov_type="HC3").best.predict_variance(X))
        return work.lower(*shapes).as_text().count("\n")

    assert size(10_000_001) <= 1.02 * size(100_001)


def test_a_second_eager_call_compiles_nothing(caplog):
    X, Y, w = map(jnp.asarray, data())
    WORK["fit"](X, Y, w), rx.select(X, Y, cv=2)
    X = X + 1
    with jax.log_compiles():
        WORK["fit"](X, Y, w), rx.select(X, Y, cv=2)
    assert not [record for record in caplog.records if "Compiling" in record.message]


@pytest.mark.parametrize("name", [*(WORK | TALL_WORK), "gradient"])
def test_no_product_is_lowered_to_tf32(name, monkeypatch):
    # A callback to the host cannot be lowered for a GPU that is absent.
    monkeypatch.setattr(JaxLibrary, "on_host", lambda self, function, *arrays: sum(arrays))
    gradient = jax.grad(lambda *data: choice(*data)[0].sum(), (0, 1, 2))
    work = (WORK | TALL_WORK).get(name, gradient)
    with jax.enable_x64(False):
        traced = jax.jit(work).trace(*(x.astype(np.float32) for x in data()))
        text = traced.lower(lowering_platforms=("cuda",)).as_text()
    products = [line for line in text.splitlines() if "dot_general" in line]
    assert products
    assert all("precision = [HIGHEST, HIGHEST]" in line for line in products)


def test_float64_is_never_truncated_and_the_setting_is_kept():
    X, Y, _ = data()
    with jax.enable_x64(False):
        result = rx.fit(jnp.asarray(X, np.float32), jnp.asarray(Y, np.float32))
        for call in (
            lambda: rx.fit(X, Y, backend="jax"),
            lambda: rx.fit(X.astype(int), Y, backend="jax"),
            lambda: rx.fit(jnp.asarray(X, np.float32), pd.DataFrame(Y)),
            lambda: result.predict(pd.DataFrame(X)),
            lambda: jax.jit(lambda a: rx.fit(X, Y, a))(1.0),
        ):
            with pytest.raises(ValueError, match="would be truncated"):
                call()
        assert result.p_values().dtype == np.float32
        assert not jax.config.jax_enable_x64


@pytest.fixture(params=[AxisType.Auto, AxisType.Explicit], ids=["auto", "explicit"])
def shard(request):
    mesh = jax.make_mesh((4,), ("rows",), (request.param,), devices=jax.devices("cpu"))
    return lambda arrays: jax.device_put(arrays, NamedSharding(mesh, jax.P("rows")))


@pytest.mark.parametrize("name", WORK | TALL_WORK)
def test_sharded_rows_need_only_an_all_reduce(shard, name):
    work, sharded = (WORK | TALL_WORK)[name], shard(data())
    program = jax.jit(work).lower(*sharded).compile()
    same(program(*sharded), work(*data()), 1e-7)
    text = program.as_text()
    assert "all-reduce" in text
    moved = re.findall(r"\[([\d,]*)\]\S* (?:all-gather|all-to-all|collective-permute)", text)
    assert not [shape for shape in moved if shape.endswith(",4") or shape.startswith("4,")]


@pytest.mark.parametrize("name", ["fit", "folds", "groups"])
def test_sharded_rows_without_jit(shard, name):
    work = (WORK | TALL_WORK)[name]
    same(work(*shard(data())), work(*data()), 1e-7)


def test_sharded_wide_rows_and_gradients(shard):
    X, Y, w = (x[:8] for x in data("weighted-wide"))
    same(jax.jit(choice)(*shard((X, Y, w))), choice(X, Y, w), 1e-7)
    gradient = jax.jit(jax.grad(lambda *data: choice(*data)[0].sum(), (0, 1, 2)))
    same(gradient(*shard(data())), gradient(*data()))
    X, Y, w = data()
    X[13, 2] = np.nan
    with pytest.raises(ValueError, match="NaN at row 13, column 2"):
        rx.fit(*shard((X, Y)))
