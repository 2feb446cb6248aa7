"""The public names, signatures and types."""

import inspect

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
    del expected["formula"], expected["row_data"]
    assert defaults(function) == expected
    assert set(Keywords.__annotations__) <= set(expected)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_an_unknown_keyword_is_named(function):
    with pytest.raises(
        TypeError, match=rf"^{function.__name__}\(\) got an unexpected .* 'weights'"
    ):
        function(np.eye(3), np.ones(3), 1.0, solver="svd", weights=np.ones(3))
