"""Models by name. A name is a baseline, a model file, a paper or a paper's row, then any changes: `yolov5s+p2+casa`.

Names map to import paths, which load on use, so listing models needs no torch.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, NamedTuple

from bench.errors import InputError, unknown
from bench.models.model_files.finder import FileFinder
from bench.models.model_files.source import SUFFIX, is_model_file


class Baseline(NamedTuple):
    design: str
    family: str  # its members share the names of their tensors, and so their starting weights
    recipe: dict[str, Any]  # where its own code does not train as YOLOv5 v7.0 does


YOLOV5 = "yolov5"
YOLOV8 = "yolov8"
YOLO11 = "yolo11"
RT_DETR = "rt-detr"
ANCHOR_FREE = (YOLOV8, YOLO11)
V8_RECIPE = {
    "optimiser": "auto",
    "warmup_batches": 0,
    "close_mosaic": 10,
    "hue_mode": "shift",
    "fitness": "map",
    "nms_iou": 0.7,
}

_YOLO = "bench.models.yolo_design"
_V8 = "bench.models.yolo.v8"
_UNCLIPPED = {"clip_norm": 1_000_000}
_FROM_IMAGENET = {"momentum": 0.9, "warmup_bias_lr": 0, "warmup_epochs": 0, "warmup_batches": 500}
_RT_DETR_RECIPE = {
    "weights": "hf:timm/resnet18d.ra2_in1k",
    "epochs": 72,
    "optimiser": "adamw",
    "lr": 0.0001,
    "backbone_lr_factor": 0.1,
    "final_lr_factor": 1,
    "momentum": 0.9,
    "weight_decay": 0.0001,
    "nominal_batch": 16,
    "clip_norm": 0.1,
    "warmup_epochs": 0,
    "warmup_batches": 0,
    "mosaic": 0,
    "fitness": "map",
}
BASELINES = {
    **{name: Baseline(f"{_YOLO}:{name.upper()}", YOLOV5, {}) for name in ("yolov5n", "yolov5s", "yolov5m", "yolov5l")},
    "yolov5m-v5.0": Baseline(
        f"{_YOLO}:YOLOV5M_V5",
        YOLOV5,
        {"schedule": "cosine", "final_lr_factor": 0.2, "warmup_batches": 1000} | _UNCLIPPED,
    ),
    **{f"yolov8{size}": Baseline(f"{_V8}:YOLOV8{size.upper()}", YOLOV8, V8_RECIPE) for size in "nsm"},
    **{f"yolo11{size}": Baseline(f"{_V8}:YOLO11{size.upper()}", YOLO11, V8_RECIPE) for size in "nsm"},
    "yolov3": Baseline("bench.models.yolo.v3:YOLOV3", "yolov3", {}),
    "ssd": Baseline(
        "bench.models.ssd:SSD",
        "ssd",
        _FROM_IMAGENET | {"weights": "hf:timm/vgg16.tv_in1k", "lr": 0.001, "nominal_batch": 32},
    ),
    "faster-rcnn": Baseline(
        "bench.models.faster_rcnn:FASTER_RCNN",
        "faster-rcnn",
        _FROM_IMAGENET
        | {"weights": "hf:timm/resnet50.tv_in1k", "lr": 0.02, "weight_decay": 0.0001, "nominal_batch": 16},
    ),
    "rt-detr": Baseline("bench.models.rt_detr:RT_DETR", RT_DETR, _RT_DETR_RECIPE),
}
# A paper's own base trains as these do if its design has their detector, and otherwise as YOLOv5 does.
_BY_DETECTOR = {
    "bench.models.yolo.model:AnchorFreeYolo": BASELINES["yolov8s"],
    "bench.models.rt_detr:RtDetr": BASELINES["rt-detr"],
}
_LOSSES = ("iou", "giou", "diou", "ciou", "eiou", "siou", "mpdiou")
_NMS = ("diou-nms",)
_PLAIN = ("p2", "cbam", "decoupled-head", *_LOSSES, *_NMS)
_CHANGES = {name: f"{_YOLO}:{name.upper().replace('-', '_')}" for name in _PLAIN}
_CHANGES |= {name: f"{_YOLO}:{name}" for name in ("bifpn", "nwd", "rfla")}  # functions of their options


@dataclass(frozen=True)
class Registry:
    baselines: Mapping[str, Baseline]
    changes: Mapping[str, str]  # the import path of each
    models: Mapping[str, list[str]]  # each as its base, followed by its changes
    files: FileFinder = field(default_factory=FileFinder)

    def spell_out(self, name: str) -> str:
        """The one full spelling of a model's name: its baseline or file, then its changes in alphabetical order."""
        base, *changes = parts_of(name)
        seen = set()
        while base not in self.baselines:
            if base not in self.models:
                if is_model_file(base):
                    break
                raise unknown("model", base, self.models)
            if base in seen:
                raise InputError(f"The model {base!r} is its own base. Name a baseline, such as yolov5s.")
            seen.add(base)
            base, *own = self.models[base]
            changes += own
        return "+".join([base, *sorted({self.full_name(change) for change in changes})])

    def file_of(self, name: str) -> str | None:
        """The name of the model file that it is built on, if any."""
        base = parts_of(self.spell_out(name))[0]
        return None if base in self.baselines else base

    def baseline_of(self, name: str) -> Baseline:
        """For a model file, one of the family whose head it has."""
        base = parts_of(self.spell_out(name))[0]
        if base in self.baselines:
            return self.baselines[base]
        architecture = self.files.read(base).architecture
        if architecture.anchors is not None:
            return BASELINES["yolov5s"]
        return BASELINES["yolo11s" if architecture.is_yolo11 else "yolov8s"]

    def trains_like(self, name: str) -> Baseline:
        """The baseline whose recipe it has. A paper's own base is imported to tell."""
        baseline = self.baseline_of(name)
        if baseline in BASELINES.values():
            return baseline
        detector = getattr(object_at(baseline.design), "detector", "")
        return _BY_DETECTOR.get(detector, baseline)

    def changes_named(self, change: str) -> list[str]:
        """A paper's change may be named without the paper."""
        if change in self.changes:
            return [change]
        return [name for name in self.changes if name.endswith(f".{change}")]

    def full_name(self, change: str) -> str:
        matches = self.changes_named(change)
        if not matches:
            raise unknown("change", change, self.changes)
        if len(matches) > 1:
            raise InputError(f"Several papers have a change named {change!r}. Say which: {', '.join(matches)}.")
        return matches[0]

    def paper_changes(self, spelled: str) -> list[str]:
        """The import paths of those parts of a model's full name that are not bench's own."""
        known = {**self.changes, **{name: base.design for name, base in self.baselines.items()}}
        return [known[name] for name in parts_of(spelled) if "." in name and name in known]

    def option_key(self, key: str) -> str:
        """With its change's full name, as in `my-paper.gate.reduction`."""
        change, _, option = key.rpartition(".")
        return f"{self.full_name(change)}.{option}"

    def with_full_keys[Value](self, settings: Mapping[str, Value]) -> dict[str, Value]:
        """Options get the keys under which a recipe holds them."""
        return {self.option_key(key) if "." in key else key: value for key, value in settings.items()}

    def options_for(self, names: Iterable[str], settings: Mapping[str, Any]) -> dict[str, Any]:
        """Those of the settings that are options. Each must be of a change that one of the models has."""
        options = {key: value for key, value in self.with_full_keys(settings).items() if "." in key}
        present = {part for name in names for part in parts_of(self.spell_out(name))}
        for key in options:
            change = key.rpartition(".")[0]
            if change not in present:
                raise InputError(f"{key} would have no effect, since no model here has the change {change!r}.")
        return options


_MODELS = {name: [name] for name in BASELINES} | {f"yolov5{size}-p2": [f"yolov5{size}", "p2"] for size in "nsm"}
BUILT_IN = Registry(BASELINES, _CHANGES, _MODELS)


def parts_of(name: str) -> list[str]:
    """A model's base, then its changes. The path of a model file may itself hold a `+`."""
    path = re.match(rf".*{SUFFIX}(?=\+|$)", name, re.DOTALL)
    if path is None:
        return name.split("+")
    return [path[0], *name[path.end() :].split("+")[1:]]


def as_trained(spelled: str) -> str:
    """Without the changes that act on prediction alone."""
    return "+".join(part for part in parts_of(spelled) if part not in _NMS)


def object_at(path: str) -> Any:
    """Imports `module:NAME`. None if it is not there."""
    module, _, attribute = path.partition(":")
    try:
        return getattr(import_module(module), attribute, None)
    except ModuleNotFoundError as error:
        if f"{module}.".startswith(f"{error.name}."):
            return None
        raise  # it is there, and imports something that is not
