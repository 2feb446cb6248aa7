"""One model of each kind beyond the plain fit, and numbers that use all that it holds."""

from typing import NamedTuple

import numpy as np

import ridge_xp as rx


class Rows(NamedTuple):
    X: np.ndarray
    Y: np.ndarray
    gapped: np.ndarray
    """Y, whose targets are missing in different rows."""
    w: np.ndarray
    classes: np.ndarray
    firm: np.ndarray
    year: np.ndarray

    @property
    def y(self):
        return self.Y[:, 0]

    def on(self, xp):
        return Rows(*map(xp, self[:4]), *self[4:])


def rows(n=37, p=5):
    # Unlike a `Generator`, this gives the same numbers in every release of NumPy.
    random, i = np.random.RandomState(3), np.arange(n)
    X = random.randn(n, p) + 1
    Y = X[:, :4] @ [[2, 0.1], [-1, 0.2], [0.2, 1], [0.1, -2]] + random.randn(n, 2)
    gapped = np.where(i[:, None] % 7 == [2, 5], np.nan, Y)
    firm = np.array(list("dacb"))[i % 4]
    return Rows(X, Y, gapped, random.uniform(0.5, 2, n), (i * i + i // 2) % 3, firm, i // 4 % 3)


def bands(d):
    return ["near", "near", *["far"] * (d.X.shape[1] - 2)]


def effects(d):
    return {"firm": d.firm, "year": d.year}


def scaled(d):
    return 0.8 * rx.moments(d.X[:20, :], d.Y[:20, :]) + rx.moments(d.X[20:, :], d.Y[20:, :])


KINDS = {
    "gaps": lambda d: rx.path(d.X, d.gapped, [1, 9], missing="drop", sample_weight=d.w),
    "gaps_selection": lambda d: rx.RidgeCV([1, 9], missing="drop").fit(d.X, d.gapped),
    "bands": lambda d: rx.select(d.X, d.y, bands=bands(d)),
    "bands_by_target": lambda d: rx.RidgeCV(bands=bands(d), alpha_per_target=True).fit(d.X, d.Y),
    "bounds": lambda d: rx.Ridge(bounds=(-0.5, 1.5)).fit(d.X, d.Y),
    "robust_bounds": lambda d: rx.fit(d.X, d.Y, bounds=(0, None), cov_type="HC1"),
    "prior": lambda d: rx.fit(d.X, d.Y, 5.0, prior_mean=0.5),
    "effects": lambda d: rx.fit(d.X, d.Y, absorb=effects(d), sample_weight=d.w),
    "clustered_effects": lambda d: rx.fit(
        d.X, d.y, absorb=effects(d), cov_type="CR1", clusters=d.firm
    ),
    "two_way": lambda d: rx.fit(d.X, d.y, cov_type="CR1", clusters=np.c_[d.classes, d.year]),
    "scaled": scaled,
    "scaled_fit": lambda d: rx.fit(scaled(d)),
    "classifier": lambda d: rx.RidgeClassifier(class_weight="balanced").fit(d.X, d.firm),
    "classifier_selection": lambda d: rx.RidgeClassifierCV([1, 9]).fit(d.X, d.classes),
    "classifier_batches": lambda d: rx.RidgeClassifier().partial_fit(d.X, d.classes, [0, 1, 2]),
    "kernel": lambda d: rx.KernelRidge(kernel="rbf").fit(d.X, d.Y, d.w),
    "landmarks": lambda d: rx.KernelRidgeCV(
        alphas=[0.1, 1], kernel="rbf", gamma=[0.1, 0.2], n_components=6, random_state=0
    ).fit(d.X, d.y),
    "each": lambda d: rx.fit_each(d.X, d.Y, by=d.year, sample_weight=d.w),
    "rolling": lambda d: rx.rolling(d.X, d.gapped, window=10, by=d.year, missing="drop"),
}


def numbers(model, d):
    """No later release may change the first three, for a saved model."""
    X = d.X[:3, :]
    if isinstance(model, rx.Moments):
        return numbers(rx.fit(model), d)
    if isinstance(model, rx.Selection):
        found = [model.alpha, model.scores, *([model.band_alphas] if model.bands else [])]
        return numbers(model.best, d) + found
    if isinstance(model, rx.KernelRidge | rx.KernelRidgeCV):
        found = [model.dual_coef_, model.intercept_, model.predict(X), model.predict_interval(X)]
        return found + [getattr(model, x) for x in ("alpha_", "cv_scores_") if hasattr(model, x)]
    if hasattr(model, "get_params"):
        return numbers(model.selection_ if hasattr(model, "selection_") else model.result_, d)
    absorb = {key: x[:3] for key, x in effects(d).items()}
    labels = {"absorb": absorb} if getattr(model, "fixed_effects", None) else {}
    found = [model.coefficients, model.standard_errors(), model.predict(X, **labels)]
    found += [model.intercept, model.r_squared, model.t_statistics(), model.confidence_intervals()]
    if isinstance(model, rx.ManyFits):
        return found + ([model.forecasts] if hasattr(model, "forecasts") else [])
    return [*found, model.edf, model.mse, model.r_squared_within, model.r_squared_adj]
