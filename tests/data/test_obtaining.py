"""From archives in each publisher's layout, served on loopback, to a training step."""

import copy
import hashlib
import io
import json
import shutil
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import PIL.Image
import pytest
import torch

import bench
from bench.data import catalogue
from bench.data.loading import load_for_training
from bench.data.obtaining import pipeline
from bench.data.pixels.images import decode
from bench.training.job import Job
from bench.training.recipe import Recipe
from bench.workspace import Workspace


@pytest.fixture(autouse=True)
def without_dvc(monkeypatch):
    """DVC takes seconds to start, and has tests of its own."""
    monkeypatch.setattr(pipeline, "record", lambda *_: None)


def packed(name, files):
    content = io.BytesIO()
    files = {path: data.encode() if isinstance(data, str) else data for path, data in files.items()}
    if name.endswith(".zip"):
        with zipfile.ZipFile(content, "w") as archive:
            for path, data in files.items():
                archive.writestr(path, data)
    else:
        with tarfile.open(fileobj=content, mode="w:gz") as archive:
            for path, data in files.items():
                member = tarfile.TarInfo(path)
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    return content.getvalue()


def picture(seed, format="JPEG", size=(96, 64)):
    content = io.BytesIO()
    PIL.Image.fromarray(np.random.default_rng(seed).integers(256, size=(*size[::-1], 3), dtype=np.uint8)).save(
        content, format
    )
    return content.getvalue()


