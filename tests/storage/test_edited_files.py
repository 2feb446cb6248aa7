"""No edit of a saved file makes `load`, `predict` or a later `fit` run code of its choosing."""

import builtins
import json
import random
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from samples import X, y
from saved import FORMAT_1, loaded, parts
from sklearn import model_selection

import ridge_xp as rx
from ridge_xp import estimators

FRAME = pd.DataFrame(X, columns=list("abc")).assign(y=y, g=list("uvuvuvww"))
FORMULA = "y ~ poly(a, 2) + np.sqrt(b) + C(g)"


@pytest.fixture
def calls(monkeypatch):
    """The calls of `canary`, which is put wherever a name from a file might be looked up."""
    made = []

    def canary(*args, **kwargs):
        made.append(args)
        return 1.0

    for owner in (builtins, np, pd, pd.Series, pd.Series.str, model_selection, estimators):
        monkeypatch.setattr(owner, "canary", canary, raising=False)
    return made


@pytest.mark.parametrize(
    "term",
    [
        "`canary`(b)",
        "I(`canary`)",
        "C(b, `canary`)",
        "np.canary(b)",
        "b.canary()",
        "np.sqrt(b, a)",
        "np.sqrt(b, **{'out': a})",
        "I(b.__class__)",
        "I(f'{canary()}' + g)",
        "scale(b)",
        "hashed(b, 1000000000)",
        "hashed(b, levels=10**9)",
    ],
)
def test_an_edited_term_is_refused_at_load(term, calls):
    for model in (rx.Ridge.from_formula(FORMULA, FRAME), FORMAT_1 / "formula.npz"):
        header, arrays = parts(model)
        with pytest.raises(ValueError, match="is damaged"):
            loaded(header.replace('"np.sqrt(b)"', json.dumps(term)), arrays)
    assert not calls


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (FORMULA, "canary(y) ~ a"),
        ('"python"', '"literal"'),
        ('"python"', '"canary"'),
        ('"KFold"', '"canary"'),
        ('"KFold"', '"train_test_split"'),
        ('"RidgeCV"', '"canary"'),
    ],
)
def test_other_edits_are_refused_at_load(old, new, calls):
    model = rx.RidgeCV.from_formula(FORMULA, FRAME, alphas=[1], cv=model_selection.KFold(2))
    header, arrays = parts(model)
    with pytest.raises(ValueError, match="is damaged"):
        loaded(header.replace(old, new), arrays)
    assert not calls


ATOMS = ["a", "b", "g", "2", "canary", "`canary`", "'canary'", "np", "np.canary", "'`'", "[1, 2]"]
FORMS = ["{}({})", "np.sqrt({})", "np.add({}, {})", "np.add(a, 1, out={})", "I({} + {})", "{}[{}]"]
FORMS += ["b.map({})", "b.apply({})", "b.where({}, {})", "b.astype({})", "{}.canary()", "Q({})"]
FORMS += ["g.str.replace('u', {})", "C(g, {})", "C(g, Treatment({}))", "hashed(g, 2, {})"]
FORMS += ["poly(a, {})", "`{}`", "'{}'", "{} # {}", "(lambda: {})()", "[{} for a in b]", "{}\n{}"]


def expression(rng, depth=2):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice(ATOMS)
    return rng.choice(FORMS).format(expression(rng, depth - 1), expression(rng, depth - 1))


def places(node):
    """Each container in the header, with each of its keys."""
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def edit(header, rng):
    if rng.random() < 0.6:
        old = rng.choice(["np.sqrt(b)", "poly(a, 2)", "C(g)"])
        header = header.replace(old, json.dumps(expression(rng))[1:-1])
        return header.replace('"c"', '"canary"')
    tree = json.loads(header)
    every = list(places(tree))
    owner, key = rng.choice([(x, key) for x, key in every if isinstance(x[key], str)])
    other, at = rng.choice(every)
    owner[key] = rng.choice(["canary", expression(rng), json.loads(json.dumps(other[at]))])
    return json.dumps(tree)


@pytest.mark.parametrize("method", ["fit", "partial_fit", "format 1"])
def test_random_edits_call_nothing(method, calls):
    cv = model_selection.KFold(2) if method == "fit" else "gcv"
    model = rx.RidgeCV([1.0], cv=cv, scoring="mse", formula=f"{FORMULA} + c")
    old = method == "format 1"
    header, arrays = parts(FORMAT_1 / "formula.npz" if old else getattr(model, method)(FRAME))
    rng, data, opened = random.Random(0), FRAME.assign(canary=1.0), 0
    for _ in range(200):
        try:
            model = loaded(edit(header, rng), arrays)
        except ValueError:
            continue
        opened += 1
        for use in (model.predict, model.fit):
            with suppress(Exception), warnings.catch_warnings(action="ignore"):
                use(data)
    assert not calls
    assert 5 < opened < 190
    pd.testing.assert_frame_equal(data, FRAME.assign(canary=1.0))
