"""At what `bench cost` counts a model."""

import json

import pytest

import bench
from bench.cli.models import cost

PAPER = """
base: yolov5s
full_model: Ours
data: hit-uav
recipe: {width: 0.125, size: 64}
rows: {Ours: {changes: [bifpn], recipe: {bifpn.width: 64}}}
"""


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "papers" / "mine").mkdir(parents=True)
    (tmp_path / "papers" / "mine" / "paper.yaml").write_text(PAPER)
    return tmp_path


def parameters(classes, width, bifpn_width):
    model = bench.build_model("yolov5s+bifpn", classes, width, options={"bifpn.width": bifpn_width})
    return sum(each.numel() for each in model.parameters())


def test_a_row_is_counted_as_its_paper_has_it(workspace):
    counted = bench.cost("mine:Ours", workspace=workspace)
    assert (counted.size, counted.params) == (64, parameters(5, 0.125, 64))


def test_settings_come_before_the_papers(workspace, capsys):
    cost("mine", classes=2, settings=["width=0.0625", "bifpn.width=512", "size=96"], as_json=True, workspace=workspace)
    counted = json.loads(capsys.readouterr().out)
    assert (counted["size"], counted["params"]) == (96, parameters(2, 0.0625, 512))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("epochs=3", "no bearing"),
        ("nwd.constant=3", "no effect"),
        ("width=x", "must be a number"),
        ("size=96", "twice"),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(workspace, setting, message):
    with pytest.raises(bench.InputError, match=message):
        cost("mine", size=64, settings=[setting], workspace=workspace)
