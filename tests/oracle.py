"""The definitions, written out with n×n matrices in 250-digit arithmetic.

It shares no code or algorithm with the library.
"""

from functools import cached_property

import mpmath
import numpy as np
from scipy import stats

mpmath.mp.dps = 250
ZERO = mpmath.mpf(10) ** -45  # Stands for the limit α → 0.


def exact(values):
    return np.vectorize(mpmath.mpf, otypes=[object])(np.asarray(values, dtype=float))


def real(values):
    return np.asarray(values, dtype=float)


class Exact:
    """One fit. Vectors have the intercept first, if there is one."""

    leverage_one = 1e-30
    """Where 1 − h is below this, it is only what `ZERO` leaves."""

    def __init__(
        self,
        X,
        y,
        alpha,
        sample_weight=None,
        penalty_factor=None,
        fit_intercept=True,
        standardize=False,
    ):
        self.options = {"penalty_factor": penalty_factor, "fit_intercept": fit_intercept}
        self.options |= {"sample_weight": sample_weight, "standardize": standardize}
        self.data, self.alpha, self.intercept = (X, y), alpha, int(fit_intercept)
        w = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight)
        self.used = w > 0
        X, self.y, self.w = (exact(np.asarray(v)[self.used]) for v in (X, y, w))
        self.n = len(self.y)
        f = exact(np.ones(X.shape[1]) if penalty_factor is None else penalty_factor)
        if standardize:
            mean = self.w @ X / self.w.sum() * self.intercept
            f = f * (self.w @ (X - mean) ** 2 / self.w.sum())
            f[f < ZERO] = 0
        self.f = np.r_[[0] * self.intercept, f]
        self.Z = self.design(real(X))
        self.G = self.Z.T @ (self.Z * self.w[:, None])
        self.penalty = self.f * (mpmath.mpf(float(alpha)) or ZERO)
        # Unpenalised columns that are collinear take their minimum-norm values.
        tie_break = np.r_[[0] * self.intercept, [ZERO**2] * len(f)]
        self.A = self.G + np.diag(self.penalty + tie_break)
        self.inverse = np.array(mpmath.inverse(mpmath.matrix(self.A.tolist())).tolist())
        self.beta = self.inverse @ (self.Z.T @ (self.w * self.y))
        self.e = self.y - self.Z @ self.beta
        self.rss = self.w @ self.e**2
        self.coef = real(self.beta)

    def at(self, alpha):
        return Exact(*self.data, alpha, **self.options)

    def design(self, X):
        return exact(np.c_[np.ones((len(X), self.intercept)), X])

    @cached_property
    def H(self):
        return self.Z @ self.inverse @ (self.Z.T * self.w)

    @cached_property
    def annihilator2(self):
        rest = np.eye(self.n, dtype=int) - self.H
        return rest @ rest

    @property
    def edf(self):
        return float(np.trace(self.H))

    @property
    def df_residual(self):
        return float(np.trace(self.annihilator2))

    @property
    def mse(self):
        return float(self.rss) / self.df_residual

    @property
    def r_squared(self):
        return float(1 - self.rss / (self.w @ (self.y - self.w @ self.y / self.w.sum()) ** 2))

    def covariance(
        self, cov_type="classic", clusters=None, max_lag=None, error_cov=None, sigma2=None
    ):
        scores = self.Z * (self.w * self.e)[:, None]
        if error_cov is not None:
            full = np.diag(error_cov) if np.ndim(error_cov) == 1 else error_cov
            weighted = self.Z * self.w[:, None]
            meat = weighted.T @ exact(full[self.used][:, self.used]) @ weighted
        elif cov_type == "classic":
            meat = self.G * (self.mse if sigma2 is None else sigma2)
        elif cov_type == "CR1":
            labels = np.asarray(clusters)[self.used]
            sums = np.array([scores[labels == g].sum(axis=0) for g in set(labels)])
            meat = sums.T @ sums * (len(sums) / (len(sums) - 1) * (self.n - 1) / self.df_residual)
        elif cov_type == "HAC":
            lags = np.abs(np.subtract.outer(np.arange(self.n), np.arange(self.n)))
            meat = scores.T @ exact(np.maximum(1 - lags / (max_lag + 1), 0)) @ scores
        else:
            omega, slack = self.w * self.e**2, 1 - np.diag(self.H)
            if cov_type in ("HC2", "HC3"):
                divisor = np.diag(self.annihilator2) if cov_type == "HC2" else slack**2
                terms = zip(omega, divisor, slack, strict=True)
                omega = np.array(
                    [o / d if s > self.leverage_one else self.mse for o, d, s in terms]
                )
            meat = self.Z.T @ (self.Z * (self.w * omega)[:, None])
            meat = meat * (self.n / self.df_residual if cov_type == "HC1" else 1)
        return real(self.inverse @ meat @ self.inverse)

    def reml(self):
        m = self.n - sum(f == 0 for f in self.f)
        noise = (self.rss + self.penalty @ self.beta**2) / m
        logs = sum(mpmath.log(v) for v in [*self.penalty[self.f > 0], *self.w])
        log_det = mpmath.log(mpmath.det(mpmath.matrix(self.A.tolist())))
        return float((m * (1 + mpmath.log(2 * mpmath.pi * noise)) + log_det - logs) / 2)

    @cached_property
    def plausible(self):
        """The fits at the smallest and largest alpha with a REML score within ½ of the minimum."""
        Z, y, f = real(self.Z) * np.sqrt(real(self.w))[:, None], real(self.y), real(self.f)
        y, free = y * np.sqrt(real(self.w)), f == 0
        beside = np.linalg.svd(Z[:, free])[0][:, free.sum() :] if free.any() else np.eye(self.n)
        root, y = beside.T @ Z[:, ~free] / np.sqrt(f[~free]), beside.T @ y
        values = np.linalg.svd(root, compute_uv=False) ** 2
        grid = values[values > 1e-12 * values[0]].mean() * np.logspace(-6, 6, 97)
        marginal = [np.eye(len(y)) + root @ root.T / alpha for alpha in grid]
        scores = np.array(
            [len(y) * np.log(y @ np.linalg.solve(V, y)) + np.linalg.slogdet(V)[1] for V in marginal]
        )
        return [self.at(alpha) for alpha in grid[scores / 2 <= scores.min() / 2 + 0.5][[0, -1]]]

    def posterior_noise(self):
        m = self.n - sum(f == 0 for f in self.f)
        return float(self.rss + self.penalty @ self.beta**2) / m, m

    def noise_floor(self, C, weight):
        fit, one_row = self.plausible[0], float(self.n / self.w.sum())
        copied = np.einsum("ij,jk,ik->i", C, fit.covariance(sigma2=1), C)
        share = np.minimum(copied / one_row, 1)
        return self.plausible[1].posterior_noise()[0] * share * (one_row + 1 / weight)

    def rule(self, method, **errors):
        """Coefficients, their covariance, the degrees of freedom and the noise variance."""
        if method == "posterior":
            fit = self.plausible[0]
            noise, m = fit.posterior_noise()
            return fit.coef, noise * real(fit.inverse), m, noise
        fit = self if method == "textbook" else self.at(0)
        df = fit.df_residual**2 / float(np.sum(fit.annihilator2 * fit.annihilator2.T))
        if errors.get("clusters") is not None:
            df = len(set(np.asarray(errors["clusters"])[self.used])) - 1
        if errors.get("sigma2") is not None or errors.get("error_cov") is not None:
            df = np.inf
        return fit.coef, fit.covariance(**errors), df, errors.get("sigma2") or fit.mse

    def test(self, method, X=None, level=0.95, weight=np.inf, **errors):
        """t, p and bounds for the coefficients, or at the rows X for observations of `weight`."""
        coef, covariance, df, noise = self.rule(method, **errors)
        C = np.eye(len(coef)) if X is None else real(self.design(X))
        centre, ridge = C @ coef, C @ self.coef
        variance = np.einsum("ij,jk,ik->i", C, covariance, C) + noise / weight
        if X is not None and method == "posterior" and self.n <= len(coef):
            variance = np.maximum(variance, self.noise_floor(C, weight))
        if (
            np.any(np.isfinite(weight))
            and errors.get("error_cov") is not None
            and method != "posterior"
        ):
            df = self.rule(method)[2]
        scale = np.sqrt(variance)
        half = stats.t.ppf((1 + level) / 2, df) * scale
        bounds = np.c_[np.minimum(centre - half, ridge), np.maximum(centre + half, ridge)]
        return centre / scale, 2 * stats.t.sf(np.abs(centre / scale), df), bounds


def refit_predictions(X, y, alpha, train, test, sample_weight=None, **options):
    weight = None if sample_weight is None else sample_weight[train]
    fit = Exact(X[train], y[train], alpha, weight, **options)
    return real(fit.design(X[test]) @ fit.beta)


def coefficient_error(slopes, expected, X):
    """The measure of the accuracy promise."""
    sd = np.std(np.asarray(X, dtype=float), axis=0)
    return np.linalg.norm((slopes - expected) * sd) / np.linalg.norm(expected * sd)
