import re
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

import bench
from bench.data.pixels.cache import GREY
from bench.models import nms
from bench.models.detector import Detector
from bench.models.settings import PredictionSettings
from bench.training import inference, loop, runs, weights
from bench.training.batches import Batch, Batches
from bench.training.inference import detect
from bench.training.recipe import Recipe
from bench.training.speedups import Speedups

CPU = torch.device("cpu")


@pytest.mark.parametrize(
    ("model", "optimiser", "seconds", "trained"),
    [("yolov5n", "sgd", 3600, [0, 1, 2, 1, 2, 3]), ("faster-rcnn", "adamw", 0, [0, 1, 2, 2, 3])],
)
def test_a_resumed_run_equals_one_left_alone(make_job, monkeypatch, model, optimiser, seconds, trained):
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", seconds)
    settings = {
        "model": model,
        "epochs": 4,
        "optimiser": optimiser,
        "nominal_batch": 12,
        "warmup_batches": 2,
        "warmup_epochs": 0,
    }
    straight, job = make_job(folder="straight", **settings).run(CPU, ""), make_job(**settings)
    train_epoch, epochs = loop.Trainer.train_epoch, []

    def interrupted_once(self, epoch, advance):
        epochs.append(epoch)
        if epochs == [0, 1, 2]:
            raise KeyboardInterrupt
        return train_epoch(self, epoch, advance)

    monkeypatch.setattr(loop.Trainer, "train_epoch", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        job.run(CPU, "")
    assert job.finished() is None
    resumed = job.run(CPU, "")
    job.run(CPU, "")
    assert epochs == trained
    assert (resumed.folder / runs.WEIGHTS).read_bytes() == (straight.folder / runs.WEIGHTS).read_bytes()
    assert [[each | {"seconds": 0} for each in run.record["history"]] for run in (resumed, straight)] == [
        [each | {"seconds": 0} for each in straight.record["history"]]
    ] * 2


def test_a_nan_stops_the_run_and_keeps_the_checkpoint(make_job, monkeypatch):
    job, epoch = make_job(epochs=3), Batches.epoch

    def poisoned(self, number):
        for index, batch in enumerate(epoch(self, number)):
            yield Batch(batch.images * (np.nan if (number, index) == (1, 2) else 1), batch.targets)

    monkeypatch.setattr(Batches, "epoch", poisoned)
    with pytest.raises(bench.TrainingError, match="box loss became nan at step 3 of epoch 2"):
        job.run(CPU, "")
    assert job.finished() is None
    monkeypatch.undo()
    assert len(job.run(CPU, "").record["history"]) == 3


def test_the_fittest_epoch_is_kept_and_patience_ends_the_run(make_job, monkeypatch):
    figures, seen = iter([(0.9, 0.1), (0.5, 0.3), (0.1, 0.1), (0.8, 0.2)]), []

    def validate(self, truth, cache):
        seen.append(self.optimiser.average.model.head.outputs[0].bias.clone())
        return dict(zip(("AP50", "AP"), next(figures), strict=True))

    monkeypatch.setattr(loop.Trainer, "validate", validate)
    run = make_job(epochs=9, patience=2).run(CPU, "")
    assert (run.record["best_epoch"], len(seen)) == (2, 4)
    assert [torch.equal(bench.load_model(run).head.outputs[0].bias, each) for each in seen] == [0, 1, 0, 0]


def test_what_does_and_does_not_make_another_run(make_job):
    key = make_job().key
    assert key == make_job("fmcm-yolo:A").key == make_job(confidence=0.3, nms_iou=0.4, compile="off").key
    others = [make_job(seed=1), make_job(lr=0.02), make_job("yolov5n+giou"), make_job(width=0.2), make_job(flip=0)]
    assert len({key, *(job.key for job in others)}) == 6


def test_a_recipe_key_at_its_default_is_no_part_of_a_runs_key():
    assert Recipe().with_values({"lr": 0.01, "flip": 0, "confidence": 0.5}).departures() == {"flip": 0}


def test_weights_that_do_not_fit_are_named(tmp_path):
    weights.write(tmp_path / "w.safetensors", bench.build_model("yolov5n", 2, 0.03).state_dict())
    with pytest.raises(bench.InputError, match=r"w\.safetensors does not fit.*head\.outputs\.0\.weight is \(21, "):
        weights.read_into(tmp_path / "w.safetensors", bench.build_model("yolov5n", 3, 0.03).state_dict())


@pytest.mark.parametrize(("is_square", "shape"), [(False, (384, 672)), (True, (640, 640))])
def test_detections_map_back_to_the_original_pixels(is_square, shape):
    shapes = []

    class FindsThePicture(Detector):
        loss, needs_its_square = None, is_square

        def predict(self, images, settings):
            shapes.append(tuple(images.shape[2:]))
            rows, columns = (images[0, 0] > GREY / 255 + 0.1).nonzero().T
            return torch.tensor([[[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1, 0.5, 2]]])

    picture = np.zeros((360, 640, 3), np.uint8)
    picture[30:50, 100:140] = 255
    found = detect(
        FindsThePicture(), lambda _: [picture], np.array([[1920, 1080]]), 640, PredictionSettings(), Speedups(CPU)
    )
    assert shapes == [shape]  # as YOLOv5 validates 16:9, or as SSD was trained
    assert (found.xywh.tolist(), found.label.tolist()) == ([[300, 90, 120, 60]], [2])


def test_a_gpu_takes_images_of_one_frame_together_and_frames_them_as_a_cpu_does():
    sizes = np.array([(320, 180)] * 70 + [(320, 240)] * 40)
    model = bench.build_model("yolov5n", 1, 0.03, 0.1)
    cpu, gpu = (inference._batches(model, sizes, torch.device(name)) for name in ("cpu", "cuda"))
    assert [(len(rows), frame) for rows, frame in gpu] == [(64, (352, 224)), (6, (352, 224)), (40, (352, 256))]
    assert len({tuple((row, frame) for rows, frame in each for row in rows) for each in (cpu, gpu)}) == 1


@pytest.mark.parametrize("name", ["yolov5n", "ssd"])
@pytest.mark.parametrize("others", [[(48, 64)], [(64, 64), (64, 40), (20, 64)]])
def test_an_images_detections_do_not_depend_on_the_other_images(name, others):
    torch.manual_seed(0)
    model, rng = bench.build_model(name, 2, 0.03, 0.1, size=64).eval(), np.random.default_rng(0)
    sizes = np.array([(64, 40)] * 8 + others)
    pictures = [rng.integers(256, size=(height, width, 3), dtype=np.uint8) for width, height in sizes]
    settings = PredictionSettings(confidence=1e-4, max_detections=20)
    alone, beside = (
        detect(model, lambda rows: [pictures[row] for row in rows], sizes[:count], 64, settings, Speedups(CPU))
        for count in (8, len(sizes))
    )
    assert len(alone) == 160
    np.testing.assert_allclose(beside[beside.image < 8].xywh, alone.xywh, atol=1e-3)


def test_equal_scores_are_ranked_alike_beside_any_other_image():
    torch.manual_seed(0)
    boxes, scores = torch.rand(2, 3000, 4), torch.randint(1, 9, (2, 3000, 1)) / 10
    scores[0, 400:] = 0
    alone, beside = (nms.candidates(boxes[:count], scores[:count], 0.05)[0, :400] for count in (1, 2))
    assert torch.equal(alone, beside) and (alone[:-1, 4] >= alone[1:, 4]).all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_block_that_gives_nan_only_in_eval_mode_fails_the_run(make_job, with_block, tuned_as, dtype):
    class Faulty(torch.nn.Identity):
        def forward(self, x):
            return x if self.training else x * torch.nan

    with_block(Faulty)
    tuned_as(dtype=dtype)
    with pytest.raises(bench.TrainingError, match=r"predictions are NaN.*eval mode"):
        (job := make_job()).run(CPU, "")
    assert runs.state(job.folder) == "failed"


@pytest.mark.parametrize("name", ["ssd", "faster-rcnn", "rt-detr"])
def test_no_family_takes_nan_for_an_empty_image(name):
    with pytest.raises(bench.TrainingError, match="NaN"), torch.no_grad():
        bench.build_model(name, 2, 0.03, 0.1, size=64).eval().predict(torch.full((1, 3, 64, 64), torch.nan))


def test_boxes_too_small_to_train_on_are_counted_and_refused_if_they_are_all(make_job, tmp_path, capsys):
    def data(name, sides):
        (folder := tmp_path / name).mkdir()
        for index in range(10):
            Image.new("RGB", (768, 768), (index, 0, 0)).save(folder / f"{'abcdefghij'[index]}.png")
            lines = [f"0 0.5 0.5 {side / 768} {side / 768}" for side in sides]
            (folder / f"{'abcdefghij'[index]}.txt").write_text("\n".join(lines))
        return folder

    with pytest.raises(bench.InputError, match=r"at size 96, (\d+) of \1 training boxes.*size=(384|416).*tile"):
        make_job(data=data("all", [8]), size=96).run(CPU, "")
    run = make_job(data=data("half", [8, 80]), size=96).run(CPU, "")
    lost, boxes = re.search(r"(\d+) of (\d+) training boxes", run.record["too_small"]).groups()
    assert 2 * int(lost) == int(boxes) and run.record["too_small"] in capsys.readouterr().err


def test_training_images_are_noticed_in_any_split_of_any_copy(make_job, scenes, tmp_path, capsys):
    run, copy = make_job().run(CPU, ""), shutil.copytree(scenes, tmp_path / "dealt-anew")
    train, val = (copy / "ImageSets" / "Main" / f"{split}.txt" for split in ("train", "val"))
    names = train.read_text().split()
    train.write_text("\n".join(names[3:]))
    val.write_text("\n".join([*val.read_text().split(), *names[:3]]))
    bench.evaluate(run, copy, "val", workspace=tmp_path)
    assert "trained on 3 of these 7 images" in capsys.readouterr().err


def test_a_truncated_checkpoint_is_named_with_the_remedy(make_job):
    job = make_job()
    job.folder.mkdir(parents=True)
    weights.write(checkpoint := job.folder / runs.CHECKPOINT, {"weight": torch.zeros(99)})
    checkpoint.write_bytes(checkpoint.read_bytes()[:-9])
    with pytest.raises(bench.InputError, match=rf"{runs.CHECKPOINT}: not readable.*Delete that file"):
        job.run(CPU, "")
    checkpoint.unlink()
    assert job.run(CPU, "").is_finished
