"""The definition of a fit with every option, in dense float64 algebra on a few rows."""

from itertools import product
from typing import NamedTuple

import numpy as np


def pinv(A, size):
    """Singular values that are rounding errors beside `size` count as 0."""
    U, s, Vt = np.linalg.svd(A, full_matrices=False)
    kept = s > 1e-11 * size
    return Vt[kept].T / s[kept] @ U[:, kept].T


class Dense(NamedTuple):
    """One target. A row of weight 0 is left out, and holds finite numbers."""

    X: np.ndarray
    y: np.ndarray
    w: np.ndarray
    D: np.ndarray
    """The columns of the intercept, or the dummies of the fixed effects"""
    factor: np.ndarray
    prior: np.ndarray
    bounds: dict
    standardize: bool = False
    decay: np.ndarray | None = None
    """The part of each weight that is no precision"""

    def scaled(self):
        """With `standardize` written into the penalty factors."""
        if not self.standardize:
            return self
        used = self.X[self.w > 0]
        centred = self.X - self.D.any() * np.average(self.X, 0, self.w)
        variance = np.average(centred**2, 0, self.w)
        varies = np.ptp(used, axis=0) > 0 if self.D.any() else used.any(axis=0)
        return self._replace(factor=self.factor * np.where(varies, variance, 1), standardize=False)

    def on(self, rows):
        return self._replace(w=self.w * np.isin(np.arange(len(self.w)), rows))

    def fit(self, alpha):
        """The best of the fits that hold some coefficients at a bound and are within the others."""
        own, fits = self.scaled(), []
        excluded = dict.fromkeys(np.flatnonzero(np.isinf(own.factor)), 0.0)
        bounds = {j: pair for j, pair in own.bounds.items() if j not in excluded}
        for ends in product(*([None, *filter(np.isfinite, pair)] for pair in bounds.values())):
            held = {j: end for j, end in zip(bounds, ends, strict=True) if end is not None}
            fit = Fit(own, alpha, excluded | held)
            if all(low - 1e-12 <= fit.coef[j] <= high + 1e-12 for j, (low, high) in bounds.items()):
                fits.append(fit)
        least = min(fit.objective for fit in fits) * (1 + 1e-13) + 1e-20 * (own.w @ own.y**2)
        return min((fit for fit in fits if fit.objective <= least), key=lambda fit: fit.size)


class Fit:
    """The ridge on the columns that are not `held`. At α = 0 it has the least penalty."""

    def __init__(self, problem, alpha, held):
        X, y, w, D, f, prior = problem[:6]
        self.problem, self.held, self.n, root = problem, list(held), np.sum(w > 0), np.sqrt(w)
        start = np.array([held.get(j, m) for j, m in enumerate(prior)], float)
        free = ~np.isin(np.arange(len(f)), self.held)
        Z, effects = X * root[:, None] * free, pinv(D * root[:, None], 1)
        beside = np.diag(1.0 * (w > 0)) - D * root[:, None] @ effects
        U, P = Z[:, f == 0], Z[:, f > 0] / np.sqrt(f[f > 0])
        unpenalised = pinv(beside @ U, np.linalg.norm(U))
        rest = beside - beside @ U @ unpenalised
        left, s, right = np.linalg.svd(rest @ P, full_matrices=False)
        kept = s > 1e-12 * np.linalg.norm(P)
        left, s, right = left[:, kept], s[kept], right[kept]
        # The coefficients are start + B √w (y − X start), and the residuals are M times the same.
        self.B = np.zeros(X.T.shape)
        self.B[f > 0] = right.T * (s / (s**2 + alpha)) @ left.T / np.sqrt(f[f > 0])[:, None]
        self.B[f == 0] = unpenalised - unpenalised @ Z @ self.B
        self.B[~free] = 0
        self.M = rest - left * (s**2 / (s**2 + alpha)) @ left.T
        self.coef = start + self.B @ (root * (y - X @ start))
        self.effects = effects @ (root * (y - X @ self.coef))
        self.fitted = X @ self.coef + D @ self.effects
        self.e = root * (y - self.fitted)
        self.size = np.where(np.isinf(f), 0, f) @ (self.coef - prior) ** 2
        self.rss = self.e @ self.e
        self.objective = self.rss + alpha * self.size
        self.decay = np.ones(len(w)) if problem.decay is None else problem.decay
        self.edf, self.df_residual = self.n - np.trace(self.M), np.sum(self.M**2 * self.decay)
        self.spare, self.log_det = np.trace(rest), np.sum(np.log1p(s**2 / (alpha or np.inf)))

    @property
    def mse(self):
        return self.rss / self.df_residual

    @property
    def gcv(self):
        return self.n * self.rss / (self.n - self.edf) ** 2

    @property
    def reml(self):
        """Up to a constant."""
        return (self.spare * np.log(self.objective) + self.log_det) / 2

    def standard_errors(
        self, cov_type="classic", clusters=None, max_lag=None, error_cov=None, sigma2=None
    ):
        w, e, slack = self.problem.w, self.e, np.diag(self.M)
        if error_cov is not None:
            errors = np.diag(w * error_cov)
        elif cov_type == "classic":
            errors = np.diag(self.decay) * (sigma2 or self.mse)
        elif cov_type == "CR1":
            count = len(set(clusters[w > 0]))
            errors = np.outer(e, e) * np.equal.outer(clusters, clusters)
            errors *= count / (count - 1) * (self.n - 1) / self.df_residual
        elif cov_type == "HAC":
            lags = np.abs(np.subtract.outer(np.cumsum(w > 0), np.cumsum(w > 0)))
            errors = np.outer(e, e) * np.maximum(1 - lags / (max_lag + 1), 0)
        else:
            divisors = {"HC0": 1, "HC1": self.df_residual / self.n, "HC3": slack**2}
            divisor = divisors.get(cov_type, np.sum(self.M**2, axis=1))
            errors = np.diag(e**2 / np.where(w > 0, divisor, 1))
        return np.sqrt(np.abs(np.diag(self.B @ errors @ self.B.T)))
