import errno
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

import bench
from bench.data.locking import exclusive, scratch_for
from bench.data.obtaining import pipeline
from bench.data.pixels import cache
from bench.data.pixels.images import decode
from bench.data.preparation import preparing, stamps
from bench.workspace import Workspace, keep_out_of_git

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture(autouse=True)
def in_a_workspace_without_dvc(monkeypatch, tmp_path):
    monkeypatch.setattr(pipeline, "record", lambda *_: None)
    monkeypatch.setattr(stamps, "CLOCK_STEP", 0)  # or files as new as these would never be trusted
    monkeypatch.chdir(tmp_path)


def save(path, orientation=1):
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    PIL.Image.fromarray(np.random.default_rng(0).integers(256, size=(40, 80), dtype=np.uint8)).save(path, exif=exif)


@pytest.fixture
def source():
    Path("set/images/train").mkdir(parents=True)
    Path("set/labels/train").mkdir(parents=True)
    save("set/images/train/a.jpg")
    Path("set/labels/train/a.txt").write_text("0 0.5 0.5 0.5 0.5")
    return Path("set")


def test_an_unchanged_source_is_not_read_again(source, monkeypatch):
    before = bench.import_data("mine", source).fingerprint
    monkeypatch.delattr(preparing, "_read_source")
    assert bench.load_dataset("mine").fingerprint == before


def test_an_orientation_that_changes_under_the_same_length_and_time_is_seen(source):
    assert bench.import_data("mine", source).boxes.xywh.tolist() == [[20, 10, 40, 20]]
    bench.tile_data("mine", 128, 0, name="tiles")
    path = Path("data/raw/mine/set/images/train/a.jpg")
    before = path.stat()
    save(path, orientation=6)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    for name in ("tiles", "mine"):
        assert bench.load_dataset(name).boxes.xywh.tolist() == [[10, 20, 20, 40]]


@pytest.mark.parametrize(("config", "root"), [("set/data.yaml", "."), ("configs/data.yaml", "../set")])
def test_names_that_are_reordered_reach_the_tiles(source, config, root):
    Path(config).parent.mkdir(exist_ok=True)
    Path(config).write_text(f"path: {root}\ntrain: images/train\nnames: [car, van]\n")
    assert bench.tile_data(config, 128, 0, name="tiles").classes == ("car", "van")
    Path(config).write_text(f"path: {root}\ntrain: images/train\nnames: [van, car]\n")
    assert bench.load_dataset("tiles").classes == ("van", "car")


def test_a_workspace_behind_a_link_finds_its_source(source):
    Path("far/away/work").mkdir(parents=True)
    Path("link").symlink_to("far/away/work")
    tiles = bench.tile_data(source, 128, 0, workspace="link")
    assert decode(tiles.images[0]).any()


@pytest.mark.parametrize("file", ["boxes.npz", "dataset.json"])
@pytest.mark.parametrize("length", [0, 100, -1, None])
def test_a_damaged_or_deleted_table_is_rebuilt(source, file, length):
    bench.import_data("mine", source)
    before = bench.tile_data("mine", 128, 0, name="tiles").fingerprint
    for path in Path("data/prepared").glob(f"*/{file}"):
        path.unlink() if length is None else path.write_bytes(path.read_bytes().rstrip()[:length])
    assert bench.load_dataset("tiles").fingerprint == before


def test_a_users_file_in_a_prepared_folder_is_never_deleted(source):
    bench.import_data("mine", source)
    Path("data/prepared/mine/notes.md").write_text("mine")
    Path("data/raw/mine/set/labels/train/a.txt").write_text("0 0.5 0.5 0.2 0.2")
    with pytest.raises(bench.InputError, match=r"did not make, such as notes.md"):
        bench.load_dataset("mine")
    assert Path("data/prepared/mine/notes.md").read_text() == "mine"


