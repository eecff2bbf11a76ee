import sys

import pytest

from bench.cli import main
from bench.errors import unknown

BLOCKS = """
from torch import nn
from bench.models.design import Change

class Narrow(nn.Conv2d):
    def __init__(self, channels):
        super().__init__(1, 1, 1)

    def forward(self, x):
        return super().forward(x)

NARROW = Change(lateral=Narrow)
"""
PAPER = "base: yolov5n\nfull_model: A\nchanges: {narrow: .blocks:NARROW}\nrows: {A: [narrow]}"


def test_an_error_in_a_block_shows_its_lines_and_none_of_ours(tmp_path, monkeypatch):
    (folder := tmp_path / "papers/mine").mkdir(parents=True)
    (folder / "blocks.py").write_text(BLOCKS)
    (folder / "paper.yaml").write_text(PAPER)
    monkeypatch.setattr(sys, "argv", ["bench", "cost", "mine", "--size=64", f"--workspace={tmp_path}"])
    with pytest.raises(SystemExit) as end:
        main()
    where, what = end.value.code.splitlines()
    assert where == f"{folder / 'blocks.py'}, line 10, in forward: return super().forward(x)"
    assert what.strip().startswith("RuntimeError: Given groups=1")


def test_of_many_names_only_the_nearest_are_shown():
    names = [*(f"other-{number}" for number in range(50)), "yolov8n", "yolov8s"]
    message = str(unknown("model", "yolov8x", names))
    assert "The nearest of 52: yolov8s, yolov8n" in message and message.count("other-") == 3
