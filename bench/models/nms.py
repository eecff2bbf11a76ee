"""Exact greedy non-maximum suppression for a whole batch at once, with no time limit."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from bench.boxes.ranked import first_survivors
from bench.models.detector import require_numbers
from bench.models.settings import PredictionSettings

MAX_CANDIDATES = 30_000

Overlap = Callable[[Tensor, Tensor], Tensor]


def pairwise_iou(first: Tensor, second: Tensor) -> Tensor:
    """(B, N, M) overlaps of corner boxes (B, N, 4) and (B, M, 4)."""
    left, top, right, bottom = first.permute(2, 0, 1).contiguous().unsqueeze(3)
    other_left, other_top, other_right, other_bottom = second.permute(2, 0, 1).contiguous().unsqueeze(2)
    width = torch.minimum(right, other_right).sub_(torch.maximum(left, other_left)).clamp_(min=0)
    height = torch.minimum(bottom, other_bottom).sub_(torch.maximum(top, other_top)).clamp_(min=0)
    intersection = width.mul_(height)
    areas = (right - left) * (bottom - top) + (other_right - other_left) * (other_bottom - other_top)
    return intersection.div_(areas.sub_(intersection))


def pairwise_diou(first: Tensor, second: Tensor) -> Tensor:
    """Zheng et al., 2020: IoU − d²/c², which spares a box whose centre lies apart."""
    one, other = first.unsqueeze(2), second.unsqueeze(1)
    apart = (one[..., :2] + one[..., 2:] - other[..., :2] - other[..., 2:]) / 2
    enclosing = torch.maximum(one[..., 2:], other[..., 2:]) - torch.minimum(one[..., :2], other[..., :2])
    return pairwise_iou(first, second) - apart.square().sum(dim=3) / enclosing.square().sum(dim=3)


def candidates(boxes: Tensor, scores: Tensor, confidence: float) -> Tensor:
    """(B, N, 6) rows of box, score and class, best first. A box enters once for every class that passes."""
    classes = scores.shape[2]
    scores = scores.flatten(1)
    most = min(MAX_CANDIDATES, int((scores > confidence).sum(dim=1).max()))
    score, index = scores.topk(most, dim=1, sorted=False)
    # `topk` orders equal scores by `most`, which other images decide. A positive float sorts as its bits do.
    rank = score.float().view(torch.int32).long() * 2**32 - index
    order = rank.argsort(dim=1, descending=True)
    score, index = score.gather(1, order), index.gather(1, order)
    box = boxes.gather(1, (index // classes).unsqueeze(2).expand(-1, -1, 4))
    rows = torch.cat([box, score.unsqueeze(2), (index % classes).unsqueeze(2)], dim=2)
    return torch.where((score > confidence).unsqueeze(2), rows, 0.0)


def suppress(boxes: Tensor, scores: Tensor, settings: PredictionSettings, overlap: Overlap = pairwise_iou) -> Tensor:
    """Per-class NMS of corner boxes (B, N, 4) with scores (B, N, classes). Returns as `Detector.predict` does."""
    ranked = candidates(boxes, scores, settings.confidence)
    require_numbers(scores, ranked)
    if ranked.is_cpu and ranked.dtype == torch.float32 and overlap is pairwise_iou:
        rows = first_survivors(ranked.detach().numpy(), np.float32(settings.nms_iou), settings.max_detections)
        return torch.from_numpy(rows)
    return in_blocks(ranked, settings, overlap)


def in_blocks(ranked: Tensor, settings: PredictionSettings, overlap: Overlap) -> Tensor:
    """For any device and overlap. Blocks are taken best first, so an image costs nothing once it has its fill."""

    def removes(better: Tensor, worse: Tensor) -> Tensor:
        same_class = better[:, :, None, 5] == worse[:, None, :, 5]
        return (overlap(better[..., :4], worse[..., :4]) > settings.nms_iou) & same_class

    limit = settings.max_detections
    kept = ranked.new_zeros(len(ranked), limit + 1, 6)  # the extra row takes whatever is not kept
    counts = torch.zeros(len(ranked), dtype=torch.long, device=ranked.device)
    block_size = 64 if ranked.is_cpu else 1024  # a CPU wants blocks that fit its cache, a GPU few launches
    for start in range(0, ranked.shape[1], block_size):
        (images,) = ((counts < limit) & (ranked[:, start, 4] > 0)).nonzero(as_tuple=True)
        if not len(images):
            break
        block, count = ranked[images, start : start + block_size], counts[images]
        free = (block[..., 4] > 0) & ~removes(kept[images, : int(count.max())], block).any(dim=1)

        # Within the block, only a box that stays can remove another. Repeating that rule settles on the greedy result.
        within = removes(block, block).triu(diagonal=1)
        stays = free
        while not torch.equal(stays, settled := free & ~(within & stays.unsqueeze(2)).any(dim=1)):
            stays = settled

        place = count.unsqueeze(1) + stays.cumsum(dim=1) - 1
        kept[images.unsqueeze(1), torch.where(stays, place, limit).clamp(max=limit)] = block
        counts[images] = count + stays.sum(dim=1)
    return kept[:, : min(limit, int(counts.max()))]
