"""Panels, and the fit with a dummy column for each level."""

import numpy as np


def panel(sizes=(12, 5), n=90, p=4, k=None, seed=0):
    """X, y and the labels of each set, which are out of order and related to both."""
    rng = np.random.default_rng(seed)
    sets = [7 * rng.permutation(np.arange(n) % size) - 20 for size in sizes]
    level = sum(np.sin(labels)[:, None] for labels in sets)
    X = rng.normal(size=(n, p)) + level
    y = X @ rng.normal(size=(p, k or 1)) + 3 * level + rng.normal(size=(n, k or 1))
    return X, y if k else y[:, 0], sets


def dummies(sets):
    return np.hstack([labels[:, None] == np.unique(labels) for labels in sets]).astype(float)


def with_dummies(function, X, y, sets, *args, penalty_factor=None, **options):
    D, factor = dummies(sets), np.ones(X.shape[1]) if penalty_factor is None else penalty_factor
    factor = np.concatenate([factor, np.zeros(D.shape[1])])
    return function(np.hstack([X, D]), y, *args, penalty_factor=factor, **options)


def less_effects(values, D, weight):
    root = np.sqrt(weight)[:, None]
    return values - D @ np.linalg.lstsq(D * root, values * root, rcond=1e-10)[0]


def refit(X, y, sets, alpha, weight):
    """The slopes and all rows' residuals, by dense least squares."""
    both = less_effects(np.column_stack([X, y]), dummies(sets), weight)
    root, p = np.sqrt(weight)[:, None], X.shape[1]
    stacked = np.vstack([both * root, np.sqrt(alpha) * np.eye(p, p + 1)])
    slopes = np.linalg.lstsq(stacked[:, :p], stacked[:, p], rcond=1e-10)[0]
    return slopes, both[:, p] - both[:, :p] @ slopes


def jackknife(X, y, sets, alpha, weight, clusters):
    whole, labels = refit(X, y, sets, alpha, weight)[0], np.unique(clusters[weight > 0])
    moves = np.array([refit(X, y, sets, alpha, weight * (clusters != g))[0] for g in labels])
    return (1 - 1 / len(labels)) * (moves - whole).T @ (moves - whole)
