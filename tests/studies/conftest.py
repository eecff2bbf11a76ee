import pytest


@pytest.fixture(autouse=True)
def brief_timings(monkeypatch):
    """A study times each row for a second. Here the fewest rounds will do."""
    monkeypatch.setattr("bench.prediction.latency.SECONDS", 0)
