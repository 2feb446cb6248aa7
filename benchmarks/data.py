"""Seeded test problems, and the array libraries that they can be put in."""

from collections.abc import Callable
from contextlib import contextmanager, nullcontext
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np


def tolerance(dtype) -> float:
    """Room for the peers' rounding. The tests hold ridge_xp itself to far less."""
    return 1e-6 if np.dtype(dtype) == np.float64 else 2e-3


def dense(n, p, k=None, dtype=np.float64, order="C"):
    """X, with correlated, uncentred columns of unequal scale, and y of shape (n,) or (n, k)."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p), dtype) if order == "C" else rng.standard_normal((p, n), dtype).T
    X += 0.3 * rng.standard_normal((n, 1), dtype)
    X *= rng.uniform(1, 3, p).astype(dtype)
    X += rng.standard_normal(p, dtype)
    return X, response(X, k)


def correlated(n, p, dtype=np.float64):
    """X, in which any two columns have a correlation of a half, and y."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p), dtype)
    X += rng.standard_normal((n, 1), dtype)
    return X, response(X)


def response(X, k=None):
    """Some slopes are zero and the signal differs by target, so p-values and best alphas vary."""
    rng = np.random.default_rng(1)
    n, p = X.shape
    slopes = rng.standard_normal((p, k or 1)) * np.geomspace(1, 0.1, k or 1) / p**0.5
    slopes[::4] = 0
    Y = X @ slopes.astype(X.dtype) + rng.standard_normal((n, k or 1), X.dtype) + 1
    return Y if k else Y[:, 0]


def grid(count):
    return np.geomspace(1e-1, 1e5, count)


def labels(n, count):
    """Integers in random order, each of which appears."""
    return np.random.default_rng(2).permutation(n) % count


def copies(times, *arrays):
    """Each array, with all its rows so many times."""
    return [np.concatenate([x] * times) for x in arrays]


def with_gaps(Y):
    """5% of the values are missing, so that each target has its own pattern."""
    return np.where(np.random.default_rng(4).random(Y.shape) < 0.05, np.nan, Y)


def embeddings(n, p, k, dtype=np.float64):
    """Features whose means differ a little by class, and the classes."""
    X, y = dense(n, p, dtype=dtype)[0], labels(n, k)
    X += 0.2 * np.random.default_rng(3).standard_normal((k, p), dtype)[y]
    return X, y


def frame(library, X, **more):
    """The columns x0, x1 and so on, and `more`. Those of a Fortran-ordered X are not copied."""
    module, names = import_module(library), column_names(X)
    if library == "pandas":
        table = module.DataFrame(X, columns=names, copy=False)
        return table.assign(**more) if more else table
    return module.DataFrame(dict(zip(names, X.T, strict=True)) | more)


def column_names(X):
    return [f"x{j}" for j in range(X.shape[1])]


class Library(NamedTuple):
    name: str
    put: Callable[[np.ndarray], Any] = np.asarray
    wait: Callable[[Any], Any] = lambda result: result
    """Blocks until the result is computed, and returns it."""
    compile: Callable[[Callable], Callable] = lambda function: function
    scope: Callable[[Any], Any] = lambda dtype: nullcontext()
    """The context in which arrays of a float type keep it."""


def library(name: str, gpu: bool = False) -> Library:
    if name == "jax":
        import jax

        @contextmanager
        def scope(dtype):
            # On a GPU the default product is TF32, which is less work than float32.
            with jax.enable_x64(dtype == np.float64), jax.default_matmul_precision("highest"):
                yield

        return Library(name, jax.device_put, jax.block_until_ready, jax.jit, scope)
    if name == "torch":
        import torch

        if not gpu:
            return Library(name, torch.from_numpy)
        return Library(name, lambda x: torch.from_numpy(x).cuda(), _after(torch.cuda.synchronize))
    if name == "cupy":
        import cupy

        return Library(name, cupy.asarray, _after(cupy.cuda.Device().synchronize))
    return Library(name)


def _after(synchronize):
    def wait(result):
        synchronize()
        return result

    return wait
