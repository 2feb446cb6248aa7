"""The calls beyond plain ridge, on NumPy, JAX and PyTorch.

Each function gives our side and the others. Where the other side is our own simpler call, only
its time counts, and the answer to agree with is worked out apart.
"""

from functools import partial, reduce

import numpy as np
from array_api_compat import array_namespace
from scipy.optimize import nnls
from sklearn import kernel_ridge, linear_model

import ridge_xp as rx

from .. import peers
from ..by_hand import ByHand, normal_equations
from ..data import labels, with_gaps
from ..measure import Side, to_host
from ..peers import solution
from .setting import FIVE, Call, cases


def beside(name, run, expected):
    return {name: Side(run, lambda _: expected())}


def plain_fit(s, expected, **options):
    return beside("our plain fit", lambda: s.fit(**options).coefficients, expected)


def plain_search(s, cv, expected, **options):
    return beside("our plain search", lambda: s.select(cv, **options).best.coefficients, expected)


def first_target(s):
    X, y = s.host
    return X.astype(float), y.reshape(len(y), -1)[:, 0].astype(float)


def first_row(values):
    return np.atleast_2d(to_host(values))[0]


def bands(s, cv):
    """Three bands. The slopes are those of columns divided by the roots of their penalties."""
    (X, y), each = first_target(s), {"alpha_per_target": s.y.ndim > 1}
    band = np.arange(X.shape[1]) * 3 // X.shape[1]
    select = partial(s.select, cv, bands=band, **each)

    def expected():
        scales = first_row(select().band_alphas)[band].astype(float) ** -0.5
        return np.linalg.solve(*_system(X * scales, y, 1, s.host_weights)) * scales

    ours = Side(lambda: select().best.coefficients, first_row)
    return ours, plain_search(s, cv, expected, **each)


def _system(X, y, alpha, weights):
    Z = X - np.average(X, axis=0, weights=weights)
    weighted = Z.T if weights is None else Z.T * weights
    return weighted @ Z + alpha * np.eye(X.shape[1]), weighted @ y


def keep_predictions(s):
    select = partial(s.select, "loo", keep_predictions=True)

    def expected():
        X, y = s.host
        hand, Y = ByHand(X, y, float(select().alpha)), y.reshape(len(y), -1)
        return Y - (Y - hand.predict(X)) / (1 - hand.leverage(X)[:, None])

    return lambda: select().predictions, plain_search(s, "loo", expected)


def contributions(s):
    """On a fitted model, in three parts."""
    model, part = s.fit(), np.arange(s.X.shape[1]) * 3 // s.X.shape[1]
    slopes = np.atleast_2d(to_host(model.coefficients))
    split = s.put(slopes.T[:, :, None] * np.eye(3)[part][:, None, :]).reshape(len(part), -1)
    sides = s.bare(lambda X, *_: (X @ split).reshape(len(X), -1, 3))
    return partial(model.contributions, s.X, by=part), sides


def _kernels(s, alpha=1.0):
    """Ours and scikit-learn's, which has no intercept."""
    theirs = kernel_ridge.KernelRidge(alpha, kernel="rbf")
    return rx.KernelRidge(alpha, gamma=1 / s.X.shape[1], fit_intercept=False), theirs


def kernel(s):
    ours, theirs = _kernels(s)
    sides = {"scikit-learn": lambda: theirs.fit(*s.host).predict(s.host[0])}
    return lambda: ours.fit(s.X, s.y).predict(s.X), sides


def kernel_search(s, cv):
    model = rx.KernelRidgeCV(s.alphas, gamma=1 / s.X.shape[1], cv=cv, fit_intercept=False)

    def eigenvectors(X, *_):
        xp, norms = array_namespace(X), (X**2).sum(1)
        return xp.linalg.eigh(xp.exp((2 * X @ X.T - norms - norms[:, None]) / X.shape[1]))

    def expected(_):
        return _kernels(s, float(model.alpha_))[1].fit(*s.host).predict(s.host[0][:FIVE])

    return lambda: model.fit(s.X, s.y).predict(s.X[:FIVE]), s.bare(eigenvectors, expected)


def nystrom(s):
    model = rx.KernelRidge(gamma=1 / s.X.shape[1], n_components=int(len(s.y) ** 0.5))
    sides = peers.sklearn_nystrom(*s.host, s.host[0][:FIVE], model, linear_model.Ridge())
    return lambda: model.fit(s.X, s.y).predict(s.X[:FIVE]), sides


def kernel_interval(s):
    """On a fitted model. The first rows have the intervals that NumPy gives them alone."""
    model, on_host = rx.KernelRidge().fit(s.X, s.y), rx.KernelRidge().fit(*s.host)
    expected = partial(on_host.predict_interval, s.host[0][:FIVE])
    ours = Side(partial(model.predict_interval, s.X), lambda limits: limits[:FIVE])
    return ours, beside("our `predict`", partial(model.predict, s.X), expected)


