"""Tests on a null GPU of 24 GiB, where every value is zero. They show crashes, memory and launches.

NULL_GIB=24 python tests/null_gpu/run.py -m pytest -n0 tests/null_gpu/cases.py -k "not without_a_compiler"
"""

import ctypes
import random
import re
from contextlib import contextmanager

import pytest
import torch
from sitecustomize import counter
from torch import nn
from torchvision.ops import generalized_box_iou

import bench
from bench.data.pixels.cache import PixelCache
from bench.papers.library import Library
from bench.training import loop, memory
from bench.training.batches import Batches
from bench.training.devices import choose_device
from bench.training.speedups import compiled

GPU, GIB = choose_device("cuda"), 2**30
FAMILIES = [*Library.installed().papers, "yolov3+decoupled-head+rfla", "yolov5n+bifpn+nwd"]
FAMILIES += ["yolo11n", "faster-rcnn", "rt-detr", "own.yaml"]
MODEL_FILE = """
backbone: [[-1, 1, Conv, [64, 3, 4]], [-1, 1, C2f, [64]], [-1, 1, Conv, [64, 3, 2]]]
head: [[-1, 1, nn.Upsample, [None, 2, nearest]], [[-1, 1], 1, Concat, [1]], [[4, 2], 1, Detect, [nc]]]
"""


@pytest.fixture(autouse=True)
def whole_card():
    counter("taken").value = counter("lagging").value = 0
    memory.release(GPU)


def leave(gib):
    """Of the card, as if it were smaller."""
    counter("taken").value = 24 * GIB - counter("used").value - int(gib * GIB)


@contextmanager
def counting(name):
    growth, before = [], counter(name).value
    yield growth
    growth.append(counter(name).value - before)


def used_by(job):
    return job.run(GPU, "Row").record["environment"]["speedups"]