def test_a_set_that_an_earlier_release_misread_is_prepared_anew():
    shutil.copytree(STORED / "format-1/data", "data")
    for path in Path("data/prepared").glob("*/dataset.json"):
        path.write_text(path.read_text().replace('"split": "test"', '"split": "train"'))
    assert (
        bench.load_dataset("tiles").fingerprints
        == json.loads((STORED / "format-1/expected.json").read_text())["fingerprints"]
    )


def test_stored_splits_and_scales_open_without_being_dealt_again(monkeypatch):
    shutil.copytree(STORED / "datasets-2/data", "data")
    monkeypatch.delattr(preparing, "derive")
    for name, expected in json.loads((STORED / "datasets-2/expected.json").read_text()).items():
        dataset = bench.load_dataset(name)
        assert {"fingerprints": dataset.fingerprints, "pixel_sum": decode(dataset.images[0]).sum()} == expected


def refuse(*_, **__):
    raise bench.InputError("ambiguous")


@pytest.mark.parametrize("origin", ["./set", "./set/data.yaml"])
def test_a_stored_set_from_a_path_opens_even_if_this_release_refuses_that_path(source, monkeypatch, origin):
    Path("set/data.yaml").write_text("train: images/train\nnames: [car]\n")
    before = bench.tile_data(origin, 128, 0, name="tiles").fingerprint
    path = Path("data/prepared/tiles/dataset.json")
    record = json.loads(path.read_text())
    made_from = {"from": origin, "tile": record["made_from"]["tile"], "stamp": stamps.stamp(source)}
    path.write_text(json.dumps(record | {"format": 1, "made_from": made_from}))
    monkeypatch.setattr(preparing.recognise, "read", refuse)
    assert bench.load_dataset("tiles").fingerprint == before
    Path("set/labels/train/a.txt").write_text("0 0.5 0.5 0.2 0.2")
    with pytest.raises(bench.InputError, match="ambiguous"):
        bench.load_dataset("tiles")


@pytest.mark.skipif(os.geteuid() == 0 and not shutil.which("setpriv"), reason="root may write anywhere")
def test_a_workspace_that_may_only_be_read_opens():
    shutil.copytree(STORED / "format-1/data", "data")
    shutil.copytree(STORED / "datasets-2/data", "new/data")
    Path("data/raw/frames/JPEGImages/notes.txt").write_text("a new notice, for the same tables")
    subprocess.run(["chmod", "-R", "a-w", "data", "new"], check=True)
    without_root = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    code = "import bench; print(bench.load_dataset('tiles').fingerprints, bench.load_dataset('tiles', 'new').name)"
    printed = subprocess.check_output([*without_root, sys.executable, "-c", code], text=True)
    assert json.loads((STORED / "format-1/expected.json").read_text())["fingerprints"]["test"] in printed
    assert not list(Path().rglob("*.lock"))


def test_a_stored_set_opens_even_if_this_release_refuses_its_source(monkeypatch):
    shutil.copytree(STORED / "format-1/data", "data")
    monkeypatch.setattr(preparing.recognise, "read", refuse)
    assert len(bench.load_dataset("frames").images) == 3
    Path("data/raw/frames/classes.txt").write_text("other")
    with pytest.raises(bench.InputError, match="ambiguous"):
        bench.load_dataset("frames")


def test_a_killed_import_leaves_no_hidden_copy_for_good(source):
    dies = "import bench, os, pathlib; pathlib.Path.rename = lambda *_: os._exit(9); bench.import_data('first', 'set')"
    assert subprocess.run([sys.executable, "-c", dies]).returncode == 9
    assert len(list(Path("data").rglob("*.jpg"))) == 1
    bench.import_data("second", source)
    assert list(Path("data").rglob("*.jpg")) == [Path("data/raw/second/set/images/train/a.jpg")]


def test_a_hidden_folder_that_may_be_the_users_is_named_and_kept(source, capsys):
    kept = shutil.copytree(source, Path("data/raw/.original/files"))
    bench.import_data("mine", source)
    assert list(kept.rglob("*.jpg")) and ".original looks like the remains" in capsys.readouterr().err


