import importlib
import itertools

import pytest

from bench.models.blueprint import Blueprint
from bench.models.fingerprint import fingerprint

HELPERS = "def helper(x):\n    return x + 1\n\ndef other(x):\n    return x - 7\n"
SOURCE = '''
import HELPERS as helpers
from HELPERS import other
GAIN = 2

class Block:
    """A block."""
    def forward(self, x: int):
        return helpers.helper(other(x)) * GAIN  # why
    def predict(self):
        return "boxes"

class Unused:
    width = 5

make = lambda: Block()
'''
serial = itertools.count()


@pytest.fixture
def edited(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def fingerprint_after(old="", new="", source=SOURCE):
        name = f"blocks{next(serial)}"
        for suffix, text in (("", source), ("_helpers", HELPERS)):
            (tmp_path / f"{name}{suffix}.py").write_text(text.replace(old, new).replace("HELPERS", f"{name}_helpers"))
        importlib.invalidate_caches()
        return fingerprint(importlib.import_module(name).make, without_methods=("predict",))

    return fingerprint_after


@pytest.mark.parametrize(
    "edit", [("# why", "# because"), ("A block.", "Reworded."), (": int", ": float"), ("= 5", "= 6"), ("boxes", "more")]
)
def test_what_cannot_change_weights_is_not_seen(edited, edit):
    assert edited(*edit) == edited()


@pytest.mark.parametrize("edit", [("* GAIN", "/ GAIN"), ("GAIN = 2", "GAIN = 3"), ("x + 1", "x + 2"), ("- 7", "- 8")])
def test_code_that_is_used_is_seen(edited, edit):
    assert edited(*edit) != edited()


@pytest.mark.parametrize("edit", [("x + 1", "x + 2"), ("- 7", "- 8")])
def test_code_behind_a_lazy_import_is_seen(edited, edit):
    lazy = SOURCE.replace("\nimport", "\nlazy import").replace("\nfrom", "\nlazy from")
    assert edited(source=lazy) == edited(source=lazy) != edited(*edit, lazy)


def test_rows_differ_and_equal_models_do_not():
    assert len({Blueprint.named(f"fmcm-yolo:{row}").training_code for row in "ABCDEFGHIJ"}) == 10
    assert Blueprint.named("fmcm-yolo:A", 0.25, 0.33).training_code == Blueprint.named("yolov5n+ciou").training_code
