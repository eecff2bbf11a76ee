import os
from pathlib import Path

import pytest
from hypothesis import settings

from bench.data import synthetic
from bench.data.loading import load_for_training
from bench.papers.library import Library
from bench.training.recipe import Recipe
from bench.workspace import Workspace

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
os.environ |= {"DVC_NO_ANALYTICS": "1", "no_proxy": "127.0.0.1"}
if "PYTEST_XDIST_WORKER" in os.environ:  # the workers already fill the cores
    os.environ.setdefault("OMP_NUM_THREADS", "1")
IS_INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"


def pytest_runtest_setup(item):
    if item.get_closest_marker("triton") and IS_INTERPRETED:
        return
    if item.get_closest_marker("gpu") and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def triton_device():
    return "cpu" if IS_INTERPRETED else "cuda"


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("BENCH_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("needs the real datasets; see docs/development.md")
    return folder


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """A VOC folder of 18 training and 4 validation frames."""
    folder = tmp_path_factory.mktemp("data") / "scenes"
    synthetic.write(synthetic.Preset(64, 22, 1, (9, 12), density=40, clutter=0), folder)
    lists = folder / "ImageSets" / "Main"
    (lists / "train.txt").write_text((lists / "train.txt").read_text() + (lists / "val.txt").read_text())
    (lists / "test.txt").replace(lists / "val.txt")
    return folder


@pytest.fixture(scope="session")
def tiny():
    """Settings under which a run takes a second."""
    return {"width": 0.03, "depth": 0.1, "size": 64, "batch": 4, "epochs": 1, "max_detections": 20}


@pytest.fixture
def make_job(scenes, tiny, tmp_path):
    from bench.training.job import Job

    def make(model="yolov5n", seed=0, data=scenes, folder="work", **values):
        recipe = Recipe().with_values(tiny | values)
        library = Library.knowing(model)
        return Job(model, load_for_training(data), recipe, seed, Workspace(tmp_path / folder), library)

    return make


@pytest.fixture
def with_block(monkeypatch):
    """Puts a user's block, made from its channels, on top of the backbone of every YOLO that is built from now on."""
    from bench.models.yolo.backbone import TOP, Backbone

    build = Backbone.__init__

    def add(block):
        def build_with_block(self, design):
            build(self, design)
            self.top.extra = block(self.channels[TOP])
            self.top.register_forward_hook(lambda top, inputs, output: top.extra(output))

        monkeypatch.setattr(Backbone, "__init__", build_with_block)

    return add
