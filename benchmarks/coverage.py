"""How often do the 95% intervals cover the truth? Run as `python -m benchmarks.coverage`.

Each design is drawn several times. A draw fixes X, the true coefficients and some new rows, and
its replicates, which differ only in their noise, are fitted together as the targets of one fit.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

import ridge_xp as rx

SEED = 0
DRAWS = 20
REPLICATES = 400
NEW_ROWS = 60
JOINTLY_TESTED = 3


def unrelated(rng, shape):
    return rng.standard_normal(shape)


def repeated(rng, shape):
    """Each row twice, as when every specimen is measured again."""
    return np.repeat(rng.standard_normal((shape[0] // 2, shape[1])), 2, axis=0)


def in_series(correlation, rng, shape):
    return autoregress(rng.standard_normal(shape), correlation)


def autoregress(values, correlation):
    """Make independent rows a stationary AR(1) series of the same variance."""
    values = values.copy()
    for i in range(1, len(values)):
        values[i] = correlation * values[i - 1] + np.sqrt(1 - correlation**2) * values[i]
    return values


def in_clusters(sizes, rng, shape):
    """The rows of a cluster share half their variance."""
    shared = np.repeat(rng.standard_normal((len(sizes), shape[1])), sizes, axis=0)
    return (shared + rng.standard_normal(shape)) / np.sqrt(2)


class Design(NamedTuple):
    n: int
    p: int
    correlation: float = 0.5
    """Between neighbouring columns."""
    rows: Callable = unrelated
    """Draws X, before its columns are correlated."""
    noise: Callable = unrelated
    heteroskedastic: bool = False
    cluster_sizes: tuple[int, ...] = ()
    cov_type: str = "classic"
    signal: float = 4.0
    """The variance of the mean response, over that of the noise."""
    nonzero: int | None = None
    """How many coefficients, all of one size, are not 0. By default two thirds, normally drawn."""
    treated: int = 0
    """If positive, the first column marks the rows of this many clusters, and has no effect."""
    confounding: float | None = None
    """If given, the first column is an unpenalised treatment with no effect. The columns that
    drive y explain this much of its variance, over the rest."""

    @property
    def is_wide(self):
        return self.n <= self.p + 1

    @property
    def has_treatment(self):
        return bool(self.treated) or self.confounding is not None


def clustered(*sizes, **rest):
    draw = partial(in_clusters, sizes)
    return Design(sum(sizes), 10, 0.5, draw, draw, cluster_sizes=sizes, cov_type="cluster", **rest)


def serial(correlation):
    draw = partial(in_series, correlation)
    return Design(200, 10, rows=draw, noise=draw, cov_type="HAC")


def confounded(p, confounding):
    return Design(200, p, 0, nonzero=5, confounding=confounding)


DESIGNS = {
    "Collinear columns": Design(100, 10, correlation=0.99),
    "n near p, weak signal": Design(30, 25, signal=0.25),
    "n near p": Design(30, 25),
    "n near p, strong signal": Design(30, 28, signal=100),
    "Unequal variances": Design(200, 10, heteroskedastic=True, cov_type="HC3"),
    "50 clusters": clustered(*[10] * 50),
    "15 clusters": clustered(*[10] * 15),
    "50 clusters, 3 of them large": clustered(*[80] * 3, *[6] * 47),
    "15 clusters, 3 of them large": clustered(*[40] * 3, *[8] * 12),
    "3 treated clusters of 30": clustered(*[10] * 30, treated=3),
    "Serial correlation 0.5": serial(0.5),
    "Serial correlation 0.7": serial(0.7),
    "Barely wide": Design(50, 60),
    "Wide": Design(50, 200),
    "Wide, 5 nonzero": Design(50, 200, 0, nonzero=5),
    "Wide, 5 nonzero, correlated": Design(50, 200, nonzero=5),
    "Wide, each row twice": Design(50, 200, rows=repeated),
    "Wide, randomised treatment": confounded(250, 0),
    "Wide, weakly confounded": confounded(250, 0.25),
    "Wide, strongly confounded": confounded(250, 4),
    "Very wide, strongly confounded": confounded(1000, 4),
}

ALTERNATIVES = [
    ("Collinear columns", {}, "textbook"),
    ("Unequal variances", {"cov_type": "classic"}, "auto"),
    ("15 clusters", {"cov_type": "CR1"}, "auto"),
    ("3 treated clusters of 30", {"cov_type": "CR1"}, "auto"),
    ("Serial correlation 0.7", {"max_lag": 4}, "auto"),
    ("Wide, 5 nonzero", {}, "posterior"),
    ("Wide, strongly confounded", {}, "mixed"),
]
"""A design, the options that differ from its own, and a method."""


class Sample(NamedTuple):
    X: np.ndarray
    mean: np.ndarray
    Y: np.ndarray


def simulate(design, rng, replicates):
    """The true coefficients, the training sample, and independent new rows."""
    p, first = design.p, int(design.has_treatment)
    beta = np.zeros(p)
    if design.nonzero is None:
        beta[first:] = np.where(np.arange(first, p) % 3 == 1, 0.0, rng.standard_normal(p - first))
    else:
        chosen = first + rng.choice(p - first, design.nonzero, replace=False)
        beta[chosen] = rng.choice([-1, 1], design.nonzero)
    covariance = design.correlation ** np.abs(np.subtract.outer(np.arange(p), np.arange(p)))
    beta *= np.sqrt(design.signal / (beta @ covariance @ beta))

    def sample(n, rows, noise):
        X = autoregress(rows(rng, (n, p)).T, design.correlation).T
        if design.treated:
            X[:, 0] = np.arange(n) < sum(design.cluster_sizes[: design.treated])
        if design.confounding:
            X[:, 0] += X @ beta * np.sqrt(design.confounding / design.signal)
        scale = np.sqrt((1 + 3 * X[:, :1] ** 2) / 4) if design.heteroskedastic else 1
        mean = 1 + X @ beta
        return Sample(X, mean, mean[:, None] + scale * noise(rng, (n, replicates)))

    return beta, sample(design.n, design.rows, design.noise), sample(NEW_ROWS, unrelated, unrelated)


def fit(design, train, alpha=None, **options):
    """Unless `alpha` is given, each replicate chooses its own, as a user's sample would."""
    model = {"progress": False}
    if design.confounding is not None:
        model["penalty_factor"] = np.arange(design.p) > 0
    if design.cluster_sizes:
        model["groups"] = np.repeat(np.arange(len(design.cluster_sizes)), design.cluster_sizes)
    if alpha is None:
        alpha = rx.select(train.X, train.Y, alpha_per_target=True, **model).alpha
    return rx.fit(train.X, train.Y, alpha, **model | {"cov_type": design.cov_type} | options)


