"""What a table says of its tests: their degrees of freedom, and why some terms have none."""

from collections.abc import Sequence

import numpy as np

from ..._backend import Array, HostArray
from ...core.inference import bounded, support
from ..fitted import Fitted
from .coefficients import Tests, listed
from .report import number

MOST_NAMES = 5


def flat(result: Fitted, values: Array) -> HostArray:
    return result._library.to_host(values).ravel()


def df_range(result: Fitted, tests: Tests, t: HostArray, kept: list[int]) -> str:
    """The degrees of freedom of the `kept` terms that have a test, as one number or a range."""
    df = flat(result, tests.estimate(result).df)
    if len(df) > 1 and not np.isnan(t[kept]).all():
        df = df[listed(result)][kept][~np.isnan(t[kept])]
    if df.min() == df.max():
        return number(df[0], 6)
    return f"{number(df.min(), 4)} to {number(df.max(), 4)}"


def constant_terms(result: Fitted) -> HostArray:
    """Whether each term's column is constant, or absorbed by the fixed effects."""
    moments = result._inference.moments()
    sizes = result._library.xp.concat([moments.intercept[None], moments.norms])
    return np.asarray(flat(result, sizes)[listed(result)] == 0)


def untested(
    result: Fitted, tests: Tests, t: HostArray, kept: list[int], labels: Sequence[str]
) -> list[str]:
    """A note for each reason why some of the `kept` terms have no test."""
    fit, names, notes = result._inference, np.array(labels), []
    left = np.isnan(t) & np.isin(np.arange(len(t)), kept)

    def of_terms(mask: Array | None) -> HostArray | bool:
        return False if mask is None else flat(result, mask)[listed(result)]

    absorbed = result._layout.absorbed
    for mask, reason in (
        (of_terms(support.excluded_parameters(fit)), "held at 0"),
        (
            constant_terms(result),
            "absorbed by the fixed effects" if absorbed else "the column is constant",
        ),
        (
            of_terms(support.inestimable_parameters(fit, tests.method.with_prior)),
            "not estimable, since other columns are collinear with it",
        ),
        (
            of_terms(support.parameters_on_one_cluster(fit)),
            "not estimable if one of the clusters is left out",
        ),
    ):
        own = left & mask
        if own.any():
            notes.append(f"No test of {_some(names[own])}: {reason}.")
        left = left & ~own
    return notes


def bound_notes(
    result: Fitted, columns: dict[str, HostArray], kept: list[int], labels: Sequence[str]
) -> list[str]:
    """What the bounds do to the `kept` terms of one fit, whose `term_columns` are given."""
    if result._state.penalty.bounds is None:
        return []
    names, held = np.array(labels)[kept], held_names(result, kept, labels)
    rejected = (np.isnan(columns["lower"]) & ~np.isnan(columns["t"])).ravel()[kept]
    notes = ["Tests ignore the bounds, and intervals are cut to them."]
    if held:
        notes.append(f"At a bound, and so with no ridge std err: {held}.")
    if rejected.any():
        notes.append(
            f"The data reject the bound on {_some(names[rejected])}: its interval is outside."
        )
    return notes


def held_names(result: Fitted, kept: list[int], labels: Sequence[str]) -> str:
    """Some of the `kept` terms whose coefficients are at a bound, or "" if none is."""
    held = flat(result, bounded.held(result._inference))[listed(result)][kept]
    return _some(np.array(labels)[kept][held])


def _some(names: HostArray) -> str:
    more = f" and {len(names) - MOST_NAMES:,} more" if len(names) > MOST_NAMES else ""
    return ", ".join(names[:MOST_NAMES]) + more
