"""Outputs: they replace nothing of the user's, show any script, and say when the disk is full."""

import errno
import json
import subprocess
import sys
import warnings
from pathlib import Path

import PIL.Image
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager
from matplotlib.figure import Figure

import bench
from bench.data.dataset import Boxes, Detections, Image
from bench.phrases import error_message
from bench.prediction.predict import Predictions
from bench.reporting import figures, fonts, score_plots
from bench.reporting.formats import Panel, Table

FULL_DISK = Path("/dev/full")
needs_a_full_disk = pytest.mark.skipif(not FULL_DISK.exists(), reason="needs Linux")


@pytest.fixture
def found(tmp_path):
    box = Boxes.of([0], [0], [1, 2, 3, 4])
    detections = Detections(box.image, box.label, box.xywh, box.area / 20)
    return Predictions((Image("a", Path("a.png"), 9, 9),), ("car",), detections, tmp_path / "own.json")


@pytest.mark.parametrize(
    "content",
    [
        json.dumps({"images": [], "annotations": []}),
        json.dumps([{"image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4], "score": 0.5}], indent=1),
        "my notes",
    ],
    ids=["a truth", "another framework's predictions", "text"],
)
def test_predictions_replace_no_file_of_the_users(found, tmp_path, content):
    (path := tmp_path / "truth.json").write_text(content)
    (link := tmp_path / "link.json").symlink_to(path)
    for target, format in (
        (path, "coco"),
        (link, "coco"),
        (path / "below", "coco"),
        (path, "yolo"),
        (tmp_path, "dota"),
    ):
        with pytest.raises(bench.InputError, match=r"Name a new|is a file"):
            found.save(target, format)
    assert path.read_text() == content


def test_predictions_replace_our_own_and_an_empty_file(found, tmp_path):
    (path := tmp_path / "found.json").touch()
    for _ in range(2):
        assert len(json.loads(found.save(path).read_text())) == 1
        assert (found.save(format="yolo") / "a.txt").is_file()


def words(text):
    def draw():
        figure = Figure(figsize=(1, 0.5))
        figure.text(0.1, 0.1, text, fontsize=20)
        return figure

    return draw


def test_a_diagnosis_replaces_only_its_own_figures(tmp_path):
    figures.save(words("a"), tmp_path, "errors", score_plots.MAKER)
    score_plots.check_folder(tmp_path)
    figures.save(words("a"), tmp_path, "pr")  # a study's
    with pytest.raises(bench.InputError, match=r"pr\.png exists, and is not from 'bench diagnose'"):
        bench.plot_diagnosis(None, tmp_path)


def font_with_a_block_for(character, path):
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    for corner in ((0, 1000), (1000, 1000), (1000, 0)):
        pen.lineTo(corner)
    pen.closePath()
    font = FontBuilder(1000)
    font.setupGlyphOrder([".notdef", "block"])
    font.setupCharacterMap({ord(character): "block"})
    font.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "block": pen.glyph()})
    font.setupHorizontalMetrics({".notdef": (1000, 0), "block": (1000, 0)})
    font.setupHorizontalHeader(ascent=1000)
    font.setupNameTable({"familyName": "Blocks", "styleName": "Regular", "psName": "Blocks"})
    font.setupOS2()
    font.setupPost()
    font.save(path)
    return str(path)


def test_a_chinese_name_takes_a_font_that_has_it_or_gives_one_notice(tmp_path, monkeypatch, capsys):
    own = [entry for entry in font_manager.fontManager.ttflist if "mpl-data" in entry.fname]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", own)
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: [])
    fonts._ask_for_a_font.cache_clear()
    with warnings.catch_warnings(action="error"):
        for name in ("one", "two"):
            figures.save(words("车"), tmp_path, name)
    assert capsys.readouterr().err.count("install Noto Sans CJK") == 1

    installed = font_with_a_block_for("车", tmp_path / "blocks.ttf")
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: [installed])
    png, pdf = figures.save(words("车"), tmp_path, "three")
    black_pixels = PIL.Image.open(png).convert("L").histogram()[0]
    assert black_pixels == pytest.approx((20 * 200 / 72) ** 2, rel=0.1) and b"Blocks" in pdf.read_bytes()


def test_chinese_names_line_up_as_text_and_name_their_latex_package():
    def table(name):
        return Table([], [Panel("", ["Class", "AP"], [[name, "1.0"], ["lorry", "2.0"]], range(1, 2))])

    assert str(table("汽车")).splitlines()[2:] == ["汽车   1.0", "lorry  2.0"]
    assert r"\usepackage{xeCJK}" in table("汽车").render("latex").splitlines()[1]
    assert "XeLaTeX" in table("лодка").render("latex") and "XeLaTeX" not in table("café").render("latex")


def test_a_full_disk_names_the_file_and_the_remedy(tmp_path, monkeypatch):
    def write_bytes(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_bytes)
    with pytest.raises(OSError) as caught:
        figures.save(words("a"), tmp_path, "pr")
    assert error_message(caught.value).startswith(f"{tmp_path / 'pr.png'}: No space left on device. Free some")


@needs_a_full_disk
def test_output_to_a_full_disk_is_one_line(tmp_path):
    with FULL_DISK.open("w") as full:
        command = [sys.executable, "-m", "bench", "list", "runs"]
        done = subprocess.run(command, cwd=tmp_path, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2 and done.stderr.count("\n") == 1 and "Free some space" in done.stderr
