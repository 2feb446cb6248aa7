"""Kernel ridge. himalaya and scikit-learn's `KernelRidge` fit no intercept, so neither do we."""

from functools import cache, partial

import numpy as np

import ridge_xp as rx

from .. import peers
from ..cases import Case, faster, within
from ..measure import Reading, Side, peak, race, require_agreement, timed

FEATURES = 20
GAMMA = 1 / FEATURES


def curved(n):
    """X, a smooth target with noise, and some new rows."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, FEATURES))
    y = np.sin(X[:, 0] + X[:, 1]) + X[:, 2] * X[:, 3] / 2 + 0.5 * rng.normal(size=n)
    return X, y, rng.normal(size=(200, FEATURES))


def grid(a):
    """A kernel's entries are at most 1, so its alphas are small."""
    return np.geomspace(1e-3, 1e2, a)


def one_alpha(n):
    from sklearn.kernel_ridge import KernelRidge

    X, y, new = curved(n)
    ours, theirs = (
        Side(partial(model.fit, X, y), lambda fit: fit.predict(new))
        for model in (rx.KernelRidge(gamma=GAMMA, fit_intercept=False), KernelRidge(kernel="rbf"))
    )
    return race(ours, {"scikit-learn": theirs})


@cache
def _himalaya_once(n, a):
    """Its time, its alpha and its predictions."""
    from himalaya.backend import set_backend
    from himalaya.kernel_ridge import KernelRidgeCV

    X, y, new = curved(n)
    set_backend("numpy")
    peer = KernelRidgeCV(grid(a), kernel="rbf", kernel_params={"gamma": GAMMA}, cv=5, warn=False)
    return timed(partial(peer.fit, X, y))[0], peer.best_alphas_, peer.predict(new)


def selection(n, a, cv):
    X, y, new = curved(n)
    model = rx.KernelRidgeCV(grid(a), gamma=GAMMA, cv=cv, fit_intercept=False)
    ours, model = timed(partial(model.fit, X, y))
    theirs, alpha, predictions = _himalaya_once(n, a)
    if cv == "loo":  # It may choose another alpha than folds do, so ours is fitted at theirs.
        model = rx.KernelRidge(alpha, gamma=GAMMA, fit_intercept=False).fit(X, y)
    require_agreement("himalaya", model.predict(new), predictions, 1e-4)
    return Reading(ours, theirs, "himalaya, 5 folds")


def nystrom(n, m, a):
    from sklearn.linear_model import RidgeCV

    (X, y, new), alphas = curved(n), grid(a)
    model = rx.KernelRidgeCV(alphas, gamma=GAMMA, n_components=m)
    ours = Side(partial(model.fit, X, y), lambda fit: fit.predict(new))
    # With this many columns and alphas, its SVD takes half the time of its default.
    return race(ours, peers.sklearn_nystrom(X, y, new, model, RidgeCV(alphas, gcv_mode="svd")))


def nystrom_memory(n, m, a):
    X, y, _ = curved(n)
    used = peak(partial(rx.KernelRidgeCV(grid(a), n_components=m).fit, X, y))
    return Reading(used, 8 * n * m, "a rows×landmarks array", "B")


def nystrom_on_device(device, n, m, a, dtype):
    """Beside the two products that the fit cannot avoid: a Gram matrix and a change of basis."""
    X, y, new = curved(n)
    model = rx.KernelRidgeCV(grid(a), n_components=m)
    put, count = device.library.put, 50
    fit = partial(model.fit, *(put(x.astype(dtype)) for x in (X, y)))
    ours = Side(lambda: fit().predict(put(new.astype(dtype))))
    block, square = put(np.ones((n // count, m))), put(np.eye(m))
    products = device.library.compile(lambda A, B: (A @ B).T @ A)

    def on_host(_):
        """The predictions of a NumPy fit at the same alpha, which draws the same landmarks."""
        return rx.KernelRidge(float(model.alpha_), n_components=m).fit(X, y).predict(new)

    bare = Side(partial(products, block, square), on_host, count)
    return device.race(ours, {"two bare products of that size": bare})


EXACT, NYSTROM = "Exact RBF, {n} rows", "Nyström, {n} rows, {m} landmarks, {a} alphas"
LARGE = {"n": 100_000, "m": 1_000, "a": 20}
CASES = [
    Case("exact", EXACT + ", one alpha", one_alpha, faster(1), n=3_000),
    *(
        Case(name, f"{EXACT}, {{a}} alphas, {words}", partial(selection, cv=cv), aim, n=3_000, a=20)
        for name, words, cv, aim in [
            ("exact-loo", "leave-one-out", "loo", faster(8)),
            ("exact-folds", "5 folds", 5, faster(4)),
        ]
    ),
    Case("nystrom", NYSTROM + ", leave-one-out", nystrom, faster(8), **LARGE),
    Case("nystrom-memory", "Memory: " + NYSTROM, nystrom_memory, within(0.5), **LARGE),
]
