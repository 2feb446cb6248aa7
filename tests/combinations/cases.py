"""A case is a set of words. These are the data, arguments and definition that they mean."""

import pickle
import re
import tempfile
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pandas as pd
import scipy.sparse
from dense import Dense
from hypothesis import strategies as st
from samples import batches

import ridge_xp as rx
from conftest import make_backend

DIRT = ["outlier", "repeated rows", "copy", "constant", "zeros", "constant y", "int8", "offset"]
DIRT += ["float32", "units"]
LIBRARIES = ["numpy", "numpy", "numpy", "torch" if find_spec("torch") else "numpy", "strict"]
ONE_PASS = {"iterator", "moments", "scaled moments", "partial_fit"}
STREAMS = {"batches", "dask", *ONE_PASS}
MISSING = {"missing rows", "missing targets", "empty target"}


def words(one_of, some_of):
    """One word from each list of `one_of`, and each word of `some_of` at the rate given."""

    def draw(seed):
        rng = np.random.default_rng(seed)
        chosen = {str(rng.choice(choices)) for choices in one_of}
        return seed, chosen | {word for rate, x in some_of for word in x if rng.random() < rate}

    return st.integers(0, 2**31).map(draw)


@contextmanager
def refusals(case, listed):
    """An error passes only if `listed` has its text, and the case has a word of each group."""
    try:
        yield
    except (ValueError, TypeError) as error:
        if not any(
            re.search(text, str(error)) and all(case.has(*group) for group in groups)
            for text, *groups in listed
        ):
            raise


def on_jax(draw):
    seed, chosen = draw
    return seed, chosen - set(LIBRARIES) | {"jax64"}


def close(found, expected, tolerance=1e-6, size=0.0):
    """Equal in shape, in where they are NaN, and beside the largest entry or `size` in value."""
    size = max(size, np.max(np.abs(expected), initial=0, where=np.isfinite(expected)))
    slack = 1000 if np.asarray(found).dtype == np.float32 else 1
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_allclose(found, expected, rtol=0, atol=slack * (tolerance * size + 1e-9))


