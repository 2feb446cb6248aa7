"""An infinite penalty factor, against fits without the column."""

import numpy as np
import pytest
from scipy import sparse

import ridge_xp as rx

pytestmark = pytest.mark.filterwarnings("ignore::ridge_xp.GridEdgeWarning")


def sample(p):
    """X, one target as a column, and which columns are kept."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20, p)) + 0.5 * rng.normal(size=(20, 1)) + 2
    return X, X @ rng.normal(size=(p, 1)) + rng.normal(size=(20, 1)), np.arange(p) % 3 != 1


@pytest.mark.parametrize("p", [6, 30])
@pytest.mark.parametrize(
    "options", [{}, {"solver": "svd", "standardize": True}, {"solver": "cg"}, {"cov_type": "HC3"}]
)
def test_an_infinite_factor_leaves_a_column_out(xp64, p, options):
    X, Y, kept = sample(p)
    factor = np.where(kept, np.arange(p) % 5, np.inf)
    factor[5:] += 1
    found = rx.fit(xp64(X), xp64(Y[:, 0]), 2.0, penalty_factor=factor, **options)
    expected = rx.fit(X[:, kept], Y[:, 0], 2.0, penalty_factor=factor[kept], **options)
    assert np.all(xp64.host(found.coefficients)[~kept] == 0)
    xp64.close(found.predict(xp64(X)), expected.predict(X[:, kept]), 1e-7)
    if p < 20 or "cov_type" not in options:
        values = xp64.host(found.p_values())
        assert np.isnan(values[~kept]).all()
        np.testing.assert_allclose(values[kept], expected.p_values(), rtol=1e-5)


@pytest.mark.parametrize("p", [6, 45])
@pytest.mark.parametrize("cv", ["loo", "reml", 4])
def test_selection_without_the_excluded_columns(p, cv):
    X, Y, kept = sample(p)
    factor = np.where(kept, 1, np.inf)
    found = rx.select(sparse.csr_array(X), Y, [0.1, 9], cv=cv, penalty_factor=factor)
    np.testing.assert_allclose(found.scores, rx.select(X[:, kept], Y, [0.1, 9], cv=cv).scores)


def test_excluded_columns_have_no_moments():
    X, Y, _ = sample(3)
    model = rx.Ridge(0, penalty_factor=[1, np.inf, 1]).fit(X, Y)
    np.testing.assert_allclose(model.predict(X), rx.fit(X[:, ::2], Y, 0).predict(X[:, ::2]))
    with pytest.raises(ValueError, match="kept no moments"):
        model.partial_fit(X, Y)
    with pytest.raises(ValueError, match="penalty_factor is infinite"):
        rx.rolling(X, Y, penalty_factor=[1, np.inf, 1])


def test_excluded_columns_under_bounds():
    X, Y, _ = sample(3)
    factor = [1, np.inf, 1]
    found = rx.fit(X, Y, penalty_factor=factor, bounds=(0, 0.5))
    expected = rx.fit(X[:, ::2], Y, bounds=(0, 0.5))
    np.testing.assert_allclose(found.predict(X), expected.predict(X[:, ::2]))
    assert "No test of x1: held at 0" in rx.fit(X, Y[:, 0], penalty_factor=factor).summary()
    with pytest.raises(ValueError, match="infinite for column 1"):
        rx.fit(X, Y, penalty_factor=factor, bounds=(0.1, 0.5))
