"""A paper's files are edited. Whenever its block's output changes, so must its key, and its runs must be stale."""

import sys
from textwrap import dedent

import pytest
import torch

import bench
from bench.models import blocks
from bench.models.blueprint import Blueprint
from bench.models.fingerprint.reach import Reach
from bench.papers.building import blueprint_of
from bench.papers.library import Library

PAPER = """
base: yolov5n
full_model: Gate
changes: {gate: ".blocks:GATE", other: ".blocks:OTHER"}
rows: {Gate: [gate], Other: [other]}
"""
BLOCKS = """
'''A module.'''
from functools import partial
from pathlib import Path
import torch
from torch import nn
from bench.models.design import Change
{top}

class Gate(nn.Identity):
    '''A block.'''
    {member}
    def forward(self, x: torch.Tensor):
        {first}
        return x * {gain}  # why

class Unused(nn.Identity):
    width = 55

GATE = Change(lateral={block})
OTHER = Change(lateral=partial(Unused, 66))
{bottom}
if __name__ == "__main__":
    print(77)
"""
HELPER = "def f():\n    return 2\n\ndef unused():\n    return 88\n"
TWO = {"a.py": "def f(): return 5", "b.py": "def f(): return 9"}
STARS, OWN = "from .a import *\nfrom .b import *", "def f(): return 7"


def case(gain, files=(), edit=("2", "3"), **parts):
    """`edit` is made wherever it fits, and the sources have no other 2."""
    parts = {"top": "", "member": "", "first": "", "bottom": "", "block": "Gate"} | parts
    return {"paper.yaml": PAPER, "blocks.py": BLOCKS.format(gain=gain, **parts), **dict(files)}, edit


def helped(gain, **parts):
    return case(gain, {"helpers.py": HELPER}, **parts)


