"""What is timed on a GPU. The sizes are for an 80 GB card."""

import sys
import time
from collections import Counter, deque
from contextlib import ExitStack
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import numpy as np
from array_api_compat import array_namespace

import ridge_xp as rx
from ridge_xp._backend import base, library_of

from .. import peers
from ..basics.selection import each_target
from ..cases import Case, faster, within
from ..data import correlated, dense, grid, library
from ..extensions import bands
from ..extensions.kernels import NYSTROM, nystrom_on_device
from ..extensions.many import EACH, each_on_device
from ..measure import Reading, Side, amount, race
from ..peers import solution

TILES = 50
"""One block of rows is repeated, since making 20 GB of random numbers would take a minute."""
STAGES = {
    "elementwise": "shifts and weights",
    "cross_products": "all products of the first pass",
    "_gram": "X'X alone",
    "sum_rows": "all sums over rows",
    "map_rows": "residuals",
    "cholesky": "Cholesky factors",
    "solve_lower": "triangular solves",
}


class Device:
    """One library, on its GPU or on the CPU."""

    def __init__(self, name, gpu):
        self.name, self.gpu, self.library = name, gpu, library(name, gpu)
        self.race = partial(race, wait=self.library.wait, compiles=True)

    def tiled(self, block, times=TILES, axis=0):
        block = self.library.put(np.ascontiguousarray(block))
        return array_namespace(block).concat([block] * times, axis=axis)

    def for_peers(self, *arrays):
        """Neither scikit-learn nor himalaya can work in JAX, so there they get host arrays."""
        import_module("sklearn").set_config(array_api_dispatch=self.name != "jax")
        return [np.asarray(x) if self.name == "jax" else x for x in arrays]

    def pinned(self, shape, dtype):
        """An empty host array that a GPU can read directly, or a plain one where there is none."""
        if self.gpu and self.name == "cupy":
            return import_module("cupyx").empty_pinned(shape, dtype)
        if self.gpu and self.name == "torch":
            return import_module("torch").from_numpy(np.empty(shape, dtype)).pin_memory().numpy()
        return np.empty(shape, dtype)


