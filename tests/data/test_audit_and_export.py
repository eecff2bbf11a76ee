import os
import shutil

import numpy as np
import PIL.Image
import pytest
from pycocotools.coco import COCO

import bench
from bench.data import checksums, dataset
from bench.data.pixels.images import decode


def found(audit):
    kinds = {}
    for problem in audit.problems:
        kinds.setdefault(problem.kind, []).extend(problem.places)
    return kinds


def test_planted_leaks_and_damage_are_found(scenes, tmp_path):
    assert bench.audit_data(scenes).problems == []
    pictures = shutil.copytree(scenes, tmp_path / "copy") / "JPEGImages"
    shutil.copy(pictures / "train_00001_00.jpg", pictures / "test_00000_00.jpg")
    PIL.Image.open(pictures / "train_00002_00.jpg").point(lambda v: v * 0.8).save(pictures / "test_00001_00.jpg")
    (pictures / "train_00003_00.jpg").write_bytes((pictures / "train_00003_00.jpg").read_bytes()[:900])
    (pictures / "train_00004_00.jpg").write_text("not a picture")
    kinds = found(bench.audit_data(tmp_path / "copy"))
    assert kinds.pop("same image") == ["test_00000_00 = train_00001_00"]
    expected = {"near-identical": "test_00001_00 ~ train_00002_00", "damaged image": "00003", "missing image": "00004"}
    assert {kind: len(places) == 1 and expected[kind] in places[0] for kind, places in kinds.items()} == dict.fromkeys(
        expected, True
    )


def test_a_second_audit_reads_no_image_until_one_changes(scenes, tmp_path, monkeypatch):
    def fingerprint():
        return bench.audit_data(copy, tmp_path).dataset.fingerprint

    monkeypatch.setattr(checksums, "CLOCK_STEP", 0)
    copy = shutil.copytree(scenes, tmp_path / "copy")
    first = fingerprint()
    with monkeypatch.context() as patched:
        patched.delattr(dataset, "checksum")
        assert fingerprint() == first
    path = copy / "JPEGImages/train_00001_00.jpg"
    stat, content = path.stat(), bytearray(path.read_bytes())
    content[-9] ^= 1
    path.write_bytes(content)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert first != fingerprint() == bench.load_dataset(copy).fingerprint


