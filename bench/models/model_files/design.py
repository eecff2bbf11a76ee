"""A model file as a design. Its layers are the file's own, and its head and loss are slots like any YOLO's."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import nn

from bench.errors import InputError, unknown
from bench.models import box_losses
from bench.models.blocks import Conv
from bench.models.design import Change, Design, Refine
from bench.models.detector import Detector
from bench.models.model_files.arguments import ANCHORS, CLASSES
from bench.models.model_files.modules import Rule, activation_module, built_in_rules, torch_rule
from bench.models.model_files.network import Layers, blamed_on, made
from bench.models.model_files.reading import Architecture, ModelFile
from bench.models.nms import Overlap, pairwise_iou
from bench.models.settings import LossSettings
from bench.models.yolo.assigners import Assigner, by_anchor_ratio
from bench.models.yolo.dfl_head import DflHead, SeparableDflHead
from bench.models.yolo.heads import YoloHead
from bench.models.yolo.model import AnchorFreeYolo, Yolo
from bench.models.yolo.task_aligned import task_aligned
from bench.models.yolo_design import YoloDesign

DETECT = "Detect"
OPEN_SLOTS = ("head", "before_head", "assigner", "box_loss", "objectness_quality", "nms_overlap", "augment")


@dataclass(frozen=True)
class FileDesign(Design):
    architecture: Architecture
    rules: dict[str, Rule]  # for each module that it names, except the usual head
    head: Callable[[Sequence[int], Sequence[int], int], Any]
    assigner: Assigner
    before_head: Refine = nn.Identity
    box_loss: box_losses.BoxLoss = box_losses.ciou
    objectness_quality: box_losses.BoxLoss | None = None
    nms_overlap: Overlap = pairwise_iou

    @property
    def detector(self) -> str:
        return "bench.models.model_files.design:build_detector"

    def with_changes(self, changes: Mapping[str, Change]) -> Self:
        for name, change in changes.items():
            if closed := [slot for slot in change.slots if slot not in OPEN_SLOTS]:
                raise InputError(
                    f"The change {name!r} does not fit a model file, which states its own layers and has no slot "
                    f"{closed[0]!r}. Write it into the file. A change may fill {', '.join(OPEN_SLOTS)}."
                )
        return super().with_changes(changes)

    def scaled_width(self, channels: int, classes: int) -> int:
        if channels == self.architecture.anchors_per_level * (5 + classes):  # YOLOv5 takes it for a head's output
            return channels
        return 8 * math.ceil(min(channels, self.architecture.max_width) * self.width / 8)

    def scaled_repeats(self, repeats: int) -> int:
        return max(1, round(repeats * self.depth)) if repeats > 1 else 1


def design_of(file: ModelFile, own_rules: Mapping[str, Rule]) -> FileDesign:
    """`own_rules` are those of the file's paper. They take the place of any others of the same names."""
    architecture = file.architecture
    *body, head = architecture.layers
    known = built_in_rules(architecture) | dict(own_rules)
    rules = {}
    for index, layer in enumerate(body):
        rule = known.get(layer.module) or torch_rule(layer.module)
        if rule is None:
            raise _unknown_module(file, index, list(known), "[inputs, outputs]")
        rules[layer.module] = rule

    if head.module in own_rules:
        rules[head.module] = own_rules[head.module]
    elif head.module != DETECT:
        raise _unknown_module(file, len(body), [DETECT, *own_rules], "[inputs, strides, classes]")
    elif len(head.arguments) != (1 if architecture.anchors is None else 2):
        raise InputError(f"{file.place(len(body))}: {DETECT} takes [nc] or, in YOLOv5's files, [nc, anchors].")

    if architecture.activation:
        try:
            activation_module(architecture.activation)
        except InputError as error:
            raise InputError(f"{file.place('activation')}: {error}") from None

    scale = architecture.depth, architecture.width
    if architecture.anchors is not None:
        return FileDesign(*scale, architecture, rules, YoloHead, by_anchor_ratio)
    return FileDesign(
        *scale, architecture, rules, SeparableDflHead if architecture.is_yolo11 else DflHead, task_aligned
    )