def classifier(s, name, **options):
    y = first_target(s)[1]
    classes = np.argsort(np.argsort(y)) * FIVE // len(y)
    ours, theirs = (getattr(module, name)(**options) for module in (rx, linear_model))
    sides = {"scikit-learn": lambda: theirs.fit(s.host[0], classes, s.host_weights).coef_}
    placed = s.backend.put(classes)
    return lambda: ours.fit(s.X, placed, s.weights).coef_, sides


def missing_rows(s):
    X, y = s.host[0].copy(), with_gaps(s.host[1])
    X[:, 0] = with_gaps(X[:, 0])[::-1]
    gappy = s.with_data(X, y)

    def theirs():
        rows = ~(np.isnan(X).any(axis=1) | np.isnan(y))
        return solution(linear_model.Ridge(s.alpha).fit(X[rows], y[rows]))

    return lambda: solution(gappy.fit(missing="drop")), {"scikit-learn, after a mask": theirs}


def missing_targets(s, cv=None):
    X, Y = s.host[0], with_gaps(s.host[1])
    gappy = s.with_data(X, Y)

    def ours():
        if cv is None:
            return gappy.fit(missing="drop").coefficients
        return gappy.select(cv, missing="drop", alpha_per_target=True).best.coefficients

    model = linear_model.Ridge(s.alpha) if cv is None else linear_model.RidgeCV(s.alphas)
    pairs = list(zip(Y.T, ~np.isnan(Y.T), strict=True))
    loop = {"a scikit-learn loop": lambda: [model.fit(X[rows], y[rows]).coef_ for y, rows in pairs]}
    return ours, loop


