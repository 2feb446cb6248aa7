"""An alpha that the rounding of the kernel matrix would spoil is refused, or is not chosen."""

import mpmath
import numpy as np
import pytest

import ridge_xp as rx

pytestmark = pytest.mark.filterwarnings("ignore::ridge_xp.GridEdgeWarning")

rng = np.random.default_rng(0)
X = rng.normal(size=(30, 2))
y = np.sin(X[:, 0]) + X[:, 1] + 0.2 * rng.normal(size=30)
RAW = X * [1e4, 1] + [5e4, 0]
KERNELS = {
    "rbf": lambda a, b: mpmath.exp(-sum((a - b) ** 2) / 100),
    "polynomial": lambda a, b: (a @ b / 100 + 1) ** 3,
    "linear": lambda a, b: a @ b,
}


def exact(name, X, alpha):
    """The fitted values, in 80 digits."""
    with mpmath.workdps(80):
        rows, n = np.vectorize(mpmath.mpf)(X), len(X)
        K = np.array([[KERNELS[name](a, b) for b in rows] for a in rows])
        system = np.block([[K + alpha * np.eye(n), np.ones((n, 1))], [np.ones(n), 0]])
        c = np.array(list(mpmath.lu_solve(mpmath.matrix(system), mpmath.matrix([*y, 0]))))
        return (K @ c[:n] + c[n]).astype(float)


def options(name):
    return {"kernel": name} | ({} if name == "linear" else {"gamma": 0.01})


@pytest.mark.parametrize(
    ("name", "rows", "right", "spoilt"),
    [
        ("rbf", X, 1e-10, 1e-15),
        ("polynomial", RAW, 1e12, 1.0),
        ("linear", X * [1e9, 1], 1e8, 1.0),
    ],
)
def test_an_alpha_is_right_or_refused(name, rows, right, spoilt):
    model = rx.KernelRidge(right, **options(name)).fit(rows, y)
    np.testing.assert_allclose(model.predict(rows), exact(name, rows, right), atol=3e-4)
    with pytest.raises(ValueError, match="lost in the rounding") as refusal:
        rx.KernelRidge(spoilt, **options(name)).fit(rows, y)
    offered = float(str(refusal.value).split()[-1])
    model.set_params(alpha=offered).fit(rows, y)
    np.testing.assert_allclose(model.predict(rows), exact(name, rows, offered), atol=3e-4)


@pytest.mark.parametrize("m", [None, 20])
def test_a_polynomial_kernel_on_raw_units_is_refused(xp64, m):
    for model in (rx.KernelRidge(), rx.KernelRidgeCV([0.1, 1.0])):
        with pytest.raises(ValueError, match="standardise the columns"):
            model.set_params(kernel="poly", n_components=m).fit(xp64(RAW), xp64(y))


@pytest.mark.parametrize("m", [None, 20])
@pytest.mark.parametrize(("name", "rows"), [("linear", X * 1e6), ("polynomial", X * 10)])
def test_a_kernel_of_known_rank_takes_any_alpha(name, rows, m):
    for alpha in (1e-12, 1.0):
        model = rx.KernelRidge(alpha, n_components=m, **options(name)).fit(rows, y)
        np.testing.assert_allclose(model.predict(rows), exact(name, rows, alpha), atol=1e-7)


@pytest.mark.parametrize("m", [None, 20])
@pytest.mark.parametrize("name", ["linear", "polynomial"])
def test_the_default_grid_does_not_pass_over_a_hidden_column(name, m):
    with pytest.raises(ValueError, match="column 1 of X varies so little"):
        rx.KernelRidgeCV(kernel=name, n_components=m).fit(X * [1e9, 1], y)


def test_a_search_scores_only_the_alphas_that_it_can_fit():
    model = rx.KernelRidgeCV(gamma=0.01).fit(X, y)
    least = float(model.alphas_[0])
    found = rx.KernelRidge(least, gamma=0.01).fit(X, y).predict(X)
    np.testing.assert_allclose(found, exact("rbf", X, least), atol=3e-4)
    assert np.isfinite(model.cv_scores_).all()
    given = rx.KernelRidgeCV([1e-16, model.alpha_, 10], gamma=0.01).fit(X, y)
    assert given.alpha_ == model.alpha_
    assert np.isnan(given.cv_scores_).ravel().tolist() == [True, False, False]


@pytest.mark.parametrize("m", [None, 60])
def test_the_default_grid_still_fits_a_target_without_noise(m):
    line = np.linspace(-3, 3, 200)[:, None]
    model = rx.KernelRidgeCV(n_components=m).fit(line, np.sin(line[:, 0]))
    np.testing.assert_allclose(model.predict(0.9 * line), np.sin(0.9 * line[:, 0]), atol=1e-4)
