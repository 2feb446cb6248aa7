"""The jackknife by its definition: one fit without each cluster."""

import mpmath
import numpy as np


def design(X):
    return np.c_[np.ones(len(X)), X]


def refit(X, y, alpha, weight, factor):
    """The intercept and slopes, by least squares on rows that are extended by the penalty."""
    root = np.sqrt(weight)[:, None]
    penalty = np.diag(np.sqrt(np.r_[0, alpha * factor]))
    rows = np.r_[design(X) * root, penalty]
    return np.linalg.lstsq(rows, np.r_[y * root[:, 0], np.zeros(len(penalty))], rcond=1e-11)[0]


def exact_refit(X, y, alpha, weight, factor):
    with mpmath.workdps(80):
        Z, W = mpmath.matrix(design(X).tolist()), mpmath.diag(weight.tolist())
        A = Z.T * W * Z + mpmath.diag(np.r_[0, alpha * factor].tolist())
        return np.array(list(mpmath.lu_solve(A, Z.T * W * mpmath.matrix(y.tolist()))))


def jackknife(X, y, alpha, clusters, weight=None, factor=None, fit=refit):
    """The covariance of the slopes."""
    weight = np.ones(len(X)) if weight is None else weight
    factor = np.ones(X.shape[1]) if factor is None else factor
    whole, labels = fit(X, y, alpha, weight, factor), np.unique(clusters[weight > 0])
    moves = [fit(X, y, alpha, weight * (clusters != g), factor) - whole for g in labels]
    moves = np.array(moves, float)[:, 1:]
    return (len(labels) - 1) / len(labels) * moves.T @ moves


def errors(*args, **keywords):
    return np.sqrt(np.diag(jackknife(*args, **keywords)))


def degrees_of_freedom(X, clusters, weight=None):
    """Of the intercept and the slopes."""
    Z = design(X) * (1 if weight is None else np.sqrt(weight)[:, None])
    shares = np.zeros((clusters.max() + 1, Z.shape[1]))
    np.add.at(shares, clusters, np.linalg.pinv(Z).T ** 2)
    return np.maximum(shares.sum(0) ** 2 / (shares**2).sum(0) - 1, 1)


def clustered(sizes, p, seed=0):
    """Shuffled rows whose X and noise share a part within each cluster, and their labels."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    values = rng.normal(size=(len(labels), p + 1)) + rng.normal(size=(len(sizes), p + 1))[labels]
    return values[:, 1:] + 1, values[:, 1] + values[:, 0], labels


def batches(size, **parts):
    starts = range(0, len(parts["y"]), size)
    return [{key: x[i : i + size] for key, x in parts.items()} for i in starts]


def two_way(seed=0):
    X, y, first = clustered([12] * 9, 4, seed)
    return X, y, first, np.random.default_rng(seed).integers(6, size=len(y))
