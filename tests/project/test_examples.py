"""The programs in `examples`."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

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
