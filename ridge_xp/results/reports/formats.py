"""One titled table, written as text, LaTeX, Markdown or HTML. Each format escapes all its text."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from html import escape
from itertools import zip_longest
from typing import NamedTuple

Row = Sequence[str]


class Section(NamedTuple):
    title: str
    facts: Sequence[tuple[str, str]] = ()
    header: Row = ()
    rows: Sequence[Row] = ()
    spans: Sequence[tuple[str, int]] = ()
    """Headings over the header, each with the number of columns it covers."""
    notes: Sequence[str] = ()
    footer: Sequence[Row] = ()
    """Rows under a rule of their own."""

    def escaped(self, rule: Callable[[str], str]) -> "Section":
        """With `rule` applied to all text, once characters such as a newline are spelt out."""

        def one(text: str) -> str:
            return rule("".join(c if c.isprintable() else repr(c)[1:-1] for c in text))

        return Section(
            one(self.title),
            [(one(key), one(value)) for key, value in self.facts],
            [*map(one, self.header)],
            [[*map(one, row)] for row in self.rows],
            [(one(heading), count) for heading, count in self.spans],
            [*map(one, self.notes)],
            [[*map(one, row)] for row in self.footer],
        )

    def headings(self) -> Iterator[tuple[str, int, int]]:
        """Each of `spans`, with its first column and the one after its last."""
        start = 0
        for heading, count in self.spans:
            yield heading, start, start + count
            start += count

    def fact_pairs(self) -> list[tuple[tuple[str, str], tuple[str, str]]]:
        """The facts in two columns."""
        half = -(-len(self.facts) // 2)
        return [*zip_longest(self.facts[:half], self.facts[half:], fillvalue=("", ""))]


# Text


def text(section: Section) -> str:
    section = section.escaped(str)
    table = [row for row in (section.header, *section.rows, *section.footer) if row]
    columns = [*zip(*table, strict=True)]
    columns[1:] = map(_hanging, columns[1:])
    widths = [max(map(len, column)) for column in columns]
    headings = []
    for heading, start, stop in section.headings():
        width = sum(widths[start:stop]) + 2 * (stop - start - 1)
        headings.append(f"- {heading} -".center(width, "-") if heading else " " * width)
        widths[start] += len(headings[-1]) - width
    lines = ["  ".join(headings)] if headings else []
    for first, *rest in zip(*columns, strict=True):
        lines.append("  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]))

    sides = map(_aligned, zip(*section.fact_pairs(), strict=True))
    facts = ["    ".join(pair) for pair in zip(*sides, strict=True)]
    width = max(map(len, [section.title, *facts, *lines]))
    if section.footer:
        lines.insert(-len(section.footer), "-" * width)
    body = [*facts, *([""] if facts and lines else []), *lines]
    title = [section.title] if section.title else []
    return "\n".join([*title, "=" * width, *map(str.rstrip, body), "=" * width, *section.notes])


def _hanging(column: Row) -> tuple[str, ...]:
    """The cells, padded so that last digits line up, with stars and brackets beyond them."""
    tails = [len(x) - len(x.rstrip("*)")) if re.search(r"[\da][*)]+$", x) else 0 for x in column]
    most = max(tails)
    return tuple(cell + " " * (most - tail) for cell, tail in zip(column, tails, strict=True))


def _aligned(facts: Sequence[tuple[str, str]]) -> list[str]:
    width = max(len(key) + len(value) for key, value in facts) + 2
    return [key + value.rjust(width - len(key)) for key, value in facts]


# LaTeX

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
_LATEX = str.maketrans(
    {c: f"\\{c}" for c in "#$%&_{}"}
    # At the start of a row, these would be read as arguments of the line break before it.
    | {c: f"{{{c}}}" for c in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "`": r"\textasciigrave{}",
        "'": r"\textquotesingle{}",
        '"': r"{\ttfamily\char34}",
        "|": r"\textbar{}",
        "<": "$<$",
        ">": "$>$",
    }
    # pdfLaTeX reads accented Latin letters, but not these.
    | {"−": "$-$", "≤": r"$\le$", "≥": r"$\ge$"}
    | {
        unicodedata.lookup(
            f"GREEK {'SMALL' if x.islower() else 'CAPITAL'} LETTER {x.replace('mb', 'm')}"
        ): f"$\\{x}$"
        for x in _GREEK.split()
    }
)


def _for_latex(text: str) -> str:
    """A hyphen before a number is a minus sign, and two in a row must not become a dash."""
    text = re.sub(r"(?<![^\s(\[])-(?=\d)", "−", text).translate(_LATEX)
    return re.sub(r"-(?=-)", "-{}", text)


def latex(section: Section) -> str:
    section = section.escaped(_for_latex)

    def line(cells: Row) -> str:
        return " & ".join(cells) + r" \\"

    def tabular(columns: str, lines: list[str]) -> list[str]:
        return [rf"\begin{{tabular}}{{{columns}}}", *lines, r"\end{tabular}\par\smallskip"]

    def starred(cell: str) -> str:
        return re.sub(r"(?<=\d)(\{\*\})+$", lambda x: f"$^{{{x[0][1::3]}}}$", cell)

    lines = [r"\begingroup\centering\small"]
    if section.title:
        lines.append(rf"\textbf{{{section.title}}}\par\smallskip")
    if section.facts:
        lines += tabular(r"lr@{\qquad}lr", [line([*a, *b]) for a, b in section.fact_pairs()])
    if section.header:
        table = [r"\toprule"]
        if section.spans:
            table.append(line([rf"\multicolumn{{{n}}}{{c}}{{{x}}}" for x, n in section.spans]))
            table += [rf"\cmidrule(lr){{{a + 1}-{b}}}" for x, a, b in section.headings() if x]
        table.append(line(section.header))
        for part in filter(None, (section.rows, section.footer)):
            table += [r"\midrule", *(line([row[0], *map(starred, row[1:])]) for row in part)]
        align = "c" if section.footer else "r"
        lines += tabular("l" + align * (len(section.header) - 1), [*table, r"\bottomrule"])
    if section.notes:
        lines += [r"\raggedright\footnotesize", *section.notes]
    return "\n".join([*lines, r"\par\endgroup", ""])


# Markdown


def markdown(section: Section) -> str:
    """A pipe table has one row of headings, so each of `spans` is repeated in its columns."""
    section = section.escaped(lambda text: re.sub(r"[\\`*_\[\]<>|&~^$#@]", r"\\\g<0>", text))

    def table(header: Row, rows: Sequence[Row]) -> str:
        rule = [":--", *["--:"] * (len(header) - 1)]
        return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))

    header = list(section.header)
    for heading, start, stop in section.headings():
        header[start:stop] = [": ".join(filter(None, (heading, x))) for x in header[start:stop]]
    parts = [
        f"**{section.title.strip()}**" if section.title else "",
        table(["", ""], section.facts) if section.facts else "",
        table(header, [*section.rows, *section.footer]) if header else "",
        " ".join(section.notes),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


# HTML


def html(section: Section) -> str:
    section = section.escaped(escape)

    def row(cells: Row, tag: str = "td") -> str:
        rest = "".join(f"<{tag}>{cell}</{tag}>" for cell in cells[1:])
        return f"<tr><th>{cells[0]}</th>{rest}</tr>"

    parts = [f"<p><strong>{section.title}</strong></p>"] if section.title else []
    if section.facts:
        parts += ['<table style="text-align:right">', *map(row, section.facts), "</table>"]
    if section.header:
        spans = "".join(
            f'<th colspan="{count}" style="text-align:center">{heading}</th>'
            for heading, count in section.spans
        )
        parts += ['<table style="text-align:right"><thead>', f"<tr>{spans}</tr>" if spans else ""]
        parts += [row(section.header, "th"), "</thead><tbody>", *map(row, section.rows), "</tbody>"]
        if section.footer:
            parts += ["<tfoot>", *map(row, section.footer), "</tfoot>"]
        parts.append("</table>")
    parts += [f"<p>{note}</p>" for note in section.notes]
    # These classes stop a notebook from typesetting the text between two dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
