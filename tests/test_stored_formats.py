"""What earlier releases wrote still opens. The folders in `stored/` are never made anew."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import bench
from bench.data.preparation import preparing


@pytest.fixture(params=sorted((Path(__file__).parent / "stored").glob("format-*")), ids=lambda path: path.name)
def workspace(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "workspace")


def expected(workspace, key):
    return json.loads((workspace / "expected.json").read_text())[key]


def test_a_prepared_dataset(workspace, monkeypatch):
    monkeypatch.delattr(preparing, "_make")
    assert bench.load_dataset("tiles", workspace).fingerprints == expected(workspace, "fingerprints")


def test_a_run(workspace):
    outputs = bench.load_model("fmcm-yolo", workspace)(torch.linspace(0, 1, 3 * 64 * 64).view(1, 3, 64, 64))
    logits = torch.stack([output[0, 1, 1, 0] for output in outputs])
    torch.testing.assert_close(logits, torch.tensor(expected(workspace, "logits")), rtol=1e-4, atol=1e-4)


def test_a_study(workspace):
    records = bench.table("ablation", workspace=workspace).records
    assert {record["row"] for record in records if record["metric"] == "P" and record["measured"] is not None} == {"J"}
    assert all(path.stat().st_size for path in bench.plot("loss", workspace=workspace))
    assert "Table 2, ablation" in bench.report(workspace).read_text(encoding="utf-8")
    assert [each["state"] in ("done", "stale") for each in bench.listing("runs", workspace).records] == [True]


def test_a_later_format_is_refused(workspace):
    (path,) = workspace.glob("runs/*/run.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 999}))
    with pytest.raises(bench.InputError, match="Upgrade bench"):
        bench.listing("runs", workspace)


def test_runs_of_a_model_file_and_of_another_framework(tmp_path):
    workspace = shutil.copytree(Path(__file__).parent / "stored/runs-2", tmp_path / "workspace")
    (logits,) = bench.load_model("ours", workspace)(torch.linspace(0, 1, 3 * 64 * 64).view(1, 3, 64, 64))
    torch.testing.assert_close(logits[:, 1, 1, 0], torch.tensor(expected(workspace, "logits")), rtol=1e-4, atol=1e-4)
    assert [each["state"] in ("done", "stale") for each in bench.listing("runs", workspace).records] == [True, True]
    records = bench.table("comparison", workspace=workspace).records
    stated = [
        each for each in records if (each["row"], each["metric"], each["kind"]) == ("Function", "params", "value")
    ]
    assert [each["measured"] for each in stated] == [1234]
