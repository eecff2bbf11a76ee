"""Reads the weights out of a checkpoint of YOLOv5's, under our names. None of the code that it refers to is run."""

import pickle
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from bench.errors import InputError

BACKBONE = ["backbone.stem", *(f"backbone.stages.{stage}.{part}" for stage in range(4) for part in (0, 1))]
PARTS = {
    "C3": {"cv1": "enter", "cv2": "bypass", "cv3": "merge", "m": "units"},
    "Bottleneck": {"cv1": "pointwise", "cv2": "spatial"},
    **{pooling: {"cv1": "reduce", "cv2": "merge"} for pooling in ("SPP", "SPPF")},
    "Conv": {"bn": "norm"},
    "Detect": {"m": "outputs"},
}
# The kinds of its layers in order: the stem, the backbone's top, then steps down and up.
LAYOUT = re.compile(
    r"(?:Conv|Focus)(?: Conv C3){3} Conv (C3 SPPF?|SPPF? C3)"
    r"((?: Conv Upsample Concat C3)+)((?: Conv Concat C3)+) Detect"
)


class Inert:
    """Stands in for every class and function that the file names. It only holds what it is given."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.state = state if isinstance(state, dict) else {}


def read(path: Path) -> dict[str, Tensor]:
    layers = list(_children(_children(_model(path)).get("model")).values())
    layout = LAYOUT.fullmatch(" ".join(type(layer).__name__ for layer in layers))
    if not layout:
        raise InputError(f"{path}: its layers are not those of YOLOv5 v4.0 to v7.0, with heads from P2 or P3 to P5.")
    top, down, up = layout.groups()
    names = [*BACKBONE, "backbone.top" if top.startswith("C3") else "backbone.stages.3.2"]
    names += [f"neck.top_down.{n}.{part}" for n in range(down.count("C3")) for part in ("reduce", "", "", "block")]
    names += [f"neck.bottom_up.{n}.{part}" for n in range(up.count("C3")) for part in ("downsample", "", "block")]
    return dict(each for name, layer in zip([*names, "head"], layers, strict=True) for each in _tensors(name, layer))


def _model(path: Path) -> Any:
    if not zipfile.is_zipfile(path):
        raise InputError(f"{path}: not a PyTorch checkpoint, or one that was cut short.")
    try:
        named = torch.serialization.get_unsafe_globals_in_checkpoint(path)
        stand_ins = [(type(name.rpartition(".")[2], (Inert,), {}), name) for name in named]
        with torch.serialization.safe_globals(list(stand_ins)):
            content = torch.load(path, "cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, ValueError, EOFError):
        raise InputError(f"{path}: not readable as a YOLOv5 checkpoint without running code from it.") from None
    return content.get("ema") or content.get("model") if isinstance(content, dict) else content


def _children(module: Any) -> dict[str, Any]:
    return getattr(module, "state", {}).get("_modules", {})


def _tensors(name: str, module: Any) -> Iterator[tuple[str, Tensor]]:
    """Its anchors are left out, as when YOLOv5 itself starts a new model from a file."""
    for kind in ("_parameters", "_buffers"):
        for key, tensor in getattr(module, "state", {}).get(kind, {}).items():
            if isinstance(tensor, Tensor) and not key.startswith("anchor"):
                yield f"{name}.{key}", tensor.detach()
    for key, child in _children(module).items():
        yield from _tensors(f"{name}.{PARTS.get(type(module).__name__, {}).get(key, key)}", child)
