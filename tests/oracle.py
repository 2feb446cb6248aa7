"""The definitions, written out with n×n matrices in 250-digit arithmetic.

It shares no code or algorithm with the library.
"""

from functools import cached_property

import mpmath
import numpy as np
from scipy import stats
from scipy.linalg import null_space
from scipy.optimize import minimize_scalar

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

    def marginal(self, columns=None, response=None):
        """The REML score, and the log of the reference prior, as functions of alpha.

        They come from the covariance of the contrasts that the unpenalised `columns` leave.
        """
        root, free = np.sqrt(real(self.w)), real(self.f) == 0
        Z, y = real(self.Z) * root[:, None], root * (real(self.y) if response is None else response)
        fixed = Z[:, free] if columns is None else columns * root[:, None]
        beside = null_space(fixed.T) if fixed.size else np.eye(self.n)
        random, y = beside.T @ Z[:, ~free] / np.sqrt(real(self.f)[~free]), beside.T @ y
        values, vectors = np.linalg.eigh(random @ random.T)
        values, squares = np.where(values > 1e-12 * values[-1], values, 0), (vectors.T @ y) ** 2

        def score(alpha):
            variances = 1 + values / alpha
            return (len(y) * np.log(np.sum(squares / variances)) + np.sum(np.log(variances))) / 2

        def log_prior(alpha):
            return np.log(np.var(values / (values + alpha))) / 2

        return score, log_prior, values[-1]

    def reml_alpha(self, columns=None):
        score, _, size = self.marginal(columns)
        logs = np.log(size) + np.linspace(-27, 21, 193)
        best = np.argmin([score(np.exp(t)) for t in logs])
        ends = logs[max(best - 1, 0)], logs[min(best + 1, len(logs) - 1)]
        options = {"bounds": ends, "method": "bounded", "options": {"xatol": 1e-9}}
        return np.exp(minimize_scalar(lambda t: score(np.exp(t)), **options).x)

    def alpha_weights(self, columns=None, response=None):
        score, log_prior, size = self.marginal(columns, response)
        alphas = size * np.exp(np.arange(-24, 18, 0.25))
        logs = np.array([log_prior(alpha) - score(alpha) for alpha in alphas])
        weights = np.exp(logs - logs.max())
        return alphas[weights > 1e-9], weights[weights > 1e-9] / weights.sum()

    def bayes(self, alpha, Z=None, f=None, response=None):
        """The posterior mean, A⁻¹, the noise variance and m, by least squares in float64."""
        Z, f = real(self.Z) if Z is None else Z, real(self.f) if f is None else f
        root, free = np.sqrt(real(self.w)), f == 0
        y = root * (real(self.y) if response is None else response)
        stacked = np.r_[Z * root[:, None], np.diag(np.sqrt(alpha * f))[~free]]
        solve = np.linalg.pinv(stacked, 1e-15)
        padded = np.r_[y, np.zeros(np.sum(~free))]
        coef, m = solve @ padded, self.n - free.sum()
        return coef, solve @ solve.T, np.sum((padded - stacked @ coef) ** 2) / m, m

    def posterior(self):
        alphas, weights = self.alpha_weights()
        means, inverses, noises, m = map(np.array, zip(*map(self.bayes, alphas), strict=True))
        mean = weights @ means
        covariance = np.tensordot(weights * noises, inverses, 1)
        return (
            mean,
            covariance + (means - mean).T * weights @ (means - mean),
            m[0],
            weights @ noises,
        )

    def posterior_observation_df(self):
        alphas, weights = self.alpha_weights()
        gram = real(self.Z).T * real(self.w) @ real(self.Z)
        fits = [self.bayes(alpha) for alpha in alphas]
        errors = np.array([noise / (self.n - np.sum(A * gram)) for _, A, noise, _ in fits])
        spread = weights @ (errors / (weights @ errors) - 1) ** 2
        return 1 / (1 / fits[0][3] + min(spread / 2, 1 / 15))

    def mixed(self):
        """Centres, scales and m, from a fit in which each coefficient in turn has no penalty."""
        alpha, f = self.reml_alpha(), real(self.f)
        noise, m = self.bayes(alpha)[2:]
        fits = [self.bayes(alpha, f=f * (np.arange(len(f)) != j)) for j in range(len(f))]
        centres, variances = np.array([(fit[0][j], fit[1][j, j]) for j, fit in enumerate(fits)]).T
        return centres, np.sqrt(noise * variances), m

    def adjusted(self, j):
        """The centre and scale of unpenalised coefficient j, beside its own fitted values."""
        Z, f, found = real(self.Z), real(self.f), []
        others, other_f = np.delete(Z, j, axis=1), np.delete(f, j)
        alphas, weights = self.alpha_weights(others[:, other_f == 0], Z[:, j])
        below = np.cumsum(weights) - weights / 2
        weights = weights * below**2 / (below**2 + 0.025**2)
        weights /= weights.sum()
        for first in alphas:
            coef = self.bayes(first, others, other_f, Z[:, j])[0]
            # Only the penalised part is new to the model.
            fitted = others[:, other_f > 0] @ coef[other_f > 0]
            wider = np.c_[Z, fitted / np.linalg.norm(fitted)]
            alpha = self.reml_alpha(wider[:, np.r_[f == 0, True]])
            coef, inverse, noise, _ = self.bayes(alpha, wider, np.r_[f, 0])
            found.append((coef[j], noise * inverse[j, j]))
        centres, variances = np.array(found).T
        centre = weights @ centres
        return centre, np.sqrt(weights @ (variances + (centres - centre) ** 2))

    def rule(self, method, **errors):
        """Coefficients, their covariance, the degrees of freedom and the noise variance."""
        if method == "posterior":
            return self.posterior()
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
        if np.any(np.isfinite(weight)) and method == "posterior":
            df = self.posterior_observation_df()
        elif np.any(np.isfinite(weight)) and errors.get("error_cov") is not None:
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
