"""Trains one model from scratch with bench or with a peer, each at its fastest, behind one call.

    python benchmarks/contenders.py NAME TASK_AS_JSON

As a program, its last line holds the times of the events. Each contender imports only what it needs.
"""

import contextlib
import json
import os
import sys
import time
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from importlib.resources import files
from pathlib import Path

import yaml


@dataclass(frozen=True)
class Task:
    data: str  # a YOLO folder
    model: str
    size: int
    batch: int
    epochs: int
    scratch: str
    seed: int = 0
    workers: int = os.cpu_count()  # the peers' loader processes

    def peer_settings(self):
        import torch

        config, own = yaml.safe_load(Path(self.data, "data.yaml").read_text()), Path(self.scratch, "data.yaml")
        own.parent.mkdir(parents=True, exist_ok=True)
        own.write_text(yaml.safe_dump(config | {"path": self.data, "nc": len(config["names"])}))
        on_gpu = torch.cuda.is_available()
        return {
            **{"data": str(own), "imgsz": self.size, "epochs": self.epochs, "seed": self.seed, "cache": "ram"},
            **{"device": "0" if on_gpu else "cpu", "workers": self.workers if on_gpu else 0},
            **{"project": self.scratch, "name": "peer"},
        }


def ignore(event):
    """Each contender reports "train" and "trained" around an epoch, and "validate" and "validated" after it."""


def train_bench(task, report=ignore, plain=False, **settings):
    """Through the command line. Returns the run's folder."""
    from bench.cli import main
    from bench.models.yolo.model import Yolo
    from bench.training import job
    from bench.training.loop import Trainer
    from bench.training.speedups import Speedups

    def reporting(function, before, after):
        def wrapped(*arguments, **options):
            report(before)
            outcome = function(*arguments, **options)
            report(after)
            return outcome

        return wrapped

    Trainer.train_epoch = reporting(Trainer.train_epoch, "train", "trained")
    Trainer.validate = reporting(Trainer.validate, "validate", "validated")
    Yolo.fit_anchors = reporting(Yolo.fit_anchors, "anchor", "anchored")
    job.cached = reporting(job.cached, "decode", "decoded")
    if plain:
        tuned = Speedups.tuned
        Speedups.tuned = lambda *given, **_: replace(Speedups(given[0]), dtype=tuned(*given).dtype)
    settings |= {"size": task.size, "batch": task.batch, "epochs": task.epochs}
    sys.argv[1:] = ["train", task.model, f"--data={task.data}", f"--seed={task.seed}", f"--workspace={task.scratch}"]
    sys.argv += [f"--set={key}={value}" for key, value in settings.items()]
    try:
        main()
    except SystemExit as end:
        if end.code:
            raise
    return next(Path(task.scratch, "runs").iterdir())


def train_yolov5(task, report=ignore):
    """Returns the file of its best weights."""
    import torch
    from peers import prepare_yolov5

    prepare_yolov5()
    import yolov5.train
    from yolov5.utils.callbacks import Callbacks

    events = {"on_train_epoch_start": "train", "on_train_epoch_end": "trained"}
    events |= {"on_val_start": "validate", "on_fit_epoch_end": "validated"}
    Callbacks.run = lambda _, hook, *__, **___: hook in events and report(events[hook])
    yolov5.train.check_amp = lambda _: torch.cuda.is_available()  # its own check downloads an image
    design = str(files("yolov5") / f"models/{task.model}.yaml")
    yolov5.train.run(**task.peer_settings(), cfg=design, weights="", batch_size=task.batch, noplots=True)
    return Path(task.scratch, "peer", "weights", "best.pt")


def train_ultralytics(task, report=ignore, compile_=False):
    """Returns the file of its best weights. Its YOLOv5 is anchor-free and costs more, but is the nearest to ours."""
    import torch
    from peers import prepare_ultralytics

    prepare_ultralytics()
    import ultralytics.engine.trainer

    ultralytics.engine.trainer.check_amp = lambda *_: torch.cuda.is_available()  # its own check downloads a model
    model = ultralytics.YOLO(f"{task.model}.yaml")
    events = {"on_train_epoch_start": "train", "on_train_epoch_end": "trained"}
    for hook, event in (events | {"on_val_start": "validate", "on_val_end": "validated"}).items():
        model.add_callback(hook, lambda _, event=event: report(event))
    settings = {"batch": task.batch, "deterministic": False, "compile": compile_}
    if task.model.startswith("yolov5"):  # YOLOv5's recipe. The others train by their own, on both sides.
        settings |= {"optimizer": "SGD", "close_mosaic": 0}
    if not torch.cuda.is_available():  # where it has neither mixed precision nor channels-last
        threads = torch.get_num_threads()
        model.add_callback("on_train_start", lambda _: torch.set_num_threads(threads))  # it would leave a core idle
    model.train(**task.peer_settings(), **settings, pretrained=False, plots=False)
    return Path(task.scratch, "peer", "weights", "best.pt")


CONTENDERS = {
    "bench": train_bench,
    "bench-compiled": partial(train_bench, compile="on"),
    "bench-float32": partial(train_bench, precision="full"),
    "bench-plain": partial(train_bench, plain=True),
    "yolov5": train_yolov5,
    "ultralytics": train_ultralytics,
    "ultralytics-compiled": partial(train_ultralytics, compile_=True),
}


def race(name, task):
    times = defaultdict(list)

    def report(event):
        if (cuda := sys.modules["torch"].cuda).is_initialized():
            cuda.synchronize()
            times["gpu mebibytes"] = cuda.max_memory_reserved() / 2**20
        times[event].append(time.time())

    with contextlib.redirect_stdout(sys.stderr):
        CONTENDERS[name](task, report)
    return times


if __name__ == "__main__":
    print(f"\n{json.dumps(race(sys.argv[1], Task(**json.loads(sys.argv[2]))))}")
