"""The calls of plain ridge, on NumPy, JAX and PyTorch."""

import pickle
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import ridge_xp as rx

from .. import peers
from ..by_hand import ByHand
from ..cases import Case, within
from ..data import dense
from ..measure import Side, race
from ..peers import solution
from .setting import FIVE, Call, cases

# Each function below gives our side and the others.


def fit(s, **options):
    return lambda: solution(s.fit(**options)), s.sklearn()


def partial_fit(s):
    size = len(s.y) // FIVE
    batches = [(s.X[i : i + size], s.y[i : i + size]) for i in range(0, len(s.y), size)]

    def ours():
        if not s.estimators:
            return solution(rx.fit(sum(rx.moments(*batch) for batch in batches), alpha=s.alpha))
        model = rx.Ridge(s.alpha)
        for batch in batches:
            model.partial_fit(*batch)
        return solution(model)

    return ours, s.sklearn()


def loo(s):
    modes = ["svd"] if s.collinear else ["eigen", "svd"]
    sides = peers.sklearn_leave_one_out(*s.host, s.alphas, s.host_weights, modes=modes)
    return Side(partial(s.select, "loo"), peers.choice), sides


def folds(s):
    sides = peers.sklearn_folds(*s.host, s.alphas, s.host_weights)
    if s.weights is None:
        sides |= peers.himalaya(*s.host, s.alphas, backends=["numpy"])
    return Side(partial(s.select, 5), peers.choice), sides


def criterion(s, name):
    alphas = s.put(s.alphas)
    sides = s.bare(lambda *data: s.by_hand(*data).best_slopes(alphas, name))
    return lambda: s.select(name).best.coefficients, sides


def path(s):
    alphas = s.put(s.alphas)
    sides = s.bare(lambda *data: s.by_hand(*data).slopes_at(alphas[:, None, None]))
    return lambda: rx.path(s.X, s.y, alphas, sample_weight=s.weights).coefficients, sides


def with_fit(s, ours, by_hand):
    """Results cache their statistics, so both sides start from the data."""
    return lambda: ours(s.fit()), s.bare(lambda *data: by_hand(s.by_hand(*data)))


def after(*methods, answer="standard_errors"):
    """Calls whose results are not compared, and then one whose result is."""

    def ours(result):
        done = [getattr(result, method)() for method in methods]
        return done, getattr(result, answer)()

    def sides(s):
        run, others = with_fit(s, ours, getattr(ByHand, answer))
        return Side(run, lambda values: values[1]), others

    return sides


def summary(s):
    def ours(model):
        str(model.summary())
        return model.standard_errors()

    return with_fit(s, ours, ByHand.standard_errors)


def wald(s):
    every = s.put(np.eye(s.X.shape[1]))
    return with_fit(s, lambda result: result.wald_test(every).statistic, ByHand.wald)


def bias(s):
    beta = s.put(np.linspace(-1, 1, s.X.shape[1]))
    return with_fit(s, lambda result: result.bias(beta), lambda hand: hand.bias(beta))


def robust(s, cov_type):
    count, max_lag = len(s.y) // FIVE, FIVE if cov_type == "HAC" else None
    clusters = np.arange(len(s.y)) % count if cov_type == "CR1" else None
    sides = s.bare(lambda *data: s.by_hand(*data).robust_errors(cov_type, count, max_lag))
    return lambda: s.fit(
        clusters=clusters, cov_type=cov_type, max_lag=max_lag
    ).standard_errors(), sides


def variance_analysis(s):
    centred = s.X - s.X.mean(0)

    def products(*data):
        hand = s.by_hand(*data)
        return (hand.Z[:FIVE] @ hand.V) ** 2 @ hand.variances

    def ours():
        return rx.variance_analysis(centred, s.alpha, 1.0).mean_variance(centred[:FIVE])

    return ours, s.bare(products)


def new_rows(s, method):
    """On a fitted model."""
    hand = s.by_hand(s.X, s.y, s.weights)
    interval = method == "predict_interval"
    products = hand.interval_parts if interval else getattr(hand, method)
    products(s.X)  # Fills its caches with values, before JAX traces it.
    sides = s.bare(lambda X, *_: products(X), **{"answer": hand.interval} if interval else {})
    return partial(getattr(s.fit(), method), s.X), sides


def sklearn_method(s, method):
    """On a fitted model."""
    result, model = s.fit(), next(iter(s.sklearn().values())).run()
    if method == "predict":
        return partial(result.predict, s.X), {"scikit-learn": partial(model.predict, s.host[0])}
    ours = Side(partial(result.score_targets, s.X, s.y), lambda scores: scores.mean())
    return ours, {"scikit-learn": partial(model.score, *s.host)}


def storage(s):
    result = s.fit()

    def through(save, load):
        with TemporaryDirectory() as folder:
            save(file := Path(folder, "model.npz"))
            return solution(load(file))

    def dump(file):
        file.write_bytes(pickle.dumps(result.to_backend("numpy")))

    pickled = partial(through, dump, lambda file: pickle.loads(file.read_bytes()))
    return partial(through, partial(rx.save, result), rx.load), {"to_backend and pickle": pickled}


CALLS = [
    Call("fit", fit, "float32 fortran wide fortran float32 weighted collinear", True),
    Call("fit", fit, "collinear wide", True),
    Call("fit", fit, "small small", True),
    Call("cg", partial(fit, solver="cg"), "weighted float32 fortran", True),
    Call("batches", partial_fit, "float32 targets fortran small", True),
    Call("loo", loo, "targets weighted small square wide float32 targets collinear", True),
    Call("folds", folds, "small square wide weighted", True),
    Call("gcv", partial(criterion, name="gcv"), "- weighted square"),
    Call("reml", partial(criterion, name="reml"), "weighted small fortran"),
    Call("path", path, "square targets wide collinear", has_estimator=False),
    Call("standard_errors", after(), "wide collinear targets float32"),
    Call("covariance_matrix", after(answer="covariance_matrix"), "- weighted square"),
    Call(
        "tests",
        after("p_values", "confidence_intervals", answer="t_statistics"),
        "float32 targets weighted collinear",
    ),
    Call("summary", summary, "small fortran wide"),
    Call("coef_table", after("coef_table"), "- square float32"),
    Call("wald_test", wald, "weighted small square"),
    Call("bias", bias, "- square small"),
    Call("hc3", partial(robust, cov_type="HC3"), "fortran float32 square"),
    Call("cr1", partial(robust, cov_type="CR1"), "float32 fortran wide"),
    Call("hac", partial(robust, cov_type="HAC"), "- fortran float32"),
    Call("variance_analysis", variance_analysis, "- fortran wide", has_estimator=False),
    Call("predict", partial(sklearn_method, method="predict"), "float32 wide small targets", True),
    Call("score", partial(sklearn_method, method="score"), "- small fortran", True),
    Call("predict_variance", partial(new_rows, method="predict_variance"), "wide weighted square"),
    Call(
        "predict_interval", partial(new_rows, method="predict_interval"), "fortran float32 targets"
    ),
    Call("leverage", partial(new_rows, method="leverage"), "- small collinear"),
    Call("save", storage, "small targets wide"),
]


def tiny(n, p):
    X, y = dense(n, p)
    return race(lambda: solution(rx.fit(X, y)), peers.econometrust(X, y, 1.0))


CASES = [
    *cases(CALLS),
    Case("tiny-100", "`fit`, {n}×{p}", tiny, within(), n=100, p=5),
    Case("tiny-1000", "`fit`, {n}×{p}", tiny, within(), n=1_000, p=20),
]
