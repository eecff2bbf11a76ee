"""A slip in paper.yaml names the file, the line, the key and the fix."""

import re
import shutil
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import bench
from bench.papers.library import Library
from bench.scoring.names import PROTOCOL_NAMES
from bench.scoring.protocols import PROTOCOLS

PAPER = """\
base: yolov5n
full_model: Ours
protocol: voc
changes:
  gate: .blocks:GATE
rows:
  Base: []
  Ours:
    changes: [gate, nwd]
    recipe: {nwd.constant: 8}
  Loose: {of: Ours, iou: 0.3}
competitors: [Rival]
recipe:
  epochs: 20
  lr: {value: 0.02, source: guess}
sweeps:
  mosaic: [0, 1]
tables:
  main:
    title: main
    rows: [Base, Ours, Rival]
    metrics:
      - P
      - mAP50
    gains: {Ours: {mAP50: "1.5"}}
plots:
  loss: {title: losses}
"""
SLIPS = [
    ("yolov5n", "yolo5n", 1, "base", "Did you mean 'yolov5n'"),
    ("yolov5n", "mine", 1, "base", "its own base"),
    ("full_model: Ours", "full_model: ours", 2, "full_model", "Did you mean 'Ours'"),
    ("full_model: Ours", "full_model: Loose", 2, "full_model", "such as 'Ours'"),
    ("voc", "vocc", 3, "protocol", "Did you mean 'voc'"),
    ("protocol: voc", "data: hituav", 3, "data", "Did you mean 'hit-uav'"),
    (".blocks:GATE", "blocks.GATE", 5, "changes > gate", "as in .blocks:GATE"),
    ("Base: []", "Base: p2", 7, "rows > Base", "a list, as in"),
    ("Base: []", "1: []", 7, "rows", 'Quote it wherever it stands, as in "1"'),
    ("Base: []", "Base: [p2, p2]", 7, "rows > Base", "Keep one"),
    ("Base: []", "Base: {iou: 0.3}", 7, "rows > Base > iou", "Add 'of: ROW'"),
    ("Base: []", "Base: {base: sdd}", 7, "rows > Base > base", "Did you mean 'ssd'"),
    ("[gate, nwd]", "[gaet, nwd]", 9, "rows > Ours > changes", "Did you mean 'gate'"),
    ("    changes: [", "    change: [", 9, "rows > Ours > change", "Did you mean 'changes'"),
    ("nwd.constant", "rfla.top", 10, "rows > Ours > recipe > rfla.top", "no model here has the change"),
    ("of: Ours", "of: Our", 11, "rows > Loose > of", "Did you mean 'Ours'"),
    ("iou: 0.3", "iou: 50", 11, "rows > Loose > iou", "at most 1, not 50"),
    ("iou: 0.3", "changes: [p2]", 11, "rows > Loose > changes", "Remove 'changes' or 'of'"),
    ("[Rival]", "[Rival, Ours]", 12, "competitors", "Keep one"),
    ("epochs: 20", "epoch: 20", 14, "recipe > epoch", "Did you mean 'epochs'"),
    ("epochs: 20", "epochs: 2.5", 14, "recipe > epochs", "a whole number from 1"),
    ("source: guess", "source: guessed", 15, "recipe > lr > source", "Did you mean 'guess'"),
    (", source: guess", "", 15, "recipe > lr", "'source' is missing. Add it"),
    ("mosaic:", "mosiac:", 17, "sweeps > mosiac", "Did you mean 'mosaic'"),
    ("[0, 1]", "[0, 2]", 17, "sweeps > mosaic", "a number from 0 to 1"),
    ("[0, 1]", "[0, 1, 1.0]", 17, "sweeps > mosaic", "Keep one"),
    ("[0, 1]", "[1]", 17, "sweeps > mosaic", "from 2 to 100 values"),
    ("[0, 1]", "{values: [0, 1], row: base}", 17, "sweeps > mosaic > row", "Did you mean 'Base'"),
    ("[0, 1]", "{values: [0, 1], metric: map}", 17, "sweeps > mosaic > metric", "Did you mean 'mAP'"),
    ("[0, 1]", "[0, 1]\n  lr: {values: [0, 1], row: mosaic=0}", 18, "sweeps > lr > row", "Known: Base, Ours, Loose."),
    ("tables:", "tabels:", 18, "tabels", "Did you mean 'tables'"),
    ("    title: main\n", "", 19, "tables > main", "'title' is missing"),
    ("Ours, Rival]", "Ours, Rivals]", 21, "tables > main > rows", "Did you mean 'Rival'"),
    ("Ours, Rival]", "Ours, Ours]", 21, "tables > main > rows", "Keep one"),
    ("- mAP50", "- mAP05", 24, "tables > main > metrics", "Did you mean 'mAP50'"),
    ("- mAP50", "- P", 24, "tables > main > metrics", "Keep one"),
    ("- mAP50", "- boxes", 24, "tables > main > metrics", "a count of the data"),
    ('"1.5"', "1.5", 25, "tables > main > gains > Ours > mAP50", 'as in "1.5"'),
    ('"1.5"', "better", 25, "tables > main > gains > Ours > mAP50", "'higher' or 'lower'"),
    ("gains: {Ours", "gains: {Base", 25, "tables > main > gains > Base", "Put another row first"),
    ("  loss:", "  los:", 27, "plots > los", "Did you mean 'loss'"),
]


