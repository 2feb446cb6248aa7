"""The programs in `examples`, and the parts of the manual that are not run as examples."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from sklearn.model_selection import TimeSeriesSplit

import ridge_xp as rx


def output(name):
    script = Path(__file__).parents[2] / "examples" / name
    return subprocess.check_output([sys.executable, "-W", "error", script], text=True)


def test_the_main_job_says_where_it_ran():
    text = output("diabetes.py")
    assert re.match("Running on the [CG]PU", text)
    assert "alpha path" in text
    assert "Overall F(10, 426)" in text
    assert text.count("95% interval") == 5
    assert "\nbmi " in text
    assert "x0" not in text


def test_band_penalties_beat_a_single_one():
    single, tuned = map(float, re.findall(r"error ([\d.]+)", output("band_penalties.py")))
    assert tuned < 0.8 * single


def test_features_learnt_through_a_ridge_head_beat_random_ones():
    pytest.importorskip("torch", reason="PyTorch is not installed")
    before, after = map(float, re.findall(r"\d+\.\d+", output("meta_learning.py")))
    assert after < 0.3 * before


def test_every_public_name_is_in_the_reference():
    reference = (Path(__file__).parents[2] / "docs" / "api.md").read_text()
    for name in rx.__all__:
        assert getattr(rx, name).__name__ == name
        assert f"ridge_xp.{name}\n" in reference


def test_each_call_in_the_table_of_jobs_runs(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "index.md").read_text()
    calls = re.findall(r"^\| [^|]+ \| `([^`]+)`", page, re.MULTILINE)
    assert len(calls) == page.count("\n| ") - 2
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 3)), columns=["age", "x", "z"])
    y = X @ [1, 2, 0] + rng.normal(size=300)
    firm, year = np.divmod(np.arange(300), 10)
    names = {
        **dict.fromkeys(["X", "x", "new"], X),
        **dict.fromkeys(["first", "second", "earlier"], rx.fit(X, y)),
        **{"y": y, "Y": np.c_[y, y**2], "labels": y > 0, "batches": [(X, y)]},
        **{"firm": firm, "shop": firm, "year": year, "spaces": [0, 0, 1]},
        **{"alpha": 1, "alphas": [1, 10], "model": rx.Ridge(), "network": np.tanh},
        "data": X.assign(y=y, region=np.where(firm < 15, "north", "south")),
    }
    monkeypatch.chdir(tmp_path)
    for call in calls:
        eval(call, {"rx": rx, "TimeSeriesSplit": TimeSeriesSplit}, names)
    plt.close("all")