@cache
def _block(n, p, dtype, kind):
    """A block of X, y and the weights, and the float64 answer for TILES of it."""
    X, y = (correlated if kind == "correlated" else dense)(n // TILES, p, dtype=dtype)
    X += 100 * (kind == "means")
    weights = np.linspace(0.5, 2, len(y), dtype=dtype) if kind == "weighted" else None
    w = np.ones(len(y)) if weights is None else weights.astype(float)
    mean, y_mean = w @ X / w.sum(), w @ y / w.sum()
    Z = (X - mean) * np.sqrt(w)[:, None]
    slopes = np.linalg.solve(Z.T @ Z + np.eye(p) / TILES, Z.T @ ((y - y_mean) * np.sqrt(w)))
    return X, y, weights, (slopes, y_mean - mean @ slopes)


def _tall(device, n, p, dtype, kind):
    """X on the device, our fit of it, and the right answer."""
    X, y, weights, exact = _block(n, p, dtype, "plain" if kind == "fortran" else kind)
    X = device.tiled(X.T, axis=1).T if kind == "fortran" else device.tiled(X)
    weights = None if weights is None else device.tiled(weights)
    return X, partial(rx.fit, X, device.tiled(y), sample_weight=weights), exact


def _tolerance(dtype):
    """Of the slopes, and of the intercept, which sums their errors."""
    return 1e-7 if dtype == np.float64 else (1e-4, 1e-2)


def against_product(device, n, p, dtype, kind):
    X, fit, exact = _tall(device, n, p, dtype, kind)
    # Over millions of rows a float32 product is too rough to check a fit against.
    product = Side(partial(device.library.compile(lambda X: X.T @ X), X), lambda _: exact)
    reading = device.race(Side(fit, solution), {"bare X.T @ X": product}, _tolerance(dtype))
    # JAX compiles a pass whole, so its stages cannot be timed apart.
    return reading if device.name == "jax" else reading._replace(note=_profile(device, X, fit))


def _profile(device, X, fit):
    """The time in each of the backend's operations, with a wait around every call."""
    own, seconds = library_of(X), Counter()

    def timed(name, function, *args):
        device.library.wait(None)
        start = time.perf_counter()
        result = device.library.wait(function(*args))
        seconds[name] += time.perf_counter() - start
        return result

    with ExitStack() as stack:
        for name, words in STAGES.items():
            stack.enter_context(patch.object(own, name, partial(timed, words, getattr(own, name))))
        timed("in all", fit)
    parts = (f"{words} {amount(spent, 's')}" for words, spent in seconds.items())
    return f"Profile: {', '.join(parts)}."


def against_routes(device, n, p, dtype, kind):
    """The same fit by the routes that were not taken. A ratio above 1 argues for one of them."""
    X, fit, exact = _tall(device, n, p, dtype, kind)
    own, run_rows = library_of(X), base._run_rows

    def route(target, **changes):
        def run():
            with patch.multiple(target, **changes):
                return fit()

        return Side(run, solution)

    sides = {"one panel": route(own, panels=1), "two panels": route(own, panels=2)}
    if dtype == np.float32:
        sides["float64 products"] = route(own, product_dtype=lambda _: own.max_float)
    else:
        sides["runs twice as long"] = route(base, _run_rows=lambda *x: 2 * run_rows(*x))
        sides["runs half as long"] = route(base, _run_rows=lambda *x: run_rows(*x) // 2)
        sides["no runs"] = route(base, _run_rows=lambda *_: n)
    reading = device.race(Side(fit, solution), sides, _tolerance(dtype))
    if device.name != "cupy" or not device.gpu:
        return reading
    syrk = Side(partial(import_module("cupy.cublas").syrk, "N", X.T), lambda _: exact)
    bare = device.race(Side(fit, solution), {"syrk": syrk}, _tolerance(dtype))
    return reading._replace(note=f"{reading.note} A bare syrk takes {amount(bare.other, 's')}.")


def against_sklearn(device, n, p, dtype):
    X, y = map(device.tiled, dense(n // TILES, p, dtype=dtype))
    sides = peers.sklearn_ridge(*device.for_peers(X, y), 1.0)
    # scikit-learn sums all rows in float32. The product cases hold us to much less.
    tolerance = 1e-6 if dtype == np.float64 else 5e-2
    return device.race(Side(partial(rx.fit, X, y), solution), sides, tolerance)


def leave_one_out(device, n, p, a, dtype):
    (X, y), alphas = map(device.tiled, dense(n // TILES, p, dtype=dtype)), grid(a)
    sides = peers.sklearn_leave_one_out(*device.for_peers(X, y), alphas)
    return device.race(Side(partial(rx.select, X, y, alphas), peers.choice), sides)


def folds(device, n, p, k, a, dtype):
    (X, Y), alphas = dense(n, p, k // 10, dtype), grid(a)
    X, Y = device.library.put(X), device.tiled(Y, 10, axis=1)
    ours = each_target(X, Y, alphas, 5)
    device.library.wait(ours.run())
    name = device.name
    if name == "jax":  # himalaya has no JAX backend, so it gets the same numbers in PyTorch.
        name, X, Y = "torch", *map(library("torch", device.gpu).put, map(np.array, (X, Y)))
    backend = "torch_cuda" if name == "torch" and device.gpu else name
    options = {"per_target": True, "backends": [backend], "n_targets_batch": 10_000}
    wait = library(name, device.gpu).wait
    # himalaya may be too slow to run twice, so its kernels are compiled on a corner of the data.
    corner = X[: n // 10, : p // 10], Y[: n // 10, : k // 10]
    for side in peers.himalaya(*corner, alphas, **options).values():
        wait(side.run())
    sides = peers.himalaya(X, Y, alphas, **options)
    return race(ours, sides, 1e-3, wait=lambda result: wait(device.library.wait(result)))


def from_host(device, n, p, dtype, pinned):
    block, y, _, exact = _block(n, p, dtype, "plain")
    X = (device.pinned if pinned else np.empty)((TILES * len(y), p), dtype)
    np.concatenate([block] * TILES, out=X)
    # JAX cannot allocate pinned memory, so there PyTorch measures the link.
    link = Device("torch", device.gpu) if device.name == "jax" else device
    source, y = link.pinned(block.shape, dtype), np.tile(y, TILES)
    source[...] = block
    copy = Side(lambda: list(deque(map(link.library.put, [source] * TILES), 2)), lambda _: exact)
    ours = Side(partial(rx.fit, X, y, backend=device.name), solution)
    sides = {"copying as much from pinned memory": copy}
    return race(ours, sides, 1e-7, wait=link.library.wait, compiles=True)


def syncs(_name, _gpu, call, limit, n, p):
    """A GPU does not report its waits, so they are counted on the tests' fake CuPy."""
    sys.path.insert(0, str(Path(__file__).parents[2] / "tests" / "fake_cupy"))
    cupy = import_module("cupy")
    data = tuple(map(cupy.asarray, dense(n, p)))
    cupy.counts.clear()
    call(*data)
    note = f"Counted on a fake CuPy, with {cupy.counts['operations']:,} device operations."
    return Reading(cupy.counts["syncs"], limit, "the goal", "syncs", note)


def _case(name, work, measure, target, dtype=np.float64, **sizes):
    def on_device(library_name, gpu, **sizes):
        device = Device(library_name, gpu)
        with device.library.scope(dtype):
            return measure(device, dtype=dtype, **sizes)

    return Case(name, f"{work}, {dtype.__name__}", on_device, target, **sizes)


def _tall_case(measure, prefix, kind, dtype, target):
    name, work = f"{prefix}-{kind}-{dtype.__name__}", f"A fit, {{n}}×{{p}}, {KINDS[kind]}"
    return _case(name, work, partial(measure, kind=kind), target, dtype, n=5_000_000, p=500)


KINDS = {
    "plain": "C order",
    "means": "large means",
    "fortran": "Fortran order",
    "weighted": "weighted",
    "correlated": "strongly correlated",
}


def tall_fits(dtype, first):
    """The `first` library has the tighter target, and runs more kinds of data."""
    targets = dict.fromkeys(["plain", "means"], 1.0 if first else 1.3)
    if first:
        targets |= {"fortran": 1.3, "weighted": 1.3}
        targets |= {"correlated": None} if dtype == np.float32 else {}
    return [_tall_case(against_product, "product", x, dtype, within(targets[x])) for x in targets]


def _host_case(name, words, pinned, n):
    measure = partial(from_host, pinned=pinned)
    return _case(name, f"A fit of {words}, {{n}}×{{p}}", measure, faster(0.6), n=n, p=500)


ROUTES = [
    _tall_case(against_routes, "routes", kind, dtype, within())
    for kind, dtype in [("plain", np.float32), ("correlated", np.float32), ("plain", np.float64)]
]
MILLION = {"n": 1_000_000, "p": 500}
AGAINST_SKLEARN = [
    *(
        _case(f"fit-{x.__name__}", "A fit, {n}×{p}", against_sklearn, faster(1.5), x, **MILLION)
        for x in (np.float32, np.float64)
    ),
    _case("loo", "Leave-one-out, {n}×{p}, {a} alphas", leave_one_out, faster(20), **MILLION, a=100),
]
MANY = {"n": 10_000, "p": 2_000, "k": 50_000, "a": 20}
FOLDS = _case(
    "folds", "5 folds, {n}×{p}, {k} targets, {a} alphas", folds, faster(12), np.float32, **MANY
)
KERNEL_RIDGE = _case("nystrom", NYSTROM, nystrom_on_device, within(2), n=200_000, m=1_000, a=20)
FIT_EACH = _case("fit-each", EACH, each_on_device, faster(), groups=100_000, rows=100, p=10)
BANDS = _case(
    "bands",
    "4 bands, 5 folds, {n}×{p}, {k} targets",
    bands.on_device,
    faster(),
    np.float32,
    n=4_000,
    p=600,
    k=10_000,
)
HOST = _host_case("host", "host data", False, 2_000_000)
HOST_PINNED = _host_case("host-pinned", "pinned host data", True, 1_000_000)
SYNCS = [
    Case(name, f"Host syncs in {work}, {{n}}×{{p}}", measure, within(1), n=1_000, p=20)
    for name, work, measure in [
        ("syncs-fit", "`fit`", partial(syncs, call=rx.fit, limit=5)),
        ("syncs-folds", "`select(cv=5)`", partial(syncs, call=partial(rx.select, cv=5), limit=20)),
    ]
]

HEADLINES = {
    "product-plain-float32": "One fit, {n}×{p}, float32",
    "fit-float32": "One fit, {n}×{p}, float32",
    "loo": "Leave-one-out, {a} alphas, {n}×{p}",
    "folds": "5 folds, an alpha for each of {k} targets, {n}×{p}",
    "bands": "4 bands, 5 folds, {k} targets, {n}×{p}",
}


def jobs(libraries):
    """Each library with cases that share a process, the most telling first."""
    first, *others = libraries
    floats = (np.float32, np.float64)
    return [
        *((first, tall_fits(dtype, True)) for dtype in floats),
        (first, [FOLDS]),
        (first, [HOST, HOST_PINNED]),
        (first, AGAINST_SKLEARN),
        (first, [KERNEL_RIDGE, FIT_EACH, *([BANDS] if first != "jax" else [])]),
        (first, SYNCS),
        *((name, [x for dtype in floats for x in tall_fits(dtype, False)]) for name in others),
        *((name, [HOST, FOLDS]) for name in others),
        *([(first, ROUTES)] if first != "jax" else []),
    ]