EDITS = {
    "a literal": case("2"),
    "an operator": case("2", edit=("x *", "x /")),
    "a constant": case("G", top="G = 2"),
    "an entry set later": case("CFG['gain']", top="CFG = {}", bottom="CFG['gain'] = 2"),
    "a method called on a global": case("CFG['gain']", top="CFG = {}\nCFG.update(gain=2)"),
    "a call whose result is kept": case("CFG['gain']", top="CFG = {}\nkept = CFG.setdefault('gain', 2)"),
    "an augmented assignment": case("G", top="G = 1\nG += 2"),
    "a loop": case("len(L)", top="L = []\nfor _ in range(2):\n    L.append(0)"),
    "a condition": case("G", top="if 2 % 4 > 1 + 1:\n    G = 5\nelse:\n    G = 9"),
    "the order of statements": case("G", top="G = 4\nG = 5", edit=("G = 4\nG = 5", "G = 5\nG = 4")),
    "a function with a global": case("G", top="def setup():\n    global G\n    G = 2\nsetup()"),
    "a class attribute set later": case("self.gain", bottom="Gate.gain = 2"),
    "a method patched in": case("self.gain()", top="def gain(self):\n    return 2", bottom="Gate.gain = gain"),
    "a method named predict": case("self.predict()", member="def predict(self): return 2"),
    "a default argument": case("f()", top="def f(gain=2):\n    return gain"),
    "a decorator": case("f()", top="def twice(g):\n    return lambda: 2 * g()\n@twice\ndef f():\n    return 1"),
    "a registry": case("R['f']()", top="R = {}\ndef add(g):\n    R[g.__name__] = g\n@add\ndef f():\n    return 2"),
    "a subclass found by its base": case("B.__subclasses__()[0].g", top="class B: pass\nclass C(B): g = 2"),
    "a name looked up in globals": case("globals()['G']", top="G = 2"),
    "a lambda in the change": case("1", block="lambda c: nn.Sequential(Gate(), nn.Hardtanh(0, 0.2))"),
    "which change a name means": case("2", edit=(":GATE", ":OTHER")),
    "a helper": helped("f()", top="from .helpers import f"),
    "a helper's module": helped("helpers.f()", top="from . import helpers"),
    "a module under another name": helped("h.f()", top="from . import helpers\nh = helpers"),
    "a helper imported in a function": helped("f()", first="from .helpers import f"),
    "a star import": helped("f()", top="from .helpers import *"),
    "a lazy import": helped("f()", top="lazy from .helpers import f"),
    "an import that may fail": helped("f()", top="try:\n    from .helpers import f\nexcept ImportError:\n    pass"),
    "getattr on a module": helped("getattr(helpers, 'f')()", top="from . import helpers"),
    "import_module": helped("im('.helpers', __package__).f()", top="from importlib import import_module as im"),
    "which helper is imported": case(
        "f()", {"helpers.py": HELPER}, ("import f", "import unused as f"), top="from .helpers import f"
    ),
    "which library function is imported": case("f(1)", edit=("sin as", "cos as"), top="from math import sin as f"),
    "pkg.mod.f()": case(
        "pkg.mod.f()", {"pkg/__init__.py": "from . import mod", "pkg/mod.py": HELPER}, top="from . import pkg"
    ),
    "a name that a package passes on": case(
        "f()", {"pkg/__init__.py": "from .mod import f", "pkg/mod.py": HELPER}, top="from .pkg import f"
    ),
    "a module imported for its effect": case(
        "CFG['gain']",
        {"config.py": "CFG = {}", "patch.py": "from .config import CFG\nCFG['gain'] = 2"},
        top="from .config import CFG\nfrom . import patch",
    ),
    "the paper's __init__": case("G", {"__init__.py": "G = 2"}, top="from . import G"),
    "a module outside the paper": case("outside.f()", {"../../lib/outside.py": HELPER}, top="import outside"),
    "a module named like its function": case(
        "f()", {"__init__.py": "from .f import f", "f.py": HELPER}, top="from .f import f"
    ),
    "the order of star imports": case("f()", TWO, ("a import *\nfrom .b", "b import *\nfrom .a"), top=STARS),
    "what a star import takes": case("f()", TWO | {"b.py": f"__all__ = []\n{HELPER}"}, ("[]", "['f']"), top=STARS),
    "an import moved above a definition": case(
        "f()", TWO, (f"{OWN}\nfrom .a import f", f"from .a import f\n{OWN}"), top=f"{OWN}\nfrom .a import f"
    ),
    "the order of imports with effects": case(
        "C['g']",
        {"c.py": "C = {}", "a.py": "from .c import C\nC['g'] = 5", "b.py": "from .c import C\nC['g'] = 9"},
        ("import a, b", "import b, a"),
        top="from .c import C\nfrom . import a, b",
    ),
    "a registering metaclass": case(
        "R['C'].g",
        top="R = {}\nclass M(type):\n def __init__(c, n, *_): R[n] = c\nclass B(metaclass=M): pass\nclass C(B): g = 2",
    ),
    "a call in place whose result is kept": case("W", top="W = torch.ones(1)\nV = nn.init.constant_(W, 2)"),
    "vars": case("G", top="H = 2\nG = vars()['H']"),
    "sys.modules": case("modules[__name__].G", top="from sys import modules\nG = 2"),
    "runpy": helped("runpy.run_path(Path(__file__).parent / 'helpers.py')['f']()", top="import runpy"),
    "a data file": case("int((Path(__file__).parent / 'gain').read_text())", {"gain": "2"}),
    "a data file read on import": case("G", {"d/g.txt": "2"}, top="G = int(Path('papers/own/d/g.txt').read_text())"),
}
HARMLESS = {
    "a comment": ("# why", "# because"),
    "a docstring": ("A block.", "Reworded."),
    "the module's docstring": ("A module.", "Reworded."),
    "an annotation": (": torch.Tensor", ""),
    "layout": ("x * f()", "(x\n * f())"),
    "an unused block": ("55", "56"),
    "another row's change": ("66", "67"),
    "the main block": ("77", "78"),
    "an unused helper": ("88", "89"),
    "a new import": ("import torch\n", "import torch\nimport math\n"),
    "a new import of a package": ("import torch\n", "import torch\nimport yaml\n"),
    "sorted imports": ("import torch\nfrom torch import nn", "from torch import nn\nimport torch"),
    "an annotated constant": ("GATE =", "GATE: Change ="),
    "code kept as a string": ("        return x", "        'old code'\n        return x"),
    "a new block": ("class Unused", "class New(nn.Identity): pass\nNEW = Change(lateral=New)\nclass Unused"),
    "a new row": ("Other: [other]", "Other: [other], Third: [p2]"),
    "notes in the folder": ("99", "100"),
}


