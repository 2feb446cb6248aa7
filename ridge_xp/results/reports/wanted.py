"""`keep` and `drop`: which coefficients a table or a plot shows."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from ...inputs.values.names import LISTED
from ..fitted import Fitted

Name: TypeAlias = str | re.Pattern[str]
Names: TypeAlias = Name | Iterable[Name]
"""Each names a column or a formula's term, or is a pattern to search the columns' names for."""
Terms: TypeAlias = Mapping[str, Collection[str]]


def term_members(*results: Fitted) -> Terms:
    """The names of the columns of each term of the fits' formulas."""
    terms: dict[str, dict[str, None]] = {}
    for result in results:
        names = result.feature_names
        for term in result._layout.header.terms:
            terms.setdefault(term.name, {}).update(dict.fromkeys(names[j] for j in term.columns))
    return terms


class Wanted(NamedTuple):
    keep: Names | None = None
    drop: Names | None = None

    @property
    def is_given(self) -> bool:
        return self.keep is not None or self.drop is not None

    def positions(self, names: Sequence[str], terms: Terms) -> list[int]:
        """Those of `names` that `keep` matches, in its order, less those that `drop` matches."""
        kept = range(len(names)) if self.keep is None else _matches(self.keep, "keep", names, terms)
        dropped = set(() if self.drop is None else _matches(self.drop, "drop", names, terms))
        left = [j for j in dict.fromkeys(kept) if j not in dropped]
        if not left and self.is_given:
            raise ValueError("keep and drop leave nothing to show; keep at least one name")
        return left


def _matches(wanted: Names, argument: str, names: Sequence[str], terms: Terms) -> list[int]:
    place: dict[str, list[int]] = {}
    for j, name in enumerate(names):
        place.setdefault(name, []).append(j)
    found = []
    for item in [wanted] if isinstance(wanted, str) or not isinstance(wanted, Iterable) else wanted:
        if isinstance(item, re.Pattern):
            own = [j for j, name in enumerate(names) if item.search(name)]
        else:
            own = [
                j for name in (str(item), *terms.get(str(item), ())) for j in place.get(name, ())
            ]
        if not own:
            members = {name for columns in terms.values() for name in columns}
            known = [*(name for name in names if name not in members), *terms]
            raise ValueError(
                f"{argument} has {item!r}, which matches nothing; pass names such as "
                f"{known[:LISTED]}, or re.compile(pattern) to match part of a name"
            )
        found += own
    return found
