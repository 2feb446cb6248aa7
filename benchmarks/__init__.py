"""ridge_xp beside its peers: `python -m benchmarks`, and `python -m benchmarks.gpu` on a GPU.

The cases are in `basics/`, `extensions/`, `sweep/` and `gpu/`. They get their problems from `data`,
and their other side from `peers` or `by_hand`. `cases` says what a case is, `measure` times it,
and `report` writes the tables. `coverage` is a separate study of the intervals.
"""
