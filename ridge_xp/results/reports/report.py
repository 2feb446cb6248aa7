"""Tables that print as text and show as HTML."""

import math
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

MOST_ROWS = 100


class Section(NamedTuple):
    title: str
    facts: Sequence[tuple[str, str]] = ()
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    spans: Sequence[tuple[str, int]] = ()
    """Headings over the header, each with the number of columns it covers."""
    notes: Sequence[str] = ()


class Summary:
    """A report. `print` it, or let a notebook show it."""

    def __init__(self, sections: Sequence[Section]) -> None:
        self._sections = tuple(sections)

    def __repr__(self) -> str:
        return "\n\n".join(map(_text, self._sections))

    def __contains__(self, text: str) -> bool:
        return text in str(self)

    def _repr_html_(self) -> str:
        return "".join(map(_html, self._sections))


def number(value: float, digits: int = 5) -> str:
    return "n/a" if math.isnan(value) else f"{value:.{digits}g}"


def shown(count: int, most: int | None = MOST_ROWS) -> list[int | None]:
    """Row numbers to show, with None where the middle of a long table is left out."""
    if most is None or count <= most:
        return list(range(count))
    return [*range(most - most // 2), None, *range(count - most // 2, count)]


def gap_row(hidden: int, width: int) -> list[str]:
    return [f"({hidden:,} more)", *["..."] * (width - 1)]


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _text(section: Section) -> str:
    table = [[_printable(cell) for cell in row] for row in (section.header, *section.rows) if row]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in table
    ]
    if section.spans:
        headings, start = [], 0
        for heading, count in section.spans:
            width = sum(widths[start : start + count]) + 2 * (count - 1)
            headings.append(f" {heading} ".center(width, "-") if heading else " " * width)
            start += count
        lines.insert(0, "  ".join(headings))

    half = -(-len(section.facts) // 2)
    left, right = _aligned(section.facts[:half]), _aligned(section.facts[half:])
    facts = [f"{a}    {b}".rstrip() for a, b in zip(left, [*right, ""], strict=False)]
    rule = "=" * max(map(len, [section.title, *facts, *lines]))
    body = [*facts, *([""] if facts and lines else []), *lines]
    return "\n".join(
        [_printable(section.title), rule, *body, rule, *map(_printable, section.notes)]
    )


def _aligned(facts: Sequence[tuple[str, str]]) -> list[str]:
    width = max((len(key) + len(value) for key, value in facts), default=0) + 2
    return [key + value.rjust(width - len(key)) for key, value in facts]


def _html(section: Section) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        rest = "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells[1:])
        return f"<tr><th>{escape(cells[0])}</th>{rest}</tr>"

    parts = [f"<p><strong>{escape(section.title)}</strong></p>"]
    if section.facts:
        parts += ["<table>", *(row(fact, "td") for fact in section.facts), "</table>"]
    if section.header:
        spans = "".join(
            f'<th colspan="{count}" style="text-align:center">{escape(heading)}</th>'
            for heading, count in section.spans
        )
        parts += ["<table><thead>", f"<tr>{spans}</tr>" if spans else "", row(section.header, "th")]
        parts += ["</thead><tbody>", *(row(r, "td") for r in section.rows), "</tbody></table>"]
    parts += [f"<p>{escape(note)}</p>" for note in section.notes]
    return f"<div>{''.join(parts)}</div>"