def test_an_import_in_progress_is_left_alone(source):
    with exclusive(Path("data/raw/other")), scratch_for(Path("data/raw/other")) as scratch:
        scratch.mkdir()
        bench.import_data("mine", source)
        assert scratch.exists()


def test_a_cache_that_is_deleted_while_it_is_filled_is_filled_again(source, monkeypatch):
    dataset, workspace, resize = bench.load_dataset(source), Workspace(), cache.resize

    def resize_once_after_deleting(*arguments):
        shutil.rmtree("data/cache")
        monkeypatch.setattr(cache, "resize", resize)
        return resize(*arguments)

    monkeypatch.setattr(cache, "resize", resize_once_after_deleting)
    assert (cache.cached(dataset, 80, False, workspace.cache)[0] == decode(dataset.images[0])).all()
    assert Path("data/cache/.gitignore").exists()


def full_disk(*_, **__):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_a_full_disk_keeps_nothing_of_an_import(source, monkeypatch):
    monkeypatch.setattr(shutil, "copyfileobj", full_disk)
    with pytest.raises(bench.InputError, match=r"no room for .*set.*--workspace"):
        bench.import_data("mine", source)
    assert not [path for path in Path("data/raw").iterdir() if path.is_dir()]


def test_a_full_disk_keeps_the_earlier_tables_and_definitions(source, monkeypatch):
    bench.import_data("mine", source)
    before = {path: path.read_bytes() for path in Path("data/prepared").glob("*/*")}
    Path("data/raw/mine/set/labels/train/a.txt").write_text("0 0.5 0.5 0.2 0.2")
    monkeypatch.setattr(np, "savez_compressed", full_disk)
    for command in (lambda: bench.load_dataset("mine"), lambda: bench.tile_data(source)):
        with pytest.raises(OSError, match="data/prepared/"):
            command()
    assert {path: path.read_bytes() for path in Path("data/prepared").glob("*/*")} == before
    assert not Path("data/datasets.yaml").exists()


def test_a_cache_that_cannot_fit_is_refused_before_decoding(source, monkeypatch):
    usage = shutil.disk_usage(".")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=9599))
    with pytest.raises(bench.InputError, match=r"need .* in data/cache.*--workspace"):
        cache.cached(bench.load_dataset(source), 80, False, Workspace().cache)


def ready_to_commit():
    subprocess.run(["git", "init", "-q"], check=True)
    command = ["git", "ls-files", "--others", "--exclude-standard"]
    names = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    return {name for name in names if not name.endswith(".gitignore")}


def test_no_pixels_are_left_ready_to_commit(source):
    Path("data/raw").mkdir(parents=True)
    Path("data/raw/table.csv").write_text("the user's own")
    before = ready_to_commit()
    cache.cached(bench.import_data("mine", source), 64, False, Workspace().cache)
    bench.synth_data("drawn", frames=3, size=64)
    bench.audit_data("drawn")
    bench.show_data("mine")
    bench.export_data("drawn", "out", "coco")
    assert ready_to_commit() == before | {"data/datasets.yaml"}


def test_a_users_gitignore_keeps_its_lines_and_wishes():
    Path(".gitignore").write_bytes(b"# caf\xe9\r\n!*.png\r\n*.log")
    for _ in range(2):
        keep_out_of_git(Path(), "*.png", "*.npz")
    assert Path(".gitignore").read_bytes() == b"# caf\xe9\r\n!*.png\r\n*.log\n*.npz\n"


def test_a_new_notice_about_the_source_reaches_a_derived_set(source):
    before = bench.tile_data(source, 128, 0, name="tiles")
    save("set/stray.jpg")
    after = bench.load_dataset("tiles")
    assert after.fingerprint == before.fingerprint
    assert [notice.kind for notice in after.notices] == ["unused", "tiling"]


def test_an_imported_copy_is_read_and_not_the_original(source):
    Path("set/data.yaml").write_text(f"path: {source.resolve()}\ntrain: images/train\nnames: [car]\n")
    assert bench.import_data("mine", source).images[0].path == Path("data/raw/mine/set/images/train/a.jpg")