def _unknown_module(file: ModelFile, index: int, known: list[str], takes: str) -> InputError:
    name = file.architecture.layers[index].module
    if name == DETECT:
        return InputError(f"{file.place(index)}: {DETECT} must be the last layer.")
    kind = "head" if DETECT in known else "module"
    where = (
        "its paper's folder" if file.source.paper else "a paper's folder ('bench new NAME' makes one), with this file"
    )
    return InputError(
        f"{file.place(index)}: {unknown(kind, name, known)}\n"
        f"To supply it, put its class into blocks.py in {where}, and add to that paper.yaml:\n"
        f"  modules:\n    {name}: {{code: .blocks:{name}, takes: {takes}}}\n"
        "'takes' lists what it is given before the file's arguments. See docs/model-files.md."
    )


class NoNeck(nn.Identity):
    """A file's layers include its neck."""

    def __init__(self, design: YoloDesign, channels: Any, strides: Any) -> None:
        super().__init__()
        self.channels = channels
        self.strides = strides


def build_detector(design: FileDesign, classes: int, loss: LossSettings, size: int) -> Detector:
    architecture = design.architecture
    has_anchors = architecture.anchors is not None
    layers = Layers(design, classes)
    index = len(architecture.layers) - 1
    with blamed_on(index, architecture.layers[index], design.rules.get(architecture.layers[index].module)):
        head = _head(design, layers, classes)
        parts = YoloDesign(
            design.depth,
            design.width,
            backbone=lambda _: layers,
            neck=NoNeck,
            before_head=design.before_head,
            head=lambda *_: head,
            assigner=design.assigner,
            box_loss=design.box_loss,
            objectness_quality=design.objectness_quality if has_anchors else None,
            nms_overlap=design.nms_overlap,
        )
        model = (Yolo if has_anchors else AnchorFreeYolo)(parts, classes, loss, size)
        if has_anchors:
            _set_anchors(head, architecture)

    # Both packages do this to the whole model, and so to a paper's own modules too.
    for module in list(model.modules()):
        if type(module) is nn.BatchNorm2d:
            module.eps, module.momentum = 0.001, 0.03
        elif architecture.activation and isinstance(module, Conv) and module.activation is nn.functional.silu:
            module.activation = activation_module(architecture.activation)
    return model


def _head(design: FileDesign, layers: Layers, classes: int) -> nn.Module:
    layer = design.architecture.layers[-1]
    rule = design.rules.get(layer.module)
    kind = rule.make if rule else design.head
    count = design.architecture.anchors_per_level
    if count and isinstance(kind, type) and issubclass(kind, YoloHead) and kind.anchors_per_level != count:
        kind = type(kind.__name__, (kind,), {"anchors_per_level": count})
    if rule is None:
        return kind(layers.channels, layers.strides, classes)

    given = {"inputs": layers.channels, "strides": layers.strides, "classes": classes}
    if not set(rule.takes) <= given.keys():
        raise InputError("A head takes only inputs, strides and classes.")
    written = [each for each in layer.arguments if each not in (CLASSES, ANCHORS)]
    head = made(layer.module, rule._replace(make=kind), given, written)
    if not isinstance(head, YoloHead | DflHead):
        raise InputError(f"The head {layer.module} must be a subclass of YoloHead or, without anchors, of DflHead.")
    return head


def _set_anchors(head: Any, architecture: Architecture) -> None:
    """Where the file gives only their count, they are always fitted to the data."""
    if head.anchors.shape[1] != architecture.anchors_per_level:
        raise InputError(
            f"This head has {head.anchors.shape[1]} anchors on a level, and the file {architecture.anchors_per_level}."
        )
    head.has_default_anchors = isinstance(architecture.anchors, list)
    if head.has_default_anchors:
        head.anchors.copy_(torch.tensor(architecture.anchors).view_as(head.anchors))
