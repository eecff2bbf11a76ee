"""Reads the weights out of a checkpoint of YOLOv5 or ultralytics. None of the code that it refers to is run."""

import pickle
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from bench.errors import InputError

_C3 = {"cv1": "enter", "cv2": "bypass", "cv3": "merge", "m": "units"}
_C2 = {"cv1": "enter", "cv2": "merge", "m": "units"}
# Our names for the parts of each of their classes.
PARTS = {
    **{kind: {"bn": "norm"} for kind in ("Conv", "DWConv")},
    **dict.fromkeys(("C3", "C3k"), _C3),
    **dict.fromkeys(("C2", "C2f", "C3k2", "C2PSA"), _C2),
    **{kind: {"cv1": "reduce", "cv2": "merge"} for kind in ("SPP", "SPPF")},
    "Bottleneck": {"cv1": "pointwise", "cv2": "spatial"},
    "Bottleneck3x3": {"cv1": "first", "cv2": "second"},
    "PSABlock": {"attn": "attention", "ffn": "feed_forward"},
    "Attention": {"proj": "project", "pe": "position"},
}
HEAD_PARTS = {"m": "outputs", "cv2": "box", "cv3": "classes"}
LAYERS = "backbone.layers"  # of a model that is built from a file

# The kinds of a named model's layers in order: the backbone, then the neck's steps down and up.
YOLOV5_LAYOUT = re.compile(
    r"(?:Conv|Focus)(?: Conv C3){3} Conv (?P<top>C3 SPPF?|SPPF? C3)"
    r"(?P<down>(?: Conv Upsample Concat C3)+)(?P<up>(?: Conv Concat C3)+) Detect"
)
V8_LAYOUT = re.compile(
    r"Conv(?: Conv (?:C2f|C3k2)){4} SPPF(?P<attention> C2PSA)?"
    r"(?P<down>(?: Upsample Concat (?:C2f|C3k2))+)(?P<up>(?: Conv Concat (?:C2f|C3k2))+) Detect"
)


class Checkpoint(NamedTuple):
    tensors: dict[str, Tensor]  # under the names that they have in a model that is built from a file
    kinds: list[str]  # the class of each layer
    their_names: dict[str, str]  # of the tensors before the head: the same, but with the parts named as in the file


class Inert:
    """Stands in for every class and function that the file names. It only holds what it is given."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.state = state if isinstance(state, dict) else {}


def read(path: Path) -> Checkpoint:
    layers = list(_children(_children(_model(path)).get("model")).values())
    if not layers:
        raise InputError(f"{path}: it holds no model of YOLOv5 or ultralytics.")
    *body, head = layers
    if type(layers[0]).__name__ == "Conv" and "bn" not in _children(layers[0]):
        raise InputError(f"{path}: its BatchNorm is fused into the convolutions. Give the file that training saved.")

    tensors: dict[str, Tensor] = {}
    their_names = {}
    for index, layer in enumerate(body):
        for ours, theirs, tensor in _tensors(layer, _parts_of(layer)):
            tensors[f"{LAYERS}.{index}.{ours}"] = tensor
            their_names[f"{LAYERS}.{index}.{ours}"] = f"{LAYERS}.{index}.{theirs}"
    tensors |= {f"head.{ours}": tensor for ours, _, tensor in _tensors(head, HEAD_PARTS)}
    if "head.dfl.conv.weight" in tensors:
        tensors["head.bins"] = tensors.pop("head.dfl.conv.weight").flatten()
    return Checkpoint(tensors, [type(layer).__name__ for layer in layers], their_names)


def for_model_file(checkpoint: Checkpoint) -> dict[str, Tensor]:
    """Its tensors under their names too, which a module from a fork keeps, with the fork's `Conv` or with ours."""
    tensors = {}
    for ours, theirs in checkpoint.their_names.items():
        for name in (theirs, theirs.replace(".bn.", ".norm.")):
            tensors[name] = checkpoint.tensors[ours]
    return tensors | checkpoint.tensors


def for_named_model(checkpoint: Checkpoint, source: object) -> dict[str, Tensor]:
    """Its tensors under the names of a backbone's stages and a neck's steps."""
    places = _places(" ".join(checkpoint.kinds))
    if places is None:
        raise InputError(
            f"{source}: its layers are not those of YOLOv5 v4.0 to v7.0, YOLOv8 or YOLO11, with heads from P2 or P3 "
            "to P5. Give its model file as the model."
        )

    def renamed(name: str) -> str:
        return re.sub(rf"^{LAYERS}\.(\d+)", lambda layer: places[int(layer[1])], name)

    return {renamed(name): tensor for name, tensor in checkpoint.tensors.items()}


def _places(kinds: str) -> list[str] | None:
    """Where each layer before the head lies in a named model. One without tensors has no name there."""
    places = ["backbone.stem", *(f"backbone.stages.{stage}.{part}" for stage in range(4) for part in (0, 1))]
    if layout := YOLOV5_LAYOUT.fullmatch(kinds):
        places.append("backbone.top" if layout["top"].startswith("C3") else "backbone.stages.3.2")
        step_down = ["reduce", "", "", "block"]
    elif layout := V8_LAYOUT.fullmatch(kinds):
        places += ["backbone.top", "backbone.attention"] if layout["attention"] else ["backbone.top"]
        step_down = ["", "", "block"]
    else:
        return None
    for step in range(layout["down"].count("Concat")):
        places += [f"neck.top_down.{step}.{part}" for part in step_down]
    for step in range(layout["up"].count("Concat")):
        places += [f"neck.bottom_up.{step}.{part}" for part in ("downsample", "", "block")]
    return places


def _model(path: Path) -> Any:
    if not zipfile.is_zipfile(path):
        raise InputError(f"{path}: not a PyTorch checkpoint, or one that was cut short.")
    try:
        named = torch.serialization.get_unsafe_globals_in_checkpoint(path)
        stand_ins = [(type(name.rpartition(".")[2], (Inert,), {}), name) for name in named]
        with torch.serialization.safe_globals(list(stand_ins)):
            content = torch.load(path, "cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, ValueError, EOFError):
        raise InputError(f"{path}: not readable as a checkpoint without running code from it.") from None
    return content.get("ema") or content.get("model") if isinstance(content, dict) else content


def _children(module: Any) -> dict[str, Any]:
    return getattr(module, "state", {}).get("_modules", {})


def _parts_of(module: Any) -> dict[str, str]:
    """A fork's class that only shares its name with one of theirs keeps the names of its parts."""
    kind, children = type(module).__name__, _children(module)
    if kind == "Bottleneck" and _kernel_of(children.get("cv1")) == (3, 3):
        kind = "Bottleneck3x3"
    parts = PARTS.get(kind, {})
    return parts if parts.keys() <= children.keys() else {}


def _kernel_of(block: Any) -> Any:
    return getattr(_children(block).get("conv"), "state", {}).get("kernel_size")


def _tensors(module: Any, parts: dict[str, str]) -> Iterator[tuple[str, str, Tensor]]:
    """Each with our name and theirs. Anchors are left out, as when YOLOv5 itself starts a new model from a file."""
    for kind in ("_parameters", "_buffers"):
        for key, tensor in getattr(module, "state", {}).get(kind, {}).items():
            if isinstance(tensor, Tensor) and not key.startswith("anchor"):
                yield key, key, tensor.detach()
    for key, child in _children(module).items():
        for ours, theirs, tensor in _tensors(child, _parts_of(child)):
            yield f"{parts.get(key, key)}.{ours}", f"{key}.{theirs}", tensor