class Rates(NamedTuple):
    """Averages over replicates, for the quantities of all draws."""

    covered: np.ndarray
    """Of the treatment if there is one, and else of each coefficient that is not 0."""
    rejected: np.ndarray
    """Of each true zero, at the 5% level."""
    jointly_rejected: np.ndarray
    power: np.ndarray
    """Against each coefficient that is not 0."""
    means: np.ndarray
    observations: np.ndarray


def covers(bounds, truth):
    return (bounds[..., 0] <= truth) & (truth <= bounds[..., 1])


def measure(design, result, beta, new, method):
    covered = covers(result.confidence_intervals(method=method), beta).mean(axis=0)
    rejected = (result.p_values(method=method) < 0.05).mean(axis=0)
    zeros, joint = np.eye(design.p)[beta == 0][:JOINTLY_TESTED], [np.nan]
    if method not in ("textbook", "posterior"):
        joint = [(result.wald_test(zeros, method=method).p_value < 0.05).mean()]
    means = result.predict_interval(new.X, kind="mean", method=method)
    return Rates(
        covered[:1] if design.has_treatment else covered[beta != 0],
        rejected[beta == 0],
        np.array(joint),
        rejected[beta != 0],
        covers(means, new.mean[:, None]).mean(axis=1),
        covers(result.predict_interval(new.X, method=method), new.Y).mean(axis=1),
    )


def study(design, draws=DRAWS, replicates=REPLICATES, method="auto", **options):
    if design.is_wide:
        # Their rates vary with the draw more than with the noise.
        draws, replicates = 5 * draws, max(replicates // 10, 1)
    found = []
    for draw in range(draws):
        beta, train, new = simulate(design, np.random.default_rng([SEED, draw]), replicates)
        found.append(measure(design, fit(design, train, **options), beta, new, method))
    return Rates(*map(np.concatenate, zip(*found, strict=True)))


RATES = ["Covered", "Zeros rejected", "Joint test rejects", "Power", "Mean", "Observation"]


def table(header, rows):
    """Markdown, from rows of labels followed by `Rates`."""
    cells = [
        [*labels, *("n/a" if np.isnan(x).all() else f"{100 * x.mean():.1f}" for x in rates)]
        for *labels, rates in rows
    ]
    header = [*header, *RATES]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *cells))


def main():
    rows = [
        (name, f"{design.n}×{design.p:,}", f'`"{design.cov_type}"`', study(design))
        for name, design in DESIGNS.items()
    ]
    print(table(["Design", "n×p", "`cov_type`"], rows), end="\n\n")
    rows = [
        (
            name,
            ", ".join(f"`{k}={x!r}`" for k, x in (options or {"method": method}).items()),
            study(DESIGNS[name], method=method, **options),
        )
        for name, options, method in ALTERNATIVES
    ]
    print(table(["Design", "With"], rows).replace("'", '"'))


if __name__ == "__main__":
    main()