def test_overlapping_tiles_are_found_by_their_names(tmp_path):
    rng = np.random.default_rng(0)
    for name in (
        "train/P1__1__0___0",
        "val/P1__1__40___0",
        "val/P1__1__64___0",
        "val/P2__1__0___0",
        "val/P1__0.5__60___0",
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        PIL.Image.fromarray(rng.integers(256, size=(64, 64), dtype=np.uint8)).save(tmp_path / f"{name}.png")
        (tmp_path / f"{name}.txt").write_text("0 0.5 0.5 0.1 0.1")
    assert found(bench.audit_data(tmp_path)) == {"overlapping tiles": ["P1__1__40___0 and P1__1__0___0"]}


@pytest.mark.parametrize(("by", "leaks"), [("scene", False), ("tile", True)])
def test_a_split_by_tile_leaks_and_one_by_scene_does_not(scenes, tmp_path, by, leaks):
    (tmp_path / "data").mkdir()
    split = f"{{by: {by}, shares: {{train: 0.6, val: 0.2, test: 0.2}}}}"
    (tmp_path / "data/datasets.yaml").write_text(f"t: {{from: {scenes}, tile: {{size: 48, gap: 8}}, split: {split}}}")
    audit = bench.audit_data("t", tmp_path)
    assert ("overlapping tiles" in found(audit)) == leaks
    assert [len(audit.dataset.split(name).images) for name in ("train", "val", "test")] == pytest.approx(
        [53, 18, 18], abs=3
    )


def test_hit_uav(real_data):
    audit = bench.audit_data(real_data / "hit-uav")
    report, kinds = audit.to_json(), found(audit)
    train, val = report["splits"].values()
    assert train["classes"] == {"Person": 7178, "Car": 4599, "Bicycle": 3325, "OtherVehicle": 98, "DontCare": 97}
    assert [(part["images_without_boxes"], part["difficult"]) for part in (train, val)] == [(20, 31), (3, 16)]
    assert (report["most_boxes_in_an_image"], round(report["median_size"])) == (42, 21)
    assert kinds.keys() == {"other version", "near-identical", "similar"}
    assert "train: images 1,634 (expected 2,029)" in kinds["other version"][0]
    # Counted elsewhere as 23 and 48, with an unknown filter for the thumbnails. Usual filters differ by a few.
    assert 23 <= len(kinds["near-identical"]) <= 27 and 48 <= len(kinds["near-identical"] + kinds["similar"]) <= 57
    assert any(place.startswith("0_60_40_0_01666 ~ 0_60_40_0_01670") for place in kinds["near-identical"])


def test_hit_uavs_json_and_dota(real_data):
    splits = bench.audit_data(real_data / "hit-uav-json").to_json()["splits"]
    assert [(part["images"], part["boxes"]) for part in splits.values()] == [(2029, 17628), (290, 2460)]
    audit = bench.audit_data(real_data / "dota")
    assert audit.to_json()["classes"] == {"harbor": 5, "large-vehicle": 137, "ship": 531, "small-vehicle": 34}
    (outside,) = found(audit)["outside"]
    assert "P0706" in outside and audit.to_json()["difficult"] == 40


def test_visdrone(real_data, tmp_path):
    folder = real_data / "visdrone"
    sources = [folder / "VisDrone2019-DET-val", folder / "VisDrone2019-DET-train-annotations.tar.gz"]
    bench.import_data("visdrone", sources, tmp_path)
    audit = bench.audit_data("visdrone", tmp_path)
    (train, val), kinds = audit.to_json()["splits"].values(), found(audit)
    assert (train["boxes"], train["ignored"]) == (343_205, {"ignored region": 8813, "others": 1532})
    assert (val["boxes"], val["ignored"]) == (38_759, {"ignored region": 1378, "others": 32})
    assert kinds["other version"] == ["test: images 0 (expected 1,610), boxes 0 (expected 75,102)"]
    assert len(kinds["missing image"]) == 6471 + 548 - 9

    def files(kind):
        return {place.split("/")[-1].split(".")[0] for place in kinds[kind]}

    assert files("empty box") == {"9999985_00000_d_0000020", "0000293_03401_d_0000939", "9999999_00590_d_0000267"}
    equal_rows = {"0000137_02220_d_0000163", "0000140_00118_d_0000002", "9999998_00219_d_0000175"}
    equal_but_for_occlusion = {"9999945_00000_d_0000114", "9999987_00000_d_0000049"}
    assert files("repeated box") == equal_rows | equal_but_for_occlusion


@pytest.mark.parametrize("format", ["coco", "yolo", "voc"])
def test_an_export_reads_back_the_same(scenes, tmp_path, format):
    odd = ["<b>&_%=1", "no", "卡车 2"]
    source = bench.export_data(scenes, tmp_path / "source", "yolo")
    (source / "data.yaml").write_text(f"names: {odd}", encoding="utf-8")
    (tmp_path / "data").mkdir()
    (tmp_path / "data/datasets.yaml").write_text("tiles: {from: ./source, tile: {size: 48, gap: 8}}")
    for name in (source, "tiles"):
        before = bench.load_dataset(name, tmp_path)
        out = bench.export_data(name, tmp_path / f"out-{len(before.images)}", format, workspace=tmp_path)
        after = bench.load_dataset(out)
        assert after.classes == tuple(odd)
        assert [(each.name, each.split) for each in after.images] == [(each.name, each.split) for each in before.images]
        assert (decode(after.images[7]) == decode(before.images[7])).all()
        assert after.boxes.label.tolist() == before.boxes.label.tolist()
        np.testing.assert_allclose(after.boxes.xywh, before.boxes.xywh, atol=1e-5)
    if format == "coco":
        assert len(COCO(out / "annotations/instances_val.json").anns) == len(before.split("val").boxes)
    with pytest.raises(bench.InputError, match="already holds something"):
        bench.export_data(scenes, out, format)
