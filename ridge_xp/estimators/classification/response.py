"""The labels that a formula names. A formula itself reads only a response of numbers."""

from typing import Any

from ...inputs.formulas.columns import as_frame
from ...inputs.formulas.terms import read_terms
from ...inputs.values.labels import label_array


def split_response(text: str, data: Any, y: Any, scoring: bool = False) -> tuple[Any, Any]:
    """The frame without a response that is one plain column, and y, which is then that column.

    If there is a y as well, it must agree with the column, unless it is for `scoring`.
    """
    frame = as_frame(data)
    sides = read_terms(text, [str(label) for label in frame.columns])
    if sides.absorbed:
        raise ValueError(f"formula {text!r} absorbs fixed effects; for a classifier, use C(column)")
    match sides.response:
        case [[(name, "lookup")]] if name in frame.columns:
            column = frame.get_column(name).to_native()
        case _:
            return data, y
    if not (y is None or scoring or _as_text(y) == _as_text(column)):
        raise ValueError(f"y differs from the column {name!r} of the data; leave y out")
    return frame.drop(name).to_native(), column if y is None else y


def _as_text(labels: object) -> list[str]:
    return [str(label) for label in label_array(labels, "y").ravel()]
