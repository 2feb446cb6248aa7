"""The text of an expression as a Python syntax tree, in which a column may have any name."""

import ast
import keyword
import re
import unicodedata
import warnings

STRING_OR_QUOTED = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`([^`]*)`""")


def parse(text: str) -> ast.expr:
    """The tree. A name that needs backticks keeps them, so `ast.unparse` gives the text again."""
    prefix, names = "_quoted", dict[str, str]()
    while prefix in unicodedata.normalize("NFKC", text):
        prefix += "_"

    def alias(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0]
        name = f"{prefix}{len(names)}"
        names[name] = quoted(match[1])
        return f" {name} "

    try:
        with warnings.catch_warnings(action="ignore"):  # Escapes such as \d in a pattern.
            tree = ast.parse(STRING_OR_QUOTED.sub(alias, text).strip(), mode="eval").body
    except (SyntaxError, MemoryError, RecursionError) as error:
        raise ValueError(
            f"the formula's term {text!r} cannot be read ({error}); put a column's name in "
            "backticks if it is not a Python name"
        ) from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = names.get(node.id, node.id)
    return tree


def quoted(name: str) -> str:
    """A column's name as an expression must spell it."""
    plain = name.isidentifier() and unicodedata.is_normalized("NFKC", name)
    return name if plain and not keyword.iskeyword(name) else f"`{name}`"
