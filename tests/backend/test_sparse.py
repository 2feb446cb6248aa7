"""Sparse matrices and conjugate gradients."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import Exact, coefficient_error
from samples import SECOND_PASSES, SHAPES, SLOPES, SPLITS, X, answers, assert_same, on, problem, y
from scipy import sparse

import ridge_xp as rx

pytestmark = pytest.mark.filterwarnings("ignore::ridge_xp.GridEdgeWarning")


@pytest.fixture(params=["scipy", pytest.param("cupy", marks=pytest.mark.gpu)])
def hold(request):
    """Makes a sparse matrix, makes a dense array beside it, and brings an array back."""
    if request.param == "scipy":
        return sparse.csr_array, np.asarray, np.asarray
    cupy = pytest.importorskip("cupy", reason="CuPy is not installed")
    if not cupy.is_available():
        pytest.skip("CuPy sees no GPU")
    from cupyx.scipy.sparse import csr_matrix

    return lambda x: csr_matrix(sparse.csr_matrix(x)), cupy.asarray, cupy.asnumpy


@pytest.fixture(params=[0.0, 1.0], ids=["dense blocks", "sparse products"])
def products(request, monkeypatch):
    monkeypatch.setattr("ridge_xp._backend.sparse.DENSE_SHARE", request.param)


def thinned(shape):
    X, Y, options = problem(shape)
    keep = np.random.default_rng(1).random(X.shape) < 0.4
    keep[:, 0] = True
    return X * keep, Y, options


@pytest.mark.parametrize("solver", ["auto", "cg", "cholesky", "svd"])
def test_badly_scaled_and_timestamp_columns(hold, solver):
    matrix, dense, host = hold
    result = rx.fit(matrix(X * [1e4, 1, 1]), dense(y), solver=solver)
    assert result.solver == solver.replace("auto", "cg")
    np.testing.assert_allclose(
        host(result.coefficients), [1.535605282e-4, -0.4587995884, 0.7894201494]
    )
    np.testing.assert_allclose(host(result.intercept), 1.152594102)
    result = rx.fit(matrix(X + np.array([1.7e9, 0, 0])), dense(y), solver=solver)
    np.testing.assert_allclose(host(result.coefficients), SLOPES)
    np.testing.assert_allclose(host(result.mse), 1.001801483)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("variant", [{}, {"fit_intercept": False}, {"standardize": True}], ids=str)
def test_fit_and_inference_match_dense(hold, products, shape, variant):
    matrix, dense, host = hold
    X, Y, options = thinned(shape)
    moved = {k: dense(x) for k, x in options.items()} | variant
    for call, alpha in ((rx.fit, 2.0), (rx.path, [0.1, 30])):
        found, expected = (
            call(matrix(X), dense(Y), alpha, **moved),
            call(X, Y, alpha, **options, **variant),
        )
        assert_same(map(host, answers(found, matrix(X + 0.0))), answers(expected, X), 1e-7)
        assert_same(answers(found.to_backend("numpy"), X), answers(expected, X), 1e-7)
        assert_same([host(found.covariance_matrix())], [expected.covariance_matrix()])


@pytest.mark.parametrize("shape", ["weighted", "weighted-wide"])
@pytest.mark.parametrize("name", SECOND_PASSES | SPLITS)
def test_robust_covariances_and_selection_match_dense(products, small_blocks, shape, name):
    X, Y, options = thinned(shape)
    search, rows = (SECOND_PASSES | SPLITS)[name]
    options |= search | {key: x[: len(X)] for key, x in rows.items()}
    options.pop("scoring" if name == "origin" else "", None)
    found, expected = (rx.select(x, Y, [0.1, 30], **options) for x in (sparse.csc_array(X), X))
    assert_same(
        [found.scores, found.best.residuals], [expected.scores, expected.best.residuals], 1e-7
    )
    assert_same([found.best.standard_errors()], [expected.best.standard_errors()], 1e-7)


def with_duplicates(matrix):
    """Each entry split in two, out of order."""
    csr = sparse.csr_array(matrix[:, ::-1])
    parts = np.repeat(csr.data / 2, 2), 2 - np.repeat(csr.indices, 2), 2 * csr.indptr
    return sparse.csr_array(parts, shape=matrix.shape)


@pytest.mark.parametrize(
    "make",
    [
        sparse.csr_matrix,
        sparse.csc_matrix,
        sparse.coo_array,
        sparse.lil_array,
        lambda x: sparse.csr_array(x.astype(np.uint8)),
        with_duplicates,
    ],
)
def test_formats_are_left_unchanged_and_not_kept(make):
    matrix = make(X)
    stored = matrix.nnz
    result = rx.fit(matrix, y)
    assert matrix.nnz == stored
    np.testing.assert_array_equal(matrix.toarray(), X)
    matrix *= 0
    np.testing.assert_allclose(result.coefficients, SLOPES)
    np.testing.assert_allclose(result.mse, 1.001801483)


@given(
    seed=st.integers(0, 2**31),
    shape=st.sampled_from([(40, 8), (12, 11), (6, 10), (5, 24)]),
    dtype=st.sampled_from([np.float32, np.float64]),
    units=st.sampled_from([0, 2, 6]),
    alpha=st.sampled_from([0, 1e-9, 1e-3, 1, 1e4]),
    twins=st.booleans(),
    free=st.booleans(),
)
def test_accuracy(seed, shape, dtype, units, alpha, twins, free):
    rng, (n, p) = np.random.default_rng(seed), shape
    design = (
        rng.normal(size=shape) * (rng.random(shape) < 0.4) * 10 ** rng.uniform(-units, units, p)
    )
    design[:, 0] = rng.normal(size=n) + 1e3
    if twins:
        design[:, 3] = design[:, 2]
        design[1] = design[2]
    design, target = design.astype(dtype), rng.normal(size=n).astype(dtype)
    options = {"penalty_factor": np.arange(p) != 1 if free else None}
    exact = Exact(design, target, alpha, **options).coef[1:]
    dense = coefficient_error(rx.fit(design, target, alpha, **options).coefficients, exact, design)
    allowed = max(1e-4 if dtype == np.float32 else 1e-8, 100 * dense)
    matrix = sparse.csr_array(design)
    for result in (
        rx.fit(matrix, target, alpha, **options),
        rx.path(matrix, target, [alpha], **options)[0],
    ):
        assert result.coefficients.dtype == dtype
        assert coefficient_error(result.coefficients, exact, design) <= allowed


@pytest.mark.parametrize("shape", SHAPES)
def test_conjugate_gradients_on_every_backend(xp, shape):
    X, Y, options = problem(shape)
    path = rx.path(xp(X), xp(Y), [[3, 30], [10, 5]], solver="cg", **on(xp, options))
    exact = Exact(X, Y[:, 0], 10, **options)
    assert path.solver == "cg"
    xp.close(path.coefficients[1, 0, :], exact.coef[1:])
    xp.close(path.standard_errors(True)[1, 0, :], np.sqrt(np.diag(exact.covariance())))


def test_a_direction_that_the_residual_hides_is_not_missed():
    rng = np.random.default_rng(0)
    design = rng.normal(size=(200, 20)) * (rng.random((200, 20)) < 0.3)
    design[:, 1] = design[:, 0] * (1 + 1e-6 * rng.normal(size=200))
    target = design @ np.arange(20)
    result = rx.fit(sparse.csr_array(design), target, 0)
    assert result.solver == "svd"
    np.testing.assert_allclose(result.coefficients, np.arange(20), atol=1e-7)
    with pytest.raises(ValueError, match="did not converge"):
        rx.fit(sparse.csr_array(design), target, 0, solver="cg")


def test_too_large_to_factor():
    rng = np.random.default_rng(0)
    matrix, target = (
        sparse.random_array((300_000,) * 2, density=5e-6, rng=rng),
        rng.normal(size=300_000),
    )
    result = rx.fit(matrix, target, 5.0)
    np.testing.assert_allclose(matrix.T @ result.residuals, 5 * result.coefficients, atol=1e-6)
    assert result.r_squared == pytest.approx(result.score_targets(matrix, target))
    for call in (
        result.standard_errors,
        lambda: rx.select(matrix, target),
        lambda: rx.path(matrix, target, [1]),
    ):
        with pytest.raises(MemoryError, match=r"300,000 by 300,000 .* needs about [\d,.]+ GB"):
            call()


@pytest.mark.parametrize("shape", [(200_000, 200), (200, 200_000)])
def test_never_dense_as_a_whole(shape):
    rng = np.random.default_rng(0)
    matrix = sparse.random_array(shape, density=0.002, format="csr", rng=rng)
    # A repeated row and a repeated column call for the careful routes.
    matrix = matrix[np.r_[0, : shape[0] - 1]][:, np.r_[0, : shape[1] - 1]]
    target = rng.normal(size=shape[0])
    tracemalloc.start()
    for cv in ("loo", 3):
        best = rx.select(matrix, target, [0.1, 1], cv=cv, standardize=True).best
    best.confidence_intervals(), best.predict_interval(matrix[:20])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.5 * 8 * shape[0] * shape[1]


@pytest.mark.parametrize("noise", [0.0, 1.0])
@pytest.mark.parametrize("kind", ["shifted", "repeated"])
def test_long_columns_with_a_large_common_part(hold, kind, noise):
    """Rounding in a sum over all rows is magnified by the condition number."""
    matrix, dense, host = hold
    rng, n = np.random.default_rng(0), 200_000
    if kind == "shifted":
        design = rng.normal(size=(n, 4)) + 1e4 * (np.arange(n) >= 2000)[:, None]
    else:
        design = (30 + 0.1 * rng.integers(2, size=(n, 4))) * (rng.random((n, 1)) < 0.4)
    target = design @ [1, 2, -1, 0.5] + noise * rng.normal(size=n)
    result = rx.fit(matrix(design), dense(target), 0)
    expected = np.linalg.lstsq(design - design.mean(axis=0), target - target.mean())[0]
    assert result.solver == "cg"
    assert coefficient_error(host(result.coefficients), expected, design) < 1e-8
