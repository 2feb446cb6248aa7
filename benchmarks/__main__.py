"""Run ridge_xp and its peers side by side, and print Markdown tables."""

import argparse
import sys
from importlib import import_module

from .cases import Case, run
from .report import Report

BASICS = "fit", "inference", "selection", "jax", "large", "frames"
EXTENSIONS = "bands", "kernels", "classifiers", "missing", "fixed_effects", "many", "bounds"
GROUPS = {
    **{name: f"basics.{name}" for name in BASICS},
    **{name: f"extensions.{name}" for name in EXTENSIONS},
    "sweep": "sweep.basics",
    "sweep-extensions": "sweep.extensions",
    "growth": "sweep.growth",
    "growth-extensions": "sweep.growth_extensions",
}
"""Each group's module, which lists its `CASES`."""
HEADLINES = {
    "fit/tall": "One fit, {n}×{p}",
    "inference/hc3": "A fit with HC3 intervals, {n}×{p}",
    "selection/loo": "Leave-one-out, {a} alphas, {n}×{p}",
    "selection/folds": "5 folds, {a} alphas, {n}×{p}",
    "selection/folds-targets": "5 folds, an alpha for each of {k} targets, {n}×{p}",
    "bands/folds": "4 bands, 5 folds, {k} targets, {n}×{p}",
    "kernels/nystrom": "Nyström, leave-one-out, {n} rows, {m} landmarks",
    "classifiers/probe": "A classifier of {k} classes, leave-one-out, {n}×{p}",
    "fixed_effects/crossed": "Two sets of fixed effects, clustered errors, {n}×{p}",
    "many/groups": "A fit for each of {groups} groups of {rows}×{p}",
    "many/rolling": "A rolling fit, {n}×{p}",
}


def select(filters: list[str]) -> list[tuple[str, Case]]:
    """A group's name selects that group; any other word, each `group/case` that contains it."""
    modules = {group: import_module(f"{__package__}.{path}") for group, path in GROUPS.items()}
    cases = [(group, case) for group, module in modules.items() for case in module.CASES]

    def matches(word, group, case):
        return word == group if word in GROUPS else word in f"{group}/{case.name}"

    for word in filters:
        if not any(matches(word, *entry) for entry in cases):
            raise ValueError(f"no case matches {word!r}; see --list")
    return [entry for entry in cases if not filters or any(matches(w, *entry) for w in filters)]


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("filters", nargs="*", help=f"{', '.join(GROUPS)}, or part of a case's name")
    parser.add_argument("--small", action="store_true", help="only check that the cases work")
    parser.add_argument("--output", metavar="FILE", help="also write the tables here")
    parser.add_argument("--list", action="store_true", help="print the cases' names and stop")
    options = parser.parse_args(arguments)
    try:
        cases = select(options.filters)
    except ValueError as error:
        parser.error(str(error))
    if options.list:
        print(*(f"{group}/{case.name}" for group, case in cases), sep="\n")
        return 0
    report = Report(options.output, options.small, HEADLINES)
    for group, case in cases:
        report.add(group, case, run(case, options.small))
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
