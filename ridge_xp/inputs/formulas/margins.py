"""Which sums of a term's coefficients are fixed at zero, so that no term repeats another.

A margin of a term is the term without some of its categorical factors: `a` is a margin of
`a:C(u)`, and the intercept is one of `C(u)`. Where earlier terms span a margin, the coefficients
sum to zero over the levels of the factors that it lacks.
"""

from collections import defaultdict
from collections.abc import Container

from .terms import Factor, Terms

Factors = frozenset[Factor]


def summed_factors(
    terms: Terms, categorical: Container[Factor], intercept: bool
) -> list[list[Factors]]:
    """For each term, the smallest sets of its factors over whose levels it sums to zero."""
    earlier = defaultdict[Factors, list[Factors]](list)
    earlier[frozenset()] = [frozenset()] if intercept else []
    found = []
    for term in terms:
        own = frozenset(x for x in term if x in categorical)
        alike = earlier[frozenset(x for x in term if x not in own and x[1] != "literal")]
        sets = dict.fromkeys(own - other for other in alike if not own <= other)
        found.append([x for x in sets if not any(other < x for other in sets)])
        alike.append(own)
    return found