def write(workspace, old="", new=""):
    assert old in PAPER
    folder = workspace / "papers/mine"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "paper.yaml").write_text(PAPER.replace(old, new))
    (folder / "blocks.py").write_text("from bench.models.yolo_design import CBAM as GATE")


def naming(line, keys, fix):
    return re.escape(f"paper.yaml, line {line}, at {keys}: ") + ".*" + re.escape(fix)


@pytest.mark.parametrize(("old", "new", "line", "keys", "fix"), SLIPS)
def test_a_slip_is_located(tmp_path, old, new, line, keys, fix):
    write(tmp_path, old, new)
    with pytest.raises(bench.InputError, match=naming(line, keys, fix)):
        Library.open(tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "line", "keys", "fix"),
    [
        (":GATE", ":GAET", 5, "changes > gate", "no Change is there"),
        (".blocks:", ".block.s:", 5, "changes > gate", "no Change is there"),
        ("nwd.constant", "nwd.constnat", 10, "rows > Ours > recipe > nwd.constnat", "Did you mean 'constant'"),
        ("mosaic: [0, 1]", "nwd.share: [0, 2]", 17, "sweeps > nwd.share", "cannot be 2"),
    ],
)
def test_a_slip_about_the_code_is_located_before_the_data_is_read(tmp_path, old, new, line, keys, fix):
    write(tmp_path, old, new)
    with pytest.raises(bench.InputError, match=naming(line, keys, fix)):
        bench.reproduce("mine", data="absent", workspace=tmp_path)
    with pytest.raises(bench.InputError, match=naming(line, keys, fix)):
        bench.study(["yolov5n", "mine"], "absent", workspace=tmp_path)
    with pytest.raises(bench.InputError, match=naming(line, keys, fix)):
        bench.train("mine", "absent", workspace=tmp_path)
    with pytest.raises(bench.InputError, match=naming(line, keys, fix)):
        bench.cost("mine", workspace=tmp_path)


@pytest.mark.parametrize(
    ("call", "arguments"),
    [
        ("reproduce", ["mine"]),
        ("dry_run", ["mine"]),
        ("study", [["mine"], "absent"]),
        ("train", ["mine", "absent"]),
        ("evaluate", ["mine"]),
        ("predict", ["mine", "absent"]),
        ("cost", ["mine"]),
        ("listing", []),
        ("check", []),
        ("new_paper", ["other"]),
    ],
)
def test_every_command_that_reads_papers_names_it(tmp_path, call, arguments):
    write(tmp_path, "epochs:", "epoch:")
    with pytest.raises(bench.InputError, match=naming(14, "recipe > epoch", "Did you mean 'epochs'")):
        getattr(bench, call)(*arguments, workspace=tmp_path)


def test_a_slip_is_named_and_hides_no_stored_result(tmp_path, capsys):
    workspace = shutil.copytree(Path(__file__).parents[1] / "stored/format-3", tmp_path / "work")
    write(workspace, "epochs:", "epoch:")
    assert bench.table("ablation", workspace=workspace).records and bench.listing("runs", workspace).records
    assert capsys.readouterr().err.count("line 14, at recipe > epoch") == 2


def test_the_installed_papers_pass_the_same_check():
    library = Library.installed()
    assert len([library.paper(name) for name in library.papers]) == 7


def test_a_paper_may_name_just_the_protocols_that_there_are():
    assert tuple(PROTOCOLS) == PROTOCOL_NAMES


def places(content):
    """Each container in a YAML document, with each of its keys."""
    for key in list(content) if isinstance(content, dict) else range(len(content)):
        yield content, key
        if isinstance(content[key], dict | list):
            yield from places(content[key])


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "Ours", "a.b", "+", "p2"])
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(scalars, inner), max_leaves=3)


@given(st.data(), values)
def test_any_value_anywhere_is_read_or_located(tmp_path_factory, data, value):
    content = yaml.safe_load(PAPER)
    choices = list(places(content))
    container, key = choices[data.draw(st.integers(0, len(choices) - 1))]
    container[key] = value
    workspace = tmp_path_factory.getbasetemp() / "any-value"
    write(workspace, PAPER, yaml.safe_dump(content, sort_keys=False))
    try:
        Library.open(workspace)
    except bench.InputError as error:
        assert re.search(r"paper\.yaml, line \d+", str(error))
