"""The benchmark harness. Nothing here depends on how long anything takes."""

import os
import re
import time

import numpy as np
import pytest

from benchmarks import __main__ as command
from benchmarks.cases import Case, faster, run, within
from benchmarks.gpu import cases as gpu_cases
from benchmarks.measure import Reading, Side, isolated, peak, race
from benchmarks.report import Report


def contest(name, theirs):
    return Case(name, "", lambda: race(lambda: np.ones(3), {"peer": theirs}), faster(1))


@pytest.mark.parametrize("wrong", [[1, 1, 1.001], [1, 1, np.nan], [1], np.ones((3, 3))])
def test_a_disagreement_is_caught(wrong):
    assert "peer differs from ours" in run(contest("wrong", lambda: wrong), small=True)


def test_a_slower_peer_must_agree_too():
    sides = {"right": lambda: 1.0, "wrong": Side(lambda: 2.0, scale=1e9)}
    case = Case("two", "", lambda: race(lambda: 1.0, sides), faster(1))
    assert "wrong differs" in run(case, small=True)


def test_the_fastest_peer_is_reported():
    sides = {"slow": Side(lambda: time.sleep(0.001) or 1.0, scale=1e9), "fast": lambda: 1.0}
    reading = run(Case("two", "", lambda: race(lambda: 1.0, sides), faster(1)), small=True)
    assert reading.other_name == "fast"
    assert "slow" in reading.note


@pytest.mark.parametrize(
    ("target", "cells"),
    [
        (faster(3), ["4× as fast", "≥ 3×", "yes"]),
        (faster(5), ["4× as fast", "≥ 5×", "**no**"]),
        (within(0.3), ["0.25× as much", "≤ 0.3×", "yes"]),
        (within(0.2), ["0.25× as much", "≤ 0.2×", "**no**"]),
        (within(), ["0.25× as much", "none", ""]),
    ],
)
def test_targets(target, cells):
    assert target.cells(Reading(1.0, 4.0, "peer")) == cells


def test_a_failure_is_reported_and_the_run_goes_on(monkeypatch, capsys):
    cases = [("group", contest("bad", lambda: 1 / 0)), ("group", contest("good", lambda: [1] * 3))]
    monkeypatch.setattr(command, "select", lambda filters: cases)
    assert command.main(["--small"]) == 1
    bad, good = (line for line in capsys.readouterr().out.splitlines() if line.startswith("| `"))
    assert "ZeroDivisionError" in bad
    assert "FAILED" in bad
    assert "as fast" in good


def test_the_report_leads_with_headlines_and_losses_to_peers(tmp_path):
    report = Report(file := tmp_path / "table.md", False, {"group/won": "A job of {n}"})
    for name, reading in [
        ("won", Reading(1.0, 4.0, "scikit-learn")),
        ("lost", Reading(2.0, 1.0, "himalaya (numpy)")),
        ("routed", Reading(9.0, 1.0, "a scikit-learn loop")),
        ("bare", Reading(2.0, 1.0, "bare products")),
    ]:
        report.add("group", Case(name, "Work", None, faster(1), n=1000), reading)
    assert report.finish() == 0
    _, headlines, losses, _ = file.read_text(encoding="utf-8").split("\n## ")
    assert headlines.splitlines()[4:] == [
        "| A job of 1,000 | 1 s | scikit-learn | 4 s | 4× as fast |"
    ]
    assert re.findall("`(.*)`", losses) == ["group/routed", "group/lost"]


def test_every_headline_is_a_case():
    on_gpu = {case.name: case for _, case in gpu_work("cupy")}
    on_cpu = {f"{group}/{case.name}": case for group, case in command.select([])}
    for cases, headlines in [(on_cpu, command.HEADLINES), (on_gpu, gpu_cases.HEADLINES)]:
        assert all(cases[name].describe(False, words) for name, words in headlines.items())


def names(*filters):
    return [f"{group}/{case.name}" for group, case in command.select(list(filters))]


def gpu_work(*libraries):
    return [(name, case) for name, cases in gpu_cases.jobs(libraries) for case in cases]


def test_every_library_is_timed_on_a_gpu_and_no_case_twice():
    work = [(name, case.name) for name, case in gpu_work("cupy", "torch", "jax")]
    assert len(set(work)) == len(work)
    for case in ("product-plain-float32", "product-means-float64", "host", "folds"):
        assert [name for name, own in work if own == case] == ["cupy", "torch", "jax"]


def test_the_gpu_fits_agree_with_their_references_on_a_cpu():
    for case in [*gpu_cases.tall_fits(np.float32, True), gpu_cases.HOST]:
        reading = run(case, True, "numpy", False)
        assert isinstance(reading, Reading), reading


def test_filters():
    assert {name.split("/")[0] for name in names("fit", "jax")} == {"fit", "jax"}
    assert names("selection/loo-wide", "import") == ["selection/loo-wide", "frames/import"]
    with pytest.raises(SystemExit):
        command.main(["fit", "no-such-case"])


def test_every_case_has_its_own_name_and_a_description():
    assert len(set(names())) == len(names())
    for _, case in [*command.select([]), *gpu_work("cupy", "torch", "jax")]:
        assert case.describe(small=False)


def test_peak_counts_temporary_arrays():
    assert 8e6 <= peak(lambda: np.ones(1_000_000).sum()) < 16e6


def test_a_process_that_hangs_or_dies_is_an_error():
    with pytest.raises(TimeoutError):
        isolated(time.sleep, 600, timeout=0)
    with pytest.raises(ChildProcessError):
        isolated(os._exit, 1)


def test_a_small_run(tmp_path, capsys):
    file = tmp_path / "table.md"
    assert command.main(["fit/t", "--small", "--output", str(file)]) == 0
    table = file.read_text(encoding="utf-8")
    assert sorted(table.splitlines()) == sorted(capsys.readouterr().out.splitlines())
    assert table.index("## Headlines") < table.index("## Where a peer") < table.index("## fit")
    assert table.split("## fit")[1].count("\n| `") == len(names("fit/t"))
    assert "scikit-learn" in table
