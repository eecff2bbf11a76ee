"""`bench clean`, on a workspace that the first release wrote, whose runs are all stale."""

import shutil
from pathlib import Path

import torch
from filelock import FileLock
from typer.testing import CliRunner

import bench
from bench.cli import app


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_only_the_cache_and_stale_runs_go_and_only_when_told(make_job, tmp_path):
    root = shutil.copytree(Path(__file__).parent / "stored/format-1", tmp_path / "work")
    original = min(root.glob("runs/*/run.json")).parent
    with_notes, running = (shutil.copytree(original, root / "runs" / name) for name in ("with-notes", "running"))
    (with_notes / "notes.txt").write_text("mine")
    stale = {path.parent for path in root.glob("runs/*/run.json")} - {with_notes, running}
    current = make_job(compile="off").run(torch.device("cpu"), "current")
    assert list(root.glob("data/cache/*.rgb"))

    with FileLock(running / ".lock"):
        before = contents(root)
        listing = CliRunner().invoke(app, ["clean", "--workspace", str(root)]).stdout
        assert all(str(folder) in listing for folder in stale) and contents(root) == before
        deleted = bench.clean(True, root)
        after = contents(root)

    assert {each.path for each in deleted} == {root / "data/cache", *stale}
    assert {path.name for path in (root / "runs").glob("[!.]*")} == {current.folder.name, "with-notes", "running"}
    gone = before.keys() - after.keys()
    assert all(path.parent in (root / "data/cache", *stale) for path in gone)
    assert sum(each.bytes for each in deleted) == sum(len(before[path]) for path in gone)
    assert after.items() <= before.items() and not list(root.glob("data/cache/*.rgb"))


def test_an_empty_folder_stays_empty(tmp_path):
    assert bench.clean(True, tmp_path) == [] and not list(tmp_path.iterdir())
