"""Tables of several fits, and the formats of all reports, read back as their readers would."""

import pickle
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import ridge_xp as rx

rng = np.random.default_rng(0)
N = 96
X = pd.DataFrame(rng.normal(size=(N, 3)) + rng.normal(size=(N, 1)), columns=["a", "b", "c"])
y = (X @ [0.5, -0.3, 0] + rng.normal(size=N)).rename("wage")
FIRM = rng.permutation(np.arange(N) % 12)
DATA = X.assign(wage=y, firm=FIRM, year=np.arange(N) // 24)
FIT = rx.fit(X, y, 40)


def cells(html):
    """The rows of the last table."""
    table = ElementTree.fromstring(f"<div>{html}</div>").findall(".//table")[-1]
    return [["".join(cell.itertext()) for cell in row] for row in table.iter("tr")]


def read(table):
    """By each row's name: its cells, and those of a nameless row under it."""
    found, name = {}, ""
    for first, *rest in cells(table.to_html()):
        name = first or name
        found.setdefault(name, []).append(rest)
    return found


def value(cell):
    return float(cell.strip("()*").replace(",", ""))


@pytest.mark.parametrize("clustered", [False, True])
def test_least_squares_agrees_with_statsmodels(clustered, xp):
    ours, theirs = {}, {}
    if clustered:
        ours = {"cov_type": "CR1", "clusters": FIRM}
        theirs = {"cov_type": "cluster", "cov_kwds": {"groups": FIRM}}
    expected = sm.OLS(y.to_numpy(), sm.add_constant(X.to_numpy())).fit(use_t=True, **theirs)
    rows = read(rx.table(rx.fit(xp(X), xp(y), 0, **ours), stars=(0.01, 0.1, 0.05)))
    for j, name in enumerate(["intercept", "x0", "x1", "x2"]):
        stars = "*" * sum(expected.pvalues[j] < level for level in (0.1, 0.05, 0.01))
        assert rows[name] == [[f"{expected.params[j]:.3f}{stars}"], [f"({expected.bse[j]:.3f})"]]
    assert rows["R-squared"] == [[f"{expected.rsquared:.3f}"]]
    assert rows["Test df"] == [["11" if clustered else "92"]]
    assert rows.get("Clusters") == ([["12"]] if clustered else None)


@settings(max_examples=40)
@given(
    st.integers(0, 10**6),
    st.sampled_from([0, 1e-6, 3, 1e4]),
    st.sampled_from(["auto", "textbook", "mixed", "posterior"]),
    st.integers(-14, 14),
    st.sampled_from([1, 1e-5]),
)
def test_stars_follow_from_the_printed_numbers(seed, alpha, method, power, noise):
    rng = np.random.default_rng(seed)
    A = rng.integers(0, 4, (20, 3)) + rng.normal(size=(20, 1))
    b = 10.0**power * (A @ [1, -0.4, 0] + noise * rng.standard_t(3, 20))
    fit = rx.fit(A, b, alpha)
    rows = read(rx.table(fit, method=method, drop="intercept"))
    df = value(rows["Test df"][0][-1])
    for j, (top, bottom) in enumerate(rows[f"x{j}"] for j in range(3)):
        error, t = value(bottom[-1]), fit.t_statistics(method=method)[j]
        assert value(top[0]) == pytest.approx(fit.coefficients[j], abs=0.06 * error, rel=1e-9)
        assert value(top[-1]) / error == pytest.approx(t, rel=0.06, abs=0.06)
        p = 2 * stats.t.sf(abs(t), df)
        assert top[-1].count("*") == sum(p < level for level in (0.05, 0.01, 0.001))
        assert len(top) == 1 or ("*" not in top[0] and bottom[0] == "")


def test_shrunk_coefficients_stand_beside_the_tested_estimates():
    table = rx.table({"OLS": rx.fit(X, y, 0), "shrunk": FIT}, keep="a")
    rows, plain = read(table), sm.OLS(y, sm.add_constant(X)).fit()
    assert rows[""] == [["OLS", "shrunk"], ["estimate", "ridge", "debiased"]]
    tested, error = f"{plain.params['a']:.3f}***", f"({plain.bse['a']:.3f})"
    assert rows["a"] == [[tested, f"{FIT.coefficients[0]:.3f}", tested], [error, "", error]]
    assert rows["R-squared"] == [[f"{plain.rsquared:.3f}", f"{FIT.r_squared:.3f}", ""]]
    assert rows["Tests"] == [["debiased", "", "debiased"]]
    assert "far too confident" in rx.table(FIT, method="textbook")
    assert "*" not in rx.table(FIT, stars=())
    assert read(rx.table(FIT, decimals=1))["a"][1][1] == f"({plain.bse['a']:.1f})"


def test_what_cannot_be_tested_has_no_stars_and_a_reason():
    dirty = rx.fit(X.assign(copy=X["a"], one=1.0), y, 5)
    table = rx.table([FIT, dirty], labels={"copy": "A again"})
    assert read(table)["A again"][0] == ["", "", f"{dirty.coefficients[3]:.3f}", "n/a"]
    assert "In (2), no test of intercept, a, A again: not estimable" in table
    assert "In (2), no test of one: the column is constant" in table
    assert "no test" not in rx.table([FIT, dirty], keep="b")
    assert "No test" not in dirty.summary(keep="b")

    wide = rx.table(rx.fit(X[:3], y[:3], 1, cov_type="HC0"))
    assert "no tests: " in wide
    assert "*" not in wide


def test_an_exact_fit_shows_no_rounding_noise():
    rows = read(rx.table(rx.fit(X, 2 * X["a"], 0)))
    assert (rows["a"], rows["b"]) == ([["2.000***"], ["(0.000)"]], [["0.000"], ["(0.000)"]])


def test_every_kind_of_model_and_each_target_and_alpha(tmp_path):
    both = pd.DataFrame({"u": y, "v": -2 * y})
    rx.save(FIT, tmp_path / "fit.npz")
    models = [
        rx.Ridge(40).fit(X[["c", "b", "a"]], y),
        rx.RidgeCV([40]).fit(X, y),
        rx.select(X, y, [40]),
        rx.load(tmp_path / "fit.npz"),
        rx.path(X, both, [40, 0]),
    ]
    table = rx.table(iter(models), method="textbook")
    ridge, plain = FIT.coefficients[0], rx.fit(X, y, 0).coefficients[0]
    expected = [*[ridge] * 5, -2 * ridge, plain, -2 * plain]
    np.testing.assert_allclose([*map(value, read(table)["a"][0])], expected, atol=6e-4)
    assert read(table)["Target"] == [[*["wage"] * 4, *"uvuv"]]
    assert pickle.loads(pickle.dumps(table)).to_latex() == table.to_latex()


def test_keep_and_drop_take_columns_terms_and_patterns():
    def model(formula):
        return rx.Ridge.from_formula(formula, DATA, alpha=0)

    models = [model("wage ~ a + b"), model("wage ~ b + a + C(firm) + C(year)")]
    years = [name for name in models[1].result_.feature_names if "year" in name]
    for options, expected in [
        ({"keep": ["b", "a", "b"]}, ["b", "a"]),
        ({"keep": pd.Index(["C(year)", "a"]), "drop": years[0]}, [*years[1:], "a"]),
        ({"drop": [re.compile(r"^C\("), "intercept"]}, ["b", "a"]),
    ]:
        assert [*read(models[1].summary(**options))][1:] == expected
        rows = read(rx.table(models[::-1], **options))
        assert [*rows][1 : len(expected) + 2] == [*expected, "Target"]
        assert rows["C(firm)"] == [["yes", "no"]]
    assert read(models[1].summary(keep="a"))["a"] == read(models[1].summary())["a"]
    assert "Not shown: 18 of 19" in models[1].summary(keep="a")


def test_fixed_effects_have_rows_and_explain_what_they_absorb():
    data = DATA.assign(age=FIRM**2)
    formulas = ["wage ~ a + age", "wage ~ a + age | firm", "wage ~ a | year + firm"]
    models = [rx.Ridge.from_formula(formula, data, alpha=0) for formula in formulas]
    table = rx.table(models, labels={"firm": "Firm"})
    rows, dummies = read(table), pd.get_dummies(FIRM, dtype=float)
    expected = sm.OLS(y, dummies.assign(a=X["a"])).fit()
    assert [value(row[1]) for row in rows["a"]] == pytest.approx(
        [expected.params["a"], expected.bse["a"]], abs=5e-4
    )
    assert rows["Fixed effects: Firm"] == [["no", "yes", "yes"]]
    assert rows["Fixed effects: year"] == [["no", "no", "yes"]]
    within = f"{1 - expected.ssr / sm.OLS(y, dummies).fit().ssr:.3f}"
    assert rows["Within R-squared"][0][:2] == ["", within]
    assert "In (2), no test of age: absorbed by the fixed effects" in table
    for result in (models[1], rx.path(X, y, [1, 2], absorb=DATA["firm"])):
        assert re.search("Fixed effects: firm +12 levels", str(result.summary()))


def test_bounds_bands_and_missing_values():
    targets = pd.DataFrame({"u": y, "v": y.where(FIRM > 0)})
    models = [
        rx.fit(X, y, 0, bounds={"b": (0, None)}),
        rx.select(X, y, bands=["p", "p", "q"]),
        rx.fit(X, targets, 0, missing="drop"),
    ]
    table = rx.table(models, keep=["a", "b"])
    rows, some = read(table), sm.OLS(targets["v"], sm.add_constant(X), missing="drop").fit()
    assert rows["b"][0][:2] == ["0.000", rows["b"][0][4]]
    assert value(rows["b"][0][5]) == pytest.approx(some.params["b"], abs=5e-4)
    assert rows["Rows"] == [["96", "", "96", "", "96", "88"]]
    assert rows["alpha"][0][2] == "by band"
    assert "In (1), tests ignore the bounds. At a bound: b." in table


def test_a_column_named_intercept_has_its_own_row():
    fit = rx.fit(X.rename(columns={"a": "intercept"}), y, 0)
    rows = read(rx.table(fit))
    assert value(rows["(intercept)"][0][0]) == pytest.approx(fit.intercept, abs=5e-4)
    assert value(rows["intercept"][0][0]) == pytest.approx(fit.coefficients[0], abs=5e-4)


NAMES = [
    "a_b % & #1",
    r"x|y \| <b>z</b> \input",
    "[lag](u) `q` \"d\" 'e'",
    "*s* _t_ $x$ {^~} ~~u~~ &amp;",
    "new\nline\ttab",
    "Größe é α Δλ ≥ m²",
    "a--b[-1] \\",
]
SHOWN = [name.replace("\n", r"\n").replace("\t", r"\t") for name in NAMES]
ODD = rx.fit(pd.DataFrame(rng.normal(size=(N, 7)), columns=NAMES), y.to_frame(NAMES[1]))
REPORTS = [
    rx.table({NAMES[0]: ODD, NAMES[3]: ODD}, drop="intercept"),
    ODD.summary(drop="intercept"),
    rx.select(X, y).summary(),
    rx.variance_analysis(X, [1, 2], 1).summary(),
    rx.path(X, y, [1, 2]).summary(),
]


@pytest.mark.parametrize("report", REPORTS[:2], ids=["table", "summary"])
def test_names_stay_text_in_html_and_markdown(report):
    rows = cells(report.to_html())
    assert [row[0] for row in rows if row[0]][:7] == SHOWN
    assert all(name in report for name in SHOWN)
    markdown = pytest.importorskip("markdown_it", reason="markdown-it-py is not installed")
    html = markdown.MarkdownIt().enable(["table", "strikethrough"]).render(report.to_markdown())
    assert cells(html)[1:] == rows[2:]
    assert not re.search("<(em|a|b|s|code)[ >]", html)


def test_latex_escapes_names():
    lines = REPORTS[0].to_latex().splitlines()
    assert [line.split(" & ")[0] for line in lines[lines.index(r"\midrule") + 1 :][:14:2]] == [
        r"a\_b \% \& \#1",
        r"x\textbar{}y \textbackslash{}\textbar{} $<$b$>$z$<$/b$>$ \textbackslash{}input",
        r"{[}lag{]}(u) \textasciigrave{}q\textasciigrave{} {\ttfamily\char34}d{\ttfamily\char34} "
        r"\textquotesingle{}e\textquotesingle{}",
        r"{*}s{*} \_t\_ \$x\$ \{\textasciicircum{}\textasciitilde{}\} "
        r"\textasciitilde{}\textasciitilde{}u\textasciitilde{}\textasciitilde{} \&amp;",
        r"new\textbackslash{}nline\textbackslash{}ttab",
        r"Größe é $\alpha$ $\Delta$$\lambda$ $\ge$ m²",
        r"a-{}-b{[}$-$1{]} \textbackslash{}",
    ]
    assert re.search(r"b & \$-\$0\.\d+ & \$-\$0\.\d+\$\^\{\*+\}\$ \\\\", rx.table(FIT).to_latex())


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_latex_compiles(tmp_path):
    body = "".join(rf"\begin{{table}}{report.to_latex()}\end{{table}}" for report in REPORTS)
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "paper.tex").write_text(start + body + r"\end{document}", encoding="utf-8")
    command = ["pdflatex", "-draftmode", "-interaction=nonstopmode", "paper.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    assert run.returncode == 0, run.stdout


BAD = {
    "models has no fits": lambda: rx.table([]),
    "models has over 50 fits": lambda: rx.table(rx.fit(X, np.ones((N, 5000)))),
    "models has a Ridge that is not fitted": lambda: rx.table([FIT, rx.Ridge()]),
    "models has a NoneType": lambda: rx.table(None),
    "keep has 'z', which matches nothing.*'a'": lambda: rx.table(FIT, keep=["a", "z"]),
    r"drop has re.compile\('z'\)": lambda: FIT.summary(drop=re.compile("z")),
    "leave nothing": lambda: rx.table(FIT, keep="a", drop="a"),
    "summary of a path lists alphas": lambda: rx.path(X, y, [1, 2]).summary(keep="a"),
    "stars is 0.05; pass levels": lambda: rx.table(FIT, stars=0.05),
    r"stars is \(5, 1\)": lambda: rx.table(FIT, stars=(5, 1)),
    "decimals is -1": lambda: rx.table(FIT, decimals=-1),
    "labels is a list": lambda: rx.table(FIT, labels=["A"]),
    "method is 'exact'": lambda: rx.table(FIT, method="exact"),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input(message):
    with pytest.raises((TypeError, ValueError), match=message):
        BAD[message]()


def test_a_panel_names_its_clusters_and_hides_what_is_absorbed():
    data = DATA.assign(founded=FIRM**2)
    models = [
        rx.Ridge.from_formula(
            f"wage ~ a + founded {rest}", data, alpha=0, cov_type="CR1", **options
        )
        for rest, options in (
            ("+ C(year)", {"clusters": "firm"}),
            ("| C(firm) + year", {"clusters": ["firm", "year"]}),
            ("| firm", {"clusters": FIRM}),
        )
    ]
    rows = read(rx.table(models, keep=["a", "founded"], labels={"firm": "Firm"}))
    assert rows["Clustered by"] == [["Firm", "Firm and year", ""]]
    assert rows["Clusters"] == [["12", "12 and 4", "12"]]
    assert rows["Fixed effects: year"] == [["yes", "yes", "no"]]
    assert [row[1:] for row in rows["founded"]] == [["n/a", "n/a"], ["", ""]]
