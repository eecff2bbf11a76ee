"""Trains one model from scratch with bench or with a peer, each at its fastest, behind one call."""

import os
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path

import torch
import yaml
from peers import prepare_ultralytics, prepare_yolov5

from bench.data.loading import load_for_training
from bench.training.job import Job
from bench.training.loop import Trainer
from bench.training.recipe import Recipe
from bench.training.speedups import Speedups, choose_device
from bench.workspace import Workspace


@dataclass(frozen=True)
class Task:
    data: Path  # a YOLO folder
    model: str
    size: int
    batch: int
    epochs: int
    scratch: Path
    seed: int = 0
    workers: int = os.cpu_count()  # the peers' loader processes

    def job(self, **settings):
        recipe = Recipe().with_values({"size": self.size, "batch": self.batch, "epochs": self.epochs} | settings)
        return Job(self.model, load_for_training(self.data), recipe, self.seed, Workspace(self.scratch))

    def peer_settings(self):
        config = yaml.safe_load((self.data / "data.yaml").read_text())
        self.scratch.mkdir(parents=True, exist_ok=True)
        (self.scratch / "data.yaml").write_text(
            yaml.safe_dump(config | {"path": str(self.data), "nc": len(config["names"])})
        )
        on_gpu = torch.cuda.is_available()
        return {
            **{"data": str(self.scratch / "data.yaml"), "imgsz": self.size, "epochs": self.epochs, "seed": self.seed},
            **{"device": "0" if on_gpu else "cpu", "workers": self.workers if on_gpu else 0, "cache": "ram"},
            **{"project": str(self.scratch), "name": "peer"},
        }


def ignore(event):
    """Each contender reports "train" and "trained" around an epoch, and "validate" and "validated" after it."""


def train_bench(task, report=ignore, compile_="auto", plain=False):
    def reporting(method, before, after):
        def wrapped(*arguments):
            report(before)
            outcome = method(*arguments)
            report(after)
            return outcome

        return wrapped

    Trainer.train_epoch = reporting(Trainer.train_epoch, "train", "trained")
    Trainer.validate = reporting(Trainer.validate, "validate", "validated")
    if plain:
        tuned = Speedups.tuned
        Speedups.tuned = lambda *given: replace(Speedups(given[0]), dtype=tuned(*given).dtype)
    return task.job(compile=compile_).run(choose_device(), task.model)


def train_yolov5(task, report=ignore):
    """Returns the file of its best weights."""
    prepare_yolov5()
    import yolov5.train
    from yolov5.utils.callbacks import Callbacks

    events = {"on_train_epoch_start": "train", "on_train_epoch_end": "trained"}
    events |= {"on_val_start": "validate", "on_fit_epoch_end": "validated"}
    Callbacks.run = lambda _, hook, *__, **___: hook in events and report(events[hook])
    yolov5.train.check_amp = lambda _: torch.cuda.is_available()  # its own check downloads an image
    design = str(files("yolov5") / f"models/{task.model}.yaml")
    yolov5.train.run(**task.peer_settings(), cfg=design, weights="", batch_size=task.batch, noplots=True)
    return task.scratch / "peer" / "weights" / "best.pt"


def train_ultralytics(task, report=ignore, compile_=False):
    """Its model of the same name, which is anchor-free and costs more."""
    prepare_ultralytics()
    import ultralytics.engine.trainer

    ultralytics.engine.trainer.check_amp = lambda *_: torch.cuda.is_available()  # its own check downloads a model
    model = ultralytics.YOLO(f"{task.model}.yaml")
    events = {"on_train_epoch_start": "train", "on_train_epoch_end": "trained"}
    for hook, event in (events | {"on_val_start": "validate", "on_val_end": "validated"}).items():
        model.add_callback(hook, lambda _, event=event: report(event))
    if not torch.cuda.is_available():
        torch.set_num_threads(os.cpu_count())
    settings = {"batch": task.batch, "optimizer": "SGD", "close_mosaic": 0, "deterministic": False, "compile": compile_}
    model.train(**task.peer_settings(), **settings, pretrained=False, plots=False, save=False)
