"""The other libraries, each at every setting that might be its fastest.

Like ridge_xp, they check their input and leave it unchanged. Each function gives named sides.
Imports are local, so that a missing peer fails only its own cases, and come before the timing.
"""

from importlib.util import find_spec

import numpy as np

from .measure import Side, to_host


def solution(model):
    """The answer to a fit, from any estimator or result."""
    if hasattr(model, "coef_"):
        return model.coef_, model.intercept_
    return model.coefficients, model.intercept


def choice(found, per_target=False):
    """The answer to a search, from our `Selection`: the best score, and the slopes.

    Among thousands of targets some have two alphas that tie to rounding, so there the slopes
    may rightly differ and the scores alone are compared.
    """
    scores = to_host(found.scores).reshape(len(found.alphas), -1)
    if per_target:
        return scores.min(axis=0)
    return scores.mean(axis=1).min(), found.best.coefficients


def sklearn_ridge(X, y, alpha, weights=None, **options):
    from sklearn.linear_model import Ridge

    name = f"scikit-learn ({options['solver']})" if options else "scikit-learn"
    return {name: Side(lambda: Ridge(alpha, **options).fit(X, y, weights), solution)}


def sklearn_fits(X, y, alpha, weights=None):
    """Its default and, far from square, its iterative solvers at about our accuracy."""
    sides = sklearn_ridge(X, y, alpha, weights)
    if y.ndim == 1 and max(X.shape) >= 10 * min(X.shape):
        tol = 1e-9 if X.dtype == np.float64 else 1e-6
        for solver in ("sparse_cg", "lsqr"):
            sides |= sklearn_ridge(X, y, alpha, weights, solver=solver, tol=tol)
    return sides


def sklearn_search(X, y, alphas, weights=None, per_target=False, **options):
    from sklearn.linear_model import RidgeCV

    def answer(model):
        score = -to_host(model.best_score_)
        return score if per_target else (score, model.coef_)

    model = RidgeCV(alphas, alpha_per_target=per_target, **options)
    name = f"scikit-learn ({options['gcv_mode']})" if "gcv_mode" in options else "scikit-learn"
    return {name: Side(lambda: model.fit(X, y, weights), answer)}


def sklearn_leave_one_out(X, y, alphas, weights=None, per_target=False, modes=("eigen", "svd")):
    sides = {}
    for mode in modes:
        sides |= sklearn_search(X, y, alphas, weights, per_target, gcv_mode=mode)
    return sides


def sklearn_folds(X, y, alphas, weights=None):
    return sklearn_search(X, y, alphas, weights, cv=5, scoring="neg_mean_squared_error")


def sklearn_nystrom(X, y, new, ours, ridge):
    """`ridge` on features from the landmarks of our model, which is fitted by then."""
    from sklearn.kernel_approximation import Nystroem

    def run():
        features = Nystroem(n_components=ours.n_components).fit(to_host(ours.landmarks_))
        return features, ridge.fit(features.transform(X), y)

    return {"scikit-learn": Side(run, lambda fit: fit[1].predict(fit[0].transform(new)))}


def fastridge(X, y, alphas):
    from fastridge import RidgeLOOCV

    def answer(model):
        # Its leverages leave out the intercept's 1/n.
        return model.loo_mse_.min() / (1 - 1 / len(y)) ** 2, model.coef_

    model = RidgeLOOCV(alphas, normalize=False)
    return {"fastridge": Side(lambda: model.fit(X, y), answer, tolerance=1e-3)}


def himalaya(X, y, alphas, per_target=False, backends=None, **solver_params):
    """Five folds."""
    from himalaya.backend import set_backend
    from himalaya.ridge import RidgeCV

    def answer(model):
        scores = -to_host(model.cv_scores_)
        return scores if per_target else (scores.mean(), to_host(model.coef_).T)

    def side(backend):
        def run():
            set_backend(backend)
            params = {"local_alpha": per_target, "warn": False, **solver_params}
            return RidgeCV(alphas, fit_intercept=True, cv=5, solver_params=params).fit(X, y)

        set_backend(backend)  # Imports it.
        return Side(run, answer)

    backends = backends or [name for name in ("numpy", "torch") if find_spec(name)]
    return {f"himalaya ({backend})": side(backend) for backend in backends}


def econometrust(X, y, alpha, then=solution):
    from econometrust import Ridge

    def run():
        model = Ridge(alpha=alpha)
        model.fit(X, y)
        return then(model)

    return {"econometrust": run}


def statsmodels_hc3(X, y):
    """Least squares' intervals, which are also ridge_xp's debiased ones."""
    from statsmodels.api import OLS, add_constant

    Z = add_constant(X)

    def side(method):
        return lambda: OLS(y, Z, hasconst=True).fit(method, "HC3", use_t=True).conf_int()[1:]

    return {f"statsmodels ({method})": side(method) for method in ("pinv", "qr")}
