"""The models in `tests/format_2`. Running this file writes them, and their expected values."""

import argparse
import json

import kinds
import numpy as np
import pandas as pd
from saved import FORMAT_2
from scipy import sparse
from sklearn.model_selection import KFold

import ridge_xp as rx

# Unlike a `Generator`, this gives the same numbers in every release of NumPy.
RANDOM = np.random.RandomState(2)
X, WIDE, Y = RANDOM.randn(24, 4) + 3, RANDOM.randn(24, 30), RANDOM.randn(24, 2)
y, w, LABELS = Y[:, 0], RANDOM.uniform(0.5, 2, 24), np.arange(24) % 6
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(y=y, g=list("uvw") * 8)
SPARSE, OUTLYING = sparse.csr_array(WIDE * (WIDE > 0.5)), np.r_[X[:-1], X[-1:] * [1e5, 1, 1, 1]]
FORMULA = "y ~ poly(a, 2) + scale(b) * C(g) + np.exp(c)"

MODELS = {
    "cholesky": (lambda: rx.Ridge(penalty_factor=[0, 1, 2, 1], sigma2=2.0).fit(X, y, w), X),
    "wide": (lambda: rx.path(WIDE, Y, [1, 9], sample_weight=w), WIDE),
    "sparse": (lambda: rx.path(SPARSE, y, [1, 2], penalty_factor=range(30)), SPARSE),
    "selection": (lambda: rx.RidgeCV([1, 9], cv=KFold(4), alpha_per_target=True).fit(X, Y), X),
    "outlying": (lambda: rx.fit(OUTLYING, y, cov_type="HC3"), X),
    "cluster": (lambda: rx.fit(X, y, cov_type="cluster", clusters=LABELS), X),
    "cr1": (lambda: rx.fit(X, y, cov_type="CR1", clusters=LABELS), X),
    "hac": (lambda: rx.fit(X, y, cov_type="HAC", max_lag=2), X),
    "unsolved": (lambda: rx.Ridge().partial_fit(X[:23], y[:23]).partial_fit(X[23:], y[23:]), X),
    "formula": (lambda: rx.Ridge.from_formula(FORMULA, FRAME), FRAME),
    "moments": (lambda: rx.moments(X, y), X),
    "residuals": (lambda: rx.fit(X, y), X),
}
"""How each is fitted, and rows for it to predict."""
KINDS = ["gaps", "bands_by_target", "robust_bounds", "prior", "effects", "two_way", "scaled"]
KINDS += ["classifier", "kernel", "landmarks", "each", "rolling"]
"""Those of `kinds.KINDS` that are pinned too."""


def fitted(model):
    return rx.fit(model) if isinstance(model, rx.Moments) else model


def values(model, rows):
    """Those that no later release may change."""
    model = fitted(model)
    found = [model.coefficients, model.standard_errors(), model.predict(rows[:3])]
    return [x.tolist() for x in (*found, getattr(model, "residuals", np.zeros(0)))]


def kind_values(model):
    return [x.tolist() for x in kinds.numbers(model, kinds.rows())[:3]]


def write(folder, overwrite=False):
    if any(folder.glob("*")) and not overwrite:
        raise FileExistsError(f"{folder} has files; if no release wrote them, pass --overwrite")
    folder.mkdir(exist_ok=True)
    expected = {}
    for name, (fit, rows) in MODELS.items():
        model, residuals = fit(), name == "residuals"
        rx.save(model, folder / f"{name}.npz", residuals=residuals)
        expected[name] = values(model, rows)[: 3 + residuals]
    for name in KINDS:
        model = kinds.KINDS[name](kinds.rows())
        rx.save(model, folder / f"{name}.npz")
        expected[name] = kind_values(model)
    lines = ",\n".join(f'"{name}": {json.dumps(x)}' for name, x in expected.items())
    (folder / "expected.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--overwrite", action="store_true")
    write(FORMAT_2, parser.parse_args().overwrite)