@pytest.fixture
def paper(tmp_path, monkeypatch):
    """Writes the files, and gives the row's blueprint and what its block makes of ones."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "lib")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # whose times count in whole seconds

    def write(files, edit=("", "")):
        for name, text in files.items():
            path = (tmp_path / "papers" / "own" / name).resolve()
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(dedent(text).replace(*edit))
        sys.modules.pop("outside", None)
        blueprint = blueprint_of("own:Gate", Library.open(tmp_path))
        assert blueprint.training_code  # before the block runs, as in a study
        return blueprint, blueprint.design.lateral(1)(torch.ones(1)).item()

    yield write
    sys.modules.pop("outside", None)


@pytest.mark.parametrize("kind", EDITS)
def test_an_edit_that_changes_the_output_changes_the_key(paper, kind):
    files, edit = EDITS[kind]
    before, output = paper(files)
    changes = before.paper_changes
    assert before.trained_code.sources.are_unchanged()
    after, other_output = paper(files, edit)
    assert output != other_output
    assert before.training_code != after.training_code
    assert not before.trained_code.sources.are_unchanged() or changes != after.paper_changes
    assert paper(files)[0].training_code == before.training_code


@pytest.mark.parametrize("kind", HARMLESS)
def test_a_harmless_edit_keeps_the_key(paper, kind):
    files = helped("f()", top="from .helpers import f")[0] | {"README.md": "99", "notes.txt": "99"}
    assert any(HARMLESS[kind][0] in text for text in files.values())
    before, after = paper(files)[0], paper(files, HARMLESS[kind])[0]
    assert before.training_code == after.training_code
    assert before.trained_code.sources.are_unchanged()


def test_a_key_describes_the_loaded_code_while_its_file_is_edited(paper, tmp_path):
    before = paper(EDITS["a literal"][0])[0]
    blocks = tmp_path / "papers/own/blocks.py"
    blocks.write_text(blocks.read_text().replace("2", "3"))
    assert Blueprint.named("own:Gate", before.registry).training_code == before.training_code
    assert not before.trained_code.sources.are_unchanged()


def test_a_run_is_refused_if_a_late_helper_was_edited_after_it_was_planned(paper, make_job, tmp_path):
    files = EDITS["a helper imported in a function"][0]
    paper(files)
    del sys.modules[f"{Library.open(tmp_path).package}.own.helpers"]  # as before the block has first run
    job = make_job("own:Gate")
    assert job.key
    (tmp_path / "papers/own/helpers.py").write_text(HELPER.replace("2", "3"))
    with pytest.raises(bench.InputError, match="changed after this run was planned"):
        job.run(torch.device("cpu"), "")


@pytest.mark.parametrize(
    "patch", ["nn.SiLU.unused = 1", "from bench.models import blocks\nsetattr(blocks, 'unused', 1)"]
)
def test_a_paper_that_patches_what_all_rows_share_is_refused(paper, monkeypatch, patch):
    for owner in (torch.nn.SiLU, blocks):
        monkeypatch.setattr(owner, "unused", 0, raising=False)
    with pytest.raises(bench.InputError, match=r"blocks.py, line \d+: this alters .* for every row"):
        paper(case("1", top=patch)[0])


def test_rows_differ_and_equal_models_do_not():
    def key(name, *scale):
        return blueprint_of(name, Library.installed(), *scale).training_code

    assert len({key(f"fmcm-yolo:{row}") for row in "ABCDEFGHIJ"}) == 10
    assert key("fmcm-yolo:A", 0.25, 0.33) == key("yolov5n+ciou")


def test_a_key_reaches_benchs_own_loss_and_not_its_nms():
    sources = blueprint_of("yolov5n", Library.installed()).trained_code.sources
    reach = Reach(sources.roots, tuple(sources.without_methods), lambda _, file: file.read_bytes())
    reached = {name for module in reach.modules.values() for each in module.reached for name in each.binds}
    assert {"YoloLoss", "by_anchor_ratio", "ciou", "Conv", "SPPF", "fit"} <= reached
    assert not {"suppress", "siou", "Focus", "rfla", "BiFpn"} & reached


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [("yolov5n", b"* self.width / 8", b"* self.width / 4"), ("yolov8n", b"32 * 2**", b"16 * 2**")],
)
def test_the_methods_of_a_design_are_in_the_key(name, old, new, monkeypatch):
    before = blueprint_of(name, Library.installed())
    keys = before.training_code, before.prediction_code
    monkeypatch.setattr("bench.models.fingerprint._as_loaded", lambda _, file: file.read_bytes().replace(old, new))
    after = blueprint_of(name, Library.installed())
    assert after.training_code != keys[0] and after.prediction_code != keys[1]