@pytest.fixture
def host(monkeypatch):
    """A server on loopback. `host.publish` makes it the only address that a dataset has."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name, start = self.path[1:], int(self.headers.get("Range", "bytes=0-")[6:-1])
            server.requests.append((name, start))
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", len(server.files[name]) - start)
            self.end_headers()
            self.wfile.write(server.files[name][start : server.cut.pop(name, None)])

        def log_message(self, *_):
            pass

    def publish(name, archives):
        entry = copy.deepcopy(catalogue.entries()[name])
        assert archives.keys() == entry["downloads"].keys()
        for file, facts in entry["downloads"].items():
            server.files[file] = packed(file, archives[file])
            facts["url"] = f"http://127.0.0.1:{server.server_port}/{file}"
            if "sha256" in facts:
                facts["sha256"] = hashlib.sha256(server.files[file]).hexdigest()
        monkeypatch.setitem(catalogue.entries(), name, entry)

    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.files, server.cut, server.requests, server.publish = {}, {}, [], publish
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def trains(tiny, tmp_path):
    def one_step(name):
        job = Job("yolov5n", load_for_training(name, tmp_path), Recipe().with_values(tiny), 0, Workspace(tmp_path))
        trainer, _ = job.trainer(torch.device("cpu"))
        return all(term.isfinite() for term in trainer.step(next(trainer.batches.epoch(0)), 0).values())

    return one_step


def sizes(dataset):
    return {split: (len(dataset.split(split).images), len(dataset.split(split).boxes)) for split in dataset.splits}


def anti_uav():
    xml = "<annotation><object><name>UAV</name><bndbox><xmin>9</xmin><ymin>9</ymin><xmax>40</xmax><ymax>30</ymax>"
    return {
        f"{split}.zip": {f"{split}/img/0000{n}.jpg": picture(n) for n in (1, 2)}
        | {f"{split}/xml/0000{n}.xml": f"{xml}</bndbox></object></annotation>" for n in (1, 2)}
        for split in ("train", "val", "test")
    }


def test_dut_anti_uav(host, trains, tmp_path):
    host.publish("dut-anti-uav", anti_uav())
    assert sizes(bench.fetch_data("dut-anti-uav", workspace=tmp_path)) == dict.fromkeys(
        ("train", "val", "test"), (2, 2)
    )
    assert trains("dut-anti-uav")


def test_hit_uav(real_data, host, trains, tmp_path):
    files, folder = (
        {"repo/normal_json/train/a.jpg": picture(0), "repo/rotate_xml/Annotations/a.xml": ""},
        real_data / "hit-uav",
    )
    for split in ("train", "val"):
        names = (folder / f"ImageSets/Main/{split}.txt").read_text().split()[:6]
        files[f"repo/normal_xml/ImageSets/Main/{split}.txt"] = "\r\n".join(names)
        for path in (each for name in names for each in (f"JPEGImages/{name}.jpg", f"Annotations/{name}.xml")):
            files[f"repo/normal_xml/{path}"] = (folder / path).read_bytes()
    host.publish("hit-uav", dict.fromkeys(catalogue.entries()["hit-uav"]["downloads"], files))
    dataset = bench.fetch_data("hit-uav", workspace=tmp_path)
    assert dataset.classes == ("Person", "Car", "Bicycle", "OtherVehicle", "DontCare") and len(dataset.images) == 12
    assert trains("hit-uav")


def test_visdrone(real_data, host, trains, tmp_path):
    folder, archives = real_data / "visdrone/VisDrone2019-DET-val", {}
    for n, split in enumerate(("train", "val", "test-dev")):
        top = f"VisDrone2019-DET-{split}/" * (split != "test-dev")  # the publisher's test-dev has no top folder
        stems = [path.stem for path in sorted(folder.glob("images/*"))[n::3]]
        paths = [each for stem in stems for each in (f"images/{stem}.jpg", f"annotations/{stem}.txt")]
        archives[f"VisDrone2019-DET-{split}.zip"] = {top + p: (folder / p).read_bytes() for p in paths} | {
            ".DS_Store": ""
        }
    host.publish("visdrone", archives)
    dataset = bench.fetch_data("visdrone", workspace=tmp_path)
    assert (dataset.splits, len(dataset.images), len(dataset.ignored) > 0) == (["train", "val", "test"], 9, True)
    assert trains("visdrone")


def test_dota_and_the_papers_sets(real_data, host, trains, tmp_path):
    archives = {}
    for split, names in (("train", ("P0706", "P1888")), ("val", ("P0004",))):
        for archive, place, source in (
            ("dotav1.0_images", "images/{}.png", "images/{}.png"),
            ("dotav1.5_annotations", "annotations/version1.5/{}.txt", "labelTxt/{}.txt"),
        ):
            files = {
                f"{split}/{place.format(name)}": (real_data / "dota" / source.format(name)).read_bytes()
                for name in names
            }
            archives[f"{archive}_{split}.tar.gz"] = files
    host.publish("dota-v1.5", archives)
    tiles = bench.fetch_data("dota-v", workspace=tmp_path)
    assert sizes(bench.load_dataset("dota-v1.5", tmp_path)) == {"train": (2, 600), "val": (1, 107)}
    assert tiles.classes == ("small-vehicle", "large-vehicle", "ship") and len(tiles.images) == 7
    assert len({(image.path, image.split) for image in tiles.images}) == 3
    crops = bench.load_dataset("msfe-crops", tmp_path)
    assert set(map(tuple, crops.image_sizes.tolist())) == {(500, 375)} and "car" in crops.classes
    assert all(trains(name) for name in ("dota-v1.5", "dota-v", "dota-v-by-tile", "msfe-crops"))


def test_dota_as_google_drive_holds_it(tmp_path):
    for n, split in enumerate(("train", "val")):
        for archive, path, content in (
            ("images/part1.zip", f"images/P{n}.png", picture(n, "PNG")),
            ("labelTxt-v1.0/labelTxt.zip", f"P{n}.txt", "1 1 9 1 9 9 1 9 plane 0"),
            (f"labelTxt-v1.5/DOTA-v1.5_{split}.zip", f"P{n}.txt", "gsd:null\n5 1 9 5 5 9 1 5 ship 0"),
            (f"labelTxt-v1.5/DOTA-v1.5_{split}_hbb.zip", f"P{n}.txt", "1 1 9 1 9 9 1 9 ship 0"),
        ):
            (tmp_path / "drive" / split / archive).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "drive" / split / archive).write_bytes(packed(archive, {path: content}))
    one_by_one = [path for path in (tmp_path / "drive").rglob("*.zip") if path.name != "labelTxt.zip"]
    for workspace, sources in (("folder", tmp_path / "drive"), ("files", one_by_one)):
        dataset = bench.import_data("dota-v1.5", sources, tmp_path / workspace)
        assert dataset.splits == ["train", "val"] and dataset.boxes.polygon.tolist() == [[5, 1, 9, 5, 5, 9, 1, 5]] * 2


def test_usod(trains, tmp_path):
    files = {"USOD/USOD.yaml": "train: images/train2017\nval: images/stripe0.2\nnames: [vehicle]"}
    for n, split in enumerate(("train2017", "train2017", "val2017", "stripe0.2")):
        files |= {f"USOD/images/{split}/{n}.jpg": picture(n), f"USOD/labels/{split}/{n}.txt": "0 0.5 0.5 0.3 0.3"}
    (tmp_path / "USOD.zip").write_bytes(packed(".zip", files))
    dataset = bench.import_data("usod", tmp_path / "USOD.zip", tmp_path)
    assert (dataset.classes, [image.name for image in dataset.images]) == (("vehicle",), ["0", "1", "2"])
    assert trains("usod")


def test_ai_tod_cuts_its_crops_from_xview(trains, tmp_path):
    files, names = {}, {"train": ["a.png", "104__600_0.png"], "val": ["b.png", "104__0_0.png"]}
    for split, own in (names | {"trainval": names["train"] + names["val"]}).items():
        content = {
            "images": [{"id": n, "file_name": name, "width": 800, "height": 800} for n, name in enumerate(own)],
            "categories": [{"id": n, "name": name} for n, name in enumerate(catalogue.entries()["ai-tod"]["classes"])],
            "annotations": [{"image_id": n, "category_id": 5, "bbox": [99, 99, 300, 300]} for n in range(len(own))],
        }
        files[f"aitod/annotations/small_{split}_v1_1.0.json"] = json.dumps(content)
        files |= {f"aitod/images/{split}/{name}": picture(0, "PNG", (800, 800)) for name in own if "__" not in name}
    (tmp_path / "wo_xview.zip").write_bytes(packed(".zip", files))
    bench.import_data("ai-tod", tmp_path / "wo_xview.zip", tmp_path)
    with pytest.raises(bench.InputError, match=r"cut from xView's 104\.tif"):
        trains("ai-tod")

    scene = picture(1, "TIFF", (1400, 800))
    (tmp_path / "train_images.tgz").write_bytes(
        packed(".tgz", {"train_images/104.tif": scene, "train_images/._104.tif": ""})
    )
    dataset = bench.import_data("ai-tod", tmp_path / "train_images.tgz", tmp_path)
    assert (decode(dataset.images[1]) == np.asarray(PIL.Image.open(io.BytesIO(scene)))[:, 600:, ::-1]).all()
    assert sizes(dataset) == {"train": (2, 2), "val": (2, 2)} and trains("ai-tod")


def test_synthetic(trains, tmp_path):
    assert (
        bench.synth_data(workspace=tmp_path, frames=10, size=128, density=20).name
        == "synthetic-frames10-size128-density20"
    )
    assert trains("synthetic-frames10-size128-density20")


def test_an_interrupted_download_goes_on_where_it_stopped(host, tmp_path):
    host.publish("dut-anti-uav", anti_uav())
    host.cut["val.zip"] = 1000
    with pytest.raises(bench.InputError, match="Repeat the command"):
        bench.fetch_data("dut-anti-uav", workspace=tmp_path)
    for _ in range(2):
        assert len(bench.fetch_data("dut-anti-uav", workspace=tmp_path).images) == 6
    assert host.requests == [("train.zip", 0), ("val.zip", 0), ("val.zip", 1000), ("test.zip", 0)]


@pytest.mark.parametrize(
    ("sent", "message"),
    [(b"<html>Sign in</html>", "not an archive"), (packed(".zip", {"a": ""}), "SHA-256")],
    ids=["a page", "another archive"],
)
def test_a_wrong_download_is_refused(host, tmp_path, sent, message):
    host.publish("dut-anti-uav", anti_uav())
    host.files["train.zip"] = sent
    with pytest.raises(bench.InputError, match=message):
        bench.fetch_data("dut-anti-uav", f"http://127.0.0.1:{host.server_port}/", tmp_path)
    assert [path for path in tmp_path.rglob("*") if path.is_file() and path.name != ".gitignore"] == []


@pytest.mark.parametrize("suffix", [".zip", ".tgz"])
@pytest.mark.parametrize("name", ["../../../../out.txt", "a/../../out.txt", "..\\out.txt", "{root}/out.txt"])
def test_an_archive_never_writes_outside_its_folder(tmp_path, suffix, name):
    archive = tmp_path / f"a{suffix}"
    archive.write_bytes(packed(suffix, {"fine.txt": "", name.format(root=tmp_path): ""}))
    with pytest.raises(bench.InputError, match="outside the dataset's folder"):
        bench.import_data("mine", archive, tmp_path)
    assert [path for path in tmp_path.rglob("[!.]*") if path.is_file()] == [archive]


def test_links_and_cut_archives_are_refused(tmp_path):
    with tarfile.open(tmp_path / "link.tar", "w") as archive:
        link = tarfile.TarInfo("images")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
        archive.addfile(link)
    (tmp_path / "cut.tgz").write_bytes(packed(".tgz", {"a.jpg": picture(0), "b.jpg": picture(1)})[:-2000])
    for name, message in (("link.tar", "is a link"), ("cut.tgz", "cut short")):
        with pytest.raises(bench.InputError, match=message):
            bench.import_data("mine", tmp_path / name, tmp_path)


def test_nothing_of_the_users_is_changed_or_replaced(scenes, tmp_path):
    before = {path: (path.stat().st_mtime_ns, path.stat().st_nlink) for path in scenes.rglob("*")}
    for _ in range(2):
        assert bench.import_data("mine", scenes, tmp_path).fingerprint == bench.load_dataset(scenes).fingerprint
    assert {path: (path.stat().st_mtime_ns, path.stat().st_nlink) for path in scenes.rglob("*")} == before

    (tmp_path / "data/raw/mine/scenes/notes.md").write_text("mine")
    with pytest.raises(bench.InputError, match="holds other files"):
        bench.import_data("mine", scenes, tmp_path)
    (tmp_path / "data/prepared/synthetic-easy").mkdir()
    (tmp_path / "data/prepared/synthetic-easy/notes.md").write_text("mine")
    with pytest.raises(bench.InputError, match="files that bench did not make"):
        bench.load_dataset("synthetic-easy", tmp_path)


def test_an_archive_does_not_undo_edits_to_its_unpacked_folder(scenes, tmp_path):
    source = shutil.copytree(scenes, tmp_path / "source")
    (source / "Annotations.zip").write_bytes(packed(".zip", {"train_00000_00.xml": "<annotation/>"}))
    assert bench.import_data("mine", source, tmp_path).fingerprint == bench.load_dataset(scenes).fingerprint
