"""The migration of format 1, which release 0.1.0 wrote, one node at a time."""

import re
from typing import Any

from .._backend import NUMPY, Sparse
from ..core.fitting.model import Model
from ..inputs.arguments.penalty import constraint_codes
from ..inputs.formulas.expressions import compile_factor
from ..inputs.formulas.syntax import quoted
from ..inputs.formulas.terms import Terms
from ..inputs.values.header import Term
from ..results.layout import Layout
from . import codec

TYPES = {
    "centre": "means",
    "layout": "result_layout",
    "reduced": "factored_moments",
    "scores": "search",
}
FIELDS = {
    "centre": {"origin": "x_high", "offset": "x_low", "y_origin": "y_high", "y_offset": "y_low"},
    "header": {"names": "feature_names"},
    "model": {"coef": "coefficients"},
    "reduced": {"root": "gram_factor", "centre": "means", "n": "n_samples"},
}
LISTS = {
    "result": ("model", "layout"),
    "selection": ("search", "layout"),
    "training": ("outcome", "moments", "options", "formula"),
}
"""The fields of the types that were lists."""


def build(name: str, value: Any) -> Any:
    """The object of a node of format 1, from its type's name and its decoded value."""
    if name in LISTS:
        value = dict(zip(LISTS[name], value, strict=True))
    match name:
        case "sparse":
            if [x.dtype.kind for x in value[0]] != ["f", "i", "i"]:
                raise TypeError("a sparse matrix has arrays of the wrong types")
            matrix = NUMPY.csr_matrix(*value[:2])
            matrix.check_format()  # Compiled code trusts the indices.
            return Sparse(matrix, *value[2:])
        case "Ridge" | "RidgeCV":
            options, training = value
            formula = training.formula and training.formula.text
            options = _renamed_cluster(options, "cov_type") | {"formula": formula}
            name, value = "estimator", {"name": name, "options": options, "training": training}
        case "moments":
            (parts, ok), layout = value
            value = {"parts": parts, "ok": ok, "layout": layout}
        case "model":
            del value["kernel"]
        case "sandwich":
            for key in ("ridge", "least_squares"):
                value[key] = codec.build("meat", {"matrix": value[key]})
        case "layout":
            value = _renamed_cluster(value, "covariance")
        case "result":
            value["model"], value["layout"] = _with_main_effects(value["model"], value["layout"])
        case "selection":
            search, layout = value["search"], value["layout"]
            model, best = _with_main_effects(search.model, layout.best)
            value = {"search": search._replace(model=model), "layout": layout._replace(best=best)}
        case "formula":
            value = _formula(**value)
    if name in FIELDS:
        value = {FIELDS[name].get(key, key): x for key, x in value.items()}
    return codec.build(TYPES.get(name, name), value)


def _renamed_cluster(fields: dict[str, Any], key: str) -> dict[str, Any]:
    return fields | {key: "CR1"} if fields[key] == "cluster" else fields


def _with_main_effects(model: Model, layout: Layout) -> tuple[Model, Layout]:
    """With the constraint on each category's main effect, so that its levels can be tested.

    Beside an intercept, equally penalised levels sum to zero already, so the fit does not change.
    """
    formula, names = layout.formula, layout.header.names or ()
    if formula is None or not layout.intercept or model.penalty.factor is not None:
        return model, layout
    terms = []
    for text in (term[0][0] for term in formula.terms if len(term) == 1):
        own = tuple(f"{text}[{level}]" for level in formula.levels.get(text, ()))
        start = names.index(own[0]) if own and own[0] in names else 0
        if own and names[start : start + len(own)] == own:
            terms.append(Term(text, range(start, start + len(own)), (len(own),), ((0,),)))
    header = layout.header._replace(terms=tuple(terms))
    penalty = model.penalty._replace(sum_to_zero=constraint_codes(header.terms, len(names), NUMPY))
    return model._replace(penalty=penalty), layout._replace(header=header)


def _formula(terms: Terms, transforms: dict[str, Any], **learnt: Any) -> dict[str, Any]:
    """Format 1 has no text and no response, and no backticks in the keys of `transforms`.

    Its release also ignored the number in a term such as `2:x`.
    """
    terms = [[x for x in term if compile_factor(*x).columns] for term in terms]
    calls = {x for term in terms for factor in term for x in compile_factor(*factor).transforms}
    states = {call: transforms[re.sub(r"`([^`]*)`", _identifier, call)] for call in calls}
    spell = {"lookup": quoted, "python": "{{{}}}".format}
    text = " + ".join(":".join(spell[kind](x) for x, kind in term) for term in terms)
    added = {"text": f"~ {text}", "response": [], "intercept": True, "legacy": True}
    return learnt | added | {"terms": terms, "transforms": states}


def _identifier(match: re.Match[str]) -> str:
    return re.sub(r"^(?=\d)|\W", "_", match[1])
