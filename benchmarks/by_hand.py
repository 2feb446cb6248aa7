"""The bare matrix products behind each statistic, with no checks, in any array library.

They are the other side where no peer does the same work, and an independent answer.
"""

from functools import cached_property

import numpy as np
from array_api_compat import array_namespace

from .measure import to_host


def from_gram(gram, X, y, alpha):
    """Slopes and intercept, given X'X."""
    n, mean = X.shape[0], X.mean(axis=0)
    matrix = gram - n * np.outer(mean, mean) + alpha * np.eye(len(mean))
    slopes = np.linalg.solve(matrix, X.T @ (y - y.mean()))
    return slopes, y.mean() - mean @ slopes


def normal_equations(X, Y, penalty):
    """Slopes (problems, p, targets) for a stack of problems, with no test of their accuracy."""
    xp = array_namespace(X)
    Z = X - xp.mean(X, axis=1, keepdims=True)
    return xp.linalg.solve(Z.mT @ Z + penalty, Z.mT @ Y)


class ByHand:
    """Ridge with an intercept, from the eigenvalues d and eigenvectors V of the centred X'WX."""

    def __init__(self, X, y, alpha, weights=None, svd=False):
        self.xp = xp = array_namespace(X)
        self.alpha, (self.n, p) = alpha, X.shape
        Y = xp.reshape(y, (self.n, -1))
        w = xp.ones_like(Y[:, 0]) if weights is None else weights
        self.total = xp.sum(w)
        self.x_mean, self.y_mean = w @ X / self.total, w @ Y / self.total
        Z, R = X - self.x_mean, Y - self.y_mean
        if weights is not None:
            Z, R = Z * xp.sqrt(w)[:, None], R * xp.sqrt(w)[:, None]
        if svd:
            U, s, Vt = xp.linalg.svd(Z, full_matrices=False)
            d, V, self.c = s**2, Vt.T, s[:, None] * (U.T @ R)
        elif self.n > p:
            d, V = xp.linalg.eigh(Z.T @ Z)
            self.c = V.T @ (Z.T @ R)
        else:
            # Centring leaves one direction empty.
            d, U = (x[..., 1:] for x in xp.linalg.eigh(Z @ Z.T))
            V, self.c = Z.T @ (U / xp.sqrt(d)), xp.sqrt(d)[:, None] * (U.T @ R)
        self.Z, self.R, self.d, self.V = Z, R, d, V

    def slopes_at(self, alpha):
        """(targets, features), after the axes of an `alpha` of shape (..., 1, 1)."""
        return (self.c.T / (self.d + alpha)) @ self.V.T

    def df_at(self, alpha):
        return self.n - 1 - self.d.shape[0] + self.xp.sum((alpha / (self.d + alpha)) ** 2)

    def mse_at(self, alpha):
        residuals = self.R - self.Z @ self.slopes_at(alpha).T
        return self.xp.sum(residuals**2, axis=0) / self.df_at(alpha)

    @cached_property
    def slopes(self):
        return self.slopes_at(self.alpha)

    @cached_property
    def mse(self):
        return self.mse_at(self.alpha)

    @cached_property
    def least_squares(self):
        return self.slopes_at(0), self.mse_at(0)

    @cached_property
    def variances(self):
        """Along each eigenvector, for unit noise."""
        return self.d / (self.d + self.alpha) ** 2

    def standard_errors(self):
        return self.xp.sqrt(self.mse[:, None] * (self.V**2 @ self.variances))

    def covariance_matrix(self):
        return self.mse[:, None, None] * ((self.V * self.variances) @ self.V.T)

    def t_statistics(self):
        slopes, mse = self.least_squares
        return slopes / self.xp.sqrt(mse[:, None] * (self.V**2 @ (1 / self.d)))

    def wald(self):
        """That all slopes are zero."""
        explained = self.xp.sum(self.c**2 / self.d[:, None], axis=0)
        return explained / self.d.shape[0] / self.least_squares[1]

    def bias(self, beta):
        return self.V @ (self.d / (self.d + self.alpha) * (beta @ self.V)) - beta

    def best_slopes(self, alphas, criterion):
        """At the alpha that "gcv" or "reml" prefers, for one target."""
        xp, shrunk = self.xp, self.d + alphas[:, None]
        c2, total = self.c[:, 0] ** 2, xp.sum(self.R**2)
        if criterion == "gcv":
            rss = total - ((shrunk + alphas[:, None]) / shrunk**2) @ c2
            scores = rss / (self.n - 1 - xp.sum(self.d / shrunk, axis=1)) ** 2
        else:
            scores = (self.n - 1) * xp.log(total - (1 / shrunk) @ c2)
            scores = scores + xp.sum(xp.log(shrunk / alphas[:, None]), axis=1)
        return self.slopes_at(alphas[xp.argmin(scores)])

    def robust_errors(self, cov_type, clusters=None, max_lag=None):
        """For one unweighted target. `clusters` is a count: rows are dealt out to them in turn."""
        xp, n = self.xp, self.n
        left, right = self.V / (self.d + self.alpha), self.V.T
        influence = self.Z @ (left @ right) if n > len(left) else (self.Z @ left) @ right
        e = self.R - self.Z @ self.slopes.T
        if cov_type == "HC3":
            e = e / (1 - 1 / n - xp.sum(influence * self.Z, axis=1, keepdims=True))
        scores, factor = influence * e, 1
        if cov_type == "CR1":
            scores = xp.sum(xp.reshape(scores, (n // clusters, clusters, -1)), axis=0)
            factor = clusters / (clusters - 1) * (n - 1) / self.df_at(self.alpha)
        variances = factor * xp.sum(scores**2, axis=0)
        for lag in range(1, (max_lag or 0) + 1):
            weight = 2 * (1 - lag / (max_lag + 1))
            variances = variances + weight * xp.sum(scores[lag:] * scores[:-lag], axis=0)
        return xp.sqrt(variances)

    def _quadratic(self, X, factors):
        return ((X - self.x_mean) @ self.V) ** 2 @ factors + 1 / self.total

    def predict(self, X, slopes=None):
        slopes = self.slopes if slopes is None else slopes
        return X @ slopes.T + (self.y_mean - slopes @ self.x_mean)

    def leverage(self, X):
        """For tall data."""
        return self._quadratic(X, 1 / (self.d + self.alpha))

    def predict_variance(self, X):
        return self._quadratic(X, self.variances)[:, None] * self.mse

    def interval_parts(self, X):
        """For tall data: ridge's and least squares' predictions, and the latter's errors."""
        slopes, mse = self.least_squares
        variances = self._quadratic(X, 1 / self.d) + 1
        return self.predict(X), self.predict(X, slopes), self.xp.sqrt(variances[:, None] * mse)

    def interval(self, parts):
        from scipy.stats import t

        ridge, centre, scale = map(to_host, parts)
        half = t.isf(0.025, float(self.df_at(0))) * scale
        return np.stack([np.minimum(centre - half, ridge), np.maximum(centre + half, ridge)], -1)
