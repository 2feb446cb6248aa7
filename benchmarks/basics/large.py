"""Streams, Dask and sparse matrices."""

from contextlib import contextmanager
from functools import cache, partial

import numpy as np

import ridge_xp as rx

from .. import peers
from ..cases import Case, faster, within
from ..data import dense, response
from ..measure import Reading, Side, distance, isolated, peak, peak_resident, race, timed
from ..peers import solution

ACCURACY = 1e-8
"""What ridge_xp promises, and so what an iterative peer must reach."""


def stream(n, p, batch, held):
    """Slices of an array far larger than the cache, over and over, cost nothing to generate."""
    (X, y), laps = dense(held, p), n // held

    def batches():
        for _ in range(laps):
            for i in range(0, held, batch):
                yield X[i : i + batch], y[i : i + batch]

    ours = Side(lambda: rx.fit(batches(), alpha=laps), solution)
    in_memory = Side(lambda: rx.fit(X, y, 1.0), solution, scale=laps)
    return race(ours, {f"our fit of {held:,} rows in memory, × {laps}": in_memory})


def _stream_resident(n, p, batch):
    X, y = dense(batch, p)
    # Fresh arrays, so that a batch that is kept shows.
    solution(rx.fit(((X.copy(), y.copy()) for _ in range(n // batch)), alpha=1.0))
    return peak_resident()


stream_resident = cache(partial(isolated, _stream_resident))


def stream_memory(n, p, batch):
    return Reading(stream_resident(n, p, batch), 300e6, "the limit", "B")


def stream_flat(n, p, batch):
    used = [stream_resident(rows, p, batch) for rows in (n, n // 10)]
    return Reading(*used, "a tenth of the rows", "B")


@contextmanager
def local_threads():
    import dask

    with dask.config.set(scheduler="threads"):
        yield


@contextmanager
def two_workers():
    from distributed import Client, LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", processes=True, **options) as cluster, Client(cluster):
        yield


def _chunked(n, p, chunk):
    """Held by the workers, so that neither side pays for making the data."""
    import dask
    import dask.array as da

    rng = da.random.default_rng(0)
    X = rng.standard_normal((n, p), chunks=(chunk, p)) + 1
    X, y = dask.persist(X, X[:, 0] - X[:, 1] + rng.standard_normal(n, chunks=chunk) + 1)
    dask.compute(X.sum(), y.sum())  # On a cluster, persist does not wait.
    return X, y


def dask_time(n, p, chunk, scheduler):
    with scheduler():
        X, y = _chunked(n, p, chunk)
        in_memory = Side(partial(rx.fit, X.compute(), y.compute()), solution)
        return race(lambda: solution(rx.fit(X, y)), {"our fit in memory": in_memory})


def dask_memory(n, p, chunk):
    with two_workers():
        X, y = _chunked(n, p, chunk)
        return Reading(peak(lambda: solution(rx.fit(X, y))), X.nbytes, "X", "B")


def sparse(n, p, entries, spread=1):
    """CSR, with `entries` in each row and column scales that differ by a factor of `spread`."""
    from scipy.sparse import csr_array

    rng = np.random.default_rng(0)
    columns = rng.integers(p, size=n * entries, dtype=np.int32)
    values = rng.standard_normal(n * entries) * np.geomspace(spread**-0.5, spread**0.5, p)[columns]
    X = csr_array((values, columns, np.arange(n + 1, dtype=np.int32) * entries), (n, p))
    X.sum_duplicates()
    return X, response(X)


def _exact_slopes(X, y, alpha):
    from scipy.sparse import diags_array
    from scipy.sparse.linalg import LinearOperator, cg

    def product(v):
        fitted = X @ v
        return X.T @ (fitted - fitted.mean()) + alpha * v

    matrix = LinearOperator((X.shape[1],) * 2, product, dtype=float)
    jacobi = diags_array(1 / (X.power(2).sum(axis=0) + alpha))
    return cg(matrix, X.T @ (y - y.mean()), rtol=1e-12, M=jacobi)[0]


def _at_equal_error(X, y, solver, error):
    """scikit-learn at about the loosest `tol` that reaches ACCURACY."""
    tol = ACCURACY
    for attempt in range(6):
        [(name, side)] = peers.sklearn_ridge(X, y, 1.0, solver=solver, tol=tol).items()
        reached = error(side.run().coef_)
        # The error is about proportional to tol. A first try that is far too good is loosened.
        if reached <= ACCURACY and (attempt or reached > ACCURACY / 10):
            return {f"{name[:-1]}, tol {tol:.0e})": Side(side.run, lambda model: model.coef_)}
        tol *= 0.5 * ACCURACY / reached
    raise RuntimeError(f"scikit-learn's {solver} does not reach an error of {ACCURACY}")


def sparse_fit(n, p, entries, spread):
    X, y = sparse(n, p, entries, spread)
    scales = np.sqrt(X.power(2).mean(axis=0) - X.mean(axis=0) ** 2)
    exact = _exact_slopes(X, y, 1.0) * scales

    def error(slopes):
        return distance(slopes * scales, exact)

    def checked(slopes):
        if not error(slopes) <= ACCURACY:
            raise AssertionError(f"our error is {error(slopes):.1e}, over {ACCURACY}")
        return slopes

    ours = Side(lambda: rx.fit(X, y).coefficients, checked)
    sides = _at_equal_error(X, y, "sparse_cg", error) | _at_equal_error(X, y, "lsqr", error)
    return race(ours, sides)


def sparse_errors(n, p, entries):
    X, y = sparse(n, p, entries)

    def centred(gram):
        return gram.toarray() - n * np.outer(X.mean(axis=0), X.mean(axis=0))

    def errors(gram):
        d, V = np.linalg.eigh(centred(gram))
        residuals = y - X @ _exact_slopes(X, y, 1.0)
        df = n - 1 - p + np.sum(1 / (d + 1) ** 2)
        return np.sqrt(n * residuals.var() / df * (V**2 @ (d / (d + 1) ** 2)))

    product = Side(lambda: X.T @ X, errors)
    reading = race(lambda: rx.fit(X, y).standard_errors(), {"bare sparse X.T @ X": product})
    eigh, _ = timed(partial(np.linalg.eigh, centred(X.T @ X)))
    return reading._replace(ours=reading.ours - eigh, note=f"One bare `eigh` took {eigh:.3g} s.")


ROWS = "{n}×{p} from a generator, in batches of {batch}"
STREAM = {"n": 100_000_000, "p": 20, "batch": 100_000}
CHUNKS, DASK = "{n}×{p} in chunks of {chunk}", {"n": 4_000_000, "p": 100, "chunk": 200_000}
CLUSTER = DASK | {"n": 1_600_000}
ENTRIES = "{n}×{p}, {entries} entries a row"
SPARSE = {
    "tall": {"n": 1_000_000, "p": 2_000, "entries": 10},
    "square": {"n": 200_000, "p": 200_000, "entries": 20},
}
CASES = [
    Case("stream", ROWS, stream, within(1.5), held=2_000_000, **STREAM),
    Case("stream-memory", f"Peak of the whole process, {ROWS}", stream_memory, within(1), **STREAM),
    Case("stream-flat", f"Peak of the whole process, {ROWS}", stream_flat, within(1.1), **STREAM),
    *(
        Case(name, f"Dask, {words}, {CHUNKS}", partial(dask_time, scheduler=how), target, **sizes)
        for name, words, how, target, sizes in [
            ("dask-threads", "local threads", local_threads, within(1.5), DASK),
            ("dask-cluster", "two worker processes", two_workers, within(), CLUSTER),
        ]
    ),
    Case(
        "dask-memory", f"Memory of client and scheduler, {CHUNKS}", dask_memory, within(), **CLUSTER
    ),
    *(
        Case(
            f"sparse-{shape}{suffix}",
            f"Sparse fit, {ENTRIES}{words}",
            partial(sparse_fit, spread=spread),
            target,
            **sizes,
        )
        for shape, sizes in SPARSE.items()
        for suffix, words, spread, target in [
            ("", "", 1, faster(1)),
            ("-scaled", ", column scales from 0.3 to 3", 10, faster(2)),
        ]
        if shape == "tall" or spread == 1
    ),
    Case(
        "sparse-errors",
        f"Sparse fit and standard errors, less one bare `eigh`, {ENTRIES}",
        sparse_errors,
        within(1.3),
        **SPARSE["tall"],
    ),
]