def absorbed(s, call):
    """`call(setting, **options)` with two sets of effects, which dummy columns must agree with."""
    X, y = s.host
    n, p = X.shape
    count = int(n**0.4)
    sets = [np.arange(n) % count, np.arange(n) // count % 3]

    def expected():
        dummies = np.c_[X, np.eye(count)[sets[0]][:, 1:], np.eye(3)[sets[1]][:, 1:]]
        full = s.on_host().with_data(dummies, y)
        return call(full, penalty_factor=1.0 * (np.arange(dummies.shape[1]) < p))[..., :p]

    sides = beside("the same without effects", partial(call, s), expected)
    return partial(call, s, absorb=sets), sides


def absorbed_errors(s, cov_type):
    options = {"cov_type": cov_type, "max_lag": FIVE if cov_type == "HAC" else None}
    if cov_type in ("CR1", "cluster"):
        options["clusters"] = labels(len(s.y), len(s.y) // 3 if len(s.y) < 100 else 30)
    return absorbed(s, lambda s, **more: s.fit(**options, **more).standard_errors())


def absorbed_search(s, cv):
    return absorbed(s, lambda s, **more: s.select(cv, **more).best.coefficients)


def _length(s):
    """Of a group or a window."""
    return min(3 * s.X.shape[1], len(s.y) // 2)


def fit_each(s, stacked):
    rows, p = _length(s), s.X.shape[1]
    count = len(s.y) // rows
    X, y = (x[: count * rows] for x in (s.X, s.y))
    stacks, penalty = [x.reshape(count, rows, -1) for x in (X, y)], s.put(np.eye(p))
    data = {"X": stacks[0], "y": stacks[1]} if stacked else {"X": X, "y": y}
    by = None if stacked else np.arange(count).repeat(rows)
    bare = partial(s.backend.compile(normal_equations), *stacks, penalty)
    sides = {"bare products": Side(bare, lambda slopes: slopes.mT)}
    return lambda: rx.fit_each(**data, by=by).coefficients, sides


def rolling(s, kind):
    """Beside running sums, which lose digits as they go. The last fit must agree."""
    (X, y), length, step = s.host, _length(s), 2 if kind == "by" else 1
    options = {"halflife" if kind == "halflife" else "window": length}
    options["by"] = np.arange(len(y)) % 2 if kind == "by" else None

    def running_sums(X, y, _):
        xp = array_namespace(X)
        grams = xp.cumulative_sum(X[:, :, None] * X[:, None, :], axis=0)
        sums = xp.cumulative_sum(X[:, :, None] * y.reshape(len(y), 1, -1), axis=0)
        return xp.linalg.solve(grams + s.put(np.eye(X.shape[1])), sums)

    def expected(_):
        age = np.arange(len(y) // step + len(y) % step)
        weights = 2 ** (-age / length) if kind == "halflife" else 1.0 * (age < length)
        return np.linalg.solve(*_system(X[::-step], y[::-step], 1, weights)).T

    ours = Side(lambda: rx.rolling(s.X, s.y, **options).coefficients, lambda slopes: slopes[-1])
    return ours, s.bare(running_sums, expected)


def _positive_slopes(s, alpha):
    matrix, right = _system(*first_target(s), alpha, s.host_weights)
    root = np.linalg.cholesky(matrix)
    return nnls(root.T, np.linalg.solve(root, right))[0]


def bounds(s):
    ours = Side(lambda: s.fit(bounds=(0, None)).coefficients, first_row)
    return ours, plain_fit(s, partial(_positive_slopes, s, s.alpha))


def bounded_search(s):
    select = partial(s.select, 5, bounds=(0, None))
    sides = plain_search(s, 5, lambda: _positive_slopes(s, float(select().alpha)))
    return Side(lambda: select().best.coefficients, first_row), sides


def prior_mean(s):
    (X, y), mean = s.host, np.linspace(-1, 1, s.X.shape[1], dtype=s.dtype)
    model = linear_model.Ridge(s.alpha)
    sides = {"scikit-learn": lambda: model.fit(X, y - X @ mean, s.host_weights).coef_ + mean}
    return lambda: s.fit(prior_mean=mean).coefficients, sides


def forgetting(s):
    size = len(s.y) // FIVE
    batches = [(s.X[i : i + size], s.y[i : i + size]) for i in range(0, len(s.y), size)]

    def slopes(merge):
        moments = reduce(merge, (rx.moments(*batch) for batch in batches))
        return rx.fit(moments, alpha=s.alpha).coefficients

    def expected():
        decays = 0.9 ** np.arange(FIVE)[::-1].repeat(size)
        return np.linalg.solve(*_system(*s.host, s.alpha, decays)).T

    sides = beside("moments that are not scaled", partial(slopes, lambda a, b: a + b), expected)
    return partial(slopes, lambda old, new: 0.9 * old + new), sides


def table(s):
    """Of three fits, in LaTeX. It must show every slope."""

    def fits():
        return [s.fit(cov_type=name) for name in ("classic", "HC1", "HC3")]

    def shown(text):
        return [f"{abs(slope):.3f}" in text for slope in to_host(s.fit().coefficients)]

    def tests():
        return [(fit.standard_errors(), fit.p_values()) for fit in fits()]

    ours = Side(lambda: rx.table(fits(), decimals=3).to_latex(), shown)
    return ours, beside("the fits and their tests", tests, lambda: np.ones(s.X.shape[1]))


ONLY_ESTIMATOR, ONLY_FUNCTION = {"has_function": False}, {"has_estimator": False}
CALLS = [
    Call("bands-reml", partial(bands, cv="reml"), "narrow float32 small weighted traits"),
    Call("bands-folds", partial(bands, cv=5), "- traits narrow"),
    Call("keep_predictions", keep_predictions, "narrow small targets"),
    Call("contributions", contributions, "float32 targets small"),
    Call("kernel", kernel, "short traits small", True, **ONLY_ESTIMATOR),
    Call("kernel-loo", partial(kernel_search, cv="loo"), "- short small", **ONLY_ESTIMATOR),
    Call("kernel-folds", partial(kernel_search, cv=5), "- small short", **ONLY_ESTIMATOR),
    Call("kernel-interval", kernel_interval, "- small short", **ONLY_ESTIMATOR),
    Call("nystrom", nystrom, "- narrow fortran", True, **ONLY_ESTIMATOR),
    *(
        Call(name, partial(classifier, **options), shapes, True, **ONLY_ESTIMATOR)
        for name, options, shapes in [
            ("classifier", {"name": "RidgeClassifier"}, "float32 weighted small"),
            ("classifier-loo", {"name": "RidgeClassifierCV", "alphas": [1, 1e3]}, "- narrow wide"),
        ]
    ),
    Call("missing-rows", missing_rows, "- float32 small fortran", True),
    Call("missing-targets", missing_targets, "traits traits traits", True),
    Call("missing-loo", partial(missing_targets, cv="loo"), "- - traits", True),
    *(
        Call(f"absorb-{name}", partial(absorbed_errors, cov_type=name), shapes)
        for name, shapes in {
            "classic": "- small traits",
            "HC1": "- - float32",
            "HC3": "- narrow small",
            "CR1": "narrow - small",
            "cluster": "- small narrow",
            "HAC": "- - narrow",
        }.items()
    ),
    *(
        Call(f"absorb-{name}", partial(absorbed_search, cv=cv), shapes)
        for name, cv, shapes in [
            ("gcv", "gcv", "- - traits"),
            ("reml", "reml", "- - narrow"),
            ("loo", "loo", "- small weighted"),
            ("folds", 5, "- narrow small"),
        ]
    ),
    Call("fit_each", partial(fit_each, stacked=False), "- narrow small fortran", **ONLY_FUNCTION),
    Call("fit_each-3d", partial(fit_each, stacked=True), "narrow float32 traits", **ONLY_FUNCTION),
    Call("rolling", partial(rolling, kind="window"), "short narrow small traits", **ONLY_FUNCTION),
    Call("rolling-halflife", partial(rolling, kind="halflife"), "- short narrow", **ONLY_FUNCTION),
    Call("rolling-by", partial(rolling, kind="by"), "- - narrow", **ONLY_FUNCTION),
    Call("bounds", bounds, "narrow targets small square"),
    Call("bounds-folds", bounded_search, "- small traits"),
    Call("prior_mean", prior_mean, "float32 small weighted", True),
    Call("forgetting", forgetting, "narrow targets small", **ONLY_FUNCTION),
    Call("table", table, "- narrow small"),
]
CASES = list(cases(CALLS))
