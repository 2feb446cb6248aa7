"""Run ridge_xp and its peers side by side, and print Markdown tables."""

import argparse
import sys
from importlib import import_module

from .cases import Case, Report, run

GROUPS = ("fit", "inference", "selection", "jax", "large", "frames", "sweep", "growth")
GROUPS += ("classifiers", "bounds")
GROUPS += ("kernels", "many")
GROUPS += ("fixed_effects", "missing", "bands")


def select(filters: list[str]) -> list[tuple[str, Case]]:
    """A group's name selects that group; any other word, each `group/case` that contains it."""
    cases = [(g, case) for g in GROUPS for case in import_module(f"{__package__}.{g}").CASES]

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
    report = Report(options.output, options.small)
    for group, case in cases:
        report.add(group, case, run(case, options.small))
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
