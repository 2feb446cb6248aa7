"""Every feature with every other, on seeded random draws, against the 250-digit definitions."""

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import assume, given
from hypothesis import strategies as st
from oracle import Exact, coefficient_error, real
from samples import batches

import ridge_xp as rx
from conftest import make_backend

SHAPES = {
    "tall": (20, 4),
    "square": (6, 6),
    "wide": (6, 10),
    "one row": (1, 3),
    "one column": (12, 1),
    "rank-deficient": (20, 4),
}
COVARIANCES = ["classic", "HC0", "HC1", "HC2", "HC3", "CR1", "HAC", "error_cov", "sigma2"]
SOURCES = ["array", "frame", "sparse", "stream", "dask"]


def draw_problem(seed, shape, dtype, units, offset, weighted, factors, k):
    rng, (n, p) = np.random.default_rng(seed), SHAPES[shape]
    X = rng.integers(-64, 64, (n, p)) / 32
    X[:, 1:] *= rng.random((n, p - 1)) < 0.8
    Y = X @ rng.normal(size=(p, k)) + rng.normal(size=(n, k)) + min(offset, 100)
    X[:, 0] += offset
    if shape == "rank-deficient":
        X[:, 3] = X[:, 1] - X[:, 2]
    # Powers of two keep the collinearity exact.
    X *= 2.0 ** rng.integers(-units, units + 1, p)
    weight = (
        (2.0 ** rng.integers(-3, 4, n) * (np.arange(n) != 2)).astype(dtype) if weighted else None
    )
    factor = rng.uniform(0.2, 5, p) * (np.arange(p) != 1) if factors else None
    return X.astype(dtype), Y.astype(dtype), weight, factor


def error_options(cov_type, n):
    if cov_type == "error_cov":
        return {}, {"error_cov": 1.0 + np.arange(n) % 3}
    if cov_type == "sigma2":
        return {"sigma2": 2.0}, {}
    lag = {"max_lag": min(2, n - 1)} if cov_type == "HAC" else {}
    return {"cov_type": cov_type, **lag}, {
        "clusters": np.arange(n) % 3
    } if cov_type == "CR1" else {}


def deliver(source, xp, rows):
    """The arguments that hand `rows` over as this kind of source."""
    X, n = rows["X"], len(rows["X"])
    if source == "frame":
        return rows | {"X": pd.DataFrame(X), "y": pd.DataFrame(rows["y"])}
    if source == "sparse":
        return rows | {"X": scipy.sparse.coo_array(X)}
    if source == "dask":
        return rows | {"X": da.from_array(X, chunks=(5, 2))}
    moved = {name: x if name == "clusters" else xp(x, x.dtype) for name, x in rows.items()}
    if source == "array":
        return moved
    cut = batches([n // 2], **rows) if n > 1 else [rows]
    return {
        "X": [
            {k: x if k == "clusters" else xp(x, x.dtype) for k, x in part.items()} for part in cut
        ]
    }


@pytest.mark.parametrize(
    "library", ["numpy", "torch", "strict", pytest.param("jax64", marks=pytest.mark.full)]
)
@given(
    seed=st.integers(0, 2**31),
    shape=st.sampled_from(list(SHAPES)),
    dtype=st.sampled_from([np.float64, np.float32]),
    units=st.sampled_from([0, 4, 16]),
    offset=st.sampled_from([0, 3, 4096]),
    weighted=st.booleans(),
    factors=st.booleans(),
    k=st.sampled_from([1, 2]),
    cov_type=st.sampled_from(COVARIANCES),
    source=st.sampled_from(SOURCES),
    intercept=st.booleans(),
    standardize=st.booleans(),
    alpha=st.sampled_from([1.0, 1e-3, 1e3]),
    path=st.booleans(),
)
def test_any_combination(library, cov_type, source, intercept, standardize, alpha, path, **draws):
    # Each new shape costs JAX seconds of compiling.
    assume(library != "jax64" or draws["seed"] % 8 == 0)
    X, Y, weight, factor = draw_problem(**draws)
    model = {"penalty_factor": factor, "fit_intercept": intercept, "standardize": standardize}
    errors, rows = error_options(cov_type, len(X))
    exact = Exact(X, Y[:, -1], alpha, weight, **model)
    xp, context = make_backend(library)
    host_data = source in ("frame", "sparse", "dask")
    backend = library.removesuffix("64") if host_data and library != "strict" else None
    rows |= {"X": X, "y": Y} | ({} if weight is None else {"sample_weight": weight})

    with context, dask.config.set(scheduler="sync"):  # JAX's x64 context is for this thread alone.
        arguments = deliver(source, xp, rows) | model | errors | {"backend": backend}
        if cov_type == "CR1" and len(X) == 1:
            with pytest.raises(ValueError, match="only one cluster"):
                rx.fit(**arguments)
            return
        result = (
            rx.path(**arguments, alphas=[7, alpha])[1] if path else rx.fit(**arguments, alpha=alpha)
        )
        result = result.to_backend("numpy").target(-1)

    tolerance = 1e-8 if X.dtype == np.float64 else 1e-4
    slopes = exact.coef[intercept:]
    assert result.coefficients.dtype == X.dtype
    if np.any(slopes * X.std(axis=0)):
        assert coefficient_error(result.coefficients, slopes, X) <= tolerance
    fitted = real(exact.design(X) @ exact.beta)
    np.testing.assert_allclose(
        result.predict(X), fitted, atol=10 * tolerance * np.abs(fitted).max()
    )
    assert result.edf == pytest.approx(exact.edf, rel=10 * tolerance, abs=1e-12)
    if exact.df_residual < 1e-6:
        return
    assert result.mse == pytest.approx(exact.mse, rel=100 * tolerance)
    extra = {name: rows[name] for name in ("clusters", "error_cov") if name in rows}
    expected = np.sqrt(np.abs(np.diag(exact.covariance(**errors, **extra))))[intercept:]
    scale = np.abs(X).max(axis=0) if len(X) == 1 else X.std(axis=0)
    found = result.standard_errors()
    assert (
        np.linalg.norm((found - expected) * scale)
        <= 100 * tolerance * np.linalg.norm(expected * scale) + 1e-30
    )
