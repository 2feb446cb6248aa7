"""Kernel ridge. himalaya and scikit-learn's `KernelRidge` fit no intercept, so neither do we."""

from functools import partial

import numpy as np

import ridge_xp as rx

from .cases import Case, faster, within
from .measure import Reading, Side, best_time, peak, race

FEATURES = 20
GAMMA = 1 / FEATURES


def curved(n):
    """X, a smooth target with noise, and some new rows."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, FEATURES))
    y = np.sin(X[:, 0] + X[:, 1]) + X[:, 2] * X[:, 3] / 2 + 0.5 * rng.normal(size=n)
    return X, y, rng.normal(size=(200, FEATURES))


def grid(a):
    return np.geomspace(1e-3, 1e2, a)


def one_alpha(n):
    from sklearn.kernel_ridge import KernelRidge

    X, y, new = curved(n)
    ours, theirs = (
        Side(partial(model.fit, X, y), lambda fit: fit.predict(new))
        for model in (rx.KernelRidge(fit_intercept=False), KernelRidge(kernel="rbf"))
    )
    return race(ours, {"scikit-learn": theirs})


def selection(n, a, cv):
    from himalaya.kernel_ridge import KernelRidgeCV

    (X, y, new), alphas = curved(n), grid(a)
    model = rx.KernelRidgeCV(alphas, cv=cv, fit_intercept=False)
    peer = KernelRidgeCV(alphas, kernel="rbf", kernel_params={"gamma": GAMMA}, cv=5, warn=False)

    def answer(fit):
        """Leave-one-out may choose another alpha than folds, so then ours is fitted at theirs."""
        if cv == 5:
            return model.predict(new) - fit.predict(new) + 1
        same = rx.KernelRidge(fit.best_alphas_, fit_intercept=False).fit(X, y)
        return same.predict(new) - fit.predict(new) + 1

    ours = Side(partial(model.fit, X, y), lambda _: np.ones(len(new)))
    return race(ours, {"himalaya, 5 folds": Side(partial(peer.fit, X, y), answer)}, 1e-4)


def _pipeline(X, y, landmarks, alphas):
    """scikit-learn's Nyström features of the same landmarks, and its leave-one-out."""
    from sklearn.kernel_approximation import Nystroem
    from sklearn.linear_model import RidgeCV

    features = Nystroem(gamma=GAMMA, n_components=landmarks.shape[0]).fit(landmarks)
    return features, RidgeCV(alphas).fit(features.transform(X), y)


def nystrom(n, m, a):
    (X, y, new), alphas = curved(n), grid(a)
    model = rx.KernelRidgeCV(alphas, n_components=m)
    ours = Side(partial(model.fit, X, y), lambda fit: fit.predict(new))
    theirs = Side(
        lambda: _pipeline(X, y, np.array(model.landmarks_), alphas),
        lambda fit: fit[1].predict(fit[0].transform(new)),
    )
    return race(ours, {"scikit-learn": theirs})


def nystrom_memory(n, m, a):
    X, y, _ = curved(n)
    used = peak(partial(rx.KernelRidgeCV(grid(a), n_components=m).fit, X, y))
    return Reading(used, 8 * n * m, "a rows×landmarks array", "B")


def growth(n, m, a):
    model = rx.KernelRidgeCV(grid(a), n_components=m)
    large, small = (best_time(partial(model.fit, *curved(rows)[:2])) for rows in (10 * n, n))
    return Reading(large, small, "a tenth of the rows")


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
    Case("growth", "Ten times the rows of " + NYSTROM, growth, within(12), n=20_000, m=200, a=20),
]
