"""`Summary`: tables that print as text, and convert to LaTeX, Markdown and HTML."""

import math
from collections.abc import Callable, Sequence

from . import formats
from .formats import Row
from .formats import Section as Section

MOST_ROWS = 100


class Summary:
    """A report. `print` it, or let a notebook show it."""

    def __init__(self, sections: Sequence[Section]) -> None:
        self._sections = tuple(sections)

    def __repr__(self) -> str:
        return "\n\n".join(map(formats.text, self._sections))

    def __contains__(self, text: str) -> bool:
        return text in str(self)

    def to_latex(self) -> str:
        """LaTeX for the inside of a `table` environment. It needs the package `booktabs`."""
        return "\n\\bigskip\n".join(map(formats.latex, self._sections))

    def to_markdown(self) -> str:
        """Markdown with pipe tables, as GitHub, Pandoc and MyST read them."""
        return "\n".join(map(formats.markdown, self._sections))

    def to_html(self) -> str:
        """A fragment of HTML, which needs no style sheet."""
        return "".join(map(formats.html, self._sections))

    _repr_html_ = to_html


def number(value: float, digits: int = 5) -> str:
    return "n/a" if math.isnan(value) else f"{value:.{digits}g}"


def abridged(count: int, most: int | None, width: int, row: Callable[[int], Row]) -> list[Row]:
    """`row(i)` for each i below `count`. Beyond `most` rows, one stands for those in the middle."""
    if most is None or count <= most:
        return [*map(row, range(count))]
    gap = [f"({count - most:,} more)", *["..."] * (width - 1)]
    return [*map(row, range(most - most // 2)), gap, *map(row, range(count - most // 2, count))]
