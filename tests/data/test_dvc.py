import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import bench
from bench.data.obtaining import pipeline
from bench.data.preparation import preparing

ENVIRONMENT = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "CI": "1"}


def run(folder, command):
    done = subprocess.run(command.split(), cwd=folder, env=os.environ | ENVIRONMENT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_push_then_pull_in_a_fresh_clone(scenes, tmp_path, monkeypatch):
    home, clone = tmp_path / "home", tmp_path / "clone"
    run(tmp_path, "git init -q home")
    (home / "dvc.yaml").write_text("# mine\nstages:\n  hello:\n    cmd: echo hello\n")
    fingerprints = {
        each.name: each.fingerprints
        for each in (bench.import_data("mine", scenes, home), bench.tile_data("mine", 48, 8, workspace=home))
    }
    assert (home / "dvc.yaml").read_text().startswith("# mine\nstages:\n  hello:")
    assert "analytics = false" in (home / ".dvc/config").read_text()
    for command in (f"dvc remote add -d store {tmp_path / 'store'}", "dvc push", "git add -A"):
        run(home, command)
    assert not [
        path
        for path in run(home, "git ls-files").split()
        if path.endswith((".jpg", ".npz", ".lock")) and path != "dvc.lock"
    ]
    run(home, "git -c user.name=a -c user.email=a@example.org commit -qm data")

    run(tmp_path, "git clone -q home clone")
    bench.import_data("more", scenes, clone)  # while the other datasets are still absent
    assert (clone / "data.dvc").read_text().startswith((home / "data.dvc").read_text())
    run(clone, "dvc pull")
    assert json.loads(run(clone, "dvc status --json")).keys() <= {"hello"}
    monkeypatch.delattr(preparing, "_make")  # what was pulled is up to date
    assert {name: bench.load_dataset(name, clone).fingerprints for name in fingerprints} == fingerprints


def test_repro_and_status_without_git(scenes, tmp_path):
    before = bench.import_data("mine", scenes, tmp_path).fingerprint
    assert [out["path"] for out in yaml.safe_load((tmp_path / "data.dvc").read_text())["outs"]] == ["data/raw/mine"]
    assert json.loads(run(tmp_path, "dvc status --json")) == {}
    label = tmp_path / "data/raw/mine/scenes/Annotations/train_00000_00.xml"
    label.write_text(label.read_text().replace("<name>car", "<name>truck"))
    assert "prepare-mine" in json.loads(run(tmp_path, "dvc status --json"))
    run(tmp_path, "dvc repro")
    assert json.loads(run(tmp_path, "dvc status --json")) == {}
    assert bench.load_dataset("mine", tmp_path).fingerprint != before


def test_an_edit_that_keeps_size_and_time_is_seen(scenes, tmp_path):
    raw = shutil.copytree(scenes, tmp_path / "data/raw/mine")
    (tmp_path / "data/datasets.yaml").write_text("tiles: {from: mine, tile: {size: 48, gap: 8}}")
    before = [bench.load_dataset(name, tmp_path).fingerprint for name in ("mine", "tiles")]
    label = raw / "Annotations/train_00000_00.xml"
    stat, text = label.stat(), label.read_text()
    digit = text.index("</xmax>") - 1
    label.write_text(text[:digit] + str((int(text[digit]) + 1) % 10) + text[digit + 1 :])
    os.utime(label, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    tiles, mine = (bench.load_dataset(name, tmp_path).fingerprint for name in ("tiles", "mine"))
    assert mine == bench.load_dataset(raw).fingerprint and not {mine, tiles} & set(before)


def test_repro_on_a_clean_copy_of_this_repository(tmp_path):
    for name in ("dvc.yaml", "data.dvc", ".dvc/config", ".gitignore"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(Path(__file__).parents[2] / name, tmp_path / name)
    run(tmp_path, "git init -q")
    run(tmp_path, "dvc repro")
    assert (tmp_path / "data/prepared/synthetic-easy/dataset.json").is_file()


@pytest.mark.parametrize("name", ["../up", "a b", "x;y", "dota-v"])
def test_names_that_cannot_be_a_folder_and_a_stage(scenes, tmp_path, name):
    with pytest.raises(bench.InputError, match=r"cannot name a dataset|is made by bench"):
        bench.import_data(name, scenes, tmp_path)


def test_a_full_disk_under_dvc_costs_none_of_the_users_stages(scenes, tmp_path, monkeypatch):
    def dvc_on_a_full_disk(command, cwd, **_):
        (cwd / "dvc.yaml").write_text("")
        return subprocess.CompletedProcess(command, 255, "", "ERROR: [Errno 28] No space left on device")

    left_over = tmp_path / ".dvc/cache/files/md5/0f/.of-a-killed-import.tmp"
    left_over.parent.mkdir(parents=True)
    left_over.touch()
    (tmp_path / ".dvc/config").touch()
    (tmp_path / "dvc.yaml").write_text(mine := "stages:\n  hello:\n    cmd: echo hello\n")
    monkeypatch.setattr(subprocess, "run", dvc_on_a_full_disk)
    monkeypatch.setattr(pipeline, "ABANDONED_AFTER", -1)
    with pytest.raises(bench.InputError, match="no room for DVC's copy"):
        bench.import_data("mine", scenes, tmp_path)
    assert (tmp_path / "dvc.yaml").read_text() == mine and not left_over.exists()
    assert "/cache" in (tmp_path / ".dvc/.gitignore").read_text().split()
