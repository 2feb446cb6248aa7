"""The public names, signatures and types."""

import inspect
import pydoc
import re
from pathlib import Path

import numpy as np
import pytest

import ridge_xp as rx
from ridge_xp.inputs.arguments.options import Keywords

FUNCTIONS = [rx.fit, rx.path, rx.select]


@pytest.mark.parametrize(("function", "estimator"), [(rx.fit, rx.Ridge), (rx.select, rx.RidgeCV)])
def test_functions_and_estimators_show_the_same_keywords_and_defaults(function, estimator):
    def defaults(f):
        return {name: x.default for name, x in inspect.signature(f).parameters.items()}

    expected = defaults(estimator) | defaults(estimator().fit)
    own = {"formula", "row_data", "unseen", "positive", "store_cv_results", "gcv_mode"}
    own |= {"copy_X", "max_iter", "tol", "random_state"}
    expected = {name: x for name, x in expected.items() if name not in own}
    assert defaults(function) == expected
    assert set(Keywords.__annotations__) <= set(expected)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_an_unknown_keyword_is_named(function):
    with pytest.raises(
        TypeError, match=rf"^{function.__name__}\(\) got an unexpected .* 'weights'"
    ):
        function(np.eye(3), np.ones(3), 1.0, solver="svd", weights=np.ones(3))


@pytest.mark.parametrize("function", [*FUNCTIONS, rx.RidgeCV.__init__, rx.Ridge.fit])
def test_help_shows_types_by_their_short_names(function):
    text = pydoc.plain(pydoc.render_doc(function))
    assert "=None" in text.replace(" ", "")
    assert "HasShape" not in text


PROGRAM = """
from collections.abc import Iterator

import numpy as np
import numpy.typing as npt
import polars as pl

import ridge_xp as rx
from ridge_xp.typing import ArrayLike, CovType

Floats = npt.NDArray[np.float64]


class SparseOrTensor:
    shape: tuple[int, int]


def batches(X: Floats, y: Floats) -> Iterator[tuple[Floats, Floats]]:
    yield X, y


def use(X: Floats, y: Floats, frame: pl.DataFrame, other: SparseOrTensor, kind: CovType) -> None:
    result, model = rx.fit(X, y, cov_type=kind, sample_weight=y), rx.Ridge(2, solver="svd")
    rx.fit([[1.0], [2.0]], [1, 2], 3, penalty_factor={"a": 0.0}, clusters=["a", "b"])
    rx.path(frame, frame["y"], np.logspace(0, 1), groups=range(9))
    rx.fit(other, result.residuals)
    rx.fit(batches(X, y))
    rx.fit([{"X": X, "y": y}])
    rx.select(lambda: batches(X, y), cv=5, scoring="r2")
    rx.select(rx.moments(X, y) + rx.moments(X, y), cv="gcv")
    rx.select(X, y, cv=[(np.arange(3), np.arange(3, 6))])
    predicted: ArrayLike = model.set_params(alpha=3).fit(X, y).predict(frame)
    print(np.asarray(predicted).round(), model.alpha, model.coef_.shape, model.p_values())
    rx.RidgeCV.from_formula("y ~ x", frame).fit(frame, groups="firm").selection_.best.summary()

    rx.fit(X, y, cov_type="HC9")  # arg-type
    rx.path(X, y, solver="lu")  # arg-type
    rx.select(X, y, cv="lo")  # arg-type
    rx.fit("data.csv", y)  # arg-type
    rx.fit(X, "y")  # arg-type
    rx.fit(X, y, sample_weight="w")  # arg-type
    rx.fit(X, y, weights=y)  # call-arg
    rx.Ridge(cov_type="HC9")  # arg-type
    rx.RidgeCV(cv="lo")  # arg-type
    model.fit("data.csv")  # arg-type
    model.predict("data.csv")  # arg-type
    result.predict("data.csv")  # arg-type
    model.coefs_  # attr-defined
    model.coef_.shapes  # attr-defined
    model.result_.coef  # attr-defined
    rx.select(X, y).best_alpha  # attr-defined
    rx.ridge  # attr-defined
"""


def test_a_type_checker_finds_the_mistakes_in_a_program(tmp_path, monkeypatch):
    api = pytest.importorskip("mypy.api")
    (tmp_path / "program.py").write_text(PROGRAM)
    monkeypatch.chdir(Path(__file__).parents[1])
    report, errors, _ = api.run(
        ["--strict", "--follow-imports=silent", str(tmp_path / "program.py")]
    )
    found = re.findall(r"program\.py:(\d+): error: .*\[(.+)\]$", report, re.MULTILINE)
    lines = enumerate(PROGRAM.splitlines(), 1)
    expected = [(str(i), line.partition("# ")[2]) for i, line in lines if "# " in line]
    assert found == expected, report + errors
