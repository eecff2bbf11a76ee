"""SSD's default boxes, matching and loss (Liu et al., 2016), with static shapes."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, smooth_l1_loss

from bench.models.box_losses import BoxPair
from bench.models.detector import Loss
from bench.models.nms import pairwise_iou

ASPECTS = ((2,), (2, 3), (2, 3), (2, 3), (2,), (2,))  # besides two squares, each of these upright and on its side
SCALES = (0.1, 0.2, 0.375, 0.55, 0.725, 0.9, 1.075)  # of the input: conv4_3's, then equal steps from 0.2 to 0.9
CENTRE_UNIT, SIZE_UNIT = 0.1, 0.2
TARGETS_AT_ONCE = 256

# From logits (B, N, 1 + classes) and labels (B, N), where 0 is the background.
ClassLoss = Callable[[Tensor, Tensor], Tensor]


def box_shapes(level: int, size: int) -> list[tuple[float, float]]:
    side = size * SCALES[level]
    between = size * math.sqrt(SCALES[level] * SCALES[level + 1])
    stretches = [math.sqrt(aspect) ** power for aspect in ASPECTS[level] for power in (1, -1)]
    return [(side, side), (between, between), *((side * each, side / each) for each in stretches)]


def default_boxes(outputs: Sequence[Tensor], shapes: Tensor, height: int, width: int) -> Tensor:
    """(N, 4) centres and sizes in pixels, in the order of the flattened outputs (B, H, W, box, …)."""
    boxes = []
    for output, own in zip(outputs, shapes.split([output.shape[3] for output in outputs]), strict=True):
        rows, columns = output.shape[1:3]
        y = (torch.arange(rows, device=shapes.device) + 0.5) * height / rows
        x = (torch.arange(columns, device=shapes.device) + 0.5) * width / columns
        centres = torch.stack(torch.meshgrid(x, y, indexing="xy"), dim=-1).unsqueeze(2)
        boxes.append(torch.cat(torch.broadcast_tensors(centres, own), dim=-1).flatten(0, 2))
    return torch.cat(boxes)


def encode(boxes: Tensor, defaults: Tensor) -> Tensor:
    offset = (boxes[..., :2] - defaults[:, :2]) / defaults[:, 2:]
    stretch = boxes[..., 2:] / defaults[:, 2:]
    return torch.cat([offset / CENTRE_UNIT, stretch.log() / SIZE_UNIT], dim=-1)


def decode(codes: Tensor, defaults: Tensor) -> Tensor:
    centre = defaults[:, :2] + codes[..., :2] * CENTRE_UNIT * defaults[:, 2:]
    stretch = (codes[..., 2:] * SIZE_UNIT).clamp(max=10).exp()
    return torch.cat([centre, defaults[:, 2:] * stretch], dim=-1)


def corners(boxes: Tensor) -> Tensor:
    return torch.cat([boxes[..., :2] - boxes[..., 2:] / 2, boxes[..., :2] + boxes[..., 2:] / 2], dim=-1)


def assign(targets: Tensor, defaults: Tensor, batch: int) -> Tensor:
    """(B, N): the row of each default box's target, or -1. A target takes its best box, and any over IoU 0.5."""
    # One integer holds a claim's strength and then its row, so that a maximum over an image's targets gives both.
    claims = torch.full((batch, len(defaults)), -1, device=targets.device)
    for start in range(0, len(targets), TARGETS_AT_ONCE):
        part = targets[start : start + TARGETS_AT_ONCE]
        iou = pairwise_iou(corners(part[:, 2:])[None], corners(defaults)[None])[0]
        # A tiny box fits into many default boxes equally well. The nearest of them is its best.
        distance = (part[:, 2:3] - defaults[:, 0]).abs() + (part[:, 3:4] - defaults[:, 1]).abs()
        is_equal = iou >= iou.amax(dim=1, keepdim=True) * (1 - 1e-4)
        best = torch.where(is_equal, distance, torch.inf).argmin(dim=1, keepdim=True)
        strength = iou.scatter_add(1, best, torch.ones_like(iou[:, :1]))
        rows = torch.arange(start, start + len(part), device=targets.device).unsqueeze(1)
        is_claim = (strength > 0.5) & (part[:, 4:] > 0).all(dim=1, keepdim=True)
        claim = torch.where(is_claim, (strength * 2**24).long() * len(targets) + rows, -1)
        claims = claims.scatter_reduce(0, part[:, :1].long().expand_as(claim), claim, "amax")
    return torch.where(claims < 0, -1, claims % len(targets))


def mined_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """With hard negative mining: summed over the positives and, in each image, three times as many negatives."""
    errors = cross_entropy(logits.flatten(0, 1), labels.flatten(), reduction="none").view_as(labels)
    positive = labels > 0
    negatives = torch.where(positive, 0, errors).sort(dim=1, descending=True).values
    is_mined = torch.arange(labels.shape[1], device=labels.device) < 3 * positive.sum(dim=1, keepdim=True)
    return (errors * positive).sum() + (negatives * is_mined).sum()


class SsdLoss(nn.Module):
    def __init__(self, class_loss: ClassLoss) -> None:
        super().__init__()
        self.class_loss = class_loss

    def forward(self, outputs: Tensor, defaults: Tensor, targets: Tensor) -> Loss:
        """(class loss + smooth L1) / positives, for outputs (B, N, 4 + 1 + classes)."""
        row = assign(targets, defaults, len(outputs))
        positive = row >= 0
        matched = targets[row.clamp(min=0)]
        count = positive.sum().clamp(min=1)
        wanted = torch.where(positive.unsqueeze(2), matched[..., 2:], defaults)
        errors = smooth_l1_loss(outputs[..., :4], encode(wanted, defaults), reduction="none").sum(dim=2)
        box = (errors * positive).sum() / count
        labels = torch.where(positive, matched[..., 1].long() + 1, 0)
        classes = self.class_loss(outputs[..., 4:], labels) / count

        iou = BoxPair(decode(outputs[..., :4].detach(), defaults), wanted, (1, 1)).iou
        terms = {"box": box.detach(), "class": classes.detach(), "1-iou": ((1 - iou) * positive).sum() / count}
        return Loss(box + classes, terms)