class Case:
    def __init__(self, seed, chosen):
        self.words, rng, has = chosen, np.random.default_rng(seed), lambda x: x in chosen
        n, p = (18, 22) if has("wide") else (30, 6)
        self.k = k = 2 if self.has("targets", "per target", *MISSING - {"missing rows"}) else 1
        X = rng.integers(-30, 30, (n, p)) / (1 if has("int8") else 16)
        X[:, 1:] *= rng.random((n, p - 1)) < 0.9
        Y = X @ rng.normal(size=(p, k)) + X.std() * rng.normal(size=(n, k)) + 3
        if has("outlier"):
            X[5, 0], Y[8] = 127 if has("int8") else 2000, 300
        if has("offset"):
            X[:, 2] += 64 if has("int8") else 1024
        if has("repeated rows"):
            X[-3:], Y[-2:] = X[:3], Y[1:3]
        for word, j, column in (("constant", 3, 7), ("zeros", 4, 0), ("copy", 5, X[:, 0])):
            if has(word):
                X[:, j] = column
        if has("constant y"):
            Y[:, 0] = 2
        if has("units") and not has("int8"):
            X *= 2.0 ** rng.integers(-5, 6, p)
        X, Y = (x.astype(np.float32 if has("float32") else float) for x in (X, Y))
        self.clean, self.Y = (X.astype(float), Y.astype(float)), Y
        self.X = X.astype(np.int8) if has("int8") and not has("missing rows") else X
        w = 2.0 ** rng.integers(-2, 3, n) * (np.arange(n) != 7) if has("weights") else np.ones(n)
        self.rows = {"sample_weight": w} if has("weights") else {}
        self.weights = np.tile(w[:, None], k)
        if has("missing rows"):
            X[4, 1], Y[11], self.weights[[4, 11]] = np.nan, np.nan, 0
        if has("missing targets"):
            Y[[1, 13], [0, 1]], self.weights[[1, 13], [0, 1]] = np.nan, 0
        if has("empty target"):
            Y[:, 0], self.weights[:, 0] = np.nan, 0

        self.factor = rng.uniform(0.3, 3, p) if has("factors") else np.ones(p)
        self.factor[1] *= not has("unpenalised")
        self.prior = rng.normal(size=(k, p)) * has("prior_mean")
        if has("excluded"):
            self.factor[-1], self.prior[:, -1] = np.inf, 0
        self.bounds = {0: (0, np.inf), 2: (-0.25, 0.5)} if has("bounds") else {}
        self.labels = np.array(list("zebra"))[np.arange(n) * 3 % 5]
        self.D = np.ones((n, int(not has("no intercept"))))
        if has("absorb"):
            sets = np.c_[np.array([9, -2, 4])[np.arange(n) % 3], np.arange(n) // 2 % 2]
            self.rows["absorb"] = sets = sets[:, : 1 + seed % 2]
            self.D = 1.0 * np.hstack([np.equal.outer(x, np.unique(x)) for x in sets.T])
        self.options = self._options(p)

    def _options(self, p):
        sides = np.array([self.bounds.get(j, (-np.inf, np.inf)) for j in range(p)]).T
        offered = {
            "penalty_factor": (self.factor, "factors", "unpenalised", "excluded"),
            "prior_mean": (self.prior, "prior_mean"),
            "bounds": (tuple(sides), "bounds"),
            "standardize": (True, "standardize"),
            "fit_intercept": (False, "no intercept"),
            "missing": ("drop", *MISSING),
        }
        return {name: value for name, (value, *when) in offered.items() if self.has(*when)}

    def has(self, *any_of):
        return not self.words.isdisjoint(any_of)

    def one(self, choices):
        return next(word for word in choices if word in self.words)

    @property
    def targets(self):
        """The numbers of those that have rows."""
        return range(self.has("empty target"), self.k)

    def dense(self, j):
        X, Y = self.clean
        rest = self.factor, self.prior[j], self.bounds, self.has("standardize")
        problem = Dense(X, Y[:, j], self.weights[:, j], self.D, *rest)
        if not self.has("scaled moments"):
            return problem
        decay = np.where(np.arange(len(X)) < 5, 0.5, 1)
        return problem._replace(w=problem.w * decay, decay=decay)

    @contextmanager
    def running(self):
        self.library = self.one([*LIBRARIES, "jax64"])
        self.xp, context = make_backend(self.library)
        with context, dask.config.set(scheduler="sync"):
            yield

    def moved(self, rows):
        """The numbers go to the case's library, and the labels stay in NumPy."""
        numbers = ("X", "y", "sample_weight", "error_cov")
        return {
            name: self.xp(x, x.dtype) if name in numbers and x.dtype.kind != "U" else x
            for name, x in rows.items()
        }

    def delivered(self, **more):
        """The arguments that hand the rows over as the case's kind of source."""
        rows = {"X": self.X, "y": self.Y} | self.rows | more
        X, uploads = rows["X"], self.library in ("torch", "jax64")
        backend = {"backend": self.library.removesuffix("64")} if uploads else {}
        if self.has("frame", "formula"):
            y = (pd.DataFrame if rows["y"].ndim == 2 else pd.Series)(rows["y"])
            return rows | {"X": pd.DataFrame(X).add_prefix("x"), "y": y} | backend
        if self.has("sparse"):
            return rows | {"X": scipy.sparse.csr_array(X)} | backend
        if self.has("dask"):
            return rows | {"X": da.from_array(X, chunks=(11, -1))} | backend
        if not self.has(*STREAMS):
            return self.moved(rows)
        parts = [self.moved(part) for part in batches([5, 12], **rows)]
        if self.has("moments", "scaled moments"):
            missing = self.options.get("missing", "raise")
            first, second = (rx.moments(x, missing=missing) for x in (parts[:1], parts[1:]))
            return {"X": (first if self.has("moments") else 0.5 * first) + second}
        return {"X": iter(parts) if self.has("iterator") else parts}

    def trained(self, estimator, data, options):
        """An estimator, fitted to the `delivered` data."""
        if "backend" in data:
            options = options | {"backend": data.pop("backend")}
        if self.has("partial_fit"):
            model = estimator(**options)
            for part in data["X"]:
                model.partial_fit(**part)
            return model
        if not self.has("formula"):
            return estimator(**options).fit(**data)
        X, y = data.pop("X"), pd.DataFrame(data.pop("y")).add_prefix("y")
        formula = " ~ ".join(" + ".join(side) for side in (y, X))
        formula += " - 1" * (not options.pop("fit_intercept", True))
        return estimator.from_formula(formula, X.join(y), **data, **options)

    def new_rows(self):
        X = self.clean[0]
        if self.has("frame", "formula"):
            return pd.DataFrame(X).add_prefix("x")
        return X if self.has("sparse", "dask", "file") else self.xp(X)

    def stored(self, value):
        if self.has("pickle") and self.library != "strict":
            value = pickle.loads(pickle.dumps(value))
        if self.has("file"):
            with tempfile.TemporaryDirectory() as folder:
                rx.save(value, Path(folder) / "model", residuals=True)
                value = rx.load(Path(folder) / "model")
        return value

    def host(self, array):
        return np.asarray(
            array if isinstance(array, np.ndarray | np.generic) else self.xp.to_host(array)
        )
