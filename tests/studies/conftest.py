import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest


@pytest.fixture(autouse=True)
def brief_timings(monkeypatch):
    """A study times each row for a second. Here the fewest rounds will do."""
    monkeypatch.setattr("bench.prediction.latency.SECONDS", 0)


@pytest.fixture(scope="session")
def made_up():
    """The simulations in benchmarks/, with their makers of studies."""
    return SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "findings.py")))
