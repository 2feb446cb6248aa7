"""Which CUDA packages `run.py` chooses, and how it runs with no network."""

import runpy
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

OLD = "| NVIDIA-SMI 580.65.06    Driver Version: 580.65.06    CUDA Version: {}   |"
NEW = "| NVIDIA-SMI 610.43.02    KMD Version: 610.43.02    CUDA UMD Version: {}   |"


@pytest.mark.parametrize(
    ("banner", "cards", "expected"),
    [
        (OLD.format(12.4), "9.0\n", 12),
        (OLD.format(13.0), "7.5\n", 13),
        (NEW.format(13.3), "12.0\n", 13),
        (NEW.format(14.0), "10.0\n", 13),
        (NEW.format(13.3), "[N/A]\n", 13),
        (OLD.format(13.0), "7.0\n", 12),
        (OLD.format(13.0), "8.6\n6.1\n", 12),
        (OLD.format(11.8), "7.0\n", None),
        ("NVIDIA-SMI has failed", "", None),
    ],
)
def test_the_cuda_version_suits_the_driver_and_the_cards(monkeypatch, banner, cards, expected):
    script = runpy.run_path(Path(__file__).parents[2] / "run.py")

    def nvidia_smi(command, **_):
        return SimpleNamespace(stdout=cards if "--query-gpu=compute_cap" in command else banner)

    monkeypatch.setattr(shutil, "which", str)
    monkeypatch.setattr(subprocess, "run", nvidia_smi)
    assert script["cuda_version"]() == expected


def test_an_offline_run_installs_only_the_carried_wheels(monkeypatch, tmp_path):
    shutil.copy(Path(__file__).parents[2] / "run.py", tmp_path)
    main, calls = runpy.run_path(tmp_path / "run.py")["main"], []
    monkeypatch.setattr(subprocess, "call", lambda *call, **options: calls.append((*call, options)))
    with pytest.raises(SystemExit, match=r"python run\.py wheels"):
        main("gpu", "--offline")
    (wheel := tmp_path / ".whl" / "one.whl").parent.mkdir()
    wheel.touch()
    main("gpu", "--offline", "--output", "table.md")
    (install, _), (command, options) = calls
    assert "--no-index" in install
    assert install[-1] == wheel
    assert command[1:] == ["-m", "benchmarks.gpu", "--output", "table.md"]
    assert options["env"]["PYTHONPATH"].startswith(install[-2])
