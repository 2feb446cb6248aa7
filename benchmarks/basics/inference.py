"""Standard errors, tests and intervals. Results cache them, so each call starts from a fit."""

from functools import partial

import numpy as np

import ridge_xp as rx

from .. import peers
from ..by_hand import ByHand
from ..cases import Case, faster, within
from ..data import column_names, dense, frame, grid, labels
from ..measure import Reading, Side, peak, race, timed


def table(model):
    errors = model.standard_errors()
    return model.coefficients, errors, model.p_values(), model.confidence_intervals()


def classic(n, p):
    X, y = dense(n, p)
    # Its covariance is not the sandwich, and its tests are normal and not debiased.
    tolerance = (1e-6, 20 / n, 100 / n, 20 / n)
    return race(lambda: table(rx.fit(X, y)), peers.econometrust(X, y, 1.0, table), tolerance)


def hc3(n, p):
    X, y = dense(n, p)
    sides = peers.statsmodels_hc3(X, y)
    return race(lambda: rx.fit(X, y, cov_type="HC3").confidence_intervals(), sides)


def cluster(n, p, c, cov_type):
    (X, y), clusters = dense(n, p), labels(n, c)

    def ours():
        result = rx.fit(X, y, cov_type=cov_type, clusters=clusters)
        result.standard_errors()
        return result.coefficients

    return race(ours, {"our plain fit": lambda: rx.fit(X, y).coefficients})


def jackknife(n, p, c):
    import pyfixest as pf

    (X, y), clusters = dense(n, p), labels(n, c)
    formula, data = f"y ~ {' + '.join(column_names(X))}", frame("pandas", X, y=y, cluster=clusters)

    def theirs():
        # Its factor is not the jackknife's (c − 1) / c.
        plain = pf.ssc(k_adj=False, G_adj=False)
        errors = pf.feols(formula, data, vcov={"CRV3": "cluster"}, ssc=plain).se()
        return errors.to_numpy()[1:] * (1 - 1 / c) ** 0.5

    return race(
        lambda: rx.fit(X, y, 0, cov_type="cluster", clusters=clusters).standard_errors(),
        {"pyfixest (CRV3)": theirs},
    )


def mixed(n, p):
    X, y = dense(n, p)

    def after(statistic):
        result = rx.fit(X, y)
        statistic(result)
        return result.coefficients

    errors = partial(after, rx.RidgeResult.standard_errors)
    return race(partial(after, rx.RidgeResult.p_values), {"our fit with standard errors": errors})


def mixed_scan(n, p):
    from glimix_core.lmm import LMM
    from numpy_sugar.linalg import economic_qs

    # Enough noise that REML has its minimum well inside the range that both sides search.
    X, y = dense(n, p)
    y = y + y.std() * np.random.default_rng(1).normal(size=n)

    def theirs():
        centred = X - X.mean(axis=0)
        model = LMM(y, np.ones((n, 1)), economic_qs(centred @ centred.T / p), restricted=True)
        model.fit(verbose=False)
        return model.get_fast_scanner().fast_scan(X, verbose=False)["effsizes1"]

    def ours():
        return rx.fit(X, y).coef_table()["estimate"].to_numpy()[1:]

    return race(ours, {"glimix-core": theirs}, 1e-3)


def path(n, p, a):
    (X, y), alphas = dense(n, p), grid(a)
    ours = Side(lambda: table(rx.path(X, y, alphas)), lambda parts: tuple(x[a // 2] for x in parts))
    return race(ours, {"one alpha": lambda: table(rx.fit(X, y, alphas[a // 2]))})


def path_memory(n, p, a):
    X, y = dense(n, p)
    used = peak(lambda: table(rx.path(X, y, grid(a))))
    return Reading(used, a * p * p * X.itemsize, "an alphas×p×p array", "B")


def wide_memory(n, p):
    X, y = dense(n, p)
    return Reading(peak(lambda: rx.fit(X, y).standard_errors()), X.nbytes, "X", "B")


def refusal(n):
    # The width is fixed, since a smaller matrix would fit.
    result = rx.fit(*dense(n, 100_000))

    def refuse():
        try:
            result.covariance_matrix()
        except MemoryError:
            return
        raise AssertionError("covariance_matrix() was not refused")

    return Reading(timed(refuse)[0], 1.0, "a second")


def interval(n, p):
    X, y = dense(n, p)
    result, hand = rx.fit(X, y), ByHand(X, y, 1.0)
    fit = Side(lambda: rx.fit(X, y), lambda _: hand.interval(hand.interval_parts(X)))
    return race(lambda: result.predict_interval(X), {"our fit": fit})


def interval_memory(n, p):
    X, y = dense(n, p)
    result = rx.fit(X, y)
    return Reading(peak(lambda: result.predict_interval(X)), X.nbytes, "X", "B")


TABLE = "standard errors, p-values and intervals"
TALL, MILLION = {"n": 200_000, "p": 100}, {"n": 1_000_000, "p": 50}
GENOME = {"n": 2_000, "p": 100_000}
PATH = {"n": 20_000, "p": 500, "a": 100}
CASES = [
    Case("classic", f"Fit, {TABLE}, {{n}}×{{p}}", classic, faster(4), **TALL),
    Case("hc3", "Fit with HC3 and intervals, {n}×{p}", hc3, faster(10), **TALL),
    *(
        Case(
            name,
            f"Fit with {words} {{c}} clusters, {{n}}×{{p}}",
            partial(cluster, cov_type=kind),
            within(bound),
            c=100_000,
            **MILLION,
        )
        for name, words, kind, bound in [
            ("cluster", "CR1 in", "CR1", 5),
            ("jackknife-many", "a jackknife of", "cluster", 10),
        ]
    ),
    Case(
        "jackknife",
        "Fit with a jackknife of {c} clusters, {n}×{p}",
        jackknife,
        faster(3),
        n=100_000,
        p=20,
        c=200,
    ),
    Case("mixed", "Fit with mixed-model p-values, {n}×{p}", mixed, within(2), **GENOME),
    Case(
        "mixed-scan", "The table of those tests, {n}×{p}", mixed_scan, faster(), n=1_000, p=50_000
    ),
    Case("path", f"Fit, {TABLE}, {{a}} alphas, {{n}}×{{p}}", path, within(4), **PATH),
    Case("path-memory", "Memory of that, {a} alphas, {n}×{p}", path_memory, within(1), **PATH),
    Case(
        "wide-memory",
        "Memory of a fit and standard errors, {n}×{p}",
        wide_memory,
        within(3),
        n=500,
        p=100_000,
    ),
    Case("refusal", "`covariance_matrix` refused, {n}×100,000", refusal, within(1), n=500),
    *(
        Case(
            f"interval{suffix}",
            f"{words}`predict_interval`, {{n}}×{{p}}",
            measure,
            target,
            **MILLION,
        )
        for suffix, words, measure, target in [
            ("", "", interval, within(3)),
            ("-memory", "Memory of ", interval_memory, within(0.25)),
        ]
    ),
]
