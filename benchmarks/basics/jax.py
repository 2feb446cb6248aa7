"""JAX's transformations, in its default float32 unless a case says otherwise."""

from functools import partial

import numpy as np

import ridge_xp as rx

from ..by_hand import ByHand
from ..cases import Case, faster, within
from ..data import copies, dense, grid, library, tolerance
from ..measure import Reading, Side, race
from ..peers import solution


def _race(ours, sides, dtype=np.float32):
    return race(ours, sides, tolerance(dtype), wait=library("jax").wait, compiles=True)


def _by_hand(X, y, alpha):
    import jax
    from jax.scipy.linalg import cho_factor, cho_solve

    mean = X.mean(axis=0)
    Z = X - mean
    system = Z.T @ Z + alpha * jax.numpy.eye(X.shape[1])
    slopes = cho_solve(cho_factor(system), (y - y.mean()) @ Z)
    return slopes, y.mean() - mean @ slopes


def _fit(X, y, alpha):
    return solution(rx.fit(X, y, alpha))


def _mapped(transform, arguments, compiling):
    """Our fit against the hand-written one, both transformed: their running, or their compiling."""
    import jax

    # Data passed as arguments, since XLA may fold constants at compile time.
    arguments = jax.device_put(arguments)

    def side(function):
        jitted = jax.jit(transform(function))

        def build():
            jax.clear_caches()
            return jitted.lower(*arguments).compile()

        return Side(build, lambda run: run(*arguments)) if compiling else lambda: jitted(*arguments)

    sides = side(_fit), {"hand-written Cholesky solve": side(_by_hand)}
    return race(*sides, tolerance(np.float32)) if compiling else _race(*sides)


def vmap(n, p, a, compiling=False):
    import jax

    arguments = (*dense(n, p, dtype=np.float32), grid(a).astype(np.float32))
    return _mapped(lambda fit: jax.vmap(fit, (None, None, 0)), arguments, compiling)


def data_sets(n, p, sets, differentiate=False, compiling=False):
    import jax

    def transform(fit):
        fits = jax.vmap(fit, (0, 0, None))
        if not differentiate:
            return fits
        return jax.grad(lambda *data: sum((x**2).sum() for x in fits(*data)), (0, 1, 2))

    X, y = dense(sets * n, p, dtype=np.float32)
    return _mapped(transform, (X.reshape(sets, n, p), y.reshape(sets, n), np.float32(1)), compiling)


def eager(n, p):
    import jax

    (X, y), compiled = jax.device_put(dense(n, p, dtype=np.float32)), jax.jit(rx.fit)
    jitted = Side(lambda: compiled(X, y), solution)
    return _race(Side(lambda: rx.fit(X, y), solution), {"our jitted fit": jitted})


def recompilation(n, p):
    import jax

    def compilations(X, y, alpha):
        events = []

        def listen(event, *_, **__):
            events.append(event)

        jax.monitoring.register_event_duration_secs_listener(listen)
        try:
            jax.block_until_ready(solution(rx.fit(X, y, alpha)))
        finally:
            jax.monitoring.unregister_event_duration_listener(listen)
        return events.count("/jax/core/compile/backend_compile_duration")

    X, y = dense(n, p, dtype=np.float32)
    jax.clear_caches()
    first = compilations(*jax.device_put((X, y)), 1.0)
    second = compilations(*jax.device_put((X + 1, y + 1)), 2.0)
    return Reading(second, first, "the first call", "compiled")


def compile_time(n, p):
    import jax

    def side(rows):
        shapes = [jax.ShapeDtypeStruct(shape, np.float32) for shape in ((rows, p), (rows,))]

        def run():
            jax.clear_caches()
            return jax.jit(rx.fit).lower(*shapes).compile()

        # Repeated rows give the same slopes, but for the slight effect of alpha.
        data = copies(rows // n, *dense(n, p, dtype=np.float32))
        return Side(run, lambda compiled: compiled(*data).coefficients)

    return race(side(10 * n), {"a tenth of the rows": side(n)}, tolerance(np.float32))


def gradient(n, p):
    import jax

    def by_hand(alpha, X, y):
        hand = ByHand(X, y, alpha)
        return (((y - hand.predict(X)[:, 0]) / (1 - hand.leverage(X))) ** 2).mean()

    def side(score):
        compiled = jax.jit(jax.grad(score))
        return lambda: compiled(10.0, X, y)

    with library("jax").scope(np.float64):
        X, y = jax.device_put(dense(n, p))
        ours = side(lambda alpha, X, y: rx.select(X, y, alpha[None]).scores[0])
        return _race(ours, {"bare products": side(by_hand)}, np.float64)


TALL = {"n": 200_000, "p": 100}
GRID, SETS = {"n": 5_000, "p": 50, "a": 50}, {"n": 100, "p": 16, "sets": 256}
MAPPED = [
    ("grid", "`jit(vmap(fit))`, {a} alphas, {n}×{p}", vmap, 1, GRID),
    ("sets", "`jit(vmap(fit))`, {sets} data sets of {n}×{p}", data_sets, 2, SETS),
    (
        "sets-grad",
        "`jit(grad(vmap(fit)))`, {sets} data sets of {n}×{p}",
        partial(data_sets, differentiate=True),
        3,
        SETS,
    ),
]
CASES = [
    *(Case(name, title, run, within(most), **sizes) for name, title, run, most, sizes in MAPPED),
    *(
        Case(
            f"compile-{name}",
            f"Compiling {title}",
            partial(run, compiling=True),
            within(6),
            **sizes,
        )
        for name, title, run, _, sizes in MAPPED
        if name != "sets"  # Compiling its gradient includes it.
    ),
    Case("vmap", "`jit(vmap(fit))`, {a} alphas, {n}×{p}", vmap, faster(2), n=20_000, p=300, a=200),
    Case("eager", "A second eager fit, {n}×{p}", eager, within(2), **TALL),
    Case("recompilation", "New values and alpha, {n}×{p}", recompilation, within(0), **TALL),
    Case("compile", "Compiling `fit`, 10 × {n}×{p}", compile_time, within(), n=100_000, p=50),
    Case(
        "grad",
        "`jit(grad)` of the leave-one-out score, {n}×{p}, float64",
        gradient,
        within(),
        n=50_000,
        p=100,
    ),
]
