"""A prediction that is NaN, and that the loss leaves out, does not reach the gradient."""

import numpy as np
import pytest

import ridge_xp as rx

rng = np.random.default_rng(0)
X, y = rng.normal(size=(40, 3)), rng.normal(size=40)
GAPS = np.where(np.arange(120).reshape(40, 3) == 1, np.nan, X)


@pytest.mark.parametrize("name", ["predict", "contributions"])
def test_an_incomplete_row(name):
    torch = pytest.importorskip("torch")
    rows, alpha = torch.tensor(GAPS), torch.tensor(2.0, dtype=torch.float64, requires_grad=True)
    first, second = (
        getattr(rx.fit(rows, torch.tensor(y), alpha, missing="drop"), name) for _ in range(2)
    )
    assert first(rows)[0].isnan().sum() == 1
    found = torch.autograd.grad(first(rows)[1:].square().sum(), alpha)
    np.testing.assert_allclose(found, torch.autograd.grad(second(rows[1:]).square().sum(), alpha))


@pytest.mark.full
def test_an_incomplete_row_in_jax():
    jax = pytest.importorskip("jax")

    def loss(alpha, start):
        fit = rx.fit(GAPS, y, alpha, missing="drop")
        return (fit.predict(GAPS[start:])[1 - start :] ** 2).sum()

    with jax.enable_x64():
        found, expected = (jax.jit(jax.grad(loss), static_argnums=1)(2.0, x) for x in (0, 1))
    assert found == pytest.approx(float(expected))


def test_the_first_windows():
    torch = pytest.importorskip("torch")
    fits, new = rx.rolling(*map(torch.tensor, (X, y)), window=20), torch.tensor(X[:1])
    predicted = fits.predict(new.requires_grad_())
    assert predicted[:19].isnan().all()
    (found,) = torch.autograd.grad(predicted[19:].sum(), new)
    np.testing.assert_allclose(found[0], fits.coefficients[19:].sum(0))
