"""Models by name. A name is a baseline, a paper or a paper's row, followed by any changes: `yolov5s+p2+casa`.

Names map to import paths, which load on use, so listing models needs no torch.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from bench import papers
from bench.errors import InputError, unknown


class Baseline(NamedTuple):
    design: str
    recipe: dict[str, Any]  # where its own code does not train as YOLOv5 v7.0 does


_YOLO = "bench.models.yolo_design"
_UNCLIPPED = {"clip_norm": 1_000_000}
_FROM_IMAGENET = {"momentum": 0.9, "warmup_bias_lr": 0, "warmup_epochs": 0, "warmup_batches": 500}
BASELINES = {
    **{name: Baseline(f"{_YOLO}:{name.upper()}", {}) for name in ("yolov5n", "yolov5s", "yolov5m")},
    "yolov5m-v5.0": Baseline(
        f"{_YOLO}:YOLOV5M_V5", {"schedule": "cosine", "final_lr_factor": 0.2, "warmup_batches": 1000} | _UNCLIPPED
    ),
    "yolov3": Baseline("bench.models.yolo.v3:YOLOV3", {}),
    "ssd": Baseline(
        "bench.models.ssd:SSD", _FROM_IMAGENET | {"weights": "hf:timm/vgg16.tv_in1k", "lr": 0.001, "nominal_batch": 32}
    ),
    "faster-rcnn": Baseline(
        "bench.models.faster_rcnn:FASTER_RCNN",
        _FROM_IMAGENET
        | {"weights": "hf:timm/resnet50.tv_in1k", "lr": 0.02, "weight_decay": 0.0001, "nominal_batch": 16},
    ),
}
_LOSSES = ("iou", "giou", "diou", "ciou", "eiou", "siou", "mpdiou")
_NMS = ("diou-nms",)
_PLAIN = ("p2", "cbam", "decoupled-head", *_LOSSES, *_NMS)
_CHANGES = {name: f"{_YOLO}:{name.upper().replace('-', '_')}" for name in _PLAIN}
_CHANGES |= {name: f"{_YOLO}:{name}" for name in ("bifpn", "nwd", "rfla")}  # functions of their options


def baselines() -> dict[str, Baseline]:
    """A paper's own carry its name, as its changes do."""
    own = {
        f"{name}.{base}": Baseline(path, {})
        for name, paper in papers.installed().items()
        for base, path in paper["bases"].items()
    }
    return BASELINES | own


def changes() -> dict[str, str]:
    """The import path of every change. A paper's own changes carry its name: `fmcm-yolo.casa`."""
    own = {
        f"{name}.{change}": path
        for name, paper in papers.installed().items()
        for change, path in paper["changes"].items()
    }
    return _CHANGES | own


def models() -> dict[str, list[str]]:
    """Every named model, as its baseline followed by its changes."""
    named = {name: [name] for name in baselines()} | {f"yolov5{size}-p2": [f"yolov5{size}", "p2"] for size in "nsm"}
    for name, paper in papers.installed().items():
        rows = {label: row.model.split("+") for label, row in paper["rows"].items() if row.model and not row.of}
        named[name] = rows[paper["full_model"]]
        named |= {f"{name}:{label}": parts for label, parts in rows.items()}
    return named


def spell_out(name: str) -> str:
    """The one full spelling of a model's name: its baseline, then its changes in alphabetical order."""
    model, *extra = name.split("+")
    known = models()
    if model not in known:
        raise unknown("model", model, known)
    base, *own = known[model]
    return "+".join([base, *sorted({_full_name(change) for change in own + extra})])


def baseline_of(name: str) -> str:
    return spell_out(name).split("+")[0]


def as_trained(spelled: str) -> str:
    """Without the changes that act on prediction alone."""
    return "+".join(part for part in spelled.split("+") if part not in _NMS)


def paper_changes(spelled: str) -> list[str]:
    """The import paths of those parts of a model's full name that are not bench's own."""
    known = changes() | {name: base.design for name, base in baselines().items()}
    return [known[name] for name in spelled.split("+") if "." in name and name in known]


def option_key(key: str) -> str:
    """With its change's full name, as in `my-paper.gate.reduction`."""
    change, _, option = key.rpartition(".")
    return f"{_full_name(change)}.{option}"


def options_for(names: Iterable[str], settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the settings that are options. Each must be of a change that one of the models has."""
    options = {option_key(key): value for key, value in settings.items() if "." in key}
    present = {part for name in names for part in spell_out(name).split("+")}
    for key in options:
        if (change := key.rpartition(".")[0]) not in present:
            raise InputError(f"{key} would have no effect, since no model here has the change {change!r}.")
    return options


def stated_options(name: str) -> dict[str, Any]:
    """Those that a paper's recipe gives to the model of this name."""
    paper_name, _, row = name.split("+")[0].partition(":")
    paper = papers.installed().get(paper_name)
    if paper is None or (row and row not in paper["rows"]):
        return {}
    recipe = paper["recipe"] | paper["rows"][row or paper["full_model"]].recipe
    return {option_key(key): entry["value"] for key, entry in recipe.items() if "." in key}


def _full_name(change: str) -> str:
    known = changes()
    matches = [change] if change in known else [name for name in known if name.endswith(f".{change}")]
    if not matches:
        raise unknown("change", change, known)
    if len(matches) > 1:
        raise InputError(f"Several papers have a change named {change!r}. Say which: {', '.join(matches)}.")
    return matches[0]
