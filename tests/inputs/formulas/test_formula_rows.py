"""Each row of a formula's table tests what its label says."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import block_diag, helmert
from sklearn.model_selection import KFold, cross_val_score

import ridge_xp as rx

F = rx.Ridge.from_formula


def sample(n, sizes=(3, 2, 2)):
    rng = np.random.default_rng(n)
    data = pd.DataFrame({"a": rng.normal(2, 3, n), "b": rng.normal(size=n)})
    for name, size in zip("uvt", sizes, strict=True):
        data[name] = rng.permutation(np.r_[:size, rng.integers(size, size=n - size)])
    y = data["a"] * (1 + data["u"]) / 4 + data["v"] + rng.normal(size=n)
    return data.assign(y=y, w=rng.uniform(0.5, 2, n))


DATA = sample(90)
CROSSED = "y ~ a + C(u) + C(v) + a:C(u) + C(u):C(v)"


def in_orthonormal_basis(data, standardize=False):
    """The columns of `CROSSED` in a basis that sums to zero, the basis, and penalty factors."""
    U, V = (pd.get_dummies(data[x]).to_numpy(float) for x in "uv")
    a, P, Q = data[["a"]].to_numpy(), helmert(U.shape[1]).T, helmert(V.shape[1]).T
    cells = (V[:, :, None] * U[:, None, :]).reshape(len(data), -1)
    bases = [np.eye(1), P, Q, P, np.kron(Q, P)]
    parts = [x @ basis for x, basis in zip([a, U, V, a * U, cells], bases, strict=True)]
    variances = [np.diag(np.atleast_2d(np.cov(x.T, ddof=0, aweights=data["w"]))) for x in parts]
    factors = np.concatenate([np.full(len(x), x.mean()) for x in variances])
    return np.hstack(parts), block_diag(*bases), factors if standardize else None


def test_a_row_is_a_difference_from_the_average():
    model = F("y ~ a * C(u)", DATA, alpha=0)
    lines = np.array([np.polyfit(x["a"], x["y"], 1) for _, x in DATA.groupby("u")])
    slope, level = lines.mean(axis=0)
    assert_allclose(model.coef_, np.r_[slope, lines[:, 1] - level, lines[:, 0] - slope])
    assert_allclose(model.intercept_, level)


def test_small_examples():
    data = pd.DataFrame({"a": range(1, 9), "u": [0, 1, 0, 1, 1, 0, 0, 1]})
    data["y"] = [2, 5, 3, 7, 6, 12, 9, 13]
    assert_allclose(F("y ~ a * C(u)", data, alpha=0).p_values()[3:], 0.7457374, 1e-6)
    coded = F("y ~ a + C(u, contr.treatment(0))", data, alpha=0)
    assert coded.feature_names_in_[1] == "C(u, contr.treatment(0))[T.1]"
    assert_allclose(coded.coef_[1], 0.5240964, 1e-6)
    with pytest.raises(ValueError, match=r"levels of 'C\(u\)'.*whole term.*contr.treatment"):
        F("y ~ a + C(u)", data, penalty_factor={"C(u)[1]": 0})


@pytest.mark.parametrize("coding", ["Sum", "Treatment(1)", "Helmert", "Poly", "Diff"])
@pytest.mark.parametrize(
    "terms", ["a * {u}", "{u} * {v}", "{u} + {v} - 1", "b + a:{u}", "{v} / {u}", "a * {u} - 1"]
)
def test_codings_are_those_of_statsmodels(coding, terms):
    formula = "y ~ " + terms.format(u=f"C(u, {coding})", v=f"C(v, {coding})")
    model, expected = F(formula, DATA, alpha=0), smf.ols(formula, DATA).fit()
    assert_allclose(model.predict(DATA), expected.fittedvalues)
    # Without its margin, a factor has a column for each level. patsy has other full codings.
    if coding == "Treatment(1)" or terms in ("a * {u}", "{u} * {v}"):
        found = model.p_values(model.fit_intercept)
        assert_allclose(np.sort(found), np.sort(expected.pvalues), 1e-6)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC3"])
@pytest.mark.parametrize(
    "terms",
    [
        "a * C(u, Sum) * C(v, Sum)",
        "C(u) + C(v, Sum) - 1",
        "C(v, Sum) + C(u, Sum):C(t, Sum) + C(u, Sum) + C(t, Sum)",
        "a:C(u)",
        "C(u) + a + a:C(v, Sum) - 1",
    ],
)
def test_rows_and_terms_are_those_of_a_sum_coding(terms, cov_type):
    formula = f"y ~ {terms}"
    expected = smf.ols(formula, DATA).fit(cov_type=cov_type, use_t=True)
    cov_type = cov_type.replace("nonrobust", "classic")
    model = F(formula.replace(", Sum", ""), DATA, alpha=0, cov_type=cov_type)
    table = model.coef_table().set_index("term")
    names = expected.params.index.str.replace(r", Sum|S\.", "", regex=True)
    table = table.loc[names.str.replace("Intercept", "intercept")]
    assert_allclose(table["coefficient"], expected.params)
    assert_allclose(table["t"], expected.tvalues)
    for name, test in expected.wald_test_terms(scalar=True).table.iterrows():
        found = model.wald_test(name.replace(", Sum", "").replace("Intercept", "intercept"))
        assert_allclose([found.statistic, found.df[0]], test[["statistic", "df_constraint"]])


TERMS = [
    [x for i, x in enumerate(["a", "C(u)", "C(v)", "C(t)"]) if k >> i & 1] for k in range(1, 16)
]


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(TERMS), min_size=1, max_size=4), st.booleans(), st.booleans())
def test_any_terms_span_their_columns_once_in_any_order_of_levels(terms, intercept, standardize):
    data = sample(200)
    formula = f"y ~ {int(intercept)} + " + " + ".join(map(":".join, terms))
    model, expected = F(formula, data, alpha=0), smf.ols(formula, data).fit()
    assert_allclose(model.predict(data), expected.fittedvalues, atol=1e-9)
    # If the constraints leave nothing undetermined, the penalty does not choose the solution.
    scaled = F(formula, data, alpha=0, standardize=True)
    assert_allclose(scaled.coef_, model.coef_, atol=1e-9)
    assert np.isfinite(model.p_values()).all()
    renamed = data.assign(u=(data["u"] + 1) % 3, t=-data["t"])
    first, second = (F(formula, x, alpha=9, standardize=standardize) for x in (data, renamed))
    assert_allclose(first.predict_interval(data[:5]), second.predict_interval(renamed[:5]))


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("solver", ["auto", "svd", "cg"])
@pytest.mark.parametrize("data", [DATA, DATA.query("u + v > 0"), sample(24, (6, 5, 2))])
def test_the_fit_is_in_an_orthonormal_basis(data, solver, standardize):
    X, basis, factors = in_orthonormal_basis(data, standardize)
    model = F(CROSSED, data, alpha=3, sample_weight="w", standardize=standardize, solver=solver)
    expected = rx.fit(X, data["y"], 3, sample_weight=data["w"], penalty_factor=factors)
    assert_allclose(model.coef_, basis @ expected.coefficients, atol=1e-7)
    covariance = basis @ expected.covariance_matrix() @ basis.T
    assert_allclose(model.covariance_matrix(), covariance, atol=1e-9)
    assert_allclose(
        model.predict_interval(data, method="posterior"),
        expected.predict_interval(X, method="posterior"),
        atol=1e-6,
    )


@pytest.mark.filterwarnings("ignore:the best alpha")
@pytest.mark.parametrize("cv", ["loo", "gcv", "reml", KFold(4)])
@pytest.mark.parametrize("data", [DATA, sample(24, (6, 5, 2))])
@pytest.mark.parametrize("free", [0, 1])
def test_selection_is_in_that_basis(data, cv, free):
    X = in_orthonormal_basis(data)[0]
    factors = np.ones(X.shape[1])
    factors[data["u"].nunique() :][: data["v"].nunique() - 1] = 1 - free
    shared = {"alphas": [0.1, 2, 30], "cv": cv, "sample_weight": data["w"]}
    model = rx.RidgeCV.from_formula(CROSSED, data, penalty_factor={"C(v)": 1 - free}, **shared)
    expected = rx.select(X, data["y"], penalty_factor=factors, **shared)
    assert_allclose(model.cv_scores_, expected.scores)


def test_folds_are_refits_when_standardized():
    data = sample(40).assign(u=[2, *[0, 1, 1] * 13])
    formula = "y ~ a * C(u, levels=[0, 1, 2]) + C(v)"
    model = rx.RidgeCV.from_formula(formula, data, alphas=[2.0], cv=KFold(4), standardize=True)
    refit = rx.Ridge(2.0, formula=formula, standardize=True)
    scores = cross_val_score(refit, data, data["y"], cv=4, scoring="neg_mean_squared_error")
    assert_allclose(model.cv_scores_, -scores.mean())


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("formula", [CROSSED, "y ~ C(u) * C(v) - 1"])
def test_batches_files_and_moments_keep_the_constraints(formula, standardize):
    whole = F(formula, DATA, standardize=standardize)
    file = io.BytesIO()
    rx.save(F(formula, DATA[:30], standardize=standardize), file)
    model = rx.load(io.BytesIO(file.getvalue())).partial_fit(DATA[30:33]).partial_fit(DATA[33:])
    again = rx.fit(whole.moments_, standardize=standardize, fit_intercept=whole.fit_intercept)
    for other in (model, again):
        assert_allclose(other.coefficients, whole.coef_)
        assert_allclose(other.p_values(), whole.p_values())
        assert_allclose(other.wald_test("C(v)").p_value, whole.wald_test("C(v)").p_value)


@pytest.mark.parametrize(
    "terms", ["a + C(u) + C(v)", "a * C(u) + C(v)", "a * C(u, Treatment)", "C(u) * C(v) - 1"]
)
@pytest.mark.parametrize("standardize", [False, True])
def test_sparse_columns_give_the_same_fit(monkeypatch, terms, standardize):
    data = sample(400, (60, 7, 2))
    expected = F(f"y ~ {terms}", data, standardize=standardize)
    monkeypatch.setattr("ridge_xp.inputs.formulas.matrix.DENSE_ELEMENTS", 0)
    for solver in ("auto", "cg", "svd"):
        model = F(f"y ~ {terms}", data, standardize=standardize, solver=solver)
        assert_allclose(model.coef_, expected.coef_, atol=1e-7)
        assert_allclose(model.standard_errors(), expected.standard_errors(), 1e-6)


def test_the_constraints_on_each_backend(xp64):
    if xp64.name not in ("torch", "jax64", "cupy"):
        pytest.skip("a formula's moments cannot be moved there")
    options = {"standardize": True, "penalty_factor": {"C(u)": 0}}
    expected = F(CROSSED, DATA, **options)
    found = rx.fit(expected.moments_.to_backend(xp64.name.removesuffix("64")), **options)
    assert_allclose(found.to_backend("numpy").p_values(), expected.p_values(), 1e-6)


@pytest.mark.parametrize("alpha", [0, 1e-6])
def test_an_interaction_in_large_units(alpha):
    data = DATA.assign(a=1e7 * DATA["a"])
    X = in_orthonormal_basis(data)[0]
    model, expected = F(CROSSED, data, alpha=alpha), rx.fit(X, data["y"], alpha)
    assert_allclose(model.predict_interval(data), expected.predict_interval(X))
    assert_allclose(model.leverage(data), expected.leverage(X))


def test_an_interaction_with_many_levels_stays_sparse():
    data = sample(120_000, (60_000, 2, 2))
    model = F("y ~ b * C(u)", data, alpha=5)
    slopes, residuals = model.coef_[-60_000:], pd.Series(model.residuals)
    # At the minimum, each level's gradient is the same: the multiplier of the constraint.
    gradient = (residuals * data["b"]).groupby(data["u"]).sum() - 5 * slopes
    assert np.ptp(gradient) < 1e-6 * np.ptp(slopes)
    assert abs(slopes.mean()) < 1e-9 * np.ptp(slopes)


def test_levels_with_no_rows():
    listed = F("y ~ a * C(u, levels=[0, 1, 2, 3]) + C(v, levels=[0, 1, 2])", DATA, alpha=0)
    plain = F("y ~ a * C(u) + C(v)", DATA, alpha=0)
    assert_allclose(listed.edf, plain.edf)
    assert_allclose(listed.predict(DATA), plain.predict(DATA))


@pytest.mark.parametrize("term", ["C(k)", "a * C(k)", "C(k, Sum) * C(u)"])
def test_a_category_with_one_level_adds_nothing(term):
    data = DATA.assign(k="only")
    rest = "a" if "a" in term else "C(u)" if "u)" in term else "1"
    assert_allclose(F(f"y ~ {term}", data).predict(data), F(f"y ~ {rest}", data).predict(data))


@pytest.mark.parametrize("terms", ["a * u", "u - 1", "a * C(u, Treatment)", "C(u, Helmert):a"])
def test_a_declared_level_that_the_fit_lacked_is_the_average(terms):
    data = DATA.assign(u=pd.Categorical(DATA["u"], [0, 7, 1, 2]))
    model = F(f"y ~ {terms}", data)
    assert np.isfinite(model.p_values()).all()
    each = [model.predict(DATA.assign(u=level)) for level in range(3)]
    assert_allclose(model.predict(DATA.assign(u=7)), np.mean(each, axis=0))
    with pytest.raises(ValueError, match=r"unseen level.*7.*levels="):
        model.partial_fit(DATA.assign(u=7))


@pytest.mark.parametrize("terms", ["a * C(u)", "C(u, Treatment) + C(v)"])
def test_fit_intercept_is_the_same_as_minus_one(terms):
    model = F(f"y ~ {terms}", DATA, fit_intercept=False)
    assert_allclose(model.coef_, F(f"y ~ {terms} - 1", DATA).coef_)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize("dense_elements", [0, 2**24])
def test_rows_of_weight_0_may_have_missing_values(monkeypatch, kind, dense_elements):
    monkeypatch.setattr("ridge_xp.inputs.formulas.matrix.DENSE_ELEMENTS", dense_elements)
    data = sample(200, (40, 2, 2)).astype({"v": str})
    data.loc[:3, "w"] = 0
    data.loc[0, "a"] = data.loc[1, "v"] = data.loc[2, "y"] = None
    data.loc[3, "u"] = 99
    formula = "y ~ a * C(v) + C(u)"
    model, expected = (F(formula, kind(x), sample_weight="w") for x in (data, data[4:]))
    assert_allclose(model.coef_, expected.coef_, atol=1e-7)
    assert list(np.flatnonzero(np.isnan(model.residuals))) == [0, 1, 2]
    assert_allclose(model.score(kind(data), sample_weight="w"), expected.r_squared)
    for batch in (data, data[:2]):
        model.partial_fit(kind(batch))
    assert_allclose(model.p_values(), expected.partial_fit(kind(data[4:])).p_values())
    data.loc[9, "a"] = None
    with pytest.raises(ValueError, match="'a' is missing at row 9"):
        F(formula, kind(data), sample_weight="w")


def test_a_term_stands_for_its_columns():
    model = F(
        "y ~ a * C(u) + poly(b, 2)",
        DATA,
        penalty_factor={"C(u)": 0, "poly(b, 2)": 5, "poly(b, 2)[1]": 2},
    )
    listed = F(model.formula, DATA, penalty_factor=[1, 0, 0, 0, 2, 5, 1, 1, 1])
    assert_allclose(model.coef_, listed.coef_)
    beta = {"a": 1, "C(u)": 0, "poly(b, 2)": 2, "a:C(u)": 0}
    assert_allclose(model.bias(beta), model.bias([1, 0, 0, 0, 2, 2, 0, 0, 0]))
    expected = smf.ols("y ~ a * C(u) + b + I(b**2)", DATA).fit()
    nested = smf.ols("y ~ C(u) + b + I(b**2)", DATA).fit()
    for R in (["a", "a:C(u)"], "a = 0, a:C(u) = 0"):
        assert_allclose(model.wald_test(R).p_value, expected.compare_f_test(nested)[1])
    assert_allclose(
        model.wald_test({"intercept": 1, "poly(b, 2)": 2}).statistic,
        model.wald_test("intercept + 2 * (poly(b, 2)[1] + poly(b, 2)[2])").statistic,
    )
    assert_allclose(model.wald_test("C(u)[1] = C(u)[0]").p_value, expected.pvalues["C(u)[T.1]"])
    with pytest.raises(ValueError, match="combines a term of several columns"):
        model.wald_test("C(u) = a")
    with pytest.raises(ValueError, match=r"or the terms.*a:C\(u\)"):
        model.bias({"u": 0})


def test_levels_can_be_left_unconstrained():
    factors = [0, 1, 2]
    model = F("y ~ C(u, spans_intercept=False)", DATA, penalty_factor=factors)
    expected = rx.fit(pd.get_dummies(DATA["u"]), DATA["y"], penalty_factor=factors)
    assert_allclose(model.coef_, expected.coefficients)
