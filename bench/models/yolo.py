"""The YOLOv5 network, built from a design. Levels are numbered 2 to 5, as in P2 to P5."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from bench.models import anchors
from bench.models.blocks import Conv
from bench.models.detector import Detector, Loss
from bench.models.nms import suppress
from bench.models.settings import LossSettings, PredictionSettings
from bench.models.yolo_design import Stage, YoloDesign
from bench.models.yolo_head import YoloHead
from bench.models.yolo_loss import YoloLoss

TOP = 5


def scaled_width(design: YoloDesign, channels: int) -> int:
    return 8 * math.ceil(channels * design.width / 8)


def scaled_repeats(design: YoloDesign, repeats: int) -> int:
    return max(1, round(repeats * design.depth))


def stages(design: YoloDesign) -> dict[int, Stage]:
    return {2: design.stage2, 3: design.stage3, 4: design.stage4, 5: design.stage5}


class Backbone(nn.Module):
    def __init__(self, design: YoloDesign) -> None:
        super().__init__()
        self.channels, self.strides = {1: scaled_width(design, 64)}, {1: 2}
        self.stem = design.stem(3, self.channels[1], self.strides[1])
        self.stages = nn.ModuleList()
        for level, stage in stages(design).items():
            width = self.channels[level] = scaled_width(design, stage.channels)
            self.strides[level] = self.strides[level - 1] * stage.stride
            entry = stage.entry(self.channels[level - 1], width, stage.stride)
            self.stages.append(nn.Sequential(entry, stage.block(width, width, scaled_repeats(design, stage.repeats))))
        self.top = design.pyramid_top(self.channels[TOP])
        if design.top_before_block:
            entry, block = self.stages[-1].children()
            self.stages[-1], self.top = nn.Sequential(entry, self.top, block), nn.Identity()

    def forward(self, images: Tensor) -> dict[int, Tensor]:
        x, maps = self.stem(images), {}
        for level, stage in enumerate(self.stages, start=2):
            x = maps[level] = stage(x)
        maps[TOP] = self.top(x)
        return maps


class TopDown(nn.Module):
    """From level + 1 to `level`: narrow the coarse map, enlarge it, and merge it with the backbone's."""

    def __init__(self, design: YoloDesign, channels: dict[int, int], level: int) -> None:
        super().__init__()
        width = channels[level]
        block = design.head_block if level == design.levels[0] else design.neck_block
        self.reduce = Conv(channels[level + 1], width)
        self.upsample = design.upsample(width, stages(design)[level + 1].stride)
        self.lateral = design.lateral(width)
        self.block = block(2 * width, width, scaled_repeats(design, 1 if level == 2 else 3))

    def forward(self, coarse: Tensor, fine: Tensor) -> tuple[Tensor, Tensor]:
        reduced = self.reduce(coarse)
        return self.block(torch.cat([self.upsample(reduced), self.lateral(fine)], dim=1)), reduced


class BottomUp(nn.Module):
    """From level − 1 to `level`: shrink the fine map, and merge it with the one narrowed on the way down."""

    def __init__(self, design: YoloDesign, channels: dict[int, int], level: int) -> None:
        super().__init__()
        width = channels[level - 1]
        self.downsample = Conv(width, width, 3, stages(design)[level].stride)
        self.refine = design.after_downsample(width)
        self.block = design.head_block(2 * width, channels[level], scaled_repeats(design, 3))

    def forward(self, fine: Tensor, reduced: Tensor) -> Tensor:
        return self.block(torch.cat([self.refine(self.downsample(fine)), reduced], dim=1))


class Neck(nn.Module):
    """Down from the top to the finest head's level, then up again through the other heads' levels."""

    def __init__(self, design: YoloDesign, channels: dict[int, int]) -> None:
        super().__init__()
        self.down_levels, self.up_levels = tuple(range(TOP - 1, design.levels[0] - 1, -1)), design.levels[1:]
        self.lateral = design.top_lateral(channels[TOP])
        self.top_down = nn.ModuleList(TopDown(design, channels, level) for level in self.down_levels)
        self.bottom_up = nn.ModuleList(BottomUp(design, channels, level) for level in self.up_levels)

    def forward(self, maps: dict[int, Tensor]) -> list[Tensor]:
        x, reduced = self.lateral(maps[TOP]), {}
        for level, step in zip(self.down_levels, self.top_down, strict=True):
            x, reduced[level + 1] = step(x, maps[level])
        outputs = [x]
        for level, step in zip(self.up_levels, self.bottom_up, strict=True):
            outputs.append(step(outputs[-1], reduced[level]))
        return outputs


class Yolo(Detector):
    neck_type: Callable[[YoloDesign, dict[int, int]], nn.Module] = Neck

    def __init__(self, design: YoloDesign, classes: int, loss: LossSettings, size: int) -> None:
        super().__init__()
        self.backbone = Backbone(design)
        channels, strides = self.backbone.channels, [self.backbone.strides[level] for level in design.levels]
        self.neck = type(self).neck_type(design, channels)
        self.head = YoloHead([channels[level] for level in design.levels], strides, classes)
        self.criterion = YoloLoss(strides, classes, design.box_loss, loss)
        self.nms_overlap = design.nms_overlap

    def forward(self, images: Tensor) -> list[Tensor]:
        return self.head(self.neck(self.backbone(images)))

    def loss(self, images: Tensor, targets: Tensor) -> Loss:
        return self.criterion(self(images), targets, self.head.anchors)

    def predict(self, images: Tensor, settings: PredictionSettings | None = None) -> Tensor:
        boxes, scores = self.head.predict(self(images))
        return suppress(boxes, scores, settings or PredictionSettings(), self.nms_overlap)

    def evidence(self, images: Tensor) -> tuple[list[Tensor], Tensor]:
        maps = self.neck(self.backbone(images))
        return maps, self.head.predict(self.head(maps))[1]

    def fit_anchors(self, sizes: np.ndarray, image: np.ndarray, rng: np.random.Generator) -> str:
        current, ratio = self.head.anchors.reshape(-1, 2).cpu().numpy(), self.criterion.settings.anchor_ratio
        chosen, outcome = anchors.choose(current, self.head.has_default_anchors, sizes, image, ratio, rng)
        self.head.anchors.copy_(torch.tensor(chosen).view_as(self.head.anchors))
        return outcome

    def compilable(self) -> list[nn.Module]:
        # Apart, so that a new capacity of targets recompiles only the loss.
        return [self, self.criterion]