@pytest.mark.parametrize("name", FAMILIES)
def test_every_family_trains_validates_resumes_and_predicts(name, make_job, scenes, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.yaml").write_text(MODEL_FILE)
    if name == "rt-detr":  # its own GIoU asks the card whether the boxes are sound, and this card always says no
        monkeypatch.setattr("transformers.loss.loss_rt_detr.generalized_box_iou", generalized_box_iou)
    job, train_epoch = (
        make_job(name, width=0.125, epochs=3, rotate=20, mixup=0.5, copy_paste=0.5),
        loop.Trainer.train_epoch,
    )
    with monkeypatch.context() as stopping, pytest.raises(ZeroDivisionError):
        stopping.setattr(loop.Trainer, "train_epoch", lambda self, n, _: 1 / 0 if n else train_epoch(self, n))
        job.run(GPU, "Row")
    with counting("replays") as replays:
        used = used_by(job)
    run, is_static = job.finished(), name not in ("faster-rcnn", "rt-detr")
    assert "going on after epoch 1" in (run.folder / "log.txt").read_text() and len(run.record["history"]) == 3
    assert (used["given_up"], used["resident"], used["replayed"], replays[0] > 0) == ({}, True, is_static, is_static)
    assert used["kernels"] == (torch.cuda.get_device_capability()[0] >= 8)
    assert used["dtype"] == ("torch.bfloat16" if torch.cuda.get_device_capability()[0] >= 8 else "torch.float16")
    assert len(bench.predict(run, scenes / "JPEGImages", device="cuda").images) == 22


@pytest.mark.parametrize(("name", "optimiser"), [("yolov5s", "sgd"), ("fmcm-yolo", "adam")])
def test_a_replayed_step_makes_few_launches(make_job, name, optimiser):
    """At full width, with its augmentation and an update."""
    job = make_job(name, width=None, depth=None, batch=6, nominal_batch=6, optimiser=optimiser, auto_anchor=False)
    trainer, seen = job.trainer(GPU)[0], []
    for _ in range(2):
        trainer.train_epoch(0)
    trainer.train_epoch(0, lambda: seen.append(counter("launches").value))
    assert 0 < seen[2] - seen[1] <= 50


def test_streaming_has_a_stream_of_its_own_and_bounded_buffers(make_job):
    batches = make_job(size=512, batch=2).trainer(GPU)[0].batches
    counter("lagging").value = 1
    list(batches.epoch(0))
    with counting("pinned") as pinned, counting("uploaded") as uploaded, counting("uploaded_in_line") as in_line:
        for epoch in range(5):
            list(batches.epoch(epoch))
    whole_tiles = 5 * 18 * 4 * 3 * 512**2
    assert pinned[0] < 2**16 and in_line[0] < 0.01 * uploaded[0] and uploaded[0] < 0.6 * whole_tiles


def test_images_stay_on_the_host_if_they_would_not_fit_beside_the_peak(make_job, monkeypatch):
    """They would fit into what is free between two epochs."""
    monkeypatch.setattr(PixelCache, "nbytes", int(1.5 * GIB))
    leave(3)
    used = used_by(make_job("yolov5s", width=None, depth=None, size=640, batch=9, epochs=3, auto_anchor=False))
    assert (used["resident"], used["replayed"], used["given_up"]) == (False, True, {})


def test_images_leave_the_gpu_again_if_memory_runs_out(make_job, monkeypatch):
    keep_on_device = Batches.keep_on_device

    def and_fill_the_card(self):
        keep_on_device(self)
        torch.cuda.empty_cache()
        self.ballast = torch.empty(torch.cuda.mem_get_info()[0] - 2**22, dtype=torch.uint8, device=GPU)

    monkeypatch.setattr(Batches, "keep_on_device", and_fill_the_card)
    used = used_by(make_job(epochs=3, size=256))
    assert (used["resident"], used["replayed"], used["given_up"]) == (False, True, {"resident": "out of memory"})


def test_validation_and_prediction_take_as_many_images_as_fit(make_job, with_block, scenes):
    batches = []

    class Hungry(nn.Identity):
        def forward(self, x):
            torch.empty(len(x), GIB, dtype=torch.uint8, device=x.device)
            batches.extend([] if self.training else [len(x)])
            return x

    with_block(Hungry)
    leave(3.5)
    job = make_job(batch=1)
    assert not used_by(job)["given_up"] and batches == [2, 2]
    batches.clear()
    bench.predict(job.finished(), scenes / "JPEGImages", device="cuda")
    assert batches == [2] * 11


def test_a_batch_that_does_not_fit_is_answered_with_one_that_does(make_job, capsys):
    settings = {"width": None, "depth": None, "size": 640, "epochs": 2, "auto_anchor": False}
    leave(2)
    with pytest.raises(bench.TrainingError, match=r"A batch of 18 at size 640 does not fit.*batch=\d+ fits") as caught:
        used_by(make_job("yolov5s", batch=18, **settings))
    assert "epoch 1" not in capsys.readouterr().err
    fitting = int(re.search(r"batch=(\d+)", str(caught.value))[1])
    assert fitting > 4 and make_job("yolov5s", batch=fitting, **settings).run(GPU, "").is_finished


class Counting(nn.Identity):
    steps = 0

    def forward(self, x):
        self.steps += self.training
        return x


def calling(function):
    class Block(nn.Identity):
        def forward(self, x):
            function(x)
            return x

    return Block


@pytest.mark.parametrize(
    ("block", "reason"),
    [
        (Counting, "steps in Python"),
        (calling(lambda x: random.random() < 0.1), "random numbers"),
        (calling(lambda x: torch.rand(1) < 0.1), "random numbers"),
        (calling(lambda x: x.max().item()), "waits for the GPU"),
        (calling(lambda x: x + torch.tensor([1.0], device=x.device)), "waits for the GPU"),
        # torch does not see this wait, so CUDA itself refuses the capture.
        (calling(lambda x: ctypes.CDLL(None).cudaDeviceSynchronize()), "captur"),
    ],
)
def test_a_block_that_cannot_be_captured_trains_without_graphs(make_job, with_block, block, reason, monkeypatch):
    if reason != "captur":  # compiling would fail for the same reason, and is not tried however long the run
        monkeypatch.setattr(compiled, "COMPILE_SECONDS", 0)
    with_block(lambda channels: nn.Sequential(block(channels), nn.Dropout(0.1)))
    given_up = used_by(make_job(epochs=2))["given_up"]
    assert list(given_up) == ["replayed"] and reason in given_up["replayed"]


def test_a_block_that_draws_on_the_gpu_keeps_its_graphs(make_job, with_block):
    with_block(lambda _: nn.Dropout(0.1))
    used = used_by(make_job(epochs=2))
    assert (used["replayed"], used["given_up"]) == (True, {})


def test_an_operation_without_reduced_precision_runs_in_float32_inside_the_graph(make_job, with_block):
    with_block(calling(lambda x: torch.view_as_complex(x.reshape(-1, 2))))
    used = used_by(make_job(epochs=2))
    assert (used["in_float32"], used["replayed"], used["given_up"]) == (["view_as_complex"], True, {})


def test_a_long_run_without_a_compiler_keeps_its_graphs(make_job, monkeypatch, tmp_path):
    """It needs a process of its own: once Triton has built its launcher, it asks for no compiler again."""
    monkeypatch.setattr(compiled, "COMPILE_SECONDS", 0)
    monkeypatch.setenv("CC", str(tmp_path / "no-gcc"))
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "triton"))
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "inductor"))
    monkeypatch.setenv("TORCHINDUCTOR_COMPILE_THREADS", "1")
    used = used_by(make_job(epochs=3))
    assert (list(used["given_up"]), used["replayed"], used["channels_last"]) == (["kernels", "compiled"], True, True)
    assert "no-gcc" in used["given_up"]["compiled"]
